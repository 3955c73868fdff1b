//! A backend's pools, one for each database and user, made on demand and forgotten when unused.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use stillwell_config::postgres::PoolMode;
use stillwell_runtime::{Backend, Labels, Metric, Runtime, keep_running};

use super::identity::Identity;
use super::stock::Stock;
use super::{Account, BySlot, Driver, Pool, Servers, Terms};
use crate::lock;
use crate::login::Names;
use crate::settings::Settings;

const POOLS: Metric =
    Metric::new("stillwell_postgres_pools", "Pairs of database and user that are remembered");

/// How long a pool with no clients or connections outlives its last login, if `idle_timeout` is off.
const KEEP: Duration = Duration::from_mins(10);
/// Beyond this many pools in all, or of one family, those with no clients or connections go sooner.
const LIMIT: usize = 10_000;
const FAMILY_LIMIT: usize = 1000;
/// How many may be made between two looks at those limits.
const CULL_EVERY: usize = 1000;

pub(crate) struct Pools {
    servers: Weak<Servers>,
    backend: Arc<Backend<Driver>>,
    /// By their names on the servers. Handles are made only under this lock, so a stock that has no
    /// other here is not in use, and no two stocks ever are alike.
    by_names: Mutex<BTreeMap<Names, Family>>,
    /// The leases of the stocks that have been forgotten.
    former_uses: BySlot<AtomicU64>,
    /// Families and stocks that were made since the last cull. It changes under the lock.
    newcomers: AtomicUsize,
}

/// The stocks of one database and user, which differ in their terms or fixed settings.
struct Family {
    /// They share it, but for those of a forced user, whose password is for its own database's
    /// clients alone.
    account: Arc<Account>,
    /// Each with those of its pools that have clients.
    stocks: Vec<(Arc<Stock>, Vec<Weak<Pool>>)>,
    last_login: Instant,
}

impl Family {
    fn new(names: &Names) -> Self {
        let account = Arc::new(Account::new(names.clone()));
        Self { account, stocks: Vec::new(), last_login: Instant::now() }
    }

    /// How many pools it counts for.
    fn size(&self) -> usize {
        self.stocks.len().max(1)
    }

    /// Gives its place, after making it if there is none.
    fn stock(&mut self, terms: &Terms, fixed: Settings) -> usize {
        let identities = self.stocks.iter().map(|(stock, _)| &stock.identity).enumerate();
        let mut twins = identities.filter(|(_, identity)| identity.terms == *terms);
        if let Some((place, _)) = twins.clone().find(|(_, identity)| identity.fixed == fixed) {
            return place;
        }
        let account = match twins.next() {
            Some((_, twin)) => Arc::clone(&twin.account),
            None if terms.forces_user => Arc::new(Account::new(self.account.names.clone())),
            None => Arc::clone(&self.account),
        };
        let stock = Stock::new(Identity::new(account, terms.clone(), fixed));
        self.stocks.push((Arc::new(stock), Vec::new()));
        self.stocks.len() - 1
    }
}

impl Pools {
    pub(super) fn start(
        runtime: &Runtime,
        labels: &Labels,
        backend: &Arc<Backend<Driver>>,
        servers: Weak<Servers>,
    ) -> Arc<Self> {
        let (backend, (by_names, former_uses, newcomers)) =
            (Arc::clone(backend), Default::default());
        let pools = Arc::new(Self { servers, backend, by_names, former_uses, newcomers });
        let labels = labels.clone();
        runtime.metrics().observe(&pools, move |pools, snapshot| {
            snapshot.gauge(POOLS, labels.clone(), lock(&pools.by_names).len() as u64);
        });
        let swept = Arc::downgrade(&pools);
        runtime.control().spawn(keep_running(move || sweep(swept.clone())));
        pools
    }

    /// The account of a client with these names, if one is remembered.
    pub(crate) fn find(&self, names: &Names) -> Option<Arc<Account>> {
        lock(&self.by_names).get(names).map(|family| Arc::clone(&family.account))
    }

    /// Has `learn` fill in that account, for a client that a server has let in.
    pub(crate) fn admit(&self, names: &Names, learn: impl FnOnce(&Account)) {
        self.visit(names, |family| learn(&family.account));
    }

    /// For a client that has been authenticated.
    pub(crate) fn enter(&self, names: &Names, terms: &Terms, fixed: Settings) -> Arc<Pool> {
        self.enter_in(names, terms, fixed, |configured| configured)
    }

    /// The same, for one that may be unfit for the mode that is configured.
    pub(crate) fn enter_in(
        &self,
        names: &Names,
        terms: &Terms,
        fixed: Settings,
        mode: impl FnOnce(PoolMode) -> PoolMode,
    ) -> Arc<Pool> {
        let servers = self.servers.upgrade().expect("pools are reached through their servers");
        self.visit(names, |family| {
            let place = family.stock(terms, fixed);
            let ((stock, pools), edition) = (&mut family.stocks[place], servers.edition());
            let mode = mode(edition.mode(&stock.identity));
            let is_fit =
                |pool: &Arc<Pool>| pool.mode == mode && Arc::ptr_eq(&pool.edition, &edition);
            if let Some(pool) = pools.iter().rev().filter_map(Weak::upgrade).find(is_fit) {
                return pool;
            }
            let (servers, edition) = (Arc::clone(&servers), Arc::clone(&edition));
            let pool = Arc::new(Pool::new(servers, edition, Arc::clone(stock), mode));
            pools.retain(|pool| pool.strong_count() > 0);
            pools.push(Arc::downgrade(&pool));
            pool
        })
    }

