//! Streaming data objects: per-key state that leaves memory while its key is idle.
//!
//! An object is *absent*, *ready* (in memory) or *inactive* (in a [`Store`]). A [`Container`] moves
//! objects between these states, and the application does not notice. The crate does no I/O and
//! reads no clock: times are microseconds on a clock of the caller's choosing.
//!
//! ```
//! use std::sync::Arc;
//!
//! use ebbway_sdo::{Cause, Container, Lifecycle, Limits, MemoryStore, Presence};
//!
//! struct Counters;
//!
//! impl Lifecycle for Counters {
//!     type Object = u64;
//!
//!     fn create(&mut self, _key: &str) -> u64 {
//!         0
//!     }
//!     fn save(&self, count: &u64, bytes: &mut Vec<u8>) -> Result<(), Cause> {
//!         bytes.extend(count.to_le_bytes());
//!         Ok(())
//!     }
//!     fn activate(&mut self, _key: &str, bytes: &[u8]) -> Result<u64, Cause> {
//!         Ok(u64::from_le_bytes(bytes.try_into()?))
//!     }
//! }
//!
//! # futures::executor::block_on(async {
//! let limits = Limits { expiry_us: 30_000_000, ..Limits::NONE };
//! let (mut counters, _) = Container::open(Arc::new(MemoryStore::default()), "visits", Counters, limits).await?;
//! counters.access("door", 0, |count| *count += 1).await?;
//! counters.advance(60_000_000)?;
//! assert_eq!(counters.presence("door").await?, Presence::Inactive);
//! assert_eq!(counters.access("door", 61_000_000, |count| *count).await?, 1);
//! counters.checkpoint(b"input offset".to_vec()).await?;
//! # Ok::<_, ebbway_sdo::Error>(()) }).unwrap();
//! ```

mod buffer;
pub mod conformance;
mod container;
mod gauge;
mod lifecycle;
mod memory;
mod ready;
pub mod sealed;
mod stats;
mod store;
mod timers;
pub mod tuning;
pub mod versioned;

pub use container::{ANNEX, Container, Error, Limits, Presence};
pub use lifecycle::Lifecycle;
pub use memory::MemoryStore;
pub use ready::{Handle, prefetch};
pub use stats::Stats;
pub use store::{Checkpoint, Claim, Lease, ShardRecord, Store, StoreError, Timer};

pub type Key = compact_str::CompactString;
/// Why a hook or a store failed.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;
