//! What backends with the same servers share, so that a migration through one reaches the others.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use stillwell_config::Address;
use stillwell_config::postgres::{self as config, Section};

use super::Servers;
use crate::catalog::Watches;
use crate::lock;
use crate::login::Verifier;
use crate::session::Store;

/// A server waits five seconds for a database to be left, and then keeps newcomers out itself.
const VACANCY: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(crate) struct Sites {
    by_servers: HashMap<Vec<Address>, Arc<Site>>,
    /// Where those are in memory.
    taken: HashSet<usize>,
}

#[derive(Default)]
pub(crate) struct Site {
    pub(crate) watches: Arc<Watches>,
    backends: Mutex<Vec<Weak<Servers>>>,
    /// A transaction with DDL has been prepared. Nothing tells which `COMMIT PREPARED` ends it.
    has_prepared_ddl: AtomicBool,
}

impl Sites {
    /// Begins with the sites of the `running` backends whose servers stay as they are.
    pub(crate) fn kept(running: &BTreeMap<String, Arc<Servers>>, section: &Section) -> Self {
        let kept = running.iter().filter_map(|(name, servers)| {
            let (edition, addresses) = (servers.edition(), addresses(section.backend.get(name)?));
            (self::addresses(&edition.config) == addresses)
                .then(|| (addresses, Arc::clone(&edition.site)))
        });
        let mut sites = Self::default();
        for (addresses, site) in kept {
            sites.taken.insert(Arc::as_ptr(&site).addr());
            sites.by_servers.entry(addresses).or_insert(site);
        }
        sites
    }

    /// A backend with other servers than `before` takes its site along, unless another has that.
    pub(crate) fn of(&mut self, backend: &config::Backend, before: Option<&Servers>) -> Arc<Site> {
        let site = self.by_servers.entry(addresses(backend)).or_insert_with(|| {
            let own = before.map(|servers| Arc::clone(&servers.edition().site));
            own.filter(|own| !self.taken.contains(&Arc::as_ptr(own).addr())).unwrap_or_default()
        });
        self.taken.insert(Arc::as_ptr(site).addr());
        Arc::clone(site)
    }
}

fn addresses(backend: &config::Backend) -> Vec<Address> {
    backend.pooling.servers.iter().map(|server| server.address.clone()).collect()
}

impl Site {
    pub(super) fn join(&self, servers: &Arc<Servers>) {
        self.leave(servers);
        lock(&self.backends).push(Arc::downgrade(servers));
    }

    pub(super) fn leave(&self, servers: &Arc<Servers>) {
        lock(&self.backends)
            .retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(servers));
    }

    /// Has the statements that its backends have prepared so far parsed anew. The caller's `own` are
    /// among them even while a reload moves its backend to another site.
    #[cold]
    pub(crate) fn note_schema_change(&self, own: &Store) {
        let backends = self.backends();
        let stores = backends.iter().map(|servers| &*servers.statements);
        stores
            .filter(|&store| !ptr::eq(store, own))
            .chain([own])
            .for_each(Store::note_schema_change);
    }

    pub(crate) fn note_prepared_ddl(&self) {
        self.has_prepared_ddl.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_prepared_ddl(&self) -> bool {
        self.has_prepared_ddl.load(Ordering::Relaxed)
    }

    fn backends(&self) -> Vec<Arc<Servers>> {
        lock(&self.backends).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Servers {
    /// Starts to close the connections to a database, by its name on the servers. A statement that
    /// needs them gone may be sent at once, since the server waits for them.
    pub(crate) fn vacate_database(&self, name: &[u8]) {
        for servers in self.neighbours() {
            servers.retire(Some(name), VACANCY);
            Verifier::vacate(servers, name);
        }
    }

    /// Replaces every connection, because a session gets its role's and database's defaults only
    /// as it starts.
    pub(crate) fn renew(&self) {
        self.neighbours().iter().for_each(|servers| servers.retire(None, Duration::ZERO));
    }

    pub(crate) fn renew_database(&self, name: &[u8]) {
        self.neighbours().iter().for_each(|servers| servers.retire(Some(name), Duration::ZERO));
    }

    /// The backends of its site, itself among them.
    fn neighbours(&self) -> Vec<Arc<Self>> {
        self.edition().site.backends()
    }

    pub(super) fn retire(&self, database: Option<&[u8]>, rest: Duration) {
        self.pools.stocks(database).iter().for_each(|stock| stock.retire(&self.backend, rest));
        self.pools.accounts(database).iter().for_each(|account| account.forget());
    }
}
