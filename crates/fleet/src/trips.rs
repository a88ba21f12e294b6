//! Trips, and the stops, idling and slow stretches in and between them. They go by positions, never by an odometer.

use std::time::Duration;

use ebbway_engine::{Context, Event, SILENCE, Stage, Step, episode::Detector};
use ebbway_geo::Point;
use ebbway_records::{Fix, Timestamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A standing vehicle's fixes drift this far.
const NEAR_M: f64 = 50.0;
pub(crate) const AWAY_M: f64 = 200.0;
pub(crate) const STAY: Duration = Duration::from_secs(180);
/// A shorter hop, or one within `NEAR_M` at less than walking pace, adds no distance until the vehicle has gone further.
const DRIFT_M: f64 = 20.0;
const WALKING_KMH: f64 = 3.0;
const SPARSE: Duration = Duration::from_secs(15);
const HALT: Duration = Duration::from_secs(30);
/// It bounds the work for a fix, whatever a receiver that jitters ten times a second does.
const MAX_MARKS: usize = 32;

pub(crate) struct Trips(pub ebbway_crds::Trips);

/// A place on the track, with the first and last time that the vehicle was there.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Mark {
    time: Timestamp,
    until: Timestamp,
    point: Point,
    along_m: f64,
}

fn is_halted(fix: &Fix) -> bool {
    fix.speed_kmh.is_some_and(|speed| speed < WALKING_KMH)
}

impl Mark {
    fn of(fix: &Fix, along_m: f64) -> Self {
        Self { time: fix.time, until: fix.time, point: fix.point, along_m }
    }

    /// `like` is any fix of the same receiver.
    fn emit<'a>(&self, kind: &'static str, like: &Fix, context: &'a mut Context) -> &'a mut Event {
        context.emit(kind, &Fix { time: self.time, point: self.point, ..*like })
    }

