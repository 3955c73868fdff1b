//! What clients see when a server is lost.

use crate::reads::{ROUTED, pair, reruns, wait_for_sleeper};
use crate::rig::{Cluster, WHICH};
use crate::support::wait_until;
use crate::wire::*;

const SLEEPS: &str = "read_functions = ['pg_sleep', 'pg_is_in_recovery']";
/// A read that only the primary ever ends.
const STUCK: &str = "select 7 from pg_sleep(pg_is_in_recovery()::int * 60)";

const ENDINGS: [fn(&mut Cluster, usize); 3] = [
    |cluster, server| cluster[server].stop(),
    |cluster, server| cluster[server].crash(),
    |cluster, server| cluster[server].freeze(),
];

#[track_caller]
fn assert_says(client: &Wire, words: &str) {
    assert!(client.error[&'M'].contains(words), "{:?}", client.error);
}

#[test]
fn a_read_that_has_returned_nothing_is_run_elsewhere() {
    for end in ENDINGS {
        let (mut cluster, front) = pair("", SLEEPS);
        let mut client = front.connect();
        client.send(&[&parse("a", STUCK), &bind("a"), &execute(0), SYNC, &query("select 8")]);
        wait_for_sleeper(&cluster, 1);
        end(&mut cluster, 1);
        assert_eq!([client.ready(), client.ready()], ["1 2 [7] C ZI", "T [8] C ZI"]);
        assert_eq!(client.send(&[&bind("a"), &execute(0), SYNC]).ready(), "2 [7] C ZI");
        assert_eq!(reruns(&front, "lost"), 1);
    }
}

#[test]
fn a_read_only_transaction_moves_until_it_has_returned_something() {
    let (mut cluster, front) = pair("", SLEEPS);
    let [mut begun, mut running] = [0; 2].map(|_| front.connect());
    for client in [&mut begun, &mut running] {
        assert_eq!(client.sql("begin read only"), "C ZT");
    }
    running.send(&[&query(STUCK)]);
    wait_for_sleeper(&cluster, 1);
    cluster[1].crash();
    assert_eq!([running.ready(), begun.sql(STUCK)], ["T [7] C ZT"; 2]);
    assert_eq!(running.sql("insert into t values (1)"), "ERROR:25006 ZE");
}

#[test]
fn a_read_that_has_begun_to_return_fails_and_its_client_stays() {
    let (mut cluster, front) = pair("", SLEEPS);
    let mut client = front.connect();
    let rows = "select repeat('x', 20000), pg_sleep(n / 10 * 60) from generate_series(1, 10) as n";
    assert!(client.send(&[&query(rows)]).until('D').starts_with("T [xxx"));
    wait_for_sleeper(&cluster, 1);
    cluster[1].crash();
    assert!(client.ready().ends_with("x|] ERROR:40001 ZI"));
    assert_eq!(front.reader(&mut client), 0);
}

#[test]
fn a_reader_whose_standby_is_lost_goes_to_the_other() {
    let mut cluster = Cluster::start();
    let front = cluster.proxy(&format!("{ROUTED}\nmax_replay_wait = '1m'"));
    front.wait_for_reads_on(&[1, 2]);
    let mut client = front.connect();
    let first = front.reader(&mut client);
    cluster[first].crash();
    (0..20).for_each(|_| assert_eq!(front.reader(&mut client), 3 - first));
}

#[test]
fn with_standbys_as_the_target_a_read_is_run_on_another() {
    let mut cluster = Cluster::start();
    let front = cluster.proxy("target = 'standby'");
    front.wait_for_reads_on(&[1, 2]);
    let slow =
        format!("select 7 from pg_sleep((inet_server_port() = {})::int * 60)", cluster[1].port());
    let mut clients = [0; 4].map(|_| front.connect());
    for client in &mut clients {
        client.send(&[&query(&format!("begin read only; {slow}; commit"))]);
    }
    let sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    wait_until("a read to sleep", || cluster[1].sql(sleepers) != "0");
    cluster[1].crash();
    assert_eq!(clients.each_mut().map(Wire::ready), ["C T [7] C C ZI"; 4]);
    let [mut client, ..] = clients;
    assert_eq!(client.sql("insert into t values (1)"), "ERROR:25006 ZI");
}

