//! From the cells of one record, in whatever format it came, to a row.

use std::{
    ops::{ControlFlow, Range},
    time::Duration,
};

use ebbway_crds::{DateOrder, Format, Region, Source};
use ebbway_geo::{Map, Point};

use crate::{
    Fault, KeyHash, Row, Timestamp, canonical_key,
    key::MAX_KEY_BYTES,
    number,
    rejection::{Refusal, refuse, shown},
    time::TimeParser,
};

/// The fields that a source reads, in the order of [`Cells`].
#[derive(Clone, Copy)]
enum Field {
    Key,
    Time,
    Lat,
    Lon,
    Speed,
    Received,
    Valid,
}

pub(crate) const FIELDS: usize = 7;
/// The text of each field; empty where the record or the source has none.
pub(crate) type Cells<'a> = [&'a [u8]; FIELDS];

/// Receivers with no date yet report 1970, 1980, 2080 or the first day of 2000.
const PLAUSIBLE_DATES: Range<Timestamp> =
    Timestamp::from_secs(946_857_600)..Timestamp::from_secs(3_155_760_000);
const DAY: Duration = Duration::from_secs(86_400);
/// GPS counts weeks in ten bits, and old receivers fall back by this much when the count wraps.
const GPS_ERA: Duration = Duration::from_secs(1024 * 7 * 86_400);
/// Devices send the largest value of their speed field when they have none.
const MAX_REPORTED_SPEED_KMH: f64 = 1200.0;

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("this version reads only csv and jsonl")]
    Format,
    #[error("this version reads only sources with a key, a time and a position")]
    NoPosition,
    #[error(transparent)]
    Zone(#[from] jiff::Error),
}

/// What a source's spec says about its records.
#[derive(Clone, Debug)]
pub struct Schema {
    pub(crate) format: Format,
    pub(crate) columns: Option<Vec<String>>,
    pub(crate) names: [Option<String>; FIELDS],
    time: TimeParser,
    received: TimeParser,
    map: Map,
    speed_unit_kmh: f64,
    clean: bool,
}

impl Schema {
    pub fn new(source: &Source, unshifted: &[Region]) -> Result<Self, SchemaError> {
        if !matches!(source.format, Format::Csv | Format::Jsonl) {
            return Err(SchemaError::Format);
        }
        let (Some(key), Some(time), Some(position)) = (&source.key, &source.time, &source.position) else {
            return Err(SchemaError::NoPosition);
        };
        let [key, field, lat, lon] =
            [key, &time.field, &position.lat, &position.lon].map(|name| Some(name.clone()));
        Ok(Self {
            format: source.format,
            columns: source.columns.clone(),
            names: [
                key,
                field,
                lat,
                lon,
                position.speed.clone(),
                time.received.clone(),
                position.valid.clone(),
            ],
            time: TimeParser::new(time)?,
            received: TimeParser::new(time)?,
            map: Map::new(position.datum, unshifted),
            speed_unit_kmh: position.speed_unit.in_kmh(),
            clean: position.clean,
        })
    }

    pub fn set_date_order(&mut self, order: DateOrder) {
        (self.time.date_order, self.received.date_order) = (Some(order), Some(order));
    }

    pub(crate) fn date_order_of(&self, cells: &Cells) -> ControlFlow<Option<DateOrder>> {
        self.time.date_order_of(cell(cells, Field::Time))
    }

    /// Decodes a record, and appends its key to `keys`. The caller says where it came from.
    #[inline]
    pub(crate) fn row(&mut self, cells: &Cells, keys: &mut Vec<u8>) -> Result<Row, Refusal> {
        let (time, clock_claim, time_corrected) = self.times(cells)?;
        let point = self.position(cells)?;
        let speed_kmh = match number::parse(cells[Field::Speed as usize]) {
            Some(speed)
                if speed < 0.0 || self.clean && speed * self.speed_unit_kmh > MAX_REPORTED_SPEED_KMH =>
            {
                f64::NAN
            }
            Some(speed) => speed * self.speed_unit_kmh,
            None if number::is_missing(cell(cells, Field::Speed)) => f64::NAN,
            None => return Err(self.refuse(Fault::BadNumber, cells, Field::Speed, &"is not a number")),
        };
        let start = keys.len();
        let hash = self.push_key(cells, keys)?;
        let key = start as u32..keys.len() as u32;
        Ok(Row {
            time,
            clock_claim,
            hash,
            time_corrected,
            point,
            speed_kmh,
            key,
            input: 0,
            line: 0,
            text: 0..0,
        })
    }

