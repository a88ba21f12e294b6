//! A run's history, which a thread of its own writes to SQLite.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use crossbeam_channel::{Receiver, Sender, bounded};
use ebbway_crds::{Interval, Sink};
use ebbway_engine::KeptFix;
use ebbway_history::{Entry, History, Parcel, Rows};
use ebbway_local::{
    TopologyFile,
    run::{Line, Run, Witness},
};
use futures::executor::block_on;

use crate::{api::Feed, parcels};

const MAX_ROWS: usize = 100_000;
/// Each transaction rewrites a page for each vehicle in it, so few and large ones are cheaper.
const LINGER: Duration = Duration::from_millis(500);
const WAITING_PARCELS: usize = 32;
const EXPIRY_PERIOD: Duration = Duration::from_secs(3600);

enum Job {
    Store(Parcel),
    Sync(Sender<()>),
}

#[derive(Clone)]
pub struct Inbox(Sender<Job>);

impl Inbox {
    pub fn send(&self, parcel: Parcel) -> Option<()> {
        self.0.send(Job::Store(parcel)).ok()
    }

    pub fn sync(&self) -> Option<()> {
        let (done, is_done) = bounded(1);
        self.0.send(Job::Sync(done)).ok().and_then(|()| is_done.recv().ok())
    }
}

pub struct Scribe {
    sink: Sink,
    sources: Vec<String>,
    spared: Vec<String>,
    parcel: Parcel,
    inbox: Inbox,
    feed: Arc<Feed>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Scribe {
    pub fn join(
        run: &mut Run,
        path: &Path,
        file: &TopologyFile,
        feed: Arc<Feed>,
    ) -> Result<(History, Inbox)> {
        let (topology, spared) = (&file.manifest.topology, file.outline.not_of_vehicles.clone());
        let open = || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            History::in_sqlite(path)
        };
        let history = open().with_context(|| format!("cannot keep the history in {}", path.display()))?;
        let (sink, (sender, jobs), own) =
            (topology.history().cloned().unwrap_or_default(), bounded(WAITING_PARCELS), history.clone());
        sink.history
            .as_ref()
            .and_then(|spec| spec.retention)
            .into_iter()
            .for_each(|retention| expire(history.clone(), retention));
        let (inbox, thread) = (Inbox(sender), Some(thread::spawn(move || write(&own, &jobs))));
        let sources = topology.sources.iter().map(|source| source.name.clone()).collect();
        run.witnesses.push(Box::new(Self {
            sink,
            sources,
            spared,
            parcel: Vec::new(),
            inbox: inbox.clone(),
            feed,
            thread,
        }));
        Ok((history, inbox))
    }

    fn failure(&mut self) -> anyhow::Error {
        self.thread
            .take()
            .and_then(|thread| thread.join().ok()?.err())
            .unwrap_or_else(|| anyhow!("the history's thread has ended"))
    }
}

fn write(history: &History, jobs: &Receiver<Job>) -> Result<()> {
    let mut writer = history.writer();
    while let Ok(first) = jobs.recv() {
        let (mut rows, mut job, deadline) = (Rows::default(), Some(first), Instant::now() + LINGER);
        while let Some(Job::Store(parcel)) = job.take_if(|job| matches!(job, Job::Store(_))) {
            parcel.into_iter().for_each(|entry| rows.add(entry));
            job = (rows.count() < MAX_ROWS).then(|| jobs.recv_deadline(deadline).ok()).flatten();
        }
        if rows.count() > 0 {
            block_on(writer.write(&rows, 0))?;
            block_on(writer.settle())?;
        }
        if let Some(Job::Sync(done)) = job {
            _ = done.send(());
        }
    }
    Ok(())
}

fn expire(history: History, retention: Interval) {
    let expire = move || crate::gateway::on_one_thread(async { Ok(history.expire(retention.0).await?) });
    thread::spawn(move || {
        loop {
            expire().unwrap_or_else(|error| tracing::warn!("cannot delete old history: {error:#}"));
            thread::sleep(EXPIRY_PERIOD);
        }
    });
}

impl Witness for Scribe {
    fn wants_fixes(&self, source: usize) -> bool {
        self.sources.get(source).is_some_and(|name| self.sink.takes(name))
    }

    fn on_fixes(&mut self, source: usize, fixes: &[KeptFix]) {
        if !fixes.is_empty() {
            self.parcel
                .push(Entry::Fixes { source: self.sources[source].as_str().into(), fixes: fixes.into() });
        }
    }

    fn on_event(&mut self, Line { kind, stage, time, json }: &Line) {
        if self.sink.takes(stage) {
            self.parcel.push(parcels::event(kind, *time, json));
        }
    }

    fn on_removal(&mut self, key: &str) {
        self.parcel.push(Entry::Forget { key: key.into(), spared: self.spared.clone() });
    }

    fn flush(&mut self) -> Result<()> {
        if self.parcel.is_empty() {
            return Ok(());
        }
        self.feed.add(&self.parcel);
        self.inbox.send(std::mem::take(&mut self.parcel)).ok_or_else(|| self.failure())
    }

    fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.inbox.sync().ok_or_else(|| self.failure())
    }
}
