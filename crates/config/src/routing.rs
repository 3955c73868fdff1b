//! Which reads go to a PostgreSQL backend's standbys.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::cluster::Target;
use crate::policy::Pattern;
use crate::postgres::{Backend, PoolMode, Section};
use crate::{KeyPath, Violation};

#[derive(Clone, Debug, PartialEq)]
pub struct Routing {
    pub route_reads: bool,
    pub read_your_writes: Scope,
    /// The longest that a read waits for a standby to replay what its client has seen.
    pub max_replay_wait: Duration,
    /// Functions whose calls need the primary. These outrank `read_functions`.
    pub write_functions: Vec<Whole>,
    pub read_functions: Vec<Whole>,
    /// The first that matches decides.
    pub rules: Vec<ReadRule>,
}

impl Default for Routing {
    fn default() -> Self {
        Self {
            route_reads: false,
            read_your_writes: Scope::default(),
            max_replay_wait: Duration::from_millis(500),
            write_functions: Vec::new(),
            read_functions: Vec::new(),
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
}

/// It matches if each list that is not empty has a pattern that does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadRule {
    pub user: Vec<Whole>,
    pub database: Vec<Whole>,
    pub application_name: Vec<Whole>,
    pub query: Vec<Whole>,
    pub to: Destination,
}

impl ReadRule {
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
    let rules = table.join("read_rule");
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

/// Backends that would route no read, because all their pools are in session mode.
pub(crate) fn of_pool_modes(section: &Section) -> impl Iterator<Item = Violation> {
    let is_shared = |mode: Option<PoolMode>| mode.is_some_and(|mode| mode != PoolMode::Session);
    let is_idle = move |name: &String, backend: &Backend| {
        let mut databases = (section.database.values())
            .filter(|database| database.backend.as_ref().is_none_or(|own| own == name));
        backend.routing.route_reads
            && backend.pool_mode == PoolMode::Session
            && !databases.any(|database| is_shared(database.pool_mode))
            && !section.user.values().any(|user| is_shared(user.pool_mode))
    };
    section.backend.iter().filter(move |(name, backend)| is_idle(name, backend)).map(|(name, _)| {
        let table = KeyPath::of(&["postgres", "backend", name]);
        let message = "`route_reads` has no effect in session mode, where clients use the primary";
        Violation::new(table.join("route_reads"), message)
            .related(table.join("pool_mode"))
            .help("set `pool_mode = \"transaction\"` here, or for some database or user")
    })
}
