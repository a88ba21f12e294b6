//! The timers of a shard, of which only the earliest page and the unsaved ones are in memory.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{Checkpoint, Timer};

pub(crate) const PAGE: usize = 1024;

/// How much of the store's timers has been read.
enum Paged {
    Nothing,
    Through(Timer),
    All,
}

pub(crate) struct Timers {
    /// Every timer up to `paged`, and every one set since the last checkpoint.
    known: BTreeSet<Timer>,
    paged: Paged,
    /// Differences from the store: true for a timer that it lacks, false for one that it should drop.
    unsaved: HashMap<Timer, bool>,
    earliest_possible_us: i64,
}

impl Timers {
    pub fn new() -> Self {
        Self {
            known: BTreeSet::new(),
            paged: Paged::Nothing,
            unsaved: HashMap::default(),
            earliest_possible_us: i64::MIN,
        }
    }

    /// No timer, known or stored, has a deadline before this.
    #[inline]
    pub fn earliest_possible_us(&self) -> i64 {
        self.earliest_possible_us
    }

    /// The earliest timer, unless the next page must be read to tell.
    pub fn first(&self) -> Option<&Timer> {
        self.known.first().filter(|timer| self.is_paged(timer))
    }

    pub fn known_before(&self, time_us: i64) -> impl Iterator<Item = &Timer> {
        self.known.iter().take_while(move |timer| timer.deadline_us < time_us)
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.unsaved.len() * 3 * size_of::<Timer>()
    }

    pub fn set(&mut self, timer: Timer) {
        self.known.insert(timer.clone());
        self.note(timer, true);
    }

    pub fn clear(&mut self, timer: Timer) {
        self.known.remove(&timer);
        self.note(timer, false);
    }

    fn note(&mut self, timer: Timer, set: bool) {
        // Setting and clearing alternate, so a second change undoes the first.
        if self.unsaved.remove(&timer).is_none() {
            self.unsaved.insert(timer, set);
        }
        self.update_earliest();
    }

    pub fn cursor(&self) -> Option<&Timer> {
        if let Paged::Through(timer) = &self.paged { Some(timer) } else { None }
    }

    /// Takes in the store's next `PAGE` timers after `cursor`.
    pub fn add_page(&mut self, page: Vec<Timer>) {
        self.paged = page.get(PAGE - 1).cloned().map_or(Paged::All, Paged::Through);
        self.known.extend(page.into_iter().filter(|timer| self.unsaved.get(timer) != Some(&false)));
        self.update_earliest();
    }

    /// Moves the unsaved changes into a checkpoint, and forgets all but the first page.
    pub fn save(&mut self, checkpoint: &mut Checkpoint) {
        for (timer, set) in std::mem::take(&mut self.unsaved) {
            if set { &mut checkpoint.timers_set } else { &mut checkpoint.timers_cleared }.push(timer);
        }
        if let Some(last) = self.known.iter().nth(PAGE).filter(|timer| self.is_paged(timer)) {
            self.paged = Paged::Through(last.clone());
        }
        self.known =
            std::mem::take(&mut self.known).into_iter().take_while(|timer| self.is_paged(timer)).collect();
    }

    fn is_paged(&self, timer: &Timer) -> bool {
        match &self.paged {
            Paged::Nothing => false,
            Paged::Through(last) => timer <= last,
            Paged::All => true,
        }
    }

    fn update_earliest(&mut self) {
        self.earliest_possible_us = match (self.first(), &self.paged) {
            (Some(timer), _) | (None, Paged::Through(timer)) => timer.deadline_us,
            (None, Paged::Nothing) => i64::MIN,
            (None, Paged::All) => i64::MAX,
        };
    }
}
