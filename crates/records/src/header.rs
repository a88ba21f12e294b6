//! Finds a CSV's separator and header, below whatever titles come first.

use ebbway_crds::nearest;

use crate::{
    Schema, canonical_key,
    csv::{Dialect, split_record},
};

pub(crate) const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_TITLE_LINES: usize = 100;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HeaderError {
    #[error("the file is empty")]
    Empty,
    #[error("line {line}: the header has no column `{name}`; {}", advice(.name, .header))]
    Missing { line: usize, name: String, header: Vec<String> },
    #[error("line {line}: the header has two columns named `{name}`")]
    Twice { line: usize, name: String },
    #[error(
        "none of the first lines is a header with the column `{0}`; if the file has no header, list its \
         `columns` in the source, and if it is not UTF-8, set its `encoding`"
    )]
    NotFound(String),
    #[error(
        "line {0} is a header with other columns: pass the files that were joined here as inputs of their own"
    )]
    Changed(u64),
    #[error("`columns` lists {listed} columns, but the first rows have {found}")]
    Width { listed: usize, found: usize },
}

fn advice(name: &str, header: &[String]) -> String {
    match nearest(name, header.iter().map(String::as_str)) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("it has {:?}", &header[..header.len().min(40)]),
    }
}

/// Compares column names as people mean them: `Vehicle ID` is `vehicle_id`.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let plain = |name| canonical_key(name).to_lowercase().replace([' ', '_', '-', '#', '"', '\n', '\r'], "");
    plain(a) == plain(b)
}

/// The columns that match `name` most closely.
fn matching(header: &[String], name: &str) -> Vec<usize> {
    let tests: [fn(&str, &str) -> bool; 3] = [|a, b| a == b, str::eq_ignore_ascii_case, same_name];
    let columns = |test: fn(&str, &str) -> bool| {
        (0..header.len()).filter(|&column| test(&header[column], name)).collect::<Vec<_>>()
    };
    tests.into_iter().map(columns).find(|columns| !columns.is_empty()).unwrap_or_default()
}

/// The one column that `name` stands for.
pub fn find_column(header: &[String], name: &str) -> Option<usize> {
    matching(header, name).first().copied()
}

fn dialect(schema: &Schema, separator: u8, header: Vec<String>, line: usize) -> Result<Dialect, HeaderError> {
    let mut columns = vec![None; schema.names.len()];
    for (name, column) in schema.names.iter().zip(&mut columns) {
        let Some(name) = name.clone() else { continue };
        *column = match matching(&header, &name)[..] {
            [found] => Some(found),
            [] => return Err(HeaderError::Missing { line, name, header }),
            _ => return Err(HeaderError::Twice { line, name }),
        };
    }
    Ok(Dialect { separator, header, columns })
}

pub(crate) fn dialects(schema: &Schema, columns: &[String]) -> Result<Vec<Dialect>, HeaderError> {
    SEPARATORS.into_iter().map(|separator| dialect(schema, separator, columns.into(), 0)).collect()
}

/// Returns the dialect and where the records start, or `None` if more text is needed to tell.
pub(crate) fn detect(
    schema: &Schema,
    text: &[u8],
    is_final: bool,
) -> Result<Option<(Dialect, usize)>, HeaderError> {
    let line_starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', text).map(|end| end + 1));
    let mut best = (0, HeaderError::Empty);
    let (mut cells, mut lines) = (Vec::new(), 0);
    for (line, start) in (1..=MAX_TITLE_LINES).zip(line_starts) {
        lines = line;
        for separator in SEPARATORS {
            let Some(end) = split_record(text, start, (separator, None), is_final, &mut cells) else {
                continue;
            };
            let row: Vec<String> =
                cells.iter().map(|cell| String::from_utf8_lossy(&cell.text(text)).trim().into()).collect();
            let filled = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            let (score, error) = if let Some(columns) = &schema.columns {
                // Titles have few cells. Anything fuller is a record, to be counted even if it is a bad one.
                if (filled..=row.len()).contains(&columns.len()) && filled >= columns.len().min(3) {
                    let records = first_record(text, start, separator);
                    return Ok(Some((dialect(schema, separator, columns.clone(), line)?, records)));
                }
                (filled, HeaderError::Width { listed: columns.len(), found: row.len() })
            } else {
                let found =
                    schema.names.iter().flatten().filter(|name| !matching(&row, name).is_empty()).count();
                match dialect(schema, separator, row, line) {
                    Ok(dialect) => {
                        let records = text.len().min(end + 1);
                        if !is_a_caption(schema, &dialect, &text[records..]) {
                            return Ok(Some((dialect, records)));
                        }
                        continue;
                    }
                    Err(HeaderError::Missing { name, .. }) if found == 0 => {
                        (filled.min(1), HeaderError::NotFound(name))
                    }
                    Err(error) => (found * 1000 + filled.min(999), error),
                }
            };
            if score > best.0 {
                best = (score, error);
            }
        }
    }
    if is_final || lines == MAX_TITLE_LINES { Err(best.1) } else { Ok(None) }
}

/// Whether a line that looked like a header is one such as `Time,12:00`, with the real one before any record.
fn is_a_caption(schema: &Schema, found: &Dialect, rest: &[u8]) -> bool {
    let time = Schema::time_column(&found.columns);
    let lines = rest.split(|&byte| byte == b'\n').take(MAX_TITLE_LINES);
    let mut captions = lines.take_while(|line| {
        let cell = line.split(|&byte| byte == found.separator).nth(time).unwrap_or_default();
        !schema.is_time(&cell.iter().copied().filter(|&byte| byte != b'"').collect::<Vec<_>>())
    });
    captions.any(|line| {
        SEPARATORS.into_iter().any(|separator| Dialect { separator, ..found.clone() }.is_header(line))
    })
}

/// The start of the first line up to `limit` that has more than one cell with text in it.
fn first_record(text: &[u8], limit: usize, separator: u8) -> usize {
    let is_title = |line: &&[u8]| {
        line.split(|&byte| byte == separator).filter(|cell| !cell.trim_ascii().is_empty()).count() <= 1
    };
    text[..limit].split_inclusive(|&byte| byte == b'\n').take_while(is_title).map(<[u8]>::len).sum()
}
