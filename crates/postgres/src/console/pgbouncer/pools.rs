//! SHOW POOLS, DATABASES and USERS, which sum the same clients and pools in three ways.

use std::collections::BTreeMap;
use std::time::Duration;

use stillwell_config::postgres as config;
use stillwell_runtime::Activity;
use stillwell_runtime::operations::{Change, ClientRow, PoolRow};

use crate::PROTOCOL;
use crate::console::layout::Layout;
use crate::console::table::{Row, Value, host_and_port, row};
use crate::console::{Asker, Console};

pub(super) const POOLS: &str = "database user #cl_active #cl_waiting #cl_active_cancel_req \
    #cl_waiting_cancel_req #sv_active #sv_active_cancel #sv_being_canceled #sv_idle #sv_used \
    #sv_tested #sv_login #maxwait #maxwait_us pool_mode";
pub(super) const DATABASES: &str = "name host #port database force_user #pool_size \
    #min_pool_size #reserve_pool pool_mode #max_connections #current_connections #paused #disabled \
    #max_client_connections #current_client_connections backend";
pub(super) const USERS: &str = "name pool_mode #pool_size #max_user_connections \
    #current_connections #max_user_client_connections #current_client_connections";

/// Where a client or a pool belongs.
#[derive(Clone, Copy)]
struct Place<'a> {
    backend: &'a str,
    database: &'a str,
    user: &'a str,
}

#[derive(Default)]
struct Sum<'a> {
    backend: &'a str,
    clients: usize,
    waiting: usize,
    longest_wait: Duration,
    opening: usize,
    busy: usize,
    idle: usize,
}

impl Sum<'_> {
    fn add(&mut self, client: &ClientRow) {
        self.clients += 1;
        if client.state == Activity::Waiting {
            self.waiting += 1;
            self.longest_wait = self.longest_wait.max(client.state_for.0);
        }
    }

    fn connections(&self) -> usize {
        self.opening + self.busy + self.idle
    }
}

fn sum<'a, K: Ord>(
    layout: &'a Layout,
    clients: &'a [ClientRow],
    pools: &'a [PoolRow],
    key: impl Fn(Place<'a>) -> K,
) -> BTreeMap<K, Sum<'a>> {
    let mut sums = BTreeMap::<K, Sum<'_>>::new();
    for client in clients {
        let Some(((database, user), backend)) =
            layout.pool_of(client).zip(client.backend.as_deref())
        else {
            continue;
        };
        let sum = sums.entry(key(Place { backend, database, user })).or_default();
        sum.backend = backend;
        sum.add(client);
    }
    for pool in pools {
        let Some((database, user)) = pool.database.as_deref().zip(pool.user.as_deref()) else {
            continue;
        };
        let backend = &*pool.backend;
        let sum = sums.entry(key(Place { backend, database, user })).or_default();
        sum.backend = backend;
        sum.opening += pool.opening;
        sum.busy += pool.busy;
        sum.idle += pool.idle;
    }
    sums
}

/// Cancel requests are not counted by pool. No connection is ever `used` or `tested`.
pub(super) fn pools(
    console: &Console,
    layout: &Layout,
    (clients, logins): &(Vec<ClientRow>, Vec<ClientRow>),
) -> Vec<Row> {
    let pools = console.pools();
    let mut sums = sum(layout, clients, &pools, |place| (place.database, place.user));
    // A pause holds these before they have shown who they are.
    for login in logins.iter().filter(|login| login.state == Activity::Waiting) {
        if let Some(sum) = layout.pool_of(login).and_then(|pool| sums.get_mut(&pool)) {
            sum.add(login);
        }
    }
    let row = |((database, user), sum): ((&str, &str), Sum<'_>)| {
        let (wait, mode) = (sum.longest_wait, layout.mode(sum.backend, database, Some(user)));
        [
            row![database, user, sum.clients - sum.waiting, sum.waiting, Value::Null, Value::Null],
            row![sum.busy, Value::Null, Value::Null, sum.idle, 0, 0, sum.opening],
            row![wait.as_secs(), wait.subsec_micros(), mode.map(|mode| mode.to_string())],
        ]
        .concat()
    };
    sums.into_iter().map(row).collect()
}

