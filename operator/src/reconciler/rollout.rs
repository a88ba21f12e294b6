//! Takes a topology from what runs to what its spec says.
//!
//! A new revision first passes a trial beside the running workers. Those then stop, each with a checkpoint, before any
//! new one starts: a partition must never go back from new rules to old ones.

use std::sync::PoisonError;

use ebbway_crds::{Connections, DeletionPolicy, Deployed, Problem, Truth};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::reflector::ObjectRef,
};
use serde_json::{Value, json};

use super::{
    objects::Objects,
    pod::Task,
    retire::FINALIZER,
    site::{Failure, Site, label_of, name_of},
    validate::{ConfigMaps, Valid, validate},
};
use crate::{
    condition::Finding,
    names::{REVISION, WANTED_REPLICAS},
    resource::Topology,
};

const MAX_FENCE_BYTES: usize = 16 << 20;
const NO_FENCES: &str = r#"{"type": "FeatureCollection", "features": []}"#;

pub enum Progress {
    Deployed(Deployed),
    /// With what has gone wrong so far.
    OnTrial(Option<String>),
    Purging(Option<String>),
    Released,
}

pub async fn deploy(site: &mut Site<'_>) -> Result<Progress, Failure> {
    let progress = advance(site).await;
    if !matches!(progress, Ok(Progress::Deployed(_))) {
        keep_running(site).await?;
    }
    progress
}

async fn advance(site: &mut Site<'_>) -> Result<Progress, Failure> {
    let (cluster, topology) = (site.cluster, site.topology);
    let policy = topology
        .policy()
        .and_then(|name| cluster.policies.get(&ObjectRef::new(name).within(&topology.namespace()?)));
    let valid = validate(
        topology,
        policy.as_ref().map(|policy| &policy.spec),
        fetch_fences(site).await?,
        &cluster.settings,
    );
    let valid = valid.map_err(|problems| Failure::Refused(Finding::of_problems(problems)))?;
    let (objects, deployed) = (Objects::new(topology, &valid, &cluster.settings), deployed(topology, &valid));
    claim_prefix(site, &deployed)?;
    for config_map in objects.config_maps() {
        site.create::<ConfigMap>(&config_map).await?;
    }
    let before = topology.status.deployed.as_ref().map(|before| before.revision.as_str());
    let running = site.main_deployment().map(|deployment| label_of(deployment, REVISION)).or(before);
    // Stopping the workers on purpose is the way past a trial that finds no room.
    if let Some(running) = running.filter(|running| *running != valid.revision && valid.spec.parallelism > 0)
    {
        prune_config_maps(site, &[&valid.revision, running]).await?;
        if let Err(trouble) = run_job(site, &objects.job("trial", &Task::Trial)).await? {
            return Ok(Progress::OnTrial(trouble));
        }
    }
    site.set_finalizer(FINALIZER, valid.spec.deletion_policy == DeletionPolicy::Delete).await?;
    site.create::<ConfigMap>(&objects.limits()).await?;
    apply_pools(site, &objects).await?;
    Ok(Progress::Deployed(deployed))
}

async fn apply_pools(site: &mut Site<'_>, objects: &Objects<'_>) -> Result<(), Failure> {
    let (revision, pools) = (&objects.valid.revision, objects.pools());
    let is_held = site.has_workers_other_than(revision)
        || site.deployments.iter().any(|it| label_of(it, REVISION) != revision);
    // These can be refused too, so they come before anything that stops a worker.
    for pool in &pools {
        site.apply::<Service>(&objects.service(pool)).await?;
        site.apply::<PodDisruptionBudget>(&objects.disruption_budget(pool)).await?;
        site.existing::<Deployment>(&objects.pool_name(pool)).await?;
    }
    let mut wanted = super::fronts::apply(site, objects).await?;
    wanted.extend(pools.iter().map(|pool| objects.pool_name(pool)));
    let mut deployments = Vec::new();
    for pool in &pools {
        deployments.push(site.apply(&objects.deployment(pool, is_held)).await?);
    }
    site.deployments = deployments;
    let is_wanted = |object: &ObjectMeta| object.name.as_ref().is_some_and(|name| wanted.contains(name));
    site.prune::<Deployment>(is_wanted).await?;
    site.prune::<Service>(is_wanted).await?;
    site.prune::<PodDisruptionBudget>(is_wanted).await?;
    if !is_held {
        site.prune::<Job>(|_| false).await?;
        prune_config_maps(site, &[revision]).await?;
    }
    Ok(())
}

/// An edit that cannot go ahead may have come while the one before had the workers stopped.
async fn keep_running(site: &mut Site<'_>) -> kube::Result<()> {
    let Some(revision) = site.main_deployment().map(|deployment| label_of(deployment, REVISION)) else {
        return Ok(());
    };
    if site.has_workers_other_than(revision) {
        return Ok(());
    }
    for deployment in site.deployments.iter().filter(|deployment| label_of(deployment, REVISION) == revision)
    {
        let wanted = wanted_replicas(deployment);
        if deployment.spec.as_ref().and_then(|spec| spec.replicas) != Some(wanted) {
            let patch = Patch::Merge(json!({"spec": {"replicas": wanted}}));
            site.cluster
                .beside::<Deployment>(site.topology)
                .patch(&deployment.name_any(), &PatchParams::default(), &patch)
                .await?;
        }
    }
    Ok(())
}

