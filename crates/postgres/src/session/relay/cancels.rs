//! Passing a client's cancel request on to the server that runs its statement.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Relay, Stop};
use crate::cancel;
use crate::wire::tag::IDLE;

/// A cancel request that has been passed to the server.
pub(in crate::session) enum Cancel<'a> {
    None,
    InFlight(Pin<Box<dyn Future<Output = bool> + 'a>>),
    /// It may yet strike, so the connection can't go to anyone else.
    Lost,
}

impl Relay<'_> {
    /// Tells whether there was a request.
    #[inline]
    pub(super) fn take_cancel(&mut self, context: &mut Context<'_>) -> bool {
        if matches!(self.cancel, Cancel::InFlight(_)) {
            return false;
        }
        let Some(request) = self.session.cancels.take_request() else { return false };
        if self.lease.state.replies.is_waiting() {
            self.note_given_up();
            self.start_cancel(context, Some(request));
        } else {
            request.answer(cancel::Outcome::Idle);
        }
        true
    }

    /// Whether the client has sent more, which a cancel could strike. That waits for the cancel,
    /// which has a deadline of its own, or else for another connection if the client may have one.
    #[inline]
    pub(super) fn is_behind_cancel(&mut self) -> bool {
        match self.cancel {
            Cancel::None => false,
            _ if self.session.upstream.waiting().is_empty() => false,
            Cancel::InFlight(_) => true,
            Cancel::Lost => self.next_stop() == Some(Stop::Release),
        }
    }

    /// The client has left or cancelled. If it had work under way, the queues hear of it.
    #[cold]
    pub(in crate::session) fn note_given_up(&mut self) {
        if self.lease.state.replies.is_waiting() || self.lease.state.status != IDLE {
            self.lease.note_given_up();
            self.client.card.note_given_up();
        }
    }

    #[cold]
    pub(super) fn start_cancel(
        &mut self,
        context: &mut Context<'_>,
        request: Option<cancel::Request>,
    ) {
        // Another server would know nothing of the request.
        self.conversation.attempt.iter_mut().for_each(|attempt| attempt.settle());
        let (servers, none_lost) = (self.pool.servers(), matches!(self.cancel, Cancel::None));
        let (server, key) = (self.lease.key().server(), self.lease.state.cancel_key.clone());
        self.cancel = Cancel::InFlight(Box::pin(async move {
            let closed = servers.cancel(server, key).await;
            let outcome = if closed { cancel::Outcome::Forwarded } else { cancel::Outcome::Failed };
            request.into_iter().for_each(|request| request.answer(outcome));
            closed && none_lost
        }));
        self.poll_cancel(context);
    }

    #[inline]
    pub(super) fn poll_cancel(&mut self, context: &mut Context<'_>) {
        if let Cancel::InFlight(request) = &mut self.cancel
            && let Poll::Ready(closed) = request.as_mut().poll(context)
        {
            self.cancel = if closed { Cancel::None } else { Cancel::Lost };
        }
    }
}
