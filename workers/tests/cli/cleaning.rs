use serde_json::json;

use crate::harness::*;

const HOUR: i64 = 3600;

#[test]
fn a_repeated_fix_is_a_duplicate_and_an_older_one_is_late() {
    let outcome =
        Job::geofence(json!({})).drive(&track([(10, 0, 0), (10, 500, 0), (0, 500, 0)]), "--order arrival");
    assert_eq!(outcome.timeline(), "enter depot 10");
    assert_eq!(["processed", "duplicate", "late"].map(|name| outcome.count("records", name)), [1, 1, 1]);
}

#[test]
fn a_first_fix_at_zero_zero_costs_no_other() {
    let outcome =
        Job::geofence(json!({})).drive(&(row("car", -10, [0.0, 0.0], 0.0) + &places(&[0, 200])), "");
    assert_eq!(
        (outcome.timeline().as_str(), &outcome.rejected[0]["fault"]),
        ("enter depot 0, exit depot 10", &json!("noFix"))
    );
}

#[test]
fn a_burst_of_far_fixes_is_rejected_and_kept() {
    let rows = places(&[0, 0, 90_000, 90_000, 90_000, 90_000, 0]);
    let mut job = Job::geofence(json!({}));
    let outcome = job.drive(&rows, "");
    assert_eq!(outcome.timeline(), "enter depot 0");
    assert_eq!(outcome.rejected.iter().map(|rejection| &rejection["line"]).collect::<Vec<_>>(), [4, 5, 6, 7]);
    assert_eq!(outcome.rejected[0]["text"], rows.lines().nth(2).unwrap());
    job.source()["position"]["clean"] = false.into();
    assert_eq!(job.drive(&rows, "").timeline(), "enter depot 0, exit depot 20, enter depot 60");
}

#[test]
fn a_vehicle_that_really_is_elsewhere_is_followed() {
    let outcome = Job::geofence(json!({})).drive(&places(&[&[900_000][..], &[0; 12]].concat()), "");
    assert_eq!((outcome.timeline().as_str(), outcome.rejected.len()), ("enter depot 80", 7));
}

#[test]
fn one_date_in_the_future_does_not_freeze_the_vehicle() {
    for position in 0..3 {
        let mut fixes = vec![(0, 0, 0), (10, 0, 0), (20, 50, 20), (40, 200, 40)];
        fixes.insert(position, (8 * HOUR, 500, 0));
        let outcome = Job::geofence(json!({})).drive(&track(fixes), "--order arrival");
        assert_eq!(outcome.timeline(), "enter depot 0, exit depot 40");
        assert_eq!((outcome.rejected.len(), &outcome.rejected[0]["fault"]), (1, &json!("withdrawn")));
    }
}

#[test]
fn a_real_leap_in_time_loses_no_fix() {
    let job = Job::geofence(json!({}));
    let rows = track([(0, 0, 0), (9 * HOUR, 500, 0), (9 * HOUR + 10, 0, 0), (20 * HOUR, 500, 0)]);
    assert_eq!(job.drive(&rows, "--order arrival").events, job.drive(&rows, "--order time").events);
    assert_eq!(job.drive(&rows, "--order arrival").count("records", "processed"), 4);
}

#[test]
fn a_provisional_fix_is_settled_by_the_next_run() {
    let (job, flags) = (Job::geofence(json!({})), "--order arrival --state state");
    assert_eq!(job.drive(&track([(0, 0, 0), (8 * HOUR, 500, 0)]), flags).timeline(), "enter depot 0");
    let second = job.drive(&track([(20, 200, 0)]), flags);
    assert_eq!((second.timeline().as_str(), &second.rejected[0]["line"]), ("exit depot 20", &json!(3)));
}

#[test]
fn a_device_with_a_wrong_clock_changes_nothing_for_the_others() {
    let mut job = Job::overspeed(json!({"limit": 80}));
    (job.spec["partitions"], job.policy) = (1.into(), json!({"expiry": "15s"}));
    for offset in [50 * 60, 8 * HOUR, -8 * HOUR] {
        let both = |second| {
            row("car", second, at(0.0, 0.0), 90.0) + &row("odd", second + offset, at(0.0, 0.0), 90.0)
        };
        let outcome = job.drive(&(0..=2000).step_by(10).map(both).collect::<String>(), "--order arrival");
        assert_eq!(outcome.events.len(), 4, "{offset}: {}", outcome.timeline());
        assert_eq!(outcome.events.iter().filter(|event| event["duration"] == 2000).count(), 2);
    }
}

#[test]
fn a_date_1024_weeks_behind_the_receive_time_is_corrected_and_flagged() {
    let mut job = Job::geofence(json!({}));
    job.source()["time"]["received"] = "received".into();
    job.write(
        "cars.csv",
        format!(
            "id,time,received,lon,lat,speed\ncar,{},{},121.4,31.2,0",
            START_S - 1024 * 7 * 24 * HOUR,
            START_S + 2
        ),
    );
    let outcome = job.run("--input cars=cars.csv");
    assert_eq!(
        (outcome.timeline().as_str(), &outcome.events[0]["timeCorrected"]),
        ("enter depot 0", &json!(true))
    );
    assert_eq!(outcome.count("cleaning", "corrected"), 1);
}

#[test]
fn a_date_years_ahead_in_a_sorted_file_does_not_freeze_the_next_run() {
    let job = Job::geofence(json!({}));
    job.drive(&track([(0, 0, 0), (90_000 * HOUR, 0, 0)]), "--state state");
    assert_eq!(job.drive(&track([(100, 300, 0)]), "--state state").timeline(), "exit depot 100");
}

#[test]
fn a_first_fix_in_the_future_that_came_alone_does_not_freeze_the_vehicle() {
    let (job, flags) = (Job::geofence(json!({})), "--order arrival --state state");
    job.drive(&track([(8 * HOUR, 300, 0)]), flags);
    assert_eq!(job.drive(&places(&[0, 300]), flags).timeline(), "enter depot 0, exit depot 10");
}

#[test]
fn after_a_quiet_night_only_the_first_fix_waits() {
    let far = |vehicle, second| row(vehicle, second, at(300.0, 0.0), 0.0);
    let rows = [far("car", 0), far("van", 0), far("van", 30_000), track([(30_020, 0, 0), (30_010, 300, 0)])]
        .concat();
    let outcome = Job::geofence(json!({})).drive(&rows, "--order arrival --state state");
    assert_eq!((outcome.timeline().as_str(), outcome.count("records", "late")), ("enter depot 30020", 1));
}
