//! The `driver` sinks, which turn events into texts for terminals.

use ebbway_crds::{Driver, Sink, StreamTopologySpec, template_pieces};
use serde_json::Value;

use super::{Notice, Order};

pub struct Texts(Vec<(Sink, Driver)>);

impl Texts {
    pub fn of(topology: &StreamTopologySpec) -> Option<Self> {
        let sinks = Vec::from_iter(
            topology.sinks.iter().filter_map(|sink| Some((sink.clone(), sink.driver.clone()?))),
        );
        (!sinks.is_empty()).then_some(Self(sinks))
    }

    /// An event whose key is no terminal's number gives none, and nor does one that is too old.
    pub fn notices(&self, kind: &str, json: &[u8]) -> Vec<Notice> {
        let notice = |(sink, driver): &(Sink, Driver)| {
            let (template, now_s) = (driver.texts.get(kind)?, jiff::Timestamp::now().as_second());
            let event = serde_json::from_slice::<Value>(json)
                .ok()
                .filter(|event| event["stage"].as_str().is_some_and(|stage| sink.takes(stage)))?;
            let time = event["time"].as_str()?.parse::<jiff::Timestamp>().ok()?;
            let expires = Some(time.as_second().min(now_s) + driver.max_age.0.as_secs() as i64)
                .filter(|&expires| expires >= now_s)?;
            let id = xxhash_rust::xxh3::xxh3_64(format!("{} {}", sink.name, event["id"]).as_bytes());
            Some(Notice::Order(Order {
                terminal: event["key"].as_str()?.parse().ok()?,
                id,
                expires,
                text: Some(fill(template, &event)),
                speak: driver.speak,
            }))
        };
        self.0.iter().filter_map(notice).collect()
    }
}

fn fill(template: &str, event: &Value) -> String {
    let value = |field| match event["row"].get(field).unwrap_or(&event[field]) {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    template_pieces(template)
        .map(|(plain, field)| plain.to_owned() + &field.map(value).unwrap_or_default())
        .collect()
}
