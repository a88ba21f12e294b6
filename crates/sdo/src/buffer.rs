use foldhash::HashMap;

use crate::Key;

/// Stored forms by key, with their size in memory. `None` stands for an absent object.
#[derive(Default)]
pub(crate) struct Buffer {
    pub entries: HashMap<Key, Option<Vec<u8>>>,
    pub bytes: usize,
}

impl Buffer {
    fn weight(stored: &Option<Vec<u8>>) -> usize {
        2 * size_of::<(Key, Vec<u8>)>() + stored.as_ref().map_or(0, Vec::capacity)
    }

    pub fn put(&mut self, key: Key, stored: Option<Vec<u8>>) {
        self.bytes += Self::weight(&stored);
        self.bytes -= self.entries.insert(key, stored).as_ref().map_or(0, Self::weight);
    }

    pub fn take(&mut self, key: &str) -> Option<Option<Vec<u8>>> {
        self.entries.remove(key).inspect(|stored| self.bytes -= Self::weight(stored))
    }
}
