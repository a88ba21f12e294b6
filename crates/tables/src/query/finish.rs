//! Brings a window's result together, for DISTINCT, ORDER BY and LIMIT.

use std::{collections::BTreeMap, sync::Arc};

use ebbway_engine::{Record, RowContext, RowStage};
use ebbway_records::{Timestamp, Value};

use super::{Results, Windowed, results::Occasion};

pub(crate) struct Finish {
    pub query: Arc<Windowed>,
    pub results: Results,
}

/// By the window's end: the rows, and how many there were after they were last pruned.
type Collected = BTreeMap<Timestamp, (Vec<Vec<Value>>, usize)>;

impl RowStage for Finish {
    const KIND: &'static str = "finish";
    type State = Collected;

    fn on_row(&self, windows: &mut Collected, record: &Record, _: &mut RowContext) {
        let (rows, pruned) = windows.entry(record.time).or_default();
        rows.push(record.to_vec());
        if rows.len() > 2 * *pruned + 256 {
            self.query.select.finish.prune(rows);
            *pruned = rows.len();
        }
    }

    fn deadline(&self, windows: &Collected) -> Option<Timestamp> {
        windows.keys().next().map(|&end| self.query.deadline(end))
    }

    fn on_deadline(&self, windows: &mut Collected, context: &mut RowContext) {
        if let Some((end, (rows, _))) = windows.pop_first() {
            self.results.deliver(
                &self.query.select,
                Some(rows),
                Occasion::of_time_window(self.query.start(end), end),
                context,
            );
        }
    }

    fn is_spent(&self, windows: &Collected) -> bool {
        windows.is_empty()
    }
}
