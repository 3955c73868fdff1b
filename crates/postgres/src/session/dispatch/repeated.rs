//! Serving an unnamed statement from a copy, under `prepare_repeated`.
//!
//! A Close of the unnamed statement goes out in place of the Parse. It drops the last one as the
//! Parse would, is skipped whenever that would be, and its reply becomes the ParseComplete.
//!
//! A change of the schema that Stillwell has not seen can make a copy fail where a Parse would
//! succeed. So one that returns rows is used only where its batch can be [taken again](Retake).

use std::time::{Duration, Instant};

use stillwell_runtime::net::Buffer;

use super::extended::{UNCOUNTED, skip_formats};
use super::{Body, Dispatch};
use crate::catalog::Catalog;
use crate::session::connection::Connection;
use crate::session::pending::{Draft, Note, Repetition};
use crate::session::replies::{Request, Serial};
use crate::session::statements::{Likeness, NO_ROWS, Repeat, repeat_key};
use crate::sql::{self, Effects, Flags};
use crate::wire::tag::{FAILED, IDLE, client, object};
use crate::wire::{Fields, Header, to_server};

/// Of the body of a Parse. A longer one seldom arrives together with its Bind.
const LONGEST: usize = 16 << 10;

/// All that a statement may do.
const HARMLESS: Flags =
    Flags::HAS_LITERAL.union(Flags::WRITES).union(Flags::MOVES_SEQUENCE).union(Flags::NOTIFIES);

/// After any of these, the session may not be what its client's settings and the catalog say.
const UNSETTLING: Flags = Flags::SETS
    .union(Flags::SETS_LOCALLY)
    .union(Flags::RESETS)
    .union(Flags::SWAYS_PARSER)
    .union(Flags::HOLDS)
    .union(Flags::OPAQUE)
    .union(Flags::CHANGES_CATALOG);

/// A batch that is a transaction of its own, until its Bind has been answered. If that fails nothing
/// has run, so it can be decided afresh without the client's knowing.
pub(in crate::session) struct Retake {
    pub(in crate::session) batch: Buffer,
    pub(in crate::session) sync: Serial,
}

/// An unnamed Parse that a copy could stand for.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    key: u128,
    now: Instant,
    lifetime: Duration,
    schema: u64,
    /// Those of the Bind that follows it.
    parameters: u16,
    /// How many requests follow it, if it can be taken again.
    rest_of_batch: Option<Serial>,
}

impl Candidate {
    /// Whether a copy is fresh enough.
    #[inline]
    fn takes(self, parsed_at: Instant, likeness: &Likeness, catalog: &Catalog) -> bool {
        self.now - parsed_at < self.lifetime
            && likeness.schema == self.schema
            && likeness.meaning.is_by(catalog)
    }
}

