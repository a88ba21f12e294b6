//! Makes a StreamTopology's objects what its spec asks for. Any step can be cut short and repeated.

mod fronts;
mod objects;
mod pod;
mod retire;
mod rollout;
mod site;
mod status;
mod validate;

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    ResourceExt,
    core::PartialObjectMeta,
    runtime::{
        Controller,
        controller::{self, Action},
        reflector::ObjectRef,
    },
};
use tracing::warn;

use self::site::{Failure, Site};
use crate::{
    cluster::{self, Changes, Cluster},
    resource::Topology,
};

const CONCURRENCY: u16 = 4;
const DEBOUNCE: Duration = Duration::from_millis(100);
/// For what no watch shows, such as a deadline that passes or a name that comes free.
const WHILE_UNSETTLED: Duration = Duration::from_secs(15);
const WHILE_SETTLED: Duration = Duration::from_secs(600);

pub async fn run(cluster: Arc<Cluster>, changes: Changes) {
    let those_that =
        |namespace: &Option<String>, cluster: &Cluster, is_affected: &dyn Fn(&Topology) -> bool| {
            let affected = cluster
                .topologies
                .state_filter(|topology| topology.metadata.namespace == *namespace && is_affected(topology));
            Vec::from_iter(affected.iter().map(|topology| ObjectRef::from_obj(&**topology)))
        };
    let (for_policies, for_maps) = (cluster.clone(), cluster.clone());
    Controller::for_stream(changes.topologies, cluster.topologies.clone())
        .with_config(controller::Config::default().concurrency(CONCURRENCY).debounce(DEBOUNCE))
        .owns(cluster.watched::<Deployment>(), cluster::ours())
        .owns(cluster.watched::<Job>(), cluster::ours())
        .owns(cluster.watched::<Service>(), cluster::ours())
        .owns(cluster.watched::<PodDisruptionBudget>(), cluster::ours())
        .watches_stream(changes.pods, |pod| Some(pod.topology()))
        .watches_stream(changes.policies, move |policy| {
            those_that(&policy.metadata.namespace, &for_policies, &|topology| {
                topology.policy() == policy.metadata.name.as_deref()
            })
        })
        .watches(cluster.watched::<PartialObjectMeta<ConfigMap>>(), cluster::all(), move |map| {
            let is_named = |topology: &Topology| {
                topology.config_maps().any(|name| Some(name) == map.metadata.name.as_deref())
            };
            those_that(&map.metadata.namespace, &for_maps, &|topology| {
                topology.owns(&map.metadata) || is_named(topology)
            })
        })
        .run(reconcile, retry, cluster)
        .for_each(async |result| {
            if let Err(controller::Error::QueueError(error)) = result {
                warn!("cannot watch the cluster: {error}");
            }
        })
        .await
}

async fn reconcile(listed: Arc<Topology>, cluster: Arc<Cluster>) -> kube::Result<Action> {
    cluster.listed().await;
    let Some(topology) = cluster.beside::<Topology>(&*listed).get_opt(&listed.name_any()).await? else {
        return Ok(Action::await_change());
    };
    let mut site = Site::survey(&cluster, &topology).await?;
    let outcome = if topology.metadata.deletion_timestamp.is_some() {
        retire::retire(&mut site).await
    } else {
        rollout::deploy(&mut site).await
    };
    let is_settled = status::report(&site, &outcome).await?;
    match outcome {
        Err(Failure::Api(error)) => Err(error),
        _ => Ok(Action::requeue(if is_settled { WHILE_SETTLED } else { WHILE_UNSETTLED })),
    }
}

/// The wait grows with the time since a condition last changed.
fn retry(topology: Arc<Topology>, error: &kube::Error, _: Arc<Cluster>) -> Action {
    warn!("{}: {error}; trying again", ObjectRef::from_obj(&*topology));
    let since = topology
        .status
        .conditions
        .iter()
        .filter_map(|it| it.last_transition_time.parse::<jiff::Timestamp>().ok())
        .max();
    let lasted =
        since.map_or(Duration::ZERO, |since| jiff::Timestamp::now().duration_since(since).unsigned_abs());
    Action::requeue(lasted.clamp(Duration::from_secs(1), 2 * WHILE_UNSETTLED))
}
