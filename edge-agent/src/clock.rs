//! The time that the gateway gives to records which have none, whatever its own clock does.
//!
//! It follows that clock forward at once, as a board with no battery has really been off for that long. It does not
//! follow it back, since rows would then be late for windows that have closed.

use std::time::{Duration, Instant};

use ebbway_records::Timestamp;

/// A clock that shows less has not been set: this is 2026.
const EARLIEST_BELIEVABLE: Timestamp = Timestamp::from_secs(1_767_225_600);
/// A lead of up to this is worked off by running at half speed. Past it, the time before was simply wrong.
const LONGEST_LEAD: Duration = Duration::from_secs(86_400);

pub struct Clock {
    time: Timestamp,
    read_at: Instant,
}

impl Clock {
    pub fn resume(time: Timestamp, now: Instant) -> Self {
        Self { time, read_at: now }
    }

    pub fn read(&mut self, wall: Timestamp, now: Instant) -> Timestamp {
        let elapsed = now - std::mem::replace(&mut self.read_at, now);
        self.time = wall.max(self.time + if wall < EARLIEST_BELIEVABLE { elapsed } else { elapsed / 2 });
        self.time
    }

    /// If it does, all windows must close and start afresh.
    pub fn steps_back_to(&mut self, wall: Timestamp) -> bool {
        let steps_back = wall >= EARLIEST_BELIEVABLE && self.time > wall + LONGEST_LEAD;
        if steps_back {
            self.time = wall;
        }
        steps_back
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;

    /// The clock's time at each of these seconds after its start, given the wall's.
    fn readings(stored: i64, walls: &[(u64, i64)]) -> Vec<i64> {
        let start = Instant::now();
        let mut clock = Clock::resume(Timestamp::from_secs(stored), start);
        let read = |&(second, wall)| {
            clock.steps_back_to(Timestamp::from_secs(wall));
            clock.read(Timestamp::from_secs(wall), start + Duration::from_secs(second)).0 / 1_000_000 - NOW
        };
        walls.iter().map(read).collect()
    }

    #[test]
    fn a_boot_in_1970_goes_on_from_the_last_time_until_the_clock_is_set() {
        assert_eq!(readings(NOW, &[(10, 10), (20, 20), (30, NOW + 9000)]), [10, 20, 9000]);
    }

    #[test]
    fn a_small_step_back_is_worked_off() {
        assert_eq!(
            readings(NOW, &[(0, NOW - 10), (10, NOW), (20, NOW + 10), (30, NOW + 20)]),
            [0, 5, 10, 20]
        );
    }

    #[test]
    fn a_date_that_was_years_ahead_is_given_up() {
        assert_eq!(readings(NOW + 900_000_000, &[(0, NOW), (10, NOW + 10)]), [0, 10]);
    }
}
