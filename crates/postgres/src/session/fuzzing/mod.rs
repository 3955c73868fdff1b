//! A session in memory, between a client and the model of a server.

mod bench;
mod commands;
mod model;
mod place;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::bench::{Bench, End};
use super::inventory::{self, Inventory};
use super::probe::Findings;
use super::{Connection, State, assign};
use crate::fuzzing::{Audit, Input, audit, split};
use crate::server::Profile;
use crate::settings::{Reports, Settings};
use crate::sql::{self, Dialect, Flags};
use crate::wire::tag::{client, server};
use crate::wire::{CancelKey, Fields};

/// Clients that behave, in the form of an [`Input`].
const CLIENTS: [&[u8]; 5] = [
    b"Qselect 1\0|Qbegin; insert\0|Qset timezone = Japan; commit\0|Qselect 2\0",
    b"Pa\0select 1\0\0\0|S|B\0a\0\0\0\0\0\0\0|E\0\0\0\0\0|S|DSa\0|H|CSa\0|S",
    b"P\0select 1\0\0\0|S|B\0\0\0\0\0\0\0\0|DP\0|E\0\0\0\0\0|S|F\0\0\0\x01\0\0\0\0\0\0",
    b"Qprepare a as select 1\0|Qreset all; execute a\0|Qexecute a\0|Qdeallocate a\0",
    b"Qcopy\0|d1|c|P\0copy\0\0\0|B\0\0\0\0\0\0\0\0|E\0\0\0\0\0|S|d2|c|S|Qselect 1\0",
];

/// Whatever a client sends to servers that behave, it gets the replies to its own requests, in turn,
/// and gets them all.
pub(crate) fn requests(input: Input<'_>) {
    let requests = input.messages().concat();
    let (end, replies) = Bench::run(input, &requests, Vec::new());
    check_form(&replies);
    match audit(&requests, &replies) {
        Audit::Owed(owed) if end == End::Silence && split(&requests).1.is_empty() => {
            assert!(!owed.iter().any(|tag| b"QFS".contains(tag)), "unanswered: {owed:?}");
        }
        Audit::Owed(_) | Audit::Unknown => {}
        fault => panic!("the client was sent {fault:?}"),
    }
}

/// The first line chooses a client. Each other is put among the model's replies, but an empty one
/// lets one of those pass, and `-` drops one.
pub(crate) fn replies(input: Input<'_>) {
    let choice = usize::from(input.text.first().copied().unwrap_or_default());
    let requests = Input { text: CLIENTS[choice % CLIENTS.len()], ..input }.messages().concat();
    let (_, replies) = Bench::run(input, &requests, input.messages().split_off(1));
    check_form(&replies);
    let count =
        |bytes, tags: &[u8]| split(bytes).0.iter().filter(|it| tags.contains(&it.0)).count();
    let batches = count(&requests, &[client::QUERY, client::SYNC, client::FUNCTION_CALL]);
    assert!(count(&replies, &[server::READY]) <= batches);
}

/// Only a message that is long enough to stream may be cut short.
fn check_form(replies: &[u8]) {
    let (frames, partial) = split(replies);
    assert!(partial.is_empty() || partial.len() > 8 << 10);
    for (tag, body) in frames {
        let mut fields = Fields(body);
        match tag {
            server::READY => assert_eq!(body.len(), 1),
            server::PARAMETER_STATUS => {
                assert!(fields.text().and(fields.text()).is_ok() && fields.rest().is_empty());
            }
            _ => {}
        }
    }
}

/// A client is given no setting but those that its probe's rows have named.
pub(crate) fn probe_rows(input: Input<'_>) {
    let settings = Arc::new(Settings::from_iter([(&b"a.b"[..], &b"c"[..])]));
    let state = &mut State::new(Profile { settings, told: Reports::default() });
    let connection = &mut Connection::new(CancelKey::default(), Reports::default());
    let text = if input.has(0) { &b"reset all"[..] } else { b"select set_config(x, 'a.', false)" };
    connection.traces.note(&sql::classify(text, Dialect::default(), &connection.catalog));
    connection.traces.flags.set(Flags::OPAQUE, input.has(1));
    let (question, mut findings) =
        (inventory::question(state, connection, false), Findings::default());
    check_statement(&question.sql());
    let bytes = input.messages().concat();
    if split(&bytes).0.iter().try_for_each(|(_, row)| findings.hear_row(row)).is_err() {
        return;
    }
    let mut inventory = Inventory { state, connection, question: &question, findings: &findings };
    let lost = inventory.lost();
    inventory.record(&lost, 0);
    let named = findings.named.keys().chain(findings.scanned.keys());
    let named: Vec<_> = named.map(|name| Fields(name).text().unwrap_or(name)).collect();
    for (name, _) in state.settings.iter() {
        assert!(name == b"a.b" || named.iter().any(|it| it.eq_ignore_ascii_case(name)));
    }
    check_replay(&state.settings);
}

pub(crate) fn check_replay(settings: &Settings) {
    check_statement(&assign::all(settings));
}

/// No name or value has escaped from its quotes, under any settings.
fn check_statement(sql: &str) {
    assert!(sql.is_ascii() && !sql.contains(['\\', '\0']));
    let (text, mut found) = (format!("{sql};next"), Vec::new());
    sql::statements(text.as_bytes(), Dialect::default(), |statement| found.push(statement.text()));
    assert_eq!(found, [sql.trim_end().as_bytes(), b"next"]);
}
