//! Fatigue, hard driving and planned routes.

use serde_json::json;

use crate::harness::*;

const HOUR: i64 = 3600;

#[test]
fn fatigue_warns_ahead_counts_red_lights_and_ends_with_a_rest() {
    let job = Job::new(&[json!({"fatigue": {}})]);
    for rest in [0, -1] {
        let legs = [(HOUR, 60), (120, 0), (HOUR, 60), (600, 0), (3 * HOUR, 60), (1300, rest), (HOUR, 60)];
        let outcome = job.drive(&journey(&legs), "--state state");
        assert_eq!(outcome.timeline(), "warning 13200, start 15000, end 18720");
        assert_eq!(outcome.details("fatigue.end", &["driven", "duration"]), json!([[18120, 3720]]));
        std::fs::remove_dir_all(job.path("state")).unwrap();
    }
    assert_eq!(
        job.drive(&journey(&[(3 * HOUR, 60), (600, 0), (700, -1), (3 * HOUR, 60)]), "").timeline(),
        ""
    );
}

#[test]
fn a_silence_in_which_the_vehicle_has_gone_far_is_no_rest() {
    let rows = journey(&[(3 * HOUR, 100), (1300, 100), (HOUR, 100)]);
    let heard =
        rows.split_inclusive('\n').enumerate().filter(|(n, _)| !(1081..1210).contains(n)).map(|(_, row)| row);
    assert_eq!(
        Job::new(&[json!({"fatigue": {}})])
            .drive(&String::from_iter(heard), "")
            .details("fatigue.start", &["key"]),
        json!([["car"]])
    );
}

#[test]
fn the_daily_limit_goes_by_the_local_day() {
    let mut job = Job::new(&[json!({"fatigue": {"daily": "3h"}})]);
    let rows = journey(&[(2 * HOUR, 60), (HOUR, 0), (2 * HOUR, 60), (HOUR, 0), (2 * HOUR, 60)]);
    assert_eq!(job.drive(&rows, "").timeline(), "daily 14400");
    // There the track starts at 22:00.
    job.source()["time"]["zone"] = "+13:00".into();
    assert_eq!(job.drive(&rows, "").timeline(), "daily 25200");
}

#[test]
fn each_hard_manoeuvre_is_one_event_and_a_false_speed_is_none() {
    let speeds = [0, 10, 25, 40, 45, 45, 200, 45, 45, 30, 15, 10, 10];
    let outcome = Job::new(&[json!({"harsh": {}})])
        .drive(&track((0..).zip(speeds).map(|(second, speed)| (second, 0, speed))), "");
    assert_eq!(outcome.timeline(), "acceleration 1, braking 9");
    assert_eq!(outcome.details("harsh.braking", &["rate", "from", "to"]), json!([[4.17, 45, 30]]));
    assert_eq!(
        Job::new(&[json!({"harsh": {}})]).drive(&track([(0, 0, 8), (16, 40, 252)]), "").timeline(),
        ""
    );
}

#[test]
fn only_a_vehicle_that_was_on_its_own_route_can_leave_it() {
    let mut job = Job::new(&[json!({"route": {}})]);
    let road =
        feature("LineString", json!([at(0.0, 0.0), at(3000.0, 0.0)]), json!({"name": "road", "width": 100}));
    let norths = [500, 400, 0, 60, 200, 0, 100, 200, 200, 200, 60, 0];
    let rows = |key| {
        String::from_iter(
            (0..)
                .zip(norths)
                .map(|(n, north)| row(key, 10 * i64::from(n), at(100.0 * f64::from(n), north.into()), 36.0)),
        )
    };
    job.fences = vec![
        with(road.clone(), "vehicles", json!(["car"])),
        with(circle("yard", 0.0, 9000.0), "vehicles", json!(["car"])),
    ];
    let outcome = job.drive(&(rows("car") + &rows("other")), "");
    assert_eq!(outcome.timeline(), "leave road 60, return road 110");
    assert_eq!(outcome.details("route.return", &["distance", "duration"]), json!([[630, 50]]));

    job.fences = vec![road];
    assert_eq!(job.drive(&rows("car"), "").timeline(), "");
    job.spec["stages"][0]["route"]["fences"] = json!(["road"]);
    assert_eq!(
        job.drive(&rows("car").split_inclusive('\n').take(10).collect::<String>(), "--state state")
            .timeline(),
        "leave road 60"
    );
    job.fences.clear();
    assert_eq!(
        job.drive(&row("other", 200, at(0.0, 0.0), 0.0), "--state state")
            .details("route.return", &["reason"]),
        json!([["fenceRemoved"]])
    );
}
