//! Ebbway beside its peers. docs/performance.md has the methods.

mod api;
mod bare;
mod breadth;
mod calls;
mod edge;
mod files;
mod fleet;
mod gateway;
mod history;
mod latency;
mod plot;
mod published;
mod report;
mod servers;
mod sinks;
mod topic;
mod tuner;
mod windows;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use clap::{Parser, Subcommand, value_parser};
use ebbway_e2e::repository;

#[derive(Parser)]
struct Arguments {
    /// The folder for generated input, which takes 63 bytes a row
    #[arg(long, default_value = ".")]
    data: PathBuf,
    /// Leaves the generated input there, as for a profiler
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    load: Load,
    /// All benchmarks by default
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Clone, Copy, clap::Args)]
struct Load {
    /// The rows of the large input; the small one has a tenth
    #[arg(long, default_value_t = 20_000_000, value_parser = value_parser!(u64).range(1_000_000..))]
    rows: u64,
    #[arg(long, default_value_t = 20_973)]
    vehicles: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Subcommand)]
enum Part {
    /// `ebbway run` and Flink, on a CSV file
    Files,
    /// `ebbway worker`, Flink and Kafka Streams, on a topic
    Topic,
    /// The time from a fix to its alert
    Latency,
    /// Queries on a CSV file, and a sliding window beside Flink SQL
    Windows,
    /// A window of an hour beside one of 30 s
    Sizes,
    /// The sliding window on a topic
    WindowsTopic,
    /// The autotuner over a simulated week
    Tuner,
    /// The memory of the edge agent, and its rate beside a bare MQTT subscriber
    Edge,
    /// A gateway's memory for a connection, and its rate beside a bare producer
    Gateway,
    /// All stages for vehicles beside `geofence` alone
    Stages,
    /// The PostgreSQL sink beside a bare COPY
    History,
    /// A vehicle's day out of 6 and 60 million rows, beside the bare query
    Track,
    /// The latest state and the live stream, under load, and each other call
    Api,
    /// A million vehicles with a twentieth on the road, beside Flink on the heap and on RocksDB
    Fleet(fleet::Arguments),
    /// Delay and memory against the expiry window, and throughput and delay against the number of workers
    Published,
    /// Each format, stage and sink of `ebbway run`, and unusual fences and keys
    Breadth,
    /// A worker with each sink: Kafka, a webhook, the live view and the archive
    Sinks,
    /// `ebbway run` on a topology and files of your own
    Own(breadth::OwnData),
    #[command(hide = true)]
    Bare(bare::Arguments),
}

impl Part {
    fn all() -> Vec<Self> {
        use Part::*;
        let fleet = Fleet(fleet::Arguments::parse_from([""]));
        vec![
            Files,
            Topic,
            Latency,
            Windows,
            Sizes,
            WindowsTopic,
            Tuner,
            Edge,
            Gateway,
            Stages,
            History,
            Track,
            Api,
            fleet,
            Published,
            Breadth,
            Sinks,
        ]
    }

    fn run(&self, load: Load, folder: &Path) -> Result<()> {
        match self {
            Self::Files => files::compare(load, folder),
            Self::Topic => topic::compare(load, folder),
            Self::Latency => latency::compare(load, folder),
            Self::Windows => windows::compare(load, folder),
            Self::Sizes => windows::compare_sizes(load, folder),
            Self::WindowsTopic => windows::compare_on_a_topic(load, folder),
            Self::Tuner => tuner::compare(load, folder),
            Self::Edge => edge::compare(load, folder),
            Self::Gateway => gateway::compare(load, folder),
            Self::Stages => files::compare_stages(load, folder),
            Self::History => history::compare_writes(load, folder),
            Self::Track => history::compare_tracks(load, folder),
            Self::Api => api::measure(load, folder),
            Self::Fleet(arguments) => fleet::compare(arguments, load, folder),
            Self::Published => published::repeat(load, folder),
            Self::Breadth => breadth::measure(load, folder),
            Self::Sinks => sinks::compare(load, folder),
            Self::Own(data) => breadth::measure_own(data, load, folder),
            Self::Bare(arguments) => bare::run(arguments),
        }
    }
}

impl Load {
    fn sizes(&self) -> [u64; 2] {
        [self.rows / 10, self.rows]
    }

    fn fleet(&self, rows: u64, folder: &Path) -> Result<Command> {
        let (mut command, Self { vehicles, seed, .. }) = (ebbway(folder)?, self);
        command.args(format!("simulate --vehicles {vehicles} --seed {seed} --rows {rows}").split(' '));
        Ok(command)
    }

    /// It writes the fences to `fences.geojson` in `folder`.
    fn simulate(&self, rows: u64, folder: &Path) -> Result<Command> {
        let mut command = self.fleet(rows, folder)?;
        command.arg("--fences=fences.geojson");
        Ok(command)
    }
}

fn ebbway(folder: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("ebbway"));
    command.current_dir(folder);
    Ok(command)
}

/// Far less memory than the defaults take. A 96 MiB heap costs Flink a tenth of its speed.
const TUNED_JAVA: &[&str] = &["-XX:+UseSerialGC", "-Xmx256m"];

fn peer(class: &str, java_options: &[&str], folder: &Path) -> Result<Command> {
    let classes = std::env::join_paths(
        ["classes", "dependency/*"].map(|path| repository("e2e/peers/target").join(path)),
    )?;
    let mut command = Command::new("java");
    command.args(java_options).arg(format!("-Djava.io.tmpdir={}", folder.display()));
    command.arg("-cp").arg(classes).arg(format!("dev.ebbway.peer.{class}")).current_dir(folder);
    Ok(command)
}

fn main() -> Result<()> {
    let Arguments { data, keep, load, part } = Arguments::parse();
    // Each part has a folder of its own, so the disk needs room for only one.
    let run = |part: Part| {
        if let Part::Bare(_) = part {
            return part.run(load, &data);
        }
        fs::create_dir_all(&data)?;
        let mut scratch = tempfile::tempdir_in(&data)?;
        if keep {
            scratch.disable_cleanup(true);
            eprintln!("keeping {}", scratch.path().display());
        }
        part.run(load, scratch.path())
    };
    match part {
        Some(part) => run(part),
        None => Part::all().into_iter().try_for_each(run),
    }
}
