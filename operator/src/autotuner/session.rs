//! The tuning of one topology. Its window and its profile are kept in the ConfigMap that the workers mount.

use std::time::Instant;

use ebbway_crds::{SdoPolicySpec, TopologyStatus, Truth};
use ebbway_local::{managed::LiveLimits, policy};
use ebbway_sdo::tuning::{DEFAULT_HIT_RATE, Goal, Target, Tuner};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
    runtime::reflector::ObjectRef,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    MANAGER, describe,
    scrape::{Harvest, Scraper},
};
use crate::{
    cluster::Cluster,
    condition::{self, TARGET_MET, announce},
    names::{self, COMPONENT, LIMITS_KEY, WORKERS},
    resource::Topology,
};

/// The key has the version of the format.
const PROFILE_KEY: &str = "profile-1.json";

#[derive(Default)]
pub struct Session {
    scraper: Scraper,
    stepped_at: Option<Instant>,
    /// The last that was valid.
    policy: Option<SdoPolicySpec>,
    tuner: Option<(Goal, Tuner)>,
}

/// `None` if it is gone or has a mistake, which the reconciler reports.
fn policy_of(cluster: &Cluster, topology: &Topology) -> Option<SdoPolicySpec> {
    let Some(name) = &topology.status.deployed.as_ref()?.sdo_policy else {
        return Some(SdoPolicySpec::default());
    };
    SdoPolicySpec::from_json(
        cluster.policies.get(&ObjectRef::new(name).within(&topology.namespace()?))?.spec.clone(),
    )
    .ok()
}

fn entry<T: DeserializeOwned>(stored: &ConfigMap, key: &str) -> Option<T> {
    serde_json::from_str(stored.data.as_ref()?.get(key)?).ok()
}

impl Session {
    pub async fn step(
        &mut self,
        cluster: &Cluster,
        http: &reqwest::Client,
        topology: &Topology,
    ) -> kube::Result<()> {
        let policy = policy_of(cluster, topology).or_else(|| self.policy.clone());
        if policy == self.policy
            && self.stepped_at.is_some_and(|at| at.elapsed() < cluster.settings.tuning_period.0)
        {
            return Ok(());
        }
        (self.policy, self.stepped_at) = (policy, Some(Instant::now()));
        let (api, name) = (cluster.beside::<ConfigMap>(topology), names::limits(&topology.name_any()));
        let Some(stored) = api.get_opt(&name).await?.filter(|map| topology.owns(&map.metadata)) else {
            return Ok(());
        };
        let Some(policy) =
            self.policy.clone().or_else(|| entry(&stored, LIMITS_KEY).as_ref().map(LiveLimits::policy))
        else {
            return Ok(());
        };

        let workers = cluster
            .pods_of(topology)
            .into_iter()
            .filter(|pod| pod.label(COMPONENT) == WORKERS && pod.is_running());
        let addresses = Vec::from_iter(workers.filter_map(|pod| pod.status.pod_ip.as_ref()?.parse().ok()));
        let harvest = self.scraper.scrape(http, &addresses).await;
        let tuner = self.tuner_for(&policy, &stored);
        if let Some(now_us) = harvest.now_us() {
            tuner.observe(now_us, &harvest.usage);
        }

        let mut data = vec![(LIMITS_KEY, json!(LiveLimits::new(&policy, tuner.window_us())).to_string())];
        data.extend(policy::goal(&policy).map(|_| (PROFILE_KEY, json!(tuner.profile()).to_string())));
        if data
            .iter()
            .any(|(key, text)| stored.data.as_ref().and_then(|stored| stored.get(*key)) != Some(text))
        {
            let patch = Patch::Merge(json!({"data": serde_json::Value::from_iter(data)}));
            api.patch_metadata(
                &name,
                &PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() },
                &patch,
            )
            .await?;
        }
        report(cluster, topology, &policy, tuner, &harvest).await
    }

    /// A fixed window is a goal with no room, so that its effect is measured in the same way.
    fn tuner_for(&mut self, policy: &SdoPolicySpec, stored: &ConfigMap) -> &mut Tuner {
        let start_us = policy::starting_expiry_us(policy);
        let fixed = Goal {
            target: Target::HitRate(DEFAULT_HIT_RATE),
            min_expiry_us: start_us,
            max_expiry_us: start_us,
        };
        let goal = policy::goal(policy).unwrap_or(fixed);
        self.tuner.take_if(|(known, _)| *known != goal);
        let resume = || {
            let mut tuner = Tuner::new(
                goal,
                entry(stored, LIMITS_KEY).map_or(start_us, |limits: LiveLimits| limits.expiry.micros()),
            );
            entry(stored, PROFILE_KEY).into_iter().for_each(|profile| tuner.recall(profile));
            (goal, tuner)
        };
        &mut self.tuner.get_or_insert_with(resume).1
    }
}

async fn report(
    cluster: &Cluster,
    topology: &Topology,
    policy: &SdoPolicySpec,
    tuner: &Tuner,
    harvest: &Harvest,
) -> kube::Result<()> {
    let (before, generation) =
        (&topology.status, topology.status.deployed.as_ref().map_or(0, |deployed| deployed.generation));
    let finding = policy::goal(policy).map(|goal| describe::verdict(&goal, tuner, harvest));
    let met = finding.map(|finding| finding.into_condition(TARGET_MET, generation, &before.conditions));
    if let Some(met) =
        met.as_ref().filter(|met| met.status == Truth::False && met.reason != describe::SETTLING)
    {
        announce(cluster, topology, met, &before.conditions).await;
    }
    let (traffic, tuning) =
        (describe::traffic(harvest), Some(describe::tuning(tuner, harvest, met.is_some())));
    if (&traffic, &tuning, met.as_ref())
        == (&before.traffic, &before.tuning, condition::find(&before.conditions, TARGET_MET))
    {
        return Ok(());
    }
    let status = TopologyStatus {
        conditions: met.into_iter().collect(),
        traffic,
        tuning,
        ..TopologyStatus::default()
    };
    cluster.write_status(topology, MANAGER, &status).await
}
