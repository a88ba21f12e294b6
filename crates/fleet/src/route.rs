//! Leaving a planned route, and coming back to it.

use compact_str::CompactString;
use ebbway_engine::{Context, Stage, Step, episode::Detector};
use ebbway_geo::{FenceSet, Map};
use ebbway_records::Fix;
use serde::{Deserialize, Serialize};

use crate::Catalogue;

pub(crate) struct Route {
    spec: ebbway_crds::Route,
    map: Map,
    fences: Catalogue,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The route that the vehicle was last on. One that has not yet been on any cannot leave it.
    route: Option<CompactString>,
    /// Its peak is the length of the track since.
    detour: Detector<Fix>,
}

impl Route {
    pub fn new(spec: &ebbway_crds::Route, map: Map, fences: Catalogue) -> Self {
        let names = spec.fences.iter().map(|name| ebbway_records::canonical_key(name).into_owned());
        Self { spec: ebbway_crds::Route { fences: names.collect(), ..spec.clone() }, map, fences }
    }

    /// The fences of a vehicle's plan.
    fn planned<'a>(&'a self, context: &Context<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
        let own = context.attachment::<FenceSet>().filter(|_| self.spec.fences.is_empty());
        self.spec
            .fences
            .iter()
            .map(String::as_str)
            .chain(own.into_iter().flat_map(FenceSet::routes).map(|fence| fence.name.as_str()))
    }
}

fn end_detour(
    progress: &mut Progress,
    at: &Fix,
    last_hop_m: f64,
    reason: Option<&str>,
    context: &mut Context,
) {
    if let (Some(detour), Some(route)) = (progress.detour.end(), &progress.route) {
        let event = context
            .emit("route.return", at)
            .about("fence", route)
            .with_number("distance", (detour.peak + last_hop_m).round());
        event.with_number("duration", at.time.seconds_since(detour.since));
        reason.into_iter().for_each(|reason| _ = event.with_text("reason", reason));
    }
}

impl Stage for Route {
    const KIND: &'static str = "route";
    type State = Progress;

    #[inline]
    fn on_fix(&self, progress: &mut Progress, &Step { fix, from, .. }: &Step, context: &mut Context) {
        if self.spec.fences.is_empty() && context.attachment::<FenceSet>().is_none() {
            return;
        }
        let (point, sets) = (self.map.project(fix.point), self.fences.sets(context));
        let reaches = |name: &str, margin_m| sets.clone().any(|set| set.reaches(name, point, margin_m));
        let is_away = progress.detour.announced().is_some();
        if progress.route.as_ref().is_some_and(|route| !is_away && reaches(route, self.spec.margin)) {
            progress.detour.end();
            return;
        }
        let hop_m = from.map_or(0.0, |from| from.point.hop_m(fix.point));
        if let Some(found) =
            self.planned(context).filter(|name| reaches(name, 0.0)).min().map(CompactString::from)
        {
            end_detour(progress, fix, hop_m, None, context);
            progress.route = Some(found);
        } else if let Some(route) = &progress.route {
            let length_m = progress.detour.peak().map_or(0.0, |so_far| so_far + hop_m);
            if let Some(detour) = progress.detour.breach(fix.time, length_m, *fix, self.spec.min_duration.0) {
                context.emit("route.leave", &detour.start).about("fence", route);
            }
        }
    }

    fn on_reconfigure(&self, progress: &mut Progress, last: &Fix, context: &mut Context) {
        let is_planned = |route: &str| {
            self.planned(context).any(|name| name == route) && self.fences.applies(route, context)
        };
        if progress.route.as_deref().is_some_and(|route| !is_planned(route)) {
            end_detour(progress, last, 0.0, Some("fenceRemoved"), context);
            progress.route = None;
        }
    }

    fn on_remove(&self, progress: &mut Progress, last: &Fix, context: &mut Context) {
        end_detour(progress, last, 0.0, Some("vehicleRemoved"), context);
    }

    fn describe(&self, progress: &Progress) -> serde_json::Value {
        serde_json::json!({"route": progress.route, "offSince": progress.detour.announced().map(|detour| detour.since.to_string())})
    }

    fn heap_bytes(&self, progress: &Progress) -> usize {
        progress.detour.heap_bytes()
    }
}
