//! Deals batches out to the lanes, writes what comes back, and takes checkpoints.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use ebbway_embedded::EmbeddedStore;
use ebbway_engine::{Emitted, Letter, Pipeline, Stamps, quiet::confirmed_time};
use ebbway_files::{Order, Progress};
use ebbway_records::{Batch, Timestamp};

use super::{
    AddStages, Delivery, Line,
    crew::{Crew, MAX_JOBS_UNDER_WAY},
    inputs::Inputs,
    lane::{Deal, Job, Layout, Tally, Work, may_pause},
    outlet::Outlet,
    position::{Position, Start},
    summary::Summary,
};
use crate::{managed::Report, wall_time_before};

const CHECKPOINT_PERIOD: Duration = Duration::from_secs(1);
/// Terminals wait for it.
const LISTENING_CHECKPOINT_PERIOD: Duration = Duration::from_millis(200);
/// With much state the period grows, so that checkpoints take at most one part in so many of the time.
const WORK_PER_CHECKPOINT: u32 = 30;
const WRITE_BEHIND_BYTES: usize = 4 << 20;
/// How long the input may be quiet before the jobs under way are awaited and their events written.
const LULL: Duration = Duration::from_millis(2);
const IDLE_POLL: Duration = Duration::from_millis(100);
/// The clock of a live input moves on in such steps while it is quiet.
const TICK: Duration = Duration::from_millis(500);

pub enum Ending {
    Complete,
    Signal(u8),
    Unreadable(ebbway_files::Error),
}

pub struct Intake<'a> {
    /// With none, the run goes on until it is stopped.
    pub files: Option<Receiver<Result<Batch, ebbway_files::Error>>>,
    pub deliveries: Receiver<Delivery>,
    pub pipelines: &'a dyn Fn(&AddStages) -> Vec<Arc<Pipeline>>,
}

impl Intake<'_> {
    fn receive(&self, patience: Duration) -> Result<Delivery, RecvTimeoutError> {
        let Some(files) = &self.files else { return self.deliveries.recv_timeout(patience) };
        self.deliveries
            .try_recv()
            .or_else(|_| Ok(files.recv_timeout(patience)?.map_or_else(Delivery::Failure, Delivery::Records)))
    }
}

pub struct Driver {
    crew: Crew,
    outlet: Outlet,
    store: Arc<EmbeddedStore>,
    input_names: Arc<[String]>,
    /// For each input, the first lane of its source and the number of those.
    input_lanes: Vec<(usize, u16)>,
    lanes: usize,
    order: Order,
    is_live: bool,
    max_jobs_under_way: usize,
    /// The work of the latest job.
    work: Arc<Work>,
    /// For each lane, unless there is none at all.
    mail: Vec<Vec<Letter>>,
    /// Events that a lane which has paused may yet have to come before.
    held: Vec<Emitted<Line>>,
    /// How long the input has been waited for since it last kept the clock going. Being held up does not count.
    quiet_for: Duration,
    position: Position,
    rows_done_earlier: u64,
    buffered_bytes: usize,
    /// When the oldest work that no checkpoint covers was handed out.
    unsaved_since: Option<Instant>,
    checkpoint_period: Duration,
    is_listening: bool,
    receipts: Vec<Box<dyn FnOnce() + Send>>,
    undecodable: u64,
    tallies: Vec<Tally>,
}

impl Driver {
    pub fn new(
        crew: Crew,
        outlet: Outlet,
        store: Arc<EmbeddedStore>,
        inputs: &Inputs,
        layout: &Layout,
        start: Start,
    ) -> Self {
        Self {
            crew,
            outlet,
            store,
            input_names: inputs.names().into(),
            input_lanes: inputs.sources.iter().map(|&source| layout.segments[source]).collect(),
            lanes: layout.len(),
            order: inputs.order,
            is_live: inputs.is_live(),
            max_jobs_under_way: if may_pause(&inputs.plan) { 1 } else { MAX_JOBS_UNDER_WAY },
            work: Arc::new(Work::Deliver),
            mail: Vec::new(),
            held: Vec::new(),
            quiet_for: Duration::ZERO,
            rows_done_earlier: start.rows_done_by_all(),
            position: start.position,
            buffered_bytes: 0,
            unsaved_since: None,
            checkpoint_period: if inputs.is_listening() {
                LISTENING_CHECKPOINT_PERIOD
            } else {
                CHECKPOINT_PERIOD
            },
            is_listening: inputs.is_listening(),
            receipts: Vec::new(),
            undecodable: 0,
            tallies: Vec::new(),
        }
    }

