//! Cuts an input into pieces of whole records, which can be decoded apart.

use std::io::{self, Read};

use ebbway_records::{Batch, HeaderError, Layout, MAX_LINE_BYTES, Schema};
use memchr::{memchr, memchr_iter};

/// Large enough to make handing over cheap, small enough to stay in a core's cache.
const PIECE_BYTES: usize = 160 << 10;

pub(crate) struct Piece {
    /// Has text, and no rows yet.
    pub batch: Batch,
    pub first_line: u64,
    /// The text is only the start of one line.
    pub is_too_long: bool,
}

pub(crate) struct Pieces {
    reader: Box<dyn Read + Send>,
    /// A file is read until the buffer is full. From a pipe, what has come is passed on at once.
    is_file: bool,
    /// Holds the text that has not been handed over.
    buffer: Batch,
    at_end: bool,
    /// A failure waits until the records before it have been handed over.
    failure: Option<io::Error>,
    next_line: u64,
    is_skipping_a_line: bool,
}

impl Pieces {
    pub fn new(reader: Box<dyn Read + Send>, is_file: bool) -> Self {
        Self {
            reader,
            is_file,
            buffer: Batch::recycled(),
            at_end: false,
            failure: None,
            next_line: 1,
            is_skipping_a_line: false,
        }
    }

    /// The names of the columns, as far as the start of the input shows them. It consumes nothing.
    pub fn columns(&mut self, schema: &Schema) -> io::Result<Result<Vec<String>, HeaderError>> {
        let layout = match self.detect(schema)? {
            Ok((layout, _)) => layout,
            Err(error) => return Ok(Err(error)),
        };
        loop {
            let whole =
                if self.at_end { self.buffer.text.len() } else { layout.complete_len(&self.buffer.text) };
            let columns = layout.columns(&self.buffer.text[..whole]);
            if !columns.is_empty() || self.is_head_complete() {
                return Ok(Ok(columns));
            }
            self.fill()?;
        }
    }

    /// Reads past the header.
    pub fn layout(&mut self, schema: &Schema) -> io::Result<Result<Layout, HeaderError>> {
        Ok(self.detect(schema)?.map(|(layout, start)| {
            self.take(start);
            layout
        }))
    }

    pub fn detect(&mut self, schema: &Schema) -> io::Result<Result<(Layout, usize), HeaderError>> {
        loop {
            match Layout::detect(schema, &self.buffer.text, self.is_head_complete()).transpose() {
                Some(found) => return Ok(found),
                None => self.fill()?,
            }
        }
    }

    fn is_head_complete(&self) -> bool {
        self.at_end || self.buffer.text.len() >= MAX_LINE_BYTES
    }

    pub fn next(&mut self, layout: &Layout) -> io::Result<Option<Piece>> {
        loop {
            if self.is_skipping_a_line {
                let end = memchr(b'\n', &self.buffer.text);
                self.take(end.map_or(self.buffer.text.len(), |end| end + 1));
                self.is_skipping_a_line = end.is_none();
            }
            match if self.at_end { self.buffer.text.len() } else { layout.complete_len(&self.buffer.text) } {
                0 if self.at_end => return Ok(None),
                0 if self.buffer.text.len() >= MAX_LINE_BYTES => {
                    self.is_skipping_a_line = true;
                    let line = memchr(b'\n', &self.buffer.text).unwrap_or(self.buffer.text.len());
                    return Ok(Some(Piece { is_too_long: true, ..self.take(line) }));
                }
                0 => self.fill()?,
                len => return Ok(Some(self.take(len))),
            }
        }
    }

    fn take(&mut self, len: usize) -> Piece {
        let rest = Batch::of_text(&self.buffer.text[len..]);
        let mut batch = std::mem::replace(&mut self.buffer, rest);
        batch.text.truncate(len);
        let first_line = self.next_line;
        self.next_line += memchr_iter(b'\n', &batch.text).count() as u64;
        Piece { batch, first_line, is_too_long: false }
    }

    fn fill(&mut self) -> io::Result<()> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let kept = self.buffer.text.len();
        let size = if kept < PIECE_BYTES / 2 { PIECE_BYTES } else { MAX_LINE_BYTES };
        self.buffer.text.resize(size, 0);
        let mut filled = kept;
        while filled < size && (self.is_file || filled == kept) && !self.at_end && self.failure.is_none() {
            match self.reader.read(&mut self.buffer.text[filled..]) {
                Ok(0) => self.at_end = true,
                Ok(bytes) => filled += bytes,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.failure = Some(error),
            }
        }
        self.buffer.text.truncate(filled);
        end_lines_with_newline(&mut self.buffer.text[kept.saturating_sub(1)..]);
        Ok(())
    }
}

/// Old Macs end lines with a carriage return alone. One at the very end waits for what follows.
fn end_lines_with_newline(text: &mut [u8]) {
    let alone: Vec<usize> =
        memchr_iter(b'\r', text).filter(|&at| text.get(at + 1).is_some_and(|&next| next != b'\n')).collect();
    for at in alone {
        text[at] = b'\n';
    }
}
