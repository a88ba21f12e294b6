//! Something for each group, found by the values of its key.

use ebbway_records::Value;
use ebbway_sql::{Expr, Row};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) type GroupKey = SmallVec<Value, 1>;

/// With no more than this, comparing is quicker than hashing.
const FEW: usize = 4;

pub(crate) fn key_of(keys: &[Expr], row: Row) -> GroupKey {
    keys.iter().map(|key| key.eval(row).into_owned()).collect()
}

/// In an order that depends only on the calls, and not on hashes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Groups<T> {
    entries: Vec<(GroupKey, T)>,
    /// Covers a prefix of the entries.
    #[serde(skip)]
    index: Option<Box<HashMap<GroupKey, usize>>>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), index: None }
    }
}

impl<T> Groups<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(GroupKey, T)> {
        self.entries.iter()
    }

    #[inline]
    pub fn first_mut(&mut self) -> Option<&mut T> {
        self.entries.first_mut().map(|(_, first)| first)
    }

    /// Also says whether it is new.
    #[inline]
    pub fn entry(&mut self, key: GroupKey, new: impl FnOnce() -> T) -> (&mut T, bool) {
        let found = if self.entries.len() <= FEW {
            self.entries.iter().position(|(known, _)| *known == key)
        } else {
            let index = self.index.get_or_insert_default();
            let known = index.len();
            if known < self.entries.len() {
                index.extend(self.entries[known..].iter().map(|(key, _)| key.clone()).zip(known..));
            }
            index.get(&key).copied()
        };
        match found {
            Some(place) => (&mut self.entries[place].1, false),
            None => {
                // Most objects never have a second group.
                self.entries.reserve_exact(usize::from(self.entries.is_empty()));
                (&mut self.entries.push_mut((key, new())).1, true)
            }
        }
    }

    /// Visits the groups in the order of their keys.
    pub fn retain(&mut self, mut keep: impl FnMut(&GroupKey, &mut T) -> bool) {
        let (is_sorted, before) = (self.entries.is_sorted_by_key(|(key, _)| key), self.entries.len());
        if !is_sorted {
            self.entries.sort_by(|a, b| a.0.cmp(&b.0));
        }
        self.entries.retain_mut(|(key, value)| keep(key, value));
        self.index.take_if(|_| !is_sorted || self.entries.len() < before);
    }

    pub fn into_entries(self) -> Vec<(GroupKey, T)> {
        self.entries
    }
}
