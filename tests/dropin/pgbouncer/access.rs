//! Who may log in.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{Ini, SERVER, ini};
use crate::support::certificates::{AUTHORITY, Identity, LOCALHOST};
use crate::support::postgres_wire::{SYNC, run};
use crate::support::{Postgres, finish, psql};

const WHO: &str = "select current_user";

#[test]
fn passwords_are_those_of_the_users_file() {
    for method in ["md5", "plain", "scram-sha-256"] {
        ini("shop = SERVER dbname=DB", &format!("auth_type = {method}")).on_both(|pooler| {
            assert_eq!(pooler.ask(["app", "secret"], "shop", WHO).unwrap(), "app");
            for login in [["app", "wrong"], ["other", "any"], ["postgres", "any"]] {
                assert_eq!(pooler.ask(login, "shop", WHO), None, "{login:?}");
            }
        });
    }
}

#[test]
fn trust_admits_only_the_users_that_are_listed_or_found() {
    ini("shop = SERVER dbname=DB\nfound = SERVER dbname=DB auth_user=finder", "").on_both(
        |pooler| {
            assert_eq!(pooler.client("other", "shop").value(WHO), "other");
            assert!(pooler.try_client("postgres", "shop").is_none());
            assert_eq!(pooler.client("locked", "found").value(WHO), "locked");
            assert!(pooler.try_client("nobody", "found").is_none());
        },
    );
}

#[test]
fn any_admits_everybody_but_only_as_a_forced_user() {
    let databases = "forced = SERVER dbname=DB user=locked password=key\nopen = SERVER dbname=DB";
    ini(databases, "auth_type = any").on_both(|pooler| {
        assert_eq!(pooler.client("stranger", "forced").value(WHO), "locked");
        assert!(pooler.try_client("app", "open").is_none());
        let mut stranger = pooler.client("stranger", "pgbouncer");
        assert!(stranger.sql("show version").starts_with("T [PgBouncer"));
        assert!(stranger.sql("reload").starts_with("ERROR"));
        assert_eq!(pooler.client("boss", "pgbouncer").sql("reload"), "C ZI");
    });
}

#[test]
fn an_auth_query_finds_a_function_without_its_schema() {
    let settings = "auth_type = md5\nauth_user = finder\nauth_query = select * from secret_of($1)";
    ini("* = SERVER", settings).on_both(|pooler| {
        SERVER.sql_in(
            &pooler.database,
            "create function secret_of(name) returns table (name name, secret text) language sql \
             as 'select rolname, rolpassword from pg_authid where rolname = $1'",
        );
        assert_eq!(pooler.ask(["locked", "key"], &pooler.database, WHO).unwrap(), "locked");
        assert_eq!(pooler.ask(["locked", "wrong"], &pooler.database, WHO), None);
    });
}

#[test]
fn users_are_looked_up_on_other_servers_than_their_databases() {
    let socket = SERVER.socket();
    let databases = format!(
        "shop = host={} port={} dbname=DB\nlogins = SERVER dbname=postgres",
        socket.parent().unwrap().display(),
        SERVER.port()
    );
    let settings =
        "auth_type = md5\nauth_user = finder\nauth_dbname = logins\nstats_users = locked";
    let pooler = ini(&databases, settings).own();
    assert_eq!(
        pooler.ask(["locked", "key"], "shop", "select inet_client_addr() is null").unwrap(),
        "t"
    );
    assert_eq!(pooler.ask(["locked", "wrong"], "shop", WHO), None);
    assert!(pooler.ask(["locked", "key"], "pgbouncer", "show version").is_some());
}

#[test]
fn the_first_rule_of_the_hba_file_decides() {
    let rules = "host shop other 127.0.0.1/32 reject\nhost shop all 127.0.0.1/32 trust\n\
                 host all app 127.0.0.0/8 md5\n";
    let settings = "auth_type = hba\nauth_hba_file = hba";
    let databases = "shop = SERVER dbname=DB\nback = SERVER dbname=DB";
    Ini { databases, settings, files: &[("hba", rules)] }.on_both(|pooler| {
        let is_in = |login, database| pooler.ask(login, database, WHO).is_some();
        assert!(is_in(["app", ""], "shop") && is_in(["app", "secret"], "back"));
        assert!(!is_in(["other", ""], "shop") && !is_in(["postgres", ""], "shop"));
        assert!(!is_in(["app", "wrong"], "back") && !is_in(["other", ""], "back"));
    });
}

