//! Changes to a topology while it runs, and between its runs.

use std::fs;

use anyhow::Result;
use ebbway_e2e::{kafka, server::eventually};
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use crate::harness::*;

/// Runs an edit, and waits until every partition has recorded where it takes effect.
fn edit(site: &Site, command: &str) -> Result<()> {
    let journal = format!("ebbway.{}.cars.journal", site.name);
    let before = KAFKA.size(&journal)?;
    site.ebbway(command)?;
    eventually("the edit", || Ok((KAFKA.size(&journal)? >= before + i64::from(PARTITIONS)).then_some(())))
}

fn set_fence(site: &Site, fence: &Value) -> Result<()> {
    fs::write(site.path("fence.json"), fence.to_string())?;
    edit(site, "fence set site.yaml fence.json")
}

#[test]
fn a_fence_of_the_workers_flags_can_be_removed() -> Result<()> {
    let site = Site::new()?;
    fs::write(site.path("more.json"), circle("home", AWAY).to_string())?;
    let _worker = site.launch("--fences more.json", &[])?.once_ready()?;
    site.send(&[fix("a", 0, AWAY)])?;
    site.expect(&["a fence.enter home"])?;
    edit(&site, "fence remove site.yaml home --fences more.json")?;
    site.expect(&["a fence.enter home", "a fence.exit home fenceRemoved"])
}

#[test]
fn fences_are_set_assigned_and_removed_for_inactive_vehicles_too() -> Result<()> {
    let mut site = Site::new()?;
    site.policy = json!({"expiry": "1ms"});
    let worker = site.worker()?;
    let mut home = circle("home", DEPOT);
    home["properties"]["vehicles"] = json!(["a"]);
    set_fence(&site, &home)?;
    edit(&site, "fence assign site.yaml home b")?;
    site.send(&["a", "b", "c"].map(|vehicle| fix(vehicle, 0, DEPOT)))?;
    let mut expected = vec![
        "a fence.enter depot",
        "b fence.enter depot",
        "c fence.enter depot",
        "a fence.enter home",
        "b fence.enter home",
    ];
    site.expect(&expected)?;

    edit(&site, "fence unassign site.yaml home a")?;
    expected.push("a fence.exit home fenceRemoved");
    site.expect(&expected)?;
    eventually("all to be inactive", || {
        Ok((worker.metric("ebbway_sdo_resident_keys", "")? == 0.0).then_some(()))
    })?;
    assert!(worker.get("/metrics")?.contains("ebbway_sdo_resident_keys{"));
    edit(&site, "fence remove site.yaml depot")?;
    expected.extend([
        "a fence.exit depot fenceRemoved",
        "b fence.exit depot fenceRemoved",
        "c fence.exit depot fenceRemoved",
    ]);
    site.expect(&expected)?;

    // A new worker learns all of it from the log. A fence that is moved is left at the next fix.
    worker.stop()?;
    let _worker = site.worker()?;
    set_fence(&site, &circle("home", AWAY))?;
    site.send(&[fix("a", 10, DEPOT), fix("b", 10, DEPOT), fix("c", 10, AWAY)])?;
    expected.extend(["b fence.exit home", "c fence.enter home"]);
    site.expect(&expected)?;

    for (command, says) in [
        ("remove site.yaml hmoe", "did you mean `home`?"),
        ("remove site.yaml depot", "no fence"),
        ("assign site.yaml home a", "all vehicles"),
    ] {
        assert!(
            site.ebbway(&format!("fence {command}")).unwrap_err().to_string().contains(says),
            "{command}"
        );
    }
    Ok(())
}

#[test]
fn a_replay_takes_each_edit_at_the_offset_where_it_was_first_taken() -> Result<()> {
    let mut site = Site::new()?;
    let mut worker = site.worker()?;
    site.send(&[fix("a", 0, AWAY)])?;
    site.settle()?;
    eventually("every first checkpoint", || {
        Ok((worker.metric("ebbway_checkpoint_duration_seconds_count", "")? >= PARTITIONS.into())
            .then_some(()))
    })?;
    site.redis.cli("save")?;
    site.send(&[fix("a", 10, DEPOT), fix("a", 20, AWAY)])?;
    site.settle()?;
    set_fence(&site, &circle("new", AWAY))?;
    site.send(&[fix("a", 30, AWAY), fix("a", 40, DEPOT)])?;
    site.settle()?;
    worker.server.kill();

    // This one must wait for the replay, or it would contradict what has been emitted.
    site.ebbway("fence remove site.yaml depot")?;
    site.redis.roll_back()?;
    let _worker = site.worker()?;
    let visits = [
        "a fence.enter depot",
        "a fence.exit depot",
        "a fence.enter new",
        "a fence.exit new",
        "a fence.enter depot",
    ];
    eventually("the replay", || {
        Ok((KAFKA.size(&format!("{}-alerts", site.name))? > 2 * visits.len() as i64).then_some(()))
    })?;
    site.expect(&[&visits[..], &["a fence.exit depot fenceRemoved"]].concat())
}

