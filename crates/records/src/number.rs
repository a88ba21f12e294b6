use crate::Value;

const POWERS_OF_TEN: [f64; 16] =
    [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// Reads digits from the front of `text` onto the end of `value`. The caller checks that they fit.
#[inline]
pub(crate) fn take_digits(mut text: &[u8], mut value: u64) -> (u64, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        text = rest;
    }
    (value, text)
}

/// A finite number, with a decimal point or a decimal comma, and perhaps padded.
#[inline(always)]
pub(crate) fn parse(text: &[u8]) -> Option<f64> {
    parse_plain(text).or_else(|| parse_padded(text))
}

#[inline(never)]
fn parse_padded(text: &[u8]) -> Option<f64> {
    parse_plain(text.trim_ascii()).or_else(|| parse_unusual(text))
}

#[inline(always)]
fn parse_plain(text: &[u8]) -> Option<f64> {
    split_plain(text).map(|(digits, decimals, is_negative)| quotient(digits, decimals, is_negative))
}

/// Up to 15 digits and their power of ten are exact as floats, so their quotient is rounded correctly.
#[inline(always)]
fn quotient(digits: u64, decimals: usize, is_negative: bool) -> f64 {
    let value = digits as i64 as f64 / POWERS_OF_TEN[decimals % 16];
    if is_negative { -value } else { value }
}

#[inline(always)]
fn split_plain(text: &[u8]) -> Option<(u64, usize, bool)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if !(1..=15).contains(&unsigned.len()) {
        return None;
    }
    let (digits, decimals) = digits_at_once(unsigned).or_else(|| digits_one_by_one(unsigned))?;
    Some((digits, decimals, unsigned.len() < text.len()))
}

/// A plain number, which is an integer if it is written as one.
#[inline(always)]
pub(crate) fn parse_into(text: &[u8], value: &mut Value) -> Option<()> {
    match split_plain(text)? {
        (digits, 0, is_negative) if text.last()?.is_ascii_digit() => {
            *value = Value::Integer(if is_negative { -(digits as i64) } else { digits as i64 });
        }
        (digits, decimals, is_negative) => *value = Value::Real(quotient(digits, decimals, is_negative)),
    }
    Some(())
}

/// The same in any spelling. Digits that no integer can hold are a serial number, and so are not one.
#[inline]
pub(crate) fn parse_spelled(text: &str) -> Option<Value> {
    text.starts_with(|first| matches!(first, '0'..='9' | '+'..='.' | '\u{2212}'))
        .then(|| parse_numeral(text))?
}

fn parse_numeral(text: &str) -> Option<Value> {
    let ungrouped = without_thousands(text);
    let text = ungrouped.as_deref().unwrap_or(text);
    match text.parse() {
        Ok(integer) => Some(Value::Integer(integer)),
        Err(_) if text.bytes().all(|byte| byte.is_ascii_digit()) => None,
        Err(_) => parse_unusual(text.as_bytes()).map(Value::Real),
    }
}

/// For `1,234.5`, `1.234,5`, `1 234` and `1,234,567`, in which the marks cannot be mistaken.
fn without_thousands(text: &str) -> Option<String> {
    let mark = text.chars().find(|mark| matches!(mark, ',' | '.' | ' ' | '\u{a0}' | '\u{202f}'))?;
    let (whole, fraction) =
        text.split_once(|point| matches!(point, ',' | '.') && point != mark).unwrap_or((text, ""));
    let groups = || whole.split(mark).skip(1);
    let is_evident = !fraction.is_empty() || mark.is_whitespace() || mark == ',' && groups().count() > 1;
    (is_evident && whole.find(mark) <= Some(4) && groups().all(|group| group.len() == 3))
        .then(|| text.replace(mark, ""))
}

/// Whether it is written like `1,234`.
#[inline]
pub(crate) fn may_group_thousands(text: &[u8]) -> bool {
    let [whole @ .., b',', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] = text else { return false };
    let whole = whole.strip_prefix(b"-").unwrap_or(whole);
    matches!(whole, [b'1'..=b'9', ..]) && whole.len() <= 3 && whole.iter().all(u8::is_ascii_digit)
}

/// All digits as one number, and how many of them are decimals.
#[inline(always)]
fn digits_one_by_one(text: &[u8]) -> Option<(u64, usize)> {
    match take_digits(text, 0) {
        (whole, []) => Some((whole, 0)),
        (whole, [b'.' | b',', fraction @ ..]) if text.len() > 1 => match take_digits(fraction, whole) {
            (digits, []) => Some((digits, fraction.len())),
            _ => None,
        },
        _ => None,
    }
}

/// The same for a number whose point is among its last eight bytes, as in coordinates. Those bytes are
/// worked on as the lanes of one word, in which the first is the lowest.
#[inline(always)]
fn digits_at_once(text: &[u8]) -> Option<(u64, usize)> {
    let (head, &tail) = text.split_last_chunk()?;
    let (lanes, not_digits) = lanes_of(tail);
    let point = not_digits.trailing_zeros() as usize / 8;
    let (true, (high, [])) = (matches!(text.get(head.len() + point)?, b'.' | b','), take_digits(head, 0))
    else {
        return None;
    };
    let (before, after) = (!(u64::MAX << (8 * point)), u64::MAX << 8 << (8 * point));
    let low = join_lanes((lanes & before) << 8 | lanes & after);
    (not_digits & after == 0).then_some((high * 10_000_000 + low, 7 - point))
}

/// The value of each byte as a digit, and bits in the lane of each that is none.
#[inline(always)]
fn lanes_of(bytes: [u8; 8]) -> (u64, u64) {
    const EACH_LANE: u64 = u64::MAX / 255;
    let lanes = u64::from_le_bytes(bytes) ^ (EACH_LANE * u64::from(b'0'));
    (lanes, (lanes | lanes.wrapping_add(EACH_LANE * 6)) & (EACH_LANE * 0xf0))
}

#[inline(always)]
fn join_lanes(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff
}

/// As `take_digits`, for where there are likely to be many.
#[inline(always)]
pub(crate) fn take_many_digits(text: &[u8]) -> (u64, &[u8]) {
    match text.split_first_chunk().map(|(&first, rest)| (lanes_of(first), rest)) {
        Some(((lanes, 0), rest)) => take_digits(rest, join_lanes(lanes)),
        _ => take_digits(text, 0),
    }
}

fn parse_unusual(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim();
    let number = text.parse().or_else(|_| text.replace(',', ".").replace('\u{2212}', "-").parse());
    number.ok().filter(|number: &f64| number.is_finite())
}

/// Whether a cell is one of the ways in which exports write that there is no value.
pub(crate) fn is_missing(text: &[u8]) -> bool {
    ["", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_the_standard_parser(text in "[-+]?[0-9]{0,9}[.,]?[0-9]{0,9}(|||||[:/é.x][0-9]?|e-?[0-9]{1,3})") {
            let expected = text.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
            prop_assert_eq!(super::parse(text.as_bytes()), expected);
        }
    }
}
