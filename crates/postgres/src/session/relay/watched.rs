//! What a relay does besides, where a monitor watches the server.

use std::task::{Context, Poll};

use stillwell_runtime::net::Buffer;
use stillwell_runtime::pool::CloseReason;

use super::{Cancel, Relay, sides};
use crate::failure::Failure;
use crate::routing::{Rerun, Touch};
use crate::session::attempt::HOLD_LIMIT;
use crate::session::conversation::Break;
use crate::session::errands;
use crate::session::loss::Loss;
use crate::sql::Flags;

impl Relay<'_> {
    /// Before anything more is sent to the server.
    #[inline(never)]
    pub(super) fn check_tether(&self, context: &mut Context<'_>) -> Result<(), Break> {
        match self.lease.state.tether.as_ref().map(|tether| tether.poll_cut(context)) {
            Some(Poll::Ready(cause)) => Err(Break::ServerFault(Failure::server_lost(cause))),
            _ => Ok(()),
        }
    }

    /// After replies have been heard, and before the client is sent any of them.
    #[inline(never)]
    pub(super) fn follow_attempt(&mut self) {
        let Some(attempt) = &mut self.conversation.attempt else { return };
        if attempt.is_held && self.conversation.downstream.output().len() > HOLD_LIMIT {
            attempt.settle();
        }
        let connection = &self.lease.state;
        if !connection.replies.is_settled() {
            attempt.note_replies();
        }
        // A transaction may yet be set to READ WRITE.
        attempt.is_read_only &= !connection.traces.flags.contains(Flags::WRITES);
        if attempt.shares_writes
            && attempt.touch == Touch::Writes
            && let Some(cluster) = self.pool.servers().cluster()
        {
            self.pool.lore().floor.raise(cluster.mark());
        }
    }

    /// Whether the request can be run elsewhere, now that the connection has ended, and why.
    pub(in crate::session) fn rerun(&self) -> Option<Rerun> {
        let attempt = self.conversation.attempt.as_ref().filter(|attempt| attempt.is_held)?;
        Some(attempt.rerun.unwrap_or(Rerun::Lost))
    }

    pub(in crate::session) fn is_leaving(&self) -> bool {
        self.leaving
    }

    pub(in crate::session) fn loss(&mut self) -> Loss {
        Loss::of(&self.conversation, &sides(self.session, &mut self.lease))
    }

    /// Closes a connection that has been lost. Gives what the client has yet to be sent.
    pub(in crate::session) fn abandon(mut self) -> Buffer {
        self.session.upstream.break_off();
        self.session.turns += 1;
        self.lease.close(CloseReason::ServerLost);
        self.session.visit.let_go();
        Buffer::from(self.conversation.downstream.output())
    }

    /// Gives back a connection after [`Break::Refused`], as if the client had never had it.
    pub(in crate::session) async fn withdraw(mut self) {
        self.conversation.downstream.drop_output();
        let is_clean = self.lease.state.replies.is_settled()
            && self.conversation.downstream.is_exhausted()
            && !self.conversation.needs_review(&self.lease.state)
            && matches!(self.cancel, Cancel::None);
        if is_clean && errands::roll_back(self.pool.servers(), &mut self.lease).await.is_ok() {
            self.lease.state.portals.clear();
            self.release();
        } else {
            self.session.turns += 1;
            self.lease.close(CloseReason::NotReusable);
            self.session.visit.let_go();
        }
    }
}
