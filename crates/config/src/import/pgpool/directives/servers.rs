//! The settings about servers: which there are, which gets what, and how they are watched.

use super::super::values::Form::{
    Bytes, Choice, Count, Flag, Fraction, Milliseconds, Seconds, Text,
};
use super::super::values::LARGEST;
use super::{Setting, of_any_node, of_node, plain};
use crate::import::directive::{honoured, not_needed, unsupported};

pub(super) const NODES: &[Setting] = &[
    honoured(
        &["backend_clustering_mode"],
        "`streaming_replication` follows the primary with a `monitor`, and `raw` is `target = \
         \"any\"`. The other modes are errors",
        plain(
            Choice(&[
                "streaming_replication",
                "raw",
                "native_replication",
                "snapshot_isolation",
                "logical_replication",
                "slony",
            ]),
            "streaming_replication",
        ),
    ),
    honoured(
        &["master_slave_mode"],
        "without `backend_clustering_mode`, `on` is streaming replication and `off` is raw mode",
        plain(Flag, "on"),
    ),
    honoured(
        &["master_slave_sub_mode"],
        "with that on, `slony` and `logical` are errors",
        plain(Text, "stream"),
    ),
    honoured(
        &["backend_hostname"],
        "a server's `address`. This and the next five end in the node's number",
        of_node(Text, ""),
    ),
    honoured(
        &["backend_port"],
        "the same. A node without it is not used",
        of_node(Count(0, 65_535), "0"),
    ),
    honoured(
        &["backend_weight"],
        "its `weight`, as a whole number in the same proportion",
        of_node(Fraction, "0"),
    ),
    honoured(&["backend_data_directory"], "its `data_directory`", of_node(Text, "")),
    honoured(&["backend_application_name"], "its `name`", of_node(Text, "")),
    honoured(
        &["backend_flag"],
        "`DISALLOW_TO_FAILOVER` is `failover = false`, and `ALWAYS_PRIMARY` is `always_primary`",
        of_node(Text, ""),
    ),
    honoured(
        &["backend_socket_dir"],
        "the directory of a node whose host name is empty",
        plain(Text, ""),
    ),
    honoured(
        &["connect_timeout"],
        "`connect_timeout`, but at least 5 seconds, since that covers the login too",
        of_any_node(Milliseconds, "10000"),
    ),
];

pub(super) const BALANCING: &[Setting] = &[
    honoured(
        &["load_balance_mode"],
        "`route_reads` and `read_from_primary`, in transaction mode. Without it the pool is in \
         session mode",
        plain(Flag, "on"),
    ),
    honoured(
        &["statement_level_load_balance"],
        "`spread_reads`, and with `on` also `read_your_writes = \"writes_only\"`",
        plain(Flag, "off"),
    ),
    honoured(
        &["disable_load_balance_on_write"],
        "`always` is `stay_after_write`. Under any value a client reads its own writes, and a \
         transaction that is not read-only runs on the primary",
        plain(
            Choice(&[
                "off",
                "transaction",
                "trans_transaction",
                "always",
                "dml_adaptive",
                "dml_adaptive_global",
            ]),
            "transaction",
        ),
    ),
    honoured(
        &["write_function_list", "black_function_list"],
        "`write_functions`, with `other_functions = \"standby\"`. A write that is not listed is \
         refused there, and run again on the primary",
        plain(Text, ""),
    ),
    honoured(
        &["read_only_function_list", "white_function_list"],
        "`read_functions`, with `other_functions = \"primary\"`",
        plain(Text, ""),
    ),
    honoured(
        &["primary_routing_query_pattern_list", "black_query_pattern_list"],
        "a `read_rule` with a `query`",
        plain(Text, ""),
    ),
    honoured(
        &["app_name_redirect_preference_list"],
        "a `read_rule` for each entry, which goes by the present `application_name`",
        plain(Text, ""),
    ),
    honoured(
        &["database_redirect_preference_list"],
        "a `read_rule` for each entry",
        plain(Text, ""),
    ),
    honoured(&["user_redirect_preference_list"], "the same", plain(Text, "")),
    honoured(
        &["allow_sql_comments"],
        "`off` is a `read_rule` that sends a text which begins with a comment to the primary",
        plain(Flag, "off"),
    ),
    honoured(
        &["ignore_leading_white_space"],
        "it is always ignored, so `off` is an error",
        plain(Flag, "on"),
    ),
    honoured(&["delay_threshold"], "`max_lag`", plain(Bytes, "0")),
    honoured(
        &["delay_threshold_by_time"],
        "the same, and it outranks that",
        plain(Milliseconds, "0"),
    ),
    not_needed(
        &["prefer_lower_delay_standby"],
        "the reads of a standby that lags always go to the other servers",
    ),
    not_needed(
        &[
            "dml_adaptive_object_relationship_list",
            "track_table_mutation_ttl_factor",
            "track_table_mutation_max_staleness",
            "track_table_mutation_cold_start_duration",
            "track_table_mutation_table_buckets",
            "track_table_mutation_table_size",
        ],
        "a client reads its own writes, whatever tables they have reached",
    ),
    not_needed(
        &["check_temp_table", "check_unlogged_table"],
        "reads of temporary and unlogged tables always go to the primary",
    ),
    not_needed(
        &["relcache_expire", "relcache_size", "enable_shared_relcache", "relcache_query_target"],
        "the catalog is read again whenever it changes",
    ),
    unsupported(
        &["replication_delay_source_cmd"],
        "remove it: the monitor measures lag from the servers' WAL positions",
    ),
];

