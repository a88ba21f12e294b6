//! Durations and sizes as users write them. Each parser accepts what its schema pattern accepts.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UnitError {
    #[error("{0:?} is not a duration: write a number and a unit, as in 500ms, 30s, 10m, 4h or 7d")]
    Duration(String),
    #[error("{0:?} is longer than the limit of 100 years")]
    TooLong(String),
    #[error("{0:?} is not a size: write a number and a unit, as in 512Ki, 256Mi or 2Gi")]
    Size(String),
}

const SECOND: u64 = 1_000_000;
const DAY: u64 = 86_400 * SECOND;
const TIME_UNITS: [(&str, u64); 6] =
    [("d", DAY), ("h", 3600 * SECOND), ("m", 60 * SECOND), ("s", SECOND), ("ms", 1000), ("us", 1)];
const SIZE_UNITS: [(&str, u64); 9] = [
    ("Ti", 1 << 40),
    ("T", 1_000_000_000_000),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1000),
    ("", 1),
];

/// Reads one number with its unit, and returns what follows it.
fn quantity<'a>(text: &'a str, units: &[(&str, u64)]) -> Option<(f64, &'a str)> {
    let (number, rest) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
    let plain = number.split('.').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()));
    let (_, scale) = units.iter().find(|(name, _)| plain && *name == unit)?;
    Some((number.parse::<f64>().ok()? * *scale as f64, rest))
}

fn write_in_largest_unit(out: &mut fmt::Formatter, value: u64, units: &[(&str, u64)]) -> fmt::Result {
    let (name, scale) = units.iter().find(|(_, scale)| value.is_multiple_of(*scale)).ok_or(fmt::Error)?;
    write!(out, "{}{name}", value / scale)
}

/// A length of time, to the microsecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval(pub Duration);

impl Interval {
    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// A negative length is none.
    pub fn from_micros(micros: i64) -> Self {
        Self(Duration::from_micros(micros.max(0) as u64))
    }

    pub fn micros(self) -> i64 {
        self.0.as_micros() as i64
    }
}

impl FromStr for Interval {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (mut micros, mut rest) = (0.0, text);
        loop {
            let (part, after) =
                quantity(rest, &TIME_UNITS).ok_or_else(|| UnitError::Duration(text.into()))?;
            (micros, rest) = (micros + part, after);
            if micros > (36_525 * DAY) as f64 {
                return Err(UnitError::TooLong(text.into()));
            }
            if rest.is_empty() {
                return Ok(Self(Duration::from_micros(micros.round() as u64)));
            }
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0.as_micros() as u64 {
            0 => out.write_str("0s"),
            micros if micros > SECOND && !micros.is_multiple_of(SECOND) => {
                write!(out, "{}s", micros as f64 / 1e6)
            }
            micros if micros > 1000 && !micros.is_multiple_of(1000) => {
                write!(out, "{}ms", micros as f64 / 1e3)
            }
            micros => write_in_largest_unit(out, micros, &TIME_UNITS),
        }
    }
}

/// A number of bytes, spelled as Kubernetes spells memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        match quantity(text, &SIZE_UNITS) {
            Some((bytes, "")) => Ok(Self(bytes as u64)),
            _ => Err(UnitError::Size(text.into())),
        }
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0 == 0 { out.write_str("0") } else { write_in_largest_unit(out, self.0, &SIZE_UNITS) }
    }
}

macro_rules! written_as_text {
    ($type:ty, $pattern:literal) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match serde_json::Value::deserialize(deserializer)? {
                    serde_json::Value::String(text) => text.parse().map_err(de::Error::custom),
                    other => Err(de::Error::custom(format!("{other} needs a unit, as in 30s or 256Mi"))),
                }
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "maxLength": 32, "pattern": $pattern})
            }
        }
    };
}

written_as_text!(Interval, r"^([0-9]+(\.[0-9]+)?(us|ms|s|m|h|d))+$");
written_as_text!(ByteSize, r"^[0-9]+(\.[0-9]+)?(k|M|G|T|Ki|Mi|Gi|Ti)?$");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_print() {
        for (text, micros, printed) in [
            ("13.11ms", 13_110, "13.11ms"),
            ("8064ms", 8_064_000, "8.064s"),
            ("0s", 0, "0s"),
            ("1h30m", 5400 * SECOND, "90m"),
            ("7d", 7 * DAY, "7d"),
        ] {
            let interval: Interval = text.parse().unwrap();
            assert_eq!((interval.0.as_micros() as u64, interval.to_string().as_str()), (micros, printed));
        }
        for text in ["", "30", "s", "-1s", "1 s", "1.s", "1e3s", "1sec", "1.2.3s", "99999999d"] {
            assert!(text.parse::<Interval>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_follow_kubernetes() {
        assert_eq!("256Mi".parse(), Ok(ByteSize(256 << 20)));
        assert_eq!("1.5G".parse(), Ok(ByteSize(1_500_000_000)));
        assert!("256MB".parse::<ByteSize>().is_err());
    }
}
