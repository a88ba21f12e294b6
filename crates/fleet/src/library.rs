//! The fences of particular vehicles, kept in a store and loaded with those vehicles' state.
//!
//! `vehicle/KEY` holds a run of entries, oldest first, and `shape/HASH` an outline. Equal outlines are
//! stored once, and share one index in memory.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use async_trait::async_trait;
use compact_str::{CompactString, format_compact};
use ebbway_engine::{Attachment, Attachments};
use ebbway_geo::{Fence, FenceSet, Shape, geojson::Feature};
use ebbway_sdo::{Cause, Checkpoint, Key, Lease, Store};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

const WRITE_BUFFER_BYTES: usize = 4 << 20;
/// The shapes built last stay this long after their vehicles leave, as rebuilding a large one is slow.
const RECENT_SHAPES_BYTES: usize = 8 << 20;

type ShapeId = u128;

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

fn vehicle_key(key: &str) -> Key {
    format_compact!("vehicle/{key}")
}

fn shape_key(id: ShapeId) -> Key {
    format_compact!("shape/{id:x}")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Library {
    store: Arc<dyn Store>,
    lease: futures::lock::Mutex<Lease>,
    /// For each name, the versions at which its fences were replaced.
    superseded: Mutex<HashMap<CompactString, Vec<u64>>>,
    cache: Mutex<ShapeCache>,
}

impl Library {
    pub async fn open(store: Arc<dyn Store>) -> Result<Self, Cause> {
        let lease = store.claim("fences").await?.lease.into();
        Ok(Self { store, lease, superseded: Mutex::default(), cache: Mutex::default() })
    }

    pub fn supersede(&self, name: &str, version: u64) {
        lock(&self.superseded).entry(name.into()).or_default().push(version);
    }

    /// Whether what was said of a fence at version `since` holds at `version`.
    pub fn is_in_force(&self, name: &str, since: u64, version: u64) -> bool {
        let superseded = lock(&self.superseded);
        let replaced_at = superseded
            .get(name)
            .and_then(|versions| versions.get(versions.partition_point(|&at| at <= since)));
        since <= version && replaced_at.is_none_or(|&at| at > version)
    }

    pub async fn shapes(&self, mut ids: Vec<ShapeId>) -> Result<HashMap<ShapeId, Arc<Shape>>, Cause> {
        ids.sort_unstable();
        ids.dedup();
        let mut shapes: HashMap<_, _> =
            ids.iter().filter_map(|id| Some((*id, lock(&self.cache).in_use.get(id)?.upgrade()?))).collect();
        ids.retain(|id| !shapes.contains_key(id));
        if !ids.is_empty() {
            let keys: Vec<Key> = ids.iter().map(|&id| shape_key(id)).collect();
            for (id, bytes) in ids.into_iter().zip(self.load(&keys).await?) {
                let shape =
                    Arc::new(Shape::new(&postcard::from_bytes(&bytes.ok_or("a fence's shape is missing")?)?));
                lock(&self.cache).insert(id, &shape);
                shapes.insert(id, shape);
            }
        }
        Ok(shapes)
    }

    async fn load(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, Cause> {
        Ok(self.store.load(&*self.lease.lock().await, keys).await?)
    }
}

pub(crate) struct LibraryWriter {
    library: Arc<Library>,
    shapes: HashMap<Key, Vec<u8>>,
    entries: HashMap<Key, Vec<u8>>,
    buffered_bytes: usize,
    pub has_assigned: bool,
}

impl LibraryWriter {
    pub fn new(library: Arc<Library>) -> Self {
        Self {
            library,
            shapes: HashMap::default(),
            entries: HashMap::default(),
            buffered_bytes: 0,
            has_assigned: false,
        }
    }

    pub async fn add_shapes(&mut self, feature: &Feature, since: u64) -> Result<Vec<Part>, Cause> {
        let mut parts = Vec::new();
        for outline in &feature.parts {
            let bytes = postcard::to_stdvec(outline)?;
            let (shape, weight) = (xxh3_128(&bytes), bytes.capacity());
            self.shapes.insert(shape_key(shape), bytes);
            parts.push(Part { fence: feature.fence.clone(), shape, since });
            self.account(weight).await?;
        }
        Ok(parts)
    }

    pub async fn append(&mut self, vehicle: &str, entry: &Entry) -> Result<(), Cause> {
        self.has_assigned |= matches!(entry, Entry::Assigned { .. });
        postcard::to_io(entry, self.entries.entry(vehicle_key(vehicle)).or_default())?;
        self.account(2 * size_of::<Entry>()).await
    }

    async fn account(&mut self, bytes: usize) -> Result<(), Cause> {
        self.buffered_bytes += bytes;
        if self.buffered_bytes > WRITE_BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Cancelling it loses nothing, as long as the store answers without waiting.
    pub async fn flush(&mut self) -> Result<(), Cause> {
        let mut lease = self.library.lease.lock().await;
        if std::mem::take(&mut self.buffered_bytes) == 0 {
            return Ok(());
        }
        let (vehicles, added): (Vec<Key>, Vec<Vec<u8>>) = self.entries.drain().unzip();
        let earlier = self.library.store.load(&lease, &vehicles).await?;
        let merged = earlier
            .into_iter()
            .zip(added)
            .map(|(earlier, added)| [earlier.unwrap_or_default(), added].concat());
        let objects = vehicles
            .into_iter()
            .zip(merged)
            .chain(self.shapes.drain())
            .map(|(key, bytes)| (key, Some(bytes)))
            .collect();
        self.library.store.commit(&lease, &Checkpoint { objects, ..Checkpoint::default() }).await?;
        lease.checkpoint += 1;
        Ok(())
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

/// The library as of one version.
pub(crate) struct OwnFences {
    pub library: Arc<Library>,
    pub version: u64,
}

impl OwnFences {
    /// The parts that a vehicle's entries leave it with, each with its sharers.
    fn parts(&self, mut entries: &[u8]) -> Result<Vec<(Part, usize)>, postcard::Error> {
        let mut parts: Vec<(Part, usize)> = Vec::new();
        while !entries.is_empty() {
            let (entry, rest) = postcard::take_from_bytes(entries)?;
            match entry {
                Entry::Assigned { part, sharers }
                    if self.library.is_in_force(&part.fence.name, part.since, self.version) =>
                {
                    parts.push((part, sharers));
                }
                Entry::Revoked { name, since } if since <= self.version => {
                    parts.retain(|(part, _)| name.as_ref().is_some_and(|name| part.fence.name != *name));
                }
                _ => {}
            }
            entries = rest;
        }
        Ok(parts)
    }
}

#[async_trait]
impl Attachments for OwnFences {
    async fn load(&self, vehicles: &[Key]) -> Result<Vec<Option<Attachment>>, Cause> {
        let keys: Vec<Key> = vehicles.iter().map(|vehicle| vehicle_key(vehicle)).collect();
        let stored = self.library.load(&keys).await?;
        let lists = stored
            .iter()
            .map(|bytes| self.parts(bytes.as_deref().unwrap_or_default()))
            .collect::<Result<Vec<_>, _>>()?;
        let shapes =
            self.library.shapes(lists.iter().flatten().map(|(part, _)| part.shape).collect()).await?;
        let attach = |list: Vec<(Part, usize)>| {
            let bytes = list
                .iter()
                .map(|(part, sharers)| size_of::<FenceSet>() + shapes[&part.shape].bytes() / sharers)
                .sum();
            let set: FenceSet =
                list.into_iter().map(|(part, _)| (part.fence, shapes[&part.shape].clone())).collect();
            Attachment { value: Arc::new(set), bytes }
        };
        Ok(lists.into_iter().map(|list| (!list.is_empty()).then(|| attach(list))).collect())
    }
}
