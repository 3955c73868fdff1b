//! Where a client's login leads.

use std::sync::Arc;

use stillwell_config::postgres::OtherDatabases;

use super::{Credential, Names};
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::server::{Pool, Servers, Terms};

pub(crate) struct Target {
    pub(crate) servers: Arc<Servers>,
    /// As the servers know them.
    pub(crate) names: Names,
    /// Set if the database names the user, who may then be another than the client.
    pub(super) forced: Option<Forced>,
    pub(crate) terms: Terms,
}

pub(super) struct Forced {
    pub(super) password: Option<Arc<Credential>>,
}

impl Target {
    pub(crate) fn of(listener: &Listener, asked: &Names) -> Result<Self, Failure> {
        let (rules, mut names) = (&listener.rules, asked.clone());
        let (mut servers, mut forced) = (&listener.servers, None);
        let database = rules.database(&asked.database);
        if let Some(database) = database {
            servers = database.servers.as_ref().unwrap_or(servers);
            names.database.clone_from(&database.dbname);
            if let Some(user) = &database.user {
                names.user.clone_from(user);
                forced = Some(Forced { password: database.password.clone() });
            }
        } else if listener.config.other_databases == OtherDatabases::Refuse {
            return Err(unknown_database(&asked.database));
        }
        let terms = Terms { database: asked.database.clone(), forces_user: forced.is_some() };
        Ok(Self { servers: Arc::clone(servers), names, forced, terms })
    }

    /// Whether `pool` has its backend, names and terms, under whichever configuration.
    pub(crate) fn is_at(&self, pool: &Pool) -> bool {
        Arc::ptr_eq(&self.servers, pool.servers())
            && (&self.names, &self.terms) == (&pool.account.names, pool.terms())
    }

    /// What the configuration has for the user that servers see.
    pub(crate) fn credential<'a>(&'a self, listener: &'a Listener) -> Option<&'a Arc<Credential>> {
        let forced = self.forced.as_ref().and_then(|forced| forced.password.as_ref());
        forced.or_else(|| listener.users.credential(&self.names.user))
    }

    /// The console's users are checked where others are looked up, or in the database that every
    /// server has.
    pub(super) fn of_console(listener: &Listener, user: &[u8]) -> Self {
        let servers = Arc::clone(&listener.servers);
        let database =
            servers.edition().config.auth_database.as_deref().unwrap_or("postgres").into();
        let names = Names { database, user: user.to_vec() };
        let terms = Terms { database: names.database.clone(), forces_user: false };
        Self { servers, names, forced: None, terms }
    }

    /// The client's own user in the target's database, which is what it has to prove.
    pub(super) fn as_user(&self, user: &[u8]) -> Names {
        Names { database: self.names.database.clone(), user: user.to_vec() }
    }
}

fn unknown_database(name: &[u8]) -> Failure {
    let message = format!("database \"{}\" does not exist", String::from_utf8_lossy(name));
    Failure::new(Reason::UnknownDatabase, message).with_hint(
        "This listener serves only databases that have a [postgres.database.NAME] table.",
    )
}
