//! A backend's pools, one for each database and user, made on demand and forgotten when unused.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use stillwell_runtime::{Backend, Labels, Metric, Runtime};

use super::{Account, Driver, Pool, Servers, Terms};
use crate::lock;
use crate::login::Names;
use crate::settings::Settings;

const POOLS: Metric =
    Metric::new("stillwell_postgres_pools", "Pairs of database and user that are remembered");

/// How long a pool with no clients or connections outlives its last login, if `idle_timeout` is off.
const KEEP: Duration = Duration::from_mins(10);

pub(crate) struct Pools {
    pub(super) servers: Weak<Servers>,
    /// By their names on the servers. Handles are made only under this lock, so a pool that has no
    /// other here is not in use, and no two pools ever are alike.
    by_names: Mutex<HashMap<Names, Family>>,
}

/// The pools of one database and user, which differ in their terms or fixed settings. They share an
/// account, but for those of a forced user, whose password is for its own database's clients alone.
struct Family {
    pools: Vec<Arc<Pool>>,
    last_login: Instant,
}

impl Family {
    fn unforced(&self) -> Option<&Arc<Pool>> {
        self.pools.iter().find(|pool| !pool.terms.forces_user())
    }

    /// Drops the pools that are of no further use, and tells whether any is left.
    fn prune(&mut self, expired: bool) -> bool {
        self.pools.retain(|pool| {
            let saves_logins =
                !expired && pool.account.is_known() && pool.identity.fixed.is_empty();
            Arc::strong_count(pool) > 1 || saves_logins || pool.has_connections()
        });
        !self.pools.is_empty()
    }
}

impl Pools {
    pub(super) fn start(
        runtime: &Runtime,
        labels: &Labels,
        backend: &Arc<Backend<Driver>>,
        servers: Weak<Servers>,
    ) -> Arc<Self> {
        let pools = Arc::new(Self { servers, by_names: Mutex::default() });
        let labels = labels.clone();
        runtime.metrics().observe(&pools, move |pools, snapshot| {
            snapshot.gauge(POOLS, labels.clone(), lock(&pools.by_names).len() as u64);
        });
        let keep = backend.config().idle_timeout.unwrap_or(KEEP);
        runtime.control().spawn(sweep(Arc::downgrade(&pools), keep));
        pools
    }

    /// Any pool that has the account of a client with these names.
    pub(crate) fn find(&self, names: &Names) -> Option<Arc<Pool>> {
        lock(&self.by_names).get(names)?.unforced().cloned()
    }

    /// For a client that has been authenticated.
    pub(crate) fn enter(&self, names: &Names, terms: &Terms, fixed: Settings) -> Arc<Pool> {
        let (last_login, mut by_names) = (Instant::now(), lock(&self.by_names));
        let family = match by_names.get_mut(names) {
            Some(family) => family,
            None => {
                by_names.entry(names.clone()).or_insert(Family { pools: Vec::new(), last_login })
            }
        };
        family.last_login = last_login;
        let mut twins = family.pools.iter().filter(|pool| pool.terms == *terms);
        if let Some(pool) = twins.clone().find(|pool| pool.identity.fixed == fixed) {
            return Arc::clone(pool);
        }
        let twin = twins.next();
        let account = match twin.or(family.unforced().filter(|_| !terms.forces_user())) {
            Some(sibling) => Arc::clone(&sibling.account),
            None => Arc::new(Account::new(names.clone())),
        };
        let servers = self.servers.upgrade().expect("pools are reached through their servers");
        let pool = Arc::new(Pool::new(servers, account, terms, fixed));
        family.pools.push(Arc::clone(&pool));
        pool
    }

    /// After a failed login, and once its handle is dropped, so that strangers leave nothing behind.
    pub(crate) fn forget_if_unknown(&self, names: &Names) {
        let mut by_names = lock(&self.by_names);
        if by_names.get_mut(names).is_some_and(|family| !family.prune(false)) {
            by_names.remove(names);
        }
    }

    /// Those of one database, by its name on the servers, or else all.
    pub(super) fn select(&self, database: Option<&[u8]>) -> Vec<Arc<Pool>> {
        let by_names = lock(&self.by_names);
        let chosen =
            by_names.iter().filter(|(names, _)| database.is_none_or(|name| names.database == name));
        chosen.flat_map(|(_, family)| &family.pools).cloned().collect()
    }
}

async fn sweep(pools: Weak<Pools>, keep: Duration) {
    loop {
        tokio::time::sleep(keep.clamp(Duration::from_millis(100), Duration::from_secs(5))).await;
        let Some(pools) = pools.upgrade() else { return };
        let now = Instant::now();
        lock(&pools.by_names).retain(|_, family| family.prune(now - family.last_login > keep));
    }
}
