//! The second controller. It scrapes each topology's workers, and publishes the window that they are to use.

mod describe;
mod policies;
mod scrape;
mod session;

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use futures::{StreamExt, stream};
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tokio::time::MissedTickBehavior;
use tracing::warn;

use self::session::Session;
use crate::cluster::Cluster;

/// It has fields of its own in the status, which the reconciler's writes leave alone.
const MANAGER: &str = "ebbway-autotuner";
const TICK: Duration = Duration::from_secs(1);
const CONCURRENCY: usize = 16;

pub async fn run(cluster: &Cluster) -> Result<()> {
    let (http, mut sessions, mut ticks) =
        (scrape::client()?, HashMap::<_, Session>::new(), tokio::time::interval(TICK));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    cluster.listed().await;
    loop {
        ticks.tick().await;
        let topologies = cluster
            .topologies
            .state_filter(|it| it.status.deployed.is_some() && it.metadata.deletion_timestamp.is_none());
        let mut round = Vec::from_iter(
            topologies
                .into_iter()
                .map(|topology| (sessions.remove(&topology.uid()).unwrap_or_default(), topology)),
        );
        let steps = stream::iter(&mut round).for_each_concurrent(CONCURRENCY, async |(session, topology)| {
            if let Err(error) = session.step(cluster, &http, topology).await {
                warn!("{}: cannot tune: {error}", ObjectRef::from_obj(&**topology));
            }
        });
        steps.await;
        sessions = round.into_iter().map(|(session, topology)| (topology.uid(), session)).collect();
        for policy in cluster.policies.state() {
            if let Err(error) = policies::report(cluster, &policy).await {
                warn!("{}: cannot write its status: {error}", ObjectRef::from_obj(&*policy));
            }
        }
    }
}
