//! The resources as the operator reads them. No spec is typed until it has been checked, so that one which is
//! malformed gets a condition, and cannot stall a watch.

use ebbway_crds::{PolicyStatus, SdoPolicy, StreamTopology, TopologyStatus};
use k8s_openapi::api::core::v1::{Pod, PodStatus};
use kube::{Resource, ResourceExt, api::ObjectMeta, runtime::reflector::ObjectRef};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

use crate::names;

fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = StreamTopology)]
pub struct Topology {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default, deserialize_with = "or_default")]
    pub status: TopologyStatus,
}

impl Topology {
    pub fn policy(&self) -> Option<&str> {
        self.spec["sdoPolicy"].as_str()
    }

    pub fn config_maps(&self) -> impl Iterator<Item = &str> {
        self.spec["fences"].as_array().into_iter().flatten().filter_map(|fences| fences["configMap"].as_str())
    }

    /// Leaves only the names that it refers to, as fences can be large.
    pub fn shrink(&mut self) {
        let fences = Vec::from_iter(self.config_maps().map(|name| serde_json::json!({"configMap": name})));
        self.spec = serde_json::json!({"sdoPolicy": self.policy(), "fences": fences});
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        object.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == self.metadata.uid.as_ref())
    }
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = SdoPolicy)]
pub struct Policy {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default, deserialize_with = "or_default")]
    pub status: PolicyStatus,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
pub struct OurPod {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub status: PodStatus,
}

impl OurPod {
    pub fn label(&self, name: &str) -> &str {
        self.labels().get(name).map_or("", String::as_str)
    }

    pub fn topology_name(&self) -> &str {
        [names::TOPOLOGY, names::GATEWAY_OF, names::API_OF, names::JOB_OF]
            .map(|label| self.label(label))
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or_default()
    }

    pub fn topology(&self) -> ObjectRef<Topology> {
        ObjectRef::new(self.topology_name()).within(&self.namespace().unwrap_or_default())
    }

    pub fn is_a_worker(&self) -> bool {
        [names::WORKERS, names::STAGES].contains(&self.label(names::COMPONENT))
    }

    /// One that outstays its time to stop is on a node that is lost, and Redis fences it out.
    pub fn may_be_working(&self) -> bool {
        !matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"))
            && self
                .metadata
                .deletion_timestamp
                .as_ref()
                .is_none_or(|deadline| deadline.0 > k8s_openapi::jiff::Timestamp::now())
    }

    pub fn is_running(&self) -> bool {
        self.status
            .container_statuses
            .iter()
            .flatten()
            .any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()))
    }

    /// Why it does not run, if that is more than a matter of time.
    pub fn trouble(&self) -> Option<String> {
        let unplaced = self
            .status
            .conditions
            .iter()
            .flatten()
            .find(|it| it.type_ == "PodScheduled" && it.status == "False");
        let Some(container) =
            self.status.container_statuses.iter().flatten().find(|container| !container.ready)
        else {
            return unplaced?.message.clone();
        };
        let states = || [&container.state, &container.last_state].into_iter().flatten();
        let ended = states().find_map(|state| state.terminated.as_ref()).filter(|ended| ended.exit_code != 0);
        // The message is the end of its log.
        let said =
            ended.and_then(|ended| Some(ended.message.as_ref()?.rsplit_once("error: ")?.1.trim().to_owned()));
        let killed = ended.map(|ended| {
            format!(
                "it ended with status {}: {}",
                ended.exit_code,
                ended.reason.as_deref().unwrap_or("Error")
            )
        });
        said.or(killed).or_else(|| states().find_map(|state| state.waiting.as_ref()?.message.clone()))
    }
}
