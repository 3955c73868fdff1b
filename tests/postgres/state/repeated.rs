//! Unnamed statements under `prepare_repeated`.

use crate::rig::{Rig, SERVER, unique};
use crate::support::wait_until;
use crate::wire::*;

const LASTING: &str = "pool_size = 1\nprepare_repeated = true\nrepeated_lifetime = '1h'";

impl Rig {
    /// How many were prepared, served and retaken.
    fn repeats(&self) -> [u64; 3] {
        let metrics = self.proxy.metrics();
        ["prepared", "served", "retaken"]
            .map(|it| metrics.sum("stillwell_postgres_repeats_total", &[("outcome", it)]))
    }
}

fn batch(sql: &str, values: &[&str]) -> Vec<u8> {
    let values: Vec<_> = values.iter().map(|value| value.as_bytes()).collect();
    let mut bind = [&[0; 4][..], &(values.len() as u16).to_be_bytes()].concat();
    values.iter().for_each(|it| bind.extend([&(it.len() as u32).to_be_bytes(), *it].concat()));
    bind.extend([0; 2]);
    [parse("", sql), message(b'B', bind), message(b'D', "P\0"), execute(0), SYNC.to_vec()].concat()
}

fn ask(client: &mut Wire, sql: &str, values: &[&str]) -> String {
    client.send(&[&batch(sql, values)]).ready()
}

/// Enough for the last to be served.
#[track_caller]
fn thrice(client: &mut Wire, sql: &str, values: &[&str], expected: &str) {
    (0..3).for_each(|_| assert_eq!(ask(client, sql, values), expected));
}

#[test]
fn clients_share_a_plan_from_the_third_time_on_and_keep_their_unnamed_statements() {
    let rig = Rig::new("", LASTING);
    let [mut one, mut other] = ["a", "b"].map(|it| rig.connect_with(&[("application_name", it)]));
    for number in ["1", "2", "3", "4", "5"] {
        for client in [&mut one, &mut other] {
            let expected = format!("1 2 T [{number}] C ZI");
            assert_eq!(ask(client, "select $1::int", &[number]), expected);
        }
    }
    assert_eq!(rig.repeats(), [1, 8, 0]);
    thrice(&mut one, "select 'mine'", &[], "1 2 T [mine] C ZI");
    thrice(&mut other, "select 'yours'", &[], "1 2 T [yours] C ZI");
    assert_eq!(one.send(&[&bind(""), &execute(0), SYNC]).ready(), "2 [mine] C ZI");
    assert_eq!(one.value("select count(*) from pg_prepared_statements"), "0");
}

#[test]
fn it_is_off_by_default() {
    let rig = Rig::single();
    thrice(&mut rig.connect(), "select 1", &[], "1 2 T [1] C ZI");
    assert_eq!(rig.repeats(), [0, 0, 0]);
}

#[test]
fn a_change_of_columns_that_is_made_directly_is_never_an_error() {
    let rig = Rig::new("", LASTING);
    let (mut client, all) = (rig.connect(), "select * from t");
    rig.sql("insert into t values (1)");
    thrice(&mut client, all, &[], "1 2 T [1] C ZI");
    rig.sql("alter table t add y int default 2");
    let behind = query("select 'behind'");
    client.send(&[&batch(all, &[])]).send(&[&behind]);
    assert_eq!([client.ready(), client.ready()], ["1 2 T [1|2] C ZI", "T [behind] C ZI"]);

    thrice(&mut client, all, &[], "1 2 T [1|2] C ZI");
    rig.sql("alter table t add z int default 3");
    client.sql("begin");
    assert_eq!(ask(&mut client, all, &[]), "1 2 T [1|2|3] C ZT");
    client.sql("commit");
    let retaken = rig.repeats()[2];
    rig.sql("drop table t");
    assert_eq!(ask(&mut client, all, &[]), "ERROR:42P01 ZI");
    assert_eq!(rig.repeats()[2], retaken + 1);
}

#[test]
fn errors_are_those_of_a_direct_connection_and_nothing_runs_twice() {
    let rig = Rig::new("", LASTING);
    rig.sql("create sequence s");
    let seen = rig.same_as_direct(|client| {
        client.sql("select setval('s', 1)");
        let divide = "select nextval('s') / $1";
        let values: [&[&str]; 9] =
            [&["1"], &["1"], &["1"], &["0"], &["x"], &["1"], &["1"], &["1", "2"], &["1"]];
        let seen =
            |values| ask(client, divide, values) + &client.error.remove(&'M').unwrap_or_default();
        values.map(seen).to_vec()
    });
    assert!(seen.contains("1 ERROR:22P02 ZI") && seen.ends_with("1 2 T [8] C ZI"), "{seen}");
    assert_eq!(rig.repeats()[2], 1);
}

