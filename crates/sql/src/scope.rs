//! Finds the table and column that a name stands for.

use std::ops::Range;

use ebbway_records::find_column;

use crate::{Error, expr::Place};

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub knowledge: Knowledge,
    /// That of a column which is taken on trust.
    pub affinity: Affinity,
}

/// What a comparison converts its sides to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Affinity {
    /// Not a column.
    None,
    #[default]
    Untyped,
    /// The same, but it may have numbers in quotes, as JSON does. Beside anything but text they count as numbers.
    Quoted,
    Text,
    Numeric,
}

/// How much `columns` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Knowledge {
    /// There are no others.
    #[default]
    Complete,
    /// They are those seen so far, and any other name may turn up.
    Sampled,
    /// Any name may turn up, and `*` has no meaning.
    Open,
    /// A header will say, so whatever might be right passes.
    Pending,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub affinity: Affinity,
    /// `*` leaves it out.
    pub is_hidden: bool,
}

impl Column {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), affinity: Affinity::Untyped, is_hidden: false }
    }
}

impl Table {
    pub fn find(&self, name: &str) -> Option<&Column> {
        let names: Vec<_> = self.columns.iter().map(|column| column.name.clone()).collect();
        Some(&self.columns[find_column(&names, name)?])
    }

    /// Also takes a name on trust, where the table may have more columns.
    pub fn find_or_assume(&self, name: &str) -> Option<Column> {
        self.find(name)
            .cloned()
            .or_else(|| (self.knowledge != Knowledge::Complete).then(|| Column::new(name)))
    }
}

/// A table of FROM, with the columns that the query reads so far.
pub(crate) struct Entry {
    pub label: String,
    pub table: Table,
    pub used: Vec<String>,
    /// The columns of its USING, for which the table on its left answers.
    pub merged: Vec<String>,
}

pub(crate) struct Scope {
    pub entries: Vec<Entry>,
}

impl Scope {
    pub fn table(&self, label: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.label.eq_ignore_ascii_case(label))
    }

    /// Looks among the columns that `tables` are known to have.
    pub fn known(
        &mut self,
        tables: Range<usize>,
        name: &str,
        span: &Range<usize>,
    ) -> Result<Option<(Place, Column)>, Error> {
        let is_qualified = tables.len() == 1;
        let found = tables.filter_map(|table| {
            let entry = &self.entries[table];
            let column = entry
                .table
                .find(name)
                .filter(|column| is_qualified || !entry.merged.contains(&column.name))?;
            Some((table, column.clone()))
        });
        match &found.collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [(table, column)] => Ok(Some(self.take(*table, column.clone()))),
            [(table, _), ..] => Err(self.ambiguous(*table, name, span)),
        }
    }

    /// Takes the name for a column of the one table that may have more.
    pub fn assume(
        &mut self,
        tables: Range<usize>,
        name: &str,
        span: &Range<usize>,
    ) -> Result<(Place, Column), Error> {
        let knowledge = |table: &usize| self.entries[*table].table.knowledge;
        let open: Vec<_> = tables.clone().filter(|table| knowledge(table) != Knowledge::Complete).collect();
        match open[..] {
            [] => {
                let known = self.entries[tables].iter().flat_map(|entry| &entry.table.columns);
                Err(Error::unknown(span.clone(), "column", name, known.map(|column| &column.name)))
            }
            [table, _, ..] if open.iter().all(|table| knowledge(table) != Knowledge::Pending) => {
                Err(self.ambiguous(table, name, span))
            }
            [table, ..] => {
                let column = Column { affinity: self.entries[table].table.affinity, ..Column::new(name) };
                if self.entries[table].table.knowledge != Knowledge::Pending || self.entries.len() == 1 {
                    self.entries[table].table.columns.push(Column { is_hidden: true, ..column.clone() });
                }
                Ok(self.take(table, column))
            }
        }
    }

    pub fn take(&mut self, table: usize, column: Column) -> (Place, Column) {
        let used = &mut self.entries[table].used;
        let index =
            used.iter().position(|name| name.eq_ignore_ascii_case(&column.name)).unwrap_or_else(|| {
                used.push(column.name.clone());
                used.len() - 1
            });
        (Place { table, column: index }, column)
    }

    fn ambiguous(&self, table: usize, name: &str, span: &Range<usize>) -> Error {
        Error::new(span.clone(), format!("`{name}` may be a column of several tables"))
            .advise(format!("name the table too, as in `{}.{name}`", self.entries[table].label))
    }
}
