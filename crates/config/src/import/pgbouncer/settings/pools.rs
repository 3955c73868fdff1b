//! The settings of pools, limits and timeouts.

use super::POOL_MODES;
use crate::import::draft::Value;
use crate::import::pgbouncer::definition::Home::{Backend, Listener};
use crate::import::pgbouncer::definition::{Definition, composed, key};
use crate::import::pgbouncer::values::Form::{Choice, Integer, Seconds, Text};
use crate::import::pgbouncer::values::{
    Convert, FLAG, LIFETIME, LIMIT, POOL_SIZE, TEXT, TIME_OR_FOR_EVER, TIME_OR_OFF,
};

const CLIENTS: Convert = |it| Some(it.count().into());
const LIMIT_IF_GIVEN: Convert = |it| it.place.as_ref().and(LIMIT(it));
const UNLESS: Convert = |it| Some((!it.is_on()).into());
const BYTES: Convert =
    |it| (1..i32::MAX.into()).contains(&it.number()).then(|| Value::Size(it.number() as usize));

pub(super) const POOLS: &[Definition] = &[
    key(&["pool_mode"], Choice(POOL_MODES), "session", (Backend, "pool_mode", TEXT), "`pool_mode`"),
    key(
        &["max_client_conn"],
        Integer,
        "100",
        (Listener, "max_clients", CLIENTS),
        "`max_clients`, with `when_full = \"refuse\"`",
    ),
    key(
        &["default_pool_size"],
        Integer,
        "20",
        (Backend, "pool_size", POOL_SIZE),
        "`pool_size`, where 0 is no limit",
    ),
    composed(
        &["min_pool_size"],
        Integer,
        "0",
        "`min_pool_size`, which holds once a client of the pool has logged in",
    ),
    composed(&["reserve_pool_size"], Integer, "0", "`reserve_pool_size`"),
    composed(&["reserve_pool_timeout"], Seconds, "5", "`reserve_pool_timeout`"),
    composed(&["max_db_connections"], Integer, "0", "each database's `max_connections`"),
    composed(&["max_db_client_connections"], Integer, "0", "each database's `max_clients`"),
    composed(
        &["max_user_connections"],
        Integer,
        "0",
        "each user's `max_connections`, or `max_total_connections` if there are several backends",
    ),
    composed(&["max_user_client_connections"], Integer, "0", "each user's `max_clients`"),
    key(
        &["max_prepared_statements"],
        Integer,
        "200",
        (Backend, "max_prepared_per_connection", LIMIT_IF_GIVEN),
        "`max_prepared_per_connection`, if it is given; prepared statements work even with 0",
    ),
    key(
        &["max_packet_size"],
        Integer,
        "2147483647",
        (Listener, "max_message_size", BYTES),
        "`max_message_size`, for what clients send",
    ),
    key(
        &["disable_pqexec"],
        Integer,
        "0",
        (Listener, "simple_queries", UNLESS),
        "`simple_queries`",
    )
    .fixed(),
    key(
        &["application_name_add_host"],
        Integer,
        "0",
        (Listener, "address_in_application_name", FLAG),
        "`address_in_application_name`",
    ),
    composed(&["server_round_robin"], Integer, "0", "`rotate_idle`, for a list of hosts"),
    composed(
        &["ignore_startup_parameters"],
        Text,
        "",
        "`ignored_parameters`, but for PostgreSQL's usual settings and `options`, which take effect",
    ),
    composed(
        &["server_reset_query"],
        Text,
        "DISCARD ALL",
        "`reset_query`, if it does more than the `DISCARD ALL` that is always run",
    ),
    composed(
        &["server_reset_query_always"],
        Integer,
        "0",
        "nothing more: a client keeps its state, and no other sees it",
    ),
    key(
        &["server_fast_close"],
        Integer,
        "0",
        (Backend, "end_stale_sessions", FLAG),
        "`end_stale_sessions`",
    ),
];

pub(super) const TIMEOUTS: &[Definition] = &[
    key(
        &["server_lifetime"],
        Seconds,
        "3600",
        (Backend, "max_lifetime", LIFETIME),
        "`max_lifetime`",
    ),
    key(
        &["server_idle_timeout"],
        Seconds,
        "600",
        (Backend, "idle_timeout", TIME_OR_OFF),
        "`idle_timeout`",
    ),
    key(
        &["server_connect_timeout"],
        Seconds,
        "15",
        (Backend, "connect_timeout", TIME_OR_FOR_EVER),
        "`connect_timeout`",
    ),
    key(
        &["query_wait_timeout"],
        Seconds,
        "120",
        (Backend, "queue_timeout", TIME_OR_OFF),
        "`queue_timeout`, after which the query fails and the session goes on",
    ),
    key(
        &["client_login_timeout"],
        Seconds,
        "60",
        (Listener, "login_timeout", TIME_OR_FOR_EVER),
        "`login_timeout`",
    ),
    key(
        &["query_timeout"],
        Seconds,
        "0",
        (Listener, "query_timeout", TIME_OR_OFF),
        "`query_timeout`, after which the query is cancelled and the session goes on",
    ),
    key(
        &["client_idle_timeout"],
        Seconds,
        "0",
        (Listener, "idle_client_timeout", TIME_OR_OFF),
        "`idle_client_timeout`",
    ),
    key(
        &["idle_transaction_timeout"],
        Seconds,
        "0",
        (Listener, "idle_transaction_timeout", TIME_OR_OFF),
        "`idle_transaction_timeout`",
    ),
    key(
        &["transaction_timeout"],
        Seconds,
        "0",
        (Listener, "transaction_timeout", TIME_OR_OFF),
        "`transaction_timeout`",
    ),
];
