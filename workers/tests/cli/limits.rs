//! The limits that the manual states, under the caps on memory and time that every job has.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use ebbway_e2e::{
    api::Api,
    server::{Server, eventually},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::harness::*;

fn numbered(count: usize, item: impl Fn(String) -> Value) -> Value {
    (0..count).map(|number| item(format!("n{number}"))).collect()
}

fn with_spec(field: &str, value: Value) -> Job {
    let mut job = Job::geofence(json!({}));
    job.spec[field] = value;
    job
}

fn query(sql: &str, window: Value) -> Job {
    with_spec("stages", json!([{"name": "q", "query": {"sql": sql, "window": window}}]))
}

fn select(expression: String) -> Job {
    query(&format!("SELECT {expression} AS x FROM cars"), Value::Null)
}

fn nested(levels: usize, inner: &str, open: &str, close: &str) -> String {
    format!("{}{inner}{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn a_topology_runs_at_each_limit_and_is_refused_past_it() {
    type Case = (usize, &'static str, fn(usize) -> Job);
    let cases: [Case; 18] = [
        (256, "256", |n| {
            with_spec("stages", numbered(n, |name| json!({"name": name, "input": "cars", "geofence": {}})))
        }),
        (64, "64", |n| {
            with_spec("sinks", numbered(n, |name| json!({"name": name, "kafka": {"topic": name}})))
        }),
        (1024, "1024", |n| {
            with_spec("fences", numbered(n, |name| json!({"geojson": circle(&name, 0.0, 50.0)})))
        }),
        (1024, "1024", |n| with_spec("partitions", n.into())),
        (63, "63", |n| {
            with_spec("stages", json!([{"name": "n".repeat(n), "input": "cars", "geofence": {}}]))
        }),
        (1024, "1024", |n| {
            let bands = numbered(n, |name| json!({"name": name, "field": "speed", "max": 1}));
            Job::new(&[json!({"threshold": {"bands": bands}})])
        }),
        (100_000, "100000", |n| Job::geofence(json!({"margin": n}))),
        (5_000_000, "5000000", |n| with_spec("fences", json!([{"geojson": circle("wide", 0.0, n as f64)}]))),
        (65_536, "64 KiB", |n| select(format!("'{}'", "x".repeat(n - "SELECT '' AS x FROM cars".len())))),
        (64, "64", |n| select(nested(n, "speed", "(", ")"))),
        (64, "64", |n| select(nested(n, "speed", "abs(", ")"))),
        (500, "500", |n| select(nested(n, "speed", "", "+1"))),
        (4995, "10000", |n| select(format!("speed IN ({})", nested(n, "30", "", ",1")))),
        (16, "16", |n| {
            let joins = String::from_iter((1..n).map(|table| format!(" JOIN cars t{table} USING (time)")));
            query(&format!("SELECT count(*) FROM cars{joins}"), json!({"size": "1m"}))
        }),
        (1_000_000, "1000000", |n| query("SELECT sum(speed) FROM cars", json!({"rows": n}))),
        (1_000_000, "1000000", |n| {
            query(
                "SELECT id FROM cars GROUP BY id HAVING count(*) = 1",
                json!({"size": format!("{n}s"), "slide": "1s"}),
            )
        }),
        (36_525, "100 years", |n| query("SELECT count(*) FROM cars", json!({"size": format!("{n}d")}))),
        (3600, "3600", |n| query("SELECT id FROM cars", json!({"size": format!("{n}s"), "slide": "1s"}))),
    ];
    for (number, (limit, says, job)) in cases.into_iter().enumerate() {
        println!("case {number}");
        assert!(!job(limit).drive(&places(&[0, 300, 0]), "").events.is_empty());
        let past = job(limit + 1);
        past.write("cars.csv", HEADER);
        let message = past.refusal("--input cars=cars.csv");
        assert!(message.replace(',', "").contains(says), "{message}");
    }
}

#[test]
fn a_topology_has_up_to_64_sources() {
    let job = |count| {
        let mut job = with_spec(
            "stages",
            numbered(count, |name| json!({"name": format!("in-{name}"), "input": name, "geofence": {}})),
        );
        let source = job.source().clone();
        job.spec["sources"] = numbered(count, |name| {
            let mut source = source.clone();
            source["name"] = name.into();
            source
        });
        job.write("cars.csv", [HEADER, &places(&[0])].concat());
        job
    };
    let inputs = |count| String::from_iter((0..count).map(|n| format!("--input n{n}=cars.csv ")));
    assert_eq!(job(64).run(&inputs(64)).events.len(), 64);
    assert!(job(65).refusal(&inputs(65)).contains("1 to 64"));
}

#[test]
fn a_file_that_is_too_large_too_deep_or_multiplies_itself_is_refused() {
    let job = Job::geofence(json!({}));
    job.write_topology();
    let aliases = String::from_iter((1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)));
    let padded = |size: usize| {
        format!("{}\n#{}", job.read("job.yaml"), " ".repeat(size - job.read("job.yaml").len() - 2))
    };
    let check = |text| {
        job.write("other.yaml", text);
        job.ebbway("check other.yaml").output().unwrap()
    };
    assert!(check(padded(8 << 20)).status.success());
    for (text, says) in [
        (padded((8 << 20) + 1), "8 MiB"),
        (nested(65, "", "[", "]"), "deep"),
        (nested(1 << 20, "", "[", "]"), "recursion limit"),
        (format!("a0: &a0 x\n{aliases}"), "repetition limit"),
    ] {
        let output = check(text);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(says), "{message:.500}");
    }
}

