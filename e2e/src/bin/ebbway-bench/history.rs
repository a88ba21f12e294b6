//! The history in PostgreSQL, beside what the bare server can do.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ebbway_e2e::{
    measure::{Usage, median},
    postgres::Postgres,
    server::output,
};
use serde_json::{Value, json};

use crate::{Load, servers::Servers};

const DAY: &str = "2025-01-06";
const FIXES_A_DAY: u32 = 2880;
const ASKED: u32 = 300;

/// The wall time and PostgreSQL's CPU time of filling the empty table. `fill` returns when it began.
fn time(postgres: &Postgres, rows: u64, fill: impl FnOnce() -> Result<Instant>) -> Result<[f64; 2]> {
    postgres.sql("TRUNCATE fixes, vehicles")?;
    postgres.sql("CHECKPOINT")?;
    let before = postgres.usage()?.cpu_s;
    let wall_s = fill()?.elapsed().as_secs_f64();
    // The time of a process that is just ending is counted nowhere.
    std::thread::sleep(Duration::from_secs(1));
    let times = [wall_s, postgres.usage()?.cpu_s - before];
    ensure!(postgres.sql("SELECT count(*) FROM fixes")? == rows.to_string(), "rows are missing");
    Ok(times)
}

pub fn compare_writes(load: Load, folder: &Path) -> Result<()> {
    let (servers, rows, mut rounds) = (Servers::start(folder)?, load.rows / 4, Vec::new());
    output(load.simulate(rows, folder)?.arg("--topology=topology.yaml"))?;
    drop(servers.api()?);
    for round in 0..load.rounds {
        // With no server to write to, all rows wait in the outbox.
        let prefix = format!("round-{round}");
        let nowhere = json!({"url": "postgres://127.0.0.1:1/none", "username": "none"});
        servers.describe(servers.spec(&prefix, "fixes", nowhere))?;
        let mut worker = servers.launch("worker")?;
        servers.kafka.await_group(&mut worker, &prefix, "fixes")?;
        worker.signal("TERM").and_then(|()| worker.await_exit())?;
        servers.describe(servers.spec(&prefix, "fixes", servers.postgres.connection()))?;
        let (mut worker, mut own) = (None, Usage::default());
        let [sink_s, sink_cpu_s] = time(&servers.postgres, rows, || {
            let worker = worker.insert(servers.launch("worker")?);
            worker.await_log("taken over")?;
            let started = Instant::now();
            while worker.metric("ebbway_sink_rows_total", "")? < rows as f64 {
                ensure!(started.elapsed() < Duration::from_secs(3600), worker.log());
                std::thread::sleep(Duration::from_millis(100));
            }
            own = Usage::so_far(&[worker.id()], started)?;
            Ok(started)
        })?;
        drop(worker);
        let file = servers.postgres.folder.path().join("fixes.bin");
        servers.postgres.sql(&format!(
            "COPY (SELECT * FROM fixes ORDER BY time, md5(key)) TO '{}' BINARY",
            file.display()
        ))?;
        let [bare_s, bare_cpu_s] = time(&servers.postgres, rows, || {
            let started = Instant::now();
            servers.postgres.sql(&format!("\\copy fixes FROM '{}' BINARY", file.display())).map(|_| started)
        })?;
        rounds.push([bare_s, bare_cpu_s, sink_s, sink_cpu_s + own.cpu_s, own.peak_mib]);
    }
    let [bare_s, bare_cpu_s, sink_s, sink_cpu_s, peak_mib] =
        std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()));
    println!("\nThe history: {rows} fixes. The worker's peak RSS is {peak_mib:.0} MiB.\n");
    println!(
        "| | Rows a second | Against COPY | Rows per CPU-second | Against COPY |\n|---|--:|--:|--:|--:|"
    );
    for (name, wall_s, cpu_s) in
        [("A bare binary COPY", bare_s, bare_cpu_s), ("The sink", sink_s, sink_cpu_s)]
    {
        let [rate, cpu_rate] = [wall_s, cpu_s].map(|seconds| rows as f64 / seconds);
        println!(
            "| {name} | {rate:.0} | {:.2}× | {cpu_rate:.0} | {:.2}× |",
            bare_s / wall_s,
            bare_cpu_s / cpu_s
        );
    }
    Ok(())
}

/// One day's partition, with its rows in the order of their times, as the sink leaves them.
fn fill_day(postgres: &Postgres, vehicles: u32) -> Result<()> {
    postgres.sql(&format!(
        "DROP TABLE IF EXISTS day; CREATE UNLOGGED TABLE day (LIKE fixes) WITH (autovacuum_enabled = off);
        INSERT INTO day SELECT timestamptz '{DAY}' + step * interval '30 s', 30 + car * 1e-5::float8,
            117 + (step / 200 * 100 + least(step % 200, 100)) * 0.003::float8, (step % 200 < 100)::int * 35, 'car-' || car, 'cars'
        FROM (SELECT generate_series(0, {FIXES_A_DAY} - 1) AS step) steps, LATERAL generate_series(step * 0, {vehicles} - 1) car;
        ALTER TABLE fixes ATTACH PARTITION day FOR VALUES FROM ('{DAY}') TO (date '{DAY}' + 1)"
    ))?;
    postgres.sql("VACUUM ANALYZE day").map(drop)
}

pub fn compare_tracks(load: Load, folder: &Path) -> Result<()> {
    let (servers, runtime) =
        (Servers::start(folder)?, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let (_server, api) = servers.api()?;
    let address = format!("host=127.0.0.1 port={} user=postgres", servers.postgres.port);
    let (client, connection) = runtime.block_on(tokio_postgres::connect(&address, tokio_postgres::NoTls))?;
    runtime.spawn(connection);
    let sql = format!(
        "SELECT time, lat, lon, speed FROM fixes WHERE key = $1 AND time >= '{DAY}' AND time < date '{DAY}' + 1 ORDER BY time"
    );
    println!(
        "\nA vehicle's day of {FIXES_A_DAY} fixes.\n\n| Rows | The bare query | The API | Against the query |\n|--:|--:|--:|--:|"
    );
    for vehicles in [load.vehicles / 10, load.vehicles] {
        fill_day(&servers.postgres, vehicles)?;
        let (statement, mut times_ms) = (runtime.block_on(client.prepare(&sql))?, [Vec::new(), Vec::new()]);
        // No vehicle is asked for twice.
        for turn in 0..2 * ASKED {
            let (key, started) = (format!("car-{}", turn * vehicles / (2 * ASKED)), Instant::now());
            if turn % 2 == 0 {
                ensure!(runtime.block_on(client.query(&statement, &[&key]))?.len() == FIXES_A_DAY as usize);
                times_ms[0].push(started.elapsed().as_secs_f64() * 1e3);
            } else {
                let answer = api
                    .request(&format!("GET vehicles/{key}/track?from={DAY}&to={DAY}T23:59:59Z"))?
                    .send()?
                    .bytes()?;
                times_ms[1].push(started.elapsed().as_secs_f64() * 1e3);
                ensure!(
                    serde_json::from_slice::<Value>(&answer)?["fixes"].as_array().map(Vec::len)
                        == Some(FIXES_A_DAY as usize)
                );
            }
        }
        let ([bare_ms, api_ms], millions) = (times_ms.map(median), f64::from(vehicles * FIXES_A_DAY) / 1e6);
        println!("| {millions:.0} million | {bare_ms:.2} ms | {api_ms:.2} ms | {:.2}× |", api_ms / bare_ms);
    }
    Ok(())
}
