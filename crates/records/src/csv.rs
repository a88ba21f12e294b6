//! Splits CSV text into records and cells.
//!
//! Lines without quotes, which are nearly all, are split with vector comparisons. A quote that is
//! never closed as it should be is plain text, so it costs one record at most and not the rest of the file.

use std::{borrow::Cow, ops::Range};

use memchr::{memchr, memchr_iter, memchr2, memrchr};
use wide::u8x16;

use crate::{
    Fault,
    fields::{Cells, FIELDS},
    header::same_name,
    rejection::{Refusal, refuse},
};

const MAX_QUOTED_BYTES: usize = 64 << 10;

/// What one file's first lines revealed.
#[derive(Clone, Debug)]
pub(crate) struct Dialect {
    pub separator: u8,
    /// The names of all columns.
    pub header: Vec<String>,
    /// The column of each field.
    pub columns: [Option<usize>; FIELDS],
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Plain,
    Quoted,
    Broken,
}

pub(crate) struct Cell {
    span: Range<usize>,
    quoting: Quoting,
}

impl Cell {
    pub fn text<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let raw = &text[self.span.clone()];
        if self.quoting == Quoting::Quoted && raw.contains(&b'"') {
            // Quotes come in pairs here, so every second piece between them is empty.
            raw.split(|&byte| byte == b'"').step_by(2).collect::<Vec<_>>().join(&b'"').into()
        } else {
            raw.into()
        }
    }
}

/// Splits the record at `start` and returns the position of its line end. `None` if more text could
/// change the answer; with `is_final` there is no more.
pub(crate) fn split_record(
    text: &[u8],
    start: usize,
    separator: u8,
    is_final: bool,
    cells: &mut Vec<Cell>,
) -> Option<usize> {
    cells.clear();
    let skip_blanks = |from: usize| {
        from + text[from..].iter().take_while(|&&byte| byte != separator && b" \t\r".contains(&byte)).count()
    };
    let mut at = start;
    loop {
        let first = skip_blanks(at);
        let mut quoted = None;
        if text.get(first) == Some(&b'"') {
            let limit = text.len().min(first + MAX_QUOTED_BYTES);
            let mut close = first + 1;
            while let Some(found) = memchr(b'"', &text[close.min(limit)..limit]).map(|offset| close + offset)
            {
                if text.get(found + 1) != Some(&b'"') {
                    quoted = Some(first + 1..found);
                    break;
                }
                close = found + 2;
            }
            let after = quoted.as_ref().map_or(limit, |span| skip_blanks(span.end + 1));
            if after == text.len() && !is_final {
                return None;
            }
            quoted =
                quoted.filter(|_| text.get(after).is_none_or(|&byte| byte == separator || byte == b'\n'));
        }
        let rest = quoted.as_ref().map_or(at, |span| span.end);
        let end = memchr2(separator, b'\n', &text[rest..])
            .map(|offset| rest + offset)
            .or(is_final.then_some(text.len()))?;
        cells.push(match quoted {
            Some(span) => Cell { span, quoting: Quoting::Quoted },
            None => Cell {
                span: at..end,
                quoting: if text.get(first) == Some(&b'"') { Quoting::Broken } else { Quoting::Plain },
            },
        });
        if text.get(end) != Some(&separator) {
            return Some(end);
        }
        at = end + 1;
    }
}

/// The positions of separators, line ends and quotes, found 64 bytes at a time.
struct Marks<'a> {
    text: &'a [u8],
    separator: u8,
    block: usize,
    bits: u64,
}

impl<'a> Marks<'a> {
    #[inline]
    fn from(text: &'a [u8], start: usize, separator: u8) -> Self {
        let rest = text.get(start..).unwrap_or_default();
        let mut padded = [0; 64];
        let block = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let bits = block.as_chunks::<16>().0.iter().rev().fold(0, |bits, &lane| {
            let [a, b, c] =
                [separator, b'\n', b'"'].map(|mark| u8x16::from_array(lane).simd_eq(u8x16::splat(mark)));
            bits << 16 | u64::from((a | b | c).to_bitmask())
        });
        Self { text, separator, block: start, bits }
    }

