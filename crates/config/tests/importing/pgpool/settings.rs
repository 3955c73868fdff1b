use std::time::Duration;

use stillwell_config::WhenFull;
use stillwell_config::cluster::{Lag, Target};
use stillwell_config::postgres::PoolMode;

use super::*;

#[test]
fn a_usual_file_becomes_a_short_one() {
    let sample = with_nodes(
        "listen_addresses = '*'\nsr_check_user = 'watcher'\nsr_check_password = 'TEXTsecret'
         authentication_timeout = 1min\nuse_watchdog = off\nfailover_command = ''",
    );
    sample.load();
    let expected = r#"[postgres.listener.pgpool]
address = ["*:9999", "[::]:9999", "/tmp/.s.PGSQL.9999"]
backend = "pgpool"
backlog = 64
max_clients = 32
admission_timeout = "off"
auth = "passthrough"
mirror_challenges = true
users_format = "pool_passwd"
users_file = "pool_passwd"

[postgres.backend.pgpool]
servers = ["db0:5432", "db1:5432"]
queue_timeout = "5m"
connect_timeout = "10s"
max_connections_per_server = 128
idle_timeout = "5m"
pool_size = 32
route_reads = true
read_from_primary = true
spread_reads = "session"
max_lag = "off"

# A text that begins with a comment is not balanced.
[[postgres.backend.pgpool.read_rule]]
query = '(/\*|--).*'
to = "primary"

[postgres.backend.pgpool.monitor]
user = "watcher"
password = "secret"
interval = "10s"
timeout = "20s"
retries = 0

[postgres.backend.pgpool.tls]
mode = "disable"
"#;
    assert_eq!(sample.convert(), expected);
}

#[test]
fn the_files_that_debian_installs_are_converted() {
    let sample = std::fs::read("/usr/share/doc/pgpool2/examples/pgpool.conf.sample")
        .expect("this test needs Debian's pgpool2");
    Sample::new(&sample).load();
    let setting = regex::bytes::Regex::new(r"(?m)^#([a-zA-Z_0-9]+ *=)").unwrap();
    let uncommented = Sample::new(setting.replace_all(&sample, b"$1"));
    uncommented.load();
    assert!(!uncommented.notices().concat().contains("ignores it"));
}

#[test]
fn the_children_limit_clients_and_connections() {
    let sample = with_nodes(
        "num_init_children = 100\nreserved_connections = 3\nmax_pool = 2
         listen_backlog_multiplier = 500\nconnection_life_time = 30",
    );
    let (listening, backend) = (listener(&sample).listening, backend(&sample));
    assert_eq!((listening.max_clients, listening.when_full), (97, WhenFull::Refuse));
    assert_eq!(listening.backlog, Some(10_000));
    assert_eq!((backend.pool_size, backend.pooling.max_connections_per_server), (100, Some(200)));
    assert_eq!(backend.pooling.idle_timeout, Some(Duration::from_secs(30)));
    with_nodes("reserved_connections = 32").expect_problems(&[(1, "no room")]);
}

