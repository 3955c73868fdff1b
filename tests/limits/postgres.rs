//! What PostgreSQL's clients and servers can make grow.

use std::io::{self, Write};
use std::ops::Range;

use crate::impostor::huge;
use crate::rig::{Rig, numbered};
use crate::support::postgres_wire::{SYNC, Wire, message, parse, query, startup};
use crate::support::wait_until;

/// Asks for passwords, in front of the real server.
const GUARDED: &str =
    "[postgres.listener.guarded]\naddress = '127.0.0.1:0'\nbackend = 'db'\nauth = 'server'";

#[track_caller]
fn expect_words(client: &Wire, words: &str) {
    let has_them = client.error.values().any(|field| field.contains(words));
    assert!(has_them, "{words:?} is not in {:?}", client.error);
}

#[test]
fn a_startup_packet_may_have_10000_bytes_and_a_password_65534() {
    let rig = Rig::new(GUARDED);
    let knock = |size: usize| {
        let packet = |filler: &str| startup(3 << 16, &[("user", "postgres"), ("a.b", filler)]);
        let mut client = Wire::open(rig.proxy.address("main"));
        client.send(&[&packet(&"x".repeat(size - packet("").len()))]);
        client
    };
    assert_eq!(knock(10_000).ready(), "R0 ZI");
    let mut client = knock(10_001);
    assert_eq!(client.ready(), "FATAL:08P01 closed");
    expect_words(&client, "the limit is 10000");

    for (size, words) in [(65_534, "asks for no password"), (65_535, "the limit is 65535")] {
        let mut client = rig.knock("guarded", "postgres");
        assert_eq!(client.until('R'), "R3");
        client.send(&[&message(b'p', "x".repeat(size) + "\0")]).ready();
        expect_words(&client, words);
    }
    rig.expect_service();
}

#[test]
fn many_clients_that_claim_gigabytes_get_no_memory_for_it() {
    let rig = Rig::new(GUARDED);
    let (main, mut refused, mut held) = (rig.proxy.address("main"), Vec::new(), Vec::new());
    for _ in 0..25 {
        for claim in [i32::MAX as u32, u32::MAX] {
            let mut client = Wire::open(main);
            client.send(&[&claim.to_be_bytes(), &[0, 3, 0, 0]]);
            refused.push(client);
        }
        let mut client = rig.knock("guarded", "postgres");
        client.until('R');
        client.send(&[&huge(b'p')]);
        refused.push(client);
        for tag in *b"QPBF" {
            let mut client = rig.session("odd");
            client.send(&[&huge(tag)]);
            held.push(client);
        }
    }
    for mut client in refused {
        assert_eq!(client.ready(), "FATAL:08P01 closed");
    }
    rig.expect_service();
    drop(held);
    assert_eq!(rig.session("odd").sql("select"), "C ZI");
}

#[test]
fn a_server_that_claims_gigabytes_ends_only_the_session_that_hears_it() {
    let rig = Rig::new("");
    for tag in "TDESNACZ".chars() {
        let mut client = rig.session("odd");
        client.send(&[&query(&format!("!{tag}"))]);
        let ending = io::copy(&mut client.socket, &mut io::sink()).map_err(|error| error.kind());
        assert!(matches!(ending, Ok(_) | Err(io::ErrorKind::ConnectionReset)), "{tag}");
    }
    assert_eq!(rig.session("odd").sql("select"), "C ZI");
    rig.expect_service();
}

#[test]
fn a_login_to_a_server_that_claims_gigabytes_or_reports_without_end_fails() {
    for (user, words) in [("liar", "the limit is 65535"), ("reporter", "over 64 KiB of settings")] {
        let rig = Rig::new("");
        let mut client = rig.knock("odd", user);
        assert!(client.ready().starts_with("FATAL:"));
        rig.proxy.wait_for_log(words);
        rig.expect_service();
    }
}

#[test]
fn a_reported_setting_may_be_longer_than_what_is_read_of_other_messages() {
    let rig = Rig::new("");
    let mut client = rig.session("odd");
    assert_eq!(client.sql("long report"), "C ZI");
    assert_eq!(client.parameters["setting0"].len(), 60_000);
}

#[test]
fn notifications_that_flood_a_probe_count_against_the_backlog() {
    let rig = Rig::new("connect_timeout = '1m'");
    let mut client = rig.session("odd");
    assert!(client.sql("notifications").ends_with("A FATAL:54000 closed"), "{:?}", client.error);
    expect_words(&client, "max_notification_backlog");
    rig.expect_service();
}

#[test]
fn settings_that_flood_a_connect_query_refuse_the_connection() {
    let rig =
        Rig::new("connect_timeout = '1m'\n[postgres.database.flood]\nconnect_query = 'settings'");
    let mut client = Wire::start(rig.proxy.address("odd"), &[("user", "flood")]);
    client.ready();
    expect_words(&client, "over 1 MiB of settings");
    rig.expect_service();
}

#[test]
fn invented_names_leave_no_pool_and_no_series_behind() {
    let rig = Rig::new("");
    let invent = |number: usize| {
        let name = format!("invented{number}");
        let parameters = match number % 3 {
            0 => [("user", &*name), ("database", "postgres")],
            1 => [("user", "postgres"), ("database", &name)],
            _ => [("user", "postgres"), ("log_disconnections", &name)],
        };
        Wire::start(rig.proxy.address("main"), &parameters)
    };
    rig.expect_service();
    for mut client in (0..30).map(invent).collect::<Vec<_>>() {
        assert!(client.ready().starts_with("FATAL:"));
    }
    wait_until("the pools to go", || rig.proxy.metric("stillwell_postgres_pools", &[]) == 1);
    wait_until("the series to go", || !rig.proxy.metrics().text.contains("invented"));
    rig.expect_service();
}

