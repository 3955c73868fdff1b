//! The format of PgBouncer's `userlist.txt`.
//!
//! A diagnostic gives the line's number and never its text, any of which may be a password.

use std::collections::BTreeMap;
use std::path::Path;

use crate::diagnostic::MAX_PROBLEMS;
use crate::postgres::UsersFile;
use crate::text::Text;
use crate::{Diagnostic, Diagnostics, Secret};

impl UsersFile {
    pub fn load(path: &Path) -> Result<Self, Diagnostics> {
        let text = Text::read(path).map_err(|error| {
            Diagnostic::new(path, None, format!("cannot read the users file: {error}"))
        })?;
        Self::parse(path, &text)
    }

    /// As in PgBouncer, the last line for a user is the one that counts.
    pub(crate) fn parse(path: &Path, text: &Text) -> Result<Self, Diagnostics> {
        let mut entries = BTreeMap::new();
        let mut problems = Vec::new();
        for (line, number) in text.content.lines().map(str::trim_start).zip(1..) {
            if line.is_empty() || line.starts_with([';', '#']) {
                continue;
            }
            match entry(line, text) {
                Ok((user, secret)) => drop(entries.insert(user, secret)),
                Err(_) if problems.len() == MAX_PROBLEMS => break,
                Err(message) => {
                    problems.push(Diagnostic::new(path, Some(number), message).with_help(
                        r#"write `"user" "password"`, and double any quote inside them"#,
                    ))
                }
            }
        }
        if problems.is_empty() {
            Ok(Self { path: path.to_owned(), entries })
        } else {
            Err(Diagnostics(problems))
        }
    }
}

fn entry(line: &str, text: &Text) -> Result<(String, Secret), String> {
    let (user, rest) = field(line).map_err(|fault| format!("the user name {fault}"))?;
    let (secret, rest) =
        field(rest.trim_start()).map_err(|fault| format!("the password {fault}"))?;
    if user.is_empty() {
        return Err("the user name is empty".into());
    }
    // Further fields are ignored. Text that touches the quote means that the password was cut short.
    if rest.starts_with(|next: char| !next.is_whitespace() && !matches!(next, ';' | '#')) {
        return Err("the password holds a quote that is not doubled".into());
    }
    if text.is_garbled(&user) || text.is_garbled(&secret) {
        return Err("the line is not valid UTF-8; save the file as UTF-8".into());
    }
    Ok((user, Secret::new(secret)))
}

/// Splits a quoted field off the front of `text`.
fn field(text: &str) -> Result<(String, &str), &'static str> {
    let mut rest = match text.strip_prefix('"') {
        Some(rest) => rest,
        None if text.is_empty() => return Err("is missing"),
        None if text.starts_with(['“', '”', '„']) => {
            return Err("is in curly quotes, not straight ones");
        }
        None => return Err("is not in double quotes"),
    };
    let mut field = String::new();
    loop {
        let (part, after) = rest.split_once('"').ok_or("has no closing quote")?;
        field.push_str(part);
        let Some(more) = after.strip_prefix('"') else { return Ok((field, after)) };
        field.push('"');
        rest = more;
    }
}
