//! Where events and rejected rows go.

use std::{
    collections::BTreeMap,
    fs::{File, OpenOptions},
    io::{self, BufWriter, IsTerminal, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::PathBuf,
};

use anyhow::{Context, Result};
use compact_str::CompactString;
use ebbway_records::{Fault, Rejection};

use super::{Line, Witness, progress::Bar};

#[derive(Default)]
pub struct Totals {
    pub events: BTreeMap<&'static str, u64>,
    /// By stage, the rows that came too late for it.
    pub late: BTreeMap<CompactString, u64>,
    /// The count for each kind of fault, and its first case.
    pub faults: BTreeMap<Fault, (u64, Rejection)>,
    pub rejected_path: Option<PathBuf>,
}

pub struct Outlet {
    pub bar: Bar,
    pub witnesses: Vec<Box<dyn Witness>>,
    /// Counted only for witnesses.
    pub by_stage: BTreeMap<CompactString, u64>,
    events: File,
    events_share_the_screen: bool,
    /// Opened at the first rejection.
    rejected: Option<BufWriter<File>>,
    is_durable: bool,
    totals: Totals,
}

impl Outlet {
    pub fn new(
        rejected_path: Option<PathBuf>,
        is_durable: bool,
        is_quiet: bool,
        witnesses: Vec<Box<dyn Witness>>,
    ) -> Result<Self> {
        // Unlike `Stdout`, a file has no buffer of its own and can be synced.
        let events =
            File::from(io::stdout().as_fd().try_clone_to_owned().context("standard output is closed")?);
        let events = if is_quiet { File::create("/dev/null")? } else { events };
        let totals = Totals { rejected_path, ..Totals::default() };
        Ok(Self {
            bar: Bar::new(),
            witnesses,
            by_stage: BTreeMap::new(),
            events_share_the_screen: events.is_terminal(),
            events,
            rejected: None,
            is_durable,
            totals,
        })
    }

    /// One write has whole lines only, so a kill between two tears none.
    pub fn write<'a>(&mut self, events: impl Iterator<Item = &'a Line>) -> Result<()> {
        let mut lines = Vec::new();
        for event in events {
            *self.totals.events.entry(event.kind).or_default() += 1;
            lines.extend_from_slice(&event.json);
            if !self.witnesses.is_empty() {
                *self.by_stage.entry(event.stage.clone()).or_default() += 1;
                self.witnesses.iter_mut().for_each(|witness| witness.on_event(event));
            }
        }
        let mut write = || self.events.write_all(&lines);
        if self.events_share_the_screen && !lines.is_empty() { self.bar.aside(write) } else { write() }
            .context("cannot write events")
    }

    pub fn count_late(&mut self, stages: Vec<CompactString>) {
        stages.into_iter().for_each(|stage| *self.totals.late.entry(stage).or_default() += 1);
    }

    pub fn reject(&mut self, rejection: &Rejection) -> Result<()> {
        self.totals.faults.entry(rejection.fault).or_insert_with(|| (0, rejection.clone())).0 += 1;
        let file = match &mut self.rejected {
            Some(file) => file,
            unopened => unopened.insert(BufWriter::new(open_rejected(&mut self.totals.rejected_path)?)),
        };
        let mut line = serde_json::to_vec(rejection)?;
        line.push(b'\n');
        file.write_all(&line).context("cannot keep a rejected row")
    }

    pub fn tell(&mut self, tell: impl Fn(&mut dyn Witness) -> Result<()>) -> Result<()> {
        self.witnesses.iter_mut().try_for_each(|witness| tell(&mut **witness))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.tell(|witness| witness.flush())?;
        self.rejected.as_mut().map_or(Ok(()), Write::flush).context("cannot keep the rejected rows")
    }

    /// Makes all output durable, if state is kept and the output goes to files.
    pub fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.tell(|witness| witness.sync())?;
        for file in [Some(&self.events), self.rejected.as_ref().map(BufWriter::get_ref)].into_iter().flatten()
        {
            if self.is_durable && file.metadata()?.is_file() {
                file.sync_data().context("cannot make the output durable")?;
            }
        }
        Ok(())
    }

    pub fn into_totals(self) -> Totals {
        self.totals
    }
}

/// Positions are personal data, so only their owner may read the file.
fn open_rejected(path: &mut Option<PathBuf>) -> Result<File> {
    if let Some(path) = path {
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path);
        return file.with_context(|| format!("cannot keep rejected rows in {}", path.display()));
    }
    let temporary = tempfile::Builder::new().prefix("ebbway-rejected-").suffix(".jsonl").tempfile();
    let (file, kept) = temporary.context("cannot keep rejected rows in the temporary folder")?.keep()?;
    *path = Some(kept);
    Ok(file)
}
