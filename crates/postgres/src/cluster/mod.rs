//! A backend's servers as the monitor sees them: their roles, and how far each standby has come.
//!
//! A `watch` for each server runs a `survey` on it, and the `machine` decides what follows. Workers
//! read the `view`, ask for `rounds`, `confirm` each new connection, and hold its `tether`. `changes` has
//! what reloads and operators do to it.

mod changes;
mod confirm;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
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
use std::time::{Duration, Instant, SystemTime};

use arc_swap::{ArcSwap, Guard};
pub(crate) use confirm::look;
use stillwell_runtime::{PoolName, Runtime};
pub(crate) use tether::Tether;
use tokio::sync::{Notify, oneshot};
pub(crate) use view::{Place, Round, Standby, Term, View};

use self::machine::{Finding, Line, Machine, Outcome, State};
use self::rounds::Rounds;
use self::tether::Tethers;
use self::watch::Login;
use crate::failover::Commands;
use crate::lock;
use crate::server::Servers;

/// It lasts as long as its backend, and is dormant while that has no monitor.
pub(crate) struct Cluster {
    view: ArcSwap<View>,
    rounds: Rounds,
    books: Box<Mutex<Option<Books>>>,
    /// Told of every new view.
    progress: Notify,
    /// Told of those that lead elsewhere.
    moves: Notify,
    /// Held by the client whose login stands in for the monitor's.
    pub(crate) scouting: tokio::sync::Mutex<()>,
    name: String,
    commands: Commands,
    servers: OnceLock<Weak<Servers>>,
}

/// Outcomes are carried out under its lock too, and so in order.
struct Books {
    machine: Machine,
    /// For each of the machine's members.
    posts: Vec<Post>,
    login: Login,
}

/// What is kept for one listed server, outside the machine.
struct Post {
    slot: usize,
    tethers: Tethers,
    /// Its latest state, and since when it has had that.
    state: (State, SystemTime),
    /// Its watch ends when this is dropped.
    watch: Option<oneshot::Sender<()>>,
}

impl Books {
    /// The place in the list of the server in `slot`, unless a reload has removed it.
    fn place(&self, slot: usize) -> Option<usize> {
        self.posts.iter().position(|post| post.slot == slot)
    }
}

impl Cluster {
    /// It is dormant until [`Self::reconfigure`] finds a monitor.
    pub(crate) fn new(runtime: &Runtime, name: &str) -> Arc<Self> {
        let cluster = Arc::new(Self {
            view: ArcSwap::from_pointee(View { is_dormant: true, ..View::default() }),
            rounds: Rounds::default(),
            books: Box::default(),
            progress: Notify::new(),
            moves: Notify::new(),
            scouting: tokio::sync::Mutex::default(),
            name: name.to_owned(),
            commands: Commands::start(runtime, name),
            servers: OnceLock::new(),
        });
        stats::observe(runtime.metrics(), &cluster);
        cluster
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

    /// `is_so` may depend only on where the view leads, not on how far standbys have come. Like
    /// [`Self::hasten_until`], it is also ready once the view is dormant.
    pub(crate) async fn until_moved(&self, is_so: impl FnMut(&View) -> bool) {
        self.until(&self.moves, is_so).await;
    }

    async fn until(&self, news: &Notify, mut is_so: impl FnMut(&View) -> bool) {
        loop {
            let notified = pin!(news.notified());
            if Some(self.view()).is_some_and(|view| view.is_dormant || is_so(&view)) {
                return;
            }
            notified.await;
        }
    }

    /// A connection to `server` has ended, so it and the other servers are looked at now.
    pub(crate) fn suspect(&self, server: usize) {
        tracing::debug!(backend = %self.name, server, "looking at the servers out of turn");
        lock(&self.books).iter_mut().for_each(|books| books.machine.suspect_all());
        self.rounds.wake_watches();
    }

    /// When `server` is next to be looked at. Its watch is woken if that may have come nearer.
    fn due(&self, server: usize, context: &mut Context<'_>) -> Option<Instant> {
        let demand = self.rounds.demand(server, context);
        let books = lock(&self.books);
        books.as_ref().and_then(|books| books.machine.due(books.place(server)?, demand))
    }

    /// Gives the round that the look is, or 0, and its timeout. `None` if the server is not listed.
    fn begin_look(&self, server: usize, now: Instant) -> Option<(Round, Duration)> {
        let mut books = lock(&self.books);
        let (place, Books { machine, .. }) = (books.as_ref()?.place(server)?, books.as_mut()?);
        let round = if machine.begin_look(place, now) { self.rounds.begin() } else { 0 };
        Some((round, machine.timeout()))
    }

    fn note(&self, server: usize, finding: Finding, began: Instant) {
        self.update(|books, now| {
            if let Some(place) = books.place(server) {
                books.machine.note(place, finding, began, now);
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut Books, Instant)) {
        let Some(servers) = self.servers.get().and_then(Weak::upgrade) else { return };
        if let Some(books) = &mut *lock(&self.books) {
            let now = Instant::now();
            change(books, now);
            self.review(&servers, books, now);
        }
    }

    fn review(&self, servers: &Servers, Books { machine, posts, .. }: &mut Books, now: Instant) {
        let Outcome { ended, mut view, lines, events } = machine.review(now);
        for (server, cause) in ended {
            posts[server].tethers.end(cause);
            servers.backend.retire_server(posts[server].slot);
        }
        view.rename(|server| posts[server].slot);
        self.publish(servers, view);
        for (post, member) in posts.iter_mut().zip(&machine.members) {
            if post.state.0 != member.state {
                post.state = (member.state, SystemTime::now());
            }
        }
        for Line { is_warning, server, text } in lines {
            let server =
                server.map(|server| tracing::field::display(&machine.members[server].label));
            match is_warning {
                true => tracing::warn!(backend = %self.name, server, "{text}"),
                false => tracing::info!(backend = %self.name, server, "{text}"),
            }
        }
        // An operator who has paused the backend may be restarting or replacing the primary.
        let holds_promotions = machine.may_have_primary()
            || machine.is_primary_disabled()
            || servers.backend.is_paused(&PoolName::default());
        self.commands.announce(events, holds_promotions);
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
