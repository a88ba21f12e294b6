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

use anyhow::{Context, Result, ensure};
pub use ebbway_e2e::distinct;
use ebbway_e2e::{
    kafka::{self, Kafka, TIMEOUT},
    redis::Redis,
    server::{Server, eventually, output},
};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use tempfile::TempDir;

pub static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::start().unwrap());
pub const PARTITIONS: i32 = 6;
pub const START_S: i64 = 1_760_000_400;
pub const DEPOT: f64 = 121.4;
pub const AWAY: f64 = 121.405;

pub fn fix(vehicle: &str, second: i64, lon: f64) -> Value {
    json!({"id": vehicle, "time": START_S + second, "lon": lon, "lat": 31.2, "speed": 0})
}

pub fn circle(name: &str, lon: f64) -> Value {
    json!({"type": "Feature", "properties": {"name": name, "radius": 100}, "geometry": {"type": "Point", "coordinates": [lon, 31.2]}})
}

/// A topology with a Redis and topics of its own. By default it has one fence, `depot`, and one sink.
pub struct Site {
    pub name: String,
    pub spec: Value,
    pub policy: Value,
    pub redis: Redis,
    pub producer: BaseProducer,
    folder: TempDir,
    workers: AtomicU32,
}

impl Site {
    pub fn new() -> Result<Self> {
        static SITES: AtomicU32 = AtomicU32::new(0);
        let (name, redis) = (format!("site{}", SITES.fetch_add(1, Ordering::Relaxed)), Redis::start("")?);
        KAFKA.create_topic(&name, PARTITIONS)?;
        let spec = json!({
            "partitions": 2,
            "sdoPolicy": "test",
            "connections": {"kafka": {"brokers": [KAFKA.address], "sessionTimeout": "6s"}, "redis": {"url": redis.url()}},
            "sources": [{
                "name": "cars", "format": "jsonl", "key": "id", "time": {"field": "time"},
                "position": {"lat": "lat", "lon": "lon", "speed": "speed"}, "kafka": {"topic": name},
            }],
            "stages": [{"name": "zones", "input": "cars", "geofence": {}}, {"name": "speeding", "input": "cars", "overspeed": {"limit": 65}}],
            "fences": [{"geojson": circle("depot", DEPOT)}],
            "sinks": [{"name": "alerts", "kafka": {"topic": format!("{name}-alerts")}}],
        });
        let (producer, folder) = (KAFKA.producer()?, tempfile::tempdir()?);
        Ok(Self {
            name,
            spec,
            policy: json!({"expiry": "30s"}),
            redis,
            producer,
            folder,
            workers: AtomicU32::new(0),
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn add_sink(&mut self, sink: Value) {
        self.spec["sinks"].as_array_mut().unwrap().push(sink);
    }

    /// Stores a secret, and returns a reference to it.
    pub fn secret(&self, key: &str, contents: impl AsRef<[u8]>) -> Result<Value> {
        fs::create_dir_all(self.path("secrets/test"))?;
        fs::write(self.path("secrets/test").join(key), contents)?;
        Ok(json!({"name": "test", "key": key}))
    }

    /// The topology is in `site.yaml`.
    pub fn command(&self, arguments: &str) -> Result<Command> {
        let resource = |kind, name, spec| json!({"apiVersion": "ebbway.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let text = format!(
            "{}\n---\n{}",
            resource("StreamTopology", &*self.name, &self.spec),
            resource("SdoPolicy", "test", &self.policy)
        );
        // A worker that is just starting may be reading the file.
        fs::write(self.path("draft"), text)?;
        fs::rename(self.path("draft"), self.path("site.yaml"))?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_ebbway"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.folder.path())
            .env("TMPDIR", self.folder.path());
        Ok(command)
    }

    pub fn ebbway(&self, arguments: &str) -> Result<String> {
        output(&mut self.command(arguments)?)
    }

    pub fn launch(&self, flags: &str, environment: &[(&str, &str)]) -> Result<Worker> {
        self.spawn(&format!("worker site.yaml --listen 127.0.0.1:0 --secrets secrets {flags}"), environment)
    }

    /// The source becomes one of terminals, with these settings.
    pub fn of_terminals(settings: Value) -> Result<Self> {
        let mut site = Self::new()?;
        site.spec["sources"] = json!([{"name": "cars", "format": "jt808", "terminals": settings, "kafka": {"topic": site.name}}]);
        Ok(site)
    }

    /// A gateway that is listening, and its address for terminals.
    pub fn gateway(&self, address: &str) -> Result<(Worker, String)> {
        let gateway =
            self.spawn(&format!("gateway site.yaml --listen 127.0.0.1:0 --terminals {address}"), &[])?;
        let address = gateway.server.logged_after(" terminals on ")?;
        Ok((gateway, address))
    }

    pub fn spawn(&self, arguments: &str, environment: &[(&str, &str)]) -> Result<Worker> {
        let log = self.path(&format!("worker{}.log", self.workers.fetch_add(1, Ordering::Relaxed)));
        let mut command = self.command(arguments)?;
        Ok(Worker { server: Server::start(command.envs(environment.iter().copied()), &log)? })
    }

    /// A worker that has taken over at least one partition.
    pub fn worker(&self) -> Result<Worker> {
        self.launch("", &[])?.once_ready()
    }

    /// Keyed by vehicle.
    pub fn send(&self, fixes: &[Value]) -> Result<()> {
        for fix in fixes {
            kafka::send(
                &self.producer,
                BaseRecord::to(&self.name)
                    .key(fix["id"].as_str().unwrap())
                    .payload(fix.to_string().as_bytes()),
            )?;
        }
        Ok(self.producer.flush(TIMEOUT)?)
    }

    /// Waits until checkpoints cover all that was sent.
    pub fn settle(&self) -> Result<()> {
        let (consumer, size) = (KAFKA.consumer(&format!("ebbway.{}", self.name))?, KAFKA.size(&self.name)?);
        eventually("the workers to catch up", || {
            Ok((KAFKA.committed(&consumer, &self.name)? == size).then_some(()))
        })
    }

    /// Waits for at least `count` different events.
    pub fn events(&self, count: usize) -> Result<BTreeMap<String, Value>> {
        let mut events = BTreeMap::new();
        let waited = eventually("events", || {
            events = distinct(KAFKA.read(&format!("{}-alerts", self.name))?)?;
            Ok((events.len() >= count).then_some(()))
        });
        waited.with_context(|| format!("{} of {count} came", events.len()))?;
        Ok(events)
    }

    /// Waits for these events, each as `VEHICLE TYPE FENCE [REASON]`, in any order, and for no others.
    pub fn expect(&self, expected: &[&str]) -> Result<()> {
        self.settle()?;
        let describe = |event: &Value| {
            ["key", "type", "fence", "reason"]
                .iter()
                .filter_map(|field| event[field].as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let (mut found, mut expected): (Vec<_>, _) =
            (self.events(expected.len())?.values().map(describe).collect(), expected.to_vec());
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
        Ok(())
    }
}

pub struct Worker {
    pub server: Server,
}

impl Worker {
    pub fn once_ready(self) -> Result<Self> {
        let is_of_a_source = |line: &str| line.contains("taken over") && !line.contains("partition=ebbway.");
        eventually("a takeover", || Ok(self.server.log().lines().any(is_of_a_source).then_some(())))?;
        eventually("readiness", || Ok(self.get("/readyz")?.starts_with("HTTP/1.0 200").then_some(())))?;
        Ok(self)
    }

    pub fn await_log(&self, text: &str) -> Result<()> {
        self.server.await_log(text)
    }

    pub fn get(&self, path: &str) -> Result<String> {
        self.server.get(path)
    }

    pub fn metric(&self, name: &str, label: &str) -> Result<f64> {
        self.server.metric(name, label)
    }

    pub fn stop(mut self) -> Result<String> {
        self.server.signal("TERM")?;
        let status = self.server.await_exit()?;
        ensure!(status.success(), "it has ended with {status}");
        Ok(self.server.log())
    }

    /// The log of a worker that must end by itself, with a failure.
    pub fn refusal(mut self) -> Result<String> {
        ensure!(self.server.await_exit()?.code() == Some(1));
        Ok(self.server.log())
    }
}

impl Drop for Worker {
    /// The test runner shows this only for a test that has failed.
    fn drop(&mut self) {
        println!("worker {}:\n{}", self.server.id(), self.server.log());
    }
}
