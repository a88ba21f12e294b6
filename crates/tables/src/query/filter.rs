//! A query with no window.

use ebbway_engine::{Record, RowContext, RowStage};
use ebbway_records::Timestamp;
use ebbway_sql::Select;
use serde::{Deserialize, Serialize};

use super::{Results, results::Occasion, row};

pub(crate) struct Filter {
    pub select: Select,
    pub results: Results,
}

/// Gives each of a key's results an id of its own, though their times may repeat and step back.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Numbering {
    latest: Option<Timestamp>,
    at_latest: u64,
    before_latest: u64,
}

impl RowStage for Filter {
    const KIND: &'static str = "filter";
    type State = Numbering;

    fn on_row(&self, numbering: &mut Numbering, record: &Record, context: &mut RowContext) {
        if !self.select.keeps(row(record)) {
            return;
        }
        if numbering.latest < Some(record.time) {
            (numbering.latest, numbering.at_latest) = (Some(record.time), 0);
        }
        let is_behind = numbering.latest > Some(record.time);
        let count = if is_behind { &mut numbering.before_latest } else { &mut numbering.at_latest };
        *count += 1;
        let occasion = Occasion {
            start: record.time,
            time: record.time,
            ends_window: record.ends_window,
            number: is_behind.into(),
        };
        self.results.emit(self.select.project(row(record)), *count, occasion, context);
    }

    fn is_spent(&self, _: &Numbering) -> bool {
        true
    }
}
