//! A whole topology in one process.

mod crew;
mod device_logs;
mod driver;
mod inputs;
mod lane;
mod links;
mod outlet;
mod position;
mod progress;
mod summary;
mod trace;

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::AtomicUsize},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, Sender};
use ebbway_crds::Manifest;
use ebbway_embedded::EmbeddedStore;
use ebbway_engine::{Partition, Pipeline};
use ebbway_files::Order;
use ebbway_records::{MessageDecoder, Schema};
use futures::executor::block_on;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::{
    crew::Crew,
    driver::{Driver, Ending, Intake},
    inputs::Inputs,
    lane::{Lane, Layout},
    outlet::Outlet,
    position::{Position, Start},
    summary::Summary,
};
pub use self::{
    inputs::InputArgument,
    links::{AddStages, Delivery, Inlet, InputFacts, Line, Witness},
    trace::trace_accesses,
};
use crate::{TopologyFile, policy, support, text};

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, and its SdoPolicy if it has one
    pub file: PathBuf,
    /// Reads a source from a file, gzipped or not; `-` is standard input; may repeat
    #[arg(long, value_name = "SOURCE=PATH")]
    pub input: Vec<InputArgument>,
    /// Keeps state in this folder, so that a later run goes on from it
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Writes the run's counts here, as JSON
    #[arg(long, value_name = "PATH")]
    pub stats: Option<PathBuf>,
    /// Appends rejected rows here [default: rejected.jsonl in the state folder, or a temporary file]
    #[arg(long, value_name = "PATH")]
    pub rejected: Option<PathBuf>,
}

/// A run whose inputs fit its topology.
pub struct Run<'a> {
    arguments: &'a Arguments,
    manifest: &'a Manifest,
    inputs: Inputs,
    started: Instant,
    deliveries: (Sender<Delivery>, Receiver<Delivery>),
    pub witnesses: Vec<Box<dyn Witness>>,
    /// Events do not go to standard output.
    pub is_quiet: bool,
}

impl<'a> Run<'a> {
    /// With no `order`, it is that of time, or of arrival with standard input.
    pub fn prepare(arguments: &'a Arguments, file: &'a TopologyFile, order: Option<Order>) -> Result<Self> {
        let (started, unsupported) = (Instant::now(), support::unsupported(&file.manifest.topology));
        ensure!(unsupported.is_empty(), file.refuse(unsupported));
        let inputs = Inputs::resolve(file, &arguments.input, order, arguments.state.is_some())?;
        Ok(Self {
            arguments,
            manifest: &file.manifest,
            inputs,
            started,
            deliveries: crossbeam_channel::bounded(2),
            witnesses: Vec::new(),
            is_quiet: false,
        })
    }

    pub fn is_listening(&self) -> bool {
        self.inputs.is_listening()
    }

    pub fn deliveries(&self) -> Sender<Delivery> {
        self.deliveries.0.clone()
    }

    /// `None` unless the run waits for the source's records.
    pub fn inlet(&self, source: usize) -> Result<Option<Inlet>> {
        let (topology, Inputs { sources, plan, .. }) = (&self.manifest.topology, &self.inputs);
        let Some(input) = sources.iter().position(|&own| own == source && self.is_listening()) else {
            return Ok(None);
        };
        let mut schema = Schema::new(&topology.sources[source], &topology.unshifted_regions)?;
        plan.prepare(source, &mut schema);
        let (decoder, names) = (MessageDecoder::new(schema)?, self.inputs.names());
        Ok(Some(Inlet { deliveries: self.deliveries(), decoder, input: input as u16, names, lines: 1.. }))
    }

    pub fn input_facts(&self) -> Result<Vec<InputFacts>> {
        let Inputs { files, sources, .. } = &self.inputs;
        let facts =
            self.inputs.names().into_iter().zip(sources).enumerate().map(|(index, (name, &source))| {
                let csv =
                    files.get(index).filter(|_| !self.manifest.topology.sources[source].format.is_json());
                Ok(InputFacts {
                    name: name.into(),
                    source,
                    header: csv.map(|file| file.header()).transpose()?.flatten(),
                })
            });
        facts.collect()
    }

    /// The same only for a run that reads the same records in the same order.
    pub fn fingerprint(&self) -> Result<Option<u128>> {
        self.inputs.fingerprint(&self.manifest.topology)
    }

