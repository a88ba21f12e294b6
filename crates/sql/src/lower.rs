//! From the parser's expressions to ours. Whatever is not listed here is refused.

use std::ops::Range;

use ebbway_records::Value;
use sqlparser::ast::{
    self, BinaryOperator as Binary, DuplicateTreatment, FunctionArg, FunctionArgExpr, UnaryOperator as Unary,
};

use crate::{
    Affinity, Column, Error, Expr, Row,
    aggregate::{Aggregates, KINDS, Kind},
    expr::{Arithmetic, EQUAL, Node, Operator, Place},
    functions::Function,
    scope::Scope,
    syntax::{Placed, Text},
};

const MAX_DEPTH: usize = 500;
/// Aliases and BETWEEN repeat expressions, so that a short query could grow without end.
const MAX_NODES: usize = 100_000;

pub(crate) struct Typed(pub Expr, pub Affinity);

impl Typed {
    pub fn column((place, column): (Place, Column), span: Range<usize>) -> Self {
        Self(Expr(Node::Column(place, span)), column.affinity)
    }

    fn beside(self, other: Affinity) -> Expr {
        match (self.1, other) {
            (Affinity::None, Affinity::Text) => builtin("(text)", [self.0]),
            (own, Affinity::Numeric) if own != other => call(Operator::Numeric, [self.0]),
            _ => self.0,
        }
    }

    pub fn compare(self, operator: Operator, other: Self) -> Expr {
        let (ours, theirs) = (self.shown_to(&other), other.shown_to(&self));
        call(operator, [self.beside(theirs), other.beside(ours)])
    }

    /// The affinity that it has for the other side of a comparison.
    fn shown_to(&self, other: &Self) -> Affinity {
        let is_text = self.1 == Affinity::Text || matches!(self.0.0, Node::Literal(Value::Text(_)));
        if other.1 == Affinity::Quoted && !is_text { Affinity::Numeric } else { self.1 }
    }
}

/// A call of constants is worked out at once.
fn call(operator: Operator, operands: impl Into<Vec<Expr>>) -> Expr {
    let operands = operands.into();
    let is_constant = operands.iter().all(|operand| matches!(operand.0, Node::Literal(_)));
    let call = Expr::call(operator, operands);
    if is_constant { literal(call.eval(Row::Joined(&[])).into_owned()) } else { call }
}

fn builtin(name: &str, operands: impl Into<Vec<Expr>>) -> Expr {
    call(Operator::Function(Function::named(name).expect("it is among the definitions")), operands)
}

fn literal(value: Value) -> Expr {
    Expr(Node::Literal(value))
}

fn negate_if(negated: bool, expr: Expr) -> Expr {
    if negated { call(Operator::Not, [expr]) } else { expr }
}

