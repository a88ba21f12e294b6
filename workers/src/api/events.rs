//! Events, trips and results, the latest first.

use axum::{Json, extract::Query};
use ebbway_history::{Event, EventFilter};
use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{
    Api, State,
    reply::{Failure, Limit, Page, Reply},
};
use crate::moment::Moment;

const MAX_TYPES: usize = 32;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    key: Option<String>,
    stage: Option<String>,
    /// For events: their types, with commas between them.
    #[serde(rename = "type")]
    kinds: Option<String>,
    from: Option<Moment>,
    /// The first time that is not included.
    to: Option<Moment>,
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 10000, default = 100)]
    limit: Limit,
    cursor: Option<String>,
}

/// As it was emitted: `id`, `type`, `stage`, `time`, and the fields of its type.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Emitted(Value);

#[derive(Serialize, ToSchema)]
pub struct Trip {
    id: String,
    key: Option<String>,
    stage: String,
    start: Moment,
    end: Moment,
    distance: Option<f64>,
    duration: f64,
    peak: Option<f64>,
    /// Where it ended.
    lat: Option<f64>,
    lon: Option<f64>,
}

async fn page<T>(api: &Api, filter: Filter, are_results: bool, item: fn(Event) -> T) -> Reply<Json<Page<T>>> {
    let Filter { key, stage, kinds, from, to, limit, cursor } = filter;
    let place = |cursor: String| {
        cursor.split_once('_').and_then(|(time, id)| Some((time.parse::<Moment>().ok()?.0, id.into())))
    };
    let before = cursor
        .map(|cursor| place(cursor).ok_or_else(|| Failure::invalid("`cursor` is not the `next` of a page")))
        .transpose()?;
    let kinds =
        Vec::from_iter(kinds.iter().flat_map(|kinds| kinds.split(',')).map(|kind| kind.trim().to_owned()));
    if kinds.len() > MAX_TYPES {
        return Err(Failure::invalid(format_args!("`type` has over {MAX_TYPES} types")));
    }
    let (key, [from, to]) =
        (key.map(|key| api.any_key(&key)), [from, to].map(|time| time.map(|time| time.0)));
    let found = api
        .history
        .events(EventFilter { are_results, key, stage, kinds, from, to, before }, limit.0 + 1)
        .await?;
    Ok(Page::of(found, limit, |last| format!("{}_{}", last.time, last.id), item))
}

/// Lists events
#[utoipa::path(get, path = "/events", operation_id = "listEvents", params(Filter), responses((status = OK, body = Page<Emitted>)))]
pub async fn events(api: State, Query(filter): Query<Filter>) -> Reply<Json<Page<Emitted>>> {
    page(&api, filter, false, |event| Emitted(event.to_json())).await
}

/// Lists the rows that queries have given
#[utoipa::path(get, path = "/results", operation_id = "listResults", params(Filter), responses((status = OK, body = Page<Emitted>)))]
pub async fn results(api: State, Query(filter): Query<Filter>) -> Reply<Json<Page<Emitted>>> {
    page(&api, filter, true, |event| Emitted(event.to_json())).await
}

/// Lists trips, by the time of their end
#[utoipa::path(get, path = "/trips", operation_id = "listTrips", params(Filter), responses((status = OK, body = Page<Trip>)))]
pub async fn trips(api: State, Query(filter): Query<Filter>) -> Reply<Json<Page<Trip>>> {
    let trip = |event: Event| {
        let fields = event.to_json();
        let [distance, duration, peak, lat, lon] =
            ["distance", "duration", "peak", "lat", "lon"].map(|name| fields[name].as_f64());
        let (Event { id, key, stage, time, .. }, duration) = (event, duration.unwrap_or(0.0));
        let start = Moment(Timestamp(time.0 - (duration * 1e6).round() as i64));
        Trip { id, key, stage, start, end: Moment(time), distance, duration, peak, lat, lon }
    };
    page(&api, Filter { kinds: Some("trip.end".into()), ..filter }, false, trip).await
}
