use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Alarms, Fatigue, Geofence, Harsh, NAME_PATTERN, Overspeed, Query, Route, Threshold, Trips,
    topology::any_object,
};

/// One computation. It has exactly one of `geofence`, `overspeed`, `trips`, `fatigue`, `harsh`, `route`, `alarms`, `query`, `threshold` and `custom`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.geofence), has(self.overspeed), has(self.trips), has(self.fatigue), has(self.harsh), has(self.route), has(self.alarms), has(self.query), has(self.threshold), has(self.custom)].exists_one(set, set)",
        "message": "set exactly one of geofence, overspeed, trips, fatigue, harsh, route, alarms, query, threshold and custom"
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
    /// Reports trips, and the stops, idling and slow stretches in and between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trips: Option<Trips>,
    /// Reports long driving with no rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fatigue: Option<Fatigue>,
    /// Reports hard acceleration and braking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harsh: Option<Harsh>,
    /// Reports vehicles that leave their planned route.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
    /// Reports the alarms that terminals raise themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alarms: Option<Alarms>,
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
    pub fn kinds(&self) -> [(&'static str, bool); 10] {
        [
            ("geofence", self.geofence.is_some()),
            ("overspeed", self.overspeed.is_some()),
            ("trips", self.trips.is_some()),
            ("fatigue", self.fatigue.is_some()),
            ("harsh", self.harsh.is_some()),
            ("route", self.route.is_some()),
            ("alarms", self.alarms.is_some()),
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
#[serde(deny_unknown_fields)]
pub struct Custom {
    /// The name under which the binary offers the stage.
    pub kind: String,
    /// Whatever settings the stage takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub settings: Option<serde_json::Value>,
}
