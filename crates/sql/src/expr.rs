//! Expressions whose names have been resolved, and their evaluation.

use std::{borrow::Cow, mem::discriminant, ops::Range};

use ebbway_records::Value;
use smallvec::SmallVec;

use crate::{coerce, functions::Function};

static NULL: Value = Value::Null;

/// A table of FROM, and one of the columns that the query reads of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub table: usize,
    pub column: usize,
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    /// A row of one table, in which the query's columns are at `places`. A place past the values has the key.
    Spread { values: &'a [Value], places: &'a [usize], key: &'a Value },
    /// Just the query's columns of one table.
    Own(&'a [Value]),
    /// The query's columns of each table. They are empty where a left join found no match.
    Joined(&'a [&'a [Value]]),
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn get(self, Place { table, column }: Place) -> &'a Value {
        match self {
            Self::Spread { values, places, key } => values.get(places[column]).unwrap_or(key),
            Self::Own(values) => &values[column],
            Self::Joined(tables) => tables[table].get(column).unwrap_or(&NULL),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr(pub(crate) Node);

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Literal(Value),
    /// With its place in the SQL.
    Column(Place, Range<usize>),
    /// Only until the query's grouping is bound.
    Aggregate(usize),
    Call(Operator, Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operator {
    And,
    Or,
    Not,
    /// Whether it holds for less, equal and greater.
    Compare([bool; 3]),
    Is,
    /// The first operand among these sorted constants, or among the other operands.
    In(Vec<Value>),
    /// Conditions and results in turn, and perhaps one for otherwise.
    Case,
    Coalesce,
    /// Makes a number of text that is one.
    Numeric,
    Arithmetic(Arithmetic),
    Function(Function),
}

pub(crate) const EQUAL: Operator = Operator::Compare([false, true, false]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Literal(a), Self::Literal(b)) => discriminant(a) == discriminant(b) && a == b,
            (Self::Column(a, _), Self::Column(b, _)) => a == b,
            (Self::Aggregate(a), Self::Aggregate(b)) => a == b,
            (Self::Call(a, of_a), Self::Call(b, of_b)) => a == b && of_a == of_b,
            _ => false,
        }
    }
}

impl Expr {
    pub(crate) fn call(operator: Operator, operands: impl Into<Vec<Self>>) -> Self {
        Self(Node::Call(operator, operands.into()))
    }

    /// Which of the columns that the query reads of its first table it is, if it is just one.
    pub fn as_column(&self) -> Option<usize> {
        match self.0 {
            Node::Column(Place { table: 0, column }, _) => Some(column),
            _ => None,
        }
    }

    /// A bit for each table that it reads.
    pub(crate) fn tables(&self) -> u32 {
        match &self.0 {
            Node::Column(place, _) => 1 << place.table,
            Node::Call(_, operands) => operands.iter().fold(0, |tables, operand| tables | operand.tables()),
            Node::Literal(_) | Node::Aggregate(_) => 0,
        }
    }

