//! SQLite's syntax, where sqlparser's own dialect of that name departs from it.

use std::any::TypeId;

use sqlparser::{
    ast::{Expr, ObjectName, UnaryOperator, Value},
    dialect::{Dialect, Precedence, SQLiteDialect},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Word},
};

/// The words that start an expression of their own kind.
const OPERATORS: [&str; 7] = ["CASE", "CAST", "EXISTS", "FALSE", "NOT", "NULL", "TRUE"];
/// The words that cannot name anything without quotes.
const RESERVED: [&str; 36] = [
    "ALL",
    "AND",
    "AS",
    "BETWEEN",
    "COLLATE",
    "CROSS",
    "DISTINCT",
    "ELSE",
    "ESCAPE",
    "EXCEPT",
    "FROM",
    "GROUP",
    "HAVING",
    "IN",
    "INTERSECT",
    "INTO",
    "IS",
    "ISNULL",
    "JOIN",
    "LIMIT",
    "NATURAL",
    "NOTNULL",
    "ON",
    "OR",
    "ORDER",
    "SELECT",
    "THEN",
    "UNION",
    "USING",
    "VALUES",
    "WHEN",
    "WHERE",
    "WITH",
    "CURRENT_DATE",
    "CURRENT_TIME",
    "CURRENT_TIMESTAMP",
];
/// These can name a column, and are never an alias.
const JOINING: [&str; 6] = ["FULL", "INNER", "LEFT", "OUTER", "RIGHT", "WINDOW"];

const PRODUCT: u8 = 40;
const CONCATENATION: u8 = 42;
const SIGN: u8 = 45;

fn is_among(word: &Word, words: &[&str]) -> bool {
    word.quote_style.is_none() && words.iter().any(|known| known.eq_ignore_ascii_case(&word.value))
}

pub(crate) fn is_alias(word: &Word) -> bool {
    ![&OPERATORS[..], &RESERVED, &JOINING].iter().any(|words| is_among(word, words))
}

/// In SQLite, IS is an operator like any other and NULL only its operand. The parser is kept from seeing more.
pub(crate) fn hide_operands_of_is(tokens: &mut [TokenWithSpan]) {
    let mut follows_is = false;
    for token in tokens {
        let Token::Word(Word { keyword, .. }) = &mut token.token else {
            follows_is = false;
            continue;
        };
        if follows_is && matches!(keyword, Keyword::NULL | Keyword::TRUE | Keyword::FALSE) {
            *keyword = Keyword::NoKeyword;
        }
        follows_is = *keyword == Keyword::IS || follows_is && *keyword == Keyword::NOT;
    }
}

#[derive(Debug)]
pub(crate) struct Sqlite;

const BASE: SQLiteDialect = SQLiteDialect {};

impl Dialect for Sqlite {
    fn dialect(&self) -> TypeId {
        BASE.dialect()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        BASE.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        BASE.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        BASE.is_identifier_part(character)
    }

    /// Words such as `interval`, `position` and `user` are plain names, and no function has a syntax of its own.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if parser.consume_token(&Token::Tilde) {
            return Some(
                parser
                    .parse_subexpr(SIGN)
                    .map(|expr| Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: expr.into() }),
            );
        }
        let Token::Word(word) = &parser.peek_token_ref().token else { return None };
        if is_among(word, &OPERATORS) {
            let constant = match word.value.to_ascii_uppercase().as_str() {
                "NULL" => Value::Null,
                truth @ ("TRUE" | "FALSE") => Value::Boolean(truth == "TRUE"),
                _ => return None,
            };
            return Some(Ok(Expr::Value(constant.with_span(parser.next_token().span))));
        }
        if is_among(word, &RESERVED) {
            return Some(parser.expected_ref("an expression", parser.peek_token_ref()));
        }
        Some(parser.parse_identifier().and_then(|name| match parser.peek_token_ref().token {
            Token::LParen => parser.parse_function(ObjectName::from(vec![name])),
            _ => Ok(Expr::Identifier(name)),
        }))
    }

    fn supports_is_operator(&self) -> bool {
        true
    }

    /// Otherwise a mistake after CASE or NOT would make a name of that word.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::Mul | Token::Div | Token::Mod => Some(Ok(PRODUCT)),
            Token::StringConcat => Some(Ok(CONCATENATION)),
            _ => BASE.get_next_precedence(parser),
        }
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            // The parser reads the operand of a sign at this level.
            Precedence::MulDivModOp | Precedence::AtTz => SIGN,
            Precedence::Like | Precedence::Is => BASE.prec_value(Precedence::Eq),
            other => BASE.prec_value(other),
        }
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_in_empty_list(&self) -> bool {
        true
    }

    fn supports_notnull_operator(&self) -> bool {
        true
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }
}