    /// The next mark, or the end of the text.
    #[inline]
    fn next(&mut self) -> usize {
        while self.bits == 0 {
            if self.block + 64 >= self.text.len() {
                return self.text.len();
            }
            *self = Self::from(self.text, self.block + 64, self.separator);
        }
        let position = self.block + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        position
    }
}

impl Dialect {
    /// The length of the whole records at the start of `text`.
    pub fn complete_len(&self, text: &[u8]) -> usize {
        let line_start =
            |from: usize, to: usize| memrchr(b'\n', &text[from..to]).map_or(from, |offset| from + offset + 1);
        let (mut done, mut cells) = (0, Vec::new());
        while let Some(quote) = memchr(b'"', &text[done..]) {
            done = line_start(done, done + quote);
            match split_record(text, done, self.separator, false, &mut cells) {
                Some(end) => done = end + 1,
                None => return done,
            }
        }
        line_start(done, text.len())
    }

    /// Calls `record` with each record's cells, its span and the number of lines before it.
    #[inline]
    pub fn scan(&self, text: &[u8], mut record: impl FnMut(Result<&Cells, Refusal>, Range<usize>, u64)) {
        let mut marks = Marks::from(text, 0, self.separator);
        let (mut starts, mut cells) = (vec![0; self.header.len() + 1], Vec::new());
        let (mut start, mut line) = (0, 0);
        while start < text.len() {
            starts[0] = start;
            let mut count = 0;
            let mut end = loop {
                let mark = marks.next();
                count += 1;
                if let Some(next_start) = starts.get_mut(count) {
                    *next_start = mark + 1;
                }
                if text.get(mark) != Some(&self.separator) {
                    break mark;
                }
            };
            if count == self.header.len() && text.get(end) != Some(&b'"') {
                let cell = |column: usize| &text[starts[column]..starts[column + 1] - 1];
                record(Ok(&self.columns.map(|column| column.map_or(&[][..], cell))), start..end, line);
            } else {
                end = split_record(text, start, self.separator, true, &mut cells).unwrap_or(text.len());
                match self.pick(text, &cells) {
                    Ok(picked) => record(Ok(&picked.each_ref().map(|cell| &**cell)), start..end, line),
                    Err(refusal) => record(Err(refusal), start..end, line),
                }
                line += memchr_iter(b'\n', &text[start..end]).count() as u64;
                marks = Marks::from(text, end + 1, self.separator);
            }
            (start, line) = (end + 1, line + 1);
        }
    }

    /// Empty cells past the last column are fine, and so is a lack of columns that no field needs.
    fn pick<'a>(&self, text: &'a [u8], cells: &[Cell]) -> Result<[Cow<'a, [u8]>; FIELDS], Refusal> {
        let surplus =
            cells.iter().skip(self.header.len()).any(|cell| !cell.text(text).trim_ascii().is_empty());
        if surplus || self.columns.iter().flatten().any(|&column| column >= cells.len()) {
            let (found, expected) = (cells.len(), self.header.len());
            return Err(refuse(
                Fault::Malformed,
                format_args!("the row has {found} cells, where {expected} are expected"),
            ));
        }
        if let Some(&column) =
            self.columns.iter().flatten().find(|&&column| cells[column].quoting == Quoting::Broken)
        {
            return Err(refuse(
                Fault::Malformed,
                format_args!("the quotes of `{}` are not closed", self.header[column]),
            ));
        }
        Ok(self
            .columns
            .map(|column| column.map_or(Cow::Borrowed(&[][..]), |column| cells[column].text(text))))
    }

    /// Whether a line holds no record: it is empty, or repeats the header as in files joined together.
    pub fn is_filler(&self, line: &[u8]) -> bool {
        let mut cells = Vec::new();
        split_record(line, 0, self.separator, true, &mut cells);
        let is_name = |&column: &usize| {
            cells.get(column).is_some_and(|cell| {
                same_name(&String::from_utf8_lossy(&cell.text(line)), &self.header[column])
            })
        };
        line.iter().all(|byte| b" \t\r,;|\"\0\x1a".contains(byte))
            || self.columns.iter().flatten().all(is_name)
    }
}
