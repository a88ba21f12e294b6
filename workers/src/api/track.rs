//! A vehicle's track, as JSON, GeoJSON or CSV.

use std::fmt::Write;

use axum::{
    Json,
    extract::{Path, Query},
    http::header,
    response::{IntoResponse, Response},
};
use ebbway_fleet::Journey;
use ebbway_geo::Point;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;
use utoipa::{IntoParams, ToSchema};

use super::{
    Api, State,
    reply::{Datum, Failure, Problem, Reply},
    vehicles::Fix,
};
use crate::moment::Moment;

const MAX_FIXES: usize = 500_000;
/// More would keep the other calls of its thread waiting.
const QUICK_FIXES: usize = 10_000;
/// The longest track takes about 100 MB while it is spelled out.
static TURNS: Semaphore = Semaphore::const_new(3);

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Geojson,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Period {
    from: Moment,
    /// The first time that is not included.
    to: Moment,
    #[serde(default)]
    #[param(required = false)]
    format: Format,
    #[serde(default)]
    #[param(required = false)]
    datum: Datum,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Summary {
    key: String,
    from: Moment,
    to: Moment,
    datum: Datum,
    /// That of its trips, so drift while it stands adds none.
    distance: f64,
    driving_time: f64,
}

#[derive(Serialize, ToSchema)]
struct Stop {
    time: Moment,
    duration: f64,
    lat: f64,
    lon: f64,
}

#[derive(Serialize, ToSchema)]
struct Track {
    #[serde(flatten)]
    summary: Summary,
    stops: Vec<Stop>,
    fixes: Vec<Fix>,
}

/// Gives a vehicle's fixes of a period, with its distance, driving time and stops
#[utoipa::path(
    get, path = "/vehicles/{key}/track", operation_id = "getTrack", params(("key" = String, Path), Period),
    responses(
        (status = OK, content((Track = "application/json"), (Object = "application/geo+json"), (String = "text/csv"))),
        (status = NOT_FOUND, body = Problem),
        (status = UNPROCESSABLE_ENTITY, description = "The period has over 500,000 fixes, or ends before it starts", body = Problem)
    )
)]
pub async fn track(api: State, Path(key): Path<String>, Query(period): Query<Period>) -> Reply<Response> {
    let times = period.from.0..period.to.0;
    if times.end < times.start {
        return Err(Failure::invalid("`to` is before `from`"));
    }
    let (key, _turn) = (api.vehicle_key(&key), TURNS.acquire().await);
    let fixes = api.history.track(&key, times, MAX_FIXES + 1).await?;
    if fixes.len() > MAX_FIXES {
        return Err(Failure::invalid(format_args!(
            "the period has over {MAX_FIXES} fixes: ask for it in parts"
        )));
    } else if fixes.is_empty() {
        api.vehicle(&key).await?;
    }
    let (is_quick, answer) = (fixes.len() <= QUICK_FIXES, || answer(&api, key, period, fixes));
    Ok(if is_quick { answer() } else { tokio::task::block_in_place(answer) })
}

fn answer(
    api: &Api,
    key: String,
    Period { from, to, format, datum }: Period,
    mut fixes: Vec<ebbway_records::Fix>,
) -> Response {
    let journey =
        Journey::of(&mut fixes, api.vehicle_sources().next().and_then(|source| source.position.as_ref()));
    let map = api.map(datum);
    // Digits past a centimetre say nothing.
    let shift = |point: Point| {
        let Point { lon, lat } = map.project(point);
        if map.shifts(point) {
            Point::new((lon * 1e7).round() / 1e7, (lat * 1e7).round() / 1e7)
        } else {
            point
        }
    };
    let stop = |&(arrival, duration): &(ebbway_records::Fix, f64)| {
        let Point { lon, lat } = shift(arrival.point);
        Stop { time: Moment(arrival.time), duration, lat, lon }
    };
    let track = Track {
        summary: Summary {
            key,
            from,
            to,
            datum,
            distance: journey.distance_m,
            driving_time: journey.driving_s,
        },
        stops: journey.stops.iter().map(stop).collect(),
        fixes: fixes
            .into_iter()
            .map(|fix| ebbway_records::Fix { point: shift(fix.point), ..fix }.into())
            .collect(),
    };
    let download = |kind| [(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, "attachment")];
    match format {
        Format::Json => Json(track).into_response(),
        Format::Geojson => (download("application/geo+json"), geojson(&track)).into_response(),
        Format::Csv => (download("text/csv"), csv(&track.fixes)).into_response(),
    }
}

/// A line for the track, and a point for each stop. The long lists are not built as values, which would take ten times the room.
fn geojson(Track { summary, stops, fixes }: &Track) -> String {
    fn list<T: Serialize>(fixes: &[Fix], item: fn(&Fix) -> T) -> String {
        serde_json::to_string(&Vec::from_iter(fixes.iter().map(item))).unwrap_or_default()
    }
    let line = match &fixes[..] {
        [] => "null".into(),
        [only] => json!({"type": "Point", "coordinates": [only.lon, only.lat]}).to_string(),
        _ => format!(r#"{{"type":"LineString","coordinates":{}}}"#, list(fixes, |fix| [fix.lon, fix.lat])),
    };
    let (summary, times, speeds) =
        (json!(summary).to_string(), list(fixes, |fix| fix.time), list(fixes, |fix| fix.speed));
    let properties =
        format!(r#"{{"coordinateProperties":{{"times":{times},"speeds":{speeds}}},{}"#, &summary[1..]);
    let stops = String::from_iter(stops.iter().map(|Stop { time, duration, lat, lon }| {
        let (point, properties) = (
            json!({"type": "Point", "coordinates": [lon, lat]}),
            json!({"type": "stop", "time": time, "duration": duration}),
        );
        format!(",{}", json!({"type": "Feature", "geometry": point, "properties": properties}))
    }));
    format!(
        r#"{{"type":"FeatureCollection","features":[{{"type":"Feature","geometry":{line},"properties":{properties}}}{stops}]}}"#
    )
}

fn csv(fixes: &[Fix]) -> String {
    fixes.iter().fold("time,lat,lon,speed\n".into(), |mut text, Fix { time, lat, lon, speed }| {
        _ = writeln!(text, "{time},{lat},{lon},{}", speed.map(|speed| speed.to_string()).unwrap_or_default());
        text
    })
}
