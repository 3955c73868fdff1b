//! How much of a line a diagnostic may quote.
//!
//! A secret can hide under a misspelt key, in a URL, in a comment, beside another key in an inline
//! table, or in text that did not parse. So a value is shown only when it is known to be harmless:
//! every key on its line is a known one that is not a secret.

use std::ops::Range;
use std::path::Path;

use super::catalogue;
use super::node::Problem;
use crate::Diagnostic;
use crate::diagnostic::Excerpt;

const HIDDEN: &str = "...";
/// Each problem of a line would hold a copy of it.
const LONGEST_QUOTED: usize = 4096;

/// Places a problem with a document that parsed, where every span is on a key or a public value.
pub(super) fn locate(problem: Problem, text: &str, file: &Path) -> Diagnostic {
    let Problem { span, message, help, .. } = problem;
    let line = span.map(|span| Line::around(span, text));
    let quotable = line.as_ref().filter(|line| line.text.len() <= LONGEST_QUOTED);
    let excerpt = quotable.and_then(|line| line.labelled().or_else(|| line.element()));
    Diagnostic { message, help, file: file.to_owned(), line: line.map(|line| line.number), excerpt }
}

pub(super) struct Line<'a> {
    pub(super) number: usize,
    pub(super) text: &'a str,
    marked: Range<usize>,
    /// A multi-line string was opened above, so this line may be a part of one.
    may_be_in_string: bool,
}

impl<'a> Line<'a> {
    /// The line on which `span` begins.
    pub(super) fn around(span: Range<usize>, text: &'a str) -> Self {
        let at = text.floor_char_boundary(span.start);
        let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let end = text[at..].find('\n').map_or(text.len(), |newline| at + newline);
        let above = &text[..start];
        Self {
            number: above.matches('\n').count() + 1,
            text: &text[start..end],
            marked: at - start..text.floor_char_boundary(span.end).clamp(at, end) - start,
            may_be_in_string: above.contains("\"\"\"") || above.contains("'''"),
        }
    }

    /// Quotes a line that says what it is: a table's header, or a key with its value.
    pub(super) fn labelled(&self) -> Option<Excerpt> {
        if self.may_be_in_string {
            return None;
        }
        let code = self.code();
        let Some((key, value)) = code.split_once('=') else {
            let header = code.trim().strip_prefix('[')?;
            return is_dotted_key(header.trim_matches(['[', ']'])).then(|| self.show(code));
        };
        let name = key.rsplit('.').next()?.trim().trim_matches(['"', '\'']);
        if !is_dotted_key(key) {
            None
        } else if catalogue::is_public(name)
            && is_harmless(value)
            && self.marked.start <= code.len()
        {
            Some(self.show(code))
        } else {
            let text = format!("{key}= {HIDDEN}");
            let is_on_key = self.marked.start < key.len();
            let marked = match is_on_key {
                true => self.marked.start..self.marked.end.min(key.len()),
                false => text.len() - HIDDEN.len()..text.len(),
            };
            Some(Excerpt { text, marked })
        }
    }

    /// Quotes a line that continues a list.
    fn element(&self) -> Option<Excerpt> {
        (!self.may_be_in_string && is_harmless(self.code())).then(|| self.show(self.code()))
    }

    /// The line without its comment.
    fn code(&self) -> &'a str {
        let mut quote = None;
        let mut is_escaped = false;
        for (at, next) in self.text.char_indices() {
            match (quote, next) {
                _ if is_escaped => is_escaped = false,
                (None, '#') => return self.text[..at].trim_end(),
                (None, '"' | '\'') => quote = Some(next),
                (Some('"'), '\\') => is_escaped = true,
                (Some(open), _) if open == next => quote = None,
                _ => {}
            }
        }
        self.text.trim_end()
    }

    fn show(&self, code: &str) -> Excerpt {
        let marked = self.marked.start.min(code.len())..self.marked.end.min(code.len());
        Excerpt { text: code.to_owned(), marked }
    }
}

/// Two words with only a space between them are no key: they may be a user and a password.
fn is_dotted_key(text: &str) -> bool {
    let is_word =
        |part: &str| part.chars().all(|next| next.is_alphanumeric() || "_-".contains(next));
    text.split('.').all(|part| is_word(part.trim().trim_matches(['"', '\''])))
}

/// Whether a value holds only public keys, and no URL or login that might carry a password. After
/// an unclosed quote, a `#` may begin a comment.
fn is_harmless(value: &str) -> bool {
    let ends_in_public_key = |text: &str| {
        text.trim_end().rsplit([' ', '\t', '{', ',']).next().is_some_and(catalogue::is_public)
    };
    value.rsplit('=').skip(1).all(ends_in_public_key)
        && !value.contains(['@', '#'])
        && !value.contains("://")
}
