//! What the API does to a run. With a state folder, its edits are a file there, and hold for all later runs.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use crossbeam_channel::Sender;
use ebbway_crds::Manifest;
use ebbway_embedded::EmbeddedStore;
use ebbway_fleet::{Edit, Editor, Library, Registry};
use ebbway_local::{
    TopologyFile,
    managed::Report,
    run::{AddStages, Delivery, Run, Witness},
};
use futures::executor::block_on;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, broadcast, oneshot, watch};

use crate::{
    api::Desk,
    fences::{self, unstorable},
    gateway::{Answer, Entry, Listener, Notice, Order},
    log::Log,
    service::book::Book,
};

const EDITS_AT_ONCE: usize = 256;
const EDITS_FILE: &str = "edits.jsonl";

/// The tag of a line is its version.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line<T> {
    V1(T),
}

struct Edited {
    registry: Registry,
    /// It is made anew from the log at each start.
    edits: Arc<Library>,
    editor: Editor,
    log: Option<Log>,
    book: Option<Arc<Book>>,
    manifest: Arc<Manifest>,
}

impl Edited {
    async fn apply(&mut self, edits: Vec<Edit>) -> Result<()> {
        edits.iter().try_for_each(|edit| self.book.iter().try_for_each(|book| book.apply(edit)))?;
        let (latest, edits) = (
            self.editor.summary.version + edits.len() as u64,
            Vec::from_iter((self.editor.summary.version + 1..).zip(edits)),
        );
        self.registry.apply(&mut self.editor, &edits).await.map_err(unstorable)?;
        self.editor.commit(latest).await.map_err(unstorable)
    }

    async fn add_stages(&mut self) -> Result<Box<AddStages<'static>>> {
        let (summary, manifest) = (&self.editor.summary, self.manifest.clone());
        let catalogue =
            self.registry.catalogue((&self.edits, summary), summary.version).await.map_err(unstorable)?;
        Ok(Box::new(move |pipeline, source| {
            ebbway_fleet::add_stages(pipeline, &manifest.topology, &manifest.policy, source, &catalogue)
        }))
    }
}

#[derive(Clone)]
pub struct Fences(Arc<Mutex<Edited>>);

impl Fences {
    pub fn open(
        file: &TopologyFile,
        paths: &[PathBuf],
        state: Option<&Path>,
        book: Option<Arc<Book>>,
    ) -> Result<Self> {
        let folder = state.filter(|folder| book.is_some() || folder.join(EDITS_FILE).exists());
        let (log, manifest) =
            (folder.map(|folder| Log::open(folder, EDITS_FILE)).transpose()?, file.manifest.clone().into());
        let store = Arc::new(EmbeddedStore::scratch()?);
        let (registry, edits) = (fences::registry(file, paths, store.clone())?, Library::new(store, "edits"));
        let mut edited = Edited {
            registry,
            editor: block_on(Editor::claim(edits.clone())).map_err(unstorable)?,
            edits,
            log,
            book,
            manifest,
        };
        while let Some(log) = &mut edited.log {
            let lines = std::iter::from_fn(|| log.next().transpose()).take(EDITS_AT_ONCE);
            match lines.map(|line| line.map(|Line::V1(edit)| edit)).collect::<Result<Vec<_>, _>>()? {
                edits if edits.is_empty() => break,
                edits => block_on(edited.apply(edits))?,
            }
        }
        Ok(Self(Arc::new(edited.into())))
    }

    pub fn is_edited(&self) -> bool {
        block_on(self.0.lock()).editor.summary.version > 0
    }

    pub async fn add_stages(&self) -> Result<Box<AddStages<'static>>> {
        self.0.lock().await.add_stages().await
    }
}

pub struct RunDesk {
    fences: Fences,
    deliveries: Sender<Delivery>,
    listener: Option<Listener>,
    /// Closed once the run has ended.
    report: watch::Receiver<Report>,
}

struct Reporter(watch::Sender<Report>);

impl Witness for Reporter {
    fn on_report(&mut self, report: &Report) {
        self.0.send_replace(report.clone());
    }
}

impl RunDesk {
    pub fn join(run: &mut Run, fences: Fences, listener: Option<Listener>) -> Self {
        let (reporter, report) = watch::channel(Report::default());
        run.witnesses.push(Box::new(Reporter(reporter)));
        Self { fences, deliveries: run.deliveries(), listener, report }
    }

    fn listener(&self) -> Result<&Listener> {
        self.listener.as_ref().context("this run does not listen for terminals")
    }
}

#[async_trait]
impl Desk for RunDesk {
    async fn edit(&self, edit: Edit) -> Result<()> {
        const ENDED: &str = "the run has ended, so its fences and its state cannot be changed";
        self.report.has_changed().ok().context(ENDED)?;
        let (fences, deliveries, (done, is_done)) =
            (self.fences.clone(), self.deliveries.clone(), oneshot::channel());
        // On a thread of its own, it is not cut short if the caller leaves.
        let work = move || {
            let mut edited = fences.0.blocking_lock();
            edited.log.iter().try_for_each(|log| {
                log.append([serde_json::json!(Line::V1(&edit)).to_string()].into_iter())
            })?;
            let removed = edit.removed_vehicle().into_iter().cloned().collect();
            block_on(edited.apply(vec![edit]))?;
            _ = deliveries.send(Delivery::Change(block_on(edited.add_stages())?, removed));
            deliveries.send(Delivery::Receipt(Box::new(move || _ = done.send(())))).ok().context(ENDED)
        };
        tokio::task::spawn_blocking(work).await??;
        let mut report = self.report.clone();
        tokio::select! {
            biased;
            done = is_done => done.ok().context(ENDED),
            _ = report.wait_for(|_| false) => anyhow::bail!(ENDED),
        }
    }

    async fn change_roster(&self, entries: Vec<Entry>) -> Result<()> {
        self.listener()?.change_roster(entries).await
    }

    async fn send(&self, order: Order) -> Result<broadcast::Receiver<Answer>> {
        let answers = self.listener()?.answers.subscribe();
        self.listener()?.notify(Notice::Order(order)).await.map(|()| answers)
    }

    async fn live(&self, _: &str, _: &str) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    async fn reports(&self) -> Result<Vec<Report>> {
        Ok(vec![self.report.borrow().clone()])
    }
}
