//! The steps of a query, each a node of some segment's flow.

mod filter;
mod finish;
mod gather;
mod grid;
mod groups;
mod panes;
mod partials;
mod results;
mod row_window;
mod slider;
mod time_window;

use std::time::Duration;

use ebbway_engine::{Record, RowContext};
use ebbway_records::Timestamp;
use ebbway_sql::{Row, Select};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    filter::Filter,
    finish::Finish,
    gather::{Gather, pack},
    grid::Grid,
    partials::Partials,
    results::{Results, Role},
    row_window::{Cadence, RowWindow},
    time_window::{Intake, TimeWindow},
};

/// A row that is further ahead of the clock may well be dated wrongly.
pub(crate) const FAR_AHEAD: Duration = Duration::from_secs(3600);

/// A query over time windows.
pub(crate) struct Windowed {
    pub select: Select,
    /// In microseconds.
    pub grid: Grid,
    /// From a window's end to its evaluation, on the stream's clock. It includes the waits of the stages before.
    pub wait_us: i64,
    pub repeat: Option<u32>,
}

impl Windowed {
    pub fn end(&self, window: i64) -> Timestamp {
        Timestamp(self.grid.end(window))
    }

    pub fn start(&self, end: Timestamp) -> Timestamp {
        Timestamp(end.0.saturating_sub(self.grid.size))
    }

    /// The last moment at which the window that ends at `end` is open.
    #[inline]
    pub fn deadline(&self, end: Timestamp) -> Timestamp {
        Timestamp(end.0.saturating_add(self.wait_us) - 1)
    }

    /// Whether the row's first window may have been evaluated, here or in another partition.
    #[inline]
    pub fn is_past(&self, record: &Record, context: &RowContext) -> bool {
        let windows = self.grid.windows(record.instant().0);
        !windows.is_empty() && self.deadline(self.end(windows.first)) < context.watermark()
    }

    /// Whether a window matters even if none of its rows passes WHERE: it gives a row, or counts towards `repeat`.
    pub fn counts_every_window(&self) -> bool {
        self.repeat.is_some()
            || self.select.grouping.as_ref().is_some_and(|grouping| grouping.keys.is_empty())
    }

    pub fn joins_in_one_place(&self) -> bool {
        self.repeat.is_some() || self.select.inputs[0].partition_by.is_empty()
    }
}

/// For the expressions that read only the record's table.
#[inline(always)]
pub(crate) fn row<'a>(record: &'a Record) -> Row<'a> {
    match record.places {
        Some((places, key)) => Row::Spread { values: record.values, places, key },
        None => Row::Own(record.values),
    }
}

#[inline]
fn append(value: &(impl Serialize + ?Sized), bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("a vector takes any number of bytes");
}

fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(value, &mut bytes);
    bytes
}

/// How long a key's window waits for the rest of a gateway's results.
const LONGEST_OUTAGE_US: i64 = 7 * 86_400_000_000;

/// How far the windows of one object have come.
#[derive(Serialize, Deserialize)]
pub(crate) struct Schedule {
    /// The last that was evaluated, and the next that has rows.
    closed: i64,
    next: Option<i64>,
    evaluations: u32,
    /// The latest time of the key's rows, and how far the stream's clock was past that when it came.
    latest: Timestamp,
    lag_us: i64,
    /// The key's rows are a gateway's results, which keep coming, and may come days late.
    is_relayed: bool,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            closed: i64::MIN,
            next: None,
            evaluations: 0,
            latest: Timestamp::MIN,
            lag_us: 0,
            is_relayed: false,
        }
    }
}

impl Schedule {
    /// Lets the windows of a key that runs behind, or sends a backlog, close by its own rows.
    #[inline]
    fn follow(&mut self, query: &Windowed, record: &Record, now: Timestamp) {
        self.is_relayed |= record.ends_window && record.is_from_a_source();
        // The clock may not follow a gateway's result at once, and the window is complete all the same.
        let time = if self.is_relayed { record.time } else { record.instant().min(now) };
        if time > self.latest || self.latest > if self.is_relayed { now + FAR_AHEAD } else { now } {
            self.latest = time;
            let lag_us = now.0.saturating_sub(time.0);
            self.lag_us = if lag_us > query.wait_us { lag_us } else { 0 };
        }
    }

    fn expect(&mut self, window: i64) {
        self.next = Some(self.next.map_or(window, |next| next.min(window)));
    }

    #[inline]
    fn deadline(&self, query: &Windowed) -> Option<Timestamp> {
        self.next.map(|next| {
            let end = query.end(next);
            let outage_us = if self.is_relayed && self.latest < end { LONGEST_OUTAGE_US } else { 0 };
            let lag_us = self.lag_us.saturating_add(outage_us);
            Timestamp(query.deadline(end).0.saturating_add(lag_us).min(i64::MAX - 1))
        })
    }

    /// `upcoming` has the first window of each row that is left.
    fn close(&mut self, query: &Windowed, window: i64, upcoming: impl Iterator<Item = i64>) {
        (self.closed, self.evaluations) = (window, self.evaluations.saturating_add(1));
        self.next = upcoming.min().map(|first| first.max(window + 1)).filter(|_| !self.is_over(query));
    }

    #[inline]
    fn is_over(&self, query: &Windowed) -> bool {
        query.repeat.is_some_and(|repeat| self.evaluations >= repeat)
    }

    fn is_spent(&self, query: &Windowed) -> bool {
        self.next.is_none() && query.repeat.is_none()
    }
}
