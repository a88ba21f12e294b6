//! Queries and thresholds across workers. Their events are those of `ebbway run` on the same input.

use std::{
    collections::BTreeMap,
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use ebbway_e2e::server::eventually;
use serde_json::{Value, json};

use crate::{
    faults::{Topic, feed, freeze, kill, roll_back, scale},
    harness::*,
};

fn query(name: &str, sql: &str, window: Value) -> Value {
    json!({"name": name, "query": {"sql": sql, "window": window}})
}

fn plant(stages: Value) -> Result<Site> {
    let mut site = Site::new()?;
    site.spec["sources"] = json!([{"name": "m", "format": "jsonl", "key": "id", "time": {"field": "time"}, "kafka": {"topic": site.name}}]);
    (site.spec["stages"], site.spec["fences"]) = (stages, json!([]));
    Ok(site)
}

/// Each event without its id, which for one with no key has its partition in it, and with its reals rounded.
fn contents<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let describe = |event: &Value| {
        let mut event = event.clone();
        event["id"].take();
        for value in event
            .get_mut("row")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|row| row.values_mut())
            .filter(|value| value.is_f64())
        {
            *value = format!("{:.5}", value.as_f64().unwrap() + 1e-9).into();
        }
        event.to_string()
    };
    let mut all: Vec<_> = events.into_iter().map(describe).collect();
    all.sort();
    all
}

/// Every kind of step: fused, merged by group and as a whole, joined, ordered, chained and moved to another key.
fn every_kind_of_stage() -> Value {
    let heat = "SELECT id, avg(value) AS mean FROM m WHERE kind = 'temperature' GROUP BY id";
    let pairs = "FROM m t JOIN m p USING (id, time) WHERE t.kind = 'temperature' AND p.kind = 'pressure'";
    json!([
        query("each", heat, json!({"size": "200s", "slide": "2s"})),
        query("all", "SELECT count(*) AS n, count(DISTINCT id) AS machines, sum(value) AS total FROM m", json!({"size": "30s", "slide": "10s"})),
        query("kinds", "SELECT kind, id > 'machine-2' AS high, max(value) AS top FROM m GROUP BY 1, 2", json!({"size": "10s"})),
        query("hottest", &format!("{heat} ORDER BY mean DESC LIMIT 2"), json!({"size": "1m"})),
        query("pairs", &format!("SELECT t.id, t.value {pairs} AND p.value < 4.71"), json!({"size": "20s", "slide": "10s"})),
        query("joined", &format!("SELECT t.id, count(*) AS n {pairs} GROUP BY t.id"), json!({"size": "1m"})),
        query("rolled", "SELECT kind, min(top) AS least FROM kinds GROUP BY kind", json!({"size": "1m"})),
        query("rows", "SELECT count(*) AS n, max(time) - min(time) AS span FROM m", json!({"rows": 50, "everyRows": 100, "perKey": true})),
        {"name": "alarms", "input": "kinds", "threshold": {"kindField": "kind", "bands": [{"field": "top", "kind": "temperature", "max": 85}]}},
    ])
}

fn compare_through(topic: Topic, faults: fn(&mut Site) -> Result<Vec<Worker>>) -> Result<()> {
    let mut site = plant(every_kind_of_stage())?;
    let simulated = site.ebbway("simulate --machines 32 --duration 20m --format jsonl")?;
    let mut rows = simulated.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    // Five more minutes of another kind let the windows close, and leave their own open.
    let (last, end) = (rows[rows.len() - 32..].to_vec(), "2025-01-06T06:25:00Z");
    for second in -300..20 {
        rows.extend(
            last.iter().map(
                |row| json!({"id": row["id"], "time": 1_736_144_700 + second, "kind": "end", "value": 0}),
            ),
        );
    }
    fs::write(site.path("m.jsonl"), rows.iter().map(|row| format!("{row}\n")).collect::<String>())?;
    let is_closed = |event: &&Value| event["time"].as_str() < Some(end) && event.get("reason").is_none();
    let local: Vec<Value> = site
        .ebbway("run site.yaml --input m=m.jsonl")?
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    let expected = contents(local.iter().filter(is_closed));
    let stages: BTreeMap<_, _> = local.iter().map(|event| (event["stage"].as_str(), ())).collect();
    assert_eq!(stages.len(), every_kind_of_stage().as_array().unwrap().len());

    let (is_over, name, producer) = (AtomicBool::new(false), site.name.clone(), KAFKA.producer()?);
    let workers = thread::scope(|scope| {
        let feeding = scope.spawn(|| feed(&rows, topic, &name, &producer, &is_over));
        let workers = faults(&mut site);
        is_over.store(true, Relaxed);
        feeding.join().unwrap().and(workers)
    })?;
    site.settle()?;
    let mut found = Vec::new();
    let waited = eventually("the results", || {
        found = contents(site.events(0)?.values().filter(is_closed));
        Ok((found.len() >= expected.len()).then_some(()))
    });
    let odd = |a: &[String], b: &[String]| {
        Vec::from_iter(a.iter().filter(|event| b.binary_search(event).is_err()).take(4).cloned())
    };
    assert!(
        found == expected,
        "unexpected: {:#?}\nmissing: {:#?}",
        odd(&found, &expected),
        odd(&expected, &found)
    );
    for worker in &workers {
        assert_eq!(worker.metric("ebbway_late_rows_total", "")?, 0.0);
    }
    waited
}

#[test]
fn workers_are_killed() -> Result<()> {
    compare_through(Topic::Keyed, kill)
}

#[test]
fn workers_are_killed_while_they_rekey() -> Result<()> {
    compare_through(Topic::Scattered, kill)
}

