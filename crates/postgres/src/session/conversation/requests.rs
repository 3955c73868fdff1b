//! The client's messages.

use std::mem;

use stillwell_config::postgres::PoolMode;
use stillwell_runtime::net::Buffer;

use super::{Break, Conversation, Pause, Sides, bad_length, bad_tag};
use crate::session::State;
use crate::session::connection::Connection;
use crate::session::dispatch::{Body, Dispatch, Held, Sending, WHOLE};
use crate::session::outgoing::Outgoing;
use crate::session::replies::Request;
use crate::wire::tag::client;
use crate::wire::{Header, to_server};

/// As the server limits the body of a request that holds no more than names.
const SMALL_REQUEST: usize = 10_000 - 4;

impl Conversation<'_> {
    /// Decides on as many of the client's messages as it can.
    #[inline]
    pub(in crate::session) fn hear_client(
        &mut self,
        sides: &mut Sides<'_>,
    ) -> Result<Pause, Break> {
        if self.progress.long_text.is_some() {
            self.read_long_text(sides);
        }
        while let Some(header) =
            sides.upstream.next().map_err(|_| Break::ClientFault(bad_length()))?
        {
            if let Some(screen) = self.terms.screen {
                screen.pass(header).map_err(Break::ClientFault)?;
            }
            let request = match (Request::from_tag(header.tag), header.tag) {
                // Nothing waits for a reply to these, so the server's objection would come when the
                // connection is another client's.
                (Some(Request::CopyEnd), _) if header.length > SMALL_REQUEST => {
                    return Err(Break::ClientFault(bad_length()));
                }
                // Nor is it known whether a Sync that follows a failed COPY will get one.
                (_, client::FLUSH | client::SYNC) if header.length != 0 => {
                    return Err(Break::ClientFault(bad_length()));
                }
                (Some(request), _) => request,
                (None, client::TERMINATE) => return Ok(Pause::Leaving),
                (None, client::FLUSH) if self.syncs_at_flush() => {
                    sides.upstream.discard(header);
                    let replies = &mut sides.connection.replies;
                    Outgoing { out: sides.upstream.insert(), replies }.sync();
                    continue;
                }
                (None, client::FLUSH) => {
                    sides.upstream.forward(header);
                    self.flushed_before = sides.connection.replies.next_serial();
                    continue;
                }
                (None, tag) => return Err(Break::ClientFault(bad_tag(tag))),
            };
            match self.send(request, header, sides)? {
                None => {}
                Some(Pause::NeedsReplies) => {
                    self.flush(sides);
                    return Ok(Pause::NeedsReplies);
                }
                Some(pause) => return Ok(pause),
            }
        }
        Ok(Pause::NeedsBytes)
    }

    /// `None` if the request has gone out.
    #[inline]
    fn send(
        &mut self,
        request: Request,
        header: Header,
        sides: &mut Sides<'_>,
    ) -> Result<Option<Pause>, Break> {
        let Sides { upstream, state, connection } = sides;
        if !request.is_copy() && self.is_too_early(state, connection)
            || !connection.replies.has_room()
            || connection.replies.is_in_doubt()
            || self.awaits_bind(connection.replies.next_serial())
        {
            return Ok(Some(Pause::NeedsReplies));
        }
        let body = match (upstream.body(header), request) {
            (Some(bytes), _) => Body { bytes, length: header.length },
            (None, Request::Query | Request::Parse) if header.length <= WHOLE => {
                return Ok(Some(Pause::NeedsBody));
            }
            (None, Request::Describe | Request::Execute | Request::Close) => {
                let is_small = header.length <= SMALL_REQUEST;
                return is_small
                    .then_some(Some(Pause::NeedsBody))
                    .ok_or_else(|| Break::ClientFault(bad_length()));
            }
            (None, _) => Body { bytes: &upstream.waiting()[Header::SIZE..], length: header.length },
        };
        let (mut before, mut after) = (Buffer::new(), Buffer::new());
        let mut dispatch = Dispatch {
            terms: &self.terms,
            state,
            connection,
            progress: &mut self.progress,
            waiting: upstream.waiting(),
            before: &mut before,
            after: &mut after,
        };
        let decision = dispatch.decide(request, body);
        if !body.is_whole() {
            dispatch.read_long_text(body.bytes, false);
        }
        if !before.is_empty() {
            upstream.insert().append(&mut before);
        }
        match decision {
            Ok(Sending::AsItIs) => upstream.forward(header),
            Ok(Sending::Renamed(name, slot)) => upstream.forward_with(header, name, &slot.name()),
            Ok(Sending::Replaced) => upstream.discard(header),
            Err(Held) => return Ok(Some(Pause::NeedsReplies)),
        }
        if !after.is_empty() {
            upstream.insert().append(&mut after);
        }
        Ok(None)
    }

    /// A batch waits for the one before it if that may end a transaction that needs a review, or
    /// in statement pooling, where it may open one. It also waits for the rest of a fragment, which
    /// its replies would be taken for.
    #[inline]
    fn is_too_early(&self, state: &State, connection: &Connection) -> bool {
        if let Some(attempt) = self.attempt.as_ref().filter(|attempt| attempt.is_single) {
            let is_pinned = !connection.pins.is_empty() || state.statements.has_resident();
            let is_over = attempt.is_spent && connection.is_idle() && !is_pinned;
            if is_over || connection.replies.awaits_ready() {
                return true;
            }
        }
        if self.yielding > 0
            && connection.pins.is_empty()
            && !state.statements.has_resident()
            && (connection.is_idle() || connection.replies.awaits_ready())
        {
            return true;
        }
        let takes_turns = self.terms.mode == PoolMode::Statement || self.needs_review(connection);
        self.is_withholding
            || self.has_fragment(connection) && !self.terms.is_session()
            || takes_turns && connection.replies.awaits_ready()
            || !(connection.pending.has_room() || connection.replies.is_copying_in())
    }

    fn syncs_at_flush(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.syncs_at_flush && attempt.batches == 0)
    }

    #[cold]
    fn read_long_text(&mut self, sides: &mut Sides<'_>) {
        let Sides { upstream, state, connection } = sides;
        let (before, after) = (&mut Buffer::new(), &mut Buffer::new());
        let (terms, progress, (bytes, is_last)) =
            (&self.terms, &mut self.progress, upstream.arriving());
        Dispatch { terms, state, connection, progress, waiting: &[], before, after }
            .read_long_text(bytes, is_last);
    }

    /// Has the server send the replies that it would keep until the end of the batch.
    pub(in crate::session) fn flush(&mut self, sides: &mut Sides<'_>) {
        let (replies, next) = (&sides.connection.replies, sides.connection.replies.next_serial());
        if replies.is_waiting()
            && replies.is_in_open_batch(next - 1)
            && sides.upstream.is_between_messages()
            && mem::replace(&mut self.flushed_before, next) != next
        {
            to_server::flush(sides.upstream.insert());
        }
    }
}
