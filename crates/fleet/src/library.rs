//! The fences of particular vehicles, kept in a store and loaded with those vehicles' state.
//!
//! `vehicle/KEY` holds a run of assignments, and `shape/HASH` an outline. Equal outlines are stored
//! once, and share one index in memory.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use async_trait::async_trait;
use compact_str::format_compact;
use ebbway_engine::{Attachment, Attachments};
use ebbway_geo::{Fence, FenceSet, Outline, Shape};
use ebbway_sdo::{Cause, Checkpoint, Key, Lease, Store};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

const WRITE_BUFFER_BYTES: usize = 4 << 20;
/// The shapes built last stay this long after their vehicles leave, as rebuilding a large one is slow.
const RECENT_SHAPES_BYTES: usize = 8 << 20;

type ShapeId = u128;

#[derive(Serialize, Deserialize)]
struct Assignment {
    fence: Fence,
    shape: ShapeId,
    /// The vehicles that the shape's memory is charged to, in equal parts.
    sharers: usize,
}

fn vehicle_key(key: &str) -> Key {
    format_compact!("vehicle/{key}")
}

fn shape_key(id: ShapeId) -> Key {
    format_compact!("shape/{id:x}")
}

pub(crate) struct LibraryWriter {
    store: Arc<dyn Store>,
    lease: Lease,
    shapes: HashMap<Key, Vec<u8>>,
    assignments: HashMap<Key, Vec<u8>>,
    buffered_bytes: usize,
    is_used: bool,
}

impl LibraryWriter {
    pub async fn new(store: Arc<dyn Store>) -> Result<Self, Cause> {
        let lease = store.claim("fences").await?.lease;
        Ok(Self {
            store,
            lease,
            shapes: HashMap::default(),
            assignments: HashMap::default(),
            buffered_bytes: 0,
            is_used: false,
        })
    }

    pub fn add_shape(&mut self, outline: &Outline) -> Result<ShapeId, Cause> {
        let bytes = postcard::to_stdvec(outline)?;
        let id = xxh3_128(&bytes);
        self.buffered_bytes += bytes.capacity();
        self.shapes.insert(shape_key(id), bytes);
        Ok(id)
    }

    pub async fn assign(
        &mut self,
        vehicle: &str,
        fence: &Fence,
        shapes: &[ShapeId],
        sharers: usize,
    ) -> Result<(), Cause> {
        self.is_used = true;
        let bytes = self.assignments.entry(vehicle_key(vehicle)).or_default();
        for &shape in shapes {
            postcard::to_io(&Assignment { fence: fence.clone(), shape, sharers }, &mut *bytes)?;
            self.buffered_bytes += 2 * size_of::<Assignment>() + fence.name.len();
        }
        if self.buffered_bytes > WRITE_BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<(), Cause> {
        let (vehicles, added): (Vec<Key>, Vec<Vec<u8>>) = self.assignments.drain().unzip();
        let earlier = self.store.load(&self.lease, &vehicles).await?;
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
        self.store.commit(&self.lease, &Checkpoint { objects, ..Checkpoint::default() }).await?;
        self.lease.checkpoint += 1;
        self.buffered_bytes = 0;
        Ok(())
    }

    /// `None` if no vehicle has a fence of its own.
    pub async fn finish(mut self) -> Result<Option<Library>, Cause> {
        self.flush().await?;
        Ok(self.is_used.then(|| Library { store: self.store, lease: self.lease, cache: Mutex::default() }))
    }
}

pub(crate) struct Library {
    store: Arc<dyn Store>,
    lease: Lease,
    cache: Mutex<ShapeCache>,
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

impl Library {
    fn cache(&self) -> MutexGuard<'_, ShapeCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn shapes(&self, mut ids: Vec<ShapeId>) -> Result<HashMap<ShapeId, Arc<Shape>>, Cause> {
        ids.sort_unstable();
        ids.dedup();
        let mut shapes: HashMap<_, _> =
            ids.iter().filter_map(|id| Some((*id, self.cache().in_use.get(id)?.upgrade()?))).collect();
        ids.retain(|id| !shapes.contains_key(id));
        if !ids.is_empty() {
            let keys: Vec<Key> = ids.iter().map(|&id| shape_key(id)).collect();
            for (id, bytes) in ids.into_iter().zip(self.store.load(&self.lease, &keys).await?) {
                let shape =
                    Arc::new(Shape::new(&postcard::from_bytes(&bytes.ok_or("a fence's shape is missing")?)?));
                self.cache().insert(id, &shape);
                shapes.insert(id, shape);
            }
        }
        Ok(shapes)
    }
}

fn assignments(mut bytes: &[u8]) -> Result<Vec<Assignment>, postcard::Error> {
    let mut assignments = Vec::new();
    while !bytes.is_empty() {
        let (assignment, rest) = postcard::take_from_bytes(bytes)?;
        assignments.push(assignment);
        bytes = rest;
    }
    Ok(assignments)
}

#[async_trait]
impl Attachments for Library {
    async fn load(&self, vehicles: &[Key]) -> Result<Vec<Option<Attachment>>, Cause> {
        let keys: Vec<Key> = vehicles.iter().map(|vehicle| vehicle_key(vehicle)).collect();
        let stored = self.store.load(&self.lease, &keys).await?;
        let lists = stored
            .iter()
            .map(|bytes| assignments(bytes.as_deref().unwrap_or_default()))
            .collect::<Result<Vec<_>, _>>()?;
        let shapes = self.shapes(lists.iter().flatten().map(|assignment| assignment.shape).collect()).await?;
        let attach = |list: Vec<Assignment>| {
            let bytes =
                list.iter().map(|own| size_of::<FenceSet>() + shapes[&own.shape].bytes() / own.sharers).sum();
            let set: FenceSet = list.into_iter().map(|own| (own.fence, shapes[&own.shape].clone())).collect();
            Attachment { value: Arc::new(set), bytes }
        };
        Ok(lists.into_iter().map(|list| (!list.is_empty()).then(|| attach(list))).collect())
    }
}
