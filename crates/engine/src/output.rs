use compact_str::CompactString;
use ebbway_records::{Fix, Rejection, Timestamp};

use crate::Event;

/// What caused an output. Sorting the outputs of all partitions by it, stably, gives an order that does
/// not depend on batch sizes or threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trigger {
    /// The row in its batch; for a timer, the row that moved the clock past it.
    pub(crate) row: u32,
    /// The latest possible for a record, which so comes after the timers that it sets off.
    pub(crate) deadline: Timestamp,
}

impl Default for Trigger {
    fn default() -> Self {
        Self { row: 0, deadline: Timestamp::MIN }
    }
}

#[derive(Debug)]
pub struct Emitted<T> {
    pub trigger: Trigger,
    pub item: T,
}

/// What became of the records. A provisional fix is counted once its fate is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accounts {
    pub processed: u64,
    pub duplicate: u64,
    pub late: u64,
    pub rejected: u64,
    /// Those of the processed whose date was corrected.
    pub corrected: u64,
    /// Those of the processed whose speed is known.
    pub with_speed: u64,
    /// The fixes that became provisional, whatever happened to them next.
    pub held: u64,
}

impl Accounts {
    pub fn read(&self) -> u64 {
        self.processed + self.duplicate + self.late + self.rejected
    }

    pub fn add(&mut self, other: &Self) {
        self.processed += other.processed;
        self.duplicate += other.duplicate;
        self.late += other.late;
        self.rejected += other.rejected;
        self.corrected += other.corrected;
        self.with_speed += other.with_speed;
        self.held += other.held;
    }
}

/// Collects what partitions emit. It must be durable before their next checkpoint.
#[derive(Debug, Default)]
pub struct Output {
    pub events: Vec<Emitted<Event>>,
    pub rejections: Vec<Emitted<Rejection>>,
    /// The name of a stage, for each row that came too late for it.
    pub late: Vec<CompactString>,
    /// If it is set, it gets the key and the stream's time of each processed record.
    pub accesses: Option<Vec<(CompactString, Timestamp)>>,
    /// If it is set, it gets the fixes that belong in a vehicle's history.
    pub fixes: Option<Vec<KeptFix>>,
    /// No later output of this batch has an earlier one.
    pub trigger: Trigger,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct KeptFix {
    pub key: CompactString,
    pub fix: Fix,
    /// It is older than its vehicle's latest, and so has not been checked for a jump.
    pub is_late: bool,
}

impl Output {
    #[inline(always)]
    pub(crate) fn keep(&mut self, key: &str, fix: &Fix, is_late: bool) {
        if let Some(fixes) = &mut self.fixes {
            fixes.push(KeptFix { key: key.into(), fix: *fix, is_late });
        }
    }

    #[inline]
    pub(crate) fn emit(&mut self, item: Event) -> &mut Event {
        &mut self.events.push_mut(Emitted { trigger: self.trigger, item }).item
    }
}

/// When a key was last heard, a vehicle's latest fix, and what each stage says of it.
#[derive(Debug)]
pub struct View {
    pub time: Timestamp,
    pub fix: Option<Fix>,
    pub stages: Vec<(CompactString, serde_json::Value)>,
}
