//! Runs contenders in turn on a small and a large input, and prints the comparison.

use std::{
    fs::{self, File},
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
    fn with(self, identity: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.to_string().hash(&mut hasher);
        Self(self.0 + 1, self.1.wrapping_add(hasher.finish()))
    }

    /// `identity` gives what all sides must agree on.
    pub fn of(
        mut events: impl Iterator<Item = Result<Value>>,
        identity: fn(&Value) -> Result<Value>,
    ) -> Result<Self> {
        events.try_fold(Self::default(), |digest, event| Ok(digest.with(&identity(&event?)?)))
    }

    pub fn of_file(path: &Path, identity: fn(&Value) -> Result<Value>) -> Result<Self> {
        Self::of(
            BufReader::new(File::open(path)?).lines().map(|line| Ok(serde_json::from_str(&line?)?)),
            identity,
        )
    }
}

/// What a run has written with `--stats=stats.json`.
pub fn stats(folder: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(folder.join("stats.json"))?)?)
}

pub fn fence_identity(event: &Value) -> Result<Value> {
    let field = |field| event.get(field).cloned().with_context(|| format!("an event has no {field}"));
    ["type", "key", "time", "fence", "lat", "lon"].into_iter().map(field).collect()
}

/// `measure` takes a contender and a number of rows. It gives no digest for one that finds no events.
///
/// Returns each contender's medians for both sizes, and the number of events that all found in the large one.
pub fn take_turns<C>(
    load: Load,
    contenders: &[(&str, C)],
    mut measure: impl FnMut(&C, u64) -> Result<(Usage, Option<Digest>)>,
) -> Result<(Vec<[Usage; 2]>, Option<u64>)> {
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
    let medians = runs.iter().map(|runs| runs.each_ref().map(|runs| Usage::median(runs)));
    Ok((medians.collect(), expected[1].map(|Digest(events, _)| events)))
}

/// Prints the rates, which leave out start-up. `measure` is as for [`take_turns`].
pub fn compare<C>(
    title: &str,
    load: Load,
    contenders: &[(&str, C)],
    measure: impl FnMut(&C, u64) -> Result<(Usage, Option<Digest>)>,
) -> Result<()> {
    let (sizes, (runs, events)) = (load.sizes(), take_turns(load, contenders, measure)?);
    let summary =
        |&[small, large]: &[Usage; 2]| ((sizes[1] - sizes[0]) as f64 / (large.cpu_s - small.cpu_s), large);
    let (first_rate, first) = summary(&runs[0]);
    let agreement = events.map(|events| format!("; all found the same {events} events"));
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
