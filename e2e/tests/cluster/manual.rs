//! The manual's `kubectl` commands, as they are written.

use std::process::Command;

use anyhow::{Context, Result};
use ebbway_e2e::{
    manual, repository,
    server::{Server, eventually, output},
};

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: `make e2e`"]
fn the_commands_for_a_cluster_give_alerts() -> Result<()> {
    let (_release, folder) = (Release::install("manual", "")?, tempfile::tempdir()?);
    std::os::unix::fs::symlink(repository("examples"), folder.path().join("examples"))?;
    let bash = |line: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-c", &line.replace("kubectl", "kubectl --namespace manual")]).current_dir(&folder);
        bash
    };
    output(&mut bash("$BINARIES/ebbway simulate --rows 0 --fences cities.geojson"))?;
    let mut jobs = Vec::new();
    for line in manual::commands("docs/kubernetes.md")?.iter().filter(|line| line.starts_with("kubectl")) {
        match line.strip_suffix('&') {
            Some(line) => {
                jobs.push(Server::start(&mut bash(&format!("exec {line}")), &folder.path().join("log"))?)
            }
            None => drop(output(&mut bash(line)).context(line.clone())?),
        }
    }
    eventually("an entry into a city", || {
        let is_of_a_city = |alert: &serde_json::Value| alert["fence"].as_str().unwrap().starts_with("city");
        Ok(KAFKA.read("vans.alerts")?.iter().any(is_of_a_city).then_some(()))
    })
}
