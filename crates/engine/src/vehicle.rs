//! One vehicle's state across all stages, and its stored form:
//!
//! ```text
//! version | track | for each stage: identity (6 bytes), length, that stage's version and state
//! ```

use std::{sync::Arc, time::Duration};

use ebbway_records::{Fix, Timestamp};
use ebbway_sdo::{Cause, Key, Lifecycle, prefetch, versioned::after_version};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{
    Attachment, Context, Output, Pipeline, SILENCE, Step, View,
    stage::{AnyStage, Notice, State},
    track::Track,
};

const FORMAT_VERSION: u8 = 1;

pub(crate) struct Vehicle {
    pub track: Track,
    /// The shortest patience of any stage.
    patience: Option<Duration>,
    states: SmallVec<[State; 2]>,
    attachment: Option<Box<Attachment>>,
}

#[inline]
fn shorter(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (only, None) | (None, only) => only,
    }
}

impl Vehicle {
    #[inline]
    pub fn prefetch(&self, pipeline: &Pipeline) {
        prefetch(&self.track);
        pipeline.stages.iter().zip(&self.states).for_each(|(named, state)| named.stage.prefetch(state));
    }

    /// Moves the vehicle on to an accepted fix. `continuous` is false if it got there by a jump.
    #[inline]
    pub fn step(
        &mut self,
        pipeline: &Pipeline,
        key: &str,
        fix: &mut Fix,
        continuous: bool,
        now: Timestamp,
        output: &mut Output,
    ) {
        // If no timer has noticed a silence, the fix that ends it does.
        if let (Some(latest), Some(patience)) = (&self.track.latest, self.patience)
            && fix.time > latest.time + patience
        {
            self.notify(pipeline, key, Notice::Silence(fix.time.0 - latest.time.0 - 1), None, output);
        }
        let previous = self.track.latest;
        let from = previous.as_ref().filter(|previous| continuous && fix.time <= previous.time + SILENCE);
        if pipeline.derive_speed {
            fix.speed_kmh =
                from.map(|from| from.point.distance_m(fix.point) / fix.time.seconds_since(from.time) * 3.6);
            // A poor fix that is too near to be a jump still shows as an impossible speed.
            fix.speed_kmh.take_if(|speed| pipeline.max_speed_kmh.is_some_and(|max| *speed > max));
        }
        self.track.has_several_fixes = previous.is_some();
        (self.track.latest, self.track.heard_at) = (Some(*fix), fix.time.max(now));
        let step = Step { fix, from };
        self.each_stage(pipeline, key, output, |stage, state, context| stage.on_fix(state, &step, context));
    }

    pub fn start_over(&mut self, pipeline: &Pipeline) {
        (self.track, self.patience) = (Track::default(), None);
        self.states = pipeline.stages.iter().map(|named| named.stage.new_state()).collect();
    }

    /// `time` replaces that of the last fix, unless it is earlier.
    pub fn notify(
        &mut self,
        pipeline: &Pipeline,
        key: &str,
        notice: Notice,
        time: Option<Timestamp>,
        output: &mut Output,
    ) {
        let Some(latest) = self.track.latest else { return };
        let last = Fix { time: latest.time.max(time.unwrap_or(latest.time)), ..latest };
        self.each_stage(pipeline, key, output, |stage, state, context| {
            stage.notify(state, notice, &last, context);
            stage.patience(state)
        });
    }

    #[inline]
    fn each_stage(
        &mut self,
        pipeline: &Pipeline,
        key: &str,
        output: &mut Output,
        mut call: impl FnMut(&dyn AnyStage, &mut State, &mut Context) -> Option<Duration>,
    ) {
        let mut context = Context { key, stage: "", attachment: self.attachment.as_deref(), output };
        self.patience = None;
        for (named, state) in pipeline.stages.iter().zip(&mut self.states) {
            context.stage = &named.name;
            self.patience = shorter(self.patience, call(&*named.stage, state, &mut context));
        }
    }

