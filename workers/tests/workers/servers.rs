//! The ways of reaching Kafka and Redis.

use std::{fs, io};

use anyhow::Result;
use ebbway_crds::{SecretRef, Secrets};
use ebbway_e2e::{
    kafka,
    redis::Redis,
    server::{self, free_port},
};
use ebbway_sdo::conformance;
use serde_json::json;

use crate::harness::*;

pub struct NoSecrets;

impl Secrets for NoSecrets {
    fn read(&self, _: &SecretRef) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }
}

async fn assert_conforms(url: &str) -> Result<()> {
    let store =
        ebbway_redis::Redis::connect(&serde_json::from_value(json!({"url": url}))?, &NoSecrets).await?;
    store.check().await?;
    Ok(conformance::check(&store).await?)
}

#[tokio::test]
async fn redis_conforms_as_a_store() -> Result<()> {
    assert_conforms(&Redis::start("")?.url()).await
}

#[tokio::test]
async fn a_redis_cluster_conforms_and_runs_a_topology() -> Result<()> {
    let nodes = Redis::cluster()?;
    let url = nodes[0].url().replace("redis:", "redis-cluster:");
    assert_conforms(&url).await?;

    let mut site = Site::new()?;
    site.spec["connections"]["redis"]["url"] = url.into();
    site.add_sink(json!({"name": "map", "liveView": {}}));
    let worker = site.worker()?;
    site.send(&["a", "b", "c"].map(|vehicle| fix(vehicle, 0, DEPOT)))?;
    site.expect(&["a fence.enter depot", "b fence.enter depot", "c fence.enter depot"])?;
    assert_eq!(nodes[0].cli(&format!("-c hget ebbway.{}:live:cars:b lon", site.name))?, "121.4");
    nodes[2].cli("config set maxmemory-policy volatile-lru")?;
    assert!(worker.refusal()?.contains("may evict state"));
    Ok(())
}

#[test]
fn a_full_redis_or_one_that_forgets_its_scripts_loses_nothing() -> Result<()> {
    let site = Site::new()?;
    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.settle()?;
    site.redis.cli("config set maxmemory 1")?;
    site.send(&[fix("a", 10, AWAY)])?;
    worker.await_log("OOM")?;
    site.redis.cli("script flush")?;
    site.redis.cli("config set maxmemory 0")?;
    site.expect(&["a fence.enter depot", "a fence.exit depot"])
}

#[test]
fn tls_and_passwords_work_and_no_secret_is_logged() -> Result<()> {
    let (mut site, port) = (Site::new()?, free_port()?);
    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| KAFKA.folder.join(name));
    let (cert, private) = (certificate.display(), key.display());
    let _redis = Redis::start(&format!(
        "--tls-port {port} --tls-cert-file {cert} --tls-key-file {private} --tls-ca-cert-file {cert} --requirepass redis-password"
    ))?;
    let (ca, key) = (site.secret("ca", fs::read(&certificate)?)?, site.secret("key", fs::read(&key)?)?);
    let sasl = json!({"mechanism": "SCRAM-SHA-256", "username": kafka::USER, "password": site.secret("kafka", kafka::PASSWORD)?});
    site.spec["connections"] = json!({
        "kafka": {"brokers": [KAFKA.secure_address], "tls": {"ca": ca}, "sasl": sasl},
        "redis": {
            "url": format!("redis://127.0.0.1:{port}"),
            "tls": {"ca": ca, "certificate": ca, "key": key},
            "password": site.secret("redis", "redis-password")?,
        },
    });
    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.expect(&["a fence.enter depot"])?;
    let mut logs = worker.stop()?;

    site.secret("kafka", "wrong-password")?;
    let worker = site.launch("", &[("LD_PRELOAD", &slow_exit(&site)?)])?;
    worker.await_log("uthentication")?;
    logs += &worker.stop()?;
    site.secret("redis", "wrong-password")?;
    logs += &site.launch("", &[])?.refusal()?;
    assert!(
        [kafka::PASSWORD, "redis-password", "wrong-password", "PRIVATE KEY"]
            .iter()
            .all(|secret| !logs.contains(secret))
    );

    site.secret("redis", "redis-password")?;
    site.spec["connections"]["redis"]["tls"]["ca"].take();
    let untrusting = site.launch("", &[])?;
    untrusting.await_log("certificate verify failed")
}

/// A library that keeps a process's threads running for a while after its exit handlers.
fn slow_exit(site: &Site) -> Result<String> {
    fs::write(
        site.path("slow.c"),
        "#include <unistd.h>\n__attribute__((destructor)) void f(void) { sleep(2); }",
    )?;
    server::output(&mut server::command(&site.path(""), "cc -shared -fPIC slow.c -o slow.so"))?;
    Ok(site.path("slow.so").display().to_string())
}
