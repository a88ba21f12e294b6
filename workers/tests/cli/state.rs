//! `--state`: going on from an earlier run.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::Command,
    thread,
    time::Duration,
};

use flate2::read::GzDecoder;
use serde_json::json;

use crate::harness::*;

#[test]
fn two_runs_over_the_halves_give_the_events_of_one_over_the_whole() {
    for (simulation, order) in [("--vehicles 100", "time"), ("--vehicles 100 --personal", "arrival")] {
        let job = Job::fleet(simulation);
        let whole = job.run(&format!("--input cars=fleet.csv --order {order} --state whole"));
        let text = job.read("fleet.csv");
        let rows: Vec<&str> = text.split_inclusive('\n').skip(1).collect();
        let halves = rows
            .chunks(rows.len() / 2 + 1)
            .flat_map(|half| job.drive(&half.concat(), &format!("--order {order} --state halves")).events);
        assert!(halves.eq(whole.events));
    }
}

#[test]
fn a_killed_run_resumes_with_nothing_lost() {
    let job = Job::fleet("--vehicles 500");
    let flags = "--input cars=fleet.csv --state state";
    let whole = job.run("--input cars=fleet.csv --state whole");

    // Reading slowly holds the run back, so that it has taken checkpoints and is not done when killed.
    let mut child = job.spawn(flags);
    let (mut output, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    for line in 0..whole.events.len() / 2 {
        output.read_line(&mut text).unwrap();
        if line == whole.events.len() / 8 {
            thread::sleep(Duration::from_millis(1200));
        }
    }
    child.kill().unwrap();
    child.wait().unwrap();
    output.read_to_string(&mut text).unwrap();
    let before = json_lines(&text[..=text.rfind('\n').unwrap()]);

    let resumed = job.run(flags);
    assert!((1..whole.count("records", "read")).contains(&resumed.count("records", "read")));
    assert_eq!(resumed.count("records", "late") + resumed.count("records", "duplicate"), 0);
    assert!(whole.events.starts_with(&before) && whole.events.ends_with(&resumed.events));
    assert!(before.len() + resumed.events.len() >= whole.events.len());
}

#[test]
fn a_live_stream_is_answered_at_once_and_sigterm_keeps_its_state() {
    let job = Job::geofence(json!({}));
    let mut child = job.spawn("--input cars=- --state state");
    let mut input = child.stdin.take().unwrap();
    write!(input, "{HEADER}{}", places(&[0])).unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("fence.enter"));
    assert!(job.refusal("--input cars=- --state state").contains("in use by another process"));

    assert!(
        Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert_eq!(job.drive(&track([(30, 0, 0), (60, 300, 0)]), "--state state").timeline(), "exit depot 60");
}

#[test]
fn the_same_file_again_repeats_no_event() {
    let (job, rows) = (Job::geofence(json!({})), places(&[0, 300, 0]));
    assert_eq!(job.drive(&rows, "--state state").events.len(), 3);
    let again = job.drive(&rows, "--state state");
    assert_eq!(
        (again.events.len(), again.count("records", "late"), again.count("records", "duplicate")),
        (0, 2, 1)
    );
}

#[test]
fn deleting_a_fence_closes_its_visits_with_that_reason() {
    let mut job = Job::geofence(json!({}));
    job.fences
        .extend([circle("city", 0.0, 5000.0), with(circle("home", 0.0, 50.0), "vehicles", json!(["car"]))]);
    let far_away = |second| row("other", second, at(9000.0, 0.0), 0.0);
    assert_eq!(job.drive(&(places(&[0]) + &far_away(100)), "--state state").events.len(), 3);
    job.fences = vec![circle("city", 0.0, 5000.0)];
    let outcome = job.drive(&far_away(200), "--state state");
    assert_eq!(outcome.timeline(), "exit depot 100, exit home 100");
    assert!(outcome.events.iter().all(|event| event["reason"] == "fenceRemoved" && event["key"] == "car"));
    assert_eq!(job.drive(&track([(300, 0, 0)]), "--state state").timeline(), "");
}

#[test]
fn editing_one_stage_keeps_the_state_of_the_others() {
    let mut job = Job::geofence(json!({}));
    job.drive(&places(&[0]), "--state state");
    job.spec["stages"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"name": "new", "input": "cars", "overspeed": {"limit": 20}}));
    assert_eq!(
        job.drive(&track([(10, 0, 30), (20, 300, 30)]), "--state state").timeline(),
        "start 10, exit depot 20"
    );
    job.spec["partitions"] = 4.into();
    assert!(job.refusal("--input cars=cars.csv --state state").contains("stored in 16 partitions, not 4"));
}

#[test]
fn retention_removes_a_silent_vehicle() {
    let mut job = Job::geofence(json!({}));
    job.policy = json!({"retention": "1d"});
    let outcome = job.drive(&track([(0, 0, 0), (80_000, 0, 0), (200_000, 0, 0)]), "");
    assert_eq!(outcome.timeline(), "enter depot 0, exit depot 166400, enter depot 200000");
    assert_eq!(
        (&outcome.events[1]["reason"], outcome.count("sdo", "created")),
        (&json!("vehicleRemoved"), 2)
    );
}

/// The sample is what this test's job stores for: `car` in the depot and speeding at 0 s and 10 s, `van`
/// in the depot at 0 s, and `van` again, provisionally, at 8 h.
#[test]
fn state_stored_in_format_1_opens_whole() {
    let job = Job::new(&[json!({"geofence": {}}), json!({"overspeed": {"limit": 80}})]);
    let mut state = Vec::new();
    GzDecoder::new(&include_bytes!("../stored/state-1.redb.gz")[..]).read_to_end(&mut state).unwrap();
    std::fs::create_dir(job.path("state")).unwrap();
    job.write("state/state.redb", state);
    let rows = track([(10, 0, 0), (20, 300, 0)]) + &row("van", 20, at(300.0, 0.0), 0.0);
    let outcome = job.drive(&rows, "--state state --order arrival");
    assert_eq!(outcome.timeline(), "exit depot 20, end 20, exit depot 20");
    assert_eq!([&outcome.events[1]["duration"], &outcome.events[1]["peak"]], [20, 95]);
    assert_eq!(
        (outcome.count("records", "duplicate"), &outcome.rejected[0]["fault"]),
        (1, &json!("withdrawn"))
    );
}
