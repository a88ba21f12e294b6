//! Continuous SQL over the readings of machines.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::{kafka::Kafka, measure::Usage, redis::Redis, repository};
use serde_json::{Value, json};

use crate::{
    Load, TUNED_JAVA, ebbway, files, peer,
    report::{self, Digest},
    topic::Backlogs,
};

const MACHINES: u64 = 1000;
const READINGS_PER_SECOND: u64 = 100_000;
const START_MS: u64 = 1_736_143_200_000;
/// The long input spans this, whatever its size.
const LONG_SPAN_S: u64 = 8000;
const AGGREGATES: &str =
    "count(*) AS n, avg(value) AS mean, min(value) AS low, max(value) AS high FROM readings";

enum Contender {
    Flink(&'static [&'static str]),
    Ebbway(&'static str),
    Edge,
    Query(Value),
}

pub fn simulate(load: Load, rows: u64, rate: u64, folder: &Path) -> Result<Command> {
    let mut command = ebbway(folder)?;
    command.args(
        format!("simulate --machines {MACHINES} --readings {rate} --seed {} --rows {rows}", load.seed)
            .split(' '),
    );
    Ok(command)
}

fn write_input(load: Load, rows: u64, rate: u64, folder: &Path) -> Result<()> {
    files::write_input(&mut simulate(load, rows, rate, folder)?, rows, folder)
}

/// The mean is compared as the sum that it stands for, in which sides cannot differ by rounding.
fn identity(event: &Value) -> Result<Value> {
    let row = &event["row"];
    let sum = row["mean"]
        .as_f64()
        .zip(row["n"].as_f64())
        .map(|(mean, n)| (mean * n * 100.0).round())
        .context("a row has no mean")?;
    Ok(json!([event["time"], row["id"], row["n"], row["low"], row["high"], sum]))
}

fn run(contender: &Contender, rows: u64, folder: &Path) -> Result<Command> {
    let mut text = fs::read_to_string(repository("e2e/windows.yaml"))?;
    let mut command = match contender {
        Contender::Flink(java_options) => peer("WindowJob", java_options, folder)?,
        Contender::Edge => Command::new(crate::edge::program(folder)?),
        _ => ebbway(folder)?,
    };
    if let Contender::Query(query) = contender {
        text.replace_range(
            text.find("query: ").context("the topology has no query")?..,
            &format!("query: {query}"),
        );
    }
    fs::write(folder.join("topology.yaml"), text)?;
    let input = format!("--input=readings={rows}.csv");
    match contender {
        Contender::Flink(_) => command.arg(folder.join(format!("{rows}.csv"))),
        Contender::Ebbway(order) => command.args(["run", "topology.yaml", &input, "--order", order]),
        Contender::Edge => command.args(["run", "topology.yaml", &input]).current_dir(folder),
        Contender::Query(_) => command.args(["run", "topology.yaml", &input, "--order=arrival"]),
    };
    Ok(command)
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    load.sizes().into_iter().try_for_each(|rows| write_input(load, rows, READINGS_PER_SECOND, folder))?;
    let events = folder.join("events.jsonl");
    let contenders = [
        ("Flink SQL", Contender::Flink(TUNED_JAVA)),
        ("Flink SQL, JVM defaults", Contender::Flink(&[])),
        ("Ebbway, `--order arrival`", Contender::Ebbway("arrival")),
        ("Ebbway, `--order time`", Contender::Ebbway("time")),
        ("`ebbway-edge`", Contender::Edge),
    ];
    report::compare("A sliding window, from a file", load, &contenders, |contender, rows| {
        Ok((
            Usage::of(&mut run(contender, rows, folder)?, &events)?,
            Some(Digest::of_file(&events, identity)?),
        ))
    })?;

    let (hop, query) = (json!({"size": "30s", "slide": "1s"}), |sql: &str, window| {
        Contender::Query(json!({"sql": sql, "window": window}))
    });
    let join = "SELECT t.id, t.value AS heat, p.value AS pressure FROM readings t JOIN readings p USING (id, time) \
                WHERE t.kind = 'temperature' AND p.kind = 'pressure' AND t.value > 20 * p.value";
    let queries = [
        ("That window", Contender::Ebbway("arrival")),
        (
            "The same by kind, merged across partitions",
            query(&format!("SELECT kind, {AGGREGATES} GROUP BY kind"), hop),
        ),
        (
            "A filter",
            query("SELECT id, value FROM readings WHERE kind = 'temperature' AND value > 85", Value::Null),
        ),
        ("A join", query(join, json!({"size": "1s"}))),
        (
            "A row window for each key",
            query(&format!("SELECT {AGGREGATES}"), json!({"rows": 3000, "everyRows": 100, "perKey": true})),
        ),
        (
            "One row window of all keys",
            query(&format!("SELECT {AGGREGATES}"), json!({"rows": 3000, "everyRows": 100})),
        ),
    ];
    report::compare("Other queries", load, &queries, |contender, rows| {
        Ok((Usage::of(&mut run(contender, rows, folder)?, &events)?, None))
    })
}

