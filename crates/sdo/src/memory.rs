use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound::{Excluded, Unbounded},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use async_trait::async_trait;

use crate::{Checkpoint, Claim, Key, Lease, ShardRecord, Store, StoreError, Timer};

/// A store that lasts as long as its process. Inactive objects still shrink to their stored bytes.
#[derive(Default)]
pub struct MemoryStore {
    shards: Mutex<HashMap<String, Shard>>,
    claims: AtomicU64,
}

#[derive(Default)]
struct Shard {
    record: ShardRecord,
    objects: BTreeMap<Key, Vec<u8>>,
    timers: BTreeSet<Timer>,
}

impl MemoryStore {
    fn with<T>(&self, shard: &str, action: impl FnOnce(&mut Shard) -> T) -> T {
        action(self.shards.lock().unwrap_or_else(PoisonError::into_inner).entry(shard.into()).or_default())
    }

    fn read<T>(&self, lease: &Lease, action: impl FnOnce(&Shard) -> T) -> Result<T, StoreError> {
        self.with(&lease.shard, |shard| shard.record.check(lease).map(|()| action(shard)))
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn claim(&self, name: &str) -> Result<Claim, StoreError> {
        let owner = self.claims.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(self.with(name, |shard| shard.record.claim(name, owner.into())))
    }

    async fn load(&self, lease: &Lease, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.read(lease, |shard| keys.iter().map(|key| shard.objects.get(key).cloned()).collect())
    }

    async fn peek(&self, shard: &str, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        Ok(self.with(shard, |shard| keys.iter().map(|key| shard.objects.get(key).cloned()).collect()))
    }

    async fn commit(&self, lease: &Lease, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.with(&lease.shard, |shard| {
            if shard.record.commit(lease, &checkpoint.header)? {
                for (key, bytes) in &checkpoint.objects {
                    match bytes {
                        Some(bytes) => shard.objects.insert(key.clone(), bytes.clone()),
                        None => shard.objects.remove(key),
                    };
                }
                shard.timers.extend(checkpoint.timers_set.iter().cloned());
                for timer in &checkpoint.timers_cleared {
                    shard.timers.remove(timer);
                }
            }
            Ok(())
        })
    }

    async fn scan_timers(
        &self,
        lease: &Lease,
        after: Option<&Timer>,
        limit: usize,
    ) -> Result<Vec<Timer>, StoreError> {
        let range = (after.map_or(Unbounded, Excluded), Unbounded);
        self.read(lease, |shard| shard.timers.range(range).take(limit).cloned().collect())
    }

    async fn scan_keys(
        &self,
        lease: &Lease,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Key>, Option<Key>), StoreError> {
        self.read(lease, |shard| {
            let rest = shard.objects.range::<str, _>((cursor.map_or(Unbounded, Excluded), Unbounded));
            let keys: Vec<Key> = rest.take(limit).map(|(key, _)| key.clone()).collect();
            let cursor = keys.last().cloned();
            (keys, cursor)
        })
    }
}
