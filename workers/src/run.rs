//! `ebbway run`: a whole topology in one process.

use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode};

use anyhow::Result;
use ebbway_crds::{Manifest, Problem};
use ebbway_files::Order;
use ebbway_fleet::Catalogue;
use ebbway_local::{
    TopologyFile,
    run::{self, Run},
};
use ebbway_tables::Customs;
use futures::executor::block_on;

use crate::{fences, gateway};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: run::Arguments,
    /// A GeoJSON file, or a folder of them; may repeat
    #[arg(long, value_name = "PATH")]
    fences: Vec<PathBuf>,
    /// The order in which rows count [default: time, or arrival with standard input]
    #[arg(long)]
    order: Option<OrderArgument>,
    /// The threads to work on; results are the same on any number [default: one for each core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    #[command(flatten)]
    door: gateway::Door,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OrderArgument {
    /// As if sorted by time, with ties in file order
    Time,
    /// As they come, as from a live source
    Arrival,
}

pub fn run(arguments: &Arguments, customs: &Customs) -> Result<ExitCode> {
    let order = arguments.order.map(|order| match order {
        OrderArgument::Time => Order::Time,
        OrderArgument::Arrival => Order::Arrival,
    });
    let threads = arguments.threads.map_or_else(cores, usize::from);
    let file = TopologyFile::load(&arguments.common.file, customs)?;
    let mut run = Run::prepare(&arguments.common, &file, order)?;
    let (catalogue, Manifest { topology, policy, .. }) =
        (load_fences(&file, &arguments.fences)?, &file.manifest);
    run.listen(|decoder| {
        gateway::start_in_a_run(topology, &arguments.door, arguments.common.state.as_deref(), decoder)
    })?;
    run.perform(threads, &|pipeline, source| {
        ebbway_fleet::add_stages(pipeline, topology, policy, source, &catalogue)
    })
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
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
