//! From the cells of one record, in whatever format it came, to a row.

use std::{
    ops::{ControlFlow, Range},
    time::Duration,
};

use ebbway_crds::{DateOrder, Format, Region, Source};
use ebbway_geo::{Map, Point};

use crate::{
    Fault, KeyHash, Row, Signals, Timestamp, Value, canonical_key,
    key::MAX_KEY_BYTES,
    number,
    rejection::{Refusal, refuse, shown},
    signals::says_no,
    time::{TimeError, TimeParser},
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
type Cells<'a> = [&'a [u8]; FIELDS];
/// Those, and then the text of each wanted column.
pub(crate) type AllCells<'a> = [&'a [u8]];

#[inline(always)]
fn split<'a, 'text>(cells: &'a AllCells<'text>) -> (&'a Cells<'text>, &'a AllCells<'text>) {
    cells.split_first_chunk().expect("readers give a cell for each name of the schema")
}

/// Receivers with no date yet report 1970, 1980, 2080 or the first day of 2000.
const PLAUSIBLE_DATES: Range<Timestamp> =
    Timestamp::from_secs(946_857_600)..Timestamp::from_secs(3_155_760_000);
const DAY: Duration = Duration::from_secs(86_400);
/// GPS counts weeks in ten bits, and old receivers fall back by this much when the count wraps.
const GPS_ERA: Duration = Duration::from_secs(1024 * 7 * 86_400);
/// Devices send the largest value of their speed field when they have none.
const MAX_REPORTED_SPEED_KMH: f64 = 1200.0;

/// What a source's spec says about its records.
#[derive(Clone, Debug)]
pub struct Schema {
    pub(crate) format: Format,
    pub(crate) columns: Option<Vec<String>>,
    /// The name of each field, then of each wanted column, and then of the signals.
    pub(crate) names: Vec<Option<String>>,
    /// Those that the spec names, and whether each wanted column is one.
    text_columns: Vec<String>,
    is_text: Vec<bool>,
    /// Rejected records become rows, as a query reads them.
    pub inlines_rejected: bool,
    pub(crate) separator: u8,
    /// For a source with no time of its own: when the record at hand came.
    pub(crate) arrival: Option<Timestamp>,
    has_alarms: bool,
    has_key: bool,
    has_position: bool,
    time: TimeParser,
    received: TimeParser,
    map: Map,
    speed_unit_kmh: f64,
    clean: bool,
}

impl Schema {
    pub fn new(source: &Source, unshifted: &[Region]) -> Result<Self, jiff::Error> {
        let (position, time) = (source.position.as_ref(), &source.time.clone().unwrap_or_default());
        let names = [
            source.key.as_ref(),
            source.time.as_ref().map(|time| &time.field),
            position.map(|position| &position.lat),
            position.map(|position| &position.lon),
            position.and_then(|position| position.speed.as_ref()),
            time.received.as_ref(),
            position.and_then(|position| position.valid.as_ref()),
        ];
        let mut names = Vec::from(names.map(|name| name.cloned()));
        names.extend(Signals::names(source));
        Ok(Self {
            has_alarms: position.is_some_and(|position| position.alarms.is_some()),
            format: if source.format.is_json() { Format::Jsonl } else { Format::Csv },
            arrival: source.time.is_none().then_some(Timestamp::MIN),
            columns: source.columns.clone(),
            names,
            text_columns: source.text_columns.clone(),
            is_text: Vec::new(),
            inlines_rejected: false,
            separator: b',',
            has_key: source.key.is_some(),
            has_position: position.is_some(),
            time: TimeParser::new(time)?,
            received: TimeParser::new(time)?,
            map: Map::new(position.map_or_else(Default::default, |position| position.datum), unshifted),
            speed_unit_kmh: position.map_or(1.0, |position| position.speed_unit.in_kmh()),
            clean: position.is_some_and(|position| position.clean),
        })
    }

    /// Has each row carry the values of these columns.
    pub fn want(&mut self, columns: &[String]) {
        self.names.splice(FIELDS..FIELDS + self.is_text.len(), columns.iter().cloned().map(Some));
        self.is_text =
            columns.iter().map(|name| crate::find_column(&self.text_columns, name).is_some()).collect();
    }

