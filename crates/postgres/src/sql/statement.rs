//! What kind of statement each one in a text is, as far as that bears on where it can run.

use std::iter;

use super::lexer::Lexer;
use super::set::{eat_phrase, is_on};
use super::token::{Kind, Token};
use super::{Dialect, Uses};

pub(super) const QUERIES: &[&str] = &["select", "values", "table", "with"];

/// Gives `visit` each statement that is not empty. What it leaves unread is passed.
pub(crate) fn statements<'a>(
    text: &'a [u8],
    dialect: Dialect,
    mut visit: impl FnMut(Statement<'a, '_>),
) {
    let mut lexer = Lexer::new(text, dialect);
    loop {
        lexer.skip_gap();
        if !matches!(lexer.rest(), [] | [b';', ..]) {
            visit(Statement(&mut lexer));
        }
        if !lexer.skip_statement() {
            return;
        }
    }
}

/// The command tag of a text that only begins a transaction.
pub(crate) fn lone_begin(text: &[u8], dialect: Dialect) -> Option<&'static str> {
    // Other texts are read no further.
    Lexer::new(text, dialect).next().filter(|first| first.is_any(&["begin", "start"]))?;
    let (mut count, mut found) = (0, None);
    statements(text, dialect, |statement| {
        count += 1;
        if let Verb::Begin { tag, .. } = statement.verb() {
            found = Some(tag);
        }
    });
    found.filter(|_| count == 1)
}

/// Whether a server keeps a plan for such a text, and can make one without its parameters' values.
/// It needs those that name the index of an ON CONFLICT.
pub(crate) fn may_keep_plan(text: &[u8], dialect: Dialect) -> bool {
    let mut rest = Lexer::new(text, dialect);
    let is_planned = is_at_query(&rest)
        || rest.peek().is_some_and(|first| first.is_any(&["insert", "update", "delete", "merge"]));
    let mut is_in_target = false;
    let needs_values = |token: Token<'_>| {
        is_in_target = token.is("conflict") || is_in_target && !token.is("do");
        is_in_target && token.kind == Kind::Other && token.body.starts_with(b"$")
    };
    is_planned && !rest.any(needs_values)
}

pub(crate) struct Statement<'a, 'l>(&'l mut Lexer<'a>);

pub(crate) enum Verb<'a, 'l> {
    /// Also under EXPLAIN or in a COPY to the client. It may yet turn out to write.
    Query(Uses<'a, 'l>),
    Declare {
        is_held: bool,
        query: Uses<'a, 'l>,
    },
    /// Or MOVE.
    Fetch,
    /// `is_about_role` if the answer tells a standby from a primary.
    Show {
        is_about_role: bool,
    },
    Begin {
        tag: &'static str,
        modes: Modes,
    },
    SetTransaction(Modes),
    Commit {
        chains: bool,
    },
    Rollback {
        chains: bool,
    },
    PrepareTransaction,
    SetLocal,
    /// Has a meaning only in a transaction: SET CONSTRAINTS, CLOSE, and all about savepoints.
    Passing,
    /// Changes the session, and no data.
    Session,
    /// Anything else, which may write.
    Other,
}

/// What a statement asks of its transaction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Modes {
    pub(crate) is_read_only: Option<bool>,
    pub(crate) is_serializable: Option<bool>,
    /// Something else is there, or they contradict each other.
    pub(crate) is_odd: bool,
}

impl<'a, 'l> Statement<'a, 'l> {
    /// From its first token to its last. This takes a pass of its own.
    pub(crate) fn text(&self) -> &'a [u8] {
        let mut ahead = self.0.clone();
        let end = iter::from_fn(|| ahead.next().map(|_| ahead.position())).last();
        &self.0.rest()[..end.map_or(0, |end| end - Lexer::position(self.0))]
    }

    pub(crate) fn verb(self) -> Verb<'a, 'l> {
        let rest = self.0;
        if is_at_query(rest) {
            return Verb::Query(Uses::new(rest));
        }
        let mut folded = [0; 10];
        let first = rest.next().filter(|token| token.kind == Kind::Word);
        let word = first.map_or(&[][..], |token| token.body);
        let Some(verb) = folded.get_mut(..word.len()) else { return Verb::Other };
        verb.iter_mut().zip(word).for_each(|(to, from)| *to = from | 0x20);
        match &*verb {
            b"explain" => explain(rest),
            b"copy" if copies_to_client(rest.clone()) => {
                rest.eat(&["binary"]);
                Verb::Query(Uses::of_copy(rest))
            }
            b"declare" => declare(rest),
            b"fetch" | b"move" => Verb::Fetch,
            b"show" => Verb::Show { is_about_role: rest.next().is_some_and(shows_role) },
            b"begin" => {
                rest.eat_any(&["work", "transaction"]);
                Verb::Begin { tag: "BEGIN", modes: Modes::read(rest) }
            }
            b"start" if rest.eat(&["transaction"]) => {
                Verb::Begin { tag: "START TRANSACTION", modes: Modes::read(rest) }
            }
            b"commit" | b"end" => ending(rest, |chains| Verb::Commit { chains }),
            b"rollback" | b"abort" => ending(rest, |chains| Verb::Rollback { chains }),
            b"savepoint" | b"release" | b"close" => Verb::Passing,
            b"set" => set(rest),
            b"prepare" if rest.nth(1).is_some_and(|name| name.is_constant()) => {
                Verb::PrepareTransaction
            }
            b"reset" | b"discard" | b"prepare" | b"deallocate" | b"listen" | b"unlisten" => {
                Verb::Session
            }
            _ => Verb::Other,
        }
    }
}

