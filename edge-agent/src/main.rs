use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use ebbway_crds::Problem;
use ebbway_files::Order;
use ebbway_local::{
    TopologyFile,
    run::{Arguments, Run},
};
use ebbway_tables::Customs;

/// Runs the query and threshold stages of a topology on a gateway.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs them on files or standard input, in arrival order, and writes their events to standard output
    Run(Arguments),
}

fn main() -> ExitCode {
    let Command::Run(arguments) = Command::parse();
    ebbway_local::exit_code(run(&arguments))
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    let file = TopologyFile::load(&arguments.file, &Customs::default())?;
    let others = file.manifest.topology.stages.iter().enumerate().filter(|(_, stage)| !stage.reads_rows());
    let refusal = |(index, _)| {
        Problem::new(format!("spec.stages[{index}]"), "a gateway runs only query and threshold stages")
    };
    let problems: Vec<_> = others.map(refusal).collect();
    ensure!(problems.is_empty(), file.refuse(problems));
    Run::prepare(arguments, &file, Some(Order::Arrival))?.perform(1, &|_, _| {})
}