    pub fn run(
        &mut self,
        intake: &Intake,
        progress: &Progress,
        stop: &AtomicUsize,
        keeps_state: bool,
    ) -> Result<Ending> {
        self.complete(Work::Reconfigure)?;
        let ending = loop {
            let (asked_at, patience) =
                (Instant::now(), if self.crew.jobs_under_way() > 0 { LULL } else { IDLE_POLL });
            let received = intake.receive(patience);
            self.quiet_for += asked_at.elapsed().min(patience);
            match received {
                Ok(Delivery::Records(batch)) => self.deal(batch)?,
                Ok(Delivery::Failure(error)) => break Ending::Unreadable(error),
                Ok(Delivery::Change(add_stages, removed)) => {
                    self.change((intake.pipelines)(&add_stages), removed)?
                }
                Ok(Delivery::Receipt(receipt)) if keeps_state => {
                    self.receipts.push(receipt);
                    self.unsaved_since.get_or_insert_with(Instant::now);
                }
                Ok(Delivery::Receipt(receipt)) => receipt(),
                Err(RecvTimeoutError::Timeout) => self.on_quiet()?,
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
        let is_complete = matches!(ending, Ending::Complete);
        self.position.is_finished = is_complete;
        if keeps_state {
            self.outlet.tell(|witness| witness.finish(is_complete))?;
            self.checkpoint()?;
        } else if self.position.is_finished {
            self.complete(Work::Close(self.position.clock.now().unwrap_or(Timestamp::MIN)))?;
        }
        self.tally()?;
        self.outlet.tell(|witness| witness.finish(is_complete))?;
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

    fn tally(&mut self) -> Result<()> {
        self.tallies.clear();
        self.complete(Work::Tally)?;
        let events = self.outlet.by_stage.iter().map(|(stage, &count)| (stage.to_string(), count)).collect();
        let mut report = Report { records: self.undecodable, events, ..Report::default() };
        for Tally { accounts, usage, levels, .. } in &self.tallies {
            report.records += accounts.read();
            report.usage.add(usage, 1.0);
            report.partitions.push(*levels);
        }
        self.outlet.witnesses.iter_mut().for_each(|witness| witness.on_report(&report));
        Ok(())
    }

    /// Only keys that are stored are reconfigured, so a checkpoint comes first.
    fn change(
        &mut self,
        pipelines: Vec<Arc<Pipeline>>,
        removed: Vec<compact_str::CompactString>,
    ) -> Result<()> {
        self.drain()?;
        self.complete(Work::Change(pipelines, removed.clone()))?;
        removed
            .iter()
            .for_each(|key| self.outlet.witnesses.iter_mut().for_each(|witness| witness.on_removal(key)));
        self.checkpoint()?;
        self.complete(Work::Reconfigure)
    }

    fn deal(&mut self, mut batch: Batch) -> Result<()> {
        self.outlet.tell(|witness| witness.on_input(&batch))?;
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
        let share = batch.rows.len() * 3 / 2 / usize::from(self.input_lanes[0].1);
        let mut rows_by_lane = vec![Vec::new(); self.lanes];
        self.input_lanes.iter().take(1).for_each(|&(first, lanes)| {
            rows_by_lane[first..][..lanes.into()].fill_with(|| Vec::with_capacity(share))
        });
        let stamps = Stamps::of(
            &batch.rows,
            (&mut self.position.clock, &mut self.position.doubt),
            self.order == Order::Time,
            |index, row| {
                let (first, lanes) = self.input_lanes[usize::from(row.input)];
                rows_by_lane[first + usize::from(row.hash.partition(lanes))].push(index);
            },
        );
        let confirmed =
            self.is_live.then(|| confirmed_time(&batch.rows, wall_time_before(Duration::ZERO))).flatten();
        if stamps.is_in_step {
            self.quiet_for = Duration::ZERO;
        }
        let deal = self.new_deal(stamps);
        self.position.rows += batch.rows.len() as u64;
        if is_new {
            self.unsaved_since.get_or_insert_with(Instant::now);
            self.submit(Work::Process(Deal { batch, rows_by_lane, ..deal }))?;
        }
        confirmed
            .filter(|&time| Some(time) > self.position.clock.now() || self.position.doubt.is_any())
            .map_or(Ok(()), |time| self.tick(time))
    }

    fn new_deal(&self, stamps: Stamps) -> Deal {
        let Position { rows: first_number, rows_before, .. } = self.position;
        Deal {
            batch: Batch::default(),
            stamps,
            inputs: self.input_names.clone(),
            first_number,
            rows_before,
            rows_by_lane: Vec::new(),
        }
    }

    fn on_quiet(&mut self) -> Result<()> {
        if let Some(now) = self.position.clock.now().filter(|_| self.is_live && self.quiet_for >= TICK) {
            let quiet_for = std::mem::take(&mut self.quiet_for);
            self.tick(now + quiet_for)?;
        }
        self.drain()
    }

    fn tick(&mut self, time: Timestamp) -> Result<()> {
        // A stream that is ahead of this machine's clock may well be so by one device's mistake.
        let is_certain =
            self.position.clock.now().max(Some(time)) <= Some(wall_time_before(Duration::ZERO) + TICK);
        let stamps = Stamps::tick((&mut self.position.clock, &mut self.position.doubt), time, is_certain);
        self.submit(Work::Process(self.new_deal(stamps)))
    }

    fn submit(&mut self, work: Work) -> Result<()> {
        while self.crew.jobs_under_way() >= self.max_jobs_under_way {
            self.collect()?;
        }
        self.work = Arc::new(work);
        self.give(None)
    }

    fn give(&mut self, resume: Option<ebbway_engine::Trigger>) -> Result<()> {
        let mail = std::mem::take(&mut self.mail).into_iter().map(Mutex::new).collect();
        self.crew.submit(Job { work: self.work.clone(), resume, mail })
    }

    /// Writes the output of the oldest job, and has the lanes go on with it if any has paused.
    fn collect(&mut self) -> Result<()> {
        let (mut rejections, mut frontier) = (Vec::new(), None);
        self.buffered_bytes = 0;
        for mut reply in self.crew.collect()? {
            self.held.append(&mut reply.events);
            rejections.append(&mut reply.rejections);
            self.outlet.count_late(reply.late);
            self.outlet
                .witnesses
                .iter_mut()
                .for_each(|witness| witness.on_fixes(reply.segment, &reply.fixes));
            for (lane, letter) in reply.letters {
                self.mail.resize_with(self.lanes, Vec::new);
                self.mail[lane].push(letter);
            }
            self.tallies.extend(reply.tally);
            self.buffered_bytes += reply.buffered_bytes;
            frontier = frontier.into_iter().chain(reply.paused_at).min();
        }
        self.held.sort_by_key(|event| event.trigger);
        rejections.sort_by_key(|rejection| rejection.trigger);
        let ready =
            self.held.partition_point(|event| frontier.is_none_or(|frontier| event.trigger <= frontier));
        if ready > 0 {
            self.outlet.write(self.held[..ready].iter().map(|event| &event.item))?;
            self.held.drain(..ready);
            self.unsaved_since.get_or_insert_with(Instant::now);
        }
        rejections.iter().try_for_each(|rejection| self.outlet.reject(&rejection.item))?;
        self.outlet.tell(|witness| witness.flush())?;
        if frontier.is_some() && self.buffered_bytes > WRITE_BEHIND_BYTES && self.may_store_midway() {
            self.store_state()?;
        }
        if frontier.is_some() { self.give(frontier) } else { Ok(()) }
    }

    /// Not while anything is on its way that a restart would need.
    fn may_store_midway(&self) -> bool {
        match *self.work {
            Work::Close(_) => true,
            Work::Reconfigure => self.mail.is_empty() && self.held.is_empty(),
            _ => false,
        }
    }

    fn drain(&mut self) -> Result<()> {
        while self.crew.jobs_under_way() > 0 || !self.mail.is_empty() {
            if self.crew.jobs_under_way() > 0 { self.collect() } else { self.submit(Work::Deliver) }?;
        }
        self.outlet.flush()
    }

    fn complete(&mut self, work: Work) -> Result<()> {
        self.submit(work)?;
        self.drain()
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.drain()?;
        let started = Instant::now();
        self.store_state()?;
        (self.unsaved_since, self.buffered_bytes) = (None, 0);
        self.receipts.drain(..).for_each(|receipt| receipt());
        let least = if self.is_listening { LISTENING_CHECKPOINT_PERIOD } else { CHECKPOINT_PERIOD };
        self.checkpoint_period = (started.elapsed() * WORK_PER_CHECKPOINT)
            .clamp(least, least * if self.is_listening { 5 } else { 30 });
        if self.outlet.witnesses.is_empty() { Ok(()) } else { self.tally() }
    }

    /// No job may be under way.
    fn store_state(&mut self) -> Result<()> {
        self.outlet.sync()?;
        self.crew.submit(Job {
            work: Arc::new(Work::Checkpoint(self.position.clone())),
            resume: None,
            mail: Vec::new(),
        })?;
        self.crew.collect().and_then(|_| Ok(self.store.sync()?)).context("cannot store a checkpoint")
    }
}
