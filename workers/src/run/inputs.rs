//! Matches `--input` arguments with the topology's sources.

use std::{path::PathBuf, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use ebbway_crds::{Format, Problem, Source, StreamTopologySpec};
use ebbway_files::{Input, MAX_ARRIVAL_INPUTS, Order};
use ebbway_records::Schema;

#[derive(Clone)]
pub struct InputArgument {
    source: String,
    path: PathBuf,
}

impl FromStr for InputArgument {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (source, path) = text.split_once('=').ok_or("name the source too, as in `buses=fixes.csv`")?;
        Ok(Self { source: source.into(), path: path.into() })
    }
}

pub struct Inputs {
    /// The sources that are read. Each has a lane for each partition.
    pub sources: Vec<Source>,
    pub partitions: u16,
    pub files: Vec<Input>,
    /// For each file, the first lane of its source.
    pub first_lanes: Vec<usize>,
}

impl Inputs {
    pub fn resolve(topology: &StreamTopologySpec, arguments: &[InputArgument]) -> Result<Self> {
        let is_given = |name: &String| arguments.iter().any(|argument| argument.source == *name);
        let sources: Vec<Source> =
            topology.sources.iter().filter(|source| is_given(&source.name)).cloned().collect();
        let mut inputs =
            Self { sources, partitions: topology.partitions, files: Vec::new(), first_lanes: Vec::new() };
        for InputArgument { source: name, path } in arguments {
            let Some(index) = inputs.sources.iter().position(|source| source.name == *name) else {
                let known = topology.sources.iter().map(|source| source.name.as_str());
                bail!(
                    "--input: the topology has no source `{name}`; {}",
                    Problem::new("", "").suggest(name, known).help.unwrap_or_default()
                );
            };
            let source = &inputs.sources[index];
            let schema = Schema::new(source, &topology.unshifted_regions)
                .with_context(|| format!("source `{name}`"))?;
            inputs.files.push(Input::new(path, schema, source.encoding.as_deref())?);
            inputs.first_lanes.push(index * usize::from(topology.partitions));
        }
        if let Some(name) =
            topology.stages.iter().filter_map(|stage| stage.input.as_ref()).find(|name| !is_given(name))
        {
            bail!(
                "source `{name}` has no input: pass `--input {name}=PATH`, or `--input {name}=-` for standard input"
            );
        }
        ensure!(
            inputs.files.iter().filter(|file| file.is_standard_input()).count() <= 1,
            "only one input can be standard input"
        );
        Ok(inputs)
    }

    pub fn lanes(&self) -> usize {
        self.sources.len() * usize::from(self.partitions)
    }

    pub fn default_order(&self) -> Order {
        if self.files.iter().any(Input::is_standard_input) { Order::Arrival } else { Order::Time }
    }

    pub fn check_count(&self, order: Order) -> Result<()> {
        let most = if order == Order::Arrival { MAX_ARRIVAL_INPUTS } else { u16::MAX.into() };
        ensure!(
            self.files.len() <= most,
            "there are {} inputs, and the limit in this order is {most}",
            self.files.len()
        );
        Ok(())
    }

    /// Whether some stage depends on a speed field that no header vouches for.
    pub fn needs_speed(&self, topology: &StreamTopologySpec) -> bool {
        self.sources.iter().any(|source| {
            source.format == Format::Jsonl
                && source.position.as_ref().is_some_and(|position| position.speed.is_some())
                && topology
                    .stages
                    .iter()
                    .any(|stage| stage.overspeed.is_some() && stage.input.as_ref() == Some(&source.name))
        })
    }

    /// The same only if the same rows will come in the same order. `None` if that cannot be known.
    pub fn fingerprint(&self, order: Order) -> Result<Option<u128>> {
        let settings = serde_json::to_vec(&(&self.sources, &self.first_lanes, order == Order::Time))?;
        Ok(ebbway_files::fingerprint(&self.files, &settings)?)
    }
}
