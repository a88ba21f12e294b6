mod check;
mod fences;
mod policy;
mod run;
mod simulate;
mod text;

use std::{io, process::ExitCode};

use clap::Parser;

/// A stream processor for vehicle fleets and industrial sensors.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs a topology on files or standard input, and writes its events to standard output
    Run(run::Arguments),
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
