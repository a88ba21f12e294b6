//! The state machine of one partition of one segment.
//!
//! After any error, drop the partition, open it again and replay from the position that it returns.

mod fixes;
mod mail;
mod rows;
mod timers;

use std::{ops::Range, sync::Arc};

use ebbway_records::{Fault, Rejection, Timestamp};
use ebbway_sdo::{
    ANNEX, Cause, Container, Handle, Key, Limits, Stats, Store, prefetch,
    tuning::{Timing, Usage},
    versioned::{self, FormatError},
};
use serde::{Deserialize, Serialize};

pub use self::mail::Letter;
use self::rows::{Origin, Rows};
use crate::{Accounts, Emitted, Feed, Output, Pipeline, Trigger, View, stage::Notice, subject::Subjects};

const FORMAT_VERSION: u8 = 2;
const PREFETCH_DISTANCE: usize = 2;
/// A call returns once it has so much output, as one leap in time can close any number of windows.
const OUTPUT_PER_CALL: usize = 1024;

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
    #[error("the stored state of a query cannot be used")]
    Annex(#[source] Cause),
}

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    partitions: u16,
    fingerprint: u64,
    now: Timestamp,
    position: &'a [u8],
    keys: u64,
}

pub struct Partition {
    pipeline: Arc<Pipeline>,
    partitions: u16,
    subjects: Container<Subjects>,
    rows: Rows,
    /// The fingerprint of the pipeline that all stored subjects have seen.
    fingerprint: u64,
    reconfigure_cursor: Option<Key>,
    now: Timestamp,
    /// The row of the batch from which to go on, while one is part done.
    resume_at: Option<u32>,
    accounts: Accounts,
    keys_at_start: u64,
}

impl Partition {
    /// Takes over the shard of one of `partitions`. Returns the position of its last checkpoint too.
    pub async fn open(
        store: Arc<dyn Store>,
        shard: &str,
        (number, partitions): (u16, u16),
        pipeline: Arc<Pipeline>,
        limits: Limits,
    ) -> Result<(Self, Option<Vec<u8>>), Error> {
        let lifecycle = Subjects { pipeline: pipeline.clone(), attachments: Default::default() };
        let (mut subjects, header) = Container::open(store, shard, lifecycle, limits).await?;
        let header: Option<Header> =
            header.as_deref().map(|bytes| versioned::decode(FORMAT_VERSION, bytes)).transpose()?;
        if let Some(header) = header.as_ref().filter(|header| header.partitions != partitions) {
            return Err(Error::PartitionCount { stored: header.partitions, wanted: partitions });
        }
        let stored = subjects.annex(rows::ANNEX_KEY).await?;
        let partition = Self {
            rows: Rows::open(&pipeline.flow, number, stored.as_deref()).map_err(Error::Annex)?,
            fingerprint: header.as_ref().map_or(pipeline.whole_fingerprint(), |header| header.fingerprint),
            now: header.as_ref().map_or(Timestamp::MIN, |header| header.now),
            pipeline,
            partitions,
            subjects,
            reconfigure_cursor: None,
            resume_at: None,
            accounts: Accounts::default(),
            keys_at_start: header.as_ref().map_or(0, |header| header.keys),
        };
        Ok((partition, header.map(|header| header.position.into())))
    }

    /// The position in a shard's header, for a look at it without a takeover.
    pub fn position_in(header: &[u8]) -> Result<&[u8], Error> {
        Ok(versioned::decode::<Header>(FORMAT_VERSION, header)?.position)
    }

    /// The queries whose windows start afresh, as they are not what they were at the last checkpoint.
    pub fn restarted_stages(&self) -> &[Key] {
        &self.rows.restarted
    }

    pub fn accounts(&self) -> Accounts {
        self.accounts
    }

    pub fn stats(&self) -> Stats {
        self.subjects.stats()
    }

    pub fn usage(&self) -> &Usage {
        self.subjects.usage()
    }

