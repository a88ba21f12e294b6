//! Runs contenders in turn on a small and a large input, and prints the comparison.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::measure::Usage;
use serde_json::Value;

use crate::Load;

/// The number of events, and a sum of their hashes that does not depend on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest(u64, u64);

impl Digest {
    /// `identity` is what all sides must agree on.
    pub fn with(self, identity: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.to_string().hash(&mut hasher);
        Self(self.0 + 1, self.1.wrapping_add(hasher.finish()))
    }

    pub fn of_file(path: &Path, identity: fn(&Value) -> Result<Value>) -> Result<Self> {
        let mut lines = BufReader::new(File::open(path)?).lines();
        lines.try_fold(Self::default(), |digest, line| {
            Ok(digest.with(&identity(&serde_json::from_str(&line?)?)?))
        })
    }
}

pub fn fence_identity(event: &Value) -> Result<Value> {
    let field = |field| event.get(field).cloned().with_context(|| format!("an event has no {field}"));
    ["type", "key", "time", "fence", "lat", "lon"].into_iter().map(field).collect()
}

/// `measure` takes a contender and a number of rows. It gives no digest for one that finds no events.
pub fn compare<C>(
    title: &str,
    load: Load,
    contenders: &[(&str, C)],
    mut measure: impl FnMut(&C, u64) -> Result<(Usage, Option<Digest>)>,
) -> Result<()> {
    let (sizes, mut expected) = (load.sizes(), [None; 2]);
    let mut runs: Vec<[Vec<Usage>; 2]> = vec![Default::default(); contenders.len()];
    // Taking turns spreads the machine's slow spells over all contenders.
    for round in 1..=load.rounds {
        for ((name, contender), runs) in contenders.iter().zip(&mut runs) {
            for ((rows, runs), expected) in sizes.into_iter().zip(runs).zip(&mut expected) {
                let (usage, found) = measure(contender, rows).with_context(|| name.to_string())?;
                ensure!(
                    found.is_none_or(|found| found.0 > 0 && found == *expected.get_or_insert(found)),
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
    let summary = |runs: &[Vec<Usage>; 2]| {
        let [small, large] = runs.each_ref().map(|runs| Usage::median(runs));
        ((sizes[1] - sizes[0]) as f64 / (large.cpu_s - small.cpu_s), large)
    };
    let (first_rate, first) = summary(&runs[0]);
    let agreement = expected[1].map(|Digest(events, _)| format!("; all found the same {events} events"));
    println!("\n{title}: {} rows{}.\n", load.rows, agreement.unwrap_or_default());
    println!("| | Records per CPU-second | Against the first | Peak RSS | Against the first | Wall time |");
    println!("|---|--:|--:|--:|--:|--:|");
    for ((name, _), (rate, Usage { peak_mib, wall_s, .. })) in contenders.iter().zip(runs.iter().map(summary))
    {
        let (speed, memory) = (rate / first_rate, 100.0 * peak_mib / first.peak_mib);
        println!(
            "| {name} | {:.2} million | {speed:.2}× | {peak_mib:.1} MiB | {memory:.1}% | {wall_s:.1} s |",
            rate / 1e6
        );
    }
    Ok(())
}
