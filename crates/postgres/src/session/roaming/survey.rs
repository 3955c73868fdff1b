//! Looking at a batch before any server has it. No I/O.

use std::hash::{DefaultHasher, Hasher};
use std::iter;

use smallvec::SmallVec;

use crate::routing::{self, Judge, Touch, Verdict, Why};
use crate::session::statements::{Origin, Statements};
use crate::sql::{self, Dialect};
use crate::wire::tag::{client, object};
use crate::wire::{Fields, Header, cut_name};

/// A client without a server connection may have this much buffered.
pub(super) const BATCH_LIMIT: usize = 64 << 10;
/// Bound the work on one batch, which may name a long statement many times.
const NAME_LIMIT: usize = 128;
const TEXT_LIMIT: usize = 4 << 20;

/// How far the bytes in hand go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Query,
    Sync,
    /// The client wants replies before it says what else the batch does.
    Flush,
    /// The rest is on its way. This many bytes are whole messages.
    Missing(usize),
    /// It is too long to look at, or has a message that no read has.
    Obscure,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Survey {
    pub(super) verdict: Verdict,
    pub(super) end: End,
    /// It runs no statement, up to its end.
    pub(super) only_prepares: bool,
}

/// `from` is 0, or what [`End::Missing`] has said of fewer bytes.
pub(super) fn end(bytes: &[u8], mut from: usize) -> End {
    loop {
        let header = match Header::parse(&bytes[from..]) {
            Ok(Some(header)) => header,
            Ok(None) => return End::Missing(from),
            Err(_) => return End::Obscure,
        };
        let next = from + Header::SIZE + header.length;
        match header.tag {
            _ if next > BATCH_LIMIT => return End::Obscure,
            _ if next > bytes.len() => return End::Missing(from),
            client::QUERY if from == 0 => return End::Query,
            client::SYNC => return End::Sync,
            client::FLUSH => return End::Flush,
            client::PARSE | client::BIND | client::DESCRIBE | client::EXECUTE | client::CLOSE => {}
            _ => return End::Obscure,
        }
        from = next;
    }
}

pub(super) fn survey(bytes: &[u8], statements: &Statements, mut judge: Judge<'_>) -> Survey {
    let mut only_prepares = true;
    let is_plain = walk(bytes, statements, |text, is_run| {
        only_prepares &= !is_run;
        if is_run { judge.run(text) } else { judge.prepare(text) }
    });
    let (mut verdict, end) = (judge.verdict(), end(bytes, 0));
    if is_plain.is_none() || end == End::Obscure {
        verdict.primary.get_or_insert(Why::Doubt);
        verdict.touch = Touch::Writes;
    }
    Survey { verdict, end, only_prepares }
}

/// Stands for the statements that the batch runs, whether or not it also prepares them.
pub(super) fn fingerprint(bytes: &[u8], statements: &Statements, dialect: Dialect) -> u64 {
    let (mut run, mut prepared) = (None, DefaultHasher::new());
    walk(bytes, statements, |text, is_run| {
        let hasher = if is_run { run.get_or_insert_default() } else { &mut prepared };
        hasher.write_u64(routing::fingerprint(text, dialect));
    });
    run.unwrap_or(prepared).finish()
}

/// The command tag of the first message, if that is a Query which only begins a transaction.
pub(super) fn lone_begin(bytes: &[u8], dialect: Dialect) -> Option<&'static str> {
    sql::lone_begin(first_query(bytes)?, dialect)
}

/// The same, if no server would object to the spacing and the comments around its words.
pub(super) fn plain_begin(bytes: &[u8], dialect: Dialect) -> Option<&'static str> {
    let (tag, text) = (lone_begin(bytes, dialect)?, first_query(bytes)?);
    let is_plain = text.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r'));
    (is_plain && !sql::ends_in_comment(text, dialect)).then_some(tag)
}

