//! The histogram of the gaps between one key's accesses.
//!
//! An access hits exactly when its gap is at most the expiry window, so this histogram is the
//! hit-rate curve of every window at once. Buckets are 1 ms wide up to 64 ms, and from there on at
//! most 1/32 of their lower bound. A bucket includes its upper bound.

use serde::{Deserialize, Serialize};

const STEP_BITS: u32 = 5;
const UNIT_US: u64 = 1000;

/// Counts are weights, so that old gaps can fade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GapHistogram {
    buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Bucket {
    count: f64,
    sum_us: f64,
}

#[inline]
fn bucket_of(gap_us: u64) -> usize {
    let units = gap_us.saturating_sub(1) / UNIT_US;
    let shift = (units | 1).ilog2().saturating_sub(STEP_BITS);
    ((u64::from(shift) << STEP_BITS) + (units >> shift)) as usize
}

fn upper_bound_us(bucket: usize) -> i64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    let units =
        ((bucket - (shift << STEP_BITS) + 1) as i64).saturating_mul(2i64.saturating_pow(shift as u32));
    units.saturating_mul(UNIT_US as i64)
}

impl GapHistogram {
    /// A negative gap, from a clock that stepped back, counts as none.
    #[inline]
    pub fn record(&mut self, gap_us: i64) {
        let gap_us = gap_us.max(0);
        let index = bucket_of(gap_us as u64);
        if index >= self.buckets.len() {
            self.buckets.resize(index + 1, Bucket::default());
        }
        self.buckets[index].count += 1.0;
        self.buckets[index].sum_us += gap_us as f64;
    }

    /// Adds each of `other`'s gaps `weight` times; -1 takes them out.
    pub fn add(&mut self, other: &Self, weight: f64) {
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), Bucket::default());
        for (ours, theirs) in self.buckets.iter_mut().zip(&other.buckets) {
            ours.count += weight * theirs.count;
            ours.sum_us += weight * theirs.sum_us;
        }
    }

    pub fn scale(&mut self, factor: f64) {
        for bucket in &mut self.buckets {
            // Tiny floats are slow to multiply.
            let factor = if bucket.count < 1e-6 { 0.0 } else { factor };
            *bucket = Bucket { count: bucket.count * factor, sum_us: bucket.sum_us * factor };
        }
    }

    pub fn count(&self) -> f64 {
        self.buckets.iter().map(|bucket| bucket.count).sum()
    }

    /// The upper bound and the count of each bucket that has any.
    pub fn buckets(&self) -> impl Iterator<Item = (i64, f64)> {
        let filled = self.buckets.iter().enumerate().filter(|(_, bucket)| bucket.count > 0.0);
        filled.map(|(index, bucket)| (upper_bound_us(index), bucket.count))
    }

    /// The smallest window that reaches `hit_rate`, or up to 1/32 more. `None` without any gaps.
    pub fn window_for(&self, hit_rate: f64) -> Option<i64> {
        let (needed, mut hits) = (hit_rate.min(1.0) * self.count(), 0.0);
        let is_enough = |&(_, count): &(i64, f64)| {
            hits += count;
            hits >= needed
        };
        self.buckets().find(is_enough).map(|(window_us, _)| window_us)
    }

    /// A bucket that the window divides counts by its mean. `None` without any gaps.
    pub fn hit_rate(&self, window_us: i64) -> Option<f64> {
        let within =
            self.buckets.iter().filter(|bucket| bucket.sum_us <= bucket.count * (window_us as f64 + 0.5));
        let all = self.count();
        (all > 0.0).then(|| within.fold(0.0, |hits, bucket| hits + bucket.count) / all)
    }

    /// The total time that objects would stay in memory between accesses, with this window.
    pub fn resident_us(&self, window_us: i64) -> f64 {
        self.buckets.iter().map(|bucket| bucket.sum_us.min(bucket.count * window_us as f64)).sum()
    }
}
