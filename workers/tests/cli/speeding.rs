use serde_json::json;

use crate::harness::*;

fn speeds(speeds: &[i32]) -> String {
    track((0..).zip(speeds).map(|(step, &speed)| (10 * i64::from(step), 220 * step, speed)))
}

#[test]
fn speeding_is_one_episode_with_its_duration_and_peak() {
    let outcome = Job::overspeed(json!({"limit": 80})).drive(&speeds(&[70, 90, 100, 80]), "");
    assert_eq!(outcome.timeline(), "start 10, end 30");
    let [start, end] = &outcome.events[..] else { panic!() };
    assert_eq!([&start["limit"], &end["duration"], &end["peak"]], [80, 20, 100]);
}

#[test]
fn an_episode_shorter_than_min_duration_is_let_off() {
    let job = Job::overspeed(json!({"limit": 80, "minDuration": "25s"}));
    assert_eq!(job.drive(&speeds(&[90, 70, 90, 90, 90, 90, 70, 90]), "").timeline(), "start 20, end 60");
}

#[test]
fn silence_of_over_ten_minutes_ends_an_episode_at_the_last_fix() {
    let rows = track([(0, 0, 90), (600, 0, 90), (1201, 0, 90), (1211, 0, 90)]);
    for order in ["--order time", "--order arrival"] {
        assert_eq!(
            Job::overspeed(json!({"limit": 80})).drive(&rows, order).timeline(),
            "start 0, end 600, start 1201, end 1211"
        );
    }
}

#[test]
fn the_timer_of_a_vehicle_that_has_left_memory_fires_while_others_drive() {
    let others: String = (1..30).map(|minute| row("other", 60 * minute, at(0.0, 0.0), 0.0)).collect();
    for order in ["time", "arrival"] {
        let mut job = Job::overspeed(json!({"limit": 80}));
        job.policy = json!({"expiry": "1s"});
        let flags = format!("--state state --order {order}");
        assert_eq!(job.drive(&speeds(&[90, 95]), &flags).timeline(), "start 0");
        assert_eq!(job.drive(&others, &flags).timeline(), "end 10");
    }
}

#[test]
fn the_lowest_limit_of_the_fences_replaces_that_of_the_stage() {
    let mut job = Job::overspeed(json!({"limit": 80}));
    job.fences = vec![
        with(circle("motorway", 0.0, 1000.0), "speedLimit", json!(120)),
        with(circle("works", 440.0, 100.0), "speedLimit", json!(40)),
        with(with(circle("not ours", 0.0, 9000.0), "speedLimit", json!(5)), "vehicles", json!(["van"])),
        circle("no limit", 0.0, 9000.0),
    ];
    let outcome = job.drive(&speeds(&[100, 100, 50, 100, 100, 100]), "");
    assert_eq!(outcome.timeline(), "start 20, end 30, start 50, end 50");
    assert_eq!([&outcome.events[0]["limit"], &outcome.events[2]["limit"]], [40, 80]);
}

#[test]
fn speed_is_converted_or_else_taken_from_the_track() {
    let mut job = Job::overspeed(json!({"limit": 75}));
    job.source()["position"]["speedUnit"] = "mph".into();
    assert_eq!(job.drive(&speeds(&[46, 55, -1, 46]), "").events[1]["peak"], 88.51392);
    job.source()["position"] = json!({"lat": "lat", "lon": "lon"});
    let outcome = job.drive(&places(&[0, 200, 420, 640, 840]), "");
    assert_eq!(outcome.timeline(), "start 20, end 40");
    assert!((outcome.events[1]["peak"].as_f64().unwrap() - 79.2).abs() < 0.01);
}

#[test]
fn a_poor_fix_is_not_taken_for_speed() {
    let mut job = Job::overspeed(json!({"limit": 80}));
    job.source()["position"] = json!({"lat": "lat", "lon": "lon"});
    assert_eq!(job.drive(&track([(0, 0, 0), (1, 570, 0), (2, 0, 0)]), "").timeline(), "");
}
