//! Where a request goes, when it is run again, and what follows its client from server to server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::rig::{Cluster, Front, WHICH, start};
use crate::support::{Proxy, wait_until};
use crate::wire::*;

pub(crate) const ROUTED: &str = "route_reads = true";

/// What `WHICH` gives, and how many rows `t` has.
const COUNT: &str = "select current_setting('port'), count(*) from t";

pub(crate) fn count(front: &Front, client: &mut Wire) -> (usize, u32) {
    let row = client.value(COUNT);
    let (port, count) = row.split_once('|').unwrap();
    (front.server(port), count.parse().unwrap())
}

pub(crate) fn reruns(front: &Front, reason: &str) -> u64 {
    front.metric("stillwell_postgres_reruns_total", &[("reason", reason)])
}

pub(crate) fn routes(front: &Front, route: &str) -> u64 {
    front.metric("stillwell_postgres_routes_total", &[("route", route)])
}

/// With one standby, which takes reads.
pub(crate) fn pair(sql: &str, backend: &str) -> (Cluster, Front) {
    let cluster = Cluster::builder().standbys(1).sql(sql).start();
    let front = cluster.proxy(&format!("{ROUTED}\n{backend}"));
    front.wait_for_standby();
    (cluster, front)
}

#[test]
fn a_write_behind_a_read_in_a_pipeline_goes_to_the_primary_and_is_read_back() {
    let (cluster, front) = pair("", "");
    cluster[1].pause_replay();
    let (mut client, [primary, standby]) = (front.connect(), [0, 1].map(|it| cluster[it].port()));
    client.send(&[&run(COUNT), SYNC, &run("insert into t values (1)"), SYNC, &query(COUNT)]);
    assert_eq!(client.ready(), format!("1 2 [{standby}|0] C ZI"));
    assert_eq!(client.ready(), "1 2 C ZI");
    assert_eq!(client.ready(), format!("T [{primary}|1] C ZI"));
}

#[test]
fn a_batch_is_judged_whole_however_it_arrives() {
    let (cluster, front) = pair("", "");
    for (last, server) in [("select 1", 1), ("insert into t values (1) returning 1", 0)] {
        let mut client = front.connect();
        for byte in [&run(WHICH), &run(last), SYNC].concat() {
            client.send(&[&[byte]]);
        }
        assert_eq!(client.ready(), format!("1 2 [{}] C 1 2 [1] C ZI", cluster[server].port()));
    }
}

#[test]
fn settings_and_statements_follow_a_client_between_servers() {
    let (cluster, front) = pair("create role tenant", "");
    cluster[1].pause_replay();
    cluster[0].sql("insert into t values (1)");
    let mut client = front.connect_with(&[("application_name", "shop")]);
    assert_eq!(client.sql("set app.id = '7'; set role tenant; set timezone = 'Japan'"), "C C C ZI");
    let all = "select concat_ws(' ', current_setting('port'), current_setting('app.id'), \
               current_user, current_setting('timezone'), current_setting('application_name'))";
    assert_eq!(client.send(&[&parse("all", all), SYNC]).ready(), "1 ZI");
    let seen_on =
        |server: usize| format!("2 [{} 7 tenant Japan shop] C ZI", cluster[server].port());
    assert_eq!(client.send(&[&bind("all"), &execute(0), SYNC]).ready(), seen_on(1));
    assert_eq!(client.parameters["in_hot_standby"], "off");
    client.sql("begin");
    assert_eq!(
        client.send(&[&bind("all"), &execute(0), &run("commit"), SYNC]).until('C'),
        seen_on(0).replace(" ZI", "")
    );
}

#[test]
fn a_statement_that_is_described_before_its_batch_ends_is_still_routed() {
    let (cluster, front) = pair("", "");
    let (mut client, describe) = (front.connect(), message(b'D', "Sa\0"));
    assert_eq!(client.send(&[&parse("a", WHICH), &describe, FLUSH]).until('T'), "1 t T");
    let expected = format!("2 [{}] C ZI", cluster[1].port());
    assert_eq!(client.send(&[&bind("a"), &execute(0), SYNC]).ready(), expected);

    assert_eq!(client.send(&[&parse("b", "select +"), FLUSH]).until('E'), "ERROR:42601");
    assert_eq!(client.send(&[&bind("a"), &execute(0), SYNC]).ready(), "ZI");
    assert_eq!(front.reader(&mut client), 1);
}

