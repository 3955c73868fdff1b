//! HAProxy's statistics: the `[stats]` table, and the pages that rules serve.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::log::TrafficLog;
use crate::{Address, Config, SocketFile};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    /// Listeners and backends of these names come first, and are numbered in this order.
    pub order: Vec<String>,
    /// `None` is the machine's name.
    pub node: Option<String>,
    pub description: Option<String>,
    pub sockets: Vec<Socket>,
}

/// It takes the commands of HAProxy's runtime API.
#[derive(Clone, Debug, PartialEq)]
pub struct Socket {
    pub address: Address,
    pub level: Level,
    pub file: SocketFile,
    /// How long it waits for a command, and for an answer to be taken.
    pub timeout: Duration,
}

impl Socket {
    pub fn new(address: Address) -> Self {
        let file = SocketFile { mode: 0o600, ..SocketFile::default() };
        Self { address, level: Level::Operator, file, timeout: Duration::from_secs(10) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    User,
    Operator,
    Admin,
}

/// The dashboard and the table of statistics, at every target that begins with `uri`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub uri: String,
    /// Whether it takes commands about servers.
    pub admin: bool,
    pub refresh: Option<Duration>,
    /// The names of all that it shows. Empty for everything.
    pub scope: Vec<String>,
    pub hide_version: bool,
    pub show_addresses: bool,
    /// Shown with the page's title.
    pub title: Option<String>,
}

/// How an HTTP or TCP listener appears in statistics and in a traffic log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reporting {
    /// Stands in for its name. Listeners that have the same are counted together.
    pub name: Option<String>,
    pub traffic_log: Option<TrafficLog>,
}

impl Config {
    /// Whether anything shows statistics, so that they have to be kept.
    pub fn keeps_stats(&self) -> bool {
        let mut rules = (self.http.listener.values().flat_map(|it| &it.policy.rules))
            .chain(self.http.backend.values().flat_map(|it| &it.policy.rules));
        !self.stats.sockets.is_empty() || rules.any(|rule| rule.stats.is_some() || rule.metrics)
    }

    /// Each with its listener's protocol and name.
    pub fn reportings(&self) -> impl Iterator<Item = (&'static str, &str, &Reporting)> {
        let http = self.http.listener.iter().map(|(name, it)| ("http", &**name, &it.reporting));
        http.chain(self.tcp.listener.iter().map(|(name, it)| ("tcp", &**name, &it.reporting)))
    }
}
