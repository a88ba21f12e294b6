//! Puts the clauses of a statement together, once its tables are known.

use std::ops::Range;

use sqlparser::ast;

use crate::{
    Affinity, Column, Error, Expr, Finish, Grouping, Input, Knowledge, Select, Statement, Table,
    expr::{EQUAL, Node, Place},
    lower::{Lowering, Typed},
    scope::{Entry, Scope},
    select::SortKey,
    syntax::{Item, Placed},
};

/// The columns of the result, before any grouping.
#[derive(Default)]
struct Outputs {
    columns: Vec<Column>,
    exprs: Vec<Expr>,
}

impl Statement {
    /// `tables` has one for each of [`tables`](Self::tables).
    pub fn bind(&self, tables: Vec<Table>) -> Result<Select, Error> {
        let mut lowering = Lowering::new(self.scope(tables)?, &self.text);
        let using = self.using(&mut lowering.scope)?;
        let mut outputs = self.outputs(&mut lowering)?;
        let mut inputs = Vec::new();
        for ((from, mut conditions), index) in self.from.iter().zip(using).zip(0..) {
            if let Some(on) = &from.on {
                conditions.push(lowering.of_rows("ON", on)?);
            }
            if conditions.iter().any(|condition| condition.tables() >> index > 1) {
                return Err(Error::new(from.table.span.clone(), "its ON reads a table that is joined later"));
            }
            let is_last_of_its_table = !self.from[index + 1..]
                .iter()
                .any(|later| later.table.it.eq_ignore_ascii_case(&from.table.it));
            inputs.push(Input {
                is_last_of_its_table,
                is_outer: from.is_outer,
                conditions,
                ..Input::default()
            });
        }
        let filter = self.filter.as_ref().map(|filter| lowering.of_rows("WHERE", filter)).transpose()?;
        let keys = self
            .group_by
            .iter()
            .map(|key| group_key(key, &outputs, &mut lowering))
            .collect::<Result<Vec<_>, _>>()?;
        let is_grouped = !keys.is_empty() || lowering.aggregates.width() > 0;
        let having =
            self.having.as_ref().map(|Placed { it, span }| lowering.of_groups(it, span)).transpose()?;
        let finish = self.finish(&mut outputs, &mut lowering)?;
        if !is_grouped && (having.is_some() || lowering.aggregates.width() > 0) {
            let place = self.having.iter().chain(self.order_by.iter().map(|term| &term.by)).next();
            return Err(Error::new(
                place.map_or(0..0, |place| place.span.clone()),
                "this needs GROUP BY, or an aggregate in SELECT",
            ));
        }

        let Lowering { scope, aggregates, .. } = lowering;
        let is_pending = scope.entries.iter().any(|entry| entry.table.knowledge == Knowledge::Pending);
        let is_complete = !is_pending || !self.items.iter().any(|item| matches!(item.it, Item::All(_)));
        let lift = |expr| lift(expr, &keys, &scope);
        let (origins, mut exprs, mut grouping) = (outputs.exprs.clone(), outputs.exprs, None);
        if is_grouped {
            exprs = exprs.into_iter().map(lift).collect::<Result<_, _>>()?;
            let having = having.map(|having| lift(having.0)).transpose()?;
            grouping = Some(Grouping { keys, aggregates, having });
        }
        inputs.iter_mut().zip(scope.entries).for_each(|(input, entry)| input.columns = entry.used);
        let result = Table {
            columns: outputs.columns,
            knowledge: if is_complete { Knowledge::Complete } else { Knowledge::Pending },
            ..Table::default()
        };
        let mut select = Select { inputs, filter, grouping, result, origins, outputs: exprs, finish };
        match select.plan_joins() {
            Ok(()) => Ok(select),
            // With no header yet, both sides of `ON a = b` may have been taken for columns of one table.
            Err(index) if is_pending && select.inputs[index].has_an_equality() => Ok(select),
            Err(index) => Err(Error::new(
                self.from[index].table.span.clone(),
                "this join has no equality between its two sides",
            )
            .advise("join on one, as in `ON a.id = b.id`")),
        }
    }

