use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Datum, Interval, NAME_PATTERN, Query, Threshold, topology::any_object};

pub const MAX_MARGIN_M: f64 = 100_000.0;

/// One computation. It has exactly one of `geofence`, `overspeed`, `trips`, `fatigue`, `query`, `threshold` and `custom`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.geofence), has(self.overspeed), has(self.trips), has(self.fatigue), has(self.query), has(self.threshold), has(self.custom)].exists_one(set, set)",
        "message": "set exactly one of geofence, overspeed, trips, fatigue, query, threshold and custom"
    },
    {"rule": "has(self.input) != has(self.query)", "message": "a query names its inputs in its SQL; any other stage needs an input"}
]))]
pub struct Stage {
    /// The name that its events carry, and under which its state is stored.
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// The source that it reads; for `threshold` and `custom`, a source or another stage. A query names its inputs in its SQL.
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
    /// Reports readings that leave their bands, and keys that fall silent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Threshold>,
    /// Runs a stage of your own, in a binary that was built with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom: Option<Custom>,
}

impl Stage {
    /// Each kind of stage, and whether this stage is of that kind.
    pub fn kinds(&self) -> [(&'static str, bool); 7] {
        [
            ("geofence", self.geofence.is_some()),
            ("overspeed", self.overspeed.is_some()),
            ("trips", self.trips.is_some()),
            ("fatigue", self.fatigue.is_some()),
            ("query", self.query.is_some()),
            ("threshold", self.threshold.is_some()),
            ("custom", self.custom.is_some()),
        ]
    }

    /// Whether it reads rows, of a source or of another stage, and not a vehicle's fixes.
    pub fn reads_rows(&self) -> bool {
        self.query.is_some() || self.threshold.is_some() || self.custom.is_some()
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
pub struct Custom {
    /// The name under which the binary offers the stage.
    pub kind: String,
    /// Whatever settings the stage takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub settings: Option<serde_json::Value>,
}