#[test]
fn a_transaction_that_was_idle_fails_at_its_next_request_whatever_that_is() {
    for (begin, lost) in [("begin", 0), ("begin read only", 1)] {
        let (mut cluster, front) = pair("", "");
        let [mut goes_on, mut commits, mut rolls_back, mut closes] = [0; 4].map(|_| {
            let mut client = front.connect();
            client.sql(begin);
            assert_eq!(front.reader(&mut client), lost);
            client
        });
        cluster[lost].restart();
        assert_eq!(goes_on.sql("insert into t values (1)"), "ERROR:40001 ZE");
        assert_says(&goes_on, "rolled back");
        assert_eq!(goes_on.sql("insert into t values (2)"), "ERROR:25P02 ZE");
        assert_eq!(goes_on.send(&[&run("rollback"), SYNC]).ready(), "1 2 C ZI");
        assert_eq!(commits.send(&[&run("commit"), SYNC]).ready(), "ERROR:40001 ZI");
        assert_eq!(rolls_back.sql("rollback"), "C ZI");
        assert_eq!(closes.send(&[&message(b'C', "Sa\0"), SYNC]).ready(), "3 ZE");
        assert_eq!(closes.sql("commit"), "ERROR:40001 ZI");
        for mut client in [goes_on, commits, rolls_back, closes] {
            assert_eq!(client.value("select count(*) from t"), "0");
        }
    }
}

#[test]
fn a_transaction_in_flight_is_told_whether_it_may_have_committed() {
    const SLOW: &str = "insert into t select 1 from pg_sleep(60)";
    let slow_commit = "create table d (x int);
        create function nap() returns trigger language plpgsql as 'begin perform pg_sleep(60); return null; end';
        create constraint trigger nap after insert on d initially deferred for each row execute function nap()";
    let cases = [
        ("", query(SLOW), "ERROR:08007 ZI"),
        ("begin", query(SLOW), "ERROR:40001 ZE"),
        ("", [&run("begin"), &run(SLOW), SYNC].concat(), "ERROR:40001 ZI"),
        ("begin; insert into d values (1)", query("commit"), "ERROR:08007 ZI"),
        ("begin; insert into d values (1)", [&run("end"), SYNC].concat(), "ERROR:08007 ZI"),
    ];
    for (end, backend) in ENDINGS.into_iter().zip(["", ROUTED, ""]) {
        let mut cluster = Cluster::builder().standbys(1).sql(slow_commit).start();
        let front = cluster.proxy(backend);
        let mut clients = cases.each_ref().map(|(before, request, _)| {
            let mut client = front.connect();
            client.sql(before);
            client.send(&[request]);
            client
        });
        let sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
        wait_until("all to sleep", || cluster[0].sql(sleepers) == cases.len().to_string());
        end(&mut cluster, 0);
        for (client, (.., expected)) in clients.iter_mut().zip(&cases) {
            let seen = client.ready();
            assert!(seen.ends_with(expected), "{seen}, not {expected}");
            assert_says(client, if seen.contains("08007") { "unknown" } else { "rolled back" });
        }
        cluster[1].promote();
        for mut client in clients {
            assert_eq!(client.sql("rollback"), "C ZI");
            assert_eq!(client.value("select count(*) from t"), "0");
        }
    }
}

#[test]
fn what_was_pipelined_behind_a_lost_begin_does_not_run_outside_it() {
    let (mut cluster, front) = pair("", "");
    let mut client = front.connect();
    client.send(&[&query("begin; select pg_sleep(60)"), &query("insert into t values (1)")]);
    wait_for_sleeper(&cluster, 0);
    cluster[0].restart();
    assert!(client.ready().ends_with(" ZE") && client.ready().ends_with(" ZE"));
    assert_eq!(client.sql("insert into t values (2)"), "ERROR:25P02 ZE");
    assert_eq!(cluster[0].sql("select count(*) from t"), "0");
}

#[test]
fn a_commit_is_not_called_rolled_back_when_its_server_is_lost_just_afterwards() {
    let (cluster, front) = pair("", "");
    let [mut holder, mut client] = [0; 2].map(|_| front.connect());
    client.sql("begin; create table made ()");
    // The catalog is read again between the commit and its ReadyForQuery.
    assert_eq!(holder.sql("begin; lock pg_policy"), "C C ZT");
    client.send(&[&query("commit")]);
    let end = "select count(pg_terminate_backend(pid)) from pg_locks where not granted";
    wait_until("the reading to wait", || holder.value(end) == "1");
    holder.sql("rollback");
    assert_eq!(client.ready(), "C ERROR:08007 ZI");
    assert_eq!(cluster[0].sql("select count(*) from made"), "0");
}

#[test]
fn a_block_that_followed_another_without_a_pause_fails_as_a_block() {
    let (_cluster, front) = pair("", "");
    for next in [&["commit and chain"][..], &["rollback", "begin"]] {
        let mut client = front.connect();
        client.sql("begin");
        client.send(&[&next.iter().flat_map(|sql| query(sql)).collect::<Vec<_>>()]);
        next.iter().for_each(|_| drop(client.ready()));
        let seen = client.sql("select pg_terminate_backend(pg_backend_pid())");
        assert!(seen.ends_with(" ZE"), "{seen}");
        assert_eq!(client.sql("insert into t values (1)"), "ERROR:25P02 ZE");
    }
}

