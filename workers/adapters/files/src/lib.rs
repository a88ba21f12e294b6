//! Records from files and standard input, as one stream of batches in time or arrival order.

mod decode;
mod input;
mod merge;
mod pieces;
mod progress;
mod sort;
mod translate;

use std::{io, sync::Arc, thread};

use crossbeam_channel::{Receiver, bounded};
use ebbway_records::{Batch, HeaderError};
pub use input::{Input, Opener, fingerprint};
pub use progress::{Phase, Progress};
pub use translate::{Translate, Translator, line_length, read_line};

use crate::{decode::Decoding, merge::Merge, sort::Sorter};

/// Each input that is read side by side with others needs a thread and buffers.
pub const MAX_ARRIVAL_INPUTS: usize = 256;
const MAX_MERGED_INPUTS: usize = 8;
const SORT_BUFFER_BYTES: usize = 24 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// As if all rows were sorted by time, with ties in the order of the inputs and their rows.
    Time,
    /// Inputs are merged by time, each keeping its own order.
    Arrival,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {input}")]
    Read { input: Arc<str>, source: io::Error },
    #[error("cannot use {input}")]
    Header { input: Arc<str>, source: HeaderError },
    #[error("cannot sort in {}; TMPDIR names another folder", std::env::temp_dir().display())]
    Sort(#[source] io::Error),
}

type Batches = Box<dyn Iterator<Item = Result<Batch, Error>>>;

/// Reads in the background. The channel closes after the last batch or the first error, and dropping it
/// stops the reading. Each row's `input` is its index in `inputs`.
pub fn read(
    inputs: Vec<Input>,
    order: Order,
    threads: usize,
    progress: Arc<Progress>,
) -> Receiver<Result<Batch, Error>> {
    let (sender, receiver) = bounded(0);
    thread::spawn(move || {
        let mut reader = Reader { inputs, threads, progress };
        let mut emit = |batch| sender.send(Ok(batch)).is_ok();
        if let Err(error) = reader.run(order, &mut emit) {
            _ = sender.send(Err(error));
        }
    });
    receiver
}

struct Reader {
    inputs: Vec<Input>,
    threads: usize,
    progress: Arc<Progress>,
}

impl Reader {
    fn run(&mut self, order: Order, emit: &mut dyn FnMut(Batch) -> bool) -> Result<(), Error> {
        for index in 0..self.inputs.len() {
            if self.inputs[index].is_file()
                && let Some(order) = self.decoding(index)?.find_date_order()?
            {
                self.inputs[index].schema.set_date_order(order);
            }
        }
        let batches = if order == Order::Arrival || self.is_sorted()? {
            self.begin(Phase::Reading);
            let threads = (self.threads / self.inputs.len()).max(1);
            let streams = (0..self.inputs.len()).map(|index| self.batches(index, threads));
            let merge = if order == Order::Arrival { Merge::of_arrivals } else { Merge::of_sorted };
            merge(streams.collect::<Result<_, Error>>()?)
        } else {
            self.begin(Phase::Sorting);
            let mut sorter = Sorter::new(SORT_BUFFER_BYTES);
            for index in 0..self.inputs.len() {
                for batch in self.batches(index, self.threads)? {
                    let mut batch = batch?;
                    let rejected = std::mem::take(&mut batch.rejected);
                    if !rejected.is_empty() && !emit(Batch::of_rejected(rejected)) {
                        return Ok(());
                    }
                    sorter.push(batch)?;
                }
            }
            self.progress.begin(Phase::Reading, Some(sorter.rows()));
            let progress = self.progress.clone();
            Box::new(
                sorter
                    .finish()?
                    .inspect(move |batch| progress.add(batch.as_ref().map_or(0, |batch| batch.rows.len()))),
            )
        };
        for batch in batches {
            if !emit(batch?) {
                break;
            }
        }
        Ok(())
    }

    /// Reading a file twice costs less than sorting it, and needs no space.
    fn is_sorted(&self) -> Result<bool, Error> {
        if self.inputs.len() > MAX_MERGED_INPUTS || !self.inputs.iter().all(Input::is_file) {
            return Ok(false);
        }
        self.begin(Phase::CheckingOrder);
        for index in 0..self.inputs.len() {
            if !self.decoding(index)?.check_sorted(self.threads)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn begin(&self, phase: Phase) {
        self.progress.begin(phase, self.inputs.iter().map(|input| input.len).sum());
    }

    fn batches(&self, index: usize, threads: usize) -> Result<Batches, Error> {
        let (batches, mut latest) = (self.decoding(index)?.batches(threads), None);
        if !self.inputs[index].schema.inlines_rejected {
            return Ok(batches);
        }
        Ok(Box::new(batches.map(move |batch| {
            batch.map(|mut batch| {
                batch.inline_rejected(index as u16, &mut latest);
                batch
            })
        })))
    }

    fn decoding(&self, index: usize) -> Result<Decoding, Error> {
        Decoding::open(&self.inputs[index], index as u16, self.progress.counter())
    }
}
