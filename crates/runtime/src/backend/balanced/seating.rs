//! The desk at which requests get a member when limits, loads or a wait come into it.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use stillwell_net::Deadline;
use stillwell_pool::balance::{Desk, Entered, Place, Visit};
use stillwell_pool::{Miss, Overload, Turn, Wait};

use super::{Balanced, Journey, Roster, Seat, Unserved};
use crate::backend::Driver;
use crate::backend::stats::{Stats, WaitEnd};
use crate::runtime::lock;

impl Roster {
    /// Call when a member has become more or less reachable.
    pub(in crate::backend) fn review(&self) {
        self.at_desk(Desk::review);
    }

    pub(in crate::backend) fn waiting(&self) -> usize {
        lock(&self.desk).waiting()
    }

    pub(super) fn load(&self, slot: usize) -> u32 {
        lock(&self.desk).load(slot)
    }

    pub(in crate::backend) fn at_desk<R>(
        &self,
        call: impl FnOnce(&mut Desk, &mut Visit<'_>) -> R,
    ) -> R {
        let reach = |slot| self.connections.reach(slot);
        let mut visit = Visit { reach: &reach, woken: Default::default() };
        let result = call(&mut lock(&self.desk), &mut visit);
        visit.woken.into_iter().for_each(std::task::Waker::wake);
        result
    }
}

pub(super) struct Seated<'a> {
    pub(super) seat: Seat<'a>,
    pub(super) has_waited: bool,
    pub(super) has_met_limit: bool,
    pub(super) turn: Option<Turn>,
}

impl<D: Driver> Balanced<D> {
    /// Whether one of its queues has left the order of arrival because its clients give up.
    #[cold]
    pub fn is_overloaded(&self) -> bool {
        let is_at_desk = lock(&self.roster.desk).is_overloaded();
        is_at_desk || self.backend.pool.is_overloaded(Instant::now())
    }

    /// For a client that may have left, and whose checkout has been dropped. Tells whether there is
    /// room for its next to wait behind all others, until the deadline that it has.
    pub fn set_aside(&self, journey: &mut Journey) -> bool {
        journey.stands_aside = lock(&self.roster.desk).has_room_aside();
        self.backend.stats.overload.add(Overload::SetAside, journey.stands_aside.into());
        journey.stands_aside
    }

    /// If it has to wait, it moves `deadline` to the end of `queue_timeout`, unless it `has_waited`.
    pub(super) async fn seat(
        &self,
        journey: &Journey,
        deadline: &mut Deadline,
        mut has_waited: bool,
    ) -> Result<Seated<'_>, Unserved> {
        let (roster, stats) = (&*self.roster, &self.backend.stats);
        let entered = poll_fn(|context| {
            Poll::Ready(roster.at_desk(|desk, visit| {
                let entered = desk.enter(visit, &journey.wish, context.waker());
                if let Entered::Waiting(place, _) = &entered {
                    desk.stamp(place, Instant::now());
                    if journey.stands_aside {
                        desk.set_aside(place);
                    }
                }
                entered
            }))
        });
        let mut has_met_limit = false;
        let (slot, turn) = match entered.await {
            Entered::Seated(slot) => (slot, None),
            Entered::Refused => return Err(Unserved::NoServer),
            Entered::Waiting(place, wait) => {
                let mut waiting =
                    Waiting { roster, stats, place: Some(place), since: Instant::now() };
                let is_metered_out =
                    matches!(wait, Wait::ServerLeaseLimit | Wait::BackendLeaseLimit);
                stats.misses.count(if is_metered_out { Miss::LeaseLimit } else { Miss::NoneIdle });
                stats.waits.count(wait);
                has_met_limit = wait.is_at_limit();
                if !std::mem::replace(&mut has_waited, true) {
                    deadline.set_after(Instant::now(), self.backend.config().queue_timeout);
                }
                poll_fn(|context| waiting.poll(context, deadline)).await?
            }
        };
        Ok(Seated { seat: roster.sit_as_told(slot), has_waited, has_met_limit, turn })
    }
}

/// Dropping it leaves the queue.
struct Waiting<'a> {
    roster: &'a Roster,
    stats: &'a Stats,
    place: Option<Place>,
    since: Instant,
}

impl Waiting<'_> {
    fn poll(
        &mut self,
        context: &mut Context<'_>,
        deadline: &mut Deadline,
    ) -> Poll<Result<(usize, Option<Turn>), Unserved>> {
        let Some(place) = self.place.take() else { return Poll::Pending };
        let (turn, entered) = {
            let mut desk = lock(&self.roster.desk);
            (desk.turn(&place), desk.poll(place, context.waker()))
        };
        self.stats.note_turn(turn);
        let (end, result) = match entered {
            Entered::Seated(slot) => (WaitEnd::Served, Ok((slot, turn))),
            Entered::Refused => (WaitEnd::NoServer, Err(Unserved::NoServer)),
            Entered::Waiting(place, _) => {
                self.place = Some(place);
                ready!(deadline.poll(context));
                (WaitEnd::TimedOut, Err(Unserved::QueueTimeout))
            }
        };
        self.end(end);
        Poll::Ready(result)
    }

    fn end(&mut self, end: WaitEnd) {
        self.stats.note_wait(end, self.since.elapsed());
        if let Some(place) = self.place.take() {
            self.roster.at_desk(|desk, visit| desk.leave(visit, place));
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.place.is_some() {
            self.end(WaitEnd::Left);
        }
    }
}
