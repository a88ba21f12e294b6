//! All that outlasts the process.
//!
//! What is read goes to the *intake* before the stages see it, and their events to the *outbox*. A checkpoint stores the
//! stages' state with the end of both. After a crash the outbox is cut back to there, and the intake is replayed under
//! the topology that it was read under, which makes the same events with the same numbers.

mod entry;
mod machine;
mod message;
mod outlet;

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    mem::ManuallyDrop,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ebbway_embedded::EmbeddedStore;
use ebbway_records::{Rejection, Timestamp};
use ebbway_sdo::{Checkpoint, Lease, Store, sealed, versioned};
use futures::executor::block_on;
use serde::{Deserialize, Serialize};

pub use self::entry::{Entry, Message};
use self::{
    machine::{Clocks, Machine},
    outlet::Outlet,
};
use crate::{
    counts::{Counts, LOST},
    inputs::Identity,
    spool::{Cursor, Spool},
    topology::Topology,
};

const FORMAT_VERSION: u8 = 1;
const SHARD: &str = "gateway";
const CACHE_BYTES: usize = 64 << 10;
/// A checkpoint rewrites all state that has changed, so it is seldom taken.
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(600);
const WRITE_BEHIND_BYTES: usize = 256 << 10;
/// More than the inbox can hold, with room for acknowledgements that a broker had not read when the connection broke.
const RECEIPTS: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
struct Position {
    id: u64,
    name: String,
    topology: String,
    intake: u64,
    outbox: u64,
    delivered: u64,
    clocks: Clocks,
    /// The latest time of the gateway's clock.
    time: Option<Timestamp>,
    records: u64,
    receipts: VecDeque<u64>,
    /// The fingerprint of the files that are being read, and their lines so far.
    files: Option<(u128, u64)>,
}

pub struct Options<'a> {
    pub folder: &'a Path,
    pub rejected: PathBuf,
    pub spool_bytes: u64,
    pub name: String,
    pub is_lasting: bool,
}

pub struct Ledger {
    /// Closing it would make the commits of a checkpoint that has failed half way durable.
    store: ManuallyDrop<Arc<EmbeddedStore>>,
    lease: Lease,
    position: Position,
    machine: Machine,
    outlet: Outlet,
    /// The number of the first event that Kafka has not confirmed.
    pub delivered: Rc<Cell<u64>>,
    segment_bytes: u64,
    saved_at: Instant,
}

impl Ledger {
    pub fn open(options: Options, topology: Topology, counts: &Rc<Counts>) -> Result<Self> {
        let store = ManuallyDrop::new(Arc::new(EmbeddedStore::open_with_cache(options.folder, CACHE_BYTES)?));
        let claim = block_on(store.claim(SHARD))?;
        let stored = sealed::open_header(claim.header)?
            .map(|header| versioned::decode::<Position>(FORMAT_VERSION, &header))
            .transpose()?;
        let is_new = stored.is_none();
        let position = stored.unwrap_or_else(|| Position {
            id: uuid::Uuid::new_v4().as_u64_pair().1,
            name: options.name.clone(),
            topology: topology.text.clone(),
            ..Position::default()
        });
        let segment_bytes = (options.spool_bytes / 16).min(1 << 20);
        let spool = |name, limit| Spool::open(&options.folder.join(name), segment_bytes, limit);
        let (mut intake, mut outbox) = (spool("intake", u64::MAX)?, spool("outbox", u64::MAX)?);
        let (numbered, released) = (outbox.end(), outbox.start());
        anyhow::ensure!(
            !is_new || intake.end() + numbered == 0,
            "there is a spool, and its state.redb is gone"
        );
        outbox = spool("outbox", position.outbox)?;
        intake.skip_to(position.intake);
        outbox.skip_to(position.outbox);
        // What is replayed must be sent under the name that it had.
        let identity =
            Identity { folder_id: position.id, name: position.name.clone(), is_lasting: options.is_lasting };
        let (earlier, later) = if position.topology == topology.text {
            (topology, None)
        } else {
            (Topology::parse(position.topology.clone())?, Some(topology))
        };
        let mut ledger = Self {
            machine: Machine::open(&store, earlier)?,
            outlet: Outlet::new(intake, outbox, identity, counts.clone(), options.rejected),
            delivered: Rc::new(position.delivered.max(released).into()),
            store,
            lease: claim.lease,
            position,
            segment_bytes,
            saved_at: Instant::now(),
        };
        ledger.replay(counts)?;
        // If damage has made the replay shorter, no number that may have been sent is used again.
        ledger.outlet.outbox.borrow_mut().skip_to(numbered.max(ledger.delivered.get()));
        (ledger.position.name, ledger.outlet.identity.name) = (options.name.clone(), options.name);
        later.map_or(Ok(()), |topology| ledger.switch(topology))?;
        ledger.checkpoint()?;
        Ok(ledger)
    }

