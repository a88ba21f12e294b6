use anyhow::Result;
use axum::http::StatusCode;
use ebbway_e2e::{
    kafka::{self, TIMEOUT},
    receiver::Receiver,
    server::{eventually, free_port},
};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::harness::*;

fn send_raw(site: &Site, producer: &BaseProducer, messages: &[&[u8]]) -> Result<()> {
    messages
        .iter()
        .try_for_each(|&bytes| kafka::send(producer, BaseRecord::to(&site.name).key("a").payload(bytes)))?;
    Ok(producer.flush(TIMEOUT)?)
}

#[test]
fn bad_records_go_to_the_dead_letter_topic_and_every_record_is_counted() -> Result<()> {
    let site = Site::new()?;
    let worker = site.worker()?;
    let two = format!("{}\n{}", fix("a", 10, DEPOT), fix("a", 10, DEPOT));
    let (spread, jump) = (format!("{:#}", fix("a", 20, DEPOT)), fix("a", 30, 0.5).to_string());
    send_raw(&site, &site.producer, &[b"\xff\0", two.as_bytes(), b"", spread.as_bytes(), jump.as_bytes()])?;
    site.send(&[fix("a", 0, AWAY), fix("a", 100, AWAY)])?;
    site.expect(&["a fence.enter depot", "a fence.exit depot"])?;

    let mut rejected = KAFKA.read(&format!("ebbway.{}.rejected", site.name))?;
    rejected.sort_by_key(|rejection| rejection["line"].as_u64());
    let kept: Vec<_> = rejected
        .iter()
        .map(|rejection| json!([rejection["line"], rejection["fault"], rejection["text"]]))
        .collect();
    assert_eq!(kept, [json!([0, "malformed", "\\xff\0"]), json!([4, "impossibleJump", jump])]);
    for (name, label, value) in [
        ("ebbway_records_total", "processed", 3.0),
        ("ebbway_records_total", "duplicate", 1.0),
        ("ebbway_records_total", "late", 1.0),
        ("ebbway_records_total", "rejected", 2.0),
        ("ebbway_sdo_accesses_total", "hit", 1.0),
        ("ebbway_sdo_accesses_total", "miss", 1.0),
        ("ebbway_sdo_gaps_total", "", 2.0),
        ("ebbway_events_total", "fence.exit", 1.0),
    ] {
        assert_eq!(worker.metric(name, label)?, value, "{name} {label}");
    }
    assert!(worker.metric("ebbway_delay_seconds_count", "")? > 0.0);
    eventually("the levels", || Ok((worker.metric("ebbway_sdo_resident_bytes", "")? > 0.0).then_some(())))?;
    assert!(worker.get("/metrics")?.contains("ebbway_lag_records{"));
    Ok(())
}

#[test]
fn aborted_transactions_are_not_seen_and_their_markers_are_passed() -> Result<()> {
    let site = Site::new()?;
    let _worker = site.worker()?;
    let producer: BaseProducer =
        KAFKA.client().set("transactional.id", &site.name).set("partitioner", "murmur2_random").create()?;
    producer.init_transactions(TIMEOUT)?;
    for (fix, commits) in [(fix("a", 0, DEPOT), true), (fix("a", 10, AWAY), false)] {
        producer.begin_transaction()?;
        send_raw(&site, &producer, &[fix.to_string().as_bytes()])?;
        if commits { producer.commit_transaction(TIMEOUT)? } else { producer.abort_transaction(TIMEOUT)? }
    }
    site.expect(&["a fence.enter depot"])
}

