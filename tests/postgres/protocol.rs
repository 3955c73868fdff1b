//! Simple and extended queries look as they do directly, and free the connection when they should.

use std::io::Write;
use std::thread;

use crate::rig::{Rig, wait_for_queued};
use crate::wire::*;

#[test]
fn simple_queries_with_errors_notices_and_nothing_in_them() {
    let seen = Rig::single().same_as_direct(|client| {
        ["select 1; select 2", "", "select 1; select 1/0", "drop table if exists none", "notify a"]
            .map(|sql| client.sql(sql))
            .to_vec()
    });
    assert_eq!(seen, "T [1] C T [2] C ZI I ZI T [1] C ERROR:22012 ZI C ZI C ZI");
}

#[test]
fn an_error_skips_to_the_sync_even_past_a_query() {
    let seen = Rig::single().same_as_direct(|client| {
        client.send(&[&run("select 1/0"), &query("select 1"), &run("select 2"), SYNC]);
        client.send(&[&query("select 3"), &run("nonsense"), FLUSH]);
        let before = [client.ready(), client.ready(), client.until('E')].join(" ");
        vec![before, client.send(&[&query("select 4"), SYNC]).ready()]
    });
    assert_eq!(seen, "1 ERROR:22012 ZI T [3] C ZI ERROR:42601 ZI");
}

#[test]
fn a_constraint_that_fails_at_the_sync_skips_nothing() {
    let rig = Rig::single();
    rig.sql("alter table t add unique (x) deferrable initially deferred");
    let seen = rig.same_as_direct(|client| {
        client.send(&[&run("insert into t values (1), (1)"), SYNC, &query("select 1")]);
        vec![client.ready(), client.ready()]
    });
    assert_eq!(seen, "1 2 C ERROR:23505 ZI T [1] C ZI");
}

#[test]
fn function_calls_and_messages_that_ask_for_nothing() {
    // 89 is version(), and nothing has the id 1.
    let call = |id: u32| message(b'F', [&id.to_be_bytes()[..], &[0; 6]].concat());
    let seen = Rig::single().same_as_direct(|client| {
        client.send(&[FLUSH, &data("stray"), COPY_DONE, &message(b'C', "Snone\0"), SYNC]);
        vec![client.ready(), client.send(&[&call(89)]).ready(), client.send(&[&call(1)]).ready()]
    });
    assert_eq!(seen, "3 ZI V ZI ERROR:42883 ZI");
}

#[test]
fn a_suspended_portal_keeps_its_connection_across_a_flush() {
    let rig = Rig::single();
    let (mut client, mut other) = (rig.connect(), rig.connect());
    client.send(&[&parse("", "select generate_series(1, 3)"), &bind(""), &execute(2), FLUSH]);
    assert_eq!(client.until('s'), "1 2 [1] [2] s");
    other.send(&[&query("select 9")]);
    wait_for_queued(&rig.proxy, 1);
    assert_eq!(client.send(&[&execute(2), SYNC]).ready(), "[3] C ZI");
    assert_eq!(other.ready(), "T [9] C ZI");
}

#[test]
fn half_a_small_message_takes_no_connection() {
    let rig = Rig::single();
    let (mut slow, request) = (rig.connect(), query("select 1"));
    for byte in request.chunks(1) {
        assert_eq!(rig.connect().value("select 2"), "2");
        slow.send(&[byte]);
    }
    assert_eq!(slow.ready(), "T [1] C ZI");
}

#[test]
fn a_long_pipeline_streams_in_both_directions_at_once() {
    const BATCHES: usize = 3;
    const STATEMENTS: usize = 5000;
    let rig = Rig::single();
    let mut client = rig.connect();
    let mut writer = client.socket.get_ref().try_clone().unwrap();
    let text = "x".repeat(1000);
    let batch = [&run(&format!("select '{text}'")).repeat(STATEMENTS), SYNC].concat();
    let writing = thread::spawn(move || writer.write_all(&batch.repeat(BATCHES)).unwrap());
    for _ in 0..BATCHES {
        assert!(client.ready() == format!("1 2 [{text}] C ").repeat(STATEMENTS) + "ZI");
    }
    writing.join().unwrap();
}

