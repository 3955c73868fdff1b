//! The pool's promises, stated over the world's own books.

use std::time::{Duration, Instant};

use stillwell_pool::{Accept, Budget, DialReason, Source};

use crate::world::{Request, Socket, World};

/// How much younger than the oldest a waiter on the releasing worker may be, and still go first.
pub(crate) const LOCAL_PREFERENCE: Duration = Duration::from_millis(5);

/// A budget, and the keys that count against it.
struct Scope {
    budget: Budget,
    keys: Vec<usize>,
}

impl Socket {
    pub(crate) fn suits(&self, request: &Request, now: Instant) -> bool {
        if self.key != request.key || self.owner.is_some() {
            return self.key == request.key && self.owner == request.want.owner;
        }
        let is_fresh = self.served == 0 && now - self.idle_since <= Accept::FRESH_FOR;
        match request.want.accept {
            _ if self.capacity > 1 => true,
            Accept::Fresh => is_fresh,
            Accept::Safe => is_fresh || self.served >= 2,
            Accept::Recent(limit) => now - self.idle_since <= limit,
            Accept::Any => true,
        }
    }
}

impl World {
    pub(crate) fn check(&self, held_before: &[usize], dials_before: usize) {
        let scopes = self.scopes();
        self.nothing_is_dialled_beyond_a_budget(&scopes, dials_before);
        self.nothing_is_idle_beyond_a_budget(&scopes);
        self.nothing_is_given_to_a_paused_key(held_before, dials_before);
        self.nothing_is_dialled_beside_a_usable_connection(dials_before);
        self.nothing_retired_is_idle();
        self.nothing_happens_for_a_suspended_key(dials_before);
        self.no_waiter_is_lost(&scopes);
        self.nobody_jumps_the_queue(held_before);
    }

    /// Only a dial adds a socket, so a budget is never exceeded unless it is lowered.
    fn nothing_is_dialled_beyond_a_budget(&self, scopes: &[Scope], dials_before: usize) {
        let dialled = || self.dials[dials_before..].iter().map(|dial| *dial.key.identity());
        for scope in scopes.iter().filter(|scope| scope.count(dialled()) > 0) {
            assert!(
                scope.budget.connections.is_none_or(|limit| self.sockets_in(scope) <= limit),
                "too many sockets"
            );
        }
        for server in 0..self.settings.servers.len() {
            assert!(self.dials_to(server) <= self.settings.terms.max_dials, "too many dials");
        }
    }

    fn nothing_is_idle_beyond_a_budget(&self, scopes: &[Scope]) {
        for scope in scopes {
            let own = || self.sockets.values().filter(|socket| scope.keys.contains(&socket.key));
            let is_over =
                scope.budget.connections.is_some_and(|limit| own().count() as u32 > limit);
            assert!(!is_over || own().all(|socket| socket.lent > 0), "idle beyond a budget");
        }
    }

    fn nothing_is_given_to_a_paused_key(&self, held_before: &[usize], dials_before: usize) {
        let dialled = self.dials[dials_before..].iter().map(|dial| *dial.key.identity());
        let granted = self.leases.iter().filter(|(number, _)| !held_before.contains(number));
        let mut served = dialled.chain(granted.map(|(_, (request, _))| request.key));
        assert!(!served.any(|key| self.paused.contains(&key)), "a paused key is served");
    }

    fn nothing_is_dialled_beside_a_usable_connection(&self, dials_before: usize) {
        let demanded =
            || self.dials[dials_before..].iter().filter(|dial| dial.reason == DialReason::Demand);
        for key in demanded().map(|dial| *dial.key.identity()) {
            let needy = self
                .waiters()
                .filter(|waiter| waiter.key == key && !self.has_usable(waiter))
                .count();
            let dials = demanded().filter(|dial| *dial.key.identity() == key).count();
            assert!(dials <= needy, "{dials} dials for {needy} waiters that have nothing to use");
        }
    }

    fn nothing_retired_is_idle(&self) {
        let is_left_idle = |socket: &Socket| socket.is_retired && socket.lent == 0;
        assert!(!self.sockets.values().any(is_left_idle), "a retired connection is idle");
    }

    fn nothing_happens_for_a_suspended_key(&self, dials_before: usize) {
        let dialled = self.dials[dials_before..].iter().map(|dial| *dial.key.identity());
        let mut busy = dialled.chain(self.waiters().map(|waiter| waiter.key));
        assert!(!busy.any(|key| self.suspended.contains(&key)), "a suspended key is in use");
    }

