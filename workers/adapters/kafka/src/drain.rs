//! Takes many messages from a consumer in one call, which the client's safe interface cannot.
//!
//! Polling one by one reads the clock several times a message, and was a fifth of a worker's time.
//! This is the only unsafe code in Ebbway.
#![allow(unsafe_code)]

use std::{ffi::CStr, ptr, slice};

use rdkafka::{
    bindings::{
        rd_kafka_consume_batch_queue, rd_kafka_message_destroy, rd_kafka_message_timestamp,
        rd_kafka_queue_destroy, rd_kafka_queue_get_consumer, rd_kafka_topic_name,
    },
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
};

use crate::{Logged, Record};

const MESSAGES_PER_CALL: usize = 256;

pub(crate) struct Fetched<'a> {
    pub topic: &'a [u8],
    pub partition: i32,
    pub record: Record<'a>,
}

/// Shows `visit` messages that are ready, without waiting, and returns their number.
///
/// The client forbids pausing or assigning on another thread during this call.
pub(crate) fn drain(
    consumer: &BaseConsumer<Logged>,
    mut visit: impl FnMut(Result<Fetched, KafkaError>),
) -> usize {
    let mut messages = [ptr::null_mut(); MESSAGES_PER_CALL];
    // SAFETY: the client outlives this borrow, the queue is checked and released here, and the array
    // has the length that is passed.
    let count = unsafe {
        let queue = rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        if queue.is_null() {
            return 0;
        }
        let count = rd_kafka_consume_batch_queue(queue, 0, messages.as_mut_ptr(), messages.len());
        rd_kafka_queue_destroy(queue);
        usize::try_from(count).unwrap_or(0)
    };
    for &pointer in &messages[..count] {
        // SAFETY: the call filled these entries with messages that are ours to destroy. One without an
        // error has a topic, and a payload that is null or `len` bytes. `visit` cannot keep the borrows.
        unsafe {
            let message = &*pointer;
            visit(if message.err != RD_KAFKA_RESP_ERR_NO_ERROR || message.rkt.is_null() {
                Err(KafkaError::MessageConsumption(message.err.into()))
            } else {
                let bytes = if message.payload.is_null() {
                    &[]
                } else {
                    slice::from_raw_parts(message.payload.cast(), message.len)
                };
                let timestamp_ms =
                    Some(rd_kafka_message_timestamp(pointer, ptr::null_mut())).filter(|&time| time >= 0);
                let topic = CStr::from_ptr(rd_kafka_topic_name(message.rkt)).to_bytes();
                Ok(Fetched {
                    topic,
                    partition: message.partition,
                    record: Record { offset: message.offset, timestamp_ms, bytes },
                })
            });
            rd_kafka_message_destroy(pointer);
        }
    }
    count
}
