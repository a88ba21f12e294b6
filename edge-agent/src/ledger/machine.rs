//! The engine's partitions, one for each segment, on one thread.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use ebbway_embedded::EmbeddedStore;
use ebbway_engine::{Accounts, Doubt, Feed, Output, Partition, Stamps, StreamClock, quiet::confirmed_time};
use ebbway_local::policy;
use ebbway_records::{Batch, MessageDecoder, Schema, Timestamp};
use futures::executor::block_on;

use super::{Message, outlet::Outlet};
use crate::topology::Topology;

/// By source. Each has its own, so that one's wrong time is no other's.
pub type Clocks = BTreeMap<String, (StreamClock, Doubt)>;

type Step<'a> = &'a dyn Fn(&mut Partition, &mut Output) -> Result<bool, ebbway_engine::Error>;

pub struct Machine {
    pub topology: Topology,
    partitions: Vec<Partition>,
    /// For each source that is read.
    decoders: BTreeMap<usize, MessageDecoder>,
    names: Vec<String>,
    output: Output,
}

impl Machine {
    pub fn open(store: &Arc<EmbeddedStore>, topology: Topology) -> Result<Self> {
        let (plan, spec, mut partitions) = (&topology.plan, &topology.manifest.topology, Vec::new());
        for (index, (segment, _)) in plan.segments.iter().enumerate() {
            let pipeline = Arc::new(plan.pipeline(index, spec, &topology.manifest.policy));
            let limits = policy::limits(&topology.manifest.policy, index, plan.segments.len());
            partitions.push(
                block_on(Partition::open(
                    store.clone(),
                    &format!("gateway/{}", segment.name),
                    (0, 1),
                    pipeline,
                    limits,
                ))?
                .0,
            );
        }
        for stage in
            std::collections::BTreeSet::from_iter(partitions.iter().flat_map(Partition::restarted_stages))
        {
            tracing::warn!("`{stage}` has changed, so its open windows are dropped");
        }
        let mut decoders = BTreeMap::new();
        for (index, source) in topology.sources() {
            let mut schema = Schema::new(source, &spec.unshifted_regions)?;
            plan.prepare(index, &mut schema);
            decoders.insert(index, MessageDecoder::new(schema)?);
        }
        let names = spec.sources.iter().map(|source| source.name.clone()).collect();
        Ok(Self { topology, partitions, decoders, names, output: Output::default() })
    }

    pub fn reconfigure(&mut self, outlet: &mut Outlet) -> Result<()> {
        (0..self.partitions.len()).try_for_each(|segment| {
            self.work(segment, outlet, &|partition, output| block_on(partition.reconfigure(output)))
        })
    }

    /// `rank` is that of the first record among all so far. Returns their number, and whether any was near the clock.
    pub fn take(
        &mut self,
        source: usize,
        messages: &[Message],
        rank: u64,
        clocks: &mut Clocks,
        outlet: &mut Outlet,
    ) -> Result<(u64, bool)> {
        let (Some(decoder), Some(first), Some(last)) =
            (self.decoders.get_mut(&source), messages.first(), messages.last())
        else {
            return Ok((0, false));
        };
        let is_stamped = self.topology.manifest.topology.sources[source].time.is_none();
        let messages = messages.iter().map(|message| ebbway_records::Message {
            bytes: &message.text,
            origin: (source as u16, message.line),
            // The gateway's clock is too often wrong to cap a device's.
            arrived: if is_stamped { message.arrived } else { Timestamp::MAX },
        });
        let mut batch = decoder.decode(messages, &self.names);
        std::mem::take(&mut batch.rejected).iter().try_for_each(|rejection| outlet.reject(rejection))?;
        if is_stamped {
            self.tick(source, first.arrived, true, clocks, outlet)?;
        }
        let (clock, doubt) = clocks.entry(self.names[source].clone()).or_default();
        clock.found(&batch.rows);
        let stamps = Stamps::of(&batch.rows, (clock, doubt), is_stamped, |_, _| {});
        let confirmed = confirmed_time(&batch.rows, last.arrived)
            .filter(|&time| Some(time) > clock.now() || doubt.is_any());
        self.feed(source, &batch, &stamps, rank, outlet)?;
        confirmed.map_or(Ok(()), |time| self.tick(source, time, true, clocks, outlet))?;
        Ok((batch.rows.len() as u64, stamps.is_in_step))
    }

    pub fn tick(
        &mut self,
        source: usize,
        time: Timestamp,
        is_certain: bool,
        clocks: &mut Clocks,
        outlet: &mut Outlet,
    ) -> Result<()> {
        let (clock, doubt) = clocks.entry(self.names[source].clone()).or_default();
        self.feed(source, &Batch::default(), &Stamps::tick((clock, doubt), time, is_certain), 0, outlet)
    }

    fn feed(
        &mut self,
        source: usize,
        batch: &Batch,
        stamps: &Stamps,
        rank: u64,
        outlet: &mut Outlet,
    ) -> Result<()> {
        let (rows, inputs) = (Vec::from_iter(0..batch.rows.len() as u32), self.names.clone());
        let feed =
            Feed { batch, stamps, inputs: &inputs, rows: &rows, first: 0, first_rank: Some(rank as i64) };
        let before = self.partitions[source].accounts();
        self.work(source, outlet, &|partition, output| block_on(partition.process(&feed, output)))?;
        let Accounts { processed, duplicate, late, .. } = self.partitions[source].accounts();
        outlet.count([
            ("processed", processed - before.processed),
            ("duplicate", duplicate - before.duplicate),
            ("late", late - before.late),
        ]);
        Ok(())
    }

    pub fn close(&mut self, clocks: &Clocks, outlet: &mut Outlet) -> Result<()> {
        let ended_at = clocks.values().filter_map(|(clock, _)| clock.now()).max().unwrap_or(Timestamp::MIN);
        // Those that only read others must know of the end before their mail brings it.
        (0..self.partitions.len()).rev().try_for_each(|segment| {
            self.work(segment, outlet, &|partition, output| block_on(partition.close(ended_at, output)))
        })
    }

    /// Calls `step` until it has no more to do, and has other segments read what it sends as it goes.
    fn work(&mut self, segment: usize, outlet: &mut Outlet, step: Step) -> Result<()> {
        loop {
            let has_more = step(&mut self.partitions[segment], &mut self.output)?;
            outlet.take(&mut self.output, &self.topology.manifest.topology.sinks)?;
            for letter in self.partitions[segment].take_letters(true) {
                let segments = &self.topology.plan.segments;
                let target = segments
                    .iter()
                    .position(|(other, _)| *other == segments[segment].1.targets[letter.to.0])
                    .expect("each target is a segment");
                anyhow::ensure!(
                    self.partitions[target].receive(letter),
                    "the stored state of two stages does not fit together"
                );
                self.work(target, outlet, &|partition, output| block_on(partition.read_mail(output)))?;
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.partitions.iter().map(Partition::buffered_bytes).sum()
    }

    pub fn checkpoint(&mut self) -> Result<()> {
        self.partitions.iter_mut().try_for_each(|partition| Ok(block_on(partition.checkpoint(&[]))?))
    }
}
