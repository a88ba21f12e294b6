//! The servers, and the processes of one topology on them.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::http::StatusCode;
use ebbway_e2e::{
    brokers::Brokers,
    link::Link,
    postgres::Postgres,
    receiver::Receiver,
    redis::Redis,
    server::{Server, eventually, free_port, output},
};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const CARS: &str = "cars";
pub const EVENTS: &str = "events";
pub const PREFIX: &str = "world";
pub const SESSION_S: f64 = 6.0;
const PARTITIONS: i32 = 4;
pub const REDIS: &str = "--repl-diskless-sync-delay 0";

#[derive(Clone, Copy)]
pub struct Setup {
    pub brokers: usize,
    pub state: &'static str,
    pub vehicles: u32,
    /// Fixes a second.
    pub rate: u32,
}

pub struct World {
    pub setup: Setup,
    pub workers: Vec<Server>,
    pub gateway: Option<Server>,
    pub terminals: String,
    pub brokers: Brokers,
    pub redis: Redis,
    pub to_redis: Link,
    pub postgres: Postgres,
    pub webhook: Receiver,
    pub is_webhook_down: Arc<AtomicBool>,
    started: usize,
    folder: TempDir,
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

impl World {
    pub fn start(setup: Setup) -> Result<Self> {
        let (redis, port, is_webhook_down) =
            (Redis::start(REDIS)?, free_port()?, Arc::<AtomicBool>::default());
        let is_down = is_webhook_down.clone();
        let mut world = Self {
            setup,
            workers: Vec::new(),
            gateway: None,
            webhook: Receiver::start(port, move |_| {
                if is_down.load(Relaxed) { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
            })?,
            brokers: Brokers::start(setup.brokers)?,
            to_redis: Link::to(&format!("127.0.0.1:{}", redis.port))?,
            postgres: Postgres::start()?,
            terminals: format!("127.0.0.1:{}", free_port()?),
            redis,
            is_webhook_down,
            started: 0,
            folder: tempfile::tempdir()?,
        };
        for topic in [CARS, "vans"] {
            world.brokers.kafka.create_topic(topic, PARTITIONS)?;
        }
        output(&mut world.ebbway("simulate --rows 0 --cities 3 --edges 60 --fences cities.json")?)?;
        fs::write(world.folder().join("world.yaml"), world.topology(port).to_string())?;
        world.set_expiry("30s")?;
        world.restart_gateway()?;
        (0..2).try_for_each(|_| world.add_worker()).map(|()| world)
    }

    /// The windows wait long, as a stall of the feed is no fault of the platform's.
    fn topology(&self, webhook_port: u16) -> Value {
        let window = json!({"size": "5m", "wait": "5m"});
        let spec = json!({
            "partitions": 2,
            "connections": {
                "prefix": PREFIX,
                "state": self.setup.state,
                "kafka": {"brokers": Vec::from_iter(self.brokers.links.iter().map(|link| &link.address)), "sessionTimeout": format!("{SESSION_S}s")},
                "redis": {"url": format!("redis://{}", self.to_redis.address)},
                "postgres": self.postgres.connection(),
            },
            "sources": [
                {"name": CARS, "key": "id", "time": {"field": "time"}, "position": {"lat": "lat", "lon": "lon", "speed": "speed"}, "kafka": {"topic": CARS}},
                {"name": "vans", "format": "jt808", "terminals": {"enrolment": "open"}, "kafka": {"topic": "vans"}},
            ],
            "stages": [
                {"name": "zones", "input": CARS, "geofence": {"dwell": "20s"}},
                {"name": "speeding", "input": CARS, "overspeed": {"limit": 80}},
                {"name": "trips", "input": CARS, "trips": {}},
                {"name": "each", "query": {"sql": "SELECT id, count(*) AS n, max(speed) AS top FROM cars GROUP BY id", "window": window}},
                {"name": "total", "query": {"sql": "SELECT count(*) AS n FROM cars", "window": window}},
                {"name": "hasty", "input": "vans", "overspeed": {"limit": 80}},
            ],
            "sinks": [
                {"name": "events", "kafka": {"topic": EVENTS}},
                {"name": "hook", "webhook": {"url": format!("http://127.0.0.1:{webhook_port}/"), "batch": 500}},
                {"name": "live", "liveView": {}},
                {"name": "history", "history": {}},
                {"name": "raw", "inputs": [CARS], "archive": {"location": "raw", "every": "2s"}},
            ],
        });
        json!({"apiVersion": "ebbway.dev/v1alpha1", "kind": "StreamTopology", "metadata": {"name": "world"}, "spec": spec})
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn keep_logs(&mut self) -> &Path {
        self.folder.disable_cleanup(true);
        self.folder()
    }

    /// `cargo test --workspace` builds it.
    pub fn ebbway(&self, arguments: &str) -> Result<Command> {
        let mut command = Command::new(ebbway_e2e::built("debug/ebbway")?);
        command.args(arguments.split(' ')).current_dir(self.folder()).env("TMPDIR", self.folder());
        Ok(command)
    }

    fn launch(&mut self, name: &str, flags: &str) -> Result<Server> {
        self.started += 1;
        let mut command = self.ebbway(&format!("{name} world.yaml --listen 127.0.0.1:0 {flags}"))?;
        Server::start(&mut command, &self.folder().join(format!("{:03}-{name}.log", self.started)))
    }

    pub fn add_worker(&mut self) -> Result<()> {
        let worker = self.launch("worker", "--fences cities.json --limits limits.json")?;
        self.workers.push_mut(worker).await_log("metrics on")
    }

    pub fn restart_gateway(&mut self) -> Result<()> {
        self.gateway = None;
        self.gateway = Some(self.launch("gateway", &format!("--terminals {}", self.terminals))?);
        Ok(())
    }

    pub fn set_expiry(&self, expiry: &str) -> Result<()> {
        fs::write(self.folder().join("draft"), json!({"expiry": expiry}).to_string())?;
        Ok(fs::rename(self.folder().join("draft"), self.folder().join("limits.json"))?)
    }

    pub fn require_all_running(&mut self) -> Result<()> {
        for process in self.workers.iter_mut().chain(&mut self.gateway) {
            ensure!(process.is_running(), "a process has ended by itself:\n{}", process.log());
        }
        Ok(())
    }

    /// Waits until a group has committed what the topic holds now.
    fn await_group(&mut self, group: &str, topic: &str) -> Result<()> {
        let (consumer, size) = (
            self.brokers.kafka.consumer(group)?,
            eventually("the topic", || Ok(self.brokers.kafka.size(topic).ok()))?,
        );
        eventually(&format!("{group} to catch up with {topic}"), || {
            self.require_all_running()?;
            Ok(self
                .brokers
                .kafka
                .committed(&consumer, topic)
                .is_ok_and(|committed| committed >= size.max(1))
                .then_some(()))
        })
    }

    pub fn await_progress(&mut self) -> Result<()> {
        self.await_group(PREFIX, CARS)
    }

    pub fn settle(&mut self) -> Result<()> {
        let [history, archive] = ["history.outbox", "archive"].map(|name| format!("{PREFIX}.{name}"));
        [(PREFIX, CARS), (PREFIX, "vans"), (&history, &history), (&archive, CARS)]
            .into_iter()
            .try_for_each(|(group, topic)| self.await_group(group, topic))
    }
}