    /// The conditions that must all hold for it to.
    pub(crate) fn conjuncts(&self) -> Vec<&Self> {
        match &self.0 {
            Node::Call(Operator::And, operands) => operands.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    #[inline(always)]
    pub fn eval<'a>(&'a self, row: Row<'a>) -> Cow<'a, Value> {
        match &self.0 {
            Node::Column(place, _) => Cow::Borrowed(row.get(*place)),
            Node::Literal(value) => Cow::Borrowed(value),
            Node::Call(operator, operands) => operator.apply(operands, row),
            Node::Aggregate(_) => unreachable!("binding turns aggregates into columns"),
        }
    }

    /// Shows `visit` the value, which for a column or a constant is quicker than `eval`.
    #[inline(always)]
    pub fn with<T>(&self, row: Row, visit: impl FnOnce(&Value) -> T) -> T {
        let computed;
        visit(match &self.0 {
            Node::Column(place, _) => row.get(*place),
            Node::Literal(value) => value,
            Node::Call(Operator::Numeric, operands)
                if let Node::Column(place, _) = operands[0].0
                    && row.get(place).number().is_some() =>
            {
                row.get(place)
            }
            _ => {
                computed = self.eval(row);
                &computed
            }
        })
    }

    #[inline]
    pub fn holds(&self, row: Row) -> bool {
        self.truth(row) == Some(true)
    }

    #[inline]
    fn truth(&self, row: Row) -> Option<bool> {
        match &self.0 {
            Node::Call(operator, operands) => operator.test(operands, row),
            _ => self.with(row, coerce::truth),
        }
    }
}

impl Operator {
    fn apply<'a>(&'a self, operands: &'a [Expr], row: Row<'a>) -> Cow<'a, Value> {
        let operand = |index: usize| operands[index].eval(row);
        match self {
            Self::Case => {
                let chosen = operands.chunks(2).find(|branch| branch.len() == 1 || branch[0].holds(row));
                chosen.map_or(Cow::Borrowed(&NULL), |branch| branch[branch.len() - 1].eval(row))
            }
            Self::Numeric => Cow::Owned(coerce::numeric(&operand(0)).into_owned()),
            Self::Coalesce => {
                (0..operands.len()).map(operand).find(|value| !value.is_null()).unwrap_or_default()
            }
            Self::Arithmetic(arithmetic) => {
                Cow::Owned(operands[0].with(row, |a| operands[1].with(row, |b| arithmetic.apply(a, b))))
            }
            Self::Function(function) => {
                Cow::Owned(function.apply(&(0..operands.len()).map(operand).collect::<SmallVec<_, 3>>()))
            }
            _ => {
                Cow::Owned(self.test(operands, row).map_or(Value::Null, |truth| Value::Integer(truth.into())))
            }
        }
    }

    fn test(&self, operands: &[Expr], row: Row) -> Option<bool> {
        match self {
            Self::And | Self::Or => {
                let decisive = Some(matches!(self, Self::Or));
                match operands[0].truth(row) {
                    first if first == decisive => decisive,
                    first => Some(operands[1].truth(row))
                        .filter(|&second| second == decisive || first.is_some())?,
                }
            }
            Self::Not => operands[0].truth(row).map(|truth| !truth),
            Self::Compare(holds_for) => operands[0].with(row, |a| {
                operands[1].with(row, |b| {
                    (!a.is_null() && !b.is_null()).then(|| holds_for[(a.cmp(b) as i8 + 1) as usize])
                })
            }),
            Self::Is => Some(operands[0].with(row, |a| operands[1].with(row, |b| a == b))),
            Self::In(constants) => operands[0].with(row, |value| {
                is_among(value, constants, operands[1..].iter().map(|other| other.eval(row)))
            }),
            _ => coerce::truth(&self.apply(operands, row)),
        }
    }
}

fn is_among<'a>(
    value: &Value,
    constants: &'a [Value],
    others: impl Iterator<Item = Cow<'a, Value>>,
) -> Option<bool> {
    let found = constants.binary_search(value).ok().map(|index| &constants[index]);
    let mut is_unknown = false;
    // If the constants have a NULL, it is the first.
    for candidate in [found, constants.first()].into_iter().flatten().map(Cow::Borrowed).chain(others) {
        is_unknown |= value.is_null() || candidate.is_null();
        if *candidate == *value && !value.is_null() {
            return Some(true);
        }
    }
    (!is_unknown).then_some(false)
}

impl Arithmetic {
    /// Integers that overflow become reals, and division by zero gives NULL.
    #[inline]
    fn apply(self, a: &Value, b: &Value) -> Value {
        let numbers = (coerce::number(a), coerce::number(b));
        if let (Value::Integer(a), Value::Integer(b)) = numbers
            && let Some(exact) = self.of_integers(a, b)
        {
            return Value::Integer(exact);
        }
        let (Some(x), Some(y)) = (numbers.0.number(), numbers.1.number()) else { return Value::Null };
        Value::real(match self {
            Self::Add => x + y,
            Self::Subtract => x - y,
            Self::Multiply => x * y,
            Self::Divide if y == 0.0 => f64::NAN,
            Self::Divide => x / y,
            Self::Remainder => {
                let remainder = || self.of_integers(coerce::integer(a)?, coerce::integer(b)?);
                remainder().map_or(f64::NAN, |remainder| remainder as f64)
            }
        })
    }

    #[inline]
    fn of_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => (b != 0).then(|| a.wrapping_rem(b)),
        }
    }
}
