//! What earlier versions stored opens whole. A sample is the first two legs of a drive, ended by a kill. Each test drives the
//! third, and must then have the history and the archive of a run that was never disturbed.

use std::{collections::BTreeSet, fs, ops::Range, path::Path, process::Command, thread, time::Duration};

use anyhow::{Context, Result};
use ebbway_e2e::{
    api::Api,
    kafka::Kafka,
    postgres::Postgres,
    redis::Redis,
    repository, samples,
    server::{Server, eventually, output},
    terminal::{self, Terminal},
};
use ebbway_jt808::{Location, message::*};
use serde_json::{Value, json};

use crate::harness::{START_S, circle};

const VEHICLES: [u64; 3] = [1, 2, 3];
/// In fixes.
const LEGS: [Range<i64>; 3] = [0..120, 120..240, 240..600];
/// The last fix closes no window, so only what is before this one is compared.
const COMPARED: i64 = 480;
const STORES: [&str; 2] = ["redis", "postgres"];

/// Between legs there are 5 min, in which the clock may go on by itself.
fn second(step: i64) -> i64 {
    START_S + 10 * step + 300 * (step / 120).min(2)
}

fn fix(step: i64) -> Location<'static> {
    let speed_kmh = if step < 400 { 20 + (step + 10) % 50 * 7 / 5 } else { 0 };
    let fix = terminal::fix(second(step), [121.4 + 0.001 * step.min(400) as f64, 31.2], speed_kmh as u16);
    Location { alarms: (100..260).contains(&step).into(), ..fix }
}

/// The processes of one topology, which keep all that they store in one folder.
struct Fleet<'a> {
    folder: &'a Path,
    api: Api,
    terminals: String,
    processes: Vec<Server>,
    servers: Option<(Redis, Postgres)>,
}

