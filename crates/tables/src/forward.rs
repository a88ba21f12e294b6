//! Sends a stage's rows to the partition that has their key.

use std::sync::Arc;

use compact_str::ToCompactString;
use ebbway_engine::{Cargo, Record, RowContext, RowStage, flow::group_key};
use ebbway_records::Value;
use ebbway_sdo::Key;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::query::{Windowed, pack, row};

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
                let input = &query.select.inputs[*side];
                if !query.counts_every_window() && !input.needs(row(record)) {
                    return;
                }
                let hash = input
                    .partition_by
                    .iter()
                    .fold(0, |hash, expr| expr.with(row(record), |value| stable_hash(value, hash)));
                let key = if query.joins_in_one_place() {
                    Key::default()
                } else {
                    (hash % BUCKETS).to_compact_string()
                };
                let mut cargo = Cargo::new(record.time, record.ends_window, Vec::new());
                cargo.bytes.reserve(64);
                pack(record, &mut cargo.bytes);
                return context.send(key, cargo);
            }
        };
        context.send(key, record.to_cargo());
    }
}

/// The same for equal values, in every version and on every machine.
fn stable_hash(value: &Value, seed: u64) -> u64 {
    match value {
        Value::Text(text) => xxh3_64_with_seed(text.as_bytes(), seed),
        other => xxh3_64_with_seed(&(other.number().unwrap_or_default() + 0.0).to_le_bytes(), seed),
    }
}
