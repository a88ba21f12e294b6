use ebbway_crds::{SdoPolicySpec, Source, StreamTopologySpec};
use ebbway_engine::Pipeline;
use ebbway_geo::Map;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Catalogue, geofence::Geofence, overspeed::Overspeed};

/// Adds the `geofence` and `overspeed` stages that read `source`.
pub fn add_stages(
    pipeline: &mut Pipeline,
    topology: &StreamTopologySpec,
    policy: &SdoPolicySpec,
    source: &Source,
    fences: &Catalogue,
) {
    let position = source.position.as_ref();
    pipeline.attachments = position.and(fences.attachments());

    let map = |datum| Map::new(datum, &topology.unshifted_regions);
    let mut identities = policy.retention.map(|retention| retention.to_string()).unwrap_or_default();
    for stage in topology.stages.iter().filter(|stage| stage.input.as_ref() == Some(&source.name)) {
        if let Some(spec) = &stage.geofence {
            pipeline.add_stage(&stage.name, Geofence::new(spec, map(spec.datum), fences.clone()));
            identities += &format!(" geofence/{}", stage.name);
        }
        if let Some(spec) = &stage.overspeed {
            pipeline.add_stage(&stage.name, Overspeed::new(spec, map(spec.datum), fences.clone()));
            pipeline.derive_speed = position.is_some_and(|position| position.speed.is_none());
            identities += &format!(" overspeed/{}", stage.name);
        }
    }
    pipeline.fingerprint =
        xxh3_64_with_seed(identities.as_bytes(), position.map_or(0, |_| fences.fingerprint()));
}
