use std::{collections::VecDeque, time::Duration};

use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode},
    producer::{DeliveryFuture, FutureProducer, FutureRecord},
};

use crate::{Error, Logged, Place};

const MAX_UNCONFIRMED: usize = 4096;

#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub topic: &'a str,
    /// Without one it is chosen from the key, as Java clients do.
    pub partition: Option<u16>,
    pub key: Option<&'a str>,
    pub bytes: &'a [u8],
}

impl<'a> Outgoing<'a> {
    pub fn to(place: &'a Place, bytes: &'a [u8]) -> Self {
        Self { topic: &place.topic, partition: Some(place.partition), key: None, bytes }
    }
}

/// Writes in order, and checks the fate of every message. After an error, any that were not confirmed may be lost.
pub struct Publisher {
    producer: FutureProducer<Logged>,
    /// The time of sending by default.
    timestamp_ms: Option<i64>,
    unconfirmed: VecDeque<DeliveryFuture>,
}

impl Publisher {
    pub(crate) fn new(producer: FutureProducer<Logged>, timestamp_ms: Option<i64>) -> Self {
        Self { producer, timestamp_ms, unconfirmed: VecDeque::new() }
    }

    /// Waits only while too much is under way.
    pub async fn send(&mut self, message: Outgoing<'_>) -> Result<(), Error> {
        let mut record = FutureRecord::<str, [u8]>::to(message.topic).payload(message.bytes);
        (record.key, record.partition) = (message.key, message.partition.map(Into::into));
        record.timestamp = self.timestamp_ms;
        loop {
            match self.producer.send_result(record) {
                Ok(delivery) => break self.unconfirmed.push_back(delivery),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), again)) => record = again,
                Err((error, _)) => return Err(error.into()),
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.confirm_all_but(MAX_UNCONFIRMED).await.map(drop)
    }

    /// Waits until all that was sent is durable. Returns the offset of the last of it.
    pub async fn flush(&mut self) -> Result<Option<i64>, Error> {
        self.confirm_all_but(0).await
    }

    /// Returns the message's offset, once it is durable.
    pub async fn append(&mut self, message: Outgoing<'_>) -> Result<i64, Error> {
        self.send(message).await?;
        self.flush().await?.ok_or(Error::Kafka(KafkaError::Canceled))
    }

    async fn confirm_all_but(&mut self, newest: usize) -> Result<Option<i64>, Error> {
        let mut offset = None;
        while self.unconfirmed.len() > newest
            && let Some(delivery) = self.unconfirmed.pop_front()
        {
            offset =
                Some(delivery.await.map_err(|_| KafkaError::Canceled)?.map_err(|(error, _)| error)?.offset);
        }
        Ok(offset)
    }
}
