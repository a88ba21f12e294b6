//! Files of JT/T 808 frames and of NMEA sentences.

use std::{fs::File, process::Stdio};

use ebbway_e2e::terminal::{batch, fix, frame};
use ebbway_jt808::{
    Location,
    message::{BATCH, POSITION},
};
use serde_json::{Value, json};

use crate::harness::*;

fn line(location: Location) -> String {
    let mut body = Vec::new();
    location.encode(&mut body);
    hex::encode(frame(13_800_138_000, POSITION, 1, &body)) + "\n"
}

fn frames(stage: Value, lines: &str) -> Outcome {
    let mut job = Job::new(&[stage]);
    *job.source() = json!({"name": "cars", "format": "jt808"});
    job.write("frames.txt", lines);
    job.run("--input cars=frames.txt --order arrival")
}

#[test]
fn an_odometer_that_runs_backwards_changes_no_distance() {
    let report = |n: i64| {
        let odometer = [&[1, 4][..], &(9000 - n as u32).to_be_bytes()].concat();
        line(Location { extras: &odometer, ..fix(START_S + 10 * n, at(250.0 * n as f64, 0.0), 90) })
    };
    let outcome = frames(json!({"trips": {}}), &String::from_iter((0..=100).map(report)));
    assert_eq!(outcome.details("trip.end", &["key", "distance"]), json!([["013800138000", 25_000]]));
}

#[test]
fn alarms_count_with_no_fix_and_in_the_second_of_another_report() {
    let report =
        |second, alarms, status| line(Location { alarms, status, ..fix(START_S + second, at(0.0, 0.0), 0) });
    let lines = [
        report(0, 32, 0),
        report(10, 0, 3),
        report(20, 0, 3),
        report(20, 1, 3),
        report(20, 0, 3),
        report(10, 0, 3),
        report(30, 0, 3),
        "7e00\n".into(),
    ];
    let outcome = frames(json!({"alarms": {}}), &lines.concat());
    assert_eq!(outcome.timeline(), "start 0, end 10, start 20, end 30");
    assert_eq!(
        outcome.details("alarm.start", &["alarm", "lat"]),
        json!([["antennaCut", null], ["sos", 31.2]])
    );
    let mut reasons = Vec::from_iter(
        outcome.rejected.iter().map(|rejection| format!("{} {}", rejection["line"], rejection["reason"])),
    );
    reasons.sort();
    assert_eq!(reasons, [r#"1 "the receiver had no fix""#, r#"8 "a frame starts and ends with 7E""#]);
}

#[test]
fn a_removed_vehicles_alarms_end() {
    let mut job = Job::new(&[json!({"alarms": {}})]);
    (*job.source(), job.policy) = (json!({"name": "cars", "format": "jt808"}), json!({"retention": "1d"}));
    let reports =
        [0, 200_000].map(|second| line(Location { alarms: 1, ..fix(START_S + second, at(0.0, 0.0), 0) }));
    job.write("frames.txt", reports.concat());
    assert_eq!(job.run("--input cars=frames.txt").timeline(), "start 0, end 86400, start 200000");
}

#[test]
fn a_backlog_or_a_resent_report_raises_each_alarm_once() {
    let report =
        |second, alarms, status| Location { alarms, status, ..fix(START_S + second, at(0.0, 0.0), 0) };
    let backlog =
        |reports: &[Location]| hex::encode(frame(13_800_138_000, BATCH, 1, &batch(reports, true))) + "\n";
    let (first, second) =
        (backlog(&[report(100, 256, 3), report(200, 257, 3)]), backlog(&[report(400, 257, 3)]));
    let blind = line(report(600, 257, 0)) + &line(report(610, 256, 0));
    let lines = [
        line(report(0, 256, 3)),
        line(report(300, 256, 3)),
        first.clone(),
        first,
        line(report(500, 256, 3)),
        second,
        blind.clone(),
        blind,
    ];
    assert_eq!(
        frames(json!({"alarms": {}}), &lines.concat()).timeline(),
        "start 0, start 200, start 400, start 600, end 610"
    );
}

#[test]
fn decode_answers_each_line_as_it_is_typed() {
    let (job, good) = (Job::new(&[]), line(fix(START_S, [121.4, 31.2], 50)));
    let spaced = good
        .as_bytes()
        .chunks(2)
        .map(|pair| str::from_utf8(pair).unwrap().to_uppercase())
        .collect::<Vec<_>>()
        .join(" ");
    job.write(
        "in",
        format!("\u{feff}{good}\r\n{spaced}{}\rnonsense", good.trim().replacen("0200", "0201", 1)),
    );
    let output =
        job.ebbway("decode jt808").stdin(Stdio::from(File::open(job.path("in")).unwrap())).output().unwrap();
    let answers = json_lines(str::from_utf8(&output.stdout).unwrap());
    assert_eq!(
        json!([
            answers[0]["messageId"],
            answers[0]["positions"][0]["time"],
            answers[0]["positions"][0]["speed"]
        ]),
        json!([512, "2025-10-09T09:00:00Z", 50.0])
    );
    assert_eq!(answers[1], answers[0]);
    assert_eq!(answers[2], json!({"error": "the checksum is wrong", "line": 4}));
    assert!(answers[3]["error"].is_string() && answers.len() == 4);
}

#[test]
fn an_nmea_log_is_the_track_of_the_vehicle_that_it_is_named_for() {
    let mut job = Job::geofence(json!({}));
    *job.source() = json!({"name": "cars", "format": "nmea"});
    let body = "GPRMC,090000,A,3112.000,N,12124.000,E,1.0,0.0,091025,,";
    job.write(
        "van-3.log",
        format!("$GPGSV,1\r\n${body}*{:02X}\r\n${body}*00\r\n", body.bytes().fold(0, |sum, byte| sum ^ byte)),
    );
    let outcome = job.run("--input cars=van-3.log");
    assert_eq!(outcome.details("fence.enter", &["key", "time"]), json!([["van-3", "2025-10-09T09:00:00Z"]]));
    assert_eq!(
        json!([outcome.rejected[0]["line"], outcome.rejected[0]["reason"]]),
        json!([3, "the sentence's checksum is wrong"])
    );
}

#[test]
fn what_an_edge_agent_sends_is_cleaned_by_its_own_valid_field() {
    let mut job = Job::geofence(json!({}));
    *job.source() =
        json!({"name": "cars", "format": "edge", "position": {"lat": "lat", "lon": "lon", "valid": "ok"}});
    let record = |second, ok| json!({"key": "van", "time": START_S + second, "lat": 31.2, "lon": 121.4, "ok": ok, "endsWindow": true});
    job.write("sent.jsonl", format!("{}\n{}\n", record(0, false), record(10, true)));
    assert_eq!(job.run("--input cars=sent.jsonl").timeline(), "enter depot 10");
}
