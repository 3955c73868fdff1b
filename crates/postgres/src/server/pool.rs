//! The connections that some clients of one database and user take turns at.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use stillwell_config::postgres::PoolMode;
use stillwell_runtime::{Key, PoolName};

use super::stock::Stock;
use super::{Account, Driver, Edition, Servers, Terms};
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
    /// Copied from the edition, like the next, so that a transaction need not visit that.
    pub(crate) probes_always: bool,
    pub(crate) copies_per_connection: u32,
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
            copies_per_connection: edition.config.max_prepared_per_connection,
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

    /// Whether it has fixed settings, which a server may yet refuse.
    pub(crate) fn is_untried(&self) -> bool {
        !self.fixed().is_empty() && !self.stock.identity.is_accepted.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn key(&self, server: usize) -> &Key<Driver> {
        self.stock.key(&self.servers, server)
    }

    pub(super) fn has_room(&self, server: usize) -> bool {
        let busy = self.servers.backend.census_of(self.key(server)).busy;
        busy < self.edition.size(&self.stock.identity) as usize
    }

    pub(super) fn is_connected_to(&self, server: usize) -> bool {
        let census = self.servers.backend.census_of(self.key(server));
        census.idle + census.busy > 0
    }
}
