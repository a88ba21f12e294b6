//! Picks a source's fields out of JSON objects, without building the rest.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    Fault,
    fields::{Cells, FIELDS},
    rejection::{Refusal, refuse},
    skeleton::Skeleton,
};

const MAX_SKELETONS: usize = 4;

/// The name of each field. A dot in one also reaches into a nested object.
type Names<'a> = [Option<&'a str>; FIELDS];

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Picker<'a, 'json> {
    names: Names<'a>,
    values: &'a mut [&'json str; FIELDS],
}

impl<'json> Visitor<'json> for Picker<'_, 'json> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("one JSON object on each line")
    }

    fn visit_map<A: MapAccess<'json>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(Text(member)) = members.next_key()? {
            let rests = self.names.map(|name| {
                let (start, rest) = name?.split_at_checked(member.len())?;
                (start.eq_ignore_ascii_case(&member) && (rest.is_empty() || rest.starts_with('.')))
                    .then_some(rest)
            });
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
                let inner = Picker { names: rests.map(|rest| rest?.strip_prefix('.')), values: self.values };
                serde_json::Deserializer::from_str(value)
                    .deserialize_map(inner)
                    .map_err(serde::de::Error::custom)?;
            }
        }
        Ok(())
    }
}

/// The JSON text of each field; empty where the line has none.
fn pick<'json>(line: &'json str, names: Names) -> Result<[&'json str; FIELDS], serde_json::Error> {
    let mut values = [""; FIELDS];
    let mut deserializer = serde_json::Deserializer::from_str(
        line.trim_start_matches('\u{feff}').trim_end_matches([',', '\r', ' ']),
    );
    deserializer.deserialize_map(Picker { names, values: &mut values })?;
    deserializer.end()?;
    Ok(values)
}

fn unquote<'json>(
    values: [&'json str; FIELDS],
    names: Names,
) -> Result<[Cow<'json, str>; FIELDS], serde_json::Error> {
    let mut cells = [const { Cow::Borrowed("") }; FIELDS];
    for ((cell, value), name) in cells.iter_mut().zip(values).zip(names) {
        *cell = match value.as_bytes().first() {
            None | Some(b'n') => continue,
            Some(b'"') => serde_json::from_str::<Text>(value)?.0,
            Some(b'{' | b'[') => {
                return Err(serde::de::Error::custom(format_args!(
                    "`{}` is not a single value",
                    name.unwrap_or_default()
                )));
            }
            Some(_) => value.into(),
        };
    }
    Ok(cells)
}

/// Reads JSON records, and remembers the shapes of the last few.
#[derive(Clone, Debug)]
pub(crate) struct JsonReader {
    names: [Option<String>; FIELDS],
    skeletons: Vec<Skeleton>,
    surprises: u32,
}

impl JsonReader {
    pub fn new(names: [Option<String>; FIELDS]) -> Self {
        Self { names, skeletons: Vec::new(), surprises: 0 }
    }

    /// Calls `record` with each line's cells, its span and the number of lines before it.
    #[inline]
    pub fn scan(&mut self, text: &[u8], mut record: impl FnMut(Result<&Cells, Refusal>, Range<usize>, u64)) {
        let mut start = 0;
        for (line, end) in (0..).zip(memchr::memchr_iter(b'\n', text).chain([text.len()])) {
            let span = std::mem::replace(&mut start, end + 1)..end;
            if !span.is_empty() {
                self.read(&text[span.clone()], |cells| record(cells, span, line));
            }
        }
    }

    #[inline]
    pub fn read<T>(&mut self, json: &[u8], record: impl FnOnce(Result<&Cells, Refusal>) -> T) -> T {
        for skeleton in &self.skeletons {
            let mut cells = Cells::default();
            if skeleton.fit(json, &mut cells).is_some() {
                return record(Ok(&cells));
            }
        }
        match self.parse(json) {
            Ok(cells) => record(Ok(&cells.each_ref().map(|cell| cell.as_bytes()))),
            Err(refusal) => record(Err(refusal)),
        }
    }

    #[inline(never)]
    fn parse<'json>(&mut self, json: &'json [u8]) -> Result<[Cow<'json, str>; FIELDS], Refusal> {
        let malformed = |error: &dyn fmt::Display| {
            refuse(Fault::Malformed, format_args!("{}", error.to_string().replace("line 1 ", "")))
        };
        let json = str::from_utf8(json)
            .map_err(|_| malformed(&"the line is not UTF-8: set the source's `encoding`"))?;
        let names = self.names.each_ref().map(Option::as_deref);
        let values = pick(json, names).map_err(|error| malformed(&error))?;
        let cells = unquote(values, names).map_err(|error| malformed(&error))?;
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
            let names = [Some("a"), Some("b.c"), Some("a"), None, None, None, None].map(|name| name.map(String::from));
            let owned = |cells: Result<&Cells, Refusal>| cells.map(|cells| cells.map(<[u8]>::to_vec));
            let mut reader = JsonReader::new(names.clone());
            for values in values {
                let line: String = shape.chars().map(|c| c.to_digit(4).map_or(c.into(), |n| values[n as usize - 1].clone())).collect();
                prop_assert_eq!(reader.read(line.as_bytes(), owned), JsonReader::new(names.clone()).read(line.as_bytes(), owned), "{}", line);
            }
        }
    }

    const VALUE: &str = r#"-?[01]{1,2}|-?1\.[05]{0,9}([eE][-+]?1?)?|"[aé :,]{0,12}"|"a(\\"|\\u0041|\\|\t|")"|true|false|null|nul|\{"c":1\}|"#;
}
