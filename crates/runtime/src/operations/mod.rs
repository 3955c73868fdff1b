//! Everything that an operator can see and do. `ctl`, the dashboard and the consoles are views of it.

mod command;
mod enforce;
mod explain;
mod overrides;
mod overview;
mod pause;
mod process;
mod reports;
mod resolve;
mod rows;
mod run;
mod settings;
mod steer;
mod target;
mod wait;
mod words;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

pub use command::{Command, Refusal, ServerOverride};
pub use explain::{Diagnosis, DiagnosisKind};
pub use overrides::{Change, OverrideRow};
pub use overview::{BackendRow, ClientCount, Overview};
pub use process::{ProcessCommand, Reply};
pub use reports::{BackendReport, ListenerReport, PageRequest, PageResponse, Pages, ServerReport};
pub use rows::{
    ClientRow, ConnectionRow, ListenerRow, PoolRow, Seconds, ServerRow, SocketRow, Status,
};
use stillwell_config::Setting;
pub use target::Target;
use tokio::runtime::Handle;
pub use words::{legible, roughly};

use self::explain::Tracker;
use self::overrides::Overrides;
use self::process::Requests;
use crate::backend::Pooled;
use crate::listener::{Listeners, cards, tally};
use crate::runtime::{Shared, lock};
use crate::{Metrics, Phase};

/// Any thread may use it, and its futures run on any executor of this process.
#[derive(Clone)]
pub struct Operations(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    /// They hold services, which hold this.
    listeners: Weak<Mutex<Listeners>>,
    metrics: Metrics,
    control: Handle,
    started: Instant,
    requests: Requests,
    /// Never locked while a backend is called, which may ask for them.
    overrides: Mutex<Overrides>,
    /// Keeps an older set of overrides from reaching a backend after a newer.
    applying: Mutex<()>,
    /// Those that the configuration names, by protocol.
    databases: Mutex<BTreeMap<&'static str, Vec<Target>>>,
    tracker: Arc<Mutex<Tracker>>,
    /// By listener.
    settings: Mutex<BTreeMap<String, Vec<Setting>>>,
}

impl Operations {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        listeners: &Arc<Mutex<Listeners>>,
        metrics: &Metrics,
        control: &Handle,
    ) -> Self {
        let operations = Self(Arc::new(Inner {
            shared: Arc::clone(shared),
            listeners: Arc::downgrade(listeners),
            metrics: metrics.clone(),
            control: control.clone(),
            started: Instant::now(),
            requests: Requests::new(),
            overrides: Mutex::default(),
            applying: Mutex::default(),
            databases: Mutex::default(),
            tracker: Arc::default(),
            settings: Mutex::default(),
        }));
        operations.start_explaining();
        operations
    }

    /// For the main thread.
    pub async fn next_request(&self) -> (ProcessCommand, Reply) {
        self.0.requests.next().await
    }

    pub fn phase(&self) -> Phase {
        self.0.shared.lifecycle.phase()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    pub fn status(&self) -> Status {
        let workers = &self.0.shared.workers;
        Status {
            version: env!("CARGO_PKG_VERSION"),
            pid: std::process::id(),
            phase: self.phase(),
            uptime: Seconds(self.0.started.elapsed()),
            workers: workers.len(),
            clients: workers.loads().sum(),
            predecessors: self.0.shared.succession.predecessors(),
        }
    }

    pub fn listeners(&self) -> Vec<ListenerRow> {
        self.0.listeners.upgrade().map(|listeners| lock(&listeners).rows()).unwrap_or_default()
    }

    pub async fn clients(&self) -> Vec<ClientRow> {
        let rows = self.0.shared.workers.on_each(|| cards::rows(|_| true)).await;
        let mut rows: Vec<_> = rows.into_iter().flatten().collect();
        rows.sort_unstable_by_key(|row| row.id);
        rows
    }

    pub fn pools(&self) -> Vec<PoolRow> {
        self.0.shared.backends().iter().flat_map(|backend| backend.pools()).collect()
    }

    /// Without their clients, which only the workers know.
    pub fn connections(&self) -> Vec<ConnectionRow> {
        self.0.shared.backends().iter().flat_map(|backend| backend.connections()).collect()
    }

    /// A multiplexed connection is given the client that has been on it longest.
    pub async fn connections_with_clients(&self) -> Vec<ConnectionRow> {
        let (holders, mut rows) = (self.holders().await, self.connections());
        let held = holders.iter().rev().flat_map(|row| row.connections().map(move |id| (id, row)));
        let held: HashMap<_, _> = held.collect();
        for row in &mut rows {
            if let Some(client) = held.get(&row.id) {
                row.client = Some(client.id);
                (row.peer, row.state) = (Some(client.peer.clone()), Some(client.state));
            }
        }
        rows
    }

    pub fn servers(&self) -> Vec<ServerRow> {
        let overseers = self.configured_backends().into_iter().filter_map(|it| it.overseer());
        overseers.flat_map(|overseer| overseer.servers()).collect()
    }

    /// The clients that have a server connection, the one that has had it longest first.
    async fn holders(&self) -> Vec<ClientRow> {
        let rows = self.0.shared.workers.on_each(tally::holders).await;
        let mut rows: Vec<_> = rows.into_iter().flatten().collect();
        rows.sort_by_key(|row| Reverse(row.held_for));
        rows
    }

    fn configured_backends(&self) -> Vec<Arc<dyn Pooled>> {
        let mut backends = self.0.shared.backends();
        backends.retain(|backend| !backend.is_withdrawn());
        backends
    }
}
