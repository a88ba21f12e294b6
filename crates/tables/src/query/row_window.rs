//! Windows of the last so many rows, of one key or of all.

use std::{collections::VecDeque, time::Duration};

use ebbway_engine::{Record, RowContext, RowStage};
use ebbway_records::{Timestamp, Value};
use ebbway_sdo::Cause;
use ebbway_sql::{Moment, Select};
use serde::{Deserialize, Serialize};

use super::{
    Grid, Results,
    groups::key_of,
    panes::{Annexes, Group, Panes, grouping},
    results::Occasion,
    row,
};

#[derive(Clone, Copy)]
pub(crate) enum Cadence {
    EveryRows(u32),
    /// At the multiples of this, if rows have come since the last.
    Timer(Duration),
}

pub(crate) struct RowWindow {
    pub select: Select,
    pub rows: u32,
    pub cadence: Cadence,
    pub repeat: Option<u32>,
    pub results: Results,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Latest {
    count: i64,
    evaluations: u64,
    time: Timestamp,
    ends_window: bool,
    /// The timer's latest time, and while that is to come, when it will on the stream's clock.
    tick: Option<Timestamp>,
    deadline: Option<Timestamp>,
    /// For the aggregates of one table: the panes, and the last window and first time of each.
    panes: Panes,
    starts: VecDeque<(i64, Timestamp)>,
    /// For any other query: the rows of each table.
    tables: Vec<VecDeque<(Moment, Box<[Value]>)>>,
}

impl RowWindow {
    pub fn is_incremental(select: &Select) -> bool {
        select.grouping.is_some() && select.inputs.len() == 1
    }

    /// A timer may come after any row, so then each row is a pane.
    fn grid(&self) -> Grid {
        Grid {
            size: self.rows.into(),
            slide: if let Cadence::EveryRows(every) = self.cadence { every.into() } else { 1 },
        }
    }

    fn is_over(&self, latest: &Latest) -> bool {
        self.repeat.is_some_and(|repeat| latest.evaluations >= repeat.into())
    }

    fn aggregate(&self, latest: &mut Latest, record: &Record) {
        let (grouping, span) = (grouping(&self.select), self.grid().windows(latest.count));
        if span.is_empty() {
            return;
        }
        if latest.starts.back().is_none_or(|(last, _)| *last != span.last) {
            latest.starts.push_back((span.last, record.time));
            while latest.starts.pop_front_if(|(last, _)| *last < span.first).is_some() {}
        }
        let is_kept = self.select.keeps(row(record));
        if is_kept || grouping.keys.is_empty() {
            let (group, _) = latest.panes.groups.entry(key_of(&grouping.keys, row(record)), Group::default);
            let pane = group.pane(span, grouping.aggregates.width());
            if is_kept {
                grouping.aggregates.add(pane, row(record), (record.time, record.rank));
            }
            if let Cadence::Timer(_) = self.cadence {
                group.slide_to(span.first, &grouping.aggregates, None::<&mut Annexes>);
            }
        }
        if matches!(self.cadence, Cadence::Timer(_)) && latest.panes.groups.len() > 2 * self.rows as usize {
            latest.panes.tidy(&self.select, span.first);
        }
    }

    fn keep(&self, latest: &mut Latest, record: &Record) {
        latest.tables.resize_with(self.select.inputs.len(), VecDeque::new);
        let table = &mut latest.tables[record.side];
        if table.len() == self.rows as usize {
            table.pop_front();
        }
        table.push_back(((record.time, record.rank), record.to_vec().into()));
    }

    fn evaluate(&self, latest: &mut Latest, context: &mut RowContext) {
        let (rows, start) = if Self::is_incremental(&self.select) {
            let window = latest.count / self.grid().slide;
            let shelf = matches!(self.cadence, Cadence::EveryRows(_)).then_some(&mut *context);
            let start = latest.starts.iter().find(|(last, _)| *last >= window).map(|(_, start)| *start);
            (Some(latest.panes.evaluate(&self.select, window, shelf)), start)
        } else {
            let tables: Vec<Vec<_>> = latest
                .tables
                .iter()
                .map(|rows| rows.iter().map(|(moment, values)| (*moment, &**values)).collect())
                .collect();
            (self.select.evaluate(&tables), tables.iter().filter_map(|rows| Some(rows.first()?.0.0)).min())
        };
        let occasion = Occasion {
            start: start.unwrap_or(latest.time),
            time: latest.time,
            ends_window: latest.ends_window,
            number: latest.evaluations,
        };
        self.results.deliver(&self.select, rows, occasion, context);
        (latest.evaluations, latest.deadline) = (latest.evaluations + 1, None);
        if self.is_over(latest) {
            latest.panes.clear(context);
            *latest = Latest { evaluations: latest.evaluations, ..Latest::default() };
        }
    }
}

impl RowStage for RowWindow {
    const KIND: &'static str = "row-window";
    type State = Latest;

    fn on_row(&self, latest: &mut Latest, record: &Record, context: &mut RowContext) {
        let instant = record.instant().min(context.now());
        if latest.deadline.is_some() && latest.tick <= Some(instant) {
            self.evaluate(latest, context);
        }
        if self.is_over(latest) {
            return;
        }
        if Self::is_incremental(&self.select) {
            self.aggregate(latest, record)
        } else {
            self.keep(latest, record)
        }
        (latest.count, latest.time, latest.ends_window) = (latest.count + 1, record.time, record.ends_window);
        match self.cadence {
            // Each record of a table that is joined with itself comes once for each side.
            _ if !self.select.inputs[record.side].is_last_of_its_table => latest.count -= 1,
            Cadence::EveryRows(every) if latest.count % i64::from(every) == 0 => {
                self.evaluate(latest, context)
            }
            Cadence::Timer(period) if latest.deadline.is_none() => {
                let period_us = (Timestamp(0) + period).0;
                let next = Timestamp(instant.0 - instant.0.rem_euclid(period_us))
                    .max(latest.tick.unwrap_or(Timestamp::MIN))
                    + period;
                let left_us = (next.0 - instant.0).min(period_us);
                (latest.tick, latest.deadline) = (Some(next), Some(Timestamp(context.now().0 + left_us - 1)));
            }
            _ => {}
        }
    }

    fn deadline(&self, latest: &Latest) -> Option<Timestamp> {
        latest.deadline
    }

    fn on_deadline(&self, latest: &mut Latest, context: &mut RowContext) {
        self.evaluate(latest, context);
    }

    fn on_retrieved(&self, latest: &mut Latest, bytes: &[u8], context: &mut RowContext) -> Result<(), Cause> {
        latest.panes.restore(&self.select, bytes, context)
    }

    fn owes_results(&self, latest: &Latest) -> bool {
        latest.deadline.is_some()
    }

    fn on_remove(&self, latest: &mut Latest, context: &mut RowContext) {
        latest.panes.clear(context);
    }

    fn is_spent(&self, latest: &Latest) -> bool {
        latest.count == 0 && latest.evaluations == 0
    }

    fn heap_bytes(&self, latest: &Latest) -> usize {
        let table = |rows: &VecDeque<(Moment, Box<[Value]>)>| {
            rows.back().map_or(0, |row| size_of_val(row) + size_of_val(&*row.1)) * rows.len()
        };
        latest.panes.heap_bytes()
            + latest.starts.capacity() * size_of::<(i64, Timestamp)>()
            + latest.tables.iter().map(table).sum::<usize>()
    }
}
