//! How the row stages of one segment are wired.
//!
//! A topology runs as segments. The first ones read its sources; each other one takes, through an exchange,
//! the rows that need another key. Within a segment, a row and all that follows from it stay with one key.

use std::{borrow::Cow, fmt::Write, sync::Arc};

use compact_str::CompactString;
use ebbway_records::Value;
use ebbway_sdo::Key;

use crate::{
    RowStage,
    row_stage::AnyRowStage,
    stage::{Codec, identity},
};

/// The type of the event that stands for a result which is too large. It is no row for other stages.
pub const OVERFLOW: &str = "overflow";

#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub name: CompactString,
    pub partitions: u16,
}

#[derive(Default)]
pub struct Flow {
    pub name: CompactString,
    /// The names of the values that its source's rows carry.
    pub columns: Vec<String>,
    /// The segments that send to it.
    pub upstreams: Vec<Segment>,
    /// The segments that it sends to.
    pub targets: Vec<Segment>,
    /// Each comes after those that it reads.
    pub(crate) nodes: Vec<Node>,
    pub(crate) of_records: Vec<(Link, Vec<usize>)>,
    pub(crate) of_rejected: Vec<(Link, Vec<Field>)>,
    /// By the name of the stage that emits them.
    pub(crate) of_events: Vec<(CompactString, Link, Vec<Field>)>,
    pub(crate) ports: Vec<(Port, Link)>,
}

/// One step of a stage.
pub(crate) struct Node {
    pub name: CompactString,
    pub codec: Codec,
    pub stage: Box<dyn AnyRowStage>,
    pub scope: Scope,
    /// The place of its state, among those of its scope.
    pub slot: usize,
    /// The target and port of what it sends.
    pub route: Option<(usize, Port)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Key,
    /// It has one state for the whole partition, and emits no events.
    Partition,
}

/// One input of a node.
#[derive(Clone)]
pub struct Link {
    pub node: usize,
    pub side: usize,
    /// The names of its columns, if late rows are to be emitted.
    pub late_columns: Option<Arc<[String]>>,
}

/// Where a column is found in an event.
#[derive(Clone)]
pub enum Field {
    Result(usize),
    Named(String),
}

/// Names an input in another segment. It changes with the node's definition and columns, so that what was sent to an
/// earlier one falls away.
pub type Port = u64;

impl Flow {
    /// State is stored under `definition`, and so starts afresh when that changes. Returns the node's number.
    pub fn add<S: RowStage>(&mut self, name: &str, definition: &str, scope: Scope, stage: S) -> usize {
        let codec =
            Codec::of::<S::State>(identity(S::KIND, &format!("{name}/{definition}")), S::STATE_VERSION);
        let slot = self.nodes.iter().filter(|node| node.scope == scope).count();
        self.nodes.push(Node { name: name.into(), codec, stage: Box::new(stage), scope, slot, route: None });
        self.nodes.len() - 1
    }

    /// Rows need not carry their `key`, whose place is past all their values.
    pub fn read_records(&mut self, link: Link, columns: &[String], key: Option<&String>) {
        let mut place = |name: &String| {
            if Some(name) == key {
                return usize::MAX;
            }
            self.columns.iter().position(|known| known.eq_ignore_ascii_case(name)).unwrap_or_else(|| {
                self.columns.push(name.clone());
                self.columns.len() - 1
            })
        };
        let places = columns.iter().map(&mut place).collect();
        self.of_records.push((link, places));
    }

    pub fn read_rejected(&mut self, link: Link, fields: Vec<Field>) {
        self.of_rejected.push((link, fields));
    }

    pub fn read_events(&mut self, stage: &str, link: Link, fields: Vec<Field>) {
        self.of_events.push((stage.into(), link, fields));
    }

    pub fn reads_rejected(&self) -> bool {
        !self.of_rejected.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Lets a node take what `upstream` sends to the port that is returned.
    pub fn listen(&mut self, upstream: Segment, link: Link, columns: &[String]) -> Port {
        let layout =
            [&self.nodes[link.node].codec.identity, columns.join(",").to_lowercase().as_bytes()].concat();
        let port = xxhash_rust::xxh3::xxh3_64_with_seed(&layout, link.side as u64);
        self.ports.push((port, link));
        self.upstreams.extend((!self.upstreams.contains(&upstream)).then_some(upstream));
        port
    }

    pub fn route(&mut self, node: usize, target: Segment, port: Port) {
        let index = self.targets.iter().position(|known| *known == target).unwrap_or(self.targets.len());
        self.targets.extend((index == self.targets.len()).then_some(target));
        self.nodes[node].route = Some((index, port));
    }

    #[inline]
    pub(crate) fn keyed(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.scope == Scope::Key)
    }

    pub(crate) fn shared(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.scope == Scope::Partition)
    }
}

/// Stands before a part of a key that is not plain text. Sources trim it from theirs.
const MARK: char = '\t';

/// The key of a group. Values give the same key exactly when they are equal.
pub fn group_key<'a>(values: impl IntoIterator<Item = &'a Value>) -> Key {
    let mut key = Key::default();
    for (index, value) in values.into_iter().enumerate() {
        key.push_str(if index > 0 { "|" } else { "" });
        _ = match (value, value.whole()) {
            (_, Some(whole)) => write!(key, "{MARK}{whole}"),
            (Value::Real(real), _) => write!(key, "{MARK}{real:?}"),
            (Value::Text(text), _) if !text.contains(['|', MARK, ebbway_sdo::ANNEX]) => key.write_str(text),
            (Value::Text(text), _) => write!(key, "{MARK}{MARK}{}", serde_json::json!(text)),
            _ => write!(key, "{MARK}null"),
        };
    }
    key
}

/// A key as events show it.
#[inline]
pub fn label(key: &str) -> Cow<'_, str> {
    if key.as_bytes().contains(&(MARK as u8)) && (key.starts_with(MARK) || key.contains("|\t")) {
        key.replace(MARK, "").into()
    } else {
        key.into()
    }
}
