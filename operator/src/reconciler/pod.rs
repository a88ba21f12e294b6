//! The pod of a worker, a gateway, an API or a job. It meets the restricted Pod Security Standard, and cannot ask Kubernetes.

use std::collections::{BTreeMap, BTreeSet};

use ebbway_crds::{Api, Terminals};
use serde_json::{Value, json};

use super::objects::Objects;
use crate::names::{self, LIMITS_KEY, PORT};

const FOLDER: &str = "/etc/ebbway";
pub const FILE_KEY: &str = "topology.yaml";
/// Where `ebbway` looks for them by default.
const SECRETS_FOLDER: &str = "/var/run/secrets/ebbway";

/// Whatever that of the Service is, as a pod may not take a low one.
pub const TERMINALS_PORT: u16 = 6808;
pub const API_PORT: u16 = 8080;

pub enum Task<'a> {
    Work { role: &'a str },
    Gateway(&'a Terminals),
    Api(&'a Api),
    Trial,
    Purge,
}

fn arguments(task: &Task, skips_expired: bool) -> Vec<String> {
    let file = format!("{FOLDER}/{FILE_KEY}");
    let worker = format!(
        "worker {file} --config-maps {FOLDER}/fences --create-topics{}",
        if skips_expired { " --skip-expired" } else { "" }
    );
    let line = match task {
        Task::Work { role } => {
            format!("{worker} --role {role} --limits /var/run/ebbway/{LIMITS_KEY} --listen 0.0.0.0:{PORT}")
        }
        Task::Gateway(_) => {
            format!("gateway {file} --terminals 0.0.0.0:{TERMINALS_PORT} --listen 0.0.0.0:{PORT}")
        }
        Task::Api(_) => format!(
            "api {file} --config-maps {FOLDER}/fences --api 0.0.0.0:{API_PORT} --listen 0.0.0.0:{PORT}"
        ),
        Task::Trial => format!("{worker} --trial"),
        Task::Purge => format!("purge {file} --yes"),
    };
    line.split(' ').map(String::from).collect()
}

/// Each with the folder that it is mounted at.
fn volumes(objects: &Objects, task: &Task) -> Vec<(String, Value)> {
    let mut files = vec![json!({"configMap": {"name": objects.file_name()}})];
    files.extend(objects.valid.config_maps.iter().enumerate().map(|(index, (name, entries))| {
        let items = Vec::from_iter(
            entries.keys().map(|key| json!({"key": key, "path": format!("fences/{name}/{key}")})),
        );
        json!({"configMap": {"name": objects.fences_name(index), "items": items}})
    }));
    let mut spec = objects.valid.spec.clone();
    if let Task::Gateway(_) = task {
        let annotation = json!({"fieldPath": format!("metadata.annotations['{}']", names::GATEWAY_FILE)});
        files = vec![json!({"downwardAPI": {"items": [{"path": FILE_KEY, "fieldRef": annotation}]}})];
        // It faces the network, so it gets no secret but Kafka's.
        spec.sinks.clear();
        spec.connections
            .iter_mut()
            .for_each(|connections| (connections.redis, connections.postgres) = (None, None));
    }
    match task {
        Task::Api(_) => spec.sinks.clear(),
        _ => spec.api = None,
    }
    let mut keys = BTreeMap::<&str, BTreeSet<&str>>::new();
    spec.secrets().for_each(|secret| _ = keys.entry(&secret.name).or_default().insert(&secret.key));
    // They are optional so that the worker starts, and says which is missing.
    let secrets = Vec::from_iter(keys.iter().map(|(name, keys)| {
        let items =
            Vec::from_iter(keys.iter().map(|key| json!({"key": key, "path": format!("{name}/{key}")})));
        json!({"secret": {"name": name, "items": items, "optional": true}})
    }));
    let mut volumes = vec![
        (FOLDER.into(), json!({"name": "topology", "projected": {"sources": files}})),
        ("/tmp".into(), json!({"name": "scratch", "emptyDir": {}})),
    ];
    volumes.extend(
        (!secrets.is_empty())
            .then(|| (SECRETS_FOLDER.into(), json!({"name": "secrets", "projected": {"sources": secrets}}))),
    );
    if let Task::Work { .. } = task {
        volumes.push((
            "/var/run/ebbway".into(),
            json!({"name": "limits", "configMap": {"name": names::limits(&objects.name)}}),
        ));
    }
    volumes
}

pub fn spec(objects: &Objects, task: &Task) -> Value {
    let (settings, workers) = (objects.settings, objects.valid.spec.workers.clone().unwrap_or_default());
    let (folders, volumes): (Vec<_>, Vec<_>) = volumes(objects, task).into_iter().unzip();
    let mounts = folders
        .iter()
        .zip(&volumes)
        .map(|(folder, volume)| json!({"name": volume["name"], "mountPath": folder}));
    let is_worker = matches!(task, Task::Work { .. });
    let is_a_server = !matches!(task, Task::Trial | Task::Purge);
    let resources = match task {
        Task::Gateway(terminals) => terminals.gateway.as_ref().and_then(|gateway| gateway.resources.clone()),
        Task::Api(api) => api.resources.clone(),
        _ => workers.resources,
    };
    let probe = |path: &str, period_s: u32, failures: u32| {
        is_a_server.then(|| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": period_s, "timeoutSeconds": 5, "failureThreshold": failures}))
    };
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "restartPolicy": if is_a_server { "Always" } else { "OnFailure" },
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": settings.image_pull_secrets,
        "nodeSelector": workers.node_selector,
        "tolerations": workers.tolerations,
        // Any other pod must find room beside the workers, whatever keeps those apart.
        "affinity": if is_worker { workers.affinity } else { workers.affinity.map(|affinity| json!({"nodeAffinity": affinity["nodeAffinity"]})) },
        "topologySpreadConstraints": workers.topology_spread_constraints.filter(|_| is_worker),
        "volumes": volumes,
        "containers": [{
            "name": "ebbway",
            "image": objects.valid.image,
            "imagePullPolicy": settings.image_pull_policy,
            "args": arguments(task, workers.skip_expired == Some(true)),
            "env": settings.env,
            "ports": is_a_server.then(|| json!([{"name": "http", "containerPort": PORT, "protocol": "TCP"}])),
            "resources": resources.or_else(|| settings.resources.clone()),
            "volumeMounts": Vec::from_iter(mounts),
            "startupProbe": probe("/healthz", 1, 600),
            "readinessProbe": probe("/readyz", 2, 3),
            "livenessProbe": probe("/healthz", 10, 6),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}