    fn scope(&self, tables: Vec<Table>) -> Result<Scope, Error> {
        let mut scope = Scope { entries: Vec::new() };
        for (from, table) in self.from.iter().zip(tables) {
            let label = from
                .alias
                .clone()
                .unwrap_or_else(|| from.table.it.rsplit('.').next().unwrap_or_default().into());
            if scope.table(&label).is_some() {
                let refusal = Error::new(from.table.span.clone(), format!("two tables are called `{label}`"));
                return Err(
                    refusal.advise("give each a name of its own, as in `FROM readings a JOIN readings b`")
                );
            }
            scope.entries.push(Entry { label, table, used: Vec::new(), merged: Vec::new() });
        }
        Ok(scope)
    }

    /// The equalities that each table's USING stands for.
    fn using(&self, scope: &mut Scope) -> Result<Vec<Vec<Expr>>, Error> {
        let mut all = Vec::new();
        for (from, index) in self.from.iter().zip(0..) {
            let mut equalities = Vec::new();
            for Placed { it: name, span } in &from.using {
                let mut find = |tables: Range<usize>| match scope.known(tables.clone(), name, span)? {
                    Some(found) => Ok(found),
                    None => scope.assume(tables, name, span),
                };
                let (left, right) = (find(0..index)?, find(index..index + 1)?);
                scope.entries[index].merged.push(right.1.name.clone());
                equalities.push(
                    Typed::column(left, span.clone()).compare(EQUAL, Typed::column(right, span.clone())),
                );
            }
            all.push(equalities);
        }
        Ok(all)
    }

    fn outputs<'a>(&'a self, lowering: &mut Lowering<'a>) -> Result<Outputs, Error> {
        let (mut outputs, mut aliases) = (Outputs::default(), Vec::new());
        for Placed { it, span } in &self.items {
            match it {
                Item::All(label) => {
                    for found in expand(label.as_deref(), span, &mut lowering.scope)? {
                        outputs.push(found.1.name.clone(), Typed::column(found, span.clone()), span)?;
                    }
                }
                Item::One(expr, alias) => {
                    let typed = lowering.of_groups(expr, span)?;
                    let name = match (alias, &typed.0.0) {
                        (Some(alias), _) => alias,
                        (None, Node::Column(place, _)) if typed.1 != Affinity::None => {
                            &lowering.scope.entries[place.table].used[place.column]
                        }
                        _ => &self.text.sql[span.clone()],
                    };
                    outputs.push(name.into(), typed, span)?;
                    aliases.extend(alias.as_deref().map(|alias| (alias, &**expr)));
                }
            }
        }
        lowering.aliases = aliases;
        Ok(outputs)
    }

    /// A sort key that is not in the result is computed after its columns.
    fn finish(&self, outputs: &mut Outputs, lowering: &mut Lowering) -> Result<Finish, Error> {
        let mut order = Vec::new();
        for term in &self.order_by {
            let named = match &term.by.it {
                ast::Expr::Identifier(name) => {
                    outputs.columns.iter().position(|column| column.name.eq_ignore_ascii_case(&name.value))
                }
                _ => outputs.numbered(&term.by)?,
            };
            let index = match named {
                Some(index) => index,
                None => {
                    let Typed(expr, _) = lowering.of_groups(&term.by.it, &term.by.span)?;
                    outputs.exprs.iter().position(|output| *output == expr).unwrap_or_else(|| {
                        outputs.exprs.push(expr);
                        outputs.exprs.len() - 1
                    })
                }
            };
            if self.is_distinct && index >= outputs.columns.len() {
                return Err(Error::new(
                    term.by.span.clone(),
                    "with DISTINCT, ORDER BY takes only columns of the result",
                ));
            }
            order.push(SortKey { index, is_descending: term.is_descending, nulls_first: term.nulls_first });
        }
        Ok(Finish { is_distinct: self.is_distinct, order, limit: self.limit, offset: self.offset })
    }
}

