//! The settings about clients, their logins, and the log.

use super::super::values::Form::{Choice, Count, Flag, LooseFlag, Seconds, Text};
use super::super::values::LARGEST;
use super::{Setting, plain};
use crate::import::directive::{honoured, not_needed, unsupported};

pub(super) const CONNECTIONS: &[Setting] = &[
    honoured(&["listen_addresses"], "`address`", plain(Text, "localhost")),
    honoured(&["port"], "`address`", plain(Count(0, 65_535), "9999")),
    honoured(
        &["unix_socket_directories", "socket_dir"],
        "`address`. When not set it is `/tmp`, or under the name `pgpool` Debian's \
         `/var/run/postgresql` if that can be written to",
        plain(Text, ""),
    ),
    honoured(&["unix_socket_group"], "`socket_group`", plain(Text, "")),
    honoured(&["unix_socket_permissions"], "`socket_mode`", plain(Count(0, 0o777), "0777")),
    honoured(
        &["num_init_children"],
        "`max_clients` and `pool_size`. Further clients wait without a time limit",
        plain(Count(1, LARGEST), "32"),
    ),
    honoured(
        &["reserved_connections"],
        "is taken off `max_clients`, and above 0 gives `when_full = \"refuse\"`",
        plain(Count(0, LARGEST), "0"),
    ),
    honoured(
        &["listen_backlog_multiplier"],
        "`backlog`, times `num_init_children` and at most 10,000",
        plain(Count(1, LARGEST), "2"),
    ),
    honoured(
        &["max_pool"],
        "`max_connections_per_server`, times `num_init_children`",
        plain(Count(0, LARGEST), "4"),
    ),
    honoured(
        &["client_idle_limit"],
        "`idle_client_timeout` and `idle_transaction_timeout`",
        plain(Seconds, "0"),
    ),
    honoured(&["connection_life_time"], "the backend's `idle_timeout`", plain(Seconds, "0")),
    honoured(
        &["child_life_time"],
        "the same, if it is shorter, since a child takes its connections with it",
        plain(Seconds, "300"),
    ),
    honoured(
        &["connection_cache"],
        "`off` gives an `idle_timeout` of one second",
        plain(Flag, "on"),
    ),
    honoured(
        &["reset_query_list"],
        "a connection is always reset as by `ABORT; DISCARD ALL`. Other statements are \
         the `reset_query`, but a `SET`, and any under load balancing, is an error",
        plain(Text, ""),
    ),
    honoured(
        &["pid_file_name"],
        "`pid_file`. When not set, there is one only under the name `pgpool`",
        plain(Text, ""),
    ),
];

pub(super) const LOGINS: &[Setting] = &[
    honoured(
        &["enable_pool_hba"],
        "`auth = \"hba\"` with the `pool_hba.conf` beside the file, or else `auth = \
         \"passthrough\"` with `mirror_challenges`",
        plain(Flag, "off"),
    ),
    honoured(
        &["pool_passwd"],
        "`users_file`, with `users_format = \"pool_passwd\"`",
        plain(Text, "pool_passwd"),
    ),
    honoured(&["allow_clear_text_frontend_auth"], "`unencrypted_logins`", plain(Flag, "off")),
    honoured(&["authentication_timeout"], "`login_timeout`", plain(Seconds, "60")),
    honoured(&["ssl"], "the `tls` tables of the listener and of the backend", plain(Flag, "off")),
    honoured(&["ssl_cert"], "`certificate_file`", plain(Text, "")),
    honoured(&["ssl_key"], "`key_file`", plain(Text, "")),
    honoured(&["ssl_ca_cert"], "`ca_file`, for clients and for servers", plain(Text, "")),
    honoured(&["ssl_crl_file"], "`crl_file`, for clients", plain(Text, "")),
    honoured(
        &["ssl_ciphers"],
        "`ciphers`: those of the list that have forward secrecy and AEAD",
        plain(Text, "HIGH:MEDIUM:+3DES:!aNULL"),
    ),
    honoured(&["ssl_ecdh_curve"], "`curves`. The default allows all", plain(Text, "prime256v1")),
    not_needed(
        &["ssl_prefer_server_ciphers", "ssl_dh_params_file"],
        "only TLS 1.2 and 1.3 are spoken, with forward secrecy and AEAD ciphers",
    ),
    unsupported(
        &["ssl_ca_cert_dir"],
        "put the authorities in one file, and name that in `ssl_ca_cert`",
    ),
    unsupported(
        &["ssl_passphrase_command"],
        "store the key without a passphrase, where only this user can read it",
    ),
];

pub(super) const LOGS: &[Setting] = &[
    honoured(
        &["log_destination"],
        "`destination`. A log has one, so of `stderr` and `syslog` together it is the first",
        plain(Text, "stderr"),
    ),
    honoured(
        &["syslog_facility"],
        "`syslog_facility`",
        plain(
            Choice(&[
                "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
            ]),
            "local0",
        ),
    ),
    honoured(
        &["logging_collector"],
        "a file as the `destination`, in place of `stderr`",
        plain(LooseFlag, "off"),
    ),
    honoured(
        &["log_directory"],
        "that file's directory, which is made if it is missing",
        plain(Text, "/tmp/pgpool_logs"),
    ),
    honoured(
        &["log_filename"],
        "that file's name, without its date and time",
        plain(Text, "pgpool-%Y-%m-%d_%H%M%S.log"),
    ),
    honoured(
        &["log_min_messages"],
        "`level`",
        plain(
            Choice(&[
                "debug", "debug5", "debug4", "debug3", "debug2", "debug1", "info", "notice",
                "warning", "error", "log", "fatal", "panic",
            ]),
            "warning",
        ),
    ),
    honoured(
        &["log_connections"],
        "`access_log`, which has one line when a session ends",
        plain(LooseFlag, "off"),
    ),
    honoured(&["log_disconnections"], "the same", plain(LooseFlag, "off")),
    not_needed(
        &["log_rotation_age", "log_rotation_size", "log_truncate_on_rotation"],
        "logrotate does that: it renames the file and sends SIGUSR1",
    ),
    not_needed(
        &[
            "log_statement",
            "log_per_node_statement",
            "notice_per_node_statement",
            "log_client_messages",
            "log_backend_messages",
        ],
        "no SQL is logged here; the servers' own `log_statement` shows what each has run",
    ),
    not_needed(
        &[
            "log_line_prefix",
            "print_timestamp",
            "log_error_verbosity",
            "log_hostname",
            "syslog_ident",
            "log_file_mode",
        ],
        "the log has a form of its own",
    ),
    not_needed(
        &["log_standby_delay"],
        "a standby is logged when it begins to lag, and its lag is a metric",
    ),
    not_needed(
        &["client_min_messages", "debug_level", "log_pcp_processes"],
        "it is about pgpool-II's own messages",
    ),
];