/// Whether the first message is a Query that only ends a transaction, in the one word that drivers use.
pub(super) fn is_lone_end(bytes: &[u8]) -> bool {
    let text = first_query(bytes).unwrap_or_default().trim_ascii();
    let word = text.strip_suffix(b";").unwrap_or(text);
    ["rollback", "abort", "commit", "end"]
        .iter()
        .any(|end| word.eq_ignore_ascii_case(end.as_bytes()))
}

fn first_query(bytes: &[u8]) -> Option<&[u8]> {
    let Some((client::QUERY, mut fields)) = messages(bytes).next() else { return None };
    fields.text().ok()
}

/// Forgets the statements that a batch may have made, so that it can be sent again.
pub(super) fn undo(bytes: &[u8], statements: &mut Statements) {
    for (_, mut fields) in messages(bytes).filter(|&(tag, _)| tag == client::PARSE) {
        fields.text().into_iter().for_each(|name| statements.close(cut_name(name)));
    }
}

/// Shows `hear` each text, and whether it is run. `None` if one is unknown, or if [`undo`] would not
/// restore a statement that the batch needs.
fn walk(bytes: &[u8], statements: &Statements, mut hear: impl FnMut(&[u8], bool)) -> Option<()> {
    let mut names = Names { statements, changed: SmallVec::new(), used: SmallVec::new() };
    let mut room = TEXT_LIMIT;
    for (tag, mut fields) in messages(bytes) {
        let is_of_statement = |fields: &mut Fields<'_>| fields.byte() == Ok(object::STATEMENT);
        let (text, is_run) = match tag {
            client::QUERY => (fields.text().ok()?, true),
            client::PARSE => {
                let (name, text) = (cut_name(fields.text().ok()?), fields.text().ok()?);
                names.change(name, Some(text))?;
                (text, false)
            }
            client::BIND => (names.text(fields.text().and_then(|_| fields.text()).ok()?)?, true),
            client::DESCRIBE if is_of_statement(&mut fields) => {
                (names.text(fields.text().ok()?)?, false)
            }
            client::CLOSE if is_of_statement(&mut fields) => {
                names.change(cut_name(fields.text().ok()?), None)?;
                continue;
            }
            _ => continue,
        };
        room = room.checked_sub(text.len())?;
        hear(text, is_run);
    }
    Some(())
}

/// The whole messages of the first batch, up to a Flush.
fn messages(mut bytes: &[u8]) -> impl Iterator<Item = (u8, Fields<'_>)> {
    bytes = &bytes[..bytes.len().min(BATCH_LIMIT)];
    iter::from_fn(move || {
        let Header { tag, length } = Header::parse(bytes).ok()??;
        let (body, rest) = bytes[Header::SIZE..].split_at_checked(length)?;
        bytes =
            if matches!(tag, client::QUERY | client::SYNC | client::FLUSH) { &[] } else { rest };
        Some((tag, Fields(body)))
    })
}

/// A statement's name, and its text unless it has been closed.
type Change<'a> = (&'a [u8], Option<&'a [u8]>);

