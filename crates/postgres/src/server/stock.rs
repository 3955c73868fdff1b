//! The connections of one database and user, and all else of their pool that outlasts a reload.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use stillwell_runtime::{Backend, Key};

use super::identity::Identity;
use super::{BySlot, Driver, Servers};
use crate::catalog::Watch;
use crate::listen::Hub;
use crate::lock;
use crate::login::Gate;
use crate::session::Lore;

/// For how many milliseconds a standby is passed over. The pool's pause between dials is no longer.
const SHUN_FOR: u64 = 1000;

/// What every transaction reads comes first, and off the cache line of the reference count.
#[repr(C, align(128))]
pub(super) struct Stock {
    pub(super) lore: Lore,
    /// For each server once it has been tried, and for the lobby.
    keys: BySlot<OnceLock<Arc<Key<Driver>>>>,
    /// For each standby that was of no use: until how many milliseconds after `made`. Else 0.
    shunned: BySlot<AtomicU64>,
    made: Instant,
    pub(super) identity: Arc<Identity>,
    pub(super) gate: Box<Gate>,
    pub(super) listeners: Box<Hub>,
    /// That of its latest pool, so that the catalog is remembered while it has no client.
    pub(super) watch: Mutex<Option<Arc<Watch>>>,
}

impl Stock {
    pub(super) fn new(identity: Identity) -> Self {
        let (lore, keys, shunned, gate, listeners, watch) = Default::default();
        let (made, identity) = (Instant::now(), Arc::new(identity));
        Self { lore, keys, shunned, made, identity, gate, listeners, watch }
    }

    #[inline]
    pub(super) fn key(&self, servers: &Servers, server: usize) -> &Key<Driver> {
        self.keys.get(server).get_or_init(|| servers.make_key(server, &self.identity))
    }

    /// Whether a standby has lately failed to give it a connection.
    #[inline]
    pub(super) fn shuns(&self, server: usize) -> bool {
        let until = self.shunned.get(server).load(Ordering::Relaxed);
        if until != 0 && until <= self.age() {
            self.shunned.get(server).store(0, Ordering::Relaxed);
            return false;
        }
        until != 0
    }

    pub(super) fn shun(&self, server: usize) {
        if !self.shuns(server) {
            self.shunned.get(server).store(self.age() + SHUN_FOR, Ordering::Relaxed);
        }
    }

    fn age(&self) -> u64 {
        self.made.elapsed().as_millis() as u64
    }

    /// Has its warm minimum dialled on the servers `in_use`, if it has ever asked for a connection.
    pub(super) fn warm_up(&self, servers: &Servers, in_use: &[usize]) {
        let warm = servers.edition().warm(&servers.name, &self.identity);
        if warm > 0 && self.keys_in_use().next().is_some() {
            for &server in in_use {
                self.key(servers, server);
            }
        }
    }

    pub(super) fn has_connections(&self, backend: &Backend<Driver>) -> bool {
        let mut censuses = self.keys_in_use().map(|key| backend.census_of(key));
        censuses.any(|census| census.idle + census.busy > 0)
    }

    /// Closes each of its connections once that is idle, and has the next login ask a server. No
    /// warm minimum is dialled for `rest`.
    pub(super) fn retire(&self, backend: &Backend<Driver>, rest: Duration) {
        self.keys_in_use().for_each(|key| backend.retire(key, rest));
        self.identity.account.forget();
        lock(&self.watch).iter().for_each(|watch| watch.note_renewal());
    }

    /// Replaces its connections to `server`, if any of them may be at a withdrawn address.
    pub(super) fn retire_withdrawn(
        &self,
        backend: &Backend<Driver>,
        server: usize,
        is_withdrawn: impl Fn(SocketAddr) -> bool,
    ) {
        let Some(key) = self.keys.get(server).get() else { return };
        // A dial notes its address before it stops counting as opening, so none slips between.
        let is_opening = backend.census_of(key).opening > 0;
        let mut reached = lock(self.identity.reached.get(server));
        if is_opening || reached.iter().copied().any(is_withdrawn) {
            reached.clear();
            drop(reached);
            backend.retire(key, Duration::ZERO);
        }
    }

    pub(super) fn keys_in_use(&self) -> impl Iterator<Item = &Arc<Key<Driver>>> {
        self.keys.iter().filter_map(OnceLock::get)
    }
}
