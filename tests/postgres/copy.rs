//! COPY, whose Syncs the server sometimes ignores.

use crate::rig::Rig;
use crate::wire::*;

const COPY_IN: &str = "copy t from stdin";

#[test]
fn in_and_out_by_both_protocols() {
    let seen = Rig::single().same_as_direct(|client| {
        vec![
            client.send(&[&query(&format!("truncate t; {COPY_IN}"))]).until('G'),
            client.send(&[&data("1\n"), SYNC, FLUSH, COPY_DONE]).ready(),
            client.send(&[&run(COPY_IN), SYNC]).until('G'),
            client.send(&[&data("2\n"), SYNC, &data("3\n"), COPY_DONE, SYNC]).ready(),
            client.sql("copy t to stdout"),
            client.send(&[&run("copy t to stdout"), SYNC]).ready(),
        ]
    });
    assert_eq!(seen, "C G C ZI 1 2 G C ZI H d d d c C ZI 1 2 H d d d c C ZI");
}

#[test]
fn data_sent_before_it_is_asked_for() {
    let seen = Rig::single().same_as_direct(|client| {
        let rows = [&data("1\n"), SYNC, COPY_DONE].concat();
        vec![
            client.send(&[&run(COPY_IN), SYNC, &rows, SYNC]).ready(),
            client.send(&[&query(&format!("{COPY_IN}; {COPY_IN}")), &rows, &rows]).ready(),
        ]
    });
    assert_eq!(seen, "1 2 G C ZI G C G C ZI");
}

#[test]
fn a_bad_row_fails_the_copy_and_the_rest_is_ignored() {
    let seen = Rig::single().same_as_direct(|client| {
        vec![
            client.send(&[&query(COPY_IN), &data("bad\n")]).ready(),
            client.send(&[&data("1\n"), COPY_DONE, &run(COPY_IN), SYNC]).until('G'),
            client.send(&[&data("bad\n")]).until('E'),
            client.send(&[&data("1\n"), COPY_DONE, SYNC]).ready(),
            client.send(&[&run(COPY_IN), SYNC]).until('G'),
            client.send(&[&message(b'f', "changed my mind\0"), SYNC]).ready(),
        ]
    });
    assert_eq!(seen, "G ERROR:22P02 ZI 1 2 G ERROR:22P02 ZI 1 2 G ERROR:57014 ZI");
}

#[test]
fn a_copy_that_fails_before_it_reads_answers_every_sync() {
    let rig = Rig::single();
    rig.sql("create view v as select 1 as x");
    for (copy, first) in [("v", "1 2 G ERROR:42809"), ("missing", "1 2 ERROR:42P01")] {
        let seen = rig.same_as_direct(|client| {
            client.send(&[
                &run(&format!("copy {copy} from stdin")),
                SYNC,
                &data("1\n"),
                COPY_DONE,
                SYNC,
            ]);
            vec![client.ready(), client.ready()]
        });
        assert_eq!(seen, format!("{first} ZI ZI"));
    }
}

#[test]
fn a_query_pipelined_behind_a_failing_copy_gets_its_own_replies() {
    let seen = Rig::single().same_as_direct(|client| {
        client.send(&[&run(COPY_IN), SYNC, &data("bad\n"), COPY_DONE, SYNC, &query("select 1")]);
        vec![client.ready(), client.ready()]
    });
    assert_eq!(seen, "1 2 G ERROR:22P02 ZI T [1] C ZI");
}

#[test]
fn a_sync_behind_a_bad_row_is_answered() {
    let seen = Rig::single().same_as_direct(|client| {
        vec![
            client.send(&[&run(COPY_IN), SYNC]).until('G'),
            client.send(&[&data("bad\n"), SYNC]).ready(),
            client.send(&[&query(COPY_IN)]).until('G'),
            client.send(&[&data("1\n"), SYNC, &data("bad\n"), SYNC, COPY_DONE]).ready(),
            client.ready(),
        ]
    });
    assert_eq!(seen, "1 2 G ERROR:22P02 ZI G ERROR:22P02 ZI ZI");
}

#[test]
fn requests_behind_a_failed_copy_are_skipped_only_if_it_has_read_every_sync() {
    let rig = Rig::single();
    rig.sql("create view v as select 1 as x");
    let insert = "insert into t values (1)";
    let behind = [&data("bad\n"), COPY_DONE, &query(insert), &run(insert), SYNC].concat();
    for (table, readies, expected) in [
        ("t", 1, "1 2 G ERROR:22P02 ZI T [0] C ZI"),
        ("v", 3, "1 2 G ERROR:42809 ZI C ZI 1 2 C ZI T [2] C ZI"),
    ] {
        let seen = rig.same_as_direct(|client| {
            client.sql("truncate t");
            client.send(&[&run(&format!("copy {table} from stdin")), SYNC, &behind]);
            client.send(&[&query("select count(*) from t")]);
            (0..=readies).map(|_| client.ready()).collect()
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn failing_copies_in_a_pipeline_each_get_their_own_replies() {
    let failing = [&run(COPY_IN), SYNC, &data("bad\n"), COPY_DONE, SYNC].concat();
    let seen = Rig::single().same_as_direct(|client| {
        client.send(&[&failing, &failing, &run("nonsense"), &run("select 1"), SYNC]);
        client.send(&[&query("begin"), &failing, SYNC, &query("rollback")]);
        (0..7).map(|_| client.ready()).collect()
    });
    let failed = "1 2 G ERROR:22P02";
    assert_eq!(seen, format!("{failed} ZI {failed} ZI ERROR:42601 ZI C ZT {failed} ZE ZE C ZI"));
}

#[test]
fn many_rows_stream_in_and_out() {
    const ROWS: usize = 200_000;
    let rig = Rig::single();
    let mut client = rig.connect();
    client.send(&[&query(COPY_IN), &data("123456789\n").repeat(ROWS), COPY_DONE]);
    assert_eq!(client.ready(), "G C ZI");
    assert!(client.sql("copy t to stdout") == format!("H {}c C ZI", "d ".repeat(ROWS)));
}
