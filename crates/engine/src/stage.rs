use std::{any::Any, time::Duration};

use compact_str::CompactString;
use ebbway_records::{Fix, Signals, Timestamp};
use ebbway_sdo::{Cause, versioned::FormatError};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Attachment, Event, Output};

/// A rule over each vehicle's fixes. It sees them in time order, without duplicates or rejected ones.
///
/// A stage must be deterministic, and behave the same after its state has been saved and loaded.
pub trait Stage: Send + Sync + 'static {
    /// With the stage's name, the identity under which its state is stored.
    const KIND: &'static str;
    /// State stored under another version is refused.
    const STATE_VERSION: u8 = 1;
    type State: Default + Serialize + DeserializeOwned + Send + 'static;

    fn on_fix(&self, state: &mut Self::State, step: &Step, context: &mut Context);

    /// Sees every record before it is cleaned, if the pipeline [reads reports](crate::Pipeline::reads_reports).
    fn on_report(&self, _state: &mut Self::State, _report: &Report, _context: &mut Context) {}

    /// How long the vehicle may be silent before `on_silence` is called.
    fn patience(&self, _state: &Self::State) -> Option<Duration> {
        None
    }

    /// Must leave the state with no patience, or with a longer one.
    fn on_silence(&self, _state: &mut Self::State, _last: &Fix, _context: &mut Context) {}

    /// The pipeline is not the one that the state was stored under. `last` has the time of the change.
    fn on_reconfigure(&self, _state: &mut Self::State, _last: &Fix, _context: &mut Context) {}

    /// The vehicle is being removed, after a last silence. `last` has the time of the removal.
    fn on_remove(&self, _state: &mut Self::State, _last: &Fix, _context: &mut Context) {}

    /// The state as the live view shows it.
    fn describe(&self, _state: &Self::State) -> Value {
        Value::Null
    }

    /// The memory that the state holds beyond its own size.
    fn heap_bytes(&self, _state: &Self::State) -> usize {
        0
    }
}

pub struct Step<'a> {
    pub fix: &'a Fix,
    /// The fix before, if the vehicle came straight from there: not after a silence or a jump.
    pub from: Option<&'a Fix>,
    /// The fix before, in any case.
    pub previous: Option<&'a Fix>,
    pub ignition: Option<bool>,
}

/// A record that may be repeated or late, or have no fix.
pub struct Report {
    /// That of its receipt, if its own is far ahead of that.
    pub time: Timestamp,
    pub signals: Signals,
    /// Its own, or else the vehicle's latest.
    pub fix: Option<Fix>,
}

/// A stage's view of one vehicle, and its way to emit events.
pub struct Context<'a> {
    pub(crate) key: &'a str,
    pub(crate) stage: &'a str,
    pub(crate) attachment: Option<&'a Attachment>,
    pub(crate) output: &'a mut Output,
}

impl<'a> Context<'a> {
    pub fn attachment<T: Any>(&self) -> Option<&'a T> {
        self.attachment?.value.downcast_ref()
    }

    pub fn emit(&mut self, kind: &'static str, at: &Fix) -> &mut Event {
        self.emit_at(kind, at.time, Some(*at))
    }

    pub fn emit_at(&mut self, kind: &'static str, time: Timestamp, at: Option<Fix>) -> &mut Event {
        self.output.emit(Event { at, ..Event::new(kind, self.stage, self.key, time) })
    }
}

pub(crate) type State = Box<dyn Any + Send>;

#[derive(Clone, Copy)]
pub(crate) enum Notice {
    /// The vehicle has been silent for this many microseconds.
    Silence(i64),
    Reconfigure,
    Remove,
}

/// A [`Stage`] with the type of its state erased.
pub(crate) trait AnyStage: Send + Sync {
    fn describe(&self, state: &State) -> Value;
    fn heap_bytes(&self, state: &State) -> usize;
    fn patience(&self, state: &State) -> Option<Duration>;
    /// Returns the patience that follows.
    fn on_fix(&self, state: &mut State, step: &Step, context: &mut Context) -> Option<Duration>;
    fn on_report(&self, state: &mut State, report: &Report, context: &mut Context);
    fn notify(&self, state: &mut State, notice: Notice, last: &Fix, context: &mut Context);
}

pub(crate) struct NamedStage {
    pub name: CompactString,
    pub codec: Codec,
    pub stage: Box<dyn AnyStage>,
}

/// The hash under which a stage's state is stored.
pub(crate) fn identity(kind: &str, name: &str) -> [u8; 6] {
    let [identity @ .., _, _] = xxh3_64(format!("{kind}/{name}").as_bytes()).to_le_bytes();
    identity
}

#[inline]
pub(crate) fn own<T: Any>(state: &State) -> &T {
    state.downcast_ref().expect("each stage is given the state that it made")
}

#[inline]
pub(crate) fn own_mut<T: Any>(state: &mut State) -> &mut T {
    state.downcast_mut().expect("each stage is given the state that it made")
}

/// How one type of state is made and stored.
pub(crate) struct Codec {
    pub new: fn() -> State,
    pub save: fn(&State, &mut Vec<u8>) -> Result<(), Cause>,
    pub load: fn(&[u8]) -> Result<State, Cause>,
    pub identity: [u8; 6],
    pub version: u8,
}

impl Codec {
    pub fn of<T: Default + Serialize + DeserializeOwned + Send + 'static>(
        identity: [u8; 6],
        version: u8,
    ) -> Self {
        Self {
            new: || Box::new(T::default()),
            save: |state, bytes| Ok(postcard::to_io(own::<T>(state), bytes).map(drop)?),
            load: |bytes| Ok(Box::new(postcard::from_bytes::<T>(bytes).map_err(FormatError::from)?)),
            identity,
            version,
        }
    }
}

impl<S: Stage> AnyStage for S {
    fn describe(&self, state: &State) -> Value {
        Stage::describe(self, own::<S::State>(state))
    }

    fn heap_bytes(&self, state: &State) -> usize {
        size_of::<S::State>() + Stage::heap_bytes(self, own::<S::State>(state))
    }

    fn patience(&self, state: &State) -> Option<Duration> {
        Stage::patience(self, own::<S::State>(state))
    }

    fn on_fix(&self, state: &mut State, step: &Step, context: &mut Context) -> Option<Duration> {
        let state = own_mut::<S::State>(state);
        Stage::on_fix(self, state, step, context);
        Stage::patience(self, state)
    }

    fn on_report(&self, state: &mut State, report: &Report, context: &mut Context) {
        Stage::on_report(self, own_mut::<S::State>(state), report, context);
    }

    fn notify(&self, state: &mut State, notice: Notice, last: &Fix, context: &mut Context) {
        let state = own_mut::<S::State>(state);
        match notice {
            Notice::Silence(micros) => {
                while let Some(patience) = Stage::patience(self, state)
                    .filter(|&patience| Timestamp(0) + patience <= Timestamp(micros))
                {
                    self.on_silence(state, last, context);
                    assert!(
                        Stage::patience(self, state).is_none_or(|next| next > patience),
                        "a {} stage ignores silence",
                        S::KIND
                    );
                }
            }
            Notice::Reconfigure => self.on_reconfigure(state, last, context),
            Notice::Remove => self.on_remove(state, last, context),
        }
    }
}
