use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Driver, Interval, NAME_PATTERN};

/// After a stage's name, it stands for the rows that came too late for that stage.
pub const LATE: &str = ".late";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connections {
    /// The Kafka cluster of all topics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaConnection>,
    /// The Redis that holds checkpoints, idle state and the live view.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisConnection>,
    /// What the names of the topology's own topics, groups and keys start with; `ebbway.NAME` by default, or `ebbway.NAMESPACE.NAME` under the operator. Another prefix starts from empty state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KafkaConnection {
    /// Brokers to start from, each as `host:port`.
    #[schemars(length(min = 1))]
    pub brokers: Vec<String>,
    /// Connects with TLS. `{}` trusts the system's authorities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Logs in with a user name and password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sasl: Option<Sasl>,
    /// How long a worker may be unheard of before its partitions go to others.
    #[serde(default = "default_session_timeout")]
    pub session_timeout: Interval,
}

fn default_session_timeout() -> Interval {
    Interval::from_secs(15)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedisConnection {
    /// The server, as `redis://host:port`, or one node of a cluster, as `redis-cluster://host:port`.
    pub url: String,
    /// Connects with TLS. `{}` trusts the system's authorities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The user, if not the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// The user's password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.certificate) == has(self.key)", "message": "set both certificate and key, or neither"}
]))]
pub struct Tls {
    /// The authorities to trust, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretRef>,
    /// The client's certificate, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<SecretRef>,
    /// The client's private key, as PKCS #8 in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sasl {
    /// How the password is proved. PLAIN sends it as it is, so it needs TLS.
    pub mechanism: SaslMechanism,
    /// The user.
    pub username: String,
    /// The user's password.
    pub password: SecretRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SaslMechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
}

/// An entry of a Secret. A worker reads it from the file `NAME/KEY` in its folder of secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The entry's key.
    pub key: String,
}

/// Gives the text of a secret.
pub trait Secrets {
    fn read(&self, secret: &SecretRef) -> std::io::Result<String>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaTopic {
    /// The topic's name.
    pub topic: String,
}

/// A destination for results. It has exactly one of `kafka`, `webhook`, `liveView` and `driver`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.kafka), has(self.webhook), has(self.liveView), has(self.driver)].exists_one(set, set)",
    "message": "set exactly one of kafka, webhook, liveView and driver"
}]))]
pub struct Sink {
    /// The sink's name.
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// The stages whose results it takes; all by default. `STAGE.late` is the rows that came too late for a stage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// Writes each event to a topic as JSON, under its key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaTopic>,
    /// Posts events to a URL, and tries again until it takes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<Webhook>,
    /// Keeps each key's latest state, and each query's latest results, in Redis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_view: Option<LiveView>,
    /// Sends events to their vehicle's terminal, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
}

impl Sink {
    pub fn takes(&self, stage: &str) -> bool {
        self.inputs.is_empty() && !stage.ends_with(LATE) || self.inputs.iter().any(|input| input == stage)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.url) != has(self.urlFrom)", "message": "set either url or urlFrom"}
]))]
pub struct Webhook {
    /// Where to post.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The same, for a URL that is a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_from: Option<SecretRef>,
    /// The value of the Authorization header, such as `Bearer TOKEN`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization: Option<SecretRef>,
    /// Posts arrays of up to this many events. Without it, each event is posted alone, as an object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub batch: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LiveView {}
