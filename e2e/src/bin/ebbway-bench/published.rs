//! The experiments that were published with the methods that Ebbway builds on. The plots go to `docs`.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::Result;
use ebbway_e2e::{
    kafka::Kafka,
    measure::Usage,
    redis::Redis,
    repository,
    server::{Server, eventually, output},
};

use crate::{
    Load, ebbway, plot,
    topic::{PARTITIONS, Run},
    windows,
};

const WINDOWS: [&str; 7] = ["1s", "5s", "7s", "10s", "30s", "10m", "none"];
const WORKERS: [usize; 4] = [1, 2, 3, 4];
/// How long live input comes.
const SECONDS: u64 = 30;

/// Workers that share a topic and a Redis.
struct Crew<'a> {
    run: Run<'a>,
    redis: Redis,
    workers: Vec<Server>,
}

impl<'a> Crew<'a> {
    fn new(kafka: &'a Kafka, folder: &'a Path, topology: &'static str, name: String) -> Result<Self> {
        let run = Run { kafka, folder, topology, input: format!("{name}-input"), name };
        let redis = Redis::start("--appendonly yes")?;
        kafka.create_topic(&run.input, PARTITIONS)?;
        run.write_topology(&redis.url())?;
        Ok(Self { run, redis, workers: Vec::new() })
    }

    /// Returns once each has partitions.
    fn start(&mut self, count: usize) -> Result<()> {
        for number in 0..count {
            let log = self.run.folder.join(format!("{}-{number}.log", self.run.name));
            let arguments = ["worker", "topology.yaml", "--listen=127.0.0.1:0"];
            self.workers.push(Server::start(ebbway(self.run.folder)?.args(arguments), &log)?);
        }
        self.workers.iter().try_for_each(|worker| worker.await_log("taken over"))
    }

    fn total(&self, metric: &str, label: &str) -> Result<f64> {
        self.workers.iter().map(|worker| worker.metric(metric, label)).sum()
    }

    fn catch_up(&mut self) -> Result<()> {
        self.run.kafka.await_group(&mut self.workers[0], &self.run.name, &self.run.input)
    }

    /// The mean delay in milliseconds of live input, after its first third.
    fn delay(&mut self, mut simulate: Command, rate: u64) -> Result<f64> {
        simulate.args(["--topology=topology.yaml", &format!("--rate={rate}")]);
        let mut feed = Server::start(&mut simulate, &self.run.folder.join("feed.log"))?;
        let totals = |crew: &Self| {
            anyhow::Ok((
                crew.total("ebbway_delay_seconds_sum", "")?,
                crew.total("ebbway_delay_seconds_count", "")?,
            ))
        };
        eventually("a warm start", || {
            Ok((self.total("ebbway_records_total", "")? > (SECONDS * rate / 3) as f64).then_some(()))
        })?;
        let before = totals(self)?;
        anyhow::ensure!(feed.await_exit()?.success(), feed.log());
        self.catch_up()?;
        totals(self).map(|after| 1000.0 * (after.0 - before.0) / (after.1 - before.1))
    }
}

fn report<const N: usize>(
    name: &str,
    axis: &str,
    labels: &[String],
    titles: [&str; N],
    rows: &[[f64; N]],
) -> Result<()> {
    println!("\n| {axis} | {} |\n|---|{}", titles.join(" | "), "--:|".repeat(N));
    for (label, row) in labels.iter().zip(rows) {
        println!("| {label} | {} |", row.map(|figure| format!("{figure:.2}")).join(" | "));
    }
    let curves =
        Vec::from_iter((0..N).map(|column| (titles[column], rows.iter().map(|row| row[column]).collect())));
    plot::draw(&repository("docs").join(name), axis, labels, &curves)
}

/// Each vehicle has a fence of its own, and a quarter of them are on the road.
fn against_the_window(kafka: &Kafka, load: Load, folder: &Path) -> Result<()> {
    const RATE: u64 = 10_000;
    let simulate = || {
        let mut command = load.fleet(SECONDS * RATE, folder)?;
        command.arg(format!("--on-the-road={}", load.vehicles / 4));
        anyhow::Ok(command)
    };
    output(simulate()?.args(["--personal", "--fences=own.geojson", "--output=/dev/null"]))?;
    let measure = |window: &str| {
        let (mut crew, path) = (
            Crew::new(kafka, folder, "e2e/fences.yaml", format!("window-{window}"))?,
            folder.join("topology.yaml"),
        );
        let policy = format!(
            "{{apiVersion: ebbway.dev/v1alpha1, kind: SdoPolicy, metadata: {{name: fixed}}, spec: {{expiry: {}}}}}",
            window.replace("none", "365d")
        );
        fs::write(&path, format!("{}  sdoPolicy: fixed\n---\n{policy}\n", fs::read_to_string(&path)?))?;
        output(ebbway(folder)?.args(["fence", "set", "topology.yaml", "own.geojson"]))?;
        crew.start(1)?;
        let delay_ms = crew.delay(simulate()?, RATE)?;
        let [hits, misses] = ["hit", "miss"].map(|result| crew.total("ebbway_sdo_accesses_total", result));
        let mib = |id| Usage::so_far(&[id], Instant::now()).map(|usage| usage.peak_mib);
        Ok([
            100.0 / (1.0 + misses? / hits?),
            delay_ms,
            mib(crew.workers[0].id())?,
            mib(crew.redis.server.id())?,
        ])
    };
    let rows = WINDOWS.into_iter().map(measure).collect::<Result<Vec<_>>>()?;
    let titles = ["Hit rate, %", "Mean delay, ms", "The worker's peak, MiB", "Redis's peak, MiB"];
    report("expiry.svg", "Expiry window", &WINDOWS.map(String::from), titles, &rows)
}

fn against_parallelism(kafka: &Kafka, load: Load, folder: &Path) -> Result<()> {
    const RATE: u64 = 60_000;
    let measure = |count: usize| {
        let crew = |name| Crew::new(kafka, folder, "e2e/windows.yaml", format!("{name}-{count}"));
        let mut live = crew("live")?;
        live.start(count)?;
        let delay_ms = live.delay(windows::simulate(load, SECONDS * RATE, RATE, folder)?, RATE)?;
        drop(live);
        let (mut backlog, rows) = (crew("backlog")?, load.rows / 2);
        output(windows::simulate(load, rows, RATE, folder)?.arg("--topology=topology.yaml"))?;
        let started = Instant::now();
        backlog.start(count)?;
        backlog.catch_up()?;
        Ok([rows as f64 / started.elapsed().as_secs_f64() / 1e6, delay_ms])
    };
    let rows = WORKERS.into_iter().map(measure).collect::<Result<Vec<_>>>()?;
    let titles = ["Million records a second", "Mean delay, ms"];
    report("parallelism.svg", "Workers", &WORKERS.map(|count| count.to_string()), titles, &rows)
}

pub fn repeat(load: Load, folder: &Path) -> Result<()> {
    let kafka = Kafka::start()?;
    against_the_window(&kafka, load, folder)?;
    against_parallelism(&kafka, load, folder)
}
