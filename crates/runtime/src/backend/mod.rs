//! A backend: one pool, and the sockets and timers that carry out its decisions.

pub mod balanced;
mod checkout;
mod dial;
mod driver;
mod lease;
mod multiplexed;
mod stats;
mod watch;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

pub use checkout::{Checkout, CheckoutError};
pub use driver::{Connection, DialError, Driver, Greeted, Key, Link};
pub use lease::Lease;
pub use multiplexed::{Engine, Multiplexed};
use stillwell_config::{Address, Pooling};
use stillwell_net::{Deadline, sleep_until};
use stillwell_pool::{
    Action, Budget, Call, Census, Group, GroupKind, KeyLimits, Pool, Settings, Want,
};

use self::balanced::Roster;
use self::driver::Carried;
use self::stats::Stats;
use crate::descriptors::Shed;
use crate::runtime::Shared;
use crate::{Runtime, StartError, worker};

pub struct Backend<D: Driver> {
    pool: Pool<Carried<D>>,
    driver: D,
    config: Pooling,
    protocol: &'static str,
    name: String,
    stats: Stats,
    shared: Arc<Shared>,
    /// Knows the pool's servers, if they are not those of `config`.
    roster: OnceLock<Weak<Roster>>,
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
        let server = Budget { connections: config.max_connections_per_server };
        let servers = vec![server; config.servers.len()];
        Ok(Self::with_servers(runtime, protocol, name, config, servers, driver))
    }

    fn with_servers(
        runtime: &Runtime,
        protocol: &'static str,
        name: &str,
        config: &Pooling,
        servers: Vec<Budget>,
        driver: D,
    ) -> Arc<Self> {
        let pool = Pool::new(Settings {
            workers: runtime.workers(),
            backend: Budget { connections: config.max_connections },
            servers,
            max_dials: config.max_dials,
            queue_timeout: config.queue_timeout,
            idle_timeout: config.idle_timeout,
            max_lifetime: config.max_lifetime,
            seed: RandomState::new().hash_one(name),
        });
        let labels = vec![("protocol", protocol.to_owned()), ("backend", name.to_owned())];
        let backend = Arc::new_cyclic(|this| Self {
            pool,
            driver,
            config: config.clone(),
            protocol,
            name: name.to_owned(),
            stats: Stats::new(runtime.metrics(), &labels),
            shared: Arc::clone(&runtime.shared),
            roster: OnceLock::new(),
            this: this.clone(),
        });
        stats::observe(runtime.metrics(), labels, backend.this.clone());
        runtime.shared.descriptors.register(backend.this.clone());
        runtime.control().spawn(sweep(backend.this.clone(), sweep_period(config)));
        backend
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

    /// A limit on connections, for keys to share.
    pub fn group(&self, kind: GroupKind, connections: u32) -> Group {
        self.pool.add_group(kind, connections)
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

    /// Adds a server that has no address and is never dialled. Clients wait at its keys, counted
    /// and timed like any others, while no real server will do.
    pub fn add_lobby(&self) -> usize {
        self.pool.add_lobby()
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

    pub fn address(&self, server: usize) -> &Address {
        &self.config.servers[server].address
    }

    pub fn config(&self) -> &Pooling {
        &self.config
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

impl<D: Driver> Shed for Backend<D> {
    fn shed(&self, count: usize) -> usize {
        self.visit(|pool, call| pool.shed(call, count))
    }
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

async fn sweep<D: Driver>(backend: Weak<Backend<D>>, period: Duration) {
    loop {
        tokio::time::sleep(period).await;
        let Some(backend) = backend.upgrade() else { return };
        backend.visit(|pool, call| pool.sweep(call));
    }
}
