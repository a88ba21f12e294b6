//! Deals batches out to the lanes, writes what comes back, and takes checkpoints.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use ebbway_embedded::EmbeddedStore;
use ebbway_files::{Order, Progress};
use ebbway_records::{Batch, Timestamp};

use super::{
    crew::{Crew, MAX_JOBS_UNDER_WAY},
    inputs::Inputs,
    lane::{Job, Stretch, Tally},
    outlet::Outlet,
    position::{Position, Start},
    summary::Summary,
};

const CHECKPOINT_PERIOD: Duration = Duration::from_secs(1);
/// With much state the period grows, so that checkpoints take at most one part in so many of the time.
const WORK_PER_CHECKPOINT: u32 = 30;
const WRITE_BEHIND_BYTES: usize = 4 << 20;
/// How long the input may be quiet before the jobs under way are awaited and their events written.
const LULL: Duration = Duration::from_millis(2);
const IDLE_POLL: Duration = Duration::from_millis(100);

pub enum Ending {
    Complete,
    Signal(u8),
    Unreadable(ebbway_files::Error),
}

pub struct Driver {
    crew: Crew,
    outlet: Outlet,
    store: Arc<EmbeddedStore>,
    input_names: Arc<[String]>,
    first_lanes: Vec<usize>,
    partitions: u16,
    lanes: usize,
    order: Order,
    position: Position,
    rows_done_earlier: u64,
    buffered_bytes: usize,
    /// When the oldest work that no checkpoint covers was handed out.
    unsaved_since: Option<Instant>,
    checkpoint_period: Duration,
    undecodable: u64,
    tallies: Vec<Tally>,
}

impl Driver {
    pub fn new(
        crew: Crew,
        outlet: Outlet,
        store: Arc<EmbeddedStore>,
        inputs: &Inputs,
        start: Start,
        order: Order,
    ) -> Self {
        Self {
            crew,
            outlet,
            store,
            input_names: inputs.files.iter().map(|file| file.name.to_string()).collect(),
            first_lanes: inputs.first_lanes.clone(),
            partitions: inputs.partitions,
            lanes: inputs.lanes(),
            order,
            rows_done_earlier: start.rows_done_by_all(),
            position: start.position,
            buffered_bytes: 0,
            unsaved_since: None,
            checkpoint_period: CHECKPOINT_PERIOD,
            undecodable: 0,
            tallies: Vec::new(),
        }
    }

    pub fn run(
        &mut self,
        batches: &Receiver<Result<Batch, ebbway_files::Error>>,
        progress: &Progress,
        stop: &AtomicUsize,
        keeps_state: bool,
    ) -> Result<Ending> {
        self.repeat(|| Job::Reconfigure)?;
        let ending = loop {
            match batches.recv_timeout(if self.crew.jobs_under_way() > 0 { LULL } else { IDLE_POLL }) {
                Ok(Ok(batch)) => self.deal(batch)?,
                Ok(Err(error)) => break Ending::Unreadable(error),
                Err(RecvTimeoutError::Timeout) => self.drain()?,
                Err(RecvTimeoutError::Disconnected) => break Ending::Complete,
            }
            if self.buffered_bytes > WRITE_BEHIND_BYTES
                || self.unsaved_since.is_some_and(|since| since.elapsed() > self.checkpoint_period)
            {
                self.checkpoint()?;
            }
            self.outlet.bar.show(progress, self.position.rows);
            match stop.load(Ordering::Relaxed) {
                0 => {}
                signal => break Ending::Signal(signal as u8),
            }
        };
        self.drain()?;
        self.position.is_finished = matches!(ending, Ending::Complete);
        if keeps_state {
            self.checkpoint()?;
        } else if self.position.is_finished {
            self.repeat(|| Job::Close)?;
        }
        self.repeat(|| Job::Tally)?;
        self.outlet.flush()?;
        Ok(ending)
    }

    pub fn summary(self, elapsed: Duration) -> Summary {
        Summary::new(
            &self.tallies,
            self.undecodable,
            self.rows_done_earlier,
            self.outlet.into_totals(),
            elapsed,
        )
    }