#[test]
fn tls_is_required_in_the_version_that_the_file_allows() {
    let read = |path| fs::read_to_string(path).unwrap();
    let (certificate, key) = (read(&LOCALHOST.certificate), read(&LOCALHOST.key));
    let settings = "client_tls_sslmode = require\nclient_tls_cert_file = crt\n\
                    client_tls_key_file = key\nclient_tls_protocols = tlsv1.3";
    let files = &[("crt", &*certificate), ("key", &key)];
    Ini { databases: "shop = SERVER dbname=DB", settings, files }.on_both(|pooler| {
        let is_in = |mode, version| {
            let mut command = psql(pooler.address, "app", "shop");
            command.env("PGSSLMODE", mode).env("PGSSLMAXPROTOCOLVERSION", version);
            finish(command.env("PGSSLROOTCERT", &AUTHORITY.certificate).args(["-c", WHO]))
                .status
                .success()
        };
        assert!(is_in("verify-ca", "TLSv1.3"));
        assert!(!is_in("verify-ca", "TLSv1.2") && !is_in("disable", "TLSv1.3"));
    });
}

#[test]
fn simple_queries_and_large_messages_can_be_ruled_out() {
    ini("shop = SERVER dbname=DB", "disable_pqexec = 1\nmax_packet_size = 1000").on_both(
        |pooler| {
            let mut client = pooler.client("app", "shop");
            assert_eq!(client.send(&[&run("select 1"), SYNC]).ready(), "1 2 [1] C ZI");
            assert!(client.sql("select 1").ends_with(":08P01 closed"));
            let long = run(&format!("select '{}'", "x".repeat(1000)));
            let answer = pooler.client("app", "shop").send(&[&long, SYNC]).until('E');
            assert!(answer.ends_with(":08P01"), "{answer}");
        },
    );
}

#[test]
fn the_processes_own_user_is_an_admin_on_the_socket_and_nowhere_else() {
    let pooler = ini("", "auth_type = md5\nunix_socket_dir = .\nunix_socket_mode = 0700").own();
    let directory = pooler.proxy().directory();
    let socket = directory.join(format!(".s.PGSQL.{}", pooler.address.port()));
    assert_eq!(fs::metadata(socket).unwrap().mode() & 0o777, 0o700);
    let reload = |user| {
        finish(
            psql(pooler.address, user, "pgbouncer").arg("-h").arg(directory).args(["-c", "reload"]),
        )
    };
    reload("pgbouncer").success();
    reload("boss").failure();
    assert_eq!(pooler.ask(["pgbouncer", ""], "pgbouncer", "show version"), None);
    assert_eq!(pooler.ask(["boss", "chief"], "pgbouncer", "show databases").unwrap(), "");
}

#[test]
fn a_line_in_users_is_enough_under_trust() {
    ini("shop = SERVER dbname=DB", "[users]\npostgres = pool_mode=session").on_both(|pooler| {
        assert_eq!(pooler.client("postgres", "shop").value(WHO), "postgres");
    });
}

#[test]
fn a_certificate_admits_the_listed_user_that_it_names() {
    let read = |path| fs::read_to_string(path).unwrap();
    let texts = [&LOCALHOST.certificate, &LOCALHOST.key, &AUTHORITY.certificate].map(read);
    let files = &[("crt", &*texts[0]), ("key", &texts[1]), ("ca", &texts[2])];
    let settings = "auth_type = cert\nclient_tls_sslmode = verify-full\nclient_tls_ca_file = ca\n\
                    client_tls_cert_file = crt\nclient_tls_key_file = key";
    let [listed, unlisted] = ["app", "postgres"].map(|name| AUTHORITY.issue_to_client(name));
    Ini { databases: "shop = SERVER dbname=DB", settings, files }.on_both(|pooler| {
        let is_in = |user, shown: &str| {
            let database = format!("dbname=shop sslmode=require {shown}");
            finish(psql(pooler.address, user, "").args(["-d", &database, "-c", WHO]))
                .status
                .success()
        };
        assert!(is_in("app", &listed.parameters()));
        assert!(!is_in("other", &listed.parameters()) && !is_in("app", ""));
        assert!(!is_in("postgres", &unlisted.parameters()));
    });
}

#[test]
fn a_servers_certificate_is_verified_as_far_as_the_mode_says() {
    let server = (Postgres::builder().setting("ssl", "on"))
        .setting("ssl_cert_file", &LOCALHOST.certificate)
        .setting("ssl_key_file", &LOCALHOST.key_for_postgres())
        .start();
    let stranger = Identity::self_signed("stranger");
    let databases =
        format!("shop = host=localhost port={} dbname=postgres user=postgres", server.port());
    for (mode, authority, expected) in [
        ("disable", &stranger, Some("f")),
        ("require", &stranger, Some("t")),
        ("verify-ca", &stranger, None),
        ("verify-full", &*AUTHORITY, Some("t")),
    ] {
        let settings = format!(
            "server_tls_sslmode = {mode}\nserver_tls_ca_file = ca\nclient_login_timeout = {}",
            if expected.is_some() { 60.0 } else { 0.5 }
        );
        let authority = fs::read_to_string(&authority.certificate).unwrap();
        let files = &[("ca", &*authority)];
        Ini { databases: &databases, settings: &settings, files }.on_both(|pooler| {
            let is_encrypted = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
            assert_eq!(
                pooler.ask(["app", ""], "shop", is_encrypted).as_deref(),
                expected,
                "{mode}"
            );
        });
    }
}
