//! The proxy, with its servers and its clients.

pub(crate) mod config;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use self::config::{USERS, WEB_BACKENDS};
use crate::invariants::Invariant;
use crate::postgres::{self, Cluster};
use crate::run::Run;
use crate::site::Site;
use crate::support::Proxy;
use crate::web;

pub(crate) struct Stage {
    pub(crate) proxy: Proxy,
    pub(crate) cluster: Cluster,
    /// Two for each of the [`WEB_BACKENDS`].
    pub(crate) origins: Vec<Arc<Site>>,
    pub(crate) clients: Arc<Site>,
    traffic: JoinSet<()>,
    engine: Engine,
}

/// The one thread that runs all clients, origins and relays, until this is dropped.
struct Engine {
    handle: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Stage {
    pub(crate) fn set(run: &Arc<Run>) -> Self {
        let engine = Engine::start();
        let entered = engine.handle.enter();
        tokio::spawn(Arc::clone(run).keep_time());
        let origins: Vec<_> = (WEB_BACKENDS.iter())
            .flat_map(|backend| [0, 1].map(|number| web::start_origin(run, backend, number)))
            .collect();
        let cluster = Cluster::start(run);
        let proxy = Proxy::start(&config::config(&origins, &cluster.relays, false));
        proxy.wait_for_metric("stillwell_postgres_server_monitored", &[], 2);
        let (clients, traffic) = (Site::new(run, "clients"), JoinSet::new());
        drop(entered);
        Self { proxy, cluster, origins, clients, traffic, engine }
    }

    pub(crate) fn begin_traffic(&mut self, run: &Arc<Run>) {
        let (handle, site) = (&self.engine.handle, &self.clients);
        for backend in WEB_BACKENDS.repeat(4) {
            let addresses = ["", "_tls"].map(|it| self.proxy.address(&format!("{backend}{it}")));
            let client = web::Client::new(run, site, addresses, backend == "tcp");
            self.traffic.spawn_on(client.work(), handle);
        }
        for (listener, (users, _)) in ["routed", "bare"].into_iter().zip(USERS) {
            let client =
                |user| postgres::Client::new(run, site, self.proxy.address(listener), user);
            for user in users.repeat(4) {
                self.traffic.spawn_on(client(user).work(), handle);
            }
            self.traffic.spawn_on(client(users[0]).desert(), handle);
        }
    }

    /// The run must be over. Silent lines stay so until every client has had its answer.
    pub(crate) fn end_traffic(&mut self, run: &Run) {
        while let Some(ended) = self.engine.handle.block_on(self.traffic.join_next()) {
            ended.unwrap_or_else(|error| run.breach(Invariant::Service, error));
        }
        self.origins.iter().chain(&self.cluster.relays).for_each(|site| site.heal());
    }
}

impl Engine {
    fn start() -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = thread::spawn(move || drop(runtime.block_on(stopped)));
        Self { handle, thread: Some((stop, thread)) }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            thread.join().unwrap();
        }
    }
}
