//! The figures that operators see.

use std::sync::Arc;
use std::time::Instant;

use super::Ledger;
use crate::gate::{Limit, Scope};
use crate::{Cargo, Group, Key, Wait};

/// Connections by state, and the waiters for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub opening: usize,
    pub busy: usize,
    pub idle: usize,
    pub waiting: usize,
}

/// One key at one moment.
pub struct KeyReport<T: Cargo> {
    pub key: Arc<Key<T>>,
    pub census: Census,
    pub closing: usize,
    /// Its own budget.
    pub limit: Option<u32>,
    /// When the longest of its waiters came.
    pub waiting_since: Option<Instant>,
    /// What its waiters wait for, and the size of that limit if it is one.
    pub obstacle: Option<(Wait, Option<u32>)>,
    /// Why the last dial failed, unless one has worked since.
    pub last_error: Option<T::Error>,
    pub is_paused: bool,
}

impl<T: Cargo> Ledger<T> {
    pub(crate) fn reports(&self, now: Instant) -> Vec<KeyReport<T>> {
        self.keys.iter().map(|(key, _)| self.report(now, key)).collect()
    }

    fn report(&self, now: Instant, key: usize) -> KeyReport<T> {
        let account = &self.keys[key];
        let size = |limit| Some(self.gate(key, limit).limit).filter(|&size| size != u32::MAX);
        let oldest = account.queue.heads(&self.waiters).next();
        KeyReport {
            key: Arc::clone(&account.key),
            census: self.census_of(key),
            closing: (account.sockets.used - account.sockets.kept).saturating_sub(account.promised)
                as usize,
            limit: size(Limit::Sockets(Scope::Key)),
            waiting_since: oldest.map(|(_, waiter)| self.waiters[waiter].since),
            obstacle: oldest.map(|_| (self.obstacle(now, key), account.line.and_then(size))),
            last_error: self.last_error(key).cloned(),
            is_paused: account.is_paused,
        }
    }

    pub(super) fn last_error(&self, key: usize) -> Option<&T::Error> {
        self.keys[key].last_error.as_ref().or(self.outage(self.server_of(key)))
    }

    pub(crate) fn outage(&self, server: usize) -> Option<&T::Error> {
        self.servers[server].last_error.as_ref()
    }

    pub(crate) fn census(&self) -> Census {
        self.keys.iter().map(|(key, _)| self.census_of(key)).fold(Census::default(), |sum, key| {
            Census {
                opening: sum.opening + key.opening,
                busy: sum.busy + key.busy,
                idle: sum.idle + key.idle,
                waiting: sum.waiting + key.waiting,
            }
        })
    }

    pub(crate) fn census_of(&self, key: usize) -> Census {
        let account = &self.keys[key];
        let open = account.open as usize;
        // A connection that moves between shards during the count can be seen twice.
        let idle = open.min(
            account.key.idle()
                + account.multiplexed.iter().filter(|shared| shared.is_idle()).count(),
        );
        Census {
            opening: account.dials as usize,
            busy: open - idle,
            idle,
            waiting: account.queue.len(),
        }
    }

    pub(crate) fn used_in(&self, group: &Group) -> u32 {
        self.groups[*group.id].sockets.used
    }

    pub(crate) fn lent(&self, key: usize) -> usize {
        let shared = self.keys[key].multiplexed.iter();
        let beyond_the_first = shared.map(|shared| shared.lent().saturating_sub(1) as usize);
        self.census_of(key).busy + beyond_the_first.sum::<usize>()
    }
}
