//! Where going on would give wrong results, a worker stops and says why.

use anyhow::Result;

use crate::harness::*;

fn site_with_a_visit() -> Result<(Site, Worker)> {
    let site = Site::new()?;
    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.settle()?;
    Ok((site, worker))
}

#[test]
fn a_redis_that_may_evict_keys() -> Result<()> {
    let (site, running) = site_with_a_visit()?;
    site.redis.cli("config set maxmemory-policy allkeys-lru")?;
    for worker in [running, site.launch("", &[])?] {
        assert!(worker.refusal()?.contains("`maxmemory-policy allkeys-lru`, and so may evict state"));
    }
    Ok(())
}

#[test]
fn a_redis_that_has_lost_everything() -> Result<()> {
    let (mut site, worker) = site_with_a_visit()?;
    site.redis.roll_back()?;
    site.send(&[fix("a", 10, AWAY)])?;
    assert!(worker.refusal()?.contains("Redis has lost this partition's state"));
    Ok(())
}

#[test]
fn offsets_that_have_expired_unless_told_to_skip_them() -> Result<()> {
    let (site, worker) = site_with_a_visit()?;
    worker.stop()?;
    site.send(&[fix("a", 10, DEPOT), fix("a", 20, DEPOT)])?;
    KAFKA.expire(&site.name)?;
    assert!(site.launch("", &[])?.refusal()?.contains("offsets 1 to 2 of"));
    let _worker = site.launch("--skip-expired", &[])?.once_ready()?;
    site.send(&[fix("a", 30, AWAY)])?;
    site.expect(&["a fence.enter depot", "a fence.exit depot"])
}

#[test]
fn a_changed_partition_count() -> Result<()> {
    let (site, running) = site_with_a_visit()?;
    KAFKA.set_partitions(&site.name, 7)?;
    assert!(running.refusal()?.contains("has changed from 6 to 7"));
    assert!(site.launch("", &[])?.refusal()?.contains("has changed from 6 to 7"));
    Ok(())
}

#[test]
fn a_topology_that_lacks_what_a_worker_needs() -> Result<()> {
    let mut site = Site::new()?;
    site.spec["sources"][0]["format"] = "csv".into();
    site.spec["connections"]["redis"].take();
    let message = site.launch("", &[])?.refusal()?;
    assert!(message.contains("needs its `columns`") && message.contains("no connection to Redis"));
    Ok(())
}

#[test]
fn a_topic_that_was_made_anew() -> Result<()> {
    let site = Site::new()?;
    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.settle()?;
    KAFKA.delete_topic(&site.name)?;
    KAFKA.create_topic(&site.name, PARTITIONS)?;
    assert!(worker.refusal()?.contains("as if made anew"));
    Ok(())
}