#[test]
fn a_vehicle_is_removed_with_its_state_and_its_live_view() -> Result<()> {
    let mut site = Site::new()?;
    site.add_sink(json!({"name": "map", "liveView": {}}));
    let _worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT), fix("b", 0, AWAY), fix("a", 5, DEPOT)])?;
    site.settle()?;
    let view = |vehicle| {
        site.redis.cli(&format!("hmget ebbway.{}:live:cars:{vehicle} time lon stage:zones", site.name))
    };
    assert_eq!(view("a")?, "2025-10-09T09:00:05Z\n121.4\n{\"fences\":[\"depot\"]}");

    edit(&site, "vehicle remove site.yaml a")?;
    eventually("the view to go", || Ok(view("a")?.is_empty().then_some(())))?;
    assert!(view("b")?.contains("121.405"));
    // Were any state left, this fix would be late.
    site.send(&[fix("a", 1, DEPOT)])?;
    site.expect(&["a fence.enter depot", "a fence.exit depot vehicleRemoved", "a fence.enter depot"])
}

#[test]
fn a_changed_spec_keeps_the_state_of_the_stages_that_did_not_change() -> Result<()> {
    let mut site = Site::new()?;
    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.settle()?;
    worker.stop()?;
    site.spec["stages"][1] = json!({"name": "gates", "input": "cars", "geofence": {"margin": 5000}});
    let _worker = site.worker()?;
    site.send(&[fix("a", 10, DEPOT), fix("a", 20, AWAY)])?;
    site.expect(&["a fence.enter depot", "a fence.enter depot", "a fence.exit depot"])?;
    assert_eq!(site.events(3)?.values().filter(|event| event["stage"] == "gates").count(), 1);
    Ok(())
}

#[test]
fn timers_fire_while_the_input_is_quiet() -> Result<()> {
    let mut site = Site::new()?;
    site.policy = json!({"expiry": "1ms", "retention": "3s"});
    let _worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.expect(&["a fence.enter depot", "a fence.exit depot vehicleRemoved"])?;
    assert!(site.events(2)?.values().any(|event| event["time"] == "2025-10-09T09:00:03Z"));
    Ok(())
}

#[test]
fn fences_set_before_the_first_start_apply_to_the_backlog_whatever_else_is_in_the_log() -> Result<()> {
    let site = Site::new()?;
    site.send(&[fix("a", 0, AWAY)])?;
    fs::write(site.path("fence.json"), circle("new", AWAY).to_string())?;
    site.ebbway("fence set site.yaml fence.json")?;
    kafka::send(&site.producer, BaseRecord::to(&format!("ebbway.{}.control", site.name)).payload(b"hello"))?;
    site.producer.flush(kafka::TIMEOUT)?;
    let worker = site.worker()?;
    worker.await_log("is no command")?;
    site.expect(&["a fence.enter new"])
}

#[test]
fn a_restart_reads_no_old_edit_and_a_store_that_rolls_back_gets_them_again() -> Result<()> {
    let mut site = Site::new()?;
    let set = |site: &Site, vehicle: &str| {
        let mut fence = circle(&format!("home-{vehicle}"), AWAY);
        fence["properties"]["vehicles"] = json!([vehicle]);
        std::fs::write(site.path("own.json"), fence.to_string())?;
        site.ebbway("fence set site.yaml own.json")
    };
    set(&site, "a")?;
    let worker = site.worker()?;
    site.send(&["a", "b", "c", "d", "e", "f", "g", "h"].map(|vehicle| fix(vehicle, 0, 121.41)))?;
    site.settle()?;
    worker.stop()?;
    KAFKA.expire(&format!("ebbway.{}.control", site.name))?;
    site.redis.cli("save")?;
    set(&site, "b")?;
    let _workers = [site.worker()?, site.worker()?];
    site.send(&[fix("a", 60, AWAY)])?;
    site.expect(&["a fence.enter home-a"])?;
    site.redis.roll_back()?;
    site.send(&[fix("b", 60, AWAY)])?;
    site.expect(&["a fence.enter home-a", "b fence.enter home-b"])
}
