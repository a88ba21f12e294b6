use serde_json::{Value, json};

use crate::harness::*;

fn trips(settings: Value) -> Job {
    Job::new(&[json!({"trips": settings})])
}

#[test]
fn a_parked_vehicle_that_drifts_makes_no_trip() {
    let drift = track((0..20).map(|n| (30 * i64::from(n), n * 7 % 15, if n == 9 { 8 } else { 0 })));
    assert_eq!(trips(json!({"stops": true, "slow": {}})).drive(&drift, "").timeline(), "");
    assert_eq!(trips(json!({})).drive(&track([(0, 0, 0), (60, 400, 0), (120, 0, 0)]), "").timeline(), "");
}

#[test]
fn a_first_fix_at_zero_adds_no_distance_and_silence_ends_a_trip_at_its_last_fix() {
    let others = String::from_iter((0..30).map(|minute| row("other", 60 * minute, at(0.0, 9000.0), 0.0)));
    let rows = row("car", -10, [0.0, 0.0], 0.0) + &journey(&[(200, 36)]) + &others;
    let outcome = trips(json!({})).drive(&rows, "--state state");
    assert_eq!(outcome.timeline(), "start 0, end 200");
    assert_eq!(outcome.details("trip.end", &["distance", "duration", "peak"]), json!([[2000, 200, 36]]));
}

#[test]
fn a_trip_runs_from_the_last_fix_at_one_stop_to_the_first_at_the_next() {
    let legs =
        [(300, 0), (200, 36), (120, 0), (100, 36), (600, 0), (100, 72), (3000, -1), (10, 0), (100, 36)];
    let outcome = trips(json!({"stops": true})).drive(&journey(&legs), "");
    assert_eq!(
        outcome.timeline(),
        "start 300, end 720, stop 1320, start 1320, end 1420, stop 4430, start 4430, end 4530"
    );
    assert_eq!(outcome.details("trip.end", &["distance"]), json!([[3000], [2000], [1000]]));
    assert_eq!(outcome.details("stop", &["duration"]), json!([[600], [3010]]));
}

#[test]
fn drift_at_a_red_light_adds_no_distance_and_a_jump_ends_the_trip() {
    let light = (1..12).map(|n| (100 + 10 * i64::from(n), 1000 + n % 2 * 30, 0));
    let on = (0..=10).map(|n| (220 + 10 * i64::from(n), 1000 + 100 * n, 36));
    let elsewhere = (0..9).map(|n| (330 + 10 * n, 90_000, 0));
    let outcome =
        trips(json!({})).drive(&(journey(&[(100, 36)]) + &track(light.chain(on).chain(elsewhere))), "");
    assert_eq!(outcome.timeline(), "start 0, end 320");
    assert_eq!(outcome.details("trip.end", &["distance"]), json!([[2000]]));
}

#[test]
fn a_move_across_the_yard_does_not_date_the_next_trip() {
    let outcome = trips(json!({})).drive(&journey(&[(100, 0), (10, 36), (3000, 0), (100, 36)]), "");
    assert_eq!(outcome.timeline(), "start 3110, end 3210");
    let sparse = track([(0, 0, 0), (300, 120, 20), (330, 500, 40)]);
    assert_eq!(trips(json!({})).drive(&sparse, "").timeline(), "start 0, end 330");
}

#[test]
fn a_slow_stretch_has_its_distance_and_ends_at_the_arrival() {
    let legs = [(100, 36), (30, 9), (100, 36), (300, 9), (100, 36), (600, 0)];
    let outcome = trips(json!({"slow": {}})).drive(&journey(&legs), "");
    assert_eq!(outcome.timeline(), "start 0, slow 530, end 630");
    assert_eq!(outcome.details("trip.slow", &["distance", "duration"]), json!([[750, 300]]));
    let red_lights = track((0..20).map(|n| (60 * i64::from(n), 500 * n, 0)));
    assert_eq!(trips(json!({"slow": {}})).drive(&red_lights, "").timeline(), "start 0, end 1140");
}

#[test]
fn idling_goes_by_the_ignition() {
    let mut job = trips(json!({"idling": "5m"}));
    assert!(job.refusal("--input cars=-").contains("position.ignition"));
    job.source()["position"]["ignition"] = "acc".into();
    let rows = journey(&[(100, 36), (1500, 0), (100, 36)]);
    let with_engine =
        |(n, row): (usize, &str)| format!("{row},{}\n", if (60..120).contains(&n) { "OFF" } else { "on" });
    job.write(
        "cars.csv",
        format!(
            "id,time,lon,lat,speed,ACC\n{}",
            String::from_iter(rows.lines().enumerate().map(with_engine))
        ),
    );
    let outcome = job.run("--input cars=cars.csv");
    assert_eq!(
        outcome.timeline(),
        "start 0, end 100, start 100, end 600, start 1200, end 1600, start 1600, end 1700"
    );
    assert_eq!(outcome.details("idling.end", &["duration"]), json!([[500], [400]]));
}

#[test]
fn the_events_of_a_vehicle_and_stage_are_in_time_order() {
    let (outcome, mut latest) =
        (Job::fleet("--vehicles 100").run("--input cars=fleet.csv"), std::collections::HashMap::new());
    for kind in
        ["trip.end", "trip.slow", "stop", "fatigue.end", "fatigue.daily", "harsh.braking", "route.return"]
    {
        assert!(outcome.count("events", kind) > 0, "{kind}");
    }
    for event in outcome.events.iter().filter(|event| event["stage"] != "stage-0") {
        let time = event["time"].as_str().unwrap();
        assert!(latest.insert(format!("{}{}", event["key"], event["stage"]), time) <= Some(time), "{event}");
    }
}
