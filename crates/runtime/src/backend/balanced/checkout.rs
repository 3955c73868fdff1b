//! Choosing a member and leasing a connection to it, over as many members as it takes.

use std::time::Instant;

use stillwell_net::{Deadline, recycled, sleep};
use stillwell_pool::balance::{Choice, Home, Wish};
use stillwell_pool::{Patience, Want};

use super::Balanced;
use super::recourse::Recourse;
use super::seating::Seated;
use crate::backend::{CheckoutError, Driver, Lease};

/// One request's or connection's way through a backend's members.
#[derive(Debug, Default)]
pub struct Journey {
    pub(super) wish: Wish,
    pub(super) retries: u32,
    pub(super) has_replayed: bool,
    pub(super) farewells: u8,
    /// Its last dial got no answer.
    pub(super) has_met_silence: bool,
    /// See [`Balanced::set_aside`].
    pub(super) stands_aside: bool,
    /// When it last left the queue for a member.
    seated: Option<Instant>,
    /// When it began to wait for a dial beyond `queue_timeout`.
    pub(super) overdue: Option<Instant>,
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

    pub fn stands_aside(&self) -> bool {
        self.stands_aside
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

/// As wide as a word, so that a lease beside it in a `Result` is moved in aligned pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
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
        let mut had_waited = journey.stands_aside;
        loop {
            let Seated { seat, mut has_waited, has_met_limit, turn } =
                match self.choose(&journey.wish) {
                    Some(slot) => Seated {
                        seat: self.roster.sit(slot),
                        has_waited: had_waited,
                        has_met_limit: false,
                        turn: None,
                    },
                    None => match recycled(self.seat(journey, deadline, had_waited)).await {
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
                        lease.is_scarce |= has_met_limit;
                        turn.inspect(|&turn| lease.set_turn(turn));
                        if self.roster.is_crowded() {
                            lease.watch_client();
                        }
                        return Ok(lease);
                    }
                    Err(CheckoutError::TimedOut { waiting_for, .. }) => {
                        if !self.awaits_dial(journey, waiting_for) {
                            return Err(Unserved::QueueTimeout);
                        }
                        has_waited = false;
                    }
                    Err(CheckoutError::Dial(error)) => {
                        match self.after_dial(journey, key, want, &error) {
                            Recourse::ChooseAgain => break true,
                            Recourse::Retry => break false,
                            Recourse::RetryAfter(pause) => {
                                drop(seat);
                                recycled(sleep(pause)).await;
                                break false;
                            }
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
}
