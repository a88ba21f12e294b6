//! The state machine of one partition of one source.
//!
//! After any error, drop the partition, open it again and replay from the position that it returns.

use std::{cmp::Ordering, sync::Arc};

use ebbway_records::{Batch, Fault, Fix, Rejection, Timestamp};
use ebbway_sdo::{
    Cause, Container, GapHistogram, Handle, Key, Lifecycle, Limits, Stats, Store, Timer, prefetch,
    versioned::{self, FormatError},
};
use serde::{Deserialize, Serialize};

use crate::{
    Accounts, Emitted, Output, Pipeline, Trigger, View,
    stage::Notice,
    track::{Move, Provisional},
    vehicle::Vehicles,
};

const FORMAT_VERSION: u8 = 1;
const PREFETCH_DISTANCE: usize = 2;
const TIMERS_PER_CLOSE: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    State(#[from] ebbway_sdo::Error),
    #[error("the checkpoint cannot be read")]
    Header(#[from] FormatError),
    #[error("the state was stored in {stored} partitions, not {wanted}")]
    PartitionCount { stored: u16, wanted: u16 },
    #[error("the vehicles' own fences cannot be loaded")]
    Attachments(#[source] Cause),
}

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    partitions: u16,
    fingerprint: u64,
    now: Timestamp,
    position: &'a [u8],
}

/// A stretch of a batch, with the rows in it that belong to one partition.
pub struct Feed<'a> {
    pub batch: &'a Batch,
    /// The names of the inputs, by each row's `input`.
    pub inputs: &'a [String],
    /// The index of the stretch's first row.
    pub first: u32,
    /// The stream's time at each row of the stretch. It must not step back within one feed.
    pub clock: &'a [Timestamp],
    /// Indexes into the batch, ascending.
    pub rows: &'a [u32],
    /// The rows that [`StreamClock::is_vouched_for`](crate::StreamClock::is_vouched_for), ascending.
    pub vouched: &'a [u32],
}

pub struct Partition {
    pipeline: Arc<Pipeline>,
    partitions: u16,
    vehicles: Container<Vehicles>,
    /// The fingerprint of the pipeline that all stored vehicles have seen.
    fingerprint: u64,
    reconfigure_cursor: Option<Key>,
    now: Timestamp,
    is_closing: bool,
    accounts: Accounts,
}

impl Partition {
    /// Takes over one of `partitions` shards. Returns the position of its last checkpoint too.
    pub async fn open(
        store: Arc<dyn Store>,
        shard: &str,
        partitions: u16,
        pipeline: Arc<Pipeline>,
        limits: Limits,
    ) -> Result<(Self, Option<Vec<u8>>), Error> {
        let lifecycle = Vehicles { pipeline: pipeline.clone(), attachments: Default::default() };
        let (vehicles, header) = Container::open(store, shard, lifecycle, limits).await?;
        let header: Option<Header> =
            header.as_deref().map(|bytes| versioned::decode(FORMAT_VERSION, bytes)).transpose()?;
        if let Some(header) = header.as_ref().filter(|header| header.partitions != partitions) {
            return Err(Error::PartitionCount { stored: header.partitions, wanted: partitions });
        }
        let partition = Self {
            fingerprint: header.as_ref().map_or(pipeline.fingerprint, |header| header.fingerprint),
            now: header.as_ref().map_or(Timestamp::MIN, |header| header.now),
            pipeline,
            partitions,
            vehicles,
            reconfigure_cursor: None,
            is_closing: false,
            accounts: Accounts::default(),
        };
        Ok((partition, header.map(|header| header.position.into())))
    }

    pub fn accounts(&self) -> Accounts {
        self.accounts
    }

    pub fn stats(&self) -> Stats {
        self.vehicles.stats()
    }

    pub fn gaps(&self) -> &GapHistogram {
        self.vehicles.gaps()
    }

    /// The keys in memory, and their bytes.
    pub fn resident(&self) -> (usize, usize) {
        (self.vehicles.resident(), self.vehicles.resident_bytes())
    }

    pub fn set_caps(&mut self, limits: &Limits) {
        self.vehicles.set_caps(limits.max_objects, limits.max_bytes);
    }

    pub fn expiry_us(&self) -> i64 {
        self.vehicles.limits().expiry_us
    }

    /// The memory that a checkpoint would free.
    pub fn buffered_bytes(&self) -> usize {
        self.vehicles.buffered_bytes()
    }

