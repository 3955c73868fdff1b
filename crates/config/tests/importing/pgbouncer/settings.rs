//! The settings of `[pgbouncer]`.

use std::time::Duration;

use stillwell_config::log::Destination;
use stillwell_config::postgres::{Auth, OtherDatabases, PoolMode};
use stillwell_config::tls::{TlsMode, Version};
use stillwell_config::{ConfigFiles, Flags, WhenFull};

use super::{backend, ini, listener, texts, with_settings};
use crate::Sample;

#[test]
fn a_file_that_says_little_has_pgbouncers_defaults() {
    let config = with_settings("");
    let (listener, backend) = (listener(&config), backend(&config, "shop"));
    let listening = &listener.listening;
    assert_eq!(texts(&listening.addresses), "/tmp/.s.PGSQL.6432");
    assert_eq!((listening.max_clients, listening.when_full), (100, WhenFull::Refuse));
    assert_eq!((listening.backlog, listening.tcp.user_timeout), (Some(128), None));
    assert_eq!((listener.auth, listener.other_databases), (Auth::Md5, OtherDatabases::Refuse));
    assert_eq!((backend.pool_mode, backend.pool_size), (PoolMode::Session, 20));
    assert!(listening.access_log.is_some() && listener.has_console());
}

#[test]
fn a_file_without_databases_or_users_still_listens() {
    let config = Sample::new("[databases]\n[users]\n[pgbouncer]\nlisten_addr = localhost\n").load();
    assert!(config.postgres.backend.is_empty());
    assert_eq!(texts(&listener(&config).listening.addresses), "localhost:6432 /tmp/.s.PGSQL.6432");
}

#[test]
fn every_setting_may_be_given_its_default_and_changes_nothing() {
    let plain = ini("shop = host=db", "");
    let files = ConfigFiles::read(&[plain.path("sample")], &Flags::default()).unwrap();
    let settings = files.settings().remove("pgbouncer").unwrap();
    assert!(settings.len() > 90, "{}", settings.len());
    let differ = ["auth_file", "auth_query", "max_prepared_statements"];
    let lines = settings.iter().filter(|it| !differ.contains(&it.name));
    let lines: String = lines.map(|it| format!("{} = {}\n", it.name, it.default)).collect();
    let expected = plain.load();
    let text = format!("[databases]\nshop = host=db\n[pgbouncer]\nauth_file = DIR/users\n{lines}");
    assert_eq!(plain.file("sample", text).load(), expected);
}

#[test]
fn numbers_are_read_as_c_reads_them_and_zero_means_what_it_does_there() {
    let config = with_settings(
        "max_client_conn = 010\ndefault_pool_size = 0x10\nmin_pool_size = 99\nquery_timeout = 0.010\n\
         server_idle_timeout = 0\nquery_wait_timeout = 0\nunix_socket_mode = 0660\n\
         reserve_pool_size = 5\nreserve_pool_timeout = 0\npool_mode = session\npool_mode = Statement",
    );
    let (listener, backend) = (listener(&config), backend(&config, "shop"));
    assert_eq!((listener.listening.max_clients, listener.listening.socket_file.mode), (8, 0o660));
    assert_eq!((backend.pool_size, backend.min_pool_size, backend.reserve_pool_size), (16, 16, 0));
    assert_eq!(listener.query_timeout, Some(Duration::from_millis(10)));
    assert_eq!((backend.pooling.idle_timeout, backend.pool_mode), (None, PoolMode::Statement));
    assert!(backend.pooling.queue_timeout > Duration::from_hours(1000));
}

#[test]
fn addresses_that_cover_each_other_are_bound_once() {
    for (given, expected) in [
        ("*", "0.0.0.0:7 [::]:7"),
        ("127.0.0.1 , *, localhost", "0.0.0.0:7 [::]:7"),
        ("::1,localhost,10.0.0.1,10.0.0.1", "localhost:7 10.0.0.1:7"),
        ("0.0.0.0,::1", "0.0.0.0:7 [::1]:7"),
    ] {
        let config =
            with_settings(&format!("listen_addr={given}\nlisten_port=7\nunix_socket_dir="));
        assert_eq!(texts(&listener(&config).listening.addresses), expected);
    }
}

