//! What is said in a round.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shares::{Claims, Grants};

/// From the newest process to one that drains.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Round {
    pub(super) grants: Grants,
    /// The operators', whenever they have changed.
    pub(super) overrides: Option<Value>,
    pub(super) reopen_logs: bool,
    /// Each with a random number, since the answer may go to a later process.
    pub(super) requests: Vec<(u64, Vec<u8>)>,
}

/// The reply to a [`Round`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    pub(super) claims: Claims,
    pub(super) clients: usize,
    /// To the requests of this or earlier rounds.
    pub(super) answers: Vec<(u64, bool)>,
}
