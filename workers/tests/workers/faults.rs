//! Through each fault, the workers' events are those of `ebbway run` on the same input.

use std::{
    collections::BTreeMap,
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use axum::http::StatusCode;
use ebbway_e2e::{
    kafka::{self, TIMEOUT},
    receiver::Receiver,
    server::{eventually, free_port},
};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::harness::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Keyed,
    /// Each record goes to the next partition, so every vehicle is spread over all of them.
    Scattered,
}

struct Fleet {
    site: Site,
    rows: Vec<Value>,
    expected: BTreeMap<String, Value>,
}

impl Fleet {
    fn new() -> Result<Self> {
        let mut site = Site::new()?;
        let simulated = site.ebbway(
            "simulate --vehicles 120 --duration 5h --cities 3 --edges 60 --format jsonl --fences cities.json",
        )?;
        site.spec["fences"] =
            json!([{"geojson": serde_json::from_slice::<Value>(&fs::read(site.path("cities.json"))?)?}]);
        site.spec["stages"][0]["geofence"] = json!({"dwell": "20s", "crossings": true});
        let mut rows = simulated.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        // At last all vehicles stand still, so that nothing is left open for the end of the file to close.
        let last: BTreeMap<String, Value> =
            rows.iter().map(|row| (row["id"].to_string(), row.clone())).collect();
        for time in ["2025-01-06T11:00:00Z", "2025-01-06T11:00:05Z"] {
            rows.extend(last.values().map(|row| json!({"id": row["id"], "time": time, "lon": row["lon"], "lat": row["lat"], "speed": 0})));
        }
        fs::write(site.path("cars.jsonl"), rows.iter().map(|row| format!("{row}\n")).collect::<String>())?;
        let events = site.ebbway("run site.yaml --input cars=cars.jsonl")?;
        let expected = distinct(events.lines().map(|line| serde_json::from_str(line).unwrap()))?;
        assert!(expected.len() > 1500);
        Ok(Self { site, rows, expected })
    }

    /// Sends the rows at a steady pace while `faults` runs, and the rest once it has returned the
    /// workers that are left.
    fn drive(
        &mut self,
        topic: Topic,
        faults: impl FnOnce(&mut Site) -> Result<Vec<Worker>>,
    ) -> Result<Vec<Worker>> {
        let (is_over, name, producer) = (AtomicBool::new(false), self.site.name.clone(), KAFKA.producer()?);
        let workers = thread::scope(|scope| {
            let feeding = scope.spawn(|| feed(&self.rows, topic, &name, &producer, &is_over));
            let workers = faults(&mut self.site);
            is_over.store(true, Relaxed);
            feeding.join().unwrap().and(workers)
        })?;
        self.site.settle()?;
        let found = self.site.events(self.expected.len())?;
        let odd: Vec<_> =
            found.iter().filter(|(id, event)| self.expected.get(*id) != Some(event)).take(5).collect();
        assert!(found == self.expected, "unexpected: {odd:?}");
        for worker in &workers {
            // A record that met state which already had it would be one of these.
            for outcome in ["duplicate", "late", "rejected"] {
                assert_eq!(worker.metric("ebbway_records_total", outcome)?, 0.0, "{outcome}");
            }
        }
        assert_eq!(KAFKA.size(&format!("ebbway.{name}.cars.exchange"))? > 0, topic == Topic::Scattered);
        Ok(workers)
    }
}

pub fn feed(
    rows: &[Value],
    topic: Topic,
    name: &str,
    producer: &BaseProducer,
    is_over: &AtomicBool,
) -> Result<()> {
    for (row, number) in rows.iter().zip(0..) {
        let (text, record) = (row.to_string(), BaseRecord::to(name));
        let record = if topic == Topic::Keyed {
            record.key(row["id"].as_str().unwrap())
        } else {
            record.partition(number % PARTITIONS)
        };
        kafka::send(producer, record.payload(text.as_bytes()))?;
        if number % 250 == 0 {
            while producer.in_flight_count() > 2000 {
                producer.poll(Duration::from_millis(1));
            }
            thread::sleep(Duration::from_millis(if is_over.load(Relaxed) { 0 } else { 100 }));
        }
    }
    Ok(producer.flush(TIMEOUT)?)
}

/// Waits until the worker has taken a checkpoint of new work, and then until it has more that is not in one.
fn let_work(worker: &Worker) -> Result<()> {
    let before = worker.metric("ebbway_records_total", "processed")?;
    eventually("progress", || {
        Ok((worker.metric("ebbway_records_total", "processed")? > before).then_some(()))
    })?;
    thread::sleep(Duration::from_millis(600));
    Ok(())
}