/// Those that have a table, a client, a pool or an override. As in PgBouncer, a limit of 0 is none.
pub(super) fn databases(console: &Console, layout: &Layout, clients: &[ClientRow]) -> Vec<Row> {
    let (pools, section) = (console.pools(), &layout.0);
    let overrides = console.operations.overrides();
    let mut sums = sum(layout, clients, &pools, |place| (place.database, place.backend));
    let overridden = (overrides.iter().map(|row| &row.target))
        .filter(|target| target.protocol.as_deref().is_none_or(|name| name == PROTOCOL))
        .filter_map(|target| Some((target.database.as_ref()?, target.backend.as_ref())));
    let overridden: Vec<_> = overridden.collect();
    for listener in section.listener.values() {
        let tables = section.tables_of_listener(listener);
        let named = tables.databases.keys().filter(|name| *name != config::OTHERS);
        for (name, backend) in named.map(|name| (name, None)).chain(overridden.iter().copied()) {
            let own = backend.or_else(|| tables.database(name)?.backend.as_ref());
            if let Some(backend) = own.or(listener.listening.backend.as_ref()) {
                sums.entry((name, backend)).or_default();
            }
        }
    }
    let addresses: BTreeMap<_, _> =
        section.backend.keys().map(|name| (name.as_str(), address(console, name))).collect();
    let no_table = config::Database::default();
    let row = |((name, backend), sum): ((&str, &str), Sum<'_>)| {
        let table = section.tables_of_backend(backend).database(name).unwrap_or(&no_table);
        let config = section.backend.get(backend)?;
        let (host, port) = addresses.get(backend)?.as_deref().map(host_and_port).unzip();
        let dbname = table.dbname.as_deref().unwrap_or(name);
        let parts = [
            row![name, host, port.flatten(), dbname, table.user.as_deref()],
            row![table.pool_size.unwrap_or(config.pool_size)],
            row![table.min_pool_size.unwrap_or(config.min_pool_size)],
            row![table.reserve_pool_size.unwrap_or(config.reserve_pool_size)],
            row![layout.mode(backend, name, None).map(|mode| mode.to_string())],
            row![table.max_connections.unwrap_or(0), sum.connections()],
            row![is_paused(console, backend, Some((name, table.user.as_deref())))],
            row![console.operations.is_disabled(PROTOCOL, backend, name)],
            row![table.max_clients.unwrap_or(0), sum.clients, backend],
        ];
        Some(parts.concat())
    };
    sums.into_iter().filter_map(row).collect()
}

/// Those that have a client, a pool, or a table for the asker's listener.
pub(super) fn users(
    console: &Console,
    layout: &Layout,
    asker: &Asker,
    clients: &[ClientRow],
) -> Vec<Row> {
    let Some(listener) = layout.0.listener.get(&asker.listener) else { return Vec::new() };
    let tables = layout.0.tables_of_listener(listener);
    let (pools, no_table) = (console.pools(), config::User::default());
    let mut sums = sum(layout, &[], &pools, |place| place.user);
    for user in clients.iter().filter_map(|client| client.user.as_deref()) {
        sums.entry(user).or_default().clients += 1;
    }
    for name in tables.users.keys().filter(|name| *name != config::OTHERS) {
        sums.entry(name).or_default();
    }
    let row = |(name, sum): (&str, Sum<'_>)| {
        let table = tables.user(name).unwrap_or(&no_table);
        [
            row![name, table.pool_mode.map(|mode| mode.to_string()), table.pool_size],
            row![table.max_total_connections.or(table.max_connections).unwrap_or(0)],
            row![sum.connections()],
            row![table.max_clients.unwrap_or(0), sum.clients],
        ]
        .concat()
    };
    sums.into_iter().map(row).collect()
}

/// Of a backend's primary, or else its first server.
fn address(console: &Console, backend: &str) -> Option<String> {
    let servers = console.servers(backend);
    let primary = servers.iter().find(|server| server.role == Some("primary"));
    primary.or(servers.first()).map(|server| server.address.clone())
}

/// A whole backend, or all of a database with any user that it forces.
pub(super) fn is_paused(
    console: &Console,
    backend: &str,
    database: Option<(&str, Option<&str>)>,
) -> bool {
    let (database, user) = database.unzip();
    let covers = |own: &Option<String>, name: Option<&str>| own.is_none() || own.as_deref() == name;
    console.operations.overrides().iter().any(|row| {
        row.change == Change::Paused
            && covers(&row.target.protocol, Some(PROTOCOL))
            && covers(&row.target.backend, Some(backend))
            && covers(&row.target.database, database)
            && covers(&row.target.user, user.flatten())
    })
}
