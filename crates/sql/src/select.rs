//! A query whose names are resolved, and the steps of its evaluation.

use std::{cmp::Ordering, collections::BTreeMap};

use ebbway_records::Value;
use foldhash::HashSet;
use smallvec::SmallVec;

use crate::{Accumulator, Aggregates, Expr, Moment, Row, Table};

/// A join can give the product of its tables' sizes, which no memory holds.
pub const MAX_ROWS: usize = 1_000_000;

#[derive(Debug)]
pub struct Select {
    pub inputs: Vec<Input>,
    pub(crate) filter: Option<Expr>,
    pub grouping: Option<Grouping>,
    /// The columns of the result.
    pub result: Table,
    /// Each of those as it was written, in terms of the inputs.
    pub origins: Vec<Expr>,
    /// The same in terms of a group, if there are groups. After them come the sort keys that they lack.
    pub(crate) outputs: Vec<Expr>,
    pub finish: Finish,
}

/// A table of FROM.
#[derive(Debug, Default)]
pub struct Input {
    /// The columns that the query reads. Expressions count among these.
    pub columns: Vec<String>,
    /// Rows that can be joined have the same values for these, in every table. Empty if there are no such.
    pub partition_by: Vec<Expr>,
    /// No later one is the same table.
    pub is_last_of_its_table: bool,
    pub(crate) is_outer: bool,
    /// Those of its ON or USING.
    pub(crate) conditions: Vec<Expr>,
    /// Pairs that must be equal: of the tables before, and of this one.
    pub(crate) keys: Vec<(Expr, Expr)>,
    /// A row for which one of these does not hold can change no result.
    pub(crate) prerequisites: Vec<Expr>,
}

#[derive(Debug)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub aggregates: Aggregates,
    pub(crate) having: Option<Expr>,
}

/// The steps that need all the result's rows together.
#[derive(Debug)]
pub struct Finish {
    pub(crate) is_distinct: bool,
    pub(crate) order: Vec<SortKey>,
    pub(crate) limit: Option<usize>,
    pub(crate) offset: usize,
}

#[derive(Debug)]
pub(crate) struct SortKey {
    pub index: usize,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl Select {
    /// Whether a row passes WHERE.
    #[inline]
    pub fn keeps(&self, row: Row) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.holds(row))
    }

    /// The result's row for a row of a query without groups.
    #[inline]
    pub fn project(&self, row: Row) -> Vec<Value> {
        self.outputs.iter().map(|output| output.eval(row).into_owned()).collect()
    }

    /// The result's row for a group, if it passes HAVING.
    pub fn conclude(&self, key: &[Value], accumulators: &[Accumulator]) -> Option<Vec<Value>> {
        let Grouping { aggregates, having, .. } = self.grouping.as_ref()?;
        let results: SmallVec<Value, 8> = aggregates.results(accumulators).collect();
        let group = Row::Joined(&[key, &results]);
        having.as_ref().is_none_or(|having| having.holds(group)).then(|| self.project(group))
    }

    /// The groups of the joined rows. With no GROUP BY there is always one. `None` if there are over [`MAX_ROWS`].
    pub fn groups(
        &self,
        tables: &[Vec<(Moment, &[Value])>],
    ) -> Option<BTreeMap<Vec<Value>, Vec<Accumulator>>> {
        let Grouping { keys, aggregates, .. } = self.grouping.as_ref()?;
        let empty = || vec![Accumulator::Empty; aggregates.width()];
        let (mut groups, mut key) =
            (BTreeMap::from_iter(keys.is_empty().then(|| (Vec::new(), empty()))), Vec::new());
        self.join(tables, &mut |row, moment| {
            key.clear();
            key.extend(keys.iter().map(|key| key.eval(row).into_owned()));
            match groups.get_mut(&key) {
                Some(accumulators) => aggregates.add(accumulators, row, moment),
                None => aggregates.add(groups.entry(key.clone()).or_insert_with(empty), row, moment),
            }
            (groups.len() <= MAX_ROWS).then_some(())
        })?;
        Some(groups)
    }

    /// The result over whole tables, but for its [`Finish`]. `None` if it has over [`MAX_ROWS`].
    pub fn evaluate(&self, tables: &[Vec<(Moment, &[Value])>]) -> Option<Vec<Vec<Value>>> {
        if self.grouping.is_some() {
            return Some(
                self.groups(tables)?.iter().filter_map(|(key, group)| self.conclude(key, group)).collect(),
            );
        }
        let mut rows = Vec::new();
        self.join(tables, &mut |row, _| {
            rows.push(self.project(row));
            if rows.len() > MAX_ROWS {
                self.finish.prune(&mut rows);
                return (rows.len() <= MAX_ROWS / 2).then_some(());
            }
            Some(())
        })?;
        Some(rows)
    }
}

impl Finish {
    pub fn is_needed(&self) -> bool {
        self.is_distinct || !self.order.is_empty() || self.limit.is_some()
    }

    /// Sorts some of the rows, and drops those that cannot be in the result whatever the others are.
    pub fn prune(&self, rows: &mut Vec<Vec<Value>>) {
        if self.is_distinct {
            let mut seen = HashSet::default();
            rows.retain(|row| seen.insert(row.clone()));
        }
        // Ties go by the rows themselves, so that it does not matter where or in which order they were found.
        if self.is_needed() {
            rows.sort_by(|a, b| self.compare(a, b).then_with(|| a.cmp(b)));
        }
        rows.truncate(self.limit.map_or(usize::MAX, |limit| limit.saturating_add(self.offset)));
    }

    pub fn apply(&self, rows: &mut Vec<Vec<Value>>) {
        self.prune(rows);
        rows.drain(..self.offset.min(rows.len()));
    }

    fn compare(&self, a: &[Value], b: &[Value]) -> Ordering {
        let by_key = |&SortKey { index, is_descending, nulls_first }: &SortKey| {
            let (a, b) = (&a[index], &b[index]);
            let is_reversed = if a.is_null() || b.is_null() { !nulls_first } else { is_descending };
            if is_reversed { b.cmp(a) } else { a.cmp(b) }
        };
        self.order.iter().map(by_key).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}
