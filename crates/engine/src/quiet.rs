//! What time it is in a partition that hears nothing, or only from a device whose clock is wrong.
//!
//! A window over several partitions closes with the slowest of their clocks. So each reports how far it is,
//! and one that has read all its input takes the time that the others agree on.

use ebbway_records::{Row, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Report {
    /// Its clock, and how many devices vouch for it: none, one, or 2 for several.
    pub clock: Timestamp,
    pub witnesses: usize,
    /// The latest time of a record that the broker's timestamp bears out.
    pub confirmed: Timestamp,
    /// Its clock at its last record.
    pub heard: Timestamp,
    /// How far it has told other segments that it is, while it has a backlog.
    pub behind_at: Option<Timestamp>,
}

/// The time of the last of `rows`, if it is about when that was received. No other device need vouch for it.
pub fn confirmed_time(rows: &[Row], received: Timestamp) -> Option<Timestamp> {
    let last = rows.iter().rfind(|row| row.fault.is_none())?;
    (last.time.0.abs_diff(received.0) < 60_000_000).then(|| last.clock_claim.min(received))
}

/// The latest time that two devices have reached, or the only device there is. `None` while a partition has
/// records and has not read any.
pub fn agreed_time(reports: &[Report]) -> Option<Timestamp> {
    if reports.iter().any(|report| report.witnesses == 0 && report.behind_at.is_some()) {
        return None;
    }
    let mut votes: Vec<_> = reports
        .iter()
        .flat_map(|report| std::iter::repeat_n(report.clock, report.witnesses.min(2)))
        .collect();
    votes.sort_unstable();
    let agreed = votes.iter().rev().take(2).next_back().copied();
    agreed
        .into_iter()
        .chain(reports.iter().map(|report| report.confirmed))
        .max()
        .filter(|&time| time > Timestamp::MIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agreed(clocks: &[(i64, usize)], confirmed: Timestamp) -> Option<i64> {
        let report = |&(clock, witnesses)| Report {
            clock: Timestamp(clock),
            witnesses,
            confirmed,
            heard: Timestamp(clock),
            behind_at: None,
        };
        agreed_time(&clocks.iter().map(report).collect::<Vec<_>>()).map(|time| time.0)
    }

    #[test]
    fn one_device_sets_the_time_only_if_it_is_the_only_one_or_the_broker_bears_it_out() {
        assert_eq!(agreed(&[(5, 0), (7, 0)], Timestamp::MIN), None);
        assert_eq!(agreed(&[(5, 0), (900, 1)], Timestamp::MIN), Some(900));
        assert_eq!(agreed(&[(5, 1), (8, 1), (900, 1)], Timestamp::MIN), Some(8));
        assert_eq!(agreed(&[(5, 1), (8, 2), (900, 1)], Timestamp::MIN), Some(8));
        assert_eq!(agreed(&[(5, 1), (900, 1)], Timestamp(899)), Some(899));
    }
}
