//! The commands that are run when a PostgreSQL server is lost or returns.

mod rules;
mod script;

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

pub(crate) use self::rules::{shared_server, violations};
pub use self::script::{Script, ScriptError};
use crate::{Address, Server};

#[derive(Clone, Debug, PartialEq)]
pub struct Commands {
    pub failover: Option<Script>,
    pub follow_primary: Option<Script>,
    pub failback: Option<Script>,
    /// For each run.
    pub timeout: Duration,
}

impl Default for Commands {
    fn default() -> Self {
        let timeout = Duration::from_mins(5);
        Self { failover: None, follow_primary: None, failback: None, timeout }
    }
}

impl Commands {
    pub fn is_empty(&self) -> bool {
        self.by_key().next().is_none()
    }

    fn by_key(&self) -> impl Iterator<Item = (&'static str, &Script)> {
        let all = [
            ("failover_command", &self.failover),
            ("follow_primary_command", &self.follow_primary),
            ("failback_command", &self.failback),
        ];
        all.into_iter().filter_map(|(key, script)| Some((key, script.as_ref()?)))
    }
}

/// One of pgpool-II's `%` codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placeholder {
    letter: char,
    pub node: Node,
    fact: Fact,
    /// The environment variable that carries its value to the shell.
    pub variable: &'static str,
}

/// The server that a placeholder tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Subject,
    NewMain,
    OldMain,
    OldPrimary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fact {
    Id,
    Host,
    Port,
    DataDirectory,
}

impl Placeholder {
    const ALL: [Self; 12] = [
        Self::new('d', Node::Subject, Fact::Id, "STILLWELL_NODE_ID"),
        Self::new('h', Node::Subject, Fact::Host, "STILLWELL_NODE_HOST"),
        Self::new('p', Node::Subject, Fact::Port, "STILLWELL_NODE_PORT"),
        Self::new('D', Node::Subject, Fact::DataDirectory, "STILLWELL_NODE_DATA"),
        Self::new('m', Node::NewMain, Fact::Id, "STILLWELL_NEW_MAIN_ID"),
        Self::new('H', Node::NewMain, Fact::Host, "STILLWELL_NEW_MAIN_HOST"),
        Self::new('r', Node::NewMain, Fact::Port, "STILLWELL_NEW_MAIN_PORT"),
        Self::new('R', Node::NewMain, Fact::DataDirectory, "STILLWELL_NEW_MAIN_DATA"),
        Self::new('M', Node::OldMain, Fact::Id, "STILLWELL_OLD_MAIN_ID"),
        Self::new('P', Node::OldPrimary, Fact::Id, "STILLWELL_OLD_PRIMARY_ID"),
        Self::new('N', Node::OldPrimary, Fact::Host, "STILLWELL_OLD_PRIMARY_HOST"),
        Self::new('S', Node::OldPrimary, Fact::Port, "STILLWELL_OLD_PRIMARY_PORT"),
    ];

    const fn new(letter: char, node: Node, fact: Fact, variable: &'static str) -> Self {
        Self { letter, node, fact, variable }
    }

    /// What it stands for when its node is that one of `servers`, or there is no such node.
    pub fn value(self, servers: &[Server], id: Option<usize>) -> OsString {
        let Some((id, server)) = id.and_then(|id| Some((id, servers.get(id)?))) else {
            return if self.fact == Fact::Id { "-1".into() } else { OsString::new() };
        };
        match self.fact {
            Fact::Id => server.number(id).to_string().into(),
            Fact::Host => host_and_port(&server.address).0,
            Fact::Port => host_and_port(&server.address).1.into(),
            Fact::DataDirectory => server.data_directory.clone().unwrap_or_default().into(),
        }
    }
}

/// As `psql` takes them: for a Unix socket, its directory and the number in its name.
fn host_and_port(address: &Address) -> (OsString, String) {
    match address {
        Address::Ip(address) => (address.ip().to_string().into(), address.port().to_string()),
        Address::Host { name, port } => (name.into(), port.to_string()),
        Address::Unix(path) => {
            let port = path.extension().and_then(|port| port.to_str()?.parse::<u16>().ok());
            let directory = path.parent().unwrap_or(Path::new(""));
            (directory.into(), port.map(|port| port.to_string()).unwrap_or_default())
        }
    }
}