#[test]
fn hosts_and_sockets_are_listened_on_once_each() {
    let sample = with_nodes(
        "listen_addresses = 'localhost, 127.0.0.1,fe80::1'\nport = 7000\nsocket_dir = '/old'
         unix_socket_directories = '/a/, /b,/a'\nunix_socket_permissions = 0770",
    );
    let addresses =
        r#"["localhost:7000", "[fe80::1]:7000", "/a/.s.PGSQL.7000", "/b/.s.PGSQL.7000"]"#;
    expect_in_conversion(&sample, &[addresses, r#"socket_mode = "0770""#]);
}

#[test]
fn the_mode_has_a_new_spelling_and_an_old_one() {
    for (lines, is_streaming) in [
        ("", true),
        ("backend_clustering_mode = 'RAW'", false),
        ("master_slave_mode = on\nmaster_slave_sub_mode = 'stream'\nreplication_mode = off", true),
        ("master_slave_mode = off\nmaster_slave_sub_mode = 'slony'", false),
        ("backend_clustering_mode = streaming_replication\nmaster_slave_mode = off", true),
    ] {
        let backend = backend(&with_nodes(lines));
        let (target, mode) = match is_streaming {
            true => (Target::Primary, PoolMode::Transaction),
            false => (Target::Any, PoolMode::Session),
        };
        assert_eq!((backend.target(), backend.pool_mode), (target, mode), "{lines}");
        assert_eq!(backend.routing.route_reads, is_streaming);
    }
}

#[test]
fn what_is_unsupported_is_an_error_only_when_it_is_turned_on() {
    with_nodes(
        "backend_clustering_mode = 'native_replication'\nreplication_mode = true\nuse_watchdog = on
         memory_cache_enabled = 1\nreset_query_list = 'ABORT; SET ROLE app'\nssl = on
         ssl_ca_cert_dir = 'roots'\nignore_leading_white_space = off",
    )
    .expect_problems(&[
        (1, "streaming replication"),
        (2, "streaming replication"),
        (3, "keepalived"),
        (4, "turn it off"),
        (5, "ALTER ROLE"),
        (7, "in one file"),
        (8, "with a comment"),
    ]);
    with_nodes("master_slave_mode = on\nmaster_slave_sub_mode = 'slony'")
        .expect_problems(&[(2, "streaming replication")]);
    with_nodes(
        "use_watchdog = on\nuse_watchdog = off\nwd_port0 = 9000\nssl_ca_cert_dir = 'roots'
         reset_query_list = 'ABORT; RESET ALL; SET SESSION AUTHORIZATION DEFAULT;'",
    )
    .load();
}

#[test]
fn weights_become_whole_numbers_in_the_same_proportion() {
    for (written, expected) in [
        (["2", "4"], [2, 4]),
        (["0.3", "0.7"], [3, 7]),
        (["0", "0.5"], [0, 1]),
        (["1000", "3000"], [1, 3]),
        (["0.0001", "1"], [1, 256]),
    ] {
        let [first, second] = written;
        let sample =
            Sample::new(format!("{NODES}backend_weight0 = {first}\nbackend_weight1 = {second}"));
        let weights: Vec<_> = backend(&sample).pooling.servers.iter().map(|it| it.weight).collect();
        assert_eq!(weights, expected);
    }
    let unweighted = Sample::new(NODES.replace("backend_weight", "#"));
    assert!(!backend(&unweighted).routing.route_reads);
}

#[test]
fn nodes_are_those_that_pgpool_would_use() {
    let sample = with_nodes(
        "backend_hostname2 = 'portless'\nbackend_hostname3 = 'DB1'\nbackend_port3 = 5432
         backend_weight3 = 2\nbackend_hostname4 = '/run/db'\nbackend_port4 = 5433
         backend_application_name4 = 'local'",
    );
    let last = r#"{ address = "/run/db/.s.PGSQL.5433", name = "local", id = 4, weight = 0 }"#;
    expect_in_conversion(&sample, &[r#"{ address = "db1:5432", weight = 3 }"#, last]);
    assert!(sample.notices()[0].contains("leaves node 2 out"));
    Sample::new("backend_hostname0 = 'db'").expect_problems(&[(1, "no `backend_port0`")]);
    Sample::new("backend_hostname0 = '${HOST}'\nbackend_port0 = 5432")
        .expect_problems(&[(1, "invalid address")]);
}

#[test]
fn lists_become_functions_and_rules() {
    let sample = with_nodes(
        r"black_function_list = 'nextval, set_.*'
          read_only_function_list = 'get_[[:alpha:]\]+,a|b'
          primary_routing_query_pattern_list = 'SELECT \* FROM t\;;.*\'%a%\'.*'
          user_redirect_preference_list = 'ann:standby'
          database_redirect_preference_list = 'shop[01]:1(0.3)'
          app_name_redirect_preference_list = 'psql:primary(1.0)'
          allow_sql_comments = on
          statement_level_load_balance = on
          disable_load_balance_on_write = 'always'",
    );
    let routing = backend(&sample).routing;
    assert!(routing.write_functions[1].matches(b"set_x") && routing.stay_after_write);
    assert!(
        routing.read_functions[0].matches(br"get_a\") && routing.read_functions[1].matches(b"ax")
    );
    let [queries, application, database, user] = &routing.rules[..] else { panic!() };
    assert!(queries.query[0].matches(b"select * from t;") && queries.query[1].matches(b"a '%a%'"));
    assert!(application.application_name[0].matches(b"psql") && application.share.is_none());
    assert_eq!((database.server.as_deref(), database.share), (Some("node1"), Some(30)));
    assert!(user.user[0].matches(b"ann"));
    with_nodes("write_function_list = 'a('\ndatabase_redirect_preference_list = 'shop:1(2)'")
        .expect_problems(&[(1, "regular expression"), (2, "is no redirect")]);
}

#[test]
fn both_checks_become_one_monitor() {
    let sample = with_nodes(
        "health_check_user = 'doctor'\nhealth_check_period = 3\nhealth_check_timeout1 = 40
         health_check_max_retries = 5\ndelay_threshold = 10MB",
    );
    let cluster = backend(&sample).cluster;
    let monitor = cluster.monitor.unwrap();
    assert_eq!((&*monitor.user, monitor.retries), ("doctor", 5));
    assert_eq!([monitor.interval, monitor.timeout], [3, 40].map(Duration::from_secs));
    assert_eq!(cluster.max_lag, Some(Lag::Bytes(10 << 20)));
    let lag = |lines| backend(&with_nodes(lines)).cluster.max_lag;
    let by_time = lag("delay_threshold = 1\ndelay_threshold_by_time = 2s");
    assert_eq!(by_time, Some(Lag::Time(Duration::from_secs(2))));
    assert_eq!(lag("delay_threshold = 1\nsr_check_period = 0"), None);
}

#[test]
fn a_short_restart_loses_no_server_where_errors_cause_no_failover() {
    let sample = with_nodes("health_check_period = 30\nfailover_on_backend_error = off");
    expect_in_conversion(&sample, &["retries = 1\nretry_delay = \"30s\""]);
}

#[test]
fn commands_are_kept_only_where_pgpool_would_run_them() {
    let command =
        "failover_command = 'promote %d %D ${HOME} %z100%%'\nbackend_data_directory0 = '/d'\n";
    let sample = with_nodes(&format!("{command}backend_flag1 = 'DISALLOW_TO_FAILOVER'"));
    let kept = r#"failover_command = "promote %d %D $${HOME} 100%%""#;
    expect_in_conversion(&sample, &[kept, r#"data_directory = "/d""#, "failover = false"]);
    let sample = with_nodes(&format!("{command}fail_over_on_backend_error = off"));
    assert!(backend(&sample).commands.is_empty());
    assert!(sample.notices()[0].contains("is never run"));
}

#[test]
fn flags_and_failback_say_which_node_is_the_primary_and_which_stay_out() {
    let flags = "backend_flag0 = 'DISALLOW_TO_FAILOVER'\nbackend_flag1 = 'ALWAYS_MASTER'\n";
    let sample = with_nodes(&format!("{flags}auto_failback = off"));
    let servers = [r#""db0:5432", failover = false"#, r#""db1:5432", always_primary = true"#];
    expect_in_conversion(&sample, &[servers[0], servers[1], "rejoin = false"]);
    assert_eq!(sample.notices(), [""; 0]);
    for lines in ["", "auto_failback = on", "auto_failback = off\nfailover_on_backend_error = off"]
    {
        assert!(backend(&with_nodes(&format!("{flags}{lines}"))).cluster.monitor.unwrap().rejoin);
    }
    with_nodes(&format!("{flags}backend_flag0 = 'ALWAYS_PRIMARY'")).load();
    with_nodes(&format!("{flags}auto_failback = off\nbackend_clustering_mode = raw")).load();
}

#[test]
fn the_log_goes_where_pgpool_sends_it() {
    let sample =
        with_nodes("logging_collector = on\nlog_directory = '/logs'\nlog_connections = on");
    let file = "destination = \"/logs/pgpool.log\"\ncreate_directory = true";
    expect_in_conversion(&sample, &[&format!("[log]\n{file}"), &format!("access_log]\n{file}")]);
    let sample = with_nodes("log_destination = 'syslog'\nlog_min_messages = DEBUG1");
    expect_in_conversion(&sample, &[r#"level = "debug""#, r#"syslog_facility = "local0""#]);
}

#[test]
fn converting_needs_none_of_the_files_that_are_named() {
    let sample = with_nodes(
        "enable_pool_hba = on\nssl = on\nssl_cert = 'a.crt'\nssl_key = 'a.key'\nssl_ca_cert = 'ca.crt'
         sr_check_password = 'AESlu+QozurXirbqUwZLXLk8A=='",
    )
    .variable("PGPOOLKEYFILE", "/absent");
    assert_eq!(sample.convert().matches(r#"ca_file = "ca.crt""#).count(), 2);
    sample.expect_problems(&[
        (1, "pool_hba.conf"),
        (3, "a.crt"),
        (4, "a.key"),
        (5, "ca.crt"),
        (6, "needs its key"),
    ]);
}

#[test]
fn a_reset_of_its_own_needs_session_mode() {
    let list = "reset_query_list = 'ABORT; SELECT tidy(); DISCARD ALL'\n";
    let backend = backend(&with_nodes(&format!("{list}load_balance_mode = off")));
    assert_eq!(backend.reset_query.as_deref(), Some("SELECT tidy()"));
    with_nodes(list).expect_problems(&[(1, "with load balancing")]);
}

#[test]
fn ciphers_and_the_curve_can_be_narrowed() {
    let lines = "ssl = on\nssl_cert = 'a'\nssl_key = 'b'\nssl_ecdh_curve = 'secp384r1'
                 ssl_ciphers = 'HIGH:!AES128'";
    let toml = with_nodes(lines).convert();
    assert!(
        toml.contains("P-384") && toml.contains("AES256") && !toml.contains("AES128"),
        "{toml}"
    );
}
