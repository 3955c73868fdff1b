//! The connections that some clients of one database and user take turns at.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use stillwell_config::postgres::PoolMode;
use stillwell_runtime::Key;
use stillwell_runtime::pool::{Group, GroupKind, KeyLimits};

use super::identity::Identity;
use super::{Account, Driver, Servers, Terms};
use crate::catalog::Watch;
use crate::listen::Hub;
use crate::lock;
use crate::login::Gate;
use crate::session::Lore;
use crate::settings::Settings;

/// For how many milliseconds a standby is passed over. The pool's pause between dials is no longer.
const SHUN_FOR: u64 = 1000;

/// Aligned to keep it off the cache line of its reference count, which every new client changes.
#[repr(align(128))]
pub(crate) struct Pool {
    pub(crate) account: Arc<Account>,
    pub(crate) mode: PoolMode,
    pub(crate) watch: Arc<Watch>,
    /// Logins that need the same answer from a server wait here.
    pub(crate) gate: Box<Gate>,
    pub(crate) listeners: Box<Hub>,
    pub(crate) lore: Lore,
    servers: Arc<Servers>,
    pub(super) identity: Arc<Identity>,
    pub(super) terms: Terms,
    limits: KeyLimits,
    /// For the `max_connections` of its database and its user.
    groups: Vec<Group>,
    /// For `pool_size` on each server. Pools that differ only in fixed settings share these, or
    /// clients could multiply their connections.
    sizes: Vec<Group>,
    /// For each server, once it has been tried, and then for the lobby.
    keys: Box<[OnceLock<Arc<Key<Driver>>>]>,
    /// For each standby that was of no use: until how many milliseconds after `made`. Else 0.
    shunned: Box<[AtomicU64]>,
    made: Instant,
}

impl Pool {
    pub(super) fn new(
        servers: Arc<Servers>,
        account: Arc<Account>,
        terms: &Terms,
        fixed: Settings,
    ) -> Self {
        let (backend, mut limits) = (&servers.backend, terms.limits(&servers.config));
        if !fixed.is_empty() {
            limits.warm = 0;
        }
        let size = |server| {
            let (names, address) = (&account.names, servers.address(server).to_string());
            let name = [&names.database[..], &names.user[..], &terms.name(), address.as_bytes()];
            backend.group(
                GroupKind::Pool,
                &name.join(&0),
                limits.budget.connections.unwrap_or(u32::MAX),
            )
        };
        let group =
            |(kind, table, limit): (_, &str, _)| backend.group(kind, table.as_bytes(), limit);
        let sizes = (0..servers.count()).map(size).collect();
        let identity = Identity {
            account: Arc::clone(&account),
            fixed,
            is_accepted: AtomicBool::new(false),
            reached: (0..servers.count()).map(|_| Mutex::default()).collect(),
        };
        Self {
            mode: terms.mode(&servers.config),
            watch: servers.watches.of(&account.names.database),
            gate: Box::default(),
            listeners: Box::default(),
            lore: Lore::default(),
            identity: Arc::new(identity),
            account,
            terms: terms.clone(),
            limits,
            groups: terms.shared_limits().map(group).collect(),
            sizes,
            keys: (0..=servers.count()).map(|_| OnceLock::new()).collect(),
            shunned: (0..servers.count()).map(|_| AtomicU64::new(0)).collect(),
            made: Instant::now(),
            servers,
        }
    }

    #[inline]
    pub(crate) fn servers(&self) -> &Arc<Servers> {
        &self.servers
    }

    /// Whether it has fixed settings, which a server may yet refuse.
    pub(crate) fn is_untried(&self) -> bool {
        !self.identity.fixed.is_empty() && !self.identity.is_accepted.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn key(&self, server: usize) -> &Key<Driver> {
        self.keys[server].get_or_init(|| {
            let groups = self.groups.iter().chain(self.sizes.get(server));
            self.servers.backend.key_in(server, Arc::clone(&self.identity), self.limits, groups)
        })
    }

    pub(super) fn has_room(&self, server: usize) -> bool {
        let busy = self.servers.backend.census_of(self.key(server)).busy;
        self.limits.budget.connections.is_none_or(|size| busy < size as usize)
    }

    pub(super) fn is_connected_to(&self, server: usize) -> bool {
        let census = self.servers.backend.census_of(self.key(server));
        census.idle + census.busy > 0
    }

    /// Whether a standby has lately failed to give this pool a connection.
    #[inline]
    pub(super) fn shuns(&self, server: usize) -> bool {
        let until = self.shunned[server].load(Ordering::Relaxed);
        if until != 0 && until <= self.age() {
            self.shunned[server].store(0, Ordering::Relaxed);
            return false;
        }
        until != 0
    }

    pub(super) fn shun(&self, server: usize) {
        if !self.shuns(server) {
            self.shunned[server].store(self.age() + SHUN_FOR, Ordering::Relaxed);
        }
    }

    fn age(&self) -> u64 {
        self.made.elapsed().as_millis() as u64
    }

    /// Has its warm minimum dialled on `servers`, if it has ever asked for a connection.
    pub(super) fn warm_up(&self, servers: &[usize]) {
        if self.limits.warm > 0 && self.keys_in_use().next().is_some() {
            for &server in servers {
                self.key(server);
            }
        }
    }

    pub(super) fn has_connections(&self) -> bool {
        let mut censuses = self.keys_in_use().map(|key| self.servers.backend.census_of(key));
        censuses.any(|census| census.idle + census.busy > 0)
    }

    /// Closes each of its connections once that is idle, and has the next login ask a server. No
    /// warm minimum is dialled for `rest`.
    pub(super) fn retire(&self, rest: Duration) {
        self.keys_in_use().for_each(|key| self.servers.backend.retire(key, rest));
        self.account.forget();
        self.watch.note_renewal();
    }

    /// Replaces its connections to `server`, if any of them may be at a withdrawn address.
    pub(super) fn retire_withdrawn(
        &self,
        server: usize,
        is_withdrawn: impl Fn(SocketAddr) -> bool,
    ) {
        let Some(key) = self.keys[server].get() else { return };
        // A dial notes its address before it stops counting as opening, so none slips between.
        let is_opening = self.servers.backend.census_of(key).opening > 0;
        let mut reached = lock(&self.identity.reached[server]);
        if is_opening || reached.iter().copied().any(is_withdrawn) {
            reached.clear();
            drop(reached);
            self.servers.backend.retire(key, Duration::ZERO);
        }
    }

    fn keys_in_use(&self) -> impl Iterator<Item = &Arc<Key<Driver>>> {
        self.keys.iter().filter_map(OnceLock::get)
    }
}
