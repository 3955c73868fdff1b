//! The top of the model.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use crate::dns::Dns;
use crate::policy::Tally;
use crate::stats::Stats;
use crate::{Admin, Drain, Log, Process, http, postgres, tcp};

/// Everything that a running proxy is told.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// `None` means one for each CPU that the process may use.
    pub workers: Option<NonZeroUsize>,
    pub gathering: Gathering,
    /// Served at once by all HTTP and TCP listeners together.
    pub max_http_tcp_clients: Option<u32>,
    pub process: Process,
    pub drain: Drain,
    pub log: Log,
    pub admin: Option<Admin>,
    pub stats: Stats,
    pub dns: Dns,
    pub postgres: postgres::Section,
    pub http: Section<http::Listener, http::Backend>,
    pub tcp: Section<tcp::Listener, tcp::Backend>,
    pub tally: BTreeMap<String, Tally>,
}

impl Config {
    pub const MAX_WORKERS: u32 = 1024;
    /// No size or limit that counts things is larger.
    pub const MAX_COUNT: u32 = 1_000_000_000;
}

/// How long a worker may let events gather, so that one wake-up serves several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gathering {
    pub max_delay: Option<Duration>,
}

impl Default for Gathering {
    fn default() -> Self {
        Self { max_delay: Some(Duration::from_millis(2)) }
    }
}

/// One protocol's listeners and backends, by name.
///
/// In a loaded configuration, a backend that a listener names is in its own section.
#[derive(Clone, Debug, PartialEq)]
pub struct Section<L, B> {
    pub listener: BTreeMap<String, L>,
    pub backend: BTreeMap<String, B>,
}

impl<L, B> Default for Section<L, B> {
    fn default() -> Self {
        Self { listener: BTreeMap::new(), backend: BTreeMap::new() }
    }
}
