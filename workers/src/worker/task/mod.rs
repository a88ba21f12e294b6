//! The work on one partition of one source, from taking it over to handing it on.

mod actions;
mod input;
mod stopwatch;
mod takeover;
mod time;

use std::sync::Arc;

use anyhow::Result;
use ebbway_engine::{Doubt, StreamClock};
use ebbway_kafka::{Chunk, Subscription};
use ebbway_records::MessageDecoder;
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};
use tracing::{Instrument, info_span};

pub use self::takeover::examine_state;
use self::time::Timekeeper;
use super::{
    Worker, board,
    journal::{Bookmark, Cursor, Journal},
    rekey::{ExchangeState, Forwarder},
    source::Source,
    stint::{Stint, TICK},
    supervisor::Shift,
    uplinks::Uplinks,
};

const FORMAT_VERSION: u8 = 3;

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
    doubt: Doubt,
    uplinks: Uplinks,
}

impl Position {
    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(versioned::decode(FORMAT_VERSION, bytes)?)
    }
}

struct Task<'a> {
    worker: &'a Worker,
    source: &'a Source,
    shift: &'a Shift,
    stint: Stint<'a>,
    position: Position,
    journal: Journal,
    /// How far an earlier owner may have come. Until there, anything new could contradict what it emitted.
    horizon: Option<Cursor>,
    decoder: MessageDecoder,
    forwarder: Forwarder,
    time: Timekeeper<'a>,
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
            // Re-keying keeps the partitions together by itself.
            let must_wait = match &self.position.exchange {
                Some(state) => self.forwarder.is_too_far_ahead(state),
                None => self.stint.lead.is_too_long(|| self.time.peers.slowest()),
            };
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
                () = tokio::time::sleep(board::PERIOD), if must_wait => self.report(),
                _ = control.changed() => {}
            }
            if self.stint.needs_checkpoint() {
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

    fn stored_position(&mut self) -> Result<Vec<u8>> {
        self.position.journal = self.journal.bookmark();
        Ok(versioned::encode(FORMAT_VERSION, &self.position)?)
    }

    async fn checkpoint(&mut self) -> Result<()> {
        let position = self.stored_position()?;
        self.stint.checkpoint(&position, self.position.offset).await
    }

    async fn reconfigure(&mut self) -> Result<()> {
        if self.stint.partition.needs_reconfiguring() {
            let position = self.stored_position()?;
            self.stint.reconfigure(&position, self.position.offset).await?;
        }
        Ok(())
    }
}
