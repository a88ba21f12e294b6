use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::harness::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn packing_byte_order_marks_and_line_ends_change_nothing() {
    let job = Job::geofence(json!({}));
    let (first, second) = (HEADER.to_owned() + &places(&[0]), track([(10, 300, 0)]));
    let text = format!("{first}{second}");
    for bytes in [
        [gzip(&first), gzip(&second)].concat(),
        gzip(&format!("\u{feff}{text}")),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace('\n', "\r").into(),
    ] {
        job.write("cars", &bytes);
        for outcome in [job.run("--input cars=cars"), job.run_with("--input cars=-", &bytes)] {
            assert_eq!(
                (outcome.timeline().as_str(), outcome.rejected.len()),
                ("enter depot 0, exit depot 10", 0)
            );
        }
    }
}

#[test]
fn another_encoding_is_read_once_it_is_named() {
    let mut job = Job::geofence(json!({}));
    job.write(
        "cars.csv",
        [HEADER.as_bytes(), b"\xbb\xa6A", row("", 0, at(0.0, 0.0), 0.0).as_bytes()].concat(),
    );
    assert!(job.refusal("--input cars=cars.csv").contains("set the source's `encoding`"));
    job.source()["encoding"] = "gbk".into();
    assert_eq!(job.run("--input cars=cars.csv").events[0]["key"], "沪A");
}

#[test]
fn an_endless_line_costs_only_itself() {
    let rows = format!("{}{}\nbad\n{}", places(&[0]), "x".repeat(3 << 20), track([(10, 300, 0)]));
    let outcome = Job::geofence(json!({})).drive(&rows, "");
    assert_eq!(outcome.timeline(), "enter depot 0, exit depot 10");
    assert_eq!(outcome.rejected.iter().map(|rejection| &rejection["line"]).collect::<Vec<_>>(), [3, 4]);
}

#[test]
fn several_files_and_sources_are_merged_by_time() {
    let mut job = Job::geofence(json!({}));
    let mut vans = job.source().clone();
    (vans["name"], vans["format"]) = ("vans".into(), "jsonl".into());
    job.spec["sources"].as_array_mut().unwrap().push(vans);
    job.spec["stages"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "fast", "input": "vans", "overspeed": {"limit": 80}}));
    job.write("a.csv", HEADER.to_owned() + &track([(0, 0, 0), (20, 0, 0)]));
    job.write("b.csv", HEADER.to_owned() + &track([(10, 300, 0), (20, 300, 0), (30, 300, 0)]));
    job.write("empty.csv", "");
    job.write(
        "vans",
        json!({"id": "car", "time": START_S + 10, "lon": 1, "lat": 2, "speed": 90}).to_string(),
    );
    for order in ["time", "arrival"] {
        let outcome = job.run(&format!(
            "--input cars=a.csv --input cars=empty.csv --input cars=b.csv --input vans=vans --order {order}"
        ));
        assert_eq!(
            outcome.timeline(),
            "enter depot 0, exit depot 10, start 10, enter depot 20, exit depot 30, end 10"
        );
    }
}

#[test]
fn input_that_cannot_be_used_fails_and_says_why() {
    let job = Job::overspeed(json!({"limit": 80}));
    let whole = gzip(&(HEADER.to_owned() + &places(&[0; 500])));
    for (contents, says) in [
        (&b""[..], "no records"),
        (
            b"id,time,lon,lat,speed\ncar,01/02/2024 10:00,1,2,3\n",
            "line 2: `time`: \"01/02/2024 10:00\" is ambiguous",
        ),
        (
            b"id,time,lon,lat,speed\ncar,2024-02-01 10:00,1,2,3\nid,time,lat,lon,speed\n",
            "line 3 is a header with other columns",
        ),
        (b"id,timestamp,lon,lat,speed\n", "did you mean `timestamp`?"),
        (b"PK\x03\x04", "save it as CSV"),
        (&whole[..whole.len() / 2], "cannot read cars.csv"),
    ] {
        job.write("cars.csv", contents);
        let message = job.refusal("--input cars=cars.csv");
        assert!(message.contains(says), "{message}");
    }
    assert!(job.refusal("--input cars=absent.csv").contains("cannot read absent.csv"));
    assert!(job.refusal("--input car=cars.csv").contains("did you mean `cars`?"));
    assert!(job.refusal("").contains("pass `--input cars=PATH`"));
}

#[test]
fn one_unambiguous_date_settles_the_order_of_day_and_month_for_its_file() {
    let job = Job::geofence(json!({}));
    for [first, second, last] in [["10/10", "11/10", "19/10"], ["10/10", "10/11", "10/19"]] {
        let rows = format!(
            "a,{first}/2025 9:00,121,31,0\na,{second}/2025 9:00,121.4,31.2,0\na,{last}/2025 9:00,121,31,0\n"
        );
        assert_eq!(job.drive(&rows, "").events[0]["time"], "2025-10-11T09:00:00Z");
    }
}

#[test]
fn json_in_which_the_speed_field_never_appears_fails() {
    let mut job = Job::overspeed(json!({"limit": 80}));
    job.source()["format"] = "jsonl".into();
    job.write("cars", json!({"id": "car", "time": START_S, "lon": 1, "lat": 2, "kmh": 90}).to_string());
    assert!(job.refusal("--input cars=cars").contains("no record has a speed"));
}

#[test]
fn two_stray_quotes_do_not_swallow_the_rows_between_them() {
    let job = Job::geofence(json!({}));
    let notes = ["\"open", "", "tyre 17\"", "\"two\nlines\""];
    let rows: String =
        places(&[0, 300, 0, 300]).lines().zip(notes).map(|(row, note)| format!("{row},{note}\n")).collect();
    job.write("cars.csv", format!("id,time,lon,lat,speed,note\n{rows}"));
    let outcome = job.run("--input cars=cars.csv");
    assert_eq!((outcome.events.len(), outcome.count("records", "read")), (4, 4));
}
