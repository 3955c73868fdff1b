//! Which reads go to a PostgreSQL backend's standbys.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::postgres::Backend;
use crate::{KeyPath, Violation};

#[derive(Clone, Debug, PartialEq)]
pub struct Routing {
    pub route_reads: bool,
    pub read_your_writes: Scope,
    /// The longest that a read waits for a standby to replay what its client has seen.
    pub max_replay_wait: Duration,
}

impl Default for Routing {
    fn default() -> Self {
        Self {
            route_reads: false,
            read_your_writes: Scope::default(),
            max_replay_wait: Duration::from_millis(500),
        }
    }
}

/// Whose writes a client's reads are sure to see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Off,
    #[default]
    Client,
    Pool,
}

pub(crate) fn violations(_table: &KeyPath, _backend: &Backend) -> Vec<Violation> {
    Vec::new()
}
