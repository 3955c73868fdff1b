//! Which reads go to a PostgreSQL backend's standbys.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::cluster::Target;
use crate::policy::Pattern;
use crate::postgres::Backend;
use crate::{KeyPath, Server, Violation};

#[derive(Clone, Debug, PartialEq)]
pub struct Routing {
    pub route_reads: bool,
    pub read_your_writes: Scope,
    /// The longest that a read waits for a standby to replay what its client has seen.
    pub max_replay_wait: Duration,
    /// The primary takes a share of the reads too, by its weight.
    pub read_from_primary: bool,
    pub spread_reads: Spread,
    /// A client that has written reads from the primary for good.
    pub stay_after_write: bool,
    /// Functions whose calls need the primary. These outrank `read_functions`.
    pub write_functions: Vec<Whole>,
    pub read_functions: Vec<Whole>,
    pub other_functions: OtherFunctions,
    /// The first that matches decides.
    pub rules: Vec<ReadRule>,
}

impl Default for Routing {
    fn default() -> Self {
        Self {
            route_reads: false,
            read_your_writes: Scope::default(),
            max_replay_wait: Duration::from_millis(500),
            read_from_primary: false,
            spread_reads: Spread::default(),
            stay_after_write: false,
            write_functions: Vec::new(),
            read_functions: Vec::new(),
            other_functions: OtherFunctions::default(),
            rules: Vec::new(),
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
    /// The client's own, though it may see older data than it has read before.
    WritesOnly,
}

/// What a server is drawn for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Spread {
    #[default]
    Statement,
    Session,
}

/// Who decides on a call of a function that neither list has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OtherFunctions {
    #[default]
    Catalog,
    Primary,
    /// A standby tries it, and refuses it if it writes.
    Standby,
}

/// It matches if each list that is not empty has a pattern that does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadRule {
    pub user: Vec<Whole>,
    pub database: Vec<Whole>,
    pub application_name: Vec<Whole>,
    pub query: Vec<Whole>,
    pub to: Destination,
    /// A server's name or address. In a loaded configuration, present exactly for
    /// [`Destination::Server`].
    pub server: Option<String>,
    /// In hundredths. The rest of the reads go elsewhere.
    pub share: Option<u32>,
}

impl ReadRule {
    fn violation(&self, table: &KeyPath, servers: &[Server]) -> Option<Violation> {
        let is_listed = |label: &String| servers.iter().any(|server| server.label() == *label);
        let (key, related, message) = match &self.server {
            None if self.to == Destination::Server => {
                ("to", "server", "`to = \"server\"` needs a `server`")
            }
            Some(_) if self.to != Destination::Server => {
                ("server", "to", "`server` needs `to = \"server\"`")
            }
            Some(label) if !servers.is_empty() && !is_listed(label) => {
                ("server", "to", "`server` is the name of none of the backend's servers")
            }
            _ if !self.query.is_empty() && (self.server.is_some() || self.share.is_some()) => {
                ("query", "to", "a rule with a `query` can have no `server` or `share`")
            }
            _ => return None,
        };
        Some(Violation::new(table.join(key), message).related(table.join(related)))
    }

    fn matches_all(&self) -> bool {
        [&self.user, &self.database, &self.application_name, &self.query]
            .iter()
            .all(|patterns| patterns.is_empty())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Destination {
    #[default]
    Primary,
    Standby,
    /// The one that the rule names, whatever its role.
    Server,
}

/// A regular expression that must match all of a text, in any case.
#[derive(Clone, Debug, PartialEq)]
pub struct Whole {
    written: String,
    anchored: Pattern,
}

impl Whole {
    /// The error is that of [`Pattern::new`].
    pub fn new(text: &str) -> Result<Self, String> {
        // Alone first, since `a)(b` would pass between parentheses.
        Pattern::new(text)?;
        Ok(Self { written: text.to_owned(), anchored: Pattern::new(&format!("(?i)^(?:{text})$"))? })
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        self.anchored.is_match(text)
    }
}

pub(crate) fn violations(table: &KeyPath, backend: &Backend) -> Vec<Violation> {
    let routing = &backend.routing;
    if !routing.route_reads {
        return unused_keys(table, routing);
    }
    let mut broken = Vec::from_iter(missing_need(table, backend));
    if routing.stay_after_write && routing.read_your_writes == Scope::Off {
        let message = "`stay_after_write` has no effect with `read_your_writes = \"off\"`";
        broken.push(Violation::new(table.join("stay_after_write"), message));
    }
    let rules = table.join("read_rule");
    for (index, rule) in routing.rules.iter().enumerate() {
        broken.extend(rule.violation(&rules.element(index), &backend.pooling.servers));
    }
    if let Some(last) = routing.rules.iter().position(ReadRule::matches_all)
        && last + 1 < routing.rules.len()
    {
        let message = "this rule is never reached, since the one before it matches everything";
        broken.push(Violation::new(rules.element(last + 1), message).related(rules.element(last)));
    }
    broken
}

fn unused_keys(table: &KeyPath, routing: &Routing) -> Vec<Violation> {
    let default = Routing::default();
    let keys = [
        ("read_your_writes", routing.read_your_writes != default.read_your_writes),
        ("max_replay_wait", routing.max_replay_wait != default.max_replay_wait),
        ("read_from_primary", routing.read_from_primary),
        ("spread_reads", routing.spread_reads != default.spread_reads),
        ("stay_after_write", routing.stay_after_write),
        ("other_functions", routing.other_functions != default.other_functions),
        ("write_functions", !routing.write_functions.is_empty()),
        ("read_functions", !routing.read_functions.is_empty()),
        ("read_rule", !routing.rules.is_empty()),
    ];
    let unused = keys.into_iter().filter(|&(_, is_set)| is_set).map(|(key, _)| {
        Violation::new(table.join(key), format!("`{key}` has no effect without `route_reads`"))
            .related(table.join("route_reads"))
            .help("set `route_reads = true`, or remove it")
    });
    unused.collect()
}

fn missing_need(table: &KeyPath, backend: &Backend) -> Option<Violation> {
    let (key, need, help) = if backend.pooling.servers.len() < 2 {
        ("servers", "several `servers`", "list the primary and its standbys")
    } else if backend.target() != Target::Primary {
        ("target", "`target = \"primary\"`", "all that is not a read must reach the primary")
    } else if backend.cluster.monitor.is_none() {
        let help = "add `monitor = { user = \"NAME\" }`, which finds the standbys and their lag";
        ("monitor", "a `monitor`", help)
    } else {
        return None;
    };
    let message = format!("`route_reads` needs {need}");
    Some(Violation::new(table.join("route_reads"), message).related(table.join(key)).help(help))
}
