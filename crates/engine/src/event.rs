use std::{fmt::Write, sync::Arc};

use compact_str::CompactString;
use ebbway_records::{Fix, Timestamp, Value};
use ebbway_sdo::Key;
use serde::{Serialize, Serializer};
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
        let parts = [
            self.stage.as_str(),
            self.key.as_str(),
            self.kind,
            self.subject.as_ref().map_or("", |(_, subject)| subject),
        ];
        let mut bytes = SmallVec::<u8, 128>::from_iter(std::iter::repeat_n(
            0,
            8 + parts.iter().map(|part| 4 + part.len()).sum::<usize>(),
        ));
        bytes[..8].copy_from_slice(&self.time.0.to_le_bytes());
        parts.iter().fold(&mut bytes[8..], |rest, part| {
            rest[..4].copy_from_slice(&(part.len() as u32).to_le_bytes());
            rest[4..][..part.len()].copy_from_slice(part.as_bytes());
            &mut rest[4 + part.len()..]
        });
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

/// Writes events as JSON.
#[derive(Default)]
pub struct EventWriter {
    /// The last `time` and `start`, spelled out, as a window's results share them.
    times: [(Option<Timestamp>, String); 2],
    /// The last columns, each with its name as JSON.
    names: (Arc<[String]>, Vec<Vec<u8>>),
}

fn json(out: &mut Vec<u8>, before: &str, value: &(impl Serialize + ?Sized)) {
    out.extend_from_slice(before.as_bytes());
    serde_json::to_writer(out, value).expect("a vector takes any number of bytes");
}

impl EventWriter {
    /// Appends one object.
    pub fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"id":""#);
        out.extend(
            event
                .id()
                .to_be_bytes()
                .map(|byte| [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]))
                .as_flattened(),
        );
        json(out, r#"","type":"#, event.kind);
        json(out, r#","stage":"#, &event.stage);
        self.time(out, r#","time":""#, 0, event.time);
        if !event.key.is_empty() {
            json(out, r#","key":"#, &event.key);
        }
        if let Some(at) = &event.at {
            json(out, r#","lat":"#, &at.point.lat);
            json(out, r#","lon":"#, &at.point.lon);
        }
        if let Some((field, subject)) = &event.subject {
            json(out, ",", field);
            json(out, ":", subject);
        }
        for (field, value) in &event.details {
            json(out, ",", field);
            json(out, ":", &value.plain());
        }
        if let Some(row) = &event.row {
            self.time(out, r#","start":""#, 1, row.start);
            self.row(out, row);
        }
        if event.at.is_some_and(|at| at.time_corrected) {
            json(out, r#","timeCorrected":"#, &true);
        }
        out.push(b'}');
    }

    /// Appends `,"row":` and the columns as an object.
    fn row(&mut self, out: &mut Vec<u8>, row: &ResultRow) {
        if !Arc::ptr_eq(&self.names.0, &row.names) {
            let spell = |(index, name)| {
                let mut spelled = Vec::new();
                json(&mut spelled, if index > 0 { "," } else { "" }, name);
                spelled
            };
            self.names = (row.names.clone(), row.names.iter().enumerate().map(spell).collect());
        }
        out.extend_from_slice(br#","row":{"#);
        for (name, value) in self.names.1.iter().zip(&row.values) {
            out.extend_from_slice(name);
            json(out, ":", &value.plain());
        }
        out.push(b'}');
    }

    fn time(&mut self, out: &mut Vec<u8>, before: &str, slot: usize, time: Timestamp) {
        let (last, spelled) = &mut self.times[slot];
        if last.replace(time) != Some(time) {
            spelled.clear();
            _ = write!(spelled, "{time}\"");
        }
        out.extend_from_slice(before.as_bytes());
        out.extend_from_slice(spelled.as_bytes());
    }
}

/// Its columns alone, as an object.
impl Serialize for ResultRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.names.iter().zip(self.values.iter().map(Value::plain)))
    }
}
