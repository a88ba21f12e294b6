use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Datum, KafkaTopic, Modbus, Mqtt, NAME_PATTERN, Serial, Tcp, Terminals, Udp, terminals::TERMINAL_FIELDS,
};

/// A stream of records, and how to read them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.position) || has(self.key) || has(self.modbus) || self.format in ['edge', 'jt808', 'nmea']", "message": "a source with a position needs a key"},
    {"rule": "has(self.time) || !(self.format in ['csv', 'jsonl']) || has(self.mqtt) || has(self.modbus) || has(self.tcp) || has(self.udp) || has(self.serial)", "message": "csv and jsonl need a time"},
    {"rule": "!has(self.terminals) || self.format == 'jt808'", "message": "terminals speak jt808"}
]))]
pub struct Source {
    /// The name by which stages and `--input` refer to it.
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// How records are written. A CSV's separator is found from the file. `edge` is what `ebbway-edge` sends.
    #[serde(default)]
    pub format: Format,
    /// The names of all columns, for a CSV with no header. For JSON, the fields that queries may name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<String>>,
    /// Columns that queries read as text though they look like numbers, such as codes with leading zeros.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text_columns: Vec<String>,
    /// The encoding of files that have no byte-order mark, such as `gbk` or `windows-1252`. UTF-8 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The field that names the vehicle or sensor. It is always read as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// When each record was taken. For `ebbway-edge`, without it, when the record came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<TimeField>,
    /// Where the vehicle was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<PositionFields>,
    /// The topic that a cluster reads. `--input` takes its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaTopic>,
    /// For `jt808`: has a gateway, or `ebbway run`, listen for terminals. `{}` takes the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminals: Option<Terminals>,
    /// For `ebbway-edge`: the messages of an MQTT broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mqtt: Option<Mqtt>,
    /// For `ebbway-edge`: the registers of a Modbus TCP server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modbus: Option<Modbus>,
    /// For `ebbway-edge`: lines over TCP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp: Option<Tcp>,
    /// For `ebbway-edge`: lines in datagrams.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub udp: Option<Udp>,
    /// For `ebbway-edge`: lines from a serial port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<Serial>,
}

const NMEA_FIELDS: [&str; 9] =
    ["id", "time", "lat", "lon", "speed", "heading", "altitude", "satellites", "hdop"];

impl Source {
    /// The fields that it reads, each after the setting that names it.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let (time, position) = (self.time.as_ref(), self.position.as_ref());
        [
            ("key", self.key.as_ref()),
            ("time.field", time.map(|time| &time.field)),
            ("time.received", time.and_then(|time| time.received.as_ref())),
            ("position.lat", position.map(|position| &position.lat)),
            ("position.lon", position.map(|position| &position.lon)),
            ("position.speed", position.and_then(|position| position.speed.as_ref())),
            ("position.valid", position.and_then(|position| position.valid.as_ref())),
            ("position.ignition", position.and_then(|position| position.ignition.as_ref())),
            ("position.alarms", position.and_then(|position| position.alarms.as_ref())),
        ]
        .into_iter()
        .filter_map(|(setting, field)| Some((setting, field?.as_str())))
    }

    /// Fills in the fields of those records whose form is Ebbway's own.
    pub(crate) fn complete(&mut self) {
        if let Format::Edge | Format::Jt808 | Format::Nmea = self.format {
            self.time.get_or_insert_with(|| TimeField { field: "time".into(), ..TimeField::default() });
        }
        if self.format == Format::Edge {
            self.key.get_or_insert_with(|| "key".into());
        } else if self.format == Format::Jt808 {
            self.complete_fixes(&TERMINAL_FIELDS);
            let terminals = self.terminals.clone().unwrap_or_default();
            self.columns.get_or_insert_default().extend(terminals.obd.into_iter().map(|value| value.name));
            if let (Some(time), Some(position)) = (&mut self.time, &mut self.position) {
                time.zone = terminals.zone.or(time.zone.take()).or(Some("+08:00".into()));
                let PositionFields { speed, valid, ignition, alarms, .. } = position;
                for (field, name) in [
                    (&mut time.received, "received"),
                    (speed, "speed"),
                    (valid, "valid"),
                    (ignition, "ignition"),
                    (alarms, "alarms"),
                ] {
                    field.get_or_insert_with(|| name.into());
                }
            }
        } else if self.format == Format::Nmea {
            self.complete_fixes(&NMEA_FIELDS);
        } else if let Some(modbus) = &self.modbus {
            self.columns = Some(
                ["id".into()]
                    .into_iter()
                    .chain(modbus.registers.iter().map(|register| register.name.clone()))
                    .collect(),
            );
            self.key.get_or_insert_with(|| "id".into());
        }
    }

    fn complete_fixes(&mut self, fields: &[&str]) {
        let position = serde_json::json!({"lat": "lat", "lon": "lon", "speed": "speed"});
        self.position = self.position.take().or_else(|| serde_json::from_value(position).ok());
        self.columns = Some(fields.iter().map(|&field| field.into()).collect());
        self.key.get_or_insert_with(|| "id".into());
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    #[default]
    Jsonl,
    Edge,
    Jt808,
    Nmea,
}

