use super::*;

pub(super) const READS: &[&str] = &[
    "",
    " ; /* nothing */ ;",
    "SELECT 1",
    "values (1), (2)",
    "table t",
    "((select 1) union (select 2)) order by 1",
    "with recursive a(x) as (select 1), b as materialized (table a) select * from b",
    "select 1; select 2; show work_mem",
    "copy t to stdout",
    "copy system (x) to stdout with (format csv)",
    "copy (select x from t) to stdout",
    "explain select * from t",
    "explain (analyze, format json) select * from t",
    "explain analyze verbose (select 1)",
    "explain (select 1)",
    "show transaction isolation level",
    "select current_setting('port'), inet_server_port(), now(), pg_typeof(1), pg_backend_pid()",
    "select set_config('app.tenant', '7', true), local_setter()",
    "select total(), count(*), lower(min(name)) from t where name = 'a' and name::text % 'b'",
    "select * from plain, tenanted, ruled, stored, pg_search_documents",
    // Names that are also those of volatile functions, unlogged tables, sequences and verbs.
    "select dice()",
    "select random, u, update, delete from t order by x, u, update desc",
    "select u.x, s.random, 1 as into, 2 as for from t u join t as s on u.x in (s.x, s.u)",
    "select * from system tablesample system (10), t as add (y)",
    "with add (x) as (select 1) select x from add",
    "select x is distinct from u, substring('abc' from 1 for 2) from t",
    "select 'insert into t', $$for update$$, 1 as \"nextval(\" /* delete from t */ -- for share",
    "select * from t for read only",
];

#[test]
fn reads_go_to_a_standby() {
    Client::new().expect(STANDBY, READS);
}

#[test]
fn writes_are_seen_in_any_disguise() {
    let writes = [
        "insert into t values (1)",
        "select 1; update t set x = 1",
        "with w as (insert into t values (1) returning x) select * from w",
        "with w as (update only t set x = 1 returning x) table w",
        "with w as (update \"t\" set x = 1 returning x) table w",
        "with w as (select 1) delete from t",
        "with w as (select 1) merge into t using w on true when matched then do nothing",
        "with w as (merge into t using t o on true when matched then delete returning 1) table w",
        "select 1 into made",
        "select * from t for update",
        "select * from t for no key update skip locked",
        "select * from (select * from t FOR SHARE) a",
        "select * from t for/**/key share of t",
        "copy t from stdin",
        "copy t to '/tmp/t'",
        "copy (delete from t returning x) to stdout",
        "explain analyze delete from t",
        "explain (analyze) execute p",
        "execute p",
        "call p()",
        "do 'begin end'",
        "lock t",
        "notify a",
        "vacuum",
        "commit prepared 'a'",
        "selectt 1",
        "'",
    ];
    Client::new().expect(WRITE, &writes);
    Client::inside().expect(WRITE, &writes);
    Client::new().expect_touch(Touch::Writes, &writes);
}

#[test]
fn functions_that_may_write_are_doubtful() {
    let calls = [
        "select add()",
        "select public . \"add\" /* c */ ()",
        "select * from t, lateral ADD()",
        "select undeclared()",
        "select liar()",
        "select dynamic()",
        "select t.touched from t",
        "select (t).touched from t",
        "select gathered(x) from t",
        "select 1###-2",
        "select 1 operator(public.###) 2",
        "select nextval('s')",
        "select lo_create(0)",
        "table counter",
        "table outer_counter",
        "table locking",
        "table operating",
        "table gathering",
        "explain select add()",
    ];
    Client::new().expect(DOUBT, &calls);
    Client::new().expect_touch(Touch::Writes, &calls);
}

#[test]
fn volatile_functions_that_cannot_write_are_doubtful_too() {
    let calls = ["select random()", "select uuid_generate_v4()", "table chance"];
    Client::new().expect(DOUBT, &calls);
    Client::new().expect_touch(Touch::Reads, &calls);
}

