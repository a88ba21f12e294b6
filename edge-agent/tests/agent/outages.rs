//! The uplink, the power and the clock fail.

use std::{
    fs::{self, File},
    io::Write,
    net::UdpSocket,
    thread,
    time::Duration,
};

use ebbway_e2e::{
    link::Link,
    server::{command, free_port, output},
};

use crate::harness::*;

/// What a power cut can leave beside what was synced: a torn write in the intake, and nothing of the outbox since
/// its checkpoint.
fn cut_power(gateway: &Gateway, agent: Agent) -> Result<()> {
    drop(agent);
    for file in fs::read_dir(gateway.path("state/outbox"))? {
        File::options().write(true).open(file?.path())?.set_len(5)?;
    }
    let newest = fs::read_dir(gateway.path("state/intake"))?.map(|file| file.unwrap().path()).max().unwrap();
    let start = fs::read(&newest)?[..30].to_vec();
    Ok(File::options().append(true).open(newest)?.write_all(&start)?)
}

#[test]
fn rows_from_both_sides_of_a_power_cut_arrive_in_order() -> Result<()> {
    let (broker, link) = (Mosquitto::start()?, KAFKA.link()?);
    let gateway =
        Gateway::new(dated_mqtt(&broker.address), &[each_row("value")])?.sending_to(&link.address)?;
    link.set(Quality::Down);
    let agent = gateway.start("--state state")?;
    broker.publish("plant/a", (0..10).map(|n| reading(n, n)))?;
    agent.await_metric("backlog_events", "", 10)?;
    cut_power(&gateway, agent)?;
    let agent = gateway.start("--state state")?;
    broker.publish("plant/a", (10..20).map(|n| reading(n, n)))?;
    agent.await_metric("backlog_events", "", 20)?;
    link.set(Quality::Up);
    assert_eq!(column(&gateway.forwarded(20)?, "value"), Vec::from_iter(0..20));
    agent.await_metric("forwarded_events_total", "", 20)?;
    assert!(agent.metric("forwarded_bytes_total", "")? > 0 && agent.metric("received_bytes_total", "")? > 0);
    Ok(())
}

#[test]
fn a_window_is_whole_after_restarts_inside_it() -> Result<()> {
    let broker = Mosquitto::start()?;
    let gateway = Gateway::new(dated_mqtt(&broker.address), &[totals("q", json!({"size": "10m"}))])?
        .sending_to(&KAFKA.address)?;
    for (second, is_killed) in [(0, true), (10, false), (20, true)] {
        let agent = gateway.start("")?;
        broker.publish("plant/a", [reading(second, 1)])?;
        agent.await_records(1)?;
        if is_killed {
            drop(agent)
        } else {
            agent.stop()?
        }
        broker.publish("plant/a", [reading(second + 1, 100)])?;
    }
    let _agent = gateway.start("")?;
    broker.publish("plant/a", (601..606).map(|second| reading(second, 0)))?;
    let message = &gateway.forwarded(1)?[0];
    assert_eq!([&message["n"], &message["total"]], [6, 303]);
    Ok(())
}

#[test]
fn a_message_whose_acknowledgement_was_lost_counts_once() -> Result<()> {
    let broker = Mosquitto::start()?;
    let link = Link::to(&broker.address)?;
    let source = json!({"mqtt": {"broker": link.address, "topics": ["plant"]}});
    let gateway = Gateway::new(source, &[each_row("value")])?.sending_to(&KAFKA.address)?;
    let agent = gateway.start("")?;
    link.set(Quality::NoRequests);
    broker.publish("plant", [1, 1, 2])?;
    agent.await_records(3)?;
    drop(agent);
    link.set(Quality::Up);
    let agent = gateway.start("")?;
    broker.publish("plant", [1, 3])?;
    assert_eq!(column(&gateway.forwarded(5)?, "value"), [1, 1, 2, 1, 3]);
    assert_eq!(agent.metric("records_total", "duplicate")?, 3);
    Ok(())
}

#[test]
fn a_link_to_the_broker_that_hangs_is_no_silence_of_the_sensors() -> Result<()> {
    let broker = Mosquitto::start()?;
    let link = Link::to(&broker.address)?;
    let gateway =
        Gateway::new(dated_mqtt(&link.address), &[totals("q", json!({"size": "2s", "wait": "0s"}))])?;
    let agent = gateway.start("--state state")?;
    broker.publish("plant/a", [reading(0, 1)])?;
    agent.await_records(1)?;
    link.set(Quality::NoAnswers);
    broker.publish("plant/a", [reading(1, 10)])?;
    agent.await_ready(false)?;
    link.set(Quality::Up);
    assert_eq!(column(&agent.rows(1)?, "total"), [11]);
    Ok(())
}

