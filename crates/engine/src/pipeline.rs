use std::{sync::Arc, time::Duration};

use xxhash_rust::xxh3::xxh3_64;

use crate::{Attachments, Stage, stage::NamedStage};

/// What is done with the fixes of one source. Its stages are fused: they share a key and its state object.
#[derive(Default)]
pub struct Pipeline {
    pub(crate) stages: Vec<NamedStage>,
    /// Rejects jumps faster than this, and holds back leaps in time. `None` turns cleaning off.
    pub max_speed_kmh: Option<f64>,
    /// Takes each fix's speed from its distance to the one before.
    pub derive_speed: bool,
    /// Removes a vehicle after this much silence.
    pub retention: Option<Duration>,
    pub attachments: Option<Arc<dyn Attachments>>,
    /// When this differs from the stored one, every stored vehicle is reconfigured.
    pub fingerprint: u64,
}

impl Pipeline {
    pub fn add_stage<S: Stage>(&mut self, name: &str, stage: S) {
        let [identity @ .., _, _] = xxh3_64(format!("{}/{name}", S::KIND).as_bytes()).to_le_bytes();
        self.stages.push(NamedStage { name: name.into(), identity, stage: Box::new(stage) });
    }
}
