//! The `[postgres.database.NAME]` and `[postgres.user.NAME]` tables, and the clients that each has.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use stillwell_config::postgres::{self as config, PoolMode, Section};
use stillwell_runtime::StartError;
use stillwell_runtime::pool::{Budget, GroupKind, KeyLimits};

use super::Servers;
use crate::PROTOCOL;
use crate::failure::{Failure, Reason};
use crate::login::Credential;
use crate::sql::Name;
use crate::wire::NAME_LIMIT;

/// Shared by all listeners. Names are cut to their limit, as those of clients are.
pub(crate) struct Rules {
    databases: HashMap<Name, DatabaseRule>,
    users: HashMap<Name, Arc<Rule<config::User>>>,
}

pub(crate) struct DatabaseRule {
    /// `None` is the listener's.
    pub(crate) servers: Option<Arc<Servers>>,
    /// Its name on the servers.
    pub(crate) dbname: Name,
    pub(crate) user: Option<Name>,
    pub(crate) password: Option<Arc<Credential>>,
    rule: Arc<Rule<config::Database>>,
}

struct Rule<T> {
    name: String,
    config: T,
    clients: AtomicU32,
}

/// The tables that bear on a pool or on a client.
#[derive(Clone, Default)]
pub(crate) struct Terms {
    database: Option<Arc<Rule<config::Database>>>,
    user: Option<Arc<Rule<config::User>>>,
}

/// A client's place under the `max_clients` of its database and its user, until it is dropped.
pub(crate) struct Seat(Terms);

impl Rules {
    pub(crate) fn new(
        section: &Section,
        find_backend: impl Fn(&str) -> Option<Arc<Servers>>,
    ) -> Result<Self, StartError> {
        let mut databases = HashMap::new();
        for (name, config) in &section.database {
            let servers = config.backend.as_ref().map(|backend| {
                find_backend(backend).ok_or_else(|| StartError::UnknownBackend {
                    protocol: PROTOCOL,
                    part: "database",
                    name: name.clone(),
                    backend: backend.clone(),
                })
            });
            let password = config.password.as_ref().map(|text| text.expose().as_bytes());
            let database = DatabaseRule {
                servers: servers.transpose()?,
                dbname: cut(config.dbname.as_ref().unwrap_or(name)),
                user: config.user.as_deref().map(cut),
                password: password.map(|password| Arc::new(Credential::password(password))),
                rule: Rule::new(name, config.clone()),
            };
            databases.insert(cut(name), database);
        }
        let users =
            section.user.iter().map(|(name, user)| (cut(name), Rule::new(name, user.clone())));
        Ok(Self { databases, users: users.collect() })
    }

    /// By the name that clients ask for.
    pub(crate) fn database(&self, name: &[u8]) -> Option<&DatabaseRule> {
        self.databases.get(name)
    }

    pub(crate) fn terms(&self, database: Option<&DatabaseRule>, user: &[u8]) -> Terms {
        Terms {
            database: database.map(|database| Arc::clone(&database.rule)),
            user: self.users.get(user).cloned(),
        }
    }
}

fn cut(name: &str) -> Name {
    name.bytes().take(NAME_LIMIT).collect()
}

impl<T> Rule<T> {
    fn new(name: &str, config: T) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), config, clients: AtomicU32::new(0) })
    }

    /// Counts one more client, if there is a `limit` and room under it. `kind` is the server's word.
    fn admit(
        self: &Arc<Self>,
        kind: &str,
        limit: Option<u32>,
    ) -> Result<Option<Arc<Self>>, Failure> {
        let Some(limit) = limit else { return Ok(None) };
        let one_more = |count| (count < limit).then_some(count + 1);
        if self.clients.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok() {
            return Ok(Some(Arc::clone(self)));
        }
        let (name, table) = (&self.name, if kind == "role" { "user" } else { kind });
        Err(Failure::new(Reason::MaxClients, format!("too many connections for {kind} \"{name}\""))
            .with_hint(format!("Raise max_clients in [postgres.{table}.{name}].")))
    }
}

impl Terms {
    /// `None` if nothing limits this client.
    pub(crate) fn take_seat(&self) -> Result<Option<Box<Seat>>, Failure> {
        let mut seat = Seat(Self::default());
        if let Some(user) = &self.user {
            seat.0.user = user.admit("role", user.config.max_clients)?;
        }
        if let Some(database) = &self.database {
            seat.0.database = database.admit("database", database.config.max_clients)?;
        }
        Ok((seat.0 != Self::default()).then(|| Box::new(seat)))
    }

    /// Tells it from other terms, also in another process.
    pub(super) fn name(&self) -> Vec<u8> {
        let database = self.database.as_ref().map_or("", |rule| &rule.name);
        [database, self.user.as_ref().map_or("", |rule| &rule.name)].join("\0").into()
    }

    pub(super) fn forces_user(&self) -> bool {
        self.database.as_ref().is_some_and(|database| database.config.user.is_some())
    }

    pub(super) fn mode(&self, backend: &config::Backend) -> PoolMode {
        self.choose(|user| user.pool_mode, |database| database.pool_mode)
            .unwrap_or(backend.pool_mode)
    }

    pub(super) fn limits(&self, backend: &config::Backend) -> KeyLimits {
        let size = self.choose(|user| user.pool_size, |database| database.pool_size);
        let warm = self.choose(|_| None, |database| database.min_pool_size);
        KeyLimits {
            budget: Budget { connections: size.or(Some(backend.pool_size)) },
            warm: warm.unwrap_or(backend.min_pool_size),
        }
    }

    /// The `max_connections` that apply, each with the name of its table.
    pub(super) fn shared_limits(&self) -> impl Iterator<Item = (GroupKind, &str, u32)> {
        let database = self.database.as_ref().and_then(|rule| {
            Some((GroupKind::Database, &*rule.name, rule.config.max_connections?))
        });
        let user = self
            .user
            .as_ref()
            .and_then(|rule| Some((GroupKind::User, &*rule.name, rule.config.max_connections?)));
        database.into_iter().chain(user)
    }

    /// The user's table outranks the database's.
    fn choose<V>(
        &self,
        of_user: fn(&config::User) -> Option<V>,
        of_database: fn(&config::Database) -> Option<V>,
    ) -> Option<V> {
        let user = self.user.as_ref().and_then(|rule| of_user(&rule.config));
        user.or_else(|| of_database(&self.database.as_ref()?.config))
    }
}

impl PartialEq for Terms {
    fn eq(&self, other: &Self) -> bool {
        self.database.as_ref().map(Arc::as_ptr) == other.database.as_ref().map(Arc::as_ptr)
            && self.user.as_ref().map(Arc::as_ptr) == other.user.as_ref().map(Arc::as_ptr)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Terms { database, user } = &self.0;
        let counts =
            [database.as_ref().map(|rule| &rule.clients), user.as_ref().map(|rule| &rule.clients)];
        for clients in counts.into_iter().flatten() {
            clients.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