#[test]
fn a_read_only_transaction_goes_where_its_first_statement_can_run() {
    let (_cluster, front) = pair("create unlogged table u as select 1", "");
    for (first, server) in [("select 1", 1), ("table u", 0)] {
        let mut client = front.connect();
        assert_eq!(client.sql("begin isolation level repeatable read, read only"), "C ZT");
        assert_eq!(client.sql(first), "T [1] C ZT");
        assert_eq!(front.reader(&mut client), server);
        assert_eq!(client.value("show transaction_isolation"), "repeatable read");
        assert_eq!(client.sql("insert into t values (1)"), "ERROR:25006 ZE");
        client.send(&[&query("rollback"), &query("insert into t values (1)")]);
        assert_eq!([client.ready(), client.ready()], ["C ZI", "C ZI"]);
    }
}

#[test]
fn an_advisory_lock_is_never_taken_on_a_standby() {
    let (_cluster, front) = pair("", "");
    let mut client = front.connect();
    client.sql("begin read only");
    assert_eq!(front.reader(&mut client), 1);
    assert_eq!(client.sql("select pg_advisory_xact_lock(1)"), "ERROR:0A000 ZE");
    assert!(client.error[&'M'].contains("advisory"), "{:?}", client.error);
}

#[test]
fn a_write_that_a_standby_refuses_runs_once_on_the_primary_and_is_remembered() {
    let add = "create function add(n int) returns int language sql as 'insert into t values (n) returning x'";
    let (cluster, front) = pair(add, "read_functions = ['add']");
    let batch = [&parse("a", "select add(1)"), &bind("a"), &execute(0), SYNC];
    let mut client = front.connect();
    assert_eq!(client.send(&batch).ready(), "1 2 [1] C ZI");
    assert_eq!(count(&front, &mut client).1, 1);
    assert_eq!(front.connect().value("select add(2)"), "2");
    assert_eq!(cluster[0].sql("select array_agg(x) from t"), "{1,2}");
    assert_eq!((reruns(&front, "write"), routes(&front, "refused_before")), (1, 1));
}

#[test]
fn a_table_that_a_standby_lacks_as_yet_is_read_on_the_primary() {
    let (cluster, front) = pair("", "");
    cluster[1].pause_replay();
    cluster[0].sql("create table new as select 7");
    assert_eq!(front.connect().value("table new"), "7");
    assert_eq!(front.connect().sql("table never"), "ERROR:42P01 ZI");
    assert_eq!(reruns(&front, "schema"), 2);
}

#[test]
fn a_read_that_conflicts_with_replay_is_run_on_the_primary() {
    let cluster =
        Cluster::builder().standbys(1).setting("max_standby_streaming_delay", "0").start();
    let front =
        cluster.proxy(&format!("{ROUTED}\nread_functions = ['pg_sleep', 'pg_is_in_recovery']"));
    front.wait_for_standby();
    let slow = "select count(*) from t having pg_sleep(pg_is_in_recovery()::int * 60) is not null";
    for (begin, expected) in [("", "T [0] C ZI"), ("begin read only", "T [0] C ZT")] {
        let mut client = front.connect();
        client.sql(begin);
        client
            .send(&[&query(&format!("{slow} {}", if begin.is_empty() { "" } else { "limit 1" }))]);
        wait_for_sleeper(&cluster, 1);
        cluster[0].sql("truncate t");
        assert_eq!(client.ready(), expected);
        cluster.catch_up();
    }
    assert_eq!(reruns(&front, "conflict"), 2);
}

#[track_caller]
pub(crate) fn wait_for_sleeper(cluster: &Cluster, server: usize) {
    let sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    wait_until("a query to sleep", || cluster[server].sql(sleepers) == "1");
}

#[test]
fn a_slow_reading_of_the_catalog_holds_up_only_one_reader_and_is_finished() {
    let (cluster, front) = pair("", "catalog_interval = '200ms'");
    let [mut first, mut second] = [0; 2].map(|_| front.connect());
    cluster[1].pause_replay();
    let abandoned = || front.metric("stillwell_pool_closes_total", &[("reason", "abandoned")]);
    let before = abandoned();
    let mut locker = start(cluster[0].address(), &[]);
    locker.ready();
    assert_eq!(locker.sql("begin; lock pg_sequence"), "C C ZT");
    let blocked = "select count(*) from pg_locks where not granted";
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                assert_eq!(front.reader(&mut first), 1);
            }
        });
        wait_until("the reading to be held up", || locker.value(blocked) == "1");
        is_over.store(true, Ordering::Relaxed);
        // For longer than a login would wait for the same reading.
        locker.sql("select pg_sleep(1.5)");
        assert_eq!(front.reader(&mut second), 1);
        assert_eq!(locker.value(blocked), "1");
        locker.sql("rollback");
    });
    assert_eq!(abandoned(), before);
}

