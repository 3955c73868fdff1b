//! Cutting SQL into tokens where the server would.

mod gaps;
mod quotes;

pub(super) use self::gaps::OpenComment;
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
}
