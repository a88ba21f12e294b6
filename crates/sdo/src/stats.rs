/// Counts since a container was opened. Each touch is one creation, hit or miss.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub created: u64,
    pub hits: u64,
    pub misses: u64,
    /// Activations with no touch, as for timers.
    pub side_loads: u64,
    pub removed: u64,
    pub resident_peak: usize,
    /// The number of ready objects, averaged over time.
    pub resident_mean: f64,
}

impl Stats {
    pub fn hit_rate(&self) -> Option<f64> {
        let accesses = self.hits + self.misses;
        (accesses > 0).then(|| self.hits as f64 / accesses as f64)
    }

    /// Adds another container's counts. The peak becomes an upper bound, as peaks need not coincide.
    pub fn add(&mut self, other: &Self) {
        self.created += other.created;
        self.hits += other.hits;
        self.misses += other.misses;
        self.side_loads += other.side_loads;
        self.removed += other.removed;
        self.resident_peak += other.resident_peak;
        self.resident_mean += other.resident_mean;
    }
}
