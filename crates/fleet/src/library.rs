//! Fences that are kept in a store, so that those of particular vehicles are in memory only with those vehicles' state.
//!
//! | Key | Holds |
//! |---|---|
//! | `vehicle/KEY` | A run of entries, oldest first |
//! | `name/NAME` | When the fences of that name were replaced, and their parts |
//! | `shape/HASH` | An outline. Equal ones are stored once, and share one index in memory |
//! | `summary`, `version` | What is not about one vehicle or name, and how far the edits have been applied |
//!
//! Nothing is taken out, and all has the version from which it holds, as partitions take each edit at a pace of their own.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::RangeInclusive,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use compact_str::{CompactString, format_compact};
use ebbway_geo::{Fence, Shape};
use ebbway_sdo::{Cause, Key, Lease, Store, sealed, versioned};
use foldhash::HashMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Of `summary` and `version`, which stands for all the rest.
pub(crate) const FORMAT_VERSION: u8 = 1;
pub(crate) const SUMMARY: Key = Key::const_new("summary");
pub(crate) const VERSION: Key = Key::const_new("version");
/// The shapes built last stay this long after their vehicles leave, as rebuilding a large one is slow.
const RECENT_SHAPES_BYTES: usize = 8 << 20;

pub(crate) type ShapeId = u128;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    pub fence: Fence,
    pub shape: ShapeId,
    pub since: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    /// The shape's memory is charged to `sharers` vehicles in equal parts.
    Assigned { part: Part, sharers: usize },
    /// Cancels the earlier entries of one fence, or of all.
    Revoked { name: Option<CompactString>, since: u64 },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Named {
    pub replaced_at: Vec<u64>,
    pub has_shared_parts: bool,
    /// Those that are for some vehicles.
    pub own_parts: Vec<Part>,
}

impl Named {
    /// Whether what was said of it at version `since` holds at `version`.
    pub fn is_in_force(&self, since: u64, version: u64) -> bool {
        let replaced_at = self.replaced_at.get(self.replaced_at.partition_point(|&at| at <= since));
        since <= version && replaced_at.is_none_or(|&at| at > version)
    }
}

/// What every reader keeps in memory. It does not grow with the vehicles that have fences.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    pub version: u64,
    /// What else the log of edits has said, for its readers.
    pub notes: BTreeSet<String>,
    /// Each with the version at which it was replaced.
    pub(crate) shared: Vec<(Part, Option<u64>)>,
    pub(crate) has_assigned: bool,
    /// The versions at which a fence may have ceased to apply to a vehicle.
    pub(crate) narrowings: Vec<RangeInclusive<u64>>,
    /// Each with its version, ascending.
    pub(crate) removed_vehicles: Vec<(u64, Key)>,
}

impl Summary {
    /// Those removed after one version, up to and including another.
    pub fn removed_vehicles(&self, after: u64, through: u64) -> Vec<Key> {
        let removed = &self.removed_vehicles;
        let [start, end] =
            [after, through].map(|bound| removed.partition_point(|(version, _)| *version <= bound));
        removed[start..end.max(start)].iter().map(|(_, key)| key.clone()).collect()
    }

    pub(crate) fn last_narrowing(&self, version: u64) -> u64 {
        self.narrowings
            .iter()
            .rfind(|versions| *versions.start() <= version)
            .map_or(0, |versions| version.min(*versions.end()))
    }
}

pub(crate) fn vehicle_key(key: &str) -> Key {
    format_compact!("vehicle/{key}")
}

pub(crate) fn name_key(name: &str) -> Key {
    format_compact!("name/{name}")
}

pub(crate) fn shape_key(id: ShapeId) -> Key {
    format_compact!("shape/{id:x}")
}

pub(crate) fn versioned_or_default<T: DeserializeOwned + Default>(
    bytes: Option<Vec<u8>>,
) -> Result<T, Cause> {
    Ok(bytes.map(|bytes| versioned::decode(FORMAT_VERSION, &bytes)).transpose()?.unwrap_or_default())
}

