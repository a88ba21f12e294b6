//! Follows the topology's control log, and can give the fences as of any version in it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ebbway_fleet::{Catalogue, Edit, Registry};
use ebbway_kafka::{Chunk, Fetcher, Place};
use ebbway_sdo::Key;
use tokio::sync::{Mutex, watch};

use crate::{
    fences::unstorable,
    service::{
        Deployment,
        command::Command,
        failure::{Refusal, persist},
    },
};

#[derive(Default)]
pub struct Status {
    pub version: u64,
    pub rekeyed_sources: BTreeSet<String>,
    is_caught_up: bool,
}

pub struct Control {
    pub log: Place,
    status: watch::Sender<Status>,
    history: Mutex<History>,
}

struct History {
    registry: Registry,
    /// Each with its version, ascending.
    removed_vehicles: Vec<(u64, Key)>,
}

impl Control {
    pub fn new(log: Place, registry: Registry) -> Self {
        Self {
            log,
            status: watch::Sender::default(),
            history: Mutex::new(History { registry, removed_vehicles: Vec::new() }),
        }
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Waits until all that the log held at the start has been read.
    pub async fn caught_up(&self) {
        _ = self.status().wait_for(|status| status.is_caught_up).await;
    }

    pub async fn follow(&self, deployment: &Deployment, fetcher: &Fetcher) -> Result<()> {
        persist(|| async {
            let (held, next) =
                (deployment.cluster.offsets(&self.log).await?, self.status.borrow().version as i64);
            ensure!((held.start..=held.end).contains(&next), self.truncated());
            let mut subscription = fetcher.subscribe(&self.log, next);
            loop {
                self.status.send_modify(|status| status.is_caught_up |= status.version as i64 >= held.end);
                self.apply(subscription.next().await?).await?;
            }
        })
        .await
    }

    async fn apply(&self, chunk: Chunk) -> Result<()> {
        let (mut history, mut rekeyed) = (self.history.lock().await, Vec::new());
        for record in chunk.records() {
            let version = record.offset as u64 + 1;
            match Command::decode(record.bytes, record.offset)? {
                None => {
                    tracing::warn!("offset {} of {} is no command, and is ignored", record.offset, self.log)
                }
                Some(Command::Rekey { source }) => rekeyed.push(source),
                Some(Command::Edit(edit)) => {
                    // An edit that is half applied cannot be tried again.
                    history
                        .registry
                        .apply(version, &edit)
                        .await
                        .map_err(|cause| Refusal(format!("{:#}", unstorable(cause))))?;
                    if let Edit::RemoveVehicle { key } = edit {
                        history.removed_vehicles.push((version, key));
                    }
                }
            }
        }
        self.status.send_modify(|status| {
            status.version = chunk.next_offset as u64;
            status.rekeyed_sources.extend(rekeyed);
        });
        Ok(())
    }

    /// Waits if another worker has seen `version` sooner.
    pub async fn catalogue(&self, deployment: &Deployment, version: u64) -> Result<Catalogue> {
        if self.status.borrow().version < version {
            ensure!(deployment.cluster.offsets(&self.log).await?.end as u64 >= version, self.truncated());
            self.status().wait_for(|status| status.version >= version).await?;
        }
        self.history.lock().await.registry.catalogue(version).await.map_err(unstorable)
    }

    /// The vehicles removed after one version, up to and including another.
    pub async fn removed_vehicles(&self, after: u64, through: u64) -> Vec<Key> {
        let removed = &self.history.lock().await.removed_vehicles;
        let [start, end] =
            [after, through].map(|bound| removed.partition_point(|(version, _)| *version <= bound));
        removed[start..end.max(start)].iter().map(|(_, key)| key.clone()).collect()
    }

    fn truncated(&self) -> Refusal {
        Refusal(format!(
            "topic {} has lost records, and with them fences; it must be kept for ever",
            self.log.topic
        ))
    }
}
