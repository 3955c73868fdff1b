//! The seats under a listener's `max_clients`.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use stillwell_config::Config;
use stillwell_pool::balance::{
    Candidate, Capacity, Desk, Entered, Method, Picker, Place, Plan, Visit, Wish,
};
use stillwell_pool::{Reach, Turn, Wait};

use crate::runtime::lock;

/// The listener is the one member of its desk.
const SLOT: usize = 0;

/// Given out by a desk, and so in order of arrival unless clients give up.
pub(super) struct Seats {
    desk: Mutex<Desk>,
    count: AtomicU32,
}

/// Those under `max_http_tcp_clients`. A client that came while there was no limit has none.
pub(crate) struct CommonSeats {
    pub(super) seats: Seats,
    is_limited: AtomicBool,
}

impl CommonSeats {
    pub(crate) fn new() -> Self {
        Self { seats: Seats::new(0), is_limited: false.into() }
    }

    /// Only one thread may call it.
    pub(crate) fn limit(&self, count: Option<u32>) {
        self.seats.resize(count.unwrap_or(Config::MAX_COUNT));
        self.is_limited.store(count.is_some(), Relaxed);
    }

    pub(super) fn in_force(&self) -> Option<&Seats> {
        self.is_limited.load(Relaxed).then_some(&self.seats)
    }
}

impl Seats {
    pub(super) fn new(count: u32) -> Self {
        let (slot, tokens) = (SLOT, [0; 2]);
        let member = Candidate { slot, weight: 1, tier: 0, is_pending: false, identity: 0, tokens };
        let plan = Arc::new(Plan::new(Method::First, &[member], &[]));
        let desk = Desk::new(Picker::new(plan, 0, 1, 0)).with_clock(Instant::now);
        let seats = Self { desk: desk.into(), count: count.into() };
        seats.resize(count);
        seats
    }

    /// Nobody waits beside a free seat, so this passes nobody.
    pub(super) fn try_take(&self) -> bool {
        let mut desk = lock(&self.desk);
        let is_free = desk.load(SLOT) < self.count();
        desk.adjust_load(SLOT, is_free.into());
        is_free
    }

    /// It joins the queue when it is first polled.
    pub(super) fn claim(&self) -> Claim<'_> {
        Claim { seats: self, place: None, stands_aside: false }
    }

    pub(super) fn give_back(&self) {
        self.at_desk(|desk, visit| desk.vacate(visit, SLOT));
    }

    /// Seats beyond a lowered count go as they are given back.
    pub(super) fn resize(&self, count: u32) {
        self.at_desk(|desk, visit| {
            self.count.store(count, Relaxed);
            desk.set_capacity(visit, SLOT, Some(Capacity::new(Wait::ServerLeaseLimit, count)));
        });
    }

    pub(super) fn count(&self) -> u32 {
        self.count.load(Relaxed)
    }

    pub(super) fn taken(&self) -> u64 {
        lock(&self.desk).load(SLOT).into()
    }

    pub(super) fn at_desk<R>(&self, call: impl FnOnce(&mut Desk, &mut Visit<'_>) -> R) -> R {
        let mut visit = Visit { reach: &|_| Reach::Good, woken: Default::default() };
        let result = call(&mut lock(&self.desk), &mut visit);
        visit.woken.into_iter().for_each(Waker::wake);
        result
    }
}

/// A wait for a seat. Dropping it leaves the queue.
pub(super) struct Claim<'a> {
    seats: &'a Seats,
    place: Option<Place>,
    pub(super) stands_aside: bool,
}

impl Claim<'_> {
    /// Once it is ready, the seat is the caller's to give back.
    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Turn>> {
        self.seats.at_desk(|desk, visit| {
            let (turn, entered) = match self.place.take() {
                Some(place) => (desk.turn(&place), desk.poll(place, context.waker())),
                None => {
                    let entered = desk.enter(visit, &Wish::default(), context.waker());
                    if let Entered::Waiting(place, _) = &entered {
                        desk.stamp(place, Instant::now());
                        if self.stands_aside {
                            desk.set_aside(place);
                        }
                    }
                    (None, entered)
                }
            };
            let Entered::Waiting(place, _) = entered else { return Poll::Ready(turn) };
            self.place = Some(place);
            Poll::Pending
        })
    }

    pub(super) fn is_overloaded(&self) -> bool {
        lock(&self.seats.desk).is_overloaded()
    }

    /// Gives up its place for one behind all others, and tells whether there is room for that.
    pub(super) fn stand_aside(&mut self) -> bool {
        self.leave();
        self.stands_aside = lock(&self.seats.desk).has_room_aside();
        self.stands_aside
    }

    fn leave(&mut self) {
        if let Some(place) = self.place.take() {
            self.seats.at_desk(|desk, visit| desk.leave(visit, place));
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seats_beyond_a_lowered_count_go_as_they_are_given_back() {
        let seats = Seats::new(4);
        (0..3).for_each(|_| assert!(seats.try_take()));
        seats.resize(2);
        seats.give_back();
        assert_eq!((seats.taken(), seats.try_take()), (2, false));
        seats.resize(3);
        assert_eq!([seats.try_take(), seats.try_take()], [true, false]);
    }
}