fn ebbway(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ebbway"));
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

fn start(folder: &Path, arguments: &str) -> Result<Server> {
    let verb = arguments.split(' ').next().unwrap();
    Server::start(&mut ebbway(folder, arguments), &folder.join(verb).with_extension("out"))
}

impl<'a> Fleet<'a> {
    fn in_a_run(folder: &'a Path) -> Result<Self> {
        fs::copy(repository("e2e/samples/fleet.yaml"), folder.join("fleet.yaml"))?;
        let run = start(folder, "run fleet.yaml --state state --api 127.0.0.1:0 --terminals 127.0.0.1:0")?;
        let (api, terminals) = (run.logged_after("console is at ")?, run.logged_after(" terminals on ")?);
        Ok(Self { folder, api: Api::new(&api, None)?, terminals, processes: vec![run], servers: None })
    }

    fn on_servers(folder: &'a Path, kafka: &Kafka, store: &str) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let (redis, postgres) = (Redis::start(&format!("--dir {}", folder.display()))?, Postgres::start()?);
        if folder.join("dump.sql").exists() {
            postgres.restore(&folder.join("dump.sql"))?;
        }
        let connections = json!({
            "prefix": store, "state": store, "kafka": {"brokers": [kafka.address], "sessionTimeout": "6s"},
            "redis": {"url": redis.url()}, "postgres": postgres.connection(),
        });
        let topology = fs::read_to_string(repository("e2e/samples/fleet.yaml"))?
            .replace("terminals: {}", &format!("terminals: {{}}, kafka: {{topic: cars-{store}}}"));
        fs::write(folder.join("fleet.yaml"), format!("{topology}  connections: {connections}\n"))?;
        let worker = start(folder, "worker fleet.yaml --listen 127.0.0.1:0 --create-topics")?;
        let api = start(folder, "api fleet.yaml --listen 127.0.0.1:0 --api 127.0.0.1:0")?;
        let gateway = start(folder, "gateway fleet.yaml --listen 127.0.0.1:0 --terminals 127.0.0.1:0")?;
        Ok(Self {
            folder,
            api: Api::new(&api.logged_after("the console on ")?, None)?,
            terminals: gateway.logged_after(" terminals on ")?,
            processes: vec![worker, api, gateway],
            servers: Some((redis, postgres)),
        })
    }

    /// A terminal registers once, and then has to be known by its code.
    fn connect(&self, number: u64) -> Result<Terminal> {
        let path = self.folder.join(format!("{number}.code"));
        let Ok(code) = fs::read(&path) else {
            self.api.call(
                "POST vehicles",
                json!([{"key": number.to_string(), "plate": format!("沪{number}")}]),
            )?;
            let (terminal, code) =
                eventually("the enrolment", || Ok(Terminal::join(&self.terminals, number).ok()))?;
            return Ok(fs::write(path, code).map(|()| terminal)?);
        };
        let mut terminal = Terminal::connect(&self.terminals, number)?;
        assert_eq!(terminal.ask(AUTHENTICATE, &code)?, 0);
        Ok(terminal)
    }

    /// The first two legs each edit a fence, which is reached in the third.
    fn drive(&self, leg: usize) -> Result<()> {
        let mut yard = circle("yard", 121.8);
        yard["properties"]["vehicles"] = json!(["1"]);
        let edits = [("PUT fences/yard", yard), ("PATCH fences/yard/vehicles", json!({"add": ["2"]}))];
        edits.into_iter().nth(leg).map(|(call, body)| self.api.call(call, body)).transpose()?;
        let mut terminals =
            VEHICLES.iter().map(|&number| self.connect(number)).collect::<Result<Vec<_>>>()?;
        for fixes in Vec::from_iter(LEGS[leg].clone().map(fix)).chunks(6) {
            for terminal in &mut terminals {
                assert_eq!(terminal.ask(BATCH, &terminal::batch(fixes, false))?, 0);
            }
        }
        for number in VEHICLES {
            self.api
                .await_answer(&format!("vehicles/{number}/track?from=2001-01-01&to=2060-01-01"), |track| {
                    track["fixes"].as_array().unwrap().len() as i64 == LEGS[leg].end
                })?;
        }
        Ok(())
    }

    /// The databases are kept as of the first leg, so that the second must come from the topics.
    fn make_sample(self) -> Result<()> {
        self.drive(0)?;
        thread::sleep(Duration::from_secs(5));
        if let Some((redis, postgres)) = &self.servers {
            redis.cli("save")?;
            postgres.dump(&self.folder.join("dump.sql"))?;
        }
        self.drive(1)?;
        thread::sleep(Duration::from_secs(5));
        Ok(fs::remove_file(self.folder.join("fleet.yaml"))?)
    }

    fn history(&self) -> Result<BTreeSet<String>> {
        let end = jiff::Timestamp::from_second(second(COMPARED))?;
        for query in ["long", "whole", "joined", "latest"] {
            self.api.await_answer(&format!("results?stage={query}&from={end}"), |page| {
                page["items"] != json!([])
            })?;
        }
        let lists = ["events", "results"].map(|list| self.api.all(&format!("{list}?limit=10000&to={end}")));
        let plates = self.api.all("vehicles?limit=10")?.into_iter().map(|vehicle| vehicle["plate"].clone());
        let items = lists.into_iter().collect::<Result<Vec<_>>>()?.concat();
        Ok(items.into_iter().chain(plates).map(|item| item.to_string()).collect())
    }

    fn finish(mut self, expected: &BTreeSet<String>) -> Result<()> {
        self.drive(2)?;
        let mut differing = Vec::new();
        let waited = eventually("the same history", || {
            differing = self.history()?.symmetric_difference(expected).take(20).cloned().collect();
            Ok(differing.is_empty().then_some(()))
        });
        waited.with_context(|| differing.join("\n"))?;
        if self.servers.is_none() {
            self.processes[0].signal("TERM")?;
            self.processes[0].await_exit()?;
        }
        eventually("the whole archive", || {
            output(&mut ebbway(self.folder, "replay fleet.yaml --archive raw --stats stats.json"))?;
            let records =
                serde_json::from_slice::<Value>(&fs::read(self.folder.join("stats.json"))?)?["records"]
                    .take();
            Ok((records["read"] == LEGS[2].end * VEHICLES.len() as i64).then_some(()))
        })
    }
}

impl Drop for Fleet<'_> {
    /// The test runner shows this only for a test that has failed.
    fn drop(&mut self) {
        for process in &self.processes {
            process.log().lines().filter(|line| !line.starts_with('{')).for_each(|line| println!("{line}"));
        }
    }
}

fn undisturbed() -> Result<BTreeSet<String>> {
    let folder = tempfile::tempdir()?;
    let fleet = Fleet::in_a_run(folder.path())?;
    (0..LEGS.len()).try_for_each(|leg| fleet.drive(leg))?;
    let history = fleet.history()?;
    for word in "yard city overspeed.end trip.end fatigue.start harsh.braking route.leave alarm.end threshold.start 沪3".split(' ') {
        assert!(history.iter().any(|item| item.contains(word)), "{word}");
    }
    Ok(history)
}

#[test]
fn the_folders_of_earlier_runs_open_whole() -> Result<()> {
    let expected = undisturbed()?;
    samples::all("run")?.iter().try_for_each(|folder| Fleet::in_a_run(folder.path())?.finish(&expected))
}

#[test]
fn the_topics_and_databases_of_earlier_workers_open_whole() -> Result<()> {
    let expected = undisturbed()?;
    for folder in samples::all("workers")? {
        let kafka = Kafka::start_in(&folder.path().join("kafka"))?;
        for store in STORES {
            Fleet::on_servers(&folder.path().join(store), &kafka, store)?.finish(&expected).context(store)?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "`make samples`"]
fn add_samples() -> Result<()> {
    let (run, workers) = (tempfile::tempdir()?, tempfile::tempdir()?);
    Fleet::in_a_run(run.path())?.make_sample()?;
    let kafka = Kafka::start_in(&workers.path().join("kafka"))?;
    for store in STORES {
        Fleet::on_servers(&workers.path().join(store), &kafka, store)?.make_sample()?;
    }
    samples::add("run", run.path()).and(samples::add("workers", workers.path()))
}
