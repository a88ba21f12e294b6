//! What a run keeps: its history in SQLite, and its archive.

use ebbway_e2e::{
    api::Api,
    s3::duckdb,
    server::{Server, output},
};
use serde_json::json;

use crate::harness::*;

fn replay(job: &Job, flags: &str) -> Vec<serde_json::Value> {
    job.write_topology();
    json_lines(
        &output(&mut job.ebbway(&format!("replay job.yaml --archive raw --fences fences.geojson {flags}")))
            .unwrap(),
    )
}

#[test]
fn the_history_has_each_fix_and_event_once_however_often_they_are_read() {
    let mut job = Job::fleet("--vehicles 20");
    job.spec["sinks"] = json!([{"name": "history", "history": {}}]);
    let outcome = job.run("--input cars=fleet.csv --history state/history.sqlite");
    job.run("--input cars=fleet.csv --state state");
    job.run("--input cars=fleet.csv --state state");
    let history = rusqlite::Connection::open(job.path("state/history.sqlite")).unwrap();
    let number = |sql: &str| history.query_one(sql, [], |row| row.get::<_, f64>(0)).unwrap();
    assert_eq!(number("SELECT count(*) FROM fixes"), outcome.count("records", "processed") as f64);
    assert_eq!(number("SELECT count(*) FROM events"), outcome.events.len() as f64);
    let trips = outcome.details("trip.end", &["distance"]);
    assert_eq!(
        number("SELECT sum(distance) FROM trips"),
        trips.as_array().unwrap().iter().filter_map(|trip| trip[0].as_f64()).sum::<f64>()
    );
    assert_eq!(
        number(
            "SELECT count(*) FROM vehicles v WHERE time = (SELECT max(time) FROM fixes WHERE key = v.key)"
        ),
        outcome.count("sdo", "created") as f64
    );
}

#[test]
fn duckdb_reads_the_archive_and_a_replay_of_a_period_is_a_run_of_its_records() {
    let mut job = Job::fleet("--vehicles 30 --start 2025-01-06T18:00:00Z");
    let text = job.read("fleet.csv");
    let rows = Vec::from_iter(text.lines().skip(1));
    let (first, second) = rows.split_at(rows.len() / 2);
    job.write(
        "first.csv",
        format!("Export\n{HEADER}{}\nnonsense\n", Vec::from_iter(first.iter().rev().copied()).join("\r\n")),
    );
    job.write(
        "second.csv",
        format!("ID;Time;Lon;Lat;Speed\n{}", second.join("\n").replace(',', ";").replace('.', ",")),
    );
    let inputs = "--input cars=first.csv --input cars=second.csv";
    let whole = job.run(&format!("{inputs} --archive raw"));
    job.run(&format!("{inputs} --archive raw --threads 3"));
    assert_eq!(replay(&job, ""), whole.events);

    let days = duckdb(&job.path("raw"), "SELECT day, count(*), max(speed) FROM 'cars/*/*.parquet' WHERE time::date = day GROUP BY day ORDER BY day").unwrap();
    let expected = duckdb(
        &job.path(""),
        "SELECT time::date AS day, count(*), max(speed) FROM 'fleet.csv' GROUP BY day ORDER BY day",
    )
    .unwrap();
    assert!(days == expected && days.lines().count() == 2, "{days}");
    assert_eq!(
        duckdb(&job.path("raw"), "SELECT record FROM 'cars/*/*.parquet' WHERE time IS NULL").unwrap(),
        "nonsense"
    );

    let (from, to) = ("2025-01-06T23:10:07Z", "2025-01-07T05:30:00Z");
    let within = rows
        .iter()
        .filter(|row| (from..to).contains(&row.split(',').nth(1).unwrap()))
        .map(|row| format!("{row}\n"));
    job.spec["stages"][5] = json!({"name": "pace", "query": {"sql": "SELECT id AS car, max(speed) AS top FROM cars GROUP BY id", "window": {"size": "10m"}}});
    let part = job.drive(&String::from_iter(within), "");
    assert!(part.events.len() > 20);
    assert_eq!(
        by_id(&replay(&job, &format!("--from {from} --to 2025-01-07T13:30:00+08:00"))),
        by_id(&part.events)
    );
}

