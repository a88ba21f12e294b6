//! The work on one partition of one source, from taking it over to handing it on.

mod actions;
mod input;
mod takeover;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use ebbway_engine::{Output, Partition, StreamClock};
use ebbway_kafka::{Chunk, Publisher, Subscription};
use ebbway_records::MessageDecoder;
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};
use tracing::{Instrument, info_span};

use super::{
    Worker,
    journal::{Bookmark, Cursor, Journal},
    metrics::Recorder,
    rekey::{ExchangeState, Forwarder},
    source::Source,
    supervisor::Shift,
};
use crate::policy;

const FORMAT_VERSION: u8 = 1;
const TICK: Duration = Duration::from_millis(500);
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(1);
const WRITE_BEHIND_BYTES: usize = 1 << 20;
/// Well under any session's timeout, so a worker that has been out of touch for one checks before it emits.
const LEASE_TRUST: Duration = Duration::from_secs(2);

/// What a checkpoint holds beside the engine's state.
#[derive(Serialize, Deserialize)]
struct Position {
    topic: String,
    offset: i64,
    exchange: Option<ExchangeState>,
    journal: Bookmark,
    control_version: u64,
    clock: StreamClock,
    /// Nothing was emitted after this checkpoint, by its owner or by any before.
    is_final: bool,
}

struct Task<'a> {
    worker: &'a Worker,
    source: &'a Source,
    shift: &'a Shift,
    partition: Partition,
    position: Position,
    journal: Journal,
    /// How far an earlier owner may have come. Until there, anything new could contradict what it emitted.
    horizon: Option<Cursor>,
    decoder: MessageDecoder,
    publisher: Publisher,
    forwarder: Forwarder,
    recorder: Recorder,
    output: Output,
    is_saved: bool,
    saved_at: Instant,
    verified_at: Instant,
    /// When the clock last moved with the input or by a tick.
    clock_set_at: Instant,
    source_read_at: Instant,
    lag_measured_at: Option<Instant>,
}

pub async fn run(worker: Arc<Worker>, mut shift: Shift) -> Result<()> {
    let span = info_span!("takeover", partition = %shift.place);
    let Some(taken) = shift.stop.run_until_cancelled(takeover::claim(&worker, &shift).instrument(span)).await
    else {
        return Ok(());
    };
    let taken = taken?;
    shift.begin();
    taken.into_task(&worker, &shift)?.work().await
}

async fn next_of(subscription: &mut Option<Subscription>) -> Result<Chunk, ebbway_kafka::Error> {
    match subscription {
        Some(subscription) => subscription.next().await,
        None => std::future::pending().await,
    }
}

impl Task<'_> {
    async fn work(mut self) -> Result<()> {
        let (worker, stop) = (self.worker, &self.shift.stop);
        let (mut source, mut exchange) =
            (worker.fetcher.subscribe(&self.shift.place, self.position.offset), None);
        let mut control = worker.control.status();
        let mut ticks = tokio::time::interval(TICK);
        let stopped = stop.cancelled();
        tokio::pin!(stopped);
        self.journal.begin().await?;
        self.reconfigure().await?;
        loop {
            self.replay_due().await?;
            if self.is_live() {
                self.follow_control(&control).await?;
            }
            if let (Some(state), None) = (&self.position.exchange, &exchange) {
                exchange =
                    Some(worker.fetcher.subscribe(&self.place_in(&self.source.exchange_topic), state.offset));
            }
            let must_wait =
                self.position.exchange.as_ref().is_some_and(|state| self.forwarder.is_too_far_ahead(state));
            tokio::select! {
                biased;
                () = &mut stopped => break,
                _ = ticks.tick() => {
                    self.on_tick().await?;
                    // However long that took, the input gets its turn.
                    ticks.reset();
                }
                chunk = next_of(&mut exchange) => self.on_parcels(chunk?).await?,
                chunk = source.next(), if !must_wait => self.on_records(chunk?).await?,
                _ = control.changed() => {}
            }
            if !self.is_saved && self.saved_at.elapsed() > CHECKPOINT_PERIOD
                || self.partition.buffered_bytes() > WRITE_BEHIND_BYTES
            {
                self.checkpoint().await?;
            }
        }
        self.position.is_final = self.is_live();
        self.checkpoint().await
    }

    fn place_in(&self, topic: &str) -> ebbway_kafka::Place {
        ebbway_kafka::Place { topic: topic.into(), partition: self.shift.place.partition }
    }

    fn cursor(&self) -> Cursor {
        self.position
            .exchange
            .as_ref()
            .map_or(Cursor::Source(self.position.offset), |state| Cursor::Exchange(state.offset))
    }

    /// Whether all that earlier owners may have done has been done again.
    fn is_live(&self) -> bool {
        self.journal.next_stop().is_none() && self.horizon.is_none_or(|horizon| self.cursor() >= horizon)
    }

    /// Sends what the partition has emitted. It is durable by the next checkpoint.
    async fn emit(&mut self) -> Result<()> {
        let Output { events, rejections, .. } = std::mem::take(&mut self.output);
        // A worker that was frozen must not speak for a partition that has moved on without it.
        if !events.is_empty() && self.verified_at.elapsed() > LEASE_TRUST {
            let asked_at = Instant::now();
            self.partition.verify_lease().await?;
            self.verified_at = asked_at;
        }
        for event in events {
            self.recorder.count_event(&event.item);
            self.worker.routes.send_event(&event.item, &mut self.publisher).await?;
        }
        for rejection in rejections {
            self.recorder.count_rejection(rejection.item.fault);
            self.worker.routes.send_rejection(rejection.item, &mut self.publisher).await?;
        }
        Ok(())
    }

    async fn checkpoint(&mut self) -> Result<()> {
        let (span, started) = (info_span!("checkpoint", partition = %self.shift.place), Instant::now());
        self.save().instrument(span).await?;
        (self.is_saved, self.saved_at, self.verified_at) = (true, Instant::now(), started);
        // Kafka's copy of the offset is for lag monitors, and shows that the store should not be empty.
        self.shift.group.commit(&self.shift.place, self.position.offset);
        self.recorder.checkpointed(&self.partition, started.elapsed());
        self.share_caps();
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        self.publisher.flush().await?;
        let routes = &self.worker.routes;
        if routes.has_live_view() {
            let views = self.partition.changed_views()?;
            if !views.is_empty() {
                self.partition.verify_lease().await?;
                let entries = views
                    .into_iter()
                    .map(|(key, view)| routes.live_entry(&self.source.spec.name, &key, view))
                    .collect();
                self.worker.redis.show(entries).await?;
            }
        }
        self.position.journal = self.journal.bookmark();
        Ok(self.partition.checkpoint(&versioned::encode(FORMAT_VERSION, &self.position)?).await?)
    }

    /// The policy's caps are for the process, whose number of partitions changes.
    fn share_caps(&mut self) {
        let owned = self.shift.readiness.owned().max(1);
        self.partition.set_caps(&policy::limits(
            &self.worker.deployment.file.manifest.policy,
            owned - 1,
            owned,
        ));
    }
}
