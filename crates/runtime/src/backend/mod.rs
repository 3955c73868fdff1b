//! A backend: one pool, and the sockets and timers that carry out its decisions.

pub mod balanced;
mod checkout;
mod dial;
mod driver;
mod lease;
mod multiplexed;
mod oversight;
mod stats;
mod steering;
mod waited;
mod watch;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, Guard};
pub use checkout::{Checkout, CheckoutError};
pub use driver::{Connection, DialError, Driver, Greeted, Key, Link, PoolName};
pub use lease::Lease;
pub use multiplexed::{Engine, Multiplexed};
pub use oversight::Overseer;
pub(crate) use oversight::Pooled;
use stillwell_config::{Address, Pooling, Server};
use stillwell_net::{Deadline, sleep_until};
use stillwell_pool::{
    Action, Budget, Call, Census, Group, GroupKind, KeyLimits, Pool, Settings, Terms, Want,
};
pub use waited::Waited;

use self::balanced::Roster;
use self::driver::Carried;
use self::oversight::{Picker, Tag};
use self::stats::Stats;
use crate::panics::keep_running;
use crate::runtime::{Shared, lock};
use crate::{Runtime, StartError, worker};

/// It lasts through reloads, for as long as the configuration has a backend of its name.
pub struct Backend<D: Driver> {
    pool: Pool<Carried<D>>,
    driver: D,
    config: ArcSwap<Pooling>,
    protocol: &'static str,
    name: String,
    stats: Stats,
    shared: Arc<Shared>,
    /// Knows the pool's servers, if there is one.
    roster: OnceLock<Weak<Roster>>,
    /// Otherwise these are they, by slot. A lobby has none.
    servers: Mutex<Vec<Option<Server>>>,
    overseer: Mutex<Option<Weak<dyn Overseer>>>,
    /// The connections that are open, by their ids.
    tags: Mutex<BTreeMap<u64, Tag<D>>>,
    /// Picks the pools that are paused, for those who wait outside them.
    pauses: tokio::sync::watch::Sender<Option<Arc<Picker>>>,
    is_withdrawn: AtomicBool,
    /// What is shed just now is wanted for its port.
    sheds_for_port: AtomicBool,
    this: Weak<Self>,
}

impl<D: Driver> Backend<D> {
    pub fn start(
        runtime: &Runtime,
        protocol: &'static str,
        name: &str,
        config: &Pooling,
        driver: D,
    ) -> Result<Arc<Self>, StartError> {
        if config.servers.is_empty() {
            return Err(StartError::NoServers { protocol, backend: name.to_owned() });
        }
        let backend = Self::without_servers(runtime, protocol, name, config, driver);
        config.servers.iter().for_each(|server| _ = backend.add_server(Some(server.clone())));
        Ok(backend)
    }

    fn without_servers(
        runtime: &Runtime,
        protocol: &'static str,
        name: &str,
        config: &Pooling,
        driver: D,
    ) -> Arc<Self> {
        let (workers, seed) = (runtime.workers(), RandomState::new().hash_one(name));
        let pool = Pool::new(Settings { workers, servers: Vec::new(), seed, terms: terms(config) });
        let labels = vec![("protocol", protocol.to_owned()), ("backend", name.to_owned())];
        let backend = Arc::new_cyclic(|this| Self {
            pool,
            driver,
            config: ArcSwap::from_pointee(config.clone()),
            protocol,
            name: name.to_owned(),
            stats: Stats::new(runtime.metrics(), &labels),
            shared: Arc::clone(&runtime.shared),
            roster: OnceLock::new(),
            servers: Mutex::default(),
            overseer: Mutex::default(),
            tags: Mutex::default(),
            pauses: Default::default(),
            is_withdrawn: AtomicBool::new(false),
            sheds_for_port: AtomicBool::new(false),
            this: this.clone(),
        });
        if runtime.succession().is_sharing() {
            backend.visit(|pool, call| pool.share(call, |_, _| 0));
        }
        stats::observe(runtime.metrics(), labels, &backend);
        lock(&runtime.shared.backends).push(backend.this.clone());
        let this = backend.this.clone();
        runtime.control().spawn(keep_running(move || sweep(this.clone())));
        backend
    }

