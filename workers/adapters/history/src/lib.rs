//! Tracks, events and results, in PostgreSQL or SQLite. Both have the same tables, and take the same queries.
//!
//! Every write can be repeated: a row is known by what it says, and the first stays.

mod database;
mod entry;
mod postgres;
mod queries;
mod sqlite;
mod writer;

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use ebbway_postgres::Postgres;
use ebbway_records::Timestamp;
pub use entry::{Entry, Event, Parcel};
pub use queries::{Area, EventFilter, Vehicle, VehicleFilter};
pub use writer::{Rows, Writer};

use crate::{database::Database, sqlite::Sqlite};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Postgres(#[from] ebbway_postgres::Error),
    #[error("cannot use the history's SQLite database")]
    Sqlite(#[from] rusqlite::Error),
    #[error("cannot open the history")]
    File(#[from] std::io::Error),
    #[error("the history has version {0}, which is later than this version of Ebbway knows")]
    Newer(i64),
    #[error("the history has rolled back, or has another writer")]
    Moved,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error.into())
    }
}

impl Error {
    /// Whether only a change of settings can mend it.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Postgres(error) if error.is_lasting())
    }
}

fn now() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[derive(Clone)]
pub struct History(Database);

impl History {
    pub async fn in_postgres(postgres: Postgres) -> Result<Self, Error> {
        postgres.migrate("history", &postgres::MIGRATIONS).await?;
        Ok(Self(Database::Postgres(postgres)))
    }

    pub fn in_sqlite(path: &Path) -> Result<Self, Error> {
        Ok(Self(Database::Sqlite(Sqlite::open(path)?.into())))
    }

    /// Deletes what is dated more than `retention` ago, by whole days of UTC.
    pub async fn expire(&self, retention: Duration) -> Result<(), Error> {
        let before = postgres::start_of_day(Timestamp(now().0.saturating_sub((Timestamp(0) + retention).0)));
        match &self.0 {
            Database::Postgres(postgres) => postgres::expire(postgres, before).await?,
            Database::Sqlite(sqlite) => sqlite.expire(before).await?,
        }
        let sql = "UPDATE vehicles SET time = NULL, lat = NULL, lon = NULL, speed = NULL WHERE time < $1";
        self.0.query(sql, vec![before.into()], |_| ()).await.map(drop)
    }
}