    pub(crate) fn time_column(columns: &[Option<usize>]) -> usize {
        columns[Field::Time as usize].expect("a source that is read from a file has a time")
    }

    pub(crate) fn is_time(&self, text: &[u8]) -> bool {
        self.time.clone().parse(text) != Err(TimeError::Unreadable)
    }

    pub fn set_date_order(&mut self, order: DateOrder) {
        (self.time.date_order, self.received.date_order) = (Some(order), Some(order));
    }

    pub(crate) fn date_order_of(&self, cells: &AllCells) -> ControlFlow<Option<DateOrder>> {
        self.time.date_order_of(cell(split(cells).0, Field::Time))
    }

    /// Decodes a record, and appends its key and its values. The caller says where it came from.
    #[inline]
    pub(crate) fn row(
        &mut self,
        cells: &AllCells,
        keys: &mut Vec<u8>,
        values: &mut Vec<Value>,
    ) -> Result<Row, Refusal> {
        let (wanted, signals) = split(cells).1.split_at(self.is_text.len());
        let mut signals = if signals.is_empty() { Signals::default() } else { Signals::read(signals)? };
        let (time, clock_claim, time_corrected) = self.times(cells)?;
        let (cells, nowhere) = (split(cells).0, (Point::new(0.0, 0.0), f64::NAN));
        let (point, speed_kmh) = match self.has_position.then(|| self.position(cells)) {
            Some(Ok(point)) => (point, self.speed_kmh(cells)?),
            Some(Err(refusal)) if !(self.has_alarms && refusal.0 == Fault::NoFix) => return Err(refusal),
            position => {
                signals.lacks_fix = position.is_some();
                nowhere
            }
        };
        let (first_byte, first_value) = (keys.len(), values.len());
        let hash = if self.has_key { self.push_key(cells, keys)? } else { KeyHash::of(b"") };
        if !wanted.is_empty() {
            self.push_values(wanted, values)?;
        }
        Ok(Row {
            time,
            clock_claim,
            hash,
            time_corrected,
            signals,
            point,
            speed_kmh,
            key: first_byte as u32..keys.len() as u32,
            values: first_value as u32..values.len() as u32,
            fault: None,
            input: 0,
            line: 0,
            text: 0..0,
        })
    }

    #[inline]
    fn push_values(&self, wanted: &AllCells, values: &mut Vec<Value>) -> Result<(), Refusal> {
        for (index, &cell) in wanted.iter().enumerate() {
            // Written in place: a value that is built and then moved stalls the processor.
            let value = values.push_mut(Value::Null);
            let typed = match self.format {
                format if self.is_text[index] => value.read_as_text(cell, format == Format::Jsonl),
                Format::Csv => value.read_csv(cell, self.separator),
                _ => value.read_json(cell),
            };
            typed.map_err(|why| {
                let name = self.names[FIELDS + index].as_deref().unwrap_or_default();
                refuse(Fault::BadNumber, format_args!("`{name}`: {} {why}", shown(cell)))
            })?;
        }
        Ok(())
    }

    #[inline]
    fn speed_kmh(&self, cells: &Cells) -> Result<f64, Refusal> {
        Ok(match number::parse(cells[Field::Speed as usize]) {
            Some(speed)
                if speed < 0.0 || self.clean && speed * self.speed_unit_kmh > MAX_REPORTED_SPEED_KMH =>
            {
                f64::NAN
            }
            Some(speed) => speed * self.speed_unit_kmh,
            None if number::is_missing(cell(cells, Field::Speed)) => f64::NAN,
            None => return Err(self.refuse(Fault::BadNumber, cells, Field::Speed, &"is not a number")),
        })
    }

    /// A record's time, the same capped by its receive time, and whether it was corrected.
    #[inline(always)]
    pub(crate) fn times(&mut self, cells: &AllCells) -> Result<(Timestamp, Timestamp, bool), Refusal> {
        if let Some(arrival) = self.arrival {
            return Ok((arrival, arrival, false));
        }
        let (cells, _) = split(cells);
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
