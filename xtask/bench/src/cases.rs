//! What is measured. To add a case, add it here: its method decides which table gets its row.

use crate::load::Clients;
use crate::load::Load::{self, Driver, H2load, Pgbench, Upload, Wrk};
use crate::measure::Method::{self, *};
use crate::proxy::Program::{self, Haproxy, Nginx, Pgbouncer, Pgpool, Relay};
use crate::proxy::{Origin, Protocol, Setup};
use crate::rig::Cores;

pub(crate) struct Case {
    pub(crate) name: &'static str,
    /// For its row.
    pub(crate) about: &'static str,
    pub(crate) peers: &'static [Program],
    pub(crate) method: Method,
}

const fn case(
    name: &'static str,
    about: &'static str,
    peers: &'static [Program],
    method: Method,
) -> Case {
    Case { name, about, peers, method }
}

const ORIGIN: Origin = Origin { servers: 1, body: 13, delay_ms: 0, close_after: 0 };
const HTTP: Setup = Setup {
    protocol: Protocol::Http,
    workers: 1,
    cores: Cores::First,
    backlog: None,
    connections: None,
    is_bulk: false,
    has_tls: false,
    has_access_log: false,
    has_scram: false,
    backend: "",
    has_admin: false,
    traced: None,
    origin: ORIGIN,
};
const TLS: Setup = Setup { has_tls: true, ..HTTP };
const PG: Setup = Setup { protocol: Protocol::Postgres, connections: Some(32), ..HTTP };

const fn bulk(protocol: Protocol, body: usize) -> Setup {
    Setup { protocol, is_bulk: true, origin: Origin { body, ..ORIGIN }, ..HTTP }
}

const fn pool(connections: usize, setup: Setup) -> Setup {
    Setup { connections: Some(connections), ..setup }
}

const fn spread(workers: usize, cores: Cores, setup: Setup) -> Setup {
    Setup { workers, cores, ..setup }
}

const fn surge(backlog: usize) -> Method {
    Surge(Setup { backlog: Some(backlog), ..spread(2, Cores::All, pool(2, PG)) })
}

const fn reuse(close_after: u32) -> Method {
    let origin = Origin { servers: 210, delay_ms: 1, close_after, ..ORIGIN };
    Reuse(Setup { origin, ..spread(16, Cores::All, HTTP) }, Wrk(&["-t2", "-c4000"]))
}

const fn workers(setup: Setup, clients: Clients) -> Method {
    let load = Driver(clients);
    Growth([(spread(1, Cores::Two, setup), load), (spread(2, Cores::Two, setup), load)])
}

/// Of 1,000 clients, each of which has a server connection.
const fn pools(users: usize) -> (Setup, Load) {
    let setup = Setup { backend: "auth_rate = 10000", ..pool(1000 / users, PG) };
    (setup, Driver(Clients { users, ..sql(1000, "SELECT 1") }))
}

const fn gets(count: usize) -> Clients {
    sql(count, "")
}

const fn selects(count: usize) -> Clients {
    sql(count, "SELECT abalance FROM pgbench_accounts WHERE aid = 4242")
}

const fn sql(count: usize, sql: &'static str) -> Clients {
    Clients { count, users: 1, sql }
}

const WEB: &[Program] = &[Haproxy, Nginx];
const WEB_AND_RELAY: &[Program] = &[Haproxy, Nginx, Relay];
const POOLER: &[Program] = &[Pgbouncer];
const POOLER_AND_RELAY: &[Program] = &[Pgbouncer, Relay];

const KEEP: Load = Wrk(&["-t1", "-c64"]);
const CLOSE: Load = Wrk(&["-t1", "-c64", "-HConnection: close"]);
const EXTENDED: Load = Pgbench(&["-nS", "-c32", "-Mextended"]);
const RECONNECT: Load = Pgbench(&["-nS", "-c8", "-C"]);

