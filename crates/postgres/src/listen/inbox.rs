//! The notifications that wait for one client.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::loss::Loss;
use crate::lock;

/// The body of a NotificationResponse. All of its listeners share one copy.
pub(super) type Body = Arc<[u8]>;

/// What keeping a notification costs beyond its body, so that tiny ones are bounded too.
const OVERHEAD: usize = 64;
/// An emptied queue keeps room for this many.
const SPARE: usize = 8;

pub(super) struct Inbox {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Body>,
    cost: usize,
    limit: usize,
    /// Once it is set nothing more is taken in, so what a client gets never has a gap.
    loss: Option<Loss>,
    on_arrival: Option<Waker>,
    on_loss: Option<Waker>,
}

impl Inbox {
    pub(super) fn new(limit: usize) -> Self {
        Self { state: Mutex::new(State { limit, ..State::default() }) }
    }

    pub(super) fn set_limit(&self, limit: usize) {
        lock(&self.state).limit = limit;
    }

    pub(super) fn push(&self, body: &Body) {
        let mut state = lock(&self.state);
        if state.loss.is_some() {
            return;
        }
        state.cost += cost(body);
        if state.cost > state.limit {
            (state.queue, state.cost) = (VecDeque::new(), 0);
            return state.lose(Loss::backlog());
        }
        state.queue.push_back(Arc::clone(body));
        state.on_arrival.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn lose(&self, loss: &Loss) {
        lock(&self.state).lose(loss.clone());
    }

    pub(super) fn loss(&self) -> Option<Loss> {
        lock(&self.state).loss.clone()
    }

    /// Gives the oldest to `take` until they come to `budget` bytes.
    pub(super) fn drain(
        &self,
        mut budget: usize,
        mut take: impl FnMut(&[u8]) -> Result<(), Loss>,
    ) -> Result<(), Loss> {
        let mut state = lock(&self.state);
        while budget > 0
            && let Some(body) = state.queue.pop_front()
        {
            state.cost -= cost(&body);
            budget = budget.saturating_sub(body.len());
            take(&body)?;
        }
        if state.queue.is_empty() {
            state.queue.shrink_to(SPARE);
        }
        Ok(())
    }

    pub(super) fn retain(&self, mut keep: impl FnMut(&[u8]) -> bool) {
        let mut state = lock(&self.state);
        state.queue.retain(|body| keep(body));
        state.cost = state.queue.iter().map(cost).sum();
    }

    /// Ready while something waits, and after that with the loss, if there has been one.
    pub(super) fn poll_ready(&self, context: &mut Context<'_>) -> Poll<Result<(), Loss>> {
        let mut state = lock(&self.state);
        if !state.queue.is_empty() {
            return Poll::Ready(Ok(()));
        }
        state.on_arrival = Some(context.waker().clone());
        state.loss.clone().map_or(Poll::Pending, |loss| Poll::Ready(Err(loss)))
    }

    pub(super) fn poll_lost(&self, context: &mut Context<'_>) -> Poll<Loss> {
        let mut state = lock(&self.state);
        state.on_loss = Some(context.waker().clone());
        state.loss.clone().map_or(Poll::Pending, Poll::Ready)
    }
}

impl State {
    fn lose(&mut self, loss: Loss) {
        self.loss.get_or_insert(loss);
        self.on_arrival.take().into_iter().chain(self.on_loss.take()).for_each(Waker::wake);
    }
}

fn cost(body: &Body) -> usize {
    body.len() + OVERHEAD
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::listen::loss::Cause;

    fn ready(inbox: &Inbox) -> Poll<Result<(), Cause>> {
        inbox.poll_ready(&mut Context::from_waker(Waker::noop())).map_err(|loss| loss.cause)
    }

    #[test]
    fn what_is_taken_makes_room_and_one_too_many_is_a_loss_for_good() {
        let (inbox, body) = (Inbox::new(200), Body::from([0; 100 - OVERHEAD]));
        inbox.push(&body);
        inbox.push(&body);
        inbox.drain(1, |_| Ok(())).unwrap();
        inbox.push(&body);
        assert_eq!((ready(&inbox), Arc::strong_count(&body)), (Poll::Ready(Ok(())), 3));
        inbox.push(&body);
        inbox.push(&body);
        assert_eq!(ready(&inbox), Poll::Ready(Err(Cause::Backlog)));
        assert_eq!(Arc::strong_count(&body), 1);
    }

    #[test]
    fn what_came_before_the_connection_was_lost_is_still_given_out() {
        let inbox = Inbox::new(200);
        assert_eq!(ready(&inbox), Poll::Pending);
        inbox.push(&Body::from([0]));
        inbox.lose(&Loss::connection("it was closed"));
        assert_eq!(ready(&inbox), Poll::Ready(Ok(())));
        inbox.drain(usize::MAX, |_| Ok(())).unwrap();
        assert_eq!(ready(&inbox), Poll::Ready(Err(Cause::ConnectionLost)));
    }
}
