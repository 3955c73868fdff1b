//! White space and comments.

use memchr::memchr2;

use super::Lexer;

/// A comment that the text ends in.
pub(in crate::sql) enum OpenComment<'a> {
    Line,
    /// `rest` may be the first half of a delimiter.
    Block {
        depth: usize,
        rest: &'a [u8],
    },
}

impl<'a> Lexer<'a> {
    /// Passes white space and comments.
    #[inline(never)]
    pub(in crate::sql) fn skip_gap(&mut self) -> Option<OpenComment<'a>> {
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
    pub(in crate::sql) fn skip_lines(&mut self) -> bool {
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
    pub(in crate::sql) fn comment(&mut self) -> Option<&'a [u8]> {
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

    pub(super) fn is_at_comment(&self) -> bool {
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
}
