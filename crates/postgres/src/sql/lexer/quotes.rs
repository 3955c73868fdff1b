//! Strings and names in every kind of quotes.

use memchr::{memchr, memchr2, memmem};

use super::Lexer;
use crate::sql::token::{Escapes, Kind, Token};

impl<'a> Lexer<'a> {
    /// A word that goes on beyond ASCII, or may be the prefix of a quote.
    #[inline(never)]
    pub(super) fn unusual_word(&mut self, start: usize) -> Token<'a> {
        match (&self.text[start..self.at], self.rest()) {
            (b"e" | b"E", [b'\'', ..]) => self.string(Escapes::Backslash),
            (b"b" | b"B" | b"x" | b"X", [b'\'', ..]) => self.string(Escapes::None),
            (b"u" | b"U", [b'&', quote @ (b'\'' | b'"'), ..]) => {
                self.at += 1;
                if *quote == b'"' {
                    let name = self.quoted_name();
                    Token { kind: Kind::Quoted(self.unicode_escapes()), ..name }
                } else {
                    let string = self.string(Escapes::None);
                    Token { kind: Kind::String(self.unicode_escapes()), ..string }
                }
            }
            (_, rest) => {
                let is_ascii = rest.first().is_none_or(u8::is_ascii);
                self.pass_letters(0);
                let kind = if is_ascii { Kind::Word } else { Kind::WideWord };
                Token { kind, body: &self.text[start..self.at] }
            }
        }
    }

    /// Passes any `UESCAPE` clause, which is a part of the token before it.
    fn unicode_escapes(&mut self) -> Escapes {
        // Checking first that no `U&` comes next keeps a row of such tokens from recursing.
        let is_next = |lexer: &mut Self, is_wanted: fn(&[u8]) -> bool| {
            lexer.skip_gap();
            is_wanted(lexer.rest())
        };
        let mut ahead = self.clone();
        let has_clause = is_next(&mut ahead, |rest| matches!(rest, [b'u' | b'U', b'e' | b'E', ..]))
            && ahead.eat(&["uescape"])
            && is_next(&mut ahead, |rest| !matches!(rest, [b'u' | b'U', ..]));
        let chosen = has_clause.then(|| ahead.next()?.value(self.dialect)).flatten();
        if chosen.is_some() {
            *self = ahead;
        }
        Escapes::Unicode(chosen.and_then(|value| value.first().copied()).unwrap_or(b'\\'))
    }

    #[inline(never)]
    pub(super) fn quoted_name(&mut self) -> Token<'a> {
        self.at += 1;
        let start = self.at;
        let end = loop {
            let Some(length) = memchr(b'"', self.rest()) else {
                self.at = self.text.len();
                break self.at;
            };
            self.at += length + 1;
            if self.text.get(self.at) != Some(&b'"') {
                break self.at - 1;
            }
            self.at += 1;
        };
        Token { kind: Kind::Quoted(Escapes::None), body: &self.text[start..end] }
    }

    /// Takes in every quoted piece that follows on a later line. A doubled quote is two pieces with
    /// no gap.
    #[inline(never)]
    pub(super) fn string(&mut self, escapes: Escapes) -> Token<'a> {
        let start = self.at + 1;
        loop {
            self.at += 1;
            let (end, is_closed) = self.find_quote(escapes);
            self.at = if is_closed { end + 1 } else { self.text.len() };
            let mut ahead = self.clone();
            let may_join = ahead.skip_lines() || ahead.at == self.at;
            if !may_join || ahead.rest().first() != Some(&b'\'') {
                return Token { kind: Kind::String(escapes), body: &self.text[start..end] };
            }
            self.at = ahead.at;
        }
    }

    /// The next quote that is not escaped, or else the end of the last whole character or escape.
    fn find_quote(&self, escapes: Escapes) -> (usize, bool) {
        let (text, mut at) = (self.text, self.at);
        if escapes != Escapes::Backslash {
            return memchr(b'\'', self.rest()).map_or((text.len(), false), |far| (at + far, true));
        }
        loop {
            if !self.dialect.has_pairs() {
                at += memchr2(b'\'', b'\\', &text[at..]).unwrap_or(text.len() - at);
            }
            let stride = match text[at..] {
                [b'\'', ..] => return (at, true),
                [] | [b'\\'] => return (at, false),
                [b'\\', byte, ..] => 1 + self.dialect.stride(byte),
                [byte, ..] => self.dialect.stride(byte),
            };
            if at + stride > text.len() {
                return (at, false);
            }
            at += stride;
        }
    }

    /// A parameter, or a string in dollar quotes.
    #[inline(never)]
    pub(super) fn dollar(&mut self) -> Token<'a> {
        let start = self.at;
        self.at += 1;
        let is_parameter = self.rest().first().is_some_and(u8::is_ascii_digit);
        if is_parameter {
            self.pass(|byte| byte.is_ascii_digit());
        } else {
            self.pass_letters(b'$');
        }
        if is_parameter || self.rest().first() != Some(&b'$') {
            return Token { kind: Kind::Other, body: &self.text[start..self.at] };
        }
        self.at += 1;
        let (delimiter, rest) = (&self.text[start..self.at], self.rest());
        // If the text ends first, its last bytes may be the beginning of the delimiter.
        let length =
            memmem::find(rest, delimiter).unwrap_or(rest.len().saturating_sub(delimiter.len()));
        self.at = self.text.len().min(self.at + length + delimiter.len());
        Token { kind: Kind::Dollar, body: &rest[..length] }
    }
}
