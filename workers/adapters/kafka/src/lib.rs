//! Kafka, as Ebbway uses it. No other crate knows which client is used.
//!
//! Membership of the group and fetching are apart. The [`Group`] only says who owns what; the
//! [`Fetcher`] reads any partition from any offset, since offsets are kept with the state and not in Kafka.

mod cluster;
mod drain;
mod fetcher;
mod group;
mod publisher;

use std::{
    io,
    sync::Mutex,
    time::{Duration, Instant},
};

pub use cluster::{Cluster, TopicSettings};
use ebbway_crds::{KafkaConnection, SaslMechanism, Secrets};
pub use fetcher::{Chunk, Fetcher, Record, Subscription};
pub use group::{Change, Group};
pub use publisher::{Outgoing, Publisher};
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode},
};

const FAILURE_LOG_PERIOD: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(#[from] io::Error),
    #[error("the settings for Kafka are wrong: {0}")]
    Settings(String),
    #[error("cannot use Kafka: {0}")]
    Kafka(KafkaError),
    #[error("topic {0}: {1}")]
    Topic(String, RDKafkaErrorCode),
    #[error("the reading of {0} was cut off")]
    Interrupted(Place),
    #[error("the group {0} still has workers in it")]
    InUse(String),
}

impl From<KafkaError> for Error {
    fn from(error: KafkaError) -> Self {
        match error {
            // The client's own message repeats the value, which may be a secret.
            KafkaError::ClientConfig(_, _, setting, _) => Self::Settings(setting),
            KafkaError::ClientCreation(reason) => Self::Settings(reason),
            other => Self::Kafka(other),
        }
    }
}

impl Error {
    /// Whether only a change of settings can mend it.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Secret(_) | Self::Settings(_) => true,
            Self::Kafka(error) => error.rdkafka_error_code().is_some_and(is_lasting),
            Self::Topic(_, code) => is_lasting(*code),
            Self::Interrupted(_) | Self::InUse(_) => false,
        }
    }
}

fn is_lasting(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        code,
        Fatal
            | InvalidTopic
            | InvalidSessionTimeout
            | MessageSizeTooLarge
            | TopicAuthorizationFailed
            | GroupAuthorizationFailed
    )
}

/// Every client says so whenever a connection drops, and the log has the reason already.
fn is_connection_noise(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(RDKafkaErrorCode::BrokerTransportFailure | RDKafkaErrorCode::AllBrokersDown)
    )
}

/// One partition of one topic.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub topic: String,
    pub partition: u16,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.topic, self.partition)
    }
}

/// How to reach the brokers. It holds secrets, so it cannot be printed.
#[derive(Clone)]
pub struct Settings {
    client: ClientConfig,
    session_timeout: Duration,
}

impl Settings {
    pub fn new(spec: &KafkaConnection, secrets: &dyn Secrets) -> Result<Self, Error> {
        // Started by the client, OpenSSL would free itself at exit, under the client's threads.
        openssl_sys::init();
        let mut client = ClientConfig::new();
        let protocol = match (&spec.sasl, &spec.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        client
            .set("bootstrap.servers", spec.brokers.join(","))
            .set("security.protocol", protocol)
            .set("client.id", "ebbway");
        client
            .set("socket.nagle.disable", "true")
            .set("reconnect.backoff.max.ms", "2000")
            .set("enable.metrics.push", "false");
        client.set("allow.auto.create.topics", "false").set_log_level(RDKafkaLogLevel::Warning);
        if let Some(tls) = &spec.tls {
            for (setting, secret) in [
                ("ssl.ca.pem", &tls.ca),
                ("ssl.certificate.pem", &tls.certificate),
                ("ssl.key.pem", &tls.key),
            ] {
                if let Some(secret) = secret {
                    client.set(setting, secrets.read(secret)?);
                }
            }
        }
        if let Some(sasl) = &spec.sasl {
            let mechanism = match sasl.mechanism {
                SaslMechanism::Plain => "PLAIN",
                SaslMechanism::ScramSha256 => "SCRAM-SHA-256",
                SaslMechanism::ScramSha512 => "SCRAM-SHA-512",
            };
            client
                .set("sasl.mechanism", mechanism)
                .set("sasl.username", &sasl.username)
                .set("sasl.password", secrets.read(&sasl.password)?);
        }
        Ok(Self { client, session_timeout: spec.session_timeout.0 })
    }

    fn with(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut client = self.client.clone();
        client.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
        client
    }

    fn consumer(&self, group: &str, settings: &[(&str, &str)]) -> ClientConfig {
        let manual = [
            ("group.id", group),
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
        ];
        self.with(&[&manual, settings].concat())
    }
}

/// Passes the client's complaints on to the log.
#[derive(Clone)]
struct Logged;

impl ClientContext for Logged {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        // While a broker is down, every client fails to connect many times a second.
        static FAILURE_LOGGED_AT: Mutex<Option<Instant>> = Mutex::new(None);
        let is_news = facility != "FAIL"
            || FAILURE_LOGGED_AT.lock().is_ok_and(|mut at| {
                at.take_if(|at| at.elapsed() > FAILURE_LOG_PERIOD);
                at.is_none() && at.replace(Instant::now()).is_none()
            });
        if is_news && !matches!(facility, "CONFWARN" | "COMMITFAIL") {
            tracing::warn!("Kafka: {message}");
        }
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("Kafka: {reason}");
    }
}

impl ConsumerContext for Logged {}

/// Runs a call of the client that blocks.
async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(call).await.unwrap_or(Err(Error::Kafka(KafkaError::Canceled)))
}
