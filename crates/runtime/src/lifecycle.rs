//! Where the process is in its life, and whether it may act for the whole instance.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock, watch};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    #[default]
    Starting,
    Serving,
    /// It is about to stop.
    Draining,
    /// A new process has its sockets, so the service is still ready.
    Superseded,
}

#[derive(Clone, Default)]
pub struct Lifecycle {
    phase: watch::Sender<Phase>,
    lead: Arc<RwLock<()>>,
}

impl Lifecycle {
    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.send_replace(phase);
    }

    /// Hold this while doing what only one process of an instance may, such as a failover. It is
    /// not given out during an upgrade, and never again once that has worked.
    pub async fn lead(&self) -> OwnedRwLockReadGuard<()> {
        Arc::clone(&self.lead).read_owned().await
    }

    /// Waits for those who [lead](Self::lead), and keeps others from it while the guard lasts.
    pub async fn stand_back(&self) -> OwnedRwLockWriteGuard<()> {
        Arc::clone(&self.lead).write_owned().await
    }
}
