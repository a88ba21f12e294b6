//! The autotuner over a simulated week, beside the best fixed window and the best LRU cache.

use anyhow::Result;
use ebbway_e2e::week::{Eviction, HOURS, Outcome, Week};

use crate::Load;

const VEHICLES: u32 = 3000;

pub fn compare(load: Load, _: &std::path::Path) -> Result<()> {
    let week = Week::new(load.seed, VEHICLES);
    let (window_s, fixed) = week.best(Eviction::WindowS, 128)?;
    let (keys, lru) = week.best(Eviction::LeastRecentlyUsed, VEHICLES as usize)?;
    println!("\nA week of {VEHICLES} vehicles, with {} fixes.\n", week.records());
    println!(
        "| | Hours on target | Hit rate | Idle key-seconds | Against fixed | All key-seconds | Against fixed | Peak keys |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, outcome) in [
        ("The autotuner".into(), week.replay(Eviction::Tuned)?),
        (format!("The best fixed window, {window_s} s"), fixed),
        (format!("The best LRU cache, {keys} keys"), lru),
    ] {
        let Outcome { hours_met, hit_rate, idle_key_seconds: idle, key_seconds: all, peak_keys } = outcome;
        println!(
            "| {name} | {hours_met} of {HOURS} | {:.2}% | {:.2} million | {:.0}% | {:.1} million | {:.1}% | {peak_keys} |",
            100.0 * hit_rate,
            idle / 1e6,
            100.0 * idle / fixed.idle_key_seconds,
            all / 1e6,
            100.0 * all / fixed.key_seconds,
        );
    }
    Ok(())
}
