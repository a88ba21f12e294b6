//! The container of one shard's objects.
//!
//! Work goes in batches: [`Container::fetch`] the keys that are not ready, in one round trip; then
//! for each record [`acquire`](Container::acquire), change, [`touch`](Container::touch) and
//! [`release`](Container::release) its object; and now and then [`checkpoint`](Container::checkpoint).
//!
//! The store only changes at a checkpoint, so it is never ahead of the header written with it. After
//! any error, or a cancelled checkpoint, drop the container, open it again and replay from its header.
//!
//! An *annex* is bytes under a key of their own, for the part of a large object that is seldom needed. It is
//! never ready, so it takes no memory, and a checkpoint writes it only once.
//!
//! A stored object is a version byte, a postcard-encoded `Envelope`, and the bytes of [`Lifecycle::save`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Checkpoint, Handle, Key, Lease, Lifecycle, Stats, Store, StoreError, Timer,
    buffer::Buffer,
    gauge::{Gauge, PROFILE_KEY},
    ready::Ready,
    sealed::{self, Damaged, SEAL_BYTES},
    timers::{PAGE, Timers},
    tuning::{Goal, Timing, Tuner, Usage},
    versioned::{FormatError, after_version},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Damaged(#[from] Damaged),
    #[error("the state of key {key:?} cannot be saved")]
    Save { key: Key, source: Cause },
    #[error("the stored state of key {key:?} cannot be read")]
    Activate { key: Key, source: Cause },
    #[error("key {0:?} was acquired without being fetched")]
    NotFetched(Key),
    #[error("the tuner's stored profile cannot be used")]
    Profile(#[from] FormatError),
}

#[derive(Clone, Debug)]
pub struct Limits {
    /// An object that has been idle for longer leaves memory.
    pub expiry_us: i64,
    /// Past either cap, the least recently used objects leave memory.
    pub max_objects: usize,
    pub max_bytes: Option<usize>,
    /// With one, the container keeps choosing `expiry_us` anew.
    pub goal: Option<Goal>,
}

impl Limits {
    pub const NONE: Self = Self { expiry_us: i64::MAX, max_objects: usize::MAX, max_bytes: None, goal: None };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Ready,
    Inactive,
}

const FORMAT_VERSION: u8 = 1;
/// The key of an annex starts with this, and that of an object must not.
pub const ANNEX: char = '\0';

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Envelope {
    /// Stored, so that a miss reports its true gap.
    last_access_us: Option<i64>,
    timer_us: Option<i64>,
}

struct Entry<T> {
    object: T,
    envelope: Envelope,
    /// The container's age at the last touch; `None` if there was none since activation.
    touched_at_us: Option<i64>,
    bytes: usize,
    dirty: bool,
}

pub struct Container<L: Lifecycle> {
    lifecycle: L,
    store: Arc<dyn Store>,
    lease: Lease,
    limits: Limits,
    ready: Ready<Entry<L::Object>>,
    ready_bytes: usize,
    /// The write-behind buffer: what was passivated or removed since the last checkpoint.
    unsaved: Buffer,
    /// Loaded, and not activated yet.
    fetched: Buffer,
    timers: Timers,
    now_us: Option<i64>,
    /// The time that has passed here. Unlike `now_us` it never steps back.
    age_us: i64,
    /// The time spent in memory, summed over the stays between touches that have ended.
    resident_us: f64,
    stats: Stats,
    gauge: Gauge,
    scratch: Vec<u8>,
}

impl<L: Lifecycle> Container<L> {
    /// Takes a shard over, and returns the header of its last checkpoint. No object is loaded.
    pub async fn open(
        store: Arc<dyn Store>,
        shard: &str,
        lifecycle: L,
        limits: Limits,
    ) -> Result<(Self, Option<Vec<u8>>), Error> {
        let claim = store.claim(shard).await?;
        let mut container = Self {
            lifecycle,
            store,
            lease: claim.lease,
            limits,
            ready: Ready::new(),
            ready_bytes: 0,
            unsaved: Buffer::default(),
            fetched: Buffer::default(),
            timers: Timers::new(),
            now_us: None,
            age_us: 0,
            resident_us: 0.0,
            stats: Stats::default(),
            gauge: Gauge::default(),
            scratch: Vec::new(),
        };
        if let Some(goal) = container.limits.goal {
            let (tuner, stored) =
                (Tuner::new(goal, container.limits.expiry_us), container.annex(PROFILE_KEY).await?);
            container.limits.expiry_us = tuner.window_us();
            container.gauge = Gauge::new(Some(tuner), stored.as_deref())?;
        }
        Ok((container, sealed::open_header(claim.header)?))
    }

    pub fn lifecycle_mut(&mut self) -> &mut L {
        &mut self.lifecycle
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Takes the caps, and the window too unless the container tunes its own. They hold from the next access.
    pub fn set_limits(&mut self, limits: &Limits) {
        if self.limits.max_bytes.is_none() && limits.max_bytes.is_some() {
            self.ready.iter_mut().for_each(|(_, entry)| entry.bytes = bytes_of(&self.lifecycle, entry));
            self.ready_bytes = self.resident_bytes();
        }
        (self.limits.max_objects, self.limits.max_bytes) = (limits.max_objects, limits.max_bytes);
        self.stats.resident_peak = self.stats.resident_peak.min(limits.max_objects);
        if self.limits.goal.is_none() {
            self.limits.expiry_us = limits.expiry_us;
        }
    }

    pub fn resident_bytes(&self) -> usize {
        self.ready.iter().map(|(_, entry)| bytes_of(&self.lifecycle, entry)).sum()
    }

    /// Fails if the shard has been taken over or rolled back.
    pub async fn verify_lease(&mut self) -> Result<(), Error> {
        Ok(self.store.load(&self.lease, &[]).await.map(drop)?)
    }

    pub fn passivate_all(&mut self) -> Result<(), Error> {
        while let Some(oldest) = self.ready.oldest() {
            self.passivate(oldest)?;
        }
        Ok(())
    }

    /// Shows `visit` each object that the next checkpoint will write, or `None` for one that it will remove.
    pub fn each_change(&mut self, mut visit: impl FnMut(&Key, Option<&L::Object>)) -> Result<(), Error> {
        for (key, stored) in self.unsaved.entries.iter().filter(|(key, _)| !key.starts_with(ANNEX)) {
            let object = stored
                .as_ref()
                .map(|bytes| decode(&mut self.lifecycle, key, bytes))
                .transpose()?
                .map(|(_, object)| object);
            visit(key, object.as_ref());
            object.into_iter().for_each(|object| self.lifecycle.passivate(key, object));
        }
        self.ready
            .iter()
            .filter(|(_, entry)| entry.dirty)
            .for_each(|(key, entry)| visit(key, Some(&entry.object)));
        Ok(())
    }

    /// Since the container was opened.
    pub fn usage(&self) -> &Usage {
        &self.gauge.usage
    }

    /// A container reads no clock, so it can aim for a delay only if it is told what its accesses took.
    pub fn add_timing(&mut self, timing: &Timing) {
        self.gauge.usage.timing.add(timing, 1.0);
    }

    pub fn resident(&self) -> usize {
        self.ready.len()
    }

    /// The memory that a checkpoint would free. The caller bounds it by taking one.
    pub fn buffered_bytes(&self) -> usize {
        self.unsaved.bytes + self.fetched.bytes + self.timers.unsaved_bytes()
    }

    pub fn stats(&self) -> Stats {
        let ongoing: f64 = self.ready.iter().map(|(_, entry)| self.idle_us(entry) as f64).sum();
        let resident_mean = if self.age_us == 0 {
            self.ready.len() as f64
        } else {
            (self.resident_us + ongoing) / self.age_us as f64
        };
        Stats { resident_mean, ..self.stats.clone() }
    }

    /// One whole access, for callers that have no batches.
    pub async fn access<T>(
        &mut self,
        key: &str,
        now_us: i64,
        change: impl FnOnce(&mut L::Object) -> T,
    ) -> Result<T, Error> {
        self.advance(now_us)?;
        self.fetch(vec![key.into()]).await?;
        let handle = self.acquire(key, None)?;
        let result = change(self.object_mut(handle));
        self.touch(handle);
        self.release(handle)?;
        Ok(result)
    }

    pub async fn presence(&mut self, key: &str) -> Result<Presence, Error> {
        self.fetch(vec![key.into()]).await?;
        Ok(match self.unsaved.entries.get(key).or(self.fetched.entries.get(key)) {
            None => Presence::Ready,
            Some(Some(_)) => Presence::Inactive,
            Some(None) => Presence::Absent,
        })
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<Handle> {
        self.ready.find(key)
    }

    /// Finds a batch's keys, faster than one by one, and shows `found` each with its object if it is ready.
    #[inline]
    pub fn find_all<'a>(
        &self,
        keys: impl Iterator<Item = &'a str>,
        mut found: impl FnMut(&str, Option<&L::Object>),
    ) -> Vec<(&'a str, Option<Handle>)> {
        let mut handles: Vec<_> = keys.map(|key| (key, self.ready.guess(key))).collect();
        for (key, handle) in &mut handles {
            *handle = handle.and_then(|guess| self.ready.confirm(guess, key));
            found(key, handle.map(|handle| &self.ready.get(handle).object));
        }
        handles
    }

    /// Whether `key` can be acquired with no fetch. Once it can, it can until the next checkpoint.
    pub fn is_at_hand(&self, key: &str) -> bool {
        self.find(key).is_some()
            || self.unsaved.entries.contains_key(key)
            || self.fetched.entries.contains_key(key)
    }

    /// Loads those of `keys` that are not at hand, in one round trip.
    pub async fn fetch(&mut self, mut keys: Vec<Key>) -> Result<(), Error> {
        keys.retain(|key| !self.is_at_hand(key));
        keys.sort_unstable();
        keys.dedup();
        if !keys.is_empty() {
            let loaded = sealed::open_all(&keys, self.store.load(&self.lease, &keys).await?)?;
            keys.into_iter().zip(loaded).for_each(|(key, stored)| self.fetched.put(key, stored));
        }
        Ok(())
    }

    pub async fn annex(&mut self, key: Key) -> Result<Option<Vec<u8>>, Error> {
        self.fetch(vec![key.clone()]).await?;
        Ok(self.unsaved.entries.get(&key).cloned().or_else(|| self.fetched.take(&key)).flatten())
    }

    /// `None` removes it.
    pub fn set_annex(&mut self, key: Key, bytes: Option<Vec<u8>>) {
        debug_assert!(key.starts_with(ANNEX));
        self.unsaved.put(key, bytes);
    }

    /// Makes a key's object ready, creating it if need be. `hint` saves a lookup: it is what `find`
    /// gave for this key earlier. Release the object before acquiring another.
    #[inline]
    pub fn acquire(&mut self, key: &str, hint: Option<Handle>) -> Result<Handle, Error> {
        match hint.filter(|&handle| self.ready.is_live(handle)).or_else(|| self.find(key)) {
            Some(handle) => Ok(handle),
            None => self.activate(key),
        }
    }

    fn activate(&mut self, key: &str) -> Result<Handle, Error> {
        let stored = self.unsaved.take(key).or_else(|| self.fetched.take(key));
        let (envelope, object) = match stored.ok_or_else(|| Error::NotFetched(key.into()))? {
            Some(bytes) => decode(&mut self.lifecycle, key, &bytes)?,
            None => (Envelope { last_access_us: None, timer_us: None }, self.lifecycle.create(key)),
        };
        Ok(self
            .ready
            .insert(key.into(), Entry { object, envelope, touched_at_us: None, bytes: 0, dirty: true }))
    }

    #[inline]
    pub fn object_mut(&mut self, handle: Handle) -> &mut L::Object {
        let (_, entry) = self.ready.get_mut(handle);
        entry.dirty = true;
        &mut entry.object
    }

    /// Counts an access at the current time, and starts the object's expiry window anew.
    #[inline]
    pub fn touch(&mut self, handle: Handle) {
        let now_us = self.now_us.unwrap_or_default();
        self.ready.make_newest(handle);
        let (_, entry) = self.ready.get_mut(handle);
        entry.dirty = true;
        let gap_us =
            match (entry.touched_at_us.replace(self.age_us), entry.envelope.last_access_us.replace(now_us)) {
                (Some(touched_at_us), _) => {
                    self.stats.hits += 1;
                    self.resident_us += (self.age_us - touched_at_us) as f64;
                    self.age_us - touched_at_us
                }
                (None, Some(last_access_us)) => {
                    self.stats.misses += 1;
                    self.gauge.usage.misses += 1.0;
                    now_us.saturating_sub(last_access_us)
                }
                (None, None) => {
                    self.stats.created += 1;
                    return;
                }
            };
        if let Some(expiry_us) = self.gauge.record(gap_us, now_us) {
            self.limits.expiry_us = expiry_us;
        }
    }

    /// Ends the use of an object. One that was activated and not touched leaves memory again.
    #[inline]
    pub fn release(&mut self, handle: Handle) -> Result<(), Error> {
        // The peak is within the cap, so staying under the one is staying under the other.
        let is_settled =
            self.ready.get(handle).touched_at_us.is_some() && self.ready.len() <= self.stats.resident_peak;
        if is_settled && self.limits.max_bytes.is_none() { Ok(()) } else { self.enforce_caps(handle) }
    }

    fn enforce_caps(&mut self, handle: Handle) -> Result<(), Error> {
        let (_, entry) = self.ready.get_mut(handle);
        if entry.touched_at_us.is_none() {
            self.stats.side_loads += 1;
            return self.passivate(handle);
        }
        if self.limits.max_bytes.is_some() {
            let bytes = bytes_of(&self.lifecycle, entry);
            self.ready_bytes = self.ready_bytes + bytes - std::mem::replace(&mut entry.bytes, bytes);
        }
        while (self.ready.len() > self.limits.max_objects
            || self.limits.max_bytes.is_some_and(|max| self.ready_bytes > max))
            && let Some(oldest) = self.ready.oldest()
        {
            self.gauge.usage.crowded_out += 1.0;
            self.passivate(oldest)?;
        }
        self.stats.resident_peak = self.stats.resident_peak.max(self.ready.len());
        Ok(())
    }

    /// Removes an acquired object with its timer, in place of releasing it.
    pub fn remove(&mut self, handle: Handle) -> L::Object {
        self.set_timer(handle, None);
        let (key, entry) = self.take_ready(handle);
        self.unsaved.put(key, None);
        self.stats.removed += 1;
        entry.object
    }

    /// Sets the time, and passivates what has been idle for too long. A step back ages nothing.
    #[inline]
    pub fn advance(&mut self, now_us: i64) -> Result<(), Error> {
        if self.now_us == Some(now_us) { Ok(()) } else { self.expire(now_us) }
    }

    fn expire(&mut self, now_us: i64) -> Result<(), Error> {
        let step_us = now_us.saturating_sub(self.now_us.replace(now_us).unwrap_or(now_us));
        self.age_us = self.age_us.saturating_add(step_us.max(0));
        while let Some(oldest) = self.ready.oldest()
            && self.idle_us(self.ready.get(oldest)) > self.limits.expiry_us
        {
            self.passivate(oldest)?;
        }
        Ok(())
    }

    #[inline]
    fn idle_us(&self, entry: &Entry<L::Object>) -> i64 {
        entry.touched_at_us.map_or(0, |touched_at_us| self.age_us - touched_at_us)
    }

    fn take_ready(&mut self, handle: Handle) -> (Key, Entry<L::Object>) {
        let (key, entry) = self.ready.remove(handle);
        self.ready_bytes -= entry.bytes;
        self.resident_us += self.idle_us(&entry).min(self.limits.expiry_us) as f64;
        (key, entry)
    }

    fn passivate(&mut self, handle: Handle) -> Result<(), Error> {
        let (key, entry) = self.take_ready(handle);
        let stored = encode(&self.lifecycle, &key, &entry, &mut self.scratch)?;
        self.lifecycle.passivate(&key, entry.object);
        self.unsaved.put(key, Some(stored));
        Ok(())
    }

    #[inline]
    pub fn timer_us(&self, handle: Handle) -> Option<i64> {
        self.ready.get(handle).envelope.timer_us
    }

    /// Replaces the object's one timer. It stays set, in memory or not, until it is replaced again.
    pub fn set_timer(&mut self, handle: Handle, deadline_us: Option<i64>) {
        let (key, entry) = self.ready.get_mut(handle);
        entry.dirty = true;
        if let Some(deadline_us) = std::mem::replace(&mut entry.envelope.timer_us, deadline_us) {
            self.timers.clear(Timer { deadline_us, key: key.clone() });
        }
        if let Some(deadline_us) = deadline_us {
            self.timers.set(Timer { deadline_us, key: key.clone() });
        }
    }

    /// A cheap test that is false only if no timer has its deadline before `time_us`.
    #[inline]
    pub fn may_be_due(&self, time_us: i64) -> bool {
        self.timers.earliest_possible_us() < time_us
    }

    /// The earliest timer, if its deadline is before `time_us`. The caller must replace it to get the next.
    pub async fn next_due(&mut self, time_us: i64) -> Result<Option<Timer>, Error> {
        while self.may_be_due(time_us) {
            if let Some(timer) = self.timers.first() {
                return Ok(Some(timer.clone()));
            }
            let page = self.store.scan_timers(&self.lease, self.timers.cursor(), PAGE).await?;
            self.timers.add_page(page);
        }
        Ok(None)
    }

    /// The keys of the next page of timers before `time_us`, so that they can be fetched together.
    pub fn keys_due(&self, time_us: i64) -> Vec<Key> {
        self.timers.known_before(time_us).take(PAGE).map(|timer| timer.key.clone()).collect()
    }

    /// A page of the keys as of the last checkpoint; see [`Store::scan_keys`].
    pub async fn stored_keys(&mut self, cursor: Option<&str>) -> Result<(Vec<Key>, Option<Key>), Error> {
        let (mut keys, cursor) = self.store.scan_keys(&self.lease, cursor, PAGE).await?;
        keys.retain(|key| *key != PROFILE_KEY);
        Ok((keys, cursor))
    }

    /// Writes all that has changed, with `header`, in one atomic step.
    pub async fn checkpoint(&mut self, header: Vec<u8>) -> Result<(), Error> {
        if let Some(profile) = self.gauge.changed_profile()? {
            self.set_annex(PROFILE_KEY, Some(profile));
        }
        let objects = std::mem::take(&mut self.unsaved).entries.into_iter().collect();
        let mut checkpoint = Checkpoint { header, objects, ..Checkpoint::default() };
        for (key, entry) in self.ready.iter_mut().filter(|(_, entry)| entry.dirty) {
            checkpoint
                .objects
                .push((key.clone(), Some(encode(&self.lifecycle, key, entry, &mut self.scratch)?)));
            entry.dirty = false;
        }
        self.timers.save(&mut checkpoint);
        self.fetched = Buffer::default();
        self.store.commit(&self.lease, &sealed::seal(checkpoint)).await?;
        self.lease.checkpoint += 1;
        Ok(())
    }
}

fn encode<L: Lifecycle>(
    lifecycle: &L,
    key: &Key,
    entry: &Entry<L::Object>,
    scratch: &mut Vec<u8>,
) -> Result<Vec<u8>, Error> {
    scratch.clear();
    postcard::to_io(&(FORMAT_VERSION, entry.envelope), &mut *scratch)
        .map_err(Cause::from)
        .and_then(|bytes| lifecycle.save(&entry.object, bytes))
        .map_err(|source| Error::Save { key: key.clone(), source })?;
    let mut bytes = Vec::with_capacity(scratch.len() + SEAL_BYTES);
    bytes.extend_from_slice(scratch);
    Ok(bytes)
}

fn decode<L: Lifecycle>(lifecycle: &mut L, key: &str, bytes: &[u8]) -> Result<(Envelope, L::Object), Error> {
    let mut read = || {
        let (envelope, rest) = postcard::take_from_bytes(after_version(bytes, FORMAT_VERSION)?)?;
        Ok((envelope, lifecycle.activate(key, rest)?))
    };
    read().map_err(|source| Error::Activate { key: key.into(), source })
}

fn bytes_of<L: Lifecycle>(lifecycle: &L, entry: &Entry<L::Object>) -> usize {
    size_of::<(Key, Entry<L::Object>)>() + lifecycle.heap_bytes(&entry.object)
}
