//! Plans the stages that follow each key on its own: thresholds, a user's stages and row windows.

use ebbway_crds::{Problem, Stage};
use ebbway_engine::{
    SILENCE,
    flow::{Flow, Scope},
};
use ebbway_sql::Knowledge;

use super::{
    Planner,
    stream::{Keying, Spread, Stream, event_table},
};
use crate::{
    forward::Forward,
    threshold::{FIRST_LOOK, Threshold},
};

const THRESHOLD_FIELDS: [&str; 8] = ["band", "side", "limit", "value", "duration", "peak", "reason", "since"];

/// What a stage needs together in one object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Together<'a> {
    All,
    /// The rows about one subject, whatever they have in this column.
    Subject(Option<&'a str>),
}

impl Planner<'_> {
    pub(super) fn keyed_stage(
        &mut self,
        stage: &Stage,
        input: Stream,
        path: &str,
    ) -> Result<Stream, Problem> {
        let resolve = |(setting, name): (String, String)| {
            let known = input.table.columns.iter().map(|column| column.name.as_str());
            let unknown = || {
                Problem::new(format!("{path}.{setting}"), format!("`{}` has no column `{name}`", input.name))
                    .suggest(&name, known)
            };
            input.table.find_or_assume(&name).map(|column| column.name).ok_or_else(unknown)
        };
        if let Some(spec) = &stage.threshold {
            let (mut threshold, columns) = Threshold::new(spec);
            let columns = columns
                .into_iter()
                .map(|(setting, name)| resolve((format!("threshold.{setting}"), name)))
                .collect::<Result<Vec<_>, _>>()?;
            let kind = spec.kind_field.as_ref().map(|_| columns[0].as_str());
            threshold.trailing = input.timing.trailing + input.timing.delay;
            let add = |flow: &mut Flow| flow.add(&stage.name, "", Scope::Key, threshold);
            let placed = self.place(&stage.name, &[(&input, &columns)], Together::Subject(kind), add);
            let slowest =
                spec.bands.iter().map(|band| band.min_duration.0).filter(|wait| !wait.is_zero()).max();
            let dated_back = slowest
                .map(|wait| wait + SILENCE)
                .max(spec.silence.map(|silence| silence.0))
                .unwrap_or_default()
                + FIRST_LOOK;
            return Ok(self.events(
                stage,
                event_table(&THRESHOLD_FIELDS, Knowledge::Complete),
                dated_back,
                placed,
            ));
        }
        let custom =
            stage.custom.as_ref().expect("a stage that reads rows is a query, a threshold or a custom one");
        let built = self.surroundings.customs.build(custom, &format!("{path}.custom"))?;
        let columns = built
            .columns
            .into_iter()
            .map(|name| resolve(("custom".into(), name)))
            .collect::<Result<Vec<_>, _>>()?;
        let placed = self.place(&stage.name, &[(&input, &columns)], Together::Subject(None), |flow| {
            (built.add)(flow, &stage.name)
        });
        Ok(self.events(stage, event_table(&[], Knowledge::Sampled), FIRST_LOOK, placed))
    }

    /// Adds a node where it has the rows that it needs together. Returns the first input, as it arrives there.
    pub(super) fn place(
        &mut self,
        stage: &str,
        inputs: &[(&Stream, &Vec<String>)],
        together: Together,
        add: impl FnOnce(&mut Flow) -> usize,
    ) -> Stream {
        let keys: Vec<_> = inputs.iter().map(|(input, _)| key_columns(&input.keying, together)).collect();
        let first = inputs[0].0;
        let stays = |((input, _), key): (&(&Stream, _), &Option<Vec<String>>)| {
            let is_whole = input.keying.spread == Spread::Whole && key.as_ref().is_some_and(Vec::is_empty);
            input.segment == first.segment && (key.is_none() || is_whole || *key == input.keying.object)
        };
        if inputs.iter().zip(&keys).all(stays) {
            let node = add(self.flow(first.segment));
            inputs
                .iter()
                .zip(0..)
                .for_each(|((input, columns), side)| self.read(stage, input, (node, side), columns));
            return first.clone();
        }
        let is_for_all = keys[0].as_ref().is_some_and(Vec::is_empty);
        let segment =
            if is_for_all { self.segment_for_all(stage) } else { self.segment_by_key(stage, "keys") };
        let node = add(self.flow(segment));
        for (((input, columns), key), side) in inputs.iter().zip(&keys).zip(0..) {
            let forward = key.as_ref().map_or(Forward::ByKey, |key| {
                Forward::ByColumns((columns.len()..columns.len() + key.len()).collect())
            });
            let columns: Vec<_> = columns.iter().chain(key.iter().flatten()).cloned().collect();
            self.read_from_afar(stage, input, forward, (segment, (node, side)), &columns);
        }
        let spread = if is_for_all { Spread::Whole } else { Spread::ByKey };
        Stream {
            segment,
            keying: Keying { spread, object: keys[0].clone(), ..first.keying.clone() },
            ..first.clone()
        }
    }
}

/// `None` if the key that the rows have is the one, though they have no columns for it.
pub(super) fn key_columns(keying: &Keying, together: Together) -> Option<Vec<String>> {
    match (together, &keying.subject) {
        (Together::All, _) => Some(Vec::new()),
        (Together::Subject(kind), Some(subject)) => Some(
            subject
                .iter()
                .filter(|column| subject.len() == 1 || Some(column.as_str()) != kind)
                .cloned()
                .collect(),
        ),
        (Together::Subject(_), None) => (keying.spread != Spread::ByKey).then(Vec::new),
    }
}
