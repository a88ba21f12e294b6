//! The right answers: SQLite, asked once for each window.

use rusqlite::{
    Connection,
    functions::{Aggregate, Context, FunctionFlags},
    types::{Value as Cell, ValueRef},
};
use serde_json::{Map, Value};

/// A row of one of the tables, with its time in seconds.
#[derive(Clone)]
pub struct Row {
    pub table: usize,
    pub second: f64,
    pub cells: Vec<Cell>,
}

pub struct Oracle {
    connection: Connection,
    tables: Vec<String>,
}

/// The aggregates that SQLite lacks, over the values that are not NULL. Rows are inserted in order of time.
struct OfValues(fn(Vec<Cell>) -> Option<Cell>);

impl Aggregate<Vec<Cell>, Option<Cell>> for OfValues {
    fn init(&self, _: &mut Context) -> rusqlite::Result<Vec<Cell>> {
        Ok(Vec::new())
    }

    fn step(&self, context: &mut Context, values: &mut Vec<Cell>) -> rusqlite::Result<()> {
        values.extend(context.get::<Option<Cell>>(0)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, values: Option<Vec<Cell>>) -> rusqlite::Result<Option<Cell>> {
        Ok(self.0(values.unwrap_or_default()))
    }
}

fn stddev(values: Vec<Cell>) -> Option<Cell> {
    let number = |cell| {
        if let Cell::Integer(integer) = cell {
            integer as f64
        } else {
            ValueRef::from(&cell).as_f64().unwrap()
        }
    };
    let numbers = Vec::from_iter(values.into_iter().map(number));
    let (count, mean) = (numbers.len() as f64, numbers.iter().sum::<f64>() / numbers.len() as f64);
    (count > 1.0)
        .then(|| Cell::Real((numbers.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt()))
}

impl Oracle {
    /// Each table is its name and its header.
    pub fn new(tables: &[(&str, &str)]) -> Self {
        let connection = Connection::open_in_memory().unwrap();
        for (name, header) in tables {
            connection
                .execute(&format!("CREATE TABLE {name} ({})", header.replace("id", "id TEXT")), [])
                .unwrap();
        }
        let added = [
            ("stddev", OfValues(stddev)),
            ("first", OfValues(|all| all.first().cloned())),
            ("last", OfValues(|all| all.last().cloned())),
        ];
        for (name, aggregate) in added {
            connection.create_aggregate_function(name, 1, FunctionFlags::SQLITE_UTF8, aggregate).unwrap();
        }
        Self { connection, tables: tables.iter().map(|(name, _)| name.to_string()).collect() }
    }

    pub fn ask<'a>(&self, sql: &str, rows: impl IntoIterator<Item = &'a Row>) -> Vec<Value> {
        self.tables
            .iter()
            .for_each(|table| _ = self.connection.execute(&format!("DELETE FROM {table}"), []).unwrap());
        for Row { table, cells, .. } in rows {
            let insert =
                format!("INSERT INTO {} VALUES ({})", self.tables[*table], vec!["?"; cells.len()].join(","));
            self.connection.execute(&insert, rusqlite::params_from_iter(cells)).unwrap();
        }
        let mut statement = self.connection.prepare(sql).unwrap_or_else(|error| panic!("{error}"));
        let names = Vec::from_iter(statement.column_names().map(String::from));
        let json = |cell| match cell {
            Cell::Integer(integer) => integer.into(),
            Cell::Real(real) => real.into(),
            Cell::Text(text) => text.into(),
            _ => Value::Null,
        };
        let row = |row: &rusqlite::Row| {
            Ok(Map::from_iter(
                names.iter().cloned().zip((0..).map_while(|index| row.get(index).ok().map(json))),
            )
            .into())
        };
        statement.query_map([], row).unwrap().map(Result::unwrap).collect()
    }
}

/// Reals may differ in their last digits. Where `1` and `1.0` are one group or tie, either may stand for both.
pub fn are_alike(found: &[Value], expected: &[Value], is_ordered: bool) -> bool {
    let cell = |a: &Value, b: &Value| match (a.as_f64(), b.as_f64()) {
        (Some(a), Some(b)) => (a - b).abs() <= 1e-9 * a.abs().max(1.0),
        _ => a == b,
    };
    let row = |a: &Value, b: &Value| {
        let (a, b) = (a.as_object().unwrap(), b.as_object().unwrap());
        a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| cell(a, b))
    };
    let mut left = Vec::from_iter(expected);
    let mut take = |found: &Value| {
        let place =
            left.iter().position(|expected| row(found, expected)).filter(|&place| place == 0 || !is_ordered);
        place.map(|place| left.remove(place)).is_some()
    };
    found.len() == expected.len() && found.iter().all(&mut take)
}
