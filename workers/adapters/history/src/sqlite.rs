//! One connection writes, on its caller's thread. A few more read beside it.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ebbway_records::Timestamp;
use rusqlite::{Connection, ToSql, TransactionBehavior, params_from_iter, types::Assign};
use tokio::sync::Semaphore;

use crate::{
    Error,
    database::{Cell, Row, Step, Table},
};

const MIGRATIONS: [&str; 1] = [include_str!("sqlite-1.sql")];
const READERS: usize = 4;
const EXPIRED_AT_ONCE: usize = 10_000;
/// Each vehicle on the road has a page that is being added to.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
    PRAGMA cache_size = -32768; PRAGMA wal_autocheckpoint = 16384; PRAGMA journal_size_limit = 134217728";

pub(crate) struct Sqlite {
    path: PathBuf,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
    turns: Semaphore,
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => parameter.assign_null(),
            Self::Text(text) => parameter.assign_transient_text(text),
            Self::Json(text) => parameter.assign_transient_text(text),
            Self::Integer(number) => parameter.assign_int(*number),
            Self::Real(number) => parameter.assign_real(*number),
            Self::Time(time) => parameter.assign_real(time.seconds_since(Timestamp(0))),
        }
    }
}

impl Row for rusqlite::Row<'_> {
    fn text(&self, column: usize) -> Option<String> {
        self.get(column).ok().flatten()
    }

    fn real(&self, column: usize) -> Option<f64> {
        self.get(column).ok().flatten()
    }

    fn time(&self, column: usize) -> Option<Timestamp> {
        let seconds = self.real(column)?;
        Some(Timestamp(Timestamp::from_secs(seconds as i64).0 + (seconds.fract() * 1e6).round() as i64))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(60)).map(|()| connection)
}

/// SQLite would number `$2` by where it first stands.
fn numbered(sql: &str) -> String {
    sql.replace('$', "?")
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Positions are personal data.
        File::options().create(true).append(true).mode(0o600).open(path)?;
        let mut writer = connect(path)?;
        writer.execute_batch(SETTINGS)?;
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let done: i64 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
        for step in MIGRATIONS.get(done as usize..).ok_or(Error::Newer(done))? {
            transaction.execute_batch(step)?;
        }
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        transaction.commit()?;
        Ok(Self {
            path: path.into(),
            writer: writer.into(),
            readers: Mutex::default(),
            turns: Semaphore::new(READERS),
        })
    }

    pub async fn query<T: Send + 'static>(
        self: &Arc<Self>,
        sql: &str,
        parameters: Vec<Cell<'static>>,
        read: fn(&dyn Row) -> T,
    ) -> Result<Vec<T>, Error> {
        let (this, sql, _turn) = (self.clone(), numbered(sql), self.turns.acquire().await);
        let work = move || {
            let idle = lock(&this.readers).pop();
            let reader = idle.map_or_else(|| connect(&this.path), Ok)?;
            let rows = reader
                .prepare_cached(&sql)?
                .query_map(params_from_iter(parameters), |row| Ok(read(row)))?
                .collect();
            lock(&this.readers).push(reader);
            rows
        };
        let rows: rusqlite::Result<_> =
            tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?;
        Ok(rows?)
    }

    pub fn write(&self, steps: &[Step]) -> Result<(), Error> {
        let mut writer = lock(&self.writer);
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for step in steps {
            match step {
                Step::Insert { table: table @ Table { name, columns, on_conflict }, cells, .. } => {
                    let on_conflict = on_conflict.replace("now()", "unixepoch()");
                    let values = vec!["?"; table.width()].join(",");
                    let mut insert = transaction.prepare_cached(&format!(
                        "INSERT INTO {name} ({columns}) VALUES ({values}) ON CONFLICT {on_conflict}"
                    ))?;
                    cells
                        .chunks(table.width())
                        .try_for_each(|row| insert.execute(params_from_iter(row)).map(drop))?;
                }
                Step::Execute(sql, parameters) | Step::Require(sql, parameters) => {
                    let changed =
                        transaction.prepare_cached(&numbered(sql))?.execute(params_from_iter(parameters))?;
                    if changed == 0 && matches!(step, Step::Require(..)) {
                        return Err(Error::Moved);
                    }
                }
            }
        }
        Ok(transaction.commit()?)
    }

    /// The log holds earlier copies of pages.
    pub fn empty_log(&self) -> Result<(), Error> {
        Ok(lock(&self.writer).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// In small transactions, so that new rows need not wait.
    pub async fn expire(self: &Arc<Self>, before: Timestamp) -> Result<(), Error> {
        let sql = "SELECT key FROM vehicles WHERE EXISTS (SELECT 1 FROM fixes WHERE key = vehicles.key AND time < $1)";
        for keys in
            self.query(sql, vec![before.into()], |row| row.text(0)).await?.chunks(EXPIRED_AT_ONCE / 1000)
        {
            let delete = |key: &Option<String>| {
                Step::Execute(
                    "DELETE FROM fixes WHERE key = $1 AND time < $2",
                    vec![key.clone().into(), before.into()],
                )
            };
            self.write(&Vec::from_iter(keys.iter().map(delete)))?;
            tokio::task::yield_now().await;
        }
        for table in ["events", "results"] {
            let sql = format!(
                "DELETE FROM {table} WHERE (time, id) IN (SELECT time, id FROM {table} WHERE time < ? LIMIT {EXPIRED_AT_ONCE})"
            );
            while lock(&self.writer).execute(&sql, [Cell::Time(before)])? > 0 {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}
