//! Stretches of time in which a reading is out of bounds, such as a speed above its limit.

use std::time::Duration;

use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize};

/// `Start` is whatever the caller wants to remember about the first reading.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode<Start> {
    pub start: Start,
    pub since: Timestamp,
    pub peak: f64,
    announced: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detector<Start>(Option<Box<Episode<Start>>>);

impl<Start> Default for Detector<Start> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Start> Detector<Start> {
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// What was remembered of the first reading, for an episode under way.
    pub fn start(&self) -> Option<&Start> {
        self.0.as_ref().map(|episode| &episode.start)
    }

    pub fn peak(&self) -> Option<f64> {
        self.0.as_ref().map(|episode| episode.peak)
    }

    /// The episode under way, if `breach` has returned it.
    pub fn announced(&self) -> Option<&Episode<Start>> {
        self.0.as_deref().filter(|episode| episode.announced)
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.as_deref().map_or(0, size_of_val)
    }

    /// Takes a reading that is out of bounds. Returns the episode once, when such readings have
    /// spanned `min_duration`.
    pub fn breach(
        &mut self,
        time: Timestamp,
        value: f64,
        start: Start,
        min_duration: Duration,
    ) -> Option<&Episode<Start>> {
        let episode = self
            .0
            .get_or_insert_with(|| Box::new(Episode { start, since: time, peak: value, announced: false }));
        episode.peak = episode.peak.max(value);
        let announce = !episode.announced && time >= episode.since + min_duration;
        episode.announced |= announce;
        announce.then_some(episode)
    }

    /// Ends the episode, and returns it if `breach` did.
    #[inline]
    pub fn end(&mut self) -> Option<Box<Episode<Start>>> {
        self.0.take().filter(|episode| episode.announced)
    }
}