#[test]
fn a_key_or_a_line_past_its_limit_costs_only_its_row() {
    let keyed = |length| row(&"k".repeat(length), 0, at(0.0, 0.0), 0.0);
    let padded = |key, length: usize| {
        let row = row(key, 0, at(0.0, 0.0), 0.0);
        format!("{}{}\n", row.trim_end(), " ".repeat(length - row.len()))
    };
    let rows =
        [keyed(1024), keyed(1025), padded("long", 1 << 20), padded("longer", 200 << 20), keyed(1)].concat();
    let outcome = Job::geofence(json!({})).run_with("--input cars=-", format!("{HEADER}{rows}").as_bytes());
    assert_eq!(outcome.events.len(), 3);
    assert_eq!(Value::from_iter(outcome.rejected.iter().map(|row| row["line"].clone())), json!([3, 5]));
}

#[test]
fn a_quoted_cell_past_its_limit_costs_only_its_row() {
    let quoted = |key, length: usize| format!("{key},{START_S},121.4,31.2,\"{}5\"\n", " ".repeat(length - 3));
    let rows = [quoted("long", 64 << 10), quoted("longer", (64 << 10) + 1), quoted("short", 3)].concat();
    let outcome = Job::geofence(json!({})).drive(&rows, "");
    assert_eq!(outcome.details("fence.enter", &["key"]), json!([["long"], ["short"]]));
    assert!(outcome.rejected[0]["reason"].as_str().unwrap().contains("not closed"));
}

#[test]
fn inputs_are_many_in_time_order_and_256_in_arrival_order() {
    let job = Job::geofence(json!({}));
    (0..5000).for_each(|n| {
        job.write(&n.to_string(), format!("{HEADER}{}", row(&format!("car{n}"), n, at(0.0, 0.0), 0.0)))
    });
    let inputs = |count, order| String::from_iter((0..count).map(|n| format!("--input=cars={n} "))) + order;
    assert_eq!(job.run(&inputs(5000, "--order time")).events.len(), 5000);
    assert_eq!(job.run(&inputs(256, "--order arrival")).events.len(), 256);
    assert!(job.refusal(&inputs(257, "--order arrival")).contains("256"));
    // A run of 65,535 takes too long for a test. These are all one file, to fit on a command line.
    assert!(job.refusal(&"--input=cars=0 ".repeat(65_536)).contains("is 65535"));
}

#[test]
fn rows_far_ahead_of_the_clock_are_late_past_65_536_panes_or_rows() {
    // The others keep reporting, or the clock would follow the one that is ahead.
    let fix = |key: &str, second| row(key, second, at(0.0, 0.0), 0.0);
    let mut rows = String::from_iter((0..20).map(|n| fix(&format!("car{n}"), 0)));
    for n in 0..65_537 {
        rows += &fix("ahead", 86_400 + n);
        rows.extend((n % 100 == 0).then(|| fix("car0", 0)));
    }
    for sql in ["SELECT id FROM cars GROUP BY id HAVING count(*) = 1", "SELECT id FROM cars"] {
        let mut job = query(sql, json!({"size": "1s"}));
        job.source().as_object_mut().unwrap().remove("position");
        let outcome = job.drive(&rows, "--order arrival");
        assert_eq!(outcome.events.iter().filter(|event| event["row"]["id"] == "ahead").count(), 65_536);
        assert_eq!(outcome.stats["late"], json!({"q": 1}));
    }
}

#[test]
fn a_window_of_too_many_rows_gives_an_overflow_and_too_long_a_text_null() {
    let pairs =
        query("SELECT a.id, b.id AS other FROM cars a JOIN cars b USING (speed)", json!({"size": "1h"}));
    let fleet = |count| String::from_iter((0..count).map(|n| row(&format!("car{n}"), 0, at(0.0, 0.0), 0.0)));
    assert_eq!(pairs.drive(&fleet(100), "").events.len(), 10_000);
    assert_eq!(pairs.drive(&fleet(20_000), "").details("overflow", &["stage"]), json!([["q"]]));

    let doubled = |times| select(format!("length({})", nested(times, "'x'", "replace(", ", 'x', 'xx')")));
    for (times, length) in [(20, json!(1 << 20)), (40, Value::Null)] {
        assert_eq!(doubled(times).drive(&places(&[0]), "").events[0]["row"]["x"], length);
    }
}