#[test]
fn tls_verifies_what_pgbouncer_verifies_and_no_more() {
    let files = "client_tls_cert_file = DIR/pem\nclient_tls_key_file = DIR/pem\n\
                 client_tls_ca_file = DIR/pem\nserver_tls_ca_file = DIR/pem";
    let both = |mode| {
        with_settings(&format!(
            "{files}\nclient_tls_sslmode = {mode}\nserver_tls_sslmode = {mode}\n\
             client_tls_protocols = tlsv1.3\nserver_tls_protocols = all,!tlsv1.3"
        ))
    };
    assert!(listener(&both("disable")).tls.is_none());
    let config = both("require");
    let (own, far) = (listener(&config).tls.as_ref().unwrap(), &backend(&config, "shop").tls);
    assert!(own.ca.is_none() && far.ca.is_none());
    assert_eq!(
        (own.min_version, far.algorithms.max_version),
        (Version::Tls13, Some(Version::Tls12))
    );
    let config = both("verify-full");
    let (own, far) = (listener(&config).tls.as_ref().unwrap(), &backend(&config, "shop").tls);
    assert_eq!((own.mode, far.mode), (TlsMode::VerifyCa, TlsMode::VerifyFull));
    assert!(own.ca.is_some() && far.ca.is_some());
}

#[test]
fn a_list_of_ciphers_leaves_those_that_there_are() {
    let count = |settings| backend(&with_settings(settings), "shop").tls.algorithms.ciphers.len();
    assert_eq!(count("server_tls_ciphers = fast"), 0);
    assert_eq!(count("server_tls_ciphers = HIGH:!AES128:!CHACHA20"), 3 + 2);
    assert_eq!(count("server_tls13_ciphers = TLS_AES_256_GCM_SHA384"), 1 + 6);
    ini("shop = host=db", "server_tls_ciphers = RC4").expect_problems(&[(5, "ECDHE and AEAD")]);
}

#[test]
fn clients_are_logged_where_the_process_logs() {
    let config = with_settings("syslog = 1\nsyslog_facility = local3");
    assert_eq!(
        (&config.log.output.destination, &*config.log.output.syslog_tag),
        (&Destination::Syslog, "pgbouncer")
    );
    assert_eq!(listener(&config).listening.access_log.as_ref(), Some(&config.log.output));
    let config = with_settings("logfile = /dev/null\nlog_connections = 0\nlog_disconnections = 0");
    assert_eq!(config.log.output.destination, Destination::Stderr);
    assert!(listener(&config).listening.access_log.is_none());
}

#[test]
fn only_a_reset_query_that_does_more_than_discard_is_kept() {
    let kept = |query: &str| {
        backend(&with_settings(&format!("server_reset_query = {query}")), "shop")
            .reset_query
            .clone()
    };
    for covered in
        ["", "DISCARD ALL;", "reset all; DEALLOCATE  ALL; select pg_advisory_unlock_all()"]
    {
        assert_eq!(kept(covered), None);
    }
    assert_eq!(kept("RESET ALL; select tidy()").as_deref(), Some("RESET ALL; select tidy()"));
}

#[test]
fn a_second_header_goes_back_to_the_defaults_and_says_so() {
    let sample = ini("shop = host=db", "max_client_conn = 7\n[pgbouncer]\npkt_buf = 8192");
    let config = sample.load();
    assert!(listener(&config).listening.max_clients == 100 && listener(&config).users.is_some());
    let notices = sample.notices();
    assert!(
        notices[0].starts_with("6: ") && notices[0].ends_with("`max_client_conn`"),
        "{notices:?}"
    );
    assert!(notices[1].starts_with("7: `pkt_buf` is not needed"), "{notices:?}");
}

