//! What becomes of the rows that one object has found for a window.

use std::sync::Arc;

use ebbway_engine::{Cargo, ResultRow, RowContext};
use ebbway_records::{Timestamp, Value};
use ebbway_sdo::Key;
use ebbway_sql::{MAX_ROWS, Select};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The object has all the rows of its result.
    Whole,
    /// Other objects have more, so ordering and limits are another step's job.
    Part,
    /// The same, and its key says nothing to users.
    Bucket,
}

#[derive(Clone)]
pub(crate) struct Results {
    names: Arc<[String]>,
    pub role: Role,
}

/// The window that rows are the result of.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    pub start: Timestamp,
    pub time: Timestamp,
    pub ends_window: bool,
    /// Tells it from the object's other windows at that time.
    pub number: u64,
}

impl Occasion {
    pub fn of_time_window(start: Timestamp, end: Timestamp) -> Self {
        Self { start, time: end, ends_window: true, number: 0 }
    }
}

impl Results {
    pub fn new(select: &Select, role: Role) -> Self {
        Self { names: select.result.columns.iter().map(|column| column.name.clone()).collect(), role }
    }

    /// `None` stands for too many rows.
    pub fn deliver(
        &self,
        select: &Select,
        rows: Option<Vec<Vec<Value>>>,
        occasion: Occasion,
        context: &mut RowContext,
    ) {
        let Some(mut rows) = rows else { return self.overflow(occasion, context) };
        if select.finish.is_needed() && self.role != Role::Whole {
            select.finish.prune(&mut rows);
            return rows
                .into_iter()
                .for_each(|row| context.send(Key::default(), Cargo::new(occasion.time, true, row)));
        }
        select.finish.apply(&mut rows);
        rows.into_iter().zip(0..).for_each(|(values, place)| self.emit(values, place, occasion, context));
    }

    #[inline]
    pub fn emit(
        &self,
        values: Vec<Value>,
        place: u64,
        Occasion { start, time, ends_window, number }: Occasion,
        context: &mut RowContext,
    ) {
        let event = context.emit("row", time).numbered(number).numbered(place);
        event.row = Some(ResultRow { start, ends_window, names: self.names.clone(), values });
        if self.role == Role::Bucket {
            let key = std::mem::take(&mut event.key);
            event.numbered(xxhash_rust::xxh3::xxh3_64(key.as_bytes()));
        }
    }

    pub fn overflow(&self, occasion: Occasion, context: &mut RowContext) {
        let reason = format!("the result has over {MAX_ROWS} rows in one place, which are left out");
        context
            .emit(ebbway_engine::flow::OVERFLOW, occasion.time)
            .numbered(occasion.number)
            .with_text("reason", &reason);
    }
}
