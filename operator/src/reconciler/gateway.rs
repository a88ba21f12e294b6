//! The gateway of a source that has terminals. It computes nothing, so old and new pods may run side by side.

use ebbway_crds::Terminals;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service, policy::v1::PodDisruptionBudget};
use serde_json::{Value, json};

use super::{
    objects::{Objects, Pool},
    pod::{self, TERMINALS_PORT, Task},
    site::{Failure, Site, name_of},
};
use crate::names::{GATEWAY, GATEWAY_FILE, MANAGED_BY, OPERATOR, WANTED_REPLICAS};

fn deployment(objects: &Objects, pool: &Pool, terminals: &Terminals) -> Value {
    let mut labels = objects.selector(GATEWAY);
    labels[MANAGED_BY] = OPERATOR.into();
    let template = json!({
        "metadata": {"labels": labels, "annotations": {GATEWAY_FILE: objects.valid.gateway_file}},
        "spec": pod::spec(objects, &Task::Gateway(terminals)),
    });
    let body = json!({
        "metadata": {"annotations": {WANTED_REPLICAS: pool.replicas.to_string()}},
        "spec": {
            "replicas": pool.replicas,
            "revisionHistoryLimit": 0,
            "selector": {"matchLabels": objects.selector(GATEWAY)},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": template,
        },
    });
    objects.object(("apps/v1", "Deployment"), objects.pool_name(pool), body)
}

fn service(objects: &Objects, terminals: &Terminals) -> Value {
    let port = |protocol: &str| json!({"name": protocol.to_lowercase(), "port": terminals.port, "targetPort": TERMINALS_PORT, "protocol": protocol});
    let spec = json!({
        "type": terminals.gateway.clone().unwrap_or_default().service_type,
        "selector": objects.selector(GATEWAY),
        "ports": Vec::from_iter(["TCP"].into_iter().chain(terminals.udp.then_some("UDP")).map(port)),
    });
    objects.object(("v1", "Service"), format!("{}-terminals", objects.name), json!({"spec": spec}))
}

/// Returns the names of its objects.
pub async fn apply(site: &mut Site<'_>, objects: &Objects<'_>) -> Result<Vec<String>, Failure> {
    let Some((_, _, terminals)) = objects.valid.spec.terminals() else {
        site.gateway = None;
        return Ok(Vec::new());
    };
    let pool = Pool {
        component: GATEWAY,
        role: "",
        replicas: terminals.gateway.clone().unwrap_or_default().replicas,
    };
    let door = service(objects, terminals);
    site.apply::<Service>(&door).await?;
    site.apply::<Service>(&objects.service(&pool)).await?;
    site.apply::<PodDisruptionBudget>(&objects.disruption_budget(&pool)).await?;
    site.gateway = Some(site.apply::<Deployment>(&deployment(objects, &pool, terminals)).await?);
    Ok(vec![objects.pool_name(&pool), name_of(&door).into()])
}
