//! SQLite's conversions between text and numbers.

use std::borrow::Cow;

use compact_str::{CompactString, ToCompactString, format_compact};
use ebbway_records::Value;

/// NULL is empty. A real has 15 digits, and always a point.
pub fn text(value: &Value) -> Cow<'_, CompactString> {
    Cow::Owned(match value {
        Value::Text(text) => return Cow::Borrowed(text),
        Value::Null => CompactString::default(),
        Value::Integer(integer) => integer.to_compact_string(),
        Value::Real(real) if real.is_infinite() => if *real < 0.0 { "-Inf" } else { "Inf" }.into(),
        Value::Real(real) => {
            let scientific = format_compact!("{:.14e}", real + 0.0);
            let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
            let trimmed = |digits: &str| {
                let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
                format_compact!("{whole}.{:0<1}", fraction.trim_end_matches('0'))
            };
            match exponent.parse::<i32>().unwrap_or_default() {
                exponent @ -4..15 => trimmed(&format_compact!("{:.*}", (14 - exponent) as usize, real + 0.0)),
                exponent => format_compact!("{}e{exponent:+03}", trimmed(digits)),
            }
        }
    })
}

/// The length of a sign and the digits after it, and whether there are any digits.
fn signed_digits(text: &[u8]) -> (usize, bool) {
    let sign = usize::from(matches!(text, [b'+' | b'-', ..]));
    let digits = text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    (sign + digits, digits > 0)
}

/// The number that a text starts with, and whether that is all of it.
fn leading_number(text: &str) -> (Value, bool) {
    let text = text.trim_ascii();
    let bytes = text.as_bytes();
    let (mut end, _) = signed_digits(bytes);
    if bytes.get(end) == Some(&b'.') {
        end += 1 + bytes[end + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    }
    if let [b'e' | b'E', exponent @ ..] = &bytes[end..]
        && let (length, true) = signed_digits(exponent)
    {
        end += 1 + length;
    }
    let number = text[..end].parse().map(Value::Integer).or_else(|_| text[..end].parse().map(Value::Real));
    number.map_or((Value::Integer(0), false), |number| (number, end == text.len()))
}

/// As arithmetic takes it.
#[inline]
pub(crate) fn number(value: &Value) -> Value {
    match *value {
        Value::Text(ref text) => leading_number(text).0,
        Value::Real(real) => Value::Real(real),
        Value::Integer(integer) => Value::Integer(integer),
        Value::Null => Value::Null,
    }
}

/// Text stays text unless all of it is a number.
#[inline]
pub(crate) fn numeric(value: &Value) -> Cow<'_, Value> {
    match value {
        Value::Text(text) if let (number, true) = leading_number(text) => Cow::Owned(number),
        other => Cow::Borrowed(other),
    }
}

#[inline]
pub(crate) fn real(value: &Value) -> Option<f64> {
    value.number().or_else(|| number(value).number())
}

pub(crate) fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Null => None,
        Value::Integer(integer) => Some(*integer),
        Value::Real(real) => Some(*real as i64),
        Value::Text(text) => {
            let text = text.trim_ascii();
            integer(&leading_number(&text[..signed_digits(text.as_bytes()).0]).0)
        }
    }
}

#[inline]
pub(crate) fn truth(value: &Value) -> Option<bool> {
    real(value).map(|real| real != 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reals_are_spelled_as_sqlite_spells_them() {
        for (real, spelled) in [
            (2.0, "2.0"),
            (0.1 + 0.2, "0.3"),
            (-1e15, "-1.0e+15"),
            (1e14, "100000000000000.0"),
            (1.5e-5, "1.5e-05"),
            (-0.0, "0.0"),
        ] {
            assert_eq!(text(&Value::Real(real)).as_str(), spelled);
        }
    }
}
