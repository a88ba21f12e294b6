use serde::{Deserialize, Serialize};

/// Also stands in for a delay, until there are hits and misses to time.
pub const DEFAULT_HIT_RATE: f64 = 0.99;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    HitRate(f64),
    MeanDelayS(f64),
}

/// A target, and the windows that may be used to meet it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub target: Target,
    pub min_expiry_us: i64,
    pub max_expiry_us: i64,
}

impl Goal {
    pub fn bound(&self, expiry_us: i64) -> i64 {
        expiry_us.max(self.min_expiry_us).min(self.max_expiry_us)
    }
}

/// What a record costs if its state is in memory, and if it is not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delays {
    pub hit_s: f64,
    pub miss_s: f64,
}

impl Delays {
    pub fn mean_s(&self, hit_rate: f64) -> f64 {
        hit_rate * self.hit_s + (1.0 - hit_rate) * self.miss_s
    }

    /// `None` if even hits take longer than the target.
    pub fn required_hit_rate(&self, target_s: f64) -> Option<f64> {
        let rate =
            if self.miss_s <= target_s { 0.0 } else { (self.miss_s - target_s) / (self.miss_s - self.hit_s) };
        (self.hit_s <= target_s).then_some(rate)
    }
}
