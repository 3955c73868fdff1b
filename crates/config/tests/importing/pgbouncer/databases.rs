//! `[databases]`, `[users]` and `[peers]`.

use std::time::Duration;

use stillwell_config::postgres::{OtherDatabases, PoolMode};

use super::{backend, ini, listener, servers, texts};

#[test]
fn databases_on_the_same_servers_share_a_backend_in_a_neat_file() {
    let sample = ini(
        "shop = host=db dbname=shop\nreports = host=db dbname=shop user=reader password='it''s' \
         pool_size=2 timezone=UTC",
        "listen_addr = 127.0.0.1\nunix_socket_dir =\npool_mode = transaction",
    );
    let expected = r#"
[postgres.backend."db:5432"]
servers = ["db:5432"]
tcp_user_timeout = "off"
pool_mode = "transaction"

[postgres.database.shop]
backend = "db:5432"

[postgres.database.reports]
backend = "db:5432"
dbname = "shop"
user = "reader"
password = "it's"
settings = { timezone = "UTC" }
pool_size = 2
"#;
    let toml = sample.convert();
    assert!(toml.ends_with(expected), "{toml}");
    assert_eq!(sample.load().postgres.backend.len(), 1);
}

#[test]
fn a_host_is_a_name_an_address_a_directory_a_list_or_nothing() {
    let config = ini(
        "a =\nb = host=/run/postgresql port=5433\nc = host = ::1\tport = 05434\n\
         d = host='one, two,one'\ne = host=one,two load_balance_hosts=disable\n\
         'f g' = host=0.0.0.0\n\"h\"\"\" = host=old\n\"h\"\"\" = host=NEW",
        "",
    )
    .load();
    for (name, expected, is_round_robin) in [
        ("a", "/tmp/.s.PGSQL.5432", false),
        ("b", "/run/postgresql/.s.PGSQL.5433", false),
        ("c", "[::1]:5434", false),
        ("d", "one:5432 two:5432", true),
        ("e", "one:5432 two:5432", false),
        ("f g", "127.0.0.1:5432", false),
        ("h\"", "new:5432", false),
    ] {
        let backend = backend(&config, name);
        assert_eq!((&*servers(backend), backend.round_robin), (expected, is_round_robin));
    }
}

#[test]
fn the_fallback_takes_other_names_with_all_of_its_parameters() {
    let config = ini("* = host=db", "").load();
    assert!(config.postgres.database.is_empty());
    assert_eq!(listener(&config).other_databases, OtherDatabases::Allow);
    assert_eq!(servers(backend(&config, "any")), "db:5432");

    let config =
        ini("* = host=db user=app pool_size=3\nown = host=db", "max_db_connections = 9").load();
    let [others, own] = ["*", "own"].map(|name| &config.postgres.database[name]);
    assert_eq!(
        (others.user.as_deref(), others.pool_size, others.max_connections),
        (Some("app"), Some(3), Some(9))
    );
    assert_eq!((own.user.as_deref(), own.pool_size, own.max_connections), (None, None, Some(9)));
}

#[test]
fn users_have_their_own_limits_or_else_the_usual_ones() {
    let users = "max_user_connections = 5\n[users]\nbatch = pool_mode=session query_timeout=1.5\n\
                 web = max_user_connections=7 max_user_client_connections=70 reserve_pool_size=1";
    let config = ini("shop = host=db", users).load();
    let [others, batch, web] = ["*", "batch", "web"].map(|name| &config.postgres.user[name]);
    assert_eq!([others, batch, web].map(|it| it.max_connections), [Some(5), Some(5), Some(7)]);
    assert_eq!(
        (batch.pool_mode, batch.timeouts.query),
        (Some(PoolMode::Session), Some(Duration::from_millis(1500)))
    );
    assert_eq!((web.max_clients, web.reserve_pool_size), (Some(70), Some(1)));
    let config = ini("a = host=one\nb = host=two", "max_user_connections = 5").load();
    let others = &config.postgres.user["*"];
    assert_eq!((others.max_connections, others.max_total_connections), (None, Some(5)));
}

#[test]
fn users_are_looked_up_where_auth_dbname_leads() {
    let config = ini(
        "near = host=one\nfar = host=two\nlogins = host=one dbname=postgres user=finder password=pw",
        "auth_user = finder\nauth_dbname = logins\nauth_query = select * from find($1)",
    )
    .load();
    let near = backend(&config, "near");
    assert_eq!(
        (near.auth_user.as_deref(), near.auth_database.as_deref()),
        (Some("finder"), Some("postgres"))
    );
    assert!(near.auth_search_path.is_none() && near.auth_password.is_some());
    assert_eq!(config.postgres.database["far"].auth_backend.as_deref(), Some("one:5432"));
    assert_eq!(listener(&config).listening.backend.as_deref(), Some("one:5432"));

    let config = ini("* = host=one auth_user=finder", "").load();
    assert!(backend(&config, "*").auth_query.is_none());
    assert_eq!(listener(&config).listening.backend, None, "the console would look admins up");
}

#[test]
fn peers_are_hosts_or_directories() {
    let config =
        ini("", "peer_id = 1\n[peers]\n1 = host=/tmp/one\n2 = host=two port=7 pool_size=3").load();
    assert_eq!(texts(&listener(&config).peers), "/tmp/one/.s.PGSQL.6432 two:7");
}

#[test]
fn each_mistake_has_its_line_and_none_repeats_a_password() {
    let sample = ini(
        "a = host=db sslmode=require\nb = host=db password=open sesame=1\nc = password='open sesame\n\
         d = host=db ; mine\ne = postgres://app:sesame@db/e\npgbouncer = host=db\nf = host=db prot=1\n\
         g = host=$HOST\nh = host=db port=0\ni = host=db user=''\nj = host=db auth_user=a auth_dbname=k\n\
         password: sesame",
        "[peers]\nfirst = host=db\n2 = port=1",
    );
    sample.expect_problems(&[
        (2, "`server_tls_` settings"),
        (3, "follows `password`"),
        (4, "not closed"),
        (5, "a line of its own"),
        (6, "not a URL"),
        (7, "the console"),
        (8, "did you mean `port`"),
        (9, "no variables"),
        (10, "from 1 to 65535"),
        (11, "empty value"),
        (12, "must name a line"),
        (13, "expected `name = value`"),
        (17, "`peer_id`"),
        (18, "needs a `host`"),
    ]);
    assert!(!sample.try_load().unwrap_err().to_string().contains("sesame"));
}
