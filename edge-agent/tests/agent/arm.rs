//! The binaries of `make edge`, under an emulator.

use std::{fs, path::PathBuf};

use ebbway_e2e::built;

use crate::{harness::*, inputs::secured};

/// Each of four agents takes a quarter of the readings, and leaves open windows and a spool to the next.
fn relay(programs: [&Vec<PathBuf>; 4]) -> Result<Vec<Value>> {
    let sql = "SELECT id, avg(value / 7.0) AS mean, stddev(value) AS spread, count(DISTINCT value) AS kinds FROM readings GROUP BY id";
    let stages = [
        json!({"name": "q", "query": {"sql": sql, "window": {"size": "30m", "slide": "10m"}}}),
        json!({"name": "t", "input": "readings", "threshold": {"bands": [{"field": "value", "max": 95}]}}),
    ];
    let broker = Mosquitto::start()?;
    let mut gateway = secured(&broker, &stages)?;
    for (quarter, program) in (0..).zip(programs) {
        gateway.program = program.clone();
        gateway.spec["connections"]["kafka"]["brokers"] =
            json!([if quarter == 3 { &KAFKA.secure_address } else { "127.0.0.1:1" }]);
        let agent = gateway.start("--name pi")?;
        broker
            .publish("plant/a", (500 * quarter..500 * (quarter + 1)).map(|n| reading(5 * n, n * 37 % 101)))?;
        // An agent also counts what it replays of one that was killed.
        agent.await_metric("records_total", "processed", 500 * (1 + quarter as u64 % 2))?;
        if quarter == 3 {
            eventually(
                "the spool to drain",
                || Ok((agent.metric("backlog_events", "")? == 0).then_some(())),
            )?;
        } else if quarter % 2 == 1 {
            agent.stop()?;
        }
    }
    let mut messages = gateway.forwarded(0)?;
    for message in &mut messages {
        ["uplink", "seq"].into_iter().for_each(|field| message[field] = Value::Null);
    }
    messages.sort_by_key(Value::to_string);
    Ok(messages)
}

fn compare(emulator: &str, target: &str) -> Result<()> {
    let (native, arm) = (
        vec![env!("CARGO_BIN_EXE_ebbway-edge").into()],
        vec![emulator.into(), built(&format!("{target}/edge/ebbway-edge"))?],
    );
    assert!(fs::metadata(&arm[1])?.len() <= 8 << 20);
    let mut refused = std::process::Command::new(emulator);
    assert_eq!(
        refused.arg(&arm[1]).args(["check", "none.yaml"]).env("RUST_BACKTRACE", "1").output()?.status.code(),
        Some(1)
    );
    let expected = relay([&native; 4])?;
    assert!(expected.len() > 150);
    for programs in [[&arm; 4], [&native, &arm, &native, &arm], [&arm, &native, &arm, &native]] {
        assert_eq!(relay(programs)?, expected);
    }
    Ok(())
}

#[test]
#[ignore = "`make test-arm` builds its binary"]
fn aarch64_gives_the_same_results_and_shares_spools() -> Result<()> {
    compare("qemu-aarch64", "aarch64-unknown-linux-gnu")
}

#[test]
#[ignore = "`make test-arm` builds its binary"]
fn armv7_gives_the_same_results_and_shares_spools() -> Result<()> {
    compare("qemu-arm", "armv7-unknown-linux-gnueabihf")
}
