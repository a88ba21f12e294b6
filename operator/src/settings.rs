//! What the cluster's administrator decides, through the chart's values.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use ebbway_crds::{Interval, KafkaConnection, PostgresConnection, RedisConnection, Resources};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// The one namespace to watch, if not all.
    pub namespace: Option<String>,
    pub tuning_period: Interval,
    pub image: String,
    /// The other images that a topology may ask for, by name.
    #[serde(default)]
    pub images: BTreeMap<String, String>,
    pub image_pull_policy: Option<String>,
    pub image_pull_secrets: Option<Value>,
    pub env: Option<Value>,
    pub resources: Option<Resources>,
    pub kafka: Option<KafkaConnection>,
    pub redis: Option<RedisConnection>,
    pub postgres: Option<PostgresConnection>,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        parse().with_context(|| format!("cannot read {}", path.display()))
    }
}
