//! One backend's pool: what it is made of, and how it stands.

mod lending;
mod steering;

use std::sync::Arc;
use std::time::Instant;

use crossbeam_utils::CachePadded;
pub use lending::{Checkout, Polled, Ticket};

use crate::ledger::{Ledger, Signals};
use crate::lifetime::Lifetime;
use crate::sync::{Mutex, MutexGuard, Summons, lock};
use crate::{Budget, Cargo, Census, Group, GroupKind, Key, KeyLimits, KeyReport, Settings};

pub struct Pool<T: Cargo> {
    signals: Arc<Signals>,
    ledger: CachePadded<Mutex<Ledger<T>>>,
}

impl<T: Cargo> Pool<T> {
    pub fn new(settings: Settings) -> Self {
        let lifetime = Lifetime::new(settings.terms.max_lifetime);
        let signals = Arc::new(Signals { starved: Summons::new(), lifetime });
        Self {
            ledger: CachePadded::new(Mutex::new(Ledger::new(settings, Arc::clone(&signals)))),
            signals,
        }
    }

    /// Makes a new key, whatever keys exist: the caller keeps one per identity.
    pub fn add_key(&self, server: usize, identity: T::Identity, limits: KeyLimits) -> Arc<Key<T>> {
        self.add_key_in(server, identity, limits, [])
    }

    /// Like [`Self::add_key`], for a key whose connections count in `groups` too, which are this pool's.
    pub fn add_key_in<'g>(
        &self,
        server: usize,
        identity: T::Identity,
        limits: KeyLimits,
        groups: impl IntoIterator<Item = &'g Group>,
    ) -> Arc<Key<T>> {
        self.ledger().add_key(server, identity, limits, groups)
    }

    /// The group of that kind and name, which is made with a limit of `connections` if there is none.
    pub fn group(&self, kind: GroupKind, name: &[u8], connections: u32) -> Group {
        self.ledger().group(kind, name, connections)
    }

    /// The connections that count against its limit, with those that are opening or closing.
    pub fn used_in(&self, group: &Group) -> u32 {
        self.ledger().used_in(group)
    }

    /// Returns its number, which follows those of [`Settings::servers`].
    pub fn add_server(&self, budget: Budget) -> usize {
        self.ledger().add_server(budget)
    }

    /// How many there are, lobbies included.
    pub fn servers(&self) -> usize {
        self.ledger().servers()
    }

    /// Adds a server that is never dialled, at whose keys waiters stand while no real one will do.
    pub fn add_lobby(&self) -> usize {
        self.ledger().add_lobby()
    }

    /// Like [`Self::add_key`] and [`Self::suspend`] in one step. Until a connection shows otherwise,
    /// one dial is taken to serve `capacity` waiters.
    pub fn add_suspended_key(
        &self,
        server: usize,
        identity: T::Identity,
        limits: KeyLimits,
        capacity: u32,
        error: T::Error,
    ) -> Arc<Key<T>> {
        let mut ledger = self.ledger();
        let key = ledger.add_key(server, identity, limits, []);
        ledger.begin_suspended(key.id, capacity, error);
        key
    }

    /// The sum over all keys.
    pub fn census(&self) -> Census {
        self.ledger().census()
    }

    pub fn reports(&self, now: Instant) -> Vec<KeyReport<T>> {
        self.ledger().reports(now)
    }

    /// Why `server` could not be reached, unless it has been since. It outlasts the server's keys.
    pub fn outage(&self, server: usize) -> Option<T::Error> {
        self.ledger().outage(server).cloned()
    }

    pub fn census_of(&self, key: &Key<T>) -> Census {
        self.ledger().census_of(key.id)
    }

    /// The leases of `key` that are out.
    pub fn lent(&self, key: &Key<T>) -> usize {
        self.ledger().lent(key.id)
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger<T>> {
        lock(&self.ledger)
    }
}
