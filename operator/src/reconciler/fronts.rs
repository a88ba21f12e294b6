//! The gateway and the API, which face the outside. They compute nothing, so old and new pods may run side by side.

use ebbway_crds::ServiceType;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service, policy::v1::PodDisruptionBudget};
use serde_json::{Value, json};

use super::{
    objects::{Objects, Pool},
    pod::{self, API_PORT, TERMINALS_PORT, Task},
    site::{Failure, Site, name_of},
};
use crate::names::{API, GATEWAY, GATEWAY_FILE, MANAGED_BY, OPERATOR, WANTED_REPLICAS};

struct Front<'a> {
    pool: Pool,
    task: Task<'a>,
    annotations: Value,
    /// The end of its Service's name.
    door: &'static str,
    service_type: ServiceType,
    ports: Vec<Value>,
}

fn gateway<'a>(objects: &Objects<'a>) -> Option<Front<'a>> {
    let (_, _, terminals) = objects.valid.spec.terminals()?;
    let spec = terminals.gateway.clone().unwrap_or_default();
    let port = |protocol: &str| json!({"name": protocol.to_lowercase(), "port": terminals.port, "targetPort": TERMINALS_PORT, "protocol": protocol});
    Some(Front {
        pool: Pool { component: GATEWAY, role: "", replicas: spec.replicas },
        task: Task::Gateway(terminals),
        annotations: json!({GATEWAY_FILE: objects.valid.gateway_file}),
        door: "terminals",
        service_type: spec.service_type,
        ports: ["TCP"].into_iter().chain(terminals.udp.then_some("UDP")).map(port).collect(),
    })
}

fn api<'a>(objects: &Objects<'a>) -> Option<Front<'a>> {
    let spec = objects.valid.spec.api.as_ref()?;
    Some(Front {
        pool: Pool { component: API, role: "", replicas: spec.replicas },
        task: Task::Api(spec),
        annotations: Value::Null,
        door: "console",
        service_type: spec.service_type,
        ports: vec![json!({"name": "console", "port": API_PORT, "protocol": "TCP"})],
    })
}

impl Front<'_> {
    fn deployment(&self, objects: &Objects) -> Value {
        let Pool { component, replicas, .. } = self.pool;
        let mut labels = objects.selector(component);
        labels[MANAGED_BY] = OPERATOR.into();
        let body = json!({
            "metadata": {"annotations": {WANTED_REPLICAS: replicas.to_string()}},
            "spec": {
                "replicas": replicas,
                "revisionHistoryLimit": 0,
                "selector": {"matchLabels": objects.selector(component)},
                "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
                "template": {"metadata": {"labels": labels, "annotations": self.annotations}, "spec": pod::spec(objects, &self.task)},
            },
        });
        objects.object(("apps/v1", "Deployment"), objects.pool_name(&self.pool), body)
    }

    fn service(&self, objects: &Objects) -> Value {
        let spec = json!({"type": self.service_type, "selector": objects.selector(self.pool.component), "ports": self.ports});
        objects.object(("v1", "Service"), format!("{}-{}", objects.name, self.door), json!({"spec": spec}))
    }
}

/// Returns the names of their objects.
pub async fn apply(site: &mut Site<'_>, objects: &Objects<'_>) -> Result<Vec<String>, Failure> {
    let (mut deployments, mut names) = (Vec::new(), Vec::new());
    for front in [gateway(objects), api(objects)].into_iter().flatten() {
        let door = front.service(objects);
        site.apply::<Service>(&door).await?;
        site.apply::<Service>(&objects.service(&front.pool)).await?;
        site.apply::<PodDisruptionBudget>(&objects.disruption_budget(&front.pool)).await?;
        deployments.push(site.apply::<Deployment>(&front.deployment(objects)).await?);
        names.extend([objects.pool_name(&front.pool), name_of(&door).into()]);
    }
    site.fronts = deployments;
    Ok(names)
}
