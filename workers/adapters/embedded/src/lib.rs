//! The state store for one machine: one redb file.
//!
//! | Table | Key | Value |
//! |---|---|---|
//! | `format` | `version` | The version of this layout |
//! | `shards` | shard | Its owner, checkpoint number and header |
//! | `objects/SHARD` | key | The object |
//! | `timers/SHARD` | deadline, key | |
//!
//! Commits are atomic at once, and durable after [`EmbeddedStore::sync`]. A crash loses those since
//! the last sync, all together, which only means replay. Calls block their thread.

mod scratch;

use std::{
    fs, io,
    ops::Bound::{Excluded, Unbounded},
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use ebbway_sdo::{Cause, Checkpoint, Claim, Key, Lease, ShardRecord, Store, StoreError, Timer};
use redb::{
    Database, DatabaseError, Durability, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition,
    WriteTransaction,
};

const FORMAT_VERSION: u64 = 1;
/// The operating system caches the file too, so this only needs to hold the upper levels of the trees.
const CACHE_BYTES: usize = 1 << 20;
const FORMAT: TableDefinition<&str, u64> = TableDefinition::new("format");
const SHARDS: TableDefinition<&str, &[u8]> = TableDefinition::new("shards");

type Objects<'a> = TableDefinition<'a, &'static [u8], &'static [u8]>;
type Timers<'a> = TableDefinition<'a, (i64, &'static [u8]), ()>;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0} is in use by another process")]
    InUse(PathBuf),
    #[error("{0} has format {1}, and this version reads format {FORMAT_VERSION}")]
    Version(PathBuf, u64),
    #[error("cannot open {0}")]
    Failed(PathBuf, #[source] Cause),
}

pub struct EmbeddedStore {
    database: Database,
}

impl EmbeddedStore {
    /// Opens the store in `folder`, creating both if need be.
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        Self::open_with_cache(folder, CACHE_BYTES)
    }

    pub fn open_with_cache(folder: &Path, cache_bytes: usize) -> Result<Self, OpenError> {
        let path = folder.join("state.redb");
        let failed = |error: Cause| OpenError::Failed(path.clone(), error);
        if !path.exists() {
            create(folder, &path).map_err(failed)?;
        }
        let database = match Database::builder().set_cache_size(cache_bytes).open(&path) {
            Err(DatabaseError::DatabaseAlreadyOpen) => return Err(OpenError::InUse(path)),
            opened => opened.map_err(|error| failed(error.into()))?,
        };
        let version = || {
            Ok(database
                .begin_read()?
                .open_table(FORMAT)?
                .get("version")?
                .map_or(0, |version| version.value()))
        };
        match version().map_err(failed)? {
            FORMAT_VERSION => Ok(Self { database }),
            other => Err(OpenError::Version(path, other)),
        }
    }

    /// A store in the temporary folder, which vanishes with the process.
    pub fn scratch() -> Result<Self, OpenError> {
        let open = || {
            Ok(Database::builder()
                .set_cache_size(CACHE_BYTES)
                .create_with_backend(scratch::Backend::new()?)?)
        };
        Ok(Self { database: open().map_err(|error| OpenError::Failed(std::env::temp_dir(), error))? })
    }

    /// Makes all commits so far durable.
    pub fn sync(&self) -> Result<(), StoreError> {
        attempt(|| Ok(self.database.begin_write()?.commit()?))
    }

    /// Empties all shards but one. Like a commit, it is durable after the next sync.
    pub fn clear_all_but(&self, shard: &str) -> Result<(), StoreError> {
        self.write(shard, |transaction, _| {
            let mut others = Vec::new();
            transaction.open_table(SHARDS)?.retain(|name, _| {
                others.extend((name != shard).then(|| name.to_owned()));
                name == shard
            })?;
            for other in others {
                transaction.delete_table(Objects::new(&objects_of(&other)))?;
                transaction.delete_table(Timers::new(&timers_of(&other)))?;
            }
            Ok(())
        })
    }

    fn read<T>(
        &self,
        lease: &Lease,
        action: impl FnOnce(&ReadTransaction) -> Result<T, Cause>,
    ) -> Result<T, StoreError> {
        attempt(|| {
            let transaction = self.database.begin_read()?;
            shard_record(&transaction.open_table(SHARDS)?, &lease.shard)?.check(lease)?;
            action(&transaction)
        })
    }

    fn write<T>(
        &self,
        shard: &str,
        action: impl FnOnce(&WriteTransaction, &mut ShardRecord) -> Result<T, Cause>,
    ) -> Result<T, StoreError> {
        attempt(|| {
            let mut transaction = self.database.begin_write()?;
            transaction.set_durability(Durability::None)?;
            let mut record = shard_record(&transaction.open_table(SHARDS)?, shard)?;
            let result = action(&transaction, &mut record)?;
            transaction.open_table(SHARDS)?.insert(shard, &postcard::to_stdvec(&record)?[..])?;
            transaction.commit()?;
            Ok(result)
        })
    }
}

/// The file gets its name only once it is whole, so a kill cannot leave one that will not open.
fn create(folder: &Path, path: &Path) -> Result<(), Cause> {
    fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    let database = Database::builder().set_cache_size(0).create(&draft)?;
    let transaction = database.begin_write()?;
    transaction.open_table(FORMAT)?.insert("version", FORMAT_VERSION)?;
    transaction.commit()?;
    database.close()?;
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.into()),
        _ => Ok(fs::File::open(folder)?.sync_all()?),
    }
}

