//! A topology's objects in the cluster, and the calls that change them.

use std::sync::Arc;

use ebbway_crds::Truth;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Kind},
    condition::Finding,
    names,
    resource::{OurPod, Topology},
};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Only an edit can mend it.
    #[error("{}", .0.message)]
    Refused(Finding),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub topology: &'a Topology,
    /// Those of the workers. They and those of the gateway and the API are kept up with our own changes.
    pub deployments: Vec<Deployment>,
    pub fronts: Vec<Deployment>,
    pub pods: Vec<Arc<OurPod>>,
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn label_of<'a>(deployment: &'a Deployment, label: &str) -> &'a str {
    let labels = deployment.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.labels.as_ref());
    labels.and_then(|labels| labels.get(label)).map_or("", String::as_str)
}

fn is_a_front(component: &str) -> bool {
    [names::GATEWAY, names::API].contains(&component)
}

fn labelled(topology: &Topology) -> ListParams {
    ListParams::default().labels(&format!("{}={}", names::TOPOLOGY, topology.name_any()))
}

impl<'a> Site<'a> {
    pub async fn survey(cluster: &'a Cluster, topology: &'a Topology) -> kube::Result<Self> {
        let mut deployments: Vec<Deployment> =
            cluster.beside(topology).list(&labelled(topology)).await?.items;
        deployments.retain(|deployment| topology.owns(&deployment.metadata));
        let fronts = deployments
            .extract_if(.., |deployment| is_a_front(label_of(deployment, names::COMPONENT)))
            .collect();
        Ok(Self { cluster, topology, deployments, fronts, pods: cluster.pods_of(topology) })
    }

    /// The one that reads the sources.
    pub fn main_deployment(&self) -> Option<&Deployment> {
        self.deployments.iter().find(|deployment| label_of(deployment, names::COMPONENT) == names::WORKERS)
    }

    pub fn workers(&self) -> impl Iterator<Item = &OurPod> {
        self.pods.iter().map(|pod| &**pod).filter(|pod| pod.is_a_worker() && pod.may_be_working())
    }

    pub fn front_pods(&self) -> impl Iterator<Item = &OurPod> {
        self.pods
            .iter()
            .map(|pod| &**pod)
            .filter(|pod| is_a_front(pod.label(names::COMPONENT)) && pod.may_be_working())
    }

    pub fn has_workers_other_than(&self, revision: &str) -> bool {
        self.workers().any(|pod| pod.label(names::REVISION) != revision)
    }

    /// A topology's name must not be a way to take over what is someone else's. What an earlier topology of the same
    /// name has left is this one's.
    pub async fn existing<K: Kind>(&self, name: &str) -> Result<Option<ObjectMeta>, Failure> {
        let Some(found) = self.cluster.beside::<K>(self.topology).get_metadata_opt(name).await? else {
            return Ok(None);
        };
        let has = |label, value: &str| found.labels().get(label).is_some_and(|found| found == value);
        if self.topology.owns(&found.metadata)
            || has(names::MANAGED_BY, names::OPERATOR) && has(names::TOPOLOGY, &self.topology.name_any())
        {
            return Ok(Some(found.metadata));
        }
        let message =
            format!("the {} {name} exists and is not this topology's: rename one of them", K::kind(&()));
        Err(Failure::Refused(Finding::new(Truth::False, "NameTaken", message)))
    }

    pub async fn apply<K: Kind>(&self, object: &Value) -> Result<K, Failure> {
        self.existing::<K>(name_of(object)).await?;
        self.write(object).await
    }

    async fn write<K: Kind>(&self, object: &Value) -> Result<K, Failure> {
        let (api, force) =
            (self.cluster.beside::<K>(self.topology), PatchParams::apply(names::OPERATOR).force());
        api.patch(name_of(object), &force, &Patch::Apply(object)).await.map_err(|error| match error {
            // A field that the schema lacks is reported as the server's own failure.
            kube::Error::Api(status)
                if matches!(status.code, 400 | 413 | 422)
                    || status.message.contains("typed patch object") =>
            {
                Failure::Refused(Finding::of_problems([format!(
                    "Kubernetes refuses the {}: {}",
                    K::kind(&()),
                    status.message
                )]))
            }
            error => error.into(),
        })
    }

    /// For an object whose contents cannot change, or are another's to change.
    pub async fn create<K: Kind>(&self, object: &Value) -> Result<(), Failure> {
        let api = self.cluster.beside::<K>(self.topology);
        match self.existing::<K>(name_of(object)).await? {
            Some(found) if self.topology.owns(&found) => {}
            Some(_) => {
                _ = api
                    .patch_metadata(
                        name_of(object),
                        &PatchParams::default(),
                        &Patch::Merge(json!({"metadata": object["metadata"]})),
                    )
                    .await?
            }
            None => _ = self.write::<K>(object).await?,
        }
        Ok(())
    }

    /// Deletes the topology's objects of one kind, but for those that are wanted.
    pub async fn prune<K: Kind>(&self, is_wanted: impl Fn(&ObjectMeta) -> bool) -> kube::Result<()> {
        let api = self.cluster.beside::<K>(self.topology);
        for object in api.list_metadata(&labelled(self.topology)).await? {
            if self.topology.owns(&object.metadata)
                && object.metadata.deletion_timestamp.is_none()
                && !is_wanted(&object.metadata)
            {
                match api.delete(&object.name_any(), &DeleteParams::background()).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => {}
                    result => _ = result?,
                }
            }
        }
        Ok(())
    }

    pub async fn set_finalizer(&self, finalizer: &str, is_wanted: bool) -> kube::Result<()> {
        let Topology { metadata, .. } = self.topology;
        if self.topology.finalizers().iter().any(|it| it == finalizer) != is_wanted {
            let others = self.topology.finalizers().iter().map(String::as_str).filter(|it| *it != finalizer);
            let finalizers = Vec::from_iter(others.chain(is_wanted.then_some(finalizer)));
            let patch = Patch::Merge(
                json!({"metadata": {"finalizers": finalizers, "resourceVersion": metadata.resource_version}}),
            );
            self.cluster
                .beside::<Topology>(self.topology)
                .patch_metadata(&self.topology.name_any(), &PatchParams::default(), &patch)
                .await?;
        }
        Ok(())
    }
}
