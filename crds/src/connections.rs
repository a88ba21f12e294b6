use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::NAME_PATTERN;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connections {
    /// The Kafka cluster of all topics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaConnection>,
    /// The Redis that holds checkpoints and idle state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisConnection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaConnection {
    /// Brokers to start from, each as `host:port`.
    pub brokers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedisConnection {
    /// The server, as `redis://host:port`.
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaTopic {
    /// The topic's name.
    pub topic: String,
}

/// A destination for events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sink {
    /// The sink's name.
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// The stages whose events it takes; all by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// Writes each event to a topic as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaTopic>,
}
