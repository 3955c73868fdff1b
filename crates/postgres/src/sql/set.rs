//! SET, RESET and `set_config`.

use super::lexer::Lexer;
use super::reader::{Place, Reader};
use super::token::{Kind, Token};
use super::{Dialect, Flags};
use crate::wire::NAME_LIMIT;

/// The settings that SET and RESET have words of their own for.
const PHRASES: [(&[&str], &[&str]); 9] = [
    (&["time", "zone"], &["timezone"]),
    (&["role"], &["role"]),
    (&["session", "authorization"], &["session_authorization"]),
    (&["schema"], &["search_path"]),
    (&["names"], &["client_encoding"]),
    (&["xml", "option"], &["xmloption"]),
    (
        &["session", "characteristics"],
        &[
            "default_transaction_isolation",
            "default_transaction_read_only",
            "default_transaction_deferrable",
        ],
    ),
    (&["transaction"], &[]),
    (&["constraints"], &[]),
];

/// The settings that bear on what a text means. The server reports the first five.
pub(crate) const PARSER_SETTINGS: [&[u8]; 11] = [
    b"client_encoding",
    b"standard_conforming_strings",
    b"datestyle",
    b"timezone",
    b"intervalstyle",
    b"transform_null_equals",
    b"array_nulls",
    b"xmloption",
    b"lc_monetary",
    b"timezone_abbreviations",
    b"backslash_quote",
];

#[derive(Clone, Copy)]
pub(super) struct Change {
    is_local: bool,
    is_default: bool,
    /// Made by a statement of its own, rather than by a call that may never be evaluated.
    is_statement: bool,
}

impl Change {
    pub(super) const RESET: Self = Self { is_local: false, is_default: true, is_statement: true };

    /// Whether it is forgotten with its transaction, and so needs no note of its name.
    fn is_passing(self) -> bool {
        self.is_local && !self.is_default
    }
}

/// What a SET or a RESET names.
enum Target<'a> {
    Phrase(&'static [&'static str]),
    /// A name of one part, which the server will not cut short.
    Plain(Token<'a>),
    /// From its first part on.
    Dotted(Lexer<'a>),
}

/// More tokens than come before the `||` in a name that is put together.
const LONGEST_OPERAND: usize = 16;

impl Reader<'_> {
    pub(super) fn set(&mut self, mut rest: Lexer<'_>) {
        let is_local = eat_phrase(&mut rest, &["local"]);
        let mut ahead = rest.clone();
        if eat_phrase(&mut ahead, &["session"])
            && !["authorization", "characteristics"]
                .iter()
                .any(|word| eat_phrase(&mut ahead.clone(), &[word]))
        {
            rest = ahead;
        }
        let is_zone = rest.clone().eat(&["time", "zone"]);
        let Some(target) = Target::read(&mut rest) else { return };
        let _ = rest.eat(&["to"]) || rest.eat_symbol(b'=');
        let is_default =
            rest.next().is_none_or(|value| value.is("default") || is_zone && value.is("local"));
        self.change_target(target, Change { is_local, is_default, is_statement: true });
    }

    pub(super) fn reset(&mut self, mut rest: Lexer<'_>) {
        if rest.eat(&["all"]) {
            self.reset_all();
        } else if let Some(target) = Target::read(&mut rest) {
            self.change_target(target, Change::RESET);
        }
    }

    pub(super) fn reset_all(&mut self) {
        self.found.flags |= Flags::SETS | Flags::SWAYS_PARSER;
        self.found.reset(None, false, self.place == Place::Client);
    }

    /// `after` is what follows the function's name.
    pub(super) fn set_config(&mut self, mut after: Lexer<'_>) {
        if !after.eat_symbol(b'(') {
            return;
        }
        let dialect = after.dialect();
        let mut start = after
            .clone()
            .take(LONGEST_OPERAND)
            .take_while(|token| token.kind != Kind::Symbol(b','));
        let is_joined = start.any(|token| {
            token.kind == Kind::Symbol(b'|') || token.is_any(&["concat", "concat_ws", "format"])
        });
        let [name, value, is_local] = arguments(after);
        let is_local = is_local.is_some_and(|token| is_true(token, dialect));
        let is_default = value.is_some_and(|value| value.is("null"));
        if let Some(name) = name.and_then(|name| name.value(dialect)) {
            return self.change(&name, Change { is_local, is_default, is_statement: false });
        }
        if is_local {
            self.found.flags |= Flags::SETS_LOCALLY;
        } else {
            self.found.flags |= Flags::SETS | Flags::COMPUTES_NAME;
            if is_joined {
                self.found.flags |= Flags::JOINS_NAME;
            }
        }
        if is_default {
            self.found.reset(None, is_local, false);
        }
    }

    fn change_target(&mut self, target: Target<'_>, change: Change) {
        match target {
            Target::Phrase(names) => {
                names.iter().for_each(|name| self.change(name.as_bytes(), change))
            }
            Target::Plain(token) => self.change(&token.spelling().unwrap_or_default(), change),
            Target::Dotted(_) if change.is_passing() => {}
            Target::Dotted(mut parts) => {
                let (dialect, mut names) = (parts.dialect(), Vec::new());
                read_parts(&mut parts, |part| names.extend(part.name(dialect)));
                self.change(&names.join(&b'.'), change);
            }
        }
    }

    pub(super) fn change(&mut self, name: &[u8], change: Change) {
        let is = |known: &[u8]| name.eq_ignore_ascii_case(known);
        if PARSER_SETTINGS.into_iter().any(is) {
            self.found.flags |= Flags::SWAYS_PARSER;
        } else if is(b"seed") {
            // Its effect outlasts the transaction even under SET LOCAL.
            return self.found.flags |= Flags::HIDES;
        }
        if change.is_local && !name.contains(&b'.') {
            self.found.flags |= Flags::SETS_LOCALLY;
        }
        if change.is_passing() {
            return;
        }
        let name = name.to_ascii_lowercase();
        let name: &[u8] = match &*name {
            // Every transaction starts afresh with these.
            b"transaction_isolation" | b"transaction_read_only" | b"transaction_deferrable" => {
                return;
            }
            b"sort_mem" => b"work_mem",
            b"vacuum_mem" => b"maintenance_work_mem",
            name => name,
        };
        if change.is_default {
            let is_certain = change.is_statement && self.place == Place::Client;
            self.found.reset(Some(name), change.is_local, is_certain);
        }
        if !change.is_local {
            self.found.flags |= Flags::SETS;
            self.found.setting(name);
            if name == b"session_authorization" {
                self.found.setting(b"role");
            }
        }
    }
}