pub fn kill(site: &mut Site) -> Result<Vec<Worker>> {
    let (mut first, mut second) = (site.worker()?, site.worker()?);
    let_work(&first)?;
    first.server.kill();
    let third = site.worker()?;
    let_work(&third)?;
    second.server.kill();
    Ok(vec![third])
}

pub fn scale(site: &mut Site) -> Result<Vec<Worker>> {
    let first = site.worker()?;
    let_work(&first)?;
    let (second, third) = (site.worker()?, site.worker()?);
    let_work(&third)?;
    let log = first.stop()?;
    assert!(!log.contains("no checkpoint") && !log.contains("going back"));
    let_work(&second)?;
    Ok(vec![second, third])
}

pub fn freeze(site: &mut Site) -> Result<Vec<Worker>> {
    let (frozen, other) = (site.worker()?, site.worker()?);
    let_work(&frozen)?;
    frozen.server.signal("STOP")?;
    let of_the_source = format!("partition={}/", site.name);
    let takeovers = |worker: &Worker| {
        worker
            .server
            .log()
            .lines()
            .filter(|line| line.contains("taken over") && line.contains(&of_the_source))
            .count()
    };
    eventually("a takeover", || Ok((takeovers(&other) >= PARTITIONS as usize).then_some(())))?;
    let_work(&other)?;
    let before = takeovers(&frozen);
    frozen.server.signal("CONT")?;
    eventually("its return", || Ok((takeovers(&frozen) > before).then_some(())))?;
    let_work(&frozen)?;
    Ok(vec![frozen, other])
}

pub fn roll_back(site: &mut Site) -> Result<Vec<Worker>> {
    let workers = vec![site.worker()?, site.worker()?];
    workers.iter().try_for_each(let_work)?;
    site.redis.cli("save")?;
    workers.iter().try_for_each(let_work)?;
    workers.iter().try_for_each(let_work)?;
    site.redis.roll_back()?;
    workers.iter().try_for_each(|worker| worker.await_log("going back to its checkpoint"))?;
    workers.iter().try_for_each(let_work)?;
    Ok(workers)
}

macro_rules! on_both_topics {
    ($($name:ident: $faults:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn on_a_keyed_topic() -> Result<()> {
                Fleet::new()?.drive(Topic::Keyed, $faults).map(drop)
            }

            #[test]
            fn on_a_topic_that_must_be_rekeyed() -> Result<()> {
                Fleet::new()?.drive(Topic::Scattered, $faults).map(drop)
            }
        }
    )*};
}

on_both_topics! {
    workers_are_killed: kill,
    one_worker_becomes_three_and_then_two: scale,
    a_frozen_worker_wakes_up: freeze,
    redis_rolls_back: roll_back,
}

#[test]
fn scaling_repeats_no_event() -> Result<()> {
    let mut fleet = Fleet::new()?;
    fleet.drive(Topic::Keyed, scale)?;
    assert_eq!(KAFKA.size(&format!("{}-alerts", fleet.site.name))?, fleet.expected.len() as i64);
    Ok(())
}

#[test]
fn a_backlog_that_must_be_rekeyed_is_merged_in_order() -> Result<()> {
    let mut fleet = Fleet::new()?;
    feed(
        &std::mem::take(&mut fleet.rows),
        Topic::Scattered,
        &fleet.site.name,
        &fleet.site.producer,
        &AtomicBool::new(true),
    )?;
    fleet.drive(Topic::Scattered, |site| Ok(vec![site.worker()?, site.worker()?])).map(drop)
}

#[test]
fn a_webhook_that_is_down_for_a_minute_gets_everything_and_holds_nothing_up() -> Result<()> {
    let (mut fleet, port, is_well) = (Fleet::new()?, free_port()?, Arc::new(AtomicBool::new(false)));
    fleet.site.add_sink(
        json!({"name": "hook", "webhook": {"url": format!("http://127.0.0.1:{port}/events"), "batch": 50}}),
    );
    let _workers = fleet.drive(Topic::Keyed, |site| Ok(vec![site.worker()?, site.worker()?]))?;

    // Half a minute with nobody listening, and half a minute of errors.
    thread::sleep(Duration::from_secs(30));
    let answers = is_well.clone();
    let receiver = Receiver::start(port, move |_| {
        if answers.load(Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    })?;
    thread::sleep(Duration::from_secs(30));
    is_well.store(true, Relaxed);
    let delivered = eventually("the deliveries", || {
        let events = receiver
            .accepted()
            .into_iter()
            .flat_map(|post| serde_json::from_slice::<Vec<Value>>(&post.body).unwrap());
        Ok(Some(distinct(events)?).filter(|events| events.len() >= fleet.expected.len()))
    })?;
    assert!(delivered == fleet.expected);
    Ok(())
}
