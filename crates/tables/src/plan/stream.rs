//! What the planner knows of each source and stage, as a table that others can read.

use std::time::Duration;

use ebbway_engine::flow::{Field, Flow, Link};
use ebbway_sql::{Affinity, Column, Knowledge, Table};

#[derive(Clone)]
pub(super) struct Stream {
    pub name: String,
    pub table: Table,
    pub kind: Kind,
    pub segment: usize,
    pub keying: Keying,
    pub timing: Timing,
    /// A bit for each source that it comes from.
    pub sources: u64,
    /// The keys of its rows are those of vehicles, or in a topology that has none, those of a source.
    pub has_vehicle_keys: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Records,
    Rejected,
    Events,
    /// A query's rows, with so many columns.
    Results(usize),
}

/// How the rows are spread over the objects of their segment.
#[derive(Clone, Default)]
pub(super) struct Keying {
    pub spread: Spread,
    /// The columns that make the object's key, if the rows have them all.
    pub object: Option<Vec<String>>,
    /// The columns that say what a row is about, if the rows have them all.
    pub subject: Option<Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Spread {
    /// Objects mean nothing.
    #[default]
    Anyhow,
    ByKey,
    /// One object has all the rows.
    Whole,
}

impl Keying {
    pub fn by(columns: Vec<String>) -> Self {
        let spread = if columns.is_empty() { Spread::Whole } else { Spread::ByKey };
        Self { spread, object: Some(columns.clone()), subject: Some(columns) }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    /// How long after their time the rows come, as windows before have waited.
    pub delay: Duration,
    /// How much later still some may come. A window waits for this by default.
    pub disorder: Duration,
    /// How long after a source's last record there can be rows.
    pub trailing: Duration,
}

impl Timing {
    pub fn max(self, other: Self) -> Self {
        Self {
            delay: self.delay.max(other.delay),
            disorder: self.disorder.max(other.disorder),
            trailing: self.trailing.max(other.trailing),
        }
    }
}

pub(super) fn event_column(name: &str) -> Column {
    Column { affinity: if name == "key" { Affinity::Text } else { Affinity::Untyped }, ..Column::new(name) }
}

/// The columns of events: those of all, and these.
pub(super) fn event_table(fields: &[&str], knowledge: Knowledge) -> Table {
    Table {
        columns: ["id", "type", "time", "key"].iter().chain(fields).copied().map(event_column).collect(),
        knowledge,
        ..Table::default()
    }
}

impl Stream {
    /// `flow` must be that of its segment.
    pub fn connect(&self, flow: &mut Flow, link: Link, columns: &[String]) {
        let field = |name: &String| match (
            self.kind,
            self.table.columns.iter().position(|column| column.name == *name),
        ) {
            (Kind::Results(width), Some(index)) if index < width => Field::Result(index),
            _ => Field::Named(name.clone()),
        };
        match self.kind {
            Kind::Records => flow.read_records(link, columns, self.keying.object.iter().flatten().next()),
            Kind::Rejected => flow.read_rejected(link, columns.iter().map(field).collect()),
            Kind::Events | Kind::Results(_) => {
                flow.read_events(&self.name, link, columns.iter().map(field).collect())
            }
        }
    }
}
