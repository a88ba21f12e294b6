//! Computes the expiry window from the gaps between each key's accesses.

mod gaps;
mod goal;
mod profile;
mod tuner;
mod usage;

pub use gaps::GapHistogram;
pub use goal::{DEFAULT_HIT_RATE, Delays, Goal, Target};
pub use profile::Profile;
pub use tuner::{Assessment, Tuner, Verdict};
pub use usage::{Timing, Usage};

const MINUTE_US: i64 = 60_000_000;
