use super::*;

pub(super) const READ_ONLY: &[&str] = &[
    "BEGIN READ ONLY",
    "begin work isolation level repeatable read, read only not deferrable",
    "start transaction read only, deferrable",
    "begin; set transaction read only",
    "begin; set local a.b = 1; set transaction isolation level read committed; set transaction read only",
    "begin; set transaction_read_only = on",
    "begin read only; select random(), undeclared(); commit; select 1",
    "begin read only; commit and chain; select random()",
    "commit",
    "end transaction and no chain",
    "rollback",
    "abort",
];

pub(super) const INSIDE: &[&str] = &[
    "set local role nobody",
    "set local time zone 'UTC'",
    "set transaction read only",
    "set constraints all immediate",
    "savepoint b; release b; rollback to a",
    "declare d scroll cursor without hold for table t",
    "fetch c; move c; close c",
    "select random(), clock_timestamp(), pg_sleep(0), pg_is_in_recovery(), undeclared(), dynamic()",
    "table chance",
    "rollback and chain; select random()",
];

#[test]
fn a_read_only_transaction_goes_to_a_standby() {
    Client::new().expect(STANDBY, READ_ONLY);
    Client::inside().expect(STANDBY, INSIDE);
    Client::new().expect(DOUBT, INSIDE);
    Client::inside().expect_touch(Touch::Reads, &["select add()"]);
}

#[test]
fn any_other_goes_to_the_primary() {
    let writing = [
        "begin",
        "begin; select 1; commit",
        "start transaction isolation level repeatable read",
        "begin read write",
        "begin read only; set transaction read write",
        "begin read only; set local transaction_read_only to off",
        "begin; savepoint a; set transaction read only",
        "begin read only; commit; begin",
    ];
    Client::new().expect(WRITE, &writing);
    Client::new().expect_touch(Touch::Writes, &writing);
    Client::new().expect(
        DOUBT,
        &[
            "begin isolation level serializable read only deferrable",
            "begin read only; set transaction isolation level serializable",
            "begin read only; set transaction_isolation = serializable",
            "begin read only; set transaction snapshot '1-1'",
            "begin read only; commit; select random()",
            "begin read only,",
            "commit and chain",
        ],
    );
}

#[test]
fn the_clients_defaults_count() {
    let mut reader = Client::new();
    reader.told.hear(b"default_transaction_read_only\0on\0").unwrap();
    reader.expect(STANDBY, &["begin"]);
    reader.expect(WRITE, &["begin read write", "reset all; begin"]);

    let mut by_setting = Client::new();
    by_setting.settings.push(b"default_transaction_isolation", b"SERIALIZABLE");
    for client in [by_setting, Client { user: "strict", ..Client::new() }] {
        client.expect(DOUBT, &["select 1", "begin read only", "select 1 /* stillwell: standby */"]);
        client.expect(STANDBY, &["begin read only isolation level read committed; select 1"]);
    }
}

#[test]
fn the_verdict_tells_whether_a_read_only_transaction_is_open() {
    for (sql, is_open) in [
        ("select 1", true),
        ("rollback to a", true),
        ("commit and chain", true),
        ("commit", false),
        ("commit; begin", false),
        ("set transaction read write", false),
        ("rollback; begin; set transaction read only", true),
    ] {
        assert_eq!(Client::inside().runs(sql).is_read_only, is_open, "{sql}");
    }
}

#[test]
fn the_first_statement_is_told() {
    for (sql, first) in [
        ("", None),
        ("; END; select 1", Some(Control::Commit)),
        ("prepare transaction 'a'", Some(Control::Commit)),
        ("abort and chain", Some(Control::Rollback)),
        ("rollback work to a", Some(Control::Other)),
        ("rollback prepared 'a'", Some(Control::Other)),
        ("select 1; commit", Some(Control::Other)),
    ] {
        assert_eq!(Client::new().runs(sql).first, first, "{sql}");
    }
}

#[test]
fn a_begin_that_a_server_may_refuse_is_left_to_the_primary() {
    for sql in [
        "begin read only nonsense",
        "begin, read only",
        "begin read only isolation level",
        "start read only",
    ] {
        assert_ne!(Client::new().runs(sql).primary, STANDBY, "{sql}");
    }
}

#[test]
fn preparing_needs_the_server_but_does_nothing() {
    let client = Client::new();
    for (sql, primary, touch) in [
        ("insert into t values (1)", WRITE, Touch::Nothing),
        ("select add()", DOUBT, Touch::Reads),
        ("table t", STANDBY, Touch::Reads),
        ("begin read only", STANDBY, Touch::Nothing),
    ] {
        let mut judge = client.judge();
        judge.prepare(sql.as_bytes());
        let first = Some(Control::Other);
        assert_eq!(
            judge.verdict(),
            Verdict { primary, touch, first, ..Verdict::default() },
            "{sql}"
        );
    }
}

#[test]
fn a_batch_is_judged_across_its_texts() {
    let client = Client::new();
    let batch = |texts: &[&str]| {
        let mut judge = client.judge();
        for text in texts {
            judge.prepare(text.as_bytes());
            judge.run(text.as_bytes());
        }
        judge.verdict()
    };
    assert_eq!(batch(&["BEGIN", "SET TRANSACTION READ ONLY", "select random()"]).primary, STANDBY);
    assert_eq!(batch(&["BEGIN", "select 1"]).primary, WRITE);
}