/// A run with the API, which may at first open fewer files than it has to serve streams.
fn serve(job: &Job, input: &str) -> Result<(Server, Api)> {
    job.write_topology();
    let capped = job.ebbway(&format!("run job.yaml --input cars={input} --api 127.0.0.1:0"));
    let mut command = Command::new(capped.get_program());
    command.arg("--nofile=512:").args(capped.get_args());
    let run = Server::start(command.current_dir(job.path("")).env("TMPDIR", job.path("")), &job.path("log"))?;
    let api = Api::new(&run.logged_after("console is at ")?, None)?;
    Ok((run, api))
}

fn assert_refused(api: &Api, call: &str, body: &Value, status: u16, says: &str) -> Result<()> {
    let (found, text) = api.attempt(call, body)?;
    assert!(found == status && text.contains(says), "{call:.80}: {found} {text:.500}");
    Ok(())
}

#[test]
fn a_call_enrols_100_000_vehicles_and_a_page_has_10_000() -> Result<()> {
    let job = Job::geofence(json!({}));
    let (_run, api) = serve(&job, "-")?;
    let vehicles = |count| numbered(count, |key| json!({"key": key}));
    assert_refused(&api, "POST vehicles", &vehicles(100_001), 422, "100000")?;
    assert_eq!(api.call("POST vehicles", vehicles(100_000))?["enrolled"], 100_000);
    assert_eq!(api.get("vehicles?limit=10000")?["items"].as_array().unwrap().len(), 10_000);
    assert_eq!(api.all("vehicles?limit=10000")?.len(), 100_000);
    assert_refused(&api, "GET vehicles?limit=10001", &Value::Null, 400, "10000")
}

#[test]
fn a_fence_has_up_to_16_mb() -> Result<()> {
    let job = Job::geofence(json!({}));
    let (_run, api) = serve(&job, "-")?;
    let corners = Vec::from_iter((0..600_000).map(|n| {
        let (north, east) = (f64::from(n) * std::f64::consts::TAU / 600_000.0).sin_cos();
        format!("[{:.7},{:.7}]", 121.4 + east, 31.2 + north)
    }));
    let fence = format!(r#"{{"type":"Polygon","coordinates":[[{}]]}}"#, corners.join(","));
    for (length, status) in [(16_000_000, 204), (16_000_001, 413)] {
        let padded = fence.clone() + &" ".repeat(length - fence.len());
        assert_eq!(api.request("PUT fences/wide")?.body(padded).send()?.status(), status);
    }
    assert!(api.request("GET fences/wide")?.send()?.bytes()?.len() > 14_000_000);
    Ok(())
}

#[test]
fn a_track_has_up_to_500_000_fixes() -> Result<()> {
    let job = Job::geofence(json!({}));
    job.write("cars.csv", [HEADER, &track((0..=500_000).map(|second| (second, 0, 0)))].concat());
    let (run, api) = serve(&job, "cars.csv")?;
    run.await_log("the input has ended")?;
    let path = |fixes, format| {
        let [from, to] = [START_S, START_S + fixes].map(|time| jiff::Timestamp::from_second(time).unwrap());
        format!("GET vehicles/car/track?from={from}&to={to}&format={format}")
    };
    for format in ["json", "geojson", "csv"] {
        let (status, text) = api.attempt(&path(500_000, format), &Value::Null)?;
        assert!(status == 200 && text.matches("2025-10-").count() >= 500_000, "{format}: {text:.500}");
    }
    assert_refused(&api, &path(500_001, "json"), &Value::Null, 422, "500000")
}

#[test]
fn a_stream_has_up_to_1000_clients_and_one_that_leaves_makes_room() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let job = Job::geofence(json!({}));
    let (_run, api) = serve(&job, "-")?;
    let address = api.url.trim_start_matches("http://").trim_end_matches('/');
    let join = || {
        let (mut client, mut status) = (TcpStream::connect(address)?, [0; 12]);
        client.set_read_timeout(Some(Duration::from_secs(120)))?;
        client.write_all(b"GET /api/v1/stream HTTP/1.1\r\nhost: localhost\r\n\r\n")?;
        client.read_exact(&mut status)?;
        anyhow::Ok((&status == b"HTTP/1.1 200").then_some(client))
    };
    let mut clients =
        (0..1000).map(|_| join()?.context("a client is refused")).collect::<Result<Vec<_>>>()?;
    assert_refused(&api, "GET stream", &Value::Null, 429, "1000")?;
    clients.pop();
    eventually("room for a client", join).map(drop)
}
