//! Decodes the messages of a log. Each is one record, or several on lines of their own.

use ebbway_crds::Format;

use crate::{
    Batch, Fault, HeaderError, Rejection, Row, Schema, Timestamp, csv::Dialect, fields::AllCells, header,
    jsonl::JsonReader, rejection::Refusal,
};

pub struct Message<'a> {
    pub bytes: &'a [u8],
    /// The input and the offset in it, which stands in for a line.
    pub origin: (u16, u64),
    /// When it reached the log. It caps the stream's clock, and dates a record that has no time.
    pub arrived: Timestamp,
}

/// Without the blanks before it too. A tab stays, as an empty cell may follow it.
pub fn without_line_end(record: &[u8]) -> &[u8] {
    &record[..record
        .iter()
        .rposition(|&byte| byte == b'\t' || !byte.is_ascii_whitespace())
        .map_or(0, |last| last + 1)]
}

pub struct MessageDecoder {
    schema: Schema,
    syntax: Syntax,
}

enum Syntax {
    /// One for each separator.
    Csv(Vec<Dialect>),
    Json(JsonReader),
}

impl MessageDecoder {
    /// A CSV needs its `columns` in the spec, as a log has no header.
    pub fn new(schema: Schema) -> Result<Self, HeaderError> {
        let syntax = match (schema.format, &schema.columns) {
            (Format::Csv, Some(columns)) => Syntax::Csv(header::dialects(&schema, columns)?),
            _ => Syntax::Json(JsonReader::new(schema.names.clone())),
        };
        Ok(Self { schema, syntax })
    }

    /// For CSV, a header with each separator.
    pub fn headers(&self) -> Vec<String> {
        if let Syntax::Csv(dialects) = &self.syntax {
            dialects.iter().map(Dialect::header_line).collect()
        } else {
            Vec::new()
        }
    }

    /// The number of the header that fits a record.
    #[inline]
    pub fn header_of(&self, record: &[u8]) -> usize {
        match &self.syntax {
            Syntax::Csv(dialects) => dialects.iter().position(|dialect| dialect.fits(record)).unwrap_or(0),
            Syntax::Json(_) => 0,
        }
    }

    /// `inputs` has the names of the inputs. An empty message, such as a tombstone, holds no record.
    pub fn decode<'a>(&mut self, messages: impl Iterator<Item = Message<'a>>, inputs: &[String]) -> Batch {
        let mut batch = Batch::recycled();
        let mut keys = std::mem::take(&mut batch.keys).into_bytes();
        for Message { bytes, origin: (input, line), arrived } in messages {
            let bytes = without_line_end(bytes);
            let dialect = self.header_of(bytes);
            self.schema.arrival = self.schema.arrival.and(Some(arrived));
            self.schema.separator = header::SEPARATORS[dialect];
            let mut add = |cells: Result<&AllCells, Refusal>, text: &[u8]| match cells
                .and_then(|cells| self.schema.row(cells, &mut keys, &mut batch.values))
            {
                Ok(row) => {
                    let start = batch.text.len() as u32;
                    batch.text.extend_from_slice(text);
                    let (clock_claim, text) = (row.clock_claim.min(arrived), start..batch.text.len() as u32);
                    batch.rows.push(Row { input, line, clock_claim, text, ..row });
                }
                Err(_) if text.trim_ascii().is_empty() => {}
                Err(refusal) => {
                    let rejection =
                        Rejection::new(&inputs[usize::from(input)], line, refusal.0, refusal.1, text);
                    if self.schema.inlines_rejected {
                        batch.push_rejected(
                            input,
                            if arrived < Timestamp::MAX { arrived } else { Timestamp::MIN },
                            &rejection,
                        );
                    } else {
                        batch.rejected.push(rejection);
                    }
                }
            };
            match &mut self.syntax {
                Syntax::Csv(dialects) => {
                    dialects[dialect].scan(bytes, |cells, span, _| add(cells, &bytes[span]))
                }
                Syntax::Json(reader) => {
                    // One object may be spread over lines, so the whole is tried first.
                    let is_several = reader.read(bytes, |cells| match cells {
                        Err(refusal)
                            if refusal.0 == Fault::Malformed
                                && memchr::memmem::find(bytes, b"\n{").is_some() =>
                        {
                            true
                        }
                        cells => {
                            add(cells, bytes);
                            false
                        }
                    });
                    if is_several {
                        reader.scan(bytes, |cells, span, _| add(cells, &bytes[span]));
                    }
                }
            }
        }
        batch.keys = String::from_utf8(keys).expect("each key was checked to be UTF-8");
        batch
    }
}
