//! The pod of a worker or a job. It meets the restricted Pod Security Standard, and has no access to the API.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::objects::Objects;
use crate::names::{self, LIMITS_KEY, PORT};

const FOLDER: &str = "/etc/ebbway";
pub const FILE_KEY: &str = "topology.yaml";
/// Where `ebbway` looks for them by default.
const SECRETS_FOLDER: &str = "/var/run/secrets/ebbway";

pub enum Task<'a> {
    Work { role: &'a str },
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
    let mut keys = BTreeMap::<&str, BTreeSet<&str>>::new();
    objects
        .valid
        .spec
        .secrets()
        .for_each(|secret| _ = keys.entry(&secret.name).or_default().insert(&secret.key));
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
    let probe = |path: &str, period_s: u32, failures: u32| {
        is_worker.then(|| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": period_s, "timeoutSeconds": 5, "failureThreshold": failures}))
    };
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "restartPolicy": if is_worker { "Always" } else { "OnFailure" },
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": settings.image_pull_secrets,
        "nodeSelector": workers.node_selector,
        "tolerations": workers.tolerations,
        // A job must find room beside the workers, whatever keeps those apart.
        "affinity": if is_worker { workers.affinity } else { workers.affinity.map(|affinity| json!({"nodeAffinity": affinity["nodeAffinity"]})) },
        "topologySpreadConstraints": workers.topology_spread_constraints.filter(|_| is_worker),
        "volumes": volumes,
        "containers": [{
            "name": "ebbway",
            "image": objects.valid.image,
            "imagePullPolicy": settings.image_pull_policy,
            "args": arguments(task, workers.skip_expired == Some(true)),
            "env": settings.env,
            "ports": is_worker.then(|| json!([{"name": "http", "containerPort": PORT, "protocol": "TCP"}])),
            "resources": workers.resources.or_else(|| settings.resources.clone()),
            "volumeMounts": Vec::from_iter(mounts),
            "startupProbe": probe("/healthz", 1, 600),
            "readinessProbe": probe("/readyz", 2, 3),
            "livenessProbe": probe("/healthz", 10, 6),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}