    fn visit<R>(&self, names: &Names, visit: impl FnOnce(&mut Family) -> R) -> R {
        let mut by_names = lock(&self.by_names);
        if self.newcomers.load(Ordering::Relaxed) >= CULL_EVERY {
            self.cull(&mut by_names);
        }
        let (before, family) = match by_names.get_mut(names) {
            Some(family) => (family.size(), family),
            None => (0, by_names.entry(names.clone()).or_insert(Family::new(names))),
        };
        family.last_login = Instant::now();
        let outcome = visit(family);
        self.newcomers.fetch_add(family.size() - before, Ordering::Relaxed);
        outcome
    }

    /// Names that no server knows go first, so that strangers can't push the others out.
    fn cull(&self, by_names: &mut BTreeMap<Names, Family>) {
        self.newcomers.store(0, Ordering::Relaxed);
        by_names.retain(|_, family| self.prune(family, family.size() > FAMILY_LIMIT));
        if by_names.values().map(Family::size).sum::<usize>() <= LIMIT {
            return;
        }
        let mut logins: Vec<_> = by_names.values().map(|it| (it.last_login, it.size())).collect();
        logins.sort_unstable();
        let mut kept = 0;
        let first_without_room = logins.into_iter().rfind(|(_, size)| {
            kept += size;
            kept > LIMIT
        });
        let is_old =
            |family: &Family| first_without_room.is_some_and(|it| family.last_login <= it.0);
        by_names.retain(|_, family| self.prune(family, is_old(family)));
    }

    /// After a failed login, and once its handle is dropped, so that strangers leave nothing behind.
    pub(crate) fn forget_if_unknown(&self, names: &Names) {
        let mut by_names = lock(&self.by_names);
        if by_names.get_mut(names).is_some_and(|family| !self.prune(family, false)) {
            by_names.remove(names);
        }
    }

    /// Drops the stocks that are of no further use, and tells whether the family is of any.
    fn prune(&self, family: &mut Family, expired: bool) -> bool {
        let saves_logins = |account: &Account| !expired && account.is_known();
        let is_unused = |(stock, _): &mut (Arc<Stock>, _)| {
            let is_worth_keeping =
                saves_logins(&stock.identity.account) && stock.identity.fixed.is_empty();
            !(Arc::strong_count(stock) > 1
                || is_worth_keeping
                || stock.has_connections(&self.backend))
        };
        for (stock, _) in family.stocks.extract_if(.., is_unused) {
            for key in stock.keys_in_use() {
                self.former_uses.get(key.server()).fetch_add(key.uses(), Ordering::Relaxed);
            }
        }
        !family.stocks.is_empty() || saves_logins(&family.account)
    }

    /// Those of one database, by its name on the servers, or else all.
    pub(super) fn stocks(&self, database: Option<&[u8]>) -> Vec<Arc<Stock>> {
        let by_names = lock(&self.by_names);
        let chosen =
            by_names.iter().filter(|(names, _)| database.is_none_or(|name| names.database == name));
        chosen.flat_map(|(_, family)| &family.stocks).map(|(stock, _)| Arc::clone(stock)).collect()
    }

    /// All but those of forced users.
    pub(super) fn accounts(&self, database: Option<&[u8]>) -> Vec<Arc<Account>> {
        let by_names = lock(&self.by_names);
        let chosen =
            by_names.iter().filter(|(names, _)| database.is_none_or(|name| names.database == name));
        chosen.map(|(_, family)| Arc::clone(&family.account)).collect()
    }

    /// The leases that a server has had.
    pub(super) fn uses(&self, server: usize) -> u64 {
        let by_names = lock(&self.by_names);
        let stocks = by_names.values().flat_map(|family| &family.stocks);
        let keys = stocks.flat_map(|(stock, _)| stock.keys_in_use());
        let present: u64 = keys.filter(|key| key.server() == server).map(|key| key.uses()).sum();
        present + self.former_uses.get(server).load(Ordering::Relaxed)
    }

    fn keep(&self) -> Duration {
        self.backend.config().idle_timeout.unwrap_or(KEEP)
    }
}

async fn sweep(pools: Weak<Pools>) {
    while let Some(keep) = pools.upgrade().map(|pools| pools.keep()) {
        tokio::time::sleep(keep.clamp(Duration::from_millis(100), Duration::from_secs(5))).await;
        let Some(pools) = pools.upgrade() else { return };
        let (now, keep) = (Instant::now(), pools.keep());
        lock(&pools.by_names)
            .retain(|_, family| pools.prune(family, now - family.last_login > keep));
    }
}
