//! The objects in memory, found by key or by handle, in the order of their last use.

use std::{hash::BuildHasher, num::NonZeroU64};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Key;

/// Asks the processor to start loading `value`, so that a batch's cache misses overlap.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    // SAFETY: an empty slice reads nothing, and needs only an address that is not null.
    #[allow(unsafe_code)]
    let start = unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast::<u8>(), 0) };
    for line in 0..size_of_val(value).div_ceil(64) {
        prefetch_index::prefetch_index(start, 64 * line);
    }
    prefetch_index::prefetch_index(start, size_of_val(value));
}

/// Names a ready object without its key, until the object leaves memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(NonZeroU64);

/// A slot in the low half and its generation in the high half, so that an optional handle is one word.
impl Handle {
    #[inline]
    fn new(slot: u32, generation: u32) -> Self {
        Self(NonZeroU64::new(u64::from(generation) << 32 | u64::from(slot)).expect("slot 0 holds no value"))
    }

    #[inline]
    fn slot(self) -> u32 {
        self.0.get() as u32
    }
}

/// Kept apart from the values, so that reordering touches little memory.
#[derive(Clone, Copy, Default)]
struct Link {
    older: u32,
    newer: u32,
    generation: u32,
}

/// Slot 0 holds no value: it joins the two ends of the ring of links.
const ENDS: u32 = 0;

pub(crate) struct Ready<T> {
    index: HashTable<u32>,
    hasher: RandomState,
    slots: Vec<Option<(Key, T)>>,
    links: Vec<Link>,
    free: Vec<u32>,
}

fn occupied<T>(slots: &[Option<T>], slot: u32) -> &T {
    slots[slot as usize].as_ref().expect("the index and live handles name occupied slots")
}

impl<T> Ready<T> {
    pub fn new() -> Self {
        let (index, hasher) = Default::default();
        Self { index, hasher, slots: vec![None], links: vec![Link::default()], free: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    #[inline]
    fn handle(&self, slot: u32) -> Handle {
        Handle::new(slot, self.links[slot as usize].generation)
    }

    #[inline]
    pub fn is_live(&self, handle: Handle) -> bool {
        self.handle(handle.slot()) == handle
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<Handle> {
        let slot =
            self.index.find(self.hasher.hash_one(key), |&slot| occupied(&self.slots, slot).0 == key)?;
        Some(self.handle(*slot))
    }

    /// Starts loading the slot that `key` most likely has, without waiting to compare keys.
    #[inline]
    pub fn guess(&self, key: &str) -> Option<Handle> {
        let slot = *self.index.iter_hash(self.hasher.hash_one(key)).next()?;
        prefetch(&self.slots[slot as usize]);
        prefetch(&self.links[slot as usize]);
        // Reading the generation would wait for it. `confirm` does.
        Some(Handle::new(slot, 0))
    }

    #[inline]
    pub fn confirm(&self, guess: Handle, key: &str) -> Option<Handle> {
        if occupied(&self.slots, guess.slot()).0 == key {
            Some(self.handle(guess.slot()))
        } else {
            self.find(key)
        }
    }

    #[inline]
    pub fn oldest(&self) -> Option<Handle> {
        let slot = self.links[ENDS as usize].newer;
        (slot != ENDS).then(|| self.handle(slot))
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> &T {
        &occupied(&self.slots, handle.slot()).1
    }

    #[inline]
    pub fn get_mut(&mut self, handle: Handle) -> (&Key, &mut T) {
        debug_assert!(self.is_live(handle), "the object of this handle has left memory");
        let (key, value) =
            self.slots[handle.slot() as usize].as_mut().expect("live handles name occupied slots");
        (key, value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Key, T)> {
        self.slots.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut (Key, T)> {
        self.slots.iter_mut().flatten()
    }

    /// Adds a key that is not here yet, as the newest.
    pub fn insert(&mut self, key: Key, value: T) -> Handle {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.links.push(Link::default());
            self.slots.len() as u32 - 1
        });
        let hash = self.hasher.hash_one(key.as_str());
        self.slots[slot as usize] = Some((key, value));
        self.index
            .insert_unique(hash, slot, |&slot| self.hasher.hash_one(occupied(&self.slots, slot).0.as_str()));
        self.link_as_newest(slot);
        self.handle(slot)
    }

    pub fn remove(&mut self, handle: Handle) -> (Key, T) {
        assert!(self.is_live(handle), "the object of this handle has left memory");
        let slot = handle.slot();
        let (key, value) = self.slots[slot as usize].take().expect("live handles name occupied slots");
        if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(key.as_str()), |&other| other == slot) {
            entry.remove();
        }
        self.unlink(slot);
        self.links[slot as usize].generation = self.links[slot as usize].generation.wrapping_add(1);
        self.free.push(slot);
        (key, value)
    }

    #[inline]
    pub fn make_newest(&mut self, handle: Handle) {
        self.unlink(handle.slot());
        self.link_as_newest(handle.slot());
    }

    #[inline]
    fn unlink(&mut self, slot: u32) {
        let Link { older, newer, .. } = self.links[slot as usize];
        self.links[older as usize].newer = newer;
        self.links[newer as usize].older = older;
    }

    #[inline]
    fn link_as_newest(&mut self, slot: u32) {
        let older = std::mem::replace(&mut self.links[ENDS as usize].older, slot);
        self.links[older as usize].newer = slot;
        let link = &mut self.links[slot as usize];
        (link.older, link.newer) = (older, ENDS);
    }
}
