//! A run's archive.
//!
//! The files of an input that can be read again are named for it and cut at the same records each time, so a run that is
//! repeated or resumed writes the same files. Live records wait in a journal in the state folder until their file is due.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ebbway_archive::{Archive, Record, Records};
use ebbway_crds::{Sink, StreamTopologySpec};
use ebbway_local::{
    run::{InputFacts, Run, Witness},
    wall_time_before,
};
use ebbway_records::{Batch, Timestamp};
use ebbway_sdo::versioned::after_version;
use tokio::runtime::Runtime;

/// A journal is this, the name of its file, the headers, and then the records.
const FORMAT_VERSION: u8 = 1;

type Destination = (Archive, Arc<Runtime>);

/// What waits of one source.
struct Pile {
    source: String,
    has_position: bool,
    headers: Vec<String>,
    records: Records,
    /// That of the next file, and when it was begun.
    name: Option<(String, Instant)>,
    files: u64,
    journal_path: Option<PathBuf>,
    journal: Option<BufWriter<File>>,
}

pub struct Archivist {
    destination: Destination,
    every: Duration,
    fingerprint: Option<u128>,
    /// For each input that is archived, its name, its pile and its header there.
    inputs: Vec<Option<(Arc<str>, usize, usize)>>,
    piles: Vec<Pile>,
    /// For the records that have no time.
    latest: Timestamp,
}

impl Archivist {
    pub fn new(
        run: &Run,
        topology: &StreamTopologySpec,
        (sink, every): (&Sink, Duration),
        state: Option<&Path>,
        destination: Destination,
    ) -> Result<Self> {
        let (fingerprint, mut headers) = (run.fingerprint()?, vec![Vec::new(); topology.sources.len()]);
        let place = |InputFacts { name, source, header }| {
            headers[source].extend(header);
            sink.takes(&topology.sources[source].name)
                .then(|| (name, source, headers[source].len().saturating_sub(1)))
        };
        let (inputs, mut piles) = (run.input_facts()?.into_iter().map(place).collect(), Vec::new());
        for (source, headers) in topology.sources.iter().zip(headers) {
            let path = state.map(|folder| folder.join(format!("archive-{}.journal", source.name)));
            if let Some(path) = path.as_ref().filter(|path| path.exists()) {
                recover(path, &source.name, &destination)
                    .with_context(|| format!("cannot archive {}", path.display()))?;
            }
            let (journal_path, has_position) =
                (path.filter(|_| fingerprint.is_none()), source.position.is_some());
            let (source, records) = (source.name.clone(), Records::new(&headers));
            piles.push(Pile {
                source,
                has_position,
                headers,
                records,
                name: None,
                files: 0,
                journal_path,
                journal: None,
            });
        }
        Ok(Self { destination, every, fingerprint, inputs, piles, latest: wall_time_before(Duration::ZERO) })
    }

    fn add(&mut self, pile: usize, record: Record) -> Result<()> {
        let pile = &mut self.piles[pile];
        if pile.name.is_none() {
            pile.begin(self.fingerprint.unwrap_or_else(|| wall_time_before(Duration::ZERO).0 as u128))?;
        }
        pile.journal
            .as_mut()
            .map(|journal| postcard::to_io(&record, journal))
            .transpose()
            .context("cannot write the archive's journal")?;
        pile.records.push(record);
        if pile.records.is_full() { pile.file(&self.destination) } else { Ok(()) }
    }
}

/// What a power cut has torn was never acknowledged.
fn recover(path: &Path, source: &str, (archive, runtime): &Destination) -> Result<()> {
    let bytes = fs::read(path)?;
    let whole = bytes
        .first()
        .is_some_and(|&version| version != 0)
        .then(|| after_version(&bytes, FORMAT_VERSION))
        .transpose()?;
    if let Some(((name, headers), mut rest)) =
        whole.and_then(|bytes| postcard::take_from_bytes::<(&str, Vec<String>)>(bytes).ok())
    {
        let mut records = Records::new(&headers);
        while let Some((record, after)) =
            postcard::take_from_bytes::<Record>(rest).ok().filter(|(record, _)| !record.text.is_empty())
        {
            records.push(record);
            rest = after;
        }
        runtime.block_on(archive.write(source, name, &records))?;
    }
    Ok(fs::remove_file(path)?)
}

impl Pile {
    fn begin(&mut self, origin: u128) -> Result<()> {
        let name = format!("{origin:032x}-{:06}", self.files);
        if let Some(path) = &self.journal_path {
            let file = File::options().create(true).write(true).truncate(true).mode(0o600).open(path);
            let file = BufWriter::new(file.with_context(|| format!("cannot write {}", path.display()))?);
            self.journal = Some(postcard::to_io(&(FORMAT_VERSION, &name, &self.headers), file)?);
        }
        (self.name, self.files) = (Some((name, Instant::now())), self.files + 1);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        if let Some(journal) = &mut self.journal {
            journal
                .flush()
                .and_then(|()| journal.get_ref().sync_data())
                .context("cannot write the archive's journal")?;
        }
        Ok(())
    }

    fn file(&mut self, (archive, runtime): &Destination) -> Result<()> {
        if let Some((name, _)) = self.name.take() {
            // Or a crash could replace the file with a shorter one.
            self.sync()?;
            runtime.block_on(archive.write(&self.source, &name, &self.records))?;
            self.records.clear();
            self.journal.take().and(self.journal_path.as_ref()).map(fs::remove_file).transpose()?;
        }
        Ok(())
    }
}

impl Witness for Archivist {
    fn on_input(&mut self, batch: &Batch) -> Result<()> {
        for row in &batch.rows {
            if let Some((_, pile, header)) = self.inputs[usize::from(row.input)] {
                self.add(
                    pile,
                    Record::of_row(batch, row, self.piles[pile].has_position, self.latest).under(header),
                )?;
                self.latest = if row.fault.is_none() { row.time } else { self.latest };
            }
        }
        for rejection in &batch.rejected {
            if let Some(&(_, pile, header)) =
                self.inputs.iter().flatten().find(|(name, ..)| **name == rejection.input)
            {
                self.add(pile, Record::of_rejection(rejection, self.latest).under(header))?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let is_due = |pile: &&mut Pile| {
            self.fingerprint.is_none()
                && pile.name.as_ref().is_some_and(|(_, begun)| begun.elapsed() >= self.every)
        };
        self.piles.iter_mut().filter(is_due).try_for_each(|pile| pile.file(&self.destination))
    }

    fn sync(&mut self) -> Result<()> {
        self.piles.iter_mut().try_for_each(Pile::sync)
    }

    /// A file that is cut short must not replace the whole one of an earlier run.
    fn finish(&mut self, is_complete: bool) -> Result<()> {
        self.piles
            .iter_mut()
            .filter(|_| is_complete || self.fingerprint.is_none())
            .try_for_each(|pile| pile.file(&self.destination))
    }
}
