//! Picks a source's fields out of JSON objects, without building the rest.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::{
    Fault,
    fields::{AllCells, FIELDS},
    rejection::{Refusal, refuse},
    skeleton::Skeleton,
};

const MAX_SKELETONS: usize = 4;
/// A query can still name the fields past these bounds; only `*` leaves them out.
const MAX_LISTED: usize = 2000;
const MAX_NAME_BYTES: usize = 128;

/// The name of each field. A dot in one also reaches into a nested object.
type Names<'a> = [Option<&'a str>];
/// Something for each name.
type Each<T> = SmallVec<T, 16>;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Picker<'a, 'json> {
    names: &'a Names<'a>,
    values: &'a mut [&'json str],
}

impl<'json> Visitor<'json> for Picker<'_, 'json> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("one JSON object on each line")
    }

    fn visit_map<A: MapAccess<'json>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(Text(member)) = members.next_key()? {
            let rests = self.names.iter().map(|name| {
                let (start, rest) = (*name)?.split_at_checked(member.len())?;
                (start.eq_ignore_ascii_case(&member) && (rest.is_empty() || rest.starts_with('.')))
                    .then_some(rest)
            });
            let rests: Each<_> = rests.collect();
            if rests.iter().all(Option::is_none) {
                members.next_value::<IgnoredAny>()?;
                continue;
            }
            let value = members.next_value::<&RawValue>()?.get();
            for (field, rest) in rests.iter().enumerate() {
                // Of `id` and `ID`, the one that the spec names wins.
                if *rest == Some("") && (self.values[field].is_empty() || self.names[field] == Some(&member))
                {
                    self.values[field] = value;
                }
            }
            if value.starts_with('{') {
                let names: Each<_> = rests.iter().map(|rest| (*rest)?.strip_prefix('.')).collect();
                let inner = Picker { names: &names, values: self.values };
                serde_json::Deserializer::from_str(value)
                    .deserialize_map(inner)
                    .map_err(serde::de::Error::custom)?;
            }
        }
        Ok(())
    }
}

/// The JSON text of each field; empty where the line has none.
fn pick<'json>(line: &'json str, names: &Names) -> Result<Each<&'json str>, serde_json::Error> {
    let mut values = SmallVec::from_iter(std::iter::repeat_n("", names.len()));
    let mut deserializer = serde_json::Deserializer::from_str(trimmed(line));
    deserializer.deserialize_map(Picker { names, values: &mut values })?;
    deserializer.end()?;
    Ok(values)
}

fn trimmed(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim_end_matches([',', '\r', ' '])
}

/// The string of a wanted column keeps its opening quote, which tells it from a number.
fn unquote<'json>(values: &[&'json str], names: &Names) -> Result<Each<Cow<'json, str>>, serde_json::Error> {
    let cell = |(field, &value): (usize, &&'json str)| {
        Ok(match value.as_bytes().first() {
            None | Some(b'n') => "".into(),
            Some(b'"') if field < FIELDS => serde_json::from_str::<Text>(value)?.0,
            Some(b'"') => format!("\"{}", serde_json::from_str::<Text>(value)?.0).into(),
            Some(b'{' | b'[') if field < FIELDS => {
                let name = names[field].unwrap_or_default();
                return Err(serde::de::Error::custom(format_args!("`{name}` is not a single value")));
            }
            Some(_) => value.into(),
        })
    };
    values.iter().enumerate().map(cell).collect()
}

/// The names of the fields in these lines, in the order of their first use. Nested ones have dots.
pub(crate) fn fields_in(lines: &[u8]) -> Vec<String> {
    let mut names = Vec::new();
    for line in String::from_utf8_lossy(lines).lines() {
        // A line that is not an object is rejected when it is decoded.
        _ = serde_json::Deserializer::from_str(trimmed(line))
            .deserialize_map(Lister { prefix: "", names: &mut names });
    }
    names
}

struct Lister<'a> {
    prefix: &'a str,
    names: &'a mut Vec<String>,
}

impl<'json> Visitor<'json> for Lister<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'json>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some((Text(member), value)) = members.next_entry::<_, &RawValue>()? {
            let name = format!("{}{member}", self.prefix);
            if value.get().starts_with('{') && name.len() < MAX_NAME_BYTES {
                let inner = Lister { prefix: &(name + "."), names: self.names };
                value.deserialize_map(inner).map_err(serde::de::Error::custom)?;
            } else if self.names.len() < MAX_LISTED
                && !self.names.iter().any(|known| known.eq_ignore_ascii_case(&name))
            {
                self.names.push(name);
            }
        }
        Ok(())
    }
}

