use ebbway_records::Timestamp;
use rand::{RngExt, seq::SliceRandom};
use rand_pcg::Pcg64Mcg;

use crate::generator;

/// Each kind of reading with its usual value, its noise, and what a fault adds.
const KINDS: [(&str, f64, f64, f64); 3] =
    [("temperature", 65.0, 1.5, 30.0), ("pressure", 5.0, 0.3, -3.0), ("vibration", 2.0, 0.6, 5.0)];
/// A machine has a fault about once in this time, and for that long.
const FAULT_EVERY_S: f64 = 3600.0;
const FAULT_LASTS_S: f64 = 120.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub machine: u32,
    pub time: Timestamp,
    pub kind: &'static str,
    pub value: f64,
}

/// The endless readings of machines that are polled in rounds, for each kind of reading in turn.
pub struct Plant {
    /// In the order of polling, each with the second at which its last fault ends.
    machines: Vec<(u32, f64)>,
    start: Timestamp,
    round_s: f64,
    count: usize,
    random: Pcg64Mcg,
}

impl Plant {
    /// `rate` is the readings a second of all machines together; by default there is a round a second.
    pub fn new(seed: u64, machines: u32, rate: Option<u32>, start: Timestamp) -> Self {
        let (mut random, mut order) =
            (generator(seed, b'p', 0), Vec::from_iter((0..machines).map(|machine| (machine, 0.0))));
        order.shuffle(&mut random);
        let round_s = rate.map_or(1.0, |rate| (order.len() * KINDS.len()) as f64 / f64::from(rate));
        Self { machines: order, start, round_s, count: 0, random }
    }
}

impl Iterator for Plant {
    type Item = Reading;

    fn next(&mut self) -> Option<Reading> {
        let (place, sweep) = (self.count % self.machines.len(), self.count / self.machines.len());
        let (second, (kind, usual, noise, fault)) =
            ((sweep / KINDS.len()) as f64 * self.round_s, KINDS[sweep % KINDS.len()]);
        let (machine, fault_ends) = &mut self.machines[place];
        if self.random.random::<f64>() * FAULT_EVERY_S * (KINDS.len() as f64) < self.round_s {
            *fault_ends = second + FAULT_LASTS_S;
        }
        self.count += 1;
        let value = usual
            + noise * self.random.random_range(-1.0..1.0)
            + if second < *fault_ends { fault } else { 0.0 };
        Some(Reading {
            machine: *machine,
            time: Timestamp(self.start.0 + (second * 1e3).round() as i64 * 1000),
            kind,
            value,
        })
    }
}
