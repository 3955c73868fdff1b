//! Answering a lone Parse or Sync while no server connection is free. No I/O.
//!
//! libpq's `PQprepare` blocks. A thread that drives several clients, as pgbench's do, would wait for
//! ever if its other clients held all the connections.

use std::time::Instant;

use stillwell_runtime::net::Buffer;

use super::lore::Attempt;
use super::statements::{Meaning, Named, Origin, Slot, Source};
use super::{State, Terms};
use crate::catalog::Watch;
use crate::sql::{Dialect, Flags};
use crate::wire::tag::{client, server};
use crate::wire::{Fields, Header, Lane, NAME_LIMIT, to_client};

const SYNC: &[u8] = &[client::SYNC, 0, 0, 0, 4];

/// Takes a Sync off `upstream`, with a named Parse before it or nothing, and gives the replies.
#[inline(never)]
pub(super) fn defer(
    terms: &Terms<'_>,
    watch: &Watch,
    state: &mut State,
    upstream: &mut Lane,
) -> Option<Buffer> {
    let mut replies = Buffer::new();
    if !upstream.waiting().starts_with(SYNC) {
        defer_parse(terms, watch, state, upstream)?;
        to_client::bare(&mut replies, server::PARSE_COMPLETE);
    }
    upstream.discard(Header { tag: client::SYNC, length: 0 });
    to_client::ready_and_idle(&mut replies);
    Some(replies)
}

/// Only if a server has accepted the same from a like client. It is parsed when it is first used.
fn defer_parse(
    terms: &Terms<'_>,
    watch: &Watch,
    state: &mut State,
    upstream: &mut Lane,
) -> Option<()> {
    let header = upstream.next().ok()?.filter(|header| header.tag == client::PARSE)?;
    let mut fields = Fields(upstream.body(header)?);
    let (name, text, types) = (fields.text().ok()?, fields.text().ok()?, fields.rest());
    let is_deferrable = !terms.is_session()
        && upstream.waiting()[Header::SIZE + header.length..].starts_with(SYNC)
        && (1..=NAME_LIMIT).contains(&name.len())
        && !Slot::is_reserved(name)
        && state.statements.get(name).is_none()
        && terms.exceeded(&state.statements, Named::cost(header.length)).is_none()
        && terms.lore.was_accepted(
            Attempt::new(text, types, &state.settings),
            terms.store.schema_changed_at(),
        );
    if !is_deferrable {
        return None;
    }
    let told = &state.profile.told;
    let meaning = Meaning::of(text, Dialect::of(told), &watch.current());
    let parsed_under = meaning.effects.flags.contains(Flags::HAS_LITERAL).then(|| told.clone());
    let source =
        Source { text: text.to_vec(), types: types.to_vec(), parsed_under, ..Source::default() };
    let shared = terms.store.intern(source, rand::random());
    let statement = Named::new(Origin::Deferred, shared, meaning, Instant::now());
    state.statements.insert(name.to_vec(), statement);
    upstream.discard(header);
    Some(())
}