fn attempt<T>(action: impl FnOnce() -> Result<T, Cause>) -> Result<T, StoreError> {
    action().map_err(|cause| cause.downcast().map_or_else(StoreError::Failed, |fenced| *fenced))
}

fn shard_record(
    shards: &impl ReadableTable<&'static str, &'static [u8]>,
    shard: &str,
) -> Result<ShardRecord, Cause> {
    Ok(shards.get(shard)?.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?.unwrap_or_default())
}

fn objects(transaction: &ReadTransaction, shard: &str, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, Cause> {
    let objects = match transaction.open_table(Objects::new(&objects_of(shard))) {
        Err(redb::TableError::TableDoesNotExist(_)) => return Ok(vec![None; keys.len()]),
        table => table?,
    };
    keys.iter().map(|key| Ok(objects.get(key.as_bytes())?.map(|bytes| bytes.value().to_vec()))).collect()
}

fn objects_of(shard: &str) -> String {
    format!("objects/{shard}")
}

fn timers_of(shard: &str) -> String {
    format!("timers/{shard}")
}

fn timer_key(timer: &Timer) -> (i64, &[u8]) {
    (timer.deadline_us, timer.key.as_bytes())
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn claim(&self, shard: &str) -> Result<Claim, StoreError> {
        self.write(shard, |transaction, record| {
            transaction.open_table(Objects::new(&objects_of(shard)))?;
            transaction.open_table(Timers::new(&timers_of(shard)))?;
            Ok(record.claim(shard, uuid::Uuid::new_v4().as_u128()))
        })
    }

    async fn load(&self, lease: &Lease, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.read(lease, |transaction| objects(transaction, &lease.shard, keys))
    }

    async fn peek(&self, shard: &str, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        attempt(|| objects(&self.database.begin_read()?, shard, keys))
    }

    async fn commit(&self, lease: &Lease, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        // In key order, each page of the tree is visited once.
        let mut changes: Vec<_> = checkpoint.objects.iter().collect();
        changes.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        self.write(&lease.shard, |transaction, record| {
            if !record.commit(lease, &checkpoint.header)? {
                return Ok(());
            }
            let mut objects = transaction.open_table(Objects::new(&objects_of(&lease.shard)))?;
            for (key, bytes) in changes {
                match bytes {
                    Some(bytes) => objects.insert(key.as_bytes(), &bytes[..])?,
                    None => objects.remove(key.as_bytes())?,
                };
            }
            let mut timers = transaction.open_table(Timers::new(&timers_of(&lease.shard)))?;
            for timer in &checkpoint.timers_cleared {
                timers.remove(timer_key(timer))?;
            }
            for timer in &checkpoint.timers_set {
                timers.insert(timer_key(timer), ())?;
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
        self.read(lease, |transaction| {
            let timers = transaction.open_table(Timers::new(&timers_of(&lease.shard)))?;
            let page =
                timers.range((after.map(timer_key).map_or(Unbounded, Excluded), Unbounded))?.take(limit);
            page.map(|entry| {
                let (stored, _) = entry?;
                let (deadline_us, key) = stored.value();
                Ok(Timer { deadline_us, key: Key::from_utf8(key)? })
            })
            .collect()
        })
    }

    async fn scan_keys(
        &self,
        lease: &Lease,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Key>, Option<Key>), StoreError> {
        self.read(lease, |transaction| {
            let objects = transaction.open_table(Objects::new(&objects_of(&lease.shard)))?;
            let page = objects
                .range((cursor.map(str::as_bytes).map_or(Unbounded, Excluded), Unbounded))?
                .take(limit);
            let keys =
                page.map(|entry| Ok(Key::from_utf8(entry?.0.value())?)).collect::<Result<Vec<_>, Cause>>()?;
            let cursor = keys.last().cloned();
            Ok((keys, cursor))
        })
    }
}
