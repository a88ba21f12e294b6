//! `ebbway run`: a whole topology in one process.

mod crew;
mod driver;
mod inputs;
mod lane;
mod outlet;
mod position;
mod progress;
mod summary;

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::AtomicUsize},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use ebbway_crds::{Manifest, Problem};
use ebbway_embedded::EmbeddedStore;
use ebbway_engine::Partition;
use ebbway_files::Order;
use ebbway_fleet::Catalogue;
use futures::executor::block_on;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::{
    crew::Crew,
    driver::{Driver, Ending},
    inputs::{InputArgument, Inputs},
    lane::Lane,
    outlet::Outlet,
    position::{Position, Start},
    summary::Summary,
};
use crate::{check::TopologyFile, fences, policy, text};

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, and its SdoPolicy if it has one
    file: PathBuf,
    /// Reads a source from a file, gzipped or not; `-` is standard input; may repeat
    #[arg(long, value_name = "SOURCE=PATH")]
    input: Vec<InputArgument>,
    /// A GeoJSON file, or a folder of them; may repeat
    #[arg(long, value_name = "PATH")]
    fences: Vec<PathBuf>,
    /// The order in which rows count [default: time, or arrival with standard input]
    #[arg(long)]
    order: Option<OrderArgument>,
    /// Keeps state in this folder, so that a later run goes on from it
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Writes the run's counts here, as JSON
    #[arg(long, value_name = "PATH")]
    stats: Option<PathBuf>,
    /// Appends rejected rows here [default: rejected.jsonl in the state folder, or a temporary file]
    #[arg(long, value_name = "PATH")]
    rejected: Option<PathBuf>,
    /// The threads to work on; results are the same on any number [default: one for each core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OrderArgument {
    /// As if sorted by time, with ties in file order
    Time,
    /// As they come, as from a live source
    Arrival,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let started = Instant::now();
    let file = TopologyFile::load(&arguments.file)?;
    let unsupported = file.unsupported();
    ensure!(unsupported.is_empty(), file.refuse(unsupported));
    let manifest = &file.manifest;
    let inputs = Inputs::resolve(&manifest.topology, &arguments.input)?;
    let order = match arguments.order {
        Some(OrderArgument::Time) => Order::Time,
        Some(OrderArgument::Arrival) => Order::Arrival,
        None => inputs.default_order(),
    };
    inputs.check_count(order)?;
    let catalogue = load_fences(&file, &arguments.fences)?;
    tell_what_differs_from_a_cluster(manifest);

    let store =
        Arc::new(arguments.state.as_deref().map_or_else(EmbeddedStore::scratch, EmbeddedStore::open)?);
    let (partitions, positions) =
        open_partitions(manifest, &inputs, &catalogue, &store).context("cannot use the stored state")?;
    let start = Start::find(inputs.fingerprint(order)?, &positions);
    if start.rows_done_by_all() > 0 {
        text::tell(format_args!("resuming after {}", text::count(start.rows_done_by_all(), "record")));
    }
    let lanes = partitions
        .into_iter()
        .zip(&start.rows_done)
        .enumerate()
        .map(|(index, (partition, &done))| Lane::new(index, partition, done));
    let threads = arguments
        .threads
        .map_or_else(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get), usize::from);
    let rejected =
        arguments.rejected.clone().or_else(|| Some(arguments.state.as_ref()?.join("rejected.jsonl")));
    let outlet = Outlet::new(rejected, arguments.state.is_some())?;
    let mut driver = Driver::new(Crew::start(lanes.collect(), threads), outlet, store, &inputs, start, order);

    let needs_speed = inputs.needs_speed(&manifest.topology);
    let progress = Arc::default();
    let stop = stop_signal()?;
    let batches = ebbway_files::read(inputs.files, order, threads, Arc::clone(&progress));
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

fn load_fences(file: &TopologyFile, paths: &[PathBuf]) -> Result<Catalogue> {
    let catalogue = block_on(fences::registry(file, paths)?.catalogue(0)).map_err(fences::unstorable)?;
    let geofence = file.manifest.topology.stages.iter().position(|stage| stage.geofence.is_some());
    // An empty collection is given on purpose, as when the last fence has been deleted.
    if let Some(index) = geofence.filter(|_| paths.is_empty() && file.manifest.topology.fences.is_empty()) {
        let problem = Problem::new(format!("spec.stages[{index}].geofence"), "there are no fences");
        return Err(file.refuse([problem.help("pass `--fences PATH`, or list `fences` in the topology")]));
    }
    Ok(catalogue)
}

fn tell_what_differs_from_a_cluster(manifest: &Manifest) {
    if !manifest.topology.sinks.is_empty() {
        text::tell("note: a local run writes events to standard output, not to the topology's sinks");
    }
    if manifest.policy.autotune.as_ref().is_some_and(|tune| tune.target_delay.is_some()) {
        text::tell("note: this version does not tune for `targetDelay`, and keeps the starting expiry");
    }
}

/// All partitions of each source in turn, and where each had come to.
fn open_partitions(
    manifest: &Manifest,
    inputs: &Inputs,
    catalogue: &Catalogue,
    store: &Arc<EmbeddedStore>,
) -> Result<(Vec<Partition>, Vec<Option<Position>>)> {
    let Manifest { name, topology, policy, .. } = manifest;
    let (mut partitions, mut positions) = (Vec::new(), Vec::new());
    for source in &inputs.sources {
        let pipeline = Arc::new(ebbway_fleet::pipeline(topology, policy, source, catalogue));
        for number in 0..topology.partitions {
            let limits = policy::limits(policy, partitions.len(), inputs.lanes());
            let shard = format!("{name}/{}/{number}", source.name);
            let (partition, position) = block_on(Partition::open(
                store.clone(),
                &shard,
                topology.partitions,
                pipeline.clone(),
                limits,
            ))?;
            partitions.push(partition);
            positions.push(position.as_deref().map(Position::decode).transpose()?);
        }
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
