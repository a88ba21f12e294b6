//! The accesses to state that a run would make, with no stage at work.

use std::sync::Arc;

use anyhow::{Result, ensure};
use ebbway_crds::SdoPolicySpec;
use ebbway_engine::{Feed, Output, Partition, Stamps};
use ebbway_files::Order;
use ebbway_records::{Rejection, Timestamp};
use ebbway_sdo::{Limits, MemoryStore};
use futures::executor::block_on;

use super::{InputArgument, Inputs, progress::Bar};
use crate::{TopologyFile, support};

/// Shows `visit` the source, key and time of each record that cleaning lets through, in time order. Returns the number
/// of records that were read, and the first that was rejected.
pub fn trace_accesses(
    file: &TopologyFile,
    inputs: &[InputArgument],
    threads: usize,
    mut visit: impl FnMut(usize, &str, Timestamp),
) -> Result<(u64, Option<Rejection>)> {
    let (topology, unsupported) = (&file.manifest.topology, support::unsupported(&file.manifest.topology));
    ensure!(unsupported.is_empty(), file.refuse(unsupported));
    let Inputs { files, sources, plan, .. } = Inputs::resolve(file, inputs, Some(Order::Time), false)?;
    let (names, store) =
        (Vec::from_iter(files.iter().map(|file| file.name.to_string())), Arc::new(MemoryStore::default()));
    let mut partitions = Vec::new();
    for (index, source) in topology.sources.iter().enumerate() {
        let mut pipeline = plan.pipeline(index, topology, &SdoPolicySpec::default());
        pipeline.flow = Arc::default();
        partitions.push(
            block_on(Partition::open(store.clone(), &source.name, (0, 1), Arc::new(pipeline), Limits::NONE))?
                .0,
        );
    }
    let (progress, mut bar, (mut clock, mut doubt)) = (Arc::default(), Bar::new(), Default::default());
    let mut output = Output { accesses: Some(Vec::new()), ..Output::default() };
    let mut hand_over = |source, output: &mut Output| {
        output
            .accesses
            .iter_mut()
            .flat_map(|accesses| accesses.drain(..))
            .for_each(|(key, time)| visit(source, &key, time))
    };
    let (mut read, mut first_rejected) = (0, None);
    for batch in ebbway_files::read(files, Order::Time, threads, Arc::clone(&progress)) {
        let (batch, mut rows) = (batch?, vec![Vec::new(); partitions.len()]);
        let stamps = Stamps::of(&batch.rows, (&mut clock, &mut doubt), true, |index, row| {
            rows[sources[usize::from(row.input)]].push(index)
        });
        for (source, (partition, rows)) in partitions.iter_mut().zip(&rows).enumerate() {
            let feed =
                Feed { batch: &batch, stamps: &stamps, inputs: &names, rows, first: 0, first_rank: None };
            while block_on(partition.process(&feed, &mut output))? {}
            hand_over(source, &mut output);
        }
        let rejected = output.rejections.drain(..).map(|rejection| rejection.item).next();
        first_rejected = first_rejected.or_else(|| batch.rejected.first().cloned()).or(rejected);
        read += (batch.rows.len() + batch.rejected.len()) as u64;
        bar.show(&progress, read);
    }
    for (source, partition) in partitions.iter_mut().enumerate() {
        while block_on(partition.close(clock.now().unwrap_or(Timestamp::MIN), &mut output))? {}
        hand_over(source, &mut output);
    }
    Ok((read, first_rejected))
}
