//! One partition's two ends of the exchange, on Kafka. [`ebbway_engine::exchange`] has the logic.

use std::time::Duration;

use anyhow::{Context, Result};
use ebbway_engine::exchange::{self, Receiver, Sender};
use ebbway_kafka::{Outgoing, Publisher, Record};
use ebbway_local::wall_time_before;
use ebbway_records::{Batch, Timestamp};
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};

use super::{source::Source, stint::Lead};

const FORMAT_VERSION: u8 = 1;

/// A record as it was in its source's topic.
#[derive(Clone, Serialize, Deserialize)]
pub struct Original {
    /// The partition and offset that it came from.
    pub origin: (u16, i64),
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

type Item = exchange::Item<Original>;
type Parcel = exchange::Parcel<Original>;

/// The part that is stored with the checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExchangeState {
    /// The next offset of the exchange's topic.
    pub offset: i64,
    sender: Sender,
    receiver: Receiver<Original>,
}

impl ExchangeState {
    pub fn new(partition: u16, partitions: u16) -> Self {
        Self { offset: 0, sender: Sender::new(partition, partitions), receiver: Receiver::new(partitions) }
    }

    pub fn receive(&mut self, record: Record, released: &mut Vec<Item>) -> Result<bool> {
        let parcel = versioned::decode(FORMAT_VERSION, record.bytes)
            .with_context(|| format!("cannot read offset {} of the exchange", record.offset))?;
        Ok(self.receiver.receive(parcel, released))
    }

    /// Whether all that had arrived anywhere by `time` has been released.
    pub fn is_quiet_until(&self, time: Timestamp) -> bool {
        self.receiver.waiting() == 0 && self.has_released(time)
    }

    /// Whether all that arrived anywhere before `time` has been released, whatever has come since.
    pub fn has_released(&self, time: Timestamp) -> bool {
        self.receiver.watermark() >= time
    }
}

/// Paces the sending.
pub struct Forwarder(Lead);

impl Forwarder {
    pub fn new() -> Self {
        Self(Lead::new())
    }

    /// Every receiver hears from every sender, so this partition's own tells how far the slowest is.
    pub fn is_too_far_ahead(&mut self, state: &ExchangeState) -> bool {
        self.0.is_too_long(|| state.receiver.watermark())
    }

    /// `records` are the messages that the batch's rows came from.
    pub async fn forward<'a>(
        &mut self,
        state: &mut ExchangeState,
        batch: &Batch,
        records: impl Iterator<Item = Record<'a>>,
        source: &Source,
        publisher: &mut Publisher,
    ) -> Result<()> {
        let parcels =
            state.sender.pack(items(batch, records, source.partitions), |original| original.bytes.len());
        send(parcels, source, publisher).await?;
        self.0.add(state.sender.watermark(), batch.rows.len());
        if self.0.is_heartbeat_due() {
            self.heartbeat(state, None, source, publisher).await?;
        }
        Ok(())
    }

    pub async fn heartbeat(
        &mut self,
        state: &ExchangeState,
        quiet_until: Option<Timestamp>,
        source: &Source,
        publisher: &mut Publisher,
    ) -> Result<()> {
        send(state.sender.heartbeats(quiet_until), source, publisher).await
    }
}

fn items<'a>(batch: &Batch, records: impl Iterator<Item = Record<'a>>, partitions: u16) -> Vec<(u16, Item)> {
    let (mut rows, mut items) = (batch.rows.iter().peekable(), Vec::with_capacity(batch.rows.len()));
    let now = wall_time_before(Duration::ZERO);
    for record in records {
        while let Some(row) = rows.next_if(|row| row.line == record.offset as u64) {
            // One timestamp in the future would hold back all that follows it.
            let arrived = record.timestamp_ms.map_or(now, Timestamp::from_millis).min(now);
            let load = Original { origin: (row.input, record.offset), bytes: batch.text(row).into() };
            let item = Item { arrived, rank: row.time.0, load };
            items.push((row.hash.partition(partitions), item));
        }
    }
    items
}

async fn send(parcels: Vec<(u16, Parcel)>, source: &Source, publisher: &mut Publisher) -> Result<()> {
    for (target, parcel) in parcels {
        let bytes = &versioned::encode(FORMAT_VERSION, &parcel)?;
        publisher
            .send(Outgoing { topic: &source.exchange_topic, partition: Some(target), key: None, bytes })
            .await?;
    }
    Ok(())
}
