use serde::{Deserialize, Serialize};

use super::{Delays, GapHistogram};

/// All that a tuner needs to know of some accesses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub gaps: GapHistogram,
    pub misses: f64,
    /// Objects that a cap put out of memory before they had expired.
    pub crowded_out: f64,
    pub timing: Timing,
}

/// Wall time, summed over records. Each record of a batch takes as long as the whole batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub records: f64,
    pub total_s: f64,
    /// The part of the total that was spent waiting for the state of misses.
    pub waiting_s: f64,
}

impl Timing {
    pub fn add(&mut self, other: &Self, weight: f64) {
        self.records += weight * other.records;
        self.total_s += weight * other.total_s;
        self.waiting_s += weight * other.waiting_s;
    }
}

impl Usage {
    pub fn add(&mut self, other: &Self, weight: f64) {
        self.gaps.add(&other.gaps, weight);
        self.misses += weight * other.misses;
        self.crowded_out += weight * other.crowded_out;
        self.timing.add(&other.timing, weight);
    }

    /// What has been added to `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut growth = self.clone();
        growth.add(earlier, -1.0);
        growth
    }

    pub(super) fn scale(&mut self, factor: f64) {
        self.gaps.scale(factor);
        (self.misses, self.crowded_out) = (self.misses * factor, self.crowded_out * factor);
        self.timing.add(&{ self.timing }, factor - 1.0);
    }

    pub fn hit_rate(&self) -> Option<f64> {
        let accesses = self.gaps.count();
        (accesses > 0.0).then(|| (1.0 - self.misses / accesses).max(0.0))
    }

    pub fn mean_delay_s(&self) -> Option<f64> {
        (self.timing.records > 0.0).then(|| self.timing.total_s / self.timing.records)
    }

    /// A miss is charged with all the waiting that it causes, so that the two give the mean delay.
    pub fn delays(&self) -> Option<Delays> {
        let Timing { records, total_s, waiting_s } = self.timing;
        let (hit_s, miss_rate) = ((total_s - waiting_s) / records, 1.0 - self.hit_rate()?);
        (records > 0.0 && self.misses >= 1.0)
            .then(|| Delays { hit_s, miss_s: hit_s + waiting_s / records / miss_rate })
    }
}