/// With `--state` no windows are evaluated past the end, so both sizes give the same number of rows.
pub fn compare_sizes(load: Load, folder: &Path) -> Result<()> {
    write_input(load, load.rows, load.rows / LONG_SPAN_S, folder)?;
    let (mut runs, mut results) = ([Vec::new(), Vec::new()], None);
    for _ in 0..load.rounds {
        for (size, runs) in ["30s", "1h"].into_iter().zip(&mut runs) {
            let query = json!({"sql": format!("SELECT id, {AGGREGATES} GROUP BY id"), "window": {"size": size, "slide": "1s"}});
            let (mut command, state) =
                (run(&Contender::Query(query), load.rows, folder)?, tempfile::tempdir_in(folder)?);
            runs.push(Usage::quiet(
                command.arg("--stats=stats.json").arg("--state").arg(state.path()),
                &folder.join("run.log"),
            )?);
            let rows = report::stats(folder)?["events"]["row"].as_u64();
            ensure!(
                rows.is_some() && *results.get_or_insert(rows) == rows,
                "the two sizes gave different numbers of rows"
            );
        }
    }
    let [short, long] = runs.map(|runs| Usage::median(&runs));
    println!(
        "\nWindow sizes: {} rows over {LONG_SPAN_S} s; each gave {} results.\n",
        load.rows,
        results.flatten().unwrap_or(0)
    );
    println!("| Size | CPU time | Against the first | Peak RSS |\n|---|--:|--:|--:|");
    for (size, Usage { cpu_s, peak_mib, .. }) in [("30 s", short), ("1 h", long)] {
        println!("| {size} | {cpu_s:.2} s | {:.0}% | {peak_mib:.1} MiB |", 100.0 * cpu_s / short.cpu_s);
    }
    Ok(())
}

pub fn compare_on_a_topic(load: Load, folder: &Path) -> Result<()> {
    let kafka = Kafka::start()?;
    let mut backlogs = Backlogs::fill(&kafka, folder, "e2e/windows.yaml", load, |rows| {
        simulate(load, rows, READINGS_PER_SECOND, folder)
    })?;
    let contenders = [("Flink SQL", Some(TUNED_JAVA)), ("Ebbway, with its Redis", None)];
    report::compare("A sliding window, from a topic", load, &contenders, |java_options, rows| {
        let (run, redis) = (
            backlogs.run(rows),
            java_options.is_none().then(|| Redis::start("--appendonly yes")).transpose()?,
        );
        let mut command = redis.as_ref().map_or_else(
            || peer("WindowJob", java_options.unwrap_or_default(), folder),
            |redis| run.worker(redis),
        )?;
        command.args(
            redis
                .is_none()
                .then_some([&kafka.address, &run.name, &run.input, &run.name])
                .into_iter()
                .flatten(),
        );
        let (usage, events) = run.consume(&mut command, redis.as_ref())?;
        // When the last windows close is a matter of timing.
        let last =
            jiff::Timestamp::from_millisecond((START_MS + rows * 1000 / READINGS_PER_SECOND) as i64 - 8000)?
                .to_string();
        let closed = events.into_iter().filter(|event| event["time"].as_str() < Some(&last));
        Ok((usage, Some(Digest::of(closed.map(Ok), identity)?)))
    })
}
