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
    /// Writes `topology.yaml`: the file benchmark's topology, between two topics.
    pub fn write_topology(&self, redis_url: &str) -> Result<()> {
        let Self { input, name, kafka: Kafka { address, .. }, .. } = self;
        let source = format!("format: jsonl\n      kafka: {{topic: {input}}}");
        let text = fs::read_to_string(repository(self.topology))?.replace("format: csv", &source)
            + &format!(
                "  connections: {{prefix: {name}, kafka: {{brokers: ['{address}']}}, redis: {{url: '{redis_url}'}}}}\n"
            )
            + &format!("  sinks: [{{name: events, kafka: {{topic: {name}}}}}]\n");
        Ok(fs::write(self.folder.join("topology.yaml"), text)?)
    }

    pub fn worker(&self, redis: &Redis) -> Result<Command> {
        self.write_topology(&redis.url())?;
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
        let (usage, events) = self.consume(&mut command, redis.as_ref(), rows)?;
        let digest = events.iter().try_fold(Digest::default(), |digest, event| {
            anyhow::Ok(digest.with(&report::fence_identity(event)?))
        })?;
        Ok((usage, (!matches!(contender, Contender::Bare)).then_some(digest)))
    }

    /// Runs a command until it has committed the whole topic. Returns its events too.
    pub fn consume(
        &self,
        command: &mut Command,
        redis: Option<&Redis>,
        rows: u64,
    ) -> Result<(Usage, Vec<serde_json::Value>)> {
        let (group, started, mut process) =
            (self.kafka.consumer(&self.name)?, Instant::now(), self.start(command)?);
        let mut committed = 0;
        while committed < rows as i64 {
            let before = committed;
            process.await_ready(|| {
                committed = self.kafka.committed(&group, &self.input).unwrap_or(before);
                committed > before
            })?;
        }
        let ids: Vec<u32> =
            [Some(process.id()), redis.map(|redis| redis.server.id())].into_iter().flatten().collect();
        Ok((Usage::so_far(&ids, started)?, self.kafka.read(&self.name)?))
    }
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    let (kafka, mut runs) = (&Kafka::start()?, 0..);
    let mut run = |rows| Run {
        kafka,
        folder,
        topology: "e2e/fences.yaml",
        input: format!("fixes-{rows}"),
        name: format!("run-{}", runs.next().unwrap_or_default()),
    };
    for rows in load.sizes() {
        let run = run(rows);
        kafka.create_topic(&run.input, PARTITIONS)?;
        run.write_topology("redis://127.0.0.1")?;
        output(load.simulate(rows, folder)?.arg("--topology=topology.yaml"))?;
    }
    report::compare("From a topic", load, &CONTENDERS, |contender, rows| run(rows).measure(contender, rows))
}
