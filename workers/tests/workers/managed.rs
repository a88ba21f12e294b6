//! What the operator asks of a worker.

use std::fs;

use anyhow::Result;
use ebbway_e2e::{redis::Redis, server::eventually};
use serde_json::json;

use crate::harness::*;

#[test]
fn a_running_worker_takes_new_limits_and_keeps_them_when_the_file_is_wrong() -> Result<()> {
    let site = Site::new()?;
    fs::write(site.path("limits.json"), r#"{"expiry": "7s"}"#)?;
    let worker = site.launch("--limits limits.json", &[])?.once_ready()?;
    let has_window = |seconds: f64| {
        eventually("the window", || {
            Ok((worker.metric("ebbway_sdo_expiry_seconds", "")? == seconds * f64::from(PARTITIONS))
                .then_some(()))
        })
    };
    has_window(7.0)?;
    fs::write(site.path("limits.json"), r#"{"expiry": "1m"}"#)?;
    has_window(60.0)?;
    fs::write(site.path("limits.json"), r#"{"expiry": 5}"#)?;
    worker.await_log("keeping those from before")?;
    site.send(&[fix("a", 0, DEPOT), fix("a", 50, DEPOT), fix("a", 150, DEPOT)])?;
    site.settle()?;
    let report: serde_json::Value = serde_json::from_str(worker.get("/report")?.lines().last().unwrap())?;
    assert_eq!((&report["records"], &report["usage"]["misses"]), (&json!(3), &json!(1.0)));
    assert!(report["usage"]["timing"]["total_s"].as_f64() > Some(0.0));
    Ok(())
}

#[test]
fn a_trial_finds_what_a_takeover_would_refuse_and_disturbs_nobody() -> Result<()> {
    let mut site = Site::new()?;
    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.settle()?;
    site.ebbway("worker site.yaml --trial")?;
    let empty = Redis::start("")?;
    site.spec["connections"]["redis"]["url"] = empty.url().into();
    assert!(site.ebbway("worker site.yaml --trial").unwrap_err().to_string().contains("Redis has lost"));
    drop(empty);
    assert!(site.ebbway("worker site.yaml --trial").unwrap_err().to_string().contains("cannot use Redis"));
    site.send(&[fix("a", 100, AWAY)])?;
    site.expect(&["a fence.enter depot", "a fence.exit depot"])?;
    assert!(!worker.stop()?.contains("going back"));

    site.spec["connections"]["redis"]["url"] = site.redis.url().into();
    site.send(&[fix("a", 200, AWAY)])?;
    KAFKA.expire(&site.name)?;
    assert!(site.ebbway("worker site.yaml --trial").unwrap_err().to_string().contains("expired"));
    site.ebbway("worker site.yaml --trial --skip-expired")?;
    Ok(())
}

#[test]
fn purge_deletes_only_its_own_and_only_once_the_workers_have_stopped() -> Result<()> {
    let (mut site, nodes) = (Site::new()?, Redis::cluster()?);
    site.spec["connections"]["redis"]["url"] = format!("redis-cluster://127.0.0.1:{}", nodes[0].port).into();
    site.add_sink(json!({"name": "map", "liveView": {}}));
    let prefix = format!("ebbway.{}", site.name);
    let others =
        [format!("{prefix}.other.control"), format!("{prefix}.mine.all"), format!("{prefix}x.control")];
    others.iter().try_for_each(|topic| KAFKA.create_topic(topic, 1))?;
    site.add_sink(json!({"name": "copy", "kafka": {"topic": others[1]}}));
    nodes[0].cli(&format!("-c set {prefix}.other:live:cars:a kept"))?;
    let keys = || nodes.iter().map(|node| Ok(node.cli("dbsize")?.parse::<u32>()?)).sum::<Result<u32>>();

    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.expect(&["a fence.enter depot"])?;
    assert!(site.ebbway("purge site.yaml").unwrap_err().to_string().contains("--yes"));
    assert!(site.ebbway("purge site.yaml --yes").unwrap_err().to_string().contains("still has workers"));
    worker.stop()?;
    assert!(keys()? > 3);
    site.ebbway("purge site.yaml --yes")?;
    let left = || {
        Ok(KAFKA
            .topics()?
            .iter()
            .filter(|topic| topic.starts_with(&format!("{prefix}.")) || **topic == others[2])
            .count())
    };
    eventually("the topics to go", || left().map(|left| (left == others.len()).then_some(())))?;
    assert_eq!(keys()?, 1);

    let _afresh = site.worker()?;
    eventually("the record to be read anew", || {
        Ok((KAFKA.size(&format!("{}-alerts", site.name))? == 2).then_some(()))
    })
}