    pub fn add_timing(&mut self, timing: &Timing) {
        self.subjects.add_timing(timing);
    }

    /// The stream's time; the least there is before any record.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Those that have had a record, in memory or not.
    pub fn keys(&self) -> u64 {
        let Stats { created, removed, .. } = self.stats();
        (self.keys_at_start + created).saturating_sub(removed)
    }

    /// The keys in memory, and their bytes.
    pub fn resident(&self) -> (usize, usize) {
        (self.subjects.resident(), self.subjects.resident_bytes())
    }

    pub fn set_limits(&mut self, limits: &Limits) {
        self.subjects.set_limits(limits);
    }

    pub fn expiry_us(&self) -> i64 {
        self.subjects.limits().expiry_us
    }

    /// The memory that a checkpoint would free.
    pub fn buffered_bytes(&self) -> usize {
        self.subjects.buffered_bytes()
    }

    /// Stores all state with the caller's input `position`. All output and letters so far must be durable.
    pub async fn checkpoint(&mut self, position: &[u8]) -> Result<(), Error> {
        if !self.pipeline.flow.is_empty() {
            let stored = self.rows.save(&self.pipeline.flow).map_err(Error::Annex)?;
            self.subjects.set_annex(rows::ANNEX_KEY, Some(stored));
        }
        let Self { partitions, fingerprint, now, .. } = *self;
        let header = versioned::encode(
            FORMAT_VERSION,
            &Header { partitions, fingerprint, now, position, keys: self.keys() },
        )?;
        Ok(self.subjects.checkpoint(header).await?)
    }

    /// Fails if the partition has been taken over, or its store has rolled back.
    pub async fn verify_lease(&mut self) -> Result<(), Error> {
        Ok(self.subjects.verify_lease().await?)
    }

    /// The keys that have changed since the last checkpoint; `None` for one that was removed.
    pub fn changed_views(&mut self) -> Result<Vec<(Key, Option<View>)>, Error> {
        let mut views = Vec::new();
        self.subjects.each_change(|key, subject| match subject {
            Some(subject) => views.extend(subject.view(&self.pipeline).map(|view| (key.clone(), Some(view)))),
            None => views.push((key.clone(), None)),
        })?;
        self.forget_attachments();
        Ok(views)
    }

    /// Removes a key with all its state, and closes what it had open.
    pub async fn remove(&mut self, key: &str, output: &mut Output) -> Result<(), Error> {
        self.fetch(vec![key.into()]).await?;
        let handle = self.subjects.acquire(key, None)?;
        self.rows.events_seen = output.events.len();
        self.discard(handle, key, self.now, output).await?;
        self.forget_attachments();
        Ok(())
    }

    /// Its flow must be the same. If `needs_reconfiguring` follows, take a checkpoint first, as only stored keys
    /// are reconfigured.
    pub fn replace_pipeline(&mut self, pipeline: Arc<Pipeline>) -> Result<(), Error> {
        self.subjects.passivate_all()?;
        self.forget_attachments();
        self.subjects.lifecycle_mut().pipeline = pipeline.clone();
        self.pipeline = pipeline;
        Ok(())
    }

    pub fn needs_reconfiguring(&self) -> bool {
        self.fingerprint != self.pipeline.whole_fingerprint()
    }

    /// Lets idle state leave memory as if it were `time`, which changes no result. Returns whether a
    /// timer would be due then.
    pub async fn rest(&mut self, time: Timestamp) -> Result<bool, Error> {
        self.subjects.advance(time.0)?;
        self.forget_attachments();
        Ok(self.rows.shared_deadline < time || self.subjects.next_due(time.0).await?.is_some())
    }

