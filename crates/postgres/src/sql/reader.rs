//! One pass over a text: each statement's head, and then every name in it.

use std::collections::BTreeSet;
use std::mem;

use super::candidates::{Candidates, hints};
use super::dialect::Encoding;
use super::findings::Findings;
use super::lexer::Lexer;
use super::token::{Kind, Token};
use super::{Dialect, Effects, Flags, Name};
use crate::catalog::{Catalog, Reach};

/// No longer constant is searched for words such as `now`.
const LONGEST_DATE: usize = 256;

const SESSION_READERS: [&str; 4] =
    ["current_setting", "current_user", "current_role", "session_user"];

const NOTHING: Token<'_> = Token { kind: Kind::Other, body: b"" };

/// What running `text` may do. It may also be the definition of a [`super::Command::Prepare`].
#[inline]
pub(crate) fn classify(text: &[u8], dialect: Dialect, catalog: &Catalog) -> Effects {
    let mut found = Findings::default();
    Reader { catalog, found: &mut found, place: Place::Client }.read(text, dialect);
    if found.wants_candidates() {
        found.lists().candidates.search(text, dialect);
    }
    found.finish(|| ends(text, dialect))
}

#[inline(never)]
fn ends(text: &[u8], dialect: Dialect) -> Vec<usize> {
    let (mut lexer, mut ends) = (Lexer::new(text, dialect), Vec::new());
    loop {
        if lexer.by_ref().count() > 0 {
            ends.push(lexer.position());
        }
        if !lexer.next_statement() {
            return ends;
        }
    }
}

/// What a function's source, in SQL or PL/pgSQL, does by itself.
pub(crate) struct Routine {
    pub(crate) reach: Reach,
    /// Whatever in its constants looks like a setting's name.
    pub(crate) candidates: Vec<Name>,
    /// Every name in it, since any may be that of a function or a view.
    pub(crate) mentions: BTreeSet<Name>,
}

impl Routine {
    /// `source` is in the server's encoding.
    pub(crate) fn read(source: &[u8], backslash_escapes: bool, catalog: &Catalog) -> Self {
        let dialect = Dialect::of_source(backslash_escapes);
        let mut found = Findings::default();
        Reader { catalog, found: &mut found, place: Place::Function }.read(source, dialect);
        let flags = found.flags - Flags::HAS_LITERAL - Flags::UNSHAREABLE;
        let mut lists = mem::take(found.lists());
        lists.candidates.search(source, dialect);
        Self {
            reach: Reach {
                flags: flags | lists.candidates.imply(flags),
                settings: lists.settings,
                resets: lists.resets.into_iter().map(|reset| (reset.name, reset.local)).collect(),
                reads_session: SESSION_READERS.iter().any(|name| {
                    lists
                        .mentions
                        .iter()
                        .any(|mention| mention.eq_ignore_ascii_case(name.as_bytes()))
                }),
                is_view: false,
            },
            candidates: lists.candidates.into_names(),
            mentions: lists.mentions,
        }
    }

    /// Whatever looks like a setting's name, in a source of any language.
    pub(crate) fn candidates_in(source: &[u8]) -> Vec<Name> {
        let mut candidates = Candidates::default();
        candidates.search_value(source);
        candidates.into_names()
    }
}

/// Where a text stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Its statements get command tags.
    Client,
    /// The body of a DO.
    Block,
    Function,
}

pub(super) struct Reader<'r> {
    pub(super) catalog: &'r Catalog,
    pub(super) found: &'r mut Findings,
    pub(super) place: Place,
}