    fn deal(&mut self, mut batch: Batch) -> Result<()> {
        let rejected = std::mem::take(&mut batch.rejected);
        // A batch of rejections alone may have come just before the checkpoint or just after, so it counts as new.
        let is_new = self.position.rows + batch.rows.len().max(1) as u64 > self.rows_done_earlier;
        if is_new {
            self.undecodable += rejected.len() as u64;
            rejected.iter().try_for_each(|rejection| self.outlet.reject(rejection))?;
        }
        if self.order == Order::Arrival {
            self.position.clock.found(&batch.rows);
        }
        let batch = Arc::new(batch);
        let mut stretch = self.stretch(&batch, 0);
        let mut latest = Timestamp::MIN;
        for (index, row) in (0..).zip(&batch.rows) {
            let now = match self.order {
                Order::Time => self.position.clock.trust(row),
                Order::Arrival => self.position.clock.observe(row.hash, row.clock_claim),
            };
            if now < std::mem::replace(&mut latest, now) {
                let whole = std::mem::replace(&mut stretch, self.stretch(&batch, index));
                self.submit(whole)?;
            }
            stretch.clock.push(now);
            if self.position.clock.is_vouched_for(row) {
                stretch.vouched.push(index);
            }
            stretch.rows_by_lane
                [self.first_lanes[usize::from(row.input)] + usize::from(row.hash.partition(self.partitions))]
            .push(index);
        }
        self.position.rows += batch.rows.len() as u64;
        if is_new { self.submit(stretch) } else { Ok(()) }
    }

    fn stretch(&self, batch: &Arc<Batch>, first: u32) -> Stretch {
        let rows = batch.rows.len() - first as usize;
        Stretch {
            batch: batch.clone(),
            inputs: self.input_names.clone(),
            first,
            first_number: self.position.rows + u64::from(first),
            clock: Vec::with_capacity(rows),
            vouched: Vec::new(),
            rows_by_lane: (0..self.lanes).map(|_| Vec::with_capacity(rows * 3 / 2 / self.lanes)).collect(),
        }
    }

    fn submit(&mut self, stretch: Stretch) -> Result<()> {
        if self.crew.jobs_under_way() == MAX_JOBS_UNDER_WAY {
            self.collect()?;
        }
        self.unsaved_since.get_or_insert_with(Instant::now);
        self.crew.submit(Job::Process(stretch))
    }

    /// Writes the output of the oldest job. Returns whether any lane has more of that job to do.
    fn collect(&mut self) -> Result<bool> {
        let (mut events, mut rejections, mut has_more) = (Vec::new(), Vec::new(), false);
        self.buffered_bytes = 0;
        for mut reply in self.crew.collect()? {
            events.append(&mut reply.events);
            rejections.append(&mut reply.rejections);
            self.tallies.extend(reply.tally);
            self.buffered_bytes += reply.buffered_bytes;
            has_more |= reply.has_more;
        }
        events.sort_by_key(|event| event.trigger);
        rejections.sort_by_key(|rejection| rejection.trigger);
        self.outlet.write(events.iter().map(|event| (event.item.0, &event.item.1[..])))?;
        rejections.iter().try_for_each(|rejection| self.outlet.reject(&rejection.item))?;
        Ok(has_more)
    }

    fn drain(&mut self) -> Result<()> {
        while self.crew.jobs_under_way() > 0 {
            self.collect()?;
        }
        self.outlet.flush()
    }

    fn repeat(&mut self, job: impl Fn() -> Job) -> Result<()> {
        loop {
            self.crew.submit(job())?;
            if !self.collect()? {
                return Ok(());
            }
            if self.buffered_bytes > WRITE_BEHIND_BYTES {
                self.checkpoint()?;
            }
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.drain()?;
        let started = Instant::now();
        self.outlet.sync()?;
        self.crew.submit(Job::Checkpoint(self.position.clone()))?;
        self.collect().and_then(|_| Ok(self.store.sync()?)).context("cannot store a checkpoint")?;
        self.unsaved_since = None;
        self.checkpoint_period =
            (started.elapsed() * WORK_PER_CHECKPOINT).clamp(CHECKPOINT_PERIOD, 30 * CHECKPOINT_PERIOD);
        Ok(())
    }
}
