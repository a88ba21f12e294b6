//! What all calls have in common: failures, pages, and the parameters that several take.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use ebbway_geo::Map;
use ebbway_history::Area;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Api;
use crate::service::book::Futile;

const MAX_PAGE: usize = 10_000;
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src * data: blob:; connect-src *; worker-src 'self' blob:; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "strict-origin"),
    ("cache-control", "no-store"),
];

pub type Reply<T> = Result<T, Failure>;

/// The body of every failure.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    error: String,
}

pub struct Failure {
    pub status: StatusCode,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        match error.downcast_ref() {
            Some(Futile::Unknown(..)) => Self::new(StatusCode::NOT_FOUND, error),
            Some(_) => Self::new(StatusCode::CONFLICT, error),
            None => {
                tracing::warn!("{error:#}");
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
            }
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(Problem { error: self.message })).into_response()
    }
}

/// Gives the failures of extractors our own form, and every response its headers.
pub async fn finish(mut response: Response) -> Response {
    let status = response.status();
    if status.is_client_error()
        && response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind != "application/json")
    {
        let text = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
        response = Failure::new(status, String::from_utf8_lossy(&text)).into_response();
    }
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    items: Vec<T>,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
}

impl<T> Page<T> {
    /// `found` has one more than the limit if there is a next page.
    pub fn of<S>(
        mut found: Vec<S>,
        Limit(limit): Limit,
        cursor: impl Fn(&S) -> String,
        item: impl Fn(S) -> T,
    ) -> Json<Self> {
        let next = found.get(limit).map(|_| cursor(&found[limit - 1]));
        found.truncate(limit);
        Json(Self { items: found.into_iter().map(item).collect(), next })
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub struct Limit(pub usize);

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        (1..=MAX_PAGE)
            .contains(&limit)
            .then_some(Self(limit))
            .ok_or_else(|| format!("it must be from 1 to {MAX_PAGE}"))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Bounds(pub Area);

impl TryFrom<String> for Bounds {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let numbers: Option<Vec<f64>> = text
            .split(',')
            .map(|number| number.trim().parse().ok().filter(|number: &f64| number.is_finite()))
            .collect();
        match numbers.as_deref() {
            Some(&[west, south, east, north]) if south <= north => {
                // A map that has been panned round the world gives longitudes past 180.
                let wrap =
                    |lon: f64| if lon.abs() <= 180.0 { lon } else { (lon + 180.0).rem_euclid(360.0) - 180.0 };
                let (west, east) =
                    if east - west >= 360.0 { (-180.0, 180.0) } else { (wrap(west), wrap(east)) };
                Ok(Self(Area { west, south, east, north }))
            }
            _ => Err("write it as west,south,east,north, in degrees"),
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
#[schema(value_type = String, pattern = "^(wgs84|gcj02|bd09)$", default = "wgs84")]
pub struct Datum(pub ebbway_crds::Datum);

impl Api {
    pub(super) fn map(&self, Datum(datum): Datum) -> Map {
        Map::new(datum, &self.manifest.topology.unshifted_regions)
    }
}
