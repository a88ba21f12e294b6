//! From a sensor, through the agent, Kafka and a worker, to an alarm.

use std::{fs, path::Path, process::Command, sync::LazyLock};

use ebbway_e2e::{distinct, redis::Redis, server::Server};

use crate::harness::*;

const HOURS: i64 = 26;
static FIRST_HOUR: LazyLock<i64> = LazyLock::new(|| jiff::Timestamp::now().as_second() / 3600 - HOURS - 3);

/// Each pump reports twice a minute. One runs hot in the 25th hour.
fn publish(broker: &Mosquitto, hours: std::ops::Range<i64>) -> Result<()> {
    let readings = |half_minute: i64| {
        let value = |pump| if pump == "hot" && half_minute / 120 == 24 { 90 } else { 50 };
        json!(["hot", "cool"].map(
            |pump| json!({"id": pump, "time": *FIRST_HOUR * 3600 + 30 * half_minute, "value": value(pump)})
        ))
    };
    broker.publish("plant", (120 * hours.start..120 * hours.end).map(readings))
}

#[test]
fn a_day_offline_with_resent_batches_and_a_kill_gives_the_right_alarm() -> Result<()> {
    let (broker, redis, link) = (Mosquitto::start()?, Redis::start("")?, KAFKA.link()?);
    let source = json!({"key": "id", "time": {"field": "time"}, "mqtt": {"broker": broker.address, "topics": ["plant"]}});
    let gateway = Gateway::new(source, &[totals("q", json!({"size": "10m", "wait": "1m"}))])?
        .sending_to(&link.address)?;
    let alerts = format!("{}-alerts", gateway.name);
    let sql = "SELECT key, sum(n) AS n, sum(total) / sum(n) AS mean FROM pumps GROUP BY key";
    let spec = json!({
        "partitions": 2,
        "connections": {"kafka": {"brokers": [KAFKA.address]}, "redis": {"url": redis.url()}},
        "sources": [{"name": "pumps", "format": "edge", "kafka": {"topic": gateway.name}}],
        "stages": [
            {"name": "hours", "query": {"sql": sql, "window": {"size": "1h"}}},
            {"name": "heat", "input": "hours", "threshold": {"bands": [{"field": "mean", "max": 85}]}},
        ],
        "sinks": [{"name": "alerts", "kafka": {"topic": alerts}}],
    });
    KAFKA.create_topic(&alerts, 1)?;
    fs::write(gateway.path("cluster.yaml"), topology(&alerts, &spec))?;
    // `cargo test --workspace` builds it.
    let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_ebbway-edge")).with_file_name("ebbway"));
    command.args(["worker", "cluster.yaml", "--listen", "127.0.0.1:0"]).current_dir(gateway.path(""));
    let worker = Server::start(&mut command, &gateway.path("worker.log"))?;
    let events = |count| {
        eventually("events", || {
            Ok(Some(distinct(KAFKA.read(&alerts)?)?).filter(|events| events.len() >= count))
        })
    };

    // Another gateway is online all along, and takes the cluster's time far ahead.
    let mut other = Gateway::new(
        json!({"key": "id", "udp": {"listen": "127.0.0.1:1"}}),
        &[totals("q", json!({"size": "1s"}))],
    )?;
    other.spec["connections"] = json!({"kafka": {"brokers": [KAFKA.address]}});
    other.spec["sinks"] = gateway.spec["sinks"].clone();
    fs::write(
        other.path("now.jsonl"),
        String::from_iter((0..50).map(|n| format!("{}\n", json!({"id": format!("other{n}"), "value": 1})))),
    )?;

    let agent = gateway.start("")?;
    publish(&broker, 0..2)?;
    events(2)?;
    assert!(other.launch("--input readings=now.jsonl")?.server.await_exit()?.success());
    let sent = KAFKA.size(&gateway.name)?;
    link.set(Quality::NoAnswers);
    publish(&broker, 2..4)?;
    eventually("a batch that is never confirmed", || Ok((KAFKA.size(&gateway.name)? > sent).then_some(())))?;
    link.set(Quality::Down);
    publish(&broker, 4..12)?;
    drop(agent);
    publish(&broker, 12..HOURS + 1)?;
    let agent = gateway.start("")?;
    agent.await_metric("backlog_events", "", 2 * 6 * (HOURS as u64 - 2))?;
    link.set(Quality::Up);

    let of_the_pumps = |count| -> Result<Vec<Value>> {
        Ok(events(count)?
            .into_values()
            .filter(|event| !event["key"].as_str().unwrap().contains("other"))
            .collect())
    };
    let found = eventually("all hours", || {
        Ok(Some(of_the_pumps(0)?).filter(|found| found.len() >= 2 * HOURS as usize + 2))
    });
    let (hours, alarms): (Vec<_>, Vec<_>) = found
        .inspect_err(|_| println!("{}", worker.log()))?
        .into_iter()
        .partition(|event| event["stage"] == "hours");
    assert!(hours.iter().all(|hour| hour["row"]["n"] == 120), "{hours:?}");
    let mut alarms = Vec::from_iter(
        alarms.iter().map(|alarm| json!([alarm["time"], alarm["type"], alarm["key"]]).to_string()),
    );
    alarms.sort();
    let alarm = |hour, kind| {
        json!([jiff::Timestamp::from_second(3600 * (*FIRST_HOUR + hour)).unwrap().to_string(), kind, "hot"])
            .to_string()
    };
    assert_eq!(alarms, [alarm(25, "threshold.start"), alarm(26, "threshold.end")]);
    assert!(worker.metric("ebbway_records_total", "duplicate")? > 0.0);
    Ok(())
}
