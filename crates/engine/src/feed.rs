//! A batch on its way into partitions, with the stream's time at each of its rows.

use std::ops::Range;

use ebbway_records::{Batch, Row, Timestamp};

use crate::{Doubt, StreamClock};

const IN_STEP_US: u64 = 60_000_000;

#[derive(Default)]
pub struct Stamps {
    pub(crate) clock: Vec<Timestamp>,
    /// The rows at which the clock steps back.
    breaks: Vec<u32>,
    /// The rows that are far ahead of the clock, but not of another device.
    pub(crate) vouched: Vec<u32>,
    /// The rows at which the doubt changes, and what it is from there on.
    doubts_us: Vec<(u32, i64)>,
    /// Some row was near the clock. Rows that are not say nothing against the stream being quiet.
    pub is_in_step: bool,
}

impl Stamps {
    /// Moves `clock` through the rows, and shows `visit` each with its index. Those that are sorted are trusted.
    #[inline]
    pub fn of(
        rows: &[Row],
        (clock, doubt): (&mut StreamClock, &mut Doubt),
        is_sorted: bool,
        mut visit: impl FnMut(u32, &Row),
    ) -> Self {
        let (mut stamps, mut latest) =
            (Self { clock: Vec::with_capacity(rows.len()), ..Self::default() }, Timestamp::MIN);
        if is_sorted {
            doubt.clear();
        }
        let mut doubt_us = 0;
        for (index, row) in (0..).zip(rows) {
            let now = match row.fault {
                Some(_) => clock.now().unwrap_or(row.time),
                None if is_sorted => clock.trust(row),
                None => {
                    let (before, now) = (clock.now(), clock.observe(row.hash, row.clock_claim));
                    doubt.observe(row, before, clock);
                    now
                }
            };
            stamps.breaks.extend((now < std::mem::replace(&mut latest, now)).then_some(index));
            stamps.vouched.extend(clock.is_vouched_for(row).then_some(index));
            stamps.is_in_step |= row.clock_claim.0.abs_diff(now.0) < IN_STEP_US;
            if std::mem::replace(&mut doubt_us, if clock.now().is_some() { doubt.micros() } else { i64::MAX })
                != doubt_us
            {
                stamps.doubts_us.push((index, doubt_us));
            }
            stamps.clock.push(now);
            visit(index, row);
        }
        stamps
    }

    /// For an empty batch: `time` has come, though no record says so. If that `is_certain`, no doubt is left.
    pub fn tick((clock, doubt): (&mut StreamClock, &mut Doubt), time: Timestamp, is_certain: bool) -> Self {
        if is_certain {
            doubt.clear();
        }
        Self { clock: vec![clock.tick(time)], doubts_us: vec![(0, doubt.micros())], ..Self::default() }
    }

    #[inline]
    pub(crate) fn doubt_us(&self, row: u32) -> i64 {
        self.doubts_us[..self.doubts_us.partition_point(|&(from, _)| from <= row)]
            .last()
            .map_or(0, |&(_, doubt_us)| doubt_us)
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
