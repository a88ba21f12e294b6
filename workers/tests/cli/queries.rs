//! Queries and thresholds, as far as files, pipes and runs come into it. `crates/tables` tests what they compute.

use std::{
    io::{BufRead, BufReader, Write},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::harness::*;

/// One keyed source, `m`, and one query, `q`.
fn job(format: &str, sql: &str, window: Value) -> Job {
    let mut job = Job::new(&[]);
    job.spec["sources"] = json!([{"name": "m", "format": format, "key": "id", "time": {"field": "time"}}]);
    job.spec["stages"] = json!([{"name": "q", "query": {"sql": sql, "window": window}}]);
    job
}

fn rows(job: &Job, text: &str) -> Vec<Value> {
    job.write("m.txt", text);
    job.run("--input m=m.txt").events.iter().map(|event| event["row"].clone()).collect()
}

fn example(name: &str, simulation: &str) -> Job {
    let mut job = Job::new(&[]);
    let text = std::fs::read_to_string(repository("examples").join(name)).unwrap();
    job.spec = json!(ebbway_crds::Manifest::parse(&text).unwrap().topology);
    job.spec["sdoPolicy"] = "test".into();
    assert!(job.ebbway(&format!("simulate --output all.csv {simulation}")).status().unwrap().success());
    job
}

fn of<'a>(events: &'a [Value], stage: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["stage"] == stage)
}

#[test]
fn a_file_as_people_save_it_gives_the_rows_of_a_clean_one() {
    let job = job(
        "csv",
        "SELECT id AS id, sum(flow_rate) AS total, count(flow_rate) AS n FROM m GROUP BY id",
        json!({"size": "1m"}),
    );
    for text in [
        "id,time,flow_rate\n007,2025-01-06T06:00:00Z,1200.5\n007,2025-01-06T06:00:01Z,\n007,2025-01-06T06:00:02Z,2\n",
        "Export\nTime;12:00\n\nFlow Rate;ID;TIME\r\n1.200,5;007;06.01.2025 06:00\r\n#N/A;007;06.01.2025 06:00\r\n;;\r\n 2 ;007;06.01.2025 06:00",
    ] {
        assert_eq!(rows(&job, text), [json!({"id": "007", "total": 1202.5, "n": 2})], "{text}");
    }
}

#[test]
fn columns_keep_their_types() {
    let mut job = job("csv", "SELECT * FROM m WHERE id = 12", Value::Null);
    job.source()["textColumns"] = json!(["zip"]);
    let found = rows(&job, "id,time,Zip,n,x,note\n12,5,00501,3,3.0,none\n012,5,1,1,1,a\n");
    assert_eq!(found, [json!({"id": "12", "time": 5, "Zip": "00501", "n": 3, "x": 3.0, "note": "none"})]);
}

#[test]
fn json_fields_may_be_nested_rare_or_numbers_in_quotes() {
    let job =
        job("jsonl", "SELECT pos.x, code, rare, tags FROM m WHERE heat > 100 AND code = '7'", Value::Null);
    let usual = "{\"id\":1,\"time\":1,\"heat\":\"90\",\"code\":\"7\",\"pos\":{\"x\":1}}\n".repeat(9000);
    let found = rows(
        &job,
        &format!(
            "{usual}{}",
            json!({"id": 1, "time": 2, "heat": "101", "code": "7", "pos": {"x": 2.5}, "rare": true, "tags": [1]})
        ),
    );
    assert_eq!(found, [json!({"pos.x": 2.5, "code": "7", "rare": 1, "tags": "[1]"})]);
}

#[test]
fn an_unknown_column_is_named_in_its_place_before_any_output() {
    for (format, text) in
        [("csv", "id,time,voltage\na,1,2\n"), ("jsonl", "{\"id\":1,\"time\":1,\"voltage\":2}\n")]
    {
        let job = job(format, "SELECT id\nFROM m WHERE voltag > 1", Value::Null);
        job.write("m.txt", text);
        for input in ["m.txt", "-"] {
            let output = job.attempt(&format!("--input m={input}"), text.as_bytes());
            let message = String::from_utf8(output.stderr).unwrap();
            let says = ["at 2:14: no column `voltag`", "FROM m WHERE voltag > 1", "did you mean `voltage`?"];
            assert!(
                output.status.code() == Some(1)
                    && output.stdout.is_empty()
                    && says.iter().all(|part| message.contains(part)),
                "{message}"
            );
        }
    }
}

#[test]
fn the_machines_example_is_the_same_in_any_order_on_any_threads_and_in_halves() {
    let mut job = example("machines.yaml", "--machines 12 --duration 20m");
    let whole = job.run("--input readings=all.csv --threads 1").events;
    for stage in ["alarms", "vibration", "vibration_by_minute", "wear", "hottest", "hot_and_dry"] {
        assert!(of(&whole, stage).count() > 1, "{stage}");
        assert!(
            of(&whole, stage)
                .filter(|event| event["type"] == "row")
                .is_sorted_by_key(|event| event["time"].as_str()),
            "{stage}"
        );
    }
    job.policy = json!({"maxObjects": 1});
    let (text, whole) = (job.read("all.csv"), by_id(&whole));
    assert!(by_id(&job.run("--input readings=all.csv --order arrival --threads 3").events) == whole);

    // The cut is between two rows of one time.
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    job.write("1.csv", lines[..20_000].concat());
    job.write("2.csv", [lines[0], &lines[20_000..].concat()].concat());
    let halves =
        ["1", "2"].map(|half| job.run(&format!("--input readings={half}.csv --state state")).events).concat();
    let is_shared =
        |event: &&Value| event["type"] == "row" && event["time"].as_str() < Some("2025-01-06T06:19");
    assert!(by_id(&halves).iter().filter(is_shared).eq(whole.iter().filter(is_shared)));
}

