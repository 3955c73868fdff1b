//! The files that a configuration names.

use std::net::Ipv4Addr;
use std::path::Path;

use strum::VariantNames;

use super::{PATH, reported, with_text};
use crate::hba::{Attempt, HbaFile, IdentFile};
use crate::policy::{Matcher, Method, PasswordFile, WholeResponse};
use crate::postgres::UsersFile;
use crate::text::Text;
use crate::{Secret, pool_passwd};

/// Reads `input` as a file of the `kind` with that number, and uses it if it passes.
pub fn named_file(kind: u8, input: &[u8]) {
    let path = Path::new(PATH);
    with_text(input, |text| match kind {
        0 => drop(reported(HbaFile::parse_with_names(path, text)).inspect(|it| consult(it, text))),
        1 => {
            if let Some(file) = reported(IdentFile::parse(path, text)) {
                words(text).for_each(|word| _ = file.allows("map", word, b"ada"));
            }
        }
        2 => drop(reported(UsersFile::parse(path, text)).inspect(write_users_anew)),
        3 => {
            reported(pool_passwd::parse(path, text, || Ok(Secret::new("key"))));
            reported(PasswordFile::parse(path, text));
        }
        4 => Method::VARIANTS.iter().flat_map(|it| it.parse()).for_each(|by| compare(by, text)),
        _ => drop(WholeResponse::parse(None, input).inspect(write_response_anew)),
    });
}

/// A client that needs no host name gets the same rule with any.
fn consult(file: &HbaFile, text: &Text) {
    for word in words(text) {
        let attempt = Attempt {
            address: Some(Ipv4Addr::new(10, 0, 0, 1).into()),
            host_name: None,
            is_tls: word.len() % 2 == 0,
            database: Some(b"shop"),
            user: word.as_bytes(),
            interfaces: &|| Some(Vec::new()),
        };
        let with_name = file.rule_for(Attempt { host_name: Some("a.example.com"), ..attempt });
        assert!(file.needs_host_name(attempt) || with_name == file.rule_for(attempt));
    }
}

fn write_users_anew(file: &UsersFile) {
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let lines = file.entries.iter().map(|(user, it)| quoted(user) + " " + &quoted(it.expose()));
    let text = Text::derived(lines.collect::<Vec<_>>().join("\n"), false);
    assert!(UsersFile::parse(&file.path, &text).as_ref() == Ok(file));
}

fn write_response_anew(response: &WholeResponse) {
    if !response.text.is_empty() {
        let written = [&response.head[..], b"\r\n", response.body()].concat();
        let again = WholeResponse::parse(None, &written).expect("it has passed once");
        assert_eq!((&again.head, again.body()), (&response.head, response.body()));
    }
}

/// As a list, or as the keys of a map. A text is like itself.
fn compare(method: Method, text: &Text) {
    let list: Vec<_> = text.content.lines().take(8).map(str::to_owned).collect();
    let Ok(matcher) = Matcher::new(method, text.content.len().is_multiple_of(2), list.clone())
    else {
        return;
    };
    let is_textual =
        matches!(method, Method::Exact | Method::Prefix | Method::Suffix | Method::Contains);
    for entry in &list {
        assert!(matcher.find(entry.as_bytes()).is_some() || !is_textual);
    }
}

fn words(text: &Text) -> impl Iterator<Item = &str> {
    text.content.split_whitespace().take(16)
}
