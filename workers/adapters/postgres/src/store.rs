//! Each read is one statement that checks the lease too, so that both see the same moment.

use std::borrow::Cow;

use async_trait::async_trait;
use ebbway_sdo::{Checkpoint, Claim, Key, Lease, Store, StoreError, Timer};
use tokio_postgres::{Row, types::ToSql};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, Postgres};

const MIGRATIONS: [&str; 1] = [include_str!("state-1.sql")];
/// An index takes entries of up to a third of a page, and the key of a group can be longer.
const SLOT_BYTES: usize = 2048;

const CLAIM: &str = "INSERT INTO state_shards (name, owner) VALUES ($1, $2)
    ON CONFLICT (name) DO UPDATE SET owner = $2 RETURNING checkpoint, header";
const LOAD: &str =
    "SELECT (SELECT object FROM state_objects o WHERE shard = s.id AND o.slot = wanted.slot) AS found
    FROM unnest($4::bytea[]) WITH ORDINALITY wanted (slot, place) ORDER BY place";
const PEEK: &str = "SELECT (
        SELECT object FROM state_objects o WHERE shard = (SELECT id FROM state_shards WHERE name = $1) AND o.slot = wanted.slot
    ) FROM unnest($2::bytea[]) WITH ORDINALITY wanted (slot, place) ORDER BY place";
const SCAN_TIMERS: &str = "SELECT coalesce(long_key, slot) AS found, deadline FROM state_timers
    WHERE shard = s.id AND (deadline, slot) > ($4, $5) ORDER BY deadline, slot LIMIT $6";
const SCAN_KEYS: &str = "SELECT coalesce(long_key, slot) AS found FROM state_objects
    WHERE shard = s.id AND slot >= $4 ORDER BY slot LIMIT $5";
/// Nothing is written unless the first part finds the lease, and it holds the shard's lock until all is.
const COMMIT: &str = "WITH s AS (
        UPDATE state_shards SET checkpoint = checkpoint + 1, header = $4
        WHERE name = $1 AND owner = $2 AND checkpoint = $3 RETURNING id
    ), written AS (
        INSERT INTO state_objects SELECT id, new.* FROM s, unnest($5::bytea[], $6::bytea[], $7::bytea[]) new
        ON CONFLICT (shard, slot) DO UPDATE SET object = excluded.object
    ), removed AS (
        DELETE FROM state_objects WHERE shard = (SELECT id FROM s) AND slot = ANY ($8)
    ), set AS (
        INSERT INTO state_timers SELECT id, new.* FROM s, unnest($9::bigint[], $10::bytea[], $11::bytea[]) new
        ON CONFLICT DO NOTHING
    ), cleared AS (
        DELETE FROM state_timers WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM state_timers t WHERE (shard, t.deadline, t.slot) = (id, old.deadline, old.slot))
            FROM s, unnest($12::bigint[], $13::bytea[]) old (deadline, slot)
        ))
    )
    SELECT FROM s UNION ALL SELECT FROM state_shards WHERE name = $1 AND owner = $2 AND checkpoint = $3 + 1";

type Slot<'a> = Cow<'a, [u8]>;
type Parameters<'a> = [&'a (dyn ToSql + Sync)];

pub struct PostgresStore(Postgres);

fn slot(key: &str) -> Slot<'_> {
    match key.as_bytes().get(..SLOT_BYTES) {
        Some(start) => [start, &xxh3_128(key.as_bytes()).to_be_bytes()].concat().into(),
        None => key.as_bytes().into(),
    }
}

/// The columns `slot` and `long_key`.
fn key_columns<'a>(keys: impl Iterator<Item = &'a Key>) -> (Vec<Slot<'a>>, Vec<Option<&'a [u8]>>) {
    keys.map(|key| (slot(key), (key.len() >= SLOT_BYTES).then(|| key.as_bytes()))).unzip()
}

fn failed(error: impl Into<Error>) -> StoreError {
    StoreError::Failed(Box::new(error.into()))
}

fn key_in(row: &Row) -> Option<Key> {
    Some(Key::from_utf8_lossy(row.get::<_, Option<&[u8]>>("found")?))
}

impl PostgresStore {
    pub async fn open(postgres: Postgres) -> Result<Self, Error> {
        postgres.migrate("state", &MIGRATIONS).await?;
        Ok(Self(postgres))
    }

