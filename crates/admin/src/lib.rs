//! The admin listener: metrics, probes, the JSON API and the dashboard, on the control thread.

mod api;
mod connection;
mod dashboard;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod guard;
mod prometheus;
mod server;
mod stats;

use std::sync::Arc;
use std::time::Duration;

use stillwell_config::{Address, Admin, Config, Secret};
use stillwell_runtime::net::Binding;
use stillwell_runtime::operations::Pages;
use stillwell_runtime::{Rollout, Wanted};
use tokio::sync::watch;

use crate::server::Server;
use crate::stats::{Site, Statistics};

/// The protocol and the name of the admin listener.
pub const NAME: &str = "admin";

/// The protocol of the sockets of `[stats]`.
const STATS: &str = "stats";

/// How long the end of the process waits for answers to be taken.
const LAST_ANSWERS: Duration = Duration::from_secs(3);

/// The `[admin]` and `[stats]` tables, running.
#[derive(Default)]
pub struct Deployment {
    token: watch::Sender<Option<Secret>>,
    /// Each connection has a receiver.
    is_ending: watch::Sender<bool>,
    statistics: Option<Arc<Statistics>>,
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
        rollout.serve(NAME, NAME, |socket, stop| {
            // Each socket has its own turns at the lists, which a caller that doesn't read can hold.
            let routes = api::routes(runtime.operations(), self.token.subscribe());
            let server = Server { routes, is_ending: self.is_ending.clone() };
            runtime.control().spawn(server.accept(socket, stop));
        });
    }

    /// `names` are those of [`Self::stats_socket_names`].
    pub fn wanted_for_stats<'a>(config: &'a Config, names: &'a [String]) -> Vec<Wanted<'a>> {
        let wanted = config.stats.sockets.iter().zip(names).map(|(socket, listener)| {
            let (address, binding) =
                (&socket.address, Binding { mode: socket.file.mode, ..Binding::default() });
            let file = matches!(address, Address::Unix(_)).then_some(&socket.file);
            Wanted { protocol: STATS, listener, address, binding, file }
        });
        wanted.collect()
    }

    /// Each goes by its address, so that it keeps its level wherever a reload puts it in the list.
    pub fn stats_socket_names(config: &Config) -> Vec<String> {
        config.stats.sockets.iter().map(|socket| socket.address.to_string()).collect()
    }

    /// Gives what answers the rules that have `stats` or `metrics`.
    pub fn pages(&mut self, rollout: &Rollout<'_>) -> Arc<dyn Pages> {
        Arc::new(Site(Arc::clone(self.statistics(rollout))))
    }

    /// Call once the listeners and backends of `config` are running.
    pub fn apply_stats(&mut self, rollout: &mut Rollout<'_>, config: &Config) {
        let (statistics, runtime) = (Arc::clone(self.statistics(rollout)), rollout.runtime());
        statistics.configure(config);
        for name in Self::stats_socket_names(config) {
            rollout.serve(STATS, &name, |socket, stop| {
                let (statistics, is_ending) = (Arc::clone(&statistics), self.is_ending.clone());
                runtime.control().spawn(stats::accept(
                    statistics,
                    (socket, name.clone()),
                    is_ending,
                    stop,
                ));
            });
        }
    }

    fn statistics(&mut self, rollout: &Rollout<'_>) -> &Arc<Statistics> {
        self.statistics.get_or_insert_with(|| Statistics::start(rollout.runtime()))
    }

    /// For the end of the process: ready once the requests under way have been answered.
    pub async fn finished(&self) {
        self.is_ending.send_replace(true);
        let _ = tokio::time::timeout(LAST_ANSWERS, self.is_ending.closed()).await;
    }
}
