//! Where inactive objects, timers and checkpoints live.
//!
//! A store is divided into shards, each with one owner. Every call with a lease is fenced: it fails
//! unless the shard still has the caller's owner token *and* checkpoint number. The token stops an
//! old owner; the number reveals a store that has rolled back.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Cause, Key};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("shard {0} has another owner, or its store has rolled back")]
    Fenced(String),
    #[error("the state store failed")]
    Failed(#[source] Cause),
}

/// The right to use a shard, as of one checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub shard: String,
    /// Must never repeat, even if the store rolls back.
    pub owner: u128,
    pub checkpoint: u64,
}

#[derive(Debug)]
pub struct Claim {
    pub lease: Lease,
    /// The header of the last checkpoint, if there was one.
    pub header: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer {
    pub deadline_us: i64,
    pub key: Key,
}

/// All that changed in a shard since its last checkpoint. No key or timer appears twice.
#[derive(Debug, Default)]
pub struct Checkpoint {
    /// The owner's own bytes: its clock and input offset.
    pub header: Vec<u8>,
    /// `None` removes the object.
    pub objects: Vec<(Key, Option<Vec<u8>>)>,
    pub timers_set: Vec<Timer>,
    pub timers_cleared: Vec<Timer>,
}

/// Check an implementation with [`crate::conformance::check`].
#[async_trait]
pub trait Store: Send + Sync {
    /// Takes a shard over, fencing out its previous owner.
    async fn claim(&self, shard: &str) -> Result<Claim, StoreError>;

    /// The objects of `keys`, in that order, in one round trip.
    async fn load(&self, lease: &Lease, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// The same for anyone, as of one checkpoint. It is for shards that many read, and is not fenced.
    async fn peek(&self, shard: &str, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// Applies all of a checkpoint or none, and counts the shard's checkpoint number up by one.
    /// Repeating a commit that was applied succeeds and changes nothing.
    async fn commit(&self, lease: &Lease, checkpoint: &Checkpoint) -> Result<(), StoreError>;

    /// The first `limit` timers after `after`, in order.
    async fn scan_timers(
        &self,
        lease: &Lease,
        after: Option<&Timer>,
        limit: usize,
    ) -> Result<Vec<Timer>, StoreError>;

    /// About `limit` keys from `cursor` on, and the cursor of the rest if there may be more. A key that
    /// is stored throughout a scan appears in it at least once.
    async fn scan_keys(
        &self,
        lease: &Lease,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Key>, Option<Key>), StoreError>;
}

/// The fencing rules, for stores that can apply them in their own process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShardRecord {
    owner: u128,
    checkpoint: u64,
    header: Option<Vec<u8>>,
}

impl ShardRecord {
    pub fn claim(&mut self, shard: &str, owner: u128) -> Claim {
        self.owner = owner;
        Claim {
            lease: Lease { shard: shard.into(), owner, checkpoint: self.checkpoint },
            header: self.header.clone(),
        }
    }

    pub fn check(&self, lease: &Lease) -> Result<(), StoreError> {
        if (self.owner, self.checkpoint) == (lease.owner, lease.checkpoint) {
            Ok(())
        } else {
            Err(StoreError::Fenced(lease.shard.clone()))
        }
    }

    /// Moves on to the next checkpoint. Returns false if that has been done already.
    pub fn commit(&mut self, lease: &Lease, header: &[u8]) -> Result<bool, StoreError> {
        if (self.owner, self.checkpoint) == (lease.owner, lease.checkpoint + 1) {
            return Ok(false);
        }
        self.check(lease)?;
        self.checkpoint += 1;
        self.header = Some(header.into());
        Ok(true)
    }
}
