//! PostgreSQL, as the history and as the state store.

use std::fs;

use anyhow::{Context, Result};
use ebbway_e2e::{
    postgres::{self, Postgres},
    server::eventually,
};
use ebbway_postgres::PostgresStore;
use serde_json::json;

use crate::{harness::*, servers::NoSecrets};

fn with_history(history: serde_json::Value) -> Result<(Site, Postgres)> {
    let (mut site, postgres) = (Site::new()?, Postgres::start()?);
    site.spec["connections"]["postgres"] = postgres.connection();
    site.add_sink(json!({"name": "history", "history": history}));
    Ok((site, postgres))
}

fn await_rows(postgres: &Postgres, sql: &str, wanted: &str) -> Result<()> {
    eventually(sql, || Ok(postgres.sql(sql).ok().filter(|rows| rows == wanted)))
        .with_context(|| format!("{:?}", postgres.sql(sql)))
        .map(drop)
}

#[tokio::test]
async fn postgres_conforms_as_a_store() -> Result<()> {
    let server = Postgres::start()?;
    let postgres =
        ebbway_postgres::Postgres::new(&serde_json::from_value(server.connection())?, "test", &NoSecrets)?;
    Ok(ebbway_sdo::conformance::check(&PostgresStore::open(postgres).await?).await?)
}

#[test]
fn each_row_is_stored_once_through_kills_and_rollbacks_of_both_databases() -> Result<()> {
    let (mut site, mut postgres) = with_history(json!({}))?;
    let send = |site: &Site, round: i64| {
        let seconds = (0..10).map(|step| 600 * round + 60 * step);
        let fixes = seconds.flat_map(|second| {
            (0..100).map(move |car| {
                fix(&format!("car\0{car}"), second, if second % 120 == 0 { DEPOT } else { AWAY })
            })
        });
        site.send(&Vec::from_iter(fixes))
    };
    let counts = "SELECT count(*), (SELECT count(*) FROM events), (SELECT count(*) FROM vehicles WHERE time = (SELECT max(time) FROM fixes)) FROM fixes";
    let worker = site.worker()?;
    send(&site, 0)?;
    await_rows(&postgres, counts, "1000|1000|100")?;
    site.settle()?;
    site.redis.cli("save")?;
    postgres.crash_and("cp -a data earlier")?;
    send(&site, 1)?;
    await_rows(&postgres, counts, "2000|2000|100")?;

    postgres.crash_and("rm -r data && mv earlier data")?;
    send(&site, 2)?;
    await_rows(&postgres, counts, "3000|3000|100")?;
    send(&site, 3)?;
    drop(worker);
    site.redis.roll_back()?;
    let _worker = site.worker()?;
    site.send(&[
        fix("car\x001", 30, DEPOT),
        fix("car\x001", 60, AWAY),
        fix("car\x001", -86_400 * 900, DEPOT),
    ])?;
    await_rows(&postgres, counts, "4002|4000|100")?;
    let ids = Vec::from_iter(site.events(4000)?.into_keys()).join("\n");
    await_rows(&postgres, "SELECT id FROM events ORDER BY id", &ids)
}

#[test]
fn days_are_partitions_but_for_wrong_clocks_and_go_with_their_retention() -> Result<()> {
    let (mut site, postgres) = with_history(json!({}))?;
    let (worker, now_s) = (site.worker()?, jiff::Timestamp::now().as_second() - START_S);
    site.send(&[0, 1, 9, 100, 2000].map(|days| fix("a", now_s - days * 86_400, DEPOT)))?;
    let partitions = "SELECT count(*), count(DISTINCT tableoid), count(*) FILTER (WHERE tableoid = 'fixes_other'::regclass) FROM fixes";
    await_rows(&postgres, partitions, "5|4|2")?;
    postgres.sql(&format!(
        "SELECT add_day('fixes', date_trunc('day', to_timestamp({})))",
        START_S + now_s - 2000 * 86_400
    ))?;
    await_rows(&postgres, partitions, "5|5|1")?;
    worker.stop()?;
    site.spec["sinks"][1]["history"]["retention"] = "7d".into();
    let _worker = site.worker()?;
    await_rows(&postgres, partitions, "2|2|0")
}

#[test]
fn state_is_kept_in_postgres_over_tls_and_a_purge_leaves_the_history() -> Result<()> {
    let (mut site, postgres) = with_history(json!({}))?;
    let (ca, password) = (
        site.secret("ca", fs::read(postgres.folder.path().join("cert.pem"))?)?,
        site.secret("postgres", postgres::PASSWORD)?,
    );
    let connections = &mut site.spec["connections"];
    connections["postgres"] = json!({"url": connections["postgres"]["url"], "username": "fleet", "password": password, "tls": {"ca": ca}});
    (connections["state"], site.policy) = ("postgres".into(), json!({"expiry": "1s"}));
    let worker = site.worker()?;
    site.send(&[fix("a", 0, DEPOT), fix("b", 0, DEPOT), fix("b", 60, DEPOT)])?;
    site.settle()?;
    let mut logs = worker.server.log();
    drop(worker);
    let worker = site.worker()?;
    site.send(&[fix("a", 70, AWAY)])?;
    site.expect(&["a fence.enter depot", "b fence.enter depot", "a fence.exit depot"])?;
    assert_eq!(site.redis.cli("keys *objects")?, "");
    let counts = format!(
        "SET search_path = ebbway_{}; SELECT count(*), (SELECT count(*) > 0 FROM state_objects) FROM fixes",
        site.name
    );
    await_rows(&postgres, &counts, "4|t")?;
    logs += &worker.stop()?;
    site.ebbway("purge site.yaml --yes --secrets secrets")?;
    await_rows(&postgres, &counts, "4|f")?;

    site.spec["connections"]["prefix"] = format!("ebbway-{}", site.name).into();
    assert!(site.launch("", &[])?.refusal()?.contains("is that of the prefix"));
    site.spec["connections"]["prefix"].take();
    postgres.sql(&format!("INSERT INTO ebbway_{}.migrations VALUES ('state', 99)", site.name))?;
    assert!(site.launch("", &[])?.refusal()?.contains("have version 99"));
    site.secret("postgres", "wrong-password")?;
    logs += &site.launch("", &[])?.refusal()?;
    assert!(
        logs.contains("password authentication failed")
            && !logs.contains(postgres::PASSWORD)
            && !logs.contains("wrong-password")
    );
    Ok(())
}
