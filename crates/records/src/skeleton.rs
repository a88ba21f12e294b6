//! The text that the JSON records of one producer have in common: all but their values.
//!
//! A record that is a known skeleton with valid plain values in its gaps is valid JSON, with its fields
//! in the same gaps. Checking that is several times faster than parsing.

use crate::fields::{AllCells, FIELDS};

#[derive(Clone, Debug)]
pub(crate) struct Skeleton {
    gaps: Vec<Gap>,
    end: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Gap {
    before: Vec<u8>,
    fields: Vec<usize>,
}

impl Skeleton {
    /// `json` must be valid, and `values` must be slices of it. `None` if it has escapes, or if one
    /// of them is nested.
    pub fn of(json: &str, values: &[&str]) -> Option<Self> {
        if values.iter().any(|value| value.starts_with(['{', '['])) {
            return None;
        }
        let (mut gaps, mut fixed) = (Vec::new(), json.as_bytes());
        let mut rest = fixed;
        while let [first, after_first @ ..] = rest {
            if !matches!(first, b'"' | b'-' | b'0'..=b'9' | b't' | b'f' | b'n') {
                rest = after_first;
                continue;
            }
            let (_, after) = value(rest)?;
            if !after.trim_ascii_start().starts_with(b":") {
                let fields = (0..values.len())
                    .filter(|&field| !values[field].is_empty() && values[field].as_ptr() == rest.as_ptr())
                    .collect();
                gaps.push(Gap { before: fixed[..fixed.len() - rest.len()].into(), fields });
                fixed = after;
            }
            rest = after;
        }
        Some(Self { gaps, end: fixed.into() })
    }

    /// Fills `cells` if `json` has this skeleton.
    #[inline]
    pub fn fit<'a>(&self, mut json: &'a [u8], cells: &mut AllCells<'a>) -> Option<()> {
        for gap in &self.gaps {
            json = after(json, &gap.before)?;
            let (cell, rest) = value(json)?;
            for &field in &gap.fields {
                cells[field] = if field >= FIELDS && json[0] == b'"' { &json[..=cell.len()] } else { cell };
            }
            json = rest;
        }
        after(json, &self.end)?.is_empty().then_some(())
    }
}

/// As `strip_prefix`, but with no call for the short prefixes that names are.
#[inline(always)]
fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    let is_equal = match prefix.len() {
        4..=8 => {
            start.first_chunk::<4>() == prefix.first_chunk() && start.last_chunk::<4>() == prefix.last_chunk()
        }
        9..=16 => {
            start.first_chunk::<8>() == prefix.first_chunk() && start.last_chunk::<8>() == prefix.last_chunk()
        }
        _ => start == prefix,
    };
    is_equal.then_some(rest)
}

/// Splits a valid scalar without escapes off the front of `json`: its cell, and what follows.
#[inline(always)]
fn value(json: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = match json {
        [b'"', text @ ..] => return string(text),
        [b'-', unsigned @ ..] => after_number(unsigned)?,
        [b'0'..=b'9', ..] => after_number(json)?,
        [b'n', b'u', b'l', b'l', rest @ ..] => return Some((&[], rest)),
        [b't', b'r', b'u', b'e', rest @ ..] | [b'f', b'a', b'l', b's', b'e', rest @ ..] => rest,
        _ => return None,
    };
    Some(json.split_at(json.len() - rest.len()))
}

const EACH_BYTE: u64 = u64::MAX / 255;

/// The length of the run before the first byte that `stops` marks by its top bit, eight bytes at a
/// time. The text ends in zeros.
#[inline(always)]
fn run(text: &[u8], stops: impl Fn(u64) -> u64) -> usize {
    let mut length = 0;
    loop {
        let rest = &text[length..];
        let word = rest.first_chunk().map_or_else(
            || rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
            |&word| u64::from_le_bytes(word),
        );
        match stops(word) & (EACH_BYTE * 0x80) {
            0 => length += 8,
            marks => return length + marks.trailing_zeros() as usize / 8,
        }
    }
}

#[inline(always)]
fn string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let below = |word: u64, bound: u8| word.wrapping_sub(EACH_BYTE * u64::from(bound)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);
    let special = |word| below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
    let mut length = run(text, |word| special(word) | word);
    if !text.get(length)?.is_ascii() {
        length = run(text, special);
        str::from_utf8(&text[..length]).ok()?;
    }
    Some((&text[..length], text[length..].strip_prefix(b"\"")?))
}

#[inline(always)]
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let values = |word: u64| word ^ (EACH_BYTE * u64::from(b'0'));
    let length = run(text, |word| values(word) | values(word).wrapping_add(EACH_BYTE * (0x80 - 10)));
    (length > 0).then(|| &text[length..])
}

#[inline(always)]
fn after_number(unsigned: &[u8]) -> Option<&[u8]> {
    let mut rest = unsigned.strip_prefix(b"0").or_else(|| after_digits(unsigned))?;
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => after_digits(exponent),
        _ => Some(rest),
    }
}
