//! Finding, enrolling and removing vehicles, and commands to their terminals.

use std::{collections::BTreeMap, time::Duration};

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use ebbway_fleet::Edit;
use ebbway_geo::Point;
use ebbway_history::VehicleFilter;
use ebbway_records::{MAX_KEY_BYTES, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{sync::broadcast::error::RecvError, time::timeout};
use utoipa::{IntoParams, ToSchema};

use super::{
    Api, State,
    reply::{Bounds, Failure, Limit, Page, Problem, Reply},
};
use crate::{
    gateway::{Entry, Order},
    moment::Moment,
    parcels::MAX_PLATE_BYTES,
};

const MAX_ENROLLED: usize = 100_000;
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// After this, the live view or the history answers without the other.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize, ToSchema)]
pub struct Fix {
    pub time: Moment,
    pub lat: f64,
    pub lon: f64,
    pub speed: Option<f64>,
}

impl From<ebbway_records::Fix> for Fix {
    fn from(
        ebbway_records::Fix { time, point: Point { lon, lat }, speed_kmh, .. }: ebbway_records::Fix,
    ) -> Self {
        Self { time: Moment(time), lat, lon, speed: speed_kmh }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Vehicle {
    key: String,
    plate: Option<String>,
    /// Its latest.
    fix: Option<Fix>,
}

impl From<ebbway_history::Vehicle> for Vehicle {
    fn from(ebbway_history::Vehicle { key, plate, fix }: ebbway_history::Vehicle) -> Self {
        Self { key, plate, fix: fix.map(Fix::from) }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// A part of a key or of a plate. Letter case, spaces and dashes make no difference.
    search: Option<String>,
    /// The area that their latest fixes are in, as `west,south,east,north`.
    #[param(value_type = Option<String>)]
    bbox: Option<Bounds>,
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 10000, default = 100)]
    limit: Limit,
    cursor: Option<String>,
}

/// Lists vehicles, in the order of their keys
#[utoipa::path(get, path = "/vehicles", operation_id = "listVehicles", params(Search), responses((status = OK, body = Page<Vehicle>)))]
pub async fn list(
    api: State,
    Query(Search { search, bbox, limit, cursor }): Query<Search>,
) -> Reply<Json<Page<Vehicle>>> {
    let filter = VehicleFilter { key: None, search, area: bbox.map(|bounds| bounds.0), after: cursor };
    Ok(Page::of(
        api.history.vehicles(filter, limit.0 + 1).await?,
        limit,
        |vehicle| vehicle.key.clone(),
        Vehicle::from,
    ))
}

#[derive(Serialize, ToSchema)]
pub struct Latest {
    #[serde(flatten)]
    vehicle: Vehicle,
    /// `live` or `history`: where its fix is from.
    from: &'static str,
    /// What each stage says of it, in the live view.
    stages: BTreeMap<String, Value>,
}

fn live_fix(fields: &BTreeMap<String, String>) -> Option<Fix> {
    let number = |name: &str| fields.get(name)?.parse().ok();
    let time = Moment(Timestamp(fields.get("timeMicros")?.parse().ok()?));
    Some(Fix { time, lat: number("lat")?, lon: number("lon")?, speed: number("speed") })
}

impl Api {
    pub(super) async fn vehicle(&self, key: &str) -> Reply<ebbway_history::Vehicle> {
        let found = self
            .history
            .vehicles(VehicleFilter { key: Some(key.into()), ..VehicleFilter::default() }, 1)
            .await?
            .pop();
        found.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, format_args!("there is no vehicle `{key}`")))
    }

    async fn live(&self, key: &str) -> Option<(Fix, BTreeMap<String, String>)> {
        let mut latest = None::<(Fix, _)>;
        for source in self.vehicle_sources() {
            let fields = self.desk.live(&source.name, key).await.ok()?;
            let fix = live_fix(&fields)
                .filter(|fix| latest.as_ref().is_none_or(|(other, _)| fix.time.0 > other.time.0));
            latest = fix.map(|fix| (fix, fields)).or(latest);
        }
        latest
    }
}

