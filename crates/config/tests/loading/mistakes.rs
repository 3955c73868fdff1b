use proptest::prelude::*;

use super::*;

#[test]
fn a_misspelt_key_is_underlined_and_the_nearest_is_suggested() {
    let expected = "\
error: unknown key `pool_sise` in `[postgres.backend.db]`
 --> /nowhere/stillwell.toml:6:1
  |
6 | pool_sise = ...
  | ^^^^^^^^^
  |
  = help: did you mean `pool_size`?";
    assert_eq!(parse(format!("{POSTGRES}pool_sise = 5")).unwrap_err().to_string(), expected);
}

#[test]
fn each_mistake_in_a_backend_is_named() {
    for (line, message) in [
        ("default_pool_size = 5", "did you mean `pool_size`?"),
        ("colour = 5", "expected `servers`, `queue_timeout`"),
        ("workers = 5", "it belongs at the top of the file"),
        ("max_clients = 5", "it belongs in `[postgres.listener.NAME]`"),
        ("pool_mode = 'Transactions'", "did you mean `transaction`?"),
        (
            "pool_mode = 1",
            "must be `session`, `transaction` or `statement` in quotes, not a number",
        ),
        ("pool_size = [5]", "must be a whole number, not a list"),
        ("pool_size = 2.5", "must be a whole number, not a fraction"),
        ("pool_size = 0", "`pool_size` must be at least 1"),
        ("pool_size = 99999999999", "must be at most 1000000000"),
        ("pool_size = '${DATABASE_HOST}'", "is not a whole number"),
        ("pool_size = '${NOTHING}'", "the environment variable NOTHING, which is not set"),
        ("min_pool_size = -1", "must be at least 0"),
        ("min_pool_size = 21", "is 21, which is above `pool_size` (20)"),
        (
            "min_pool_size = 5\nmax_connections = 4",
            "keeps 5 connections open, but `max_connections` is 4",
        ),
        ("max_connections = 0", "to turn it off, write \"off\""),
        ("queue_timeout = 30", "`queue_timeout` needs a unit"),
        ("queue_timeout = '30'", "`queue_timeout` needs a unit"),
        ("queue_timeout = 30s", "go in quotes"),
        ("queue_timeout = '0s'", "must be at least 1ms"),
        ("queue_timeout = '5M'", "is not a duration"),
        ("connect_timeout = 'off'", "is not a duration"),
        ("queue_timeout = '999y'", "must be at most 365d"),
        ("tcp_keepalive = '10ms'", "must be at least 1s"),
        ("servers = []", "duplicate key"),
        ("password = ''", "`password` is empty"),
        ("password_file = 'absent'", "names \"/nowhere/absent\", which cannot be read"),
        ("password_file = 'a'\npassword = 'b'", "cannot both be set"),
        ("pool_mode = “session”", "curly quotes"),
        ("; pool_size = 5", "a comment begins with `#`"),
    ] {
        expect_problem(parse(format!("{POSTGRES}{line}\n")), 6, message);
    }
}

