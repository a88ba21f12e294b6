//! A whole topology in one process.

mod crew;
mod device_logs;
mod driver;
mod inputs;
mod lane;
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
use ebbway_crds::{Manifest, Source};
use ebbway_embedded::EmbeddedStore;
use ebbway_engine::{Partition, Pipeline};
use ebbway_files::Order;
use ebbway_records::{Batch, MessageDecoder, Schema};
use futures::executor::block_on;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::{
    crew::Crew,
    driver::{Driver, Ending},
    inputs::Inputs,
    lane::{Lane, Layout},
    outlet::Outlet,
    position::{Position, Start},
    summary::Summary,
};
pub use self::{inputs::InputArgument, trace::trace_accesses};
use crate::{TopologyFile, policy, support, text};

#[derive(clap::Args)]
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
    listener: Option<Listener>,
}

/// What feeds a run in place of files.
pub struct Listener {
    pub batches: crossbeam_channel::Receiver<Result<Batch, ebbway_files::Error>>,
    /// Told after each checkpoint how many batches it covers.
    pub on_saved: Box<dyn Fn(u64)>,
    pub on_event: OnEvent,
}

/// Takes an event's type and its JSON.
pub type OnEvent = Box<dyn Fn(&str, &[u8])>;

/// Adds the stages of a source's fixes.
type AddStages<'a> = &'a dyn Fn(&mut Pipeline, &Source);

impl<'a> Run<'a> {
    /// With no `order`, it is that of time, or of arrival with standard input.
    pub fn prepare(arguments: &'a Arguments, file: &'a TopologyFile, order: Option<Order>) -> Result<Self> {
        let (started, unsupported) = (Instant::now(), support::unsupported(&file.manifest.topology));
        ensure!(unsupported.is_empty(), file.refuse(unsupported));
        let inputs = Inputs::resolve(file, &arguments.input, order, arguments.state.is_some())?;
        Ok(Self { arguments, manifest: &file.manifest, inputs, started, listener: None })
    }

    /// If the run needs a listener, starts one with the decoder for its records.
    pub fn listen(&mut self, start: impl FnOnce(MessageDecoder) -> Result<Listener>) -> Result<()> {
        if self.inputs.is_listening {
            let (topology, source) = (&self.manifest.topology, self.inputs.sources[0]);
            let mut schema = Schema::new(&topology.sources[source], &topology.unshifted_regions)?;
            self.inputs.plan.prepare(source, &mut schema);
            self.listener = Some(start(MessageDecoder::new(schema)?)?);
        }
        Ok(())
    }

    pub fn perform(self, threads: usize, add_stages: AddStages) -> Result<ExitCode> {
        let Self { arguments, manifest, inputs, started, listener } = self;
        tell_what_differs_from_a_cluster(manifest);
        let store =
            Arc::new(arguments.state.as_deref().map_or_else(EmbeddedStore::scratch, EmbeddedStore::open)?);
        let layout = Layout::new(&inputs.plan, |source| inputs.sources.contains(&source));
        let (partitions, positions) = open_partitions(manifest, &inputs, &layout, add_stages, &store)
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
        let lanes = lanes.map(|(index, ((partition, (segment, _)), &done))| {
            Lane::new(index, partition, (&inputs.plan, &layout, segment), done)
        });
        let rejected =
            arguments.rejected.clone().or_else(|| Some(arguments.state.as_ref()?.join("rejected.jsonl")));
        let outlet = Outlet::new(rejected, arguments.state.is_some())?;
        let mut driver =
            Driver::new(Crew::start(lanes.collect(), threads), outlet, store, &inputs, &layout, start);

        let needs_speed = inputs.needs_speed(&manifest.topology);
        let (progress, stop) = (Arc::default(), stop_signal()?);
        let batches = match listener {
            Some(Listener { batches, on_saved, on_event }) => {
                driver.report_to(on_saved, on_event);
                batches
            }
            None => ebbway_files::read(inputs.files, inputs.order, threads, Arc::clone(&progress)),
        };
        let ending = driver.run(&batches, &progress, &stop, arguments.state.is_some())?;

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
    if manifest.topology.sinks.iter().any(|sink| sink.driver.is_none()) {
        text::tell("note: a local run writes events to standard output, not to the topology's sinks");
    }
    if manifest.policy.autotune.as_ref().is_some_and(|tune| tune.target_delay.is_some()) {
        text::tell(
            "note: only workers measure delays, so a local run tunes for 99% hits in place of `targetDelay`",
        );
    }
}

/// The partition of each lane, and where each had come to.
fn open_partitions(
    Manifest { name, topology, policy, .. }: &Manifest,
    Inputs { plan, .. }: &Inputs,
    layout: &Layout,
    add_stages: AddStages,
    store: &Arc<EmbeddedStore>,
) -> Result<(Vec<Partition>, Vec<Option<Position>>)> {
    let (mut partitions, mut positions, mut pipeline) = (Vec::new(), Vec::new(), Arc::default());
    for (index, number) in layout.lanes() {
        if number == 0 {
            let mut new = plan.pipeline(index, topology, policy);
            topology.sources.get(index).inspect(|source| add_stages(&mut new, source));
            pipeline = Arc::new(new);
        }
        let (segment, limits) =
            (&plan.segments[index].0, policy::limits(policy, partitions.len(), layout.len()));
        let shard = format!("{name}/{}/{number}", segment.name);
        let (partition, position) = block_on(Partition::open(
            store.clone(),
            &shard,
            (number, segment.partitions),
            pipeline.clone(),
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
