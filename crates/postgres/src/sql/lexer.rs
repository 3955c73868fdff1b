//! Cutting SQL into tokens where the server would.

use memchr::{memchr, memchr2, memmem};

use super::Dialect;
use super::token::{Escapes, Kind, Token};

/// The bytes that go on with an ASCII word.
static IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

/// Yields the tokens of one statement. A copy looks ahead.
#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    dialect: Dialect,
}

/// A comment that the text ends in.
pub(super) enum OpenComment<'a> {
    Line,
    /// `rest` may be the first half of a delimiter.
    Block {
        depth: usize,
        rest: &'a [u8],
    },
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let start = self.at;
            let kind = match *self.text.get(start)? {
                b' ' | b'\t'..=b'\r' => {
                    self.at += 1;
                    continue;
                }
                b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => {
                    self.pass(|byte| IN_WORD[usize::from(byte)]);
                    match self.text.get(self.at) {
                        Some(b'\'' | b'&' | 0x80..) => return Some(self.unusual_word(start)),
                        _ => Kind::Word,
                    }
                }
                b'0'..=b'9' => {
                    self.pass(|byte| byte.is_ascii_digit() || byte == b'_');
                    Kind::Other
                }
                b';' => return None,
                b'\'' if self.dialect.backslash_escapes => {
                    return Some(self.string(Escapes::Backslash));
                }
                b'\'' => return Some(self.string(Escapes::None)),
                b'"' => return Some(self.quoted_name()),
                b'$' => return Some(self.dollar()),
                b'-' | b'/' if self.is_at_comment() => {
                    self.skip_gap();
                    continue;
                }
                symbol => {
                    self.at += 1;
                    Kind::Symbol(symbol)
                }
            };
            return Some(Token { kind, body: &self.text[start..self.at] });
        }
    }
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a [u8], dialect: Dialect) -> Self {
        Self { text, at: 0, dialect }
    }

    /// Once the tokens have run out, passes the semicolon. False at the end of the text.
    #[inline]
    pub(super) fn next_statement(&mut self) -> bool {
        let has_more = self.at < self.text.len();
        self.at += usize::from(has_more);
        has_more
    }

    /// Passes what is left of the statement. False if no semicolon ends it.
    pub(super) fn skip_statement(&mut self) -> bool {
        self.for_each(drop);
        self.next_statement()
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    pub(super) fn position(&self) -> usize {
        self.at
    }

    /// The text before the body of the last `token`, and the token from there on.
    pub(super) fn split_at(&self, token: Token<'_>) -> (&'a [u8], &'a [u8]) {
        self.text[..self.at].split_at(token.body.as_ptr().addr() - self.text.as_ptr().addr())
    }

    pub(super) fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    /// Passes these keywords if all of them come next.
    pub(super) fn eat(&mut self, keywords: &[&str]) -> bool {
        let mut ahead = self.clone();
        let found = keywords.iter().all(|word| ahead.next().is_some_and(|token| token.is(word)));
        if found {
            *self = ahead;
        }
        found
    }

    pub(super) fn eat_any(&mut self, keywords: &[&str]) -> bool {
        self.eat_if(|token| token.is_any(keywords))
    }

    pub(super) fn eat_symbol(&mut self, symbol: u8) -> bool {
        self.eat_if(|token| token.kind == Kind::Symbol(symbol))
    }

    fn eat_if(&mut self, is_wanted: impl FnOnce(Token<'a>) -> bool) -> bool {
        let mut ahead = self.clone();
        let found = ahead.next().is_some_and(is_wanted);
        if found {
            *self = ahead;
        }
        found
    }

    /// Passes white space and comments.
    #[inline(never)]
    pub(super) fn skip_gap(&mut self) -> Option<OpenComment<'a>> {
        loop {
            self.pass(|byte| matches!(byte, b' ' | b'\t'..=b'\r'));
            match self.rest() {
                [b'-', b'-', rest @ ..] => {
                    let Some(length) = memchr2(b'\n', b'\r', rest) else {
                        self.at = self.text.len();
                        return Some(OpenComment::Line);
                    };
                    self.at += 2 + length;
                }
                [b'/', b'*', ..] => {
                    if let Some(open) = self.block_comment() {
                        return Some(open);
                    }
                }
                _ => return None,
            }
        }
    }

    /// Passes white space and line comments. Tells whether a line has ended there.
    pub(super) fn skip_lines(&mut self) -> bool {
        let mut has_ended = false;
        loop {
            self.at += match self.rest() {
                [b'-', b'-', rest @ ..] => 2 + memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
                [blank @ (b' ' | b'\t'..=b'\r'), ..] => {
                    has_ended |= matches!(blank, b'\n' | b'\r');
                    1
                }
                _ => return has_ended,
            };
        }
    }

    /// Passes white space and one comment, and gives what is between its delimiters.
    pub(super) fn comment(&mut self) -> Option<&'a [u8]> {
        self.pass(|byte| matches!(byte, b' ' | b'\t'..=b'\r'));
        let start = self.at + 2;
        match self.rest() {
            [b'-', b'-', rest @ ..] => {
                self.at = start + memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
                Some(&self.text[start..self.at])
            }
            [b'/', b'*', ..] => {
                self.block_comment().is_none().then(|| &self.text[start..self.at - 2])
            }
            _ => None,
        }
    }

    fn is_at_comment(&self) -> bool {
        matches!(self.rest(), [b'-', b'-', ..] | [b'/', b'*', ..])
    }

    fn block_comment(&mut self) -> Option<OpenComment<'a>> {
        let mut depth = 0;
        loop {
            self.at += memchr2(b'/', b'*', self.rest()).unwrap_or(self.rest().len());
            match self.rest() {
                [b'/', b'*', ..] => (depth, self.at) = (depth + 1, self.at + 2),
                [b'*', b'/', ..] => (depth, self.at) = (depth - 1, self.at + 2),
                [_, _, ..] => self.at += 1,
                rest => {
                    self.at = self.text.len();
                    return Some(OpenComment::Block { depth, rest });
                }
            }
            if depth == 0 {
                return None;
            }
        }
    }

    #[inline(always)]
    fn pass(&mut self, belongs: impl Fn(u8) -> bool) {
        let mut at = self.at;
        while at < self.text.len() && belongs(self.text[at]) {
            at += 1;
        }
        self.at = at;
    }

    /// Passes the rest of a word that may have characters beyond ASCII, up to any `stop`.
    fn pass_letters(&mut self, stop: u8) {
        while let Some(&byte) = self.text.get(self.at)
            && (byte >= 0x80 || IN_WORD[usize::from(byte)] && byte != stop)
        {
            self.at = self.text.len().min(self.at + self.dialect.stride(byte));
        }
    }

    /// A word that goes on beyond ASCII, or may be the prefix of a quote.
    #[inline(never)]
    fn unusual_word(&mut self, start: usize) -> Token<'a> {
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
    fn quoted_name(&mut self) -> Token<'a> {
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
    fn string(&mut self, escapes: Escapes) -> Token<'a> {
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
    fn dollar(&mut self) -> Token<'a> {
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
