use std::fs;

use anyhow::Result;
use ebbway_e2e::{
    s3::{self, S3, duckdb},
    server::eventually,
    terminal::{self, Terminal, position},
};
use ebbway_jt808::message::POSITION;
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn workers_put_each_record_on_s3_once_through_kills_and_a_replay_gives_what_a_run_does() -> Result<()> {
    let (mut site, s3) = (Site::new()?, S3::start()?);
    let (id, key) = (site.secret("id", s3::KEY_ID)?, site.secret("key", s3::KEY)?);
    let archive = json!({"location": "s3://fleet/raw", "endpoint": s3.endpoint, "every": "200ms", "accessKeyId": id, "secretAccessKey": key});
    site.add_sink(json!({"name": "archive", "archive": archive}));
    let fixes = (0..30).flat_map(|hour| {
        (0..100).map(move |car| {
            fix(&format!("car-{car}"), 3600 * hour + car, if (hour + car) % 3 == 0 { DEPOT } else { AWAY })
        })
    });
    let mut fixes = Vec::from_iter(fixes);
    fixes[7]["lon"] = "unreadable".into();
    let mut worker = site.worker()?;
    for (round, some) in fixes.chunks(1000).enumerate() {
        site.send(some)?;
        eventually("a file", || Ok((worker.metric("ebbway_sink_rows_total", "")? > 0.0).then_some(())))?;
        if round < 2 {
            drop(worker);
            worker = site.worker()?;
        }
    }
    let (consumer, size) =
        (KAFKA.consumer(&format!("ebbway.{}.archive", site.name))?, KAFKA.size(&site.name)?);
    eventually("the archive to catch up", || {
        Ok((KAFKA.committed(&consumer, &site.name)? == size).then_some(()))
    })?;
    assert!(!worker.stop()?.contains(s3::KEY));

    fs::write(site.path("all.jsonl"), String::from_iter(fixes.iter().map(|fix| format!("{fix}\n"))))?;
    let run = site.ebbway("run site.yaml --input cars=all.jsonl --stats run.json")?;
    assert!(run.lines().count() > 1000);
    assert_eq!(site.ebbway("replay site.yaml --secrets secrets --stats replay.json")?, run);
    let records =
        |name| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(site.path(name))?)?["records"].take());
    assert_eq!(records("replay.json")?, records("run.json")?);
    Ok(())
}

#[test]
fn a_run_archives_what_it_has_acknowledged_through_a_kill() -> Result<()> {
    let site = Site::of_terminals(json!({"enrolment": "open"}))?;
    for number in [1, 2] {
        let mut run = site.spawn("run site.yaml --state state --archive raw --terminals 127.0.0.1:0", &[])?;
        let (mut van, _) = Terminal::join(&run.server.logged_after(" terminals on ")?, number)?;
        assert_eq!(
            van.ask(
                POSITION,
                &position(&terminal::fix(jiff::Timestamp::now().as_second(), [DEPOT, 31.2], 7))
            )?,
            0
        );
        if number == 2 {
            run.server.signal("TERM")?;
            run.server.await_exit()?;
        }
    }
    let rows = duckdb(
        &site.path("raw"),
        "SELECT key, speed, record ->> 'ignition' FROM 'cars/*/*.parquet' ORDER BY key",
    )?;
    assert_eq!(rows, "000000000001,7.0,true\n000000000002,7.0,true");
    assert_eq!(site.ebbway("replay site.yaml --archive raw")?.matches("fence.enter").count(), 2);
    Ok(())
}
