//! The server's messages.

use std::mem;

use stillwell_config::postgres::PoolMode;

use super::vetting::{malformed, unexpected, vet, vet_beginning};
use super::{Break, Conversation, Sides};
use crate::failure::{Failure, Reason, Severity};
use crate::session::attempt::is_about_server;
use crate::session::dispatch::{Progress, WHOLE};
use crate::session::outcome::{Outcome, Showing};
use crate::session::outgoing::Outgoing;
use crate::session::replies::{Reply, Serial, Unexpected};
use crate::sql::Flags;
use crate::wire::tag::{self, IDLE, OPEN, server};
use crate::wire::{Header, error_field, to_client};

impl Conversation<'_> {
    /// Decides on all the server's messages that are in hand.
    #[inline]
    pub(in crate::session) fn hear_server(&mut self, sides: &mut Sides<'_>) -> Result<(), Break> {
        loop {
            let header = self.downstream.next().map_err(malformed)?;
            if !self.downstream.is_between_messages() {
                break;
            }
            if self.farewell {
                return Err(Break::ServerFarewell);
            }
            let Some(header) = header else {
                if let beginning @ [_, ..] = self.downstream.waiting() {
                    vet_beginning(beginning, &sides.connection.replies)?;
                }
                break;
            };
            vet(header)?;
            // A client that has half of a message can't be told that its server is lost.
            let is_taken_whole = self.attempt.is_some()
                || matches!(
                    header.tag,
                    server::PARAMETER_DESCRIPTION
                        | server::ROW_DESCRIPTION
                        | server::PARAMETER_STATUS
                );
            if is_taken_whole && self.downstream.body(header).is_none() && header.length <= WHOLE {
                break;
            }
            if self.observe(header, sides)? {
                self.downstream.forward(header);
            } else {
                self.downstream.discard(header);
            }
        }
        let replies = &mut sides.connection.replies;
        if replies.needs_fence() && sides.upstream.is_between_messages() {
            Outgoing { out: sides.upstream.insert(), replies }.fence();
        }
        Ok(())
    }

    /// Learns from one of the server's messages, and tells whether the client gets it.
    #[inline]
    fn observe(&mut self, header: Header, sides: &mut Sides<'_>) -> Result<bool, Break> {
        let Sides { state, connection, .. } = sides;
        let (tag, body) = (header.tag, self.downstream.head(header));
        match tag {
            server::NOTICE if self.attempt.is_some() && is_shutdown(body) => return Ok(false),
            server::NOTICE if connection.replies.is_swallowing() => {
                self.progress.noticed = connection.replies.oldest_owed();
                return Ok(false);
            }
            server::NOTICE => {
                // A second Bind would draw it again.
                if connection.replies.is_binding() {
                    self.let_stand();
                }
                return Ok(true);
            }
            server::NOTIFICATION => return Ok(!state.listening.covers(body)),
            // The client is told of the net change, just before it is told that the server is ready.
            server::PARAMETER_STATUS => {
                let body = self.downstream.body(header).unwrap_or(body);
                return connection.reports.hear(body).map(|()| false).map_err(malformed);
            }
            // Every error has a SQLSTATE, and drivers count on that.
            server::ERROR if body.len() == header.length && error_field(body, b'C').is_none() => {
                return Err(Break::ServerFault(Failure::from_server(Reason::ServerProtocol, body)));
            }
            server::ERROR if is_fatal(body) => {
                if let Some(attempt) = self.attempt.as_mut().filter(|_| is_about_server(body)) {
                    attempt.note_error(error_field(body, b'C').unwrap_or_default(), b"");
                    return Err(Break::ServerFault(Failure::from_server(Reason::ServerLost, body)));
                }
                self.farewell = true;
                return Ok(true);
            }
            _ => {}
        }
        let fails_bind = tag == server::ERROR && connection.replies.is_binding();
        let reply = connection.replies.hear(tag).map_err(|Unexpected| unexpected(tag))?;
        if tag == server::COMMAND_COMPLETE {
            self.note_commit(body, connection.traces.flags);
            connection.traces.note_tag(body);
            connection.traces.is_discarded |=
                body == b"DISCARD ALL\0" && connection.replies.is_last_statement();
        }
        let mut showing = Showing::AsUsual;
        if !connection.pending.is_empty() || state.listening.is_active() {
            let (terms, progress, serial) = (&self.terms, &mut self.progress, reply.serial);
            let body = self.downstream.body(header).unwrap_or(body);
            showing = Outcome { terms, state, connection, progress, serial, tag, body }.apply();
        }
        match tag {
            server::READY => {
                self.hear_ready(header, tag::status(body).map_err(malformed)?, reply, sides)
            }
            server::ERROR if fails_bind && self.retake(header, sides) => Ok(false),
            server::ERROR => self.hear_error(header, reply.serial, showing, sides),
            server::BIND_COMPLETE if reply.forward => {
                self.progress.binding = None;
                self.let_stand();
                Ok(true)
            }
            server::CLOSE_COMPLETE if matches!(showing, Showing::Parsed) => {
                if self.progress.retake.is_none() {
                    to_client::bare(self.downstream.insert(), server::PARSE_COMPLETE);
                }
                Ok(false)
            }
            _ => Ok(reply.forward && matches!(showing, Showing::AsUsual)),
        }
    }

    #[cold]
    fn hear_error(
        &mut self,
        header: Header,
        serial: Serial,
        showing: Showing,
        sides: &mut Sides<'_>,
    ) -> Result<bool, Break> {
        (self.progress.retake, self.progress.binding) = (None, None);
        sides.connection.traces.note_error();
        sides.connection.copies.note_error();
        sides.state.listening.note_error();
        self.progress.way_failed |= self.progress.way_from.is_some_and(|first| serial >= first);
        let body = self.downstream.head(header);
        let is_cancel = error_field(body, b'C') == Some(b"57014");
        if let Some(attempt) = &mut self.attempt {
            match &showing {
                Showing::Instead(own) => {
                    attempt.note_error(own.sqlstate().as_bytes(), own.routine().as_bytes())
                }
                _ => {
                    let field = |kind| error_field(body, kind).unwrap_or_default();
                    attempt.note_error(field(b'C'), field(b'R'));
                }
            }
        }
        let failure = match (showing, self.on_cancel.take()) {
            (Showing::Fatal, _) => {
                return Err(Break::ServerFault(Failure::from_server(Reason::ServerLost, body)));
            }
            (Showing::Instead(failure), _) => failure,
            (_, Some(failure)) if is_cancel => failure,
            _ => return Ok(true),
        };
        // A server sends these before it finds that it can't describe the columns.
        if let Some(types) = self.progress.described_types.take() {
            to_client::parameter_description(self.downstream.insert(), &types);
        }
        failure.write(Severity::Error, self.downstream.insert());
        self.failures.push(failure);
        Ok(false)
    }

    #[inline]
    fn hear_ready(
        &mut self,
        header: Header,
        mut status: u8,
        Reply { forward, follows_ready, .. }: Reply,
        sides: &mut Sides<'_>,
    ) -> Result<bool, Break> {
        let Sides { state, connection, .. } = sides;
        // No transaction ends without a reply. Release 18 says so at a Sync that follows a Query in a
        // pipeline, and then fails the next statement, which must not be another client's.
        if follows_ready && status == IDLE && connection.status == OPEN {
            status = OPEN;
        }
        connection.status = status;
        let is_last = !connection.replies.is_waiting();
        if is_last {
            let Progress { is_swayed, has_sent, has_bound, has_executed, .. } = &mut self.progress;
            (*is_swayed, *has_sent, *has_bound, *has_executed) = (false, false, false, false);
            self.yielding = self.yielding.saturating_sub(1);
        }
        if let Some(attempt) = &mut self.attempt
            && (forward || is_last && attempt.syncs_at_flush && self.progress.is_mid_batch)
        {
            if let Some(rerun) = attempt.rerun {
                self.downstream.discard(header);
                return Err(Break::Refused(rerun));
            } else if !forward {
                attempt.note_batch(true);
            }
        }
        if status != IDLE && self.terms.mode == PoolMode::Statement {
            self.downstream.discard(header);
            return Err(Break::ClientFault(open_transaction()));
        }
        self.queries += usize::from(forward);
        if status == IDLE {
            state.listening.note_idle();
            if !connection.portals.is_empty() {
                connection.portals.clear();
            }
            if is_last {
                connection.traces.flags -= Flags::BEGINS | Flags::ENDS;
            }
            // Only code that was not seen, such as a trigger, can have done that.
            if is_last && connection.reports.digest() != self.expected {
                connection.traces.flags |= Flags::OPAQUE;
            }
            self.transactions += usize::from(forward);
            if forward && is_last && self.needs_review(connection) {
                self.is_withholding = true;
                return Ok(false);
            }
            connection.traces.failed &= self.needs_review(connection);
        }
        if forward {
            self.precede_ready(sides)?;
        }
        Ok(forward)
    }

    /// Writes what a server sends just before ReadyForQuery.
    #[inline]
    fn precede_ready(&mut self, sides: &mut Sides<'_>) -> Result<(), Break> {
        let Sides { state, connection, .. } = sides;
        if let Some(attempt) = &mut self.attempt {
            attempt.note_batch(connection.status == IDLE);
            attempt.answered_before = connection.replies.oldest_owed();
        }
        if state.listening.is_active() && connection.status == IDLE {
            let delivered = state.listening.deliver(&connection.reports, self.downstream.insert());
            delivered.map_err(Break::ClientFault)?;
        }
        if connection.reports.digest() != state.profile.told.digest() {
            connection.reports.write_changes(&state.profile.told, self.downstream.insert());
            state.profile.told.clone_from(&connection.reports);
            self.has_reported = true;
        }
        Ok(())
    }

    /// Goes on after a review.
    pub(in crate::session) fn resume(&mut self, sides: &mut Sides<'_>) -> Result<(), Break> {
        self.expect(sides);
        if mem::take(&mut self.is_withholding) {
            self.precede_ready(sides)?;
            to_client::ready_and_idle(self.downstream.insert());
        }
        Ok(())
    }
}

fn is_fatal(error: &[u8]) -> bool {
    matches!(
        error_field(error, b'V').or_else(|| error_field(error, b'S')),
        Some(b"FATAL" | b"PANIC")
    )
}

/// The warning of a server that is about to close the connection without an error.
fn is_shutdown(notice: &[u8]) -> bool {
    matches!(error_field(notice, b'C'), Some(b"57P01" | b"57P02"))
}

fn open_transaction() -> Failure {
    Failure::new(Reason::OpenTransaction, "transaction blocks are not allowed in statement pooling")
        .with_detail("The transaction is rolled back.")
        .with_hint("Send the whole transaction as one query, or set pool_mode = \"transaction\".")
}
