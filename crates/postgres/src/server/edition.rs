//! One backend's configuration, from one reload to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use stillwell_config::postgres::{self as config, OTHERS, PoolMode, Timeouts};

use super::identity::Identity;
use super::site::Site;
use crate::routing;
use crate::sql::Name;
use crate::wire::NAME_LIMIT;

/// The `[postgres.database.NAME]` and `[postgres.user.NAME]` tables. Names are cut to their limit,
/// as those of clients are.
#[derive(Default, PartialEq)]
pub(crate) struct Tables {
    pub(super) databases: HashMap<Name, config::Database>,
    pub(super) users: HashMap<Name, config::User>,
}

/// All that a backend has of the `[postgres]` section.
pub(crate) struct Setting<'a> {
    pub(crate) config: &'a config::Backend,
    pub(crate) tables: &'a Arc<Tables>,
    /// Some listener names it, so it has the databases that name none.
    pub(crate) is_default: bool,
    pub(crate) site: Arc<Site>,
}

pub(crate) struct Edition {
    pub(crate) config: config::Backend,
    pub(crate) rules: routing::Rules,
    pub(crate) site: Arc<Site>,
    /// The slot of each server in the list.
    pub(crate) slots: Vec<usize>,
    tables: Arc<Tables>,
    is_default: bool,
}

impl Tables {
    pub(crate) fn new(config: config::Tables<'_>) -> Self {
        Self {
            databases: config.databases.iter().map(|(name, it)| (cut(name), it.clone())).collect(),
            users: config.users.iter().map(|(name, it)| (cut(name), it.clone())).collect(),
        }
    }

    pub(super) fn database(&self, name: &[u8]) -> Option<&config::Database> {
        self.databases.get(name).or_else(|| self.databases.get(OTHERS.as_bytes()))
    }

    pub(super) fn user(&self, name: &[u8]) -> Option<&config::User> {
        self.users.get(name).or_else(|| self.users.get(OTHERS.as_bytes()))
    }

    pub(crate) fn names_user(&self, name: &[u8]) -> bool {
        name != OTHERS.as_bytes() && self.users.contains_key(name)
    }

    pub(super) fn total(&self, user: &[u8]) -> Option<u32> {
        self.user(user)?.max_total_connections
    }
}

pub(super) fn cut(name: &str) -> Name {
    name.bytes().take(NAME_LIMIT).collect()
}

impl Edition {
    pub(super) fn new(setting: Setting<'_>, slots: Vec<usize>) -> Self {
        let Setting { config, tables, is_default, site } = setting;
        let (rules, tables) = (routing::Rules::new(config), Arc::clone(tables));
        Self { config: config.clone(), rules, site, slots, tables, is_default }
    }

    pub(super) fn is_of(&self, setting: &Setting<'_>) -> bool {
        (&self.config, &self.tables, self.is_default)
            == (setting.config, setting.tables, setting.is_default)
            && Arc::ptr_eq(&self.site, &setting.site)
    }

    /// Whether a new client could still come to these connections, which are those of `backend`.
    pub(super) fn leads_to(&self, backend: &str, identity: &Identity) -> bool {
        let (names, asked) = (&identity.account.names, &identity.terms.database);
        let plain = config::Database::default();
        let table = self.database(identity).unwrap_or(&plain);
        table.backend.as_ref().map_or(self.is_default, |name| name == backend)
            && table.dbname.as_deref().map_or_else(|| asked.clone(), cut) == names.database
            && self.config.round_robin == identity.terms.is_round_robin
            && table.connect_query.as_deref() == identity.terms.connect_query.as_deref()
            && table.user.as_deref().map(cut).as_ref()
                == identity.terms.forces_user.then_some(&names.user)
    }

    /// The password that the database's table has for its forced user.
    pub(super) fn forced_password(&self, identity: &Identity) -> Option<&stillwell_config::Secret> {
        self.database(identity)?.password.as_ref().filter(|_| identity.terms.forces_user)
    }

    pub(super) fn mode(&self, identity: &Identity) -> PoolMode {
        self.choose(identity, |user| user.pool_mode, |database| database.pool_mode)
            .unwrap_or(self.config.pool_mode)
    }

    pub(super) fn size(&self, identity: &Identity) -> u32 {
        self.choose(identity, |user| user.pool_size, |database| database.pool_size)
            .unwrap_or(self.config.pool_size)
    }

    pub(super) fn reserve(&self, identity: &Identity) -> u32 {
        self.choose(identity, |user| user.reserve_pool_size, |database| database.reserve_pool_size)
            .unwrap_or(self.config.reserve_pool_size)
    }

    pub(super) fn has_reserve(&self) -> bool {
        let of_users = self.tables.users.values().filter_map(|it| it.reserve_pool_size);
        let of_databases = self.tables.databases.values().filter_map(|it| it.reserve_pool_size);
        of_users.chain(of_databases).chain([self.config.reserve_pool_size]).any(|size| size > 0)
    }

    /// `None` is the backend's.
    pub(super) fn queue_timeout(&self, identity: &Identity) -> Option<Duration> {
        self.choose(identity, |user| user.queue_timeout, |database| database.queue_timeout)
    }

    /// `None` if its user's table has none.
    pub(super) fn timeouts(&self, identity: &Identity) -> Option<Timeouts> {
        self.user(identity).map(|user| user.timeouts).filter(|it| *it != Timeouts::default())
    }

    pub(super) fn warm(&self, backend: &str, identity: &Identity) -> u32 {
        let warm = self.choose(identity, |_| None, |database| database.min_pool_size);
        let is_kept_warm = identity.fixed.is_empty() && self.leads_to(backend, identity);
        if is_kept_warm { warm.unwrap_or(self.config.min_pool_size) } else { 0 }
    }

    pub(super) fn limit_of_database(&self, identity: &Identity) -> Option<u32> {
        self.database(identity)?.max_connections
    }

    pub(super) fn limit_of_user(&self, user: &[u8]) -> Option<u32> {
        self.tables.user(user)?.max_connections
    }

    /// Whether `user` has a limit that this backend shares with others.
    pub(super) fn has_total(&self, user: &[u8]) -> bool {
        self.tables.total(user).is_some()
    }

    /// The user's table outranks the database's.
    fn choose<V>(
        &self,
        identity: &Identity,
        of_user: fn(&config::User) -> Option<V>,
        of_database: fn(&config::Database) -> Option<V>,
    ) -> Option<V> {
        self.user(identity).and_then(of_user).or_else(|| of_database(self.database(identity)?))
    }

    fn database(&self, identity: &Identity) -> Option<&config::Database> {
        self.tables.database(&identity.terms.database)
    }

    fn user(&self, identity: &Identity) -> Option<&config::User> {
        self.tables.user(&identity.account.names.user)
    }
}
