//! What the first words of a statement say.

use super::lexer::Lexer;
use super::reader::{Place, Reader};
use super::set::Change;
use super::statement::QUERIES;
use super::token::{Kind, Token};
use super::{Command, Flags};

/// More tokens than the options of EXPLAIN have, unless they are repeated.
const LONGEST_OPTIONS: usize = 64;

impl Reader<'_> {
    /// `rest` is what follows the first word.
    #[inline(never)]
    pub(super) fn head(&mut self, first: Token<'_>, mut rest: Lexer<'_>) {
        let mut folded = [0; 10];
        let Some(verb) = folded.get_mut(..first.body.len()) else { return };
        verb.iter_mut().zip(first.body).for_each(|(to, from)| *to = from | 0x20);
        let is_nested = self.place != Place::Client;
        if is_nested && rest.peek().is_none_or(is_after_variable) {
            return;
        }
        match &*verb {
            b"begin" | b"start" if !is_nested => self.found.flags |= Flags::BEGINS,
            b"commit" | b"end" | b"abort" if !is_nested => self.found.flags |= Flags::ENDS,
            b"rollback" if !is_nested => {
                rest.eat_any(&["work", "transaction"]);
                if !rest.eat(&["to"]) {
                    self.found.flags |= Flags::ENDS;
                }
            }
            b"set" => self.set(rest),
            b"reset" => self.reset(rest),
            b"discard" => self.discard(rest),
            b"create" => self.create(rest),
            b"alter" => self.alter(rest),
            b"drop" => self.drop(rest),
            b"grant" | b"revoke" | b"reassign" | b"import" => self.define(),
            b"comment" | b"security" if rest.eat_any(&["on", "label"]) => self.define(),
            b"copy" | b"truncate" => self.found.flags |= Flags::WRITES,
            b"do" if rest.eat_any(&["nothing"]) => {}
            b"do" if !is_nested => self.block(rest),
            b"call" if !is_nested => {
                self.found.flags |= Flags::OPAQUE | Flags::WRITES | Flags::MAY_COMMIT;
            }
            b"do" | b"call" | b"refresh" => self.found.flags |= Flags::OPAQUE | Flags::WRITES,
            b"load" if rest.peek().is_some_and(|file| file.is_constant()) => {
                self.found.flags |= Flags::HIDES;
            }
            b"notify" => self.found.flags |= Flags::NOTIFIES,
            b"listen" => self.found.flags |= Flags::LISTENS,
            b"unlisten" => {
                self.found.flags |= Flags::LISTENS;
                let channel = rest.next().and_then(|token| token.name(rest.dialect()));
                self.command(Command::Unlisten(channel));
            }
            b"prepare" | b"deallocate" if is_nested => self.found.flags |= Flags::OPAQUE,
            b"prepare" => self.prepare(rest),
            b"deallocate" => self.deallocate(rest),
            b"execute" => self.execute(rest),
            b"explain" => self.explain(rest),
            b"fetch" | b"move" if !is_nested => self.found.flags |= Flags::NAMES_CURSOR,
            b"close" if !is_nested => self.found.flags |= Flags::HOLDS,
            _ => {}
        }
    }

    fn command(&mut self, command: Command) {
        if self.place == Place::Client {
            self.found.command(command);
        }
    }

    fn discard(&mut self, mut rest: Lexer<'_>) {
        if rest.eat(&["all"]) {
            self.found.flags |= Flags::HOLDS | Flags::LISTENS;
            self.change(b"session_authorization", Change::RESET);
            self.reset_all();
            self.command(Command::DeallocateAll);
        } else if rest.eat(&["sequences"]) {
            self.found.flags |= Flags::MOVES_SEQUENCE;
        } else if rest.eat_any(&["temp", "temporary"]) {
            self.found.flags |= Flags::HOLDS;
        }
    }

    /// The body is read as PL/pgSQL, for what no query could show afterwards.
    fn block(&mut self, rest: Lexer<'_>) {
        self.found.flags |= Flags::OPAQUE | Flags::WRITES | Flags::MAY_COMMIT;
        let (dialect, is_abridged) = (rest.dialect(), self.found.is_abridged);
        for body in rest.filter(|_| !is_abridged).filter_map(|token| token.value(dialect)) {
            Reader { catalog: self.catalog, found: self.found, place: Place::Block }
                .read(&body, dialect);
        }
    }

    fn prepare(&mut self, mut rest: Lexer<'_>) {
        let Some(name) = rest.next().and_then(|token| token.name(rest.dialect())) else { return };
        rest.skip_gap();
        // PREPARE TRANSACTION has a constant here.
        if !rest.peek().is_some_and(|token| token.is("as") || token.kind == Kind::Symbol(b'(')) {
            self.found.flags |= Flags::ENDS;
            return;
        }
        if self.found.is_abridged {
            return self.found.give_up();
        }
        let (text, start, mut end) = (rest.rest(), rest.position(), rest.position());
        while rest.next().is_some() {
            end = rest.position();
        }
        self.command(Command::Prepare { name, definition: text[..end - start].to_vec() });
    }

    fn deallocate(&mut self, rest: Lexer<'_>) {
        // The name comes last, and may itself be `prepare`.
        let dialect = rest.dialect();
        let Some(last) = rest.take(2).last() else { return };
        if last.is("all") {
            self.command(Command::DeallocateAll);
        } else if let Some(name) = last.name(dialect) {
            self.command(Command::Deallocate(name));
        }
    }

    pub(super) fn execute(&mut self, mut rest: Lexer<'_>) {
        if self.place == Place::Client
            && let Some(name) = rest.next().and_then(|token| token.name(rest.dialect()))
        {
            self.found.execute(&name);
        }
    }

    fn explain(&mut self, mut rest: Lexer<'_>) {
        let is_query = |token: Token<'_>| token.is_any(QUERIES) || token.kind == Kind::Symbol(b'(');
        if rest.eat_symbol(b'(')
            && !rest.peek().is_some_and(is_query)
            && !rest.by_ref().take(LONGEST_OPTIONS).any(|token| token.kind == Kind::Symbol(b')'))
        {
            return self.found.flags |= Flags::OPAQUE | Flags::WRITES;
        }
        while rest.eat_any(&["analyze", "analyse", "verbose"]) {}
        if let Some(first) =
            rest.next().filter(|word| word.is_any(&["execute", "create", "refresh"]))
        {
            self.head(first, rest);
        }
    }
}

/// Whether the word before `token` was a variable or a column, although it looks like a verb.
fn is_after_variable(token: Token<'_>) -> bool {
    matches!(token.kind, Kind::Symbol(symbol) if symbol != b'(' && symbol != b'*')
        || token.is_any(&["end", "else", "when"])
}
