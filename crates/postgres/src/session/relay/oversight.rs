//! What operators see of a client that holds a server connection, and what they tell it to do.

use std::future::poll_fn;
use std::mem;
use std::task::{Context, Poll};
use std::time::Duration;

use stillwell_runtime::net::{Buffer, poll_share};
use stillwell_runtime::{Activity, Order};

use super::Relay;
use crate::session::conversation::Break;
use crate::session::report::report;
use crate::visit::{self, Figure};
use crate::wire::tag::client;

/// How long a pipeline keeps a connection that others wait for, before its next batch must wait too.
const TURN: Duration = Duration::from_millis(100);

impl Relay<'_> {
    /// Takes what the conversation has to tell of the replies that it has passed.
    #[inline]
    pub(super) fn count_replies(&mut self) {
        let (conversation, visit) = (&mut self.conversation, &self.session.visit);
        let transactions = mem::take(&mut conversation.transactions);
        (0..transactions).for_each(|_| self.listener.transactions.count());
        visit.add(Figure::Transactions, transactions);
        visit.add(Figure::Queries, mem::take(&mut conversation.queries));
        if mem::take(&mut conversation.has_reported) {
            visit.note_reports(&self.session.state.profile.told);
        }
        for (repeat, count) in conversation.take_repeats() {
            self.listener.repeats.add(repeat, count.into());
        }
        while let Some(failure) = conversation.failures.pop() {
            self.listener.note(self.client, &failure);
        }
        if transactions > 0 && self.lease.is_wanted() {
            self.consider_yielding();
        }
    }

    /// A client that always has a further batch under way would never let its connection go.
    #[inline(never)]
    fn consider_yielding(&mut self) {
        let is_pipelining =
            self.lease.state.replies.is_waiting() || !self.session.upstream.waiting().is_empty();
        if is_pipelining && !self.leaving && self.lease.since().elapsed() >= TURN {
            self.conversation.begin_yielding();
        }
    }

    /// Only as a Query: after a Parse, the server's unnamed statement would not be the client's.
    #[inline]
    pub(super) fn asks_for_report(&self) -> bool {
        let (connection, upstream) = (&self.lease.state, &self.session.upstream);
        self.session.asks_for_report(|| connection.status)
            && upstream.waiting().first() == Some(&client::QUERY)
            && upstream.is_between_messages()
            && !upstream.is_discarding()
            && connection.replies.is_settled()
            && self.conversation.owed(connection) == (0, false)
            && self.conversation.downstream.is_between_messages()
            && !self.conversation.is_held()
    }

    pub(super) async fn report(&mut self) -> Result<(), Break> {
        poll_fn(poll_share).await;
        let out = Buffer::from(self.conversation.downstream.output());
        self.conversation.downstream.drop_output();
        let (place, status) = ((self.listener, self.pool), self.lease.state.status);
        let flow = report(place, self.client, self.session, status, out).await;
        // It was no silence, so a timeout starts anew.
        self.phase = None;
        flow.continue_value().ok_or(Break::ClientGone)
    }

    /// When no byte can move. Brings the card up to date, and breaks if an order ends the session.
    #[inline]
    pub(super) fn pause(&mut self, context: &mut Context<'_>) -> Result<(), Break> {
        let connection = &self.lease.state;
        let is_active =
            connection.replies.is_waiting() || self.conversation.downstream.has_output();
        let activity = match is_active {
            true => Activity::Active,
            false if connection.is_idle() && self.session.is_silent() => Activity::Pinned,
            false => Activity::IdleInTransaction,
        };
        self.session.visit.turn_to(activity);
        if self.client.card.has_orders() { self.obey(context, activity) } else { Ok(()) }
    }

    #[cold]
    fn obey(&mut self, context: &mut Context<'_>, activity: Activity) -> Result<(), Break> {
        let (card, may_go) = (&self.client.card, self.is_still() && !self.leaving);
        if card.has(Order::Kill) {
            return Err(Break::ClientFault(visit::killed()));
        }
        if card.has(Order::Leave)
            && activity == Activity::Pinned
            && may_go
            && let Poll::Ready(failure) =
                self.session.visit.poll_leave(context, &mut self.client.deadline)
        {
            return Err(Break::ClientFault(failure));
        }
        Ok(())
    }
}
