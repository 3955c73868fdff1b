//! From text to a TOML document, with help for the usual slips.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue, Error};

use super::excerpt::Line;
use crate::text::Text;
use crate::{Diagnostic, Diagnostics};

/// After this many, the rest are mostly consequences.
const MAX_ERRORS: usize = 10;

pub(super) fn parse<'a>(text: &'a Text, file: &Path) -> Result<Spanned<DeValue<'a>>, Diagnostics> {
    let (document, mut errors) = DeTable::parse_recoverable(&text.content);
    if errors.is_empty() {
        return Ok(Spanned::new(document.span(), DeValue::Table(document.into_inner())));
    }
    let start = |error: &Error| error.span().map(|span| span.start);
    errors.sort_by_key(start);
    let (mut problems, mut rest) = (Vec::new(), &errors[..]);
    while let [first, others @ ..] = rest
        && problems.len() < MAX_ERRORS
    {
        problems.push(diagnose(first, text, file));
        let end_of_line = start(first).map(|at| {
            let mut after = text.content.bytes().skip(at);
            after.position(|byte| byte == b'\n').map_or(usize::MAX, |length| at + length)
        });
        rest = &others[others.partition_point(|error| start(error) <= end_of_line)..];
    }
    Err(Diagnostics(problems))
}

fn diagnose(error: &Error, text: &Text, file: &Path) -> Diagnostic {
    let message = format!("invalid TOML: {}", error.message());
    let Some(span) = error.span() else { return Diagnostic::new(file, None, message) };
    let line = Line::around(span, &text.content);
    Diagnostic {
        help: help(line.text, text).map(str::to_owned),
        excerpt: line.labelled(),
        ..Diagnostic::new(file, Some(line.number), message)
    }
}

fn help(line: &str, text: &Text) -> Option<&'static str> {
    let code = line.split('#').next()?.trim_ascii();
    let value = code.split_once('=').map_or("", |(_, value)| value.trim_start_matches([' ', '[']));
    if text.is_garbled(code) {
        Some("the line is not valid UTF-8; save the file as UTF-8")
    } else if code.contains(['“', '”', '„', '‘', '’']) {
        Some("the line has curly quotes; use straight ones")
    } else if code.contains(['\u{A0}', '\u{200B}', '\u{202F}', '\u{3000}', '\u{FEFF}']) {
        Some("the line has a non-breaking or invisible space; use a plain one")
    } else if code.starts_with(';') || code.starts_with("//") {
        Some("a comment begins with `#`")
    } else if value.starts_with(|first| !matches!(first, '"' | '\'' | '{'))
        && value.parse::<f64>().is_err()
    {
        Some("names, addresses, paths and durations go in quotes, as in \"30s\"")
    } else {
        None
    }
}
