//! The admin listener: metrics, probes, the JSON API and the dashboard, on the control thread.

mod api;
mod connection;
mod dashboard;
mod guard;
mod prometheus;
mod server;

use std::time::Duration;

use stillwell_config::{Address, Admin, Secret};
use stillwell_runtime::net::Binding;
use stillwell_runtime::{Rollout, Wanted};
use tokio::sync::watch;

use crate::server::Server;

/// The protocol and the name of the admin listener.
pub const NAME: &str = "admin";

/// How long the end of the process waits for answers to be taken.
const LAST_ANSWERS: Duration = Duration::from_secs(3);

/// The `[admin]` table, running.
#[derive(Default)]
pub struct Deployment {
    token: watch::Sender<Option<Secret>>,
    /// Each connection has a receiver.
    is_ending: watch::Sender<bool>,
}

impl Deployment {
    pub fn wanted(admin: &Admin) -> Vec<Wanted<'_>> {
        let is_ipv4 = |address: &Address| matches!(address, Address::Ip(ip) if ip.is_ipv4());
        let wanted = admin.addresses.iter().map(|address| {
            let is_twin = |other: &Address| is_ipv4(other) && other.port() == address.port();
            let v6_only = !is_ipv4(address) && admin.addresses.iter().any(is_twin);
            let binding = Binding { mode: admin.socket_mode, v6_only, ..Binding::default() };
            Wanted { protocol: NAME, listener: NAME, address, binding, file: None }
        });
        wanted.collect()
    }

    pub fn apply(&mut self, rollout: &mut Rollout<'_>, admin: Option<&Admin>) {
        self.token.send_replace(admin.and_then(|admin| admin.token.clone()));
        let runtime = rollout.runtime();
        let server = Server {
            routes: api::routes(runtime.operations(), self.token.subscribe()),
            is_ending: self.is_ending.clone(),
        };
        rollout.serve(NAME, NAME, |socket, stop| {
            runtime.control().spawn(server.clone().accept(socket, stop));
        });
    }

    /// For the end of the process: ready once the requests under way have been answered.
    pub async fn finished(&self) {
        self.is_ending.send_replace(true);
        let _ = tokio::time::timeout(LAST_ANSWERS, self.is_ending.closed()).await;
    }
}
