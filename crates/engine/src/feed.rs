//! A batch on its way into partitions, with the stream's time at each of its rows.

use std::ops::Range;

use ebbway_records::{Batch, Row, Timestamp};

use crate::StreamClock;

#[derive(Default)]
pub struct Stamps {
    pub(crate) clock: Vec<Timestamp>,
    /// The rows at which the clock steps back.
    breaks: Vec<u32>,
    /// The rows that are far ahead of the clock, but not of another device.
    pub(crate) vouched: Vec<u32>,
}

impl Stamps {
    /// Moves `clock` through the rows, and shows `visit` each with its index. Those that are sorted are trusted.
    #[inline]
    pub fn of(
        rows: &[Row],
        clock: &mut StreamClock,
        is_sorted: bool,
        mut visit: impl FnMut(u32, &Row),
    ) -> Self {
        let (mut stamps, mut latest) =
            (Self { clock: Vec::with_capacity(rows.len()), ..Self::default() }, Timestamp::MIN);
        for (index, row) in (0..).zip(rows) {
            let now = match row.fault {
                Some(_) => clock.now().unwrap_or(row.time),
                None if is_sorted => clock.trust(row),
                None => clock.observe(row.hash, row.clock_claim),
            };
            stamps.breaks.extend((now < std::mem::replace(&mut latest, now)).then_some(index));
            stamps.vouched.extend(clock.is_vouched_for(row).then_some(index));
            stamps.clock.push(now);
            visit(index, row);
        }
        stamps
    }

    /// For an empty batch: `time` has come, though no record says so.
    pub fn tick(clock: &mut StreamClock, time: Timestamp) -> Self {
        Self { clock: vec![clock.tick(time)], ..Self::default() }
    }

    /// The runs of rows, from `first` on, in which the clock does not step back.
    pub(crate) fn stretches(&self, first: u32) -> impl Iterator<Item = Range<u32>> {
        let ends =
            self.breaks.iter().copied().chain([self.clock.len() as u32]).filter(move |&end| end > first);
        ends.scan(first, |start, end| Some(std::mem::replace(start, end)..end))
    }
}

/// The rows of a batch that belong to one partition.
pub struct Feed<'a> {
    pub batch: &'a Batch,
    pub stamps: &'a Stamps,
    /// The names of the inputs, by each row's `input`.
    pub inputs: &'a [String],
    /// Indexes into the batch, ascending.
    pub rows: &'a [u32],
    /// The batch's rows before this one were processed by an earlier run.
    pub first: u32,
    /// The number of the batch's first row, where all partitions' rows are in one order. Otherwise times rank them.
    pub first_rank: Option<i64>,
}