    /// That of the shard's last checkpoint, with no claim.
    pub async fn header(&self, shard: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self
            .query("SELECT header FROM state_shards WHERE name = $1", &[&shard])
            .await?
            .pop()
            .and_then(|row| row.get(0)))
    }

    /// Deletes the shards whose names start with this.
    pub async fn purge(&self, start: &str) -> Result<(), Error> {
        let sql = "WITH s AS (DELETE FROM state_shards WHERE starts_with(name, $1) RETURNING id),
            o AS (DELETE FROM state_objects WHERE shard IN (TABLE s)) DELETE FROM state_timers WHERE shard IN (TABLE s)";
        self.query(sql, &[&start]).await.map(drop)
    }

    async fn query(&self, sql: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>, Error> {
        let client = self.0.client().await?;
        Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
    }

    /// For a statement that gives no row to a stale lease, which is its first three parameters.
    async fn fenced(&self, sql: &str, lease: &Lease, rest: &Parameters<'_>) -> Result<Vec<Row>, StoreError> {
        let own: &Parameters = &[&lease.shard, &lease.owner.to_string(), &(lease.checkpoint as i64)];
        let rows = self.query(sql, &[own, rest].concat()).await.map_err(failed)?;
        if rows.is_empty() { Err(StoreError::Fenced(lease.shard.clone())) } else { Ok(rows) }
    }

    /// Where `select` finds nothing, there is one row of nulls.
    async fn read(&self, select: &str, lease: &Lease, rest: &Parameters<'_>) -> Result<Vec<Row>, StoreError> {
        let sql = format!(
            "SELECT r.* FROM state_shards s LEFT JOIN LATERAL ({select}) r ON true WHERE name = $1 AND owner = $2 AND checkpoint = $3"
        );
        self.fenced(&sql, lease, rest).await
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn claim(&self, shard: &str) -> Result<Claim, StoreError> {
        let owner = uuid::Uuid::new_v4().as_u128();
        let row = &self.query(CLAIM, &[&shard, &owner.to_string()]).await.map_err(failed)?[0];
        Ok(Claim {
            lease: Lease { shard: shard.into(), owner, checkpoint: row.get::<_, i64>(0) as u64 },
            header: row.get(1),
        })
    }

    async fn load(&self, lease: &Lease, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let rows = self.read(LOAD, lease, &[&key_columns(keys.iter()).0]).await?;
        Ok(rows.iter().take(keys.len()).map(|row| row.get(0)).collect())
    }

    async fn peek(&self, shard: &str, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let rows = self.query(PEEK, &[&shard, &key_columns(keys.iter()).0]).await.map_err(failed)?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    async fn commit(&self, lease: &Lease, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let Checkpoint { header, objects, timers_set, timers_cleared } = checkpoint;
        let keys = |is_kept| {
            key_columns(objects.iter().filter(|(_, object)| object.is_some() == is_kept).map(|(key, _)| key))
        };
        let ((slots, long_keys), (removed, _)) = (keys(true), keys(false));
        let written = Vec::from_iter(objects.iter().filter_map(|(_, object)| object.as_ref()));
        let [set, cleared] = [timers_set, timers_cleared].map(|timers| {
            (
                Vec::from_iter(timers.iter().map(|timer| timer.deadline_us)),
                key_columns(timers.iter().map(|timer| &timer.key)),
            )
        });
        let rest: &Parameters = &[
            header,
            &slots,
            &long_keys,
            &written,
            &removed,
            &set.0,
            &set.1.0,
            &set.1.1,
            &cleared.0,
            &cleared.1.0,
        ];
        self.fenced(COMMIT, lease, rest).await.map(drop)
    }

    async fn scan_timers(
        &self,
        lease: &Lease,
        after: Option<&Timer>,
        limit: usize,
    ) -> Result<Vec<Timer>, StoreError> {
        let (deadline, key) = after.map_or((i64::MIN, ""), |after| (after.deadline_us, &after.key));
        let rows = self.read(SCAN_TIMERS, lease, &[&deadline, &slot(key), &(limit as i64)]).await?;
        Ok(rows.iter().filter_map(|row| Some(Timer { key: key_in(row)?, deadline_us: row.get(1) })).collect())
    }

    async fn scan_keys(
        &self,
        lease: &Lease,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Key>, Option<Key>), StoreError> {
        let rows =
            self.read(SCAN_KEYS, lease, &[&slot(cursor.unwrap_or_default()), &(limit as i64 + 1)]).await?;
        let mut keys = Vec::from_iter(rows.iter().filter_map(key_in));
        let next = if keys.len() > limit { keys.pop() } else { None };
        Ok((keys, next))
    }
}
