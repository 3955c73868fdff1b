//! Running the operator's commands when a server is lost or returns.
#![allow(dead_code, unused_variables)]

use stillwell_config::postgres as config;
use stillwell_runtime::Runtime;

/// Servers are named by their place in the backend's list.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub(crate) change: Change,
    /// The primary just before the change.
    pub(crate) old_primary: Option<usize>,
    /// The servers that counted as up just before it, in the order of the list.
    pub(crate) were_up: Vec<usize>,
    /// The primary after it.
    pub(crate) primary: Option<usize>,
    /// The standbys that answer after it: first whichever has received the most WAL, on the latest
    /// timeline, and otherwise in the order of the list.
    pub(crate) standbys: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Once for each outage, of a primary or a standby.
    Lost(usize),
    /// This server has become the primary in place of another, whoever promoted it.
    Promoted(usize),
    /// A server that was lost is in use again.
    Returned(usize),
}

pub(crate) struct Commands {}

impl Commands {
    /// `None` if the backend has no commands.
    pub(crate) fn start(runtime: &Runtime, name: &str, config: &config::Backend) -> Option<Self> {
        None
    }

    /// Never waits, and may be called on any thread.
    pub(crate) fn announce(&self, event: Event) {}
}
