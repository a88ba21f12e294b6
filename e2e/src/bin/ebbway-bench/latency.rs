//! The time from sending a fix to receiving its alert, under a steady load.
//!
//! Among the fleet's fixes go probes: new vehicles inside a fence, each of which is an entry at once.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ebbway_e2e::{
    kafka::{self, Kafka, TIMEOUT},
    redis::Redis,
    server::output,
};
use rdkafka::{
    Message, Offset,
    consumer::Consumer,
    producer::{BaseRecord, Producer},
};

use crate::{
    Load, bare,
    topic::{PARTITIONS, Run},
};

pub const PROBE: &str = "probe-";
const FIXES_PER_MILLISECOND: usize = 20;
const MILLISECONDS_PER_PROBE: usize = 5;
const SECONDS: usize = 30;
/// Start-up, and the first sight of the vehicles on the road, are left out.
const WARM_UP_PROBES: usize = 8000 / MILLISECONDS_PER_PROBE;

/// Returns when each probe was sent.
fn send(run: &Run, rows: &[&str]) -> Result<Vec<Instant>> {
    let (producer, started, mut sent) = (run.kafka.producer()?, Instant::now(), Vec::new());
    for (millisecond, rows) in rows.chunks(FIXES_PER_MILLISECOND).enumerate() {
        thread::sleep(
            (started + Duration::from_millis(millisecond as u64)).saturating_duration_since(Instant::now()),
        );
        // A row's fourth piece between quotes is its vehicle, and the eighth its time.
        for row in rows {
            kafka::send(
                &producer,
                BaseRecord::to(&run.input)
                    .key(row.split('"').nth(3).unwrap_or_default())
                    .payload(row.as_bytes()),
            )?;
        }
        if millisecond % MILLISECONDS_PER_PROBE == 0 {
            let (key, time) =
                (format!("{PROBE}{}", sent.len()), rows[0].split('"').nth(7).unwrap_or_default());
            let fix = format!(r#"{{"id":"{key}","time":"{time}","lon":117.0,"lat":30.0,"speed":0.0}}"#);
            sent.push(Instant::now());
            kafka::send(&producer, BaseRecord::to(&run.input).key(&*key).payload(fix.as_bytes()))?;
        }
        producer.poll(Duration::ZERO);
        while producer.in_flight_count() > 2000 {
            producer.poll(Duration::from_millis(1));
        }
    }
    producer.flush(TIMEOUT)?;
    Ok(sent)
}

/// Returns when each probe's alert came.
fn receive(run: &Run, probes: usize) -> Result<Vec<Instant>> {
    let (consumer, mut received) = (run.kafka.consumer("probes")?, vec![None; probes]);
    consumer.assign(&run.kafka.all_partitions(&run.name, Offset::Beginning)?)?;
    let mut missing = probes;
    while missing > 0 {
        let message = consumer.poll(TIMEOUT).with_context(|| format!("{missing} alerts did not come"))??;
        if let Some(number) = message.key_view::<str>().transpose()?.and_then(|key| key.strip_prefix(PROBE)) {
            missing -= usize::from(received[number.parse::<usize>()?].replace(Instant::now()).is_none());
        }
    }
    Ok(received.into_iter().flatten().collect())
}

/// The median and the 99th percentile, in milliseconds.
fn measure(run: &Run, rows: &[&str], is_relay: bool) -> Result<[f64; 2]> {
    run.kafka.create_topic(&run.input, PARTITIONS)?;
    let redis = Redis::start("--appendonly yes")?;
    let _process =
        run.start(&mut if is_relay { bare::command(run, "--relay")? } else { run.worker(&redis)? })?;
    let (sent, received) = thread::scope(|scope| {
        let receiving = scope.spawn(|| receive(run, SECONDS * 1000 / MILLISECONDS_PER_PROBE));
        (send(run, rows), receiving.join().expect("the receiver does not panic"))
    });
    let mut delays: Vec<Duration> = sent?
        .into_iter()
        .zip(received?)
        .skip(WARM_UP_PROBES)
        .map(|(sent, received)| received - sent)
        .collect();
    delays.sort();
    Ok([50, 99].map(|percent| delays[delays.len() * percent / 100].as_secs_f64() * 1000.0))
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    let kafka = &Kafka::start()?;
    let text = output(
        load.simulate((SECONDS * 1000 * FIXES_PER_MILLISECOND) as u64, folder)?.arg("--format=jsonl"),
    )?;
    let (rows, names) = (text.lines().collect::<Vec<_>>(), ["A bare relay", "Ebbway"]);
    let mut results = [Vec::new(), Vec::new()];
    // Round 0 only warms the broker up.
    for round in 0..=load.rounds {
        for (index, results) in results.iter_mut().enumerate().take(if round == 0 { 1 } else { 2 }) {
            let run = Run {
                kafka,
                folder,
                topology: "e2e/fences.yaml",
                input: format!("live-{round}-{index}"),
                name: format!("alerts-{round}-{index}"),
            };
            let [median, p99] = measure(&run, &rows, index == 0)?;
            eprintln!("round {round}: {}: median {median:.1} ms, p99 {p99:.1} ms", names[index]);
            results.extend((round > 0).then_some([median, p99]));
        }
    }
    let results = results.map(|mut rounds| {
        rounds.sort_by(|a, b| a[1].total_cmp(&b[1]));
        rounds[rounds.len() / 2]
    });
    println!("\nFrom a fix to its alert, at {} fixes a second.\n", FIXES_PER_MILLISECOND * 1000);
    println!("| | Median | p99 | p99 against the relay |\n|---|--:|--:|--:|");
    for (name, [median, p99]) in names.into_iter().zip(results) {
        println!("| {name} | {median:.1} ms | {p99:.1} ms | {:.2}× |", p99 / results[0][1]);
    }
    Ok(())
}
