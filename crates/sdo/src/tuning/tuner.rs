//! Follows the traffic with the smallest window that meets a goal.
//!
//! It widens at once when the recent gaps fall short of the target, or when the day's profile says that they are
//! about to. It narrows only to a window that has met the target with room to spare for some time. Between the two it
//! holds still, so it cannot oscillate. Times are those of the stream.

use super::{
    DEFAULT_HIT_RATE, Delays, GapHistogram, Goal, MINUTE_US, Profile, Target, Usage, profile::SLOT_US,
};

const FADING_US: f64 = 2.0 * MINUTE_US as f64;
/// Amounts of data, each as the number of misses that the target allows in it: the least that is acted on, and the
/// most that is kept from fading.
const LEAST_DATA: f64 = 10.0;
const AMPLE_DATA: f64 = 100.0;
/// For those amounts, a stricter target counts as this one.
const STRICTEST_HIT_RATE: f64 = 0.9999;
/// The share of the allowed misses that is kept in hand, beside what chance needs.
const RESERVE: f64 = 0.08;
/// A narrower window must be under this share of the present one.
const WORTH_NARROWING: f64 = 0.9;
const THIN_PATIENCE_US: i64 = 120 * MINUTE_US;

#[derive(Clone, Debug)]
pub struct Tuner {
    goal: Goal,
    window_us: i64,
    now_us: Option<i64>,
    recent: Usage,
    delays: Option<Delays>,
    /// The gaps of the profile's present slot.
    slot: GapHistogram,
    profile: Profile,
    slack: Slack,
    /// That of a window which meets the target with little to spare.
    thin_slack: Slack,
}

/// For how long a narrower window would have done, and the widest that was wanted in that time.
#[derive(Clone, Debug, Default)]
struct Slack(Option<(i64, i64)>);

impl Slack {
    /// Gives the window to narrow to, once its patience has run out.
    fn follow(&mut self, wanted_us: i64, window_us: i64, elapsed_us: i64, patience_us: i64) -> Option<i64> {
        let so_far = self.0.map_or((0, wanted_us), |(for_us, widest_us)| {
            (for_us.saturating_add(elapsed_us), widest_us.max(wanted_us))
        });
        self.0 = ((wanted_us as f64) < WORTH_NARROWING * window_us as f64).then_some(so_far);
        self.0.take_if(|(for_us, _)| *for_us >= patience_us).map(|(_, widest_us)| widest_us)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    TooLittleData,
    Met,
    /// The window is wide enough now, and the misses are from before, or from a restart.
    Settling,
    /// The target needs this window, which is past the goal's longest.
    NeedsLongerExpiry(i64),
    HitsAreTooSlow,
    /// A cap evicts objects that the window would keep.
    Capped,
}

/// How the recent accesses stand to the goal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assessment {
    pub verdict: Verdict,
    pub required_hit_rate: f64,
    pub predicted_hit_rate: Option<f64>,
    pub observed_hit_rate: Option<f64>,
    pub mean_delay_s: Option<f64>,
    pub delays: Option<Delays>,
}

impl Tuner {
    pub fn new(goal: Goal, window_us: i64) -> Self {
        Self {
            goal,
            window_us: goal.bound(window_us),
            now_us: None,
            recent: Usage::default(),
            delays: None,
            slot: GapHistogram::default(),
            profile: Profile::new(goal.target),
            slack: Slack::default(),
            thin_slack: Slack::default(),
        }
    }

