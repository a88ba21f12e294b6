//! Takes records from the source's topic and from the exchange.

use anyhow::Result;
use ebbway_crds::Format;
use ebbway_engine::{Feed, Stamps};
use ebbway_kafka::Chunk;
use ebbway_records::{Batch, Message, Timestamp};
use tracing::{info, warn};

use super::{Task, stopwatch::Stopwatch};
use crate::{
    service::command::Command,
    worker::journal::{Action, Cursor},
};

impl Task<'_> {
    pub(super) async fn on_records(&mut self, chunk: Chunk) -> Result<()> {
        let (partition, partitions) = (self.shift.place.partition, self.source.partitions);
        let (is_keyed, mut end) = (self.source.spec.key.is_some(), chunk.next_offset);
        while self.position.offset < chunk.next_offset {
            self.replay_due().await?;
            if let (Some(Cursor::Source(stop)), None) = (self.journal.next_stop(), &self.position.exchange) {
                end = end.min(stop);
            }
            let offsets = self.position.offset..end;
            let records = chunk.records().filter(move |record| offsets.contains(&record.offset));
            let is_numbered = self.source.spec.format == Format::Edge;
            let sifted =
                if is_numbered { self.position.uplinks.sift(records.clone()) } else { Default::default() };
            let records = records.filter(|record| sifted.repeats.binary_search(&record.offset).is_err());
            let messages = records.clone().map(|record| Message {
                bytes: record.bytes,
                origin: (partition, record.offset as u64),
                arrived: record.timestamp_ms.map_or(Timestamp::MAX, Timestamp::from_millis),
            });
            let mut batch = self.decoder.decode(messages, &self.source.input_names);
            if let Some(state) = &mut self.position.exchange {
                self.forwarder
                    .forward(state, &batch, records, self.source, &mut self.stint.publisher)
                    .await?;
            } else if let Some(stray) = batch
                .rows
                .iter()
                .find(|row| is_keyed && row.fault.is_none() && row.hash.partition(partitions) != partition)
            {
                // The sooner the better, but an earlier owner may have processed what is before the stray.
                if self.is_live() || stray.line as i64 == self.position.offset {
                    self.announce_rekey(stray.line).await?;
                    end = chunk.next_offset;
                } else {
                    end = stray.line as i64;
                }
                continue;
            } else {
                self.process(
                    &batch,
                    records.last().and_then(|last| last.timestamp_ms).map(Timestamp::from_millis),
                )
                .await?;
            }
            self.stint.reject(std::mem::take(&mut batch.rejected)).await?;
            self.stint.recorder.count_repeats(sifted.repeats.len());
            self.position.uplinks.accept(sifted);
            (self.position.offset, self.stint.is_saved) =
                (std::mem::replace(&mut end, chunk.next_offset), false);
        }
        self.note_reading();
        self.stint.recorder.record_delay(chunk.fetched_at.elapsed());
        Ok(())
    }

    pub(super) async fn on_parcels(&mut self, chunk: Chunk) -> Result<()> {
        let mut records = chunk.records().peekable();
        loop {
            self.replay_due().await?;
            let Some(state) =
                self.position.exchange.as_mut().filter(|state| state.offset < chunk.next_offset)
            else {
                return Ok(());
            };
            let end = match self.journal.next_stop() {
                Some(Cursor::Exchange(stop)) => stop.min(chunk.next_offset),
                _ => chunk.next_offset,
            };
            let mut released = Vec::new();
            while let Some(record) = records.next_if(|record| record.offset < end) {
                if !state.receive(record, &mut released)? {
                    self.stint.recorder.count_ignored_parcel();
                }
            }
            (state.offset, self.stint.is_saved) = (end, false);
            let messages = released.iter().map(|item| Message {
                bytes: &item.load.bytes,
                origin: (item.load.origin.0, item.load.origin.1 as u64),
                arrived: item.arrived,
            });
            let mut batch = self.decoder.decode(messages, &self.source.input_names);
            self.process(&batch, released.last().map(|last| last.arrived)).await?;
            self.stint.reject(std::mem::take(&mut batch.rejected)).await?;
        }
    }

    async fn announce_rekey(&mut self, offset: u64) -> Result<()> {
        info!(
            "{}: offset {offset} is of a vehicle that belongs in another partition, so the topic will be re-keyed",
            self.shift.place
        );
        // Only a change to the spec can have let an earlier owner pass this record.
        while self.position.exchange.is_none()
            && let Some(action) = self.journal.take_due(Cursor::Exchange(i64::MAX))
        {
            warn!("{}: replaying {action:?} early", self.shift.place);
            self.apply(action).await?;
        }
        if self.position.exchange.is_none() {
            Command::Rekey { source: self.source.spec.name.clone() }
                .send(&mut self.stint.publisher, &self.worker.control.log)
                .await?;
            self.stint.publisher.flush().await?;
            self.act(Action::Rekey).await?;
        }
        Ok(())
    }

    /// `received` is when its last record reached its broker.
    async fn process(&mut self, batch: &Batch, received: Option<Timestamp>) -> Result<()> {
        if !batch.rows.is_empty() {
            let stamps = Stamps::of(
                &batch.rows,
                (&mut self.position.clock, &mut self.position.doubt),
                false,
                |_, _| {},
            );
            self.feed(batch, &stamps).await?;
            self.note_records(&batch.rows, received);
        }
        Ok(())
    }

    pub(super) async fn feed(&mut self, batch: &Batch, stamps: &Stamps) -> Result<()> {
        let rows = Vec::from_iter(0..batch.rows.len() as u32);
        let feed =
            Feed { batch, stamps, inputs: &self.source.input_names, rows: &rows, first: 0, first_rank: None };
        let (mut stopwatch, misses) = (Stopwatch::default(), self.stint.partition.usage().misses);
        while stopwatch.time(self.stint.partition.process(&feed, &mut self.stint.output)).await? {
            self.stint.emit().await?;
        }
        let has_missed = self.stint.partition.usage().misses > misses;
        self.stint.partition.add_timing(&stopwatch.timing(rows.len(), has_missed));
        if stamps.is_in_step || batch.rows.is_empty() {
            self.time.clock_set_at = std::time::Instant::now();
        }
        self.stint.emit().await
    }
}
