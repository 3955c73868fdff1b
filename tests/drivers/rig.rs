//! A proxy with the default authentication and pooling, in front of a database of the test's own.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Postgres, Proxy, finish, program};

pub(crate) const POOL_SIZE: u64 = 3;
const PASSWORD: &str = "secret";

pub(crate) static SERVER: LazyLock<Postgres> = LazyLock::new(server);
/// A primary and its standby.
pub(crate) static PAIR: LazyLock<[Postgres; 2]> = LazyLock::new(pair);

pub(crate) struct Rig<'a> {
    pub(crate) proxy: Proxy,
    servers: &'a [Postgres],
    database: &'static str,
}

/// `app` is no superuser.
fn server() -> Postgres {
    let rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256";
    let server = Postgres::builder().hba(rules).replicated().start();
    server.sql(&format!("create role app login createdb password '{PASSWORD}'"));
    server
}

pub(crate) fn pair() -> [Postgres; 2] {
    let primary = server();
    primary.sql("alter role app set synchronous_commit = on");
    let standby = primary.standby();
    [primary, standby]
}

impl<'a> Rig<'a> {
    /// The database has one table, `items`.
    pub(crate) fn new(database: &'static str) -> Self {
        Self::start(std::slice::from_ref(&SERVER), database, "")
    }

    /// Sends reads to the second of `servers`, with that `read_your_writes`.
    pub(crate) fn routed(servers: &'a [Postgres; 2], database: &'static str, scope: &str) -> Self {
        let monitor = "monitor = { user = 'postgres', interval = '100ms', timeout = '30s' }";
        let keys = format!("{monitor}\nroute_reads = true\nread_your_writes = '{scope}'");
        let rig = Self::start(servers, database, &keys);
        servers[1].catch_up_with(&servers[0]);
        let state = [("state", "standby")];
        rig.proxy.wait_for_metric("stillwell_postgres_server_state", &state, 1);
        rig
    }

    fn start(servers: &'a [Postgres], database: &'static str, keys: &str) -> Self {
        servers[0].sql(&format!("create database {database} owner app"));
        let table = "create table items (client int, value int, primary key (client, value))";
        servers[0].sql_in(database, &format!("set role app; {table}"));
        let addresses: Vec<_> = servers.iter().map(|it| it.address().to_string()).collect();
        // The timeout only makes a starved client say so before the test gives up.
        let proxy = Proxy::start(&format!(
            "[postgres.listener.main]\naddress = '127.0.0.1:0'\nbackend = 'db'\n\
             [postgres.backend.db]\nservers = {addresses:?}\npool_size = {POOL_SIZE}\n\
             queue_timeout = '40s'\n{keys}"
        ));
        Self { proxy, servers, database }
    }

    pub(crate) fn standby_requests(&self) -> u64 {
        self.proxy.metric("stillwell_postgres_routes_total", &[("route", "standby")])
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.proxy.address("main")
    }

    pub(crate) fn connection_string(&self) -> String {
        format!("postgres://app:{PASSWORD}@{}/{}", self.address(), self.database)
    }

    /// Points a client at the proxy.
    pub(crate) fn aim(&self, mut command: Command) -> Command {
        let address = self.address();
        command.env("PGHOST", address.ip().to_string()).env("PGPORT", address.port().to_string());
        command.env("PGUSER", "app").env("PGPASSWORD", PASSWORD).env("PGDATABASE", self.database);
        command
    }

    /// One of PostgreSQL's own clients.
    pub(crate) fn tool(&self, name: &str) -> Command {
        self.aim(program(name, "postgresql"))
    }

    /// Runs one of the programs that check themselves.
    #[track_caller]
    pub(crate) fn passes(&self, command: Command) {
        assert_eq!(finish(&mut self.aim(command)).success(), "done");
        self.gave_no_error();
    }

    /// Other than those that the server would have given too: for a cancel, and for a statement whose
    /// columns a migration has changed.
    #[track_caller]
    pub(crate) fn gave_no_error(&self) {
        let (metrics, errors) = (self.proxy.metrics(), "stillwell_postgres_errors_total");
        let earned =
            ["cancelled", "stale_statement"].map(|it| metrics.sum(errors, &[("reason", it)]));
        assert_eq!(metrics.sum(errors, &[]), earned.iter().sum::<u64>());
    }

    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> String {
        self.servers[0].sql_in(self.database, sql)
    }
}
