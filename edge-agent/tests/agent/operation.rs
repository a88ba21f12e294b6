//! `check`, reloads and the unit.

use std::fs;

use ebbway_e2e::{
    repository,
    server::{command, output},
};

use crate::harness::*;

#[test]
fn check_names_what_cannot_run_here() -> Result<()> {
    let mqtt = |topic: &str| json!({"mqtt": {"broker": "127.0.0.1:1", "topics": [topic]}});
    let login = json!({"mqtt": {"broker": "127.0.0.1:1", "topics": ["a"], "username": "u", "password": {"name": "site", "key": "gone"}}});
    let fixes = json!({"format": "nmea", "udp": {"listen": "127.0.0.1:1"}});
    for (source, stage, says) in [
        (mqtt("plant/#/a"), each_row("value"), "`#` the last"),
        (
            json!({"mqtt": {"broker": "tcp://broker", "topics": ["a"]}}),
            each_row("value"),
            "a host and a port",
        ),
        (json!({"time": {"field": "time"}}), each_row("value"), "needs one of `mqtt`"),
        (
            json!({"format": "csv", "udp": {"listen": "127.0.0.1:1"}}),
            each_row("value"),
            "needs its `columns`",
        ),
        (login, each_row("value"), "secrets/site/gone"),
        (fixes.clone(), each_row("sped"), "did you mean `speed`?"),
        (
            fixes,
            json!({"name": "fast", "input": "readings", "overspeed": {"limit": 80}}),
            "only query and threshold",
        ),
    ] {
        let refusal =
            output(&mut Gateway::new(source, &[stage])?.command("check", "")?).unwrap_err().to_string();
        assert!(refusal.contains(says), "{refusal}");
    }
    let check = format!("{} check examples/gateway.yaml", env!("CARGO_BIN_EXE_ebbway-edge"));
    output(&mut command(&repository(""), &check)).map(drop)
}

#[test]
fn a_reload_keeps_the_state_of_unchanged_queries_and_refuses_a_wrong_file() -> Result<()> {
    let broker = Mosquitto::start()?;
    let stages = [totals("kept", json!({"size": "10m"})), totals("edited", json!({"size": "10m"}))];
    let mut gateway = Gateway::new(dated_mqtt(&broker.address), &stages)?.sending_to(&KAFKA.address)?;
    let agent = gateway.start("")?;
    broker.publish("plant/a", [reading(0, 1)])?;
    agent.await_records(1)?;
    fs::write(gateway.path("gateway.yaml"), "spec: [")?;
    agent.reload()?;
    assert_eq!(agent.metric("reloads_total", "refused")?, 1);
    broker.publish("plant/a", [reading(1, 10)])?;
    agent.await_records(2)?;
    gateway.spec["stages"] =
        json!([totals("new", json!({"size": "10m"})), stages[0], totals("edited", json!({"size": "5m"}))]);
    gateway.save()?;
    agent.reload()?;
    broker.publish(
        "plant/a",
        [reading(2, 100)].into_iter().chain((601..606).map(|second| reading(second, 0))),
    )?;
    let mut found = Vec::from_iter(
        gateway
            .forwarded(3)?
            .iter()
            .map(|message| format!("{} {}", message["stage"].as_str().unwrap(), message["total"])),
    );
    found.sort();
    assert_eq!(found, ["edited 100", "kept 111", "new 100"]);
    Ok(())
}

#[test]
fn memory_levels_off_while_a_query_is_replaced_ten_thousand_times() -> Result<()> {
    let broker = Mosquitto::start()?;
    let mut gateway = Gateway::new(dated_mqtt(&broker.address), &[each_row("value")])?;
    // Each reload syncs, which would take minutes on a disk.
    let state = tempfile::tempdir_in("/dev/shm")?;
    let (agent, mut sizes) = (gateway.start(&format!("--state {}", state.path().display()))?, Vec::new());
    let process = rustix::process::Pid::from_raw(agent.server.id() as i32).unwrap();
    for count in 1..=10_000 {
        gateway.spec["stages"] =
            json!([totals(&format!("q{count}"), json!({"size": format!("{}m", 10 + count)}))]);
        gateway.save()?;
        rustix::process::kill_process(process, rustix::process::Signal::HUP)?;
        while agent.metric("reloads_total", "done")? < count {}
        if count % 100 == 0 {
            broker.publish("plant/a", [reading(count as i64, 1)])?;
            agent.await_records(count / 100)?;
        }
        if count % 2000 == 0 {
            let status = fs::read_to_string(format!("/proc/{}/status", agent.server.id()))?;
            let kib: u64 =
                status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse()?;
            sizes.push([kib, fs::metadata(state.path().join("state.redb"))?.len() >> 10]);
        }
    }
    assert!(sizes[4][0] < sizes[0][0] + 256 && sizes[4][1] <= 2 * sizes[0][1], "{sizes:?}");
    Ok(())
}

#[test]
fn systemd_finds_the_unit_sound_and_hardened() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let unit = fs::read_to_string(repository("edge-agent/ebbway-edge.service"))?;
    fs::write(
        folder.path().join("edge.service"),
        unit.replace("/usr/local/bin/ebbway-edge", env!("CARGO_BIN_EXE_ebbway-edge")),
    )?;
    let verified = command(folder.path(), "systemd-analyze verify ./edge.service").output()?;
    assert!(
        verified.status.success() && !String::from_utf8_lossy(&verified.stderr).contains("edge.service"),
        "{verified:?}"
    );
    output(&mut command(
        folder.path(),
        "systemd-analyze security --offline=true --threshold=20 ./edge.service",
    ))
    .map(drop)
}