    fn replay(&mut self, counts: &Counts) -> Result<()> {
        let mut cursor = Cursor::at(self.position.intake);
        while let Some(frame) = self.outlet.intake.read(&mut cursor)? {
            if frame.first > self.position.intake {
                tracing::error!(
                    "{} entries of the intake are damaged, and lost",
                    frame.first - self.position.intake
                );
                counts.add(LOST, "damaged", frame.first - self.position.intake);
            }
            self.position.intake = frame.first;
            self.apply(
                &postcard::from_bytes(&frame.payload).context("an entry of the intake cannot be read")?,
            )?;
        }
        self.position.intake = self.outlet.intake.end();
        Ok(())
    }

    pub fn identity(&self) -> &Identity {
        &self.outlet.identity
    }

    pub fn topology(&self) -> &Topology {
        &self.machine.topology
    }

    pub fn outbox(&self) -> &Rc<RefCell<Spool>> {
        &self.outlet.outbox
    }

    pub fn bytes(&self) -> u64 {
        self.outlet.intake.bytes() + self.outbox().borrow().bytes()
    }

    pub fn time(&self) -> Timestamp {
        self.position.time.unwrap_or(Timestamp(0))
    }

    pub fn time_of(&self, source: &str) -> Option<Timestamp> {
        self.position.clocks.get(source)?.0.now()
    }

    pub fn has_seen(&self, fingerprint: u64) -> bool {
        self.position.receipts.contains(&fingerprint)
    }

    pub fn lines_done(&self, files: Option<u128>) -> u64 {
        self.position.files.filter(|(known, _)| Some(*known) == files).map_or(0, |(_, lines)| lines)
    }

    pub fn reject(&mut self, rejection: &Rejection) -> Result<()> {
        self.outlet.reject(rejection)
    }

    /// It is durable after `sync`. Each entry must then be applied, in this order.
    pub fn write(&mut self, entry: &Entry) -> Result<()> {
        Ok(self.outlet.intake.append(1, &postcard::to_stdvec(entry)?)?)
    }

    pub fn sync(&mut self) -> Result<()> {
        Ok(self.outlet.intake.sync()?)
    }

    /// Returns whether it had records that were near their source's clock.
    pub fn apply(&mut self, entry: &Entry) -> Result<bool> {
        let (position, outlet, mut is_in_step) = (&mut self.position, &mut self.outlet, false);
        match entry {
            Entry::Messages { source, messages, receipts, files } => {
                let count;
                (count, is_in_step) = self.machine.take(
                    (*source).into(),
                    messages,
                    position.records,
                    &mut position.clocks,
                    outlet,
                )?;
                position.records += count;
                position.time = messages.last().map(|last| last.arrived).or(position.time);
                position.receipts.extend(receipts);
                position.receipts.drain(..position.receipts.len().saturating_sub(RECEIPTS));
                if let Some(fingerprint) = *files {
                    self.position.files =
                        Some((fingerprint, self.lines_done(*files) + messages.len() as u64));
                }
            }
            Entry::Tick { now, times, delivered } => {
                position.time = Some(*now);
                self.delivered.set(self.delivered.get().max(*delivered));
                for &(source, time, is_certain) in times {
                    self.machine.tick(source.into(), time, is_certain, &mut position.clocks, outlet)?;
                }
            }
            Entry::Close => {
                self.machine.close(&std::mem::take(&mut position.clocks), outlet)?;
                self.store.clear_all_but(SHARD)?;
                self.machine = Machine::open(&self.store, Topology::parse(position.topology.clone())?)?;
            }
        }
        self.position.intake += 1;
        self.outlet.flush().map(|()| is_in_step)
    }

    pub fn record(&mut self, entry: &Entry) -> Result<()> {
        self.write(entry)?;
        self.apply(entry).map(drop)
    }

    /// Stages that are the same keep their state.
    pub fn switch(&mut self, topology: Topology) -> Result<()> {
        self.machine.checkpoint()?;
        self.position.topology.clone_from(&topology.text);
        self.position.clocks.retain(|name, _| topology.sources().any(|(_, source)| source.name == *name));
        self.machine = Machine::open(&self.store, topology)?;
        self.machine.reconfigure(&mut self.outlet)?;
        self.outlet.flush()?;
        self.checkpoint()
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.outlet.intake.bytes() > 3 * self.segment_bytes
            || self.machine.buffered_bytes() > WRITE_BEHIND_BYTES
            || self.saved_at.elapsed() > CHECKPOINT_PERIOD
    }

    pub fn checkpoint(&mut self) -> Result<()> {
        self.outlet.intake.sync()?;
        self.outlet.outbox.borrow_mut().sync()?;
        self.machine.checkpoint()?;
        (self.position.outbox, self.position.delivered) =
            (self.outlet.outbox.borrow().end(), self.delivered.get());
        let header = versioned::encode(FORMAT_VERSION, &self.position)?;
        block_on(
            self.store.commit(&self.lease, &sealed::seal(Checkpoint { header, ..Checkpoint::default() })),
        )?;
        self.lease.checkpoint += 1;
        self.store.sync()?;
        self.saved_at = Instant::now();
        Ok(self.outlet.intake.release(self.position.intake)?)
    }

    pub fn close(mut self) -> Result<()> {
        self.checkpoint()?;
        drop(ManuallyDrop::into_inner(self.store));
        Ok(())
    }
}
