mod check;
mod edit;
mod fences;
mod policy;
mod run;
mod service;
mod simulate;
mod text;
mod worker;

use std::{io, process::ExitCode};

use clap::Parser;

/// A stream processor for vehicle fleets and industrial sensors.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs a topology on files or standard input, and writes its events to standard output
    Run(run::Arguments),
    /// Runs a topology as a service on Kafka and Redis, sharing its partitions with other workers
    Worker(worker::Arguments),
    /// Changes the fences of a topology that workers run
    #[command(subcommand)]
    Fence(edit::FenceCommand),
    /// Removes vehicles from a topology that workers run
    #[command(subcommand)]
    Vehicle(edit::VehicleCommand),
    /// Looks for mistakes in a topology and its fences
    Check(check::Arguments),
    /// Writes the fixes of a made-up fleet, the same for the same seed
    Simulate(simulate::Arguments),
}

/// What a shell reports for a process that its reader has left.
const BROKEN_PIPE: u8 = 128 + 13;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Worker(arguments) => worker::work(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Fence(command) => edit::fence(&command).map(|()| ExitCode::SUCCESS),
        Command::Vehicle(command) => edit::vehicle(&command).map(|()| ExitCode::SUCCESS),
        Command::Check(arguments) => check::check(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Simulate(arguments) => simulate::simulate(&arguments).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return BROKEN_PIPE.into();
        }
        text::tell(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
