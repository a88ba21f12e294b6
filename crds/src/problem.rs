use std::{fmt, ops::Range};

/// Something wrong with a resource, placed by its path, such as `spec.stages[1].input`.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub path: String,
    pub message: String,
    pub help: Option<String>,
    /// The text of the field and the bytes of it that are meant, as for a place in SQL.
    pub excerpt: Option<Box<(String, Range<usize>)>>,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), help: None, excerpt: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn within(self, text: &str, span: Range<usize>) -> Self {
        Self { excerpt: Some(Box::new((text.into(), span))), ..self }
    }

    /// Suggests the known name nearest to `name`, or else lists them all.
    pub fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        match nearest(name, known.iter().copied()) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None if known.is_empty() => self,
            None => self.help(format!("choose from `{}`", known.join("`, `"))),
        }
    }
}

impl fmt::Display for Problem {
    /// On one line, for where there is no file to point into.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { path, message, help, excerpt } = self;
        write!(out, "{path}{}{message}", if path.is_empty() { "" } else { ": " })?;
        if let Some(meant) = excerpt
            .as_deref()
            .and_then(|(text, span)| text.get(span.clone()))
            .filter(|meant| !meant.is_empty())
        {
            write!(out, ", at `{meant}`")?;
        }
        help.iter().try_for_each(|help| write!(out, " ({help})"))
    }
}

/// A problem, with the bytes of the file that it is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub problem: Problem,
    pub span: Range<usize>,
}

/// The known name that `name` most likely is a slip for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    known
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}
