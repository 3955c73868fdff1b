//! The users of HTTP's basic authentication, and the htpasswd format.
//!
//! A diagnostic gives the line's number and never its text, any of which may be a password.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::diagnostic::MAX_PROBLEMS;
use crate::text::Text;
use crate::{Diagnostic, Diagnostics, Secret};

pub(crate) const HASH_HELP: &str = "make a bcrypt hash with `htpasswd -B`, or a SHA-crypt hash \
                                    with `openssl passwd -6`";

/// bcrypt, SHA-256-crypt and SHA-512-crypt.
static HASH: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let (digit, rounds) = ("[./0-9A-Za-z]", r"(rounds=[1-9][0-9]{3,8}\$)?");
    let salt = format!(r"\${rounds}{digit}{{1,16}}\$");
    let bcrypt = format!(r"2[aby]\$(0[4-9]|[12][0-9]|3[01])\${digit}{{53}}");
    Regex::new(&format!(r"^\$({bcrypt}|5{salt}{digit}{{43}}|6{salt}{digit}{{86}})$"))
});

#[derive(Clone, Debug, PartialEq)]
pub struct BasicAuth {
    pub realm: String,
    pub file: Option<PasswordFile>,
    pub users: Vec<User>,
    /// Nobody is refused, and this variable gets the name of a user whose password is right.
    pub variable: Option<String>,
}

/// Has exactly one of `password` and `password_hash`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub name: String,
    pub password: Option<Secret>,
    pub password_hash: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PasswordFile {
    pub path: PathBuf,
    /// By user.
    pub hashes: BTreeMap<String, Secret>,
}

impl PasswordFile {
    /// As in Apache and nginx, a user's first line counts, and a third field is a comment.
    pub(crate) fn parse(path: &Path, text: &Text) -> Result<Self, Diagnostics> {
        let (mut hashes, mut problems) = (BTreeMap::new(), Vec::new());
        for (line, number) in text.content.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            match entry(line, text) {
                Ok((user, hash)) => drop(hashes.entry(user.into()).or_insert(Secret::new(hash))),
                Err(_) if problems.len() == MAX_PROBLEMS => break,
                Err(message) => {
                    problems.push(Diagnostic::new(path, Some(number), message).with_help(HASH_HELP))
                }
            }
        }
        if problems.is_empty() {
            Ok(Self { path: path.to_owned(), hashes })
        } else {
            Err(Diagnostics(problems))
        }
    }
}

fn entry<'a>(line: &'a str, text: &Text) -> Result<(&'a str, &'a str), &'static str> {
    let mut fields = line.split(':');
    match (fields.next(), fields.next()) {
        (Some(user), _) if text.is_garbled(user) => Err("the line is not valid UTF-8"),
        (Some(user), Some(hash)) if !user.is_empty() => {
            hash_fault(hash).map_or(Ok((user, hash)), Err)
        }
        _ => Err("the line is not of the form `user:hash`"),
    }
}

pub(crate) fn hash_fault(hash: &str) -> Option<&'static str> {
    if HASH.as_ref().is_ok_and(|form| form.is_match(hash)) {
        None
    } else if hash.starts_with("$apr1$") || hash.starts_with("$1$") {
        Some("MD5 hashes are not supported")
    } else if hash.starts_with("{SHA}") || hash.starts_with("{SSHA}") {
        Some("SHA-1 hashes are not supported")
    } else {
        Some("the hash is not a whole bcrypt or SHA-crypt hash")
    }
}
