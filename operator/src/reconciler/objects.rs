//! The Kubernetes objects that a valid topology should have.

use ebbway_crds::without_nulls;
use ebbway_local::{managed::LiveLimits, policy};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{
    pod::{self, FILE_KEY, Task},
    validate::{Valid, short_hash},
};
use crate::{
    names::{
        self, COMPONENT, JOB_OF, LIMITS_KEY, MANAGED_BY, OPERATOR, PORT, REVISION, STAGES, TOPOLOGY,
        WANTED_REPLICAS, WORKERS,
    },
    resource::Topology,
    settings::Settings,
};

pub struct Objects<'a> {
    pub name: String,
    pub valid: &'a Valid,
    pub settings: &'a Settings,
    topology: &'a Topology,
}

/// The workers of one Deployment.
pub struct Pool {
    pub component: &'static str,
    pub role: &'static str,
    pub replicas: u16,
}

impl<'a> Objects<'a> {
    pub fn new(topology: &'a Topology, valid: &'a Valid, settings: &'a Settings) -> Self {
        Self { name: topology.name_any(), valid, settings, topology }
    }

    pub(super) fn object(&self, (api_version, kind): (&str, &str), name: String, mut body: Value) -> Value {
        (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
        let metadata = &mut body["metadata"];
        (metadata["name"], metadata["ownerReferences"]) =
            (name.into(), json!([self.topology.controller_owner_ref(&())]));
        (metadata["labels"][MANAGED_BY], metadata["labels"][TOPOLOGY]) =
            (OPERATOR.into(), self.name.as_str().into());
        without_nulls(body)
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}", self.name, self.valid.revision)
    }

    pub fn fences_name(&self, index: usize) -> String {
        format!("{}-fences-{index}", self.file_name())
    }

    /// The fences are copied, so that a worker which starts late has those that the others have.
    pub fn config_maps(&self) -> impl Iterator<Item = Value> {
        let fences = self
            .valid
            .config_maps
            .values()
            .enumerate()
            .map(|(index, entries)| (self.fences_name(index), json!(entries)));
        [(self.file_name(), json!({FILE_KEY: self.valid.file}))].into_iter().chain(fences).map(|(name, data)| {
            let body = json!({"metadata": {"labels": {REVISION: self.valid.revision}}, "immutable": true, "data": data});
            self.object(("v1", "ConfigMap"), name, body)
        })
    }

    /// As it is until the autotuner takes it over.
    pub fn limits(&self) -> Value {
        let limits = LiveLimits::new(&self.valid.policy, policy::starting_expiry_us(&self.valid.policy));
        self.object(
            ("v1", "ConfigMap"),
            names::limits(&self.name),
            json!({"data": {LIMITS_KEY: json!(limits).to_string()}}),
        )
    }

    pub fn pools(&self) -> Vec<Pool> {
        let (spec, has_stages) = (&self.valid.spec, self.valid.has_stage_workers);
        let for_stages =
            spec.stage_parallelism.filter(|_| spec.parallelism > 0).unwrap_or(spec.parallelism.div_ceil(2));
        let workers = Pool {
            component: WORKERS,
            role: if has_stages { "sources" } else { "all" },
            replicas: spec.parallelism,
        };
        [workers]
            .into_iter()
            .chain(has_stages.then_some(Pool { component: STAGES, role: "stages", replicas: for_stages }))
            .collect()
    }

    pub fn pool_name(&self, pool: &Pool) -> String {
        format!("{}-{}", self.name, pool.component)
    }

    pub(super) fn selector(&self, component: &str) -> Value {
        json!({names::owner_label(component): self.name, COMPONENT: component})
    }

    fn template(&self, component: &str, task: &Task) -> Value {
        let mut labels = match task {
            Task::Work { .. } => self.selector(component),
            _ => json!({JOB_OF: self.name, COMPONENT: component}),
        };
        (labels[MANAGED_BY], labels[REVISION]) = (OPERATOR.into(), self.valid.revision.as_str().into());
        json!({"metadata": {"labels": labels}, "spec": pod::spec(self, task)})
    }

    pub fn deployment(&self, pool: &Pool, is_held: bool) -> Value {
        // A worker that may not share a node can find none until its predecessor has gone.
        let affinity = self.valid.spec.workers.as_ref().and_then(|workers| workers.affinity.as_ref());
        let must_make_room = affinity.is_some_and(|it| {
            it["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].is_array()
        });
        let body = json!({
            "metadata": {"annotations": {WANTED_REPLICAS: pool.replicas.to_string()}},
            "spec": {
                "replicas": if is_held { 0 } else { pool.replicas },
                "revisionHistoryLimit": 0,
                "selector": {"matchLabels": self.selector(pool.component)},
                "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": u8::from(must_make_room)}},
                "template": self.template(pool.component, &Task::Work { role: pool.role }),
            },
        });
        self.object(("apps/v1", "Deployment"), self.pool_name(pool), body)
    }

    pub fn disruption_budget(&self, pool: &Pool) -> Value {
        let spec = json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": self.selector(pool.component)}});
        self.object(("policy/v1", "PodDisruptionBudget"), self.pool_name(pool), json!({"spec": spec}))
    }

    /// For Prometheus to find the pods by.
    pub fn service(&self, pool: &Pool) -> Value {
        let spec = json!({
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": self.selector(pool.component),
            "ports": [{"name": "http", "port": PORT, "protocol": "TCP"}],
        });
        self.object(("v1", "Service"), self.pool_name(pool), json!({"spec": spec}))
    }

    /// It is tried again until it succeeds. A job cannot be changed, so its name follows its pod.
    pub fn job(&self, component: &str, task: &Task) -> Value {
        let template = self.template(component, task);
        let name = format!("{}-{component}-{}", self.name, short_hash(&template));
        self.object(
            ("batch/v1", "Job"),
            name,
            json!({"spec": {"backoffLimit": i32::MAX, "template": template}}),
        )
    }
}