#[test]
fn a_64_megabyte_statement_and_row_pass_in_constant_memory() {
    let rig = Rig::single();
    let mut client = rig.connect();
    client.process();
    let (before, text) = (rig.proxy.memory("VmHWM"), "0123456789abcdef".repeat(4 << 20));
    client.send(&[&query(&format!("select '{text}'"))]);
    rig.wait_for_processes("wait_event = 'ClientWrite'", 1);
    rig.proxy.wait_for_muted(1);
    assert!(client.ready() == format!("T [{text}] C ZI"));
    rig.proxy.wait_for_muted(0);
    assert!(rig.proxy.memory("VmHWM") - before < 8 << 10);
    assert_eq!(rig.connect().value("select 1"), "1");
}

#[test]
fn nonsense_ends_the_session_and_spares_the_connection() {
    let rig = Rig::single();
    let process = rig.connect().process();
    for nonsense in [&message(b'?', "")[..], b"Q\0\0\0\x03", b"Q\xff\xff\xff\xff"] {
        assert_eq!(rig.connect().send(&[nonsense]).ready(), "FATAL:08P01 closed");
        assert_eq!(rig.hold().send(&[nonsense]).ready(), "FATAL:08P01 closed");
    }
    assert_eq!(rig.connect().process(), process);
    assert_eq!(crate::rig::errors(&rig.proxy, "client_protocol"), 6);
}

#[test]
fn a_flush_with_a_body_fails_no_other_clients_query() {
    let rig = Rig::single();
    let (mut client, mut other) = (rig.hold(), rig.connect());
    other.send(&[&query("select 2")]);
    wait_for_queued(&rig.proxy, 1);
    client.send(&[&query("commit"), &message(b'H', "x")]);
    assert_eq!(client.ready(), "FATAL:08P01 closed");
    assert_eq!(other.ready(), "T [2] C ZI");
}

#[test]
fn a_sync_with_a_body_is_the_clients_fault_even_after_a_failed_copy() {
    let rig = Rig::single();
    let mut client = rig.connect();
    client.sql("create table numbers (n int)");
    let (row, sync) = (message(b'd', "bad\n"), message(b'S', "x"));
    client.send(&[&query("copy numbers from stdin"), &row, &sync, &row]);
    let answer = client.ready();
    assert!(answer.ends_with("FATAL:08P01 closed"), "{answer}");
    let of_server = [("reason", "server_protocol")];
    assert_eq!(rig.proxy.metric("stillwell_postgres_errors_total", &of_server), 0);
    assert_eq!(rig.connect().value("select count(*) from numbers"), "0");
}

#[test]
fn a_failed_batch_is_skipped_to_its_sync_although_a_query_in_it_needed_a_statement() {
    let rig = Rig::single();
    let mut client = rig.connect();
    client.sql("create table skipped (n int)");
    assert_eq!(client.send(&[&parse("own", "select 1"), SYNC]).ready(), "1 ZI");
    let (failing, insert) = (message(b'D', "Pnone\0"), query("insert into skipped values (1)"));
    client.send(&[&failing, &query("execute own"), &message(b'c', ""), &insert, SYNC]);
    assert_eq!(client.ready(), "ERROR:34000 ZI");
    assert_eq!(client.value("select count(*) from skipped"), "0");
}

#[test]
fn a_close_that_the_server_refuses_leaves_the_statement_with_its_client_alone() {
    let rig = Rig::single();
    let (mut client, mut other) = (rig.connect(), rig.connect());
    client.sql("prepare own as select 1");
    assert_eq!(client.send(&[&message(b'C', "Sown\0x"), SYNC]).ready(), "ERROR:08P01 ZI");
    assert_eq!(other.sql("execute own"), "ERROR:26000 ZI");
    assert_eq!(client.value("execute own"), "1");
}
