//! Deletes a topology's stored state, where its spec asks for that. Owner references see to all else.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{
    ResourceExt,
    api::{ObjectMeta, PostParams},
};
use serde_json::Value;
use tracing::warn;

use super::{
    objects::Objects,
    pod::Task,
    rollout::{self, Progress, run_job},
    site::{Failure, Site},
    validate::validate,
};
use crate::condition::Finding;

pub const FINALIZER: &str = "ebbway.dev/purge";

pub async fn retire(site: &mut Site<'_>) -> Result<Progress, Failure> {
    let topology = site.topology;
    if topology.finalizers().iter().any(|it| it == FINALIZER) && topology.spec["deletionPolicy"] == "Delete" {
        match purge(site).await {
            Ok(Ok(())) => {}
            Ok(Err(trouble)) => return Ok(Progress::Purging(trouble)),
            // No job can run there any more, and the namespace must not be held up for ever.
            Err(Failure::Api(kube::Error::Api(status)))
                if status
                    .details
                    .iter()
                    .flat_map(|details| &details.causes)
                    .any(|cause| cause.reason == "NamespaceTerminating") =>
            {
                warn!("{}: its namespace is being deleted, so its stored state stays", topology.name_any())
            }
            Err(failure) => return Ok(Progress::Purging(Some(failure.to_string()))),
        }
    }
    site.set_finalizer(FINALIZER, false).await?;
    Ok(Progress::Released)
}

async fn purge(site: &mut Site<'_>) -> Result<Result<(), Option<String>>, Failure> {
    let Some(deployed) = &site.topology.status.deployed else { return Ok(Ok(())) };
    site.prune::<Deployment>(|_| false).await?;
    site.deployments.clear();
    // It fails in a namespace that is being deleted, whatever else may be wrong.
    let probe = ConfigMap {
        metadata: ObjectMeta { generate_name: Some("ebbway-".into()), ..ObjectMeta::default() },
        ..ConfigMap::default()
    };
    site.cluster
        .beside(site.topology)
        .create(&PostParams { dry_run: true, field_manager: None }, &probe)
        .await?;
    site.fronts.clear();
    if site.workers().chain(site.front_pods()).next().is_some() {
        return Ok(Err(None));
    }
    // Its policy and fences may have been deleted with it, and an edit that was refused may name another's prefix.
    let mut topology = site.topology.clone();
    (topology.spec["sdoPolicy"], topology.spec["fences"]) = (Value::Null, Value::Null);
    topology.spec["connections"]["prefix"] = deployed.prefix.as_str().into();
    let valid = validate(&topology, None, Default::default(), &site.cluster.settings)
        .map_err(|problems| Failure::Refused(Finding::of_problems(problems)))?;
    let named = rollout::deployed(&topology, &valid);
    if (&named.brokers, &named.redis, &named.postgres)
        != (&deployed.brokers, &deployed.redis, &deployed.postgres)
    {
        return Ok(Err(Some("its Kafka, Redis or PostgreSQL is not the one that it last ran on".into())));
    }
    let objects = Objects::new(&topology, &valid, &site.cluster.settings);
    for config_map in objects.config_maps() {
        site.create::<ConfigMap>(&config_map).await?;
    }
    run_job(site, &objects.job("purge", &Task::Purge)).await
}
