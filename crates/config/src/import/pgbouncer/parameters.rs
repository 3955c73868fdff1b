//! The parameters of the lines of `[databases]`, `[users]` and `[peers]`.

use super::definition::Home::{Backend, Entry};
use super::definition::{Definition, composed, key, needless};
use super::settings::POOL_MODES;
use super::values::Form::{Choice, Decimal, Seconds, Text};
use super::values::{LIMIT, POOL_SIZE, TEXT, TIME_IF_ANY, TIME_OR_FOR_EVER};

pub(super) const OF_DATABASE: &[Definition] = &[
    composed(&["host"], Text, "", "a backend's `servers`, with `round_robin` for a list"),
    composed(&["port"], Decimal, "", "a backend's `servers`"),
    composed(&["load_balance_hosts"], Choice(&["round-robin", "disable"]), "", "`round_robin`"),
    key(&["dbname"], Text, "", (Entry, "dbname", TEXT), "`dbname`"),
    key(&["user"], Text, "", (Entry, "user", TEXT), "`user`"),
    composed(&["password"], Text, "", "`password`"),
    composed(&["auth_user"], Text, "", "its backend's `auth_user`"),
    composed(&["auth_dbname"], Text, "", "its backend's `auth_database`"),
    composed(&["auth_query"], Text, "", "its backend's `auth_query`"),
    composed(&["client_encoding"], Text, "", "`settings`"),
    composed(&["datestyle"], Text, "", "`settings`"),
    composed(&["timezone"], Text, "", "`settings`"),
    composed(&["application_name"], Text, "", "`settings`"),
    key(
        &["connect_query"],
        Text,
        "",
        (Entry, "connect_query", TEXT),
        "`connect_query`; the settings that it makes hold for every client",
    ),
    key(&["pool_mode"], Choice(POOL_MODES), "", (Entry, "pool_mode", TEXT), "`pool_mode`"),
    key(&["pool_size"], Decimal, "", (Entry, "pool_size", POOL_SIZE), "`pool_size`"),
    composed(&["min_pool_size"], Decimal, "", "`min_pool_size`"),
    composed(&["reserve_pool_size", "reserve_pool"], Decimal, "", "`reserve_pool_size`"),
    key(
        &["max_db_connections"],
        Decimal,
        "",
        (Entry, "max_connections", LIMIT),
        "`max_connections`",
    ),
    key(
        &["max_db_client_connections"],
        Decimal,
        "",
        (Entry, "max_clients", LIMIT),
        "`max_clients`",
    ),
    key(
        &["query_wait_timeout"],
        Seconds,
        "",
        (Entry, "queue_timeout", TIME_OR_FOR_EVER),
        "`queue_timeout`",
    ),
    key(
        &["server_lifetime"],
        Seconds,
        "",
        (Backend, "max_lifetime", TIME_IF_ANY),
        "`max_lifetime` of its backend",
    ),
];

pub(super) const OF_USER: &[Definition] = &[
    key(&["pool_mode"], Choice(POOL_MODES), "", (Entry, "pool_mode", TEXT), "`pool_mode`"),
    key(&["pool_size"], Decimal, "", (Entry, "pool_size", POOL_SIZE), "`pool_size`"),
    composed(&["reserve_pool_size"], Decimal, "", "`reserve_pool_size`"),
    key(
        &["max_user_connections"],
        Decimal,
        "",
        (Entry, "max_connections", LIMIT),
        "`max_connections`, or `max_total_connections` if there are several backends",
    ),
    key(
        &["max_user_client_connections"],
        Decimal,
        "",
        (Entry, "max_clients", LIMIT),
        "`max_clients`",
    ),
    key(
        &["query_wait_timeout"],
        Seconds,
        "",
        (Entry, "queue_timeout", TIME_OR_FOR_EVER),
        "`queue_timeout`",
    ),
    key(&["query_timeout"], Seconds, "", (Entry, "query_timeout", TIME_IF_ANY), "`query_timeout`"),
    key(
        &["transaction_timeout"],
        Seconds,
        "",
        (Entry, "transaction_timeout", TIME_IF_ANY),
        "`transaction_timeout`",
    ),
    key(
        &["idle_transaction_timeout"],
        Seconds,
        "",
        (Entry, "idle_transaction_timeout", TIME_IF_ANY),
        "`idle_transaction_timeout`",
    ),
    key(
        &["client_idle_timeout"],
        Seconds,
        "",
        (Entry, "idle_client_timeout", TIME_IF_ANY),
        "`idle_client_timeout`",
    ),
];

pub(super) const OF_PEER: &[Definition] = &[
    composed(&["host"], Text, "", "`peers`, which must all be Stillwell"),
    composed(&["port"], Decimal, "", "`peers`"),
    needless(&["pool_size"], Decimal, "", "cancel requests share one bound on connections"),
];
