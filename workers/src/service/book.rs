//! The fences as they are now, to list them and to check an edit. There may be millions, so they are in a temporary file.

use std::{path::PathBuf, sync::Mutex};

use anyhow::Result;
use ebbway_crds::nearest;
use ebbway_fleet::Edit;
use ebbway_geo::geojson::Feature;
use ebbway_kafka::Record;
use ebbway_local::TopologyFile;
use ebbway_records::canonical_key;
use rusqlite::{Connection, params};

use super::{command::Command, lock};
use crate::fences;

const TABLES: &str = "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA foreign_keys = ON;
    CREATE TABLE features (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, is_shared, is_of_the_spec, feature BLOB);
    CREATE INDEX by_name ON features (name);
    CREATE INDEX shared ON features (id) WHERE is_shared;
    CREATE TABLE members (feature INTEGER REFERENCES features ON DELETE CASCADE, key TEXT, PRIMARY KEY (feature, key)) WITHOUT ROWID;
    CREATE INDEX by_key ON members (key)";
/// With `OR` in place of the union, SQLite reads every fence.
const OF_A_VEHICLE: &str =
    "id IN (SELECT id FROM features WHERE is_shared UNION ALL SELECT feature FROM members WHERE key = ?3)";
/// A page ends early once it has this much.
const PAGE_BYTES: usize = 8 << 20;
/// So many names are looked through for a likely slip.
const NAMES_COMPARED: i64 = 10_000;

/// Why an edit would do nothing.
#[derive(Debug, thiserror::Error)]
pub enum Futile {
    #[error("there is no fence `{0}`{near}", near = .1.as_ref().map(|near| format!("; did you mean `{near}`?")).unwrap_or_default())]
    Unknown(String, Option<String>),
    #[error("fence `{0}` applies to all vehicles: set it with a list of `vehicles` first")]
    Shared(String),
    #[error("fence `{0}` is the topology's own: add the vehicles there, or set the fence anew")]
    OfTheSpec(String),
}

pub struct Book(Mutex<Connection>);

#[derive(Default)]
pub struct Lookup<'a> {
    pub name: Option<&'a str>,
    /// One that they apply to.
    pub vehicle: Option<&'a str>,
    pub after: i64,
}

impl Book {
    /// With the fences of the topology and of `paths`.
    pub fn open(file: &TopologyFile, paths: &[PathBuf]) -> Result<Self> {
        Self::filled(|add| fences::read(file, paths, add))
    }

    pub fn of_files(paths: &[PathBuf]) -> Result<Self> {
        Self::filled(|add| fences::read_files(paths, add))
    }

    fn filled(read: impl FnOnce(&mut dyn FnMut(Feature) -> Result<()>) -> Result<()>) -> Result<Self> {
        let book = Connection::open("")?;
        book.execute_batch(&format!("{TABLES}; BEGIN"))?;
        read(&mut |mut feature| {
            feature.fence.name = canonical_key(&feature.fence.name).into();
            add(&book, &feature, true)
        })?;
        book.execute_batch("COMMIT")?;
        Ok(Self(book.into()))
    }

