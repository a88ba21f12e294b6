//! Stages that read rows with columns: those of a source, or the output of another stage.

use ebbway_records::{Timestamp, Value};
use ebbway_sdo::{Cause, Key};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Event, Output,
    stage::{State, own, own_mut},
};

/// A rule over each key's rows. It sees them as they come, which in a live stream may be out of order.
///
/// A stage must be deterministic, and behave the same after its state has been saved and loaded.
pub trait RowStage: Send + Sync + 'static {
    /// With the stage's name, the identity under which its state is stored.
    const KIND: &'static str;
    /// State stored under another version is refused.
    const STATE_VERSION: u8 = 1;
    type State: Default + Serialize + DeserializeOwned + Send + 'static;

    fn on_row(&self, state: &mut Self::State, record: &Record, context: &mut RowContext);

    /// `on_deadline` is called once the stream's time is past this, also if the state has left memory.
    fn deadline(&self, _state: &Self::State) -> Option<Timestamp> {
        None
    }

    /// It is called again for as long as the deadline is past. After [the end](RowContext::ended_at) of the
    /// input, the deadlines must come to an end too.
    fn on_deadline(&self, _state: &mut Self::State, _context: &mut RowContext) {}

    /// Takes what it has asked for with [`RowContext::retrieve`], before it is given anything else.
    fn on_retrieved(
        &self,
        _state: &mut Self::State,
        _bytes: &[u8],
        _context: &mut RowContext,
    ) -> Result<(), Cause> {
        Ok(())
    }

    /// Whether it has yet to emit something for rows that it has taken. Retention waits for that.
    fn owes_results(&self, _state: &Self::State) -> bool {
        false
    }

    /// The key is being removed, with its state.
    fn on_remove(&self, _state: &mut Self::State, _context: &mut RowContext) {}

    /// Whether a new state would do as well. A group's object is removed once all its states are spent.
    fn is_spent(&self, _state: &Self::State) -> bool {
        false
    }

    /// The state as the live view shows it.
    fn describe(&self, _state: &Self::State) -> serde_json::Value {
        serde_json::Value::Null
    }

    /// The memory that the state holds beyond its own size.
    fn heap_bytes(&self, _state: &Self::State) -> usize {
        0
    }
}

pub struct Record<'a> {
    pub time: Timestamp,
    /// The same, but no later than a server received it.
    pub claim: Timestamp,
    /// Orders the rows of one time.
    pub rank: i64,
    /// It is the result of a window that ends at `time`, and so belongs just before that.
    pub ends_window: bool,
    /// Which of the stage's inputs it is of.
    pub side: usize,
    pub values: &'a [Value],
    /// Where the stage's columns are in `values`, unless they are just those. A place past them all has the key.
    pub places: Option<(&'a [usize], &'a Value)>,
    /// What the stage that [sent](RowContext::send) it has added.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// And not from another stage.
    #[inline]
    pub fn is_from_a_source(&self) -> bool {
        self.places.is_some()
    }

    /// One of the columns that the stage has asked for.
    #[inline]
    pub fn get(&self, column: usize) -> &'a Value {
        self.places.map_or_else(
            || &self.values[column],
            |(places, key)| self.values.get(places[column]).unwrap_or(key),
        )
    }

    /// All of those.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &'a Value> {
        (0..self.places.map_or(self.values.len(), |(places, _)| places.len())).map(|column| self.get(column))
    }

    pub fn to_vec(&self) -> Vec<Value> {
        self.columns().cloned().collect()
    }

    pub fn to_cargo(&self) -> Cargo {
        Cargo { claim: self.claim, ..Cargo::new(self.time, self.ends_window, self.to_vec()) }
    }

    /// The time by which it is in a window or not.
    #[inline]
    pub fn instant(&self) -> Timestamp {
        Timestamp(self.time.0.saturating_sub(self.ends_window.into()))
    }
}

/// A row on its way from one stage to another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cargo {
    pub time: Timestamp,
    pub claim: Timestamp,
    pub ends_window: bool,
    pub values: Vec<Value>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Cargo {
    pub fn new(time: Timestamp, ends_window: bool, values: Vec<Value>) -> Self {
        Self { time, claim: time, ends_window, values, bytes: Vec::new() }
    }

    pub(crate) fn record(&self, rank: i64, side: usize) -> Record<'_> {
        Record {
            time: self.time,
            claim: self.claim,
            rank,
            ends_window: self.ends_window,
            side,
            values: &self.values,
            places: None,
            bytes: &self.bytes,
        }
    }
}

/// What a call has asked of the engine, beyond its events.
#[derive(Default)]
pub(crate) struct Requests {
    pub is_late: bool,
    pub others: Vec<Request>,
}

pub(crate) enum Request {
    Send(Key, Cargo),
    Stow(u64, Option<Vec<u8>>),
    Retrieve(u64),
}

