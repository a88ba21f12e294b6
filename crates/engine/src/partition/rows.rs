//! Runs the flow's nodes, and carries what each emits to those that read it.

use std::{borrow::Cow, collections::VecDeque, fmt::Write};

use ebbway_records::{Fault, Rejection, Row, Timestamp, Value};
use ebbway_sdo::{ANNEX, Cause, Handle, Key, versioned::after_version};
use xxhash_rust::xxh3::xxh3_64;

use super::{Error, Partition, mail::Mail};
use crate::{
    Cargo, Event, Feed, Output, Record, ResultRow, RowContext,
    flow::{Field, Flow, Link, Node, OVERFLOW, Scope},
    row_stage::{Request, Requests, Times},
    stage::State,
    subject::{Sections, save_states},
    track::Provisional,
};

const FORMAT_VERSION: u8 = 1;
/// The annex with what belongs to no key: `version | times | mail | each node's name and identity | the states of the partition's own nodes`.
pub const ANNEX_KEY: Key = Key::const_new("\0");

/// A node's annexes start with this, and go on with a number and a key.
fn annex_prefix(node: &Node) -> Key {
    node.codec.identity.iter().fold(Key::from_iter([ANNEX]), |mut key, byte| {
        _ = write!(key, "{byte:02x}");
        key
    })
}

pub fn is_in_use(annex: &str, flow: &Flow) -> bool {
    annex == ANNEX_KEY || flow.keyed().any(|node| annex.starts_with(annex_prefix(node).as_str()))
}

/// Where a source's record is.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Row(&'a Feed<'a>, &'a Row),
    Held(&'a Provisional),
}

impl<'a> Origin<'a> {
    #[inline(always)]
    pub fn values(self, flow: &Flow) -> Cow<'a, [Value]> {
        match self {
            Self::Row(feed, row) => feed.batch.values(row).into(),
            Self::Held(held) => {
                let value =
                    |name: &String| Some(held.columns.iter().find(|(known, _)| known == name)?.1.clone());
                flow.columns.iter().map(|name| value(name).unwrap_or_default()).collect()
            }
        }
    }

    #[inline(always)]
    fn record<'v>(
        self,
        (time, rank): (Timestamp, i64),
        link: &Link,
        values: &'v [Value],
        places: (&'v [usize], &'v Value),
    ) -> Record<'v> {
        let (claim, ends_window) = if let Self::Row(_, row) = self {
            (row.clock_claim, row.signals.ends_window)
        } else {
            (time, false)
        };
        Record { time, claim, rank, ends_window, side: link.side, values, places: Some(places), bytes: &[] }
    }

    pub fn rejection(self, fault: Fault, reason: String) -> Rejection {
        match self {
            Self::Row(feed, row) => Rejection::new(
                &feed.inputs[usize::from(row.input)],
                row.line,
                fault,
                reason,
                feed.batch.text(row),
            ),
            Self::Held(held) => Rejection { fault, reason, ..held.rejection.clone() },
        }
    }
}

type Stored = (Times, Mail, Vec<(Key, [u8; 6])>);

/// The flow's side of a partition.
pub struct Rows {
    partition: u16,
    pub times: Times,
    /// That of the row which is being worked on.
    pub rank: i64,
    pub mail: Mail,
    /// The stages that have changed since their state was stored.
    pub restarted: Vec<Key>,
    shared: Vec<State>,
    /// The earliest deadline of those; `MAX` if they have none.
    pub shared_deadline: Timestamp,
    /// The events of the output up to here have been shown to their readers.
    pub events_seen: usize,
    requests: Requests,
    /// Rows that are waiting for a node, and annexes that nodes are waiting for.
    pending: VecDeque<(Link, Cargo)>,
    wanted: VecDeque<(usize, Key)>,
    /// Annexes to write or remove.
    stowed: Vec<(Key, Option<Vec<u8>>)>,
}

