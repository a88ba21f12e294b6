//! `ebbway-edge`: queries and thresholds on a gateway, with a spool before Kafka. docs/architecture.md has its design.

mod agent;
mod clock;
mod counts;
mod http;
mod inbox;
mod inputs;
mod ledger;
mod memory;
mod spool;
mod topology;
mod uplink;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;
use ebbway_crds::ByteSize;
use ebbway_files::Order;
use ebbway_local::{
    SecretFolder,
    run::{self, Run},
    text,
};

use self::topology::Topology;

/// Runs the query and threshold stages of a topology on a gateway.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Reads the sources, and sends the results to the Kafka sinks, or with none to standard output
    Run(Box<Arguments>),
    /// Looks for what would keep a topology from running here, and connects to nothing
    Check {
        /// The YAML file with the StreamTopology
        file: PathBuf,
        #[command(flatten)]
        secrets: SecretFolder,
    },
}

#[derive(clap::Args)]
struct Arguments {
    #[command(flatten)]
    common: run::Arguments,
    /// The most that the spool may take of the state folder
    #[arg(long, value_name = "SIZE", default_value = "256Mi")]
    spool_size: ByteSize,
    /// The gateway's name in what it sends [default: the host's]
    #[arg(long)]
    name: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    secrets: SecretFolder,
}

fn main() -> ExitCode {
    ebbway_local::exit_code(match Command::parse() {
        Command::Run(arguments) => run(&arguments),
        Command::Check { file, secrets } => check(&file, &secrets),
    })
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    let file = topology::load(&arguments.common.file)?;
    if topology::is_a_plain_run(&file, &arguments.common.input)? {
        return Run::prepare(&arguments.common, &file, Some(Order::Arrival))?.perform(1, &|_, _| {});
    }
    ensure!(
        arguments.common.stats.is_none(),
        "--stats is for files with no sink; `--listen` serves the counts"
    );
    agent::run(arguments, file)
}

fn check(path: &std::path::Path, secrets: &SecretFolder) -> Result<ExitCode> {
    let file = topology::load(path)?;
    let (name, stages) = (file.manifest.name.clone(), file.manifest.topology.stages.len());
    let no_files = Default::default();
    agent::Setup::new(&Topology::new(&file, &no_files)?, &no_files, secrets)?;
    text::tell(format_args!("topology {name} can run here: {}", text::count(stages as u64, "stage")));
    Ok(ExitCode::SUCCESS)
}
