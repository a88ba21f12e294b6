//! The scalar functions, and the operators that behave as they do.

use std::{borrow::Cow, f64::consts::PI, fmt, ops::RangeInclusive};

use compact_str::CompactString;
use ebbway_records::Value;

use crate::coerce::{integer, numeric, real, text};

/// Past this, `replace` gives NULL. A few nested calls could otherwise take any memory.
const MAX_TEXT_BYTES: usize = 1 << 20;
const ANY: usize = 1000;

type Arguments<'a> = [Cow<'a, Value>];

#[derive(Clone, Copy)]
enum Body {
    /// Of one argument that is a number, or all of whose text is.
    Maths(fn(f64) -> f64),
    /// It is not called if any argument is NULL, and `None` is NULL too.
    Strict(fn(&Arguments) -> Option<Value>),
    Lenient(fn(&Arguments) -> Value),
}
use Body::*;

struct Definition(&'static str, RangeInclusive<usize>, Body);

#[derive(Clone, Copy)]
pub(crate) struct Function(&'static Definition);

/// Those that are not words stand for operators and conversions.
static DEFINITIONS: &[Definition] = &[
    Definition("||", 2..=2, Strict(|all| Some(concat(all)))),
    Definition("&", 2..=2, Strict(|all| bits(all, |a, b| a & b))),
    Definition("|", 2..=2, Strict(|all| bits(all, |a, b| a | b))),
    Definition("<<", 2..=2, Strict(|all| bits(all, shift_left))),
    Definition(">>", 2..=2, Strict(|all| bits(all, |a, b| shift_left(a, b.saturating_neg())))),
    Definition("~", 1..=1, Strict(|all| Some(Value::Integer(!integer(&all[0])?)))),
    Definition("(like)", 2..=3, Strict(like)),
    Definition("(integer)", 1..=1, Strict(|all| integer(&all[0]).map(Value::Integer))),
    Definition("(real)", 1..=1, Strict(|all| real(&all[0]).map(Value::Real))),
    Definition("(text)", 1..=1, Strict(|all| Some(concat(all)))),
    Definition("abs", 1..=1, Strict(abs)),
    Definition("acos", 1..=1, Maths(f64::acos)),
    Definition("asin", 1..=1, Maths(f64::asin)),
    Definition("atan", 1..=1, Maths(f64::atan)),
    Definition("atan2", 2..=2, Strict(|all| of_two(all, f64::atan2))),
    Definition("ceil", 1..=1, Strict(|all| to_whole(all, f64::ceil))),
    Definition("ceiling", 1..=1, Strict(|all| to_whole(all, f64::ceil))),
    Definition("concat", 1..=ANY, Lenient(concat)),
    Definition("cos", 1..=1, Maths(f64::cos)),
    Definition("degrees", 1..=1, Maths(|x| x * (180.0 / PI))),
    Definition("exp", 1..=1, Maths(f64::exp)),
    Definition("floor", 1..=1, Strict(|all| to_whole(all, f64::floor))),
    Definition("instr", 2..=2, Strict(instr)),
    Definition("length", 1..=1, Strict(|all| Some(Value::Integer(text(&all[0]).chars().count() as i64)))),
    Definition("ln", 1..=1, Maths(|x| positive(x).ln())),
    Definition("log", 1..=2, Strict(log)),
    Definition("log10", 1..=1, Maths(|x| positive(x).log10())),
    Definition("log2", 1..=1, Maths(|x| positive(x).log2())),
    Definition("lower", 1..=1, Strict(|all| Some(Value::Text(text(&all[0]).to_ascii_lowercase())))),
    Definition("ltrim", 1..=2, Strict(|all| trim(all, true, false))),
    Definition("max", 2..=ANY, Strict(|all| Some(all.iter().rev().max()?.clone().into_owned()))),
    Definition("min", 2..=ANY, Strict(|all| Some(all.iter().rev().min()?.clone().into_owned()))),
    Definition("mod", 2..=2, Strict(|all| of_two(all, |a, b| a % b))),
    Definition(
        "nullif",
        2..=2,
        Lenient(|all| if all[0] == all[1] { Value::Null } else { all[0].clone().into_owned() }),
    ),
    Definition("pi", 0..=0, Lenient(|_| Value::Real(PI))),
    Definition("pow", 2..=2, Strict(|all| of_two(all, f64::powf))),
    Definition("power", 2..=2, Strict(|all| of_two(all, f64::powf))),
    Definition("radians", 1..=1, Maths(|x| x * (PI / 180.0))),
    Definition("replace", 3..=3, Lenient(replace)),
    Definition("round", 1..=2, Strict(round)),
    Definition("rtrim", 1..=2, Strict(|all| trim(all, false, true))),
    Definition("sign", 1..=1, Strict(|all| Some(Value::Integer(exact(&all[0])?.partial_cmp(&0.0)? as i64)))),
    Definition("sin", 1..=1, Maths(f64::sin)),
    Definition("sqrt", 1..=1, Maths(f64::sqrt)),
    Definition("substr", 2..=3, Strict(substr)),
    Definition("substring", 2..=3, Strict(substr)),
    Definition("tan", 1..=1, Maths(f64::tan)),
    Definition("trim", 1..=2, Strict(|all| trim(all, true, true))),
    Definition("trunc", 1..=1, Strict(|all| to_whole(all, f64::trunc))),
    Definition("typeof", 1..=1, Lenient(type_of)),
    Definition("upper", 1..=1, Strict(|all| Some(Value::Text(text(&all[0]).to_ascii_uppercase())))),
];

impl Function {
    pub fn named(name: &str) -> Option<Self> {
        DEFINITIONS.iter().find(|definition| definition.0 == name).map(Self)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        DEFINITIONS.iter().map(|definition| definition.0).filter(|name| name.starts_with(char::is_alphabetic))
    }

    pub fn arity(self) -> RangeInclusive<usize> {
        self.0.1.clone()
    }

    pub fn apply(self, arguments: &Arguments) -> Value {
        match self.0.2 {
            Maths(function) => exact(&arguments[0]).map_or(Value::Null, |x| Value::real(function(x))),
            Strict(_) if arguments.iter().any(|argument| argument.is_null()) => Value::Null,
            Strict(function) => function(arguments).unwrap_or_default(),
            Lenient(function) => function(arguments),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.0.0)
    }
}

fn exact(value: &Value) -> Option<f64> {
    numeric(value).number()
}

fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

fn of_two(all: &Arguments, function: fn(f64, f64) -> f64) -> Option<Value> {
    Some(Value::real(function(exact(&all[0])?, exact(&all[1])?)))
}

fn bits(all: &Arguments, function: fn(i64, i64) -> i64) -> Option<Value> {
    Some(Value::Integer(function(integer(&all[0])?, integer(&all[1])?)))
}

fn shift_left(value: i64, by: i64) -> i64 {
    let distance = by.unsigned_abs().min(64) as u32;
    if by < 0 { value.unbounded_shr(distance) } else { value.unbounded_shl(distance) }
}

fn abs(all: &Arguments) -> Option<Value> {
    match *all[0] {
        Value::Integer(integer) if integer != i64::MIN => Some(Value::Integer(integer.abs())),
        _ => Some(Value::Real(real(&all[0])?.abs())),
    }
}

fn to_whole(all: &Arguments, function: fn(f64) -> f64) -> Option<Value> {
    match *numeric(&all[0]) {
        Value::Integer(integer) => Some(Value::Integer(integer)),
        Value::Real(real) => Some(Value::Real(function(real))),
        _ => None,
    }
}

fn log(all: &Arguments) -> Option<Value> {
    let first = positive(exact(&all[0])?);
    Some(Value::real(match all.get(1) {
        None => first.log10(),
        Some(x) => positive(real(x)?).ln() / positive(first.ln()),
    }))
}

/// To the nearest decimal, and from halfway away from zero.
fn round(all: &Arguments) -> Option<Value> {
    let (x, places) =
        (real(&all[0])?, all.get(1).map_or(Some(0), |places| integer(places))?.clamp(0, 30) as i32);
    let scale = 10f64.powi(places);
    let scaled = x.abs() * scale;
    let rounded = if places == 0 || places < 16 && scaled < 1e9 && (scaled.fract() - 0.5).abs() > 1e-6 {
        scaled.round() / scale
    } else {
        // Formatting is exact, but takes a tie to the even digit.
        let is_tie = x.abs() * 2f64.powi(places + 1) % 2.0 == 1.0 && scaled < 1e15;
        format!("{:.*}", places as usize, if is_tie { x.abs().next_up() } else { x.abs() }).parse().ok()?
    };
    Some(Value::Real(rounded.copysign(x) + 0.0))
}

fn concat(all: &Arguments) -> Value {
    Value::Text(all.iter().fold(CompactString::default(), |joined, part| joined + &text(part)))
}

fn instr(all: &Arguments) -> Option<Value> {
    let haystack = text(&all[0]);
    let position =
        haystack.find(text(&all[1]).as_str()).map_or(0, |start| haystack[..start].chars().count() + 1);
    Some(Value::Integer(position as i64))
}

fn trim(all: &Arguments, start: bool, end: bool) -> Option<Value> {
    let (whole, set) = (text(&all[0]), all.get(1).map(|set| text(set)));
    let is_trimmed = |character| set.as_ref().map_or(character == ' ', |set| set.contains(character));
    let rest = if start { whole.trim_start_matches(is_trimmed) } else { &whole };
    Some(if end { rest.trim_end_matches(is_trimmed) } else { rest }.into())
}

fn replace(all: &Arguments) -> Value {
    let (whole, from, to) = (text(&all[0]), text(&all[1]), text(&all[2]));
    match all {
        [_, _, _] if all[0].is_null() || all[1].is_null() => Value::Null,
        _ if from.is_empty() => Value::Text(whole.into_owned()),
        _ if all[2].is_null()
            || whole.matches(from.as_str()).count().saturating_mul(to.len()) > MAX_TEXT_BYTES =>
        {
            Value::Null
        }
        _ => whole.replace(from.as_str(), &to).as_str().into(),
    }
}

/// Positions count from 1, or back from -1. A negative length takes what is before the position.
fn substr(all: &Arguments) -> Option<Value> {
    let (whole, position) = (text(&all[0]), integer(&all[1])?);
    let length = whole.chars().count() as i64;
    let start = if position < 0 { length + position } else { position - 1 };
    let end = all.get(2).map_or(Some(i64::MAX), |count| Some(start.saturating_add(integer(count)?)))?;
    let [start, end] = [start.min(end), start.max(end)].map(|bound| bound.clamp(0, length) as usize);
    Some(Value::Text(whole.chars().take(end).skip(start).collect()))
}

fn type_of(all: &Arguments) -> Value {
    Value::from(match *all[0] {
        Value::Null => "null",
        Value::Integer(_) => "integer",
        Value::Real(_) => "real",
        Value::Text(_) => "text",
    })
}

/// Only the last `%` ever needs to take more, so this takes at most the product of the two lengths.
fn like(all: &Arguments) -> Option<Value> {
    let (subject, pattern) = (text(&all[0]), text(&all[1]));
    let escape = all.get(2).and_then(|escape| text(escape).chars().next());
    let (mut subject, mut pattern, mut retry) = (subject.chars(), pattern.chars(), None);
    let is_match = loop {
        let fits = match pattern.next() {
            wanted @ Some(_) if wanted == escape => pattern
                .next()
                .zip(subject.next())
                .is_some_and(|(wanted, found)| wanted.eq_ignore_ascii_case(&found)),
            Some('%') => {
                retry = Some((subject.clone(), pattern.clone()));
                true
            }
            Some(wanted) => {
                subject.next().is_some_and(|found| wanted == '_' || wanted.eq_ignore_ascii_case(&found))
            }
            None if subject.as_str().is_empty() => break true,
            None => false,
        };
        if !fits {
            let Some((rest, after)) = &mut retry else { break false };
            if rest.next().is_none() {
                break false;
            }
            (subject, pattern) = (rest.clone(), after.clone());
        }
    };
    Some(Value::Integer(is_match.into()))
}
