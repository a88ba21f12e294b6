//! The clauses of a SELECT. They are taken one by one, so whatever is not among them is refused in its place.

use std::ops::Range;

use sqlparser::{
    ast,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Span, Token, Tokenizer},
};

use crate::{
    Error,
    dialect::{Sqlite, hide_operands_of_is, is_alias},
};

/// It bounds the depth of the parser's tree, which is dropped by recursion.
const MAX_TOKENS: usize = 10_000;
const MAX_NESTING: usize = 64;
const MAX_TABLES: usize = 16;

pub(crate) struct Placed<T> {
    pub it: T,
    pub span: Range<usize>,
}

pub(crate) enum Item {
    /// `*`, or `table.*`.
    All(Option<String>),
    One(Box<ast::Expr>, Option<String>),
}

pub(crate) struct FromItem {
    pub table: Placed<String>,
    pub alias: Option<String>,
    pub is_outer: bool,
    pub on: Option<Placed<ast::Expr>>,
    pub using: Vec<Placed<String>>,
}

pub(crate) struct SortTerm {
    pub by: Placed<ast::Expr>,
    pub is_descending: bool,
    pub nulls_first: bool,
}

/// A SELECT whose names have not been looked up.
#[derive(Default)]
pub struct Statement {
    pub(crate) text: Text,
    pub(crate) is_distinct: bool,
    pub(crate) items: Vec<Placed<Item>>,
    pub(crate) from: Vec<FromItem>,
    pub(crate) filter: Option<Placed<ast::Expr>>,
    pub(crate) group_by: Vec<Placed<ast::Expr>>,
    pub(crate) having: Option<Placed<ast::Expr>>,
    pub(crate) order_by: Vec<SortTerm>,
    pub(crate) limit: Option<usize>,
    pub(crate) offset: usize,
    /// The tokens alone, so that spacing, letter case and comments make no other query of it.
    pub canonical: String,
}

#[derive(Default)]
pub(crate) struct Text {
    pub sql: String,
    /// For each line, the byte at which each of its characters starts.
    lines: Vec<Vec<usize>>,
}

impl Text {
    fn new(sql: &str) -> Self {
        let mut lines = vec![Vec::new()];
        for (offset, character) in sql.char_indices() {
            lines.last_mut().into_iter().for_each(|line| line.push(offset));
            lines.extend((character == '\n').then(Vec::new));
        }
        Self { sql: sql.into(), lines }
    }

    fn offset(&self, Location { line, column }: Location) -> usize {
        let found =
            || self.lines.get((line as usize).checked_sub(1)?)?.get((column as usize).checked_sub(1)?);
        found().copied().unwrap_or(self.sql.len())
    }

    pub fn range(&self, span: Span) -> Range<usize> {
        self.offset(span.start)..self.offset(span.end)
    }

    /// The parser's errors have their place only in their text.
    fn error(&self, error: &ParserError, whole: Range<usize>) -> Error {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return Error::new(whole, format!("nested more than {MAX_NESTING} levels deep"));
        };
        let (message, place) = message.rsplit_once(" at Line: ").unwrap_or((message, ""));
        let (line, column) = place.split_once(", Column: ").unwrap_or_default();
        let start = self.offset(Location::new(line.parse().unwrap_or(0), column.parse().unwrap_or(0)));
        let length = self.sql[start..].find(char::is_whitespace).unwrap_or(self.sql.len() - start);
        let message = message.replacen("Expected:", "expected", 1).replacen("found: EOF", "found the end", 1);
        Error::new(start..start + length, message.replacen("found:", "found", 1))
    }
}

impl Statement {
    pub fn parse(sql: &str) -> Result<Self, Error> {
        let text = Text::new(sql);
        let mut tokens = Tokenizer::new(&Sqlite, sql)
            .tokenize_with_location()
            .map_err(|error| text.error(&error.into(), 0..sql.len()))?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        if let Some(surplus) = tokens.get(MAX_TOKENS) {
            return Err(Error::new(
                text.range(surplus.span),
                format!("the query has over {MAX_TOKENS} words and signs"),
            ));
        }
        hide_operands_of_is(&mut tokens);
        let canonical = Vec::from_iter(tokens.iter().map(|token| match &token.token {
            Token::Word(word) => word.value.to_lowercase(),
            Token::SemiColon => String::new(),
            _ => sql[text.range(token.span)].into(),
        }))
        .join(" ")
        .trim_end()
        .into();
        // It counts the innermost operand as a level.
        let parser =
            Parser::new(&Sqlite).with_recursion_limit(MAX_NESTING + 1).with_tokens_with_locations(tokens);
        let statement = Reader { parser, text: &text }.statement()?;
        Ok(Self { text, canonical, ..statement })
    }

    /// The name of each table in FROM, with its place.
    pub fn tables(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.from.iter().map(|from| (from.table.it.as_str(), from.table.span.clone()))
    }
}

struct Reader<'a> {
    parser: Parser<'a>,
    text: &'a Text,
}

