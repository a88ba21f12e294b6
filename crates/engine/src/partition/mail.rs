//! A partition's two ends of the exchanges between segments.
//!
//! A row is sent with the watermark of its partition, and is released when all upstream partitions are past
//! that. These stamps are the clock of the segment that takes it, so that segment needs no ticks and no journal.

use std::collections::{BTreeMap, VecDeque};

use compact_str::CompactString;
use ebbway_records::{KeyHash, Timestamp, Value};
use ebbway_sdo::{Cause, Key};
use serde::{Deserialize, Serialize};

use super::{Error, Partition};
use crate::{
    Cargo, Output, Trigger,
    exchange::{Item, Parcel, Receiver, Sender},
    flow::{Flow, Port, Segment},
};

/// The keys of so many rows are loaded in one round trip.
const ROWS_PER_FETCH: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Load {
    port: Port,
    key: Key,
    cargo: Cargo,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Letter {
    /// Which of the sender's [targets](Flow::targets) it is for, and which partition of that.
    #[serde(skip)]
    pub to: (usize, u16),
    from: CompactString,
    parcel: Parcel<Load>,
}

impl Letter {
    pub fn rows(&self) -> usize {
        self.parcel.items()
    }
}

/// A segment that leaves the topology keeps its numbers here, so that they still fit if it returns.
#[derive(Serialize, Deserialize)]
pub struct Mail {
    senders: BTreeMap<CompactString, (u16, Sender)>,
    /// The receiver numbers the partitions of these segments one after another.
    upstreams: Vec<(CompactString, u16)>,
    receiver: Receiver<Load>,
    released: VecDeque<Item<Load>>,
    /// For each target, the items with their partitions.
    #[serde(skip)]
    unsent: Vec<Vec<(u16, Item<Load>)>>,
    #[serde(skip)]
    announced: Option<Timestamp>,
}

impl Mail {
    pub fn new() -> Self {
        let (senders, upstreams, released, unsent) = Default::default();
        Self { senders, upstreams, receiver: Receiver::new(0), released, unsent, announced: None }
    }

    pub fn connect(&mut self, flow: &Flow, partition: u16) -> Result<(), Cause> {
        let require = |Segment { name, partitions }: &Segment, stored: u16| match stored == *partitions {
            true => Ok(()),
            false => Err(format!("{name} had {stored} partitions, not {partitions}")),
        };
        for target in &flow.targets {
            let new = || (target.partitions, Sender::new(partition, target.partitions));
            require(target, self.senders.entry(target.name.clone()).or_insert_with(new).0)?;
            self.unsent.push(Vec::new());
        }
        for upstream in &flow.upstreams {
            match self.upstreams.iter().find(|(name, _)| *name == upstream.name) {
                Some(&(_, stored)) => require(upstream, stored)?,
                None => self.upstreams.push((upstream.name.clone(), upstream.partitions)),
            }
        }
        let mut first = 0;
        for (name, partitions) in &self.upstreams {
            let end = first + usize::from(*partitions);
            self.receiver.expect(
                std::mem::replace(&mut first, end)..end,
                flow.upstreams.iter().any(|upstream| upstream.name == *name),
            );
        }
        Ok(())
    }

    pub fn send(
        &mut self,
        flow: &Flow,
        (target, port): (usize, Port),
        (arrived, rank): (Timestamp, i64),
        key: Key,
        cargo: Cargo,
    ) {
        let partition = KeyHash::of(key.as_bytes()).partition(flow.targets[target].partitions);
        self.unsent[target].push((partition, Item { arrived, rank, load: Load { port, key, cargo } }));
    }

    pub fn unsent(&self) -> usize {
        self.unsent.iter().map(Vec::len).sum()
    }
}

impl Partition {
    /// How far it has come, as other segments are told.
    pub fn watermark(&self) -> Timestamp {
        self.rows.times.watermark
    }

    /// What it has to send. With `announces`, every partition of its targets is told if the watermark has moved.
    pub fn take_letters(&mut self, announces: bool) -> Vec<Letter> {
        let (flow, watermark, mail) = (&self.pipeline.flow, self.rows.times.watermark, &mut self.rows.mail);
        let announces = announces && mail.announced.replace(watermark) != Some(watermark);
        let heap_bytes = |Load { key, cargo: Cargo { values, bytes, .. }, .. }: &Load| {
            key.len()
                + size_of_val(&values[..])
                + values.iter().map(Value::heap_bytes).sum::<usize>()
                + bytes.len()
        };
        let mut letters = Vec::new();
        for (index, (target, unsent)) in flow.targets.iter().zip(&mut mail.unsent).enumerate() {
            let (_, sender) = mail.senders.get_mut(&target.name).expect("each target was connected");
            let mut parcels = sender.pack(unsent.drain(..), heap_bytes);
            parcels.extend(announces.then(|| sender.heartbeats(Some(watermark))).into_iter().flatten());
            letters.extend(parcels.into_iter().map(|(partition, parcel)| Letter {
                to: (index, partition),
                from: flow.name.clone(),
                parcel,
            }));
        }
        letters
    }

    /// Returns false if the letter follows a loss, and so is ignored until its sender's replay.
    pub fn receive(&mut self, Letter { from, mut parcel, .. }: Letter) -> bool {
        let mail = &mut self.rows.mail;
        if !self.pipeline.flow.upstreams.iter().any(|upstream| upstream.name == from) {
            return true;
        }
        parcel.sender += mail
            .upstreams
            .iter()
            .take_while(|(name, _)| *name != from)
            .map(|(_, partitions)| partitions)
            .sum::<u16>();
        mail.receiver.receive(parcel, &mut mail.released)
    }

    /// Processes the rows that the letters so far have released, and the timers up to the upstreams'
    /// watermark. While it returns true, take the output and call it again.
    pub async fn read_mail(&mut self, output: &mut Output) -> Result<bool, Error> {
        self.rows.events_seen = output.events.len();
        let flow = self.pipeline.flow.clone();
        while let Some(next) = self.rows.mail.released.front() {
            let now = next.arrived.max(self.rows.times.now);
            if !self.subjects.is_at_hand(&next.load.key) {
                let keys =
                    self.rows.mail.released.iter().take(ROWS_PER_FETCH).map(|item| item.load.key.clone());
                self.fetch(keys.collect()).await?;
            }
            if self.may_be_due(now) && self.fire_timers(now, None, output).await? || self.is_full(output) {
                return Ok(true);
            }
            let Some(Item { rank, load: Load { port, key, cargo }, .. }) =
                self.rows.mail.released.pop_front()
            else {
                break;
            };
            let Some((_, link)) = flow.ports.iter().find(|(known, _)| *known == port) else { continue };
            self.move_to(now)?;
            (self.rows.rank, output.trigger) = (rank, output.trigger.max(Trigger { row: 0, deadline: now }));
            let handle = self.subjects.acquire(&key, None)?;
            // The first rows are sent before their partition has a watermark, and only their own time is known.
            self.rows.times.now = if now == Timestamp::MIN { cargo.claim } else { now };
            self.subjects.object_mut(handle).track.heard_at = self.rows.times.now;
            self.subjects.touch(handle);
            self.give_cargo(handle, &key, link, &cargo, output);
            if self.rows.has_work(&flow, output) {
                self.settle(handle, &key, output).await?;
            }
            self.rows.times.now = now;
            self.release(handle)?;
        }
        let now = self.rows.mail.receiver.watermark().max(self.rows.times.now);
        if self.fire_timers(now, None, output).await? {
            return Ok(true);
        }
        self.move_to(now).map(|()| false)
    }

    fn move_to(&mut self, now: Timestamp) -> Result<(), Error> {
        (self.rows.times.now, self.rows.times.watermark) = (now, now);
        self.advance(now)
    }
}
