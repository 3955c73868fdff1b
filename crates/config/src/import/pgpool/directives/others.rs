//! The settings about what Stillwell doesn't have.

use super::Setting;
use crate::import::directive::{not_needed, unsupported};

pub(super) const PROCESSES: &[Setting] = &[
    not_needed(
        &[
            "serialize_accept",
            "child_max_connections",
            "process_management_mode",
            "process_management_strategy",
            "min_spare_children",
            "max_spare_children",
        ],
        "there are no child processes",
    ),
    not_needed(
        &["pcp_listen_addresses", "pcp_port", "pcp_socket_dir", "pcp_timeout"],
        "there is no PCP port, and `stillwell ctl` has its commands",
    ),
    not_needed(
        &["work_dir", "logdir"],
        "there is no status file: the servers' states are found anew at every start",
    ),
];

pub(super) const REPLICATION: &[Setting] = &[
    unsupported(&["replication_mode"], "use PostgreSQL's streaming replication, and turn this off"),
    unsupported(&["parallel_mode"], "turn it off; pgpool-II 3.5 removed it too"),
    not_needed(
        &[
            "replicate_select",
            "insert_lock",
            "lobj_lock_table",
            "replication_stop_on_mismatch",
            "failover_if_affected_tuples_mismatch",
            "replication_timeout",
            "replication_strict",
        ],
        "only native replication uses it",
    ),
    not_needed(
        &[
            "pgpool2_hostname",
            "system_db_hostname",
            "system_db_port",
            "system_db_dbname",
            "system_db_schema",
            "system_db_user",
            "system_db_password",
        ],
        "only parallel mode uses it",
    ),
];

pub(super) const WATCHDOG: &[Setting] = &[
    unsupported(
        &["use_watchdog"],
        "turn it off, move the address between instances with keepalived or a balancer, and \
         give the failover commands to only one of them",
    ),
    not_needed(
        &[
            "hostname",
            "pgpool_port",
            "wd_hostname",
            "wd_port",
            "wd_priority",
            "wd_authkey",
            "wd_ipc_socket_dir",
            "wd_listen_addresses",
            "wd_listen_port",
            "other_pgpool_hostname",
            "other_pgpool_port",
            "other_wd_port",
            "wd_remove_shutdown_nodes",
            "wd_lost_node_removal_timeout",
            "wd_no_show_node_removal_timeout",
        ],
        "only the watchdog uses it",
    ),
    not_needed(
        &[
            "delegate_ip",
            "delegate_IP",
            "if_cmd_path",
            "ifconfig_path",
            "if_up_cmd",
            "if_down_cmd",
            "arping_path",
            "arping_cmd",
            "wd_escalation_command",
            "wd_de_escalation_command",
            "clear_memqcache_on_escalation",
        ],
        "only the watchdog uses it, to move its address",
    ),
    not_needed(
        &[
            "trusted_servers",
            "trusted_server_command",
            "ping_path",
            "wd_monitoring_interfaces_list",
            "wd_interval",
            "wd_life_point",
            "wd_lifecheck_method",
            "wd_lifecheck_query",
            "wd_lifecheck_dbname",
            "wd_lifecheck_user",
            "wd_lifecheck_password",
            "wd_heartbeat_port",
            "wd_heartbeat_keepalive",
            "wd_heartbeat_deadtime",
            "heartbeat_hostname",
            "heartbeat_port",
            "heartbeat_device",
            "heartbeat_destination",
            "heartbeat_destination_port",
        ],
        "only the watchdog uses it, for its checks",
    ),
    not_needed(
        &[
            "failover_when_quorum_exists",
            "failover_require_consensus",
            "allow_multiple_failover_requests_from_node",
            "enable_consensus_with_half_votes",
        ],
        "only the watchdog uses it, for its votes",
    ),
];

pub(super) const CACHE: &[Setting] = &[
    unsupported(
        &["memory_cache_enabled", "enable_query_cache"],
        "turn it off: every query then goes to a server",
    ),
    not_needed(
        &[
            "memqcache_method",
            "memqcache_memcached_host",
            "memqcache_memcached_port",
            "memqcache_total_size",
            "memqcache_max_num_cache",
            "memqcache_expire",
            "memqcache_auto_cache_invalidation",
            "memqcache_maxcache",
            "memqcache_cache_block_size",
            "memqcache_oiddir",
            "cache_safe_memqcache_table_list",
            "cache_unsafe_memqcache_table_list",
            "white_memqcache_table_list",
            "black_memqcache_table_list",
        ],
        "only the query cache uses it",
    ),
];
