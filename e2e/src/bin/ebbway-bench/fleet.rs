//! A large fleet, of which few are on the road. Each side first takes all fences and one fix of every vehicle, which is not timed.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use ebbway_e2e::{
    kafka::{self, Kafka},
    measure::Usage,
    postgres::Postgres,
    redis::Redis,
    repository,
    server::{Server, output},
};
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use crate::{
    Load, ebbway, peer,
    report::{self, Digest},
    topic::PARTITIONS,
};

#[derive(Parser)]
pub struct Arguments {
    #[arg(long, default_value_t = 1_000_000)]
    registered: u64,
    #[arg(long, default_value_t = 50_000)]
    on_the_road: u64,
    #[arg(long, value_delimiter = ',', default_value = "own,shared")]
    fences: Vec<Fences>,
    #[arg(long, value_delimiter = ',', default_value = "heap,rocksdb,embedded,redis,postgres")]
    sides: Vec<Side>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Fences {
    /// One for each vehicle
    Own,
    /// The limits of 300 cities
    Shared,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Heap,
    Rocksdb,
    Embedded,
    Redis,
    Postgres,
}

struct Bench<'a> {
    folder: &'a Path,
    simulation: String,
    registered: u64,
    rows: u64,
    fences: Fences,
    /// With all fences in its control log.
    kafka: Option<Kafka>,
}

struct Outcome {
    usage: Usage,
    digest: Digest,
    note: String,
}

/// Waits until a process has nothing more to do, and says what it has taken.
fn once_idle(id: u32) -> Result<Usage> {
    let mut before = Usage::so_far(&[id], Instant::now())?;
    loop {
        sleep(Duration::from_secs(2));
        let now = Usage::so_far(&[id], Instant::now())?;
        if now.cpu_s - std::mem::replace(&mut before, now).cpu_s < 0.1 {
            return Ok(now);
        }
    }
}

fn digest(events: impl Iterator<Item = Result<Value>>) -> Result<Digest> {
    let visits = events.filter(|event| event.as_ref().map_or(true, |event| event.get("fence").is_some()));
    Digest::of(visits, report::fence_identity)
}

