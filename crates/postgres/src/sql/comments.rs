//! The comments in a text.

use std::iter;

use super::Dialect;
use super::lexer::{Lexer, OpenComment};

/// Each without its delimiters. One that is nested is a part of the outer one.
pub(crate) fn comments(text: &[u8], dialect: Dialect) -> impl Iterator<Item = &[u8]> {
    let mut lexer = Lexer::new(text, dialect);
    iter::from_fn(move || {
        loop {
            if let Some(comment) = lexer.comment() {
                return Some(comment);
            }
            if lexer.next().is_none() && !lexer.next_statement() {
                return None;
            }
        }
    })
}

/// Whether a `/*` is never closed, which is a syntax error.
pub(crate) fn ends_in_comment(text: &[u8], dialect: Dialect) -> bool {
    let mut lexer = Lexer::new(text, dialect);
    loop {
        if let Some(open) = lexer.skip_gap() {
            return matches!(open, OpenComment::Block { .. });
        }
        if lexer.next().is_none() && !lexer.next_statement() {
            return false;
        }
    }
}
