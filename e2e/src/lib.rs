//! What the end-to-end tests and the benchmarks share.

pub mod kafka;
pub mod measure;
pub mod redis;
pub mod server;
pub mod week;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// An event may be repeated, but no id may have two contents.
pub fn distinct(events: impl IntoIterator<Item = Value>) -> Result<BTreeMap<String, Value>> {
    let mut by_id = BTreeMap::new();
    for event in events {
        let first = by_id
            .entry(event["id"].as_str().context("an event has no id")?.to_owned())
            .or_insert_with(|| event.clone());
        ensure!(*first == event, "one id has two contents: {first} and {event}");
    }
    Ok(by_id)
}
