//! The time of a stream, which no single device can move.
//!
//! Timers and expiry run on this clock. It follows small steps at once. A leap is provisional, and any
//! record near the clock cancels it. It is confirmed by a quorum of devices, or by one that keeps
//! reporting, uncontradicted, for as long as the leap or as [`SILENCE`]: the others really are quiet then.

use std::time::Duration;

use ebbway_records::{KeyHash, Row, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{SILENCE, track::LEAP};

const STEP: Duration = Duration::from_secs(1);
const LAG: Duration = Duration::from_secs(60);
const QUORUM: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamClock {
    now: Option<Timestamp>,
    /// The device that alone vouches for `now`. Any other overrules it.
    sole_witness: Option<KeyHash>,
    ahead: Vec<Witness>,
    behind: Vec<Witness>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Witness {
    device: KeyHash,
    first: Timestamp,
    latest: Timestamp,
    records: u32,
}

impl StreamClock {
    pub fn now(&self) -> Option<Timestamp> {
        self.now
    }

    /// Takes the next record of a file that is sorted by time, and returns the time to process it at.
    #[inline]
    pub fn trust(&mut self, row: &Row) -> Timestamp {
        // A receive time may cap one claim below the last; the record's own time never steps back in a run.
        *self.now.insert(self.now.map_or(row.clock_claim, |now| now.clamp(row.clock_claim, row.time)))
    }

    /// Starts a new clock from the first records together, so that the very first can be doubted too.
    pub fn found(&mut self, rows: &[Row]) {
        if self.now.is_none()
            && let Some(first) = rows.first()
        {
            let usual = lower_median(rows.iter().take(QUORUM).map(|row| row.clock_claim));
            let sound = rows.iter().find(|row| row.clock_claim <= usual + LEAP).unwrap_or(first);
            (self.now, self.sole_witness) = (Some(sound.clock_claim), Some(sound.hash));
        }
    }

    /// Takes the next record as it arrived, and returns the time to process it at.
    #[inline]
    pub fn observe(&mut self, device: KeyHash, claim: Timestamp) -> Timestamp {
        let now = *self.now.get_or_insert(claim);
        let alone = self.sole_witness == Some(device);
        if claim <= now + if alone { SILENCE } else { STEP } && now <= claim + LAG {
            self.settle(now.max(claim), alone.then_some(device))
        } else {
            self.weigh_leap(device, claim, now)
        }
    }

    fn weigh_leap(&mut self, device: KeyHash, claim: Timestamp, now: Timestamp) -> Timestamp {
        if claim < now && self.sole_witness.is_some_and(|sole| sole != device) {
            return self.settle(claim, Some(device));
        }
        let witnesses = if claim > now { &mut self.ahead } else { &mut self.behind };
        let persisted = match witnesses.iter_mut().find(|witness| witness.device == device) {
            Some(witness) => {
                (witness.first, witness.latest) = (witness.first.min(claim), claim);
                witness.records = witness.records.saturating_add(1);
                let (leap, lasted) = (witness.first.seconds_since(now), claim.seconds_since(witness.first));
                claim > now && (lasted >= leap || witness.records > 2 && claim >= witness.first + SILENCE)
            }
            None => {
                witnesses.push(Witness { device, first: claim, latest: claim, records: 1 });
                false
            }
        };
        if !persisted && witnesses.len() < QUORUM {
            return now;
        }
        let (agreed, sole) =
            (lower_median(witnesses.iter().map(|witness| witness.latest)), witnesses.len() == 1);
        self.settle(agreed, sole.then_some(device))
    }

    #[inline]
    fn settle(&mut self, now: Timestamp, sole_witness: Option<KeyHash>) -> Timestamp {
        self.ahead.clear();
        self.behind.clear();
        self.sole_witness = sole_witness;
        *self.now.insert(now)
    }
}

fn lower_median(times: impl Iterator<Item = Timestamp>) -> Timestamp {
    let mut times: Vec<_> = times.collect();
    let middle = (times.len() - 1) / 2;
    *times.select_nth_unstable(middle).1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The clock, in seconds, after each (device, second).
    fn readings(records: impl IntoIterator<Item = (u8, i64)>) -> Vec<i64> {
        let mut clock = StreamClock::default();
        let observe = |(device, second)| {
            clock.observe(KeyHash::of(&[device]), Timestamp::from_secs(second)).0 / 1_000_000
        };
        records.into_iter().map(observe).collect()
    }

    #[test]
    fn a_device_with_a_wrong_clock_moves_nothing() {
        for offset in [18, 3000, 8 * 3600, -8 * 3600, 900_000_000] {
            let records = (0..2000).flat_map(|second| [((second % 5) as u8, second), (9, second + offset)]);
            assert!(
                readings(records).into_iter().eq((0..2000).flat_map(|second| [second, second])),
                "{offset}"
            );
        }
    }

    #[test]
    fn a_fleet_confirms_a_leap_past_its_wrong_member() {
        let morning = (2..30).map(|device| (device, if device == 5 { 900_000_000 } else { 40_000 }));
        assert_eq!(readings([(0, 0), (1, 0)].into_iter().chain(morning)).last(), Some(&40_000));
    }

    #[test]
    fn a_lone_device_moves_the_clock_until_another_overrules_it() {
        let night = (0..=10).map(|minute| (9, 30_000 + 60 * minute));
        let clock = readings([(0, 0), (1, 0)].into_iter().chain(night).chain([(9, 30_660), (0, 700)]));
        assert_eq!(clock[11..], [0, 30_600, 30_660, 700]);
    }

    #[test]
    fn a_backlog_does_not_turn_the_clock_back() {
        let backlog = (0..1000).map(|step| (9, 10 * step));
        assert!(
            readings([(0, 50_000), (1, 50_000)].into_iter().chain(backlog)).iter().all(|&now| now == 50_000)
        );
    }
}