impl Reader<'_> {
    /// Every semicolon counts as the end of a statement. Those inside `BEGIN ATOMIC` or a rule
    /// part only queries, whose names are looked up all the same.
    pub(super) fn read(&mut self, text: &[u8], dialect: Dialect) {
        self.found.flags |= self.catalog.baseline();
        let mut lexer = Lexer::new(text, dialect);
        loop {
            let is_counted = self.statement(&mut lexer) && self.place == Place::Client;
            if !lexer.next_statement() {
                break;
            }
            self.found.statement += usize::from(is_counted);
            (self.found.is_updating, self.found.is_abridged) = (false, false);
        }
        if mem::take(&mut self.found.is_dynamic) {
            self.found.flags |= Flags::OPAQUE | Flags::WRITES | self.found.hints;
            if self.found.hints.contains(Flags::RESETS) {
                self.found.reset(None, false, false);
            }
        }
    }

    /// False if it is empty.
    #[inline]
    fn statement(&mut self, lexer: &mut Lexer<'_>) -> bool {
        let (mut is_first, mut previous) = (true, NOTHING);
        while let Some(token) = lexer.next() {
            match token.kind {
                Kind::Word => {
                    if is_first && !token.is("select") {
                        self.head(token, lexer.clone());
                    }
                    self.keyword(token, previous, lexer);
                    self.name(token.body, previous, lexer);
                }
                Kind::Symbol(_) | Kind::Other => {}
                Kind::WideWord | Kind::Quoted(_) => self.unusual_name(token, previous, lexer),
                Kind::String(_) | Kind::Dollar => self.constant(token, lexer),
            }
            is_first = self.place != Place::Client && self.procedural(token, previous, lexer);
            previous = token;
        }
        previous != NOTHING
    }

    /// Tells whether PL/pgSQL may begin a statement after `token`.
    #[inline(never)]
    fn procedural(&mut self, token: Token<'_>, previous: Token<'_>, after: &Lexer<'_>) -> bool {
        self.found.is_dynamic |= token.is("execute");
        // After `||`, a SET is more likely to be an UPDATE's.
        if previous.kind != Kind::Symbol(b'|')
            && let Some(value) = token.value(after.dialect())
        {
            self.found.hints |= hints(&value);
        }
        if self.place == Place::Function
            && let Some(spelling) = token.spelling()
        {
            self.found.mention(&spelling);
        }
        token.is_any(&["begin", "then", "else", "loop"])
    }

    #[inline(always)]
    fn keyword(&mut self, word: Token<'_>, previous: Token<'_>, after: &Lexer<'_>) {
        match word.body.len() {
            6 if word.is("update") && !previous.is_any(&["for", "key"]) => {
                self.found.is_updating = true;
                self.found.flags |= Flags::WRITES;
            }
            6 if word.is_any(&["insert", "delete"]) => self.found.flags |= Flags::WRITES,
            4 if word.is("into") => self.target(previous, after),
            4 if word.is("hold") && previous.is("with") => self.found.flags |= Flags::HOLDS,
            _ => {}
        }
    }

    /// `SELECT … INTO` makes a table, which `search_path` alone can make temporary. In PL/pgSQL it
    /// sets variables.
    #[inline(never)]
    fn target(&mut self, previous: Token<'_>, after: &Lexer<'_>) {
        let mut ahead = after.clone();
        let is_temporary = ahead.eat_any(&["temp", "temporary", "local", "global"]);
        // A column may be named `insert` or `merge`, and a table `temp`.
        let is_table = |next: Token<'_>| {
            next.spelling().is_some() && !next.is_any(&["values", "select", "default", "as"])
        };
        if previous.is_any(&["insert", "merge"])
            && !(is_temporary && ahead.next().is_some_and(is_table))
        {
            self.found.flags |= Flags::WRITES;
        } else if is_temporary {
            self.found.flags |= Flags::HOLDS | Flags::WRITES;
        } else if self.place == Place::Client {
            self.define();
        }
    }

    /// A name counts wherever it stands, since `(x).f` calls a function too.
    #[inline(always)]
    fn name(&mut self, spelling: &[u8], previous: Token<'_>, after: &Lexer<'_>) {
        if let [_, _, b'_', ..] | [_, _, _, b'_', ..] = spelling {
            self.special_name(spelling, after);
        }
        if let Some(reach) = self.catalog.reach(spelling) {
            self.reach(reach, previous, after);
        }
    }

    #[inline(never)]
    fn unusual_name(&mut self, token: Token<'_>, previous: Token<'_>, after: &Lexer<'_>) {
        self.vet(token, after);
        let spelling = token.spelling().unwrap_or_default();
        if spelling.is_ascii() {
            return self.name(&spelling, previous, after);
        }
        self.found.flags |= Flags::HAS_LITERAL;
        let reach = match after.dialect().encoding {
            Encoding::Utf8 => self.catalog.reach(&spelling),
            _ => self.catalog.reach_in_any_encoding(&spelling),
        };
        if let Some(reach) = reach {
            self.reach(reach, previous, after);
        }
    }

    #[inline(never)]
    fn special_name(&mut self, spelling: &[u8], after: &Lexer<'_>) {
        let is_temporary_schema =
            spelling.get(..7).is_some_and(|start| start.eq_ignore_ascii_case(b"pg_temp"));
        if spelling.eq_ignore_ascii_case(b"set_config") {
            self.set_config(after.clone());
        } else if spelling.eq_ignore_ascii_case(b"pg_settings") && self.found.is_updating {
            self.found.flags |= Flags::SETS | Flags::OPAQUE;
        } else if is_temporary_schema && after.clone().eat_symbol(b'.') {
            self.found.flags |= Flags::HOLDS;
        }
    }

    /// A needless look at the session is cheap, but a needless pin is not. So what would pin
    /// without proof counts only where the name seems to be called or read from.
    #[inline(never)]
    fn reach(&mut self, reach: &Reach, previous: Token<'_>, after: &Lexer<'_>) {
        let is_used = (reach.is_view || after.clone().eat_symbol(b'('))
            && !previous.is_any(&["function", "procedure", "routine", "view"]);
        let unproven = Flags::COMPUTES_NAME | Flags::JOINS_NAME | Flags::HIDES;
        self.found.flags |= if is_used { reach.flags } else { reach.flags - unproven };
        reach.settings.iter().for_each(|name| self.found.setting(name));
        for (name, local) in &reach.resets {
            self.found.reset(name.as_deref(), *local, false);
        }
    }

    #[inline]
    fn vet(&mut self, token: Token<'_>, after: &Lexer<'_>) {
        if self.place == Place::Client && after.may_misread(token) {
            self.found.doubt();
        }
    }

    #[inline(never)]
    fn constant(&mut self, token: Token<'_>, after: &Lexer<'_>) {
        self.found.flags |= Flags::HAS_LITERAL;
        self.vet(token, after);
        let is_moment = |body| {
            Token { kind: Kind::Word, body }.is_any(&["now", "today", "tomorrow", "yesterday"])
        };
        if token.body.len() <= LONGEST_DATE
            && token.body.split(|byte| !byte.is_ascii_alphabetic()).any(is_moment)
        {
            self.found.flags |= Flags::UNSHAREABLE;
        }
    }
}
