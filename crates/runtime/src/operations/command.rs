//! What operators can ask for.

use serde::{Deserialize, Serialize};
use stillwell_config::balance::ServerState;

use super::{Seconds, Target};

/// Every variant has braces, or serde would pass over its unknown fields, and a `stop` that was meant
/// for one `target` would end the process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(tag = "command", rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
    Reload {},
    Upgrade {},
    /// Drains, and then ends the process.
    Stop {},
    /// Returns once no connection is lent. If one is at `timeout`, it resumes and names its holder.
    Pause {
        target: Target,
        timeout: Seconds,
    },
    Resume {
        target: Target,
    },
    /// Replaces connections as they fall idle. With `wait`, it returns once all have been.
    Reconnect {
        target: Target,
        wait: Option<Seconds>,
    },
    /// A server takes no new clients. With `wait`, it returns once nothing is in flight there.
    Drain {
        target: Target,
        wait: Option<Seconds>,
    },
    /// A server takes no work at all, or a database no new clients.
    Disable {
        target: Target,
    },
    Enable {
        target: Target,
    },
    Weight {
        target: Target,
        weight: u32,
    },
    /// Drops the overrides of a target, so that the configuration holds again.
    Reset {
        target: Target,
    },
    Kill {
        client: u64,
    },
    /// Every client of a target.
    KillAll {
        target: Target,
    },
}

/// What an operator has put in the place of a server's configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ServerOverride {
    pub state: Option<ServerState>,
    pub weight: Option<u32>,
}

/// Why a command was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It names nothing that there is, or makes no sense.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TimedOut(String),
    #[error("{0}")]
    Failed(String),
}
