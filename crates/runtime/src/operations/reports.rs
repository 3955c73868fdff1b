//! What statistics are made of, and the pages that show them on a listener.

use std::pin::Pin;

use stillwell_config::balance::ServerState;
use stillwell_config::stats::Page;

use super::{ListenerRow, Operations, ServerRow};
use crate::Totals;
use crate::balanced::{Checkup, Downtime};
use crate::runtime::lock;

pub struct ListenerReport {
    /// Without its sockets.
    pub row: ListenerRow,
    pub accepted: u64,
    pub totals: Totals,
}

pub struct BackendReport {
    pub protocol: &'static str,
    pub name: String,
    pub totals: Totals,
    /// For a server to be chosen.
    pub waiting: u64,
    pub downtime: Downtime,
    /// In the order of the configuration.
    pub servers: Vec<ServerReport>,
}

/// A configured server. Its addresses are counted together, and the best stands for them.
pub struct ServerReport {
    pub row: ServerRow,
    /// What the operator or the configuration wants, whatever its health.
    pub order: ServerState,
    pub totals: Totals,
    pub downtime: Downtime,
    /// Those that it failed while it was in service.
    pub failed_checks: u64,
    pub checkup: Option<Checkup>,
}

impl Operations {
    pub fn listener_reports(&self) -> Vec<ListenerReport> {
        self.0.listeners.upgrade().map(|listeners| lock(&listeners).reports()).unwrap_or_default()
    }

    /// Of HTTP and TCP.
    pub fn backend_reports(&self) -> Vec<BackendReport> {
        self.configured_backends().iter().filter_map(|it| it.overseer()?.report()).collect()
    }
}

/// Answers the requests that rules give to the statistics or to the metrics.
pub trait Pages: Send + Sync {
    /// Any executor may run the future, and the work is done elsewhere.
    fn serve(&self, request: PageRequest) -> Pin<Box<dyn Future<Output = PageResponse>>>;
}

pub struct PageRequest {
    /// `None` for the metrics.
    pub page: Option<Page>,
    pub method: String,
    pub target: String,
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub body: Vec<u8>,
    /// What its commands are logged with.
    pub caller: String,
}

pub struct PageResponse {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}
