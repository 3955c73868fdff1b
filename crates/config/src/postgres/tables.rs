//! The tables of databases and users, and whose they are.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Listener, PoolMode, Section};
use crate::Secret;

/// The name of the table for the databases, or the users, that have none of their own.
pub const OTHERS: &str = "*";

/// What is particular to one database. What is `None` is left to its backend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Database {
    /// `None` is the backend of the listener that the client came through.
    pub backend: Option<String>,
    /// Its name on the servers, if clients know it by another.
    pub dbname: Option<String>,
    /// The user that servers see, whoever the client is.
    pub user: Option<String>,
    /// That user's.
    pub password: Option<Secret>,
    /// Where its clients' users are looked up.
    pub auth_backend: Option<String>,
    /// Startup parameters for the clients that don't give them.
    pub settings: BTreeMap<String, String>,
    /// Run on each new connection.
    pub connect_query: Option<String>,
    pub pool_mode: Option<PoolMode>,
    pub pool_size: Option<u32>,
    pub min_pool_size: Option<u32>,
    pub reserve_pool_size: Option<u32>,
    pub queue_timeout: Option<Duration>,
    /// Server connections of all its users, in each backend.
    pub max_connections: Option<u32>,
    pub max_clients: Option<u32>,
}

/// What is particular to one user. It outranks what a [`Database`] says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub pool_mode: Option<PoolMode>,
    pub pool_size: Option<u32>,
    pub reserve_pool_size: Option<u32>,
    pub queue_timeout: Option<Duration>,
    /// What is `None` is left to the listener.
    pub timeouts: Timeouts,
    /// Server connections to all databases, in each backend.
    pub max_connections: Option<u32>,
    /// The same, in all backends together.
    pub max_total_connections: Option<u32>,
    pub max_clients: Option<u32>,
}

/// Those of a client that has logged in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeouts {
    pub query: Option<Duration>,
    pub transaction: Option<Duration>,
    pub idle_transaction: Option<Duration>,
    pub idle_client: Option<Duration>,
}

/// Tables for some listeners alone. In a loaded configuration, no two scopes share a backend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub database: BTreeMap<String, Database>,
    pub user: BTreeMap<String, User>,
}

/// Those of a [`Scope`], or those of the listeners that name none.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    pub scope: Option<&'a str>,
    pub databases: &'a BTreeMap<String, Database>,
    pub users: &'a BTreeMap<String, User>,
}

impl Section {
    /// Those outside any scope come first.
    pub fn all_tables(&self) -> impl Iterator<Item = Tables<'_>> {
        let scopes = self.scope.iter().map(|(name, Scope { database, user })| Tables {
            scope: Some(name),
            databases: database,
            users: user,
        });
        [self.unscoped()].into_iter().chain(scopes)
    }

    pub fn tables_of_listener(&self, listener: &Listener) -> Tables<'_> {
        let own = self.all_tables().find(|tables| tables.scope == listener.scope.as_deref());
        own.unwrap_or(self.unscoped())
    }

    pub fn tables_of_backend(&self, backend: &str) -> Tables<'_> {
        let mut scopes = self.all_tables().skip(1);
        scopes.find(|&it| self.backends(it).any(|name| name == backend)).unwrap_or(self.unscoped())
    }

    pub fn listeners<'a>(&'a self, tables: Tables<'a>) -> impl Iterator<Item = &'a Listener> {
        self.listener.values().filter(move |listener| listener.scope.as_deref() == tables.scope)
    }

    /// Those that `tables` or their listeners name, perhaps more than once.
    pub fn backends<'a>(&'a self, tables: Tables<'a>) -> impl Iterator<Item = &'a str> {
        let defaults = self.listeners(tables).filter_map(|it| it.listening.backend.as_deref());
        defaults.chain(tables.backends())
    }

    fn unscoped(&self) -> Tables<'_> {
        Tables { scope: None, databases: &self.database, users: &self.user }
    }
}

impl<'a> Tables<'a> {
    pub fn database(self, name: &str) -> Option<&'a Database> {
        self.databases.get(name).or_else(|| self.databases.get(OTHERS))
    }

    pub fn user(self, name: &str) -> Option<&'a User> {
        self.users.get(name).or_else(|| self.users.get(OTHERS))
    }

    pub fn backends(self) -> impl Iterator<Item = &'a str> {
        let named = self.databases.values().flat_map(|it| [&it.backend, &it.auth_backend]);
        named.filter_map(Option::as_deref)
    }
}