#[rustfmt::skip]
pub(crate) const CASES: &[Case] = &[
    case("http", "`wrk -c64`, a 13-byte body", WEB_AND_RELAY, Cost(HTTP, KEEP)),
    case("http-1000", "`wrk -c1000`", WEB_AND_RELAY, Cost(HTTP, Wrk(&["-t1", "-c1000"]))),
    case("http-close", "A connection for each request", WEB, Cost(HTTP, CLOSE)),
    case("http-log", "An access log, to a file", WEB,
        Cost(Setup { has_access_log: true, ..HTTP }, KEEP)),
    case("tls-handshakes", "A full handshake for each request", WEB, Cost(TLS, CLOSE)),
    case("tls-requests", "`wrk -c64` over TLS", WEB, Cost(TLS, KEEP)),
    case("http2", "`h2load -c16 -m8` over TLS", WEB, Cost(TLS, H2load(&["-c16", "-m8"]))),
    case("http-1mb", "`wrk -c8`, a body of 1 MiB", WEB,
        Cost(bulk(Protocol::Http, 1 << 20), Wrk(&["-t1", "-c8"]))),
    case("http-upload", "`h2load --h1 -c8`, a request of 1 MiB", WEB,
        Cost(bulk(Protocol::Http, ORIGIN.body), Upload(&["--h1", "-c8"], 1 << 20))),
    case("tcp-bulk", "`wrk -c2` in TCP mode, a body of 16 MiB", &[Haproxy],
        Cost(bulk(Protocol::Tcp, 16 << 20), Wrk(&["-t1", "-c2"]))),
    case("pg-simple", "`pgbench -S -c32`", POOLER_AND_RELAY,
        Cost(PG, Pgbench(&["-nS", "-c32"]))),
    case("pg-extended", "`pgbench -S -c32 -M extended`", POOLER_AND_RELAY, Cost(PG, EXTENDED)),
    case("pg-prepared", "`pgbench -S -c32 -M prepared`", &[Relay],
        Cost(PG, Pgbench(&["-nS", "-c32", "-Mprepared"]))),
    case("pg-repeated", "The rate of `-M extended`, with `prepare_repeated`", POOLER,
        Rate(Setup { backend: "prepare_repeated = true", ..PG }, EXTENDED)),
    case("pg-1000", "`pgbench -S -c1000`", POOLER, Cost(PG, Pgbench(&["-nS", "-c1000"]))),
    case("pg-connect", "`pgbench -S -c8 -C`", POOLER, Cost(PG, RECONNECT)),
    case("pg-scram", "`pgbench -S -c8 -C`, with SCRAM", POOLER,
        Cost(Setup { has_scram: true, ..PG }, RECONNECT)),
    case("pg-copy", "4 clients, a `COPY` of 1 MiB to the server", POOLER_AND_RELAY,
        Cost(Setup { is_bulk: true, ..PG }, Driver(sql(4, "COPY sink FROM STDIN WHERE false")))),
    case("pg-results", "4 clients, a result of 10,000 rows and 1.1 MiB", POOLER_AND_RELAY,
        Cost(Setup { is_bulk: true, ..PG },
            Driver(sql(4, "SELECT * FROM pgbench_accounts LIMIT 10000")))),

    case("p99-http-half", "64 clients at half load", WEB, HalfLoad(HTTP, gets(64))),
    case("p99-pg-half", "32 clients at half load", POOLER, HalfLoad(PG, selects(32))),
    case("p99-http-queue", "1,000 clients on 20 connections", &[Haproxy],
        FullLoad(pool(20, HTTP), gets(1000))),
    case("p99-pg-queue", "1,000 clients on 20 connections", POOLER,
        FullLoad(pool(20, PG), selects(1000))),

    // With a server connection each, 10,000 would not fit a limit of 20,000 descriptors.
    case("clients-http", "From 100 clients to 9,500", &[Relay],
        Growth([(HTTP, Driver(gets(100))), (HTTP, Driver(gets(9500)))])),
    case("clients-pg", "From 100 clients to 10,000", POOLER,
        Growth([(PG, Driver(selects(100))), (PG, Driver(selects(10_000)))])),
    case("servers-http", "From 1 server to 1,000", &[Haproxy], Growth([
        (HTTP, Driver(gets(64))),
        (Setup { origin: Origin { servers: 1000, ..ORIGIN }, ..HTTP }, Driver(gets(64))),
    ])),
    case("pools-pg", "From 1 pool of 1,000 connections to 1,000 of 1", &[],
        Growth([pools(1), pools(1000)])),
    case("workers-http", "From 1 worker to 2", &[Haproxy], workers(HTTP, gets(64))),
    case("workers-pg", "From 1 worker to 2", &[], workers(PG, selects(32))),

    case("surge-1024", "A backlog of 1024", &[Pgbouncer, Pgpool], surge(1024)),
    case("surge-4", "A backlog of 4", &[Pgbouncer, Pgpool], surge(4)),

    case("reuse-5", "Servers close after 5 requests", WEB, reuse(5)),
    case("reuse-0", "Servers never close", WEB, reuse(0)),

    case("idle-http", "8,000 HTTP clients", &[Haproxy], Memory(HTTP, gets(8000))),
    case("idle-pg", "8,000 PostgreSQL clients", POOLER, Memory(pool(4, PG), sql(8000, "SELECT 1"))),

    case("counts-http", "200 clients, no limit on connections", &[],
        Counts(spread(16, Cores::All, HTTP), gets(200))),
    case("counts-pg", "200 clients on 200 connections", &[],
        Counts(spread(16, Cores::All, pool(200, PG)), selects(200))),
    case("counts-pg-queue", "200 clients on 20 connections", &[],
        Counts(spread(16, Cores::All, pool(20, PG)), selects(200))),
];