impl<'a> Target<'a> {
    fn read(rest: &mut Lexer<'a>) -> Option<Self> {
        let first = rest.peek()?;
        let mut phrases = PHRASES.iter().filter(|(phrase, _)| first.is(phrase[0]));
        if let Some((_, names)) = phrases.find(|(phrase, _)| eat_phrase(rest, phrase)) {
            return Some(Self::Phrase(names));
        }
        let (start, mut count) = (rest.clone(), 0);
        read_parts(rest, |_| count += 1);
        match count {
            0 => None,
            1 if first.spelling()?.len() <= NAME_LIMIT => Some(Self::Plain(first)),
            _ => Some(Self::Dotted(start)),
        }
    }
}

/// Passes keywords, unless they begin a setting's name, as in `SET session.id = 1`.
pub(super) fn eat_phrase(rest: &mut Lexer<'_>, phrase: &[&str]) -> bool {
    let mut ahead = rest.clone();
    let is_phrase = ahead.eat(phrase)
        && !ahead.peek().is_some_and(|next| {
            matches!(next.kind, Kind::Symbol(b'.' | b'=')) || next.is_any(&["to", "from"])
        });
    if is_phrase {
        *rest = ahead;
    }
    is_phrase
}

fn read_parts<'a>(rest: &mut Lexer<'a>, mut visit: impl FnMut(Token<'a>)) {
    while let Some(part) = rest.next().filter(|token| token.spelling().is_some()) {
        visit(part);
        if !rest.eat_symbol(b'.') {
            return;
        }
    }
}

/// The arguments of a call that are a single token, perhaps with a cast that keeps its value.
///
/// It stops at another `set_config`, so that nested calls can't make the work quadratic.
pub(super) fn arguments(mut rest: Lexer<'_>) -> [Option<Token<'_>>; 3] {
    let mut arguments = [None; 3];
    for argument in &mut arguments {
        let (mut depth, mut count, mut first) = (0usize, 0, None);
        loop {
            let Some(token) = rest.next() else { return arguments };
            match token.kind {
                Kind::Symbol(b',' | b')') if depth == 0 => break,
                Kind::Symbol(b'(' | b'[') => depth += 1,
                Kind::Symbol(b')' | b']') => depth = depth.saturating_sub(1),
                Kind::Symbol(b':') if count > 0 => continue,
                _ if count > 0 && token.is_any(&["text", "varchar", "bool", "boolean"]) => continue,
                _ if token
                    .spelling()
                    .is_some_and(|name| name.eq_ignore_ascii_case(b"set_config")) =>
                {
                    return arguments;
                }
                _ => {}
            }
            (count, first) = (count + 1, first.or(Some(token)));
        }
        *argument = first.filter(|_| count == 1);
    }
    arguments
}

pub(super) fn is_true(token: Token<'_>, dialect: Dialect) -> bool {
    token.is("true") || token.value(dialect).is_some_and(|value| is_on(&value))
}

/// Whether `value` is a usual spelling of true.
pub(crate) fn is_on(value: &[u8]) -> bool {
    [&b"t"[..], b"true", b"on", b"y", b"yes", b"1"].iter().any(|on| value.eq_ignore_ascii_case(on))
}
