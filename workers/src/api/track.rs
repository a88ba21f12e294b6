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
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{
    State,
    reply::{Datum, Failure, Problem, Reply},
    vehicles::Fix,
};
use crate::moment::Moment;

const MAX_FIXES: usize = 500_000;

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
        (status = OK, content((Track = "application/json"), (Value = "application/geo+json"), (String = "text/csv"))),
        (status = NOT_FOUND, body = Problem),
        (status = UNPROCESSABLE_ENTITY, description = "The period has over 500,000 fixes, or ends before it starts", body = Problem)
    )
)]
pub async fn track(
    api: State,
    Path(key): Path<String>,
    Query(Period { from, to, format, datum }): Query<Period>,
) -> Reply<Response> {
    if to.0 < from.0 {
        return Err(Failure::invalid("`to` is before `from`"));
    }
    let key = api.vehicle_key(&key);
    let mut fixes = api.history.track(&key, from.0..to.0, MAX_FIXES + 1).await?;
    if fixes.len() > MAX_FIXES {
        return Err(Failure::invalid(format_args!(
            "the period has over {MAX_FIXES} fixes: ask for it in parts"
        )));
    } else if fixes.is_empty() {
        api.vehicle(&key).await?;
    }
    let journey =
        Journey::of(&mut fixes, api.vehicle_sources().next().and_then(|source| source.position.as_ref()));
    let map = api.map(datum);
    let stop = |&(arrival, duration): &(ebbway_records::Fix, f64)| {
        let Point { lon, lat } = map.project(arrival.point);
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
            .map(|fix| ebbway_records::Fix { point: map.project(fix.point), ..fix }.into())
            .collect(),
    };
    let download = |kind, name| [(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)];
    Ok(match format {
        Format::Json => Json(track).into_response(),
        Format::Geojson => (
            download("application/geo+json", "attachment; filename=track.geojson"),
            geojson(&track).to_string(),
        )
            .into_response(),
        Format::Csv => {
            (download("text/csv", "attachment; filename=track.csv"), csv(&track.fixes)).into_response()
        }
    })
}

/// A line for the track, and a point for each stop.
fn geojson(Track { summary, stops, fixes }: &Track) -> Value {
    let feature =
        |geometry, properties| json!({"type": "Feature", "geometry": geometry, "properties": properties});
    let line = match &fixes[..] {
        [] => Value::Null,
        [only] => json!({"type": "Point", "coordinates": [only.lon, only.lat]}),
        _ => {
            json!({"type": "LineString", "coordinates": Vec::from_iter(fixes.iter().map(|fix| [fix.lon, fix.lat]))})
        }
    };
    let (mut properties, (times, speeds)): (_, (Vec<_>, Vec<_>)) =
        (json!(summary), fixes.iter().map(|fix| (fix.time, fix.speed)).unzip());
    properties["coordinateProperties"] = json!({"times": times, "speeds": speeds});
    let stops = stops.iter().map(|Stop { time, duration, lat, lon }| {
        feature(
            json!({"type": "Point", "coordinates": [lon, lat]}),
            json!({"type": "stop", "time": time, "duration": duration}),
        )
    });
    json!({"type": "FeatureCollection", "features": Vec::from_iter([feature(line, properties)].into_iter().chain(stops))})
}

fn csv(fixes: &[Fix]) -> String {
    fixes.iter().fold("time,lat,lon,speed\n".into(), |mut text, Fix { time, lat, lon, speed }| {
        _ = writeln!(text, "{time},{lat},{lon},{}", speed.map(|speed| speed.to_string()).unwrap_or_default());
        text
    })
}
