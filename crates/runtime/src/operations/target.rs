//! What a command is about.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::words::legible;
use super::{ConnectionRow, PoolRow, ServerRow};
use crate::succession::Holding;

/// What is left out stands for all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    pub protocol: Option<String>,
    pub backend: Option<String>,
    pub server: Option<String>,
    pub database: Option<String>,
    pub user: Option<String>,
}

/// A [`Target`] that is borrowed, with its parts in the same order.
pub(super) type Place<'a> = [Option<&'a str>; 5];

impl Target {
    pub(super) fn of_backend(protocol: &str, backend: &str) -> Self {
        Self::from([Some(protocol), Some(backend), None, None, None])
    }

    pub(super) fn place(&self) -> Place<'_> {
        [&self.protocol, &self.backend, &self.server, &self.database, &self.user]
            .map(Option::as_deref)
    }

    /// Whether all of `place` is part of this.
    pub(super) fn covers(&self, place: Place<'_>) -> bool {
        self.place().into_iter().zip(place).all(|(own, other)| own.is_none() || own == other)
    }

    /// Whether anything can be part of both.
    pub(super) fn overlaps(&self, place: Place<'_>) -> bool {
        let mut pairs = self.place().into_iter().zip(place);
        pairs.all(|(own, other)| own.is_none() || other.is_none() || own == other)
    }
}

impl From<Place<'_>> for Target {
    fn from(place: Place<'_>) -> Self {
        let [protocol, backend, server, database, user] = place.map(|it| it.map(str::to_owned));
        Self { protocol, backend, server, database, user }
    }
}

/// Such as `app@shop on server a of backend db`.
impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pool = match (&self.user, &self.database) {
            (Some(user), Some(database)) => Some(format!("{user}@{database}")),
            (Some(user), None) => Some(format!("user {user}")),
            (None, Some(database)) => Some(format!("database {database}")),
            (None, None) => None,
        };
        let home = match (&self.server, &self.backend) {
            (Some(server), Some(backend)) => Some(format!("server {server} of backend {backend}")),
            (Some(server), None) => Some(format!("server {server}")),
            (None, Some(backend)) => Some(format!("backend {backend}")),
            (None, None) => None,
        };
        formatter.write_str(&legible(&match (pool, home, &self.protocol) {
            (Some(pool), Some(home), _) => format!("{pool} on {home}"),
            (Some(one), None, _) | (None, Some(one), _) => one,
            (None, None, Some(protocol)) => format!("every {protocol} backend"),
            (None, None, None) => "every backend".to_owned(),
        }))
    }
}

impl PoolRow {
    pub(super) fn place(&self) -> Place<'_> {
        let [server, database, user] =
            [&self.server, &self.database, &self.user].map(Option::as_deref);
        [Some(self.protocol), Some(&self.backend), server, database, user]
    }
}

impl ConnectionRow {
    pub(super) fn place(&self) -> Place<'_> {
        let (database, user) = (self.database.as_deref(), self.user.as_deref());
        [Some(self.protocol), Some(&self.backend), Some(&self.server), database, user]
    }
}

impl ServerRow {
    pub(super) fn place(&self) -> Place<'_> {
        [Some(self.protocol), Some(&self.backend), Some(&self.server), None, None]
    }
}

impl Holding {
    pub(super) fn place(&self) -> Place<'_> {
        let [server, database, user] =
            [&self.server, &self.database, &self.user].map(Option::as_deref);
        [Some(&self.protocol), Some(&self.backend), server, database, user]
    }
}
