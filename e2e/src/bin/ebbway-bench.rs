//! Runs the fence workload on Ebbway and on Flink, side by side. docs/performance.md has the method.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use ebbway_e2e::{measure::Usage, repository};

#[derive(Parser)]
struct Arguments {
    /// The folder for the generated input, which takes 63 bytes a row
    #[arg(long)]
    data: PathBuf,
    /// The rows of the large input; the small one has a tenth
    #[arg(long, default_value_t = 20_000_000, value_parser = value_parser!(u64).range(1_000_000..))]
    rows: u64,
    #[arg(long, default_value_t = 20_973)]
    vehicles: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Clone, Copy)]
enum Contender {
    Flink { java_options: &'static [&'static str] },
    Ebbway { order: &'static str },
}

/// The first is what the others are compared with.
const CONTENDERS: [(&str, Contender); 4] = [
    ("Flink, serial GC, 256 MiB heap", Contender::Flink { java_options: &["-XX:+UseSerialGC", "-Xmx256m"] }),
    ("Flink, JVM defaults", Contender::Flink { java_options: &[] }),
    ("Ebbway, `--order arrival`", Contender::Ebbway { order: "arrival" }),
    ("Ebbway, `--order time`", Contender::Ebbway { order: "time" }),
];

fn ebbway() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name("ebbway")))
}

impl Contender {
    fn command(self, fixes: &Path, fences: &Path) -> Result<Command> {
        let mut command;
        match self {
            Self::Flink { java_options } => {
                let classes = std::env::join_paths(
                    ["classes", "dependency/*"].map(|path| repository("e2e/flink/target").join(path)),
                )?;
                command = Command::new("java");
                command
                    .args(java_options)
                    .arg("-cp")
                    .arg(classes)
                    .arg("dev.ebbway.peer.FenceJob")
                    .args([fixes, fences]);
            }
            Self::Ebbway { order } => {
                command = ebbway()?;
                command.arg("run").arg(repository("e2e/fences.yaml")).args(["--order", order]);
                command.arg(format!("--input=cars={}", fixes.display())).arg("--fences").arg(fences);
            }
        }
        Ok(command)
    }
}

/// The number of events, and a sum of their hashes that does not depend on their order.
fn digest(events: &Path) -> Result<(u64, u64)> {
    BufReader::new(File::open(events)?).lines().try_fold((0, 0u64), |(count, sum), line| {
        let (event, mut hasher) = (serde_json::from_str::<serde_json::Value>(&line?)?, DefaultHasher::new());
        for field in ["type", "key", "time", "fence", "lat", "lon"] {
            event
                .get(field)
                .with_context(|| format!("an event has no {field}"))?
                .to_string()
                .hash(&mut hasher);
        }
        Ok((count + 1, sum.wrapping_add(hasher.finish())))
    })
}

fn main() -> Result<()> {
    let Arguments { data, rows, vehicles, seed, rounds } = Arguments::parse();
    fs::create_dir_all(&data)?;
    let folder = tempfile::tempdir_in(data)?;
    let (fences, events) = (folder.path().join("fences.geojson"), folder.path().join("events.jsonl"));
    let inputs = [rows / 10, rows].map(|rows| (rows, folder.path().join(format!("{rows}.csv"))));
    for (rows, path) in &inputs {
        let mut simulate = ebbway()?;
        simulate
            .args(format!("simulate --vehicles {vehicles} --seed {seed} --rows {rows} --fences").split(' '))
            .arg(&fences);
        Usage::of(&mut simulate, path)?;
        // Otherwise the kernel writes it out during the first measurements.
        File::open(path)?.sync_all()?;
    }

    // Taking turns spreads the machine's slow spells over all contenders.
    let mut runs: [[Vec<Usage>; 2]; CONTENDERS.len()] = Default::default();
    let mut expected = [None; 2];
    for round in 1..=rounds {
        for ((name, contender), runs) in CONTENDERS.iter().zip(&mut runs) {
            for (((rows, path), runs), expected) in inputs.iter().zip(runs).zip(&mut expected) {
                let usage = Usage::of(&mut contender.command(path, &fences)?, &events)?;
                let found = digest(&events)?;
                ensure!(
                    found.0 > 0 && found == *expected.get_or_insert(found),
                    "{name} found other events in {rows} rows"
                );
                eprintln!(
                    "round {round}: {name}: {rows} rows, {:.2} CPU-s, {:.0} MiB",
                    usage.cpu_s, usage.peak_mib
                );
                runs.push(usage);
            }
        }
    }

    let results = runs.map(|runs| {
        let [small, large] = runs.map(|runs| Usage::median(&runs));
        ((inputs[1].0 - inputs[0].0) as f64 / (large.cpu_s - small.cpu_s), large)
    });
    println!(
        "{rows} rows, {vehicles} vehicles; all found the same {} events.\n",
        expected[1].unwrap_or_default().0
    );
    println!("| | Records per CPU-second | Against the first | Peak RSS | Against the first | Wall time |");
    println!("|---|--:|--:|--:|--:|--:|");
    for ((name, _), (rate, Usage { peak_mib, wall_s, .. })) in CONTENDERS.iter().zip(results) {
        let (speed, memory) = (rate / results[0].0, 100.0 * peak_mib / results[0].1.peak_mib);
        println!(
            "| {name} | {:.2} million | {speed:.2}× | {peak_mib:.1} MiB | {memory:.1}% | {wall_s:.1} s |",
            rate / 1e6
        );
    }
    Ok(())
}
