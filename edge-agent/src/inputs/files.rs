//! The files that `--input` names, on their way to the spool.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result, ensure};
use ebbway_crds::{Format, Source};
use ebbway_files::{Input, Order, read_line};
use ebbway_local::{TopologyFile, run::InputArgument};
use ebbway_records::Schema;
use tokio::sync::mpsc;

use super::lines::{Lines, MAX_MESSAGE_BYTES, TOO_LONG, is_cut};
use crate::{inbox::Slot, topology::Given};

/// The number of a file's source, a line's number and its text.
type Line = (usize, u64, Vec<u8>);

pub struct Files {
    pub given: Given,
    /// The same only for the same lines in the same order.
    pub fingerprint: Option<u128>,
    /// Those whose records have times. They are merged by those, and may be in any of the forms that `ebbway run` takes.
    dated: Vec<(usize, Input)>,
    plain: Vec<(usize, PathBuf)>,
    sources: Vec<Source>,
}

impl Files {
    pub fn open(file: &TopologyFile, arguments: &[InputArgument]) -> Result<Self> {
        let topology = &file.manifest.topology;
        let (mut given, mut dated, mut plain) = (Given::new(), Vec::new(), Vec::new());
        for argument in arguments {
            let (index, path) = (argument.source_in(topology)?, &argument.path);
            let (source, mut header) = (&topology.sources[index], None);
            if source.time.is_none() || source.format == Format::Nmea {
                plain.push((index, path.clone()));
            } else {
                let input = Input::new(
                    path,
                    Schema::new(source, &topology.unshifted_regions)?,
                    source.encoding.as_deref(),
                )?;
                header = (source.format == Format::Csv).then(|| input.columns()).transpose()?;
                dated.push((index, input));
            }
            ensure!(
                given.insert(index, header.clone()).is_none_or(|other| other == header),
                "the files of source `{}` have different columns",
                source.name
            );
        }
        let (numbers, inputs): (Vec<_>, Vec<_>) = dated.into_iter().unzip();
        let fingerprint =
            ebbway_files::fingerprint(&inputs, b"")?.filter(|_| plain.is_empty() && !inputs.is_empty());
        Ok(Self {
            given,
            fingerprint,
            dated: numbers.into_iter().zip(inputs).collect(),
            plain,
            sources: topology.sources.clone(),
        })
    }

    /// Leaves out the lines of a source that has no slot, and the first `done` of the others.
    pub async fn read(self, slots: BTreeMap<usize, Slot>, gateway: &str, done: u64) -> Result<()> {
        let (sender, mut receiver) = mpsc::channel::<Result<Vec<Line>>>(1);
        for (source, path) in self.plain {
            let sender = sender.clone();
            thread::spawn(move || {
                read_plain(source, &path, &sender)
                    .with_context(|| format!("cannot read {}", path.display()))
                    .map_err(|error| sender.blocking_send(Err(error)).is_ok())
            });
        }
        let dated = Vec::from_iter(self.dated.iter().map(|(source, _)| *source));
        if !dated.is_empty() {
            let sender = sender.clone();
            thread::spawn(move || read_dated(self.dated, &sender));
        }
        drop(sender);
        let mut readers = BTreeMap::from_iter(
            slots.iter().map(|(&index, slot)| (index, Lines::new(&self.sources[index], slot, gateway))),
        );
        slots.values().for_each(|slot| slot.set_up(true));
        let mut to_skip = done;
        while let Some(lines) = receiver.recv().await {
            for (source, number, text) in lines? {
                let (Some(slot), Some(reader)) = (slots.get(&source), readers.get_mut(&source)) else {
                    continue;
                };
                slot.count_bytes(text.len());
                match to_skip.checked_sub(1) {
                    Some(rest) => to_skip = rest,
                    // Its reader has found the header and the records already.
                    None if dated.contains(&source) => slot.put(text, number, None).await,
                    None if is_cut(&text) => slot.reject(&text, TOO_LONG).await,
                    None => reader.take(&text, number, true).await,
                }
            }
        }
        Ok(())
    }
}

fn read_dated(dated: Vec<(usize, Input)>, sender: &mpsc::Sender<Result<Vec<Line>>>) -> Option<()> {
    let (sources, mut inputs): (Vec<_>, Vec<_>) = dated.into_iter().unzip();
    // A bad line keeps its place, and is rejected when it is decoded again.
    inputs.iter_mut().for_each(|input| input.schema.inlines_rejected = true);
    for batch in ebbway_files::read(inputs, Order::Arrival, 1, Arc::default()) {
        let lines = batch.map(|batch| {
            batch
                .rows
                .iter()
                .map(|row| (sources[usize::from(row.input)], row.line, batch.text(row).into()))
                .collect()
        });
        sender.blocking_send(lines.map_err(Into::into)).ok()?;
    }
    Some(())
}

fn read_plain(source: usize, path: &Path, sender: &mpsc::Sender<Result<Vec<Line>>>) -> Result<()> {
    let reader: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut reader = BufReader::new(reader);
    for number in 1.. {
        let mut line = Vec::new();
        if !read_line(&mut reader, &mut line, MAX_MESSAGE_BYTES)? {
            break;
        }
        let mut rest = if is_cut(&line) { line.clone() } else { Vec::new() };
        while is_cut(&rest) && read_line(&mut reader, &mut rest, MAX_MESSAGE_BYTES)? {}
        if sender.blocking_send(Ok(vec![(source, number, line)])).is_err() {
            break;
        }
    }
    Ok(())
}
