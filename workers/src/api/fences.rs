//! Fences are kept in the datum of the stages that use them, and come and go in the one that the caller names.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query},
    http::StatusCode,
};
use ebbway_fleet::Edit;
use ebbway_geo::geojson::{self, Feature};
use ebbway_records::{MAX_KEY_BYTES, canonical_key};
use ebbway_sdo::Key;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{
    Api, MAX_BODY_BYTES, State,
    reply::{Datum, Failure, Limit, Problem, Reply},
};
use crate::service::book::Lookup;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only those that apply to this vehicle.
    vehicle: Option<String>,
    #[serde(default)]
    #[param(required = false)]
    datum: Datum,
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 10000, default = 100)]
    limit: Limit,
    cursor: Option<i64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InDatum {
    #[serde(default)]
    #[param(required = false)]
    datum: Datum,
}

/// A GeoJSON FeatureCollection, with a feature for each part of a fence.
#[derive(Serialize, ToSchema)]
pub struct Collection {
    #[serde(rename = "type")]
    kind: &'static str,
    features: Vec<Value>,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
}

impl Api {
    fn fence_datum(&self) -> Datum {
        let stages = || self.manifest.topology.stages.iter();
        let of_geofence = stages().find_map(|stage| Some(stage.geofence.as_ref()?.datum));
        let of_others = || {
            stages().find_map(|stage| {
                stage.route.as_ref().map(|route| route.datum).or(Some(stage.overspeed.as_ref()?.datum))
            })
        };
        Datum(of_geofence.or_else(of_others).unwrap_or_default())
    }

    fn convert(&self, features: &mut [Feature], from: Datum, to: Datum) {
        if from.0 != to.0 {
            let (from, to) = (self.map(from), self.map(to));
            features
                .iter_mut()
                .flat_map(|feature| &mut feature.parts)
                .for_each(|part| part.move_points(|point| to.project(from.unproject(point))));
        }
    }

    fn collection(
        &self,
        name: Option<&str>,
        Filter { vehicle, datum, limit, cursor }: Filter,
    ) -> Reply<Json<Collection>> {
        let vehicle = vehicle.map(|vehicle| self.vehicle_key(&vehicle));
        let (mut found, next) = self
            .book
            .features(Lookup { name, vehicle: vehicle.as_deref(), after: cursor.unwrap_or(0) }, limit.0)?;
        self.convert(&mut found, self.fence_datum(), datum);
        let features = found.iter().flat_map(Feature::to_json).collect();
        Ok(Json(Collection { kind: "FeatureCollection", features, next: next.map(|next| next.to_string()) }))
    }

    fn vehicle_keys(&self, texts: &[Key]) -> Reply<Vec<Key>> {
        let keys = Vec::from_iter(texts.iter().map(|text| Key::from(self.vehicle_key(text))));
        let fit = keys.iter().all(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        if fit {
            Ok(keys)
        } else {
            Err(Failure::invalid(format_args!("a vehicle's key has 1 to {MAX_KEY_BYTES} bytes")))
        }
    }

    async fn edit(&self, edits: Vec<Edit>) -> Reply<StatusCode> {
        for edit in &edits {
            self.book.check(edit)?;
            // It can be longer as it is stored than as its text was.
            if postcard::to_stdvec(edit)?.len() > MAX_BODY_BYTES {
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "a fence may have up to 16 MB"));
            }
        }
        for edit in edits {
            self.desk.edit(edit).await?;
        }
        Ok(StatusCode::NO_CONTENT)
    }
}

fn fence_name(text: &str) -> Reply<Key> {
    let name = Some(canonical_key(text)).filter(|name| (1..=MAX_KEY_BYTES).contains(&name.len()));
    name.map(Key::from)
        .ok_or_else(|| Failure::invalid(format_args!("a fence's name has 1 to {MAX_KEY_BYTES} bytes")))
}

/// Lists fences, in the order in which they were set
#[utoipa::path(get, path = "/fences", operation_id = "listFences", params(Filter), responses((status = OK, body = Collection)))]
pub async fn list(api: State, Query(filter): Query<Filter>) -> Reply<Json<Collection>> {
    api.collection(None, filter)
}

/// Gives the parts of one fence
#[utoipa::path(get, path = "/fences/{name}", operation_id = "getFence", params(("name" = String, Path), Filter), responses((status = OK, body = Collection), (status = NOT_FOUND, body = Problem)))]
pub async fn get(
    api: State,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> Reply<Json<Collection>> {
    let name = fence_name(&name)?;
    api.book.require(&name)?;
    api.collection(Some(&name), filter)
}

/// Creates or replaces a fence
#[utoipa::path(
    put, path = "/fences/{name}", operation_id = "setFence", params(("name" = String, Path), InDatum),
    request_body(content = Object, content_type = "application/json", description = "GeoJSON, with the properties that a file of fences has"),
    responses((status = NO_CONTENT), (status = UNPROCESSABLE_ENTITY, body = Problem))
)]
pub async fn set(
    api: State,
    Path(name): Path<String>,
    Query(InDatum { datum }): Query<InDatum>,
    body: Bytes,
) -> Reply<StatusCode> {
    let (name, mut features) = (fence_name(&name)?, Vec::new());
    let add = |feature| {
        features.push(feature);
        true
    };
    geojson::read(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body), &name, add)
        .map_err(Failure::invalid)?;
    if features.is_empty() {
        return Err(Failure::invalid("the GeoJSON has no shape"));
    }
    for feature in &mut features {
        feature.fence.name = name.clone();
        feature.vehicles =
            feature.vehicles.as_deref().map(|vehicles| api.vehicle_keys(vehicles)).transpose()?;
    }
    api.convert(&mut features, datum, api.fence_datum());
    api.edit(vec![Edit::SetFence { name, features }]).await
}

/// Removes a fence, and closes its visits
#[utoipa::path(delete, path = "/fences/{name}", operation_id = "removeFence", params(("name" = String, Path)), responses((status = NO_CONTENT), (status = NOT_FOUND, body = Problem)))]
pub async fn remove(api: State, Path(name): Path<String>) -> Reply<StatusCode> {
    api.edit(vec![Edit::SetFence { name: fence_name(&name)?, features: Vec::new() }]).await
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Assignment {
    #[schema(value_type = Vec<String>)]
    add: Vec<Key>,
    #[schema(value_type = Vec<String>)]
    remove: Vec<Key>,
}

/// Changes the vehicles of a fence that was set with a list of them
#[utoipa::path(
    patch, path = "/fences/{name}/vehicles", operation_id = "assignFence", params(("name" = String, Path)),
    responses((status = NO_CONTENT), (status = NOT_FOUND, body = Problem), (status = CONFLICT, body = Problem))
)]
pub async fn assign(
    api: State,
    Path(name): Path<String>,
    Json(Assignment { add, remove }): Json<Assignment>,
) -> Reply<StatusCode> {
    let (name, add, remove) = (fence_name(&name)?, api.vehicle_keys(&add)?, api.vehicle_keys(&remove)?);
    api.book.require(&name)?;
    let add = (!add.is_empty()).then(|| Edit::Assign { name: name.clone(), vehicles: add });
    api.edit(
        add.into_iter()
            .chain((!remove.is_empty()).then_some(Edit::Unassign { name, vehicles: remove }))
            .collect(),
    )
    .await
}
