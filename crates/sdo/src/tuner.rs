use crate::{GapHistogram, Stats};

/// Chooses the smallest expiry window that meets a hit rate, from the gaps seen so far.
#[derive(Clone, Debug)]
pub struct Tuner {
    pub target_hit_rate: f64,
    pub min_expiry_us: i64,
    pub max_expiry_us: i64,
}

impl Tuner {
    /// The number of accesses between two choices: enough gaps to tell a 99th percentile.
    pub const ACCESSES_PER_CHOICE: u64 = 1024;

    pub fn choose(&self, gaps: &GapHistogram, stats: &Stats) -> Option<i64> {
        // Long gaps show only once they end, so a young histogram promises too much. Misses beyond the
        // allowance are paid back by aiming higher.
        let allowed = 1.0 - self.target_hit_rate;
        let observed = 1.0 - stats.hit_rate()?;
        let aim = (allowed - 8.0 * (observed - allowed).max(0.0)).max(allowed / 4.0);
        Some(self.bound(gaps.window_for(1.0 - aim)?))
    }

    pub fn bound(&self, expiry_us: i64) -> i64 {
        expiry_us.max(self.min_expiry_us).min(self.max_expiry_us)
    }
}
