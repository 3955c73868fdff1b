//! Moves bytes both ways at once between a client and the server connection that it holds.

mod cancels;
mod clock;
mod oversight;
mod sockets;
mod watched;

use std::future::poll_fn;
use std::mem;
use std::task::{Context, Poll};

use stillwell_config::postgres::PoolMode;
use stillwell_runtime::Client;
use stillwell_runtime::net::{Buffer, Deadline, prefetch, recycled};
use stillwell_runtime::pool::CloseReason;

pub(super) use self::cancels::Cancel;
use self::clock::Ends;
pub(super) use self::clock::Phase;
pub(super) use self::sockets::drain;
use super::attempt::Attempt;
use super::connection::Turn;
use super::conversation::{Break, Conversation, Pause, Sides};
use super::pins::{Cause, Pins};
use super::reclaim::Remains;
use super::review::Review;
use super::{Session, Terms};
use crate::listener::Listener;
use crate::server::{Lease, Pool};
use crate::sql::Flags;
use crate::visit::{Figure, Visit};
use crate::wire::tag::IDLE;

pub(super) struct Relay<'a> {
    listener: &'a Listener,
    pool: &'a Pool,
    client: &'a mut Client,
    session: &'a mut Session,
    lease: Lease<'a>,
    conversation: Conversation<'a>,
    cancel: Cancel<'a>,
    /// Those that have been counted.
    pins: Pins,
    /// What the client's deadline is for, unless it is leaving.
    phase: Option<Phase>,
    /// When that phase, and the transaction, are over if they have a timeout.
    ends: Ends,
    /// For the rest of a message that nothing asked for.
    fragment_due: Option<Box<Deadline>>,
    /// The client has said goodbye, and its deadline is the end of the grace.
    leaving: bool,
}

/// Why the bytes stop moving.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Release,
    Review,
    /// The next request is one of pgpool-II's `SHOW` commands.
    Report,
}

impl<'a> Relay<'a> {
    /// The connection must have the client's settings.
    #[inline]
    pub(super) fn new(
        listener: &'a Listener,
        pool: &'a Pool,
        client: &'a mut Client,
        session: &'a mut Session,
        mut lease: Lease<'a>,
        attempt: Option<&'a mut Attempt>,
    ) -> Self {
        let (connection, state) = (&mut lease.state, &session.state);
        if connection.reports.digest() != state.profile.told.digest()
            && state.settings == state.profile.settings
        {
            connection.reports = pool.account.learn_reports(&state.settings, &connection.reports);
        }
        let is_stranger =
            connection.last_turn != Some(Turn { client: client.id, number: session.turns });
        let terms = Terms::new(listener, pool);
        let conversation =
            Conversation::open(terms, attempt, is_stranger, &mut sides(session, &mut lease));
        Self {
            conversation,
            listener,
            pool,
            client,
            session,
            lease,
            cancel: Cancel::None,
            pins: Pins::default(),
            phase: None,
            ends: Ends::default(),
            fragment_due: None,
            leaving: false,
        }
    }

    /// Returns once the connection may go to another client.
    #[inline]
    pub(super) async fn run(&mut self) -> Result<(), Break> {
        loop {
            match poll_fn(|context| self.poll(context)).await? {
                Stop::Release => return Ok(()),
                Stop::Review => recycled(self.review()).await?,
                Stop::Report => recycled(self.report()).await?,
            }
            if self.next_stop() == Some(Stop::Release) {
                return Ok(());
            }
        }
    }

    async fn review(&mut self) -> Result<(), Break> {
        let (state, out) = (&mut self.session.state, self.conversation.downstream.insert());
        let review =
            Review { pool: self.pool, client: self.client.id, state, lease: &mut self.lease, out };
        if let Err(failure) = review.run().await {
            // The client's transaction had ended, whatever has become of the errands since.
            self.lease.state.status = IDLE;
            return Err(Break::ServerFault(failure));
        }
        let resumed = self.conversation.resume(&mut sides(self.session, &mut self.lease));
        self.count_replies();
        resumed
    }

    /// Gives what the client has yet to be sent, if anything.
    #[inline]
    pub(super) fn release(mut self) -> Option<Buffer> {
        let (connection, session) = (&mut self.lease.state, self.session);
        connection.traces.clear();
        connection.replies.shrink();
        session.turns += 1;
        connection.last_turn = Some(Turn { client: self.client.id, number: session.turns });
        match self.cancel {
            Cancel::None => session.visit.rest(self.lease.release()),
            _ => {
                self.lease.close(CloseReason::NotReusable);
                session.visit.let_go();
            }
        }
        let downstream = &mut self.conversation.downstream;
        let unsent = downstream.has_output().then(|| Buffer::from(downstream.output()));
        unsent.inspect(|unsent| session.visit.add(Figure::Sent, unsent.len()))
    }

