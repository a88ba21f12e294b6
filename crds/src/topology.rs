use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Api, Connections, KafkaTopic, SecretRef, Sink, Source, Stage, Tls, Workers};

pub(crate) const NAME_PATTERN: &str = "^[A-Za-z0-9_][A-Za-z0-9_-]*$";
pub const MAX_PARTITIONS: u16 = 1024;
/// The names of a topology's Kubernetes objects are made from its own, and must fit in 63 characters.
pub const MAX_TOPOLOGY_NAME: usize = 40;

/// Sources of records, the stages that turn them into events, and where the events go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "ebbway.dev",
        version = "v1alpha1",
        kind = "StreamTopology",
        namespaced,
        shortname = "topology",
        category = "ebbway",
        doc = "A stream-processing pipeline for a fleet or a plant.",
        status = "crate::TopologyStatus",
        validation = kube::core::Rule::new(format!(
            "size(self.metadata.name) <= {MAX_TOPOLOGY_NAME} && self.metadata.name.matches('^[a-z][a-z0-9-]*$')"
        ))
        .message("a topology's name starts with a letter, and has up to 40 lower-case letters, digits and -"),
        scale(
            spec_replicas_path = ".spec.parallelism",
            status_replicas_path = ".status.replicas",
            label_selector_path = ".status.selector"
        ),
        printcolumn(name = "Accepted", type_ = "string", json_path = ".status.conditions[?(@.type=='Accepted')].status"),
        printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
        printcolumn(name = "Workers", type_ = "integer", json_path = ".status.readyReplicas"),
        printcolumn(name = "Lag", type_ = "integer", json_path = ".status.traffic.lag"),
        printcolumn(name = "Records/s", type_ = "integer", json_path = ".status.traffic.recordsPerSecond"),
        printcolumn(name = "Window", type_ = "string", json_path = ".status.tuning.window"),
        printcolumn(name = "Hits", type_ = "number", json_path = ".status.tuning.observedHitRate"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StreamTopologySpec {
    /// The workers that read the sources, in a cluster. Leave it out to let an autoscaler choose. It never changes results.
    #[serde(default = "default_parallelism")]
    #[schemars(range(min = 0, max = MAX_PARTITIONS))]
    pub parallelism: u16,
    /// The workers for stages that need another key than their source's, if there are any. By default half of `parallelism`, rounded up.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_PARTITIONS))]
    pub stage_parallelism: Option<u16>,
    /// Partitions that a local run spreads each source's keys over; workers have those of its topic. Stored state is tied to this number.
    #[serde(default = "default_partitions")]
    #[schemars(range(min = 1, max = MAX_PARTITIONS))]
    pub partitions: u16,
    /// Name of the SdoPolicy that says when idle state leaves memory. Without one, expiry is tuned for a 99% hit rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sdo_policy: Option<String>,
    /// Where records come from.
    #[schemars(length(min = 1, max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub sources: Vec<Source>,
    /// What is computed from them.
    #[schemars(length(min = 1, max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub stages: Vec<Stage>,
    /// Fences for the `geofence`, `overspeed` and `route` stages. `--fences` adds to them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub fences: Vec<FenceSource>,
    /// Regions that your maps leave unshifted. Amap and Baidu shift all three; Google shifts none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unshifted_regions: Vec<Region>,
    /// The servers that connectors and sinks use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<Connections>,
    /// Where workers send results. With none, and in `ebbway run`, events go to standard output.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub sinks: Vec<Sink>,
    /// Asks for the API and the console. It implies a `history` and a `liveView` sink. `{}` takes the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<Api>,
    /// Where workers keep rejected records; `PREFIX.rejected` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter: Option<KafkaTopic>,
    /// The workers' pods, in a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Workers>,
    /// What becomes of the stored state and of the topology's own topics when it is deleted. The topics of sources and sinks, the history and the archive always stay.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

impl StreamTopologySpec {
    /// Every entry of a Secret that it refers to, but for those of `mqtt`, which no pod reads.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        let kafka = self.connections.as_ref().and_then(|connections| connections.kafka.as_ref());
        let redis = self.connections.as_ref().and_then(|connections| connections.redis.as_ref());
        let postgres = self.connections.as_ref().and_then(|connections| connections.postgres.as_ref());
        let tls = kafka
            .and_then(|kafka| kafka.tls.as_ref())
            .into_iter()
            .chain(redis.and_then(|redis| redis.tls.as_ref()))
            .chain(postgres.and_then(|postgres| postgres.tls.as_ref()));
        let webhooks = self.sinks.iter().filter_map(|sink| sink.webhook.as_ref());
        tls.flat_map(|Tls { ca, certificate, key }| [ca, certificate, key])
            .chain(webhooks.flat_map(|webhook| [&webhook.url_from, &webhook.authorization]))
            .chain(redis.map(|redis| &redis.password))
            .chain(postgres.map(|postgres| &postgres.password))
            .chain(
                self.archive()
                    .into_iter()
                    .flat_map(|(_, archive)| [&archive.access_key_id, &archive.secret_access_key]),
            )
            .chain(self.api.iter().flat_map(|api| [&api.admin_token, &api.read_token]))
            .flatten()
            .chain(kafka.and_then(|kafka| Some(&kafka.sasl.as_ref()?.password)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

fn default_parallelism() -> u16 {
    1
}

fn default_partitions() -> u16 {
    16
}

/// GeoJSON, written in place or kept in a ConfigMap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.geojson) != has(self.configMap)", "message": "set either geojson or configMap"}
]))]
pub struct FenceSource {
    /// The name of those fences in `geojson` that have none of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A feature collection, a feature or a bare geometry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub geojson: Option<serde_json::Value>,
    /// A ConfigMap in which each entry is a GeoJSON file. `ebbway run` looks for it in the topology's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Region {
    HongKong,
    Macau,
    Taiwan,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Datum {
    #[default]
    Wgs84,
    Gcj02,
    Bd09,
}
