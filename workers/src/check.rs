//! `ebbway check`: looks for mistakes in a topology and its fences.

use std::path::PathBuf;

use anyhow::Result;
use ebbway_crds::Manifest;
use ebbway_local::{TopologyFile, support, text};
use ebbway_tables::Customs;

use crate::fences;

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, and its SdoPolicy if it has one
    file: PathBuf,
    /// A GeoJSON file, or a folder of them, to check too; may repeat
    #[arg(long, value_name = "PATH")]
    fences: Vec<PathBuf>,
}

pub fn check(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let file = TopologyFile::load(&arguments.file, customs)?;
    let mut fences = 0;
    fences::read(&file, &arguments.fences, |_| {
        fences += 1;
        Ok(())
    })?;
    let Manifest { name, topology, .. } = &file.manifest;
    let counts = [
        (topology.sources.len() as u64, "source"),
        (topology.stages.len() as u64, "stage"),
        (fences, "fence"),
    ];
    text::tell(format_args!(
        "topology {name} is valid: {}",
        counts.map(|(n, noun)| text::count(n, noun)).join(", ")
    ));
    for problem in support::unsupported(topology) {
        text::tell(format_args!("note: {}: {}", problem.path, problem.message));
    }
    Ok(())
}
