//! A source, and the topics that go with it.

use anyhow::{Context, Result, ensure};
use ebbway_crds::{Format, MAX_PARTITIONS, Problem};
use ebbway_local::TopologyFile;
use ebbway_records::Schema;
use ebbway_tables::{Knowledge, Plan, SourceFacts};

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

/// The sources that some stage reads, each with its index.
fn used(file: &TopologyFile) -> impl Iterator<Item = (usize, &ebbway_crds::Source)> {
    file.manifest.topology.sources.iter().enumerate().filter(|(index, _)| file.outline.reads(*index))
}

/// A topic has no header, so only the spec can say which columns there are.
fn plan(file: &TopologyFile, partitions: impl Fn(usize) -> u16) -> Result<Plan, Problem> {
    let sources = file.manifest.topology.sources.iter().enumerate();
    file.plan(
        &Vec::from_iter(
            sources.map(|(index, source)| SourceFacts::declared(source, Knowledge::Open, partitions(index))),
        ),
        false,
    )
}

impl Source {
    pub fn problems(file: &TopologyFile) -> Vec<Problem> {
        let problems = used(file).filter_map(|(index, source)| {
            let message = if source.kafka.is_none() {
                "a worker needs its topic, as in `kafka: {topic: fleet.positions}`"
            } else if used(file).any(|(other, earlier)| other < index && earlier.kafka == source.kafka) {
                "another source reads this topic: give both sets of stages one source"
            } else if source.format == Format::Csv && source.columns.is_none() {
                "a topic has no header, so a CSV source needs its `columns`"
            } else {
                return None;
            };
            Some(Problem::new(format!("spec.sources[{index}]"), message))
        });
        let problems: Vec<_> = problems.collect();
        if problems.is_empty() { Vec::from_iter(plan(file, |_| 1).err()) } else { problems }
    }

    pub async fn all(deployment: &Deployment) -> Result<(Plan, Vec<Self>)> {
        let (topology, mut sources) = (&deployment.file.manifest.topology, Vec::new());
        for (segment, spec) in used(&deployment.file) {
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
        let plan = plan(&deployment.file, partitions).map_err(|problem| Refusal(problem.message))?;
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
