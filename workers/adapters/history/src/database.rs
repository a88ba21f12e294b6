//! The little that is needed to run one text of SQL on either database.

use std::{borrow::Cow, sync::Arc};

use ebbway_postgres::Postgres;
use ebbway_records::Timestamp;

use crate::{Error, entry::storable, postgres, sqlite::Sqlite};

#[derive(Clone)]
pub(crate) enum Database {
    Postgres(Postgres),
    Sqlite(Arc<Sqlite>),
}

#[derive(Clone, Debug)]
pub(crate) enum Cell<'a> {
    Null,
    Text(Cow<'a, str>),
    Json(&'a str),
    Integer(i64),
    Real(f64),
    Time(Timestamp),
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(storable(text))
    }
}

impl From<String> for Cell<'_> {
    fn from(text: String) -> Self {
        Self::Text(storable(&text).into_owned().into())
    }
}

impl From<f64> for Cell<'_> {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl From<Timestamp> for Cell<'_> {
    fn from(time: Timestamp) -> Self {
        Self::Time(time)
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Each gives `None` for NULL.
pub(crate) trait Row {
    fn text(&self, column: usize) -> Option<String>;
    fn real(&self, column: usize) -> Option<f64>;
    fn time(&self, column: usize) -> Option<Timestamp>;
}

pub(crate) struct Table {
    pub name: &'static str,
    pub columns: &'static str,
    /// What is done with a row whose key is taken.
    pub on_conflict: &'static str,
}

impl Table {
    pub fn width(&self) -> usize {
        self.columns.split(',').count()
    }
}

/// What one transaction does.
pub(crate) enum Step<'a> {
    Insert {
        table: &'static Table,
        /// Row after row.
        cells: Vec<Cell<'a>>,
        /// None of them should be there yet, which allows a faster way.
        are_new: bool,
    },
    Execute(&'static str, Vec<Cell<'a>>),
    /// The transaction fails unless it changes a row.
    Require(&'static str, Vec<Cell<'a>>),
}

impl Database {
    /// Parameters are written `$1`.
    pub async fn query<T: Send + 'static>(
        &self,
        sql: &str,
        parameters: Vec<Cell<'static>>,
        read: fn(&dyn Row) -> T,
    ) -> Result<Vec<T>, Error> {
        match self {
            Self::Postgres(postgres) => postgres::query(postgres, sql, &parameters, read).await,
            Self::Sqlite(sqlite) => sqlite.query(sql, parameters, read).await,
        }
    }

    pub async fn write(&self, steps: &[Step<'_>]) -> Result<(), Error> {
        match self {
            Self::Postgres(postgres) => postgres::write(postgres, steps).await,
            Self::Sqlite(sqlite) => sqlite.write(steps),
        }
    }
}