/// The client's statements, as they are at one point in a batch.
struct Names<'a> {
    statements: &'a Statements,
    /// What the batch has made or closed, in order.
    changed: SmallVec<[Change<'a>; 4]>,
    /// Those from before it that it has used.
    used: SmallVec<[&'a [u8]; 4]>,
}

impl<'a> Names<'a> {
    fn change(&mut self, name: &'a [u8], text: Option<&'a [u8]>) -> Option<()> {
        let exists =
            self.latest(name).map_or(self.statements.get(name).is_some(), |it| it.is_some());
        let clashes = exists && text.is_some() && !name.is_empty();
        let is_sound = !clashes && !self.used.contains(&name) && self.changed.len() < NAME_LIMIT;
        is_sound.then(|| self.changed.push((name, text)))
    }

    fn text(&mut self, name: &'a [u8]) -> Option<&'a [u8]> {
        let name = cut_name(name);
        if let Some(text) = self.latest(name) {
            return text;
        }
        if !self.used.contains(&name) {
            (self.used.len() < NAME_LIMIT).then(|| self.used.push(name))?;
        }
        let source = match self.statements.get(name) {
            _ if name.is_empty() => self.statements.unnamed()?.source.as_ref()?,
            Some(it) if matches!(it.origin, Origin::Parse | Origin::Deferred) => &it.shared.source,
            _ => return None,
        };
        Some(&source.text)
    }

    fn latest(&self, name: &[u8]) -> Option<Option<&'a [u8]>> {
        self.changed.iter().rfind(|(changed, _)| *changed == name).map(|&(_, text)| text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::framed;

    /// Each message is its tag and then its body.
    fn batch(messages: &[&str]) -> Vec<u8> {
        messages.iter().flat_map(|it| framed(it.as_bytes()[0], &it.as_bytes()[1..])).collect()
    }

    fn heard(messages: &[&str]) -> Option<String> {
        let mut heard = String::new();
        let plain = walk(&batch(messages), &Statements::default(), |text, is_run| {
            heard += if is_run { "!" } else { "?" };
            heard += str::from_utf8(text).unwrap();
        });
        plain.map(|()| heard)
    }

    #[test]
    fn a_bind_runs_the_text_that_its_name_has_just_then() {
        let batch = ["Pa\0x\0", "P\0y\0", "B\0a\0", "CSa\0", "Pa\0z\0", "B\0a\0", "S", "Qw\0"];
        assert_eq!(heard(&batch).unwrap(), "?x?y!x?z!z");
    }

    #[test]
    fn a_name_that_is_missing_or_taken_makes_a_batch_doubtful() {
        assert_eq!(heard(&["B\0a\0", "S"]), None);
        assert_eq!(heard(&["Pa\0x\0", "CSa\0", "DSa\0", "S"]), None);
        assert_eq!(heard(&["Pa\0x\0", "Pa\0y\0", "S"]), None);
    }

    #[test]
    fn a_query_among_unsynced_requests_is_no_end() {
        assert_eq!(end(&batch(&["P\0x\0", "Qy\0", "S"]), 0), End::Obscure);
    }

    #[test]
    fn a_lone_begin_is_found_behind_comments_and_is_plain_only_if_those_are() {
        for (sql, tag, is_plain) in [
            ("BEGIN", Some("BEGIN"), true),
            (" /* a */ begin transaction read only, not deferrable;; -- b", Some("BEGIN"), true),
            ("start transaction read only", Some("START TRANSACTION"), true),
            ("begin /* open", Some("BEGIN"), false),
            ("begin /* é */", Some("BEGIN"), false),
            ("begin\x0bread only", Some("BEGIN"), false),
            ("begin; select 1", None, false),
            ("select 1; begin", None, false),
            ("begin; begin", None, false),
            ("start read only", None, false),
        ] {
            let (bytes, dialect) = (batch(&[&format!("Q{sql}\0")]), Dialect::default());
            assert_eq!(lone_begin(&bytes, dialect), tag, "{sql}");
            assert_eq!(plain_begin(&bytes, dialect), tag.filter(|_| is_plain), "{sql}");
        }
    }

    proptest! {
        #[test]
        fn the_end_is_the_same_however_the_bytes_are_cut(
            messages in prop::collection::vec("[PBDECSHQX][a\0S]{0,6}", 0..8),
            step in 1..40usize,
        ) {
            let bytes = batch(&messages.iter().map(String::as_str).collect::<Vec<_>>());
            let mut found = End::Missing(0);
            for length in (0..bytes.len()).step_by(step).chain([bytes.len()]) {
                if let End::Missing(from) = found {
                    found = end(&bytes[..length], from);
                }
                walk(&bytes[..length], &Statements::default(), |_, _| ());
            }
            prop_assert_eq!(found, end(&bytes, 0));
        }
    }
}
