//! When a vehicle's engine runs, after the rental fleet that Wang, Lin et al. (2016) measured.

use std::ops::RangeInclusive;

use rand::{Rng, RngExt};

pub(crate) const DAY_S: i64 = 86_400;
const MIN_PAUSE_S: i64 = 660;
/// The share of spells that last up to so many minutes. The first are lone fixes.
const SPELL_MINUTES: [(f64, f64); 7] =
    [(0.0, 0.0), (0.18, 0.0), (0.37, 30.0), (0.7, 60.0), (0.9, 120.0), (0.97, 240.0), (1.0, 400.0)];
/// The share of days on which no more spells are added after so many hours. The last adds about one more.
const DAILY_HOURS: [(f64, f64); 5] = [(0.0, 0.5), (0.25, 2.1), (0.5, 3.8), (0.75, 5.7), (1.0, 9.0)];
/// The share of spells whose middle is before each hour. Crowded spells push each other later.
const MIDDLE_HOUR: [(f64, f64); 8] = [
    (0.0, 0.0),
    (0.02, 5.0),
    (0.05, 7.0),
    (0.24, 10.0),
    (0.59, 16.0),
    (0.9, 19.0),
    (0.98, 22.0),
    (1.0, 24.0),
];

fn draw(distribution: &[(f64, f64)], random: &mut impl Rng) -> f64 {
    let share: f64 = random.random();
    let above = distribution.partition_point(|&(below, _)| below <= share);
    let ((low_share, low), (high_share, high)) = (distribution[above - 1], distribution[above]);
    low + (high - low) * (share - low_share) / (high_share - low_share)
}

/// The spells of the day that starts at `midnight_s`, last first, all well after `busy_until_s`.
pub(crate) fn plan_day(
    midnight_s: i64,
    mut busy_until_s: i64,
    random: &mut impl Rng,
) -> Vec<RangeInclusive<i64>> {
    let (mut spells, mut left_s) = (Vec::new(), (draw(&DAILY_HOURS, random) * 3600.0) as i64);
    while left_s > 0 {
        let length_s = (draw(&SPELL_MINUTES, random) * 60.0) as i64;
        spells.push((midnight_s + (draw(&MIDDLE_HOUR, random) * 3600.0) as i64 - length_s / 2, length_s));
        left_s -= length_s;
    }
    spells.sort_unstable();
    let place = |(start_s, length_s): (i64, i64)| {
        let start_s = start_s.max(busy_until_s + MIN_PAUSE_S);
        busy_until_s = start_s + length_s;
        start_s..=busy_until_s
    };
    let mut spells: Vec<_> = spells.into_iter().map(place).collect();
    spells.reverse();
    spells
}
