use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

pub use anyhow::Result;
use anyhow::{Context, ensure};
use ebbway_e2e::{kafka::Kafka, server::Server};
pub use ebbway_e2e::{link::Quality, mosquitto::Mosquitto, server::eventually};
pub use serde_json::{Value, json};
use tempfile::TempDir;

pub static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::start().unwrap());
pub const START_S: i64 = 1_760_000_400;

pub fn reading(second: i64, value: i64) -> Value {
    json!({"time": START_S + second, "value": value})
}

/// A source whose readings have their own time, on `plant/ID`.
pub fn dated_mqtt(broker: &str) -> Value {
    json!({"key": "id", "time": {"field": "time"}, "mqtt": {"broker": broker, "topics": ["plant/{id}"]}})
}

pub fn each_row(columns: &str) -> Value {
    json!({"name": "q", "query": {"sql": format!("SELECT {columns} FROM readings"), "window": {"rows": 1}}})
}

pub fn totals(name: &str, window: Value) -> Value {
    let sql = "SELECT id, count(*) AS n, sum(value) AS total FROM readings GROUP BY id";
    json!({"name": name, "query": {"sql": sql, "window": window}})
}

pub fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

pub fn topology(name: &str, spec: &Value) -> String {
    json!({"apiVersion": "ebbway.dev/v1alpha1", "kind": "StreamTopology", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// A folder with a topology, whose one source is `readings`.
pub struct Gateway {
    /// That of its topic too.
    pub name: String,
    pub spec: Value,
    /// The agent, after its emulator if it needs one.
    pub program: Vec<PathBuf>,
    pub environment: Vec<(&'static str, String)>,
    folder: TempDir,
    runs: AtomicU32,
}

impl Gateway {
    pub fn new(mut source: Value, stages: &[Value]) -> Result<Self> {
        static GATEWAYS: AtomicU32 = AtomicU32::new(0);
        source["name"] = "readings".into();
        Ok(Self {
            name: format!("gateway{}", GATEWAYS.fetch_add(1, Ordering::Relaxed)),
            spec: json!({"partitions": 1, "sources": [source], "stages": stages}),
            program: vec![env!("CARGO_BIN_EXE_ebbway-edge").into()],
            environment: Vec::new(),
            folder: tempfile::tempdir()?,
            runs: AtomicU32::new(0),
        })
    }

    pub fn sending_to(mut self, broker: &str) -> Result<Self> {
        KAFKA.create_topic(&self.name, 1)?;
        self.spec["connections"] = json!({"kafka": {"brokers": [broker]}});
        self.spec["sinks"] = json!([{"name": "up", "kafka": {"topic": self.name}}]);
        Ok(self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Stores a secret, and returns a reference to it.
    pub fn secret(&self, key: &str, contents: impl AsRef<[u8]>) -> Result<Value> {
        fs::create_dir_all(self.path("secrets/site"))?;
        fs::write(self.path("secrets/site").join(key), contents)?;
        Ok(json!({"name": "site", "key": key}))
    }

    pub fn save(&self) -> Result<()> {
        fs::write(self.path("draft"), topology(&self.name, &self.spec))?;
        Ok(fs::rename(self.path("draft"), self.path("gateway.yaml"))?)
    }

    pub fn command(&self, verb: &str, flags: &str) -> Result<Command> {
        self.save()?;
        let mut command = Command::new(&self.program[0]);
        command
            .args(&self.program[1..])
            .args([verb, "gateway.yaml", "--secrets", "secrets"])
            .args(flags.split_whitespace());
        command
            .current_dir(self.folder.path())
            .env("XDG_STATE_HOME", self.path("home"))
            .env("TMPDIR", self.folder.path());
        command.envs(self.environment.iter().cloned());
        Ok(command)
    }

    pub fn launch(&self, flags: &str) -> Result<Agent> {
        let log = self.path(&format!("{}.log", self.runs.fetch_add(1, Ordering::Relaxed)));
        Ok(Agent {
            server: Server::start(&mut self.command("run", &format!("--listen 127.0.0.1:0 {flags}"))?, &log)?,
        })
    }

    /// An agent whose inputs are up.
    pub fn start(&self, flags: &str) -> Result<Agent> {
        let agent = self.launch(flags)?;
        agent.await_ready(true)?;
        Ok(agent)
    }

    /// Waits for at least `count` different messages in its topic. They must have come in order and with no gap.
    pub fn forwarded(&self, count: usize) -> Result<Vec<Value>> {
        let mut by_number = BTreeMap::new();
        let waited = eventually("messages", || {
            by_number.clear();
            for message in KAFKA.read(&self.name)? {
                let number = message["seq"].as_u64().context("a message has no number")?;
                ensure!(number <= by_number.len() as u64, "{message} comes after a gap");
                let first = by_number.entry(number).or_insert_with(|| message.clone());
                ensure!(*first == message, "one number has two contents: {first} and {message}");
            }
            Ok((by_number.len() >= count).then_some(()))
        });
        waited.with_context(|| format!("{} of {count} came", by_number.len()))?;
        Ok(by_number.into_values().collect())
    }
}

pub struct Agent {
    pub server: Server,
}

impl Agent {
    pub fn await_ready(&self, is_ready: bool) -> Result<()> {
        eventually("readiness", || {
            Ok((self.server.get("/readyz")?.starts_with("HTTP/1.0 200") == is_ready).then_some(()))
        })
    }

    pub fn metric(&self, name: &str, label: &str) -> Result<u64> {
        Ok(self.server.metric(&format!("ebbway_edge_{name}"), label)? as u64)
    }

    pub fn await_metric(&self, name: &str, label: &str, least: u64) -> Result<()> {
        eventually(name, || Ok((self.metric(name, label)? >= least).then_some(())))
    }

    pub fn await_records(&self, count: u64) -> Result<()> {
        self.await_metric("records_total", "", count)
    }

    /// Waits for at least `count` events on standard output, and returns their rows.
    pub fn rows(&self, count: usize) -> Result<Vec<Value>> {
        eventually("rows", || {
            let rows = Vec::from_iter(
                self.server
                    .log()
                    .lines()
                    .filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["row"].take())),
            );
            Ok((rows.len() >= count).then_some(rows))
        })
    }

    pub fn reload(&self) -> Result<()> {
        let before = self.metric("reloads_total", "")?;
        self.server.signal("HUP")?;
        self.await_metric("reloads_total", "", before + 1)
    }

    pub fn stop(mut self) -> Result<()> {
        self.server.signal("TERM")?;
        ensure!(self.server.await_exit()?.success());
        Ok(())
    }
}

impl Drop for Agent {
    /// The test runner shows this only for a test that has failed.
    fn drop(&mut self) {
        let log = self.server.log();
        println!(
            "agent {}:\n{}",
            self.server.id(),
            &log[log.ceil_char_boundary(log.len().saturating_sub(3000))..]
        );
    }
}
