//! Times in the API and on the command line.

use std::{fmt, str::FromStr};

use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

/// A time as users give it and are given it: RFC 3339, or a date for its start in UTC.
#[derive(Clone, Copy, Debug, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, format = DateTime)]
pub struct Moment(pub Timestamp);

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let whole = match text.len() {
            10 => format!("{text}T00:00:00Z"),
            // A query's `+` comes as a space.
            _ => text
                .char_indices()
                .map(|(index, character)| if character == ' ' && index > 10 { '+' } else { character })
                .collect(),
        };
        let time = whole.parse::<jiff::Timestamp>().ok().filter(|_| !text.starts_with('-'));
        time.map(|time| Self(Timestamp(time.as_microsecond())))
            .ok_or_else(|| format!("{text:?} is neither a date, such as 2025-01-06, nor a time with its offset, such as 2025-01-06T08:00:00+08:00"))
    }
}

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
