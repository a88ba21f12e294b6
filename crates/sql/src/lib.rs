//! One SELECT, with the meaning that it has in SQLite. The crate knows nothing of windows or streams.
//!
//! [`Statement::parse`] reads the text, and [`Statement::bind`] finds its columns in the tables. The
//! [`Select`] that results offers each step of an evaluation apart, so that they can run in different places.

mod aggregate;
mod bind;
mod coerce;
mod dialect;
mod expr;
mod functions;
mod join;
mod lower;
mod scope;
mod select;
mod syntax;

use std::ops::Range;

pub use aggregate::{Accumulator, Aggregates, Moment};
pub use coerce::text;
pub use expr::{Expr, Row};
pub use scope::{Affinity, Column, Knowledge, Table};
pub use select::{Finish, Grouping, Input, MAX_ROWS, Select};
pub use syntax::Statement;

/// A mistake, with the bytes of the SQL that it is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub message: String,
    pub span: Range<usize>,
    pub help: Help,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Help {
    None,
    Advice(String),
    /// A name that is unknown, and those that are known.
    Choices(String, Vec<String>),
}

impl Error {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { message: message.into(), span, help: Help::None }
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { help: Help::Advice(advice.into()), ..self }
    }

    pub fn unknown<S: Into<String>>(
        span: Range<usize>,
        what: &str,
        name: &str,
        known: impl Iterator<Item = S>,
    ) -> Self {
        let help = Help::Choices(name.into(), known.map(Into::into).collect());
        Self { message: format!("no {what} `{name}`"), span, help }
    }
}