pub fn wanted_replicas(deployment: &Deployment) -> i32 {
    deployment.annotations().get(WANTED_REPLICAS).and_then(|replicas| replicas.parse().ok()).unwrap_or(1)
}

/// Until the job has succeeded, it gives what has gone wrong so far.
pub async fn run_job(site: &Site<'_>, job: &Value) -> Result<Result<(), Option<String>>, Failure> {
    let name = name_of(job);
    site.prune::<Job>(|other| other.name.as_deref() == Some(name)).await?;
    if site.apply::<Job>(job).await?.status.is_some_and(|status| status.succeeded > Some(0)) {
        return Ok(Ok(()));
    }
    let mut pods = site.pods.iter().filter(|pod| pod.label("batch.kubernetes.io/job-name") == name);
    Ok(Err(pods.find_map(|pod| pod.trouble())))
}

async fn prune_config_maps(site: &Site<'_>, revisions: &[&str]) -> kube::Result<()> {
    site.prune::<ConfigMap>(|map| {
        map.labels
            .as_ref()
            .and_then(|labels| labels.get(REVISION))
            .is_none_or(|revision| revisions.contains(&revision.as_str()))
    })
    .await
}

async fn fetch_fences(site: &Site<'_>) -> Result<ConfigMaps, Failure> {
    let (api, mut maps, mut bytes) = (site.cluster.beside::<ConfigMap>(site.topology), ConfigMaps::new(), 0);
    let refuse =
        |message: String| Failure::Refused(Finding::of_problems([Problem::new("spec.fences", message)]));
    // What is no name must not get into a URL. The checks that follow say so.
    for name in site.topology.config_maps().filter(|name| ebbway_crds::is_plain_name(name)) {
        let Some(ConfigMap { data, binary_data, .. }) = api.get_opt(name).await? else { continue };
        if let Some(entry) = binary_data.iter().flat_map(|entries| entries.keys()).next() {
            return Err(refuse(format!("`{entry}` in the ConfigMap `{name}` is not UTF-8")));
        }
        // An empty one would have no folder in the pods.
        let entries = data
            .filter(|entries| !entries.is_empty())
            .unwrap_or_else(|| [("none.json".into(), NO_FENCES.into())].into());
        bytes += entries.values().map(String::len).sum::<usize>();
        if bytes > MAX_FENCE_BYTES {
            return Err(refuse(format!(
                "its ConfigMaps have over {} MiB: add the rest with `ebbway fence set`",
                MAX_FENCE_BYTES >> 20
            )));
        }
        maps.insert(name.into(), entries);
    }
    Ok(maps)
}

pub fn deployed(topology: &Topology, valid: &Valid) -> Deployed {
    let Connections { kafka, redis, postgres, .. } = valid.spec.connections.clone().unwrap_or_default();
    Deployed {
        generation: topology.metadata.generation.unwrap_or_default(),
        revision: valid.revision.clone(),
        prefix: valid.prefix.clone(),
        brokers: kafka.map(|kafka| kafka.brokers).unwrap_or_default(),
        redis: redis.map(|redis| redis.url).unwrap_or_default(),
        postgres: postgres
            .map(|postgres| Vec::from_iter([postgres.url].into_iter().chain(postgres.schema)).join(" ")),
        sdo_policy: valid.spec.sdo_policy.clone(),
    }
}

/// Two topologies under one prefix on one server would take each other's partitions.
fn claim_prefix(Site { cluster, topology, .. }: &Site, wanted: &Deployed) -> Result<(), Failure> {
    let mut claims = cluster.claims.lock().unwrap_or_else(PoisonError::into_inner);
    let others = cluster.topologies.state_filter(|other| other.metadata.uid != topology.metadata.uid);
    claims.retain(|uid, _| others.iter().any(|other| other.metadata.uid == *uid));
    let clashes = |other: &Deployed| {
        other.prefix == wanted.prefix
            && (other.redis == wanted.redis
                || other.postgres.is_some() && other.postgres == wanted.postgres
                || other.brokers.iter().any(|broker| wanted.brokers.contains(broker)))
    };
    if others.iter().filter_map(|other| other.status.deployed.as_ref()).chain(claims.values()).any(clashes) {
        let message = format!(
            "spec.connections.prefix: another topology uses {} on this Kafka, Redis or PostgreSQL",
            wanted.prefix
        );
        return Err(Failure::Refused(Finding::new(Truth::False, "PrefixTaken", message)));
    }
    if !topology.status.deployed.as_ref().is_some_and(clashes) {
        claims.insert(topology.metadata.uid.clone(), wanted.clone());
    }
    Ok(())
}