    /// Applies the limits and timeouts of `config`. Servers are the caller's to add and retire.
    pub fn reconfigure(&self, config: &Pooling) {
        self.config.store(Arc::new(config.clone()));
        self.visit(|pool, call| pool.set_terms(call, terms(config)));
        let budget = Budget { connections: config.max_connections_per_server };
        let slots = lock(&self.servers).len();
        (0..slots).for_each(|slot| self.set_server_budget(slot, budget));
    }

    /// Begins no dial until `change` has returned, so that the limits which it sets take hold together.
    pub fn change_limits(&self, change: impl FnOnce()) {
        self.visit(|pool, call| pool.hold_dials(call, true));
        change();
        self.visit(|pool, call| pool.hold_dials(call, false));
    }

    /// The configuration no longer has it. Whoever is waiting is still served, but nothing stays idle.
    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, Ordering::Relaxed);
        self.pool.keep_warm_only(&[]);
        self.visit(|pool, call| pool.shed(call, usize::MAX));
    }

    /// Returns its slot. Those of [`Self::start`] have the first, in the order of the configuration.
    ///
    /// `None` adds a lobby, which has no address and is never dialled. Clients wait at its keys,
    /// counted and timed like any others, while no real server will do.
    pub fn add_server(&self, server: Option<Server>) -> usize {
        let mut servers = lock(&self.servers);
        let budget = Budget { connections: self.config().max_connections_per_server };
        let slot =
            if server.is_some() { self.pool.add_server(budget) } else { self.pool.add_lobby() };
        servers.push(server);
        slot
    }

    fn set_server_budget(&self, slot: usize, budget: Budget) {
        self.visit(|pool, call| pool.set_server_budget(call, slot, budget));
    }

    /// The server in `slot`, and its present address. `None` for a lobby.
    pub fn server(&self, slot: usize) -> Option<(Server, Address)> {
        if let Some(roster) = self.roster() {
            let member = roster.find_member(slot)?;
            return Some((Server::clone(&member.server()), member.address().clone()));
        }
        let server = lock(&self.servers).get(slot)?.clone()?;
        Some((server.clone(), server.address))
    }

    /// Makes a new key, whatever keys exist: the caller keeps one per server and identity. When the
    /// last handle is dropped, its connections are closed.
    pub fn key(&self, server: usize, identity: D::Identity, limits: KeyLimits) -> Arc<Key<D>> {
        self.pool.add_key(server, identity, limits)
    }

    /// Like [`Self::key`], for a key whose connections count in `groups` too, which are this backend's.
    pub fn key_in<'g>(
        &self,
        server: usize,
        identity: D::Identity,
        limits: KeyLimits,
        groups: impl IntoIterator<Item = &'g Group>,
    ) -> Arc<Key<D>> {
        self.pool.add_key_in(server, identity, limits, groups)
    }

    /// The limit of that kind and name, for keys to share. If there is none, it is made with room
    /// for `connections`. The name must be the same in the next process, which takes over by it.
    pub fn group(&self, kind: GroupKind, name: &[u8], connections: u32) -> Group {
        self.pool.group(kind, name, connections)
    }

    pub fn used_in(&self, group: &Group) -> u32 {
        self.pool.used_in(group)
    }

    pub fn set_group_limit(&self, group: &Group, connections: u32) {
        self.visit(|pool, call| pool.set_group_limit(call, group, connections));
    }

    pub fn set_key_limits(&self, key: &Key<D>, limits: KeyLimits) {
        self.visit(|pool, call| pool.set_key_limits(call, key, limits));
    }

    /// Closes every connection that `key` has now: the idle at once, and those that are lent or
    /// opening when they come back. Its warm minimum is not dialled again for `rest`.
    pub fn retire(&self, key: &Key<D>, rest: Duration) {
        self.visit(|pool, call| pool.retire(call, key, rest));
    }

    /// From now on, the keys of all other servers have no warm minimum.
    pub fn keep_warm_only(&self, servers: &[usize]) {
        self.pool.keep_warm_only(servers);
    }

    /// [`Self::retire`] for every key of `server`.
    pub fn retire_server(&self, server: usize) {
        self.visit(|pool, call| pool.retire_server(call, server));
    }

    /// Forgets the dials to `server` that have failed, so that the next is made at once.
    pub fn forgive(&self, server: usize) {
        self.visit(|pool, call| pool.forgive(call, server));
    }

    /// Leases a connection that is open and silent, as far as the kernel has told us.
    ///
    /// If it has to wait, it moves `deadline` to the end of `queue_timeout`. Dropping the future
    /// leaves the queue. Only a worker may call this.
    #[inline]
    pub fn checkout<'a, 'd>(
        &'a self,
        key: &'a Key<D>,
        want: Want,
        deadline: &'d mut Deadline,
    ) -> Checkout<'a, 'd, D> {
        Checkout::new(self, key, want, deadline)
    }

    /// Closes the private connection that `owner`, a client of this worker, has left idle.
    pub fn forget_owner(&self, key: &Key<D>, owner: u64) {
        self.visit(|pool, call| pool.forget_owner(call, key, owner));
    }

    pub fn census_of(&self, key: &Key<D>) -> Census {
        self.pool.census_of(key)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Not to be held across an await.
    pub fn config(&self) -> Guard<Arc<Pooling>> {
        self.config.load()
    }

    pub fn driver(&self) -> &D {
        &self.driver
    }

    fn roster(&self) -> Option<Arc<Roster>> {
        self.roster.get()?.upgrade()
    }

    /// Makes one call on the pool, and carries out what it decides.
    #[inline]
    fn visit<R>(&self, visit: impl FnOnce(&Pool<Carried<D>>, &mut Call<Carried<D>>) -> R) -> R {
        self.visit_at(Instant::now(), visit)
    }

    #[inline]
    fn visit_at<R>(
        &self,
        now: Instant,
        visit: impl FnOnce(&Pool<Carried<D>>, &mut Call<Carried<D>>) -> R,
    ) -> R {
        let mut call = Call::new(worker::current(), now);
        let result = visit(&self.pool, &mut call);
        if !call.actions.is_empty() {
            self.perform(&mut call);
        }
        result
    }

    fn perform(&self, call: &mut Call<Carried<D>>) {
        // A close that ends at once can lead to further actions.
        while !call.actions.is_empty() {
            for action in std::mem::take(&mut call.actions) {
                match action {
                    Action::Wake(waker) => waker.wake(),
                    Action::Dial(dial) => self.start_dial(dial),
                    Action::Close(closing) => self.start_close(call, closing),
                    Action::Remind(key, at) => self.spawn(call.worker, move |backend| async move {
                        sleep_until(at).await;
                        backend.visit(|pool, call| pool.remind(call, &key));
                        backend.roster().inspect(|roster| roster.review());
                    }),
                }
            }
        }
    }

    fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        worker: usize,
        task: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) {
        if let Some(backend) = self.this.upgrade() {
            self.shared.workers.spawn(worker, || task(backend));
        }
    }
}

fn terms(config: &Pooling) -> Terms {
    let Pooling { max_dials, queue_timeout, idle_timeout, max_lifetime, .. } = *config;
    let backend = Budget { connections: config.max_connections };
    Terms { backend, max_dials, queue_timeout, idle_timeout, max_lifetime }
}

/// Often enough that a timeout is overshot by a tenth at most.
fn sweep_period(config: &Pooling) -> Duration {
    let shortest = [config.idle_timeout, config.max_lifetime]
        .into_iter()
        .flatten()
        .min()
        .unwrap_or(Duration::MAX);
    (shortest / 10).clamp(Duration::from_millis(10), Duration::from_millis(500))
}

async fn sweep<D: Driver>(backend: Weak<Backend<D>>) {
    while let Some(period) = backend.upgrade().map(|backend| sweep_period(&backend.config())) {
        tokio::time::sleep(period).await;
        let Some(backend) = backend.upgrade() else { return };
        backend.visit(|pool, call| pool.sweep(call));
        if backend.is_withdrawn.load(Ordering::Relaxed) {
            backend.visit(|pool, call| pool.shed(call, usize::MAX));
        }
    }
}