#[test]
fn a_replay_says_what_keeps_it_from_the_archive() {
    let mut job = Job::geofence(json!({}));
    job.drive(&places(&[0, 500]), "--archive raw");
    let refusal = |job: &Job, flags: &str| {
        job.write_topology();
        output(&mut job.ebbway(&format!("replay job.yaml --fences fences.geojson {flags}")))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&job, "").contains("pass `--archive"));
    assert!(refusal(&job, "--archive war").contains("no folder war"));
    assert!(refusal(&job, "--archive raw --to 2020-01-01").contains("no records of source `cars`"));
    job.source()["format"] = "jsonl".into();
    assert!(refusal(&job, "--archive raw").contains("has `cars` as csv"));
    job.write("raw/cars/day=2025-10-09/torn.parquet", "PAR1");
    assert!(refusal(&job, "--archive raw").contains("cannot read cars/day=2025-10-09/torn.parquet"));
}

#[test]
fn an_older_period_moves_no_vehicle_back_and_a_removal_takes_only_the_vehicles_own_rows() -> anyhow::Result<()>
{
    let mut job = Job::geofence(json!({}));
    let query = |name, group| json!({"name": name, "query": {"sql": format!("SELECT {group}, count(*) FROM cars GROUP BY {group}"), "window": {"size": "1h"}}});
    job.spec["stages"] = json!([query("own", "id"), query("by_speed", "speed")]);
    let rows = |second| row("31337", second, at(0.0, 0.0), 5.0) + &row("5", second, at(0.0, 0.0), 9.0);
    job.drive(&rows(86_400), "--history history.sqlite");
    job.write("cars.csv", format!("{HEADER}{}", rows(0)));
    let run = Server::start(
        &mut job.ebbway("run job.yaml --input cars=cars.csv --history history.sqlite --api 127.0.0.1:0"),
        &job.path("log"),
    )?;
    let api = Api::new(&run.logged_after("console is at ")?, None)?;
    run.await_log("the input has ended")?;
    assert_eq!(
        api.get("vehicles/5")?["fix"]["time"],
        jiff::Timestamp::from_second(START_S + 86_400)?.to_string()
    );
    for key in ["5", "31337"] {
        assert!(
            api.attempt(&format!("DELETE vehicles/{key}"), &json!(null))?.1.contains("the run has ended")
        );
    }
    let left = Vec::from_iter(api.all("results?")?.iter().map(|row| row["stage"].clone()));
    assert_eq!(left, ["by_speed"; 4]);
    for name in ["history.sqlite", "history.sqlite-wal"] {
        assert!(!String::from_utf8_lossy(&std::fs::read(job.path(name))?).contains("31337"));
    }
    Ok(())
}

#[test]
fn wrong_clocks_make_few_files_and_what_was_mangled_stays_rejected() {
    let job = Job::geofence(json!({}));
    let rows =
        String::from_iter((0..300).map(|day| row(&format!("car-{day}"), -86_400 * day, at(0.0, 0.0), 0.0)));
    job.write(
        "cars.csv",
        [HEADER.as_bytes(), rows.as_bytes(), b"\xff", row("x", 0, at(0.0, 0.0), 0.0).as_bytes()].concat(),
    );
    let outcome = job.run("--input cars=cars.csv --archive raw");
    assert_eq!(replay(&job, "--from 2020-01-01"), outcome.events);
    assert_eq!(
        duckdb(
            &job.path("raw"),
            "SELECT count(DISTINCT filename), count(day), count(*) FROM 'cars/*/*.parquet'"
        )
        .unwrap(),
        "1,0,301"
    );
}

#[test]
fn a_run_that_is_stopped_shortens_no_file_of_the_archive() {
    let job = Job::geofence(json!({}));
    let whole = job.drive(&places(&[0, 500].repeat(40_000)), "--archive raw");
    // Its events fill the pipe, so it cannot end before the signal.
    let mut run = job.spawn("--input cars=cars.csv --archive raw");
    std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    output(std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", run.id())])).unwrap();
    assert_eq!(run.wait_with_output().unwrap().status.code(), Some(130));
    assert_eq!(replay(&job, "").len(), whole.events.len());
}
