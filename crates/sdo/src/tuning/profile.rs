use serde::{Deserialize, Serialize};

use super::{MINUTE_US, Target};

const SLOTS: i64 = 48;
pub(super) const SLOT_US: i64 = 30 * MINUTE_US;
/// The time that a new window may take to reach the workers.
const LEAD_US: i64 = 3 * MINUTE_US;

/// The window that each half hour of the day has needed. Keep it across restarts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub(super) target: Target,
    /// From midnight in UTC; 0 where nothing is known.
    windows_us: Vec<i64>,
}

impl Profile {
    pub(super) fn new(target: Target) -> Self {
        Self { target, windows_us: vec![0; SLOTS as usize] }
    }

    /// What one odd day has taught fades by half with each day after it.
    pub(super) fn learn(&mut self, slot: i64, window_us: i64) {
        if let Some(known_us) = self.windows_us.get_mut(slot.rem_euclid(SLOTS) as usize) {
            *known_us = window_us.max(*known_us / 2);
        }
    }

    /// A gap that ends in a slot begins before it, so a wider window has to be opened that much earlier.
    pub(super) fn window_at(&self, now_us: i64) -> i64 {
        let (slot, into_us) = (now_us.div_euclid(SLOT_US), now_us.rem_euclid(SLOT_US));
        let needed = |ahead: i64| {
            let window_us = *self.windows_us.get((slot + ahead).rem_euclid(SLOTS) as usize)?;
            (ahead * SLOT_US - into_us - LEAD_US < window_us).then_some(window_us)
        };
        (0..SLOTS).filter_map(needed).max().unwrap_or(0)
    }
}
