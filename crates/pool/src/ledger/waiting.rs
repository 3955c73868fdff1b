//! A waiter's life: joining the queue, getting an answer, and leaving.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::Ledger;
use crate::queue::{State, Waiter};
use crate::{Action, Call, Cargo, Checkout, Lease, Miss, Polled, Ticket, Turn, Wait, Want};

impl<T: Cargo> Ledger<T> {
    pub(crate) fn enqueue(
        &mut self,
        call: &mut Call<T>,
        key: usize,
        want: Want,
        waker: &Waker,
    ) -> Checkout<T> {
        let index = self.waiters.insert(Waiter::new(key, call.worker, want, call.now));
        if let Some(error) = &self.keys[key].suspension {
            self.waiters[index].state = State::Failed(error.clone());
            call.actions.push(Action::Wake(waker.clone()));
            return Checkout::Queued(Ticket(index), Miss::NoneIdle, Wait::BackOff);
        }
        self.keys[key].queue.push(&mut self.waiters, index);
        self.keys[key].key.summons.raise();
        self.settle(call, key);
        match self.take_answer(index, waker) {
            Some(Ok(lease)) => Checkout::Ready(lease),
            // Only a failed dial fails a waiter, and none has ended during this call.
            Some(Err(_)) | None => {
                let miss = self.keys[key].key.miss(want.accept);
                Checkout::Queued(Ticket(index), miss, self.obstacle(call.now, key))
            }
        }
    }

    pub(crate) fn poll(&mut self, call: &mut Call<T>, ticket: Ticket, waker: &Waker) -> Polled<T> {
        match self.take_answer(ticket.0, waker) {
            Some(Ok(lease)) => return Polled::Ready(lease),
            Some(Err(error)) => return Polled::DialFailed(error),
            None => {}
        }
        let Waiter { key, since, .. } = self.waiters[ticket.0];
        let timeout =
            self.keys[key].key.queue_timeout().unwrap_or(self.settings.terms.queue_timeout);
        if call.now.saturating_duration_since(since) < timeout {
            return Polled::Waiting(ticket);
        }
        let timed_out =
            Polled::TimedOut(self.obstacle(call.now, key), self.last_error(key).cloned());
        self.dequeue(call, ticket.0);
        timed_out
    }

    pub(crate) fn leave(
        &mut self,
        call: &mut Call<T>,
        ticket: Ticket,
    ) -> Option<Lease<T::Connection>> {
        let key = self.waiters[ticket.0].key;
        let answer = self.take_answer(ticket.0, Waker::noop());
        if answer.is_none() {
            self.dequeue(call, ticket.0);
        }
        let mut lease = answer?.ok()?;
        lease.turn.take().inspect(|&turn| self.note_unwasted(key, turn));
        Some(lease)
    }

    pub(crate) fn note_unwasted(&mut self, key: usize, turn: Turn) {
        self.keys[key].triage.note_unwasted(turn);
    }

    pub(crate) fn note_wasted(&mut self, now: Instant, key: usize, turn: Turn, served: Duration) {
        self.keys[key].triage.note_wasted(now, turn, served);
        self.triaged.insert(key);
    }

    pub(crate) fn is_overloaded(&mut self, now: Instant) -> bool {
        while let Some(&key) = self.triaged.first() {
            if self.keys.get(key).is_some_and(|account| account.triage.is_on(now)) {
                return true;
            }
            self.triaged.pop_first();
        }
        false
    }

    /// Takes the waiter out of the queue, to collect `answer` when it next runs.
    pub(super) fn answer(&mut self, call: &mut Call<T>, index: usize, answer: State<T>) {
        let key = self.waiters[index].key;
        self.keys[key].queue.remove(&mut self.waiters, index);
        if let State::Queued(Some(waker)) =
            std::mem::replace(&mut self.waiters[index].state, answer)
        {
            call.actions.push(Action::Wake(waker));
        }
    }

    /// Ends the wait if it has been answered, or else notes whom to wake when it is.
    fn take_answer(
        &mut self,
        index: usize,
        waker: &Waker,
    ) -> Option<Result<Lease<T::Connection>, T::Error>> {
        if let State::Queued(known) = &mut self.waiters[index].state {
            known.get_or_insert_with(|| waker.clone()).clone_from(waker);
            return None;
        }
        match self.waiters.remove(index).state {
            State::Granted(lease) => Some(Ok(lease)),
            State::Failed(error) => Some(Err(error)),
            State::Queued(_) => None,
        }
    }

    fn dequeue(&mut self, call: &mut Call<T>, index: usize) {
        let key = self.waiters[index].key;
        self.keys[key].queue.remove(&mut self.waiters, index);
        self.waiters.remove(index);
        self.keys[key].triage.note_departure(call.now);
        self.settle(call, key);
    }
}