#[test]
fn writes_are_served_within_a_transaction_until_it_has_failed() {
    let rig = Rig::new("", LASTING);
    let (mut client, insert) = (rig.connect(), "insert into t values ($1)");
    client.sql("begin; set local app.tenant = 1");
    thrice(&mut client, insert, &["1"], "1 2 n C ZT");
    assert_eq!(rig.repeats(), [1, 1, 0]);
    assert_eq!(client.value("select count(*) from t"), "3");
    assert_eq!(ask(&mut client, insert, &["x"]), "1 ERROR:22P02 ZE");
    assert_eq!(ask(&mut client, insert, &["1"]), "ERROR:25P02 ZE");
}

#[test]
fn a_parameter_takes_a_new_type_at_once_after_ddl_through_the_pool() {
    let rig = Rig::new("", LASTING);
    let (mut client, insert) = (rig.connect(), "insert into t values ($1)");
    thrice(&mut client, insert, &["007"], "1 2 n C ZI");
    rig.connect().sql("truncate t; alter table t alter x type text");
    ask(&mut client, insert, &["007"]);
    assert_eq!(rig.sql("table t"), "007");
}

#[test]
fn and_after_ddl_through_another_backend_with_the_same_servers() {
    let twin = format!(
        "[postgres.backend.twin]\nservers = ['{}']\n\
         [postgres.listener.side]\naddress = '127.0.0.1:0'\nbackend = 'twin'\nauth = 'trust'",
        SERVER.address()
    );
    let rig = Rig::new("", &format!("{LASTING}\n{twin}"));
    let (mut client, insert) = (rig.connect(), "insert into t values ($1)");
    let mut migrator = rig.start(rig.proxy.address("side"), &[]);
    migrator.ready();
    thrice(&mut client, insert, &["007"], "1 2 n C ZI");
    migrator.sql("truncate t; alter table t alter x type text");
    ask(&mut client, insert, &["007"]);
    assert_eq!(rig.sql("table t"), "007");
}

#[test]
fn and_after_ddl_that_commits_in_two_phases() {
    let (rig, name) = (Rig::new("", LASTING), unique("ddl"));
    rig.sql("create schema first");
    let (mut client, insert) = (rig.connect(), "insert into t values ($1)");
    client.sql("set search_path = first, public");
    // It takes no lock on the table in use, which can be served between the phases.
    client.sql(&format!("begin; create table first.t (x text); prepare transaction '{name}'"));
    thrice(&mut client, insert, &["007"], "1 2 n C ZI");
    client.sql(&format!("commit prepared '{name}'"));
    ask(&mut client, insert, &["007"]);
    assert_eq!(rig.sql("table first.t"), "007");
}

#[test]
fn other_commits_in_two_phases_end_no_statement() {
    let (rig, name) = (Rig::new("", LASTING), unique("write"));
    let (mut client, insert) = (rig.connect(), "insert into t values ($1)");
    thrice(&mut client, insert, &["1"], "1 2 n C ZI");
    client.sql(&format!("begin; insert into t values (2); prepare transaction '{name}'"));
    client.sql(&format!("commit prepared '{name}'"));
    ask(&mut client, insert, &["1"]);
    assert_eq!(rig.repeats(), [1, 2, 0]);
}

#[test]
fn and_within_the_lifetime_after_other_ddl() {
    let rig = Rig::new("", "pool_size = 1\nprepare_repeated = true");
    let (mut client, insert) = (rig.connect(), "insert into t values ($1)");
    wait_until("a statement to be served", || {
        ask(&mut client, insert, &["007"]);
        rig.repeats()[1] > 0
    });
    rig.sql("alter table t alter x type text");
    wait_until("the new type to be taken", || {
        ask(&mut client, insert, &["007"]);
        client.value("select min(x) from t") == "007"
    });
}

#[test]
fn a_role_gains_no_schema_by_the_statements_of_another() {
    let (rig, role) = (Rig::new("", LASTING), unique("guest"));
    SERVER.sql(&format!("create role {role}"));
    rig.sql("create schema closed; create table closed.t (x int); grant all on closed.t to public");
    let (mut client, insert) = (rig.connect(), "insert into closed.t values (1)");
    thrice(&mut client, insert, &[], "1 2 n C ZI");
    let ways = [
        format!("begin; set local role {role}"),
        format!("begin; select set_config('ro' || 'le', '{role}', true)"),
        format!("set role {role}; commit; begin"),
    ];
    for way in ways {
        client.sql(&way);
        assert_eq!(ask(&mut client, insert, &[]), "ERROR:42501 ZE", "{way}");
        client.sql("rollback");
    }
    assert_eq!(ask(&mut client, insert, &[]), "ERROR:42501 ZI");
}

