//! What a protocol tells the runtime about checking its servers.

use std::cell::Cell;

use stillwell_config::Address;
use stillwell_net::Deadline;

use crate::names::Names;

/// The check of one configured server. One that a reload leaves equal goes on undisturbed.
///
/// Checks run on a thread of their own, with an event loop like a worker's.
pub trait Probe: PartialEq + Send + Sync + 'static {
    /// Checks `address`, which is one of that server's, and gives up at `deadline`. Its connection
    /// counts in no budget.
    fn check(
        &self,
        names: &Names,
        address: &Address,
        deadline: &mut Deadline,
        progress: &Progress,
    ) -> impl Future<Output = Finding>;
}

/// How far a check has come.
#[derive(Default)]
pub struct Progress {
    pub layer: Cell<Layer>,
    /// Of an HTTP response.
    pub status: Cell<Option<u16>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layer {
    #[default]
    Connection,
    Tls,
    Application,
}

/// The texts are causes, for the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Pass,
    /// The server works, and asks for no new clients.
    Drain(String),
    Fail(String),
    TimedOut(String),
    /// The check could not be made, through no fault of the server's.
    Inconclusive,
}