impl Rows {
    pub fn open(flow: &Flow, partition: u16, stored: Option<&[u8]>) -> Result<Self, Cause> {
        let ((times, mut mail, nodes), states): (Stored, _) = match stored {
            Some(bytes) => postcard::take_from_bytes(after_version(bytes, FORMAT_VERSION)?)?,
            None => ((Times::UNKNOWN, Mail::new(), Vec::new()), &[][..]),
        };
        mail.connect(flow, partition)?;
        let is_changed = |node: &&Node| {
            nodes.iter().any(|(name, _)| *name == node.name)
                && !nodes.contains(&(node.name.clone(), node.codec.identity))
        };
        let restarted = flow.nodes.iter().filter(is_changed).map(|node| node.name.clone()).collect();
        let sections = Sections::read(states)?;
        let shared = flow.shared().map(|node| sections.state(&node.codec)).collect::<Result<_, _>>()?;
        let (requests, pending, wanted, stowed) = Default::default();
        let shared_deadline = Timestamp::MAX;
        let mut rows = Self {
            partition,
            times,
            rank: 0,
            restarted,
            mail,
            shared,
            shared_deadline,
            events_seen: 0,
            requests,
            pending,
            wanted,
            stowed,
        };
        rows.find_shared_deadline(flow);
        Ok(rows)
    }

    pub fn save(&self, flow: &Flow) -> Result<Vec<u8>, Cause> {
        let nodes = Vec::from_iter(flow.nodes.iter().map(|node| (&node.name, node.codec.identity)));
        let mut bytes = postcard::to_stdvec(&(FORMAT_VERSION, self.times, &self.mail, nodes))?;
        save_states(flow.shared().map(|node| &node.codec).zip(&self.shared), &mut bytes)?;
        Ok(bytes)
    }

    /// The deadlines between the stretch before and this one come at their own times.
    pub fn begin_stretch(&mut self, start: Timestamp) {
        if start < self.times.now || self.times.now == Timestamp::MIN {
            self.times.now = start;
        }
    }

    pub fn begin_deadline(&mut self, deadline: Timestamp, doubt_us: i64) {
        if deadline > self.times.now {
            self.times.set(deadline, doubt_us);
        }
        self.rank = i64::MAX;
    }

    #[inline(always)]
    pub fn has_work(&self, flow: &Flow, output: &Output) -> bool {
        !flow.is_empty()
            && (output.events.len() > self.events_seen && !flow.of_events.is_empty()
                || !(self.pending.is_empty() && self.wanted.is_empty() && self.stowed.is_empty()))
    }

    pub fn note_rejection(&mut self, flow: &Flow, rejection: &Rejection, key: &str) {
        if flow.reads_rejected() && self.times.now > Timestamp::MIN {
            let mut event = Event::new("rejected", &flow.name, key, self.times.now);
            event.with_text("fault", &rejection.fault.name()).with_text("reason", &rejection.reason);
            add_record(&mut event, rejection);
            self.pending
                .extend(flow.of_rejected.iter().map(|(link, fields)| (link.clone(), cargo(&event, fields))));
        }
    }

    fn find_shared_deadline(&mut self, flow: &Flow) {
        let deadlines =
            flow.shared().zip(&self.shared).filter_map(|(node, state)| node.stage.deadline(state));
        self.shared_deadline = deadlines.min().unwrap_or(Timestamp::MAX);
    }

    /// Makes one call of a node, with one of `states` if it is keyed, and notes what it asks for.
    #[inline(always)]
    fn call<T>(
        &mut self,
        (flow, number): (&Flow, usize),
        (key, states): (&str, &mut [State]),
        output: &mut Output,
        call: impl FnOnce(&Node, &mut State, &mut RowContext) -> T,
    ) -> T {
        let node = &flow.nodes[number];
        let Self { partition, times, requests, shared, .. } = self;
        let state = if node.scope == Scope::Key { &mut states[node.slot] } else { &mut shared[node.slot] };
        let result = call(
            node,
            state,
            &mut RowContext { key, stage: &node.name, partition: *partition, times, requests, output },
        );
        if node.scope == Scope::Partition {
            self.find_shared_deadline(flow);
        }
        if !self.requests.others.is_empty() {
            self.take_requests(flow, number, key);
        }
        result
    }