impl Reader<'_> {
    fn statement(mut self) -> Result<Statement, Error> {
        self.expect(Keyword::SELECT, "SELECT")?;
        let is_distinct =
            !self.parser.parse_keyword(Keyword::ALL) && self.parser.parse_keyword(Keyword::DISTINCT);
        let items = self.list(|reader| reader.placed(Self::item))?;
        self.expect(Keyword::FROM, "FROM")?;
        let mut statement = Statement { is_distinct, items, from: self.from()?, ..Statement::default() };
        statement.filter = self.clause(Keyword::WHERE)?;
        if self.parser.parse_keywords(&[Keyword::GROUP, Keyword::BY]) {
            statement.group_by = self.list(Self::expr)?;
        }
        statement.having = self.clause(Keyword::HAVING)?;
        if self.parser.parse_keywords(&[Keyword::ORDER, Keyword::BY]) {
            statement.order_by = self.list(Self::sort_term)?;
        }
        if self.parser.parse_keyword(Keyword::LIMIT) {
            statement.limit = Some(self.count()?);
            if self.parser.parse_keyword(Keyword::OFFSET) {
                statement.offset = self.count()?;
            }
        }
        _ = self.parser.consume_token(&Token::SemiColon);
        let (next, span) = (&self.parser.peek_token_ref().token, self.next_span());
        let refusal = Error::new(span.clone(), format!("`{}` is not supported here", &self.text.sql[span]));
        match next {
            Token::EOF => Ok(statement),
            Token::Minus => Err(refusal.advise("put a name that has a `-` in double quotes")),
            _ => Err(refusal.advise(
                "a query is one SELECT, with JOIN, LEFT JOIN, WHERE, GROUP BY, HAVING, ORDER BY and LIMIT",
            )),
        }
    }

    fn item(&mut self) -> Result<Item, Error> {
        if self.parser.consume_token(&Token::Mul) {
            return Ok(Item::All(None));
        }
        if let [Token::Word(table), Token::Period, Token::Mul] = self.parser.peek_tokens() {
            (0..3).for_each(|_| self.parser.advance_token());
            return Ok(Item::All(Some(table.value)));
        }
        Ok(Item::One(Box::new(self.expr()?.it), self.alias()?))
    }

    fn from(&mut self) -> Result<Vec<FromItem>, Error> {
        use Keyword::{INNER, JOIN, LEFT, OUTER};
        let (mut from, mut is_outer) = (Vec::new(), false);
        loop {
            let table = self.placed(Self::table_name)?;
            if from.len() == MAX_TABLES {
                return Err(Error::new(table.span, format!("a query can join at most {MAX_TABLES} tables")));
            }
            let mut item = FromItem { table, alias: self.alias()?, is_outer, on: None, using: Vec::new() };
            if !from.is_empty() {
                item.on = self.clause(Keyword::ON)?;
                if item.on.is_none() && self.parser.parse_keyword(Keyword::USING) {
                    self.expect_token(&Token::LParen, "`(`")?;
                    item.using = self.list(|reader| reader.placed(|reader| reader.name("a column")))?;
                    self.expect_token(&Token::RParen, "`)`")?;
                }
            }
            from.push(item);
            let parser = &mut self.parser;
            is_outer = parser.parse_keywords(&[LEFT, JOIN]) || parser.parse_keywords(&[LEFT, OUTER, JOIN]);
            if !(is_outer
                || parser.parse_keywords(&[INNER, JOIN])
                || parser.parse_keyword(JOIN)
                || parser.consume_token(&Token::Comma))
            {
                return Ok(from);
            }
        }
    }

    fn table_name(&mut self) -> Result<String, Error> {
        let mut name = self.name("the name of a source or a stage")?;
        if self.parser.consume_token(&Token::Period) {
            name = format!("{name}.{}", self.name("`rejected`")?);
        }
        Ok(name)
    }

    fn sort_term(&mut self) -> Result<SortTerm, Error> {
        let (by, parser) = (self.expr()?, &mut self.parser);
        let is_descending = !parser.parse_keyword(Keyword::ASC) && parser.parse_keyword(Keyword::DESC);
        let nulls_first = parser.parse_keywords(&[Keyword::NULLS, Keyword::FIRST])
            || !parser.parse_keywords(&[Keyword::NULLS, Keyword::LAST]) && !is_descending;
        Ok(SortTerm { by, is_descending, nulls_first })
    }

    fn count(&mut self) -> Result<usize, Error> {
        let count = self.text.sql[self.next_span()].parse().map_err(|_| self.expected("a whole number"))?;
        self.parser.advance_token();
        Ok(count)
    }

    fn alias(&mut self) -> Result<Option<String>, Error> {
        let is_given = self.parser.parse_keyword(Keyword::AS)
            || matches!(&self.parser.peek_token_ref().token, Token::Word(word) if is_alias(word));
        is_given.then(|| self.name("a name")).transpose()
    }

    fn name(&mut self, what: &str) -> Result<String, Error> {
        let refusal = self.expected(what);
        self.parser.parse_identifier().map(|name| name.value).map_err(|_| refusal)
    }

    fn clause(&mut self, keyword: Keyword) -> Result<Option<Placed<ast::Expr>>, Error> {
        self.parser.parse_keyword(keyword).then(|| self.expr()).transpose()
    }

    fn expr(&mut self) -> Result<Placed<ast::Expr>, Error> {
        let start = self.next_span();
        self.placed(|reader| reader.parser.parse_expr().map_err(|error| reader.text.error(&error, start)))
    }

    fn list<T>(&mut self, mut one: impl FnMut(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let mut list = vec![one(self)?];
        while self.parser.consume_token(&Token::Comma) {
            list.push(one(self)?);
        }
        Ok(list)
    }

    fn placed<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<Placed<T>, Error> {
        let (start, it) = (self.next_span().start, read(self)?);
        Ok(Placed { it, span: start..self.text.range(self.parser.get_current_token().span).end })
    }

    fn expect(&mut self, keyword: Keyword, what: &str) -> Result<(), Error> {
        if self.parser.parse_keyword(keyword) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn expect_token(&mut self, token: &Token, what: &str) -> Result<(), Error> {
        if self.parser.consume_token(token) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn expected(&self, what: &str) -> Error {
        let span = self.next_span();
        let found = if span.is_empty() { "the end" } else { &self.text.sql[span.clone()] };
        Error::new(span, format!("expected {what}, found {found}"))
    }

    fn next_span(&self) -> Range<usize> {
        self.text.range(self.parser.peek_token_ref().span)
    }
}