    /// For each name, the edit that sets it.
    pub fn into_edits(self) -> impl Iterator<Item = Result<Edit>> {
        let mut last = None::<String>;
        let mut next = move || {
            let sql = if last.is_some() {
                "SELECT min(name) FROM features WHERE name > ?"
            } else {
                "SELECT min(name) FROM features WHERE ? IS NULL"
            };
            last = lock(&self.0).prepare_cached(sql)?.query_one([&last], |row| row.get(0))?;
            let (Some(name), mut features, mut after) = (last.as_deref(), Vec::new(), Some(0)) else {
                return Ok(None);
            };
            while let Some(start) = after {
                let (mut page, next) =
                    self.features(Lookup { name: Some(name), vehicle: None, after: start }, usize::MAX)?;
                features.append(&mut page);
                after = next;
            }
            Ok(Some(Edit::SetFence { name: name.into(), features }))
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// Takes a record of the control log.
    pub fn follow(&self, record: Record) -> Result<()> {
        if let Some(Command::Edit(edit)) = Command::decode(record.bytes, record.offset)? {
            self.apply(&edit)
        } else {
            Ok(())
        }
    }

    pub fn apply(&self, edit: &Edit) -> Result<()> {
        let book = lock(&self.0);
        let for_each = |sql, name: &str, keys: &[ebbway_sdo::Key]| {
            keys.iter()
                .try_for_each(|key| book.prepare_cached(sql)?.execute([name, &canonical_key(key)]).map(drop))
        };
        match edit {
            Edit::SetFence { name, features } => {
                book.execute("DELETE FROM features WHERE name = ?", [name.as_str()])?;
                features.iter().try_for_each(|feature| add(&book, feature, false))?;
            }
            Edit::Assign { name, vehicles } => {
                let sql = "INSERT OR IGNORE INTO members SELECT id, ?2 FROM features WHERE name = ?1 AND NOT is_shared AND NOT is_of_the_spec";
                for_each(sql, name, vehicles)?;
            }
            Edit::Unassign { name, vehicles } => for_each(
                "DELETE FROM members WHERE key = ?2 AND (SELECT name FROM features WHERE id = members.feature) = ?1",
                name,
                vehicles,
            )?,
            Edit::RemoveVehicle { key } => {
                _ = book.execute("DELETE FROM members WHERE key = ?", [key.as_str()])?
            }
        }
        Ok(())
    }

    /// Fails with [`Futile`] for an edit that would do nothing, such as one with a slip in a fence's name.
    pub fn check(&self, edit: &Edit) -> Result<()> {
        let name = match edit {
            Edit::SetFence { name, features } if features.is_empty() => name.to_string(),
            Edit::Assign { name, .. } | Edit::Unassign { name, .. } => name.to_string(),
            _ => return Ok(()),
        };
        match (self.require(&name)?, edit) {
            ((true, _), Edit::Assign { .. } | Edit::Unassign { .. }) => Err(Futile::Shared(name).into()),
            ((_, true), Edit::Assign { .. }) => Err(Futile::OfTheSpec(name).into()),
            _ => Ok(()),
        }
    }

    /// Returns whether the fence is for all vehicles, and whether it is the topology's own.
    pub fn require(&self, name: &str) -> Result<(bool, bool)> {
        let (book, sql) =
            (lock(&self.0), "SELECT min(is_shared), max(is_of_the_spec) FROM features WHERE name = ?");
        if let (Some(is_shared), Some(is_of_the_spec)) = book.query_one(sql, [name], |row| row.try_into())? {
            return Ok((is_shared, is_of_the_spec));
        }
        let mut names = book.prepare("SELECT DISTINCT name FROM features LIMIT ?")?;
        let names: Vec<String> =
            names.query_map([NAMES_COMPARED], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Err(Futile::Unknown(name.into(), nearest(name, names.iter().map(String::as_str)).map(String::from))
            .into())
    }

    /// In the order in which they were set. Also returns where the next page starts, if there may be one.
    pub fn features(
        &self,
        Lookup { name, vehicle, after }: Lookup,
        limit: usize,
    ) -> Result<(Vec<Feature>, Option<i64>)> {
        let (book, mut features, mut bytes) = (lock(&self.0), Vec::new(), 0);
        let sql = format!(
            "SELECT id, is_shared, feature FROM features WHERE id > ?1 AND {} AND {} ORDER BY id",
            if name.is_some() { "name = ?2" } else { "?2 IS NULL" },
            if vehicle.is_some() { OF_A_VEHICLE } else { "?3 IS NULL" }
        );
        let (mut select, mut members) =
            (book.prepare_cached(&sql)?, book.prepare_cached("SELECT key FROM members WHERE feature = ?")?);
        let mut rows = select.query(params![after, name, vehicle])?;
        while let Some(row) = rows.next()? {
            let (id, is_shared, stored): (i64, bool, Vec<u8>) = row.try_into()?;
            if features.len() == limit || bytes > PAGE_BYTES {
                return Ok((features, Some(id - 1)));
            }
            let ((fence, parts), keys) = (
                postcard::from_bytes(&stored)?,
                members.query_map([id], |row| Ok(row.get::<_, String>(0)?.into()))?,
            );
            let keys: Vec<_> = keys.collect::<Result<_, _>>()?;
            bytes += stored.len() + size_of_val(&keys[..]);
            features.push(Feature { fence, parts, vehicles: (!is_shared).then_some(keys) });
        }
        Ok((features, None))
    }
}

fn add(book: &Connection, Feature { fence, parts, vehicles }: &Feature, is_of_the_spec: bool) -> Result<()> {
    let row = params![
        fence.name.as_str(),
        vehicles.is_none(),
        is_of_the_spec,
        postcard::to_stdvec(&(fence, parts))?
    ];
    let id = book.prepare_cached("INSERT INTO features VALUES (NULL, ?, ?, ?, ?)")?.insert(row)?;
    for key in vehicles.iter().flatten() {
        book.prepare_cached("INSERT OR IGNORE INTO members VALUES (?, ?)")?
            .execute(params![id, canonical_key(key)])?;
    }
    Ok(())
}
