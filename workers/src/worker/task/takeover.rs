//! Claims a partition, and makes sure that going on from its checkpoint loses nothing.
//!
//! It loads no vehicle, so it takes no longer with more state.

use std::{sync::Arc, time::Instant};

use anyhow::{Context, Result, ensure};
use ebbway_crds::Manifest;
use ebbway_engine::{Partition, Pipeline, StreamClock};
use ebbway_kafka::Place;
use ebbway_records::MessageDecoder;
use tracing::{info, warn};

use super::{Position, Task, time::Timekeeper};
use crate::{
    service::failure::Refusal,
    worker::{
        Worker,
        board::Peers,
        journal::{Bookmark, Cursor, Journal},
        rekey::Forwarder,
        source::Source,
        stint::{self, START_AFRESH, Stint, require_held},
        supervisor::Shift,
    },
};

const SKIP_EXPIRED: &str = "`--skip-expired` goes on without them";

pub struct Taken {
    partition: Partition,
    position: Position,
    journal: Journal,
    horizon: Option<Cursor>,
    /// The end of the source's partition.
    end: i64,
    claimed_at: Instant,
}

pub async fn pipeline(worker: &Worker, source: &Source, control_version: u64) -> Result<Arc<Pipeline>> {
    let Manifest { topology, policy, .. } = &worker.deployment.file.manifest;
    let catalogue = worker.control.catalogue(&worker.deployment, control_version).await?;
    let mut pipeline = worker.plan.pipeline(source.segment, topology, policy);
    ebbway_fleet::add_stages(&mut pipeline, topology, policy, &source.spec, &catalogue);
    Ok(Arc::new(pipeline))
}

fn require_topic(position: &Position, place: &Place) -> Result<()> {
    ensure!(
        position.topic == place.topic,
        Refusal(format!(
            "the state is that of topic {}; rename the source, or {START_AFRESH}",
            position.topic
        ))
    );
    Ok(())
}

async fn examine_position(worker: &Worker, position: &Position, place: &Place) -> Result<()> {
    require_topic(position, place)?;
    let held = worker.deployment.cluster.offsets(place).await?;
    let offset = if worker.skips_expired { position.offset.max(held.start) } else { position.offset };
    Ok(require_held(offset, &held, place, SKIP_EXPIRED)?)
}

/// Fails where a takeover would refuse the stored state, and disturbs no owner.
pub async fn examine_state(worker: &Worker) -> Result<()> {
    for source in &worker.sources {
        for partition in 0..source.partitions {
            let place = Place { topic: source.topic.clone(), partition };
            let examined = match worker.store.header(&stint::shard(worker, source.segment, partition)).await?
            {
                Some(header) => {
                    examine_position(worker, &Position::decode(Partition::position_in(&header)?)?, &place)
                        .await
                }
                None => stint::require_new(worker, &worker.fetcher, &place).await,
            };
            examined.context(place)?;
        }
    }
    Ok(())
}

pub async fn claim(worker: &Worker, shift: &Shift) -> Result<Taken> {
    let (place, deployment, claimed_at) = (&shift.place, &worker.deployment, Instant::now());
    let (source, cluster) = (worker.source_of(place)?, &deployment.cluster);
    source.require_partitions(source.partitions.max(place.partition + 1))?;
    let sibling = |topic: &str| Place { topic: topic.into(), partition: place.partition };

    let version = worker.control.status().borrow().version;
    let latest = pipeline(worker, source, version).await?;
    let (mut partition, stored) = stint::open(worker, &worker.fetcher, shift, source.segment, latest).await?;
    let stored = stored.as_deref().map(Position::decode).transpose()?;

    let bookmark = stored.as_ref().map_or(Bookmark::default(), |position| position.journal);
    let journal = Journal::claim(cluster, &worker.fetcher, sibling(&source.journal_topic), bookmark).await?;
    // Asked after the claims, so that no earlier owner can have read further.
    let held = cluster.offsets(place).await?;
    let mut position = stored.unwrap_or_else(|| Position {
        topic: place.topic.clone(),
        offset: held.start,
        exchange: None,
        journal: bookmark,
        control_version: 0,
        clock: StreamClock::default(),
        is_final: true,
        doubt: Default::default(),
        uplinks: Default::default(),
    });
    require_topic(&position, place)?;
    let is_settled = std::mem::take(&mut position.is_final) && !journal.had_later_owners;
    let is_rekeyed = position.exchange.is_some() || journal.will_rekey();
    // Skipping would give new records the numbers of those that were forwarded after the checkpoint.
    let can_skip = is_settled || !is_rekeyed && worker.plan.segments[source.segment].1.targets.is_empty();
    if worker.skips_expired && can_skip && position.offset < held.start {
        warn!("skipping the expired offsets {} to {}", position.offset, held.start - 1);
        position.offset = held.start;
    }
    require_held(position.offset, &held, place, if can_skip { SKIP_EXPIRED } else { START_AFRESH })?;
    let mut horizon = Cursor::Source(held.end);
    if is_rekeyed {
        let exchange = sibling(&source.exchange_topic);
        let held = cluster.offsets(&exchange).await?;
        require_held(
            position.exchange.as_ref().map_or(0, |state| state.offset),
            &held,
            &exchange,
            START_AFRESH,
        )?;
        horizon = Cursor::Exchange(held.end);
    }
    partition.replace_pipeline(pipeline(worker, source, position.control_version).await?)?;
    info!("taken over at offset {} in {} ms", position.offset, claimed_at.elapsed().as_millis());
    Ok(Taken {
        partition,
        position,
        journal,
        horizon: (!is_settled).then_some(horizon),
        end: held.end,
        claimed_at,
    })
}

impl Taken {
    pub fn into_task<'a>(self, worker: &'a Worker, shift: &'a Shift) -> Result<Task<'a>> {
        let source = worker.source_of(&shift.place)?;
        let peers = Peers::new(worker, source, shift.place.partition);
        Ok(Task {
            worker,
            source,
            shift,
            stint: Stint::new(worker, shift, source.segment, self.partition, self.claimed_at),
            time: Timekeeper::new(peers, self.end, self.position.clock.now()),
            position: self.position,
            journal: self.journal,
            horizon: self.horizon,
            decoder: MessageDecoder::new(source.schema.clone())
                .map_err(|error| Refusal(error.to_string()))?,
            forwarder: Forwarder::new(),
        })
    }
}
