//! The settings of sockets, of the process and of its logs.

use std::time::Duration;

use crate::import::pgbouncer::definition::Home::{Listener, Sockets};
use crate::import::pgbouncer::definition::{Definition, composed, key};
use crate::import::pgbouncer::values::Form::{Choice, Integer, Seconds, Text};
use crate::import::pgbouncer::values::{Convert, FLAG, LIMIT};

const FACILITIES: &[&str] = &[
    "auth", "authpriv", "daemon", "user", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];

const MILLISECONDS: Convert =
    |it| Some(it.is_on().then(|| Duration::from_millis(it.count().max(1000).into())).into());

pub(super) const SOCKETS: &[Definition] = &[
    composed(&["listen_addr"], Text, "", "`address`").fixed(),
    composed(&["listen_port"], Integer, "6432", "`address`").fixed(),
    composed(
        &["unix_socket_dir"],
        Text,
        "/tmp",
        "`address`, and where servers without a `host` are",
    )
    .fixed(),
    composed(&["unix_socket_mode"], Integer, "0777", "`socket_mode`").fixed(),
    composed(&["unix_socket_group"], Text, "", "`socket_group`").fixed(),
    key(&["listen_backlog"], Integer, "128", (Listener, "backlog", LIMIT), "`backlog`").fixed(),
    key(&["so_reuseport"], Integer, "0", (Listener, "reuse_port", FLAG), "`reuse_port`").fixed(),
    composed(
        &["tcp_keepalive"],
        Integer,
        "1",
        "`tcp_keepalive`, with Stillwell's times unless one of the next three is set",
    ),
    composed(&["tcp_keepidle"], Integer, "0", "`tcp_keepalive`"),
    composed(&["tcp_keepintvl"], Integer, "0", "`tcp_keepalive_interval`"),
    composed(&["tcp_keepcnt"], Integer, "0", "`tcp_keepalive_probes`"),
    key(
        &["tcp_user_timeout"],
        Integer,
        "0",
        (Sockets, "tcp_user_timeout", MILLISECONDS),
        "`tcp_user_timeout`, of at least a second",
    ),
    composed(
        &["dns_max_ttl"],
        Seconds,
        "15",
        "`[dns] max_ttl`; a record's own TTL counts if it is shorter",
    ),
    composed(&["resolv_conf"], Text, "", "`[dns] resolv_conf`").fixed(),
];

pub(super) const PROCESS: &[Definition] = &[
    composed(&["pidfile"], Text, "", "`pid_file`").fixed(),
    composed(&["user"], Text, "", "`user`").fixed(),
    composed(&["logfile"], Text, "", "`[log] destination`, with `copy_to_stderr`"),
    composed(&["syslog"], Integer, "0", "`[log] destination`, unless there is a `logfile`"),
    composed(&["syslog_ident"], Text, "pgbouncer", "`syslog_tag`"),
    composed(&["syslog_facility"], Choice(FACILITIES), "daemon", "`syslog_facility`"),
    composed(&["verbose"], Integer, "0", "`[log] level`"),
    composed(
        &["log_connections"],
        Integer,
        "1",
        "`access_log`, which has one line for a client, when it leaves",
    ),
    composed(&["log_disconnections"], Integer, "1", "the same `access_log`"),
];