    pub fn perform(self, threads: usize, add_stages: &AddStages) -> Result<ExitCode> {
        let Self { arguments, manifest, mut inputs, started, deliveries, witnesses, is_quiet } = self;
        tell_what_differs_from_a_cluster(manifest);
        let store =
            Arc::new(arguments.state.as_deref().map_or_else(EmbeddedStore::scratch, EmbeddedStore::open)?);
        let layout = Layout::new(&inputs.plan, |source| inputs.sources.contains(&source));
        let (partitions, positions) =
            open_partitions(manifest, &inputs, &layout, &pipelines(manifest, &inputs, add_stages), &store)
                .context("cannot use the stored state")?;
        for stage in
            std::collections::BTreeSet::from_iter(partitions.iter().flat_map(Partition::restarted_stages))
        {
            text::tell(format_args!(
                "note: `{stage}` or its columns have changed since the last run, so its open windows are dropped"
            ));
        }
        let start = Start::find(inputs.fingerprint(&manifest.topology)?, &positions);
        if start.rows_done_by_all() > 0 {
            text::tell(format_args!("resuming after {}", text::count(start.rows_done_by_all(), "record")));
        }
        let lanes = partitions.into_iter().zip(layout.lanes()).zip(&start.rows_done).enumerate();
        let lanes = lanes.map(|(index, ((partition, place), &done))| {
            let mut lane = Lane::new(index, partition, (&inputs.plan, &layout, place), done);
            lane.keep_fixes(witnesses.iter().any(|witness| witness.wants_fixes(place.0)));
            lane
        });
        let crew = Crew::start(lanes.collect(), threads);
        let rejected =
            arguments.rejected.clone().or_else(|| Some(arguments.state.as_ref()?.join("rejected.jsonl")));
        let outlet = Outlet::new(rejected, arguments.state.is_some(), is_quiet, witnesses)?;
        let mut driver = Driver::new(crew, outlet, store, &inputs, &layout, start);
        let needs_speed = inputs.needs_speed(&manifest.topology);
        let (progress, stop) = (Arc::default(), stop_signal()?);
        let files = (!inputs.is_listening()).then(|| {
            ebbway_files::read(
                std::mem::take(&mut inputs.files),
                inputs.order,
                threads,
                Arc::clone(&progress),
            )
        });
        let pipelines = |add_stages: &AddStages| pipelines(manifest, &inputs, add_stages);
        let intake = Intake { files, deliveries: deliveries.1, pipelines: &pipelines };
        let ending = driver.run(&intake, &progress, &stop, arguments.state.is_some())?;
        let summary: Summary = driver.summary(started.elapsed());
        text::tell(&summary);
        if let Some(path) = &arguments.stats {
            std::fs::write(path, format!("{:#}\n", summary.json()))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        match ending {
            Ending::Complete => summary.require_usable_input(needs_speed).map(|()| ExitCode::SUCCESS),
            Ending::Signal(signal) => Ok((128 + signal).into()),
            Ending::Unreadable(error) => Err(error.into()),
        }
    }
}

fn tell_what_differs_from_a_cluster(manifest: &Manifest) {
    if manifest.topology.sinks.iter().any(|sink| sink.kafka.is_some() || sink.webhook.is_some()) {
        text::tell("note: a local run writes events to standard output, not to the topology's sinks");
    }
    if manifest.policy.autotune.as_ref().is_some_and(|tune| tune.target_delay.is_some()) {
        text::tell(
            "note: only workers measure delays, so a local run tunes for 99% hits in place of `targetDelay`",
        );
    }
}

/// That of each segment.
fn pipelines(
    Manifest { topology, policy, .. }: &Manifest,
    Inputs { plan, .. }: &Inputs,
    add_stages: &AddStages,
) -> Vec<Arc<Pipeline>> {
    let pipeline = |segment| {
        let mut pipeline = plan.pipeline(segment, topology, policy);
        topology.sources.get(segment).inspect(|source| add_stages(&mut pipeline, source));
        Arc::new(pipeline)
    };
    (0..plan.segments.len()).map(pipeline).collect()
}

/// The partition of each lane, and where each had come to.
fn open_partitions(
    Manifest { name, policy, .. }: &Manifest,
    Inputs { plan, .. }: &Inputs,
    layout: &Layout,
    pipelines: &[Arc<Pipeline>],
    store: &Arc<EmbeddedStore>,
) -> Result<(Vec<Partition>, Vec<Option<Position>>)> {
    let (mut partitions, mut positions) = (Vec::new(), Vec::new());
    for (index, number) in layout.lanes() {
        let (segment, limits) =
            (&plan.segments[index].0, policy::limits(policy, partitions.len(), layout.len()));
        let shard = format!("{name}/{}/{number}", segment.name);
        let (partition, position) = block_on(Partition::open(
            store.clone(),
            &shard,
            (number, segment.partitions),
            pipelines[index].clone(),
            limits,
        ))?;
        partitions.push(partition);
        positions.push(position.as_deref().map(Position::decode).transpose()?);
    }
    Ok((partitions, positions))
}

/// Holds the number of the signal that asks for a stop, once one has come.
fn stop_signal() -> Result<Arc<AtomicUsize>> {
    let (signal, is_stopping) = (Arc::default(), Arc::default());
    for number in [SIGINT, SIGTERM] {
        // A second signal does not wait, in case the output is stuck.
        signal_hook::flag::register_conditional_default(number, Arc::clone(&is_stopping))?;
        signal_hook::flag::register(number, Arc::clone(&is_stopping))?;
        signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
    }
    Ok(signal)
}
