//! What is said in a round.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shares::{Claims, Grants};
use crate::operations::PoolRow;

/// From the newest process to one that drains.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Round {
    pub(super) grants: Grants,
    /// The operators', whenever they have changed.
    pub(super) overrides: Option<Value>,
    pub(super) reopen_logs: bool,
    pub(super) list_holdings: bool,
    /// Each with a random number, since the answer may go to a later process.
    pub(super) requests: Vec<(u64, Vec<u8>)>,
}

/// The reply to a [`Round`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    pub(super) claims: Claims,
    pub(super) clients: usize,
    pub(super) holdings: Vec<Holding>,
    /// To the requests of this or earlier rounds.
    pub(super) answers: Vec<(u64, bool)>,
}

/// The connections that an earlier process has in one pool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub pid: u32,
    pub protocol: String,
    pub backend: String,
    pub server: Option<String>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub connections: usize,
}

impl Holding {
    pub(super) fn of(pool: PoolRow) -> Option<Self> {
        let connections = pool.opening + pool.busy + pool.idle + pool.closing;
        let PoolRow { protocol, backend, server, database, user, .. } = pool;
        let (pid, protocol) = (std::process::id(), protocol.to_owned());
        (connections > 0).then_some(Self {
            pid,
            protocol,
            backend,
            server,
            database,
            user,
            connections,
        })
    }
}
