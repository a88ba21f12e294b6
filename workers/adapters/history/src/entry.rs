//! What is handed to the history.

use std::borrow::Cow;

use compact_str::CompactString;
use ebbway_engine::KeptFix;
use ebbway_geo::Point;
use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Entries of one partition, in their order.
pub type Parcel = Vec<Entry>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    Fixes {
        source: CompactString,
        fixes: Vec<KeptFix>,
    },
    /// An event or a query's row, as JSON.
    Event {
        time: Timestamp,
        is_row: bool,
        json: String,
    },
    /// What a terminal says its vehicle's plate is.
    Plate {
        key: CompactString,
        plate: String,
    },
    /// Deletes what came before of one vehicle, but for the rows of some stages.
    Forget {
        key: CompactString,
        spared: Vec<String>,
    },
}

/// A row of `events` or `results`.
#[derive(Debug, PartialEq)]
pub struct Event {
    pub id: String,
    pub time: Timestamp,
    pub stage: String,
    pub kind: String,
    pub key: Option<String>,
    pub point: Option<Point>,
    /// Its other fields, as a JSON object.
    pub details: String,
}

/// PostgreSQL stores no NUL in text.
pub(crate) fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

impl Event {
    /// `None` for JSON that is no event.
    pub(crate) fn parse(time: Timestamp, json: &str) -> Option<Self> {
        let json: Cow<str> = match json.contains(r"\u0000") {
            true => Vec::from_iter(json.split(r"\\").map(|piece| piece.replace(r"\u0000", r"\ufffd")))
                .join(r"\\")
                .into(),
            false => json.into(),
        };
        let mut fields: Map<String, Value> = serde_json::from_str(&json).ok()?;
        let [id, stage, kind, key, _] =
            ["id", "stage", "type", "key", "time"].map(|name| match fields.remove(name) {
                Some(Value::String(text)) => Some(text),
                _ => None,
            });
        let point = fields.get("lon").and_then(Value::as_f64).zip(fields.get("lat").and_then(Value::as_f64));
        fields.retain(|name, _| point.is_none() || !matches!(name.as_str(), "lon" | "lat"));
        let (point, details) =
            (point.map(|(lon, lat)| Point::new(lon, lat)), Value::Object(fields).to_string());
        Some(Self { id: id?, time, stage: stage?, kind: kind?, key, point, details })
    }

    /// As it was emitted, but for the order of its fields.
    pub fn to_json(&self) -> Value {
        let mut event = Value::Object(serde_json::from_str(&self.details).unwrap_or_default());
        for (name, text) in
            [("id", &self.id), ("type", &self.kind), ("stage", &self.stage), ("time", &self.time.to_string())]
        {
            event[name] = text.as_str().into();
        }
        self.key.as_deref().inspect(|&key| event["key"] = key.into());
        self.point.inspect(|point| (event["lat"], event["lon"]) = (point.lat.into(), point.lon.into()));
        event
    }
}
