//! What the operator says of the resources.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ByteSize, Interval};

/// What the operator has seen and done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyStatus {
    /// The latest generation of the spec that has been looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Accepted`, `Ready` and `TargetMet`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The workers that read the sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Those of them that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// Selects their pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// What the workers were last given to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed: Option<Deployed>,
    /// As the workers report it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    /// The expiry window and its effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deployed {
    /// The generation of the spec.
    pub generation: i64,
    /// A hash of the file, the fences and the image that the workers run.
    pub revision: String,
    /// What the names of its own topics, groups and keys start with.
    pub prefix: String,
    /// The Kafka brokers that it starts from.
    pub brokers: Vec<String>,
    /// The URL of its Redis.
    pub redis: String,
    /// The URL of its PostgreSQL, and its schema if it names one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub postgres: Option<String>,
    /// The name of its SdoPolicy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sdo_policy: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    /// Messages in the sources' topics that have not been read.
    pub lag: i64,
    /// Records read in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records_per_second: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tuning {
    /// How long a key may be idle and stay in memory.
    pub window: Interval,
    /// The shortest window that any worker uses. It follows `window` within about a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_window: Option<Interval>,
    /// The target, or the hit rate that the target delay needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_hit_rate: Option<f64>,
    /// The share of the recent gaps between a key's records that the window covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_hit_rate: Option<f64>,
    /// The share of the recent records that found their state in memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_hit_rate: Option<f64>,
    /// The mean time that a record spends in its partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Interval>,
    /// That time for a hit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hit_delay: Option<Interval>,
    /// That time for a miss, with the wait that it causes the rest of its batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub miss_delay: Option<Interval>,
    /// Keys in memory, in all workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resident_keys: Option<i64>,
    /// The size of their state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resident_memory: Option<ByteSize>,
}

/// What the autotuner has seen and chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The latest generation of the spec that has been looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Accepted`, and `TargetMet` for the topology that is worst off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Each topology that uses the policy has a window of its own. The one that is worst off comes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topologies: Vec<TunedTopology>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TunedTopology {
    /// The topology's name.
    pub name: String,
    #[serde(flatten)]
    pub tuning: Tuning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What it is about.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether that holds.
    pub status: Truth,
    /// Why, in one word.
    pub reason: String,
    /// Why, in full.
    pub message: String,
    /// The generation of the spec that it speaks of.
    pub observed_generation: i64,
    /// When `status` last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    False,
    Unknown,
    True,
}
