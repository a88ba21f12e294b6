//! Hash joins, and what can be done for them before rows are brought together.

use ebbway_records::Value;
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{
    Expr, Input, Moment, Row, Select,
    expr::{EQUAL, Node},
};

type Key = SmallVec<Value, 2>;
/// The places in a table of the rows with each key.
type Index = HashMap<Key, SmallVec<u32, 2>>;

/// `None` if a part is NULL, which equals nothing.
fn key<'a>(exprs: impl Iterator<Item = &'a Expr>, row: Row) -> Option<Key> {
    exprs.map(|expr| Some(expr.eval(row).into_owned()).filter(|value| !value.is_null())).collect()
}

fn as_equality(condition: &Expr) -> Option<(&Expr, &Expr)> {
    match &condition.0 {
        Node::Call(operator, operands) if *operator == EQUAL => Some((&operands[0], &operands[1])),
        _ => None,
    }
}

impl Input {
    /// Whether a row of this table can have any part in a result.
    pub fn needs(&self, row: Row) -> bool {
        self.prerequisites.iter().all(|condition| condition.holds(row))
    }

    pub(crate) fn has_an_equality(&self) -> bool {
        self.conditions.iter().flat_map(Expr::conjuncts).any(|condition| as_equality(condition).is_some())
    }
}

impl Select {
    /// Fails with the number of a table that no equality joins.
    pub(crate) fn plan_joins(&mut self) -> Result<(), usize> {
        let of_inner_joins =
            self.inputs.iter().filter(|input| !input.is_outer).flat_map(|input| &input.conditions);
        let required: Vec<Expr> =
            of_inner_joins.chain(&self.filter).flat_map(Expr::conjuncts).cloned().collect();
        for (index, input) in self.inputs.iter_mut().enumerate() {
            let own = 1 << index;
            let conditions: Vec<&Expr> = if input.is_outer {
                input.conditions.iter().flat_map(Expr::conjuncts).collect()
            } else {
                required.iter().collect()
            };
            input.prerequisites =
                conditions.iter().copied().filter(|condition| condition.tables() == own).cloned().collect();
            let pairs = conditions.into_iter().filter_map(as_equality).flat_map(|(a, b)| [(a, b), (b, a)]);
            let keys =
                pairs.filter(|(before, ours)| (1..own).contains(&before.tables()) && ours.tables() == own);
            input.keys = keys.map(|(before, ours)| (before.clone(), ours.clone())).collect();
            if index > 0 && input.keys.is_empty() {
                return Err(index);
            }
        }
        let candidates = self.inputs.get(1).map_or(&[][..], |second| &second.keys);
        for chain in
            candidates.iter().filter_map(|(first, _)| self.equal_throughout(first)).collect::<Vec<_>>()
        {
            self.inputs.iter_mut().zip(chain).for_each(|(input, expr)| input.partition_by.push(expr));
        }
        Ok(())
    }

    /// For each table, an expression that equals `first` in all rows that are joined.
    fn equal_throughout(&self, first: &Expr) -> Option<Vec<Expr>> {
        let mut chain = vec![first.clone()];
        for input in &self.inputs[1..] {
            // More than a plain column could have a value even where a left join found no row.
            let links = |before: &Expr| {
                let table = chain.iter().position(|link| link == before);
                table
                    .is_some_and(|table| !self.inputs[table].is_outer || matches!(before.0, Node::Column(..)))
            };
            chain.push(input.keys.iter().find(|(before, _)| links(before))?.1.clone());
        }
        Some(chain)
    }

    /// Shows `visit` each joined row that passes WHERE, with the moment of its latest part, until it gives `None`.
    pub(crate) fn join(
        &self,
        tables: &[Vec<(Moment, &[Value])>],
        visit: &mut dyn FnMut(Row, Moment) -> Option<()>,
    ) -> Option<()> {
        let mut joined: Vec<&[Value]> = vec![&[]; tables.len()];
        let mut indexes = vec![Index::default(); tables.len()];
        for (table, rows) in tables.iter().enumerate().skip(1) {
            indexes[table].reserve(rows.len());
            for (&(_, values), place) in rows.iter().zip(0..) {
                joined[table] = values;
                if let Some(key) =
                    key(self.inputs[table].keys.iter().map(|(_, ours)| ours), Row::Joined(&joined))
                {
                    indexes[table].entry(key).or_default().push(place);
                }
            }
        }
        let mut probe = Probe { select: self, tables, indexes: &indexes, joined, visit };
        for &(moment, values) in &tables[0] {
            probe.joined[0] = values;
            probe.extend(1, moment)?;
        }
        Some(())
    }
}

struct Probe<'a> {
    select: &'a Select,
    tables: &'a [Vec<(Moment, &'a [Value])>],
    indexes: &'a [Index],
    joined: Vec<&'a [Value]>,
    visit: &'a mut dyn FnMut(Row, Moment) -> Option<()>,
}

impl Probe<'_> {
    /// Goes on from a row of each table before `table`.
    fn extend(&mut self, table: usize, moment: Moment) -> Option<()> {
        let Some(input) = self.select.inputs.get(table) else {
            let row = Row::Joined(&self.joined);
            return if self.select.keeps(row) { (self.visit)(row, moment) } else { Some(()) };
        };
        let (key, mut is_matched) =
            (key(input.keys.iter().map(|(before, _)| before), Row::Joined(&self.joined)), false);
        for &place in key.and_then(|key| self.indexes[table].get(&key)).into_iter().flatten() {
            let (own_moment, values) = self.tables[table][place as usize];
            self.joined[table] = values;
            if input.conditions.iter().all(|condition| condition.holds(Row::Joined(&self.joined))) {
                is_matched = true;
                self.extend(table + 1, moment.max(own_moment))?;
            }
        }
        if input.is_outer && !is_matched {
            self.joined[table] = &[];
            self.extend(table + 1, moment)?;
        }
        Some(())
    }
}
