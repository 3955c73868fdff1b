//! The running process: its threads, and what is shared among them.

use std::io;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use stillwell_config::{Address, Listening};
use tokio::runtime::Handle;

use crate::descriptors::Descriptors;
use crate::listener::{self, Bound, Service};
use crate::metrics::{Metric, Metrics};
use crate::names::Names;
use crate::worker::{Thread, Workers};

const WORKER_CLIENTS: Metric =
    Metric::new("stillwell_worker_clients", "Client connections held by each worker");

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("{protocol} listener {listener:?} cannot listen on {address}: {error}")]
    Bind { protocol: &'static str, listener: String, address: Address, error: io::Error },
    #[error("{protocol} {part} {name:?} names backend {backend:?}, which does not exist")]
    UnknownBackend { protocol: &'static str, part: &'static str, name: String, backend: String },
    #[error("{protocol} backend {backend:?} has no servers")]
    NoServers { protocol: &'static str, backend: String },
    #[error("{protocol} {part} {name:?} cannot use TLS: {error}")]
    Tls {
        protocol: &'static str,
        part: &'static str,
        name: String,
        error: stillwell_net::tls::SetupError,
    },
    #[error("the admin listener cannot listen on {address}: {error}")]
    Admin { address: Address, error: io::Error },
}

/// The workers and the control thread. Dropping it ends them, with every connection and listener.
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    metrics: Metrics,
    bound: Mutex<Vec<Bound>>,
    control: Handle,
    /// Started for the first backend that has checks.
    checks: Mutex<Option<(Thread, stillwell_net::Handle)>>,
    /// The control thread is last, since workers lean on it until they have stopped.
    _threads: Vec<Thread>,
}

/// What tasks need of the runtime, without keeping its threads alive.
pub(crate) struct Shared {
    pub(crate) workers: Workers,
    pub(crate) descriptors: Descriptors,
    pub(crate) names: Names,
}

impl Runtime {
    /// Raises the descriptor limit and starts the threads.
    pub fn start(workers: NonZeroUsize) -> Result<Self, StartError> {
        let descriptor_limit = stillwell_net::raise_descriptor_limit();
        let (control_thread, control) = Thread::control().map_err(StartError::Thread)?;
        let started = (0..workers.get()).map(|index| Thread::worker(index, control.clone()));
        let (mut threads, handles): (Vec<_>, _) =
            started.collect::<io::Result<_>>().map_err(StartError::Thread)?;
        threads.push(control_thread);
        let metrics = Metrics::new(workers.get());
        let descriptors = Descriptors::new(descriptor_limit, &metrics);
        let names = Names::new(control.clone(), &metrics);
        let shared = Arc::new(Shared { workers: Workers::new(handles), descriptors, names });

        let observed = Arc::clone(&shared);
        metrics.observe(move |snapshot| {
            for (worker, clients) in observed.workers.loads().enumerate() {
                snapshot.gauge(
                    WORKER_CLIENTS,
                    vec![("worker", worker.to_string())],
                    clients as u64,
                );
            }
        });
        let (bound, checks) = Default::default();
        Ok(Self { shared, metrics, bound, control, checks, _threads: threads })
    }

    /// Binds a listener's addresses, and from then on hands each of its clients to `service`.
    pub fn listen(
        &self,
        protocol: &'static str,
        name: &str,
        config: &Listening,
        service: Arc<impl Service>,
    ) -> Result<(), StartError> {
        let mut bound = lock(&self.bound);
        let first_worker = bound.len();
        bound.extend(listener::start(self, protocol, name, config, &service, first_worker)?);
        Ok(())
    }

    /// Every listening socket, in the order of binding.
    pub fn listeners(&self) -> Vec<Bound> {
        lock(&self.bound).clone()
    }

    pub fn workers(&self) -> usize {
        self.shared.workers.len()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub fn names(&self) -> &Names {
        &self.shared.names
    }

    /// The thread for everything that is not a client's traffic.
    pub fn control(&self) -> &Handle {
        &self.control
    }

    /// Checks use the same streams as traffic, so they need an event loop. It is not a worker's,
    /// since a busy worker would make them time out.
    pub fn checks(&self) -> Result<stillwell_net::Handle, StartError> {
        let mut checks = lock(&self.checks);
        let started = match checks.take() {
            Some(started) => started,
            None => Thread::checks(self.control.clone()).map_err(StartError::Thread)?,
        };
        Ok(checks.insert(started).1.clone())
    }
}

/// Locks even after a holder has panicked: one connection's fault must not stop all the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
