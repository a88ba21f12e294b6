//! A source, and the topics that go with it.

use anyhow::{Context, Result, ensure};
use ebbway_crds::MAX_PARTITIONS;
use ebbway_local::support::{plan_for_workers, used_sources};
use ebbway_records::Schema;
use ebbway_tables::Plan;

use crate::service::{Deployment, failure::Refusal};

pub struct Source {
    pub spec: ebbway_crds::Source,
    /// Its number in the topology and in the plan.
    pub segment: usize,
    pub schema: Schema,
    pub topic: String,
    pub partitions: u16,
    /// `TOPIC/N` for each partition.
    pub input_names: Vec<String>,
    pub journal_topic: String,
    pub exchange_topic: String,
}

impl Source {
    pub async fn all(deployment: &Deployment, creates_topics: bool) -> Result<(Plan, Vec<Self>)> {
        let (topology, mut sources) = (&deployment.file.manifest.topology, Vec::new());
        for (segment, spec) in used_sources(topology, &deployment.file.outline).collect::<Vec<_>>() {
            let topic = spec.kafka.as_ref().map(|kafka| kafka.topic.clone()).unwrap_or_default();
            if creates_topics {
                deployment.ensure_topic(&topic, topology.partitions).await?;
            }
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
                segment,
                topic,
                partitions,
                journal_topic,
            };
            source.require_partitions(found)?;
            sources.push(source);
        }
        let partitions = |index| {
            sources.iter().find(|source| source.segment == index).map_or(1, |source| source.partitions)
        };
        let plan = plan_for_workers(topology, &deployment.file.customs, partitions)
            .map_err(|problem| Refusal(problem.message))?;
        sources.iter_mut().for_each(|source| plan.prepare(source.segment, &mut source.schema));
        Ok((plan, sources))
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
