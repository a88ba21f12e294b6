//! How other parts of a process take part in a run.

use std::sync::Arc;

use anyhow::Result;
use compact_str::CompactString;
use crossbeam_channel::Sender;
use ebbway_crds::Source;
use ebbway_engine::{KeptFix, Pipeline};
use ebbway_records::{Batch, Message, MessageDecoder, Timestamp};

use crate::managed::Report;

/// Adds the stages of a source's fixes.
pub type AddStages<'a> = dyn Fn(&mut Pipeline, &Source) + Send + 'a;

pub enum Delivery {
    Records(Batch),
    /// It ends the run.
    Failure(ebbway_files::Error),
    /// Other fences, and vehicles to remove.
    Change(Box<AddStages<'static>>, Vec<CompactString>),
    /// Called once all that came before it is as durable as the run's state is.
    Receipt(Box<dyn FnOnce() + Send>),
}

/// The way in for the records of a source that has no file.
pub struct Inlet {
    pub deliveries: Sender<Delivery>,
    pub(super) decoder: MessageDecoder,
    pub(super) input: u16,
    pub(super) names: Vec<String>,
    pub(super) lines: std::ops::RangeFrom<u64>,
}

impl Inlet {
    /// Each line is a record.
    pub fn decode(&mut self, text: &[u8]) -> Delivery {
        let records = text.split_inclusive(|&byte| byte == b'\n').zip(&mut self.lines);
        let messages = records.map(|(bytes, line)| Message {
            bytes,
            origin: (self.input, line),
            arrived: Timestamp::MAX,
        });
        Delivery::Records(self.decoder.decode(messages, &self.names))
    }
}

pub struct Line {
    pub kind: &'static str,
    pub stage: CompactString,
    pub time: Timestamp,
    /// With its line feed.
    pub json: Vec<u8>,
}

/// What a witness of the input needs to know of one.
pub struct InputFacts {
    pub name: Arc<str>,
    pub source: usize,
    pub header: Option<String>,
}

/// Sees what a run reads and gives. An error ends the run.
#[allow(unused_variables)]
pub trait Witness {
    fn wants_fixes(&self, source: usize) -> bool {
        false
    }

    /// A run that resumes shows its input from the start.
    fn on_input(&mut self, batch: &Batch) -> Result<()> {
        Ok(())
    }

    fn on_fixes(&mut self, source: usize, fixes: &[KeptFix]) {}

    fn on_event(&mut self, event: &Line) {}

    fn on_removal(&mut self, key: &str) {}

    /// At each checkpoint, and at the end.
    fn on_report(&mut self, report: &Report) {}

    /// Called after each piece of work, and now and then while there is none.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes durable all that a run which resumes from here would not show again.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// `is_complete` if the input was read to its end.
    fn finish(&mut self, is_complete: bool) -> Result<()> {
        self.sync()
    }
}
