//! Splits CSV text into records and cells.
//!
//! Lines without quotes, or with only quotes that they could do without, are split with vector comparisons. A quote that is
//! never closed as it should be is plain text, so it costs one record at most and not the rest of the file.

use std::{borrow::Cow, ops::Range};

use memchr::{memchr, memchr_iter, memchr2, memrchr};
use smallvec::SmallVec;
use wide::u8x16;

use crate::{
    Fault,
    fields::AllCells,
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
    /// The column of each name of the schema.
    pub columns: Vec<Option<usize>>,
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
    (separator, width): (u8, Option<usize>),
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
            // Without its closing quote, the last line may not be whole yet.
            let inside = quoted
                .clone()
                .unwrap_or_else(|| first..first + memrchr(b'\n', &text[first..limit]).unwrap_or(0));
            let is_stray = width.is_some_and(|width| holds_a_record(&text[inside], separator, width));
            if after == text.len() && !is_final && !is_stray {
                return None;
            }
            quoted.take_if(|_| is_stray);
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

/// Whether some line after the first looks like a record, which shows that the quote before it is astray.
fn holds_a_record(quoted: &[u8], separator: u8, width: usize) -> bool {
    let is_record = |line: &[u8]| {
        memchr_iter(separator, line).count() + 1 == width
            && line.iter().filter(|byte| byte.is_ascii_digit()).count() >= 10
    };
    memchr(b'\n', quoted).is_some_and(|end| quoted[end + 1..].split(|&byte| byte == b'\n').any(is_record))
}

/// Bit masks of the next 64 bytes: of separators, and of line ends and `stop`. The text ends in line ends.
#[inline(always)]
fn marks(rest: &[u8], separator: u8, stop: u8) -> (u64, u64) {
    let mut padded;
    let block = match rest.first_chunk::<64>() {
        Some(block) => block,
        None => {
            padded = [b'\n'; 64];
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        }
    };
    block.as_chunks::<16>().0.iter().rev().fold((0, 0), |(separators, stops), &lane| {
        let equal = |mark| u8x16::from_array(lane).simd_eq(u8x16::splat(mark));
        let bits = |lanes: u8x16| u64::from(lanes.to_bitmask());
        (separators << 16 | bits(equal(separator)), stops << 16 | bits(equal(b'\n') | equal(stop)))
    })
}

/// Notes where each cell of the line at the front of `text` ends. Returns the line's length if it has
/// no `stop` in it, and as many cells as `ends`.
#[inline(always)]
fn split_plain(text: &[u8], separator: u8, stop: u8, ends: &mut [usize]) -> Option<usize> {
    let (mut ends, mut block) = (ends.iter_mut(), 0);
    loop {
        let (mut separators, stops) = marks(&text[block..], separator, stop);
        separators &= stops ^ stops.wrapping_sub(1);
        while separators != 0 {
            *ends.next()? = block + separators.trailing_zeros() as usize;
            separators &= separators - 1;
        }
        if stops != 0 {
            let end = block + stops.trailing_zeros() as usize;
            *ends.next()? = end;
            return (ends.next().is_none() && text.get(end) != Some(&b'"')).then_some(end);
        }
        block += 64;
    }
}

#[inline(always)]
fn unquoted(cell: &[u8]) -> Option<&[u8]> {
    match cell {
        [b'"', inside @ .., b'"'] | [b'"', inside @ .., b'"', b'\r'] => Some(inside),
        _ => None,
    }
}

/// As `split_plain`, for a line whose only quotes are at the two ends of cells.
#[inline]
fn split_quoted(text: &[u8], separator: u8, ends: &mut [usize]) -> Option<usize> {
    let len = split_plain(text, separator, b'\n', ends).filter(|&len| len <= MAX_QUOTED_BYTES)?;
    let mut start = 0;
    let quoted = ends.iter().filter_map(|&end| unquoted(&text[std::mem::replace(&mut start, end + 1)..end]));
    (2 * quoted.count() == memchr_iter(b'"', &text[..len]).count()).then_some(len)
}

impl Dialect {
    pub fn header_line(&self) -> String {
        let names =
            Vec::from_iter(self.header.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))));
        names.join(&char::from(self.separator).to_string())
    }

    fn shape(&self) -> (u8, Option<usize>) {
        (self.separator, Some(self.header.len()))
    }

    /// Whether a line names all the fields. One that is not filler has them in other columns.
    pub fn is_header(&self, line: &[u8]) -> bool {
        let cells = || line.split(|&byte| byte == self.separator).map(String::from_utf8_lossy);
        self.columns
            .iter()
            .flatten()
            .all(|&column| cells().any(|cell| same_name(&cell, &self.header[column])))
    }

    /// The length of the whole records at the start of `text`.
    pub fn complete_len(&self, text: &[u8]) -> usize {
        let line_start =
            |from: usize, to: usize| memrchr(b'\n', &text[from..to]).map_or(from, |offset| from + offset + 1);
        let (mut done, mut cells, mut ends) = (0, Vec::new(), vec![0; self.header.len()]);
        while let Some(quote) = memchr(b'"', &text[done..]) {
            done = line_start(done, done + quote);
            let end = split_quoted(&text[done..], self.separator, &mut ends).map(|len| done + len);
            match end
                .filter(|&end| end < text.len())
                .or_else(|| split_record(text, done, self.shape(), false, &mut cells))
            {
                Some(end) => done = end + 1,
                None => return done,
            }
        }
        line_start(done, text.len())
    }

    /// Calls `record` with each record's cells, its span and the number of lines before it.
    #[inline]
    pub fn scan(&self, text: &[u8], mut record: impl FnMut(Result<&AllCells, Refusal>, Range<usize>, u64)) {
        // The first entry stands for the end of a cell before the first.
        let (mut ends, mut cells) = (vec![usize::MAX; self.header.len() + 1], Vec::new());
        let wanted: SmallVec<_, 16> =
            self.columns.iter().enumerate().filter_map(|(field, &column)| Some((field, column?))).collect();
        let mut plain: SmallVec<&[u8], 16> =
            SmallVec::from_iter(std::iter::repeat_n(&[][..], self.columns.len()));
        let (wanted, plain, mut start, mut line) = (&wanted[..], &mut plain[..], 0, 0);
        while start < text.len() {
            let (rest, mut has_quotes) = (&text[start..], false);
            if let Some(len) = split_plain(rest, self.separator, b'"', &mut ends[1..]).or_else(|| {
                has_quotes = true;
                split_quoted(rest, self.separator, &mut ends[1..])
            }) {
                for &(field, column) in wanted {
                    plain[field] = &rest[ends[column].wrapping_add(1)..ends[column + 1]];
                }
                if has_quotes {
                    plain.iter_mut().for_each(|cell| *cell = unquoted(cell).unwrap_or(cell));
                }
                record(Ok(plain), start..start + len, line);
                start += len;
            } else {
                let end = split_record(text, start, self.shape(), true, &mut cells).unwrap_or(text.len());
                match self.pick(text, &cells) {
                    Ok(picked) => record(
                        Ok(&picked.iter().map(|cell| &**cell).collect::<SmallVec<_, 16>>()),
                        start..end,
                        line,
                    ),
                    Err(refusal) => record(Err(refusal), start..end, line),
                }
                line += memchr_iter(b'\n', &text[start..end]).count() as u64;
                start = end;
            }
            (start, line) = (start + 1, line + 1);
        }
    }

    /// Empty cells past the last column are fine, and so is a lack of columns that no field needs.
    fn pick<'a>(&self, text: &'a [u8], cells: &[Cell]) -> Result<SmallVec<Cow<'a, [u8]>, 16>, Refusal> {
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
        let cell =
            |column: &Option<usize>| column.map_or(Cow::Borrowed(&[][..]), |column| cells[column].text(text));
        Ok(self.columns.iter().map(cell).collect())
    }

    /// Whether the first record of `text` has as many cells as there are columns.
    pub fn fits(&self, text: &[u8]) -> bool {
        let mut cells = Vec::with_capacity(self.header.len());
        split_record(text, 0, self.shape(), true, &mut cells);
        cells.len() == self.header.len()
    }

    /// Whether a line holds no record: it is empty, or repeats the header as in files joined together.
    pub fn is_filler(&self, line: &[u8]) -> bool {
        let mut cells = Vec::new();
        split_record(line, 0, self.shape(), true, &mut cells);
        let is_name = |&column: &usize| {
            cells.get(column).is_some_and(|cell| {
                same_name(&String::from_utf8_lossy(&cell.text(line)), &self.header[column])
            })
        };
        line.iter().all(|byte| b" \t\r,;|\"\0\x1a".contains(byte))
            || self.columns.iter().flatten().all(is_name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn vectors_split_a_line_as_the_plain_reader_does(cells in prop::collection::vec("\"a{0,40}\"\r?|a{0,40}|[\"a, \r\n]{0,4}", 3)) {
            let (text, mut ends, mut expected) = (cells.join(",").into_bytes(), [usize::MAX; 4], Vec::new());
            if let Some(len) = split_quoted(&text, b',', &mut ends[1..]) {
                prop_assert_eq!(split_record(&text, 0, (b',', Some(3)), true, &mut expected), Some(len));
                let found = ends.array_windows().map(|&[before, end]| &text[before.wrapping_add(1)..end]);
                prop_assert!(found.map(|cell| unquoted(cell).unwrap_or(cell)).eq(expected.iter().map(|cell| cell.text(&text))));
                prop_assert!(expected.iter().all(|cell| cell.quoting != Quoting::Broken));
            } else {
                prop_assert!(cells.concat().contains(['"', ',', '\n']));
            }
        }
    }
}
