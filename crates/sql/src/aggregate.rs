//! Aggregates as accumulators that merge. Nothing is ever subtracted from one, so sums do not drift.

use ebbway_records::{Timestamp, Value};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::{Expr, Row, coerce};

/// When a row was: its time, and its rank among the rows of that time.
pub type Moment = (Timestamp, i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Count,
    CountDistinct,
    Sum,
    Total,
    Avg,
    Min,
    Max,
    Stddev,
    First,
    Last,
}

pub(crate) const KINDS: [(&str, Kind); 9] = [
    ("count", Kind::Count),
    ("sum", Kind::Sum),
    ("total", Kind::Total),
    ("avg", Kind::Avg),
    ("min", Kind::Min),
    ("max", Kind::Max),
    ("stddev", Kind::Stddev),
    ("first", Kind::First),
    ("last", Kind::Last),
];

/// What is known of one aggregate over some rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Accumulator {
    /// There has been no value but NULL.
    #[default]
    Empty,
    Count(u64),
    Distinct(Box<HashSet<Value>>),
    IntegerSum {
        count: u64,
        sum: i64,
    },
    /// `lost` is what rounding has taken from `sum`.
    RealSum {
        count: u64,
        sum: f64,
        lost: f64,
    },
    // The larger kinds are boxed, as a long window has many accumulators.
    Spread(Box<Deviations>),
    Extreme(Value),
    Dated(Box<(Moment, Value)>),
}
use Accumulator::*;

/// The mean is that of the distances from `origin`, which keeps small changes of a large reading.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deviations {
    count: f64,
    origin: f64,
    mean: f64,
    squares: f64,
}

impl Deviations {
    fn of(value: &Value) -> Self {
        Self { count: 1.0, origin: coerce::real(value).unwrap_or_default(), mean: 0.0, squares: 0.0 }
    }

    fn merge(&mut self, other: &Self) {
        let (distance, share) = (
            (other.origin - self.origin) + (other.mean - self.mean),
            other.count / (self.count + other.count),
        );
        self.squares += other.squares + distance * distance * self.count * share;
        (self.count, self.mean) = (self.count + other.count, self.mean + distance * share);
    }
}

/// The aggregates of a query. Their accumulators go about in slices, one for each.
#[derive(Clone, Debug, Default)]
pub struct Aggregates(pub(crate) Vec<(Kind, Expr)>);

impl Aggregates {
    pub fn width(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn add(&self, accumulators: &mut [Accumulator], row: Row, moment: Moment) {
        for ((kind, argument), accumulator) in self.0.iter().zip(accumulators) {
            argument.with(row, |value| accumulator.add(*kind, value, moment));
        }
    }

    /// `later` is of rows that came after those of `accumulators`.
    #[inline]
    pub fn merge<'a>(
        &self,
        accumulators: &mut [Accumulator],
        later: impl IntoIterator<Item = &'a Accumulator>,
    ) {
        for (((kind, _), accumulator), later) in self.0.iter().zip(accumulators).zip(later) {
            accumulator.merge(*kind, later);
        }
    }

    pub(crate) fn results(&self, accumulators: &[Accumulator]) -> impl Iterator<Item = Value> {
        self.0.iter().zip(accumulators).map(|((kind, _), accumulator)| accumulator.result(*kind))
    }
}

impl Accumulator {
    pub fn heap_bytes(&self) -> usize {
        match self {
            Distinct(values) => values.capacity() * size_of::<Value>(),
            Extreme(value) => value.heap_bytes(),
            Dated(dated) => size_of_val(&**dated) + dated.1.heap_bytes(),
            Spread(_) => size_of::<Deviations>(),
            _ => 0,
        }
    }

    /// The first arms are short cuts for what [`merge`](Self::merge) would do.
    #[inline(always)]
    fn add(&mut self, kind: Kind, value: &Value, moment: Moment) {
        match (&mut *self, value) {
            (_, Value::Null) => {}
            (Count(count), _) => *count += 1,
            (RealSum { count, sum, lost }, Value::Real(real)) => {
                *count += 1;
                add_exactly(sum, lost, *real);
            }
            (Extreme(Value::Real(extreme)), &Value::Real(real)) => {
                if if kind == Kind::Min { real < *extreme } else { real > *extreme } {
                    *extreme = real;
                }
            }
            _ => self.add_any(kind, value, moment),
        }
    }

