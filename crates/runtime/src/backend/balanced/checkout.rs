//! Choosing a member and leasing a connection to it, over as many members as it takes.

use std::time::Instant;

use stillwell_net::{Deadline, recycled};
use stillwell_pool::balance::{Choice, Home, Wish};
use stillwell_pool::{Accept, Patience, Want};

use super::seating::Seated;
use super::{Balanced, Retry};
use crate::backend::{CheckoutError, DialError, Driver, Key, Lease};
use crate::runtime::lock;

/// How often a request may be left out of a connection that is closing in good order. A server that
/// takes few requests on each can do that to one request many times, and it runs none of them.
const FAREWELLS_TOLERATED: u8 = 32;

/// One request's or connection's way through a backend's members.
#[derive(Debug, Default)]
pub struct Journey {
    wish: Wish,
    retries: u32,
    has_replayed: bool,
    farewells: u8,
    /// Its last dial got no answer.
    has_met_silence: bool,
    /// When it last left the queue for a member.
    seated: Option<Instant>,
}

impl Journey {
    /// `home` is the member that the client belongs to, and `hash` is for `balance = "hash"`.
    #[inline]
    pub fn new(home: Option<Home>, hash: Option<u64>) -> Self {
        Self { wish: Wish { home, hash, ..Wish::default() }, ..Self::default() }
    }

    /// It goes to the member in `slot` if that can take it.
    pub fn prefer(&mut self, slot: usize) {
        self.wish.home = Some(Home::Slot(slot as u32));
    }

    /// The attempts after its first, whether or not they were free.
    pub fn repeats(&self) -> u32 {
        self.retries + u32::from(self.has_replayed) + u32::from(self.farewells)
    }

    /// The slots of the members that have failed it, in order.
    pub fn tried(&self) -> &[u32] {
        &self.wish.tried
    }

    pub fn has_met_silence(&self) -> bool {
        self.has_met_silence
    }

    /// `None` unless it has had to wait for a member.
    pub fn seated(&self) -> Option<Instant> {
        self.seated
    }

    /// Whether its free [replay](Balanced::replay) is used up.
    #[inline]
    pub fn has_replayed(&self) -> bool {
        self.has_replayed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unserved {
    /// No member is in service.
    NoServer,
    /// None that was tried could be dialled.
    Unreachable,
    QueueTimeout,
}

impl<D: Driver> Balanced<D> {
    /// Leases a connection of `lane` that `want` accepts. Its key's server is the member's slot.
    ///
    /// If it has to wait, it moves `deadline` to the end of `queue_timeout`. Dropping the future
    /// leaves the queue. Only a worker may call this.
    #[inline]
    pub async fn checkout(
        &self,
        journey: &mut Journey,
        lane: usize,
        want: impl Fn(&D::Identity) -> Want,
        deadline: &mut Deadline,
    ) -> Result<Lease<'_, D>, Unserved> {
        let mut had_waited = false;
        loop {
            let Seated { seat, has_waited } = match self.choose(&journey.wish) {
                Some(slot) => Seated { seat: self.roster.sit(slot), has_waited: had_waited },
                None => match recycled(self.seat(&journey.wish, deadline, had_waited)).await {
                    Err(Unserved::NoServer) if !journey.wish.tried.is_empty() => {
                        Err(Unserved::Unreachable)
                    }
                    Ok(seated) if seated.has_waited => {
                        journey.seated = Some(Instant::now());
                        Ok(seated)
                    }
                    seated => seated,
                }?,
            };
            let key = self.key(seat.slot(), lane);
            let mut want = Want { patience: Patience::None, ..want(key.identity()) };
            had_waited = loop {
                match self.backend.checkout(key, want, deadline).after_waiting(has_waited).await {
                    Ok(mut lease) => {
                        lease.seat = Some(seat);
                        return Ok(lease);
                    }
                    Err(CheckoutError::TimedOut { .. }) => return Err(Unserved::QueueTimeout),
                    Err(CheckoutError::Dial(error)) => {
                        match self.after_dial(journey, key, want, &error) {
                            Recourse::ChooseAgain => break true,
                            Recourse::Retry => break false,
                            Recourse::Wait => want.patience = Patience::WhileConnected,
                            Recourse::None => return Err(Unserved::Unreachable),
                        }
                    }
                }
            };
        }
    }

    /// `None` if the desk has to decide.
    #[inline]
    fn choose(&self, wish: &Wish) -> Option<usize> {
        if self.roster.meter.is_on() {
            return None;
        }
        let reach = |slot| self.key(slot, 0).reach();
        match self.roster.pickers.with(|picker| picker.choose(wish, &reach)) {
            Choice::Take(slot) => Some(slot),
            _ => None,
        }
    }

    #[cold]
    fn after_dial(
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
        journey.has_met_silence = is_silent;
        let spend = || self.retries.spend();
        let pay = || match error {
            // No pause holds such dials back.
            DialError::Dropped => spend(),
            _ => lock(&self.roster.member(slot).outage).failed_dial(Instant::now(), spend),
        };
        if self.move_on(journey, slot, Retry::Unreachable, pay) {
            return Recourse::Retry;
        }
        // A member that answers no dial but is at work on other connections is worth waiting for.
        let is_swamped = is_silent && self.backend.census_of(key).busy > 0;
        let could_reuse = want.accept != Accept::Fresh && want.patience == Patience::None;
        if is_swamped && could_reuse { Recourse::Wait } else { Recourse::None }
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
        let reach = |slot| self.key(slot, 0).reach();
        if !self.roster.pickers.with(|picker| picker.can_serve(&journey.wish, reach)) {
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
        let reach = |slot| self.key(slot, 0).reach();
        let is_granted = self.retries.covers(reason)
            && self.roster.pickers.with(|picker| picker.can_serve(&journey.wish, reach))
            && self.retries.grant(&mut journey.retries, pay);
        if is_granted {
            self.retries.count(reason);
        }
        is_granted
    }
}

enum Recourse {
    /// The member left service before anything was tried.
    ChooseAgain,
    Retry,
    Wait,
    None,
}
