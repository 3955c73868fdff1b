//! The functions, relations and operators that a query uses.
//!
//! A name counts as a relation only where one can stand, and as a function only where it is called,
//! so that a column or an alias may share its name with either.

use std::borrow::Cow;

use super::Dialect;
use super::dialect::Encoding;
use super::lexer::Lexer;
use super::set::{arguments, is_true};
use super::statement::{is_plain_setting, tells_role};
use super::token::{Kind, Token};

pub(crate) enum Use<'a> {
    Call(Call<'a>),
    /// A name after a dot, which calls a function if there is no such column.
    Field(Spelling<'a>),
    Relation {
        schema: Option<Spelling<'a>>,
        name: Spelling<'a>,
    },
    /// The text from a character of an operator on.
    Operator(&'a [u8]),
    /// A type such as `regclass`, whose values are looked up in the catalog.
    ObjectName,
    /// Something in `pg_temp`.
    Temporary,
    /// INSERT, UPDATE, DELETE, MERGE, or a clause that locks rows.
    Write,
    /// Makes a table, or in PL/pgSQL sets variables.
    Into,
}

pub(crate) struct Call<'a> {
    pub(crate) schema: Option<Spelling<'a>>,
    pub(crate) name: Spelling<'a>,
    /// From the opening parenthesis on.
    after: Lexer<'a>,
}

/// A name before it is folded and cut.
pub(crate) struct Spelling<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    /// The catalog would have the same bytes.
    pub(crate) is_exact: bool,
}

pub(crate) struct Uses<'a, 'l> {
    lexer: &'l mut Lexer<'a>,
    previous: Previous,
    depth: u32,
    /// For each depth of parentheses, whether a FROM list is open there.
    from_lists: u64,
}

/// What the last token makes of the next one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Previous {
    /// A relation, a function or a subquery comes next.
    From,
    /// The same, but it is no function, although a list of columns may follow.
    Copy,
    /// A name that is being given comes next, and may be any keyword.
    Label,
    Dot,
    Distinct,
    /// An expression comes next, and no statement.
    Operator,
    Other,
}

impl<'a> Iterator for Uses<'a, '_> {
    type Item = Use<'a>;

    fn next(&mut self) -> Option<Use<'a>> {
        loop {
            let before = self.lexer.rest();
            let token = self.lexer.next()?;
            let previous = std::mem::replace(&mut self.previous, Previous::Other);
            let found = match token.kind {
                Kind::Symbol(symbol) => self
                    .symbol(symbol, previous)
                    .then(|| Use::Operator(&before[before.len() - self.lexer.rest().len() - 1..])),
                Kind::Word if self.keyword(token, previous) => None,
                Kind::Word => self.write(token, previous).or_else(|| self.name(token, previous)),
                Kind::WideWord | Kind::Quoted(_) => self.name(token, previous),
                Kind::String(_) | Kind::Dollar | Kind::Other => None,
            };
            if found.is_some() {
                return found;
            }
        }
    }
}

impl<'a, 'l> Uses<'a, 'l> {
    pub(super) fn new(lexer: &'l mut Lexer<'a>) -> Self {
        Self { lexer, previous: Previous::Other, depth: 0, from_lists: 0 }
    }

    pub(super) fn of_copy(lexer: &'l mut Lexer<'a>) -> Self {
        Self { previous: Previous::Copy, ..Self::new(lexer) }
    }

