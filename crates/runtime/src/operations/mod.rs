//! Everything that an operator can see and do. `ctl`, the dashboard and the consoles are views of it.

mod command;
mod process;
mod rows;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

pub use command::{Command, Refusal, ServerOverride, Target};
pub use process::{ProcessCommand, Reply};
pub use rows::{ClientRow, ConnectionRow, ListenerRow, PoolRow, Seconds, ServerRow, SocketRow};
use tokio::runtime::Handle;

use self::process::Requests;
use crate::listener::{Listeners, cards};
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
    requests: Requests,
}

impl Operations {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        listeners: &Arc<Mutex<Listeners>>,
        metrics: &Metrics,
        _control: &Handle,
    ) -> Self {
        let (shared, listeners) = (Arc::clone(shared), Arc::downgrade(listeners));
        Self(Arc::new(Inner {
            shared,
            listeners,
            metrics: metrics.clone(),
            requests: Requests::new(),
        }))
    }

    /// Carries out `command` for the operator `by`, and says in words what it did.
    pub async fn run(&self, command: Command, _by: &str) -> Result<String, Refusal> {
        match command {
            Command::Reload => self.0.requests.ask(ProcessCommand::Reload).await,
            Command::Upgrade => self.0.requests.ask(ProcessCommand::Upgrade).await,
            Command::Stop => self.0.requests.ask(ProcessCommand::Stop).await,
            Command::Kill { client } => {
                let kill = move || cards::kill(|row| row.id == client);
                match self.0.shared.workers.on_each(kill).await.into_iter().sum() {
                    0_usize => Err(Refusal::Invalid(format!("there is no client {client}"))),
                    _ => Ok(format!("killed client {client}")),
                }
            }
            _ => Err(Refusal::Invalid("unknown command".to_owned())),
        }
    }

    /// For the main thread.
    pub async fn next_request(&self) -> (ProcessCommand, Reply) {
        self.0.requests.next().await
    }

    /// By the servers' labels. A protocol applies them whenever it makes or changes a backend.
    pub fn server_overrides(
        &self,
        _protocol: &str,
        _backend: &str,
    ) -> BTreeMap<String, ServerOverride> {
        BTreeMap::new()
    }

    /// Whether new clients of a database are to be refused.
    pub fn is_disabled(&self, _protocol: &str, _backend: &str, _database: &str) -> bool {
        false
    }

    /// Call after backends have been made or changed, and before any client can reach a new one.
    pub fn apply_overrides(&self) {}

    /// For the process that takes over.
    pub fn export_overrides(&self) -> serde_json::Value {
        serde_json::Value::Null
    }

    /// Takes the place of those that there are, from the next [`Self::apply_overrides`].
    pub fn import_overrides(&self, _overrides: serde_json::Value) -> Result<(), serde_json::Error> {
        Ok(())
    }

    pub fn phase(&self) -> Phase {
        self.0.shared.lifecycle.phase()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    pub fn listeners(&self) -> Vec<ListenerRow> {
        self.0.listeners.upgrade().map(|listeners| lock(&listeners).rows()).unwrap_or_default()
    }

    pub async fn clients(&self) -> Vec<ClientRow> {
        let mut rows = self.0.shared.workers.on_each(|| cards::rows(|_| true)).await.concat();
        rows.sort_unstable_by_key(|row| row.id);
        rows
    }

    pub fn pools(&self) -> Vec<PoolRow> {
        self.0.shared.backends().iter().flat_map(|backend| backend.pools()).collect()
    }

    pub fn connections(&self) -> Vec<ConnectionRow> {
        self.0.shared.backends().iter().flat_map(|backend| backend.connections()).collect()
    }

    pub fn servers(&self) -> Vec<ServerRow> {
        let overseers = self.0.shared.backends().into_iter().filter_map(|it| it.overseer());
        overseers.flat_map(|overseer| overseer.servers()).collect()
    }
}