pub(super) const CHECKS: &[Setting] = &[
    honoured(&["sr_check_user"], "the monitor's `user`", plain(Text, "nobody")),
    honoured(
        &["sr_check_password"],
        "its `password` or `encrypted_password`, or if empty its `users_file`",
        plain(Text, ""),
    ),
    honoured(&["sr_check_database"], "its `database`", plain(Text, "postgres")),
    honoured(&["sr_check_period"], "its `interval`. At 0, `max_lag` is off", plain(Seconds, "10")),
    honoured(
        &["health_check_user"],
        "its `user`, in raw mode or if there is no `sr_check_user`. This and the next six may \
         end in a node's number, but one monitor serves all nodes",
        of_any_node(Text, "nobody"),
    ),
    honoured(&["health_check_password"], "the password of that user", of_any_node(Text, "")),
    honoured(
        &["health_check_database"],
        "the `database` of that user",
        of_any_node(Text, "postgres"),
    ),
    honoured(
        &["health_check_period"],
        "its `interval`, if that is shorter",
        of_any_node(Seconds, "0"),
    ),
    honoured(&["health_check_timeout"], "its `timeout`", of_any_node(Seconds, "20")),
    honoured(&["health_check_max_retries"], "its `retries`", of_any_node(Count(0, LARGEST), "0")),
    honoured(&["health_check_retry_delay"], "its `retry_delay`", of_any_node(Seconds, "1")),
    honoured(&["failover_command"], "`failover_command`", plain(Text, "")),
    honoured(&["failback_command"], "`failback_command`", plain(Text, "")),
    honoured(
        &["follow_primary_command", "follow_master_command"],
        "`follow_primary_command`",
        plain(Text, ""),
    ),
    honoured(
        &["failover_on_backend_error", "fail_over_on_backend_error"],
        "an error has the monitor look at once. With this and the next off, only a failure \
         that outlasts a health check's period or retries runs a command",
        plain(Flag, "on"),
    ),
    honoured(&["failover_on_backend_shutdown"], "the same, for a shutdown", plain(Flag, "off")),
    honoured(
        &["search_primary_node_timeout"],
        "`queue_timeout`, for which clients wait for a new primary",
        plain(Seconds, "300"),
    ),
    honoured(
        &["auto_failback"],
        "the monitor's `rejoin`. It is on when not set, since there is no `pcp_attach_node`",
        plain(Flag, "on"),
    ),
    not_needed(&["auto_failback_interval"], "a standby rejoins only once it has caught up"),
    not_needed(&["detach_false_primary"], "a primary that another has superseded is never used"),
    not_needed(
        &[
            "recovery_user",
            "recovery_password",
            "recovery_database",
            "recovery_1st_stage_command",
            "recovery_2nd_stage_command",
            "recovery_timeout",
            "client_idle_limit_in_recovery",
        ],
        "only `pcp_recovery_node` uses it; rebuild a standby with your script or `pg_basebackup`",
    ),
    unsupported(&["health_check_test"], "turn it off, and stop a server to try a failover"),
];
