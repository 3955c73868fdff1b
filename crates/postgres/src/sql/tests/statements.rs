use super::*;

#[test]
fn plain_text_has_no_details() {
    for (sql, expected) in [
        ("SELECT abalance FROM pgbench_accounts WHERE aid = 1;", Flags::empty()),
        ("select load, reset, set from t for no key update", Flags::empty()),
        ("UPDATE pgbench_tellers SET tbalance = tbalance + -5 WHERE tid = 2;", Flags::WRITES),
        ("insert into temp values (1) on conflict (x) do update set x = 2", Flags::WRITES),
        ("with d as (delete from t returning *) select * from d", Flags::WRITES),
        ("merge into t using s on true when matched then do nothing", Flags::WRITES),
        ("copy t from stdin", Flags::WRITES),
        ("notify a; select pg_notify('a', '')", Flags::NOTIFIES),
        ("select nextval('s'), lastval()", Flags::MOVES_SEQUENCE | Flags::READS_SEQUENCE),
        ("table pg_catalog.pg_prepared_statements", Flags::LISTS_STATEMENTS),
        ("BEGIN; start transaction read only", Flags::BEGINS),
        ("select 1; END", Flags::ENDS),
        ("rollback work and chain", Flags::ENDS),
        ("prepare transaction 'a'", Flags::ENDS),
        ("rollback transaction to a; select case when true then 1 end", Flags::empty()),
        ("select pg_try_advisory_xact_lock(1)", Flags::LOCKS),
        ("fetch c", Flags::NAMES_CURSOR),
        ("", Flags::empty()),
    ] {
        assert_eq!((flags(sql), effects(sql).details), (expected, None), "{sql}");
    }
}

#[test]
fn whatever_makes_or_ends_a_hold_is_seen() {
    for sql in [
        "create global temporary table t (x int)",
        "create table if not exists pg_temp.t (x int)",
        "explain (analyze, costs off) create temp table t as select 1",
        "select 1 into temp t",
        r#"select * from "pg_temp_3".t"#,
        "declare c scroll cursor with hold for select 1",
        "close all",
        "discard temp",
        "select PG_ADVISORY_LOCK(1)",
        "select (1::bigint).pg_advisory_unlock",
    ] {
        assert_eq!(flags(sql) - Flags::WRITES - Flags::LOCKS, Flags::HOLDS, "{sql}");
    }
    for sql in ["create table t ()", "select 1 into t", "drop view v", "grant all on t to a"] {
        assert_eq!(flags(sql), Flags::HOLDS | Flags::WRITES | Flags::CHANGES_CATALOG, "{sql}");
    }
}

#[test]
fn code_that_cannot_be_followed_is_opaque() {
    for sql in [
        "do 'begin end'",
        "call p()",
        "select query_to_xml($1, true, true, '')",
        "with u as (update only pg_catalog.pg_settings set setting = '1') select 1",
        "create or replace view v as select 1",
        "alter function f rename to g",
    ] {
        assert!(flags(sql).contains(Flags::OPAQUE), "{sql}");
    }
    for sql in ["load 'x'", "set local seed = 0", "do $$ begin perform setseed(0); end $$"] {
        assert!(flags(sql).contains(Flags::HIDES), "{sql}");
    }
    assert!(!flags("call p('x')").contains(Flags::CHANGES_CATALOG));
    assert!(flags("call p('drop view v')").contains(Flags::CHANGES_CATALOG));
}

#[test]
fn commands_come_in_order_and_only_from_the_top_level() {
    let sql = r#"prepare "P" /**/ (int) as select ';', $1 -- c
        ; create function f() returns int begin atomic select case when true then 1 end; end;
        do $$ begin unlisten a; deallocate x; end $$; deallocate prepare; deallocate prepare Q;
        deallocate prepare all; deallocate "all"; unlisten *; unlisten "A"; discard all"#;
    let expected = [
        Command::Prepare { name: b"P".into(), definition: b"(int) as select ';', $1".into() },
        Command::Deallocate(b"prepare".into()),
        Command::Deallocate(b"q".into()),
        Command::DeallocateAll,
        Command::Deallocate(b"all".into()),
        Command::Unlisten(None),
        Command::Unlisten(Some(b"A".into())),
        Command::DeallocateAll,
    ];
    assert_eq!(effects(sql).details().commands, expected);
    assert_eq!(settings("(text) as select set_config('a.b', $1, false)"), "a.b");
}

#[test]
fn execute_is_found_wherever_it_may_stand() {
    let sql = "execute a(1); explain analyze verbose execute b; explain (format json) execute c;
        create temp table t (x) as execute d; explain create table t as execute e;
        select 1 as execute from t; grant execute on function f to g";
    assert_eq!(joined(&effects(sql).details().executes), "a b c d e");
}

#[test]
fn migrations_name_the_database_that_must_be_left() {
    for (sql, database) in [
        ("drop database if exists A with (force)", "a"),
        (r#"alter database "A" rename to b"#, "A"),
        ("alter database a set tablespace t", "a"),
        ("create database template", "template1"),
        ("create database b template default", "template1"),
        ("create database b with owner template connection limit -1 template = 'A'", "A"),
        ("alter database a set work_mem = 64", ""),
    ] {
        assert_eq!(joined(&effects(sql).details().vacates), database, "{sql}");
    }
    for (sql, changes) in [
        ("alter database a reset all", true),
        ("alter role all in database a set work_mem = 64", true),
        ("drop user a", true),
        ("alter role a password 'set'", false),
        ("drop user mapping for a server s", false),
    ] {
        assert_eq!(flags(sql).contains(Flags::CHANGES_DEFAULTS), changes, "{sql}");
    }
}

#[test]
fn nesting_takes_neither_stack_nor_quadratic_time() {
    for piece in
        ["set_config(", "U&\"a\" uescape ", "explain ", "then explain ( ", "/*", "then set a."]
    {
        let sql = format!("do $$ {0} $$; {0}", piece.repeat(5_000));
        assert!(flags(&sql).contains(Flags::OPAQUE));
    }
}
