//! What the old and the new process say to each other in an upgrade.
//!
//! The link is the new one's standard input. The old sends an [`Offer`]. The new does all that can
//! fail and answers [`Progress::Prepared`], for which it gets the [`Estate`]. It begins to accept,
//! says [`Progress::Serving`], and only then does the old one stop. The link goes on to carry rounds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stillwell_runtime::Purpose;

/// Set for the new process, to the id of the old.
pub(super) const VARIABLE: &str = "STILLWELL_PREDECESSOR";

/// Followed by a descriptor for each socket.
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    pub(super) sockets: Vec<Offered>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Offered {
    pub(super) purpose: Purpose,
    /// Whether its file is to be removed with it, which one of a service manager's is not.
    pub(super) owns_file: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Progress {
    Prepared,
    Serving { version: String, pid: u32 },
    Failed { error: String },
}

/// Followed by the link to each of `predecessors`.
#[derive(Serialize, Deserialize)]
pub(super) struct Estate {
    pub(super) overrides: Value,
    pub(super) verdicts: BTreeMap<String, Value>,
    /// The ids of still earlier processes.
    pub(super) predecessors: Vec<u32>,
}