pub(crate) fn named(bytes: Option<Vec<u8>>) -> Result<Named, Cause> {
    Ok(bytes.map(|bytes| postcard::from_bytes(&bytes)).transpose()?.unwrap_or_default())
}

/// One shard, which any number may read while an [`Editor`](crate::Editor) writes.
pub struct Library {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) shard: String,
    cache: Mutex<ShapeCache>,
}

impl Library {
    pub fn new(store: Arc<dyn Store>, shard: &str) -> Arc<Self> {
        Arc::new(Self { store, shard: shard.into(), cache: Mutex::default() })
    }

    pub async fn version(&self) -> Result<u64, Cause> {
        versioned_or_default(self.peek(&[VERSION]).await?.pop().flatten())
    }

    async fn peek(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, Cause> {
        Ok(sealed::open_all(keys, self.store.peek(&self.shard, keys).await?)?)
    }

    pub(crate) async fn load(&self, lease: &Lease, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, Cause> {
        Ok(sealed::open_all(keys, self.store.load(lease, keys).await?)?)
    }

    pub async fn summary(&self) -> Result<Summary, Cause> {
        versioned_or_default(self.peek(&[SUMMARY]).await?.pop().flatten())
    }

    /// Fails unless it has the edits up to `version`.
    pub(crate) async fn read(&self, mut keys: Vec<Key>, version: u64) -> Result<Vec<Option<Vec<u8>>>, Cause> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        keys.push(VERSION);
        let mut found = self.peek(&keys).await?;
        if versioned_or_default::<u64>(found.pop().flatten())? < version {
            return Err("the store has rolled back, and does not have the latest edits again yet".into());
        }
        Ok(found)
    }

    /// At version 0 there are none.
    pub(crate) async fn names(
        &self,
        names: BTreeSet<&CompactString>,
        version: u64,
    ) -> Result<HashMap<CompactString, Named>, Cause> {
        let stored = self
            .read(names.iter().filter(|_| version > 0).map(|name| name_key(name)).collect(), version)
            .await?;
        names.into_iter().zip(stored).map(|(name, bytes)| Ok((name.clone(), named(bytes)?))).collect()
    }

    fn cache(&self) -> MutexGuard<'_, ShapeCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn shapes(
        &self,
        mut ids: Vec<ShapeId>,
        version: u64,
    ) -> Result<HashMap<ShapeId, Arc<Shape>>, Cause> {
        ids.sort_unstable();
        ids.dedup();
        let mut shapes: HashMap<_, _> =
            ids.iter().filter_map(|id| Some((*id, self.cache().in_use.get(id)?.upgrade()?))).collect();
        ids.retain(|id| !shapes.contains_key(id));
        for (id, bytes) in
            ids.iter().zip(self.read(ids.iter().copied().map(shape_key).collect(), version).await?)
        {
            let shape =
                Arc::new(Shape::new(&postcard::from_bytes(&bytes.ok_or("a fence's shape is missing")?)?));
            self.cache().insert(*id, &shape);
            shapes.insert(*id, shape);
        }
        Ok(shapes)
    }
}

#[derive(Default)]
struct ShapeCache {
    in_use: HashMap<ShapeId, Weak<Shape>>,
    recent: VecDeque<Arc<Shape>>,
    recent_bytes: usize,
}

impl ShapeCache {
    fn insert(&mut self, id: ShapeId, shape: &Arc<Shape>) {
        if self.in_use.len() == self.in_use.capacity() {
            self.in_use.retain(|_, shape| shape.strong_count() > 0);
            self.in_use.reserve(self.in_use.len());
        }
        self.in_use.insert(id, Arc::downgrade(shape));
        while self.recent_bytes + shape.bytes() > RECENT_SHAPES_BYTES
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent_bytes -= oldest.bytes();
        }
        self.recent_bytes += shape.bytes();
        self.recent.push_back(shape.clone());
    }
}
