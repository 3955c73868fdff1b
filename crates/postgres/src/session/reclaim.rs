//! Saving the connection of a client that has gone.

use std::future::poll_fn;
use std::time::{Duration, Instant};

use stillwell_config::postgres::PoolMode;
use stillwell_runtime::net::{Buffer, Deadline};
use stillwell_runtime::pool::CloseReason;

use super::conversation::{Conversation, Sides};
use super::pins::Cause;
use super::relay::{Cancel, drain};
use super::{State, errands, review};
use crate::server::{Lease, Pool};
use crate::sql::Flags;
use crate::wire::{Lane, to_server};

/// A cancel stops one statement, and is lost if it arrives between two.
const CANCEL_AGAIN: Duration = Duration::from_millis(200);

/// The server's side of a relay whose client is no longer part of it.
pub(super) struct Remains<'a> {
    pub(super) pool: &'a Pool,
    pub(super) state: &'a mut State,
    pub(super) lease: Lease<'a>,
    pub(super) conversation: Conversation<'a>,
    pub(super) cancel: Cancel<'a>,
    /// The server has been sent all that the reply queue says, and no part of anything else.
    pub(super) in_step: bool,
}

impl Remains<'_> {
    /// Undoes what the client left on its connection, and releases it. If anything is in doubt it
    /// is closed instead, which rolls back as well.
    pub(super) async fn reclaim(mut self) {
        let is_at_rest = self.bring_to_rest().await;
        let (servers, connection) = (self.pool.servers(), &self.lease.state);
        review::announce(self.pool, connection);
        if !is_at_rest {
            return self.lease.close(CloseReason::Abandoned);
        }
        if connection.pins.has(Cause::Hidden) || connection.traces.flags.contains(Flags::HIDES) {
            return self.lease.close(CloseReason::NotReusable);
        }
        let own = self.pool.edition.config.reset_query.as_deref();
        for sql in
            own.filter(|_| self.pool.mode == PoolMode::Session).into_iter().chain(["DISCARD ALL"])
        {
            let mut request = Buffer::new();
            to_server::query(&mut request, sql);
            if errands::run(servers, &mut self.lease, request, |_, _| ()).await.is_err() {
                return self.lease.close(CloseReason::ResetFailed);
            }
        }
        self.lease.state.note_discarded();
        self.lease.release();
    }

    async fn bring_to_rest(&mut self) -> bool {
        let none_lost = match &mut self.cancel {
            Cancel::None => true,
            Cancel::InFlight(request) => request.await,
            Cancel::Lost => false,
        };
        if self.in_step && none_lost {
            let mut deadline = self.pool.servers().errand_deadline();
            return deadline.bound(self.wind_down()).await == Ok(Some(()));
        }
        if self.lease.state.replies.is_waiting() {
            self.cancel_statement().await;
        }
        false
    }

    /// Cancels, drains and rolls back until the connection is idle.
    async fn wind_down(&mut self) -> Option<()> {
        let (upstream, replies) = (&mut Lane::default(), &self.lease.state.replies);
        // Our own requests are worth a wait. A statement of the client's must not get to commit.
        let is_running =
            replies.is_waiting() && !(replies.is_copying_in() || replies.is_in_doubt());
        let mut next_cancel =
            Deadline::after(if is_running { Duration::ZERO } else { CANCEL_AGAIN });
        loop {
            let (state, connection) = (&mut *self.state, &mut self.lease.state);
            self.conversation.wind_down(&mut Sides { upstream, state, connection });
            if self.conversation.is_at_rest(upstream, &self.lease.state) {
                return Some(());
            }
            if next_cancel.at().is_some_and(|at| at <= Instant::now()) {
                self.cancel_statement().await.then_some(())?;
                next_cancel = Deadline::after(CANCEL_AGAIN);
            }
            self.conversation.downstream.drop_output();
            let read = poll_fn(|context| {
                // A server that is blocked on its own output takes no input, so read whatever happens.
                drain(context, upstream, &mut self.lease.stream)?;
                self.lease.stream.poll_read(context, self.conversation.downstream.inbox())
            });
            if let Ok(read) = next_cancel.bound(read).await {
                read.ok().filter(|&count| count != 0)?;
                let (state, connection) = (&mut *self.state, &mut self.lease.state);
                self.conversation.hear_server(&mut Sides { upstream, state, connection }).ok()?;
            }
        }
    }

    async fn cancel_statement(&self) -> bool {
        let (server, key) = (self.lease.key().server(), self.lease.state.cancel_key.clone());
        self.pool.servers().cancel(server, key).await
    }
}