    /// Stores all state with the caller's input `position`. All output so far must be durable.
    pub async fn checkpoint(&mut self, position: &[u8]) -> Result<(), Error> {
        let Self { partitions, fingerprint, now, .. } = *self;
        let header = versioned::encode(FORMAT_VERSION, &Header { partitions, fingerprint, now, position })?;
        Ok(self.vehicles.checkpoint(header).await?)
    }

    /// Fails if the partition has been taken over, or its store has rolled back.
    pub async fn verify_lease(&mut self) -> Result<(), Error> {
        Ok(self.vehicles.verify_lease().await?)
    }

    /// The vehicles that have changed since the last checkpoint; `None` for one that was removed.
    pub fn changed_views(&mut self) -> Result<Vec<(Key, Option<View>)>, Error> {
        let mut views = Vec::new();
        self.vehicles.each_change(|key, vehicle| match vehicle {
            Some(vehicle) => views.extend(vehicle.view(&self.pipeline).map(|view| (key.clone(), Some(view)))),
            None => views.push((key.clone(), None)),
        })?;
        self.forget_attachments();
        Ok(views)
    }

    /// Removes a vehicle with all its state, and closes what it had open.
    pub async fn remove(&mut self, key: &str, output: &mut Output) -> Result<(), Error> {
        self.fetch(vec![key.into()]).await?;
        let handle = self.vehicles.acquire(key, None)?;
        self.discard(handle, key, self.now, output);
        self.forget_attachments();
        Ok(())
    }

    /// If `needs_reconfiguring` follows, take a checkpoint first, as only stored vehicles are reconfigured.
    pub fn replace_pipeline(&mut self, pipeline: Arc<Pipeline>) -> Result<(), Error> {
        self.vehicles.passivate_all()?;
        self.forget_attachments();
        self.vehicles.lifecycle_mut().pipeline = pipeline.clone();
        self.pipeline = pipeline;
        Ok(())
    }

    pub fn needs_reconfiguring(&self) -> bool {
        self.fingerprint != self.pipeline.fingerprint
    }

    /// Lets idle state leave memory as if it were `time`, which changes no result. Returns whether a
    /// timer would be due then.
    pub async fn rest(&mut self, time: Timestamp) -> Result<bool, Error> {
        self.vehicles.advance(time.0)?;
        self.forget_attachments();
        Ok(self.vehicles.next_due(time.0).await?.is_some())
    }

    /// Brings a page of stored vehicles in line with a changed pipeline. Call it before `process`,
    /// until it returns false.
    pub async fn reconfigure(&mut self, output: &mut Output) -> Result<bool, Error> {
        if !self.needs_reconfiguring() {
            return Ok(false);
        }
        let (keys, cursor) = self.vehicles.stored_keys(self.reconfigure_cursor.as_deref()).await?;
        self.fetch(keys.clone()).await?;
        for key in &keys {
            let handle = self.vehicles.acquire(key, None)?;
            self.vehicles.object_mut(handle).notify(
                &self.pipeline,
                key,
                Notice::Reconfigure,
                Some(self.now),
                output,
            );
            self.release(handle)?;
        }
        self.forget_attachments();
        if cursor.is_none() {
            self.fingerprint = self.pipeline.fingerprint;
        }
        self.reconfigure_cursor = cursor;
        Ok(true)
    }

    /// Processes the feed's rows, and the timers that fall due before each and before its end.
    pub async fn process(&mut self, feed: &Feed<'_>, output: &mut Output) -> Result<(), Error> {
        let (Some(&start), Some(&end)) = (feed.clock.first(), feed.clock.last()) else { return Ok(()) };
        let mut missing = Vec::new();
        let rows = feed.rows.iter().map(|&index| &feed.batch.rows[index as usize]);
        rows.clone().for_each(prefetch);
        let keys =
            self.vehicles.find_all(rows.map(|row| feed.batch.key(row)), |key, vehicle| match vehicle {
                Some(vehicle) => vehicle.prefetch(&self.pipeline),
                None => missing.push(key.into()),
            });
        self.fetch(missing).await?;

        self.advance(start)?;
        for (position, (&index, (key, hint))) in feed.rows.iter().zip(keys).enumerate() {
            if let Some(&ahead) = feed.rows.get(position + PREFETCH_DISTANCE) {
                prefetch(&feed.batch.rows[ahead as usize]);
            }
            let now = feed.clock[(index - feed.first) as usize];
            if self.vehicles.may_be_due(now.0) {
                self.fire_timers(feed, now, end, output).await?;
            }
            self.advance(now)?;
            output.trigger = Trigger { row: index, deadline: Timestamp::MAX };
            let handle = self.vehicles.acquire(key, hint)?;
            self.on_row(feed, index, key, handle, output);
            self.release(handle)?;
        }
        self.fire_timers(feed, end, end, output).await?;
        self.advance(end)?;
        self.forget_attachments();
        Ok(())
    }

