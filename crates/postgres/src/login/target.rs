//! Where a client's login leads.

use std::sync::Arc;

use stillwell_config::postgres::{Auth, OtherDatabases};

use super::{Credential, Names};
use crate::failure::{Failure, Reason};
use crate::listener::Listener;
use crate::server::{DatabaseRule, Pool, Servers, Terms};

pub(crate) struct Target {
    pub(crate) servers: Arc<Servers>,
    directory: Option<Arc<Servers>>,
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
        let (servers, database) = Self::look_up(listener, &asked.database)
            .ok_or_else(|| unknown_database(&asked.database))?;
        let mut target = Self::plain(servers, asked.clone());
        if let Some(database) = database {
            target.names.database.clone_from(database.dbname.as_ref().unwrap_or(&asked.database));
            target.directory.clone_from(&database.directory);
            target.terms.connect_query.clone_from(&database.connect_query);
            if let Some(user) = &database.user {
                target.names.user.clone_from(user);
                target.forced = Some(Forced { password: database.password.clone() });
                target.terms.forces_user = true;
            }
        }
        if listener.config.auth == Auth::Any && target.forced.is_none() {
            return Err(Failure::new(Reason::NotAllowed, "this database has no user of its own")
                .with_hint(
                    "With auth = \"any\", a database's table must name the user that servers see.",
                ));
        }
        Ok(target)
    }

    /// A database's backend and its table. `None` if the listener doesn't serve it.
    pub(super) fn look_up<'a>(
        listener: &'a Listener,
        asked: &[u8],
    ) -> Option<(&'a Arc<Servers>, Option<&'a DatabaseRule>)> {
        let Listener { rules, config, servers, .. } = listener;
        let is_served =
            config.other_databases == OtherDatabases::Allow || rules.names_database(asked);
        let database = rules.database(asked);
        let own = database.and_then(|database| database.servers.as_ref());
        Some((own.or(servers.as_ref()).filter(|_| is_served)?, database))
    }

    fn plain(servers: &Arc<Servers>, names: Names) -> Self {
        let terms = Terms {
            database: names.database.clone(),
            forces_user: false,
            connect_query: None,
            is_round_robin: servers.edition().config.round_robin,
        };
        Self { servers: Arc::clone(servers), directory: None, names, forced: None, terms }
    }

    /// Where its users are looked up.
    pub(super) fn directory(&self) -> &Arc<Servers> {
        self.directory.as_ref().unwrap_or(&self.servers)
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
    /// server has. `None` for a listener without a backend.
    pub(super) fn of_console(listener: &Listener, user: &[u8]) -> Option<Self> {
        let servers = listener.servers.as_ref()?;
        let database =
            servers.edition().config.auth_database.as_deref().unwrap_or("postgres").into();
        Some(Self::plain(servers, Names { database, user: user.to_vec() }))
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
