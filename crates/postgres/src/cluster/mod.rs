//! A backend's servers as the monitor sees them: their roles, and how far each standby has come.
#![allow(dead_code, unused_variables)]

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};

/// Numbers the monitor's readings of the primary's insert position, from 1.
pub(crate) type Round = u64;

/// Names one server's stay in one role, unbroken by a restart. No two are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term(pub(crate) u64);

#[derive(Default)]
pub(crate) struct View {
    /// The server that takes new writes just now.
    pub(crate) primary: Option<usize>,
    /// Those that may take reads: up, on the primary's timeline, caught up since they joined,
    /// within `max_lag`, and with a weight.
    pub(crate) standbys: Vec<Standby>,
    /// The last round whose reading has come. It stays 0 where positions are hidden.
    pub(crate) latest: Round,
}

#[derive(Clone, Copy, Debug)]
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

pub(crate) struct Cluster {
    view: ArcSwap<View>,
}

impl Cluster {
    /// Not to be held across an await.
    pub(crate) fn view(&self) -> Guard<Arc<View>> {
        self.view.load()
    }

    /// The first round that begins after this call, and so covers every commit that has been heard
    /// of. That round follows soon.
    pub(crate) fn mark(&self) -> Round {
        1
    }

    /// Has rounds follow each other quickly until `is_enough` or the future is dropped.
    pub(crate) async fn hasten_until(&self, is_enough: impl FnMut(&View) -> bool) {}

    /// A connection to `server` has ended, so it and the other servers are looked at now.
    pub(crate) fn suspect(&self, server: usize) {}
}

/// Ties a connection to the term in which its server's role was confirmed.
pub(crate) struct Tether {
    pub(crate) term: Term,
    /// It was confirmed as a standby.
    pub(crate) is_standby: bool,
}

impl Tether {
    /// Ready, with the cause, once nothing more may be sent to the server or expected of it.
    pub(crate) fn poll_cut(&self, context: &mut Context<'_>) -> Poll<&'static str> {
        Poll::Pending
    }
}
