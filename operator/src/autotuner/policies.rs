//! The status of an SdoPolicy, from those of the topologies that use it.

use ebbway_crds::{Condition, PolicyStatus, SdoPolicySpec, Truth, TunedTopology};
use kube::ResourceExt;

use super::MANAGER;
use crate::{
    cluster::Cluster,
    condition::{self, ACCEPTED, Finding, TARGET_MET, announce},
    resource::{Policy, Topology},
};

pub async fn report(cluster: &Cluster, policy: &Policy) -> kube::Result<()> {
    let (before, generation) = (&policy.status.conditions, policy.metadata.generation.unwrap_or_default());
    let accepted = SdoPolicySpec::from_json(policy.spec.clone())
        .map_or_else(Finding::of_problems, |_| {
            Finding::new(Truth::True, "Valid", "the policy has no mistake")
        })
        .into_condition(ACCEPTED, generation, before);
    if accepted.status == Truth::False {
        announce(cluster, policy, &accepted, before).await;
    }
    let mut users = cluster.topologies.state_filter(|topology| {
        topology.metadata.namespace == policy.metadata.namespace
            && topology
                .status
                .deployed
                .as_ref()
                .is_some_and(|deployed| deployed.sdo_policy == policy.metadata.name)
    });
    let met = |topology: &Topology| condition::find(&topology.status.conditions, TARGET_MET).cloned();
    users.sort_by_cached_key(|topology| (met(topology).map(|met| met.status), topology.name_any()));
    let worst = users.first().and_then(|topology| {
        let met = met(topology)?;
        Some(Condition {
            message: format!("{}: {}", topology.name_any(), met.message),
            observed_generation: generation,
            ..met
        })
    });
    let tuned = users.iter().filter_map(|topology| {
        Some(TunedTopology { name: topology.name_any(), tuning: topology.status.tuning.clone()? })
    });
    let status = PolicyStatus {
        observed_generation: Some(generation),
        conditions: [accepted].into_iter().chain(worst).collect(),
        topologies: tuned.collect(),
    };
    if status == policy.status { Ok(()) } else { cluster.write_status(policy, MANAGER, &status).await }
}