    /// Lets time run on after the last record. Call it until it returns false, and use the state no more.
    pub async fn close(&mut self, output: &mut Output) -> Result<bool, Error> {
        self.is_closing = true;
        for _ in 0..TIMERS_PER_CLOSE {
            let Some(timer) = self.vehicles.next_due(i64::MAX).await? else { return Ok(false) };
            self.wake(timer, 0, Timestamp::MAX, output).await?;
        }
        self.forget_attachments();
        Ok(true)
    }

    #[inline(always)]
    fn advance(&mut self, now: Timestamp) -> Result<(), Error> {
        self.now = now;
        Ok(self.vehicles.advance(now.0)?)
    }

    /// Loads the state and attachments of those keys that are not ready.
    async fn fetch(&mut self, mut keys: Vec<Key>) -> Result<(), Error> {
        if let Some(attachments) = self.pipeline.attachments.clone() {
            keys.sort_unstable();
            keys.dedup();
            let wanted: Vec<Key> = keys.iter().filter(|key| self.lacks_attachment(key)).cloned().collect();
            if !wanted.is_empty() {
                let loaded = attachments.load(&wanted).await.map_err(Error::Attachments)?;
                self.vehicles.lifecycle_mut().attachments.extend(wanted.into_iter().zip(loaded));
            }
        }
        Ok(self.vehicles.fetch(keys).await?)
    }

    fn lacks_attachment(&mut self, key: &str) -> bool {
        self.pipeline.attachments.is_some()
            && self.vehicles.find(key).is_none()
            && !self.vehicles.lifecycle_mut().attachments.contains_key(key)
    }

    fn forget_attachments(&mut self) {
        self.vehicles.lifecycle_mut().attachments.clear();
    }

    #[inline]
    fn on_row(&mut self, feed: &Feed, index: u32, key: &str, handle: Handle, output: &mut Output) {
        let row = &feed.batch.rows[index as usize];
        let fix = row.fix();
        let rejection = |fault, reason| {
            Rejection::new(
                &feed.inputs[usize::from(row.input)],
                row.line,
                fault,
                reason,
                feed.batch.text(row),
            )
        };
        let vehicle = self.vehicles.object_mut(handle);
        if vehicle.track.had_a_false_start(&fix, self.now) && self.pipeline.max_speed_kmh.is_some() {
            vehicle.start_over(&self.pipeline);
        }
        let track = &vehicle.track;
        let is_provisional_again = track.provisional.as_ref().is_some_and(|held| held.fix.time == fix.time);
        match track.latest.map_or(Ordering::Greater, |latest| fix.time.cmp(&latest.time)) {
            Ordering::Less => self.accounts.late += 1,
            Ordering::Greater if !is_provisional_again => {
                if track.provisional.is_some() {
                    self.settle_provisional(handle, key, fix.time, output);
                }
                let track = &mut self.vehicles.object_mut(handle).track;
                if self.pipeline.max_speed_kmh.is_some()
                    && track.is_leap(&fix, self.now)
                    && feed.vouched.binary_search(&index).is_err()
                {
                    let reason =
                        "over an hour ahead of all else, and the vehicle's next fix is earlier".into();
                    track.provisional =
                        Some(Box::new(Provisional { fix, rejection: rejection(Fault::Withdrawn, reason) }));
                    self.accounts.held += 1;
                } else if let Err(reason) = self.accept(handle, key, fix, output) {
                    self.reject(rejection(Fault::ImpossibleJump, reason), output);
                }
            }
            _ => self.accounts.duplicate += 1,
        }
    }