impl Outputs {
    fn push(&mut self, name: String, Typed(expr, affinity): Typed, span: &Range<usize>) -> Result<(), Error> {
        if self.columns.iter().any(|column| column.name == name) {
            return Err(Error::new(span.clone(), format!("two columns of the result are called `{name}`"))
                .advise("list the columns, and rename one with AS"));
        }
        self.columns.push(Column {
            affinity: if affinity == Affinity::None { Affinity::Untyped } else { affinity },
            ..Column::new(name)
        });
        self.exprs.push(expr);
        Ok(())
    }

    /// The column that a term such as the `2` of `ORDER BY 2` stands for.
    fn numbered(&self, term: &Placed<ast::Expr>) -> Result<Option<usize>, Error> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = &term.it
        else {
            return Ok(None);
        };
        match digits.parse::<usize>() {
            Ok(number) if (1..=self.columns.len()).contains(&number) => Ok(Some(number - 1)),
            _ => Err(Error::new(term.span.clone(), format!("the result has no column number {digits}"))),
        }
    }
}

/// The columns that `*` or `label.*` stands for.
fn expand(
    label: Option<&str>,
    span: &Range<usize>,
    scope: &mut Scope,
) -> Result<Vec<(Place, Column)>, Error> {
    let tables = match label.map(|label| (label, scope.table(label))) {
        None => 0..scope.entries.len(),
        Some((_, Some(table))) => table..table + 1,
        Some((label, None)) => {
            return Err(Error::unknown(
                span.clone(),
                "table",
                label,
                scope.entries.iter().map(|entry| &entry.label),
            ));
        }
    };
    let mut all = Vec::new();
    for table in tables {
        let Entry { table: Table { columns, knowledge, .. }, merged, .. } = &scope.entries[table];
        if *knowledge == Knowledge::Open {
            return Err(Error::new(span.clone(), "the fields of a JSON topic are not known")
                .advise("name them here, or list the source's `columns`"));
        }
        let is_shown =
            |column: &&Column| !(column.is_hidden || label.is_none() && merged.contains(&column.name));
        let columns: Vec<_> = columns.iter().filter(is_shown).cloned().collect();
        all.extend(columns.into_iter().map(|column| scope.take(table, column)));
    }
    Ok(all)
}

fn group_key(term: &Placed<ast::Expr>, outputs: &Outputs, lowering: &mut Lowering) -> Result<Expr, Error> {
    match outputs.numbered(term)?.map(|index| &outputs.exprs[index]) {
        Some(expr) if has_aggregate(expr) => {
            Err(Error::new(term.span.clone(), "an aggregate cannot be in GROUP BY"))
        }
        Some(expr) => Ok(expr.clone()),
        None => lowering.of_rows("GROUP BY", term),
    }
}

fn has_aggregate(expr: &Expr) -> bool {
    matches!(&expr.0, Node::Aggregate(_))
        || matches!(&expr.0, Node::Call(_, operands) if operands.iter().any(has_aggregate))
}

/// Rewrites an expression to read a group: its keys as table 0, and its aggregates as table 1.
fn lift(expr: Expr, keys: &[Expr], scope: &Scope) -> Result<Expr, Error> {
    let column = |table, column| Ok(Expr(Node::Column(Place { table, column }, 0..0)));
    if let Some(index) = keys.iter().position(|key| *key == expr) {
        return column(0, index);
    }
    match expr.0 {
        Node::Aggregate(index) => column(1, index),
        Node::Call(operator, operands) => {
            let operands: Result<Vec<_>, _> =
                operands.into_iter().map(|operand| lift(operand, keys, scope)).collect();
            Ok(Expr::call(operator, operands?))
        }
        Node::Literal(_) => Ok(expr),
        Node::Column(place, span) => {
            let name = &scope.entries[place.table].used[place.column];
            Err(Error::new(span, format!("`{name}` is neither in GROUP BY nor in an aggregate"))
                .advise(format!("group by it, or take `last({name})`")))
        }
    }
}
