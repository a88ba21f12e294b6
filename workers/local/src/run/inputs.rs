//! Matches `--input` arguments with the topology's sources.

use std::{path::PathBuf, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use ebbway_crds::{Format, Problem, Source, StreamTopologySpec, nearest};
use ebbway_files::{Input, MAX_ARRIVAL_INPUTS, Opener, Order};
use ebbway_records::{Schema, find_column};
use ebbway_tables::{Knowledge, Plan, SourceFacts};

use crate::{TopologyFile, text};

#[derive(Clone)]
pub struct InputArgument {
    source: String,
    pub path: PathBuf,
    supply: Supply,
}

#[derive(Clone)]
enum Supply {
    Path,
    Text(Opener, u64),
    Inlet,
}

impl InputArgument {
    /// UTF-8 of about `len` bytes, in which a device's records are JSON already.
    pub fn of_text(source: &str, name: &str, opener: Opener, len: u64) -> Self {
        Self { source: source.into(), path: name.into(), supply: Supply::Text(opener, len) }
    }

    /// Its records will come through an [`Inlet`](super::Inlet).
    pub fn of_inlet(source: &str) -> Self {
        Self { source: source.into(), path: PathBuf::new(), supply: Supply::Inlet }
    }

    /// The number of its source.
    pub fn source_in(&self, topology: &StreamTopologySpec) -> Result<usize> {
        let (name, known) = (&self.source, topology.sources.iter().map(|source| source.name.as_str()));
        known.clone().position(|known| known == name).with_context(|| {
            format!(
                "--input: the topology has no source `{name}`; {}",
                Problem::new("", "").suggest(name, known).help.unwrap_or_default()
            )
        })
    }
}

impl FromStr for InputArgument {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (source, path) = text.split_once('=').ok_or("name the source too, as in `buses=fixes.csv`")?;
        Ok(Self { source: source.into(), path: path.into(), supply: Supply::Path })
    }
}

pub struct Inputs {
    pub files: Vec<Input>,
    /// For each file or inlet, the number of its source.
    pub sources: Vec<usize>,
    pub order: Order,
    pub plan: Plan,
    /// The names of the inlets, which take the place of files.
    inlets: Vec<String>,
}

impl Inputs {
    pub fn resolve(
        file: &TopologyFile,
        arguments: &[InputArgument],
        order: Option<Order>,
        keeps_state: bool,
    ) -> Result<Self> {
        let (topology, mut files, mut sources) = (&file.manifest.topology, Vec::new(), Vec::new());
        let mut inlets = Vec::new();
        for argument @ InputArgument { source: name, path, supply } in arguments {
            let index = argument.source_in(topology)?;
            let source = &topology.sources[index];
            let schema = Schema::new(source, &topology.unshifted_regions)
                .with_context(|| format!("source `{name}`"))?;
            match supply {
                Supply::Path => {
                    let mut input = Input::new(path, schema, source.encoding.as_deref())?;
                    input.translator =
                        super::device_logs::translator(source, &topology.unshifted_regions, path)?;
                    files.push(input);
                }
                Supply::Text(opener, len) => {
                    files.push(Input::of_opener(&path.to_string_lossy(), opener.clone(), *len, schema))
                }
                Supply::Inlet => inlets.push(name.clone()),
            }
            sources.push(index);
        }
        let listened =
            topology.terminals().filter(|(index, ..)| file.outline.reads(*index) && !sources.contains(index));
        if let Some((index, Source { name, .. }, _)) = listened {
            ensure!(
                files.is_empty(),
                "a run cannot read files while it listens for terminals: pass `--input {name}=PATH` too"
            );
            ensure!(
                order != Some(Order::Time),
                "terminals are read in the order of arrival: for that of time, pass `--input {name}=PATH`"
            );
            sources.push(index);
            inlets.push("terminals".into());
        }
        if let Some(index) =
            (0..topology.sources.len()).find(|index| file.outline.reads(*index) && !sources.contains(index))
        {
            let name = &topology.sources[index].name;
            bail!(
                "source `{name}` has no input: pass `--input {name}=PATH`, or `--input {name}=-` for standard input"
            );
        }
        let standard_inputs = files.iter().filter(|file| file.is_standard_input()).count();
        ensure!(standard_inputs <= 1, "only one input can be standard input");
        let order = order.unwrap_or(if standard_inputs > 0 || !inlets.is_empty() {
            Order::Arrival
        } else {
            Order::Time
        });
        let most = if order == Order::Arrival { MAX_ARRIVAL_INPUTS } else { u16::MAX.into() };
        ensure!(
            files.len() <= most,
            "there are {} inputs, and the limit in this order is {most}",
            files.len()
        );

        let plan = plan(file, &mut files, &sources, order == Order::Time && !keeps_state)?;
        files.iter_mut().zip(&sources).for_each(|(file, &index)| plan.prepare(index, &mut file.schema));
        Ok(Self { files, sources, order, plan, inlets })
    }