#[test]
fn one_worker_becomes_three_and_then_two() -> Result<()> {
    compare_through(Topic::Keyed, scale)
}

#[test]
fn redis_rolls_back() -> Result<()> {
    compare_through(Topic::Keyed, roll_back)
}

/// Its partitions have a backlog, and are blocked for many times as long as a quiet one waits.
#[test]
fn a_frozen_worker_is_no_quiet() -> Result<()> {
    compare_through(Topic::Keyed, freeze)
}

fn counts() -> Value {
    let window = json!({"size": "2s", "wait": "2s"});
    json!([
        query("all", "SELECT count(*) AS n FROM m", window.clone()),
        query("each", "SELECT id, count(*) AS n FROM m GROUP BY id", window)
    ])
}

fn reading(id: &str, second: i64) -> Value {
    json!({"id": id, "time": second, "value": 1})
}

/// Waits until a stage has counted `total` rows. Returns the count of each window.
fn counted(site: &Site, stage: &str, total: u64) -> Result<Vec<u64>> {
    eventually(stage, || {
        let mut events =
            Vec::from_iter(site.events(0)?.into_values().filter(|event| event["stage"] == stage));
        events.sort_by_key(|event| event["time"].to_string());
        let counts = Vec::from_iter(events.iter().filter_map(|event| event["row"]["n"].as_u64()));
        Ok((counts.iter().sum::<u64>() >= total).then_some(counts))
    })
}

#[test]
fn windows_close_when_some_partitions_have_no_input_and_when_all_input_stops() -> Result<()> {
    let mut site = plant(counts())?;
    site.add_sink(json!({"name": "live", "liveView": {}}));
    site.add_sink(
        json!({"name": "late", "inputs": ["all.late"], "kafka": {"topic": format!("{}-late", site.name)}}),
    );
    site.send(&Vec::from_iter(
        (0..20).flat_map(|second| ["a", "b"].map(|id| reading(id, START_S + second))),
    ))?;
    // One partition's input stops, and another's goes on.
    site.send(&Vec::from_iter((20..24).map(|second| reading("a", START_S + second))))?;
    let workers = [site.worker()?, site.worker()?];
    assert_eq!(counted(&site, "all", 44)?, [[4; 10].as_slice(), &[2, 2]].concat());
    counted(&site, "each", 44)?;

    for (name, rows) in [("all", r#"[{"n":2}]"#), ("each:b", r#"[{"id":"b","n":2}]"#)] {
        let read = |field| site.redis.cli(&format!("hget ebbway.{}:live:{name} {field}", site.name));
        eventually("the live view", || {
            Ok((read("rows")? == rows && read("time")?.as_str() >= "2025-10-09T09:00:20Z").then_some(()))
        })?;
    }
    site.send(&[reading("b", START_S + 3)])?;
    let late = eventually("the late row", || Ok(KAFKA.read(&format!("{}-late", site.name))?.pop()))?;
    assert_eq!(
        (&late["type"], &late["text"]),
        (&json!("late"), &json!(reading("b", START_S + 3).to_string()))
    );
    eventually("its count", || {
        let counts = workers.iter().map(|worker| worker.metric("ebbway_late_rows_total", "all"));
        Ok((counts.sum::<Result<f64>>()? > 0.0).then_some(()))
    })
}

#[test]
fn devices_with_wrong_clocks_neither_close_windows_nor_hold_them_open() -> Result<()> {
    let site = plant(counts())?;
    let _worker = site.worker()?;
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() as i64;
    for second in (now / 2 * 2 + 2..).take(8) {
        thread::sleep(Duration::from_secs(second as u64).saturating_sub(SystemTime::UNIX_EPOCH.elapsed()?));
        site.send(&[
            reading("fast", second + 28_800),
            reading("slow", second - 28_800),
            reading("a", second),
            reading("b", second),
        ])?;
    }
    let is_now = |event: &&Value| {
        event["stage"] == "all"
            && event["time"].as_str() > Some(&jiff::Timestamp::from_second(now).unwrap().to_string())
    };
    let found = eventually("the windows", || {
        let counts =
            Vec::from_iter(site.events(0)?.values().filter(is_now).map(|event| event["row"]["n"].clone()));
        Ok((counts.len() >= 4).then_some(counts))
    })?;
    assert_eq!(found, [4; 4]);
    Ok(())
}

#[test]
fn rows_with_no_key_meet_in_one_order_and_bad_ones_are_counted() -> Result<()> {
    let mut site = plant(json!([
        query("rows", "SELECT count(*) AS n FROM m", json!({"rows": 10, "everyRows": 10})),
        query("bad", "SELECT count(*) AS n FROM m.rejected", json!({"size": "1s"})),
        {"name": "quiet", "input": "m", "threshold": {"silence": "3s"}},
    ]))?;
    site.spec["sources"][0]["key"].take();
    site.add_sink(json!({"name": "live", "liveView": {}}));
    let (now, _worker) = (SystemTime::UNIX_EPOCH.elapsed()?.as_secs(), site.worker()?);
    let row = |number: u32| json!({"id": number.to_string(), "time": if number < 3 { json!("soon") } else { json!(now) }});
    site.send(&Vec::from_iter((0..33).map(row)))?;
    assert_eq!(counted(&site, "rows", 30)?, [10; 3]);
    assert_eq!(counted(&site, "bad", 3)?.iter().sum::<u64>(), 3);
    let state = || site.redis.cli(&format!("hget ebbway.{}:live:quiet.all stage:quiet", site.name));
    eventually("the silence", || Ok(state()?.contains(r#""silentSince":"2"#).then_some(())))?;
    assert_eq!(KAFKA.size(&format!("ebbway.{}.rejected", site.name))?, 3);
    Ok(())
}
