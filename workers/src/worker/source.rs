//! A source, and the topics that go with it.

use anyhow::{Context, Result, ensure};
use ebbway_crds::{Format, MAX_PARTITIONS, Problem, StreamTopologySpec};
use ebbway_records::Schema;

use crate::service::{Deployment, failure::Refusal};

pub struct Source {
    pub spec: ebbway_crds::Source,
    pub schema: Schema,
    pub topic: String,
    pub partitions: u16,
    /// `TOPIC/N` for each partition.
    pub input_names: Vec<String>,
    pub journal_topic: String,
    pub exchange_topic: String,
}

/// The sources that some stage reads, each with its index.
fn used(topology: &StreamTopologySpec) -> impl Iterator<Item = (usize, &ebbway_crds::Source)> {
    topology
        .sources
        .iter()
        .enumerate()
        .filter(|(_, source)| topology.stages.iter().any(|stage| stage.input.as_ref() == Some(&source.name)))
}

impl Source {
    pub fn problems(topology: &StreamTopologySpec) -> impl Iterator<Item = Problem> {
        used(topology).filter_map(|(index, source)| {
            let message = if source.kafka.is_none() {
                "a worker needs its topic, as in `kafka: {topic: fleet.positions}`"
            } else if used(topology).any(|(other, earlier)| other < index && earlier.kafka == source.kafka) {
                "another source reads this topic: give both sets of stages one source"
            } else if source.format == Format::Csv && source.columns.is_none() {
                "a topic has no header, so a CSV source needs its `columns`"
            } else {
                return None;
            };
            Some(Problem::new(format!("spec.sources[{index}]"), message))
        })
    }

    pub async fn all(deployment: &Deployment) -> Result<Vec<Self>> {
        let (topology, mut sources) = (&deployment.file.manifest.topology, Vec::new());
        for (_, spec) in used(topology) {
            let topic = spec.kafka.as_ref().map(|kafka| kafka.topic.clone()).unwrap_or_default();
            let found = deployment
                .cluster
                .partitions(&topic)
                .await?
                .with_context(|| format!("topic {topic} does not exist yet"))?;
            ensure!(
                found <= MAX_PARTITIONS,
                Refusal(format!("topic {topic} has {found} partitions, and the limit is {MAX_PARTITIONS}"))
            );
            let journal_topic = deployment.name(&format!("{}.journal", spec.name));
            // The journal is made to match the topic, and so remembers how many partitions that had.
            let partitions = deployment.ensure_topic(&journal_topic, found).await?;
            let source = Self {
                schema: Schema::new(spec, &topology.unshifted_regions)?,
                input_names: (0..partitions).map(|partition| format!("{topic}/{partition}")).collect(),
                exchange_topic: deployment.name(&format!("{}.exchange", spec.name)),
                spec: spec.clone(),
                topic,
                partitions,
                journal_topic,
            };
            source.require_partitions(found)?;
            sources.push(source);
        }
        Ok(sources)
    }

    pub async fn check_partitions(&self, deployment: &Deployment) -> Result<()> {
        Ok(self.require_partitions(
            deployment.cluster.partitions(&self.topic).await?.unwrap_or(self.partitions),
        )?)
    }

    pub fn require_partitions(&self, found: u16) -> Result<(), Refusal> {
        let Self { topic, partitions, .. } = self;
        if found == *partitions {
            return Ok(());
        }
        Err(Refusal(format!(
            "the partition count of topic {topic} has changed from {partitions} to {found}, which moves vehicles away from their state; \
             set another `connections.prefix` to start afresh"
        )))
    }
}
