//! The consoles' language.

use std::borrow::Cow;
use std::iter;

use strum::{EnumString, IntoStaticStr};

use super::{pgbouncer, pgpool};
use crate::failure::{Failure, Reason};

/// Drivers set these as they connect. None bears on what a console sends.
const DRIVERS_SETTINGS: [&str; 6] = [
    "application_name",
    "client_encoding",
    "datestyle",
    "extra_float_digits",
    "standard_conforming_strings",
    "timezone",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Statement {
    Help,
    Show(View),
    /// Of one of [`DRIVERS_SETTINGS`].
    Set,
    Order(Order),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    Pgbouncer(pgbouncer::View),
    Pgpool(pgpool::View),
}

/// Only for admins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// On one database, or on all.
    On(Verb, Option<String>),
    KillClient(u64),
    /// A setting of a pgbouncer.ini, and its value.
    Set(String, String),
    Reload,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Verb {
    Pause,
    Resume,
    Reconnect,
    WaitClose,
    Disable,
    Enable,
    Kill,
}

impl Statement {
    /// All or none, so that a mistake in one runs no other.
    pub(super) fn parse_all(text: &str) -> Result<Vec<Self>, Failure> {
        let words: Vec<_> = words(text).collect::<Result<_, _>>()?;
        let statements = words.split(Option::is_none).filter(|words| !words.is_empty());
        statements
            .map(|words| {
                Self::parse(&words.iter().flatten().map(String::as_str).collect::<Vec<_>>())
            })
            .collect()
    }

    fn parse(words: &[&str]) -> Result<Self, Failure> {
        let unknown = || invalid(format!("invalid command \"{}\"", words.join(" ")));
        let (first, rest) = words.split_first().ok_or_else(unknown)?;
        let is = |word: &str, keyword: &str| word.eq_ignore_ascii_case(keyword);
        Ok(match (&*first.to_ascii_uppercase(), rest) {
            ("SHOW", [name]) if is(name, "help") => Self::Help,
            ("SHOW", [name]) => Self::Show(View::named(name).ok_or_else(unknown)?),
            ("SET", [name, _, ..]) if DRIVERS_SETTINGS.iter().any(|known| is(name, known)) => {
                Self::Set
            }
            ("SET", [name, to, value]) if *to == "=" || is(to, "to") => {
                Self::Order(Order::Set((*name).to_owned(), (*value).to_owned()))
            }
            ("SET", _) => {
                return Err(Failure::new(Reason::Unsupported, "the console has no such SET")
                    .with_hint(
                        "Write SET name = value, with quotes around a value that has blanks.",
                    ));
            }
            ("RELOAD", []) => Self::Order(Order::Reload),
            ("SHUTDOWN", []) => Self::Order(Order::Shutdown),
            ("SHUTDOWN", [how]) if is(how, "wait_for_clients") || is(how, "wait_for_servers") => {
                Self::Order(Order::Shutdown)
            }
            ("KILL_CLIENT", [id]) => {
                Self::Order(Order::KillClient(id.parse().map_err(|_| unknown())?))
            }
            (verb, rest) => match (verb.parse().map_err(|_| unknown())?, rest) {
                (Verb::Disable | Verb::Enable, []) => {
                    return Err(invalid(format!("{verb} needs the name of a database")));
                }
                (verb, []) => Self::Order(Order::On(verb, None)),
                (verb, [name]) => Self::Order(Order::On(verb, Some((*name).to_owned()))),
                _ => return Err(unknown()),
            },
        })
    }

    /// Of its CommandComplete.
    pub(super) fn tag(&self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Order(Order::Set(name, value)) => return format!("SET {name}={value}").into(),
            Self::Help | Self::Show(_) => "SHOW",
            Self::Set => "SET",
            Self::Order(Order::On(verb, _)) => verb.into(),
            Self::Order(Order::KillClient(_)) => "KILL_CLIENT",
            Self::Order(Order::Reload) => "RELOAD",
            Self::Order(Order::Shutdown) => "SHUTDOWN",
        })
    }

    pub(super) fn columns(&self) -> Option<&'static str> {
        match self {
            Self::Show(View::Pgbouncer(view)) => Some(view.columns()),
            Self::Show(View::Pgpool(view)) => Some(view.columns()),
            _ => None,
        }
    }
}

impl View {
    fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        name.parse().map(Self::Pgbouncer).or_else(|_| name.parse().map(Self::Pgpool)).ok()
    }
}

/// Without comments and quotes. A semicolon is `None`.
fn words(mut text: &str) -> impl Iterator<Item = Result<Option<String>, Failure>> {
    iter::from_fn(move || {
        loop {
            text = text.trim_start();
            let end = match text.get(..2) {
                Some("--") => "\n",
                Some("/*") => "*/",
                _ => break,
            };
            text = text[2..].split_once(end).map_or("", |(_, rest)| rest);
        }
        let (word, length) = match text.chars().next()? {
            ';' => (Ok(None), 1),
            '=' => (Ok(Some("=".to_owned())), 1),
            quote @ ('"' | '\'') => match unquote(&text[1..], quote) {
                Some((word, rest)) => (Ok(Some(word)), text.len() - rest.len()),
                None => (Err(invalid("a quote is not closed".to_owned())), text.len()),
            },
            _ => {
                let is_end = |next: char| next.is_whitespace() || ";=\"'".contains(next);
                let length = text.find(is_end).unwrap_or(text.len());
                (Ok(Some(text[..length].to_owned())), length)
            }
        };
        text = &text[length..];
        Some(word)
    })
}

/// Also gives what follows the closing quote. A doubled one stands for itself.
fn unquote(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut word = String::new();
    loop {
        let (part, rest) = text.split_once(quote)?;
        word.push_str(part);
        let Some(rest) = rest.strip_prefix(quote) else { return Some((word, rest)) };
        word.push(quote);
        text = rest;
    }
}

fn invalid(message: String) -> Failure {
    Failure::new(Reason::ConsoleCommand, message)
        .with_sqlstate("42601")
        .with_hint("SHOW HELP lists the console's commands.")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_keep_their_case_and_quotes_and_comments_hide_semicolons() {
        let on = |verb, name: &str| Statement::Order(Order::On(verb, Some(name.to_owned())));
        let text = "pause My-db; -- a;\n /* b; */ Kill \"a;\"\"b\";; set TimeZone='x;y'";
        let expected = [on(Verb::Pause, "My-db"), on(Verb::Kill, "a;\"b"), Statement::Set];
        assert_eq!(Statement::parse_all(text).unwrap(), expected);
    }

    proptest! {
        #[test]
        fn no_text_causes_a_panic(text in "(show|kill|[-/*;='\" é\u{a0}\n]){0,12}") {
            prop_assert!(Statement::parse_all(&text).map_or(true, |all| all.len() <= text.len()));
        }
    }
}