    pub(super) fn break_up(self) -> (&'a mut Client, &'a Visit, Remains<'a>) {
        let Self { pool, client, session, lease, conversation, cancel, .. } = self;
        let in_step = session.upstream.is_between_messages() && !session.upstream.has_output();
        let Session { state, visit, .. } = session;
        (client, visit, Remains { pool, state, lease, conversation, cancel, in_step })
    }

    /// A side is read only when all that came from it has been written on: that is the
    /// back-pressure. Neither direction ever waits for the other.
    #[inline]
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Stop, Break>> {
        prefetch(&*self.lease);
        self.session.cancels.prefetch();
        self.session.visit.prefetch();
        self.lease.state.replies.prefetch();
        self.poll_cancel(context);
        if self.conversation.attempt.is_some() {
            self.check_tether(context)?;
        }
        loop {
            let is_held_back = self.is_behind_cancel();
            let pause = match self.session.upstream.waiting() {
                [] => Pause::NeedsBytes,
                _ if is_held_back => Pause::NeedsReplies,
                _ if self.asks_for_report() => return Poll::Ready(Ok(Stop::Report)),
                _ => self.conversation.hear_client(&mut sides(self.session, &mut self.lease))?,
            };
            while let Some(database) = self.conversation.take_vacated() {
                self.pool.servers().vacate_database(&database);
            }
            if self.lease.state.replies.needs_fence() {
                self.hear_server()?;
            }
            if pause == Pause::Leaving {
                self.start_grace();
            }
            // The client gets its last reply and its ReadyForQuery in one piece.
            if self.conversation.needs_review(&self.lease.state) && self.is_still() {
                return Poll::Ready(Ok(Stop::Review));
            }
            self.write(context)?;
            if let Some(stop) = self.next_stop()
                && (stop, pause) != (Stop::Release, Pause::NeedsBody)
            {
                return Poll::Ready(Ok(stop));
            }
            if !(self.read_server(context)?
                || self.read_client(context, pause)?
                || self.take_cancel(context)
                || self.take_notifications(context)?
                || self.pause(context).map(|()| false)?
                || self.watch_fragment(context).map(|()| false)?
                || !is_held_back && self.watch_clock(context, pause)?)
            {
                return Poll::Pending;
            }
        }
    }

    #[inline]
    fn hear_server(&mut self) -> Result<(), Break> {
        let heard = self.conversation.hear_server(&mut sides(self.session, &mut self.lease));
        self.count_replies();
        if self.conversation.attempt.is_some() {
            self.follow_attempt();
        }
        heard
    }

    #[inline]
    fn is_still(&self) -> bool {
        self.conversation.is_at_rest(&self.session.upstream, &self.lease.state)
            && !matches!(self.cancel, Cancel::InFlight(_))
    }

    /// `None` while the client needs the connection as it is.
    #[inline]
    fn next_stop(&mut self) -> Option<Stop> {
        if !self.is_still() {
            return None;
        }
        let (connection, is_session) = (&mut self.lease.state, self.pool.mode == PoolMode::Session);
        let has_resident = self.session.state.statements.has_resident();
        // The client may have called a function that was new to the catalog by which it was read.
        if !is_session && connection.catalog.generation != self.pool.watch.generation()
            || connection.pins.has(Cause::LargeStatement) && !has_resident
        {
            connection.traces.flags |= Flags::OPAQUE;
        }
        connection.pins.set(Cause::LargeStatement, has_resident);
        if self.conversation.needs_review(connection) {
            return Some(Stop::Review);
        }
        if is_session {
            return None;
        }
        if connection.pins.is_empty() {
            return Some(Stop::Release);
        }
        let before = mem::replace(&mut self.pins, connection.pins);
        self.pins.new_since(before).for_each(|cause| self.listener.pins.count(cause));
        None
    }

    /// Tells whether there were any. They wait while the client is in a transaction.
    #[inline]
    fn take_notifications(&mut self, context: &mut Context<'_>) -> Result<bool, Break> {
        let state = &self.session.state;
        if !state.listening.is_active() {
            return Ok(false);
        }
        let taken = if self.is_still() && !self.conversation.downstream.has_output() {
            state.listening.poll(
                context,
                &state.profile.told,
                self.conversation.downstream.insert(),
            )
        } else {
            state.listening.poll_lost(context).map(Err)
        };
        Ok(taken.map_err(Break::ClientFault)?.is_ready())
    }
}

#[inline]
fn sides<'s>(session: &'s mut Session, lease: &'s mut Lease<'_>) -> Sides<'s> {
    Sides {
        upstream: &mut session.upstream,
        state: &mut session.state,
        connection: &mut lease.state,
    }
}
