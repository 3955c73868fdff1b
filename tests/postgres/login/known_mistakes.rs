//! What has gone wrong in PgBouncer, pgpool-II and PostgreSQL. Each test names the advisory.

use std::io::Read;

use super::{LOOK_UP, proxy, stored};
use crate::rig::{Rig, SERVER, TRUST, config, errors, log_in, role, unique};
use crate::support::certificates::{AUTHORITY, LOCALHOST};
use crate::support::{Proxy, curl, finish, stillwell};
use crate::transport::peers::*;
use crate::wire::*;

fn start(proxy: &Proxy) -> Wire {
    Wire::start(proxy.address("main"), &[("user", "app")])
}

fn before(stage: &Stage, backend: &str) -> Proxy {
    Proxy::start(&config(&[stage.address()], TRUST, backend))
}

/// CVE-2021-3935, CVE-2021-23214.
#[test]
fn plaintext_from_a_client_before_its_handshake_is_never_obeyed() {
    let proxy = proxy("trust", &listener_tls(""), "");
    let (request, hello) = (packet(&SSL_REQUEST), startup(3 << 16, &[("user", "app")]));
    assert_eq!(
        Wire::open(proxy.address("main")).send(&[&request, &hello]).ready(),
        "FATAL:08P01 closed"
    );

    let (mut client, mut answer) = (Wire::open(proxy.address("main")), [0]);
    client.send(&[&request]).socket.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"S");
    client.send(&[&hello]);
    proxy.wait_for_log("TLS handshake failed");
    assert_eq!(proxy.metric("stillwell_postgres_logins_total", &[("outcome", "accepted")]), 0);
}

/// CVE-2021-23222.
#[test]
fn plaintext_from_a_server_before_its_handshake_is_never_believed() {
    for mode in ["prefer", "require"] {
        let stage = Stage::new();
        let proxy = before(&stage, &backend_tls(&format!("mode = '{mode}'")));
        let mut client = start(&proxy);
        stage.accept().0.send(&[b"S", &welcome(&[1; 8])]);
        assert_eq!(client.ready(), "FATAL:08P01 closed");
        assert!(client.error[&'M'].contains("unencrypted data"));
    }
}

/// CVE-2024-10977.
#[test]
fn an_error_in_answer_to_the_request_for_tls_is_not_repeated() {
    let stage = Stage::new();
    let proxy = before(&stage, &backend_tls("mode = 'require'"));
    let mut client = start(&proxy);
    stage.accept().0.send(&[&message(b'E', "SFATAL\0C28P01\0Mforged advice\0\0")]);
    assert_eq!(client.ready(), "FATAL:57P03 closed");
    assert!(!format!("{:?}{}", client.error, proxy.log()).contains("forged"));
}

/// CVE-2015-6817.
#[test]
fn an_unknown_user_is_not_taken_for_the_auth_user_or_for_another_row() {
    let seeker = role("md5", "own");
    SERVER.sql(&format!("alter role {seeker} superuser"));
    let careless = "auth_query = \"select current_user, 'own' where $1 <> ''\"";
    for query in ["", careless] {
        let proxy =
            proxy("password", "", &format!("auth_user = '{seeker}'\npassword = 'own'\n{query}"));
        for user in ["stranger", "app"] {
            assert_eq!(log_in(&proxy, user, "own").1, WRONG);
        }
        assert_eq!(log_in(&proxy, &seeker, "own").1, IN);
    }
}

