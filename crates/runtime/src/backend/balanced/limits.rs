//! A backend's limits as seats at its desk, and how it shares them with another process.

use std::fmt::Display;
use std::mem;

use stillwell_config::Server;
use stillwell_pool::balance::{Capacity, Desk};
use stillwell_pool::{Standing, Wait};

use super::book::{self, Book, MemberRow};
use super::{Roster, Terms, Usage};
use crate::runtime::lock;
use crate::succession::Allot;

#[derive(Default)]
pub(super) struct Limits {
    backend: Option<Capacity>,
    requests_per_server: Option<u32>,
    connections_per_server: Option<u32>,
    /// Only an allowance of each limit on requests is this process's. The pool shares the others.
    pub(super) is_shared: bool,
    /// Of the backend's own limit.
    allowance: u32,
}

impl Limits {
    pub(super) fn reconfigure(&mut self, Terms { pooling, usage, .. }: Terms<'_>) {
        // Requests that share connections are left to wait for those in the pool, where the
        // servers take turns and a freed connection is reused rather than replaced.
        let (size, limit, per_server) = match usage {
            Usage::Request { limit, limit_per_server } => {
                (limit, Wait::BackendLeaseLimit, limit_per_server)
            }
            Usage::Connection => (pooling.max_connections, Wait::BackendConnectionLimit, None),
        };
        self.backend = size.map(|size| Capacity::new(limit, size));
        self.requests_per_server = per_server;
        self.connections_per_server = pooling.max_connections_per_server;
    }

    pub(super) fn max_connections(&self, server: &Server) -> Option<u32> {
        server.max_connections.or(self.connections_per_server)
    }

    fn max_requests(&self, server: &Server) -> Option<u32> {
        server.max_requests.or(self.requests_per_server)
    }

    pub(super) fn of_backend(&self) -> Option<Capacity> {
        self.backend.map(|capacity| match capacity.limit {
            Wait::BackendLeaseLimit => self.own_part(capacity, self.allowance),
            _ => capacity,
        })
    }

    /// A member has as many seats as its limits let it serve requests at once.
    pub(super) fn of_member(&self, row: &MemberRow) -> Option<Capacity> {
        let server = row.server.map(|_| row.member.server())?;
        let requests = (self.max_requests(&server))
            .map(|size| self.own_part(Capacity::new(Wait::ServerLeaseLimit, size), row.allowance));
        let connections = self.max_connections(&server).map(|size| Capacity {
            seats: size.saturating_mul(row.streams.max(1)),
            ..Capacity::new(Wait::ServerConnectionLimit, size)
        });
        requests.into_iter().chain(connections).min_by_key(|it| it.seats)
    }

    fn own_part(&self, capacity: Capacity, allowance: u32) -> Capacity {
        let most = if self.is_shared { allowance } else { u32::MAX };
        Capacity { seats: capacity.seats.min(most), ..capacity }
    }
}

impl Roster {
    /// The desk stays locked, so nobody is seated between the telling of a load and the answer.
    pub(super) fn share_limits(&self, allot: Option<&mut Allot<'_>>) {
        let book = &mut *lock(&self.book);
        self.at_desk(|desk, visit| {
            let is_shared = allot.is_some();
            let has_moved = allot.is_some_and(|allot| self.divide(book, desk, allot));
            if mem::replace(&mut book.limits.is_shared, is_shared) != is_shared || has_moved {
                desk.set_limits(visit, &book.seats());
            }
        });
    }

    /// Tells whether an allowance has changed. Where there is no limit the load is told all the
    /// same, since the other process may have one.
    fn divide(&self, book: &mut Book, desk: &Desk, allot: &mut Allot<'_>) -> bool {
        let (was_shared, mut has_moved, mut total) = (book.limits.is_shared, false, 0);
        let mut ask = |name: &dyn Display, limit: Option<u32>, used: u32, demand, own: &mut u32| {
            let most = limit.unwrap_or(u32::MAX);
            let allowed = if was_shared && limit.is_some() { most.min(*own) } else { most };
            let needed = used.saturating_add(demand).min(most).max(used);
            let answer = allot(name, Standing { limit, allowed, used, needed });
            let allowance = limit.map_or(0, |limit| answer.min(limit));
            has_moved |= mem::replace(own, allowance) != allowance;
        };
        for (slot, row) in book.members.iter_mut().enumerate() {
            let (server, used) = (row.member.server(), self.meter.sum(slot).max(desk.load(slot)));
            let demand = if row.is_in_service { desk.demand(Some(slot)) } else { 0 };
            let name = format_args!("requests server {}", row.member);
            ask(&name, book.limits.max_requests(&server), used, demand, &mut row.allowance);
            total += used;
        }
        let limit = book.limits.backend.filter(|it| it.limit == Wait::BackendLeaseLimit);
        let own = &mut book.limits.allowance;
        ask(&"requests", limit.map(|it| it.size), total, desk.demand(None), own);
        has_moved
    }
}

/// Whether the choice for one request depends on the others that are in flight.
pub(super) fn needs_metering(terms: Terms<'_>) -> bool {
    let mut limits = Limits::default();
    limits.reconfigure(terms);
    book::method(terms.balancing).looks_at_load()
        || limits.backend.is_some()
        || limits.requests_per_server.or(limits.connections_per_server).is_some()
        || terms.pooling.servers.iter().any(|it| it.max_connections.or(it.max_requests).is_some())
}
