//! Time windows of aggregates, over an object's own rows or over partial results from other partitions.

use std::{collections::BTreeMap, sync::Arc};

use ebbway_engine::{Record, RowContext, RowStage};
use ebbway_records::Timestamp;
use ebbway_sdo::Cause;
use ebbway_sql::Accumulator;
use serde::{Deserialize, Serialize};

use super::{
    FAR_AHEAD, Grid, Results, Schedule, Windowed,
    grid::Span,
    groups::key_of,
    panes::{Group, Panes, grouping},
    results::Occasion,
    row,
};

/// What a device whose clock is far ahead may make one group hold.
const MAX_OPEN_PANES: usize = 65_536;

#[derive(Clone, Copy)]
pub(crate) enum Intake {
    Rows {
        /// Its windows close by its own rows, where those are behind the stream.
        follows_key: bool,
        /// The query groups by just the object's key.
        has_one_group: bool,
    },
    /// The accumulators of panes on this grid.
    Partials(Grid),
}

pub(crate) struct TimeWindow {
    pub query: Arc<Windowed>,
    pub intake: Intake,
    pub results: Results,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Windows {
    panes: Panes,
    schedule: Schedule,
    /// For `repeat`: the first and last window of the panes that have rows, whether or not they pass WHERE.
    occupied: BTreeMap<i64, i64>,
}

impl TimeWindow {
    #[inline(never)]
    fn add_row(&self, windows: &mut Windows, record: &Record, follows_key: bool, context: &mut RowContext) {
        let (query, grouping) = (&*self.query, grouping(&self.query.select));
        let span = query.grid.windows(record.instant().0);
        if !span.is_empty() && span.first <= windows.schedule.closed
            || !follows_key && query.is_past(record, context)
        {
            return context.report_late();
        }
        let is_kept = query.select.keeps(row(record));
        if span.is_empty() || !is_kept && !query.counts_every_window() {
            return;
        }
        self.occupy(windows, span);
        if is_kept || grouping.keys.is_empty() {
            let (group, _) = windows.panes.groups.entry(key_of(&grouping.keys, row(record)), Group::default);
            if let Some(pane) = self.pane(group, span, context).filter(|_| is_kept) {
                grouping.aggregates.add(pane, row(record), (record.instant(), record.rank));
            }
        }
    }

    /// One with no bytes only says that its pane has rows.
    fn add_partial(&self, windows: &mut Windows, record: &Record, span: Span, context: &mut RowContext) {
        if span.first <= windows.schedule.closed {
            return context.report_late();
        }
        self.occupy(windows, span);
        if let Ok(accumulators) = postcard::from_bytes::<Vec<Accumulator>>(record.bytes) {
            let (group, _) = windows.panes.groups.entry(record.values.into(), Group::default);
            if let Some(pane) = self.pane(group, span, context) {
                grouping(&self.query.select).aggregates.merge(pane, &accumulators);
            }
        }
    }

    fn occupy(&self, windows: &mut Windows, span: Span) {
        windows.schedule.expect(span.first);
        if self.query.repeat.is_some() && windows.occupied.len() < 2 * MAX_OPEN_PANES {
            windows
                .occupied
                .entry(span.first)
                .and_modify(|last| *last = span.last.max(*last))
                .or_insert(span.last);
        }
    }

    fn pane<'a>(
        &self,
        group: &'a mut Group,
        span: Span,
        context: &mut RowContext,
    ) -> Option<&'a mut [Accumulator]> {
        if group.open_panes() >= MAX_OPEN_PANES && Timestamp(span.from) > context.now() + FAR_AHEAD {
            context.report_late();
            return None;
        }
        Some(group.pane(span, grouping(&self.query.select).aggregates.width()))
    }
}

impl RowStage for TimeWindow {
    const KIND: &'static str = "time-window";
    type State = Windows;

    #[inline]
    fn on_row(&self, windows: &mut Windows, record: &Record, context: &mut RowContext) {
        let (query, instant) = (&*self.query, record.instant());
        match self.intake {
            _ if windows.schedule.is_over(query) => {}
            Intake::Partials(grid) => self.add_partial(windows, record, grid.windows(instant.0), context),
            Intake::Rows { follows_key, has_one_group } => {
                if follows_key {
                    windows.schedule.follow(query, record, context.now());
                }
                match windows
                    .panes
                    .groups
                    .first_mut()
                    .filter(|_| has_one_group)
                    .and_then(|group| group.current(instant.0))
                {
                    Some(_) if !query.select.keeps(row(record)) => {}
                    Some(pane) => {
                        grouping(&query.select).aggregates.add(pane, row(record), (instant, record.rank))
                    }
                    None => self.add_row(windows, record, follows_key, context),
                }
            }
        }
    }

    #[inline]
    fn deadline(&self, windows: &Windows) -> Option<Timestamp> {
        windows.schedule.deadline(&self.query)
    }

    fn on_deadline(&self, Windows { panes, schedule, occupied }: &mut Windows, context: &mut RowContext) {
        let (query, Some(window)) = (&*self.query, schedule.next) else { return };
        let (rows, end) = (panes.evaluate(&query.select, window, Some(context)), query.end(window));
        self.results.deliver(
            &query.select,
            Some(rows),
            Occasion::of_time_window(query.start(end), end),
            context,
        );
        while let Some(oldest) = occupied.first_entry().filter(|oldest| *oldest.get() <= window) {
            oldest.remove();
        }
        schedule.close(query, window, panes.upcoming().chain(occupied.keys().next().copied()));
        if schedule.is_over(query) {
            panes.clear(context);
            occupied.clear();
        }
    }

    fn on_retrieved(
        &self,
        windows: &mut Windows,
        bytes: &[u8],
        context: &mut RowContext,
    ) -> Result<(), Cause> {
        windows.panes.restore(&self.query.select, bytes, context)
    }

    fn owes_results(&self, windows: &Windows) -> bool {
        windows.schedule.next.is_some()
    }

    fn on_remove(&self, windows: &mut Windows, context: &mut RowContext) {
        windows.panes.clear(context);
    }

    fn is_spent(&self, windows: &Windows) -> bool {
        windows.schedule.is_spent(&self.query)
    }

    fn heap_bytes(&self, windows: &Windows) -> usize {
        windows.panes.heap_bytes()
    }
}
