//! The fence workload on a topic of JSON fixes, with checkpoints on.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::Result;
use ebbway_e2e::{
    kafka::Kafka,
    measure::Usage,
    redis::Redis,
    repository,
    server::{Server, output},
};
use serde_json::{Value, json};

use crate::{
    Load, TUNED_JAVA, bare, ebbway, peer,
    report::{self, Digest},
};

pub const PARTITIONS: i32 = 16;

enum Contender {
    Peer(&'static str, &'static [&'static str]),
    Ebbway,
    Bare,
}

const CONTENDERS: [(&str, Contender); 6] = [
    ("Flink", Contender::Peer("KafkaFenceJob", TUNED_JAVA)),
    ("Flink, JVM defaults", Contender::Peer("KafkaFenceJob", &[])),
    ("Kafka Streams", Contender::Peer("FenceStream", TUNED_JAVA)),
    ("Kafka Streams, JVM defaults", Contender::Peer("FenceStream", &[])),
    ("Ebbway, with its Redis", Contender::Ebbway),
    ("A bare consume loop", Contender::Bare),
];

/// The names that one run uses.
pub struct Run<'a> {
    pub kafka: &'a Kafka,
    pub folder: &'a Path,
    /// The file benchmark's, in the repository.
    pub topology: &'static str,
    pub input: String,
    /// Names the group, and the topic of events.
    pub name: String,
}

impl Run<'_> {
    pub fn kafka_sink(&self) -> Value {
        json!({"name": "events", "kafka": {"topic": self.name}})
    }

    /// Writes `topology.yaml`: the file benchmark's topology, between two topics.
    pub fn write_topology(&self, redis_url: &str) -> Result<()> {
        self.write_topology_with(redis_url, &self.kafka_sink())
    }

    fn write_topology_with(&self, redis_url: &str, sink: &Value) -> Result<()> {
        let Self { input, name, kafka: Kafka { address, .. }, .. } = self;
        let source = format!("format: jsonl\n      kafka: {{topic: {input}}}");
        let text = fs::read_to_string(repository(self.topology))?.replace("format: csv", &source)
            + &format!(
                "  connections: {{prefix: {name}, kafka: {{brokers: ['{address}']}}, redis: {{url: '{redis_url}'}}}}\n"
            )
            + &format!("  sinks: [{sink}]\n");
        Ok(fs::write(self.folder.join("topology.yaml"), text)?)
    }

    pub fn worker(&self, redis: &Redis) -> Result<Command> {
        self.worker_with(redis, &self.kafka_sink())
    }

    pub fn worker_with(&self, redis: &Redis, sink: &Value) -> Result<Command> {
        self.write_topology_with(&redis.url(), sink)?;
        let mut command = ebbway(self.folder)?;
        command.args(["worker", "topology.yaml", "--listen=127.0.0.1:0"]);
        command.args(self.topology.contains("fences").then_some("--fences=fences.geojson"));
        Ok(command)
    }

    pub fn start(&self, command: &mut Command) -> Result<Server> {
        self.kafka.create_topic(&self.name, 1)?;
        Server::start(command, &self.folder.join(format!("{}.log", self.name)))
    }

    fn measure(&self, contender: &Contender, rows: u64) -> Result<(Usage, Option<Digest>)> {
        let redis =
            matches!(contender, Contender::Ebbway).then(|| Redis::start("--appendonly yes")).transpose()?;
        let mut command = match (contender, &redis) {
            (_, Some(redis)) => self.worker(redis)?,
            (Contender::Peer(class, java_options), _) => {
                let mut command = peer(class, java_options, self.folder)?;
                command.args([&self.kafka.address, &self.name, &self.input, &self.name, "fences.geojson"]);
                command
            }
            _ => bare::command(self, &format!("--rows={rows}"))?,
        };
        let (usage, events) = self.consume(&mut command, redis.as_ref())?;
        let digest = Digest::of(events.into_iter().map(Ok), report::fence_identity)?;
        Ok((usage, (!matches!(contender, Contender::Bare)).then_some(digest)))
    }

    /// Runs a command until it has committed the whole topic. Returns its events too.
    pub fn consume(&self, command: &mut Command, redis: Option<&Redis>) -> Result<(Usage, Vec<Value>)> {
        let (started, mut process) = (Instant::now(), self.start(command)?);
        self.kafka.await_group(&mut process, &self.name, &self.input)?;
        let ids: Vec<u32> =
            [Some(process.id()), redis.map(|redis| redis.server.id())].into_iter().flatten().collect();
        Ok((Usage::so_far(&ids, started)?, self.kafka.read(&self.name)?))
    }
}

/// A topic for each size of input, which many runs read.
pub struct Backlogs<'a> {
    kafka: &'a Kafka,
    folder: &'a Path,
    topology: &'static str,
    runs: u32,
}

impl<'a> Backlogs<'a> {
    pub fn fill(
        kafka: &'a Kafka,
        folder: &'a Path,
        topology: &'static str,
        load: Load,
        simulate: impl Fn(u64) -> Result<Command>,
    ) -> Result<Self> {
        let mut this = Self { kafka, folder, topology, runs: 0 };
        for rows in load.sizes() {
            let run = this.run(rows);
            kafka.create_topic(&run.input, PARTITIONS)?;
            run.write_topology("redis://127.0.0.1")?;
            output(simulate(rows)?.arg("--topology=topology.yaml"))?;
        }
        Ok(this)
    }

    pub fn run(&mut self, rows: u64) -> Run<'a> {
        self.runs += 1;
        let Self { kafka, folder, topology, runs } = *self;
        Run { kafka, folder, topology, input: format!("input-{rows}"), name: format!("run-{runs}") }
    }
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    let kafka = Kafka::start()?;
    let mut backlogs =
        Backlogs::fill(&kafka, folder, "e2e/fences.yaml", load, |rows| load.simulate(rows, folder))?;
    report::compare("From a topic", load, &CONTENDERS, |contender, rows| {
        backlogs.run(rows).measure(contender, rows)
    })
}
