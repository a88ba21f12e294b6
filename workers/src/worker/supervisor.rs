//! Keeps a task running for each partition that a consumer group gives this worker.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Error, Result, anyhow};
use ebbway_kafka::{Change, Group, Place, Settings};
use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::service::{
    failure::{Backoff, is_fenced, is_lasting},
    lock,
};

/// Together these are under the 30 s that Kubernetes allows a pod by default.
const HANDOVER_TIME: Duration = Duration::from_secs(15);
const LEAVING_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Readiness {
    /// For each group, the partitions that it has given this worker; `None` while the worker is no member.
    groups: Mutex<HashMap<String, Option<usize>>>,
    running: AtomicUsize,
}

impl Readiness {
    pub fn is_ready(&self) -> bool {
        let is_member = lock(&self.groups).values().min().is_some_and(Option::is_some);
        is_member && self.running.load(Relaxed) >= self.owned()
    }

    pub fn owned(&self) -> usize {
        lock(&self.groups).values().flatten().sum()
    }
}

/// One attempt at one partition. When `stop` is cancelled, the task should save its work and return.
pub struct Shift {
    pub place: Place,
    pub group: Group,
    pub stop: CancellationToken,
    pub readiness: Arc<Readiness>,
    is_running: bool,
}

impl Shift {
    /// Says that the partition has been taken over.
    pub fn begin(&mut self) {
        self.is_running = true;
        self.readiness.running.fetch_add(1, Relaxed);
    }
}

impl Drop for Shift {
    fn drop(&mut self) {
        self.readiness.running.fetch_sub(self.is_running.into(), Relaxed);
    }
}

pub struct Supervisor {
    name: String,
    is_member: bool,
    group: Group,
    changes: mpsc::Receiver<Change>,
    readiness: Arc<Readiness>,
    stop: CancellationToken,
    tasks: HashMap<Place, (CancellationToken, JoinHandle<Result<()>>)>,
    failure: Option<Error>,
}

impl Supervisor {
    /// A lasting failure of any task cancels `stop`.
    pub fn join(
        settings: &Settings,
        name: &str,
        topics: Vec<String>,
        readiness: Arc<Readiness>,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let (group, changes) = Group::join(settings, name, topics).inspect_err(|_| stop.cancel())?;
        lock(&readiness.groups).insert(name.into(), None);
        Ok(Self {
            name: name.into(),
            is_member: false,
            group,
            changes,
            readiness,
            stop: stop.clone(),
            tasks: HashMap::new(),
            failure: None,
        })
    }

    pub async fn run<Task>(mut self, task: impl Fn(Shift) -> Task + Clone + Send + 'static) -> Result<()>
    where
        Task: Future<Output = Result<()>> + Send,
    {
        while let Some(change) = self.stop.run_until_cancelled(self.changes.recv()).await {
            match change {
                Some(Change::Assigned(places)) => {
                    places.into_iter().for_each(|place| self.start(place, task.clone()));
                    self.is_member = true;
                    self.report();
                }
                Some(Change::Revoked { places, is_lost, done }) => {
                    self.is_member &= !is_lost;
                    self.end(places, if is_lost { Duration::ZERO } else { HANDOVER_TIME }).await;
                    drop(done);
                }
                None => {
                    self.failure =
                        Some(anyhow!("cannot be a member of the consumer group; the log above says why"));
                    self.stop.cancel();
                }
            }
        }
        self.is_member = false;
        self.end(self.tasks.keys().cloned().collect(), HANDOVER_TIME).await;
        self.group.leave();
        _ = timeout(LEAVING_TIME, async { while self.changes.recv().await.is_some() {} }).await;
        self.failure.map_or(Ok(()), Err)
    }

    fn report(&self) {
        lock(&self.readiness.groups).insert(self.name.clone(), self.is_member.then_some(self.tasks.len()));
    }

    fn start<Task>(&mut self, place: Place, task: impl Fn(Shift) -> Task + Send + 'static)
    where
        Task: Future<Output = Result<()>> + Send,
    {
        let (stop, stop_all) = (self.stop.child_token(), self.stop.clone());
        let (group, readiness, key, token) =
            (self.group.clone(), self.readiness.clone(), place.clone(), stop.clone());
        let attempts = async move {
            let mut backoff = Backoff::new();
            while !stop.is_cancelled() {
                let shift = Shift {
                    place: place.clone(),
                    group: group.clone(),
                    stop: stop.clone(),
                    readiness: readiness.clone(),
                    is_running: false,
                };
                let Err(error) = task(shift).await else { break };
                if is_lasting(&error) {
                    stop_all.cancel();
                    return Err(error).context(place);
                }
                warn!("{place}: {error:#}; going back to its checkpoint");
                // Claiming it back at once could fence out its true owner. The group must say who that is.
                if is_fenced(&error) && !stop.is_cancelled() {
                    group.rejoin();
                    stop.cancelled().await;
                }
                stop.run_until_cancelled(backoff.wait()).await;
            }
            Ok(())
        };
        self.tasks.insert(key, (token, tokio::spawn(attempts)));
    }

    /// A task that is cut short only leaves more for the next owner to replay.
    async fn end(&mut self, places: Vec<Place>, patience: Duration) {
        let deadline = Instant::now() + patience;
        let tasks: Vec<_> = places.into_iter().filter_map(|place| self.tasks.remove_entry(&place)).collect();
        self.report();
        tasks
            .iter()
            .for_each(|(_, (stop, task))| if patience.is_zero() { task.abort() } else { stop.cancel() });
        for (place, (_, mut task)) in tasks {
            match timeout_at(deadline, &mut task).await {
                Ok(Ok(Ok(()))) => info!("{place}: handed over"),
                Ok(Ok(Err(error))) => _ = self.failure.get_or_insert(error),
                _ => {
                    task.abort();
                    warn!("{place}: given up with no checkpoint");
                }
            }
        }
    }
}