    fn take_requests(&mut self, flow: &Flow, number: usize, key: &str) {
        let node = &flow.nodes[number];
        let annex = |number| compact_str::format_compact!("{}{number}/{key}", annex_prefix(node));
        for request in self.requests.others.drain(..) {
            match request {
                Request::Send(key, cargo) => {
                    let route = node.route.expect("a node that sends has a route");
                    self.mail.send(flow, route, (self.times.watermark, self.rank), key, cargo);
                }
                Request::Stow(number, bytes) => {
                    let annex = annex(number);
                    // What is discarded is no longer wanted.
                    self.wanted.retain(|(_, wanted)| bytes.is_some() || *wanted != annex);
                    self.stowed.push((annex, bytes));
                }
                Request::Retrieve(wanted) => self.wanted.push_back((number, annex(wanted))),
            }
        }
    }

    /// Returns whether the record came too late.
    #[inline(always)]
    fn give(
        &mut self,
        (flow, link): (&Flow, &Link),
        subject: (&str, &mut [State]),
        record: &Record,
        output: &mut Output,
    ) -> bool {
        self.call((flow, link.node), subject, output, |node, state, context| {
            node.stage.on_row(state, record, context)
        });
        std::mem::take(&mut self.requests.is_late)
    }
}

fn add_record(event: &mut Event, record: &Rejection) {
    event
        .with_text("input", &record.input)
        .with("line", Value::Integer(record.line as i64))
        .with_text("text", &record.text);
}

fn cargo(event: &Event, fields: &[Field]) -> Cargo {
    let value = |field: &Field| match (field, &event.row) {
        (Field::Result(index), Some(row)) => row.values[*index].clone(),
        (Field::Result(_), None) => Value::Null,
        (Field::Named(name), _) => event.field(name),
    };
    let ends_window = event.row.as_ref().is_some_and(|row| row.ends_window);
    Cargo::new(event.time, ends_window, fields.iter().map(value).collect())
}

/// Counts a late row, and emits it if a sink takes such.
#[cold]
fn note_late(
    (flow, link): (&Flow, &Link),
    key: &str,
    record: &Record,
    origin: Option<Origin>,
    output: &mut Output,
) {
    let stage = &flow.nodes[link.node].name;
    output.late.push(stage.clone());
    let Some(names) = link.late_columns.clone() else { return };
    let event =
        output.emit(Event::new("late", &format!("{stage}.late"), &crate::flow::label(key), record.time));
    event.row = Some(ResultRow { start: record.time, ends_window: false, names, values: record.to_vec() });
    origin.inspect(|origin| add_record(event, &origin.rejection(Fault::Malformed, String::new())));
    let contents = xxh3_64(&postcard::to_stdvec(&(&event.details, record.to_vec())).unwrap_or_default());
    event.numbered(contents).numbered(if origin.is_some() { 0 } else { record.rank as u64 });
}

impl Partition {
    /// Returns whether the record came too late for some stage.
    #[inline]
    pub(super) fn give_record(
        &mut self,
        handle: Handle,
        key: &str,
        time: Timestamp,
        origin: Origin,
        output: &mut Output,
    ) -> bool {
        let (flow, rank) = (&*self.pipeline.flow, self.rows.rank);
        let subject = self.subjects.object_mut(handle);
        let states = &mut subject.states[self.pipeline.stages.len()..];
        let (values, mut late_for) = (origin.values(flow), None);
        for (link, places) in &flow.of_records {
            let record = origin.record((time, rank), link, &values, (places, &subject.key));
            // A stage that joins a table with itself reads each record twice.
            if self.rows.give((flow, link), (key, states), &record, output)
                && late_for.replace(&flow.nodes[link.node].name) != Some(&flow.nodes[link.node].name)
            {
                note_late((flow, link), key, &record, Some(origin), output);
            }
        }
        late_for.is_some()
    }

    /// A fix that is older than its vehicle's latest is late for every stage.
    #[cold]
    pub(super) fn withhold_record(
        &mut self,
        key: &str,
        time: Timestamp,
        origin: Origin,
        output: &mut Output,
    ) {
        let flow = &*self.pipeline.flow;
        let (values, as_column) = (origin.values(flow), key.into());
        for stage in
            flow.of_records.chunk_by(|(a, _), (b, _)| flow.nodes[a.node].name == flow.nodes[b.node].name)
        {
            let (link, places) = &stage[0];
            let record = origin.record((time, 0), link, &values, (places, &as_column));
            note_late((flow, link), key, &record, Some(origin), output);
        }
    }