#[test]
fn what_only_the_primary_has_is_read_there_in_any_transaction() {
    let texts = [
        "select * from u",
        "select * from only public.U",
        "select * from t, u",
        "select * from t a join t b on a.order = b.x, u",
        "select * from (t cross join (u cross join system)) j",
        "select * from (select 1 where true) a, u",
        "select 1. from u",
        "select 1_000. from u",
        "select 0x1F, 0b1_0 from u",
        "select (select x from U&\"!0075\" uescape '!')",
        "table \"Größe\"",
        "copy u (x) to stdout",
        "copy binary u to stdout",
        "table s",
        "table distant",
        "table parted",
        "table parent",
        "table guarded",
        "table of_unlogged",
        "select peek()",
        "table pg_class",
        "table pg_stat_activity",
        "table pg_catalog.pg_locks",
        "table information_schema.tables",
        "table classes",
        "table activity",
        "table pg_temp.t",
        "select 't'::regclass",
        "select to_regclass('t')",
        "select txid_current()",
        "select pg_current_xact_id()",
        "select pg_current_wal_lsn()",
        "select pg_export_snapshot()",
        "select lo_get(1)",
        "show transaction_read_only",
        "show \"in_hot_standby\"",
        "show all",
        "select current_setting('transaction_read_only')",
    ];
    Client::new().expect(DOUBT, &texts);
    Client::inside().expect(DOUBT, &texts);
}

pub(super) const SESSION_STATE: &[&str] = &[
    "set work_mem = '1MB'",
    "set session characteristics as transaction read only",
    "set local seed = 0",
    "reset all",
    "discard all",
    "prepare p as select 1",
    "deallocate p",
    "listen a",
    "declare c cursor with hold for select 1",
    "select set_config('a.b', 'c', false)",
    "select set_config('a.b', 'c', $1)",
    "select set_config('transaction_read_only', 'off', true)",
    "select setter()",
    "table setting",
    "select pg_advisory_lock(1)",
    "select pg_try_advisory_xact_lock(1)",
    "select locker()",
    "select currval('s')",
    "select lastval()",
    "select pg_notify('a', '')",
    "select setseed(0)",
];

#[test]
fn session_state_is_made_on_the_primary() {
    Client::new().expect(DOUBT, SESSION_STATE);
    Client::inside().expect(DOUBT, SESSION_STATE);
}

#[test]
fn logins_and_pings_touch_nothing() {
    let client = Client::new();
    client.expect_touch(
        Touch::Nothing,
        &[
            "",
            "SET extra_float_digits = 3; RESET ALL; DISCARD ALL; DEALLOCATE ALL; UNLISTEN *",
            "SELECT 1",
            "SELECT set_config('TimeZone', 'UTC', false)",
            "select pg_catalog.version(), current_schema(), pg_is_in_recovery()",
            "SELECT CAST('test plain returns' AS VARCHAR(60)) AS anon_1",
            "show transaction_read_only",
            "begin read only; rollback",
        ],
    );
    client.expect_touch(Touch::Reads, &["table t", "select total()", "select new()", "fetch c"]);
}

#[test]
fn without_facts_only_a_read_only_transaction_is_trusted() {
    static UNREAD: LazyLock<Catalog> = LazyLock::new(Catalog::default);
    let outside = Client { catalog: &UNREAD, ..Client::new() };
    outside.expect(DOUBT, &["select 1", "table t"]);
    outside.expect_touch(Touch::Writes, &["select f()", "table v"]);
    let inside = Client { is_read_only: true, ..outside };
    inside.expect(STANDBY, &["table t", "select f()"]);
    inside.expect(DOUBT, &["table pg_class", "select pg_advisory_lock(1)", "select nextval('s')"]);
}

#[test]
fn a_name_is_found_in_another_encoding() {
    let mut client = Client::new();
    client.told.hear(b"client_encoding\0LATIN1\0").unwrap();
    let mut judge = Judge { dialect: Dialect::of(&client.told), ..client.judge() };
    judge.run(b"table \"Gr\xf6\xdfe\"");
    assert_eq!(judge.verdict().primary, DOUBT);
}
