//! Where events and rejected records go. It holds both spools, as the one must be durable before the other grows.

use std::{
    cell::RefCell,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    rc::Rc,
};

use anyhow::{Context, Result};
use ebbway_crds::Sink;
use ebbway_engine::{EventWriter, Output};
use ebbway_records::Rejection;

use super::message;
use crate::{
    counts::{Counts, EVENTS, LOST, RECORDS},
    inputs::Identity,
    spool::Spool,
    uplink::Outbound,
};

const FRAME_BYTES: usize = 32 << 10;
/// With its batch, a message must stay under a broker's default limit of 1 MiB.
const MAX_EVENT_BYTES: usize = 900 << 10;
/// There are two such files, the older with `.old` after its name.
const REJECTED_FILE_BYTES: u64 = 1 << 20;

pub struct Outlet {
    pub intake: Spool,
    pub outbox: Rc<RefCell<Spool>>,
    pub identity: Identity,
    counts: Rc<Counts>,
    rejected_path: PathBuf,
    has_rejected: bool,
    writer: EventWriter,
    frame: (u32, Vec<u8>),
}

impl Outlet {
    pub fn new(
        intake: Spool,
        outbox: Spool,
        identity: Identity,
        counts: Rc<Counts>,
        rejected_path: PathBuf,
    ) -> Self {
        let (writer, frame) = Default::default();
        Self {
            intake,
            outbox: Rc::new(outbox.into()),
            identity,
            counts,
            rejected_path,
            has_rejected: false,
            writer,
            frame,
        }
    }

    pub fn count(&self, outcomes: [(&str, u64); 3]) {
        outcomes.into_iter().for_each(|(outcome, count)| self.counts.add(RECORDS, outcome, count));
    }

    pub fn take(&mut self, output: &mut Output, sinks: &[Sink]) -> Result<()> {
        output.late.clear();
        output.rejections.drain(..).try_for_each(|rejection| self.reject(&rejection.item))?;
        let mut text = Vec::new();
        for event in output.events.drain(..).map(|emitted| emitted.item) {
            self.counts.add(EVENTS, &event.stage, 1);
            if sinks.is_empty() {
                self.writer.write(&event, &mut text);
                text.push(b'\n');
            }
            for kafka in
                sinks.iter().filter(|sink| sink.takes(&event.stage)).filter_map(|sink| sink.kafka.as_ref())
            {
                let number = self.outbox.borrow().end() + u64::from(self.frame.0);
                let (key, json) = message::write(&event, &self.identity, number)?;
                if json.len() > MAX_EVENT_BYTES {
                    tracing::warn!("an event of `{}` is too large for Kafka, and is dropped", event.stage);
                    self.counts.add(LOST, "tooLarge", 1);
                    continue;
                }
                postcard::to_io(&Outbound { topic: &kafka.topic, key, json: &json }, &mut self.frame.1)?;
                self.frame.0 += 1;
                if self.frame.1.len() >= FRAME_BYTES {
                    self.flush()?;
                }
            }
        }
        io::stdout().write_all(&text).context("cannot write events")
    }

    /// No event may be sent that a replay would not make again.
    pub fn flush(&mut self) -> Result<()> {
        if self.frame.0 > 0 {
            self.intake.sync()?;
            self.outbox.borrow_mut().append(std::mem::take(&mut self.frame.0), &self.frame.1)?;
            self.frame.1.clear();
        }
        Ok(())
    }

    pub fn reject(&mut self, rejection: &Rejection) -> Result<()> {
        let path = &self.rejected_path;
        self.counts.add(RECORDS, "rejected", 1);
        if !std::mem::replace(&mut self.has_rejected, true) {
            tracing::warn!(
                "{}: a record is rejected: {}; the latest such are in {}",
                rejection.input,
                rejection.reason,
                path.display()
            );
        }
        let keep = || {
            if fs::metadata(path).is_ok_and(|file| file.len() >= REJECTED_FILE_BYTES) {
                fs::rename(path, path.with_added_extension("old"))?;
            }
            let line = serde_json::to_string(rejection)? + "\n";
            File::options().create(true).append(true).mode(0o600).open(path)?.write_all(line.as_bytes())
        };
        keep().with_context(|| format!("cannot keep a rejected record in {}", path.display()))
    }
}
