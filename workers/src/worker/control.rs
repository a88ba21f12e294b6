//! Follows the topology's control log, and can give the fences as of any version in it.
//!
//! The edits are applied to a library in the state store, once for all workers, so none reads the log from its start. Whoever
//! finds that the library does not keep up with the log takes it over.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use ebbway_fleet::{Catalogue, Editor, Library, Registry, Summary};
use ebbway_kafka::{Chunk, Fetcher, Place};
use ebbway_sdo::Key;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, timeout},
};

use crate::{
    fences::unstorable,
    service::{
        Deployment,
        command::Command,
        failure::{Refusal, is_fenced, persist},
    },
};

const POLL: Duration = Duration::from_millis(10);
/// How long another worker has to apply an edit. It doubles for each time that this one has lately lost the library.
const FIRST_PATIENCE: Duration = Duration::from_millis(150);
const RIVALRY: Duration = Duration::from_secs(60);
/// How soon a store that has rolled back is noticed.
const IDLE_CHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Status {
    pub version: u64,
    pub rekeyed_sources: BTreeSet<String>,
    is_caught_up: bool,
}

pub struct Control {
    pub log: Place,
    library: Arc<Library>,
    status: watch::Sender<Status>,
    known: Mutex<(Registry, Summary)>,
}

impl Control {
    pub fn new(log: Place, registry: Registry, library: Arc<Library>) -> Self {
        Self {
            log,
            library,
            status: watch::Sender::default(),
            known: Mutex::new((registry, Summary::default())),
        }
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Waits until all that the log held at the start has been applied.
    pub async fn caught_up(&self) {
        _ = self.status().wait_for(|status| status.is_caught_up).await;
    }

    pub async fn follow(&self, deployment: &Deployment, fetcher: &Fetcher) -> Result<()> {
        let mut ousted_at = Vec::<Instant>::new();
        loop {
            let attempt = || async {
                match self.keep_up(deployment, fetcher, &ousted_at).await {
                    Err(error) if is_fenced(&error) => Ok(Some(Instant::now())),
                    result => result.map(|()| None),
                }
            };
            let ousted = persist(attempt).await?;
            ousted_at.retain(|at| at.elapsed() < RIVALRY);
            ousted_at.extend(ousted);
        }
    }

    /// Returns when the reading should start anew, from where the library is.
    async fn keep_up(&self, deployment: &Deployment, fetcher: &Fetcher, ousted_at: &[Instant]) -> Result<()> {
        let summary = self.library.summary().await.map_err(unstorable)?;
        let (held, mut next, mut editor) =
            (deployment.cluster.offsets(&self.log).await?, summary.version, None);
        ensure!((held.start..=held.end).contains(&(next as i64)), self.truncated());
        let mut subscription = fetcher.subscribe(&self.log, next as i64);
        self.publish(summary, held.end).await;
        loop {
            let Ok(chunk) = timeout(IDLE_CHECK, subscription.next()).await else {
                if self.library.version().await.map_err(unstorable)? < next {
                    return Ok(());
                }
                continue;
            };
            let chunk = chunk?;
            let start = std::mem::replace(&mut next, chunk.next_offset as u64);
            let patience =
                FIRST_PATIENCE * (1 << ousted_at.iter().filter(|at| at.elapsed() < RIVALRY).count().min(7));
            if editor.is_none() && !self.await_version(next, patience).await? {
                editor = Some(Editor::claim(self.library.clone()).await.map_err(unstorable)?);
            }
            let summary = match &mut editor {
                Some(editor) if editor.summary.version < start => return Ok(()),
                Some(editor) => self.apply(editor, &chunk).await?,
                None => self.library.summary().await.map_err(unstorable)?,
            };
            self.publish(summary, held.end).await;
        }
    }

    /// Returns false once the library has not moved for about `patience`.
    async fn await_version(&self, wanted: u64, patience: Duration) -> Result<bool> {
        let patience = patience.mul_f64(1.0 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX));
        let (mut seen, mut moved_at) = (0, Instant::now());
        while moved_at.elapsed() < patience {
            let version = self.library.version().await.map_err(unstorable)?;
            if version >= wanted {
                return Ok(true);
            } else if std::mem::replace(&mut seen, version) != version {
                moved_at = Instant::now();
            }
            sleep(POLL).await;
        }
        Ok(false)
    }

    async fn apply(&self, editor: &mut Editor, chunk: &Chunk) -> Result<Summary> {
        let (mut edits, done) = (Vec::new(), editor.summary.version);
        for record in chunk.records().filter(move |record| record.offset as u64 >= done) {
            match Command::decode(record.bytes, record.offset)? {
                None => {
                    tracing::warn!("offset {} of {} is no command, and is ignored", record.offset, self.log)
                }
                Some(Command::Rekey { source }) => _ = editor.summary.notes.insert(source),
                Some(Command::Edit(edit)) => edits.push((record.offset as u64 + 1, edit)),
            }
        }
        self.known.lock().await.0.apply(editor, &edits).await.map_err(unstorable)?;
        editor.commit(done.max(chunk.next_offset as u64)).await.map_err(unstorable)?;
        Ok(editor.summary.clone())
    }

    /// That of a store which has rolled back is older, and changes nothing.
    async fn publish(&self, summary: Summary, end_at_start: i64) {
        let (_, known) = &mut *self.known.lock().await;
        if summary.version >= known.version {
            *known = summary;
        }
        self.status.send_modify(|status| {
            (status.version, status.rekeyed_sources) = (known.version, known.notes.clone());
            status.is_caught_up |= known.version as i64 >= end_at_start;
        });
    }

    /// Waits if another worker has seen `version` sooner.
    pub async fn catalogue(&self, deployment: &Deployment, version: u64) -> Result<Catalogue> {
        if self.status.borrow().version < version {
            ensure!(deployment.cluster.offsets(&self.log).await?.end as u64 >= version, self.truncated());
            self.status().wait_for(|status| status.version >= version).await?;
        }
        let (registry, summary) = &mut *self.known.lock().await;
        registry.catalogue((&self.library, summary), version).await.map_err(unstorable)
    }

    /// The vehicles removed after one version, up to and including another.
    pub async fn removed_vehicles(&self, after: u64, through: u64) -> Vec<Key> {
        self.known.lock().await.1.removed_vehicles(after, through)
    }

    fn truncated(&self) -> Refusal {
        Refusal(format!(
            "topic {} has lost records, and with them fences; it must be kept for ever",
            self.log.topic
        ))
    }
}
