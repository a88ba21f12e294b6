//! Sends a stage's rows to the partition that has their key.

use std::sync::Arc;

use ebbway_engine::{Record, RowContext, RowStage, flow::group_key};
use ebbway_records::Value;
use ebbway_sdo::Key;
use ebbway_sql::Row;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::query::Windowed;

/// The rows of a join go to so many objects. One for each value would cost a load and a removal for each.
const BUCKETS: u64 = 64;

pub(crate) enum Forward {
    /// By the values of these columns, so with none to one place.
    ByColumns(Vec<usize>),
    /// By the key that they have.
    ByKey,
    /// As one input of a join over time windows.
    ToJoin { query: Arc<Windowed>, side: usize },
}

impl RowStage for Forward {
    const KIND: &'static str = "forward";
    type State = ();

    fn on_row(&self, (): &mut (), record: &Record, context: &mut RowContext) {
        let key = match self {
            Self::ByColumns(columns) => group_key(columns.iter().map(|&column| record.get(column))),
            Self::ByKey => context.key().into(),
            Self::ToJoin { query, .. } if query.is_past(record, context) => return context.report_late(),
            Self::ToJoin { query, side } => {
                let (cargo, input) = (record.to_cargo(), &query.select.inputs[*side]);
                let tables: SmallVec<[&[Value]; 4]> = SmallVec::from_elem(&cargo.values[..], side + 1);
                let row = Row::Joined(&tables);
                if !query.counts_every_window() && !input.needs(row) {
                    return;
                }
                let parts: SmallVec<[_; 2]> = input.partition_by.iter().map(|expr| expr.eval(row)).collect();
                let bucket = xxh3_64(group_key(parts.iter().map(|part| &**part)).as_bytes()) % BUCKETS;
                let key = if query.joins_in_one_place() {
                    Key::default()
                } else {
                    group_key([&Value::Integer(bucket as i64)])
                };
                drop(parts);
                drop(tables);
                return context.send(key, cargo);
            }
        };
        context.send(key, record.to_cargo());
    }
}
