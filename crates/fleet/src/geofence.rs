//! Visits to fences.

use std::time::Duration;

use compact_str::CompactString;
use ebbway_engine::{Context, Stage, Step};
use ebbway_geo::{Map, Point, SafeZone};
use ebbway_records::Fix;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Catalogue;

pub(crate) struct Geofence {
    fences: Catalogue,
    map: Map,
    margin_m: f64,
    dwell: Duration,
    crossings: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Visits {
    /// Where the vehicle can go without meeting a border, and whether the map shifts places there.
    /// It only saves work, so it is not stored.
    #[serde(skip)]
    safe: Option<(SafeZone, bool)>,
    /// Sorted by fence.
    open: SmallVec<Visit, 1>,
}

#[derive(Serialize, Deserialize)]
struct Visit {
    fence: CompactString,
    /// The first fix inside, until the stay is long enough to be announced.
    unannounced: Option<Box<Fix>>,
}

impl Visits {
    fn position(&self, fence: &str) -> Result<usize, usize> {
        self.open.binary_search_by(|visit| visit.fence.as_str().cmp(fence))
    }
}

impl Geofence {
    pub fn new(spec: &ebbway_crds::Geofence, map: Map, fences: Catalogue) -> Self {
        Self { fences, map, margin_m: spec.margin, dwell: spec.dwell.0, crossings: spec.crossings }
    }

    #[inline]
    fn is_safe(&self, visits: &Visits, point: Point) -> bool {
        visits.safe.is_some_and(|(zone, shifted)| zone.contains(point) && self.map.shifts(point) == shifted)
    }

    #[inline(never)]
    fn leave_safe_zone(&self, visits: &mut Visits, step: &Step, context: &mut Context) {
        let (place, projected) = (step.fix.point, self.map.project(step.fix.point));
        let zone =
            self.fences.sets(context).map(|set| set.safe_zone(projected)).reduce(SafeZone::intersection);
        let zone = zone.map(|zone| (self.map.unproject_zone(zone, projected, place), self.map.shifts(place)));
        let was_safe = std::mem::replace(&mut visits.safe, zone).is_some();
        // If the last fix is in the new zone too, no border lies between the two.
        if !(was_safe && step.from.is_some_and(|from| self.is_safe(visits, from.point))) {
            self.locate(visits, step, projected, context);
        }
    }

    /// `point` is the fix on the fences' map.
    fn locate(&self, visits: &mut Visits, step: &Step, point: Point, context: &mut Context) {
        let (fix, sets) = (step.fix, self.fences.sets(context));
        let mut inside = SmallVec::<&str, 8>::new();
        sets.clone().for_each(|set| set.containing(point, |fence| inside.push(&fence.name)));
        inside.sort_unstable();
        inside.dedup();
        let mut crossed = match step.from.filter(|_| self.crossings) {
            Some(from) => self.crossed(from, fix, point, context),
            None => Vec::new(),
        };
        crossed.retain(|(fence, _)| {
            visits.position(fence).is_err() && inside.binary_search(&fence.as_str()).is_err()
        });

        let mut is_in_a_margin = false;
        visits.open.retain(|visit| {
            if inside.binary_search(&visit.fence.as_str()).is_ok() {
                return true;
            }
            let stays = self.margin_m > 0.0
                && sets.clone().any(|set| set.reaches(&visit.fence, point, self.margin_m));
            is_in_a_margin |= stays;
            match &visit.unannounced {
                None if !stays => _ = context.emit("fence.exit", fix).about("fence", &visit.fence),
                Some(entry) if !stays && self.crossings => crossed.push((visit.fence.clone(), **entry)),
                _ => {}
            }
            stays
        });
        crossed.sort_by_key(|(_, at)| at.time);
        for (fence, at) in crossed {
            context.emit("fence.cross", &at).about("fence", &fence);
        }
        for fence in inside {
            if let Err(position) = visits.position(fence) {
                visits
                    .open
                    .insert(position, Visit { fence: fence.into(), unannounced: Some(Box::new(*fix)) });
            }
        }

        // Zones know of borders, not of where margins end.
        visits.safe.take_if(|_| is_in_a_margin);
    }

    /// The fences that the straight track between two fixes meets, each with when and where it first does.
    fn crossed(
        &self,
        from: &Fix,
        to: &Fix,
        projected_to: Point,
        context: &Context,
    ) -> Vec<(CompactString, Fix)> {
        let (projected_from, mut met) = (self.map.project(from.point), Vec::new());
        for set in self.fences.sets(context) {
            set.met(projected_from, projected_to, |fence, along| met.push((fence.name.clone(), along)));
        }
        met.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        met.dedup_by(|later, first| later.0 == first.0);
        let at = |along| {
            let Point { lon, lat } = from.point.towards(to.point, along);
            let point = Point::new((lon * 1e7).round() / 1e7, (lat * 1e7).round() / 1e7);
            Fix { time: from.time.towards(to.time, along), point, ..*to }
        };
        met.into_iter().map(|(fence, along)| (fence, at(along))).collect()
    }
}

/// Ends the visits for which `ends` holds, though the vehicle has not left.
fn close(
    visits: &mut Visits,
    last: &Fix,
    reason: &str,
    context: &mut Context,
    ends: impl Fn(&Visit, &Context) -> bool,
) {
    visits.safe = None;
    visits.open.retain(|visit| {
        let ends = ends(visit, context);
        if ends && visit.unannounced.is_none() {
            context.emit("fence.exit", last).about("fence", &visit.fence).with_text("reason", reason);
        }
        !ends
    });
}

impl Stage for Geofence {
    const KIND: &'static str = "geofence";
    type State = Visits;

    #[inline]
    fn on_fix(&self, visits: &mut Visits, step: &Step, context: &mut Context) {
        let Fix { point, time, .. } = *step.fix;
        if !self.is_safe(visits, point) {
            self.leave_safe_zone(visits, step, context);
        }
        for visit in &mut visits.open {
            if let Some(entry) = visit.unannounced.take_if(|entry| time >= entry.time + self.dwell) {
                context.emit("fence.enter", &entry).about("fence", &visit.fence);
            }
        }
    }

    fn on_reconfigure(&self, visits: &mut Visits, last: &Fix, context: &mut Context) {
        close(visits, last, "fenceRemoved", context, |visit, context| {
            !self.fences.applies(&visit.fence, context)
        });
    }

    fn on_remove(&self, visits: &mut Visits, last: &Fix, context: &mut Context) {
        close(visits, last, "vehicleRemoved", context, |_, _| true);
    }

    fn describe(&self, visits: &Visits) -> serde_json::Value {
        let announced = visits.open.iter().filter(|visit| visit.unannounced.is_none());
        serde_json::json!({"fences": announced.map(|visit| visit.fence.as_str()).collect::<Vec<_>>()})
    }

    fn heap_bytes(&self, visits: &Visits) -> usize {
        if visits.open.spilled() { visits.open.capacity() * size_of::<Visit>() } else { 0 }
    }
}
