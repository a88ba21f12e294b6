//! What all connections share. It knows nothing of where records and entries are kept.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use ebbway_crds::{StreamTopologySpec, Terminals};
use ebbway_jt808::Recorder;
use ebbway_records::KeyHash;

use super::{
    counts::{Count, Counts},
    downlink::{Notice, Orders},
    lines::Lines,
    queue::{Queue, Ticket},
    roster::{Entry, Roster},
};

/// While so much waits, no connection is read.
const MAX_WAITING_BYTES: usize = 2 << 20;
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
const COMPLAINT_PERIOD_S: u32 = 10;

/// Lines of JSON.
#[derive(Default)]
pub struct Records {
    /// For each partition.
    pub positions: Vec<Vec<u8>>,
    /// The messages that are passed on as they are, each after its terminal's number.
    pub raw: Vec<(String, String)>,
    pub bytes: usize,
}

pub struct Hub {
    pub spec: Terminals,
    pub counts: Arc<Counts>,
    pub recorder: RefCell<Recorder>,
    pub roster: RefCell<Roster>,
    pub orders: RefCell<Orders>,
    pub lines: RefCell<Lines>,
    pub records: Queue<Records>,
    /// A ticket is done once its entries have been applied.
    pub entries: Queue<Vec<Entry>>,
    pub answers: Queue<Vec<Notice>>,
    /// What all unfinished messages in parts take.
    pub part_bytes: Cell<usize>,
    /// Seconds since the start, as of the last sweep.
    pub now_s: Cell<u32>,
    quiet_until_s: Cell<u32>,
    partitions: u16,
}

pub fn wall_time() -> jiff::Timestamp {
    jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default()
}

impl Hub {
    pub fn new(topology: &StreamTopologySpec, partitions: u16, counts: Arc<Counts>) -> Result<Rc<Self>> {
        let (_, source, spec) = topology.terminals().context("no source has terminals")?;
        let recorder =
            Recorder::of(source, &topology.unshifted_regions).map_err(|problem| anyhow!("{problem}"))?;
        let (orders, lines, records, entries, answers, part_bytes, now_s, quiet_until_s) = Default::default();
        let (spec, recorder, roster) = (spec.clone(), recorder.into(), Roster::new(spec).into());
        Ok(Rc::new(Self {
            spec,
            counts,
            recorder,
            roster,
            orders,
            lines,
            records,
            entries,
            answers,
            part_bytes,
            now_s,
            quiet_until_s,
            partitions,
        }))
    }

    pub fn partition_of(&self, key: &str) -> u16 {
        KeyHash::of(key.as_bytes()).partition(self.partitions)
    }

    pub fn add_positions(&self, partition: u16, write: impl FnOnce(&mut Vec<u8>)) -> Rc<Ticket> {
        self.records.add(|records| {
            records.positions.resize_with(self.partitions.into(), Vec::new);
            let lines = &mut records.positions[usize::from(partition)];
            let before = lines.len();
            write(lines);
            records.bytes += lines.len() - before;
        })
    }

    /// What to wait for before more is read.
    pub fn congestion(&self) -> Option<Rc<Ticket>> {
        self.records.ticket_if(|records| records.bytes >= MAX_WAITING_BYTES)
    }

    pub fn apply_entry(&self, entry: &Entry) {
        if self
            .roster
            .borrow_mut()
            .apply(entry)
            .is_some_and(|terminal| self.lines.borrow_mut().close(terminal))
        {
            self.counts.add(Count::Revoked, 1);
        }
    }

    pub fn apply_notice(&self, notice: Notice) {
        if let Some(terminal) = self.orders.borrow_mut().apply(notice, wall_time().as_second()) {
            self.lines.borrow().of(terminal).into_iter().for_each(|line| line.has_orders.notify_one());
        }
    }

    /// Strangers can cause any number of these, so most are only counted.
    pub fn complain(&self, count: Count, message: std::fmt::Arguments) {
        self.counts.add(count, 1);
        if self.now_s.get() >= self.quiet_until_s.get() {
            self.quiet_until_s.set(self.now_s.get() + COMPLAINT_PERIOD_S);
            tracing::warn!("{message}");
        }
    }

    /// One timer for all connections costs less than one for each.
    pub async fn sweep(&self) -> Result<()> {
        let (started, patience_s) = (Instant::now(), self.spec.idle_timeout.0.as_secs() as u32);
        loop {
            tokio::time::sleep(SWEEP_PERIOD).await;
            self.now_s.set(started.elapsed().as_secs() as u32);
            let mut lines = self.lines.borrow_mut();
            self.counts.add(Count::Idle, lines.close_idle(self.now_s.get(), patience_s));
            self.counts.add(Count::Expired, self.orders.borrow_mut().expire(wall_time().as_second()));
            self.counts.set(Count::Terminals, lines.counts().0);
            self.counts.set(Count::Strangers, lines.counts().1);
        }
    }
}
