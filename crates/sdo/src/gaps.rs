//! The histogram of the gaps between one key's accesses.
//!
//! An access hits exactly when its gap is at most the expiry window, so this histogram is the
//! hit-rate curve of every window at once. Buckets are 1 ms wide up to 64 ms, and from there on at
//! most 1/32 of their lower bound. A bucket includes its upper bound.

const STEP_BITS: u32 = 5;
const UNIT_US: u64 = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GapHistogram {
    buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Bucket {
    count: u64,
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
    (((bucket - (shift << STEP_BITS) + 1) as i64) << shift).saturating_mul(UNIT_US as i64)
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
        self.buckets[index].count += 1;
        self.buckets[index].sum_us += gap_us as f64;
    }

    pub fn merge(&mut self, other: &Self) {
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), Bucket::default());
        for (ours, theirs) in self.buckets.iter_mut().zip(&other.buckets) {
            ours.count += theirs.count;
            ours.sum_us += theirs.sum_us;
        }
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.count).sum()
    }

    /// Each bucket's upper bound, with the number of gaps up to it.
    pub fn cumulative(&self) -> impl Iterator<Item = (i64, u64)> {
        self.buckets.iter().enumerate().scan(0, |total, (index, bucket)| {
            *total += bucket.count;
            Some((upper_bound_us(index), *total))
        })
    }

    /// The buckets that have grown since `earlier`, each with its upper bound and its growth.
    pub fn since(&self, earlier: &Self) -> impl Iterator<Item = (i64, u64)> {
        let growth = |(index, bucket): (usize, &Bucket)| {
            (upper_bound_us(index), bucket.count - earlier.buckets.get(index).map_or(0, |old| old.count))
        };
        self.buckets.iter().enumerate().map(growth).filter(|&(_, growth)| growth > 0)
    }

    /// The smallest window that reaches `hit_rate`, or up to 1/32 more. `None` without any gaps.
    pub fn window_for(&self, hit_rate: f64) -> Option<i64> {
        let needed = hit_rate * self.count() as f64;
        self.cumulative().find(|&(_, hits)| hits as f64 >= needed).map(|(window_us, _)| window_us)
    }

    /// The total time that objects would stay in memory between accesses, with this window.
    pub fn resident_us(&self, window_us: i64) -> f64 {
        self.buckets.iter().map(|bucket| bucket.sum_us.min(bucket.count as f64 * window_us as f64)).sum()
    }
}
