//! The settings of the stages that read a vehicle's fixes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Datum, Interval, PositionFields, Problem, Stage};

pub const MAX_MARGIN_M: f64 = 100_000.0;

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Trips {
    /// Also reports each stop between two trips, when it ends.
    pub stops: bool,
    /// Also reports standing between trips with the ignition on, once it has lasted so long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idling: Option<Interval>,
    /// Also reports the slow stretches of a trip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slow: Option<Slow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Slow {
    /// In km/h.
    #[schemars(range(min = 0))]
    pub below: f64,
    /// A shorter stretch does not count.
    pub min_duration: Interval,
}

impl Default for Slow {
    fn default() -> Self {
        Self { below: 12.0, min_duration: Interval::from_secs(60) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Fatigue {
    /// The driving time at which to alert.
    pub driving: Interval,
    /// The shortest pause that counts as rest.
    pub rest: Interval,
    /// How long before `driving` to warn. There is no warning unless it is above `0s` and less than `driving`.
    pub warning: Interval,
    /// The most driving in one day of the source's time zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daily: Option<Interval>,
}

impl Default for Fatigue {
    fn default() -> Self {
        Self {
            driving: Interval::from_secs(4 * 3600),
            rest: Interval::from_secs(20 * 60),
            warning: Interval::from_secs(30 * 60),
            daily: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Harsh {
    /// The gain of speed that counts as hard, in m/s².
    #[schemars(range(min = 0.1))]
    pub acceleration: f64,
    /// The loss of speed that does.
    #[schemars(range(min = 0.1))]
    pub braking: f64,
}

impl Default for Harsh {
    fn default() -> Self {
        Self { acceleration: 2.5, braking: 3.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Route {
    /// The fences that make up the planned route. By default, for each vehicle, the routes that list it in `vehicles`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fences: Vec<String>,
    /// How far outside it, in metres, a vehicle must be to have left it.
    #[schemars(range(min = 0, max = MAX_MARGIN_M))]
    pub margin: f64,
    /// How long it must stay outside for that to count.
    pub min_duration: Interval,
    /// The datum of the fences.
    pub datum: Datum,
}

impl Default for Route {
    fn default() -> Self {
        Self { fences: Vec::new(), margin: 20.0, min_duration: Interval::from_secs(30), datum: Datum::Wgs84 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Alarms {
    /// The alarms to report, such as `sos`; all by default.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
}

/// By their bits in JT/T 808.
pub const ALARM_NAMES: [&str; 32] = [
    "sos",
    "overspeed",
    "fatigue",
    "danger",
    "receiverFault",
    "antennaCut",
    "antennaShort",
    "supplyLow",
    "supplyLost",
    "displayFault",
    "speechFault",
    "cameraFault",
    "cardReaderFault",
    "overspeedWarning",
    "fatigueWarning",
    "violation",
    "tyrePressure",
    "blindSpot",
    "dailyDriving",
    "parkedTooLong",
    "area",
    "route",
    "sectionTime",
    "offRoute",
    "speedSensorFault",
    "fuelAnomaly",
    "theft",
    "illegalIgnition",
    "illegalMovement",
    "collision",
    "rollover",
    "illegalDoor",
];

impl Stage {
    /// What it needs and its source lacks, and settings that make no sense.
    pub(crate) fn vehicle_problems(&self, path: &str, position: &PositionFields) -> Vec<Problem> {
        let is_idling = self.trips.as_ref().is_some_and(|trips| trips.idling.is_some());
        let needs = [
            (is_idling, "trips.idling", &position.ignition, "ignition"),
            (self.harsh.is_some(), "harsh", &position.speed, "speed"),
            (self.alarms.is_some(), "alarms", &position.alarms, "alarms"),
        ];
        let lacking = needs.into_iter().filter(|(is_needed, _, field, _)| *is_needed && field.is_none());
        let lacking = lacking.map(|(_, setting, _, field)| {
            Problem::new(format!("{path}.{setting}"), format!("needs the source's `position.{field}`"))
        });
        let names = self
            .alarms
            .iter()
            .flat_map(|alarms| &alarms.only)
            .enumerate()
            .filter(|(_, name)| !ALARM_NAMES.contains(&name.as_str()));
        let unknown = names.map(|(index, name)| {
            Problem::new(format!("{path}.alarms.only[{index}]"), format!("no alarm `{name}`"))
                .suggest(name, ALARM_NAMES)
        });
        let zero = self
            .fatigue
            .iter()
            .filter(|it| [Some(it.driving), Some(it.rest), it.daily].contains(&Some(Interval::default())));
        let zero = zero.map(|_| {
            Problem::new(format!("{path}.fatigue"), "`driving`, `rest` and `daily` must be longer than 0s")
        });
        lacking.chain(unknown).chain(zero).collect()
    }

    /// The types of its events, and the fields that they have beside those of any event. A stage that reads rows may have any.
    pub fn vehicle_events(&self) -> Option<(&'static [&'static str], &'static [&'static str])> {
        Some(match self.kinds().iter().find(|(_, is_set)| *is_set)?.0 {
            "geofence" => (&["fence.enter", "fence.exit", "fence.cross"], &["lat", "lon", "fence", "reason"]),
            "overspeed" => {
                (&["overspeed.start", "overspeed.end"], &["lat", "lon", "limit", "duration", "peak"])
            }
            "trips" => (
                &["trip.start", "trip.end", "trip.slow", "stop", "idling.start", "idling.end"],
                &["lat", "lon", "distance", "duration", "peak"],
            ),
            "fatigue" => (
                &["fatigue.warning", "fatigue.start", "fatigue.end", "fatigue.daily"],
                &["lat", "lon", "driven", "duration"],
            ),
            "harsh" => (&["harsh.acceleration", "harsh.braking"], &["lat", "lon", "rate", "from", "to"]),
            "route" => {
                (&["route.leave", "route.return"], &["lat", "lon", "fence", "distance", "duration", "reason"])
            }
            "alarms" => (&["alarm.start", "alarm.end"], &["lat", "lon", "alarm", "reason"]),
            _ => return None,
        })
    }
}
