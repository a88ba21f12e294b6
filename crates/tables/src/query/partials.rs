//! Aggregates a partition's rows by pane and group, and sends each pane to where its group's windows are.

use std::sync::Arc;

use ebbway_engine::{Cargo, Record, RowContext, RowStage, flow::group_key};
use ebbway_records::{Timestamp, Value};
use ebbway_sdo::Key;
use ebbway_sql::Accumulator;
use serde::{Deserialize, Serialize};

use super::{
    Windowed,
    grid::Span,
    groups::{Groups, key_of},
    panes::grouping,
    row,
};

/// Past so many panes and groups, all are sent early. They merge at the other end, where they can leave memory.
const MAX_HELD: usize = 2048;

pub(crate) struct Partials(pub Arc<Windowed>);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Held {
    /// In order.
    panes: Vec<(Span, Groups<Vec<Accumulator>>)>,
    count: usize,
}

/// `accumulators` are of rows that are all in the same windows as `instant`.
pub(crate) fn send(
    query: &Windowed,
    instant: i64,
    key: Vec<Value>,
    accumulators: &[Accumulator],
    context: &mut RowContext,
) {
    let to = if query.repeat.is_some() { Key::default() } else { group_key(&key) };
    let bytes = super::encode(accumulators);
    context.send(to, Cargo { bytes, ..Cargo::new(Timestamp(instant), false, key) });
}

impl Partials {
    fn send_oldest(&self, held: &mut Held, panes: usize, context: &mut RowContext) {
        for (span, groups) in held.panes.drain(..panes) {
            held.count -= 1 + groups.len();
            if groups.len() == 0 {
                context.send(Key::default(), Cargo::new(Timestamp(span.from), false, Vec::new()));
            }
            for (key, accumulators) in groups.into_entries() {
                send(&self.0, span.from, key.into_vec(), &accumulators, context);
            }
        }
    }
}

impl RowStage for Partials {
    const KIND: &'static str = "partials";
    type State = Held;

    fn on_row(&self, held: &mut Held, record: &Record, context: &mut RowContext) {
        let (query, instant) = (&*self.0, record.instant());
        let is_current = held.panes.last().is_some_and(|(span, _)| span.covers(instant.0));
        if !is_current && query.is_past(record, context) {
            return context.report_late();
        }
        let is_kept = query.select.keeps(row(record));
        if !is_kept && !query.counts_every_window() {
            return;
        }
        let mut place = held.panes.len().saturating_sub(1);
        if !is_current {
            let span = query.grid.windows(instant.0);
            if span.is_empty() {
                return;
            }
            place = held.panes.binary_search_by_key(&span, |(open, _)| *open).unwrap_or_else(|place| {
                held.panes.insert(place, (span, Groups::default()));
                held.count += 1;
                place
            });
        }
        let grouping = grouping(&query.select);
        if is_kept || grouping.keys.is_empty() {
            let empty = || vec![Accumulator::Empty; grouping.aggregates.width()];
            let (accumulators, is_new) =
                held.panes[place].1.entry(key_of(&grouping.keys, row(record)), empty);
            held.count += usize::from(is_new);
            if is_kept {
                grouping.aggregates.add(accumulators, row(record), (instant, record.rank));
            }
        }
        if held.count > MAX_HELD {
            self.send_oldest(held, held.panes.len(), context);
        }
    }

    #[inline]
    fn deadline(&self, held: &Held) -> Option<Timestamp> {
        held.panes.first().map(|(span, _)| self.0.deadline(self.0.end(span.first)))
    }

    fn on_deadline(&self, held: &mut Held, context: &mut RowContext) {
        self.send_oldest(held, 1, context);
    }
}