#[test]
fn each_mistake_in_a_list_of_servers_is_named() {
    for (servers, message) in [
        ("[]", "at least one server"),
        ("['db']", "the port is missing"),
        ("['db:0']", "has port 0"),
        ("['*:80']", "names no host"),
        ("['db:1', 'DB:1']", "the server db:1 is listed twice"),
        ("['localhost:6432']", "is this proxy itself"),
        ("['/']", "names a directory"),
        ("[5432]", "not a number"),
        ("[{ address = 'db:1', backup = true }]", "takes no key but `address`"),
        ("[{}]", "has no `address`"),
        ("[{ address = 'db' }]", "servers = [{ address = 'db' }]"),
        (&format!("['unix:{}']", "a".repeat(100)), "and this one has 109"),
    ] {
        expect_problem(parse(POSTGRES.replace(r#"["127.0.0.1:5432"]"#, servers)), 5, message);
    }
}

#[test]
fn each_mistake_in_the_layout_is_named_once() {
    for (from, to, line, message) in [
        ("backend = \"db\"", "backend = \"bd\"", 3, "did you mean `db`?"),
        ("backend = \"db\"", "", 1, "`[postgres.listener.main]` has no `backend`"),
        ("\"127.0.0.1:6432\"", "[]", 2, "a listener needs an address"),
        ("servers", "server", 5, "did you mean `servers`?"),
        ("postgres.listener", "postgres.listeners", 1, "did you mean `listener`?"),
        ("postgres.backend", "postgresql.backend", 4, "did you mean `postgres`?"),
        ("listener.main", "listener", 1, "`listener` needs a name"),
        ("listener.main", "listener.'a b'", 1, "invalid name for a listener"),
        ("[postgres.backend.db]", "[[postgres.backend.db]]", 4, "must be a table, not a list"),
        ("postgres.backend", "http.backend", 3, "add a `[postgres.backend.db]` table"),
    ] {
        expect_problem(parse(POSTGRES.replace(from, to)), line, message);
    }
}

#[test]
fn a_file_without_a_listener_is_refused() {
    assert!(parse("").unwrap_err().to_string().contains("there is no listener"));
}

#[test]
fn checking_passwords_needs_a_users_file() {
    let file = format!("{POSTGRES_LISTENER}auth = 'md5'\n");
    expect_problem(parse(&file), 6, "`auth = \"md5\"` needs a `users_file`");
    expect_problem(parse(file + "users_file = 'absent'"), 7, "cannot be read");
}

#[test]
fn the_admin_listener_must_be_local_and_on_an_address_of_its_own() {
    let admin = |address| parse(format!("{POSTGRES}[admin]\naddress = '{address}'"));
    expect_problem(admin("*:9464"), 7, "must stay on this machine");
    expect_problem(
        admin("localhost:6432"),
        7,
        "`[postgres.listener.main]` listens on 127.0.0.1:6432",
    );
}

#[test]
fn a_wildcard_collides_with_any_address_on_its_port() {
    let http = "[http.listener.web]\naddress = ':6432'\nbackend = 'a'\n[http.backend.a]\nservers = ['a:1']";
    expect_problem(parse(format!("{POSTGRES}{http}")), 7, "cannot listen on 0.0.0.0:6432");
}

#[test]
fn the_ipv6_wildcard_takes_ipv4_too_unless_its_listener_has_that_port_there() {
    let listeners = |first: &str, second: &str| {
        parse(format!(
            "[http.listener.a]\naddress = {first}\nbackend = 'a'\n\
             [http.listener.b]\naddress = {second}\nbackend = 'a'\n\
             [http.backend.a]\nservers = ['127.0.0.1:9']"
        ))
    };
    for ipv4 in ["'127.0.0.1:80'", "'*:80'", "'localhost:80'"] {
        expect_problem(listeners("'[::]:80'", ipv4), 5, "every IPv4 interface too");
        expect_problem(listeners(ipv4, "'[::]:80'"), 5, "every IPv4 interface too");
    }
    expect_problem(listeners("'[::]:9'", "'*:80'"), 8, "is this proxy itself");
    listeners("['[::]:80', '127.0.0.2:80']", "'127.0.0.1:80'").unwrap();
    listeners("['[::]:80', '*:80']", "'*:81'").unwrap();
    listeners("'[::1]:80'", "'*:80'").unwrap();
    listeners("'[::]:0'", "'*:0'").unwrap();
}

#[test]
fn all_problems_are_reported_in_the_order_of_their_lines() {
    let file = "workers = 0
        [http.listener.web]
        address = ':80'
        backend = 'ap'
        max_head_size = '64kb'
        [http.backend.app]
        servers = [
            'one',
            'two:80',
            'three:eighty',
        ]
        resue = 'auto'";
    let problems = parse(file).unwrap_err();
    let lines: Vec<_> = problems.as_slice().iter().filter_map(|problem| problem.line).collect();
    assert_eq!(lines, [1, 4, 5, 8, 10, 12], "\n{problems}");
    assert!(problems.to_string().contains("'three:eighty'"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_damaged_file_never_causes_a_panic(
        at in 0..POSTGRES.len(),
        removed in 0..8_usize,
        inserted in "[\\[\\]{}=\"'#.,\\\\$\n\t\r a0é語\u{FEFF}\u{1B}]{0,6}",
    ) {
        let rest = POSTGRES.get(at + removed..).unwrap_or_default();
        match parse(format!("{}{inserted}{rest}", &POSTGRES[..at])) {
            Ok(config) => prop_assert_eq!(parse(config.to_toml()), Ok(config)),
            Err(problems) => prop_assert!(problems.to_string().starts_with("error: ")),
        }
    }
}

#[test]
fn a_duration_whose_terms_overflow_by_a_nanosecond_is_refused() {
    let line = "queue_timeout = '18446744073709551615s 1000000000ns'";
    expect_problem(parse(format!("{POSTGRES}{line}")), 6, "is not a duration");
}

#[test]
fn a_report_passes_on_no_command_to_the_terminal() {
    for content in [
        "workers = '\u{9b}2J'",
        "[http.listener.\"\\u009b\"]",
        "[http.listener.a]\ntraffic_log = { format = \"%[\\u001b]\" }",
    ] {
        let report = parse_at(Path::new("/nowhere/\x1b[2J"), content).unwrap_err().to_string();
        assert!(!report.contains(['\x1b', '\u{9b}']), "{report:?}");
    }
}
