//! One key's state across all stages, and its stored form:
//!
//! ```text
//! version | track | for each stage: identity (6 bytes), length, that stage's version and state
//! ```

use std::{sync::Arc, time::Duration};

use ebbway_records::{Fix, Timestamp, Value};
use ebbway_sdo::{Cause, Key, Lifecycle, prefetch, versioned::after_version};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{
    Attachment, Context, Output, Pipeline, Report, SILENCE, Step, View,
    flow::Node,
    stage::{AnyStage, Codec, Notice, State},
    track::Track,
};

const FORMAT_VERSION: u8 = 1;
/// In place of a stage's identity, for the columns of a provisional fix.
const HELD: [u8; 6] = [0; 6];

/// A vehicle, a sensor or a group.
pub(crate) struct Subject {
    /// As a column, if there are stages that read rows.
    pub key: Value,
    pub track: Track,
    /// The shortest patience of any stage of fixes.
    patience: Option<Duration>,
    /// Those of the stages of fixes, and then those of the flow's keyed nodes.
    pub states: SmallVec<State, 2>,
    attachment: Option<Box<Attachment>>,
}

#[inline]
fn shorter(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (only, None) | (None, only) => only,
    }
}

impl Subject {
    #[inline]
    pub fn prefetch(&self) {
        self.states.iter().for_each(|state| prefetch(&**state));
    }

    /// Moves the vehicle on to an accepted fix. `continuous` is false if it got there by a jump.
    #[inline]
    pub fn step(
        &mut self,
        pipeline: &Pipeline,
        key: &str,
        (fix, ignition): (&mut Fix, Option<bool>),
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
        let step = Step { fix, from, previous: previous.as_ref(), ignition };
        self.each_stage(pipeline, key, output, |stage, state, context| stage.on_fix(state, &step, context));
        (self.track.latest, self.track.heard_at) = (Some(*fix), fix.time.max(now));
    }

    /// It changes no stage's patience.
    pub fn report(&mut self, pipeline: &Pipeline, key: &str, report: &Report, output: &mut Output) {
        let patience = self.patience;
        self.each_stage(pipeline, key, output, |stage, state, context| {
            stage.on_report(state, report, context);
            patience
        });
    }

    pub fn start_over(&mut self, pipeline: &Pipeline) {
        (self.track, self.patience) = (Track::default(), None);
        self.states.iter_mut().zip(&pipeline.stages).for_each(|(state, named)| *state = (named.codec.new)());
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

    #[inline]
    pub fn nodes<'a>(&'a self, pipeline: &'a Pipeline) -> impl Iterator<Item = (&'a Node, &'a State)> {
        pipeline.flow.keyed().zip(&self.states[pipeline.stages.len()..])
    }

    pub fn view(&self, pipeline: &Pipeline) -> Option<View> {
        let of_fixes = pipeline
            .stages
            .iter()
            .zip(&self.states)
            .map(|(named, state)| (named.name.clone(), named.stage.describe(state)));
        let of_rows =
            self.nodes(pipeline).map(|(node, state)| (node.name.clone(), node.stage.describe(state)));
        let (fix, stages): (_, Vec<_>) =
            (self.track.latest, of_fixes.chain(of_rows.filter(|(_, shown)| !shown.is_null())).collect());
        let time = fix.map_or(self.track.heard_at, |fix| fix.time);
        (fix.is_some() || !pipeline.tracks_vehicles && !stages.is_empty()).then_some(View {
            time,
            fix,
            stages,
        })
    }

    /// The earliest deadline of a node.
    #[inline]
    pub fn row_deadline(&self, pipeline: &Pipeline) -> Option<Timestamp> {
        self.nodes(pipeline).filter_map(|(node, state)| node.stage.deadline(state)).min()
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

/// Appends a section for each state.
pub(crate) fn save_states<'a>(
    states: impl Iterator<Item = (&'a Codec, &'a State)>,
    bytes: &mut Vec<u8>,
) -> Result<(), Cause> {
    for (codec, state) in states {
        // The length is known only after the state is written, and belongs before it.
        let start = bytes.len();
        bytes.push(codec.version);
        (codec.save)(state, bytes)?;
        let length = bytes.len() - start;
        postcard::to_io(&(codec.identity, length), &mut *bytes)?;
        bytes[start..].rotate_left(length);
    }
    Ok(())
}

pub(crate) struct Sections<'a>(SmallVec<([u8; 6], &'a [u8]), 8>);

