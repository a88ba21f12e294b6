//! One partition's two ends of the exchange, on Kafka. [`ebbway_engine::exchange`] has the logic.

use std::{
    collections::VecDeque,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use ebbway_engine::exchange::{Item, Parcel, Receiver, Sender};
use ebbway_kafka::{Outgoing, Publisher, Record};
use ebbway_records::{Batch, Timestamp};
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};

use super::source::Source;

const FORMAT_VERSION: u8 = 1;
/// How far a sender may run ahead of the slowest, in records. It bounds what waits at the receivers.
const MAX_LEAD: usize = 16_384;
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(200);

/// The time so long ago, by this machine's clock.
pub fn wall_time_before(earlier: Duration) -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(earlier)
}

/// The part that is stored with the checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExchangeState {
    /// The next offset of the exchange's topic.
    pub offset: i64,
    sender: Sender,
    receiver: Receiver,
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
        self.receiver.waiting() == 0 && self.receiver.watermark() >= time
    }
}

/// Paces the sending.
pub struct Forwarder {
    /// What has been sent and may still be waiting at its receivers: watermarks, and records up to each.
    lead: VecDeque<(Timestamp, usize)>,
    records_ahead: usize,
    heartbeat_at: Instant,
    records_since_heartbeat: usize,
}

impl Forwarder {
    pub fn new() -> Self {
        Self {
            lead: VecDeque::new(),
            records_ahead: 0,
            heartbeat_at: Instant::now(),
            records_since_heartbeat: 0,
        }
    }

    /// Every receiver hears from every sender, so this partition's own tells how far the slowest is.
    pub fn is_too_far_ahead(&mut self, state: &ExchangeState) -> bool {
        let slowest = state.receiver.watermark();
        while let Some((_, records)) = self.lead.pop_front_if(|(watermark, _)| *watermark <= slowest) {
            self.records_ahead -= records;
        }
        self.records_ahead > MAX_LEAD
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
        let parcels = state.sender.pack(items(batch, records, source.partitions));
        send(parcels, source, publisher).await?;
        self.lead.push_back((state.sender.watermark(), batch.rows.len()));
        self.records_ahead += batch.rows.len();
        self.records_since_heartbeat += batch.rows.len();
        if self.heartbeat_at.elapsed() > HEARTBEAT_PERIOD || self.records_since_heartbeat > MAX_LEAD / 4 {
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
        (self.heartbeat_at, self.records_since_heartbeat) = (Instant::now(), 0);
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
            let item = Item {
                arrived,
                time: row.time,
                origin: (row.input, record.offset),
                bytes: batch.text(row).into(),
            };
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
