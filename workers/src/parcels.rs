//! The history's entries on their way to it.

use anyhow::{Context, Result};
use ebbway_history::{Entry, Parcel};
use ebbway_kafka::Record;
use ebbway_records::Timestamp;
use ebbway_sdo::versioned;
use serde_json::Value;

const FORMAT_VERSION: u8 = 1;
pub const MAX_PLATE_BYTES: usize = 128;

pub fn encode(parcel: &Parcel) -> Result<Vec<u8>> {
    Ok(versioned::encode(FORMAT_VERSION, parcel)?)
}

pub fn decode(record: Record) -> Result<Parcel> {
    versioned::decode(FORMAT_VERSION, record.bytes)
        .with_context(|| format!("cannot read offset {} of the history's outbox", record.offset))
}

pub fn event(kind: &str, time: Timestamp, json: &[u8]) -> Entry {
    Entry::Event { time, is_row: kind == "row", json: String::from_utf8_lossy(json.trim_ascii_end()).into() }
}

/// From a terminal's raw message, if that is its registration.
pub fn plate(message: &[u8]) -> Option<Entry> {
    let message: Value = serde_json::from_slice(message).ok()?;
    let plate = message["registration"]["plate"]
        .as_str()
        .filter(|plate| (1..=MAX_PLATE_BYTES).contains(&plate.len()))?;
    Some(Entry::Plate { key: message["terminal"].as_str()?.into(), plate: plate.into() })
}