fn is_at_query(rest: &Lexer<'_>) -> bool {
    rest.peek().is_some_and(|first| first.is_any(QUERIES) || first.kind == Kind::Symbol(b'('))
}

fn explain<'a, 'l>(rest: &'l mut Lexer<'a>) -> Verb<'a, 'l> {
    let mut options = rest.clone();
    if options.eat_symbol(b'(') && !is_at_query(&options) {
        options.find(|token| token.kind == Kind::Symbol(b')'));
        *rest = options;
    }
    while rest.eat_any(&["analyze", "analyse", "verbose"]) {}
    if is_at_query(rest) { Verb::Query(Uses::new(rest)) } else { Verb::Other }
}

fn copies_to_client(mut rest: Lexer<'_>) -> bool {
    let mut depth = 0usize;
    let direction = rest.find(|token| {
        match token.kind {
            Kind::Symbol(b'(') => depth += 1,
            Kind::Symbol(b')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && token.is_any(&["to", "from"])
    });
    direction.is_some_and(|word| word.is("to")) && rest.eat(&["stdout"])
}

fn declare<'a, 'l>(rest: &'l mut Lexer<'a>) -> Verb<'a, 'l> {
    let mut is_held = false;
    rest.find(|word| {
        is_held |= word.is("with");
        word.is("for")
    });
    Verb::Declare { is_held, query: Uses::new(rest) }
}

fn shows_role(name: Token<'_>) -> bool {
    name.is("all") || name.spelling().is_some_and(|name| tells_role(&name))
}

/// Whether a standby always has another value of this setting than a primary.
pub(super) fn tells_role(setting: &[u8]) -> bool {
    [&b"transaction_read_only"[..], b"in_hot_standby"]
        .iter()
        .any(|known| setting.eq_ignore_ascii_case(known))
}

fn ending<'a, 'l>(rest: &mut Lexer<'a>, verb: fn(bool) -> Verb<'a, 'l>) -> Verb<'a, 'l> {
    rest.eat_any(&["work", "transaction"]);
    if rest.eat(&["to"]) {
        return Verb::Passing;
    }
    let chains = !rest.eat(&["and", "no", "chain"]) && rest.eat(&["and", "chain"]);
    if rest.peek().is_none() { verb(chains) } else { Verb::Other }
}

fn set<'a, 'l>(rest: &mut Lexer<'a>) -> Verb<'a, 'l> {
    let is_local = eat_phrase(rest, &["local"]);
    eat_phrase(rest, &["session"]);
    if eat_phrase(rest, &["transaction"]) {
        return Verb::SetTransaction(Modes::read(rest));
    }
    if eat_phrase(rest, &["constraints"]) {
        return Verb::Passing;
    }
    let name = rest.next().and_then(|name| name.spelling()).unwrap_or_default();
    if name.eq_ignore_ascii_case(b"transaction_read_only") {
        let is_read_only = rest.nth(1).is_some_and(|value| is_on(value.body));
        Verb::SetTransaction(Modes { is_read_only: Some(is_read_only), ..Modes::default() })
    } else if is_local && is_plain_setting(&name) {
        Verb::SetLocal
    } else {
        Verb::Session
    }
}

/// Whether any server lets a transaction have its own value, and forgets that afterwards.
pub(super) fn is_plain_setting(name: &[u8]) -> bool {
    ![&b"seed"[..], b"transaction_read_only", b"transaction_isolation"]
        .iter()
        .any(|known| name.eq_ignore_ascii_case(known))
}

impl Modes {
    /// Follows the server's grammar exactly, so a list that is not odd is valid.
    fn read(rest: &mut Lexer<'_>) -> Self {
        let mut modes = Self::default();
        let mut wants_more = rest.peek().is_some();
        while wants_more && !modes.is_odd {
            modes.is_odd = modes.read_one(rest).is_none();
            wants_more = rest.eat_symbol(b',') || rest.peek().is_some();
        }
        modes
    }

    fn read_one(&mut self, rest: &mut Lexer<'_>) -> Option<()> {
        let (mode, value) = if rest.eat(&["read", "only"]) {
            (&mut self.is_read_only, true)
        } else if rest.eat(&["read", "write"]) {
            (&mut self.is_read_only, false)
        } else if rest.eat(&["isolation", "level"]) {
            let is_lower = rest.eat(&["repeatable", "read"])
                || rest.eat(&["read", "committed"])
                || rest.eat(&["read", "uncommitted"]);
            (is_lower || rest.eat(&["serializable"])).then_some(())?;
            (&mut self.is_serializable, !is_lower)
        } else {
            return (rest.eat(&["deferrable"]) || rest.eat(&["not", "deferrable"])).then_some(());
        };
        mode.replace(value).is_none_or(|earlier| earlier == value).then_some(())
    }
}
