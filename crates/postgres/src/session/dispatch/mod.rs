//! Decides what goes to the server for each of a client's requests. No I/O.
//!
//! A request that can't go yet is held, perhaps behind requests of Stillwell's that make way for
//! it, and is then decided afresh. So nothing here may count on being reached only once.

mod extended;
mod long_text;
mod needs;
mod progress;
mod repeated;
mod restore;
mod simple;
mod splice;
mod verbatim;

use std::mem;
use std::ops::Range;

use stillwell_runtime::net::Buffer;

pub(super) use self::progress::Progress;
use super::connection::Connection;
use super::outgoing::Outgoing;
use super::pending::Note;
use super::replies::{Request, Serial, Treatment};
use super::statements::{Named, Slot};
use super::{State, Terms};
use crate::failure::{Failure, Reason};
use crate::sql::{Dialect, Effects, Flags};
use crate::wire::tag::IDLE;
use crate::wire::{cut_name, to_server};

/// The longest Query or Parse that is held whole. A longer one is read as it streams past.
pub(super) const WHOLE: usize = 1 << 20;
const LONG_TO_READ: usize = 8 << 10;

/// How a request goes out.
pub(super) enum Sending {
    AsItIs,
    /// With a slot in place of the statement's name, which is at this place in its body.
    Renamed(Range<usize>, Slot),
    /// It doesn't. Something may have been written in its place.
    Replaced,
}

/// The request doesn't go out before more replies have come.
pub(super) struct Held;

type Decision<T = Sending> = Result<T, Held>;

/// As much of the body of a request as has arrived.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) length: usize,
}

impl Body<'_> {
    #[inline]
    pub(super) fn is_whole(self) -> bool {
        self.bytes.len() == self.length
    }
}

pub(super) struct Dispatch<'a> {
    pub(super) terms: &'a Terms<'a>,
    pub(super) state: &'a mut State,
    pub(super) connection: &'a mut Connection,
    pub(super) progress: &'a mut Progress,
    /// The request, and all that has arrived behind it.
    pub(super) waiting: &'a [u8],
    /// What goes out before the request, even if that is held.
    pub(super) before: &'a mut Buffer,
    pub(super) after: &'a mut Buffer,
}

