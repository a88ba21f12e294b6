//! What a stretch of one vehicle's history comes to, by the rules of the `trips` stage.

use ebbway_crds::PositionFields;
use ebbway_engine::{Event, Pipeline, SILENCE, retrace};
use ebbway_records::{Fix, Timestamp};

use crate::trips::{AWAY_M, STAY, Trips};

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
        let trip = |event: &Event| {
            let duration_s = number(event, "duration");
            Some((
                Timestamp(event.time.0 - (duration_s * 1e6).round() as i64),
                event.at?,
                number(event, "distance"),
                duration_s,
            ))
        };
        // Of a move between two fixes that are far apart in time, only the straight line is known.
        let unseen = fixes
            .array_windows()
            .filter(|[from, to]| to.time > from.time + SILENCE && !from.point.is_within(AWAY_M, to.point));
        let mut moves = Vec::from_iter(
            unseen.map(|[from, to]| (from.time, *to, from.point.distance_m(to.point).round(), 0.0)),
        );
        moves.extend(events.iter().filter(|event| event.kind == "trip.end").filter_map(trip));
        moves.sort_by_key(|(start, ..)| *start);
        let (mut journey, mut standing) = (Self::default(), fixes.first().copied());
        for (start, arrival, distance_m, driving_s) in moves {
            journey.add_stop(standing.replace(arrival), start);
            (journey.distance_m, journey.driving_s) =
                (journey.distance_m + distance_m, journey.driving_s + driving_s);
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

#[cfg(test)]
mod tests {
    use ebbway_geo::Point;

    use super::*;

    /// The distance, the driving time, the stops and the fixes that are kept, from fixes of (minute, km east).
    fn of(places: &[(i64, f64)]) -> (f64, f64, Vec<f64>, usize) {
        let fix = |&(minute, km): &(i64, f64)| Fix {
            time: Timestamp::from_secs(60 * minute),
            point: Point::new(10.0, 0.0).moved(1000.0 * km, 0.0),
            speed_kmh: None,
            time_corrected: false,
        };
        let (mut fixes, position) =
            (places.iter().map(fix).collect(), serde_json::from_str(r#"{"lat": "a", "lon": "o"}"#).unwrap());
        let Journey { distance_m, driving_s, stops } = Journey::of(&mut fixes, Some(&position));
        (distance_m, driving_s, stops.into_iter().map(|(_, seconds)| seconds).collect(), fixes.len())
    }

    #[test]
    fn a_vehicle_that_seldom_reports_has_the_straight_lines_and_stops_only_where_it_stays() {
        assert_eq!(
            of(&[(0, 0.0), (15, 10.0), (30, 10.0), (45, 10.0), (60, 25.0)]),
            (25_000.0, 0.0, vec![1800.0], 5)
        );
    }

    #[test]
    fn a_first_fix_that_is_far_from_all_others_is_the_one_to_go() {
        assert_eq!(of(&[(0, 900.0), (1, 0.0), (2, 1.0), (3, 2.0), (4, 3.0)]), (3000.0, 180.0, vec![], 4));
    }
}
