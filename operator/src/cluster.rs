//! The client, and what the operator keeps of the cluster in memory.

use std::{
    collections::HashMap,
    fmt::Debug,
    sync::{Arc, Mutex},
};

use ebbway_crds::Deployed;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        WatchStreamExt,
        events::Recorder,
        reflector::{self, ObjectRef, Store},
        watcher::{self, Config, Event},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    names,
    resource::{OurPod, Policy, Topology},
    settings::Settings,
};

pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}
impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

pub type Watch<K> = BoxStream<'static, Result<K, watcher::Error>>;

pub struct Cluster {
    pub client: Client,
    pub settings: Settings,
    pub events: Recorder,
    /// Each is [shrunk](Topology::shrink).
    pub topologies: Store<Topology>,
    pub policies: Store<Policy>,
    pub pods: Store<OurPod>,
    /// By uid, where topologies are about to run. Their status says so only later.
    pub claims: Mutex<HashMap<Option<String>, Deployed>>,
}

/// The stores are kept up only while these are polled. A change to the status of our own resources is not among them.
pub struct Changes {
    pub topologies: Watch<Topology>,
    pub policies: Watch<Policy>,
    pub pods: Watch<OurPod>,
}

pub fn ours() -> Config {
    all().labels(&format!("{}={}", names::MANAGED_BY, names::OPERATOR))
}

pub fn all() -> Config {
    Config::default().page_size(50)
}

fn watched<K: Kind>(client: &Client, settings: &Settings) -> Api<K> {
    settings
        .namespace
        .as_ref()
        .map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

/// `is_news` is given the object as it was and as it is.
fn remember<K: Kind>(
    api: Api<K>,
    config: Config,
    shrink: fn(&mut K),
    is_news: fn(&K, &K) -> bool,
) -> (Store<K>, Watch<K>) {
    let (store, mut writer) = reflector::store();
    let events = watcher::watcher(api, config).default_backoff().modify(move |object| {
        (object.meta_mut().managed_fields, object.meta_mut().annotations) = (None, None);
        shrink(object)
    });
    let reader = store.clone();
    let news = events.flat_map(move |event| {
        let event = match event {
            Ok(event) => event,
            Err(error) => return stream::iter(vec![Err(error)]),
        };
        let is_known = matches!(&event, Event::Apply(new) if reader.get(&ObjectRef::from_obj(new)).is_some_and(|old| !is_news(&old, new)));
        writer.apply_watcher_event(&event);
        stream::iter(match event {
            Event::Apply(object) | Event::Delete(object) if !is_known => vec![Ok(object)],
            Event::InitDone => reader.state().into_iter().map(|object| Ok(K::clone(&object))).collect(),
            _ => Vec::new(),
        })
    });
    (store, news.boxed())
}

fn is_edited<K: Kind>(old: &K, new: &K) -> bool {
    old.meta().generation != new.meta().generation || old.finalizers() != new.finalizers()
}

impl Cluster {
    pub fn watch(client: Client, settings: Settings) -> (Arc<Self>, Changes) {
        // A page is in memory whole, and fences in a spec take twenty times their size.
        let topologies =
            remember(watched(&client, &settings), all().page_size(4), Topology::shrink, is_edited);
        let policies = remember(watched(&client, &settings), all(), |_| {}, is_edited);
        let pods = remember(watched(&client, &settings), ours(), |_| {}, |_, _| true);
        let events = Recorder::new(client.clone(), names::OPERATOR.into());
        let cluster = Self {
            client,
            settings,
            events,
            topologies: topologies.0,
            policies: policies.0,
            pods: pods.0,
            claims: Mutex::default(),
        };
        (Arc::new(cluster), Changes { topologies: topologies.1, policies: policies.1, pods: pods.1 })
    }

    /// Until then, an object that a store lacks may still exist.
    pub async fn listed(&self) {
        _ = tokio::join!(
            self.topologies.wait_until_ready(),
            self.policies.wait_until_ready(),
            self.pods.wait_until_ready()
        );
    }

    pub fn watched<K: Kind>(&self) -> Api<K> {
        watched(&self.client, &self.settings)
    }

    pub fn beside<K: Kind>(&self, object: &impl Kind) -> Api<K> {
        Api::namespaced(self.client.clone(), &object.namespace().unwrap_or_default())
    }

    pub fn pods_of(&self, topology: &Topology) -> Vec<Arc<OurPod>> {
        let (name, namespace) = (topology.name_any(), &topology.metadata.namespace);
        let mut pods =
            self.pods.state_filter(|pod| pod.topology_name() == name && pod.metadata.namespace == *namespace);
        pods.sort_by_key(|pod| pod.name_any());
        pods
    }

    /// Replaces all that `manager` has said in the status before.
    pub async fn write_status<K: Kind>(
        &self,
        object: &K,
        manager: &str,
        status: &impl Serialize,
    ) -> kube::Result<()> {
        let body =
            Patch::Apply(json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "status": status}));
        match self
            .beside::<K>(object)
            .patch_status(&object.name_any(), &PatchParams::apply(manager).force(), &body)
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map(drop),
        }
    }
}
