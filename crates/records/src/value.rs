//! The values of columns, typed and ordered as in SQLite.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
};

use compact_str::CompactString;
use serde::{Deserialize, Serialize, Serializer};

use crate::number;

/// NULL comes first, then numbers, then text. `1` equals `1.0`, and no value is NaN.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Integer(i64),
    Real(f64),
    Text(CompactString),
}

/// What exports write for a missing value. Words that may be data, such as `none`, are not among them.
const NULLS: [&str; 10] = ["", "NaN", "nan", "NAN", "NULL", "null", "NA", "N/A", "#N/A", "\\N"];

impl Value {
    /// NaN becomes NULL.
    #[inline]
    pub fn real(number: f64) -> Self {
        if number.is_nan() { Self::Null } else { Self::Real(number) }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// `None` for NULL and for text.
    #[inline]
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Real(real) => Some(real),
            _ => None,
        }
    }

    /// The same value with no fraction, if it is a whole number.
    #[inline]
    pub fn whole(&self) -> Option<i64> {
        match *self {
            Self::Integer(integer) => Some(integer),
            Self::Real(real) => Some(real as i64).filter(|&integer| compare(integer, real).is_eq()),
            _ => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) if text.is_heap_allocated() => text.capacity(),
            _ => 0,
        }
    }

    /// Serialises as plain JSON, without the name of the type.
    pub fn plain(&self) -> impl Serialize {
        struct Plain<'a>(&'a Value);
        impl Serialize for Plain<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self.0 {
                    Value::Null => serializer.serialize_none(),
                    Value::Integer(integer) => integer.serialize(serializer),
                    Value::Real(real) => real.serialize(serializer),
                    Value::Text(text) => text.serialize(serializer),
                }
            }
        }
        Plain(self)
    }

    /// Becomes what a cell of a CSV file holds, or says why it cannot.
    #[inline(always)]
    pub(crate) fn read_csv(&mut self, cell: &[u8], separator: u8) -> Result<(), &'static str> {
        let is_ambiguous = separator == b',' && number::may_group_thousands(cell);
        if !is_ambiguous && number::parse_into(cell, self).is_some() {
            Ok(())
        } else {
            self.read_unusual_csv(cell, separator)
        }
    }

    fn read_unusual_csv(&mut self, cell: &[u8], separator: u8) -> Result<(), &'static str> {
        let text = utf8(cell)?.trim();
        if separator == b',' && number::may_group_thousands(text.as_bytes()) {
            return Err("may have a decimal comma or a thousands separator: export plain numbers");
        }
        if !NULLS.contains(&text) {
            self.read_text(text);
        }
        Ok(())
    }

    #[inline(always)]
    fn read_text(&mut self, text: &str) {
        match number::parse_spelled(text) {
            Some(number) => *self = number,
            None => *self = text.into(),
        }
    }

    pub(crate) fn read_as_text(&mut self, cell: &[u8], is_json: bool) -> Result<(), &'static str> {
        let text = utf8(cell)?;
        if !text.trim().is_empty() {
            *self = if is_json { text.strip_prefix('"').unwrap_or(text) } else { text.trim() }.into();
        }
        Ok(())
    }

    /// As `read_csv`, for a JSON value of which a string has kept its opening quote alone.
    #[inline(always)]
    pub(crate) fn read_json(&mut self, cell: &[u8]) -> Result<(), &'static str> {
        match cell {
            [] => {}
            [b'"', text @ ..] => *self = utf8(text)?.into(),
            _ if number::parse_into(cell, self).is_some() => {}
            b"true" | b"false" => *self = Self::Integer((cell == b"true").into()),
            _ => self.read_text(utf8(cell)?),
        }
        Ok(())
    }
}

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str, &'static str> {
    str::from_utf8(bytes).map_err(|_| "is not UTF-8: set the source's `encoding`")
}

impl From<&str> for Value {
    #[inline]
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value::*;
        match json {
            Null => Self::Null,
            Bool(truth) => Self::Integer((*truth).into()),
            Number(number) => {
                number.as_i64().map(Self::Integer).or(number.as_f64().map(Self::Real)).unwrap_or_default()
            }
            String(text) => text.as_str().into(),
            nested => nested.to_string().as_str().into(),
        }
    }
}

/// Exact, where converting either side would round.
fn compare(integer: i64, real: f64) -> Ordering {
    let rounded = (integer as f64).partial_cmp(&real).unwrap_or(Ordering::Equal);
    rounded.then_with(|| i128::from(integer).cmp(&(real as i128)))
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Integer(a), Self::Real(b)) => compare(*a, *b),
            (Self::Real(a), Self::Integer(b)) => compare(*b, *a).reverse(),
            (Self::Null, Self::Null) => Ordering::Equal,
            (Self::Null, _) | (_, Self::Text(_)) => Ordering::Less,
            (_, Self::Null) | (Self::Text(_), _) => Ordering::Greater,
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match (self, self.whole()) {
            (_, Some(whole)) => whole.hash(hasher),
            (Self::Real(real), _) => real.to_bits().hash(hasher),
            (Self::Text(text), _) => text.hash(hasher),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_csv(cell: &[u8], separator: u8) -> Result<Value, &'static str> {
        let mut value = Value::Null;
        value.read_csv(cell, separator).map(|()| value)
    }

    #[test]
    fn cells_are_typed_as_exports_mean_them() {
        for (cell, expected) in [
            ("12", "Integer(12)"),
            (" -9007199254740993\r", "Integer(-9007199254740993)"),
            ("12.0", "Real(12.0)"),
            ("1,5", "Real(1.5)"),
            ("0,125", "Real(0.125)"),
            ("1e3", "Real(1000.0)"),
            ("1,234.5", "Real(1234.5)"),
            ("1.234,5", "Real(1234.5)"),
            ("1,234,567", "Integer(1234567)"),
            ("1\u{a0}600,5", "Real(1600.5)"),
            ("NaN", "Null"),
            (" ", "Null"),
            ("none", "Text(\"none\")"),
            ("10.100.200.123", "Text(\"10.100.200.123\")"),
            ("89860012345678901234", "Text(\"89860012345678901234\")"),
        ] {
            assert_eq!(format!("{:?}", of_csv(cell.as_bytes(), b',').unwrap()), expected, "{cell}");
        }
        assert!(of_csv(b"1,234", b',').is_err());
        assert_eq!(of_csv(b"1,234", b';'), Ok(Value::Real(1.234)));
    }
}
