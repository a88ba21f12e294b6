//! The limits that the manual states, under the caps on memory and time that every job has.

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
    let cases: [Case; 17] = [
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
fn inputs_are_many_in_time_order_and_256_in_arrival_order() {
    let job = Job::geofence(json!({}));
    (0..5000).for_each(|n| {
        job.write(&n.to_string(), format!("{HEADER}{}", row(&format!("car{n}"), n, at(0.0, 0.0), 0.0)))
    });
    let inputs = |count, order| String::from_iter((0..count).map(|n| format!("--input=cars={n} "))) + order;
    assert_eq!(job.run(&inputs(5000, "--order time")).events.len(), 5000);
    assert_eq!(job.run(&inputs(256, "--order arrival")).events.len(), 256);
    assert!(job.refusal(&inputs(257, "--order arrival")).contains("256"));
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
