use std::sync::Arc;

use ebbway_records::Fix;
use ebbway_sdo::Lifecycle;

use crate::{
    Event, Output, Pipeline,
    stage::Notice,
    subject::Subjects,
    track::{Move, can_travel},
};

/// Gives one vehicle's stored fixes, which must be in time order, to the stages of fixes, and then lets it fall silent.
/// Repeats and impossible jumps are taken out of `fixes`.
pub fn retrace(pipeline: Pipeline, fixes: &mut Vec<Fix>) -> Vec<Event> {
    let (pipeline, mut output) = (Arc::new(pipeline), Output::default());
    let mut vehicle = Subjects { pipeline: pipeline.clone(), attachments: Default::default() }.create("");
    fixes.dedup_by_key(|fix| fix.time);
    // All else is judged by the first, which may be a late one that nothing has checked.
    if let (Some(max), [first, second, third, ..]) = (pipeline.max_speed_kmh, &fixes[..])
        && [(first, second), (first, third), (second, third)].map(|(from, to)| can_travel(from, to, max))
            == [false, false, true]
    {
        fixes.remove(0);
    }
    fixes.retain_mut(|fix| {
        let verdict = pipeline.max_speed_kmh.map_or(Move::Plausible, |max| vehicle.track.judge(fix, max));
        let (is_kept, time) = (!matches!(verdict, Move::Jump { .. }), fix.time);
        if is_kept {
            vehicle.step(&pipeline, "", (fix, None), matches!(verdict, Move::Plausible), time, &mut output);
        }
        is_kept
    });
    vehicle.notify(&pipeline, "", Notice::Silence(i64::MAX), None, &mut output);
    output.events.into_iter().map(|emitted| emitted.item).collect()
}
