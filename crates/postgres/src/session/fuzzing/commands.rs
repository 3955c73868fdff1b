//! The little SQL that the model of a server knows. Any other statement fails, as any statement may.

use super::model::{Done, Failed, Model};
use crate::wire::tag::{FAILED, IDLE, OPEN, server};
use crate::wire::{NAME_LIMIT, to_client};

const QUOTING: &[u8] = b"standard_conforming_strings";
/// No more of a statement is looked at.
const LONGEST: usize = 256;

impl Model {
    pub(super) fn run(&mut self, text: &[u8]) -> Done {
        self.admit(text)?;
        let words = words(text);
        let tag = match Vec::from_iter(words.iter().map(Vec::as_slice))[..] {
            [] => {
                self.say(server::EMPTY_QUERY);
                return Ok(());
            }
            [b"copy", ref rest @ ..] => {
                (self.is_copying, self.has_written) = (true, true);
                self.say(server::COPY_IN);
                self.flush();
                // As one into a view does, it fails before it has read anything.
                return if rest == [b"view"] { Err(Failed) } else { Ok(()) };
            }
            [b"execute", name] => {
                let (text, _) = self.statements.get(simple(name, text)?).ok_or(Failed)?.clone();
                return if returns_rows(&text) { self.run(&text) } else { Err(Failed) };
            }
            ref words => self.perform(words, text)?,
        };
        to_client::command_complete(&mut self.out, tag);
        Ok(())
    }

    /// Gives the command tag.
    fn perform(&mut self, words: &[&[u8]], text: &[u8]) -> Done<&'static str> {
        Ok(match *words {
            [b"begin"] => {
                self.status = OPEN;
                "BEGIN"
            }
            [verb @ (b"commit" | b"rollback")] => {
                let commits = verb == b"commit" && self.status != FAILED;
                self.end_transaction(commits);
                if commits { "COMMIT" } else { "ROLLBACK" }
            }
            [b"select", ref rest @ ..] => {
                self.has_unseen_state |= rest == [b"set_config('a.b','c',false)"];
                if self.script.is_some() {
                    to_client::row_description(&mut self.out, &[]);
                }
                to_client::data_row(&mut self.out, &[]);
                "SELECT 1"
            }
            [b"insert", ..] => {
                self.has_written = true;
                "INSERT 0 1"
            }
            [b"set", ref rest @ ..] => self.set(rest),
            [b"prepare", name, b"as", b"select", ..] => {
                let (name, query) = (simple(name, text)?, words[3..].join(&b' '));
                (!self.statements.contains_key(name)).then_some(()).ok_or(Failed)?;
                self.statements.insert(name.to_vec(), (query, true));
                "PREPARE"
            }
            [verb @ (b"deallocate" | b"discard"), b"all"] if text.len() < LONGEST => {
                self.statements.retain(|name, _| name.is_empty());
                if verb == b"discard" { "DISCARD ALL" } else { "DEALLOCATE ALL" }
            }
            [b"deallocate", name] => {
                self.statements.remove(simple(name, text)?).ok_or(Failed)?;
                "DEALLOCATE"
            }
            [b"discard", b"sequences"] => "DISCARD SEQUENCES",
            [b"reset" | b"do" | b"listen" | b"unlisten", ..] => "OTHER",
            _ => return Err(Failed),
        })
    }

    fn set(&mut self, words: &[&[u8]]) -> &'static str {
        match *words {
            [b"local", QUOTING, b"=", b"off"] => self.report(QUOTING, b"off"),
            [b"timezone", b"=", value] => self.report(b"TimeZone", value),
            _ => {}
        }
        self.has_unseen_state |= matches!(words, [b"a.b" | b"timezone", b"=", _]);
        "SET"
    }

    /// Only an empty statement, or the end of it, is taken in a transaction that has failed.
    pub(super) fn admit(&self, text: &[u8]) -> Done {
        let is_end =
            [&b""[..], b"commit", b"rollback"].iter().any(|it| text.eq_ignore_ascii_case(it));
        (is_end || self.status != FAILED).then_some(()).ok_or(Failed)
    }

    pub(super) fn end_transaction(&mut self, commits: bool) {
        self.commits += usize::from(commits && self.has_written);
        (self.status, self.has_written) = (IDLE, false);
        self.portals.clear();
        if self.reports.get(QUOTING).is_some() {
            self.report(QUOTING, b"on");
        }
    }

    fn report(&mut self, name: &[u8], value: &[u8]) {
        self.reports.hear(&[name, b"\0", value, b"\0"].concat()).expect("a short report");
    }
}

pub(super) fn returns_rows(text: &[u8]) -> bool {
    words(text).first().is_some_and(|verb| verb == b"select")
}

/// In lower case.
fn words(text: &[u8]) -> Vec<Vec<u8>> {
    let words = text[..text.len().min(LONGEST)].split(u8::is_ascii_whitespace);
    words.filter(|word| !word.is_empty()).map(<[u8]>::to_ascii_lowercase).collect()
}

/// A name that stands in `text` as it is here, with or without quotes.
fn simple<'a>(word: &'a [u8], text: &[u8]) -> Done<&'a [u8]> {
    let name = word.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(word);
    let written = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).nth(1);
    let is_simple = written == Some(word)
        && text.len() < LONGEST
        && (1..=NAME_LIMIT).contains(&name.len())
        && name.iter().all(u8::is_ascii_lowercase);
    is_simple.then_some(name).ok_or(Failed)
}
