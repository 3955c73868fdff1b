//! The connections that some clients of one database and user take turns at.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use stillwell_config::postgres::{PoolMode, Timeouts};
use stillwell_runtime::{Key, PoolName};

use super::stock::Stock;
use super::{Account, Driver, Edition, Lease, Servers, Terms};
use crate::catalog::Watch;
use crate::listen::Hub;
use crate::lock;
use crate::login::Gate;
use crate::session::Lore;
use crate::settings::Settings;

/// A stock under one edition and in one mode. It never changes: a client moves to the next between
/// its transactions. Aligned to keep it off the cache line of its reference count, which every new
/// client changes.
#[repr(align(128))]
pub(crate) struct Pool {
    pub(crate) account: Arc<Account>,
    pub(crate) mode: PoolMode,
    /// Copied from the edition, like the next two, so that a transaction need not visit that.
    pub(crate) probes_always: bool,
    pub(crate) prepares_repeated: bool,
    pub(crate) copies_per_connection: u32,
    /// Those of its user's table, if that has any.
    pub(crate) timeouts: Option<Box<Timeouts>>,
    /// Its clients keep their connections, and are sent away when those are to be replaced.
    pub(crate) ends_stale_sessions: bool,
    pub(crate) watch: Arc<Watch>,
    pub(crate) edition: Arc<Edition>,
    servers: Arc<Servers>,
    pub(super) stock: Arc<Stock>,
}

impl Pool {
    pub(super) fn new(
        servers: Arc<Servers>,
        edition: Arc<Edition>,
        stock: Arc<Stock>,
        mode: PoolMode,
    ) -> Self {
        let account = Arc::clone(&stock.identity.account);
        let watch = edition.site.watches.of(&account.names.database);
        *lock(&stock.watch) = Some(Arc::clone(&watch));
        Self {
            probes_always: edition.config.probe_every_transaction,
            prepares_repeated: edition.config.prepare_repeated,
            copies_per_connection: edition.config.max_prepared_per_connection,
            timeouts: edition.timeouts(&stock.identity).map(Box::new),
            ends_stale_sessions: edition.config.end_stale_sessions && mode == PoolMode::Session,
            account,
            mode,
            watch,
            edition,
            servers,
            stock,
        }
    }

    #[inline]
    pub(crate) fn servers(&self) -> &Arc<Servers> {
        &self.servers
    }

    #[inline]
    pub(crate) fn lore(&self) -> &Lore {
        &self.stock.lore
    }

    /// Logins that need the same answer from a server wait here.
    pub(crate) fn gate(&self) -> &Gate {
        &self.stock.gate
    }

    pub(crate) fn listeners(&self) -> &Hub {
        &self.stock.listeners
    }

    pub(crate) fn name(&self) -> PoolName {
        self.stock.identity.name()
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.stock.identity.terms
    }

    /// The settings that its connections were given at login.
    pub(crate) fn fixed(&self) -> &Settings {
        &self.stock.identity.fixed
    }

    /// Whether it has fixed settings, which a server may yet refuse, or a `connect_query` that has
    /// yet to run.
    pub(crate) fn is_untried(&self) -> bool {
        (!self.fixed().is_empty() || self.terms().connect_query.is_some())
            && !self.stock.identity.is_accepted.load(Ordering::Relaxed)
    }

    /// The settings that its `connect_query` makes, which its clients start with.
    pub(crate) fn presets(&self) -> Settings {
        lock(&self.stock.identity.presets).clone()
    }

    pub(crate) fn queue_timeout(&self) -> Duration {
        let own = self.servers.edition().queue_timeout(&self.stock.identity);
        own.unwrap_or_else(|| self.servers.backend.config().queue_timeout)
    }

    /// Whether an operator has asked for `lease` to be replaced, or its server is no longer ours.
    pub(crate) fn has_disowned(&self, lease: &Lease<'_>) -> bool {
        let server = lease.key().server();
        *lock(&self.stock.identity.reconnected) >= Some(lease.since())
            || !self.servers.edition().slots.contains(&server)
            || self.servers.is_withdrawn(server, &lease.stream)
    }

    #[inline]
    pub(super) fn key(&self, server: usize) -> &Key<Driver> {
        self.stock.key(&self.servers, server)
    }

    pub(super) fn has_room(&self, server: usize) -> bool {
        let busy = self.servers.backend.census_of(self.key(server)).busy;
        busy < self.edition.size(&self.stock.identity) as usize
    }

    pub(super) fn has_idle_at(&self, server: usize) -> bool {
        self.servers.backend.census_of(self.key(server)).idle != 0
    }

    pub(super) fn is_connected_to(&self, server: usize) -> bool {
        let census = self.servers.backend.census_of(self.key(server));
        census.idle + census.busy > 0
    }
}