    /// A record's time, the same capped by its receive time, and whether it was corrected.
    #[inline(always)]
    pub(crate) fn times(&mut self, cells: &Cells) -> Result<(Timestamp, Timestamp, bool), Refusal> {
        let stated = self
            .time
            .parse(cells[Field::Time as usize])
            .map_err(|error| self.refuse(Fault::BadTime, cells, Field::Time, &error))?;
        let (mut time, mut received) = (stated, Timestamp::MAX);
        if !cells[Field::Received as usize].is_empty() && !number::is_missing(cell(cells, Field::Received)) {
            let parsed = self.received.parse(cell(cells, Field::Received));
            received = parsed.map_err(|error| self.refuse(Fault::BadTime, cells, Field::Received, &error))?;
            // A month allows for what a terminal buffers while it has no network.
            let corrected = [1, 2].map(|eras| stated + GPS_ERA * eras);
            let fitting = corrected
                .into_iter()
                .find(|&time| self.clean && time <= received + DAY && received <= time + 31 * DAY);
            time = fitting.unwrap_or(stated);
        }
        if self.clean && !PLAUSIBLE_DATES.contains(&time) {
            return Err(self.refuse(
                Fault::ImpossibleDate,
                cells,
                Field::Time,
                &format_args!("is {time}, outside 2000 to 2069"),
            ));
        }
        if self.clean && time > received + DAY {
            return Err(self.refuse(
                Fault::ImpossibleDate,
                cells,
                Field::Time,
                &"is over a day after the record was received",
            ));
        }
        Ok((time, time.min(received), time != stated))
    }

    #[inline]
    fn position(&self, cells: &Cells) -> Result<Point, Refusal> {
        let point =
            Point::new(self.degrees(cells, Field::Lon, 180.0)?, self.degrees(cells, Field::Lat, 90.0)?);
        if self.clean {
            if !cells[Field::Valid as usize].is_empty() && says_no(cell(cells, Field::Valid)) {
                return Err(self.refuse(
                    Fault::NoFix,
                    cells,
                    Field::Valid,
                    &"says that the receiver had no fix",
                ));
            }
            if point.lon.abs() < 1e-4 && point.lat.abs() < 1e-4 {
                return Err(refuse(
                    Fault::NoFix,
                    format_args!("the position is (0, 0), which receivers send when they have no fix"),
                ));
            }
        }
        Ok(self.map.unproject(point))
    }

    #[inline(always)]
    fn degrees(&self, cells: &Cells, field: Field, most: f64) -> Result<f64, Refusal> {
        match number::parse(cells[field as usize]) {
            Some(degrees) if degrees.abs() <= most => Ok(degrees),
            Some(_) => Err(self.refuse(
                Fault::BadNumber,
                cells,
                field,
                &format_args!("is not between -{most} and {most} degrees"),
            )),
            None if number::is_missing(cell(cells, field)) => {
                Err(self.refuse(Fault::NoFix, cells, field, &"has no value"))
            }
            None => Err(self.refuse(Fault::BadNumber, cells, field, &"is not a number")),
        }
    }

    #[inline]
    fn push_key(&self, cells: &Cells, keys: &mut Vec<u8>) -> Result<KeyHash, Refusal> {
        let mut key = cell(cells, Field::Key);
        let canonical;
        if !key.is_ascii() || key.first() < Some(&b' ') || key.last() < Some(&b' ') {
            let not_text = |_| {
                self.refuse(Fault::BadKey, cells, Field::Key, &"is not UTF-8: set the source's `encoding`")
            };
            canonical = canonical_key(str::from_utf8(key).map_err(not_text)?);
            key = canonical.as_bytes();
        }
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(self.refuse(
                Fault::BadKey,
                cells,
                Field::Key,
                &format_args!("is longer than {MAX_KEY_BYTES} bytes"),
            ));
        }
        keys.extend_from_slice(key);
        Ok(KeyHash::of(key))
    }

    #[cold]
    fn refuse(&self, fault: Fault, cells: &Cells, field: Field, why: &dyn std::fmt::Display) -> Refusal {
        let name = self.names[field as usize].as_deref().unwrap_or_default();
        let text = cell(cells, field);
        if canonical_key(&String::from_utf8_lossy(text)).is_empty() {
            refuse(fault, format_args!("`{name}` is missing or empty"))
        } else {
            refuse(fault, format_args!("`{name}`: {} {why}", shown(text)))
        }
    }
}

#[inline]
fn cell<'a>(cells: &Cells<'a>, field: Field) -> &'a [u8] {
    cells[field as usize].trim_ascii()
}

fn says_no(cell: &[u8]) -> bool {
    ["0", "f", "false", "n", "no", "v"].iter().any(|no| cell.eq_ignore_ascii_case(no.as_bytes()))
}
