//! A proxy in front of a database of the test's own, on a server that the tests share.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::{Postgres, Proxy, wait_until};
use crate::wire::Wire;

/// Asks for a password from the members of three groups, each in its own way, and trusts the rest.
pub(crate) static SERVER: LazyLock<Postgres> = LazyLock::new(|| {
    let hba = "host all +by_scram 127.0.0.1/32 scram-sha-256\n\
               host all +by_md5 127.0.0.1/32 md5\n\
               host all +by_password 127.0.0.1/32 password\n\
               host all all 127.0.0.1/32 trust";
    let builder = Postgres::builder().hba(hba).setting("max_connections", "200");
    let server = builder.setting("max_prepared_transactions", "4").start();
    server.sql("create role by_scram; create role by_md5; create role by_password");
    server.sql("create role app login superuser");
    server
});

pub(crate) const TRUST: &str = "auth = 'trust'";

pub(crate) fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new role that the server challenges by `method`: `scram`, `md5` or `password`.
pub(crate) fn role(method: &str, password: &str) -> String {
    let name = unique(method);
    let encryption = if method == "md5" { "md5" } else { "scram-sha-256" };
    SERVER.sql(&format!(
        "set password_encryption = '{encryption}';
         create role {name} login password '{password}' in role by_{method}"
    ));
    name
}

/// `listener` and `backend` are further lines for their tables.
pub(crate) fn config(servers: &[SocketAddr], listener: &str, backend: &str) -> String {
    let servers: Vec<_> = servers.iter().map(ToString::to_string).collect();
    format!(
        "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\n{listener}\n\
         [postgres.backend.db]\nservers = {servers:?}\n{backend}\n"
    )
}

/// Logs in with a password in the clear, if one is asked for. Also tells how that went.
pub(crate) fn log_in(proxy: &Proxy, user: &str, password: &str) -> (Wire, String) {
    let mut wire = send_password(proxy, user, password);
    let seen = wire.ready();
    (wire, seen)
}

pub(crate) fn send_password(proxy: &Proxy, user: &str, password: &str) -> Wire {
    let mut wire = Wire::start(proxy.address("main"), &[("user", user), ("database", "postgres")]);
    assert_eq!(wire.until('R'), "R3");
    wire.send(&[&crate::wire::message(b'p', format!("{password}\0"))]);
    wire
}

pub(crate) fn errors(proxy: &Proxy, reason: &str) -> u64 {
    proxy.metric("stillwell_postgres_errors_total", &[("listener", "main"), ("reason", reason)])
}

pub(crate) fn wait_for_queued(proxy: &Proxy, count: u64) {
    proxy.wait_for_metric("stillwell_pool_waiters", &[("backend", "db")], count);
}

pub(crate) struct Rig {
    pub(crate) proxy: Proxy,
    pub(crate) database: String,
}

impl Rig {
    /// With a pool of one connection, so that a client that isn't served shows a leak.
    pub(crate) fn single() -> Self {
        Self::new("", "pool_size = 1")
    }

    /// The database has one table, `t (x int)`.
    pub(crate) fn new(listener: &str, backend: &str) -> Self {
        let database = unique("db");
        SERVER.sql(&format!("create database {database}"));
        SERVER.sql_in(&database, "create table t (x int)");
        let proxy =
            Proxy::start(&config(&[SERVER.address()], &format!("{TRUST}\n{listener}"), backend));
        Self { proxy, database }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.proxy.address("main")
    }

    pub(crate) fn start(&self, address: SocketAddr, parameters: &[(&str, &str)]) -> Wire {
        Wire::start(
            address,
            &[&[("user", "app"), ("database", &self.database)], parameters].concat(),
        )
    }

    #[track_caller]
    pub(crate) fn connect(&self) -> Wire {
        self.connect_with(&[])
    }

    #[track_caller]
    pub(crate) fn connect_with(&self, parameters: &[(&str, &str)]) -> Wire {
        let mut wire = self.start(self.address(), parameters);
        assert_eq!(wire.ready(), "R0 ZI", "{:?}", wire.error);
        wire
    }

    /// A client in an open transaction.
    pub(crate) fn hold(&self) -> Wire {
        let mut wire = self.connect();
        assert_eq!(wire.sql("begin"), "C ZT");
        wire
    }

    /// Runs `script` directly and through the proxy, which must look the same and leave the
    /// connection free for another client. Gives what was seen.
    #[track_caller]
    pub(crate) fn same_as_direct(&self, script: impl Fn(&mut Wire) -> Vec<String>) -> String {
        let mut direct = self.start(SERVER.address(), &[]);
        direct.ready();
        let expected = script(&mut direct);
        let mut client = self.connect();
        let process = client.process();
        assert_eq!(script(&mut client), expected);
        assert_eq!(self.connect().process(), process);
        assert_eq!(client.value("select 'in step'"), "in step");
        expected.join(" ")
    }

    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> String {
        SERVER.sql_in(&self.database, sql)
    }

    /// Waits until that many of the database's server processes meet `condition`.
    #[track_caller]
    pub(crate) fn wait_for_processes(&self, condition: &str, count: usize) {
        let sql = format!(
            "select count(*) from pg_stat_activity
             where datname = '{}' and backend_type = 'client backend' and {condition}",
            self.database
        );
        wait_until(&format!("{count} with {condition}"), || SERVER.sql(&sql) == count.to_string());
    }

    #[track_caller]
    pub(crate) fn wait_for_sleepers(&self, count: usize) {
        self.wait_for_processes("wait_event = 'PgSleep'", count);
    }
}
