use std::{fmt, ops::Add, time::Duration};

use serde::{Deserialize, Serialize};

/// A moment in the stream, in microseconds since 1970. It is never read from this machine's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

#[inline]
fn micros(duration: Duration) -> i64 {
    (duration.as_secs() as i64).saturating_mul(1_000_000).saturating_add(duration.subsec_micros().into())
}

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds * 1_000_000)
    }

    pub const fn from_millis(milliseconds: i64) -> Self {
        Self(milliseconds.saturating_mul(1000))
    }

    #[inline]
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.saturating_sub(earlier.0) as f64 / 1e6
    }

    /// The time `fraction` of the way to `later`, in whole milliseconds from this one.
    pub fn towards(self, later: Self, fraction: f64) -> Self {
        Self(self.0 + ((later.0 - self.0) as f64 * fraction / 1000.0).round() as i64 * 1000).min(later)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match jiff::Timestamp::from_microsecond(self.0) {
            Ok(time) => time.fmt(out),
            Err(_) => write!(out, "{} µs after 1970", self.0),
        }
    }
}