#[test]
fn the_statistics_example_accounts_for_every_record() {
    let job = example("statistics.yaml", "--vehicles 200 --duration 2h");
    let text = job.read("all.csv");
    let spoil = |(number, line): (usize, &str)| match number % 1000 {
        1 => line.replace("2025", "year"),
        2 => line.replace(",11", ",1"),
        _ => line.into(),
    };
    job.write("all.csv", text.split_inclusive('\n').enumerate().map(spoil).collect::<String>());
    let outcome = job.run("--input cars=all.csv");
    let sum = |stage, column: &str| {
        of(&outcome.events, stage).map(|event| event["row"][column].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(sum("totals", "fixes"), outcome.count("records", "processed"));
    assert!(
        sum("bad_records", "records") == outcome.count("records", "rejected")
            && outcome.stats["cleaning"]["rejected"]["impossibleJump"].is_u64()
    );
    assert!(sum("active", "reporting") > sum("active", "moving") && sum("worst_drivers", "episodes") > 0);
}

#[test]
fn a_provisional_fix_keeps_its_columns_until_it_counts() {
    let mut job = Job::new(&[]);
    job.spec["stages"] = json!([{"name": "q", "query": {"sql": "SELECT id, speed FROM cars"}}]);
    let first =
        job.drive(&track([(0, 0, 1), (10, 0, 2), (9000, 0, 3)]), "--order arrival --state state").events;
    let second = job.drive(&track([(9010, 0, 4)]), "--order arrival --state state").events;
    let speeds = |events: &[Value]| Vec::from_iter(events.iter().map(|event| event["row"]["speed"].clone()));
    assert_eq!((speeds(&first), speeds(&second)), (vec![json!(1), json!(2)], vec![json!(3), json!(4)]));
}

#[test]
fn only_a_query_that_has_changed_loses_its_open_windows_and_the_run_says_so() {
    for (sql, wait, count) in
        [("select COUNT(*) as n\nfrom M;", "9s", 3), ("SELECT count(id) AS n FROM m", "5s", 1)]
    {
        let mut job = job("csv", "SELECT count(*) AS n FROM m", json!({"size": "10s"}));
        job.run_with("--input m=- --order time --state state", b"id,time\na,1\nb,2\n");
        job.spec["stages"][0]["query"] = json!({"sql": sql, "window": {"size": "10s", "wait": wait}});
        let output = job.attempt("--input m=- --order time --state state", b"id,time\na,3\na,50\n");
        assert_eq!(json_lines(str::from_utf8(&output.stdout).unwrap())[0]["row"]["n"], count);
        assert_eq!(
            String::from_utf8(output.stderr).unwrap().contains("its open windows are dropped"),
            count == 1
        );
    }
}

#[test]
fn windows_close_when_standard_input_goes_quiet() {
    let job = job("csv", "SELECT count(*) AS n FROM m", json!({"size": "1s", "wait": "100ms"}));
    let mut child = job.spawn("--input m=-");
    let mut input = child.stdin.take().unwrap();
    write!(input, "id,time\na,{START_S}\nb,{START_S}\n").unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(json_lines(&line)[0]["row"]["n"], 2);
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_slow_reader_of_the_results_is_no_quiet() {
    let job =
        job("csv", "SELECT id, count(*) AS n FROM m GROUP BY id", json!({"size": "10ms", "wait": "0s"}));
    let text: String =
        (0..30_000).map(|row| format!("k{},{}\n", row % 5, START_S * 1000 + row / 10 * 10)).collect();
    let mut child = job.spawn("--input m=-");
    let mut input = child.stdin.take().unwrap();
    let writer = thread::spawn(move || input.write_all(format!("id,time\n{text}").as_bytes()));
    thread::sleep(Duration::from_secs(2));
    let events = json_lines(str::from_utf8(&child.wait_with_output().unwrap().stdout).unwrap());
    assert!(
        writer.join().unwrap().is_ok()
            && events.len() == 15_000
            && events.iter().all(|event| event["row"]["n"] == 2)
    );
}

#[test]
fn a_stage_of_ones_own_runs_in_a_binary_that_was_built_with_it() {
    let mut job = job("csv", "SELECT key, value FROM spikes", Value::Null);
    let stage = json!({"name": "spikes", "input": "m", "custom": {"kind": "spike", "settings": {"field": "v", "deviations": 6}}});
    job.spec["stages"].as_array_mut().unwrap().push(stage);
    let text: String = (0..100)
        .map(|second| format!("a,{second},{}\n", if second == 60 { 50 } else { second % 3 }))
        .collect();
    job.write("m.txt", format!("id,time,v\n{text}"));
    assert!(job.refusal("--input m=m.txt").contains("this binary has no stage of the kind `spike`"));

    // `cargo test` builds the examples too.
    job.program = std::path::Path::new(env!("CARGO_BIN_EXE_ebbway")).with_file_name("examples/spike");
    job.policy = json!({"maxObjects": 1});
    let events = job.run("--input m=m.txt").events;
    assert_eq!(
        (&events[0]["type"], &events[1]["row"], events.len()),
        (&json!("spike"), &json!({"key": "a", "value": 50}), 2)
    );
    job.spec["stages"][1]["custom"]["settings"]["deviations"] = "six".into();
    assert!(job.refusal("--input m=m.txt").contains("settings.deviations"));
}
