//! The columns of a file. `record` is the text as it came, and a replay needs none that is decoded but `time`.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use ebbway_records::{Batch, Fix, Rejection, Row, Timestamp};
use parquet::{
    basic::{Compression, Encoding, ZstdLevel},
    column::reader::get_typed_column_reader,
    data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type},
    file::{
        properties::{EnabledStatistics, WriterProperties},
        reader::{FileReader, RowGroupReader, SerializedFileReader},
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    schema::parser::parse_message_type,
};
use serde::{Deserialize, Serialize};

use crate::Error;

const SCHEMA: &str = "message record {
    optional int64 time (TIMESTAMP(MICROS, true));
    optional binary key (STRING);
    optional double lat;
    optional double lon;
    optional double speed;
    optional binary record (STRING);
    optional binary header (STRING);
    optional boolean mangled;
}";
const DAY_US: i64 = 86_400_000_000;
const MANY_DAYS: usize = 64;
const FEW_RECORDS: usize = 100;
const FULL_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Record<'a> {
    /// For one that could not be decoded, any time of the day that it is filed under.
    time: Timestamp,
    is_decoded: bool,
    is_mangled: bool,
    key: &'a str,
    fix: Option<Fix>,
    pub text: &'a [u8],
    header: usize,
}

impl<'a> Record<'a> {
    /// `now` stands in for the time of one that has none.
    pub fn of_row(batch: &'a Batch, row: &Row, has_position: bool, now: Timestamp) -> Self {
        let (is_decoded, text) = (row.fault.is_none(), batch.text(row));
        let fix = (has_position && is_decoded && !row.signals.lacks_fix).then(|| row.fix());
        let time = if row.time == Timestamp::MIN { now } else { row.time };
        Self {
            time,
            is_decoded,
            is_mangled: false,
            key: batch.key(row),
            fix,
            text: text.strip_suffix(b"\r").unwrap_or(text),
            header: 0,
        }
    }

    /// With the header that has this number.
    pub fn under(self, header: usize) -> Self {
        Self { header, ..self }
    }

    pub fn of_rejection(rejection: &'a Rejection, now: Timestamp) -> Self {
        Self {
            time: now,
            is_decoded: false,
            is_mangled: rejection.is_altered,
            key: "",
            fix: None,
            text: rejection.text.as_bytes(),
            header: 0,
        }
    }
}

struct Held {
    time: Timestamp,
    is_decoded: bool,
    is_mangled: bool,
    fix: Option<Fix>,
    key: Range<u32>,
    text: Range<u32>,
    header: u32,
}

/// Those of one source that are waiting for their files.
pub struct Records {
    /// None for JSON.
    headers: Vec<ByteArray>,
    held: Vec<Held>,
    text: String,
}