pub(crate) struct Lowering<'a> {
    pub scope: Scope,
    pub aggregates: Aggregates,
    /// The names that SELECT gives. A column of the same name comes first.
    pub aliases: Vec<(&'a str, &'a ast::Expr)>,
    text: &'a Text,
    /// Where aggregates may not be, while in such a place.
    no_aggregates_in: Option<&'static str>,
    /// The whole expression, for mistakes that have no place of their own.
    span: Range<usize>,
    depth: usize,
    nodes: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(scope: Scope, text: &'a Text) -> Self {
        let (aggregates, aliases) = Default::default();
        Self { scope, aggregates, aliases, text, no_aggregates_in: None, span: 0..0, depth: 0, nodes: 0 }
    }

    /// An expression that may have aggregates.
    pub fn of_groups(&mut self, expr: &ast::Expr, span: &Range<usize>) -> Result<Typed, Error> {
        (self.no_aggregates_in, self.span) = (None, span.clone());
        self.typed(expr)
    }

    pub fn of_rows(
        &mut self,
        clause: &'static str,
        Placed { it, span }: &Placed<ast::Expr>,
    ) -> Result<Expr, Error> {
        (self.no_aggregates_in, self.span) = (Some(clause), span.clone());
        self.plain(it)
    }

    fn plain(&mut self, expr: &ast::Expr) -> Result<Expr, Error> {
        Ok(self.typed(expr)?.0)
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>, Error> {
        exprs.into_iter().map(|expr| self.plain(expr)).collect()
    }

    fn typed(&mut self, expr: &ast::Expr) -> Result<Typed, Error> {
        let operators_above = self.depth;
        (self.depth, self.nodes) = (self.depth + 1, self.nodes + 1);
        if operators_above > MAX_DEPTH || self.nodes > MAX_NODES {
            let refusal = Error::new(
                self.span.clone(),
                format!("the expression is too large: the limit is {MAX_DEPTH} operators in a row"),
            );
            return Err(refusal.advise("for a long list of values, use IN"));
        }
        let typed = match expr {
            ast::Expr::Identifier(name) => self.column(std::slice::from_ref(name)),
            ast::Expr::CompoundIdentifier(parts) => self.column(parts),
            ast::Expr::Nested(inner) => self.typed(inner),
            ast::Expr::Cast { kind: ast::CastKind::Cast, expr, data_type, format: None } => {
                self.cast(expr, data_type)
            }
            ast::Expr::BinaryOp { left, op, right } => {
                self.binary(left, op, right).map(|expr| Typed(expr, Affinity::None))
            }
            other => self.operation(other).map(|expr| Typed(expr, Affinity::None)),
        };
        self.depth -= 1;
        typed
    }

    fn column(&mut self, parts: &[ast::Ident]) -> Result<Typed, Error> {
        let span = self.text.range(parts[0].span.union(&parts[parts.len() - 1].span));
        // Any other dot reaches into a JSON object.
        let (tables, parts) = match self.scope.table(&parts[0].value).filter(|_| parts.len() > 1) {
            Some(table) => (table..table + 1, &parts[1..]),
            None => (0..self.scope.entries.len(), parts),
        };
        let name = parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
        if let Some(found) = self.scope.known(tables.clone(), &name, &span)? {
            return Ok(Typed::column(found, span));
        }
        let is_whole = span == self.text.range(parts[0].span);
        if let Some(&(_, aliased)) =
            self.aliases.iter().find(|(alias, _)| is_whole && alias.eq_ignore_ascii_case(&name))
        {
            let aliases = std::mem::take(&mut self.aliases);
            let typed = self.typed(aliased);
            self.aliases = aliases;
            return typed;
        }
        let found = self.scope.assume(tables, &name, &span).map_err(|error| match parts[0].quote_style {
            Some('"') => {
                Error { message: format!("{} (text goes in single quotes)", error.message), ..error }
            }
            _ => error,
        });
        Ok(Typed::column(found?, span))
    }

    fn cast(&mut self, expr: &ast::Expr, to: &ast::DataType) -> Result<Typed, Error> {
        let name = to.to_string().to_uppercase();
        let is = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let (function, affinity) = match () {
            () if is(&["INT"]) => ("(integer)", Affinity::Numeric),
            () if is(&["TEXT", "CHAR"]) => ("(text)", Affinity::Text),
            () if is(&["REAL", "FLOA", "DOUB"]) => ("(real)", Affinity::Numeric),
            () => {
                return Err(self
                    .unsupported(&format!("a cast to {name}"))
                    .advise("cast to INTEGER, REAL or TEXT"));
            }
        };
        Ok(Typed(builtin(function, [self.plain(expr)?]), affinity))
    }

    fn comparison(&mut self, left: &ast::Expr, operator: Operator, right: &ast::Expr) -> Result<Expr, Error> {
        Ok(self.typed(left)?.compare(operator, self.typed(right)?))
    }

    fn binary(&mut self, left: &ast::Expr, operator: &Binary, right: &ast::Expr) -> Result<Expr, Error> {
        let holds_for = match operator {
            Binary::Eq => [false, true, false],
            Binary::NotEq => [true, false, true],
            Binary::Lt => [true, false, false],
            Binary::LtEq => [true, true, false],
            Binary::Gt => [false, false, true],
            Binary::GtEq => [false, true, true],
            Binary::Is | Binary::IsNot => {
                return Ok(negate_if(*operator == Binary::IsNot, self.is(left, right)?));
            }
            _ => [false; 3],
        };
        let operator = match operator {
            _ if holds_for.contains(&true) => {
                return self.comparison(left, Operator::Compare(holds_for), right);
            }
            Binary::And => Operator::And,
            Binary::Or => Operator::Or,
            Binary::Plus => Operator::Arithmetic(Arithmetic::Add),
            Binary::Minus => Operator::Arithmetic(Arithmetic::Subtract),
            Binary::Multiply => Operator::Arithmetic(Arithmetic::Multiply),
            Binary::Divide => Operator::Arithmetic(Arithmetic::Divide),
            Binary::Modulo => Operator::Arithmetic(Arithmetic::Remainder),
            other => Operator::Function(
                Function::named(&other.to_string()).ok_or_else(|| self.unsupported(&format!("`{other}`")))?,
            ),
        };
        Ok(call(operator, [self.plain(left)?, self.plain(right)?]))
    }

    /// `IS TRUE` holds for any true value, and not only for 1.
    fn is(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<Expr, Error> {
        match right {
            ast::Expr::Nested(inner) => self.is(left, inner),
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Boolean(truth), .. }) => Ok(call(
                Operator::Is,
                [negate_if(true, self.plain(left)?), literal(Value::Integer((!truth).into()))],
            )),
            _ => self.comparison(left, Operator::Is, right),
        }
    }

    #[inline(never)]
    fn operation(&mut self, expr: &ast::Expr) -> Result<Expr, Error> {
        use ast::Expr::*;
        Ok(match expr {
            Value(value) => self.constant(value)?,
            Function(function) => self.function(function)?,
            UnaryOp { op: Unary::Plus, expr } => self.plain(expr)?,
            UnaryOp { op: Unary::Not, expr } => negate_if(true, self.plain(expr)?),
            UnaryOp { op: Unary::BitwiseNot, expr } => builtin("~", [self.plain(expr)?]),
            UnaryOp { op: Unary::Minus, expr } => call(
                Operator::Arithmetic(Arithmetic::Subtract),
                [literal(ebbway_records::Value::Integer(0)), self.plain(expr)?],
            ),
            IsNotNull(operand) => {
                negate_if(true, call(Operator::Is, [self.plain(operand)?, literal(Default::default())]))
            }
            IsDistinctFrom(left, right) => negate_if(true, self.is(left, right)?),
            IsNotDistinctFrom(left, right) => self.is(left, right)?,
            Between { expr, negated, low, high } => {
                let bounds =
                    [self.binary(expr, &Binary::GtEq, low)?, self.binary(expr, &Binary::LtEq, high)?];
                negate_if(*negated, call(Operator::And, bounds))
            }
            In { expr, target: ast::InTarget::List(list), negated, .. } => {
                negate_if(*negated, self.among(expr, list)?)
            }
            Like { negated, any: false, expr, pattern, escape_char } => {
                let operands =
                    self.all([expr, pattern].into_iter().chain(escape_char).map(|operand| &**operand))?;
                negate_if(*negated, builtin("(like)", operands))
            }
            Case { operand, conditions, else_result, .. } => {
                let mut operands = Vec::new();
                for ast::CaseWhen { condition, result } in conditions {
                    operands.push(match operand {
                        Some(operand) => self.comparison(operand, EQUAL, condition)?,
                        None => self.plain(condition)?,
                    });
                    operands.push(self.plain(result)?);
                }
                operands.extend(self.all(else_result.as_deref())?);
                call(Operator::Case, operands)
            }
            In { .. } | Subquery(_) | Exists { .. } => {
                return Err(self
                    .unsupported("a subquery")
                    .advise("make it a stage of its own, and join that"));
            }
            other => return Err(self.unsupported(&format!("`{other}`"))),
        })
    }

    fn constant(&self, constant: &ast::ValueWithSpan) -> Result<Expr, Error> {
        let span = self.text.range(constant.span);
        let written = &self.text.sql[span.clone()];
        let value = match &constant.value {
            ast::Value::Null => Some(Value::Null),
            ast::Value::Boolean(truth) => Some(Value::Integer((*truth).into())),
            ast::Value::SingleQuotedString(text) => Some(text.as_str().into()),
            ast::Value::Number(..) => {
                written.parse().map(Value::Integer).or(written.parse().map(Value::Real)).ok()
            }
            _ => written
                .strip_prefix("0x")
                .and_then(|digits| u64::from_str_radix(digits, 16).ok())
                .map(|bits| Value::Integer(bits as i64)),
        };
        value.map(literal).ok_or_else(|| Error::new(span, format!("`{written}` is not supported")))
    }

    fn among(&mut self, expr: &ast::Expr, list: &[ast::Expr]) -> Result<Expr, Error> {
        let Typed(first, affinity) = self.typed(expr)?;
        let (mut constants, mut operands) = (Vec::new(), vec![first]);
        for candidate in self.all(list)? {
            match Typed(candidate, Affinity::None).beside(affinity) {
                Expr(Node::Literal(value)) => constants.push(value),
                other => operands.push(other),
            }
        }
        constants.sort();
        if affinity == Affinity::Quoted && !matches!(constants.last(), Some(Value::Text(_))) {
            operands[0] = call(Operator::Numeric, [operands[0].clone()]);
        }
        Ok(call(Operator::In(constants), operands))
    }

    fn function(&mut self, function: &ast::Function) -> Result<Expr, Error> {
        let ident = function.name.0[0].as_ident().filter(|_| function.name.0.len() == 1);
        let (name, span) = (
            function.name.to_string().to_lowercase(),
            ident.map_or(self.span.clone(), |ident| self.text.range(ident.span)),
        );
        let refusal = |why: &str| Error::new(span.clone(), format!("`{name}` {why}"));
        if function.over.is_some() {
            return Err(
                refusal("with OVER is not supported").advise("the stage's `window` says which rows it sees")
            );
        }
        let list = match function {
            ast::Function {
                args: ast::FunctionArguments::List(list),
                parameters: ast::FunctionArguments::None,
                null_treatment: None,
                within_group,
                ..
            } if list.clauses.is_empty() && within_group.is_empty() => list,
            _ => return Err(refusal("takes only plain arguments")),
        };
        let arguments = list.args.iter().filter_map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(Ok(expr)),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "count" && list.args.len() == 1 => {
                None
            }
            _ => Some(Err(refusal("takes only plain arguments"))),
        });
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let scalar = Function::named(&name)
            .filter(|_| !matches!((name.as_str(), arguments.len()), ("min" | "max", 1)));
        if let (Some(&(_, kind)), None) = (KINDS.iter().find(|(known, _)| *known == name), scalar) {
            let kind = match (kind, arguments.len(), is_distinct) {
                (Kind::Count, 1, true) => Kind::CountDistinct,
                (_, _, true) => return Err(refusal("with DISTINCT is not supported")),
                (Kind::Count, 0, _) | (_, 1, _) => kind,
                _ => return Err(refusal("takes one argument")),
            };
            return match self.no_aggregates_in {
                None => self.aggregate(kind, arguments.first().copied(), function.filter.as_deref()),
                Some(place) => Err(refusal(&format!("is an aggregate, which cannot be in {place}"))),
            };
        }
        let (operator, arity) = match (name.as_str(), scalar) {
            (_, Some(scalar)) => (Operator::Function(scalar), scalar.arity()),
            ("coalesce", _) => (Operator::Coalesce, 2..=usize::MAX),
            ("ifnull", _) => (Operator::Coalesce, 2..=2),
            ("iif", _) => (Operator::Case, 2..=usize::MAX),
            _ => {
                let known =
                    Function::names().chain(KINDS.map(|(name, _)| name)).chain(["coalesce", "ifnull", "iif"]);
                return Err(Error::unknown(span, "function", &name, known));
            }
        };
        if is_distinct || function.filter.is_some() {
            return Err(refusal("is no aggregate, so it takes neither DISTINCT nor FILTER"));
        }
        if !arity.contains(&arguments.len()) {
            return Err(refusal(&format!("cannot take {} arguments", arguments.len())));
        }
        Ok(call(operator, self.all(arguments)?))
    }

    fn aggregate(
        &mut self,
        kind: Kind,
        argument: Option<&ast::Expr>,
        filter: Option<&ast::Expr>,
    ) -> Result<Expr, Error> {
        self.no_aggregates_in = Some("another aggregate");
        let mut argument = match argument.map(|argument| self.typed(argument)).transpose()? {
            Some(Typed(quoted, Affinity::Quoted)) if matches!(kind, Kind::Min | Kind::Max) => {
                call(Operator::Numeric, [quoted])
            }
            Some(Typed(argument, _)) => argument,
            None => literal(Value::Integer(1)),
        };
        if let Some(filter) = filter {
            argument = call(Operator::Case, [self.plain(filter)?, argument]);
        }
        self.no_aggregates_in = None;
        let (all, aggregate) = (&mut self.aggregates.0, (kind, argument));
        let index = all.iter().position(|other| *other == aggregate).unwrap_or(all.len());
        all.extend((index == all.len()).then_some(aggregate));
        Ok(Expr(Node::Aggregate(index)))
    }

    fn unsupported(&self, what: &str) -> Error {
        Error::new(self.span.clone(), format!("{what} is not supported"))
    }
}
