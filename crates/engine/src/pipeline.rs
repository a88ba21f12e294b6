use std::{sync::Arc, time::Duration};

use crate::{
    Attachments, Stage,
    flow::Flow,
    stage::{Codec, NamedStage, identity},
};

/// What a partition does. Its stages are fused: they share a key and its state object.
#[derive(Default)]
pub struct Pipeline {
    /// Its records are fixes, which are cleaned and go to `stages` before anything else.
    pub tracks_vehicles: bool,
    pub(crate) stages: Vec<NamedStage>,
    pub flow: Arc<Flow>,
    /// Rejects jumps faster than this, and holds back leaps in time. `None` turns cleaning off.
    pub max_speed_kmh: Option<f64>,
    /// Takes each fix's speed from its distance to the one before.
    pub derive_speed: bool,
    /// Some stage wants the records that cleaning leaves out too.
    pub reads_reports: bool,
    /// Removes a key after this much silence.
    pub retention: Option<Duration>,
    pub attachments: Option<Arc<dyn Attachments>>,
    /// When this or the flow differs from the stored one, every stored key is reconfigured.
    pub fingerprint: u64,
}

impl Pipeline {
    pub fn add_stage<S: Stage>(&mut self, name: &str, stage: S) {
        let codec = Codec::of::<S::State>(identity(S::KIND, name), S::STATE_VERSION);
        self.stages.push(NamedStage { name: name.into(), codec, stage: Box::new(stage) });
    }

    /// Those of a key's states, in their order.
    pub(crate) fn codecs(&self) -> impl Iterator<Item = &Codec> {
        self.stages.iter().map(|named| &named.codec).chain(self.flow.keyed().map(|node| &node.codec))
    }

    pub(crate) fn whole_fingerprint(&self) -> u64 {
        self.flow.keyed().fold(self.fingerprint, |hash, node| {
            xxhash_rust::xxh3::xxh3_64_with_seed(&node.codec.identity, hash)
        })
    }
}
