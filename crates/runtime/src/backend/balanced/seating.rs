//! The desk at which requests get a member when limits, loads or a wait come into it.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use stillwell_config::Server;
use stillwell_net::Deadline;
use stillwell_pool::balance::{Capacity, Desk, Entered, Picker, Place, Plan, Visit, Wish};
use stillwell_pool::{Miss, Wait};

use super::book::{self, MemberRow};
use super::{Balanced, Roster, Terms, Unserved, Usage};
use crate::backend::Driver;
use crate::backend::stats::{Stats, WaitEnd};
use crate::runtime::lock;

pub(super) struct Seating {
    desk: Box<CachePadded<Mutex<Desk>>>,
    /// Every request takes a seat. If not, only those that have to wait for a plan come here.
    pub(super) is_metered: bool,
    max_requests_per_server: Option<u32>,
    max_connections_per_server: Option<u32>,
}

impl Seating {
    pub(super) fn new(Terms { pooling, balancing, usage, .. }: Terms<'_>, plan: Arc<Plan>) -> Self {
        // Requests that share connections are left to wait for those in the pool, where the
        // servers take turns and a freed connection is reused rather than replaced.
        let (seats, limit, max_requests_per_server) = match usage {
            Usage::Request { limit, limit_per_server } => {
                (limit, Wait::BackendLeaseLimit, limit_per_server)
            }
            Usage::Connection => (pooling.max_connections, Wait::BackendConnectionLimit, None),
        };
        let is_metered = book::method(balancing).looks_at_load()
            || seats.or(max_requests_per_server).or(pooling.max_connections_per_server).is_some()
            || pooling.servers.iter().any(|it| it.max_connections.or(it.max_requests).is_some());
        let picker = Picker::new(plan, 0, 1, fastrand::u64(..));
        let desk = Desk::new(picker, is_metered, seats.map(|seats| Capacity { seats, limit }));
        Self {
            desk: Box::new(CachePadded::new(Mutex::new(desk))),
            is_metered,
            max_requests_per_server,
            max_connections_per_server: pooling.max_connections_per_server,
        }
    }

    pub(super) fn max_connections(&self, server: &Server) -> Option<u32> {
        server.max_connections.or(self.max_connections_per_server)
    }
}

impl Roster {
    /// A member has as many seats as its limits let it serve requests at once.
    pub(super) fn count_seats(&self, row: &MemberRow) {
        let server = row.member.server();
        let requests = (server.max_requests.or(self.seating.max_requests_per_server))
            .map(|seats| Capacity { seats, limit: Wait::ServerLeaseLimit });
        let connections = self.seating.max_connections(server).map(|connections| Capacity {
            seats: connections.saturating_mul(row.streams.max(1)),
            limit: Wait::ServerConnectionLimit,
        });
        let capacity = requests.into_iter().chain(connections).min_by_key(|it| it.seats);
        self.at_desk(|desk, visit| desk.set_capacity(visit, row.member.slot, capacity));
    }

    /// Call when a member has become more or less reachable.
    pub(in crate::backend) fn review(&self) {
        self.at_desk(Desk::review);
    }

    pub(in crate::backend) fn waiting(&self) -> usize {
        lock(&self.seating.desk).waiting()
    }

    pub(super) fn load(&self, slot: usize) -> u32 {
        lock(&self.seating.desk).load(slot)
    }

    pub(super) fn at_desk<R>(&self, call: impl FnOnce(&mut Desk, &mut Visit<'_>) -> R) -> R {
        let reach = |slot| self.connections.reach(slot);
        let mut visit = Visit { reach: &reach, woken: Default::default() };
        let result = call(&mut lock(&self.seating.desk), &mut visit);
        visit.woken.into_iter().for_each(std::task::Waker::wake);
        result
    }
}

/// A request's share of its member's limits and of the backend's.
pub(in crate::backend) struct Seat<'a> {
    roster: &'a Roster,
    slot: usize,
}

impl Drop for Seat<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        self.roster.at_desk(|desk, visit| desk.vacate(visit, self.slot));
    }
}

pub(super) struct Seated<'a> {
    pub(super) slot: usize,
    pub(super) seat: Option<Seat<'a>>,
    pub(super) has_waited: bool,
}

impl<D: Driver> Balanced<D> {
    /// If it has to wait, it moves `deadline` to the end of `queue_timeout`, unless it `has_waited`.
    pub(super) async fn seat(
        &self,
        wish: &Wish,
        deadline: &mut Deadline,
        mut has_waited: bool,
    ) -> Result<Seated<'_>, Unserved> {
        let (roster, stats) = (&*self.roster, &self.backend.stats);
        let entered = poll_fn(|context| {
            Poll::Ready(roster.at_desk(|desk, visit| desk.enter(visit, wish, context.waker())))
        });
        let slot = match entered.await {
            Entered::Seated(slot) => slot,
            Entered::Refused => return Err(Unserved::NoServer),
            Entered::Waiting(place, wait) => {
                let mut waiting =
                    Waiting { roster, stats, place: Some(place), since: Instant::now() };
                let is_metered_out =
                    matches!(wait, Wait::ServerLeaseLimit | Wait::BackendLeaseLimit);
                stats.misses.count(if is_metered_out { Miss::LeaseLimit } else { Miss::NoneIdle });
                stats.waits.count(wait);
                if !std::mem::replace(&mut has_waited, true) {
                    deadline.set_after(Instant::now(), self.backend.config().queue_timeout);
                }
                poll_fn(|context| waiting.poll(context, deadline)).await?
            }
        };
        Ok(Seated { slot, seat: roster.is_metered.then(|| Seat { roster, slot }), has_waited })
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
    ) -> Poll<Result<usize, Unserved>> {
        let Some(place) = self.place.take() else { return Poll::Pending };
        let entered = lock(&self.roster.seating.desk).poll(place, context.waker());
        let (end, result) = match entered {
            Entered::Seated(slot) => (WaitEnd::Served, Ok(slot)),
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
