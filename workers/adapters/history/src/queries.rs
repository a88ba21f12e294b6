//! What the API asks.

use std::ops::Range;

use ebbway_geo::Point;
use ebbway_records::{Fix, Timestamp};

use crate::{
    Error, Event, History,
    database::{Cell, Row},
};

#[derive(Debug, PartialEq)]
pub struct Vehicle {
    pub key: String,
    pub plate: Option<String>,
    pub fix: Option<Fix>,
}

/// It crosses the date line if `west` is more than `east`.
#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub west: f64,
    pub south: f64,
    pub east: f64,
    pub north: f64,
}

impl Area {
    pub fn contains(&self, Point { lon, lat }: Point) -> bool {
        let is_between = if self.west <= self.east {
            self.west <= lon && lon <= self.east
        } else {
            self.west <= lon || lon <= self.east
        };
        is_between && (self.south..=self.north).contains(&lat)
    }
}

#[derive(Default)]
pub struct VehicleFilter {
    pub key: Option<String>,
    /// A part of a key or a plate.
    pub search: Option<String>,
    pub area: Option<Area>,
    pub after: Option<String>,
}

#[derive(Default)]
pub struct EventFilter {
    /// The rows of queries, and not events.
    pub are_results: bool,
    pub key: Option<String>,
    pub stage: Option<String>,
    pub kinds: Vec<String>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// The time and id of the last on the page before.
    pub before: Option<(Timestamp, String)>,
}

/// A plate as people search for it: `沪A·123 45` is `沪a12345`.
pub(crate) fn letters(plate: &str) -> String {
    plate
        .chars()
        .filter(|character| !character.is_whitespace() && !"-·•.".contains(*character))
        .flat_map(char::to_lowercase)
        .collect()
}

fn containing(text: &str) -> String {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

#[derive(Default)]
struct Conditions {
    sql: String,
    parameters: Vec<Cell<'static>>,
}

impl Conditions {
    /// Each `?` takes the next of `values`.
    fn and<T: Into<Cell<'static>>>(&mut self, condition: &str, values: impl IntoIterator<Item = T>) {
        let mut pieces = condition.split('?');
        self.sql += &format!(" AND {}", pieces.next().unwrap_or_default());
        for (value, piece) in values.into_iter().zip(pieces) {
            self.parameters.push(value.into());
            self.sql += &format!("${}{piece}", self.parameters.len());
        }
    }

    fn and_if<T: Into<Cell<'static>> + Clone>(&mut self, condition: &str, value: Option<T>) {
        value.into_iter().for_each(|value| self.and(condition, std::iter::repeat(value)));
    }

    async fn select<T: Send + 'static>(
        mut self,
        history: &History,
        (select, order): (&str, &str),
        limit: usize,
        read: fn(&dyn Row) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        self.parameters.push(Cell::Integer(limit as i64));
        let sql = format!(
            "SELECT {select} WHERE true{} ORDER BY {order} LIMIT ${}",
            self.sql,
            self.parameters.len()
        );
        Ok(history.0.query(&sql, self.parameters, read).await?.into_iter().flatten().collect())
    }
}

fn point_in(row: &dyn Row) -> Option<Point> {
    Some(Point::new(row.real(2)?, row.real(1)?))
}

fn fix_in(row: &dyn Row) -> Option<Fix> {
    Some(Fix { time: row.time(0)?, point: point_in(row)?, speed_kmh: row.real(3), time_corrected: false })
}

impl History {
    /// In the order of their keys.
    pub async fn vehicles(&self, filter: VehicleFilter, limit: usize) -> Result<Vec<Vehicle>, Error> {
        let mut conditions = Conditions::default();
        conditions.and_if("key = ?", filter.key);
        conditions.and_if("key > ?", filter.after);
        if let Some(search) = filter.search {
            let patterns =
                [containing(search.trim()), containing(&letters(&search)), containing(&letters(&search))];
            let sql = "(key LIKE ? ESCAPE '!' OR plate_letters LIKE ? ESCAPE '!' OR replace(replace(lower(key), '-', ''), ' ', '') LIKE ? ESCAPE '!')";
            conditions.and(sql, patterns);
        }
        if let Some(Area { west, south, east, north }) = filter.area {
            conditions.and("lat BETWEEN ? AND ?", [south, north]);
            conditions.and(
                if west <= east { "lon BETWEEN ? AND ?" } else { "(lon >= ? OR lon <= ?)" },
                [west, east],
            );
        }
        let read = |row: &dyn Row| Some(Vehicle { key: row.text(4)?, plate: row.text(5), fix: fix_in(row) });
        conditions.select(self, ("time, lat, lon, speed, key, plate FROM vehicles", "key"), limit, read).await
    }

    /// In time order.
    pub async fn track(&self, key: &str, period: Range<Timestamp>, limit: usize) -> Result<Vec<Fix>, Error> {
        let mut conditions = Conditions::default();
        conditions.and("key = ?", [key.to_owned()]);
        conditions.and("time >= ? AND time < ?", [period.start, period.end]);
        conditions.select(self, ("time, lat, lon, speed FROM fixes", "time"), limit, fix_in).await
    }

    /// The latest first.
    pub async fn events(&self, filter: EventFilter, limit: usize) -> Result<Vec<Event>, Error> {
        let mut conditions = Conditions::default();
        conditions.and_if("substr(key, 1, 256) = substr(?, 1, 256) AND key = ?", filter.key);
        conditions.and_if("stage = ?", filter.stage);
        conditions.and_if("time >= ?", filter.from);
        conditions.and_if("time < ?", filter.to);
        if !filter.kinds.is_empty() {
            conditions.and(&format!("type IN ({})", vec!["?"; filter.kinds.len()].join(",")), filter.kinds);
        }
        if let Some((time, id)) = filter.before {
            conditions
                .and("time <= ? AND (time < ? OR id < ?)", [Cell::Time(time), Cell::Time(time), id.into()]);
        }
        let table = if filter.are_results { "results" } else { "events" };
        let read = |row: &dyn Row| {
            let (id, stage, kind, details) = (row.text(3)?, row.text(4)?, row.text(5)?, row.text(7)?);
            Some(Event {
                id,
                time: row.time(0)?,
                stage,
                kind,
                key: row.text(6),
                point: point_in(row),
                details,
            })
        };
        let select = format!("time, lat, lon, id, stage, type, key, CAST(details AS text) FROM {table}");
        conditions.select(self, (&select, "time DESC, id DESC"), limit, read).await
    }
}
