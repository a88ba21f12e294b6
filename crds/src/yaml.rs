//! YAML as `kubectl` reads it: documents become JSON, and each path keeps its place in the text.

use std::{collections::HashMap, ops::Range};

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde::Deserialize;
use serde_json::Value;

use crate::{Mistake, Problem};

const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Places(HashMap<String, Range<usize>>);

impl Places {
    /// Places a problem at its path, or at the nearest enclosing one that the text has.
    pub fn locate(&self, problem: Problem) -> Mistake {
        let mut path = problem.path.as_str();
        while !path.is_empty() && !self.0.contains_key(path) {
            path = &path[..path.rfind(['.', '[']).unwrap_or(0)];
        }
        Mistake { span: self.0.get(path).cloned().unwrap_or(0..0), problem }
    }
}

pub(crate) fn documents(text: &str) -> Result<Vec<(Value, Places)>, Vec<Mistake>> {
    let places = survey(text)?;
    let values = serde_yaml::Deserializer::from_str(text).map(|document| {
        let mut yaml = serde_yaml::Value::deserialize(document)?;
        yaml.apply_merge()?;
        serde_yaml::from_value(yaml).map(without_nulls)
    });
    let documents = values.zip(places).map(|(value, places)| match value {
        Ok(value) => Ok((value, places)),
        Err(error) => {
            let mut mistake = places.locate(Problem::new("", error.to_string()));
            if let Some(location) = error.location() {
                mistake.span = location.index()..location.index();
            }
            Err(vec![mistake])
        }
    });
    documents.collect()
}

/// The API server drops a field that is null, as if it had not been written.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(k, v)| (k, without_nulls(v)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        scalar => scalar,
    }
}

/// What `kubectl`, which speaks YAML 1.1, takes an unquoted word for where YAML 1.2 takes it for text.
fn misread_as(word: &str) -> Option<&'static str> {
    const BOOLEANS: [&str; 16] =
        ["y", "Y", "yes", "Yes", "YES", "n", "N", "no", "No", "NO", "on", "On", "ON", "off", "Off", "OFF"];
    let digits = word.trim_start_matches(['+', '-']);
    let numeric = digits.starts_with(|c: char| c.is_ascii_digit())
        && digits.bytes().all(|b| b.is_ascii_digit() || b == b'_');
    if BOOLEANS.contains(&word) {
        Some("a boolean")
    } else if numeric && (digits.contains('_') || digits.len() > 1 && digits.starts_with('0')) {
        Some("a number")
    } else {
        None
    }
}

enum Level {
    List { path: String, next: usize },
    Map { path: String, key: Option<String> },
}

/// Finds where each path of each document is, and the words that `kubectl` would read differently.
fn survey(text: &str) -> Result<Vec<Places>, Vec<Mistake>> {
    // The parser counts characters.
    let offsets: Vec<usize> = text.char_indices().map(|(offset, _)| offset).collect();
    let byte = |index: usize| offsets.get(index).copied().unwrap_or(text.len());
    let (mut documents, mut places, mut mistakes) = (Vec::new(), Places::default(), Vec::new());
    let mut levels: Vec<Level> = Vec::new();
    for step in Parser::new_from_str(text) {
        let (event, span) = step.map_err(|error| {
            let at = byte(error.marker().index());
            vec![Mistake {
                problem: Problem::new("", format!("not valid YAML: {}", error.info())),
                span: at..at,
            }]
        })?;
        let span = byte(span.start.index())..byte(span.end.index());
        match &event {
            Event::Scalar(..) | Event::Alias(_) | Event::SequenceStart(..) | Event::MappingStart(..) => {}
            Event::SequenceEnd | Event::MappingEnd => {
                levels.pop();
                continue;
            }
            Event::DocumentEnd => {
                documents.push(std::mem::take(&mut places));
                continue;
            }
            _ => continue,
        }
        let path = match levels.last_mut() {
            None => String::new(),
            Some(Level::List { path, next }) => {
                *next += 1;
                format!("{path}[{}]", *next - 1)
            }
            Some(Level::Map { path, key }) => key.take().unwrap_or_else(|| {
                let name = if let Event::Scalar(name, ..) = &event { name } else { "?" };
                key.insert(if path.is_empty() { name.into() } else { format!("{path}.{name}") }).clone()
            }),
        };
        // A field's key comes first, so that is where the field is placed.
        if !path.contains(".coordinates[") {
            places.0.entry(path.clone()).or_insert(span.clone());
        }
        match event {
            Event::SequenceStart(..) | Event::MappingStart(..) if levels.len() == MAX_DEPTH => {
                let problem = Problem::new("", format!("nested more than {MAX_DEPTH} levels deep"));
                return Err(vec![Mistake { problem, span }]);
            }
            Event::SequenceStart(..) => levels.push(Level::List { path, next: 0 }),
            Event::MappingStart(..) => levels.push(Level::Map { path, key: None }),
            Event::Scalar(word, ScalarStyle::Plain, _, None) => {
                if let Some(kind) = misread_as(&word) {
                    let problem = Problem::new(path, format!("kubectl reads an unquoted {word} as {kind}"))
                        .help(format!(
                            "put it in quotes, \"{word}\"; or, if {kind} is meant, write it plainly"
                        ));
                    mistakes.push(Mistake { problem, span });
                }
            }
            _ => {}
        }
    }
    if mistakes.is_empty() { Ok(documents) } else { Err(mistakes) }
}
