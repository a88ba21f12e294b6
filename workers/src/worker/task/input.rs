//! Takes records from the source's topic and from the exchange.

use std::time::Instant;

use anyhow::Result;
use ebbway_engine::Feed;
use ebbway_kafka::Chunk;
use ebbway_records::{Batch, Message, Timestamp};
use tracing::{info, warn};

use super::Task;
use crate::{
    service::command::Command,
    worker::journal::{Action, Cursor},
};

impl Task<'_> {
    pub(super) async fn on_records(&mut self, chunk: Chunk) -> Result<()> {
        let (partition, partitions) = (self.shift.place.partition, self.source.partitions);
        let mut end = chunk.next_offset;
        while self.position.offset < chunk.next_offset {
            self.replay_due().await?;
            if let (Some(Cursor::Source(stop)), None) = (self.journal.next_stop(), &self.position.exchange) {
                end = end.min(stop);
            }
            let offsets = self.position.offset..end;
            let records = chunk.records().filter(move |record| offsets.contains(&record.offset));
            let messages = records.clone().map(|record| Message {
                bytes: record.bytes,
                origin: (partition, record.offset as u64),
                arrived: record.timestamp_ms.map_or(Timestamp::MAX, Timestamp::from_millis),
            });
            let mut batch = self.decoder.decode(messages, &self.source.input_names);
            if let Some(state) = &mut self.position.exchange {
                self.forwarder.forward(state, &batch, records, self.source, &mut self.publisher).await?;
            } else if let Some(stray) =
                batch.rows.iter().find(|row| row.hash.partition(partitions) != partition)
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
                self.process(&batch).await?;
            }
            self.reject_undecodable(&mut batch).await?;
            (self.position.offset, self.is_saved) = (std::mem::replace(&mut end, chunk.next_offset), false);
        }
        self.source_read_at = Instant::now();
        self.recorder.record_delay(chunk.fetched_at.elapsed());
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
                    self.recorder.count_ignored_parcel();
                }
            }
            (state.offset, self.is_saved) = (end, false);
            let messages = released.iter().map(|item| Message {
                bytes: &item.bytes,
                origin: (item.origin.0, item.origin.1 as u64),
                arrived: item.arrived,
            });
            let mut batch = self.decoder.decode(messages, &self.source.input_names);
            self.process(&batch).await?;
            self.reject_undecodable(&mut batch).await?;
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
                .send(&mut self.publisher, &self.worker.control.log)
                .await?;
            self.publisher.flush().await?;
            self.act(Action::Rekey).await?;
        }
        Ok(())
    }

    async fn process(&mut self, batch: &Batch) -> Result<()> {
        let (mut clock, mut vouched) = (Vec::with_capacity(batch.rows.len()), Vec::new());
        for (index, row) in (0..).zip(&batch.rows) {
            clock.push(self.position.clock.observe(row.hash, row.clock_claim));
            vouched.extend(self.position.clock.is_vouched_for(row).then_some(index));
        }
        let (rows, mut first) = (Vec::from_iter(0..clock.len() as u32), 0);
        for stretch in clock.chunk_by(|earlier, later| earlier <= later).collect::<Vec<_>>() {
            let rows = &rows[first..first + stretch.len()];
            let feed = Feed {
                batch,
                inputs: &self.source.input_names,
                first: first as u32,
                clock: stretch,
                rows,
                vouched: &vouched,
            };
            self.partition.process(&feed, &mut self.output).await?;
            (first, self.clock_set_at) = (first + stretch.len(), Instant::now());
        }
        self.emit().await
    }

    async fn reject_undecodable(&mut self, batch: &mut Batch) -> Result<()> {
        for rejection in std::mem::take(&mut batch.rejected) {
            self.recorder.count_rejection(rejection.fault);
            self.worker.routes.send_rejection(rejection, &mut self.publisher).await?;
        }
        Ok(())
    }
}
