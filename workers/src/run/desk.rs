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
use ebbway_fleet::{Edit, Registry};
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

const EDITS_FILE: &str = "edits.jsonl";

/// The tag of a line is its version.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line<T> {
    V1(T),
}

struct Edited {
    registry: Registry,
    version: u64,
    log: Option<Log>,
    book: Option<Arc<Book>>,
    manifest: Arc<Manifest>,
}

impl Edited {
    async fn apply(&mut self, edit: &Edit) -> Result<()> {
        self.version += 1;
        self.book.iter().try_for_each(|book| book.apply(edit))?;
        self.registry.apply(self.version, edit).await.map_err(unstorable)
    }

    async fn add_stages(&mut self) -> Result<Box<AddStages<'static>>> {
        let (catalogue, manifest) =
            (self.registry.catalogue(self.version).await.map_err(unstorable)?, self.manifest.clone());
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
        let mut edited = Edited { registry: fences::registry(file, paths)?, version: 0, log, book, manifest };
        while let Some(Line::V1(edit)) = edited.log.as_mut().map(Log::next).transpose()?.flatten() {
            block_on(edited.apply(&edit))?;
        }
        Ok(Self(Arc::new(edited.into())))
    }

    pub fn is_edited(&self) -> bool {
        block_on(self.0.lock()).version > 0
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
            block_on(edited.apply(&edit))?;
            _ = deliveries.send(Delivery::Change(
                block_on(edited.add_stages())?,
                edit.removed_vehicle().into_iter().cloned().collect(),
            ));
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
