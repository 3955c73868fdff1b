//! Where the `[postgres.database.NAME]` tables lead, and how many clients the tables admit.

use std::collections::HashMap;
use std::sync::Arc;

use stillwell_runtime::StartError;

use super::edition::cut;
use super::{Register, Seat, Servers, Tables};
use crate::PROTOCOL;
use crate::failure::Failure;
use crate::login::{Credential, Names};
use crate::sql::Name;

/// Shared by all listeners.
pub(crate) struct Rules {
    pub(crate) tables: Arc<Tables>,
    databases: HashMap<Name, DatabaseRule>,
    register: Arc<Register>,
}

pub(crate) struct DatabaseRule {
    /// `None` is the listener's.
    pub(crate) servers: Option<Arc<Servers>>,
    /// Its name on the servers.
    pub(crate) dbname: Name,
    pub(crate) user: Option<Name>,
    pub(crate) password: Option<Arc<Credential>>,
}

impl Rules {
    pub(crate) fn new(
        tables: Arc<Tables>,
        register: &Arc<Register>,
        find_backend: impl Fn(&str) -> Option<Arc<Servers>>,
    ) -> Result<Self, StartError> {
        let mut databases = HashMap::new();
        for (name, config) in &tables.databases {
            let servers = config.backend.as_ref().map(|backend| {
                find_backend(backend).ok_or_else(|| StartError::UnknownBackend {
                    protocol: PROTOCOL,
                    part: "database",
                    name: String::from_utf8_lossy(name).into_owned(),
                    backend: backend.clone(),
                })
            });
            let database = DatabaseRule {
                servers: servers.transpose()?,
                dbname: config.dbname.as_deref().map_or_else(|| name.clone(), cut),
                user: config.user.as_deref().map(cut),
                password: config.password.as_ref().map(Credential::configured),
            };
            databases.insert(name.clone(), database);
        }
        Ok(Self { tables, databases, register: Arc::clone(register) })
    }

    /// By the name that clients ask for.
    pub(crate) fn database(&self, name: &[u8]) -> Option<&DatabaseRule> {
        self.databases.get(name)
    }

    /// Fails if the client's own user or its database has all of its `max_clients`.
    pub(crate) fn take_seat(&self, asked: &Names) -> Result<Seat, Failure> {
        let Tables { databases, users } = &*self.tables;
        let of_user = users.get(&asked.user).and_then(|user| user.max_clients);
        let of_database = databases.get(&asked.database).and_then(|database| database.max_clients);
        self.register.seat(asked, of_user, of_database)
    }
}
