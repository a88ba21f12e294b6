//! What a stretch of one vehicle's history comes to, by the rules of the `trips` stage.

use ebbway_crds::PositionFields;
use ebbway_engine::{Event, Pipeline, retrace};
use ebbway_records::{Fix, Timestamp};

use crate::trips::{STAY, Trips};

#[derive(Debug, Default)]
pub struct Journey {
    pub distance_m: f64,
    pub driving_s: f64,
    /// Each arrival, and the seconds until the next trip or the last fix.
    pub stops: Vec<(Fix, f64)>,
}

impl Journey {
    /// `fixes` are in time order. Late ones that turn out to be impossible jumps are taken out.
    pub fn of(fixes: &mut Vec<Fix>, position: Option<&PositionFields>) -> Self {
        let mut pipeline = Pipeline::default();
        pipeline.max_speed_kmh =
            position.filter(|position| position.clean).map(|position| position.max_speed);
        pipeline.derive_speed = position.is_some_and(|position| position.speed.is_none());
        pipeline.add_stage("", Trips(Default::default()));
        let events = retrace(pipeline, fixes);
        let (mut journey, mut standing) = (Self::default(), fixes.first().copied());
        for event in events {
            if event.kind == "trip.start" {
                journey.add_stop(standing.take(), event.time);
            } else {
                journey.distance_m += number(&event, "distance");
                journey.driving_s += number(&event, "duration");
                standing = event.at;
            }
        }
        fixes.last().inspect(|last| journey.add_stop(standing, last.time));
        journey
    }

    fn add_stop(&mut self, arrival: Option<Fix>, until: Timestamp) {
        let stop = arrival.filter(|arrival| arrival.time + STAY <= until);
        self.stops.extend(stop.map(|arrival| (arrival, until.seconds_since(arrival.time))));
    }
}

fn number(event: &Event, field: &str) -> f64 {
    event.details.iter().find(|(name, _)| *name == field).and_then(|(_, value)| value.number()).unwrap_or(0.0)
}