impl Dispatch<'_> {
    #[inline(never)]
    pub(super) fn candidate(&mut self, body: Body<'_>, lifetime: Duration) -> Option<Candidate> {
        let (connection, progress) = (&mut *self.connection, &*self.progress);
        let replies = &connection.replies;
        // An earlier batch may yet fail the transaction, and a Parse would then be refused.
        let is_status_known = !progress.has_sent || replies.is_in_open_batch(replies.oldest_owed());
        if body.length > LONGEST
            || !is_status_known
            || connection.status == FAILED
            || connection.traces.flags.intersects(UNSETTLING)
            || !connection.pins.is_empty()
        {
            return None;
        }
        let mut rest = self.waiting.get(Header::SIZE + body.length..)?;
        let mut bind = Fields(take(&mut rest, client::BIND)?);
        bind.text().and_then(|_| bind.text()).ok().filter(|statement| statement.is_empty())?;
        let is_alone = connection.status == IDLE && !progress.has_sent;
        let context = connection.context(Flags::HAS_LITERAL, &self.state.settings);
        Some(Candidate {
            parameters: skip_formats(&mut bind).and_then(|()| bind.u16()).ok()?,
            rest_of_batch: count_to_sync(rest).filter(|_| is_alone).map(|count| count + 1),
            key: repeat_key(body.bytes, context, &self.state.settings),
            schema: self.terms.store.schema_changes(),
            now: Instant::now(),
            lifetime,
        })
    }

    /// Tells whether there is a copy that will do, which has then taken the place of the Parse.
    #[inline(never)]
    pub(super) fn serve_repeat(&mut self, candidate: Candidate, text: &[u8], size: usize) -> bool {
        let Candidate { key, parameters, rest_of_batch, .. } = candidate;
        let (connection, store) = (&mut *self.connection, self.terms.store);
        let Some((slot, parsed_at, likeness)) = connection.copies.find_likeness(key) else {
            return false;
        };
        let is_counted = size > UNCOUNTED;
        let will_do = candidate.takes(parsed_at, likeness, &connection.catalog)
            && (rest_of_batch.is_some() || likeness.shape == NO_ROWS)
            // The server's objection to another number would name the slot.
            && Fields(&likeness.types).u16() == Ok(parameters)
            && (!is_counted || store.has_room(size));
        if !will_do {
            return false;
        }
        let mut source = connection.pending.source();
        source.shape = Some(likeness.shape);
        source.text.extend_from_slice(text);
        source.types.extend_from_slice(&likeness.types);
        let has_literal = likeness.meaning.effects.flags.contains(Flags::HAS_LITERAL);
        source.parsed_under = has_literal.then(|| connection.reports.clone());
        let draft = Draft {
            name: Vec::new(),
            slot: Some((slot, parsed_at)),
            source,
            meaning: likeness.meaning.clone(),
            context: 0,
            is_private: false,
            attempt: None,
            charge: is_counted.then(|| store.charge(size)),
            served_by: Some(key),
        };
        let close = self.pass(Request::Close);
        to_server::close(self.before, object::STATEMENT, b"");
        self.note(close, Note::Draft(draft));
        self.progress.retake = rest_of_batch
            .map(|count| Retake { batch: Buffer::from(self.waiting), sync: close + count });
        self.progress.count(Repeat::Served);
        true
    }

    /// For a Parse that is about to go out as it is. Makes room for a copy, if it is to have one.
    #[inline(never)]
    pub(super) fn wants_copy(&mut self, it: Candidate, text: &[u8], effects: &Effects) -> bool {
        let is_wanted = HARMLESS.contains(effects.flags)
            && effects.details.is_none()
            && (it.rest_of_batch.is_some() || effects.flags.contains(Flags::WRITES))
            && !self.has_fresh_copy(it)
            && !self.connection.pending.is_copying(it.key)
            && self.connection.copies.sightings.is_second(it.key, it.now, it.lifetime)
            && sql::may_keep_plan(text, self.connection.dialect());
        if is_wanted {
            self.sweep();
        }
        is_wanted
    }

    /// It follows the client's own Parse, whose locks keep the two alike.
    #[inline(never)]
    pub(super) fn make_copy(&mut self, candidate: Candidate, text: &[u8], types: &[u8]) {
        let Candidate { key, now, schema, .. } = candidate;
        let slot = self.connection.copies.new_slot();
        let serial = self.behind().parse(&slot.name(), text, types);
        self.note(serial, Note::Repetition(Repetition { key, slot, parsed_at: now, schema }));
    }

    fn has_fresh_copy(&mut self, candidate: Candidate) -> bool {
        let Connection { copies, catalog, .. } = self.connection;
        let found = copies.find_likeness(candidate.key);
        found.is_some_and(|(_, parsed_at, likeness)| candidate.takes(parsed_at, likeness, catalog))
    }
}

/// Takes the first message off `bytes` if it is whole and has this tag, and gives its body.
#[inline]
fn take<'a>(bytes: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    let header = Header::parse(bytes).ok()?.filter(|header| header.tag == tag)?;
    let body;
    (body, *bytes) = bytes[Header::SIZE..].split_at_checked(header.length)?;
    Some(body)
}

/// The number of messages in `rest`, if they only describe and execute a portal, and end with a Sync.
#[inline]
fn count_to_sync(mut rest: &[u8]) -> Option<Serial> {
    let describe = take(&mut rest, client::DESCRIBE);
    take(&mut rest, client::EXECUTE)?;
    take(&mut rest, client::SYNC)?;
    let is_plain = rest.is_empty() && describe.is_none_or(|it| it.first() == Some(&object::PORTAL));
    is_plain.then(|| 2 + Serial::from(describe.is_some()))
}