impl Dispatch<'_> {
    #[inline]
    pub(super) fn decide(&mut self, request: Request, body: Body<'_>) -> Decision {
        if request.is_copy() {
            self.pass(request);
            return Ok(Sending::AsItIs);
        }
        if request != Request::Sync {
            if self.connection.replies.is_copying_in() {
                self.ahead().copy_fail("the client sent a request in the middle of a COPY");
            }
            let replies = &self.connection.replies;
            if replies.oldest_owed() <= self.progress.barrier || replies.may_fall_in_doubt() {
                return Err(Held);
            }
        }
        let sending = self.route(request, body).inspect_err(|Held| self.put_off(request, body))?;
        (self.progress.way_from, self.progress.described_types) = (None, None);
        Ok(sending)
    }

    /// A long text waits for all that is owed, or it would be read again with each row that passes.
    #[cold]
    fn put_off(&mut self, request: Request, body: Body<'_>) {
        if matches!(request, Request::Query | Request::Parse) && body.length > LONG_TO_READ {
            self.progress.barrier = self.connection.replies.next_serial() - 1;
        }
    }

    #[inline]
    fn route(&mut self, request: Request, body: Body<'_>) -> Decision {
        if mem::take(&mut self.progress.way_failed) {
            self.progress.way_needs_sync = false;
            if request.ends_batch() {
                return Ok(self.abandon(request));
            }
        }
        if let Some(failure) = self.progress.refusal.take()
            && !self.connection.replies.is_skipping()
        {
            return Err(self.refuse(failure));
        }
        match request {
            Request::Sync | Request::CopyData | Request::CopyEnd => {}
            _ if self.connection.replies.is_skipping() => return Ok(Sending::Replaced),
            Request::Query => return self.query(body),
            Request::FunctionCall => return self.function_call(body),
            Request::Execute => return self.execute(body),
            _ if self.terms.is_session() => return self.verbatim(request, body),
            Request::Parse => return self.parse(body),
            Request::Bind => return self.bind(body),
            Request::Describe => return self.describe(body),
            Request::Close => return self.close(body),
        }
        self.pass(request);
        Ok(Sending::AsItIs)
    }

    /// Ends a Query or FunctionCall that has failed before it was sent.
    #[cold]
    fn abandon(&mut self, request: Request) -> Sending {
        to_server::sync(self.before);
        let serial = self.pass(Request::Sync);
        if request == Request::Query {
            self.drop_unnamed(serial);
        }
        Sending::Replaced
    }

    /// Notes that the client's request goes out now.
    #[inline]
    fn pass(&mut self, request: Request) -> Serial {
        // After an error in the client's own batch, only its own Sync may end the skipping.
        if mem::take(&mut self.progress.way_needs_sync) && !self.connection.replies.is_skipping() {
            self.ahead().sync();
        }
        self.progress.has_sent = true;
        if !request.is_copy() {
            self.progress.is_mid_batch = !request.ends_batch();
        }
        self.connection.replies.push(request, Treatment::Forward)
    }

    #[inline]
    fn note(&mut self, serial: Serial, note: Note) {
        self.connection.pending.push(serial, note);
    }

    /// For a note that later decisions can't look ahead to.
    fn note_and_wait(&mut self, serial: Serial, note: Note) {
        self.note(serial, note);
        self.progress.barrier = serial;
    }

    /// Notes what a statement that goes out now may do.
    #[inline]
    pub(super) fn trace(&mut self, effects: &Effects) {
        let Connection { traces, sequences, replies, .. } = self.connection;
        if effects.flags.contains(Flags::ENDS) {
            self.progress.ends_at = replies.next_serial();
        }
        traces.note(effects);
        traces.flags |= self.progress.assumed;
        if let Some(details) = &effects.details {
            self.progress.vacates.extend_from_slice(&details.vacates);
        }
        self.progress.is_swayed |= effects.flags.contains(Flags::SWAYS_PARSER);
        sequences.client_wrote |=
            effects.flags.intersects(Flags::WRITES | Flags::MOVES_SEQUENCE | Flags::OPAQUE);
    }

    #[inline]
    fn ahead(&mut self) -> Outgoing<'_> {
        Outgoing { out: self.before, replies: &mut self.connection.replies }
    }

    #[inline]
    fn behind(&mut self) -> Outgoing<'_> {
        Outgoing { out: self.after, replies: &mut self.connection.replies }
    }

    /// Holds the client's request until all that `make` sends has been answered.
    fn make_way(&mut self, make: impl FnOnce(&mut Self)) -> Held {
        self.progress.way_needs_sync |= self.connection.status == IDLE && !self.progress.has_sent;
        self.progress.way_from = Some(self.connection.replies.next_serial());
        make(self);
        self.progress.barrier = self.connection.replies.next_serial() - 1;
        Held
    }

    /// Fails the request. The server is made to fail too, so that its transaction is as the client
    /// expects after an error.
    #[cold]
    pub(super) fn refuse(&mut self, failure: Failure) -> Held {
        self.make_way(|this| {
            let name = [&Slot::ERRAND.name()[..], b" (refused by the pooler)"].concat();
            let serial = this.ahead().describe(&name);
            this.note(serial, Note::Refusal(failure));
        })
    }

    /// A statement's name as the server holds it.
    #[inline]
    fn vet<'n>(&mut self, name: &'n [u8]) -> Decision<&'n [u8]> {
        if Slot::is_reserved(name) {
            let message = "that name of a prepared statement is reserved for the pooler";
            return Err(self.refuse(Failure::new(Reason::Unsupported, message)));
        }
        Ok(cut_name(name))
    }

    fn check_room(&mut self, cost: usize) -> Decision<()> {
        let cost = cost + self.connection.pending.cost(Named::cost);
        let Some(key) = self.terms.exceeded(&self.state.statements, cost) else { return Ok(()) };
        let message = format!("prepared statements would take more memory than {key}");
        let hint = format!("Close statements that are no longer needed, or raise {key}.");
        Err(self.refuse(Failure::new(Reason::PreparedLimit, message).with_hint(hint)))
    }

    #[inline]
    fn drop_unnamed(&mut self, serial: Serial) {
        if self.state.statements.unnamed().is_some() || !self.connection.pending.is_empty() {
            self.note(serial, Note::Drop(Vec::new()));
        }
    }

    /// Closes the copies that are no longer wanted.
    #[inline]
    fn sweep(&mut self) {
        while let Some(slot) = self.connection.copies.next_to_close() {
            let serial = self.ahead().close(&slot.name());
            self.note(serial, Note::Closed(slot));
        }
    }

    /// By which a text that goes out now is read.
    #[inline]
    fn dialect(&mut self) -> Dialect {
        self.connection.dialect().stale_if(self.has_stale_reports())
    }

    /// A request that is on its way may make a change, or end the transaction that has made one.
    #[inline]
    fn has_stale_reports(&self) -> bool {
        self.progress.has_sent && self.connection.traces.flags.contains(Flags::SWAYS_PARSER)
    }

    /// Whether a text that is parsed now may come out otherwise than for a like client.
    fn is_unsettled(&self) -> bool {
        let flags = self.connection.traces.flags - self.progress.assumed;
        self.progress.is_swayed
            || flags.contains(Flags::SETS | Flags::SWAYS_PARSER)
            || flags.intersects(Flags::OPAQUE | Flags::RESETS | Flags::CHANGES_CATALOG)
    }
}
