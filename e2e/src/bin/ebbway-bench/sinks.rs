//! The fence workload on a worker, with one sink at a time.

use std::{collections::HashMap, fs, path::Path, time::Instant};

use anyhow::{Result, ensure};
use axum::http::StatusCode;
use ebbway_e2e::{
    kafka::Kafka,
    measure::Usage,
    receiver::Receiver,
    redis::Redis,
    server::{free_port, output},
};
use serde_json::{Value, json};

use crate::{
    Load, ebbway,
    report::{self, Digest},
    topic::{Backlogs, Run},
};

#[derive(Clone, Copy)]
enum Sink {
    Kafka,
    Webhook { batch: Option<u16> },
    LiveView,
    Archive,
}

const SINKS: [(&str, Sink); 5] = [
    ("Kafka", Sink::Kafka),
    ("A webhook", Sink::Webhook { batch: None }),
    ("A webhook, in batches of 100", Sink::Webhook { batch: Some(100) }),
    ("The live view", Sink::LiveView),
    ("The archive", Sink::Archive),
];

/// The sum of the vehicles' latest times in the live view, in seconds.
const SUM_OF_TIMES: &str = "
    local sum = 0
    for _, key in ipairs(redis.call('KEYS', '*:live:cars:*')) do
        sum = sum + math.floor(redis.call('HGET', key, 'timeMicros') / 1e6)
    end
    return sum";

/// The same sum, from the input.
fn sum_of_times(load: Load, rows: u64, folder: &Path) -> Result<i64> {
    let text = output(&mut load.fleet(rows, folder)?)?;
    let fixes = text.lines().skip(1).filter_map(|line| {
        let mut fields = line.split(',');
        fields.next().zip(fields.next())
    });
    let latest = HashMap::<_, _>::from_iter(fixes);
    latest.into_values().map(|time| Ok(time.parse::<jiff::Timestamp>()?.as_second())).sum()
}

/// Returns once the sink has everything. Those that take events give their digest.
fn drain(run: &Run, sink: Sink, load: Load, rows: u64) -> Result<(Usage, Option<Digest>)> {
    let Run { kafka, folder, input, name, .. } = run;
    let (redis, port) = (Redis::start("--appendonly yes")?, free_port()?);
    let receiver = Receiver::start(port, |_| StatusCode::OK)?;
    let spec = match sink {
        Sink::Kafka => run.kafka_sink(),
        Sink::Webhook { batch } => {
            json!({"name": "events", "webhook": {"url": format!("http://127.0.0.1:{port}/"), "batch": batch}})
        }
        Sink::LiveView => json!({"name": "live", "liveView": {}}),
        Sink::Archive => json!({"name": "raw", "archive": {"location": folder.join(name)}}),
    };
    let (started, mut worker) =
        (Instant::now(), run.start(run.worker_with(&redis, &spec)?.env("no_proxy", "*"))?);
    kafka.await_group(&mut worker, name, input)?;
    // These two read a topic in a group of their own.
    let outbox = format!("{name}.events.outbox");
    match sink {
        Sink::Webhook { .. } => kafka.await_group(&mut worker, &outbox, &outbox)?,
        Sink::Archive => kafka.await_group(&mut worker, &format!("{name}.archive"), input)?,
        Sink::Kafka | Sink::LiveView => {}
    }
    let usage = Usage::so_far(&[worker.id(), redis.server.id()], started)?;
    let events = match sink {
        Sink::Kafka => kafka.read(name)?,
        Sink::Webhook { batch } => {
            let events = |body: &[u8]| match batch {
                Some(_) => serde_json::from_slice(body),
                None => serde_json::from_slice(body).map(|event| vec![event]),
            };
            let posts = receiver.accepted();
            posts.iter().map(|post| events(&post.body)).collect::<Result<Vec<Vec<Value>>, _>>()?.concat()
        }
        Sink::LiveView => {
            let (script, expected) = (folder.join("sum.lua"), sum_of_times(load, rows, folder)?.to_string());
            fs::write(&script, SUM_OF_TIMES)?;
            let found = redis.cli(&format!("--eval {}", script.display()))?;
            ensure!(found == expected, "the live view's times add up to {found}, not {expected}");
            return Ok((usage, None));
        }
        Sink::Archive => {
            let replay = ["replay", "topology.yaml", "--fences=fences.geojson", "--stats=stats.json"];
            output(ebbway(folder)?.args(replay))?;
            let records = report::stats(folder)?["records"].take();
            ensure!(records["read"] == rows && records["processed"] == rows, "the archive has {records}");
            return Ok((usage, None));
        }
    };
    Ok((usage, Some(Digest::of(events.into_iter().map(Ok), report::fence_identity)?)))
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    let (load, kafka) = (Load { rows: load.rows / 20, ..load }, Kafka::start()?);
    let mut backlogs =
        Backlogs::fill(&kafka, folder, "e2e/fences.yaml", load, |rows| load.simulate(rows, folder))?;
    let (usages, events) =
        report::take_turns(load, &SINKS, |&sink, rows| drain(&backlogs.run(rows), sink, load, rows))?;
    let [small, large] = load.sizes();
    println!("\nA worker and its Redis, with one sink. {large} fixes give {} events.\n", events.unwrap_or(0));
    println!(
        "| | CPU time for {small} | For {large} | Peak RSS for {small} | For {large} |\n|---|--:|--:|--:|--:|"
    );
    for ((name, _), [small, large]) in SINKS.iter().zip(usages) {
        println!(
            "| {name} | {:.2} s | {:.2} s | {:.0} MiB | {:.0} MiB |",
            small.cpu_s, large.cpu_s, small.peak_mib, large.peak_mib
        );
    }
    Ok(())
}
