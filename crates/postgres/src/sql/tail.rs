//! Classifying a text that passes in pieces and is too long to hold.

use std::mem;

use super::candidates::LONGEST_NAME;
use super::findings::Findings;
use super::lexer::{Lexer, OpenComment};
use super::reader::{Place, Reader};
use super::token::Kind;
use super::{Dialect, Effects};
use crate::catalog::Catalog;

const WINDOW: usize = 256 << 10;

/// Holds a window of the text. When that is full, it reads and drops the statements that are
/// complete. One that fills the window alone loses its comments and the insides of long constants,
/// and is then read in parts if it must be.
pub(crate) struct Tail {
    dialect: Dialect,
    window: usize,
    held: Vec<u8>,
    found: Findings,
    /// Nothing could be dropped from a full window.
    is_lost: bool,
}

impl Tail {
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self::with_window(dialect, WINDOW)
    }

    pub(super) fn with_window(dialect: Dialect, window: usize) -> Self {
        Self { dialect, window, held: Vec::new(), found: Findings::default(), is_lost: false }
    }

    /// The pieces may be cut anywhere, from the text's first byte on.
    pub(crate) fn feed(&mut self, mut bytes: &[u8], catalog: &Catalog) {
        while !bytes.is_empty() && !self.is_lost {
            let (piece, rest) = bytes.split_at(bytes.len().min(self.window - self.held.len()));
            self.held.extend_from_slice(piece);
            bytes = rest;
            if self.held.len() == self.window {
                self.make_room(catalog);
            }
        }
    }

    pub(crate) fn finish(mut self, catalog: &Catalog) -> Effects {
        self.read(self.held.len(), catalog);
        self.found.finish(Vec::new)
    }

    fn make_room(&mut self, catalog: &Catalog) {
        let mut lexer = Lexer::new(&self.held, self.dialect);
        let mut complete = 0;
        while lexer.skip_statement() {
            complete = lexer.position();
        }
        self.read(complete, catalog);
        if self.is_crowded() {
            let last_break = self.abridge();
            if self.is_crowded() {
                self.read(last_break, catalog);
            }
        }
        if self.is_crowded() {
            self.found.give_up();
            self.found.doubt();
            (self.is_lost, self.held) = (true, Vec::new());
        }
    }

    fn is_crowded(&self) -> bool {
        self.held.len() > self.window / 2
    }

    /// Reads and drops the first `length` bytes.
    fn read(&mut self, length: usize, catalog: &Catalog) {
        let text = &self.held[..length];
        Reader { catalog, found: &mut self.found, place: Place::Client }.read(text, self.dialect);
        self.found.lists().candidates.search(text, self.dialect);
        self.held.drain(..length);
    }

    /// Shortens an unfinished statement so that whatever follows is read as it would have been.
    /// Gives the last place where it may be cut: before a symbol, which can't be taken for a verb.
    fn abridge(&mut self) -> usize {
        self.found.is_abridged = true;
        let (text, mut last_break) = (mem::take(&mut self.held), 0);
        let (mut lexer, held) = (Lexer::new(&text, self.dialect), &mut self.held);
        loop {
            let (before, mut lines) = (lexer.position(), lexer.clone());
            let (open, start) = (lexer.skip_gap(), lexer.position());
            // The kind of a gap decides whether it joins two quotes.
            held.extend(match lines.skip_lines() {
                _ if start == before => &b""[..],
                _ if Lexer::position(&lines) < start => b" /**/",
                true => b"\n",
                false => b" ",
            });
            match open {
                Some(OpenComment::Line) => held.extend(b"--"),
                Some(OpenComment::Block { depth, rest }) => {
                    held.extend(b"/* ".repeat(depth).iter().chain(rest));
                }
                None => {}
            }
            let Some(token) = lexer.next() else { return last_break };
            let whole = &text[start..lexer.position()];
            if matches!(token.kind, Kind::Symbol(b',' | b')' | b'+' | b'|')) {
                last_break = held.len();
            }
            if token.is_constant() && token.body.len() > self.window / 8 {
                if lexer.may_misread(token) {
                    self.found.doubt();
                }
                let value = token.value(self.dialect).unwrap_or_default();
                self.found.lists().candidates.search_value(&value);
                let opening = lexer.split_at(token).0.len() - start;
                held.extend(&whole[..opening]);
                // The blank keeps what is left from passing for the whole value.
                held.push(b' ');
                held.extend(name_at_end(token.body));
                held.extend(&whole[opening + token.body.len()..]);
            } else {
                held.extend(whole);
            }
        }
    }
}

/// The end of a constant, as far as it may be the beginning of a name that the next piece completes.
fn name_at_end(body: &[u8]) -> &[u8] {
    let is_plain = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.');
    let length = body.iter().rev().take(LONGEST_NAME).take_while(is_plain).count();
    &body[body.len() - length..]
}