/// Reads JSON records, and remembers the shapes of the last few.
#[derive(Clone, Debug)]
pub(crate) struct JsonReader {
    names: Vec<Option<String>>,
    skeletons: Vec<Skeleton>,
    surprises: u32,
}

impl JsonReader {
    pub fn new(names: Vec<Option<String>>) -> Self {
        Self { names, skeletons: Vec::new(), surprises: 0 }
    }

    /// Calls `record` with each line's cells, its span and the number of lines before it.
    #[inline]
    pub fn scan(
        &mut self,
        text: &[u8],
        mut record: impl FnMut(Result<&AllCells, Refusal>, Range<usize>, u64),
    ) {
        let mut start = 0;
        for (line, end) in (0..).zip(memchr::memchr_iter(b'\n', text).chain([text.len()])) {
            let span = std::mem::replace(&mut start, end + 1)..end;
            if !span.is_empty() {
                self.read(&text[span.clone()], |cells| record(cells, span, line));
            }
        }
    }

    #[inline]
    pub fn read<T>(&mut self, json: &[u8], record: impl FnOnce(Result<&AllCells, Refusal>) -> T) -> T {
        for skeleton in &self.skeletons {
            let mut cells: Each<&[u8]> = SmallVec::from_iter(std::iter::repeat_n(&[][..], self.names.len()));
            if skeleton.fit(json, &mut cells).is_some() {
                return record(Ok(&cells));
            }
        }
        match self.parse(json) {
            Ok(cells) => record(Ok(&cells.iter().map(|cell| cell.as_bytes()).collect::<Each<_>>())),
            Err(refusal) => record(Err(refusal)),
        }
    }

    #[inline(never)]
    fn parse<'json>(&mut self, json: &'json [u8]) -> Result<Each<Cow<'json, str>>, Refusal> {
        let malformed = |error: &dyn fmt::Display| {
            refuse(Fault::Malformed, format_args!("{}", error.to_string().replace("line 1 ", "")))
        };
        let json = str::from_utf8(json)
            .map_err(|_| malformed(&"the line is not UTF-8: set the source's `encoding`"))?;
        let names: Each<_> = self.names.iter().map(Option::as_deref).collect();
        let values = pick(json, &names).map_err(|error| malformed(&error))?;
        let cells = unquote(&values, &names).map_err(|error| malformed(&error))?;
        // Where no two records are alike, learning from each would cost more than it saves.
        self.surprises = self.surprises.wrapping_add(1);
        if (self.skeletons.len() < MAX_SKELETONS || self.surprises.is_multiple_of(64))
            && let Some(skeleton) = Skeleton::of(json, &values)
        {
            self.skeletons.truncate(MAX_SKELETONS - 1);
            self.skeletons.insert(0, skeleton);
        }
        Ok(cells)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn remembering_shapes_changes_nothing(
            values in prop::collection::vec([VALUE, VALUE, VALUE], 100),
            shape in prop::sample::select(vec![r#"{"a":1,"x":2,"b":{"c":3}}"#, r#" {"A": 1, "a": 2, "b.c": [3]} "#, r#"{"x\"":[1,{"a":2}],"a":3}"#]),
        ) {
            let names = [Some("a"), Some("b.c"), Some("a"), None, None, None, None, Some("x"), Some("a")].map(|name| name.map(String::from)).to_vec();
            let owned = |cells: Result<&AllCells, Refusal>| cells.map(|cells| cells.iter().map(|cell| cell.to_vec()).collect::<Vec<_>>());
            let mut reader = JsonReader::new(names.clone());
            for values in values {
                let line: String = shape.chars().map(|c| c.to_digit(4).map_or(c.into(), |n| values[n as usize - 1].clone())).collect();
                prop_assert_eq!(reader.read(line.as_bytes(), owned), JsonReader::new(names.clone()).read(line.as_bytes(), owned), "{}", line);
            }
        }
    }

    const VALUE: &str = r#"-?[01]{1,2}|-?1\.[05]{0,9}([eE][-+]?1?)?|"[aé :,]{0,12}"|"a(\\"|\\u0041|\\|\t|")"|true|false|null|nul|\{"c":1\}|"#;
}
