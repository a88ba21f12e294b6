//! What the commands that talk to a topology's servers share.

pub mod book;
pub mod command;
pub mod failure;
pub mod http;
pub mod store;
pub mod telemetry;

use std::{
    io,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use ebbway_crds::{RedisConnection, Sink};
use ebbway_fleet::Edit;
use ebbway_history::History;
use ebbway_kafka::{Cluster, Outgoing, Place, Settings, TopicSettings};
pub use ebbway_local::SecretFolder;
use ebbway_local::{TopologyFile, support::missing_connections};
use ebbway_postgres::Postgres;
use ebbway_tables::Customs;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::command::Command;
use crate::gateway::Entry;

/// A topology, with the way to its Kafka cluster.
pub struct Deployment {
    pub file: TopologyFile,
    pub settings: Settings,
    pub cluster: Cluster,
    /// The name of the workers' group, and the start of all other names.
    pub prefix: String,
    pub secrets: SecretFolder,
}

impl Deployment {
    pub fn load(path: &Path, secrets: &SecretFolder, customs: &Customs) -> Result<Self> {
        let file = TopologyFile::load(path, customs)?;
        let connections = file.manifest.topology.connections.as_ref();
        let Some(kafka) = connections.and_then(|connections| connections.kafka.as_ref()) else {
            return Err(file.refuse(missing_connections(&file.manifest.topology).take(1)));
        };
        let settings = Settings::new(kafka, secrets)?;
        let prefix = connections.and_then(|connections| connections.prefix.clone());
        let prefix = prefix.unwrap_or_else(|| format!("ebbway.{}", file.manifest.name));
        Ok(Self { cluster: Cluster::new(&settings)?, file, settings, prefix, secrets: secrets.clone() })
    }

    pub fn redis(&self) -> Result<&RedisConnection> {
        let topology = &self.file.manifest.topology;
        let redis = topology.connections.as_ref().and_then(|connections| connections.redis.as_ref());
        redis.ok_or_else(|| self.file.refuse(missing_connections(topology)))
    }

    pub fn postgres(&self) -> Result<Postgres> {
        let topology = &self.file.manifest.topology;
        let spec = topology.connections.as_ref().and_then(|connections| connections.postgres.as_ref());
        Ok(Postgres::new(
            spec.ok_or_else(|| self.file.refuse(missing_connections(topology)))?,
            &self.prefix,
            &self.secrets,
        )?)
    }

    pub async fn history(&self) -> Result<History> {
        Ok(History::in_postgres(self.postgres()?).await?)
    }

    /// The topic in which a sink's entries wait, so that it holds nothing up while it is down.
    pub fn outbox(&self, sink: &Sink) -> String {
        self.name(&format!("{}.outbox", sink.name))
    }

    /// Returns their number and the offset of the last, once all are durable. Workers apply them a moment later.
    pub async fn submit(&self, edits: impl Iterator<Item = Result<Edit>>) -> Result<(u64, Option<i64>)> {
        let (log, mut publisher, mut count) = (self.control_log().await?, self.cluster.publisher(), 0);
        for edit in edits {
            Command::Edit(edit?).send(&mut publisher, &log).await?;
            count += 1;
        }
        Ok((count, publisher.flush().await?))
    }

    pub async fn change_roster(&self, entries: &[Entry]) -> Result<()> {
        let (log, mut publisher) = (self.roster_log().await?, self.cluster.publisher());
        for entry in entries {
            publisher.send(Outgoing::to(&log, &serde_json::to_vec(entry)?)).await?;
        }
        Ok(publisher.flush().await.map(drop)?)
    }

    pub fn name(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.prefix)
    }

    /// The name in the live view of a source's or a stage's entry. One with no key has none in its name.
    pub fn live_name(&self, table: &str, key: &str) -> String {
        format!("{}:live:{table}{}{key}", self.prefix, if key.is_empty() { "" } else { ":" })
    }

    /// Creates the topic unless it exists, and returns its partition count.
    pub async fn ensure_topic(&self, topic: &str, partitions: u16) -> Result<u16> {
        Ok(self.cluster.ensure_topic(topic, TopicSettings { partitions, keeps_for_ever: false }).await?)
    }

    /// The log of commands, which is the only record of the fences that they set.
    pub async fn control_log(&self) -> Result<Place> {
        self.log("control", true).await
    }

    /// Who is enrolled, and the hashes of their codes.
    pub async fn roster_log(&self) -> Result<Place> {
        self.log("terminals", true).await
    }

    /// What terminals are to be told, and what they have answered.
    pub async fn downlink_log(&self) -> Result<Place> {
        self.log("downlink", false).await
    }

    async fn log(&self, suffix: &str, keeps_for_ever: bool) -> Result<Place> {
        let topic = self.name(suffix);
        self.cluster.ensure_topic(&topic, TopicSettings { partitions: 1, keeps_for_ever }).await?;
        Ok(Place { topic, partition: 0 })
    }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(8).build()?)
}

/// Runs a command's work to its end, and does not wait for calls that are still blocked then.
pub fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = runtime()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A second call changes nothing.
pub fn start_logging() {
    use tracing_subscriber::prelude::*;
    _ = tracing_subscriber::registry().with(log_to_standard_error()).try_init();
}

fn log_to_standard_error<S>() -> impl tracing_subscriber::Layer<S>
where
    S: tracing::Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a>,
{
    use tracing_subscriber::Layer;
    tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).with_filter(our_own())
}

/// Libraries' records are left out: they may quote URLs, which can be secrets.
pub fn our_own() -> tracing_subscriber::filter::Targets {
    tracing_subscriber::filter::Targets::new().with_target("ebbway", tracing::Level::INFO)
}

/// Returns how many files may now be open.
pub fn raise_file_limit() -> u64 {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
