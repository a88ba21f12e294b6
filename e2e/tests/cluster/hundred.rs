//! The operator's memory with many topologies, each with a real worker.

use std::{fs, thread, time::Duration};

use anyhow::Result;

use crate::harness::*;

const TOPOLOGIES: usize = 100;

#[test]
#[ignore = "a measurement: `make e2e E2E=hundred`"]
fn a_hundred_topologies() -> Result<()> {
    let release = Release::install(
        "hundred",
        "--set workers.resources.requests.cpu=1m,workers.resources.requests.memory=16Mi",
    )?;
    let depot = example("depot.yaml")?
        .replace("      kafka: {topic: fleet.positions}\n", "")
        .replace("  sources:", "  partitions: 1\n  sources:");
    for number in 0..TOPOLOGIES {
        let name = format!("depot-{number}");
        release.tenant.apply(
            &depot
                .replace("name: depot}", &format!("name: {name}}}"))
                .replace("sdoPolicy: depot", &format!("sdoPolicy: {name}")),
        )?;
        if number % 5 == 4 {
            release.tenant.await_ready(&name)?;
        }
    }
    for number in 0..TOPOLOGIES {
        release.tenant.kubectl(&format!("exec deployment/depot-{number}-workers -- ebbway simulate --topology /etc/ebbway/topology.yaml --vehicles 10 --duration 24h"))?;
    }
    thread::sleep(Duration::from_secs(60));
    for number in 0..TOPOLOGIES {
        release
            .tenant
            .await_status(&format!("topology/depot-{number}"), |status| status["traffic"]["lag"] == 0)?;
    }
    // The node's processes can be seen from here.
    let container = container(&release.leader()?);
    assert!(!container.is_empty());
    let read = |process: &fs::DirEntry, file: &str| {
        fs::read_to_string(process.path().join(file)).unwrap_or_default()
    };
    let operator = fs::read_dir("/proc")?
        .flatten()
        .find(|process| read(process, "cgroup").contains(&container))
        .unwrap();
    read(&operator, "status")
        .lines()
        .filter(|line| ["VmHWM", "VmRSS", "RssAnon"].iter().any(|name| line.starts_with(name)))
        .for_each(|line| println!("{line}"));
    Ok(())
}
