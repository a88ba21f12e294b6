//! The console's own tests, in Chromium.

use anyhow::{Result, ensure};
use ebbway_e2e::{api::Api, repository, server::command};
use serde_json::{Value, json};

use crate::{harness::*, platform::*};

/// Drawing with no graphics card takes all cores.
static BROWSER: std::sync::Mutex<()> = std::sync::Mutex::new(());

fn browse(api: &Api) -> Result<()> {
    let _turn = BROWSER.lock();
    let mut npm = command(&repository("workers/console"), "npm test");
    let output = npm
        .env("EBBWAY_URL", &api.url)
        .envs(api.token.iter().map(|token| ("EBBWAY_TOKEN", token)))
        .output()?;
    ensure!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

#[test]
fn the_console_works_on_the_demo() -> Result<()> {
    let site = Site::new()?;
    let demo = site.spawn("demo --api 127.0.0.1:0 --vehicles 150", &[])?;
    browse(&Api::new(&demo.server.logged_after("console is at ")?, None)?)
}

#[test]
fn the_console_works_on_servers() -> Result<()> {
    const VEHICLES: u64 = 1000;
    let demo: Value = serde_json::to_value(
        ebbway_crds::Manifest::parse(include_str!("../../../examples/demo.yaml")).unwrap().topology,
    )?;
    let platform = Platform::start(Setting::Cluster, |site| {
        let readings = json!({"name": "readings", "key": "id", "time": {"field": "time"}, "kafka": {"topic": format!("{}-readings", site.name)}});
        site.spec["sources"].as_array_mut().unwrap().push(readings);
        (site.spec["stages"], site.spec["sinks"]) = (demo["stages"].clone(), demo["sinks"].clone());
    })?;
    platform.api.call(
        "POST vehicles",
        (0..VEHICLES).map(|index| json!({"key": (13_900_000_000 + index).to_string()})).collect(),
    )?;
    let start = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(10);
    platform
        .site
        .ebbway(&format!("simulate --machines 4 --start {start} --duration 10m --topology site.yaml"))?;
    let _fleet = platform.site.spawn(
        &format!(
            "simulate --vehicles {VEHICLES} --cities 2 --start {start} --terminals {}",
            platform.terminals
        ),
        &[],
    )?;
    let is_recent = |vehicle: &Value| {
        vehicle["fix"]["time"].as_str() > Some(&(start + jiff::SignedDuration::from_mins(10)).to_string())
    };
    platform.api.await_answer("vehicles?search=EB&limit=1000", |page| {
        page["items"].as_array().unwrap().iter().any(is_recent)
    })?;
    browse(&platform.api)
}
