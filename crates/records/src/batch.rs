use std::{ops::Range, sync::Mutex};

use ebbway_geo::Point;
use serde::{Deserialize, Serialize};

use crate::{Fault, KeyHash, Rejection, Signals, Timestamp, Value};

/// Where a vehicle was, in WGS-84.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub time: Timestamp,
    pub point: Point,
    pub speed_kmh: Option<f64>,
    /// The device's date was 1,024 weeks behind, and `time` is the corrected one.
    pub time_corrected: bool,
}

/// A decoded record. Its key, text and values are in its batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub time: Timestamp,
    /// The furthest that this record may move the stream's clock: its time, capped by its receive time.
    pub clock_claim: Timestamp,
    pub hash: KeyHash,
    /// The number of the input that it came from.
    pub input: u16,
    pub time_corrected: bool,
    /// It stands for a record that could not be decoded, and its one value is the reason.
    pub fault: Option<Fault>,
    pub signals: Signals,
    pub line: u64,
    pub(crate) point: Point,
    /// NaN if unknown, which keeps a row smaller than an `Option` would.
    pub(crate) speed_kmh: f64,
    pub(crate) key: Range<u32>,
    pub(crate) text: Range<u32>,
    pub(crate) values: Range<u32>,
}

impl Row {
    #[inline]
    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    #[inline]
    pub fn fix(&self) -> Fix {
        let speed_kmh = (!self.speed_kmh.is_nan()).then_some(self.speed_kmh);
        Fix { time: self.time, point: self.point, speed_kmh, time_corrected: self.time_corrected }
    }
}

/// Records in the order in which they are to be processed, and those that could not be decoded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub rows: Vec<Row>,
    pub rejected: Vec<Rejection>,
    pub(crate) keys: String,
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
    pub(crate) values: Vec<Value>,
}

/// The buffers of dropped batches. Given back to the allocator, they would be unmapped and faulted in
/// again, which costs a tenth of a run's time.
static SPARES: Mutex<Vec<Buffers>> = Mutex::new(Vec::new());
type Buffers = (Vec<Row>, String, Vec<u8>, Vec<Value>);
const MAX_SPARES: usize = 4;

impl Drop for Batch {
    fn drop(&mut self) {
        if self.text.capacity() > 0
            && let Ok(mut spares) = SPARES.lock()
            && spares.len() < MAX_SPARES
        {
            spares.push((
                std::mem::take(&mut self.rows),
                std::mem::take(&mut self.keys),
                std::mem::take(&mut self.text),
                std::mem::take(&mut self.values),
            ));
        }
    }
}

impl Batch {
    /// An empty batch, with the buffers of an earlier one if there are any.
    pub fn recycled() -> Self {
        let (mut rows, mut keys, mut text, mut values) =
            SPARES.lock().ok().and_then(|mut spares| spares.pop()).unwrap_or_default();
        rows.clear();
        keys.clear();
        text.clear();
        values.clear();
        Self { rows, rejected: Vec::new(), keys, text, values }
    }

    /// A batch with no rows yet, for a [`Decoder`](crate::Decoder).
    pub fn of_text(text: &[u8]) -> Self {
        let mut batch = Self::recycled();
        batch.text.extend_from_slice(text);
        batch
    }

    pub fn of_rejected(rejected: Vec<Rejection>) -> Self {
        Self { rows: Vec::new(), rejected, keys: String::new(), text: Vec::new(), values: Vec::new() }
    }

    #[inline]
    pub fn key(&self, row: &Row) -> &str {
        &self.keys[row.key.start as usize..row.key.end as usize]
    }

    /// The record as it was written.
    #[inline]
    pub fn text(&self, row: &Row) -> &[u8] {
        &self.text[row.text.start as usize..row.text.end as usize]
    }

    /// The values of the columns that the schema [wants](crate::Schema::want).
    #[inline]
    pub fn values(&self, row: &Row) -> &[Value] {
        &self.values[row.values.start as usize..row.values.end as usize]
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.rows[..]) + self.keys.len() + self.text.len() + size_of_val(&self.values[..])
    }

    pub fn allocated_bytes(&self) -> usize {
        let values = self.values.capacity() * size_of::<Value>();
        self.rows.capacity() * size_of::<Row>() + self.keys.capacity() + self.text.capacity() + values
    }

    /// Appends a copy of a row of `other`.
    #[inline]
    pub fn push_from(&mut self, other: &Self, row: &Row) {
        let (key, text, values) = (self.keys.len() as u32, self.text.len() as u32, self.values.len() as u32);
        self.keys.push_str(other.key(row));
        self.text.extend_from_slice(other.text(row));
        self.values.extend_from_slice(other.values(row));
        self.rows.push(Row {
            key: key..self.keys.len() as u32,
            text: text..self.text.len() as u32,
            values: values..self.values.len() as u32,
            ..row.clone()
        });
    }

    /// Appends a row that stands for a rejected record, so that a query meets it in its place in the stream.
    pub(crate) fn push_rejected(&mut self, input: u16, time: Timestamp, rejection: &Rejection) {
        let (text, values) = (self.text.len() as u32, self.values.len() as u32);
        self.text.extend_from_slice(rejection.text.as_bytes());
        self.values.push(rejection.reason.as_str().into());
        self.rows.push(Row {
            time,
            clock_claim: Timestamp::MIN,
            hash: KeyHash::of(b""),
            input,
            time_corrected: false,
            fault: Some(rejection.fault),
            signals: Signals::default(),
            line: rejection.line,
            point: Point::new(0.0, 0.0),
            speed_kmh: f64::NAN,
            key: 0..0,
            text: text..self.text.len() as u32,
            values: values..values + 1,
        });
    }

    /// Turns the rejected records of one file into rows, each with the time of the row before it, which
    /// keeps it there through a sort. `latest` is that of the batch before.
    pub fn inline_rejected(&mut self, input: u16, latest: &mut Option<Timestamp>) {
        let first = self.rows.first().map_or(Timestamp::MIN, |row| row.time);
        std::mem::take(&mut self.rejected)
            .iter()
            .for_each(|rejection| self.push_rejected(input, first, rejection));
        self.rows.sort_by_key(|row| row.line);
        for row in &mut self.rows {
            match row.fault {
                Some(_) => row.time = latest.unwrap_or(row.time),
                None => *latest = Some(row.time),
            }
        }
    }
}