/// The times that stages go by.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Times {
    pub now: Timestamp,
    /// The latest that `now` has been, less its doubt. Other partitions are told this.
    pub watermark: Timestamp,
    #[serde(skip)]
    pub ended_at: Option<Timestamp>,
}

impl Times {
    pub const UNKNOWN: Self = Self { now: Timestamp::MIN, watermark: Timestamp::MIN, ended_at: None };

    #[inline]
    pub fn set(&mut self, now: Timestamp, doubt_us: i64) {
        self.now = now;
        if doubt_us < i64::MAX {
            self.watermark = self.watermark.max(Timestamp(now.0.saturating_sub(doubt_us)));
        }
    }
}

/// A stage's view of one key, and its way to emit events.
pub struct RowContext<'a> {
    pub(crate) key: &'a str,
    pub(crate) stage: &'a str,
    pub(crate) partition: u16,
    pub(crate) times: &'a Times,
    pub(crate) requests: &'a mut Requests,
    pub(crate) output: &'a mut Output,
}

impl RowContext<'_> {
    pub fn key(&self) -> &str {
        self.key
    }

    /// The stream's time. It steps back where a wrong clock is overruled.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.times.now
    }

    /// Other partitions may have acted on any deadline before this.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.times.watermark
    }

    /// When the input ended, once it has and time only runs on.
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.times.ended_at
    }

    #[inline]
    pub fn emit(&mut self, kind: &'static str, time: Timestamp) -> &mut Event {
        let event =
            self.output.emit(Event::new(kind, self.stage, crate::flow::label(self.key).as_ref(), time));
        // Such events may differ only in a key's type, or in the partition that a row with no key came to.
        if self.key.is_empty() || event.key != self.key {
            event.numbered(xxhash_rust::xxh3::xxh3_64_with_seed(self.key.as_bytes(), self.partition.into()));
        }
        event
    }

    /// Says that the row came too late to count.
    pub fn report_late(&mut self) {
        self.requests.is_late = true;
    }

    /// Passes a row to the next step of this stage, in the partition that has `key`.
    pub fn send(&mut self, key: Key, cargo: Cargo) {
        self.requests.others.push(Request::Send(key, cargo));
    }

    /// Keeps bytes in the store and out of memory, under a number of the stage's choosing.
    pub fn stow(&mut self, number: u64, bytes: Vec<u8>) {
        self.requests.others.push(Request::Stow(number, Some(bytes)));
    }

    /// Asks for what was stowed, which stays until it is discarded.
    pub fn retrieve(&mut self, number: u64) {
        self.requests.others.push(Request::Retrieve(number));
    }

    pub fn discard(&mut self, number: u64) {
        self.requests.others.push(Request::Stow(number, None));
    }
}

/// A [`RowStage`] with the type of its state erased.
pub(crate) trait AnyRowStage: Send + Sync {
    fn on_row(&self, state: &mut State, record: &Record, context: &mut RowContext);
    fn deadline(&self, state: &State) -> Option<Timestamp>;
    fn on_deadline(&self, state: &mut State, context: &mut RowContext);
    fn on_retrieved(&self, state: &mut State, bytes: &[u8], context: &mut RowContext) -> Result<(), Cause>;
    fn on_remove(&self, state: &mut State, context: &mut RowContext);
    fn owes_results(&self, state: &State) -> bool;
    fn is_spent(&self, state: &State) -> bool;
    fn describe(&self, state: &State) -> serde_json::Value;
    fn heap_bytes(&self, state: &State) -> usize;
}

impl<S: RowStage> AnyRowStage for S {
    fn on_row(&self, state: &mut State, record: &Record, context: &mut RowContext) {
        RowStage::on_row(self, own_mut(state), record, context);
    }

    fn deadline(&self, state: &State) -> Option<Timestamp> {
        RowStage::deadline(self, own(state))
    }

    fn on_deadline(&self, state: &mut State, context: &mut RowContext) {
        RowStage::on_deadline(self, own_mut(state), context);
    }

    fn on_retrieved(&self, state: &mut State, bytes: &[u8], context: &mut RowContext) -> Result<(), Cause> {
        RowStage::on_retrieved(self, own_mut(state), bytes, context)
    }

    fn on_remove(&self, state: &mut State, context: &mut RowContext) {
        RowStage::on_remove(self, own_mut(state), context);
    }

    fn owes_results(&self, state: &State) -> bool {
        RowStage::owes_results(self, own(state))
    }

    fn is_spent(&self, state: &State) -> bool {
        RowStage::is_spent(self, own(state))
    }

    fn describe(&self, state: &State) -> serde_json::Value {
        RowStage::describe(self, own(state))
    }

    fn heap_bytes(&self, state: &State) -> usize {
        size_of::<S::State>() + RowStage::heap_bytes(self, own(state))
    }
}