    pub(super) fn give_cargo(
        &mut self,
        handle: Handle,
        key: &str,
        link: &Link,
        cargo: &Cargo,
        output: &mut Output,
    ) {
        let (flow, record) = (&*self.pipeline.flow, cargo.record(self.rows.rank, link.side));
        let states = &mut self.subjects.object_mut(handle).states[self.pipeline.stages.len()..];
        if self.rows.give((flow, link), (key, states), &record, output) {
            note_late((flow, link), key, &record, None, output);
        }
    }

    fn call_node<T>(
        &mut self,
        number: usize,
        handle: Handle,
        key: &str,
        output: &mut Output,
        call: impl FnOnce(&Node, &mut State, &mut RowContext) -> T,
    ) -> T {
        let states = &mut self.subjects.object_mut(handle).states[self.pipeline.stages.len()..];
        self.rows.call((&self.pipeline.flow, number), (key, states), output, call)
    }

    /// Does all that follows from the calls so far.
    pub(super) async fn settle(
        &mut self,
        handle: Handle,
        key: &str,
        output: &mut Output,
    ) -> Result<(), Error> {
        loop {
            self.rows.stowed.drain(..).for_each(|(annex, bytes)| self.subjects.set_annex(annex, bytes));
            if let Some((number, annex)) = self.rows.wanted.pop_front() {
                if !self.subjects.is_at_hand(&annex) {
                    let all = self.rows.wanted.iter().map(|(_, annex)| annex).chain([&annex]);
                    self.subjects.fetch(all.cloned().collect()).await?;
                }
                let bytes = self
                    .subjects
                    .annex(annex)
                    .await?
                    .ok_or_else(|| Error::Annex("a part of it is missing".into()))?;
                self.call_node(number, handle, key, output, |node, state, context| {
                    node.stage.on_retrieved(state, &bytes, context)
                })
                .map_err(Error::Annex)?;
            } else if let Some((link, cargo)) = self.rows.pending.pop_front() {
                self.give_cargo(handle, key, &link, &cargo, output);
            } else if let Some(event) = output.events.get(self.rows.events_seen).map(|emitted| &emitted.item)
            {
                let readers = self
                    .pipeline
                    .flow
                    .of_events
                    .iter()
                    .filter(|(stage, ..)| *stage == event.stage && event.kind != OVERFLOW);
                self.rows
                    .pending
                    .extend(readers.map(|(_, link, fields)| (link.clone(), cargo(event, fields))));
                self.rows.events_seen += 1;
            } else {
                return Ok(());
            }
        }
    }

    /// Acts on the key's deadlines up to `through`.
    pub(super) async fn fire_nodes(
        &mut self,
        handle: Handle,
        key: &str,
        through: Timestamp,
        output: &mut Output,
    ) -> Result<(), Error> {
        for number in 0..self.pipeline.flow.nodes.len() {
            let mut is_due = true;
            while is_due {
                if self.rows.has_work(&self.pipeline.flow, output) {
                    self.settle(handle, key, output).await?;
                }
                is_due = self.pipeline.flow.nodes[number].scope == Scope::Key
                    && self.call_node(number, handle, key, output, |node, state, context| {
                        let is_due = node.stage.deadline(state).is_some_and(|deadline| deadline <= through);
                        is_due.then(|| node.stage.on_deadline(state, context)).is_some()
                    });
            }
        }
        Ok(())
    }

    pub(super) async fn remove_from_nodes(
        &mut self,
        handle: Handle,
        key: &str,
        output: &mut Output,
    ) -> Result<(), Error> {
        self.settle(handle, key, output).await?;
        for number in 0..self.pipeline.flow.nodes.len() {
            if self.pipeline.flow.nodes[number].scope == Scope::Key {
                self.call_node(number, handle, key, output, |node, state, context| {
                    node.stage.on_remove(state, context)
                });
                self.settle(handle, key, output).await?;
            }
        }
        Ok(())
    }

    pub(super) fn fire_shared(&mut self, deadline: Timestamp, output: &mut Output) {
        let flow = &*self.pipeline.flow;
        for number in (0..flow.nodes.len()).filter(|&number| flow.nodes[number].scope == Scope::Partition) {
            self.rows.call((flow, number), ("", &mut []), output, |node, state, context| {
                if node.stage.deadline(state) == Some(deadline) {
                    node.stage.on_deadline(state, context);
                }
            });
        }
    }
}
