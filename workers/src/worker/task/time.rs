//! Moves a partition's clock on where its records do not: while it is quiet, or behind the other partitions.

use std::time::{Duration, Instant};

use anyhow::Result;
use ebbway_engine::quiet::{Report, confirmed_time};
use ebbway_local::wall_time_before;
use ebbway_records::{Row, Timestamp};

use super::Task;
use crate::worker::{board::Peers, journal::Action, stint::TICK};

/// With nothing waiting for it, a quiet partition's clock is still moved on this often.
const IDLE_TICK_PERIOD: Duration = Duration::from_secs(60);
const LAG_PERIOD: Duration = Duration::from_secs(5);
/// How long a record may take from its timestamp to its broker, and still be merged in order.
const ARRIVAL_GRACE: Duration = Duration::from_secs(1);

pub struct Timekeeper<'a> {
    pub peers: Peers<'a>,
    /// When the clock last moved with the input or by a tick.
    pub clock_set_at: Instant,
    source_read_at: Instant,
    lag_measured_at: Option<Instant>,
    /// The end of the source's partition, as last heard from its broker.
    known_end: i64,
    heard: Timestamp,
    confirmed: Timestamp,
    adoption: Option<Adoption>,
}

/// The others' time, which becomes this partition's once it has read what its broker had when it was asked.
struct Adoption {
    time: Timestamp,
    end: i64,
    asked_at: Timestamp,
}

impl<'a> Timekeeper<'a> {
    pub fn new(peers: Peers<'a>, known_end: i64, clock: Option<Timestamp>) -> Self {
        let (now, heard, confirmed) = (Instant::now(), clock.unwrap_or(Timestamp::MIN), Timestamp::MIN);
        Self {
            peers,
            clock_set_at: now,
            source_read_at: now,
            lag_measured_at: None,
            known_end,
            heard,
            confirmed,
            adoption: None,
        }
    }
}

impl Task<'_> {
    fn has_peers(&self) -> bool {
        !self.worker.plan.segments[self.source.segment].1.is_empty()
    }

    pub(super) fn note_reading(&mut self) {
        self.time.source_read_at = Instant::now();
        self.report();
    }

    pub(super) fn note_records(&mut self, rows: &[Row], received: Option<Timestamp>) {
        self.time.heard = self.position.clock.now().unwrap_or(Timestamp::MIN);
        let confirmed = received
            .and_then(|received| confirmed_time(rows, received.min(wall_time_before(Duration::ZERO))));
        self.time.confirmed = self.time.confirmed.max(confirmed.unwrap_or(Timestamp::MIN));
    }

    pub(super) fn report(&self) {
        if self.has_peers() {
            let (clock, Timekeeper { heard, confirmed, known_end, .. }) = (&self.position.clock, &self.time);
            self.time.peers.post(Report {
                clock: clock.now().unwrap_or(Timestamp::MIN),
                witnesses: clock.witnesses(),
                confirmed: *confirmed,
                heard: *heard,
                behind_at: (self.position.offset < *known_end).then(|| self.stint.partition.watermark()),
            });
        }
    }

    pub(super) async fn on_tick(&mut self) -> Result<()> {
        let (now, tick) = (self.position.clock.now(), self.wanted_tick().await?);
        // Where the clock is in doubt, only the watermark is known to have come.
        let reached = if self.position.doubt.is_any() {
            self.stint.partition.watermark()
        } else {
            now.unwrap_or(Timestamp::MIN)
        };
        let agreed = self.has_peers().then(|| self.time.peers.settled_time()).flatten();
        let agreed = agreed.filter(|&agreed| self.time.adoption.is_none() && agreed > reached);
        // Only the broker can say that the input is quiet: a reader that is slow or cut off hears nothing either.
        let may_be_quiet = tick.is_some()
            || self.position.exchange.is_some() && self.time.source_read_at.elapsed() > TICK / 2;
        let may_be_behind = self.stint.has_targets() && self.time.source_read_at.elapsed() < TICK;
        let mut quiet_until = None;
        if may_be_quiet
            || may_be_behind
            || agreed.is_some()
            || self.time.lag_measured_at.is_none_or(|at| at.elapsed() > LAG_PERIOD)
        {
            let asked_at = wall_time_before(Duration::ZERO);
            let Ok(held) = self.worker.deployment.cluster.offsets(&self.shift.place).await else {
                // Producers are cut off too, so this time is no silence of their devices.
                self.time.clock_set_at = Instant::now();
                return Ok(());
            };
            let lag = held.end - self.position.offset;
            self.stint.record_levels(lag);
            (self.time.known_end, self.time.lag_measured_at) = (held.end, Some(Instant::now()));
            self.time.adoption =
                agreed.map(|time| Adoption { time, end: held.end, asked_at }).or(self.time.adoption.take());
            quiet_until = (lag <= 0).then(|| Timestamp(asked_at.0 - ARRIVAL_GRACE.as_micros() as i64));
        }
        let (is_quiet, exchange) = (quiet_until.is_some(), self.position.exchange.as_ref());
        if let Some(state) = exchange {
            self.forwarder.heartbeat(state, quiet_until, self.source, &mut self.stint.publisher).await?;
        }
        let is_quiet = exchange
            .map_or(is_quiet, |state| state.is_quiet_until(wall_time_before(ARRIVAL_GRACE + 4 * TICK)));
        let (is_live, offset) = (self.is_live(), self.position.offset);
        let is_due = |it: &mut Adoption| {
            is_live && offset >= it.end && exchange.is_none_or(|state| state.has_released(it.asked_at))
        };
        let adopted = self.time.adoption.take_if(is_due).map(|adoption| adoption.time);
        if let Some(time) = tick.filter(|_| is_quiet).max(adopted).filter(|&time| time > reached) {
            self.act(Action::Tick(time)).await?;
        }
        self.report();
        self.stint.emit().await
    }

    /// The time that it would be if the input is quiet, if anything may be waiting for that.
    async fn wanted_tick(&mut self) -> Result<Option<Timestamp>> {
        let quiet_for = self.time.clock_set_at.elapsed();
        let Some(time) =
            self.position.clock.now().filter(|_| quiet_for > TICK * 9 / 10).map(|now| now + quiet_for)
        else {
            return Ok(None);
        };
        let is_awaited = self.stint.partition.rest(time).await?
            || self.stint.has_targets()
                && self.stint.partition.watermark()
                    <= self.time.peers.last_heard() + self.worker.plan.trailing;
        Ok((self.is_live() && (is_awaited || quiet_for > IDLE_TICK_PERIOD)).then_some(time))
    }
}
