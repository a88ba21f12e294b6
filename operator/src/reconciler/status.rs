//! The reconciler's part of a topology's status.

use ebbway_crds::{TopologyStatus, Truth};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use super::{
    rollout::{Progress, wanted_replicas},
    site::{Failure, Site, label_of},
};
use crate::{
    condition::{ACCEPTED, Finding, READY, TARGET_MET, announce},
    names::{COMPONENT, OPERATOR, REVISION, TOPOLOGY, WORKERS, owner_label},
};

/// Returns whether there is nothing left to wait for.
pub async fn report(site: &Site<'_>, outcome: &Result<Progress, Failure>) -> kube::Result<bool> {
    let (topology, generation) = (site.topology, site.topology.metadata.generation.unwrap_or_default());
    let mut before = TopologyStatus { traffic: None, tuning: None, ..topology.status.clone() };
    before.conditions.retain(|condition| condition.kind != TARGET_MET);
    before.conditions.sort_by(|a, b| a.kind.cmp(&b.kind));
    let Some(accepted) = acceptance(outcome) else { return Ok(true) };
    let deployed = match outcome {
        Ok(Progress::Deployed(deployed)) => Some(deployed.clone()),
        _ => before.deployed.clone(),
    };
    let accepted = accepted.into_condition(ACCEPTED, generation, &before.conditions);
    announce(site.cluster, topology, &accepted, &before.conditions).await;
    // It speaks of the spec that runs, so `kubectl wait` does not take it for that of a later edit.
    let running = deployed.as_ref().map_or(generation, |deployed| deployed.generation);
    let ready = readiness(site).into_condition(READY, running, &before.conditions);
    if ready.reason == FAILING {
        announce(site.cluster, topology, &ready, &before.conditions).await;
    }
    let workers = site.main_deployment().and_then(|deployment| deployment.status.clone()).unwrap_or_default();
    let status = TopologyStatus {
        observed_generation: Some(generation),
        conditions: vec![accepted, ready],
        replicas: Some(workers.replicas.unwrap_or(0)),
        ready_replicas: Some(workers.ready_replicas.unwrap_or(0)),
        selector: Some(format!("{TOPOLOGY}={},{COMPONENT}={WORKERS}", topology.name_any())),
        deployed,
        ..TopologyStatus::default()
    };
    if status != before {
        site.cluster.write_status(topology, OPERATOR, &status).await?;
    }
    Ok(status
        .conditions
        .iter()
        .all(|condition| condition.status == Truth::True || condition.reason == STOPPED))
}

const FAILING: &str = "WorkerFailing";
const STOPPED: &str = "ScaledToZero";

fn acceptance(outcome: &Result<Progress, Failure>) -> Option<Finding> {
    Some(match outcome {
        Ok(Progress::Deployed(_)) => {
            Finding::new(Truth::True, "Deployed", "the workers have been given this spec")
        }
        Ok(Progress::OnTrial(None)) => {
            Finding::new(Truth::Unknown, "OnTrial", "a job is trying the new spec against the servers")
        }
        Ok(Progress::OnTrial(Some(trouble))) => Finding::new(
            Truth::False,
            "TrialFailed",
            format!("the workers keep the spec from before: {trouble}"),
        ),
        Ok(Progress::Purging(None)) => {
            Finding::new(Truth::Unknown, "Purging", "the stored state is being deleted")
        }
        Ok(Progress::Purging(Some(trouble))) => Finding::new(
            Truth::False,
            "PurgeFailed",
            format!("set `deletionPolicy: Retain` to leave the stored state, or mend this: {trouble}"),
        ),
        Ok(Progress::Released) => return None,
        Err(Failure::Refused(finding)) => finding.clone(),
        Err(Failure::Api(error)) => Finding::new(Truth::Unknown, "Retrying", error.to_string()),
    })
}

fn readiness(site: &Site) -> Finding {
    let Some(main) = site.main_deployment() else {
        return Finding::new(Truth::False, "NotDeployed", "there are no workers");
    };
    let statuses = || site.deployments.iter().filter_map(|deployment| deployment.status.as_ref());
    let wanted: i32 = site.deployments.iter().map(wanted_replicas).sum();
    let count = format!(
        "{} of {wanted} workers are ready",
        statuses().filter_map(|status| status.ready_replicas).sum::<i32>()
    );
    let refused = statuses()
        .flat_map(|status| status.conditions.iter().flatten())
        .find(|it| it.type_ == "ReplicaFailure")
        .and_then(|it| it.message.clone());
    if site.has_workers_other_than(label_of(main, REVISION)) {
        Finding::new(Truth::False, "Restarting", "the workers of the spec from before are stopping")
    } else if wanted == 0 {
        Finding::new(Truth::False, STOPPED, "`parallelism` is 0")
    } else if site.deployments.iter().all(is_rolled_out) && site.fronts.iter().all(is_rolled_out) {
        Finding::new(Truth::True, "WorkersReady", count)
    } else if let Some(trouble) = refused.or_else(|| {
        site.workers()
            .chain(site.front_pods())
            .find_map(|pod| Some(format!("{}: {}", pod.name_any(), pod.trouble()?)))
    }) {
        Finding::new(Truth::False, FAILING, trouble)
    } else if let Some(front) =
        site.fronts.iter().find(|front| site.deployments.iter().all(is_rolled_out) && !is_rolled_out(front))
    {
        let logs = format!(
            "kubectl logs --selector {}={}",
            owner_label(label_of(front, COMPONENT)),
            site.topology.name_any()
        );
        Finding::new(
            Truth::False,
            "Waiting",
            format!("{} is not ready; `{logs}` says what it is waiting for", front.name_any()),
        )
    } else {
        let logs = format!("kubectl logs --selector {TOPOLOGY}={}", site.topology.name_any());
        Finding::new(Truth::False, "Waiting", format!("{count}; `{logs}` says what any is waiting for"))
    }
}

fn is_rolled_out(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_some_and(|status| {
        status.observed_generation >= deployment.metadata.generation
            && [status.replicas, status.updated_replicas, status.ready_replicas]
                .iter()
                .all(|count| count.unwrap_or(0) == wanted_replicas(deployment))
    })
}
