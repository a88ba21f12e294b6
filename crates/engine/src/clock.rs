//! The time of a stream, which no single device can set.
//!
//! Timers and expiry run on this clock. It follows small steps at once. A leap is provisional, and a
//! record near the clock cancels it. It is confirmed by a quorum of devices, or by fewer that keep
//! reporting, uncontradicted, for as long as the leap or as [`SILENCE`]: the others really are quiet then.
//! One device among others only shows how much time passes, and never what time it is.

use std::time::Duration;

use ebbway_records::{KeyHash, Row, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{SILENCE, track::LEAP};

const STEP: Duration = Duration::from_secs(1);
const LAG: Duration = Duration::from_secs(60);
const QUORUM: usize = 16;
/// A few stray dates may span any time, so a longer leap than `LAG` needs this many records of a device.
const PERSISTENCE: u32 = 8;
/// Not even a sorted file is believed at once past this. Its last row would freeze a vehicle in later runs.
const TRUSTED_LEAP: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamClock {
    now: Option<Timestamp>,
    /// The device that alone vouches for `now`. One other can turn it back, and two can move it on.
    sole_witness: Option<KeyHash>,
    has_seen_several: bool,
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
        if let Some(now) = self.now.filter(|&now| row.clock_claim > now + TRUSTED_LEAP) {
            return self.weigh_leap(row.hash, row.clock_claim, now);
        }
        // A receive time may cap one claim below the last; the record's own time never steps back in a run.
        *self.now.insert(self.now.map_or(row.clock_claim, |now| now.clamp(row.clock_claim, row.time)))
    }

    /// Moves on to `time`, which is known to have come though no record says so.
    pub fn tick(&mut self, time: Timestamp) -> Timestamp {
        let before = self.now.unwrap_or(time);
        // A leap is still in question, but this stretch of time no longer speaks for it.
        self.ahead.retain_mut(|witness| {
            witness.first =
                Timestamp(witness.first.0.saturating_add((time.0 - before.0).max(0))).min(witness.latest);
            witness.latest > time
        });
        self.behind.clear();
        *self.now.insert(before.max(time))
    }

    pub(crate) fn sole_witness(&self) -> Option<KeyHash> {
        self.sole_witness
    }

    /// How many devices vouch for the time: none, one, or 2 for several.
    pub fn witnesses(&self) -> usize {
        if self.sole_witness.is_some() { 1 } else { 2 * usize::from(self.has_seen_several) }
    }

    /// Starts a new clock from the first records together, so that the very first can be doubted too.
    pub fn found(&mut self, rows: &[Row]) {
        let mut rows = rows.iter().filter(|row| row.fault.is_none());
        if self.now.is_none()
            && let Some(first) = rows.clone().next()
        {
            let usual = lower_median(rows.clone().take(QUORUM).map(|row| row.clock_claim));
            let sound = rows.find(|row| row.clock_claim <= usual + LEAP).unwrap_or(first);
            (self.now, self.sole_witness) = (Some(sound.clock_claim), Some(sound.hash));
        }
    }

    /// Takes the next record as it arrived, and returns the time to process it at.
    #[inline]
    pub fn observe(&mut self, device: KeyHash, claim: Timestamp) -> Timestamp {
        let Some(now) = self.now else { return self.settle(claim, Some(device)) };
        let alone = self.sole_witness == Some(device);
        self.has_seen_several |= !alone;
        if claim > now + if alone { SILENCE } else { STEP } || now > claim + LAG {
            self.weigh_leap(device, claim, now)
        } else if alone {
            self.ahead.retain(|witness| witness.device != device && witness.latest > claim);
            self.ahead.iter_mut().for_each(|witness| (witness.first, witness.records) = (witness.latest, 0));
            *self.now.insert(now.max(claim))
        } else {
            self.settle(now.max(claim), None)
        }
    }

    /// Whether the row that was just taken is far ahead of the clock, but not of another device.
    #[inline]
    pub fn is_vouched_for(&self, row: &Row) -> bool {
        self.ahead.iter().any(|witness| witness.device != row.hash && row.time <= witness.latest + LEAP)
    }

    fn weigh_leap(&mut self, device: KeyHash, claim: Timestamp, now: Timestamp) -> Timestamp {
        if claim < now && self.sole_witness.is_some_and(|sole| sole != device) {
            return self.settle(claim, Some(device));
        }
        let witnesses = if claim > now { &mut self.ahead } else { &mut self.behind };
        let index = witnesses.iter().position(|witness| witness.device == device).unwrap_or_else(|| {
            witnesses.push(Witness { device, first: claim, latest: claim, records: 0 });
            witnesses.len() - 1
        });
        let witness = &mut witnesses[index];
        (witness.first, witness.latest) = (witness.first.min(claim), claim);
        witness.records = witness.records.saturating_add(1);
        let (leap_us, lasted_us) = (witness.first.0 - now.0, claim.0 - witness.first.0);
        let has_persisted = claim > now
            && (witness.first <= now + LAG || witness.records >= PERSISTENCE)
            && (lasted_us >= leap_us || claim >= witness.first + SILENCE);
        let agrees = |other: &Witness| {
            other.device != device && other.latest <= claim + SILENCE && claim <= other.latest + SILENCE
        };
        let has_company = witnesses.iter().any(agrees);

        if witnesses.len() >= QUORUM || has_company && has_persisted {
            let agreed = lower_median(witnesses.iter().map(|witness| witness.latest));
            self.settle(agreed, None)
        } else if has_company && claim > now && self.sole_witness.is_some() {
            let agreed = witnesses
                .iter()
                .filter(|other| agrees(other))
                .fold(claim, |agreed, other| agreed.min(other.latest));
            self.settle(agreed, None)
        } else if !has_persisted {
            now
        } else if lasted_us >= leap_us || self.sole_witness == Some(device) && !self.has_seen_several {
            self.settle(claim, Some(device))
        } else {
            self.settle(Timestamp(now.0 + lasted_us), self.sole_witness)
        }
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
                readings([(1, 0)].into_iter().chain(records))
                    .into_iter()
                    .skip(1)
                    .eq((0..2000).flat_map(|second| [second, second])),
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
    fn a_lone_device_shows_that_time_passes_but_not_what_time_it_is() {
        let night = (0..=10).map(|minute| (9, 30_000 + 60 * minute));
        let clock = readings([(0, 0), (1, 0)].into_iter().chain(night).chain([(9, 30_660), (0, 601)]));
        assert_eq!(clock[11..], [0, 600, 600, 601]);
    }

    #[test]
    fn a_few_stray_dates_move_nothing() {
        assert_eq!(readings([(0, 0), (1, 0), (9, 700), (9, 1400), (9, 2100), (0, 1)]), [0, 0, 0, 0, 0, 1]);
    }

    #[test]
    fn two_devices_overrule_a_slow_one_that_came_first() {
        assert_eq!(
            readings([(9, 0), (0, 30_000), (9, 10), (1, 30_010), (9, 20)]),
            [0, 0, 10, 30_000, 30_000]
        );
    }

    #[test]
    fn a_backlog_does_not_turn_the_clock_back() {
        let backlog = (0..1000).map(|step| (9, 10 * step));
        assert!(
            readings([(0, 50_000), (1, 50_000)].into_iter().chain(backlog)).iter().all(|&now| now == 50_000)
        );
    }
}