#[test]
fn a_client_may_prepare_until_its_bytes_are_used_up() {
    let rig =
        Rig::new(&GUARDED.replace("'server'", "'trust'\nmax_prepared_bytes_per_client = '4MiB'"));
    let (mut client, comment) = (rig.session("guarded"), "x".repeat((1 << 20) - 1000));
    let mut prepare = |number: usize| {
        let sql = format!("select {number} -- {comment}");
        client.send(&[&parse(&format!("s{number}"), &sql), SYNC]).ready()
    };
    (0..4).for_each(|number| assert_eq!(prepare(number), "1 ZI"));
    assert_eq!(prepare(4), "ERROR:54000 ZI");
    expect_words(&client, "max_prepared_bytes_per_client");
    assert_eq!(client.value("select 1"), "1");
    rig.expect_service();
}

#[test]
fn a_transaction_may_have_1024_portals_that_change_the_session() {
    let rig = Rig::new("");
    let mut client = rig.session("main");
    let bind = |number: usize| message(b'B', format!("p{number}\0s\0\0\0\0\0\0\0"));
    client.sql("begin");
    client.send(&[&parse("s", "reset work_mem"), &(0..1024).flat_map(bind).collect::<Vec<_>>()]);
    assert!(client.send(&[SYNC]).ready().ends_with("2 ZT"));
    assert_eq!(client.send(&[&bind(1024), SYNC]).ready(), "ERROR:54000 ZE");
    expect_words(&client, "over 1024 portals");
}

#[test]
fn a_client_may_listen_on_10000_channels() {
    let rig = Rig::new("");
    let mut client = rig.session("main");
    assert!(client.sql(&numbered(10_000, |it| format!("listen c{it};"))).ends_with("C ZI"));
    assert!(client.sql("listen one_more").ends_with("FATAL:54000 closed"));
    expect_words(&client, "10000 channels");
    rig.expect_service();
}

#[test]
fn sql_may_nest_as_deep_as_the_server_lets_it() {
    let rig = Rig::new("");
    let (mut client, depth) = (rig.session("main"), 150_000);
    let comments = format!("select 1 {}{}", "/* ".repeat(depth), "*/ ".repeat(depth));
    assert_eq!(client.value(&comments), "1");
    for opening in ["(", "array[", "set_config("] {
        let answer = client.sql(&format!("select {}", opening.repeat(depth / 2)));
        assert!(answer.starts_with("ERROR:") && answer.ends_with(" ZI"), "{answer}");
    }
    rig.expect_service();
}

#[test]
fn a_long_query_that_must_wait_for_those_before_it_runs_after_them() {
    let rig = Rig::new("");
    let (mut client, long) = (rig.session("main"), format!("-- {}", "x".repeat(20_000)));
    let first = query("select from generate_series(1, 2)");
    client.send(&[&first, &query(&format!("reset work_mem {long}"))]);
    assert_eq!([client.ready(), client.ready()], ["T [] [] C ZI", "C ZI"]);
    client.send(&[&parse("s", "select 1"), &query(&format!("execute s {long}"))]);
    assert_eq!(client.ready(), "1 T [1] C ZI");
}

#[test]
fn a_pipeline_that_is_never_read_is_held_back() {
    let rig = Rig::new("");
    let mut client = rig.session("main");
    let block = query("select repeat('x', 100000)").repeat(2000);
    let socket = client.socket.get_mut();
    socket.set_write_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
    assert!((0..10_000).any(|_| socket.write_all(&block).is_err()));
    rig.expect_service();
}

#[test]
fn the_idle_pools_of_one_database_and_user_are_forgotten_once_there_are_over_1000() {
    // One connection, so that the second user's first login leaves the first user none.
    let rig = Rig::new("max_connections = 1\n[postgres.database.'*']\ndbname = 'one'");
    let address = rig.proxy.address("odd");
    let pairs_after = |user: &str, numbers: Range<usize>| {
        for database in numbers.map(|number| format!("n{number}")) {
            let parameters = [("user", user), ("database", &database)];
            assert_eq!(Wire::start(address, &parameters).ready(), "R0 ZI");
        }
        rig.proxy.metric("stillwell_postgres_pools", &[])
    };
    // The limit is looked at after each 1,000 new pools.
    assert_eq!(pairs_after("first", 0..1001), 1);
    assert_eq!(pairs_after("second", 0..999), 2);
    assert_eq!(pairs_after("second", 999..1000), 1);
    assert_eq!(pairs_after("first", 0..1), 2);
}

#[test]
fn a_catalog_of_over_two_million_rows_is_done_without() {
    let rig = Rig::new("connect_timeout = '1m'");
    let mut client = rig.knock("odd", "hoarder");
    assert_eq!(client.ready(), "R0 ZI");
    assert_eq!(client.sql("select"), "C ZI", "{:?}", client.error);
    assert!(rig.proxy.wait_for_log("can't read the catalog").contains("over 2000000 rows"));
    rig.expect_service();
}
