use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Datum, Interval, NAME_PATTERN};

pub const MAX_MARGIN_M: f64 = 100_000.0;

/// One computation. It has exactly one of `geofence`, `overspeed`, `trips`, `fatigue` and `query`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.geofence), has(self.overspeed), has(self.trips), has(self.fatigue), has(self.query)].exists_one(set, set)",
        "message": "set exactly one of geofence, overspeed, trips, fatigue and query"
    },
    {"rule": "has(self.input) != has(self.query)", "message": "a query names its inputs in its SQL; any other stage needs an input"}
]))]
pub struct Stage {
    /// The name that its events carry, and under which its state is stored.
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// The source that it reads. A query names its inputs in its SQL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// Reports vehicles entering and leaving fences.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub geofence: Option<Geofence>,
    /// Reports episodes of speeding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overspeed: Option<Overspeed>,
    /// Reports the start and end of trips.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trips: Option<Trips>,
    /// Reports long driving with no rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fatigue: Option<Fatigue>,
    /// Runs SQL over windows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Query>,
}

impl Stage {
    /// Each kind of stage, and whether this stage is of that kind.
    pub fn kinds(&self) -> [(&'static str, bool); 5] {
        [
            ("geofence", self.geofence.is_some()),
            ("overspeed", self.overspeed.is_some()),
            ("trips", self.trips.is_some()),
            ("fatigue", self.fatigue.is_some()),
            ("query", self.query.is_some()),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Geofence {
    /// How far outside a fence, in metres, a vehicle must be to have left it.
    #[schemars(range(min = 0, max = MAX_MARGIN_M))]
    pub margin: f64,
    /// How long a vehicle must stay for its entry to count.
    pub dwell: Interval,
    /// Also reports passes that make no visit: between two fixes, or shorter than `dwell`.
    pub crossings: bool,
    /// The datum of the fences.
    pub datum: Datum,
}

impl Default for Geofence {
    fn default() -> Self {
        Self { margin: 20.0, dwell: Interval::default(), crossings: false, datum: Datum::Wgs84 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Overspeed {
    /// The limit in km/h, wherever no fence has a `speedLimit`.
    #[schemars(range(min = 0))]
    pub limit: f64,
    /// How long a vehicle must stay above the limit for the episode to count.
    #[serde(default)]
    pub min_duration: Interval,
    /// The datum of the fences.
    #[serde(default)]
    pub datum: Datum,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trips {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Fatigue {
    /// The driving time at which to alert.
    pub driving: Interval,
    /// The shortest pause that counts as rest.
    pub rest: Interval,
}

impl Default for Fatigue {
    fn default() -> Self {
        Self { driving: Interval::from_secs(4 * 3600), rest: Interval::from_secs(20 * 60) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// A SELECT whose tables are sources or other stages.
    #[schemars(length(max = 65_536))]
    pub sql: String,
    /// The rows that each evaluation sees. Without it, each row alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// Ends the query after this many evaluations.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub repeat: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.size) != has(self.rows)", "message": "set either size or rows"}
]))]
pub struct Window {
    /// The length of a time window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Interval>,
    /// The time between evaluations. For a time window it defaults to `size`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slide: Option<Interval>,
    /// The length of a row window.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub rows: Option<u32>,
    /// The rows between evaluations of a row window; 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub every_rows: Option<u32>,
    /// Keeps a row window for each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_key: Option<bool>,
}
