//! One backend: its pools, and which of its servers they use.

mod account;
mod driver;
mod follow;
mod identity;
mod names;
mod pool;
mod pools;
mod rules;
mod site;

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub(crate) use account::{Account, Profile};
pub(crate) use driver::{Admitted, Driver};
pub(crate) use follow::no_server_for_login;
pub(crate) use identity::part_fixed;
pub(crate) use pool::Pool;
pub(crate) use pools::Pools;
pub(crate) use rules::{Rules, Seat, Terms};
pub(crate) use site::Sites;
use stillwell_config::postgres::{self as config};
use stillwell_runtime::names::Name;
use stillwell_runtime::net::{self, Deadline, recycled, sleep};
use stillwell_runtime::pool::{Fault, Patience, Want};
use stillwell_runtime::{Backend, CheckoutError, DialError, Driver as _, Runtime, StartError};

use self::site::Site;
use crate::catalog::Watches;
use crate::cluster::Cluster;
use crate::failure::{Failure, Reason};
use crate::login::{Apart, Verifier};
use crate::wire::CancelKey;
use crate::{PROTOCOL, listen, routing, session};

/// Between one round of all the servers and the next, when none of several can be used.
const ROUND_PAUSE: Duration = Duration::from_millis(250);

pub(crate) type Lease<'a> = stillwell_runtime::Lease<'a, Driver>;

/// What a checkout does while no server can be reached. With a monitor, all wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenDown {
    Wait,
    Fail,
}

pub(crate) struct Servers {
    pub(crate) backend: Arc<Backend<Driver>>,
    pub(crate) config: config::Backend,
    /// If it has a monitor.
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) routing: routing::Router,
    pub(crate) watches: Arc<Watches>,
    pub(crate) pools: Arc<Pools>,
    pub(crate) verifier: Verifier,
    pub(crate) statements: Arc<session::Store>,
    pub(crate) listening: listen::Shared,
    site: Arc<Site>,
    names: Box<[Option<Name>]>,
    /// The last server that worked. Clients stay with it for as long as it does.
    current: AtomicUsize,
}

impl Servers {
    pub(crate) fn start(
        runtime: &Runtime,
        name: &str,
        config: &config::Backend,
        sites: &mut Sites,
    ) -> Result<Arc<Self>, StartError> {
        let cluster = Cluster::new(runtime, name, config);
        let driver = Driver::new(name, config, runtime.names(), cluster.clone())?;
        let backend = Backend::start(runtime, PROTOCOL, name, &config.pooling, driver)?;
        if cluster.is_some() {
            backend.add_server(None);
        }
        let labels = vec![("backend", name.to_owned())];
        let site = sites.of(config);
        let watches = Arc::clone(&site.watches);
        watches.serve(config);
        let ageing = Watches::age_every(Arc::downgrade(&watches), config.catalog_interval);
        runtime.control().spawn(ageing);
        let servers = Arc::new_cyclic(|this| Self {
            names: names::follow(runtime, config, this),
            pools: site.adopt(Pools::start(runtime, &labels, &backend, this.clone())),
            verifier: Verifier::new(runtime.metrics(), &labels, config),
            statements: session::Store::start(runtime.metrics(), &labels, config),
            listening: listen::Shared::new(runtime.metrics(), &labels, config),
            cluster,
            routing: routing::Router::new(runtime.metrics(), &labels, config),
            backend,
            config: config.clone(),
            watches,
            site,
            current: AtomicUsize::new(0),
        });
        Cluster::watch(runtime, &servers)?;
        Ok(servers)
    }

