//! The limits that the Kafka client sets: a loop that only consumes, and one that only relays probes.

use std::{process::Command, time::Duration};

use anyhow::Result;
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    producer::{BaseRecord, DefaultProducerContext, ThreadedProducer},
};

use crate::{
    latency::PROBE,
    topic::{PARTITIONS, Run},
};

#[derive(clap::Args)]
pub struct Arguments {
    broker: String,
    fixes: String,
    name: String,
    /// Commits after this many
    #[arg(long)]
    rows: Option<u64>,
    #[arg(long)]
    relay: bool,
}

pub fn command(run: &Run, flag: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bare", &run.kafka.address, &run.input, &run.name, flag]);
    Ok(command)
}

/// The client's settings are those of a worker.
pub fn run(arguments: &Arguments) -> Result<()> {
    let config = |settings: &str| -> ClientConfig {
        let settings = format!("bootstrap.servers={} socket.nagle.disable=true {settings}", arguments.broker);
        settings
            .split_whitespace()
            .filter_map(|setting| setting.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    };
    let consumer: BaseConsumer = config(&format!(
        "group.id={} enable.auto.commit=false enable.auto.offset.store=false fetch.wait.max.ms=100 fetch.queue.backoff.ms=2 \
         fetch.max.bytes=1048576 max.partition.fetch.bytes=262144 queued.min.messages=10000 queued.max.messages.kbytes=2048",
        arguments.name
    ))
    .create()?;
    let producer = config("enable.idempotence=true compression.type=lz4 linger.ms=1");
    let producer: Option<ThreadedProducer<DefaultProducerContext>> =
        arguments.relay.then(|| producer.create()).transpose()?;
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(&arguments.fixes, 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning)?;
    consumer.assign(&partitions)?;
    for (message, count) in consumer.iter().zip(1..) {
        let message = message?;
        if let (Some(producer), Some(key)) = (&producer, message.key())
            && key.starts_with(PROBE.as_bytes())
        {
            let record =
                BaseRecord::to(&arguments.name).key(key).payload(message.payload().unwrap_or_default());
            producer.send(record).map_err(|(error, _)| error)?;
        }
        if Some(count) == arguments.rows {
            consumer.commit(&consumer.position()?, CommitMode::Sync)?;
            std::thread::sleep(Duration::from_secs(60));
            break;
        }
    }
    Ok(())
}