    /// The pool knows of every waiter, and each waits for something that is bound to change.
    fn no_waiter_is_lost(&self, scopes: &[Scope]) {
        let census = self.pool.census();
        assert_eq!(census.waiting, self.waiters().count());
        assert_eq!(
            (census.opening, census.busy + census.idle),
            (self.dials.len(), self.sockets.len())
        );
        for waiter in self.waiters().filter(|waiter| !self.paused.contains(&waiter.key)) {
            let own = || scopes.iter().filter(|scope| scope.keys.contains(&waiter.key));
            assert!(!self.has_usable(waiter), "{waiter:?} waits beside a usable connection");
            let server = self.keys[waiter.key].0.server();
            let is_under_way = self.dials.iter().any(|dial| *dial.key.identity() == waiter.key)
                || self.dials_to(server)
                    >= if self.has_failed_dials { 1 } else { self.settings.terms.max_dials }
                || !self.closing.is_empty()
                || self.reminders.iter().any(|(key, _)| key.server() == server);
            let is_all_in_use = |scope: &Scope| {
                scope.budget.connections.is_some_and(|limit| limit <= self.sockets_in(scope))
                    && self
                        .sockets
                        .values()
                        .all(|socket| socket.lent > 0 || !scope.keys.contains(&socket.key))
            };
            assert!(is_under_way || own().any(is_all_in_use), "{waiter:?} waits for nothing");
        }
    }

    fn nobody_jumps_the_queue(&self, held_before: &[usize]) {
        let granted =
            self.leases.values().filter(|(request, _)| !held_before.contains(&request.number));
        for (served, _) in granted.filter(|(_, lease)| lease.source() != Source::Private) {
            let is_ahead =
                |waiter: &&Request| waiter.key == served.key && waiter.number < served.number;
            for passed in self
                .waiters()
                .filter(is_ahead)
                .filter(|waiter| waiter.want.accept == served.want.accept)
            {
                let is_excused = passed.worker != served.worker
                    && served.since - passed.since < LOCAL_PREFERENCE;
                assert!(is_excused, "{served:?} was served before {passed:?}");
            }
        }
    }

    /// Whether a connection that anyone may use suits `waiter` and has room.
    fn has_usable(&self, waiter: &Request) -> bool {
        let is_open_to_all =
            |socket: &&Socket| socket.owner.is_none() && !socket.is_doubtful && !socket.is_retired;
        let has_room = |socket: &&Socket| socket.lent < socket.capacity;
        self.sockets
            .values()
            .filter(is_open_to_all)
            .filter(has_room)
            .any(|socket| socket.suits(waiter, self.now))
    }

    fn scopes(&self) -> Vec<Scope> {
        let all = 0..self.keys.len();
        let keys =
            all.clone().map(|key| Scope { budget: self.keys[key].1.budget, keys: vec![key] });
        let servers = self.settings.servers.iter().enumerate().map(|(server, &budget)| Scope {
            budget,
            keys: all.clone().filter(|&key| self.keys[key].0.server() == server).collect(),
        });
        let groups = self.groups.iter().map(|(_, limit, keys)| Scope {
            budget: Budget { connections: Some(*limit) },
            keys: keys.clone(),
        });
        let connections = self.settings.terms.backend.connections;
        let connections = connections.map(|limit| limit.min(self.allowance.unwrap_or(limit)));
        keys.chain(groups)
            .chain(servers)
            .chain([Scope { budget: Budget { connections }, keys: all.clone().collect() }])
            .collect()
    }

    fn sockets_in(&self, scope: &Scope) -> u32 {
        let open = self.sockets.values().map(|socket| socket.key);
        scope.count(open.chain(self.closing.iter().map(|(key, _)| *key))) + self.dials_in(scope)
    }

    fn dials_in(&self, scope: &Scope) -> u32 {
        scope.count(self.dials.iter().map(|dial| *dial.key.identity()))
    }

    fn dials_to(&self, server: usize) -> u32 {
        self.dials.iter().filter(|dial| dial.key.server() == server).count() as u32
    }
}

impl Scope {
    fn count(&self, keys: impl Iterator<Item = usize>) -> u32 {
        keys.filter(|key| self.keys.contains(key)).count() as u32
    }
}
