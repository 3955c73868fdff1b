//! A connection with what the pool knows about it, and the right to use it.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use crate::lifetime::Lifetime;
use crate::{Source, Turn};

/// Boxed once, when it is dialled, so that lists and leases move only a pointer.
pub(crate) struct Entry<C> {
    pub(crate) connection: C,
    pub(crate) id: u64,
    /// The worker that has, or last had, the connection.
    pub(crate) home: usize,
    pub(crate) owner: Option<u64>,
    /// How often its key's connections had been retired when it was dialled.
    pub(crate) generation: u64,
    pub(crate) served: u64,
    pub(crate) opened: Instant,
    /// Picks its share of the [`Lifetime`].
    pub(crate) luck: u8,
    pub(crate) idle_since: Instant,
}

impl<C> Entry<C> {
    pub(crate) fn idle_for(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.idle_since)
    }

    pub(crate) fn has_expired(&self, now: Instant, lifetime: &Lifetime) -> bool {
        lifetime.is_over(now.saturating_duration_since(self.opened), self.luck)
    }
}

/// The use of a connection for one exchange. Budgets count it until it is handed back.
#[must_use = "a lease that is not handed back stays counted for ever"]
pub struct Lease<C> {
    pub(crate) entry: Box<Entry<C>>,
    pub(crate) source: Source,
    /// If its client has waited long for it.
    pub turn: Option<Turn>,
}

impl<C> Lease<C> {
    #[inline]
    pub(crate) fn new(entry: Box<Entry<C>>, source: Source) -> Self {
        Self { entry, source, turn: None }
    }

    /// Unique among the pool's connections.
    pub fn id(&self) -> u64 {
        self.entry.id
    }

    pub fn source(&self) -> Source {
        self.source
    }

    /// Whether the connection has served an exchange before this one.
    pub fn is_reused(&self) -> bool {
        self.entry.served > 0
    }

    /// When its last exchange ended, or else when it was opened.
    pub fn idle_since(&self) -> Instant {
        self.entry.idle_since
    }

    /// Makes `worker` the connection's home, and tells whether its socket has to move there.
    pub fn bring_to(&mut self, worker: usize) -> bool {
        self.source != Source::Multiplexed
            && std::mem::replace(&mut self.entry.home, worker) != worker
    }

    /// From now on, only a checkout that names `owner` gets this connection. An owner stays on one
    /// worker, and has one connection per key. Multiplexed connections can't be made private.
    pub fn make_private(&mut self, owner: u64) {
        self.entry.owner = Some(owner);
    }
}

impl<C> Deref for Lease<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.entry.connection
    }
}

impl<C> DerefMut for Lease<C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.entry.connection
    }
}
