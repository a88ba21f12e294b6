//! One partition of one segment, and the jobs that the driver gives to all of them alike.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use compact_str::CompactString;
use ebbway_engine::{
    Accounts, Emitted, EventWriter, Feed, KeptFix, Letter, Output, Partition, Pipeline, Stamps, Trigger,
};
use ebbway_records::{Batch, KeyHash, Rejection, Timestamp};
use ebbway_sdo::{Stats, tuning::Usage};
use ebbway_tables::Plan;

use super::{Line, position::Position};
use crate::managed::PartitionReport;

/// The lanes of each segment follow one another. A source with no input has none.
pub struct Layout {
    /// For each segment, its first lane and the number of its lanes.
    pub segments: Vec<(usize, u16)>,
}

impl Layout {
    pub fn new(plan: &Plan, is_given: impl Fn(usize) -> bool) -> Self {
        let segments = plan.segments.iter().enumerate().scan(0, |first, (index, (segment, flow))| {
            let lanes = if is_given(index) || !flow.upstreams.is_empty() { segment.partitions } else { 0 };
            Some((std::mem::replace(first, *first + usize::from(lanes)), lanes))
        });
        Self { segments: segments.collect() }
    }

    pub fn len(&self) -> usize {
        self.lanes().count()
    }

    /// The segment and the partition of each.
    pub fn lanes(&self) -> impl Iterator<Item = (usize, u16)> {
        self.segments
            .iter()
            .enumerate()
            .flat_map(|(index, &(_, lanes))| (0..lanes).map(move |number| (index, number)))
    }
}

pub struct Job {
    pub work: Arc<Work>,
    /// The work was given before, and goes on in the lanes that have come no further than this.
    pub resume: Option<Trigger>,
    /// For each lane, unless there is none at all.
    pub mail: Vec<Mutex<Vec<Letter>>>,
}

pub enum Work {
    /// The pipeline of each segment, and vehicles to remove.
    Change(Vec<Arc<Pipeline>>, Vec<CompactString>),
    Reconfigure,
    Process(Deal),
    /// Nothing but the mail.
    Deliver,
    Close(Timestamp),
    Checkpoint(Position),
    Tally,
}

/// A batch, dealt out to the lanes.
pub struct Deal {
    pub batch: Batch,
    pub stamps: Stamps,
    pub inputs: Arc<[String]>,
    /// The number of its first row in this run's input, and the rows of all earlier runs.
    pub first_number: u64,
    pub rows_before: u64,
    pub rows_by_lane: Vec<Vec<u32>>,
}

#[derive(Default)]
pub struct Reply {
    pub lane: usize,
    pub segment: usize,
    pub events: Vec<Emitted<Line>>,
    pub fixes: Vec<KeptFix>,
    pub rejections: Vec<Emitted<Rejection>>,
    pub late: Vec<CompactString>,
    /// Each with the lane that it is for.
    pub letters: Vec<(usize, Letter)>,
    pub buffered_bytes: usize,
    /// How far it has come, if it has more of the work to do.
    pub paused_at: Option<Trigger>,
    pub tally: Option<Tally>,
}

pub struct Tally {
    pub accounts: Accounts,
    pub stats: Stats,
    pub usage: Usage,
    pub levels: PartitionReport,
}

pub struct Lane {
    pub index: usize,
    partition: Partition,
    segment: usize,
    /// Its number in its segment, and the partitions of that.
    share: (u16, u16),
    reads_a_source: bool,
    /// It may pause in a batch. Otherwise the driver gives it the next before this one is done.
    may_pause: bool,
    /// The first lane of each target.
    targets: Vec<usize>,
    rows_done_earlier: u64,
    paused_at: Option<Trigger>,
    output: Output,
    writer: EventWriter,
}

pub fn may_pause(plan: &Plan) -> bool {
    plan.segments.iter().any(|(_, flow)| !flow.is_empty())
}

impl Lane {
    pub fn new(
        index: usize,
        partition: Partition,
        (plan, layout, (segment, number)): (&Plan, &Layout, (usize, u16)),
        rows_done_earlier: u64,
    ) -> Self {
        let flow = &plan.segments[segment].1;
        let first_lane = |target| {
            plan.segments
                .iter()
                .zip(&layout.segments)
                .find(|((segment, _), _)| segment == target)
                .map(|(_, lanes)| lanes.0)
        };
        Self {
            index,
            partition,
            segment,
            share: (number, layout.segments[segment].1),
            reads_a_source: flow.upstreams.is_empty(),
            may_pause: may_pause(plan),
            targets: flow.targets.iter().filter_map(first_lane).collect(),
            rows_done_earlier,
            paused_at: None,
            output: Output::default(),
            writer: EventWriter::default(),
        }
    }