impl Format {
    /// Frames and sentences become JSON as they are read.
    pub fn is_json(self) -> bool {
        self != Self::Csv
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TimeField {
    /// The field with the time: a date and time, or seconds or milliseconds since 1970.
    pub field: String,
    /// The zone of times that carry none, as `Asia/Shanghai` or `+08:00`. UTC by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Which comes first in a date such as 01/02/2024. Without it, a date such as 31/01/2024 in the same file must show which.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    /// Which is meant by a local time in the hour that repeats when summer time ends. Without it such a time is rejected as ambiguous.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_hour: Option<RepeatedHour>,
    /// The field with the time at which a server received the record. It caps the stream's clock, and corrects dates that are 1,024 weeks behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received: Option<String>,
}

impl TimeField {
    pub fn time_zone(&self) -> Result<jiff::tz::TimeZone, jiff::Error> {
        let zone = self.zone.as_deref().unwrap_or("UTC");
        jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(zone)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum RepeatedHour {
    First,
    Second,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PositionFields {
    /// The field with the latitude, in degrees.
    pub lat: String,
    /// The field with the longitude, in degrees.
    pub lon: String,
    /// The field with the speed. Without one, speed is taken from the distance between fixes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed: Option<String>,
    /// The unit of the speed field.
    #[serde(default)]
    pub speed_unit: SpeedUnit,
    /// A field that is `0`, `false`, `no` or `V` when the receiver has no fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid: Option<String>,
    /// A field that is `0`, `false`, `no` or `off` when the engine is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignition: Option<String>,
    /// A field with the alarm bits of JT/T 808, as a decimal number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alarms: Option<String>,
    /// The datum of the positions. Events are always in WGS-84.
    #[serde(default)]
    pub datum: Datum,
    /// Rejects positions with no fix or at (0, 0), impossible jumps and impossible dates.
    #[serde(default = "yes")]
    pub clean: bool,
    /// The speed in km/h above which a move between two fixes is an impossible jump.
    #[serde(default = "default_max_speed")]
    #[schemars(range(min = 1))]
    pub max_speed: f64,
}

pub(crate) fn yes() -> bool {
    true
}

fn default_max_speed() -> f64 {
    400.0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SpeedUnit {
    #[default]
    #[serde(rename = "km/h")]
    KilometresPerHour,
    #[serde(rename = "m/s")]
    MetresPerSecond,
    #[serde(rename = "mph")]
    MilesPerHour,
    #[serde(rename = "kn")]
    Knots,
}

impl SpeedUnit {
    pub fn in_kmh(self) -> f64 {
        match self {
            Self::KilometresPerHour => 1.0,
            Self::MetresPerSecond => 3.6,
            Self::MilesPerHour => 1.609_344,
            Self::Knots => 1.852,
        }
    }
}
