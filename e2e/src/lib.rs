//! What the end-to-end tests and the benchmarks share.

pub mod api;
pub mod brokers;
pub mod kafka;
pub mod link;
pub mod manual;
pub mod measure;
pub mod mosquitto;
pub mod postgres;
pub mod receiver;
pub mod redis;
pub mod s3;
pub mod samples;
pub mod server;
pub mod terminal;
pub mod week;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A path among the tools that `scripts/provide` installs.
pub fn tool(path: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from);
    env::var_os("TOOLS").map_or_else(|| cache.join("ebbway/tools"), PathBuf::from).join(path)
}

/// A file by its path in the target folder.
pub fn built(path: &str) -> Result<PathBuf> {
    let folder = repository("").join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    folder.join(path).canonicalize().with_context(|| format!("{path} has not been built"))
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