    pub fn names(&self) -> Vec<String> {
        self.files.iter().map(|file| file.name.to_string()).chain(self.inlets.iter().cloned()).collect()
    }

    pub fn is_listening(&self) -> bool {
        !self.inlets.is_empty()
    }

    /// Whether a pause in the reading is a silence of the stream. One of several inputs could hold the others back.
    pub fn is_live(&self) -> bool {
        self.is_listening()
            || self.order == Order::Arrival && matches!(&self.files[..], [only] if !only.is_file())
    }

    /// Whether some stage depends on a speed field that no header vouches for.
    pub fn needs_speed(&self, topology: &StreamTopologySpec) -> bool {
        self.sources.iter().map(|&index| &topology.sources[index]).any(|source| {
            source.format.is_json()
                && source.position.as_ref().is_some_and(|position| position.speed.is_some())
                && topology
                    .stages
                    .iter()
                    .any(|stage| stage.overspeed.is_some() && stage.input.as_ref() == Some(&source.name))
        })
    }

    /// The same only if the same rows will come in the same order. `None` if that cannot be known.
    pub fn fingerprint(&self, topology: &StreamTopologySpec) -> Result<Option<u128>> {
        let source =
            |&index: &usize| (&topology.sources[index], self.plan.segments[index].1.reads_rejected());
        let settings = serde_json::to_vec(&(
            Vec::from_iter(self.sources.iter().map(source)),
            self.order == Order::Time,
        ))?;
        Ok(ebbway_files::fingerprint(&self.files, &settings)?.filter(|_| !self.is_listening()))
    }
}

/// Plans with the columns that the inputs turn out to have.
fn plan(file: &TopologyFile, files: &mut [Input], sources: &[usize], runs_to_an_end: bool) -> Result<Plan> {
    let topology = &file.manifest.topology;
    let partitions = |source: &Source| if source.key.is_some() { topology.partitions } else { 1 };
    let mut facts: Vec<_> = topology
        .sources
        .iter()
        .map(|source| SourceFacts::declared(source, Knowledge::Pending, partitions(source)))
        .collect();
    for (input, &index) in files.iter().zip(sources) {
        if facts[index].knowledge == Knowledge::Pending && !file.outline.segments[index].1.is_empty() {
            facts[index].columns = input.columns()?;
            facts[index].knowledge = match topology.sources[index].format {
                _ if facts[index].columns.is_empty() => Knowledge::Pending,
                Format::Csv => Knowledge::Complete,
                _ => Knowledge::Sampled,
            };
        }
    }
    let draft = file.plan(&facts, runs_to_an_end).map_err(|problem| file.refuse([problem]))?;
    for (index, facts) in
        facts.iter_mut().enumerate().filter(|(_, facts)| facts.knowledge == Knowledge::Sampled)
    {
        let own =
            files.iter_mut().zip(sources).filter(|(_, source)| **source == index).map(|(input, _)| input);
        look_for_fields(facts, &draft.segments[index].1.columns, own)?;
    }
    file.plan(&facts, runs_to_an_end).map_err(|problem| file.refuse([problem]))
}

/// JSON has no header, and a field that the first records lack may be a rare one. Settles whether `wanted` are.
fn look_for_fields<'a>(
    facts: &mut SourceFacts,
    wanted: &[String],
    inputs: impl Iterator<Item = &'a mut Input>,
) -> Result<()> {
    let unseen = |known: &[String]| {
        Vec::from_iter(wanted.iter().filter(|name| find_column(known, name).is_none()).cloned())
    };
    for input in inputs {
        let mut fields = unseen(&facts.columns);
        if !input.is_file() {
            // What is still to come cannot be searched, so only a likely slip is refused.
            fields.retain(|name| nearest(name, facts.columns.iter().map(String::as_str)).is_none());
            fields
                .iter()
                .for_each(|name| text::tell(format_args!("note: the first records have no field `{name}`")));
        } else if !fields.is_empty() {
            fields = input.find_fields(&fields)?;
        }
        facts.columns.append(&mut fields);
    }
    if !unseen(&facts.columns).is_empty() {
        facts.knowledge = Knowledge::Complete;
    }
    Ok(())
}
