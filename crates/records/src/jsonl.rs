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
};

/// The name of each field. A dot in one also reaches into a nested object.
pub(crate) type Names<'a> = [Option<&'a str>; FIELDS];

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

fn pick<'json>(line: &'json str, names: Names) -> Result<[Cow<'json, str>; FIELDS], serde_json::Error> {
    let mut values = [""; FIELDS];
    let mut deserializer = serde_json::Deserializer::from_str(line);
    deserializer.deserialize_map(Picker { names, values: &mut values })?;
    deserializer.end()?;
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

/// Calls `record` with each line's cells, its span and the number of lines before it.
pub(crate) fn scan(
    text: &[u8],
    names: Names,
    mut record: impl FnMut(Result<&Cells, Refusal>, Range<usize>, u64),
) {
    let mut start = 0;
    for (line, end) in (0..).zip(memchr::memchr_iter(b'\n', text).chain([text.len()])) {
        let span = std::mem::replace(&mut start, end + 1)..end;
        let malformed = |error: &dyn fmt::Display| {
            refuse(Fault::Malformed, format_args!("{}", error.to_string().replace("line 1 ", "")))
        };
        let json = str::from_utf8(&text[span.clone()])
            .map_err(|_| malformed(&"the line is not UTF-8: set the source's `encoding`"));
        match json.and_then(|json| {
            pick(json.trim_start_matches('\u{feff}'), names).map_err(|error| malformed(&error))
        }) {
            Ok(cells) => record(Ok(&cells.each_ref().map(|cell| cell.as_bytes())), span, line),
            Err(refusal) => record(Err(refusal), span, line),
        }
    }
}
