//! Takes each message in turn while a client holds a server connection. No I/O.

mod answers;
mod opening;
mod requests;
mod retakes;
mod vetting;
mod winding_down;

use std::mem;

use strum::VariantArray;

use super::attempt::Attempt;
use super::connection::Connection;
use super::dispatch::Progress;
use super::replies::Serial;
use super::statements::Repeat;
use super::{State, Terms};
use crate::failure::Failure;
use crate::routing::Rerun;
use crate::settings::Digest;
use crate::sql::{Flags, Name};
use crate::wire::Lane;

/// Why no more of the client's messages can be taken for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    NeedsBytes,
    /// The rest of a request. Only clients that hold a connection may have that much buffered.
    NeedsBody,
    NeedsReplies,
    /// The next message is Terminate.
    Leaving,
}

/// What ends a lease early, and as a rule the client's session.
#[derive(Debug)]
pub(super) enum Break {
    ClientGone,
    /// The server connection may yet be saved.
    ClientFault(Failure),
    ServerFault(Failure),
    /// The server has given its own fatal error.
    ServerFarewell,
    /// A standby has answered a batch with an error that is held back, and is at rest.
    Refused(Rerun),
}

/// The two sides of a conversation, which both outlive it.
pub(super) struct Sides<'a> {
    /// From the client to the server.
    pub(super) upstream: &'a mut Lane,
    pub(super) state: &'a mut State,
    pub(super) connection: &'a mut Connection,
}

pub(super) struct Conversation<'a> {
    /// From the server to the client.
    pub(super) downstream: Lane,
    /// Transactions that have ended since the owner last took this count.
    pub(super) transactions: usize,
    /// And batches that have been answered.
    pub(super) queries: usize,
    /// The client has been told of new values of parameters since the owner last took this.
    pub(super) has_reported: bool,
    /// Errors of Stillwell's that the client has been given since the owner last took them.
    pub(super) failures: Vec<Failure>,
    /// What the client is told if its statement turns out to have been cancelled.
    pub(super) on_cancel: Option<Failure>,
    /// If a monitor watches the server.
    pub(super) attempt: Option<&'a mut Attempt>,
    terms: Terms<'a>,
    progress: Progress,
    /// The traces that call for a review at the end of the transaction.
    reviewed: Flags,
    /// The client's ReadyForQuery waits for that review.
    is_withholding: bool,
    /// What the server reported when the client's settings were last known.
    expected: Digest,
    /// The request that followed the last Flush.
    flushed_before: Serial,
    farewell: bool,
    /// For this many more batches, each waits for the one before, in case that frees the connection.
    yielding: u8,
}

impl Conversation<'_> {
    /// The server is idle, and no part of any message is on its way to or from it.
    #[inline]
    pub(super) fn is_at_rest(&self, upstream: &Lane, connection: &Connection) -> bool {
        connection.is_idle()
            && upstream.is_between_messages()
            && !upstream.has_output()
            && self.downstream.is_exhausted()
    }

    /// The server owes nothing, and yet has sent part of a message.
    #[inline]
    pub(super) fn has_fragment(&self, connection: &Connection) -> bool {
        !(connection.replies.is_waiting() || self.downstream.is_exhausted())
    }

    #[inline]
    pub(super) fn needs_review(&self, connection: &Connection) -> bool {
        connection.traces.flags.intersects(self.reviewed) || connection.traces.doubts_statements
    }

    /// The client is sent nothing for now, and nothing more is read from it.
    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_held)
    }

    /// Seeks a moment between transactions at which the connection can be released. A long
    /// transaction is slowed only for a while.
    pub(super) fn begin_yielding(&mut self) {
        const BATCHES: u8 = 64;
        self.yielding = if self.is_session() { 0 } else { BATCHES };
    }

    pub(super) fn is_session(&self) -> bool {
        self.terms.is_session()
    }

    /// The client's batches that are unanswered, and whether part of another has gone out.
    pub(super) fn owed(&self, connection: &Connection) -> (usize, bool) {
        let whole = connection.replies.readies_owed() + usize::from(self.is_withholding);
        (whole, self.progress.is_mid_batch || connection.replies.is_copying_in() && whole == 0)
    }

    /// Whether a batch that is unanswered has a statement that may end a transaction.
    pub(super) fn is_ending(&self) -> bool {
        self.attempt.as_ref().is_none_or(|it| self.progress.ends_at >= it.answered_before)
    }

    /// How often each has happened since the last call.
    #[inline]
    pub(super) fn take_repeats(&mut self) -> impl Iterator<Item = (Repeat, u32)> {
        let counts = mem::take(&mut self.progress.repeats);
        Repeat::VARIANTS.iter().copied().zip(counts).filter(|(_, count)| *count != 0)
    }

    /// A database that a request which is going out needs to have to itself.
    #[inline]
    pub(super) fn take_vacated(&mut self) -> Option<Name> {
        self.progress.vacates.pop()
    }
}

pub(super) fn bad_length() -> Failure {
    Failure::client_protocol("invalid message length")
}

pub(super) fn bad_tag(tag: u8) -> Failure {
    Failure::client_protocol(format!("invalid frontend message type {tag}"))
}

#[cfg(test)]
mod tests;
