//! Which of a PostgreSQL backend's servers clients use, and how their roles are found out.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::balance::of_servers;
use crate::failover::Commands;
use crate::postgres::{Backend, UsersFile, UsersFormat};
use crate::{KeyPath, Secret, Server, Violation};

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// `None` is left to [`Backend::target`].
    pub target: Option<Target>,
    pub max_lag: Option<Lag>,
    pub monitor: Option<Monitor>,
}

impl Default for Cluster {
    fn default() -> Self {
        Self { target: None, max_lag: Some(Lag::Time(Duration::from_secs(30))), monitor: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Target {
    Primary,
    Standby,
    Any,
}

/// How far a standby is behind its primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lag {
    Time(Duration),
    /// Of WAL.
    Bytes(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Monitor {
    pub user: String,
    pub database: String,
    pub password: Option<Secret>,
    /// What its `encrypted_password` stands for.
    pub decrypted_password: Option<Secret>,
    pub users_format: UsersFormat,
    /// It may have the password of `user`.
    pub users: Option<UsersFile>,
    pub interval: Duration,
    /// Bounds one look at a server, with its login if it needs one.
    pub timeout: Duration,
    /// Failed looks after the first, before a server is down.
    pub retries: u32,
    pub retry_delay: Duration,
    /// Whether a standby that was lost is used again without an operator's word.
    pub rejoin: bool,
}

impl Monitor {
    pub fn new(user: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            database: "postgres".to_owned(),
            password: None,
            decrypted_password: None,
            users_format: UsersFormat::default(),
            users: None,
            interval: Duration::from_millis(500),
            timeout: Duration::from_secs(2),
            retries: 3,
            retry_delay: Duration::from_secs(1),
            rejoin: true,
        }
    }

    /// A password or its md5 hash. `None` is the backend's.
    pub fn secret(&self) -> Option<&Secret> {
        let listed = || self.users.as_ref()?.entries.get(&self.user);
        self.password.as_ref().or(self.decrypted_password.as_ref()).or_else(listed)
    }
}

impl Backend {
    pub fn target(&self) -> Target {
        let is_lone = self.pooling.servers.len() == 1;
        self.cluster.target.unwrap_or(if is_lone { Target::Any } else { Target::Primary })
    }
}

pub(crate) fn violations(table: &KeyPath, backend: &Backend) -> Vec<Violation> {
    let Backend { cluster, pooling, .. } = backend;
    let mut broken = Vec::new();
    if cluster.monitor.is_none() {
        let fault = "does nothing without the backend's `monitor`";
        broken.extend(of_servers(table, pooling, "weight", fault, |server| server.weight != 1));
        broken.extend(of_servers(table, pooling, "always_primary", fault, |it| it.always_primary));
        if cluster.max_lag != Cluster::default().max_lag {
            let message = "`max_lag` needs a `monitor`, which measures the lag";
            let violation = Violation::new(table.join("max_lag"), message);
            broken.push(violation.help("add `monitor = { user = \"NAME\" }`"));
        }
    }
    if (cluster.monitor.iter()).any(|it| it.password.is_some() && it.decrypted_password.is_some()) {
        let message = "`encrypted_password` and `password` cannot both be set";
        broken.push(Violation::new(table.join("monitor").join("encrypted_password"), message));
    }
    if backend.target() == Target::Standby
        && !pooling.servers.is_empty()
        && pooling.servers.iter().all(|server| server.weight == 0)
    {
        let message = "`target = \"standby\"` needs a server whose `weight` is above 0";
        broken.push(Violation::new(table.join("target"), message).related(table.join("servers")));
    }
    if backend.commands == Commands::default() {
        let fault = "does nothing without a command, such as `failover_command`";
        broken.extend(of_servers(table, pooling, "data_directory", fault, |server| {
            server.data_directory.is_some()
        }));
        if cluster.monitor.as_ref().is_none_or(|monitor| monitor.rejoin) {
            broken.extend(of_servers(table, pooling, "failover", fault, |server| !server.failover));
        }
    }
    broken.extend(clashes(table, &pooling.servers));
    broken
}

/// What only one server of a list may have.
fn clashes(table: &KeyPath, servers: &[Server]) -> impl Iterator<Item = Violation> {
    servers.iter().enumerate().filter_map(move |(place, server)| {
        let mut earlier = servers[..place].iter().enumerate();
        let number = server.number(place);
        let message = if server.always_primary && earlier.clone().any(|it| it.1.always_primary) {
            "only one server can have `always_primary`".to_owned()
        } else {
            earlier.find(|(place, other)| other.number(*place) == number)?;
            format!("two servers have the `id` {number}")
        };
        Some(Violation::new(table.join("servers").element(place), message))
    })
}
