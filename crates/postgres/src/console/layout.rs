//! What the consoles show of the configuration.

use std::time::Duration;

use stillwell_config::postgres::{self as config, PoolMode, Section};
use stillwell_runtime::operations::ClientRow;

/// The configuration in force.
#[derive(Default)]
pub(super) struct Layout(pub(super) Section);

impl Layout {
    /// The database that a client has asked for, and the user that servers see.
    pub(super) fn pool_of<'a>(&'a self, client: &'a ClientRow) -> Option<(&'a str, &'a str)> {
        let database = client.database.as_deref()?;
        let tables = self.0.listener.get(&client.listener).map(|it| self.0.tables_of_listener(it));
        let forced = tables
            .and_then(|tables| tables.database(database))
            .and_then(|table| table.user.as_deref());
        Some((database, forced.or(client.user.as_deref())?))
    }

    pub(super) fn mode(
        &self,
        backend: &str,
        database: &str,
        user: Option<&str>,
    ) -> Option<PoolMode> {
        let tables = self.0.tables_of_backend(backend);
        let of_user = user.and_then(|user| tables.user(user)?.pool_mode);
        of_user
            .or_else(|| tables.database(database)?.pool_mode)
            .or_else(|| Some(self.0.backend.get(backend)?.pool_mode))
    }

    /// A listener's and a backend's settings under PgBouncer's names. Each with its default, and
    /// the key that it comes from.
    pub(super) fn settings(&self, listener: &str, backend: &str) -> Vec<Setting> {
        let Some(listener) = self.0.listener.get(listener) else { return Vec::new() };
        let no_servers: [stillwell_config::Server; 0] = [];
        let usual = config::Backend::new(no_servers);
        let defaults = values(&config::Listener::new(Vec::new(), ""), &usual);
        let pairs = values(listener, self.0.backend.get(backend).unwrap_or(&usual))
            .into_iter()
            .zip(defaults);
        pairs
            .map(|((name, key, value), (.., default))| Setting { name, key, value, default })
            .collect()
    }
}

pub(super) struct Setting {
    /// PgBouncer's.
    pub(super) name: &'static str,
    /// Stillwell's. It is empty if there is none, and the value says how Stillwell behaves.
    pub(super) key: &'static str,
    pub(super) value: String,
    pub(super) default: String,
}

fn values(
    listener: &config::Listener,
    backend: &config::Backend,
) -> Vec<(&'static str, &'static str, String)> {
    let seconds = |time: Option<Duration>| time.unwrap_or_default().as_secs_f64().to_string();
    let (listening, pooling) = (&listener.listening, &backend.pooling);
    let addresses: Vec<_> = listening.addresses.iter().map(ToString::to_string).collect();
    let idle_in_transaction = listener.idle_transaction_timeout;
    let prepared = backend.max_prepared_per_connection;
    vec![
        ("admin_users", "admin_users", listener.admin_users.join(",")),
        ("auth_type", "auth", listener.auth.to_string()),
        ("client_idle_timeout", "idle_client_timeout", seconds(listener.idle_client_timeout)),
        ("client_login_timeout", "login_timeout", seconds(Some(listener.login_timeout))),
        ("default_pool_size", "pool_size", backend.pool_size.to_string()),
        ("idle_transaction_timeout", "idle_transaction_timeout", seconds(idle_in_transaction)),
        ("listen_addr", "address", addresses.join(",")),
        ("max_client_conn", "max_clients", listening.max_clients.to_string()),
        ("max_db_connections", "", "0".to_owned()),
        ("max_prepared_statements", "max_prepared_per_connection", prepared.to_string()),
        ("max_user_connections", "", "0".to_owned()),
        ("min_pool_size", "min_pool_size", backend.min_pool_size.to_string()),
        ("pool_mode", "pool_mode", backend.pool_mode.to_string()),
        ("query_timeout", "query_timeout", seconds(listener.query_timeout)),
        ("query_wait_timeout", "queue_timeout", seconds(Some(pooling.queue_timeout))),
        ("reserve_pool_size", "reserve_pool_size", backend.reserve_pool_size.to_string()),
        ("server_connect_timeout", "connect_timeout", seconds(Some(pooling.connect_timeout))),
        ("server_idle_timeout", "idle_timeout", seconds(pooling.idle_timeout)),
        ("server_lifetime", "max_lifetime", seconds(pooling.max_lifetime)),
        ("stats_users", "stats_users", listener.stats_users.join(",")),
    ]
}
