//! The running process: its threads, and what is shared among them.

use std::io;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use stillwell_config::Address;
use tokio::runtime::Handle;

use crate::backend::Pooled;
use crate::descriptors::Descriptors;
use crate::lifecycle::Lifecycle;
use crate::listener::{CommonSeats, Listeners, cards};
use crate::metrics::{Metric, Metrics, Snapshot};
use crate::names::Names;
use crate::operations::Operations;
use crate::succession::Succession;
use crate::worker::{Thread, Workers};

const WORKER_CLIENTS: Metric =
    Metric::new("stillwell_worker_clients", "Client connections held by each worker");
const GATHER_DELAYS: Metric = Metric::new(
    "stillwell_worker_gather_delays_total",
    "Times that a worker let events gather before it looked at them",
);
const DESCRIPTOR_LIMIT: Metric =
    Metric::new("stillwell_descriptor_limit", "File descriptors that the process may have open");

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
    #[error("cannot open the log {destination}: {error}")]
    Log { destination: String, error: io::Error },
}

/// The workers and the control thread. Dropping it ends them, with every connection and listener.
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    metrics: Metrics,
    pub(crate) listeners: Arc<Mutex<Listeners>>,
    operations: Operations,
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
    pub(crate) seats: CommonSeats,
    pub(crate) names: Names,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) succession: Succession,
    /// With those that a reload has removed, for as long as they have clients.
    pub(crate) backends: Mutex<Vec<Weak<dyn Pooled>>>,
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
        control.spawn(crate::memory::keep_small());
        let metrics = Metrics::new(workers.get());
        let shared = Arc::new(Shared {
            workers: Workers::new(handles),
            descriptors: Descriptors::new(descriptor_limit),
            seats: CommonSeats::new(),
            names: Names::new(control.clone(), &metrics),
            lifecycle: Lifecycle::default(),
            succession: Succession::default(),
            backends: Mutex::default(),
        });
        let (listeners, checks) = (Arc::<Mutex<Listeners>>::default(), Mutex::default());
        metrics.observe(&shared, Shared::measure);
        metrics.observe(&listeners, |listeners, snapshot| lock(listeners).measure(snapshot));
        crate::log::observe(&metrics);
        crate::panics::observe(&metrics);
        let operations = Operations::new(&shared, &listeners, &metrics, &control);
        Ok(Self { shared, metrics, listeners, operations, control, checks, _threads: threads })
    }

    pub fn operations(&self) -> &Operations {
        &self.operations
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        &self.shared.lifecycle
    }

    pub fn succession(&self) -> &Succession {
        &self.shared.succession
    }

    /// Client connections, whatever they are doing.
    pub fn clients(&self) -> usize {
        self.shared.workers.loads().sum()
    }

    /// Ends every client, whatever it is doing, and tells how many there were.
    pub async fn kill_clients(&self) -> usize {
        self.shared.workers.on_each(|| cards::kill(|_| true)).await.into_iter().sum()
    }

    /// Closes the server connections that are idle, and tells whether none is left at all.
    pub fn wind_down(&self) -> bool {
        let backends = self.shared.backends();
        backends.iter().for_each(|backend| backend.wind_down());
        backends
            .iter()
            .flat_map(|backend| backend.pools())
            .all(|pool| pool.opening + pool.busy + pool.idle + pool.closing == 0)
    }

    pub fn workers(&self) -> usize {
        self.shared.workers.len()
    }

    /// How long a worker may let events gather. Until this is called, none does.
    pub fn limit_gather_delay(&self, longest: Option<Duration>) {
        self.shared.workers.handles().for_each(|worker| worker.limit_gather_delay(longest));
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

impl Shared {
    pub(crate) fn backends(&self) -> Vec<Arc<dyn Pooled>> {
        let mut backends = lock(&self.backends);
        backends.retain(|backend| backend.strong_count() > 0);
        backends.iter().filter_map(Weak::upgrade).collect()
    }

    fn measure(&self, snapshot: &mut Snapshot) {
        snapshot.gauge(DESCRIPTOR_LIMIT, Vec::new(), self.descriptors.limit);
        for (worker, (clients, handle)) in
            self.workers.loads().zip(self.workers.handles()).enumerate()
        {
            let labels = vec![("worker", worker.to_string())];
            snapshot.gauge(WORKER_CLIENTS, labels.clone(), clients as u64);
            snapshot.counter(GATHER_DELAYS, labels, handle.gather_delays());
        }
    }
}

/// Locks even after a holder has panicked: one connection's fault must not stop all the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
