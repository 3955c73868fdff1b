//! What the workers know of a backend's servers.

use std::time::Duration;

/// Numbers the monitor's readings of the primary's insert position, from 1.
pub(crate) type Round = u64;

/// Names one server's stay in one role, unbroken by a restart. No two are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term(pub(crate) u64);

#[derive(Debug, Default, PartialEq)]
pub(crate) struct View {
    /// The server that takes new writes just now.
    pub(crate) primary: Option<usize>,
    /// Its weight, if it takes a share of the reads.
    pub(crate) primary_weight: u32,
    /// Those that may take reads: up, on the primary's timeline, caught up since they joined,
    /// within `max_lag`, and with a weight or a rule that names them.
    pub(crate) standbys: Vec<Standby>,
    /// Where the backend's `target` leads.
    pub(crate) destination: Option<Place>,
    /// Why it leads nowhere, if it does.
    pub(crate) obstacle: Option<Obstacle>,
    /// The servers that are running but keep the monitor out, so that only clients' logins can
    /// tell their roles.
    pub(crate) unwatched: Vec<usize>,
    /// Whether any server lets the monitor in.
    pub(crate) is_watched: bool,
    /// The backend has no monitor, so the view leads nowhere and nobody is to wait for it.
    pub(crate) is_dormant: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Obstacle {
    /// It names no server, so anybody may be told.
    pub(crate) gist: &'static str,
    /// For clients that have logged in.
    pub(crate) explanation: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) server: usize,
    pub(crate) term: Term,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Standby {
    pub(crate) server: usize,
    pub(crate) term: Term,
    pub(crate) weight: u32,
    /// It has replayed all that the primary had inserted when this round began.
    pub(crate) has_replayed: Round,
    /// About how long it would take to replay a round that began now. `Duration::MAX` if that can't
    /// happen, as without a primary or where positions are hidden.
    pub(crate) delay: Duration,
}

impl Standby {
    pub(crate) fn place(&self) -> Place {
        Place { server: self.server, term: self.term }
    }
}

impl View {
    /// The destination, and then the standbys.
    pub(crate) fn places(&self) -> impl Iterator<Item = Place> {
        self.destination.into_iter().chain(self.standbys.iter().map(Standby::place))
    }

    /// Whether a client that waits for a server would do the same under both.
    pub(super) fn leads_like(&self, other: &Self) -> bool {
        (self.destination, &self.unwatched, self.is_dormant)
            == (other.destination, &other.unwatched, other.is_dormant)
            && self.places().eq(other.places())
    }

    /// The machine names servers by their places in the list, and all others by their slots.
    pub(super) fn rename(&mut self, slot_of: impl Fn(usize) -> usize) {
        let standbys = self.standbys.iter_mut().map(|standby| &mut standby.server);
        let destination = self.destination.iter_mut().map(|place| &mut place.server);
        for server in
            standbys.chain(destination).chain(&mut self.primary).chain(&mut self.unwatched)
        {
            *server = slot_of(*server);
        }
    }
}
