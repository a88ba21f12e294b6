use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Interval;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connections {
    /// The Kafka cluster of all topics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaConnection>,
    /// The Redis that holds checkpoints, idle state and the live view.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisConnection>,
    /// The PostgreSQL that holds the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub postgres: Option<PostgresConnection>,
    /// Where checkpoints and idle state are kept, if not in Redis. State does not move from one to the other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<StateStore>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StateStore {
    Redis,
    Postgres,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostgresConnection {
    /// The server and the database, as `postgres://host:5432/database`.
    pub url: String,
    /// Connects with TLS. `{}` trusts the system's authorities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The schema of the tables. By default it is named as the prefix, with `_` for `.` and `-`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// A user who may create a schema in the database.
    pub username: String,
    /// The user's password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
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