impl<'a> Sections<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Result<Self, Cause> {
        let mut sections = SmallVec::new();
        while !bytes.is_empty() {
            let (section, rest) = postcard::take_from_bytes(bytes)?;
            sections.push(section);
            bytes = rest;
        }
        Ok(Self(sections))
    }

    fn find(&self, wanted: [u8; 6]) -> Option<&'a [u8]> {
        self.0.iter().find(|(identity, _)| *identity == wanted).map(|(_, bytes)| *bytes)
    }

    /// A stage that is new starts afresh, and the state of one that is gone is dropped.
    pub fn state(&self, codec: &Codec) -> Result<State, Cause> {
        self.find(codec.identity)
            .map_or_else(|| Ok((codec.new)()), |bytes| (codec.load)(after_version(bytes, codec.version)?))
    }
}

/// Makes, saves and restores the subjects of one partition.
pub(crate) struct Subjects {
    pub pipeline: Arc<Pipeline>,
    /// The attachments of the keys that are not ready and that the current batch may need.
    pub attachments: HashMap<Key, Option<Attachment>>,
}

impl Subjects {
    fn assemble(&mut self, key: &str, track: Track, states: SmallVec<State, 2>) -> Subject {
        let patience = self
            .pipeline
            .stages
            .iter()
            .zip(&states)
            .filter_map(|(named, state)| named.stage.patience(state))
            .min();
        Subject {
            key: if self.pipeline.flow.of_records.is_empty() { Value::Null } else { key.into() },
            track,
            patience,
            states,
            attachment: self.attachments.remove(key).flatten().map(Box::new),
        }
    }
}

impl Lifecycle for Subjects {
    type Object = Subject;

    fn create(&mut self, key: &str) -> Subject {
        let states = self.pipeline.codecs().map(|codec| (codec.new)()).collect();
        self.assemble(key, Track::default(), states)
    }

    fn save(&self, subject: &Subject, bytes: &mut Vec<u8>) -> Result<(), Cause> {
        postcard::to_io(&(FORMAT_VERSION, &subject.track), &mut *bytes)?;
        if let Some(held) = subject.track.provisional.as_ref().filter(|held| !held.columns.is_empty()) {
            postcard::to_io(&(HELD, postcard::to_stdvec(&held.columns)?), &mut *bytes)?;
        }
        save_states(self.pipeline.codecs().zip(&subject.states), bytes)
    }

    fn activate(&mut self, key: &str, bytes: &[u8]) -> Result<Subject, Cause> {
        let (mut track, bytes): (Track, _) =
            postcard::take_from_bytes(after_version(bytes, FORMAT_VERSION)?)?;
        let sections = Sections::read(bytes)?;
        if let (Some(held), Some(columns)) = (&mut track.provisional, sections.find(HELD)) {
            held.columns = postcard::from_bytes::<Vec<(String, Value)>>(columns)?;
        }
        let states = self.pipeline.codecs().map(|codec| sections.state(codec)).collect::<Result<_, _>>()?;
        Ok(self.assemble(key, track, states))
    }

    fn passivate(&mut self, key: &str, subject: Subject) {
        if self.pipeline.attachments.is_some() {
            self.attachments.insert(key.into(), subject.attachment.map(|attachment| *attachment));
        }
    }

    fn heap_bytes(&self, subject: &Subject) -> usize {
        let of_fixes = self
            .pipeline
            .stages
            .iter()
            .zip(&subject.states)
            .map(|(named, state)| named.stage.heap_bytes(state));
        let of_rows = subject.nodes(&self.pipeline).map(|(node, state)| node.stage.heap_bytes(state));
        of_fixes.chain(of_rows).sum::<usize>()
            + subject.attachment.as_ref().map_or(0, |attachment| attachment.bytes)
    }
}