impl Bench<'_> {
    /// A million of them are 14 GB of text, so they are made each time, and kept nowhere.
    fn with_own_fences<T>(&self, take: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut simulate = ebbway(self.folder)?;
        let _simulation = Server::start(
            simulate.args(self.simulation.split(' ')).args(["--rows=0", "--personal", "--fences=own.pipe"]),
            &self.folder.join("own.log"),
        )?;
        take()
    }

    /// The first fix of every vehicle, and the rest.
    fn inputs(&self) -> Result<[impl Iterator<Item = String>; 2]> {
        let lines = |skip: u64, take| {
            io::Result::Ok(
                BufReader::new(File::open(self.folder.join("fixes.csv"))?)
                    .lines()
                    .map_while(Result::ok)
                    .skip(skip as usize)
                    .take(take as usize),
            )
        };
        Ok([lines(1, self.registered)?, lines(1 + self.registered, self.rows)?])
    }

    fn through_a_pipe(&self, command: &mut Command, needs_fences: bool) -> Result<Outcome> {
        let (events, log) = (self.folder.join("events.jsonl"), self.folder.join("log"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(File::create(&events)?)
            .stderr(File::create(&log)?)
            .spawn()?;
        let mut pipe = io::BufWriter::with_capacity(1 << 16, child.stdin.take().context("there is no pipe")?);
        let mut feed = || {
            if needs_fences {
                io::copy(&mut File::open(self.folder.join("own.pipe"))?, &mut pipe)?;
            }
            let [before, after] = self.inputs()?.map(|mut lines| {
                lines.try_for_each(|line| writeln!(pipe, "{line}")).and_then(|()| pipe.flush())?;
                once_idle(child.id())
            });
            anyhow::Ok((before?, after?))
        };
        let fed = feed();
        drop(pipe);
        ensure!(child.wait()?.success(), fs::read_to_string(&log)?);
        let ((before, after), lines) = (fed?, BufReader::new(File::open(&events)?).lines());
        let digest = digest(lines.map(|line| Ok(serde_json::from_str(&line?)?)))?;
        Ok(Outcome {
            usage: Usage { cpu_s: after.cpu_s - before.cpu_s, ..after },
            digest,
            note: String::new(),
        })
    }

    fn in_one_process(&self, side: Side) -> Result<Outcome> {
        let (is_own, shared) =
            (self.fences == Fences::Own, (self.fences == Fences::Shared).then_some("cities.json"));
        let mut command;
        if side == Side::Embedded {
            command = ebbway(self.folder)?;
            command.arg("run").arg(repository("e2e/fleet.yaml")).args([
                "--input=cars=-",
                "--fences",
                shared.unwrap_or("own.pipe"),
            ]);
        } else {
            // What its state needs, and a tenth more. Little of it is short-lived.
            let state_mib = if side == Side::Heap {
                self.registered * if is_own { 11_000 } else { 450 } / (1 << 20)
            } else {
                0
            };
            command = peer(
                "FleetJob",
                &["-XX:+UseSerialGC", "-Xmn96m", &format!("-Xmx{}m", 256 + state_mib)],
                self.folder,
            )?;
            command.arg(if side == Side::Heap { "hashmap" } else { "rocksdb" }).args(shared);
        }
        let mut measure = || self.through_a_pipe(&mut command, is_own && side != Side::Embedded);
        if is_own { self.with_own_fences(measure) } else { measure() }
    }

    fn on_a_worker(&mut self, side: Side) -> Result<Outcome> {
        let (redis, name) = (Redis::start("")?, if side == Side::Redis { "redis" } else { "postgres" });
        let postgres = (side == Side::Postgres)
            .then(|| Postgres::start_on("127.0.0.1", "-c max_wal_size=1GB"))
            .transpose()?;
        let (is_new, kafka) = (self.kafka.is_none(), self.kafka.take().map_or_else(Kafka::start, Ok)?);
        let connections = json!({
            "prefix": "fleet", "state": name, "kafka": {"brokers": [kafka.address]}, "redis": {"url": redis.url()},
            "postgres": postgres.as_ref().map(Postgres::connection),
        });
        // Both sides have one control log, and sources of their own.
        let topology = fs::read_to_string(repository("e2e/fleet.yaml"))?
            .replace("cars", name)
            .replace("format: csv", &format!("format: csv\n      kafka: {{topic: {name}}}"));
        let sinks = json!([{"name": "visits", "inputs": ["zones"], "kafka": {"topic": format!("{name}-visits")}}, {"name": "all", "inputs": ["trips", "pace"], "kafka": {"topic": "rest"}}]);
        fs::write(
            self.folder.join("fleet.yaml"),
            format!("{topology}  connections: {connections}\n  sinks: {sinks}\n"),
        )?;
        if is_new {
            let set = |path| output(ebbway(self.folder)?.args(["fence", "set", "fleet.yaml", path]));
            if self.fences == Fences::Own {
                self.with_own_fences(|| set("own.pipe"))
            } else {
                set("cities.json")
            }?;
        }
        kafka.create_topic(name, PARTITIONS)?;
        let (producer, mut starts) = (kafka.producer()?, 0..);
        let mut start = || {
            let (log, started) =
                (self.folder.join(format!("{name}-{}.log", starts.next().unwrap_or(0))), Instant::now());
            fs::write(&log, "")?;
            let mut worker = Server::start(
                ebbway(self.folder)?.args(["worker", "fleet.yaml", "--listen=127.0.0.1:0"]),
                &log,
            )?;
            while worker.log().matches("taken over").count() < PARTITIONS as usize {
                ensure!(worker.is_running(), worker.log());
                sleep(Duration::from_millis(10));
            }
            anyhow::Ok((worker, started.elapsed()))
        };
        let stop = |mut worker: Server| worker.signal("TERM").and_then(|()| worker.await_exit());
        let store = || {
            postgres
                .as_ref()
                .map_or_else(|| Usage::so_far(&[redis.server.id()], Instant::now()), Postgres::usage)
        };
        let (mut usages, mut restart) = (Vec::new(), Duration::ZERO);
        for lines in self.inputs()? {
            for line in lines {
                kafka::send(
                    &producer,
                    BaseRecord::to(name)
                        .key(line.split(',').next().unwrap_or_default())
                        .payload(line.as_bytes()),
                )?;
            }
            producer.flush(kafka::TIMEOUT)?;
            let (before, (mut worker, _)) = (store()?, start()?);
            kafka.await_group(&mut worker, "fleet", name)?;
            usages = vec![Usage::so_far(&[worker.id()], Instant::now())?, before, store()?];
            stop(worker)?;
            let (worker, took) = start()?;
            restart = stop(worker).map(|_| took)?;
        }
        let [worker, before, store] = usages[..] else { unreachable!("there are two inputs") };
        let digest =
            digest(ebbway_e2e::distinct(kafka.read(&format!("{name}-visits"))?)?.into_values().map(Ok))?;
        let note = format!(
            "The worker has {:.0} MiB, and restarts in {:.2} s",
            worker.peak_mib,
            restart.as_secs_f64()
        );
        self.kafka = Some(kafka);
        Ok(Outcome {
            usage: Usage {
                cpu_s: worker.cpu_s + store.cpu_s - before.cpu_s,
                peak_mib: worker.peak_mib + store.peak_mib,
                ..worker
            },
            digest,
            note,
        })
    }
}

pub fn compare(
    Arguments { registered, on_the_road, fences, sides }: &Arguments,
    load: Load,
    folder: &Path,
) -> Result<()> {
    let (rows, simulation) = (
        load.rows / 4,
        format!(
            "simulate --vehicles={registered} --on-the-road={on_the_road} --cities=300 --seed={}",
            load.seed
        ),
    );
    output(ebbway(folder)?.args(simulation.split(' ')).args([
        &format!("--rows={}", registered + rows),
        "--output=fixes.csv",
        "--fences=cities.json",
    ]))?;
    output(Command::new("mkfifo").arg(folder.join("own.pipe")))?;
    for &fences in fences {
        let (mut bench, mut expected) = (
            Bench {
                folder,
                simulation: simulation.clone(),
                registered: *registered,
                rows,
                fences,
                kafka: None,
            },
            None,
        );
        println!("\n{registered} vehicles, {on_the_road} on the road, {rows} fixes. Fences: {fences:?}.\n");
        println!("| | Records per CPU-second | Peak RSS | |\n|---|--:|--:|---|");
        for &side in sides {
            let outcome = if let Side::Redis | Side::Postgres = side {
                bench.on_a_worker(side)
            } else {
                bench.in_one_process(side)
            };
            let name = [
                "Flink, heap",
                "Flink, RocksDB",
                "`ebbway run`",
                "A worker and Redis",
                "A worker and PostgreSQL",
            ][side as usize];
            let Outcome { usage, digest, note } = outcome.context(name)?;
            println!(
                "| {name} | {:.3} million | {:.0} MiB | {note} |",
                rows as f64 / usage.cpu_s / 1e6,
                usage.peak_mib
            );
            ensure!(
                digest != Digest::default() && digest == *expected.get_or_insert(digest),
                "{name} has found other visits: {digest:?}, not {expected:?}"
            );
        }
    }
    Ok(())
}
