use std::sync::Arc;

use compact_str::CompactString;
use ebbway_records::{Fix, Timestamp, Value};
use ebbway_sdo::Key;
use serde::{Serialize, Serializer, ser::SerializeMap};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// Something that happened, or a row of a query's result.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: &'static str,
    pub stage: CompactString,
    /// Empty for one that is of no vehicle, sensor or group.
    pub key: Key,
    pub time: Timestamp,
    /// Where the vehicle was.
    pub at: Option<Fix>,
    /// The field that tells it from others of its kind at the same time, such as its fence.
    pub subject: Option<(&'static str, CompactString)>,
    pub details: Vec<(&'static str, Value)>,
    pub row: Option<ResultRow>,
    /// Tells it from others where nothing that it shows does. Only its id has it.
    pub(crate) salt: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResultRow {
    /// The start of its window.
    pub start: Timestamp,
    /// The event's time is just past its window, and not in it.
    pub ends_window: bool,
    pub names: Arc<[String]>,
    pub values: Vec<Value>,
}

impl Event {
    #[inline]
    pub(crate) fn new(kind: &'static str, stage: &str, key: &str, time: Timestamp) -> Self {
        Self {
            kind,
            stage: stage.into(),
            key: key.into(),
            time,
            at: None,
            subject: None,
            details: Vec::new(),
            row: None,
            salt: 0,
        }
    }

    pub fn about(&mut self, field: &'static str, subject: &str) -> &mut Self {
        self.subject = Some((field, subject.into()));
        self
    }

    pub fn with(&mut self, field: &'static str, value: Value) -> &mut Self {
        self.details.push((field, value));
        self
    }

    pub fn with_text(&mut self, field: &'static str, text: &str) -> &mut Self {
        self.with(field, text.into())
    }

    /// The number is rounded to six decimals, past which a unit's conversion leaves only noise.
    pub fn with_number(&mut self, field: &'static str, number: f64) -> &mut Self {
        let number = Value::real(if number.abs() < 1e9 { (number * 1e6).round() / 1e6 } else { number });
        self.with(field, number.whole().map_or(number, Value::Integer))
    }

    /// Gives it another id than events that have the same key, type, time and subject, and another `number`.
    pub fn numbered(&mut self, number: u64) -> &mut Self {
        self.salt = (self.salt.rotate_left(29) ^ number).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self
    }

    /// Comes from what the event says, so a replay gives the same id.
    pub fn id(&self) -> u128 {
        let mut bytes = SmallVec::<[u8; 128]>::from_slice(&self.time.0.to_le_bytes());
        for part in [
            self.stage.as_str(),
            self.key.as_str(),
            self.kind,
            self.subject.as_ref().map_or("", |(_, subject)| subject),
        ] {
            bytes.extend_from_slice(&(part.len() as u32).to_le_bytes());
            bytes.extend_from_slice(part.as_bytes());
        }
        xxh3_128_with_seed(&bytes, self.salt)
    }

    /// What its JSON has under `name`, for a stage that reads it.
    pub(crate) fn field(&self, name: &str) -> Value {
        let time = |time: Timestamp| time.to_string().as_str().into();
        let value = match name {
            "id" => Some(format!("{:032x}", self.id()).as_str().into()),
            "type" => Some(self.kind.into()),
            "time" => Some(time(self.time)),
            "start" => self.row.as_ref().map(|row| time(row.start)),
            "key" => (!self.key.is_empty()).then(|| Value::Text(self.key.clone())),
            "lat" => self.at.map(|at| Value::Real(at.point.lat)),
            "lon" => self.at.map(|at| Value::Real(at.point.lon)),
            _ => self
                .subject
                .as_ref()
                .filter(|(field, _)| *field == name)
                .map(|(_, text)| Value::Text(text.clone())),
        };
        let detail = || self.details.iter().find(|(field, _)| *field == name).map(|(_, value)| value.clone());
        value.or_else(detail).unwrap_or_default()
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &format_args!("{:032x}", self.id()))?;
        map.serialize_entry("type", self.kind)?;
        map.serialize_entry("stage", &self.stage)?;
        map.serialize_entry("time", &format_args!("{}", self.time))?;
        if !self.key.is_empty() {
            map.serialize_entry("key", &self.key)?;
        }
        if let Some(at) = &self.at {
            map.serialize_entry("lat", &at.point.lat)?;
            map.serialize_entry("lon", &at.point.lon)?;
        }
        if let Some((field, subject)) = &self.subject {
            map.serialize_entry(field, subject)?;
        }
        for (field, value) in &self.details {
            map.serialize_entry(field, &value.plain())?;
        }
        if let Some(row) = &self.row {
            map.serialize_entry("start", &format_args!("{}", row.start))?;
            map.serialize_entry("row", row)?;
        }
        if self.at.is_some_and(|at| at.time_corrected) {
            map.serialize_entry("timeCorrected", &true)?;
        }
        map.end()
    }
}

/// Its columns alone, as an object.
impl Serialize for ResultRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.names.iter().zip(self.values.iter().map(Value::plain)))
    }
}
