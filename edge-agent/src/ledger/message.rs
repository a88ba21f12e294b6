//! An event as Kafka gets it: one flat object, so that a query on the cluster names its columns as they are.

use ebbway_engine::Event;
use ebbway_records::ENDS_WINDOW;
use serde::{Serializer, ser::SerializeMap};

use crate::inputs::Identity;

/// A column of one of these names gets `row_` before it.
const ENVELOPE: [&str; 9] =
    ["uplink", "seq", "gateway", "type", "stage", "time", "key", "start", ENDS_WINDOW];

/// Returns the message's key too.
pub fn write<'a>(
    event: &'a Event,
    identity: &'a Identity,
    number: u64,
) -> serde_json::Result<(&'a str, Vec<u8>)> {
    let (name, id) = (&identity.name, identity.uplink());
    let (key, mut json) =
        (if event.key.is_empty() { name.as_str() } else { &event.key }, Vec::with_capacity(512));
    let mut serializer = serde_json::Serializer::new(&mut json);
    let mut object = serializer.serialize_map(None)?;
    object.serialize_entry("uplink", &format_args!("{id:016x}"))?;
    object.serialize_entry("seq", &number)?;
    object.serialize_entry("gateway", name)?;
    object.serialize_entry("type", event.kind)?;
    object.serialize_entry("stage", &event.stage)?;
    object.serialize_entry("time", &format_args!("{}", event.time))?;
    object.serialize_entry("key", key)?;
    if let Some(at) = event.at.as_ref().filter(|_| event.row.is_none()) {
        object.serialize_entry("lat", &at.point.lat)?;
        object.serialize_entry("lon", &at.point.lon)?;
    }
    event.subject.iter().try_for_each(|(field, subject)| object.serialize_entry(field, subject))?;
    event.details.iter().try_for_each(|(field, value)| object.serialize_entry(field, &value.plain()))?;
    if let Some(row) = &event.row {
        object.serialize_entry("start", &format_args!("{}", row.start))?;
        if row.ends_window {
            object.serialize_entry(ENDS_WINDOW, &true)?;
        }
        for (column, value) in row.names.iter().zip(&row.values) {
            let is_taken = ENVELOPE
                .iter()
                .chain(event.details.iter().map(|(field, _)| field))
                .any(|field| field.eq_ignore_ascii_case(column));
            object.serialize_entry(
                &format_args!("{}{column}", if is_taken { "row_" } else { "" }),
                &value.plain(),
            )?;
        }
    }
    object.end()?;
    Ok((key, json))
}
