//! Episodes of speeding.

use std::time::Duration;

use ebbway_engine::{Context, SILENCE, Stage, Step, episode::Detector};
use ebbway_geo::{Map, Point};
use ebbway_records::Fix;

use crate::Catalogue;

pub(crate) struct Overspeed {
    fences: Catalogue,
    map: Map,
    limit_kmh: f64,
    min_duration: Duration,
}

/// Remembers the first fix above the limit, and that limit.
type Speeding = Detector<(Fix, f64)>;

impl Overspeed {
    pub fn new(spec: &ebbway_crds::Overspeed, map: Map, fences: Catalogue) -> Self {
        Self { fences, map, limit_kmh: spec.limit, min_duration: spec.min_duration.0 }
    }

    /// The limit at `point`, if `speed_kmh` is above it.
    #[inline]
    fn broken_limit(&self, point: Point, speed_kmh: f64, context: &Context) -> Option<f64> {
        let sets = self.fences.sets(context).filter(|set| set.lowest_limit_kmh().is_finite());
        // Most fixes are under every limit, and need no geometry.
        if speed_kmh <= self.limit_kmh && sets.clone().all(|set| speed_kmh <= set.lowest_limit_kmh()) {
            return None;
        }
        let mut lowest = f64::INFINITY;
        for set in sets {
            set.containing(self.map.project(point), |fence| {
                lowest = lowest.min(fence.speed_limit_kmh.unwrap_or(lowest))
            });
        }
        Some(if lowest.is_finite() { lowest } else { self.limit_kmh }).filter(|&limit| speed_kmh > limit)
    }
}

fn end(speeding: &mut Speeding, at: &Fix, context: &mut Context) {
    if let Some(episode) = speeding.end() {
        let event = context.emit("overspeed.end", at);
        event.with_number("duration", at.time.seconds_since(episode.since)).with_number("peak", episode.peak);
    }
}

impl Stage for Overspeed {
    const KIND: &'static str = "overspeed";
    type State = Speeding;

    #[inline]
    fn on_fix(&self, speeding: &mut Speeding, &Step { fix, .. }: &Step, context: &mut Context) {
        let Some(speed_kmh) = fix.speed_kmh else { return };
        let Some(limit) = self.broken_limit(fix.point, speed_kmh, context) else {
            return end(speeding, fix, context);
        };
        if let Some(episode) = speeding.breach(fix.time, speed_kmh, (*fix, limit), self.min_duration) {
            let (first, limit) = episode.start;
            context.emit("overspeed.start", &first).with_number("limit", limit);
        }
    }

    fn patience(&self, speeding: &Speeding) -> Option<Duration> {
        speeding.is_open().then_some(SILENCE)
    }

    fn on_silence(&self, speeding: &mut Speeding, last: &Fix, context: &mut Context) {
        end(speeding, last, context);
    }

    fn describe(&self, speeding: &Speeding) -> serde_json::Value {
        serde_json::json!({"speedingSince": speeding.announced().map(|episode| episode.since.to_string())})
    }

    fn heap_bytes(&self, speeding: &Speeding) -> usize {
        speeding.heap_bytes()
    }
}