    /// Brings a page of stored keys in line with a changed pipeline. Call it before `process`, until it
    /// returns false.
    pub async fn reconfigure(&mut self, output: &mut Output) -> Result<bool, Error> {
        if !self.needs_reconfiguring() {
            return Ok(false);
        }
        let (keys, cursor) = self.subjects.stored_keys(self.reconfigure_cursor.as_deref()).await?;
        let (annexes, keys): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key.starts_with(ANNEX));
        for orphan in annexes.into_iter().filter(|annex| !rows::is_in_use(annex, &self.pipeline.flow)) {
            self.subjects.set_annex(orphan, None);
        }
        self.fetch(keys.clone()).await?;
        self.rows.events_seen = output.events.len();
        for key in &keys {
            let handle = self.subjects.acquire(key, None)?;
            self.subjects.object_mut(handle).notify(
                &self.pipeline,
                key,
                Notice::Reconfigure,
                Some(self.now),
                output,
            );
            self.settle(handle, key, output).await?;
            self.release_or_remove(handle)?;
        }
        self.forget_attachments();
        if cursor.is_none() {
            self.fingerprint = self.pipeline.whole_fingerprint();
        }
        self.reconfigure_cursor = cursor;
        Ok(true)
    }

    /// Processes the feed's rows, and the timers that fall due before each and before its end. While it returns
    /// true, take the output and call it again with the same feed, with no checkpoint between.
    pub async fn process(&mut self, feed: &Feed<'_>, output: &mut Output) -> Result<bool, Error> {
        self.rows.events_seen = output.events.len();
        for stretch in feed.stamps.stretches(feed.first) {
            if self.resume_at.is_none_or(|row| row <= stretch.end)
                && self.process_stretch(feed, stretch, output).await?
            {
                return Ok(true);
            }
        }
        self.forget_attachments();
        Ok(false)
    }

    async fn process_stretch(
        &mut self,
        feed: &Feed<'_>,
        stretch: Range<u32>,
        output: &mut Output,
    ) -> Result<bool, Error> {
        let clock = &feed.stamps.clock[stretch.start as usize..stretch.end as usize];
        let (start, end, first) = (clock[0], clock[clock.len() - 1], self.resume_at.unwrap_or(stretch.start));
        let [from, to] = [first, stretch.end].map(|bound| feed.rows.partition_point(|&row| row < bound));
        let (indexes, mut missing) = (&feed.rows[from..to], Vec::new());
        let rows = indexes.iter().map(|&index| &feed.batch.rows[index as usize]);
        rows.clone().for_each(prefetch);
        let keys =
            self.subjects.find_all(rows.map(|row| feed.batch.key(row)), |key, subject| match subject {
                Some(subject) => subject.prefetch(),
                None => missing.push(key.into()),
            });
        if !self.pipeline.flow.is_empty() {
            for &index in indexes {
                prefetch(&feed.stamps.clock[index as usize]);
                feed.batch.values(&feed.batch.rows[index as usize]).iter().step_by(2).for_each(prefetch);
            }
        }
        self.fetch(missing).await?;

        if self.resume_at.take().is_none() {
            self.advance(start)?;
            self.rows.begin_stretch(start);
        }
        for (position, (&index, (key, hint))) in indexes.iter().zip(keys).enumerate() {
            if let Some(&ahead) = indexes.get(position + PREFETCH_DISTANCE) {
                prefetch(&feed.batch.rows[ahead as usize]);
            }
            let now = feed.stamps.clock[index as usize];
            if self.may_be_due(now) && self.fire_timers(now, Some((feed.stamps, &stretch)), output).await? {
                self.resume_at = Some(index);
                return Ok(true);
            }
            self.advance(now)?;
            output.trigger = Trigger { row: index, deadline: Timestamp::MAX };
            let handle = self.subjects.acquire(key, hint)?;
            self.on_row(feed, index, key, handle, output);
            if self.rows.has_work(&self.pipeline.flow, output) {
                self.settle(handle, key, output).await?;
            }
            self.release(handle)?;
        }
        if self.fire_timers(end, Some((feed.stamps, &stretch)), output).await? {
            self.resume_at = Some(stretch.end);
            return Ok(true);
        }
        self.rows.times.set(end, feed.stamps.doubt_us(stretch.end - 1));
        self.advance(end).map(|()| false)
    }

    #[inline(always)]
    fn on_row(&mut self, feed: &Feed, index: u32, key: &str, handle: Handle, output: &mut Output) {
        let row = &feed.batch.rows[index as usize];
        let origin = Origin::Row(feed, row);
        self.rows.times.set(self.now, feed.stamps.doubt_us(index));
        self.rows.rank = feed.first_rank.map_or(row.time.0, |first| first + i64::from(index));
        if let Some(fault) = row.fault {
            self.subjects.object_mut(handle).track.heard_at = self.now;
            self.reject_undecodable(origin, fault, output);
        } else if self.pipeline.tracks_vehicles {
            self.on_fix(feed, index, key, handle, output);
        } else {
            self.subjects.object_mut(handle).track.heard_at = self.now;
            self.admit(handle, key, row.time, origin, output);
        }
    }

    /// Gives a record to the stages that read rows, and accounts for it. Returns whether it was in time for them all.
    #[inline(always)]
    fn admit(
        &mut self,
        handle: Handle,
        key: &str,
        time: Timestamp,
        origin: Origin,
        output: &mut Output,
    ) -> bool {
        let is_late =
            !self.pipeline.flow.of_records.is_empty() && self.give_record(handle, key, time, origin, output);
        if is_late {
            self.accounts.late += 1;
        } else {
            self.subjects.touch(handle);
            self.accounts.processed += 1;
            if let Some(accesses) = &mut output.accesses {
                accesses.push((key.into(), self.now));
            }
        }
        !is_late
    }

    #[cold]
    fn reject_undecodable(&mut self, origin: Origin, fault: Fault, output: &mut Output) {
        let reason = match origin.values(&self.pipeline.flow).first() {
            Some(ebbway_records::Value::Text(reason)) => reason.to_string(),
            _ => String::new(),
        };
        self.reject(origin.rejection(fault, reason), "", output);
    }

    fn reject(&mut self, item: Rejection, key: &str, output: &mut Output) {
        self.accounts.rejected += 1;
        self.rows.note_rejection(&self.pipeline.flow, &item, key);
        output.rejections.push(Emitted { trigger: output.trigger, item });
    }

    fn is_full(&self, output: &Output) -> bool {
        output.events.len() + self.rows.mail.unsent() >= OUTPUT_PER_CALL
    }

    /// A rejected record may come before the stream has any time.
    #[inline(always)]
    fn advance(&mut self, now: Timestamp) -> Result<(), Error> {
        self.now = now;
        Ok(if now == Timestamp::MIN { Ok(()) } else { self.subjects.advance(now.0) }?)
    }

    /// Loads the state and attachments of those keys that are not ready.
    async fn fetch(&mut self, mut keys: Vec<Key>) -> Result<(), Error> {
        if let Some(attachments) = self.pipeline.attachments.clone() {
            keys.sort_unstable();
            keys.dedup();
            let wanted: Vec<Key> = keys.iter().filter(|key| self.lacks_attachment(key)).cloned().collect();
            if !wanted.is_empty() {
                let loaded = attachments.load(&wanted).await.map_err(Error::Attachments)?;
                self.subjects.lifecycle_mut().attachments.extend(wanted.into_iter().zip(loaded));
            }
        }
        Ok(self.subjects.fetch(keys).await?)
    }

    fn lacks_attachment(&mut self, key: &str) -> bool {
        self.pipeline.attachments.is_some()
            && self.subjects.find(key).is_none()
            && !self.subjects.lifecycle_mut().attachments.contains_key(key)
    }

    fn forget_attachments(&mut self) {
        self.subjects.lifecycle_mut().attachments.clear();
    }
}
