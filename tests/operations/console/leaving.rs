//! Clients of a process that drains.

use std::time::{Duration, Instant};

use super::{TERMINATED, card};
use crate::rig::Rig;
use crate::support::Signal;
use crate::wire::*;

/// Returns once the grace of every client that there is has run out.
fn drain(rig: &Rig) {
    let mut witness = rig.connect();
    rig.proxy.signal(Signal::TERM);
    assert_eq!(witness.ready(), TERMINATED);
}

#[test]
fn work_under_way_is_finished_and_then_its_client_is_closed() {
    for mode in ["transaction", "session"] {
        let rig = Rig::new("", &format!("pool_size = 4\npool_mode = '{mode}'"));
        let [mut open, mut copying, mut unsynced, mut pinned, mut queued, mut stalled] =
            [(); 6].map(|()| rig.connect());
        open.sql("begin; insert into t values (1)");
        copying.send(&[&query("copy t from stdin")]).until('G');
        unsynced.send(&[&run("insert into t values (3)"), FLUSH]).until('C');
        pinned.sql("create temp table mine ()");
        queued.send(&[&query("insert into t values (4)")]);
        card(&rig.proxy, &queued, "waiting");
        let request = query("insert into t values (5)");
        stalled.send(&[&request[..9]]);
        drain(&rig);

        assert_eq!(pinned.ready(), TERMINATED);
        assert_eq!(queued.ready(), "C ZI");
        assert_eq!(open.sql("commit"), "C ZI");
        assert_eq!(copying.send(&[&data("2\n"), COPY_DONE]).ready(), "C ZI");
        assert_eq!(unsynced.send(&[SYNC]).ready(), "ZI");
        assert_eq!(stalled.send(&[&request[9..]]).ready(), "C ZI");
        for mut client in [open, copying, unsynced, queued, stalled] {
            assert_eq!(client.ready(), TERMINATED);
        }
        assert_eq!(rig.sql("select sum(x) from t"), "15");
    }
}

#[test]
fn a_busy_client_is_closed_and_just_the_statements_that_were_answered_have_run() {
    for mode in ["transaction", "session"] {
        let rig = Rig::new("", &format!("pool_mode = '{mode}'"));
        let (mut client, mut answered) = (rig.connect(), 0);
        rig.proxy.signal(Signal::TERM);
        let last = loop {
            match client.sql("insert into t values (1)") {
                seen if seen == "C ZI" => answered += 1,
                seen => break seen,
            }
        };
        assert_eq!(last, TERMINATED);
        assert_eq!(rig.sql("select count(*) from t"), answered.to_string());
    }
}

#[test]
fn a_client_that_had_only_connected_logs_in_and_runs_its_first_transactions() {
    let rig = Rig::single();
    let mut client = Wire::open(rig.address());
    drain(&rig);
    let hello = startup(3 << 16, &[("user", "app"), ("database", &rig.database)]);
    client.send(&[&hello]);
    assert_eq!(client.ready(), "R0 ZI");
    assert_eq!(client.sql("select pg_sleep(1.1)"), "T [] C ZI");
    assert_eq!(client.value("select 2"), "2");
    assert_eq!(client.ready(), TERMINATED);
}

/// Else libpq would take it for a notice.
#[test]
fn the_error_does_not_come_right_behind_a_reply() {
    for mode in ["transaction", "session"] {
        let rig = Rig::new("", &format!("pool_mode = '{mode}'"));
        let mut client = rig.connect();
        (0..16).for_each(|_| assert_eq!(client.value("select 1"), "1"));
        assert_eq!(client.sql("begin; select"), "C T [] C ZT");
        drain(&rig);
        let asked = Instant::now();
        assert_eq!([client.sql("commit"), client.ready()], ["C ZI", TERMINATED]);
        assert!(asked.elapsed() >= Duration::from_millis(100));
    }
}
