//! A backend's servers as the monitor sees them: their roles, and how far each standby has come.
//!
//! A `watch` for each server runs a `survey` on it, and the `machine` decides what follows. Workers
//! read the `view`, ask for `rounds`, `confirm` each new connection, and hold its `tether`.

mod confirm;
mod history;
mod machine;
mod rounds;
mod sight;
mod stats;
mod survey;
mod tether;
mod view;
mod watch;

use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::Context;
use std::time::Instant;

use arc_swap::{ArcSwap, Guard};
pub(crate) use confirm::look;
use stillwell_config::postgres as config;
use stillwell_runtime::{Runtime, StartError};
pub(crate) use tether::Tether;
use tokio::sync::Notify;
pub(crate) use view::{Place, Round, Standby, Term, View};

use self::machine::{Finding, Line, Machine, Outcome};
use self::rounds::Rounds;
use self::tether::Tethers;
use self::watch::Watch;
use crate::failover::Commands;
use crate::lock;
use crate::login::Credential;
use crate::server::Servers;

pub(crate) struct Cluster {
    view: ArcSwap<View>,
    rounds: Rounds,
    books: Box<Mutex<Books>>,
    /// Told of every new view.
    progress: Notify,
    /// Told of those that lead elsewhere.
    moves: Notify,
    /// Held by the client whose login stands in for the monitor's.
    pub(crate) scouting: tokio::sync::Mutex<()>,
    name: String,
    commands: Option<Commands>,
    servers: OnceLock<Weak<Servers>>,
}

/// Outcomes are carried out under its lock too, and so in order.
struct Books {
    machine: Machine,
    tethers: Vec<Tethers>,
}

impl Cluster {
    /// `None` if the backend has no monitor. It knows nothing until [`Self::watch`].
    pub(crate) fn new(
        runtime: &Runtime,
        name: &str,
        config: &config::Backend,
    ) -> Option<Arc<Self>> {
        let mut machine = Machine::new(config, config.cluster.monitor.as_ref()?);
        let tethers = machine.members.iter().map(|_| Tethers::default()).collect();
        let cluster = Arc::new(Self {
            view: ArcSwap::from_pointee(machine.review(Instant::now()).view),
            rounds: Rounds::new(machine.members.len()),
            books: Box::new(Mutex::new(Books { machine, tethers })),
            progress: Notify::new(),
            moves: Notify::new(),
            scouting: tokio::sync::Mutex::default(),
            name: name.to_owned(),
            commands: Commands::start(runtime, name, config),
            servers: OnceLock::new(),
        });
        stats::observe(runtime.metrics(), &cluster);
        Some(cluster)
    }

    /// Starts the monitor, if `servers` have one.
    pub(crate) fn watch(runtime: &Runtime, servers: &Arc<Servers>) -> Result<(), StartError> {
        let config = &servers.config;
        let (Some(cluster), Some(monitor)) = (&servers.cluster, &config.cluster.monitor) else {
            return Ok(());
        };
        let (thread, servers) = (runtime.checks()?, Arc::downgrade(servers));
        cluster.servers.get_or_init(|| servers.clone());
        for server in 0..config.pooling.servers.len() {
            let password = monitor.password.as_ref().or(config.password.as_ref());
            let credential = password.map(Credential::configured);
            let (cluster, monitor, servers) =
                (Arc::clone(cluster), monitor.clone(), servers.clone());
            thread.spawn(move || Watch::new(cluster, server, &monitor, credential).run(servers));
        }
        Ok(())
    }

    /// Not to be held across an await.
    #[inline]
    pub(crate) fn view(&self) -> Guard<Arc<View>> {
        self.view.load()
    }

    /// The first round that begins after this call, and so covers every commit that has been heard
    /// of. That round follows soon.
    #[inline]
    pub(crate) fn mark(&self) -> Round {
        self.rounds.mark()
    }

    /// Has rounds follow each other quickly until `is_enough` or the future is dropped.
    pub(crate) async fn hasten_until(&self, is_enough: impl FnMut(&View) -> bool) {
        let _haste = self.rounds.hasten();
        self.until(&self.progress, is_enough).await;
    }

    /// `is_so` may depend only on where the view leads, not on how far standbys have come.
    pub(crate) async fn until_moved(&self, is_so: impl FnMut(&View) -> bool) {
        self.until(&self.moves, is_so).await;
    }

    async fn until(&self, news: &Notify, mut is_so: impl FnMut(&View) -> bool) {
        loop {
            let notified = pin!(news.notified());
            if is_so(&self.view()) {
                return;
            }
            notified.await;
        }
    }

    /// A connection to `server` has ended, so it and the other servers are looked at now.
    pub(crate) fn suspect(&self, server: usize) {
        tracing::debug!(backend = %self.name, server, "looking at the servers out of turn");
        lock(&self.books).machine.suspect_all();
        self.rounds.wake_watches();
    }

    /// When `server` is next to be looked at. Its watch is woken if that may have come nearer.
    fn due(&self, server: usize, context: &mut Context<'_>) -> Option<Instant> {
        let demand = self.rounds.demand(server, context);
        lock(&self.books).machine.due(server, demand)
    }

    /// Gives the round that the look is, or 0.
    fn begin_look(&self, server: usize, now: Instant) -> Round {
        let is_round = lock(&self.books).machine.begin_look(server, now);
        if is_round { self.rounds.begin() } else { 0 }
    }

    fn note(&self, server: usize, finding: Finding, began: Instant) {
        self.update(|machine, now| machine.note(server, finding, began, now));
    }

    fn update(&self, change: impl FnOnce(&mut Machine, Instant)) {
        let Some(servers) = self.servers.get().and_then(Weak::upgrade) else { return };
        let Books { machine, tethers } = &mut *lock(&self.books);
        let now = Instant::now();
        change(machine, now);
        let Outcome { ended, view, lines, events } = machine.review(now);
        for (server, cause) in ended {
            tethers[server].end(cause);
            servers.backend.retire_server(server);
        }
        self.publish(&servers, view);
        for Line { is_warning, server, text } in lines {
            let server =
                server.map(|server| tracing::field::display(&machine.members[server].label));
            match is_warning {
                true => tracing::warn!(backend = %self.name, server, "{text}"),
                false => tracing::info!(backend = %self.name, server, "{text}"),
            }
        }
        if let Some(commands) = &self.commands {
            commands.announce(events, machine.may_have_primary());
        }
        self.rounds.wake_watches();
    }

    fn publish(&self, servers: &Servers, view: View) {
        let old = self.view.load_full();
        if *old == view {
            return;
        }
        let has_moved = !view.leads_like(&old);
        if has_moved {
            servers.prepare_for(&old, &view);
        }
        self.view.store(Arc::new(view));
        if has_moved {
            self.moves.notify_waiters();
        }
        self.progress.notify_waiters();
    }
}
