use ebbway_crds::{SdoPolicySpec, Source, StreamTopologySpec};
use ebbway_engine::Pipeline;
use ebbway_geo::Map;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Catalogue, alarms::Alarms, fatigue::Fatigue, geofence::Geofence, harsh::Harsh, overspeed::Overspeed,
    route::Route, trips::Trips,
};

/// Adds the stages that read the fixes of `source`.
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
        let name = &stage.name;
        if let Some(spec) = &stage.geofence {
            pipeline.add_stage(name, Geofence::new(spec, map(spec.datum), fences.clone()));
        } else if let Some(spec) = &stage.overspeed {
            pipeline.add_stage(name, Overspeed::new(spec, map(spec.datum), fences.clone()));
        } else if let Some(spec) = &stage.trips {
            pipeline.add_stage(name, Trips(spec.clone()));
        } else if let Some(spec) = &stage.fatigue {
            let zone = source.time.as_ref().and_then(|time| time.time_zone().ok());
            pipeline.add_stage(
                name,
                Fatigue { spec: spec.clone(), zone: zone.unwrap_or(jiff::tz::TimeZone::UTC) },
            );
        } else if let Some(spec) = &stage.harsh {
            pipeline.add_stage(name, Harsh(spec.clone()));
        } else if let Some(spec) = &stage.route {
            pipeline.add_stage(name, Route::new(spec, map(spec.datum), fences.clone()));
        } else if let Some(spec) = &stage.alarms {
            pipeline.add_stage(name, Alarms::new(spec));
            pipeline.reads_reports = position.is_some_and(|position| position.alarms.is_some());
        } else {
            continue;
        }
        let needs_speed = stage.overspeed.is_some() || stage.trips.is_some();
        pipeline.derive_speed |= needs_speed && position.is_some_and(|position| position.speed.is_none());
        identities.extend(
            stage.kinds().iter().filter(|(_, is_set)| *is_set).map(|(kind, _)| format!(" {kind}/{name}")),
        );
        identities.extend(stage.route.iter().map(|route| format!("{:?}", route.fences)));
    }
    pipeline.fingerprint =
        xxh3_64_with_seed(identities.as_bytes(), position.map_or(0, |_| fences.fingerprint()));
}
