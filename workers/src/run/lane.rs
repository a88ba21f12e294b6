//! One partition of one source, and the jobs that the driver gives to all of them alike.

use std::sync::Arc;

use anyhow::Result;
use ebbway_engine::{Accounts, Emitted, Feed, Output, Partition};
use ebbway_records::{Batch, Rejection, Timestamp};
use ebbway_sdo::Stats;

use super::position::Position;

pub enum Job {
    Reconfigure,
    Process(Stretch),
    Close,
    Checkpoint(Position),
    Tally,
}

/// Rows of a batch over which the clock does not step back, dealt out to the lanes.
pub struct Stretch {
    pub batch: Arc<Batch>,
    pub inputs: Arc<[String]>,
    /// The index of the first row in the batch, and its number in the run.
    pub first: u32,
    pub first_number: u64,
    pub clock: Vec<Timestamp>,
    pub vouched: Vec<u32>,
    pub rows_by_lane: Vec<Vec<u32>>,
}

#[derive(Default)]
pub struct Reply {
    pub lane: usize,
    /// Each event's type and its line of JSON.
    pub events: Vec<Emitted<(&'static str, Vec<u8>)>>,
    pub rejections: Vec<Emitted<Rejection>>,
    pub buffered_bytes: usize,
    /// The job must be given again.
    pub has_more: bool,
    pub tally: Option<Tally>,
}

pub struct Tally {
    pub accounts: Accounts,
    pub stats: Stats,
    pub expiry_us: i64,
}

pub struct Lane {
    pub index: usize,
    partition: Partition,
    rows_done_earlier: u64,
}

impl Lane {
    pub fn new(index: usize, partition: Partition, rows_done_earlier: u64) -> Self {
        Self { index, partition, rows_done_earlier }
    }

    pub async fn work(&mut self, job: &Job) -> Result<Reply> {
        let (mut reply, mut output) = (Reply { lane: self.index, ..Reply::default() }, Output::default());
        let partition = &mut self.partition;
        match job {
            Job::Reconfigure => reply.has_more = partition.reconfigure(&mut output).await?,
            Job::Process(stretch) => {
                partition.process(&stretch.feed(self.index, self.rows_done_earlier), &mut output).await?
            }
            Job::Close => reply.has_more = partition.close(&mut output).await?,
            Job::Checkpoint(position) => {
                let position =
                    Position { rows: position.rows.max(self.rows_done_earlier), ..position.clone() };
                partition.checkpoint(&position.encode()?).await?;
            }
            Job::Tally => {
                reply.tally = Some(Tally {
                    accounts: partition.accounts(),
                    stats: partition.stats(),
                    expiry_us: partition.expiry_us(),
                });
            }
        }
        for Emitted { trigger, item } in output.events {
            let mut line = Vec::with_capacity(256);
            serde_json::to_writer(&mut line, &item)?;
            line.push(b'\n');
            reply.events.push(Emitted { trigger, item: (item.kind, line) });
        }
        Ok(Reply { rejections: output.rejections, buffered_bytes: partition.buffered_bytes(), ..reply })
    }
}

impl Stretch {
    fn feed(&self, lane: usize, rows_done: u64) -> Feed<'_> {
        let skipped = rows_done.saturating_sub(self.first_number).min(self.clock.len() as u64) as usize;
        let (first, rows) = (self.first + skipped as u32, &self.rows_by_lane[lane]);
        let rows = &rows[rows.partition_point(|&row| row < first)..];
        Feed {
            batch: &self.batch,
            inputs: &self.inputs,
            first,
            clock: &self.clock[skipped..],
            rows,
            vouched: &self.vouched,
        }
    }
}
