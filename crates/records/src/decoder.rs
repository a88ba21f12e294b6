use std::{
    ops::{ControlFlow, Range},
    sync::Arc,
};

use ebbway_crds::{DateOrder, Format};

use crate::{
    Batch, Fault, HeaderError, Rejection, Row, Schema, Timestamp,
    csv::Dialect,
    fields::AllCells,
    header,
    jsonl::{self, JsonReader},
    rejection::Refusal,
};

/// A longer record is rejected.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// How one input's text divides into records and cells.
#[derive(Clone, Debug)]
pub struct Layout(Syntax);

#[derive(Clone, Debug)]
enum Syntax {
    Csv(Dialect),
    Jsonl(JsonReader),
}

impl Layout {
    /// Finds the layout from an input's first bytes, and the position at which its records start.
    /// `None` if more text is needed to tell; with `is_final` there is no more.
    pub fn detect(
        schema: &Schema,
        head: &[u8],
        is_final: bool,
    ) -> Result<Option<(Self, usize)>, HeaderError> {
        Ok(match schema.format {
            Format::Csv => header::detect(schema, head, is_final)?
                .map(|(dialect, start)| (Self(Syntax::Csv(dialect)), start)),
            _ => Some((Self(Syntax::Jsonl(JsonReader::new(schema.names.clone()))), 0)),
        })
    }

    /// The names of the columns: those of the header, or the fields of the JSON objects in `records`.
    pub fn columns(&self, records: &[u8]) -> Vec<String> {
        match &self.0 {
            Syntax::Csv(dialect) => dialect.header.clone(),
            Syntax::Jsonl(_) => jsonl::fields_in(records),
        }
    }

    /// For CSV, a header for its records.
    pub fn header(&self) -> Option<String> {
        if let Syntax::Csv(dialect) = &self.0 { Some(dialect.header_line()) } else { None }
    }

    /// The length of the whole records at the start of `text`.
    pub fn complete_len(&self, text: &[u8]) -> usize {
        match &self.0 {
            Syntax::Csv(dialect) => dialect.complete_len(text),
            Syntax::Jsonl(_) => memchr::memrchr(b'\n', text).map_or(0, |end| end + 1),
        }
    }

    #[inline]
    fn scan(&mut self, text: &[u8], record: impl FnMut(Result<&AllCells, Refusal>, Range<usize>, u64)) {
        match &mut self.0 {
            Syntax::Csv(dialect) => dialect.scan(text, record),
            Syntax::Jsonl(reader) => reader.scan(text, record),
        }
    }

    fn is_filler(&self, line: &[u8]) -> bool {
        match &self.0 {
            Syntax::Csv(dialect) => dialect.is_filler(line),
            Syntax::Jsonl(_) => matches!(line.trim_ascii(), b"" | b"[" | b"]"),
        }
    }
}

/// Decodes the text of one input.
#[derive(Clone, Debug)]
pub struct Decoder {
    schema: Schema,
    layout: Layout,
    input: u16,
    input_name: Arc<str>,
}

impl Decoder {
    pub fn new(mut schema: Schema, layout: Layout, input: u16, input_name: Arc<str>) -> Self {
        if let Syntax::Csv(dialect) = &layout.0 {
            schema.separator = dialect.separator;
        }
        Self { schema, layout, input, input_name }
    }

    /// Decodes the text of a batch that has no rows yet: whole records, from line `first_line` on.
    pub fn decode(&mut self, mut batch: Batch, first_line: u64) -> Batch {
        let mut keys = std::mem::take(&mut batch.keys).into_bytes();
        let (Batch { rows, rejected, text, values, .. }, mut refused) = (&mut batch, Vec::new());
        self.layout.scan(text, |cells, span, line| {
            let line = first_line + line;
            match cells.and_then(|cells| self.schema.row(cells, &mut keys, values)) {
                Ok(row) => rows.push(Row {
                    input: self.input,
                    line,
                    text: span.start as u32..span.end as u32,
                    ..row
                }),
                Err(refusal) => refused.push((line, refusal, &text[span])),
            }
        });
        let records = refused.into_iter().filter(|(_, _, text)| !self.layout.is_filler(text));
        rejected.extend(
            records.map(|(line, refusal, text)| {
                Rejection::new(&self.input_name, line, refusal.0, refusal.1, text)
            }),
        );
        batch.keys = String::from_utf8(keys).expect("each key was checked to be UTF-8");
        batch
    }

    /// Fails if the rows after some line of a decoded batch would be read from the wrong columns.
    pub fn check_for_another_header(&self, batch: &Batch) -> Result<(), HeaderError> {
        let Syntax::Csv(dialect) = &self.layout.0 else { return Ok(()) };
        let mut suspects =
            batch.rejected.iter().filter(|bad| matches!(bad.fault, Fault::BadTime | Fault::Malformed));
        suspects
            .find(|bad| dialect.is_header(bad.text.as_bytes()))
            .map_or(Ok(()), |bad| Err(HeaderError::Changed(bad.line)))
    }

    /// The batch of a line that is longer than [`MAX_LINE_BYTES`], given its start.
    pub fn reject_long_line(&self, start: &[u8], line: u64) -> Batch {
        let reason =
            format!("the line is longer than {} MiB, and only its start is kept", MAX_LINE_BYTES >> 20);
        let rejection =
            Rejection::new(&self.input_name, line, Fault::Malformed, reason, &start[..start.len().min(4096)]);
        Batch::of_rejected(vec![Rejection { is_altered: true, ..rejection }])
    }

    /// Looks for a date such as 31/01/2024, which shows how to read 01/02/2024. It breaks with what it
    /// found, or with nothing as soon as it is clear that the input needs no such help.
    pub fn find_date_order(&mut self, text: &[u8]) -> ControlFlow<Option<DateOrder>> {
        let mut verdict = ControlFlow::Continue(());
        self.layout.scan(text, |cells, _, _| {
            if let (Ok(cells), ControlFlow::Continue(())) = (cells, verdict) {
                verdict = self.schema.date_order_of(cells);
            }
        });
        verdict
    }

    /// Calls `visit` with the time of every record that `decode` could accept.
    pub fn times(&mut self, text: &[u8], mut visit: impl FnMut(Timestamp)) {
        self.layout.scan(text, |cells, _, _| {
            if let Ok((time, ..)) = cells.and_then(|cells| self.schema.times(cells)) {
                visit(time);
            }
        });
    }
}
