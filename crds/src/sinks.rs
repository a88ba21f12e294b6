use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Driver, Interval, KafkaTopic, NAME_PATTERN, SecretRef, StateStore, StreamTopologySpec};

/// After a stage's name, it stands for the rows that came too late for that stage.
pub const LATE: &str = ".late";

/// A destination for results. It has exactly one of `kafka`, `webhook`, `liveView`, `driver`, `history` and `archive`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.kafka), has(self.webhook), has(self.liveView), has(self.driver), has(self.history), has(self.archive)].exists_one(set, set)",
    "message": "set exactly one of kafka, webhook, liveView, driver, history and archive"
}]))]
pub struct Sink {
    /// The sink's name.
    #[schemars(length(max = 63), pattern(NAME_PATTERN))]
    pub name: String,
    /// The stages whose results it takes; all by default. `STAGE.late` is the rows that came too late for a stage. `history` takes sources too, and `archive` only those.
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
    /// Stores fixes, events and results in PostgreSQL, or for `ebbway run` in SQLite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// Keeps the sources' raw records as Parquet, for `ebbway replay` and for other tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<Archive>,
}

impl Sink {
    /// Each kind of sink, and whether this sink is of that kind.
    pub fn kinds(&self) -> [(&'static str, bool); 6] {
        [
            ("kafka", self.kafka.is_some()),
            ("webhook", self.webhook.is_some()),
            ("liveView", self.live_view.is_some()),
            ("driver", self.driver.is_some()),
            ("history", self.history.is_some()),
            ("archive", self.archive.is_some()),
        ]
    }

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// What is dated earlier than so long ago is deleted, within a day. By default all is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Interval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Archive {
    /// A folder, or `s3://bucket/prefix`.
    pub location: String,
    /// How long a record may wait for its file.
    pub every: Interval,
    /// The URL of an S3 service other than Amazon's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The bucket's region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The key's id. Without it, the usual `AWS_` variables or the machine's role apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_key_id: Option<SecretRef>,
    /// The key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_access_key: Option<SecretRef>,
}

impl Default for Archive {
    fn default() -> Self {
        let (location, endpoint, region, access_key_id, secret_access_key) = Default::default();
        Self { location, every: Interval::from_secs(600), endpoint, region, access_key_id, secret_access_key }
    }
}

impl Archive {
    pub fn is_on_s3(&self) -> bool {
        self.location.starts_with("s3://")
    }
}

impl StreamTopologySpec {
    pub fn history(&self) -> Option<&Sink> {
        self.sinks.iter().find(|sink| sink.history.is_some())
    }

    pub fn needs_postgres(&self) -> bool {
        self.history().is_some()
            || self
                .connections
                .as_ref()
                .is_some_and(|connections| connections.state == Some(StateStore::Postgres))
    }

    pub fn archive(&self) -> Option<(&Sink, &Archive)> {
        self.sinks.iter().find_map(|sink| Some((sink, sink.archive.as_ref()?)))
    }

    /// Adds those that the API reads from, where they are missing.
    pub fn add_sinks_for_the_api(&mut self) {
        if self.history().is_none() {
            self.sinks.push(Sink {
                name: "_history".into(),
                history: Some(History::default()),
                ..Sink::default()
            });
        }
        if self.sinks.iter().all(|sink| sink.live_view.is_none()) {
            self.sinks.push(Sink { name: "_live".into(), live_view: Some(LiveView {}), ..Sink::default() });
        }
    }
}
