#![allow(clippy::duplicated_attributes, reason = "it takes two columns of one type for a repeat")]

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ByteSize, Interval};

/// When the state of an idle key leaves memory. Only `retention` can change results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "ebbway.dev",
        version = "v1alpha1",
        kind = "SdoPolicy",
        namespaced,
        category = "ebbway",
        doc = "A rule for moving idle state out of memory.",
        status = "crate::PolicyStatus",
        printcolumn(
            name = "Met",
            type_ = "string",
            json_path = ".status.conditions[?(@.type=='TargetMet')].status"
        ),
        printcolumn(name = "Window", type_ = "string", json_path = ".status.topologies[0].window"),
        printcolumn(
            name = "Predicted",
            type_ = "number",
            json_path = ".status.topologies[0].predictedHitRate"
        ),
        printcolumn(
            name = "Observed",
            type_ = "number",
            json_path = ".status.topologies[0].observedHitRate"
        ),
        printcolumn(name = "Delay", type_ = "string", json_path = ".status.topologies[0].delay"),
        printcolumn(name = "Resident", type_ = "string", json_path = ".status.topologies[0].residentMemory"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SdoPolicySpec {
    /// How long a key may be idle and stay in memory; with `autotune`, the window to start from. With neither, it is tuned for a 99% hit rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Interval>,
    /// The most keys in memory per process.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_objects: Option<u32>,
    /// The most bytes of state in memory per process, as `256Mi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<ByteSize>,
    /// Removes a key, with all its state, once it has been silent for this long. Never by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Interval>,
    /// Computes the expiry from the gaps between each key's records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autotune: Option<Autotune>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.targetHitRate) && has(self.targetDelay))", "message": "set targetHitRate or targetDelay, not both"}
]))]
pub struct Autotune {
    /// The share of records that should find their state in memory; 0.99 if there is no target.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1))]
    pub target_hit_rate: Option<f64>,
    /// The mean time that a record may spend in its partition, in a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_delay: Option<Interval>,
    /// The shortest expiry to choose.
    pub min_expiry: Interval,
    /// The longest expiry to choose.
    pub max_expiry: Interval,
}

impl Default for Autotune {
    fn default() -> Self {
        Self {
            target_hit_rate: None,
            target_delay: None,
            min_expiry: Interval::from_secs(1),
            max_expiry: Interval::from_secs(24 * 3600),
        }
    }
}