    fn emit_span<'a>(
        &self,
        kind: &'static str,
        start: (Timestamp, f64),
        like: &Fix,
        context: &'a mut Context,
    ) -> &'a mut Event {
        let event = self.emit(kind, like, context).with_number("distance", (self.along_m - start.1).round());
        event.with_number("duration", self.time.seconds_since(start.0))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Travel {
    #[default]
    Unknown,
    Standing(Stand),
    Moving(Trip),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stand {
    place: Point,
    /// The last fix near the place, and the length of the track since.
    last_near: Mark,
    away_m: f64,
    away_since: Option<Timestamp>,
    /// The end of the trip before, if that is known.
    arrived: Option<Timestamp>,
    idling: Detector<Mark>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Trip {
    started: Timestamp,
    peak_kmh: f64,
    /// The latest places, which are all within `AWAY_M` of each other.
    recent: SmallVec<Mark, 4>,
    /// Remembers how far along it began.
    slow: Detector<f64>,
    /// That of the last event. No later one is dated before it.
    told_until: Timestamp,
    engine_off_at: Option<Timestamp>,
}

impl Stand {
    fn at(mark: Mark, arrived: Option<Timestamp>) -> Self {
        Self {
            place: mark.point,
            last_near: Mark { along_m: 0.0, ..mark },
            away_m: 0.0,
            away_since: None,
            arrived,
            idling: Detector::default(),
        }
    }

    fn end_idling(&mut self, like: &Fix, context: &mut Context) {
        if let Some(episode) = self.idling.end() {
            self.last_near
                .emit("idling.end", like, context)
                .with_number("duration", self.last_near.time.seconds_since(episode.since));
        }
    }
}

impl Trip {
    /// Returns the fix's own mark.
    #[inline]
    fn extend(&mut self, fix: &Fix) -> Mark {
        let newest = self.recent.len() - 1;
        let last = &mut self.recent[newest];
        let hop_m = last.point.hop_m(fix.point);
        if hop_m < if is_halted(fix) { NEAR_M } else { DRIFT_M } {
            last.until = fix.time;
            return Mark::of(fix, last.along_m);
        }
        let here = Mark::of(fix, last.along_m + hop_m);
        let is_left =
            |mark: &Mark| here.along_m - mark.along_m > AWAY_M && mark.point.hop_m(fix.point) > AWAY_M;
        let left = if hop_m > AWAY_M { Some(newest) } else { self.recent.iter().rposition(is_left) };
        if let Some(left) = left {
            self.recent.copy_within(left + 1.., 0);
            self.recent.truncate(newest - left);
        }
        if self.recent.len() == MAX_MARKS {
            self.recent.remove(MAX_MARKS / 2);
        }
        self.recent.push(here);
        here
    }

    /// The last 200 m may have been driven too, so it is the first halt near where the vehicle stood longest.
    fn arrival(&self) -> Mark {
        let stayed = |mark: &&Mark| Duration::from_micros((mark.until.0 - mark.time.0) as u64);
        let longest = self.recent.iter().rev().max_by_key(stayed).unwrap_or(&self.recent[0]);
        let mut near = self.recent.iter().filter(|mark| mark.point.hop_m(longest.point) <= NEAR_M);
        let first = *near.clone().find(|mark| stayed(mark) >= HALT).or(near.next()).unwrap_or(longest);
        Mark { time: first.time.max(self.told_until), ..first }
    }
}

impl Trips {
    fn end_slow(&self, trip: &mut Trip, at: &Mark, like: &Fix, context: &mut Context) {
        if let (Some(episode), Some(slow)) = (trip.slow.end(), &self.0.slow)
            && at.time >= episode.since + slow.min_duration.0
        {
            at.emit_span("trip.slow", (episode.since, episode.start.min(at.along_m)), like, context);
            trip.told_until = at.time;
        }
    }

    fn end_trip(&self, trip: &mut Trip, at: Mark, like: &Fix, context: &mut Context) -> Stand {
        self.end_slow(trip, &at, like, context);
        let event = at.emit_span("trip.end", (trip.started, 0.0), like, context);
        if trip.peak_kmh > 0.0 {
            event.with_number("peak", trip.peak_kmh);
        }
        Stand::at(at, Some(at.time))
    }

    fn idle(&self, stand: &mut Stand, at: Mark, like: &Fix, context: &mut Context) {
        if let Some(episode) = self.0.idling.and_then(|least| stand.idling.breach(at.time, 0.0, at, least.0))
        {
            episode.start.emit("idling.start", like, context);
        }
    }

    /// Returns the stand that follows, once the vehicle has arrived.
    #[inline]
    fn drive(
        &self,
        trip: &mut Trip,
        &Step { fix, ignition, .. }: &Step,
        from: &Fix,
        context: &mut Context,
    ) -> Option<Stand> {
        let before = Mark::of(from, trip.recent.last().map_or(0.0, |mark| mark.along_m));
        let here = trip.extend(fix);
        trip.peak_kmh = trip.peak_kmh.max(fix.speed_kmh.unwrap_or(0.0));
        if ignition == Some(false) {
            trip.engine_off_at = Some(fix.time);
        }
        if fix.time >= trip.recent[0].time + STAY {
            return Some(self.arrive(trip, here, fix, ignition, context));
        }
        if let Some(slow) = &self.0.slow {
            // The speed at one moment says little of a long way between two fixes.
            let mean_kmh = || (here.along_m - before.along_m) * 3.6 / fix.time.seconds_since(from.time);
            if fix.speed_kmh.filter(|_| fix.time <= from.time + SPARSE).unwrap_or_else(mean_kmh) < slow.below
            {
                trip.slow.breach(from.time, 0.0, before.along_m, Duration::ZERO);
            } else if trip.slow.is_open() {
                self.end_slow(trip, &before, fix, context);
            }
        }
        None
    }

    #[cold]
    fn arrive(
        &self,
        trip: &mut Trip,
        here: Mark,
        fix: &Fix,
        ignition: Option<bool>,
        context: &mut Context,
    ) -> Stand {
        let arrival = trip.arrival();
        let mut stand = self.end_trip(trip, arrival, fix, context);
        let last_near = trip
            .recent
            .iter()
            .chain([&here])
            .rfind(|mark| mark.point.hop_m(arrival.point) <= NEAR_M)
            .unwrap_or(&arrival);
        stand.last_near = Mark { time: last_near.until.max(arrival.time), along_m: 0.0, ..*last_near };
        stand.away_m = here.along_m - last_near.along_m;
        if ignition == Some(true) && trip.engine_off_at < Some(arrival.time) {
            [arrival, stand.last_near].into_iter().for_each(|mark| self.idle(&mut stand, mark, fix, context));
        }
        stand
    }

    /// Returns the trip that follows, once the vehicle has left.
    #[inline]
    fn wait(
        &self,
        stand: &mut Stand,
        &Step { fix, ignition, .. }: &Step,
        from: &Fix,
        context: &mut Context,
    ) -> Option<Trip> {
        let off_m = stand.place.hop_m(fix.point);
        if off_m > NEAR_M {
            stand.away_m += from.point.hop_m(fix.point);
            // One fix that is far out and shows no speed is more likely a reflection than a trip.
            if off_m >= AWAY_M && (stand.away_since.is_some() || !is_halted(fix)) {
                return Some(self.leave(stand, fix, context));
            } else if fix.time < *stand.away_since.get_or_insert(fix.time) + STAY {
                return None;
            }
            // It has only been moved across the yard.
            stand.place = fix.point;
        }
        (stand.last_near, stand.away_m, stand.away_since) = (Mark::of(fix, 0.0), 0.0, None);
        match ignition {
            Some(true) => self.idle(stand, stand.last_near, fix, context),
            Some(false) => stand.end_idling(fix, context),
            None => {}
        }
        None
    }

    #[cold]
    fn leave(&self, stand: &mut Stand, fix: &Fix, context: &mut Context) -> Trip {
        let start = stand.last_near;
        stand.end_idling(fix, context);
        if let Some(arrived) = stand.arrived.filter(|_| self.0.stops) {
            start.emit("stop", fix, context).with_number("duration", start.time.seconds_since(arrived));
        }
        start.emit("trip.start", fix, context);
        Trip {
            started: start.time,
            peak_kmh: fix.speed_kmh.unwrap_or(0.0),
            recent: [Mark::of(fix, stand.away_m)].into(),
            slow: Detector::default(),
            told_until: start.time,
            engine_off_at: None,
        }
    }
}

impl Stage for Trips {
    const KIND: &'static str = "trips";
    type State = Travel;

    #[inline]
    fn on_fix(&self, travel: &mut Travel, step: &Step, context: &mut Context) {
        match (&mut *travel, step.from) {
            (Travel::Moving(trip), Some(from)) => {
                if let Some(stand) = self.drive(trip, step, from, context) {
                    *travel = Travel::Standing(stand);
                }
            }
            (Travel::Standing(stand), Some(from)) => {
                if let Some(trip) = self.wait(stand, step, from, context) {
                    *travel = Travel::Moving(trip);
                }
            }
            _ => {
                step.previous.into_iter().for_each(|last| self.on_silence(travel, last, context));
                let arrived = match travel {
                    Travel::Standing(stand) if stand.place.is_within(AWAY_M, step.fix.point) => stand.arrived,
                    _ => None,
                };
                let mut stand = Stand::at(Mark::of(step.fix, 0.0), arrived);
                self.wait(&mut stand, step, step.fix, context);
                *travel = Travel::Standing(stand);
            }
        }
    }

    fn patience(&self, travel: &Travel) -> Option<Duration> {
        match travel {
            Travel::Moving(_) => Some(SILENCE),
            Travel::Standing(stand) if stand.idling.is_open() => Some(SILENCE),
            _ => None,
        }
    }

    fn on_silence(&self, travel: &mut Travel, last: &Fix, context: &mut Context) {
        match travel {
            Travel::Moving(trip) => {
                let at = Mark::of(last, trip.recent.last().map_or(0.0, |mark| mark.along_m));
                *travel = Travel::Standing(self.end_trip(trip, at, last, context));
            }
            Travel::Standing(stand) => stand.end_idling(last, context),
            Travel::Unknown => {}
        }
    }

    fn describe(&self, travel: &Travel) -> serde_json::Value {
        match travel {
            Travel::Moving(trip) => {
                serde_json::json!({"tripSince": trip.started.to_string(), "distance": trip.recent.last().map(|mark| mark.along_m.round())})
            }
            Travel::Standing(stand) => {
                serde_json::json!({"stoppedSince": stand.arrived.map(|time| time.to_string())})
            }
            Travel::Unknown => serde_json::Value::Null,
        }
    }

    fn heap_bytes(&self, travel: &Travel) -> usize {
        match travel {
            Travel::Moving(trip) => {
                trip.slow.heap_bytes()
                    + if trip.recent.spilled() { trip.recent.capacity() * size_of::<Mark>() } else { 0 }
            }
            Travel::Standing(stand) => stand.idling.heap_bytes(),
            Travel::Unknown => 0,
        }
    }
}