#[test]
fn a_script_that_ignores_errors_runs_nothing_outside_a_block_whose_begin_was_lost() {
    let mut cluster = Cluster::builder().standbys(1).start();
    let front = cluster.proxy("");
    let mut client = front.connect();
    front.write(&mut client, 0);
    cluster[0].freeze();
    assert_eq!(client.sql("/* script */ BEGIN;"), "C ZT");
    cluster[0].thaw();
    assert_eq!(client.sql("insert into t values (1)"), "ERROR:40001 ZE");
    assert_eq!(client.sql("insert into t values (2)"), "ERROR:25P02 ZE");
    assert_eq!(client.sql("commit"), "C ZI");
    assert_eq!(client.value("select count(*) from t"), "1");
}

#[test]
fn a_failed_block_can_be_ended_before_there_is_a_primary() {
    let (mut cluster, front) = pair("", "queue_timeout = '2s'");
    let [mut told, mut untold] = [0; 2].map(|_| front.connect());
    assert_eq!([told.sql("begin"), untold.sql("begin")], ["C ZT"; 2]);
    cluster[0].stop();
    assert_eq!(told.sql("select 1"), "ERROR:40001 ZE");
    assert_eq!([told.sql("commit"), untold.sql("ROLLBACK;")], ["C ZI"; 2]);
}

#[test]
fn a_copy_and_an_unsynced_batch_end_as_after_any_error() {
    let (mut cluster, front) = pair("", "");
    let [mut simple, mut extended, mut unsynced] = [0; 3].map(|_| front.connect());
    assert_eq!(simple.send(&[&query("copy t from stdin")]).until('G'), "G");
    assert_eq!(extended.send(&[&run("copy t from stdin"), SYNC]).until('G'), "1 2 G");
    assert_eq!(unsynced.send(&[&run("insert into t values (1)"), FLUSH]).until('C'), "1 2 C");
    cluster[0].restart();
    assert_eq!(simple.send(&[&data("1\n"), COPY_DONE]).ready(), "ERROR:08007 ZI");
    assert_eq!(extended.send(&[&data("1\n"), COPY_DONE, SYNC]).ready(), "ERROR:08007 ZI");
    assert_eq!(unsynced.send(&[&run("insert into t values (2)"), SYNC]).ready(), "ERROR:08007 ZI");
    for mut client in [simple, extended, unsynced] {
        assert_eq!(client.value("select count(*) from t"), "0");
    }
}

#[test]
fn an_idle_client_waits_for_a_new_primary_and_a_pinned_one_is_disconnected() {
    let (mut cluster, front) = pair("", "");
    let [mut idle, mut reader, mut pinned] = [0; 3].map(|_| front.connect());
    idle.sql("set work_mem = '7MB'");
    let insert = "insert into t values (1) returning current_setting('work_mem')";
    idle.send(&[&parse("a", insert), SYNC]).ready();
    pinned.sql("select pg_advisory_lock(1)");
    cluster[0].crash();
    assert_eq!(pinned.ready(), "FATAL:08006 closed");
    idle.send(&[&bind("a"), &execute(0), SYNC]);
    front.wait_for_metric("stillwell_pool_waiters", &[("backend", "db")], 1);
    assert_eq!(front.server(&reader.value(WHICH)), 1);
    cluster[1].promote();
    assert_eq!(idle.ready(), "2 [7MB] C ZI");
}

#[test]
fn work_that_waits_too_long_for_a_primary_fails_and_its_client_stays() {
    let (mut cluster, front) = pair("create unlogged table u ()", "queue_timeout = '1s'");
    let [mut writer, mut begun] = [0; 2].map(|_| front.connect());
    begun.sql("begin read only");
    cluster[0].stop();
    assert_eq!(writer.sql("insert into t values (1)"), "ERROR:57P03 ZI");
    assert_eq!(begun.sql("table u"), "ERROR:57P03 ZE");
    assert_eq!(begun.sql("rollback"), "C ZI");
    assert_eq!([writer, begun].map(|mut client| front.reader(&mut client)), [1, 1]);
}

#[test]
fn a_session_that_the_server_ends_for_its_own_sake_is_ended() {
    let (_cluster, front) = pair("", "");
    let mut client = front.connect();
    client.sql("begin; set local idle_in_transaction_session_timeout = 1");
    assert_eq!(client.ready(), "FATAL:25P03 closed");
}