#[test]
fn a_read_on_a_standby_can_be_cancelled() {
    let (cluster, front) = pair("", "read_functions = ['pg_sleep']");
    let mut client = front.connect();
    client.send(&[&query("select pg_sleep(60)")]);
    wait_for_sleeper(&cluster, 1);
    Wire::cancel(front.address("main"), &client.key);
    assert_eq!(client.ready(), "T ERROR:57014 ZI");
}

#[test]
fn a_transaction_that_no_server_has_yet_is_timed_as_a_transaction() {
    let cluster = Cluster::builder().standbys(1).start();
    let front =
        cluster.front(Proxy::start(&cluster.config("idle_transaction_timeout = '200ms'", ROUTED)));
    let [mut idle, mut begun, mut unsynced] = [0; 3].map(|_| front.connect());
    assert_eq!(begun.sql("begin read only"), "C ZT");
    unsynced.send(&[&run(WHICH)]);
    assert_eq!([begun.ready(), unsynced.ready()], ["FATAL:25P03 closed"; 2]);
    assert_eq!(idle.value("select 1"), "1");
}

#[test]
fn a_read_that_runs_too_long_on_a_standby_is_not_run_again() {
    let cluster = Cluster::builder().standbys(1).start();
    let backend = format!("{ROUTED}\nread_functions = ['pg_sleep']");
    let front = cluster.front(Proxy::start(&cluster.config("query_timeout = '1s'", &backend)));
    front.wait_for_standby();
    let mut client = front.connect();
    assert_eq!(client.sql("begin read only"), "C ZT");
    assert_eq!(client.sql("select pg_sleep(60)"), "T ERROR:57014 ZE");
    assert_eq!(front.metrics().sum("stillwell_postgres_reruns_total", &[]), 0);
}

#[test]
fn reads_go_on_while_the_primary_is_full_or_frozen() {
    let (mut cluster, front) = pair("", "pool_size = 1\ncatalog_interval = '50ms'");
    let [mut holder, mut reader] = [0; 2].map(|_| front.connect());
    holder.sql("begin");
    let mut read_for_some_intervals = || {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(300) {
            assert_eq!(front.reader(&mut reader), 1);
        }
    };
    read_for_some_intervals();
    holder.sql("commit");
    cluster[0].freeze();
    read_for_some_intervals();
}

#[test]
fn a_client_that_leaves_at_once_is_sent_its_read() {
    let (_cluster, front) = pair("", "");
    let mut client = front.connect();
    client.send(&[&query("select 1"), TERMINATE]);
    client.socket.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!([client.ready(), client.ready()], ["T [1] C ZI", "closed"]);
}

#[test]
fn statement_pooling_routes_reads_and_refuses_an_open_block() {
    let (_cluster, front) = pair("", "pool_mode = 'statement'");
    let mut client = front.connect();
    assert_eq!(front.reader(&mut client), 1);
    assert_eq!(client.sql("begin read only; select 1; commit"), "C T [1] C C ZI");
    assert_eq!(client.sql("begin read only"), "C FATAL:0A000 closed");
}

#[test]
fn reads_are_shared_by_weight_among_clients_and_within_one() {
    let cluster = Cluster::start();
    let server = |server: usize, weight| {
        format!("{{ address = '{}', weight = {weight} }}", cluster[server].address())
    };
    let servers = [server(0, 1), server(1, 3), server(2, 1)].join(", ");
    let front = cluster.proxy(&format!("{ROUTED}\nservers = [{servers}]"));
    front.wait_for_reads_on(&[1, 2]);
    let mut shares = [0; 3];
    (0..100).for_each(|_| shares[front.reader(&mut front.connect())] += 1);
    assert!(matches!(shares, [0, 65..=85, 15..=35]), "{shares:?}");

    let (mut client, mut shares) = (front.connect(), [0; 3]);
    wait_until("one client's reads on both standbys", || {
        (0..100).for_each(|_| shares[front.reader(&mut client)] += 1);
        shares[1] > 0 && shares[2] > 0
    });
    assert_eq!(shares[0], 0);
}

#[test]
fn a_session_pool_and_a_pinned_client_read_from_the_primary() {
    let cluster = Cluster::builder().standbys(1).sql("create role whole login").start();
    let front = cluster.proxy(&format!("{ROUTED}\n[postgres.user.whole]\npool_mode = 'session'"));
    front.wait_for_standby();
    assert_eq!(front.reader(&mut front.connect_with(&[("user", "whole")])), 0);
    let mut client = front.connect();
    client.sql("create temporary table t as select 7");
    cluster.catch_up();
    assert_eq!(client.value("table t"), "7");
}