    /// Waits for up to `queue_timeout`, and moves `deadline` if it does.
    #[inline]
    pub(crate) async fn checkout<'a>(
        &'a self,
        pool: &'a Pool,
        when_down: WhenDown,
        deadline: &mut Deadline,
    ) -> Result<Lease<'a>, Failure> {
        if let Some(cluster) = &self.cluster {
            return recycled(self.follow(cluster, pool, when_down, deadline)).await;
        }
        let server = self.current.load(Ordering::Relaxed);
        let waits_here = when_down == WhenDown::Wait && self.count() == 1;
        let patience = if waits_here { Patience::UntilDeadline } else { Patience::WhileConnected };
        let key = pool.key(server);
        match self.backend.checkout(key, Want { patience, ..Want::ANY }, deadline).await {
            Ok(lease) => Ok(lease),
            Err(CheckoutError::Dial(error)) if is_down(&error) && self.count() > 1 => {
                recycled(self.fail_over(pool, when_down, deadline, (server, error))).await
            }
            Err(error) => Err(checkout_failure(&error)),
        }
    }

    /// Tries the other servers in the order of the list, and then all of them again.
    async fn fail_over<'a>(
        &'a self,
        pool: &'a Pool,
        when_down: WhenDown,
        deadline: &mut Deadline,
        (failed, mut last_error): (usize, Arc<DialError<Failure>>),
    ) -> Result<Lease<'a>, Failure> {
        let want = Want { patience: Patience::WhileConnected, ..Want::ANY };
        let mut queued = Deadline::new();
        let search = async {
            let rounds = (0..self.count()).cycle().enumerate();
            for (step, server) in rounds.filter(|&(step, _)| step != failed) {
                if step >= self.count() && when_down == WhenDown::Fail {
                    break;
                } else if step > 0 && server == 0 {
                    sleep(ROUND_PAUSE).await;
                }
                let key = pool.key(server);
                match self.backend.checkout(key, want, &mut queued).await {
                    Ok(lease) => {
                        self.settle_on(server);
                        return Ok(lease);
                    }
                    Err(CheckoutError::Dial(error)) if is_down(&error) => last_error = error,
                    Err(error) => return Err(checkout_failure(&error)),
                }
            }
            Err(dial_failure(&last_error))
        };
        let found = deadline.bound(search).await;
        found.unwrap_or_else(|_| Err(queue_timeout(Some(&last_error))))
    }

    pub(crate) fn has_idle(&self, pool: &Pool) -> bool {
        self.in_use().is_some_and(|server| self.backend.census_of(pool.key(server)).idle != 0)
    }

    /// Whether a checkout would find a connection idle, or might dial one.
    pub(crate) fn has_room(&self, pool: &Pool) -> bool {
        self.in_use().is_some_and(|server| pool.has_room(server))
    }

    /// The server that a checkout goes to first.
    pub(crate) fn in_use(&self) -> Option<usize> {
        match &self.cluster {
            Some(cluster) => cluster.view().destination.map(|place| place.server),
            None => Some(self.current.load(Ordering::Relaxed)),
        }
    }

    /// Without a monitor: the server in use, and then the others in the order of the list.
    pub(crate) fn in_order(&self) -> impl Iterator<Item = usize> {
        let current = self.current.load(Ordering::Relaxed);
        iter::once(current).chain((0..self.count()).filter(move |&server| server != current))
    }

    /// Without a monitor: `server` has worked, and is used from now on.
    pub(crate) fn settle_on(&self, server: usize) {
        if self.cluster.is_none() && self.current.swap(server, Ordering::Relaxed) != server {
            self.backend.keep_warm_only(&[server]);
            tracing::warn!(server = %self.address(server), "moving to another PostgreSQL server");
        }
    }

    /// Opens a connection for `pool`'s database and user that no budget counts. The caller bounds
    /// how many it opens.
    pub(crate) async fn log_in_apart(&self, pool: &Pool) -> Result<Apart, Failure> {
        let fixed: Vec<_> = pool.identity.fixed.iter().collect();
        let apart = Apart::open(self, &pool.account, &fixed).await?;
        self.settle_on(apart.server);
        Ok(apart)
    }

    /// Asks a server to cancel, and tells whether it closed the request. Until it has, the signal
    /// may still be on its way, and the connection must serve nobody else.
    pub(crate) async fn cancel(&self, server: usize, key: CancelKey) -> bool {
        let request = async {
            let connected = match (&self.names[server], key.issuer.as_deref()) {
                // The name may have other addresses, or have lost this one.
                (Some(_), Some(&issuer)) => {
                    net::connect(&issuer.into(), &self.config.pooling.tcp).await
                }
                _ => self.backend.connect(server).await,
            };
            let Ok(mut stream) = connected else { return false };
            self.backend.driver().dialer.cancel(server, &mut stream, &key).await
        };
        self.errand_deadline().bound(Box::pin(request)).await == Ok(true)
    }

    /// For anything that Stillwell asks of a server on its own account.
    pub(crate) fn errand_deadline(&self) -> Deadline {
        Deadline::after(self.config.pooling.connect_timeout)
    }

    pub(crate) fn address(&self, server: usize) -> &stillwell_config::Address {
        &self.config.pooling.servers[server].address
    }

    #[inline]
    fn count(&self) -> usize {
        self.config.pooling.servers.len()
    }
}

pub(crate) fn is_down(error: &DialError<Failure>) -> bool {
    !matches!(error, DialError::Refused(refusal) if Driver::fault(refusal) != Fault::Unreachable)
}

pub(crate) fn dial_failure(error: &DialError<Failure>) -> Failure {
    match error {
        DialError::Refused(refusal) => refusal.clone(),
        error => Failure::unavailable(error),
    }
}

fn checkout_failure(error: &CheckoutError<Failure>) -> Failure {
    match error {
        CheckoutError::Dial(error) => dial_failure(error),
        CheckoutError::TimedOut { last_error, .. } => queue_timeout(last_error.as_deref()),
    }
}

pub(crate) fn queue_timeout(last_error: Option<&DialError<Failure>>) -> Failure {
    let failure = Failure::new(Reason::QueueTimeout, "timed out waiting for a server connection");
    let Some(error) = last_error else {
        return failure.with_hint(
            "All connections are in use. Raise pool_size, max_connections or queue_timeout, \
             or look for long transactions and pinned sessions.",
        );
    };
    let failure = failure.with_hint(format!("The last attempt to connect failed: {error}"));
    if is_down(error) { failure.with_sqlstate("57P03") } else { failure }
}
