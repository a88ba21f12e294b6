//! Decides which of a vehicle's fixes count.

use std::time::Duration;

use ebbway_records::{Fix, Rejection, Timestamp, Value};
use serde::{Deserialize, Serialize};

/// After a longer pause, nothing is assumed about what a vehicle did in it.
pub const SILENCE: Duration = Duration::from_secs(600);
/// A fix further ahead of all else is provisional.
pub(crate) const LEAP: Duration = Duration::from_secs(3600);
/// A poor fix may be this far out without being a jump.
const POSITION_NOISE_M: f64 = 500.0;
/// A vehicle really is elsewhere once so many fixes agree on it, for longer than this.
const RELOCATION_FIXES: u8 = 5;
const RELOCATION_TIME: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Track {
    pub latest: Option<Fix>,
    /// When `latest` was taken or processed, whichever is later. Silence counts from here, so a device
    /// whose clock is behind is not taken for a silent one.
    pub heard_at: Timestamp,
    pub has_several_fixes: bool,
    pub provisional: Option<Box<Provisional>>,
    elsewhere: Option<Box<Elsewhere>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Provisional {
    pub fix: Fix,
    /// Ready for when the fix is not accepted after all, which may be after a restart.
    pub rejection: Rejection,
    /// For the stages that read rows. They are stored beside the track.
    #[serde(skip)]
    pub columns: Vec<(String, Value)>,
}

/// A run of rejected fixes that agree with each other.
#[derive(Serialize, Deserialize)]
struct Elsewhere {
    since: Timestamp,
    last: Fix,
    fixes: u8,
}

pub(crate) enum Move {
    Plausible,
    Relocation,
    Jump { reason: String },
}

#[inline]
pub(crate) fn can_travel(from: &Fix, to: &Fix, max_speed_kmh: f64) -> bool {
    let range_m = (to.time.0 - from.time.0) as f64 * (max_speed_kmh * (1.0 / 3.6e6)) + POSITION_NOISE_M;
    from.point.is_within(range_m, to.point)
}

impl Track {
    #[inline]
    pub fn is_leap(&self, fix: &Fix, now: Timestamp) -> bool {
        fix.time > now + LEAP && self.latest.is_none_or(|latest| fix.time > latest.time + LEAP)
    }

    /// Whether the only fix so far set the stream's clock, with nothing to be compared with, and `fix`
    /// shows that it was dated too far ahead.
    #[inline]
    pub fn had_a_false_start(&self, fix: &Fix, now: Timestamp) -> bool {
        !self.has_several_fixes
            && self.latest.is_some_and(|first| first.time == now && first.time > fix.time + LEAP)
    }

    /// Judges a fix that is later than `latest`.
    #[inline]
    pub fn judge(&mut self, fix: &Fix, max_speed_kmh: f64) -> Move {
        match self.latest {
            Some(latest) if !can_travel(&latest, fix, max_speed_kmh) => {
                self.judge_jump(&latest, fix, max_speed_kmh)
            }
            _ => {
                self.elsewhere = None;
                Move::Plausible
            }
        }
    }

    fn judge_jump(&mut self, latest: &Fix, fix: &Fix, max_speed_kmh: f64) -> Move {
        let run = match self.elsewhere.take() {
            Some(run) if fix.time <= run.last.time => *run,
            Some(run) if can_travel(&run.last, fix, max_speed_kmh) => {
                Elsewhere { last: *fix, fixes: run.fixes.saturating_add(1), ..*run }
            }
            _ => Elsewhere { since: fix.time, last: *fix, fixes: 1 },
        };
        if run.fixes >= RELOCATION_FIXES && fix.time > run.since + RELOCATION_TIME {
            return Move::Relocation;
        }
        self.elsewhere = Some(Box::new(run));
        let (km, seconds) =
            (latest.point.distance_m(fix.point) / 1000.0, fix.time.seconds_since(latest.time));
        Move::Jump { reason: format!("{km:.1} km from the last good fix, {seconds} s after it") }
    }
}