    /// Confirms or withdraws a provisional fix, given a time that the vehicle or the stream has reached.
    fn settle_provisional(&mut self, handle: Handle, key: &str, reached: Timestamp, output: &mut Output) {
        let Some(held) = self.vehicles.object_mut(handle).track.provisional.take() else { return };
        if reached < held.fix.time {
            self.reject(held.rejection, output);
        } else if let Err(reason) = self.accept(handle, key, held.fix, output) {
            self.reject(Rejection { fault: Fault::ImpossibleJump, reason, ..held.rejection }, output);
        }
    }

    /// Gives a fix to the stages, or says why it is an impossible jump.
    #[inline]
    fn accept(&mut self, handle: Handle, key: &str, mut fix: Fix, output: &mut Output) -> Result<(), String> {
        let vehicle = self.vehicles.object_mut(handle);
        let continuous =
            match self.pipeline.max_speed_kmh.map_or(Move::Plausible, |max| vehicle.track.judge(&fix, max)) {
                Move::Plausible => true,
                Move::Relocation => false,
                Move::Jump { reason } => return Err(reason),
            };
        vehicle.step(&self.pipeline, key, &mut fix, continuous, self.now, output);
        self.vehicles.touch(handle);
        self.accounts.processed += 1;
        self.accounts.corrected += u64::from(fix.time_corrected);
        self.accounts.with_speed += u64::from(fix.speed_kmh.is_some());
        Ok(())
    }

    fn discard(&mut self, handle: Handle, key: &str, time: Timestamp, output: &mut Output) {
        self.settle_provisional(handle, key, Timestamp::MAX, output);
        let mut vehicle = self.vehicles.remove(handle);
        vehicle.notify(&self.pipeline, key, Notice::Silence(i64::MAX), None, output);
        vehicle.notify(&self.pipeline, key, Notice::Remove, Some(time), output);
        self.vehicles.lifecycle_mut().passivate(key, vehicle);
    }

    fn reject(&mut self, item: Rejection, output: &mut Output) {
        self.accounts.rejected += 1;
        output.rejections.push(Emitted { trigger: output.trigger, item });
    }

    #[inline(always)]
    fn release(&mut self, handle: Handle) -> Result<(), Error> {
        let retention = self.pipeline.retention.filter(|_| !self.is_closing);
        let wanted = self.vehicles.object_mut(handle).deadline(retention).map(|deadline| deadline.0);
        // A timer that is early is left alone, or each fix would move it. It is set anew when it fires.
        match (wanted, self.vehicles.timer_us(handle)) {
            (None, None) => {}
            (Some(wanted), Some(set)) if set <= wanted => {}
            _ => self.vehicles.set_timer(handle, wanted),
        }
        Ok(self.vehicles.release(handle)?)
    }

    async fn fire_timers(
        &mut self,
        feed: &Feed<'_>,
        now: Timestamp,
        horizon: Timestamp,
        output: &mut Output,
    ) -> Result<(), Error> {
        while let Some(timer) = self.vehicles.next_due(now.0).await? {
            let passed_at = feed.clock.partition_point(|time| time.0 <= timer.deadline_us);
            self.advance(feed.clock[passed_at].max(self.now))?;
            self.wake(timer, feed.first + passed_at as u32, horizon, output).await?;
        }
        Ok(())
    }

    /// Acts on a timer. If its vehicle must be loaded, so are those of the timers up to `horizon`.
    async fn wake(
        &mut self,
        timer: Timer,
        row: u32,
        horizon: Timestamp,
        output: &mut Output,
    ) -> Result<(), Error> {
        let (key, deadline) = (timer.key.as_str(), Timestamp(timer.deadline_us));
        if !self.vehicles.is_at_hand(key) || self.lacks_attachment(key) {
            self.fetch(self.vehicles.keys_due(horizon.0)).await?;
        }
        output.trigger = Trigger { row, deadline };
        let handle = self.vehicles.acquire(key, None)?;
        self.vehicles.set_timer(handle, None);
        let vehicle = self.vehicles.object_mut(handle);
        let heard_at = vehicle.track.heard_at;
        vehicle.notify(
            &self.pipeline,
            key,
            Notice::Silence(deadline.0.saturating_sub(heard_at.0)),
            None,
            output,
        );
        match &vehicle.track.provisional {
            Some(held) if held.fix.time <= deadline => self.settle_provisional(handle, key, deadline, output),
            None if !self.is_closing
                && self.pipeline.retention.is_some_and(|retention| heard_at + retention <= deadline) =>
            {
                self.discard(handle, key, deadline, output);
                return Ok(());
            }
            _ => {}
        }
        self.release(handle)
    }
}
