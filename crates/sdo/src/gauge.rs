//! What a container measures of its accesses, and the tuner that it may feed with that.

use crate::{
    Key,
    tuning::{Profile, Tuner, Usage},
    versioned::{self, FormatError},
};

/// The annex that holds the tuner's profile.
pub const PROFILE_KEY: Key = Key::const_new("\0profile");
const FORMAT_VERSION: u8 = 1;
/// The tuner is consulted at most this often, in accesses and in time, which keeps its cost near nothing.
const ACCESSES_PER_CHOICE: u32 = 256;
const TIME_PER_CHOICE_US: u64 = 10_000_000;

#[derive(Default)]
pub(crate) struct Gauge {
    pub usage: Usage,
    tuning: Option<Box<Tuning>>,
    accesses: u32,
}

struct Tuning {
    tuner: Tuner,
    seen: Usage,
    seen_at_us: i64,
    stored: Profile,
}

impl Gauge {
    pub fn new(tuner: Option<Tuner>, stored: Option<&[u8]>) -> Result<Self, FormatError> {
        let Some(mut tuner) = tuner else { return Ok(Self::default()) };
        if let Some(bytes) = stored {
            tuner.recall(versioned::decode(FORMAT_VERSION, bytes)?);
        }
        let tuning = Tuning { stored: tuner.profile().clone(), tuner, seen: Usage::default(), seen_at_us: 0 };
        Ok(Self { tuning: Some(Box::new(tuning)), ..Self::default() })
    }

    /// Now and then it gives the window to use from here on.
    #[inline]
    pub fn record(&mut self, gap_us: i64, now_us: i64) -> Option<i64> {
        self.usage.gaps.record(gap_us);
        self.accesses += 1;
        if self.accesses == ACCESSES_PER_CHOICE { self.tune(now_us) } else { None }
    }

    #[cold]
    fn tune(&mut self, now_us: i64) -> Option<i64> {
        self.accesses = 0;
        let tuning =
            self.tuning.as_mut().filter(|tuning| now_us.abs_diff(tuning.seen_at_us) >= TIME_PER_CHOICE_US)?;
        let growth = self.usage.since(&tuning.seen);
        (tuning.seen, tuning.seen_at_us) = (self.usage.clone(), now_us);
        Some(tuning.tuner.observe(now_us, &growth))
    }

    /// The stored form of the profile, if it has changed since the last call.
    pub fn changed_profile(&mut self) -> Result<Option<Vec<u8>>, FormatError> {
        let changed = self.tuning.as_mut().filter(|tuning| tuning.stored != *tuning.tuner.profile());
        let Some(tuning) = changed else { return Ok(None) };
        tuning.stored = tuning.tuner.profile().clone();
        versioned::encode(FORMAT_VERSION, &tuning.stored).map(Some)
    }
}
