//! What reloads and operators change in a monitor while it runs, and what operators see of it.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use stillwell_config::Server;
use stillwell_runtime::operations::{Seconds, ServerRow};
use stillwell_runtime::{Runtime, StartError};
use tokio::sync::oneshot;

use super::machine::{Machine, State};
use super::watch::{Login, Watch};
use super::{Books, Cluster, Post, View};
use crate::lock;
use crate::server::Servers;

impl Cluster {
    /// Follows the latest edition of `servers`, whose list is `wanted`. What is known of a server
    /// stays, and so does the connection that watches it, unless the backend `redials`.
    pub(crate) fn reconfigure(
        self: &Arc<Self>,
        runtime: &Runtime,
        servers: &Arc<Servers>,
        wanted: &[(usize, Server)],
        redials: bool,
    ) -> Result<(), StartError> {
        self.servers.get_or_init(|| Arc::downgrade(servers));
        let edition = Arc::clone(&servers.edition());
        let (config, mut books) = (&edition.config, lock(&self.books));
        let Some(monitor) = &config.cluster.monitor else {
            self.commands.stop();
            *books = None;
            self.publish(servers, View { is_dormant: true, ..View::default() });
            return Ok(());
        };
        let (thread, login) = (runtime.checks()?, Login::new(config, monitor));
        let books = books.get_or_insert_with(|| Books {
            machine: Machine::new(config, monitor),
            posts: Vec::new(),
            login: login.clone(),
        });
        let origins: Vec<_> = wanted.iter().map(|&(slot, _)| books.place(slot)).collect();
        books.machine.reconfigure(config, monitor, &origins);
        books.machine.steer(wanted.iter().map(|(_, server)| server));
        self.commands.reconfigure(runtime.metrics(), config, &origins);
        let mut former: Vec<_> = books.posts.drain(..).map(Some).collect();
        let logs_in_anew = redials || books.login != login;
        for (&(slot, _), origin) in wanted.iter().zip(origins) {
            let mut post = origin.and_then(|origin| former[origin].take()).unwrap_or_else(|| {
                let state = (State::Unknown, SystemTime::now());
                Post { slot, tethers: Default::default(), state, watch: None }
            });
            if logs_in_anew || post.watch.is_none() {
                let (stop, stopped) = oneshot::channel();
                post.watch = Some(stop);
                let (cluster, login, servers) =
                    (Arc::clone(self), login.clone(), Arc::downgrade(servers));
                thread.spawn(move || Watch::new(cluster, slot, &login).run(servers, stopped));
            }
            books.posts.push(post);
        }
        books.login = login;
        // What is under way on a server that is no longer listed may finish there.
        former.iter().flatten().for_each(|post| post.tethers.end(None));
        self.review(servers, books, Instant::now());
        Ok(())
    }

    /// Takes the states and weights of the listed servers.
    pub(crate) fn steer(&self, wanted: &[(usize, Server)]) {
        self.update(|books, _| books.machine.steer(wanted.iter().map(|(_, server)| server)));
        if let Some(servers) = self.servers.get().and_then(|servers| servers.upgrade()) {
            // The view may be as it was, and yet other pools or servers are to be kept warm.
            let _books = lock(&self.books);
            let view = self.view.load_full();
            servers.prepare_for(&view, &view);
        }
    }

    /// Lets the lost standbys rejoin whose slots are `meant`.
    pub(crate) fn attach(&self, is_meant: impl Fn(usize) -> bool) {
        self.update(|Books { machine, posts, .. }, _| {
            let meant = posts.iter().enumerate().filter(|(_, post)| is_meant(post.slot));
            meant.for_each(|(place, _)| machine.attach(place));
        });
    }

    pub(crate) fn stop_commands(&self) {
        self.commands.stop();
    }

    /// Fills in what the monitor knows of the server in `slot`.
    pub(crate) fn describe(&self, slot: usize, row: &mut ServerRow) {
        let Some(books) = &*lock(&self.books) else { return };
        let Some(place) = books.place(slot) else { return };
        let member = &books.machine.members[place];
        row.state = match member.state {
            State::Unknown => "unchecked",
            State::Primary | State::Standby => "ready",
            State::CatchingUp | State::Lagging | State::OtherTimeline => "ready",
            State::Superseded | State::Contested | State::Stranger => "down",
            State::Detached | State::Unanswering | State::Down => "down",
        };
        row.reason = member.why_unused();
        row.role =
            member.sight.as_ref().map(|it| if it.is_standby { "standby" } else { "primary" });
        row.lag = member.lag.map(|lag| Seconds(lag.time));
        row.lag_bytes = member.lag.map(|lag| lag.bytes);
        row.changed = row.changed.max(Some(books.posts[place].state.1));
    }
}