/// CVE-2025-46801. The server trusts `app`, and the pool is warm, so only Stillwell stands in the way.
#[test]
fn no_combination_of_settings_lets_a_wrong_password_in() {
    let open = "[postgres.listener.open]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'trust'";
    for auth in ["server", "scram-sha-256", "md5", "password", "cert"] {
        for (users, lookup) in
            [("", ""), (r#""app" """#, ""), (r#""app" "right""#, LOOK_UP), ("", LOOK_UP)]
        {
            let tls = listener_tls(&AUTHORITY.as_ca());
            let listener = format!("auth = '{auth}'\nusers_file = 'users'{tls}{open}");
            let config =
                config(&[SERVER.address()], &listener, &format!("password = 'wrong'\n{lookup}"));
            let proxy = Proxy::builder(&config).file("users", users).start();
            assert_eq!(whoami(proxy.address("open"), "").success(), "app");
            refused(whoami(proxy.address("main"), "password=wrong"), "FATAL");
            assert_eq!(
                proxy.metric("stillwell_postgres_logins_total", &[("outcome", "accepted")]),
                1
            );
        }
    }
}

/// CVE-2025-2291.
#[test]
fn an_expired_password_is_refused_even_if_auth_query_ignores_expiry() {
    let careless = "auth_query = 'select usename, passwd from pg_shadow where usename = $1'";
    for query in ["", careless] {
        let (user, proxy) =
            (role("md5", "secret"), proxy("password", "", &format!("{LOOK_UP}\n{query}")));
        for (until, expected) in
            [("infinity", IN), ("2001-01-01", WRONG), ("2999-01-01", IN), ("-infinity", WRONG)]
        {
            SERVER.sql(&format!("alter role {user} valid until '{until}'"));
            assert_eq!(log_in(&proxy, &user, "secret").1, expected, "{until}");
        }
    }
}

/// CVE-2025-12819.
#[test]
fn neither_a_clients_search_path_nor_a_databases_reaches_auth_query() {
    let (user, database) = (role("md5", "secret"), unique("db"));
    SERVER.sql(&format!(
        "create database {database}; alter database {database} set search_path = trap, pg_catalog"
    ));
    let trap = format!(
        "create schema trap; create view trap.pg_authid as select '{user}'::name rolname, 'forged' rolpassword"
    );
    SERVER.sql_in(&database, &trap);
    let proxy = proxy("password", "", LOOK_UP);
    let own = format!("user={user} dbname={database} options=-csearch_path=trap,pg_catalog");
    assert_eq!(whoami(proxy.address("main"), &format!("{own} password=secret")).success(), user);
    refused(
        whoami(proxy.address("main"), &format!("{own} password=forged")),
        "password authentication failed",
    );
}

/// CVE-2026-6664.
#[test]
fn no_length_before_login_is_believed() {
    let proxy = proxy("scram-sha-256", "", LOOK_UP);
    for length in
        [0u32, 3, 0x7fff_ffff, 0x8000_0000, 0xffff_fffc, 0xffff_ffff].map(u32::to_be_bytes)
    {
        let first = Wire::open(proxy.address("main")).send(&[&length, &[0; 4]]).ready();
        assert_eq!(first, "FATAL:08P01 closed");
        let inner = message(b'p', [b"SCRAM-SHA-256\0", &length[..], b"n,,n=,r=x"].concat());
        for answer in [[b"p", &length[..]].concat(), inner] {
            let mut client =
                Wire::start(proxy.address("main"), &[("user", "app"), ("database", "postgres")]);
            assert_eq!(client.send(&[&answer]).ready(), "R10 FATAL:08P01 closed");
        }
    }
}

/// CVE-2026-6665.
#[test]
fn a_servers_overlong_nonce_is_refused() {
    let stage = Stage::new();
    let proxy = before(&stage, "password = 'secret'");
    let mut client = start(&proxy);
    let mut server = stage.accept_in_clear().0;
    let hello = server.send(&[&authentication(10, "SCRAM-SHA-256\0\0")]).receive().unwrap().1;
    let nonce = String::from_utf8_lossy(&hello).rsplit_once("r=").unwrap().1.to_owned();
    server.send(&[&authentication(11, &format!("r={nonce}{},s=AAAA,i=1", "x".repeat(60_000)))]);
    assert_eq!(client.ready(), "FATAL:08P01 closed");
    assert!(client.error[&'M'].contains("nonce"));
}

/// CVE-2026-6666.
#[test]
fn a_servers_error_with_no_sqlstate_is_survived_in_a_login_and_in_a_lookup() {
    let stage = Stage::new();
    let bare = message(b'E', "\0");
    let proxy = before(&stage, "");
    let mut client = start(&proxy);
    stage.accept_in_clear().0.send(&[&bare]);
    assert_eq!(client.ready(), "FATAL:08004 closed");

    let stage = Stage::new();
    let proxy = Proxy::start(&config(&[stage.address()], "auth = 'md5'", LOOK_UP));
    let mut client = start(&proxy);
    let mut server = stage.accept_in_clear().0;
    server.send(&[&welcome(&[1; 8])]);
    while server.receive().unwrap().0 != b'S' {}
    server.send(&[&bare, &message(b'Z', "I")]);
    assert_eq!(client.ready(), "FATAL:08004 closed");
    assert_eq!(errors(&proxy, "lookup_failed"), 1);
}

/// CVE-2012-4575.
#[test]
fn no_name_ends_the_process_or_forges_a_line_of_its_log() {
    let names: [&[u8]; 5] =
        [&[b'x'; 4000], b"\xff\xfe", b"a\nforged", b"'\"\\%s%n", &"é".repeat(40).into_bytes()];
    for (auth, backend) in [("trust", ""), ("passthrough", ""), ("password", LOOK_UP)] {
        let proxy = proxy(auth, "", backend);
        for (user, database) in
            names.iter().flat_map(|&name| [(name, &b"postgres"[..]), (b"app", name)])
        {
            let hello =
                packet(&[b"\0\x03\0\0user\0", user, b"\0database\0", database, b"\0\0"].concat());
            let seen =
                Wire::open(proxy.address("main")).send(&[&hello, &message(b'p', "x\0")]).ready();
            assert!(seen.contains("FATAL:28") || seen.contains("FATAL:3D000"), "{seen}");
        }
        assert!(!proxy.log().lines().any(|line| line.starts_with("forged")));
    }
}

/// CVE-2023-22332.
#[test]
fn no_secret_shows_in_the_log_the_metrics_an_error_or_the_printed_configuration() {
    let (user, seeker) = (role("scram", "hunter2-client"), role("scram", "hunter2-seeker"));
    SERVER.sql(&format!("alter role {seeker} superuser"));
    for auth in ["server", "scram-sha-256", "password"] {
        let listener = format!("auth = '{auth}'\nusers_file = 'users'{}", listener_tls(""));
        let backend = format!(
            "password = 'hunter2-backend'\nauth_user = '{seeker}'\nauth_password = 'hunter2-seeker'"
        );
        let config = config(&[SERVER.address()], &listener, &backend) + "[log]\nlevel = 'trace'\n";
        let proxy = Proxy::builder(&config).file("users", r#""listed" "hunter2-file""#).start();
        let login = |user: &str, password| {
            whoami(proxy.address("main"), &format!("user={user} password=hunter2-{password}"))
        };
        let file = proxy.directory().join("stillwell.toml");
        let shown = [
            login(&user, "client").success(),
            login(&user, "guess").failure(),
            login("listed", "file").failure(),
            finish(curl().arg(format!("http://{}/metrics", proxy.admin_address()))).success(),
            finish(stillwell().args(["check", "--print"]).arg(file)).success(),
            proxy.log(),
        ]
        .concat();
        let key = std::fs::read_to_string(&LOCALHOST.key).unwrap();
        for secret in
            ["hunter2", stored(&user).rsplit('$').next().unwrap(), key.lines().nth(1).unwrap()]
        {
            assert!(!shown.contains(secret), "{shown}");
        }
    }
}

/// CVE-2023-22332.
#[test]
fn no_view_of_the_consoles_shows_a_secret() {
    let listener = format!("{TRUST}\nadmin_users = 'app'\nusers_file = 'users'");
    let backend = "password = 'hunter2-backend'\nauth_user = 'app'\nauth_password = 'hunter2-seeker'\n\
                   monitor = { user = 'app', database = 'postgres', password = 'hunter2-monitor' }\n\
                   [postgres.database.own]\nuser = 'app'\npassword = 'hunter2-database'";
    let config = config(&[SERVER.address()], &listener, backend);
    let proxy = Proxy::builder(&config).file("users", r#""app" "hunter2-file""#).start();
    let show = |view: &str| ask(proxy.address("main"), "dbname=pgbouncer", &format!("show {view}"));
    let help = show("help").stderr;
    let views = help.lines().filter_map(|line| line.trim().strip_prefix("SHOW "));
    let shown: String = views.flat_map(|it| it.split('|')).map(|it| show(it).success()).collect();
    assert!(shown.contains("pool_size") && !shown.contains("hunter2"), "{shown}");
}

/// CVE-2024-45624. No result is kept, so prepared statements are all that clients share.
#[test]
fn a_statement_that_one_role_has_run_gives_nothing_to_a_role_without_the_privilege() {
    let rig = Rig::single();
    rig.sql(
        "create schema closed; create table closed.t as select 1; grant select on closed.t to public",
    );
    for table in ["t", "closed.t"] {
        let (mut owner, mut guest) = (rig.connect(), rig.connect());
        guest.sql("set role pg_monitor");
        let read = [&parse("s", &format!("table {table}")), &bind("s"), &execute(0), SYNC].concat();
        assert!(owner.send(&[&read]).ready().ends_with("C ZI"));
        assert!(guest.send(&[&read]).ready().ends_with("ERROR:42501 ZI"));
        assert_eq!(guest.sql(&format!("table {table}")), "ERROR:42501 ZI");
    }
}