    /// Of every statement in a function's source, which is in SQL or PL/pgSQL.
    pub(crate) fn in_source(
        source: &'a [u8],
        backslash_escapes: bool,
        mut visit: impl FnMut(Use<'a>),
    ) {
        let mut lexer = Lexer::new(source, Dialect::of_source(backslash_escapes));
        loop {
            Uses::new(&mut lexer).for_each(&mut visit);
            if !lexer.next_statement() {
                return;
            }
        }
    }

    /// Tells whether it is a part of an operator.
    fn symbol(&mut self, symbol: u8, previous: Previous) -> bool {
        match symbol {
            b'(' | b'[' => {
                self.depth = self.depth.saturating_add(1);
                let is_join = matches!(previous, Previous::From | Previous::Copy);
                self.set_from_list(is_join);
                self.previous = if is_join { Previous::From } else { Previous::Other };
            }
            b')' | b']' => self.depth = self.depth.saturating_sub(1),
            b',' if self.is_in_from_list() => self.previous = Previous::From,
            b',' | b':' => self.previous = Previous::Operator,
            // The dot may be the end of a number, as in `SELECT 1. FROM t`.
            b'.' if matches!(self.lexer.rest(), [b' ' | b'\t'..=b'\r' | b'-' | b'/', ..]) => {}
            b'.' => self.previous = Previous::Dot,
            _ => {
                self.previous = Previous::Operator;
                return true;
            }
        }
        false
    }

    /// Beyond the depth that is kept track of, any list may be one of relations.
    fn is_in_from_list(&self) -> bool {
        self.from_lists.checked_shr(self.depth).is_none_or(|bits| bits & 1 == 1)
    }

    fn set_from_list(&mut self, is_open: bool) {
        let bit = 1u64.checked_shl(self.depth).unwrap_or(0);
        self.from_lists = if is_open { self.from_lists | bit } else { self.from_lists & !bit };
    }

    /// Tells whether `word` is one of those that give a query its shape.
    fn keyword(&mut self, word: Token<'_>, previous: Previous) -> bool {
        if matches!(previous, Previous::Dot | Previous::Label) {
            return false;
        }
        self.previous = if word.is("from") && previous != Previous::Distinct {
            self.set_from_list(true);
            Previous::From
        } else if word.is_any(&["select", "where", "group", "order", "window"]) {
            self.set_from_list(false);
            Previous::Operator
        } else if word.is_any(&["join", "table"])
            || previous == Previous::From && word.is_any(&["only", "lateral"])
        {
            Previous::From
        } else if word.is_any(&["as", "with", "tablesample"]) {
            if word.is("with") {
                self.lexer.eat(&["recursive"]);
            }
            Previous::Label
        } else if word.is("distinct") {
            Previous::Distinct
        } else if word.is_any(&["and", "or", "not", "on", "in"])
            || word.is("by") && previous == Previous::Operator
        {
            Previous::Operator
        } else {
            return false;
        };
        true
    }

    /// Only FOR and INTO are reserved, so the other words may be the names of columns.
    fn write(&self, word: Token<'_>, previous: Previous) -> Option<Use<'a>> {
        if matches!(previous, Previous::Dot | Previous::Label) {
            return None;
        }
        let next = |is_wanted: fn(Token<'_>) -> bool| self.lexer.peek().is_some_and(is_wanted);
        let is_write = if word.is("into") {
            return Some(Use::Into);
        } else if word.is("for") {
            next(|next| next.is_any(&["update", "share", "no", "key"]))
        } else if previous == Previous::Operator {
            false
        } else if word.is("delete") {
            next(|next| next.is("from"))
        } else if word.is("update") {
            next(|next| !matches!(next.kind, Kind::Symbol(_)) && !next.is("from"))
        } else {
            word.is_any(&["insert", "merge"]) && next(|next| next.is("into"))
        };
        is_write.then_some(Use::Write)
    }

    /// Reads a name with all its parts.
    fn name(&mut self, first: Token<'a>, previous: Previous) -> Option<Use<'a>> {
        let (mut schema, mut last) = (None, first);
        let is_called = loop {
            self.lexer.skip_gap();
            match self.lexer.rest() {
                [b'.', ..] => {
                    let mut ahead = self.lexer.clone();
                    let Some(part) = ahead.nth(1).filter(|part| part.spelling().is_some()) else {
                        break false;
                    };
                    (schema, last, *self.lexer) = (Some(last), part, ahead);
                }
                rest => break rest.first() == Some(&b'('),
            }
        };
        let (schema, name) = (schema.map(|token| self.spell(token)), self.spell(last));
        if schema.as_ref().is_some_and(|schema| schema.starts_with("pg_temp")) {
            return Some(Use::Temporary);
        }
        match previous {
            _ if previous != Previous::From && name.is_object_type() => Some(Use::ObjectName),
            Previous::Label if schema.is_none() => None,
            Previous::Copy => Some(Use::Relation { schema, name }),
            _ if is_called => Some(Use::Call(Call { schema, name, after: self.lexer.clone() })),
            Previous::From => Some(Use::Relation { schema, name }),
            // After a parenthesis the value may have any type, and so the function may be any.
            Previous::Dot => {
                Some(Use::Call(Call { schema: None, name, after: self.lexer.clone() }))
            }
            _ => schema.map(|_| Use::Field(name)),
        }
    }

    fn spell(&self, token: Token<'a>) -> Spelling<'a> {
        let bytes = token.spelling().unwrap_or_default();
        let is_exact = self.lexer.dialect().encoding == Encoding::Utf8 || bytes.is_ascii();
        Spelling { bytes, is_exact }
    }
}

impl Call<'_> {
    /// Whether it is a `set_config` that may outlast its transaction, or that a standby may refuse.
    pub(crate) fn sets_session(&self) -> bool {
        let mut after = self.after.clone();
        if !self.name.is("set_config") || !after.eat_symbol(b'(') {
            return false;
        }
        let dialect = after.dialect();
        let [name, _, is_local] = arguments(after);
        !is_local.is_some_and(|token| is_true(token, dialect))
            || name.is_some_and(|name| !is_plain_setting(name.body))
    }

    /// Whether it is a `current_setting` that tells a standby from a primary.
    pub(crate) fn asks_role(&self) -> bool {
        self.name.is("current_setting")
            && self.after.clone().nth(1).is_some_and(|name| tells_role(name.body))
    }
}

impl Spelling<'_> {
    pub(crate) fn is(&self, name: &str) -> bool {
        self.bytes.eq_ignore_ascii_case(name.as_bytes())
    }

    pub(crate) fn starts_with(&self, prefix: &str) -> bool {
        self.bytes.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix.as_bytes()))
    }

    fn is_object_type(&self) -> bool {
        const TYPES: [&str; 6] =
            ["regclass", "regtype", "regproc", "regprocedure", "regnamespace", "regrole"];
        self.starts_with("reg") && TYPES.iter().any(|name| self.is(name))
    }
}
