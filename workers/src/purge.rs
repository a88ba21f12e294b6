//! `ebbway purge`: deletes all that workers have stored for a topology, but for its history and its archive.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ebbway_crds::StreamTopologySpec;
use ebbway_local::text;
use ebbway_redis::Redis;
use ebbway_tables::Customs;

use crate::service::{self, Deployment, SecretFolder, store::Store};

/// After the prefix and the name of a source, stage or sink.
const TOPIC_ROLES: [&str; 7] = ["journal", "exchange", "groups", "join", "keys", "all", "outbox"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology
    file: PathBuf,
    /// Confirms that state, fence edits, enrolments and rejected records are to be lost
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    secrets: SecretFolder,
}

pub fn purge(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let deployment = Deployment::load(&arguments.file, &arguments.secrets, customs)?;
    let Deployment { cluster, prefix, file, .. } = &deployment;
    ensure!(
        arguments.yes,
        "this deletes the state, fence edits, enrolments and rejected records of {prefix}: add `--yes`"
    );
    service::run(async {
        let redis = Redis::connect(deployment.redis()?, &arguments.secrets).await?;
        let mut topics = cluster.topics().await?;
        topics.retain(|topic| is_own(topic, prefix, &file.manifest.topology));
        // Groups go first, as that fails while a worker runs.
        let outboxes = topics.iter().filter(|topic| topic.ends_with(".outbox"));
        for group in
            [prefix, &deployment.name("stages"), &deployment.name("archive")].into_iter().chain(outboxes)
        {
            cluster.delete_group(group).await?;
        }
        if let Store::Postgres(store) = Store::open(&deployment, &redis).await? {
            store.purge(&format!("{prefix}:")).await?;
        }
        if file.manifest.topology.history().is_some() {
            deployment.history().await?.forget_logs(&deployment.name("")).await?;
        }
        let keys = redis.purge(prefix).await?;
        for topic in &topics {
            cluster.delete_topic(topic).await?;
        }
        text::tell(format_args!(
            "deleted {} and {}",
            text::count(keys, "Redis key"),
            text::count(topics.len() as u64, "topic")
        ));
        Ok(())
    })
}

/// It goes by the name, so as to find the topics of stages that are gone too.
fn is_own(topic: &str, prefix: &str, topology: &StreamTopologySpec) -> bool {
    let sources = topology.sources.iter().map(|source| &source.kafka);
    let mut named =
        sources.chain(topology.sinks.iter().map(|sink| &sink.kafka)).chain([&topology.dead_letter]).flatten();
    let Some(rest) = topic.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('.')) else { return false };
    let is_ours = rest
        .split_once('.')
        .map_or(["control", "downlink", "messages", "rejected", "terminals"].contains(&rest), |(_, role)| {
            TOPIC_ROLES.contains(&role)
        });
    is_ours && !named.any(|kafka| kafka.topic == topic)
}
