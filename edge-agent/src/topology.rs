//! A topology as a gateway runs it.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use ebbway_crds::{Format, Manifest, Problem, Source};
use ebbway_local::{TopologyFile, run::InputArgument, support};
use ebbway_tables::{Customs, Plan};

/// For each source that `--input` names, the columns of its header if it has one.
pub type Given = BTreeMap<usize, Option<Vec<String>>>;

/// Refuses the stages and sinks that need a cluster.
pub fn load(path: &Path) -> Result<TopologyFile> {
    let file = TopologyFile::load(path, &Customs::default())?;
    let topology = &file.manifest.topology;
    let stages = topology.stages.iter().enumerate().filter(|(_, stage)| !stage.reads_rows());
    let stages = stages.map(|(index, _)| {
        Problem::new(format!("spec.stages[{index}]"), "a gateway runs only query and threshold stages")
    });
    let sinks = topology.sinks.iter().enumerate().filter(|(_, sink)| sink.kafka.is_none());
    let sinks = sinks
        .map(|(index, _)| Problem::new(format!("spec.sinks[{index}]"), "a gateway has only Kafka sinks"));
    let problems = Vec::from_iter(stages.chain(sinks));
    ensure!(problems.is_empty(), file.refuse(problems));
    Ok(file)
}

/// Files to standard output need no spool, and are read as `ebbway run` reads them.
pub fn is_a_plain_run(file: &TopologyFile, inputs: &[InputArgument]) -> Result<bool> {
    let topology = &file.manifest.topology;
    let given = inputs.iter().map(|input| input.source_in(topology)).collect::<Result<Vec<_>>>()?;
    let is_connected =
        |(index, source): (usize, &Source)| !given.contains(&index) && source.gateway_connectors() > 0;
    Ok(topology.sinks.is_empty()
        && topology.sources.iter().all(|source| source.time.is_some() && source.format != Format::Nmea)
        && !support::used_sources(topology, &file.outline).any(is_connected))
}

pub struct Topology {
    pub manifest: Manifest,
    pub plan: Plan,
    /// Kept with the state, so that what was read under it is replayed under it.
    pub text: String,
}

impl Topology {
    pub fn new(file: &TopologyFile, given: &Given) -> Result<Self> {
        let (mut topology, mut problems) = (file.manifest.topology.clone(), Vec::new());
        for (index, source) in
            topology.sources.iter_mut().enumerate().filter(|(index, _)| file.outline.reads(*index))
        {
            source.columns = source.columns.take().or(given.get(&index).cloned().flatten());
            let message = if source.format == Format::Jt808 {
                "a gateway does not read jt808".into()
            } else if source.gateway_connectors() == 0 && !given.contains_key(&index) {
                format!(
                    "needs one of `mqtt`, `modbus`, `tcp`, `udp` and `serial`, or `--input {}=PATH`",
                    source.name
                )
            } else if source.format == Format::Csv && source.columns.is_none() {
                "a stream has no header, so a CSV source needs its `columns`".into()
            } else {
                continue;
            };
            problems.push(Problem::new(format!("spec.sources[{index}]"), message));
        }
        if !topology.sinks.is_empty()
            && topology.connections.as_ref().is_none_or(|connections| connections.kafka.is_none())
        {
            problems.extend(support::missing_connections(&topology).take(1));
        }
        problems.extend(support::plan_for_workers(&topology, &file.customs, |_| 1).err());
        ensure!(problems.is_empty(), file.refuse(problems));
        topology.fences.clear();
        Self::parse(Manifest::write(&file.manifest.name, &topology, &file.manifest.policy))
    }

    /// Everything has one partition, which takes the least memory.
    pub fn parse(text: String) -> Result<Self> {
        let manifest = Manifest::parse(&text).map_err(|mistakes| anyhow!("{}", mistakes[0].problem))?;
        let topology = ebbway_crds::StreamTopologySpec { partitions: 1, ..manifest.topology.clone() };
        let plan = support::plan_for_workers(&topology, &Customs::default(), |_| 1)
            .map_err(|problem| anyhow!("{problem}"));
        Ok(Self { plan: plan.context("cannot plan the topology")?, manifest, text })
    }

    pub fn sources(&self) -> impl Iterator<Item = (usize, &Source)> {
        support::used_sources(&self.manifest.topology, &self.plan)
    }
}