    fn add_any(&mut self, kind: Kind, value: &Value, moment: Moment) {
        match self {
            Distinct(values) => _ = values.insert(value.clone()),
            Dated(dated) if (moment < dated.0) == (kind == Kind::First) => **dated = (moment, value.clone()),
            Dated(_) => {}
            Spread(spread) => spread.merge(&Deviations::of(value)),
            _ => self.merge(kind, &Self::of(kind, value, moment)),
        }
    }

    fn of(kind: Kind, value: &Value, moment: Moment) -> Self {
        match kind {
            Kind::Count => Count(1),
            Kind::CountDistinct => Distinct(Box::new(HashSet::from_iter([value.clone()]))),
            Kind::Sum | Kind::Total | Kind::Avg => match *coerce::numeric(value) {
                Value::Integer(sum) => IntegerSum { count: 1, sum },
                _ => RealSum { count: 1, sum: coerce::real(value).unwrap_or_default(), lost: 0.0 },
            },
            Kind::Stddev => Spread(Box::new(Deviations::of(value))),
            Kind::Min | Kind::Max => Extreme(value.clone()),
            Kind::First | Kind::Last => Dated(Box::new((moment, value.clone()))),
        }
    }

    #[inline]
    fn merge(&mut self, kind: Kind, later: &Self) {
        match (&mut *self, later) {
            (_, Empty) => {}
            (Count(count), Count(more)) => *count += more,
            (Distinct(values), Distinct(more)) => values.extend(more.iter().cloned()),
            (IntegerSum { count, sum }, IntegerSum { count: more, sum: term })
                if let Some(total) = sum.checked_add(*term) =>
            {
                (*count, *sum) = (*count + more, total);
            }
            (IntegerSum { .. } | RealSum { .. }, _) => {
                let ((count, mut sum, mut lost), (more, term, also_lost)) =
                    (self.real_sum(), later.real_sum());
                add_exactly(&mut sum, &mut lost, term);
                *self = RealSum { count: count + more, sum, lost: lost + also_lost };
            }
            (Spread(ours), Spread(theirs)) => ours.merge(theirs),
            (Extreme(ours), Extreme(theirs))
                if if kind == Kind::Min { theirs >= ours } else { theirs <= ours } => {}
            (Dated(ours), Dated(theirs)) if (theirs.0 < ours.0) != (kind == Kind::First) => {}
            _ => self.clone_from(later),
        }
    }

    /// The count, the sum and what it has lost.
    #[inline]
    fn real_sum(&self) -> (u64, f64, f64) {
        match *self {
            RealSum { count, sum, lost } => (count, sum, lost),
            IntegerSum { count, sum } => (count, sum as f64, (i128::from(sum) - sum as f64 as i128) as f64),
            _ => (0, 0.0, 0.0),
        }
    }

    fn result(&self, kind: Kind) -> Value {
        match (self, kind) {
            (Empty, Kind::Count | Kind::CountDistinct) => Value::Integer(0),
            (Empty, Kind::Total) => Value::Real(0.0),
            (Empty, _) => Value::Null,
            (Count(count), _) => Value::Integer(*count as i64),
            (Distinct(values), _) => Value::Integer(values.len() as i64),
            (IntegerSum { sum, .. }, Kind::Sum) => Value::Integer(*sum),
            (IntegerSum { .. } | RealSum { .. }, _) => {
                let (count, sum, lost) = self.real_sum();
                let total = if lost.is_finite() { sum + lost } else { sum };
                Value::real(if kind == Kind::Avg { total / count as f64 } else { total })
            }
            // For one value this is 0 / 0, and so NULL.
            (Spread(spread), _) => Value::real((spread.squares / (spread.count - 1.0)).sqrt()),
            (Extreme(value), _) => value.clone(),
            (Dated(dated), _) => dated.1.clone(),
        }
    }
}

/// Knuth's two-sum: the rounding error of an addition is itself a float.
#[inline(always)]
fn add_exactly(sum: &mut f64, lost: &mut f64, term: f64) {
    let total = *sum + term;
    let taken = total - *sum;
    *lost += (*sum - (total - taken)) + (term - taken);
    *sum = total;
}
