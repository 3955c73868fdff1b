//! What a pool is told.

use std::time::Duration;

/// Limits on one scope: a key, a server or the whole backend. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// Counts sockets that are opening or closing too.
    pub connections: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyLimits {
    pub budget: Budget,
    /// Connections kept open without demand, as far as the budgets have room to spare.
    pub warm: u32,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub workers: usize,
    /// One for each server. Servers are named by their index here.
    pub servers: Vec<Budget>,
    /// Seeds the jitter.
    pub seed: u64,
    pub terms: Terms,
}

/// The settings that may change while the pool is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub backend: Budget,
    /// Dials in flight to one server.
    pub max_dials: u32,
    pub queue_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    /// Each connection gets 80 to 100% of this, so that those dialled together don't end together.
    pub max_lifetime: Option<Duration>,
}