    pub fn window_us(&self) -> i64 {
        self.window_us
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// One that was learnt for another target is of no use.
    pub fn recall(&mut self, profile: Profile) {
        if profile.target == self.goal.target {
            self.profile = profile;
        }
    }

    /// Takes the accesses since the last call, and returns the window from now on.
    pub fn observe(&mut self, now_us: i64, usage: &Usage) -> i64 {
        let before_us = self.now_us.replace(now_us).unwrap_or(now_us);
        let elapsed_us = now_us.saturating_sub(before_us).max(0);
        if now_us.div_euclid(SLOT_US) != before_us.div_euclid(SLOT_US) {
            self.end_slot(before_us.div_euclid(SLOT_US));
        }
        let lacking = self.data(AMPLE_DATA) - usage.gaps.count();
        let faded = (-elapsed_us as f64 / FADING_US).exp();
        self.recent.scale(faded.max(lacking / self.recent.gaps.count()).min(1.0));
        self.recent.add(usage, 1.0);
        self.slot.add(&usage.gaps, 1.0);
        self.delays = self.recent.delays().or(self.delays);
        self.steer(self.profile.window_at(now_us), elapsed_us);
        self.window_us
    }

    fn end_slot(&mut self, slot: i64) {
        // A quiet slot is judged together with the time before it.
        let gaps = if self.slot.count() < self.recent.gaps.count() { &self.recent.gaps } else { &self.slot };
        if let Some(Choice { least_us, safe_us }) = self.choose(gaps) {
            self.profile.learn(slot, self.goal.bound(affordable(least_us, safe_us)));
        }
        self.slot = GapHistogram::default();
    }

    fn steer(&mut self, foreseen_us: i64, elapsed_us: i64) {
        let choice = self.choose(&self.recent.gaps);
        let [least_us, safe_us] = choice
            .map_or([self.window_us; 2], |choice| [choice.least_us, choice.safe_us])
            .map(|window_us| self.goal.bound(window_us.max(foreseen_us)));
        if least_us > self.window_us {
            self.window_us = affordable(least_us, safe_us);
        }
        // A gap shows only once it ends, so a wide window takes longer to prove needless.
        let patience_us = self.window_us.clamp(5 * MINUTE_US, 30 * MINUTE_US);
        let narrower = [
            self.slack.follow(safe_us, self.window_us, elapsed_us, patience_us),
            self.thin_slack.follow(
                affordable(least_us, safe_us),
                self.window_us,
                elapsed_us,
                THIN_PATIENCE_US,
            ),
        ];
        self.window_us = narrower.into_iter().flatten().min().unwrap_or(self.window_us);
    }

    fn choose(&self, gaps: &GapHistogram) -> Option<Choice> {
        let (hit_rate, count) = (self.required_hit_rate(), gaps.count());
        let allowed = 1.0 - hit_rate;
        let margin = RESERVE * allowed + 1.5 * (hit_rate * allowed / count).sqrt();
        (count >= self.data(LEAST_DATA)).then_some(())?;
        Some(Choice {
            least_us: gaps.window_for(hit_rate + margin / 3.0)?,
            safe_us: gaps.window_for(hit_rate + margin)?,
        })
    }

    /// The number of gaps in which the target allows so many misses.
    fn data(&self, misses: f64) -> f64 {
        misses / (1.0 - self.required_hit_rate().min(STRICTEST_HIT_RATE))
    }

    fn required_hit_rate(&self) -> f64 {
        match self.goal.target {
            Target::HitRate(rate) => rate,
            Target::MeanDelayS(target_s) => {
                self.delays.and_then(|delays| delays.required_hit_rate(target_s)).unwrap_or(DEFAULT_HIT_RATE)
            }
        }
    }

    pub fn assess(&self) -> Assessment {
        let (Self { recent, delays, .. }, required) = (self, self.required_hit_rate());
        let (observed, mean_delay_s) = (recent.hit_rate(), recent.mean_delay_s());
        let (is_met, hits_are_too_slow) = match self.goal.target {
            Target::HitRate(_) => (observed >= Some(required), false),
            Target::MeanDelayS(target_s) => (
                mean_delay_s.is_some_and(|delay_s| delay_s <= target_s),
                delays.map(|delays| delays.hit_s).or(mean_delay_s) > Some(target_s),
            ),
        };
        let verdict = match recent.gaps.window_for(required) {
            _ if recent.gaps.count() < self.data(LEAST_DATA) => Verdict::TooLittleData,
            _ if is_met => Verdict::Met,
            _ if hits_are_too_slow => Verdict::HitsAreTooSlow,
            Some(needed_us) if needed_us > self.goal.max_expiry_us => Verdict::NeedsLongerExpiry(needed_us),
            _ if recent.crowded_out > recent.misses / 2.0 => Verdict::Capped,
            _ => Verdict::Settling,
        };
        Assessment {
            verdict,
            required_hit_rate: required,
            predicted_hit_rate: recent.gaps.hit_rate(self.window_us),
            observed_hit_rate: observed,
            mean_delay_s,
            delays: *delays,
        }
    }
}

/// The window under which the target is in danger, and one with room to spare.
#[derive(Clone, Copy)]
struct Choice {
    least_us: i64,
    safe_us: i64,
}

/// Past the reporting period the curve is nearly flat, and a little room can cost hours.
fn affordable(least_us: i64, safe_us: i64) -> i64 {
    safe_us.min(least_us.saturating_mul(2))
}
