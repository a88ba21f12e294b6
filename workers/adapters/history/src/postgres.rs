//! Rows go in by binary COPY: straight into their table if they are new, and else through a temporary one.

use std::{collections::BTreeMap, pin::pin};

use bytes::{BufMut, BytesMut};
use ebbway_postgres::{Postgres, Transaction};
use ebbway_records::Timestamp;
use futures::{SinkExt, TryStreamExt};
use tokio_postgres::{
    error::SqlState,
    types::{FromSql, IsNull, ToSql, Type, to_sql_checked},
};

use crate::{
    Error,
    database::{Cell, Row, Step, Table},
};

pub(crate) const MIGRATIONS: [&str; 1] = [include_str!("postgres-1.sql")];
const DAY_US: i64 = 86_400_000_000;
/// The server counts from 2000.
const EPOCH_US: i64 = 946_684_800_000_000;
/// Either side of 1970, and within what the server takes.
const TIMES_US: i64 = 6000 * 365 * DAY_US;
/// A day gets a partition if it is this near, or has this many rows in one write. So wrong clocks make none.
const NEAR_DAYS: i64 = 31;
const MANY_ROWS: usize = 500;
/// The server works on one piece while the next is made.
const PIECE_BYTES: usize = 64 << 10;

type Cause = Box<dyn std::error::Error + Sync + Send>;

impl Cell<'_> {
    fn put(&self, out: &mut BytesMut) -> IsNull {
        match self {
            Self::Null => return IsNull::Yes,
            Self::Text(text) => out.put_slice(text.as_bytes()),
            // After the version of `jsonb`.
            Self::Json(text) => out.extend([&[1][..], text.as_bytes()].concat()),
            Self::Integer(number) => out.put_i64(*number),
            Self::Real(number) => out.put_f64(*number),
            Self::Time(time) => out.put_i64(time.0.clamp(-TIMES_US, TIMES_US) - EPOCH_US),
        }
        IsNull::No
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Cause> {
        Ok(self.put(out))
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

struct Time(Timestamp);

impl FromSql<'_> for Time {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Cause> {
        Ok(Self(Timestamp(i64::from_sql(kind, raw)?.saturating_add(EPOCH_US))))
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::TIMESTAMPTZ
    }
}

impl Row for tokio_postgres::Row {
    fn text(&self, column: usize) -> Option<String> {
        self.try_get(column).ok().flatten()
    }

    fn real(&self, column: usize) -> Option<f64> {
        self.try_get(column).ok().flatten()
    }

    fn time(&self, column: usize) -> Option<Timestamp> {
        Some(self.try_get::<_, Option<Time>>(column).ok()??.0)
    }
}

pub(crate) async fn query<T>(
    postgres: &Postgres,
    sql: &str,
    parameters: &[Cell<'_>],
    read: fn(&dyn Row) -> T,
) -> Result<Vec<T>, Error> {
    let client = postgres.client().await?;
    let rows = client.query_raw(&client.prepare_cached(sql).await?, parameters).await?;
    Ok(rows.map_ok(|row| read(&row)).try_collect().await?)
}

pub(crate) fn start_of_day(time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0.rem_euclid(DAY_US))
}

pub(crate) async fn expire(postgres: &Postgres, before: Timestamp) -> Result<(), Error> {
    query(postgres, "CALL expire($1)", &[before.into()], |_| ()).await.map(drop)
}

pub(crate) async fn write(postgres: &Postgres, steps: &[Step<'_>]) -> Result<(), Error> {
    for step in steps {
        if let Step::Insert { table, cells, .. } = step {
            add_days(postgres, table, cells).await?;
        }
    }
    // A row can be routed to the default partition just as its day gets one.
    let is_a_clash = |code: &SqlState| {
        [SqlState::UNIQUE_VIOLATION, SqlState::CHECK_VIOLATION, SqlState::T_R_DEADLOCK_DETECTED]
            .contains(code)
    };
    match attempt(postgres, steps, true).await {
        Err(Error::Postgres(ebbway_postgres::Error::Server(error)))
            if error.code().is_some_and(is_a_clash) =>
        {
            attempt(postgres, steps, false).await
        }
        result => result,
    }
}

/// The tables that are partitioned have their time first.
async fn add_days(postgres: &Postgres, table: &Table, cells: &[Cell<'_>]) -> Result<(), Error> {
    let (now_us, mut days) = (crate::now().0, BTreeMap::new());
    for cell in cells.iter().step_by(table.width()) {
        if let Cell::Time(time) = cell {
            *days.entry(start_of_day(*time)).or_insert(0) += 1;
        }
    }
    for (day, rows) in days {
        if rows >= MANY_ROWS || (day.0 - now_us).abs() <= NEAR_DAYS * DAY_US {
            query(postgres, "SELECT add_day($1, $2)", &[table.name.into(), day.into()], |_| ()).await?;
        }
    }
    Ok(())
}

async fn attempt(postgres: &Postgres, steps: &[Step<'_>], is_hopeful: bool) -> Result<(), Error> {
    let mut client = postgres.client().await?;
    let transaction = client.transaction().await?;
    for step in steps {
        match step {
            Step::Insert { cells, .. } if cells.is_empty() => {}
            Step::Insert { table, cells, are_new: true } if is_hopeful => {
                copy(&transaction, table.name, table, cells).await?
            }
            Step::Insert { table: table @ Table { name, columns, on_conflict }, cells, .. } => {
                let staging = format!("new_{name}_{}", table.width());
                let create = format!(
                    "CREATE TEMP TABLE IF NOT EXISTS {staging} ON COMMIT DELETE ROWS AS SELECT {columns} FROM {name} WITH NO DATA"
                );
                transaction.batch_execute(&create).await?;
                copy(&transaction, &staging, table, cells).await?;
                transaction
                    .batch_execute(&format!(
                        "INSERT INTO {name} ({columns}) TABLE {staging} ON CONFLICT {on_conflict}"
                    ))
                    .await?;
            }
            Step::Execute(sql, parameters) | Step::Require(sql, parameters) => {
                let changed =
                    transaction.execute_raw(&transaction.prepare_cached(sql).await?, parameters).await?;
                if changed == 0 && matches!(step, Step::Require(..)) {
                    return Err(Error::Moved);
                }
            }
        }
    }
    Ok(transaction.commit().await?)
}

async fn copy(
    transaction: &Transaction<'_>,
    target: &str,
    table: &Table,
    cells: &[Cell<'_>],
) -> Result<(), Error> {
    let statement =
        transaction.prepare_cached(&format!("COPY {target} ({}) FROM STDIN BINARY", table.columns)).await?;
    let (mut sink, mut out) = (
        pin!(transaction.copy_in(&statement).await?),
        BytesMut::from(&b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0"[..]),
    );
    for row in cells.chunks(table.width()) {
        out.put_i16(row.len() as i16);
        for cell in row {
            let start = out.len();
            out.put_i32(-1);
            if let IsNull::No = cell.put(&mut out) {
                let length = (out.len() - start - 4) as i32;
                out[start..][..4].copy_from_slice(&length.to_be_bytes());
            }
        }
        if out.len() >= PIECE_BYTES {
            sink.send(out.split().freeze()).await?;
        }
    }
    out.put_i16(-1);
    sink.send(out.freeze()).await?;
    Ok(sink.finish().await.map(drop)?)
}