    pub fn keep_fixes(&mut self, is_wanted: bool) {
        self.output.fixes = is_wanted.then(Vec::new);
    }

    pub async fn work(&mut self, job: &Job) -> Result<Reply> {
        let mail = job
            .mail
            .get(self.index)
            .map(|mail| std::mem::take(&mut *mail.lock().unwrap_or_else(PoisonError::into_inner)));
        let (mail, mut has_mail) = (mail.unwrap_or_default(), false);
        for letter in mail {
            ensure!(
                self.partition.receive(letter),
                "the stored state is of a checkpoint that failed half way; start with a new folder"
            );
            has_mail = true;
        }
        let mut reply = Reply { lane: self.index, segment: self.segment, ..Reply::default() };
        if let Work::Checkpoint(position) = &*job.work {
            let position = Position { rows: position.rows.max(self.rows_done_earlier), ..position.clone() };
            self.partition.checkpoint(&position.encode()?).await?;
            return Ok(reply);
        }
        if job
            .resume
            .is_none_or(|frontier| self.paused_at.map_or(has_mail, |paused_at| paused_at <= frontier))
        {
            self.output.trigger = self.paused_at.unwrap_or_default();
            let has_more = self.step(&job.work, &mut reply).await?;
            self.paused_at = has_more.then_some(self.output.trigger);
        }
        let mut line = Vec::new();
        for Emitted { trigger, item } in self.output.events.drain(..) {
            line.clear();
            self.writer.write(&item, &mut line);
            line.push(b'\n');
            reply.events.push(Emitted {
                trigger,
                item: Line { kind: item.kind, stage: item.stage, time: item.time, json: line.clone() },
            });
        }
        let letters = self.partition.take_letters(true).into_iter();
        Ok(Reply {
            rejections: std::mem::take(&mut self.output.rejections),
            late: std::mem::take(&mut self.output.late),
            fixes: self.output.fixes.as_mut().map(std::mem::take).unwrap_or_default(),
            letters: letters
                .map(|letter| (self.targets[letter.to.0] + usize::from(letter.to.1), letter))
                .collect(),
            buffered_bytes: self.partition.buffered_bytes(),
            paused_at: self.paused_at,
            ..reply
        })
    }

    /// Returns whether there is more to do.
    async fn step(&mut self, work: &Work, reply: &mut Reply) -> Result<bool> {
        let (partition, output) = (&mut self.partition, &mut self.output);
        match work {
            Work::Change(..) if !self.reads_a_source => {}
            Work::Change(pipelines, removed) => {
                partition.replace_pipeline(pipelines[self.segment].clone())?;
                for key in removed
                    .iter()
                    .filter(|key| KeyHash::of(key.as_bytes()).partition(self.share.1) == self.share.0)
                {
                    partition.remove(key, output).await?;
                }
            }
            Work::Reconfigure => return Ok(partition.reconfigure(output).await?),
            Work::Process(_) | Work::Deliver if !self.reads_a_source => {
                return Ok(partition.read_mail(output).await?);
            }
            Work::Process(deal) => {
                while partition.process(&deal.feed(self.index, self.rows_done_earlier), output).await? {
                    if self.may_pause {
                        return Ok(true);
                    }
                }
            }
            Work::Deliver | Work::Checkpoint(_) => {}
            Work::Close(ended_at) => return Ok(partition.close(*ended_at, output).await?),
            Work::Tally => {
                let tally = || Tally {
                    accounts: partition.accounts(),
                    stats: partition.stats(),
                    usage: partition.usage().clone(),
                    levels: PartitionReport::of(partition, 0),
                };
                reply.tally = self.reads_a_source.then(tally);
            }
        }
        Ok(false)
    }
}

impl Deal {
    fn feed(&self, lane: usize, rows_done: u64) -> Feed<'_> {
        Feed {
            batch: &self.batch,
            stamps: &self.stamps,
            inputs: &self.inputs,
            rows: self.rows_by_lane.get(lane).map_or(&[], Vec::as_slice),
            first: rows_done.saturating_sub(self.first_number).min(self.batch.rows.len() as u64) as u32,
            first_rank: Some((self.rows_before + self.first_number) as i64),
        }
    }
}
