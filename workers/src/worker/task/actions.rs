//! What a partition does that does not come from its input. Each action goes through the journal.

use std::time::{Duration, Instant};

use anyhow::Result;
use ebbway_engine::Feed;
use ebbway_records::{Batch, KeyHash};
use tokio::sync::watch;
use tracing::{Instrument, info_span};

use super::{TICK, Task, WRITE_BEHIND_BYTES, takeover::pipeline};
use crate::worker::{
    control::Status,
    journal::Action,
    rekey::{ExchangeState, wall_time_before},
};

/// With no timer due, a quiet partition's clock is still moved on this often.
const IDLE_TICK_PERIOD: Duration = Duration::from_secs(60);
const LAG_PERIOD: Duration = Duration::from_secs(5);
/// How long a record may take from its timestamp to its broker, and still be merged in order.
const ARRIVAL_GRACE: Duration = Duration::from_secs(1);

impl Task<'_> {
    pub(super) async fn replay_due(&mut self) -> Result<()> {
        while let Some(action) = self.journal.take_due(self.cursor()) {
            Box::pin(self.apply(action)).await?;
        }
        Ok(())
    }

    pub(super) async fn follow_control(&mut self, control: &watch::Receiver<Status>) -> Result<()> {
        let (version, is_rekeyed) = {
            let status = control.borrow();
            (status.version, status.rekeyed_sources.contains(&self.source.spec.name))
        };
        if is_rekeyed && self.position.exchange.is_none() {
            self.act(Action::Rekey).await?;
        }
        if version > self.position.control_version {
            self.act(Action::Control(version)).await?;
        }
        Ok(())
    }

    pub(super) async fn act(&mut self, action: Action) -> Result<()> {
        let span = info_span!("action", partition = %self.shift.place, ?action);
        let work = async {
            if action == Action::Rekey {
                self.worker
                    .deployment
                    .ensure_topic(&self.source.exchange_topic, self.source.partitions)
                    .await?;
            }
            self.journal.record(self.cursor(), action).await?;
            self.apply(action).await
        };
        Box::pin(work.instrument(span)).await
    }

    pub(super) async fn apply(&mut self, action: Action) -> Result<()> {
        self.is_saved = false;
        let (number, partitions) = (self.shift.place.partition, self.source.partitions);
        match action {
            Action::Rekey => self.position.exchange = Some(ExchangeState::new(number, partitions)),
            Action::Tick(time) => {
                let clock = [self.position.clock.tick(time)];
                let feed = Feed {
                    batch: &Batch::default(),
                    inputs: &[],
                    first: 0,
                    clock: &clock,
                    rows: &[],
                    vouched: &[],
                };
                self.partition.process(&feed, &mut self.output).await?;
                self.clock_set_at = Instant::now();
            }
            Action::Control(version) => {
                self.partition.replace_pipeline(pipeline(self.worker, self.source, version).await?)?;
                let before = std::mem::replace(&mut self.position.control_version, version);
                for key in self.worker.control.removed_vehicles(before, version).await {
                    if KeyHash::of(key.as_bytes()).partition(partitions) == number {
                        self.partition.remove(&key, &mut self.output).await?;
                    }
                }
            }
        }
        self.emit().await?;
        self.reconfigure().await
    }

    /// Goes through all stored vehicles, if fences or stages have gone.
    pub(super) async fn reconfigure(&mut self) -> Result<()> {
        if self.partition.needs_reconfiguring() {
            self.checkpoint().await?;
            while self.partition.reconfigure(&mut self.output).await? {
                self.emit().await?;
                self.is_saved = false;
                if self.partition.buffered_bytes() > WRITE_BEHIND_BYTES {
                    self.checkpoint().await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn on_tick(&mut self) -> Result<()> {
        let quiet_for = self.clock_set_at.elapsed();
        let mut tick = self.position.clock.now().filter(|_| quiet_for > TICK).map(|now| now + quiet_for);
        if let Some(time) = tick {
            let is_timer_due = self.partition.rest(time).await?;
            tick.take_if(|_| !(self.is_live() && (is_timer_due || quiet_for > IDLE_TICK_PERIOD)));
        }
        // Only the broker can say that the input is quiet: a reader that is slow or cut off hears nothing either.
        let may_be_quiet =
            self.source_read_at.elapsed() > TICK / 2 && (tick.is_some() || self.position.exchange.is_some());
        let mut quiet_until = None;
        if may_be_quiet || self.lag_measured_at.is_none_or(|at| at.elapsed() > LAG_PERIOD) {
            let asked_at = wall_time_before(ARRIVAL_GRACE);
            let Ok(held) = self.worker.deployment.cluster.offsets(&self.shift.place).await else {
                // Producers are cut off too, so this time is no silence of their vehicles.
                self.clock_set_at = Instant::now();
                return Ok(());
            };
            let lag = held.end - self.position.offset;
            self.recorder.record_levels(&self.partition, lag);
            (quiet_until, self.lag_measured_at) = ((lag <= 0).then_some(asked_at), Some(Instant::now()));
        }
        let is_quiet = match &self.position.exchange {
            None => quiet_until.is_some(),
            Some(state) => {
                self.forwarder.heartbeat(state, quiet_until, self.source, &mut self.publisher).await?;
                state.is_quiet_until(wall_time_before(ARRIVAL_GRACE + 4 * TICK))
            }
        };
        match tick {
            Some(time) if is_quiet => self.act(Action::Tick(time)).await,
            _ => Ok(()),
        }
    }
}