#[test]
fn all_mistakes_are_named_at_once() {
    let settings = "log_pool_errors = 1\npool_mode = transaction ; busy\nlog_stats = on\n\
                    query_timeout = 5s\nauth_type = pam\nlisten_port = 70000\nadmin_users\n\
                    client_tls_sslmode = require\nserver_tls_protocols = tlsv1.1\nunix_socket_mode = 0778\n\
                    [Users]\nignored = 1";
    ini("shop = host=db", settings).expect_problems(&[
        (5, "did you mean `log_pooler_errors`"),
        (6, "a comment needs a line of its own"),
        (7, "a switch is 1 or 0"),
        (8, "without a unit"),
        (9, "the method `server`"),
        (10, "from 0 to 65535"),
        (11, "expected `name = value`"),
        (12, "needs `client_tls_cert_file`"),
        (13, "allow `tlsv1.2`"),
        (14, "a whole number"),
        (15, "did you mean `users`"),
    ]);
    ini("shop = host=db", "unix_socket_dir =").expect_problems(&[(5, "nowhere to listen")]);
    ini("shop = host=db", "unix_socket_dir = @a").expect_problems(&[(5, "name a directory")]);
    ini("shop = host=db", "auth_type = hba").expect_problems(&[(5, "`auth_hba_file`")]);
    ini("shop = host=db", "auth_file = DIR/none").expect_problems(&[(5, "cannot be read")]);
}

#[test]
fn a_setting_is_changed_on_top_of_the_text_as_it_was_read() {
    let sample = ini("shop = host=db", "%include DIR/more").file("more", "default_pool_size = 3");
    let files = ConfigFiles::read(&[sample.path("sample")], &Flags::default()).unwrap();
    let _sample = sample.file("more", "default_pool_size = 4");
    let changed = files.with_setting("pgbouncer", "max_client_conn", "9");
    let config = changed.with_setting("pgbouncer", "pool_mode", "Transaction").load().unwrap();
    assert_eq!(listener(&config).listening.max_clients, 9);
    let backend = backend(&config, "shop");
    assert_eq!((backend.pool_size, backend.pool_mode), (3, PoolMode::Transaction));
    for (name, value) in [("listen_port", "1"), ("colour", "1"), ("max_client_conn", "many")] {
        assert!(files.with_setting("pgbouncer", name, value).load().is_err(), "{name}");
    }
}

#[test]
fn keepalive_has_linuxs_times_beside_any_that_is_given() {
    let times = |settings| {
        let tcp = listener(&with_settings(settings)).listening.tcp;
        let seconds = |time: Option<Duration>| time.map(|it| it.as_secs());
        (seconds(tcp.keepalive), seconds(tcp.keepalive_interval), tcp.keepalive_probes)
    };
    assert_eq!(times("tcp_keepalive = 1"), (Some(30), None, 3));
    assert_eq!(times("tcp_keepidle = 60"), (Some(60), Some(75), 9));
    assert_eq!(times("tcp_keepintvl = 2\ntcp_keepcnt = 4"), (Some(7200), Some(2), 4));
    assert_eq!(times("tcp_keepalive = 0\ntcp_keepidle = 60").0, None);
}

#[test]
fn blanks_separate_names_as_commas_do() {
    let config = with_settings("admin_users = ann bob,\tcy ,, di");
    assert_eq!(listener(&config).admin_users, ["ann", "bob", "cy", "di"]);
}

#[test]
fn only_parameters_that_a_server_may_refuse_are_ignored() {
    let sample = ini("shop = host=db", "ignore_startup_parameters = Options, schema,app.tenant");
    assert_eq!(listener(&sample.load()).ignored_parameters, ["schema"]);
    assert!(sample.notices()[0].contains("`Options`, `app.tenant`"), "{:?}", sample.notices());
}

#[test]
fn a_users_file_that_nothing_would_use_may_be_missing() {
    let settings = "auth_type = any\nauth_file = DIR/none";
    ini("shop = host=db user=app password=key", settings).load();
    ini("shop = host=db user=app", settings).expect_problems(&[(6, "cannot be read")]);
}

#[test]
fn a_no_break_space_is_named_whether_or_not_the_line_can_be_read() {
    ini("shop = host=db\u{a0}port=1", "pool_mode\u{a0}= session")
        .expect_problems(&[(2, "no-break"), (5, "no-break")]);
    let notices = ini("shop = dbname=a\u{a0}host=db", "; a\u{a0}comment").notices();
    assert!(matches!(&notices[..], [one] if one.starts_with("2: ") && one.contains("no-break")));
}