#[test]
fn kills_under_load_change_no_result() -> Result<()> {
    // Mosquitto sends a whole queue at once, and the agent knows the last 4,096 messages again.
    const READINGS: i64 = 4000;
    let broker = Mosquitto::start()?;
    let gateway = Gateway::new(dated_mqtt(&broker.address), &[totals("q", json!({"size": "10s"}))])?
        .sending_to(&KAFKA.address)?;
    let flags = "--spool-size 256Ki";
    gateway.start(flags)?.stop()?;
    broker.publish("plant/a", (0..READINGS).map(|n| reading(n, n)))?;
    for pause_ms in (0..150).step_by(5) {
        let _agent = gateway.launch(flags)?;
        thread::sleep(Duration::from_millis(pause_ms));
    }
    let _agent = gateway.start(flags)?;
    let totals = column(&gateway.forwarded(READINGS as usize / 10)?, "total");
    assert_eq!(totals, Vec::from_iter((0..READINGS / 10).map(|window| 100 * window + 45)));
    Ok(())
}

#[test]
fn a_full_spool_holds_mqtt_back_and_counts_what_udp_loses() -> Result<()> {
    const READINGS: i64 = 20_000;
    let (broker, link, udp) = (Mosquitto::start()?, KAFKA.link()?, format!("127.0.0.1:{}", free_port()?));
    let mut gateway =
        Gateway::new(dated_mqtt(&broker.address), &[each_row("value")])?.sending_to(&link.address)?;
    gateway.spec["sources"].as_array_mut().unwrap().push(json!({"name": "thrown", "udp": {"listen": udp}}));
    gateway.spec["stages"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "t", "query": {"sql": "SELECT value FROM thrown", "window": {"rows": 1}}}));
    link.set(Quality::Down);
    let agent = gateway.start("--spool-size 256Ki")?;
    broker.publish("plant/a", (0..READINGS).map(|n| reading(n, n)))?;
    agent.await_ready(false)?;
    UdpSocket::bind("127.0.0.1:0")?.send_to(b"{\"value\":-1}", udp)?;
    agent.server.await_log("thrown: the spool is full, so messages are dropped")?;
    assert_eq!(
        [
            agent.metric("dropped_messages_total", "thrown")?,
            agent.metric("dropped_messages_total", "readings")?
        ],
        [1, 0]
    );
    link.set(Quality::Up);
    assert_eq!(column(&gateway.forwarded(READINGS as usize)?, "value"), Vec::from_iter(0..READINGS));
    agent.await_ready(true)
}

#[test]
fn no_reading_is_lost_when_the_clock_jumps() -> Result<()> {
    let broker = Mosquitto::start()?;
    let source = json!({"key": "id", "mqtt": {"broker": broker.address, "topics": ["plant/{id}"]}});
    // With no sink, as the library that fakes the time upsets the timed waits of the Kafka client.
    let mut gateway = Gateway::new(source, &[totals("q", json!({"size": "2s", "wait": "0s"}))])?;
    let (clock, library) = (
        gateway.path("clock"),
        output(&mut command(&gateway.path(""), "faketime -m now printenv LD_PRELOAD"))?,
    );
    gateway.environment = vec![
        ("LD_PRELOAD", library.trim().into()),
        ("FAKETIME_TIMESTAMP_FILE", clock.display().to_string()),
        ("FAKETIME_NO_CACHE", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
    ];
    let set_clock = |offset| {
        fs::write(gateway.path("draft-clock"), offset)
            .and_then(|()| fs::rename(gateway.path("draft-clock"), &clock))
    };
    for offsets in [&["-50y", "+0", "-1h"][..], &["-50y", "+9y", "+0", "+2d"]] {
        set_clock(offsets[0])?;
        let agent = gateway.start("--state state")?;
        for (step, offset) in offsets.iter().enumerate() {
            set_clock(offset)?;
            broker.publish("plant/a", [step])?;
            assert_eq!(column(&agent.rows(step + 1)?, "total"), Vec::from_iter(0..=step), "{offset}");
        }
        agent.stop()?;
    }
    Ok(())
}
