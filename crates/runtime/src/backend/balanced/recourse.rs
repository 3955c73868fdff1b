//! What a request does once an attempt has failed.

use std::time::{Duration, Instant};

use stillwell_pool::{Accept, Patience, Wait, Want};

use super::{Balanced, Journey, Retry};
use crate::backend::{DialError, Driver, Key};
use crate::runtime::lock;

/// How often a request may be left out of a connection that is closing in good order. A server that
/// takes few requests on each can do that to one request many times, and it runs none of them.
const FAREWELLS_TOLERATED: u8 = 32;

/// The longest that the pool holds a dial back after one has failed.
const BACK_OFF: Duration = Duration::from_secs(1);

impl<D: Driver> Balanced<D> {
    /// With a `retry_pause`, each attempt has the whole of `connect_timeout`.
    #[cold]
    pub(super) fn awaits_dial(&self, journey: &mut Journey, waiting_for: Wait) -> bool {
        matches!(waiting_for, Wait::Connecting | Wait::DialLimit | Wait::BackOff)
            && self.retries.pause().is_some()
            && journey.overdue.get_or_insert_with(Instant::now).elapsed()
                < self.connect_timeout() + BACK_OFF
    }

    #[cold]
    pub(super) fn after_dial(
        &self,
        journey: &mut Journey,
        key: &Key<D>,
        want: Want,
        error: &DialError<D::Refusal>,
    ) -> Recourse {
        let (slot, is_silent) = (key.server(), matches!(error, DialError::TimedOut));
        if matches!(error, DialError::OutOfService) {
            return Recourse::ChooseAgain;
        }
        (journey.has_met_silence, journey.overdue) = (is_silent, None);
        let spend = || self.retries.spend();
        let pay = || match error {
            // No pause holds such dials back.
            DialError::Dropped => spend(),
            _ => lock(&self.roster.member(slot).outage).failed_dial(Instant::now(), spend),
        };
        if self.move_on(journey, slot, Retry::Unreachable, pay) {
            return Recourse::Retry;
        }
        if matches!(error, DialError::Connect(error) if stillwell_net::is_out_of_ports(error)) {
            return Recourse::Wait;
        }
        // A member that answers no dial but is at work on other connections is worth waiting for.
        let is_swamped = is_silent && self.backend.census_of(key).busy > 0;
        let could_reuse = want.accept != Accept::Fresh && want.patience == Patience::None;
        if is_swamped && could_reuse {
            return Recourse::Wait;
        }
        match self.retries.pause().filter(|_| self.start_over(journey, pay)) {
            Some(_) if is_silent => Recourse::Retry,
            Some(pause) => Recourse::RetryAfter(pause),
            None => Recourse::None,
        }
    }

    /// If no member is left to dial, tells whether those that were tried get another attempt.
    fn start_over(&self, journey: &mut Journey, pay: impl FnOnce() -> bool) -> bool {
        let is_granted = self.retries.covers(Retry::Unreachable)
            && !self.has_untried(journey)
            && self.retries.grant(&mut journey.retries, pay);
        if is_granted {
            journey.wish.tried.clear();
            self.retries.count(Retry::Unreachable);
        }
        is_granted
    }

    fn has_untried(&self, journey: &Journey) -> bool {
        let reach = |slot| self.key(slot, 0).reach();
        self.roster.pickers.with(|picker| picker.can_serve(&journey.wish, reach))
    }

    /// The member in `slot` has failed a request that may be sent again. Tells whether another is
    /// to be tried, which the next checkout then does.
    pub fn retry(&self, journey: &mut Journey, slot: usize, reason: Retry) -> bool {
        self.repeat(journey, slot, reason, || self.retries.spend())
    }

    /// Like [`Self::retry`], when the connection has ended under a request that was `sent` then.
    pub fn rescue(&self, journey: &mut Journey, slot: usize, reason: Retry, sent: Instant) -> bool {
        let (member, spend) = (self.roster.member(slot), || self.retries.spend());
        let pay = || lock(&member.outage).lost_request(sent, Instant::now(), spend);
        self.repeat(journey, slot, reason, pay)
    }

    /// Like [`Self::retry`], when the fault was that of one connection, so the same member will do.
    /// That is normal life, and once for each request it is free of every limit.
    pub fn replay(&self, journey: &mut Journey, slot: usize, reason: Retry) -> bool {
        let is_free = !std::mem::replace(&mut journey.has_replayed, true);
        let is_granted =
            is_free || self.retries.grant(&mut journey.retries, || self.retries.spend());
        if is_granted {
            journey.wish.disliked = Some(slot as u32);
            self.retries.note_repeat();
            self.retries.count(reason);
        }
        is_granted
    }

    /// Like [`Self::retry`], when the member has answered, but not well. It is asked again if no
    /// other is left.
    pub fn ask_again(&self, journey: &mut Journey, slot: usize, reason: Retry) -> bool {
        journey.wish.tried.push(slot as u32);
        if !self.has_untried(journey) {
            journey.wish.tried.clear();
            journey.wish.disliked = Some(slot as u32);
        }
        let is_granted = self.retries.grant(&mut journey.retries, || self.retries.spend());
        if is_granted {
            self.retries.note_repeat();
            self.retries.count(reason);
        }
        is_granted
    }

    /// Like [`Self::replay`], when the server has said that it takes no more on one connection and
    /// never began this request.
    pub fn resubmit(&self, journey: &mut Journey, slot: usize) -> bool {
        if journey.farewells == FAREWELLS_TOLERATED {
            return self.retry(journey, slot, Retry::Refused);
        }
        journey.farewells += 1;
        self.retries.note_repeat();
        self.retries.count(Retry::Refused);
        true
    }

    fn repeat(
        &self,
        journey: &mut Journey,
        slot: usize,
        reason: Retry,
        pay: impl FnOnce() -> bool,
    ) -> bool {
        let is_granted = self.move_on(journey, slot, reason, pay);
        if is_granted {
            self.retries.note_repeat();
        }
        is_granted
    }

    fn move_on(
        &self,
        journey: &mut Journey,
        slot: usize,
        reason: Retry,
        pay: impl FnOnce() -> bool,
    ) -> bool {
        journey.wish.tried.push(slot as u32);
        let is_granted = self.retries.covers(reason)
            && self.has_untried(journey)
            && self.retries.grant(&mut journey.retries, pay);
        if is_granted {
            self.retries.count(reason);
        }
        is_granted
    }
}

pub(super) enum Recourse {
    /// The member left service before anything was tried.
    ChooseAgain,
    Retry,
    RetryAfter(Duration),
    Wait,
    None,
}