#[test]
fn simulate_feeds_a_csv_topic_and_with_no_sinks_events_go_to_standard_output() -> Result<()> {
    let mut site = Site::new()?;
    site.spec["sinks"].take();
    (site.spec["sources"][0]["format"], site.spec["sources"][0]["columns"]) =
        ("csv".into(), json!(["id", "time", "lon", "lat", "speed"]));
    site.ebbway("simulate --vehicles 100 --rows 5000 --topology site.yaml")?;
    let worker = site.worker()?;
    site.settle()?;
    assert_eq!(worker.metric("ebbway_records_total", "processed")?, 5000.0);
    let log = worker.stop()?;
    assert!(log.contains(r#""type":"overspeed.start""#) && !log.contains("re-keyed"));
    Ok(())
}

#[test]
fn a_webhook_gets_its_secret_and_an_event_that_it_refuses_is_kept() -> Result<()> {
    let (mut site, port) = (Site::new()?, free_port()?);
    let (url, token) = (
        site.secret("url", format!("http://127.0.0.1:{port}/hidden-path\n"))?,
        site.secret("token", "Bearer hidden-token")?,
    );
    site.add_sink(
        json!({"name": "hook", "inputs": ["zones"], "webhook": {"urlFrom": url, "authorization": token}}),
    );
    let worker = site.worker()?;
    let mut speeding = fix("a", 10, AWAY);
    speeding["speed"] = 100.into();
    site.send(&[fix("a", 0, DEPOT), speeding])?;
    worker.await_log("trying again")?;

    let is_entry = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap()["type"] == "fence.enter";
    let receiver =
        Receiver::start(
            port,
            move |post| if is_entry(&post.body) { StatusCode::BAD_REQUEST } else { StatusCode::OK },
        )?;
    let post = eventually("a delivery", || Ok(receiver.accepted().pop()))?;
    assert_eq!(
        (post.path.as_str(), post.headers["authorization"].to_str()?),
        ("/hidden-path", "Bearer hidden-token")
    );
    let [refused] = &KAFKA.read(&format!("ebbway.{}.rejected", site.name))?[..] else { panic!() };
    assert!(refused["fault"] == "undeliverable" && is_entry(refused["text"].as_str().unwrap().as_bytes()));
    assert!(!worker.stop()?.contains("hidden"));
    assert_eq!(receiver.accepted().len(), 1);
    Ok(())
}

#[test]
fn a_worker_is_alive_but_not_ready_until_its_servers_are() -> Result<()> {
    let mut site = Site::new()?;
    site.redis.server.kill();
    let worker = site.launch("", &[])?;
    worker.await_log("cannot use Redis")?;
    assert!(worker.get("/healthz")?.contains(" 200 ") && worker.get("/readyz")?.contains(" 503 "));
    site.redis.roll_back()?;
    worker.once_ready()?.stop().map(drop)
}

#[test]
fn metrics_and_traces_are_sent_over_otlp() -> Result<()> {
    let (site, port) = (Site::new()?, free_port()?);
    let collector = Receiver::start(port, |_| StatusCode::OK)?;
    let worker = site
        .launch("", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://127.0.0.1:{port}"))])?
        .once_ready()?;
    site.send(&[fix("a", 0, DEPOT)])?;
    site.settle()?;
    worker.stop()?;
    for (path, name) in
        [("/v1/metrics", "ebbway.records"), ("/v1/traces", "takeover"), ("/v1/traces", "checkpoint")]
    {
        assert!(
            collector
                .accepted()
                .iter()
                .any(|post| post.path == path && String::from_utf8_lossy(&post.body).contains(name)),
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn a_refused_batch_loses_only_its_unwelcome_event() -> Result<()> {
    let (mut site, port) = (Site::new()?, free_port()?);
    site.add_sink(
        json!({"name": "hook", "webhook": {"url": format!("http://127.0.0.1:{port}"), "batch": 100}}),
    );
    let is_unwelcome = |body: &[u8]| String::from_utf8_lossy(body).contains("09:00:30Z");
    let receiver =
        Receiver::start(
            port,
            move |post| if is_unwelcome(&post.body) { StatusCode::CONFLICT } else { StatusCode::OK },
        )?;
    site.send(&Vec::from_iter((0..20).map(|step| fix("a", 10 * step, [DEPOT, AWAY][step as usize % 2]))))?;
    let _worker = site.worker()?;
    let delivered = || {
        receiver
            .accepted()
            .iter()
            .map(|post| serde_json::from_slice::<Vec<Value>>(&post.body).unwrap().len())
            .sum::<usize>()
    };
    eventually("the deliveries", || Ok((delivered() == 19).then_some(())))?;
    assert_eq!(KAFKA.size(&format!("ebbway.{}.rejected", site.name))?, 1);
    Ok(())
}

#[test]
fn a_kafka_timestamp_in_the_future_holds_up_no_rekeying() -> Result<()> {
    let site = Site::new()?;
    let in_50_minutes_ms = jiff::Timestamp::now().as_millisecond() + 50 * 60_000;
    for (partition, vehicle) in [(0, "a"), (1, "a"), (1, "b")] {
        let text = fix(vehicle, partition.into(), DEPOT).to_string();
        kafka::send(
            &site.producer,
            BaseRecord::to(&site.name)
                .partition(partition)
                .timestamp(in_50_minutes_ms)
                .payload(text.as_bytes()),
        )?;
    }
    site.producer.flush(TIMEOUT)?;
    let worker = site.worker()?;
    worker.await_log("re-keyed")?;
    site.expect(&["a fence.enter depot", "b fence.enter depot"])
}