#[test]
fn a_statement_that_depends_on_its_moment_or_draws_a_notice_is_parsed_each_time() {
    let rig = Rig::new("", LASTING);
    let mut client = rig.connect();
    for sql in ["select timestamptz 'now'", &format!("select 1 as {}", "x".repeat(70)), "show all"]
    {
        (0..4).for_each(|_| assert!(ask(&mut client, sql, &[]).ends_with("C ZI")));
    }
    assert_eq!(rig.repeats(), [0, 0, 0]);
}

#[test]
fn an_insert_whose_parameter_names_the_index_of_a_conflict_is_planned_each_time() {
    let rig = Rig::new("", LASTING);
    rig.sql("alter table t add kind int; create unique index on t (x) where kind = 1");
    let insert = "insert into t values ($1, $2) on conflict (x) where kind = $2 do nothing";
    let mut client = rig.connect();
    client.sql("begin");
    (0..12).for_each(|_| assert_eq!(ask(&mut client, insert, &["5", "1"]), "1 2 n C ZT"));
    assert_eq!(rig.repeats(), [0, 0, 0]);
    let plain = "insert into t values (5, 1) on conflict (x) where kind = 1 do update set x = $1";
    thrice(&mut client, plain, &["5"], "1 2 n C ZT");
    assert_eq!(rig.repeats(), [1, 1, 0]);
}

#[test]
fn ddl_counts_from_its_commit_although_a_transaction_follows_at_once() {
    let rig = Rig::new("", &LASTING.replace("pool_size = 1", "pool_size = 2"));
    let (mut changer, mut client) = (rig.connect(), rig.connect());
    let insert = "insert into t values ($1)";
    changer.sql("begin");
    thrice(&mut client, insert, &["007"], "1 2 n C ZI");
    changer.sql("truncate t; alter table t alter x type text; commit and chain");
    ask(&mut client, insert, &["007"]);
    assert_eq!(rig.sql("table t"), "007");
}

#[test]
fn a_list_of_statements_in_the_same_batch_neither_shows_nor_closes_a_copy() {
    let rig = Rig::new("", LASTING);
    let (mut client, insert) = (rig.connect(), run("insert into t values (1)"));
    let count = "select count(*) from pg_prepared_statements";
    let seen = client.send(&[&insert, &insert, &run(count), SYNC]).ready();
    assert_eq!(seen, "1 2 C 1 2 C 1 2 [0] C ZI");

    client.send(&[&parse("list", count), &bind("list"), &execute(0), SYNC]).ready();
    client.send(&[&insert, &insert, SYNC]).ready();
    let served = rig.repeats()[1];
    client.send(&[&insert, &bind("list"), &execute(0), &bind(""), &execute(0), SYNC]);
    assert_eq!(client.ready(), "1 2 C 2 [1] C 2 C ZI");
    assert_eq!(rig.repeats()[1], served + 1);
}

#[test]
fn a_notice_that_a_bind_draws_comes_once_and_in_its_place() {
    let rig = Rig::new("", LASTING);
    rig.sql(
        "create function is_positive(x int) returns bool language plpgsql \
         as $$begin raise notice 'checking'; return x > 0; end$$; \
         create domain positive as int check (is_positive(value))",
    );
    rig.same_as_direct(|client| {
        ["1", "1", "1", "0"].map(|value| ask(client, "select $1::positive", &[value])).to_vec()
    });
    assert_eq!(rig.repeats(), [1, 2, 0]);
}

#[test]
fn a_pipeline_makes_one_copy() {
    let rig = Rig::new("", LASTING);
    let inserts = run("insert into t values (1)").repeat(100);
    rig.connect().send(&[&inserts, SYNC]).ready();
    assert_eq!((rig.repeats()[0], rig.sql("select count(*) from t")), (1, "100".to_owned()));
}

#[test]
fn a_bad_value_costs_no_other_statement_its_copy() {
    let rig = Rig::new("", LASTING);
    let mut client = rig.connect();
    thrice(&mut client, "select 1", &[], "1 2 T [1] C ZI");
    thrice(&mut client, "select $1::int", &["2"], "1 2 T [2] C ZI");
    for sql in ["select $1::int", "select $1::bigint"] {
        assert_eq!(ask(&mut client, sql, &["x"]), "1 ERROR:22P02 ZI");
    }
    let served = rig.repeats()[1];
    ask(&mut client, "select 1", &[]);
    assert_eq!(rig.repeats()[1], served + 1);
}