    pub fn view(&self, pipeline: &Pipeline) -> Option<View> {
        let stages = pipeline
            .stages
            .iter()
            .zip(&self.states)
            .map(|(named, state)| (named.name.clone(), named.stage.describe(state)));
        Some(View { fix: self.track.latest?, stages: stages.collect() })
    }

    /// When the vehicle next needs attention, if no record of its own comes first.
    #[inline]
    pub fn deadline(&self, retention: Option<Duration>) -> Option<Timestamp> {
        match &self.track.provisional {
            None => shorter(self.patience, retention).map(|wait| self.track.heard_at + wait),
            Some(held) => Some(
                self.patience.map_or(held.fix.time, |wait| held.fix.time.min(self.track.heard_at + wait)),
            ),
        }
    }
}

/// Makes, saves and restores the vehicles of one partition.
pub(crate) struct Vehicles {
    pub pipeline: Arc<Pipeline>,
    /// The attachments of the vehicles that are not ready and that the current batch may need.
    pub attachments: HashMap<Key, Option<Attachment>>,
}

impl Vehicles {
    fn assemble(&mut self, key: &str, track: Track, states: SmallVec<[State; 2]>) -> Vehicle {
        let patience = self
            .pipeline
            .stages
            .iter()
            .zip(&states)
            .filter_map(|(named, state)| named.stage.patience(state))
            .min();
        Vehicle { track, patience, states, attachment: self.attachments.remove(key).flatten().map(Box::new) }
    }
}

impl Lifecycle for Vehicles {
    type Object = Vehicle;

    fn create(&mut self, key: &str) -> Vehicle {
        let states = self.pipeline.stages.iter().map(|named| named.stage.new_state()).collect();
        self.assemble(key, Track::default(), states)
    }

    fn save(&self, vehicle: &Vehicle, bytes: &mut Vec<u8>) -> Result<(), Cause> {
        postcard::to_io(&(FORMAT_VERSION, &vehicle.track), &mut *bytes)?;
        for (named, state) in self.pipeline.stages.iter().zip(&vehicle.states) {
            // The length is known only after the state is written, and belongs before it.
            let start = bytes.len();
            named.stage.save(state, bytes)?;
            let length = bytes.len() - start;
            postcard::to_io(&(named.identity, length), &mut *bytes)?;
            bytes[start..].rotate_left(length);
        }
        Ok(())
    }

    /// A stage that is new starts afresh, and the state of one that is gone is dropped.
    fn activate(&mut self, key: &str, bytes: &[u8]) -> Result<Vehicle, Cause> {
        let (track, mut bytes) = postcard::take_from_bytes(after_version(bytes, FORMAT_VERSION)?)?;
        let mut stored = SmallVec::<[([u8; 6], &[u8]); 8]>::new();
        while !bytes.is_empty() {
            let (section, rest) = postcard::take_from_bytes(bytes)?;
            stored.push(section);
            bytes = rest;
        }
        let states = self.pipeline.stages.iter().map(|named| {
            match stored.iter().find(|(identity, _)| *identity == named.identity) {
                Some((_, state)) => named.stage.load(state),
                None => Ok(named.stage.new_state()),
            }
        });
        Ok(self.assemble(key, track, states.collect::<Result<_, _>>()?))
    }

    fn passivate(&mut self, key: &str, vehicle: Vehicle) {
        if self.pipeline.attachments.is_some() {
            self.attachments.insert(key.into(), vehicle.attachment.map(|attachment| *attachment));
        }
    }

    fn heap_bytes(&self, vehicle: &Vehicle) -> usize {
        let states = self
            .pipeline
            .stages
            .iter()
            .zip(&vehicle.states)
            .map(|(named, state)| named.stage.heap_bytes(state));
        states.sum::<usize>() + vehicle.attachment.as_ref().map_or(0, |attachment| attachment.bytes)
    }
}
