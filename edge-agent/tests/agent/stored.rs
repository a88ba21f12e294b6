//! What earlier versions stored opens whole. A sample has a checkpoint with open windows, readings after it, and unsent events.

use std::{fs, ops::Range};

use ebbway_e2e::samples;

use crate::harness::*;

const READINGS: [Range<i64>; 3] = [0..300, 300..600, 600..1200];
const OFFLINE: &str = "127.0.0.1:1";

/// Its events have the topic `stored` in the spool.
fn gateway(broker: &Mosquitto, kafka: &str) -> Result<Gateway> {
    let alarms =
        json!({"name": "t", "input": "readings", "threshold": {"bands": [{"field": "value", "max": 50}]}});
    let stages = [totals("q", json!({"size": "30m", "slide": "10s"})), alarms];
    let mut gateway = Gateway::new(dated_mqtt(&broker.address), &stages)?;
    gateway.name = "stored".into();
    gateway.spec["connections"] = json!({"kafka": {"brokers": [kafka]}});
    gateway.spec["sinks"] = json!([{"name": "up", "kafka": {"topic": gateway.name}}]);
    Ok(gateway)
}

fn feed(gateway: &Gateway, broker: &Mosquitto, readings: Range<i64>) -> Result<Agent> {
    let agent = gateway.start("--name pi --state state")?;
    broker.publish("plant/a", readings.clone().map(|n| reading(5 * n, n * 7 % 101)))?;
    agent.await_records(readings.count() as u64).map(|()| agent)
}

/// What it forwards in the first 90 of the readings' 100 min. The topic is gone after that.
fn forwarded(gateway: &Gateway, broker: &Mosquitto, readings: Range<i64>) -> Result<Vec<String>> {
    KAFKA.create_topic(&gateway.name, 1)?;
    let (agent, end) =
        (feed(gateway, broker, readings)?, jiff::Timestamp::from_second(START_S + 5400)?.to_string());
    let is_early = |message: &Value| message["time"].as_str() < Some(&end);
    let has_gone_on = |messages: &Vec<Value>| {
        ["q", "t"]
            .iter()
            .all(|stage| messages.iter().any(|message| message["stage"] == *stage && !is_early(message)))
    };
    let messages = eventually("the last results", || Ok(Some(gateway.forwarded(0)?).filter(has_gone_on)))?;
    agent.stop()?;
    KAFKA.delete_topic(&gateway.name)?;
    let mut texts = Vec::from_iter(messages.into_iter().filter(is_early).map(|mut message| {
        (message["uplink"], message["seq"]) = Default::default();
        message.to_string()
    }));
    texts.sort();
    Ok(texts)
}

#[test]
fn the_folders_of_earlier_agents_open_whole() -> Result<()> {
    let broker = Mosquitto::start()?;
    let expected = forwarded(&gateway(&broker, &KAFKA.address)?, &broker, 0..READINGS[2].end)?;
    assert!(expected.len() > 600);
    for sample in samples::all("edge")? {
        let broker = Mosquitto::start()?;
        let gateway = gateway(&broker, &KAFKA.address)?;
        fs::rename(sample.path(), gateway.path("state"))?;
        assert_eq!(forwarded(&gateway, &broker, READINGS[2].clone())?, expected);
    }
    Ok(())
}

#[test]
#[ignore = "`make samples`"]
fn add_samples() -> Result<()> {
    let broker = Mosquitto::start()?;
    let gateway = gateway(&broker, OFFLINE)?;
    feed(&gateway, &broker, READINGS[0].clone())?.stop()?;
    let agent = feed(&gateway, &broker, READINGS[1].clone())?;
    std::thread::sleep(std::time::Duration::from_secs(2));
    drop(agent);
    samples::add("edge", &gateway.path("state"))
}