/// Gives a vehicle's latest state
#[utoipa::path(get, path = "/vehicles/{key}", operation_id = "getVehicle", params(("key" = String, Path)), responses((status = OK, body = Latest), (status = NOT_FOUND, body = Problem)))]
pub async fn latest(api: State, Path(key): Path<String>) -> Reply<Json<Latest>> {
    let key = api.vehicle_key(&key);
    let Ok(Some((fix, fields))) = timeout(PATIENCE, api.live(&key)).await else {
        return Ok(Json(Latest {
            vehicle: api.vehicle(&key).await?.into(),
            from: "history",
            stages: BTreeMap::new(),
        }));
    };
    let stages = fields.iter().filter_map(|(name, json)| {
        Some((name.strip_prefix("stage:")?.into(), serde_json::from_str(json).ok()?))
    });
    let plate = timeout(PATIENCE, api.vehicle(&key)).await.ok().and_then(|stored| stored.ok()?.plate);
    let vehicle = Vehicle { key, plate, fix: Some(fix) };
    Ok(Json(Latest { vehicle, from: "live", stages: stages.collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Enrolment {
    /// For a terminal, its number.
    key: String,
    /// It replaces the one that the vehicle has, and an empty one removes that.
    plate: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Enrolled {
    enrolled: usize,
}

/// Enrols up to 100,000 vehicles: lets their terminals register, and sets their plates
#[utoipa::path(post, path = "/vehicles", operation_id = "enrol", responses((status = OK, body = Enrolled), (status = UNPROCESSABLE_ENTITY, body = Problem)))]
pub async fn enrol(api: State, Json(vehicles): Json<Vec<Enrolment>>) -> Reply<Json<Enrolled>> {
    if vehicles.len() > MAX_ENROLLED {
        return Err(Failure::invalid(format_args!("one call enrols at most {MAX_ENROLLED} vehicles")));
    }
    let has_only_terminals = api.vehicle_sources().next().is_some()
        && api.vehicle_sources().all(|source| source.terminals.is_some());
    let (mut plates, mut entries) = (BTreeMap::new(), Vec::new());
    for (index, Enrolment { key, plate }) in vehicles.iter().enumerate() {
        let (key, plate) = (api.vehicle_key(key), plate.as_deref().map(str::trim));
        let mistake = match api.terminal(&key) {
            _ if !(1..=MAX_KEY_BYTES).contains(&key.len()) => format!("a key has 1 to {MAX_KEY_BYTES} bytes"),
            _ if plate.is_some_and(|plate| plate.len() > MAX_PLATE_BYTES) => {
                format!("a plate has up to {MAX_PLATE_BYTES} bytes")
            }
            _ if plate.is_some()
                && plates.get(&key).is_some_and(|other: &Option<_>| other.is_some() && *other != plate) =>
            {
                format!("`{key}` has two plates")
            }
            None if has_only_terminals => {
                format!("{key:?} is not a terminal's number, which has up to 20 digits")
            }
            terminal => {
                entries.extend(terminal.map(|terminal| Entry::Enrol { terminal }));
                let known = plates.entry(key).or_default();
                *known = plate.or(*known);
                continue;
            }
        };
        return Err(Failure::invalid(format_args!("vehicle {}: {mistake}; none is enrolled", index + 1)));
    }
    if !entries.is_empty() {
        api.desk.change_roster(entries).await?;
    }
    api.history.name(plates.iter().map(|(key, plate)| (key.as_str(), *plate))).await?;
    Ok(Json(Enrolled { enrolled: plates.len() }))
}

/// Shuts a vehicle's terminal out, and deletes its state, its own fences and its history
#[utoipa::path(delete, path = "/vehicles/{key}", operation_id = "removeVehicle", params(("key" = String, Path)), responses((status = NO_CONTENT), (status = CONFLICT, body = Problem)))]
pub async fn remove(api: State, Path(key): Path<String>) -> Reply<StatusCode> {
    let key = api.vehicle_key(&key);
    if let Some(terminal) = api.terminal(&key) {
        let mut listed =
            api.manifest.topology.terminals().into_iter().flat_map(|(_, _, spec)| &spec.enrolled);
        if listed.any(|number| number.parse() == Ok(terminal)) {
            let message =
                format!("terminal {terminal} is in the topology's own `enrolled`: take it out there first");
            return Err(Failure::new(StatusCode::CONFLICT, message));
        }
        api.desk.change_roster(vec![Entry::Remove { terminal }]).await?;
    }
    // Its history goes even if its state cannot.
    let edited = api.desk.edit(Edit::RemoveVehicle { key: key.as_str().into() }).await;
    api.history.remove(&key, &api.spared).await?;
    Ok(edited.map(|()| StatusCode::NO_CONTENT)?)
}

#[derive(Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub enum Command {
    Text {
        text: String,
        /// The terminal reads it out too.
        #[serde(default)]
        speak: bool,
    },
    Locate,
}

#[derive(Serialize, ToSchema)]
pub struct Done {
    /// For `locate`, the terminal's record.
    position: Option<Value>,
}

/// Sends a command to a vehicle's terminal, and waits up to 15 s for its answer
#[utoipa::path(
    post, path = "/vehicles/{key}/commands", operation_id = "sendCommand", params(("key" = String, Path)),
    responses((status = OK, body = Done), (status = BAD_GATEWAY, description = "The terminal has refused it", body = Problem), (status = GATEWAY_TIMEOUT, body = Problem))
)]
pub async fn command(api: State, Path(key): Path<String>, Json(command): Json<Command>) -> Reply<Json<Done>> {
    let terminal = api
        .terminal(&api.vehicle_key(&key))
        .ok_or_else(|| Failure::invalid(format_args!("`{key}` is not a terminal")))?;
    let (text, speak) =
        if let Command::Text { text, speak } = command { (Some(text), speak) } else { (None, false) };
    let order = Order::new(terminal, text, speak, ANSWER_TIME).map_err(Failure::invalid)?;
    let (id, mut answers) = (order.id, api.desk.send(order).await?);
    let answer = async {
        loop {
            match answers.recv().await {
                Ok(answer) if answer.id == id => return Some(answer),
                Err(RecvError::Closed) => return None,
                _ => {}
            }
        }
    };
    let silent = || {
        Failure::new(
            StatusCode::GATEWAY_TIMEOUT,
            format_args!("terminal {terminal} is not connected, or has not answered"),
        )
    };
    let answer = timeout(ANSWER_TIME, answer).await.ok().flatten().ok_or_else(silent)?;
    Ok(Json(Done {
        position: answer.accepted().map_err(|error| Failure::new(StatusCode::BAD_GATEWAY, error))?.position,
    }))
}
