//! The settings that have nothing to do here.

use crate::import::pgbouncer::definition::{Definition, needless};
use crate::import::pgbouncer::values::Form::{Integer, Seconds, Text};

const WATCHED: &str = "idle connections are watched, and one that the server ends is replaced";
const BUFFERS: &str = "buffers size themselves";
const FORGOTTEN: &str = "an unused pool is forgotten after `server_idle_timeout`";
const RESOLVED: &str = "names are kept resolved in the background";
const COUNTED: &str = "`SHOW STATS` and the metrics have the figures";

pub(super) const NEEDLESS: &[Definition] = &[
    needless(
        &["track_extra_parameters"],
        Text,
        "IntervalStyle",
        "every setting follows its client",
    )
    .fixed(),
    needless(&["server_check_query"], Text, "", WATCHED),
    needless(&["server_check_delay"], Seconds, "30", WATCHED),
    needless(
        &["server_login_retry"],
        Seconds,
        "15",
        "a server is tried again within a second, and clients wait for it",
    ),
    needless(&["autodb_idle_timeout"], Seconds, "3600", FORGOTTEN),
    needless(&["pool_idle_timeout"], Seconds, "0", FORGOTTEN),
    needless(
        &["cancel_wait_timeout"],
        Seconds,
        "10",
        "a cancel request waits for no connection of the pool",
    ),
    needless(
        &["query_wait_notify"],
        Integer,
        "5",
        "`SHOW POOLS` and `stillwell ctl explain` tell who waits",
    ),
    needless(&["suspend_timeout"], Seconds, "10", "an upgrade suspends nobody"),
    needless(&["peer_id"], Integer, "0", "a cancel request is passed to all peers"),
    needless(
        &["scram_iterations"],
        Integer,
        "4096",
        "a password in clear is stretched as often as the SCRAM secrets beside it, or 4096 times",
    ),
    needless(&["auth_ldap_options"], Text, "", "only the method `ldap` reads it"),
    needless(&["client_tls_dheparams"], Text, "auto", "keys are agreed on elliptic curves"),
    needless(&["dns_nxdomain_ttl"], Seconds, "15", RESOLVED),
    needless(&["dns_zone_check_period"], Seconds, "0", RESOLVED),
    needless(
        &["log_pooler_errors"],
        Integer,
        "1",
        "errors given to clients are logged at the level `info`",
    ),
    needless(&["log_stats"], Integer, "1", COUNTED),
    needless(&["stats_period"], Integer, "60", COUNTED),
    needless(&["pkt_buf"], Integer, "4096", BUFFERS).fixed(),
    needless(&["tcp_socket_buffer"], Integer, "0", BUFFERS),
    needless(&["sbuf_loopcnt"], Integer, "5", "connections take turns by themselves"),
    needless(
        &["tcp_defer_accept"],
        Integer,
        "1",
        "clients are accepted at once, and a silent one costs little",
    ),
    needless(&["conffile"], Text, "", "a reload reads the file on the command line").fixed(),
    needless(&["job_name", "service_name"], Text, "pgbouncer", "it names a Windows service")
        .fixed(),
];