impl Records {
    pub fn new(headers: &[String]) -> Self {
        Self {
            headers: headers.iter().map(|header| header.as_str().into()).collect(),
            held: Vec::new(),
            text: String::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }

    pub fn is_full(&self) -> bool {
        self.text.len() + size_of_val(&self.held[..]) >= FULL_BYTES
    }

    pub fn clear(&mut self) {
        self.held.clear();
        self.text.clear();
    }

    pub fn push(&mut self, Record { time, is_decoded, is_mangled, key, fix, text, header }: Record) {
        let [key, text] = [key, &String::from_utf8_lossy(text)].map(|text| {
            self.text.push_str(text);
            (self.text.len() - text.len()) as u32..self.text.len() as u32
        });
        self.held.push(Held { time, is_decoded, is_mangled, fix, key, text, header: header as u32 });
    }

    /// The contents of a file for each day. Where wrong clocks would make very many, the small ones have no day.
    pub(crate) fn files(&self) -> impl Iterator<Item = (Option<Timestamp>, Result<Vec<u8>, Error>)> {
        let day_of = |held: &Held| Timestamp(held.time.0.div_euclid(DAY_US).saturating_mul(DAY_US));
        let (mut counts, mut files) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        self.held.iter().for_each(|held| *counts.entry(day_of(held)).or_insert(0) += 1);
        for held in &self.held {
            let day =
                Some(day_of(held)).filter(|day| counts.len() <= MANY_DAYS || counts[day] >= FEW_RECORDS);
            files.entry(day).or_default().push(held);
        }
        let text = Bytes::copy_from_slice(self.text.as_bytes());
        files.into_iter().map(move |(day, rows)| (day, self.encode(&rows, &text)))
    }

    fn encode(&self, rows: &[&Held], all: &Bytes) -> Result<Vec<u8>, Error> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_dictionary_enabled(false)
            .set_column_encoding("time".into(), Encoding::DELTA_BINARY_PACKED)
            .set_column_dictionary_enabled("key".into(), true)
            .set_column_dictionary_enabled("header".into(), true)
            .set_column_statistics_enabled("record".into(), EnabledStatistics::None);
        let mut file = SerializedFileWriter::new(
            Vec::new(),
            Arc::new(parse_message_type(SCHEMA)?),
            Arc::new(properties.build()),
        )?;
        let mut group = file.next_row_group()?;
        let text =
            |span: &Range<u32>| Some(ByteArray::from(all.slice(span.start as usize..span.end as usize)));
        write_column::<Int64Type>(&mut group, rows, |row| row.is_decoded.then_some(row.time.0))?;
        write_column::<ByteArrayType>(&mut group, rows, |row| {
            text(&row.key).filter(|_| !row.key.is_empty())
        })?;
        write_column::<DoubleType>(&mut group, rows, |row| Some(row.fix?.point.lat))?;
        write_column::<DoubleType>(&mut group, rows, |row| Some(row.fix?.point.lon))?;
        write_column::<DoubleType>(&mut group, rows, |row| row.fix?.speed_kmh)?;
        write_column::<ByteArrayType>(&mut group, rows, |row| text(&row.text))?;
        write_column::<ByteArrayType>(&mut group, rows, |row| {
            self.headers.get(row.header as usize).cloned()
        })?;
        write_column::<BoolType>(&mut group, rows, |row| Some(row.is_mangled))?;
        group.close()?;
        Ok(file.into_inner()?)
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Vec<u8>>,
    rows: &[&Held],
    value: impl Fn(&Held) -> Option<T::T>,
) -> Result<(), Error> {
    let mut column = group.next_column()?.expect("the schema has each column that is written");
    for rows in rows.chunks(4096) {
        let (mut values, mut levels) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        for value in rows.iter().map(|row| value(row)) {
            levels.push(value.is_some().into());
            values.extend(value);
        }
        column.typed::<T>().write_batch(&values, Some(&levels), None)?;
    }
    Ok(column.close()?)
}

/// A record as a replay takes it.
pub struct Stored<'a> {
    pub time: Option<Timestamp>,
    pub text: &'a [u8],
    /// Empty for JSON.
    pub header: &'a [u8],
}

/// Columns are found by name, so the file may have been rewritten by another tool.
pub fn read(file: Bytes, mut visit: impl FnMut(Stored)) -> Result<(), Error> {
    let file = SerializedFileReader::new(file)?;
    for group in 0..file.num_row_groups() {
        let group = &*file.get_row_group(group)?;
        let (texts, headers) =
            (read_column::<ByteArrayType>(group, "record")?, read_column::<ByteArrayType>(group, "header")?);
        let mut mangled = read_column::<BoolType>(group, "mangled")?.into_iter();
        for ((time, text), header) in
            read_column::<Int64Type>(group, "time")?.into_iter().zip(&texts).zip(&headers)
        {
            let [text, header] = [text, header].map(|cell| cell.as_ref().map_or(&[][..], ByteArray::data));
            let text = if mangled.next().flatten() == Some(true) {
                b"(a record that was too long, or not text)"
            } else {
                text
            };
            visit(Stored { time: time.map(Timestamp), text, header });
        }
    }
    Ok(())
}

fn read_column<T: DataType>(
    group: &dyn RowGroupReader,
    name: &'static str,
) -> Result<Vec<Option<T::T>>, Error> {
    let fits = |column: &parquet::schema::types::ColumnDescPtr| {
        (column.name(), column.physical_type(), column.max_def_level(), column.max_rep_level())
            == (name, T::get_physical_type(), 1, 0)
    };
    let index = group.metadata().schema_descr().columns().iter().position(fits).ok_or(Error::Column(name))?;
    let (mut column, mut levels, mut values) =
        (get_typed_column_reader::<T>(group.get_column_reader(index)?), Vec::new(), Vec::new());
    while column.read_records(4096, Some(&mut levels), None, &mut values)?.0 > 0 {}
    let mut values = values.into_iter();
    Ok(levels.into_iter().map(|level| if level > 0 { values.next() } else { None }).collect())
}
