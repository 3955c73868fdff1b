//! Where the `[postgres.database.NAME]` tables lead, and how many clients the tables admit.

use std::collections::HashMap;
use std::sync::Arc;

use stillwell_config::postgres::OTHERS;
use stillwell_runtime::StartError;

use super::edition::cut;
use super::{Register, Seat, Servers, Tables};
use crate::PROTOCOL;
use crate::failure::Failure;
use crate::login::{Credential, Names};
use crate::settings::Settings;
use crate::sql::Name;

/// Shared by the listeners of one scope.
pub(crate) struct Rules {
    pub(crate) tables: Arc<Tables>,
    databases: HashMap<Name, DatabaseRule>,
    register: Arc<Register>,
}

pub(crate) struct DatabaseRule {
    /// `None` is the listener's.
    pub(crate) servers: Option<Arc<Servers>>,
    /// Where users are looked up, if not on its own servers.
    pub(crate) directory: Option<Arc<Servers>>,
    /// Its name on the servers, if clients ask for another.
    pub(crate) dbname: Option<Name>,
    pub(crate) user: Option<Name>,
    pub(crate) password: Option<Arc<Credential>>,
    pub(crate) settings: Settings,
    pub(crate) connect_query: Option<Arc<str>>,
}

impl Rules {
    /// The clients that `old` has admitted go on counting.
    pub(crate) fn new(
        tables: Arc<Tables>,
        old: Option<&Self>,
        find_backend: impl Fn(&str) -> Option<Arc<Servers>>,
    ) -> Result<Self, StartError> {
        let mut databases = HashMap::new();
        for (name, config) in &tables.databases {
            let find = |backend: &String| {
                find_backend(backend).ok_or_else(|| StartError::UnknownBackend {
                    protocol: PROTOCOL,
                    part: "database",
                    name: String::from_utf8_lossy(name).into_owned(),
                    backend: backend.clone(),
                })
            };
            let settings = config.settings.iter();
            let database = DatabaseRule {
                servers: config.backend.as_ref().map(find).transpose()?,
                directory: config.auth_backend.as_ref().map(find).transpose()?,
                dbname: config.dbname.as_deref().map(cut),
                user: config.user.as_deref().map(cut),
                password: config.password.as_ref().map(Credential::configured),
                settings: settings
                    .map(|(name, value)| (name.as_bytes(), value.as_bytes()))
                    .collect(),
                connect_query: config.connect_query.as_deref().map(Arc::from),
            };
            databases.insert(name.clone(), database);
        }
        let register = old.map(|old| Arc::clone(&old.register)).unwrap_or_default();
        Ok(Self { tables, databases, register })
    }

    /// By the name that clients ask for.
    pub(crate) fn database(&self, name: &[u8]) -> Option<&DatabaseRule> {
        self.databases.get(name).or_else(|| self.databases.get(OTHERS.as_bytes()))
    }

    pub(crate) fn names_database(&self, name: &[u8]) -> bool {
        name != OTHERS.as_bytes() && self.databases.contains_key(name)
    }

    /// The first by name of the backends that its tables lead to.
    pub(crate) fn first_backend(&self) -> Option<&Arc<Servers>> {
        let all = self.databases.values().filter_map(|database| database.servers.as_ref());
        all.min_by_key(|servers| servers.backend.name())
    }

    /// Fails if the client's own user or its database has all of its `max_clients`.
    pub(crate) fn take_seat(&self, asked: &Names) -> Result<Seat, Failure> {
        let of_user = self.tables.user(&asked.user).and_then(|user| user.max_clients);
        let of_database = self.tables.database(&asked.database).and_then(|it| it.max_clients);
        self.register.seat(asked, of_user, of_database)
    }
}
