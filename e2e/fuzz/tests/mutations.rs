//! A little of the fuzzing, with no coverage and from a fixed seed.

use std::panic::catch_unwind;

use ebbway_fuzz::TARGETS;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

#[test]
fn every_target_takes_its_seeds_and_mutations_of_them() {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    for target in &TARGETS {
        let seeds = (target.seeds)();
        seeds.iter().for_each(|seed| (target.exercise)(seed));
        for _ in 0..1000 {
            let (mut bytes, other) =
                (seeds.choose(&mut random).unwrap().clone(), seeds.choose(&mut random).unwrap());
            for _ in 0..random.random_range(1..4) {
                let (at, from) = (random.random_range(0..bytes.len()), random.random_range(0..other.len()));
                match random.random_range(0..3) {
                    0 => bytes[at] = random.random(),
                    1 => _ = bytes.drain(at + 1..bytes.len().min(at + 4)),
                    _ => _ = bytes.splice(at..at, other[from..].iter().take(6).copied()),
                }
            }
            assert!(
                catch_unwind(|| (target.exercise)(&bytes)).is_ok(),
                "{}: {}",
                target.name,
                bytes.escape_ascii()
            );
        }
    }
}
