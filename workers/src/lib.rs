//! The `ebbway` command. To add stages of your own, build a binary that calls [`main`] with them;
//! `examples/spike.rs` is one.

mod api;
mod check;
mod decode;
mod demo;
mod edit;
mod fences;
mod gateway;
mod keys;
mod log;
mod moment;
mod parcels;
mod purge;
mod replay;
mod run;
mod service;
mod simulate;
mod terminal;
mod tune;
mod worker;

use std::process::ExitCode;

use clap::Parser;
pub use ebbway_engine::{Record, RowContext, RowStage};
pub use ebbway_records::{Timestamp, Value};
pub use ebbway_tables::{CustomStage, Customs};

/// A stream processor for vehicle fleets and industrial sensors.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Starts a made-up fleet and plant with the console, and needs no server
    Demo(demo::Arguments),
    /// Runs a topology on files, standard input or terminals, and writes its events to standard output
    Run(run::Arguments),
    /// Runs a topology over a period of the archive
    Replay(replay::Arguments),
    /// Runs a topology as a service on Kafka and Redis, sharing its partitions with other workers
    Worker(worker::Arguments),
    /// Serves JT/T 808 terminals, and writes their positions to their source's topic
    Gateway(gateway::Arguments),
    /// Serves the API and the console of a topology that workers run
    Api(api::Arguments),
    /// Enrols terminals, and sends them texts and requests
    #[command(subcommand)]
    Terminal(terminal::Command),
    /// Shows what a device's messages say
    #[command(subcommand)]
    Decode(decode::Command),
    /// Changes the fences of a topology that workers run
    #[command(subcommand)]
    Fence(edit::FenceCommand),
    /// Removes vehicles from a topology that workers run
    #[command(subcommand)]
    Vehicle(edit::VehicleCommand),
    /// Deletes the state and the own topics of a topology whose workers have stopped
    Purge(purge::Arguments),
    /// Finds the smallest expiry window that meets a target, from recorded data
    Tune(tune::Arguments),
    /// Looks for mistakes in a topology and its fences
    Check(check::Arguments),
    /// Writes the fixes of a made-up fleet or the readings of made-up machines, the same for the same seed
    Simulate(simulate::Arguments),
}

/// Runs the command line of this process.
pub fn main(customs: &Customs) -> ExitCode {
    let done = |()| ExitCode::SUCCESS;
    ebbway_local::exit_code(match Command::parse() {
        Command::Run(arguments) => run::run(&arguments, customs),
        Command::Demo(arguments) => demo::demo(&arguments, customs),
        Command::Replay(arguments) => replay::replay(&arguments, customs),
        Command::Api(arguments) => api::serve(&arguments, customs).map(done),
        Command::Worker(arguments) => worker::work(&arguments, customs).map(done),
        Command::Gateway(arguments) => gateway::serve(&arguments, customs).map(done),
        Command::Terminal(command) => terminal::run(&command, customs).map(done),
        Command::Decode(command) => decode::run(&command).map(done),
        Command::Fence(command) => edit::fence(&command, customs).map(done),
        Command::Vehicle(command) => edit::vehicle(&command, customs).map(done),
        Command::Purge(arguments) => purge::purge(&arguments, customs).map(done),
        Command::Tune(arguments) => tune::tune(&arguments, customs).map(done),
        Command::Check(arguments) => check::check(&arguments, customs).map(done),
        Command::Simulate(arguments) => simulate::simulate(&arguments, customs).map(done),
    })
}
