use compact_str::CompactString;
use ebbway_records::Fix;
use ebbway_sdo::Key;
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

/// Something that happened to a vehicle.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: &'static str,
    pub stage: CompactString,
    pub key: Key,
    /// When and where it happened.
    pub at: Fix,
    /// The field that tells it from others of its kind at the same time, such as its fence.
    pub subject: Option<(&'static str, CompactString)>,
    pub details: SmallVec<[(&'static str, Value); 2]>,
}

impl Event {
    pub fn about(&mut self, field: &'static str, subject: &str) -> &mut Self {
        self.subject = Some((field, subject.into()));
        self
    }

    pub fn with_text(&mut self, field: &'static str, text: &str) -> &mut Self {
        self.details.push((field, text.into()));
        self
    }

    /// The number is rounded to six decimals, past which a unit's conversion leaves only noise.
    pub fn with_number(&mut self, field: &'static str, number: f64) -> &mut Self {
        let number = if number.abs() < 1e9 { (number * 1e6).round() / 1e6 } else { number };
        self.details.push((
            field,
            if number as i64 as f64 == number { (number as i64).into() } else { number.into() },
        ));
        self
    }

    /// Comes from what the event says, so a replay gives the same id.
    pub fn id(&self) -> u128 {
        let mut bytes = SmallVec::<[u8; 128]>::from_slice(&self.at.time.0.to_le_bytes());
        for part in [
            self.stage.as_str(),
            self.key.as_str(),
            self.kind,
            self.subject.as_ref().map_or("", |(_, subject)| subject),
        ] {
            bytes.extend_from_slice(&(part.len() as u32).to_le_bytes());
            bytes.extend_from_slice(part.as_bytes());
        }
        xxh3_128(&bytes)
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &format_args!("{:032x}", self.id()))?;
        map.serialize_entry("type", self.kind)?;
        map.serialize_entry("stage", &self.stage)?;
        map.serialize_entry("time", &format_args!("{}", self.at.time))?;
        map.serialize_entry("key", &self.key)?;
        map.serialize_entry("lat", &self.at.point.lat)?;
        map.serialize_entry("lon", &self.at.point.lon)?;
        if let Some((field, subject)) = &self.subject {
            map.serialize_entry(field, subject)?;
        }
        for (field, value) in &self.details {
            map.serialize_entry(field, value)?;
        }
        if self.at.time_corrected {
            map.serialize_entry("timeCorrected", &true)?;
        }
        map.end()
    }
}
