//! Tables of statements, judged by the catalog of a real database.

mod overrides;
mod reads;
mod transactions;

use std::sync::LazyLock;

use proptest::prelude::*;
use stillwell_config::Address;
use stillwell_config::postgres::Backend;
use stillwell_config::routing::Routing;

use super::*;
use crate::catalog::tests::{read, server_with};

const SCHEMA: &str = r#"
create role nobody login; create role strict;
alter role strict set default_transaction_isolation = serializable;
create extension pg_trgm; create extension "uuid-ossp"; create extension citext;
create extension file_fdw; create server files foreign data wrapper file_fdw;
create table t (x int, random int, u int, update int, delete int, "order" int, name citext);
create table system (x int); create table pg_search_documents (x int);
create unlogged table u (x int); create unlogged table "Größe" (x int);
create sequence s;
create foreign table distant (x int) server files options (program 'true');
create table parted (x int) partition by list (x);
create table part partition of parted for values in (1) partition by list (x);
create unlogged table leaf partition of part for values in (1);
create table parent (x int); create unlogged table child () inherits (parent);
create table guarded (x int); create policy p on guarded using (x in (table u));
create table tenanted (x text); create policy p on tenanted using (x = current_setting('a.b'));
create table ruled (x int); create rule r as on insert to ruled do also select nextval('s');
create function add() returns int language sql as 'insert into t values (1) returning x';
create function undeclared() returns int language sql as 'select 1';
create function locker() returns void language sql as 'select pg_advisory_xact_lock(1)';
create function total() returns bigint stable language plpgsql as $$
  declare u bigint; begin select sum(t.u + random) into u from t; return u; end $$;
create function liar() returns int immutable language sql as 'select add()';
create function dice() returns float stable return random();
create function peek() returns int stable language plpgsql as 'begin return (select x from u); end';
create function dynamic() returns int stable language plpgsql as $$
  begin execute 'select 1'; return 1; end $$;
create function setter() returns text stable return set_config('a.b', 'c', false);
create function local_setter() returns text stable return set_config('a.b', 'c', true);
create function touched(t) returns int language sql as 'select add()';
create function step(int, int) returns int language sql as 'select add()';
create aggregate gathered(int) (sfunc = step, stype = int);
create operator ### (function = step, leftarg = int, rightarg = int);
create schema other; create function other.undeclared() returns int language sql as 'select 2';
create view plain as select x, random, total(), now() from t;
create rule r as on insert to plain do instead insert into t values (nextval('s'));
create view counter as select nextval('s');
create view outer_counter as select * from counter;
create view chance as select random();
create view of_unlogged as select x from t where exists (table u);
create view locking as select x from t for share;
create view classes as select relname from pg_class;
create view activity as select pid from pg_stat_activity;
create view operating as select 1 ### 2;
create view gathering as select gathered(x) from t;
create view setting as select set_config('a.b', 'c', false);
create materialized view stored as select random(), x from u;
"#;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| read(&server_with(SCHEMA), true));

const STANDBY: Option<Why> = None;
const WRITE: Option<Why> = Some(Why::Write);
const DOUBT: Option<Why> = Some(Why::Doubt);
const RULE: Option<Why> = Some(Why::Rule);

struct Client {
    rules: Rules,
    user: &'static str,
    settings: Settings,
    told: Reports,
    catalog: &'static Catalog,
    is_read_only: bool,
}

impl Client {
    fn new() -> Self {
        Self::under(Routing::default())
    }

    fn under(routing: Routing) -> Self {
        let backend = Backend { routing, ..Backend::new(Vec::<Address>::new()) };
        Self {
            rules: Rules::new(&backend),
            user: "app",
            settings: Settings::default(),
            told: Reports::default(),
            catalog: &CATALOG,
            is_read_only: false,
        }
    }

    fn inside() -> Self {
        Self { is_read_only: true, ..Self::new() }
    }

    fn judge(&self) -> Judge<'_> {
        let Self { settings, told, .. } = self;
        let asker = Asker { user: self.user.as_bytes(), database: b"shop", settings, told };
        Judge::new(&self.rules, asker, self.catalog, Dialect::default(), self.is_read_only)
    }

    fn runs(&self, sql: &str) -> Verdict {
        let mut judge = self.judge();
        judge.run(sql.as_bytes());
        judge.verdict()
    }

    #[track_caller]
    fn expect(&self, primary: Option<Why>, texts: &[&str]) {
        let verdicts = texts.iter().map(|sql| (sql, self.runs(sql).primary));
        let wrong: Vec<_> = verdicts.filter(|(_, found)| *found != primary).collect();
        assert!(wrong.is_empty(), "not {primary:?}: {wrong:#?}");
    }

    #[track_caller]
    fn expect_touch(&self, touch: Touch, texts: &[&str]) {
        let verdicts = texts.iter().map(|sql| (sql, self.runs(sql).touch));
        let wrong: Vec<_> = verdicts.filter(|(_, found)| *found != touch).collect();
        assert!(wrong.is_empty(), "not {touch:?}: {wrong:#?}");
    }
}

#[test]
fn a_real_standby_runs_all_that_is_given_to_one() {
    let primary = server_with(SCHEMA);
    let standby = primary.standby().unwrap();
    let outside = [reads::READS, transactions::READ_ONLY].concat().into_iter().map(|sql| ("", sql));
    let opening = "begin read only; savepoint a; declare c cursor for select 1;";
    let inside = transactions::INSIDE.iter().map(|sql| (opening, *sql));
    let script = outside.chain(inside).map(|(opening, sql)| format!("{opening}{sql}\n;rollback;"));
    standby.sql("postgres", &script.collect::<String>()).unwrap();

    let calls = "select format('select %I();', proname) from pg_proc \
                 where oid < 16384 and pronargs = 0 and prokind = 'f' \
                   and prorettype::regtype::text !~ 'trigger|handler' and proname !~ '^binary_up'";
    let (calls, client) = (primary.sql("postgres", calls).unwrap(), Client::inside());
    let given: Vec<_> = calls.lines().filter(|sql| client.runs(sql).primary == STANDBY).collect();
    assert!(given.contains(&"select random();"));
    standby.sql("postgres", &given.concat()).unwrap();
}

#[test]
fn a_fingerprint_is_of_the_shape_alone() {
    let of = |sql: &str| fingerprint(sql.as_bytes(), Dialect::default());
    let shape = of("select f(1) from t where x in ('a')");
    for same in [
        "SELECT  F(-1.5e3) /* c */ FROM t WHERE x IN ($1, $2);",
        "select f(null) from t where x in ($$b$$, E'c', 3) -- d",
    ] {
        assert_eq!(of(same), shape, "{same}");
    }
    for other in [
        "select g(1) from t where x in ('a')",
        "select f(x) from t where x in ('a')",
        "select f(1) from \"T\" where x in ('a')",
        "select f(1) from t where x in ('a'); select 1",
    ] {
        assert_ne!(of(other), shape, "{other}");
    }
}

#[test]
fn nesting_takes_neither_stack_nor_quadratic_time() {
    for piece in ["set_config(", "(", "a.", "explain ", "/* ", "-- \n", "1;", "from a, "] {
        Client::new().runs(&format!("select {}", piece.repeat(20_000)));
    }
    let deep = format!("{0}select 1 from t, u{1}", "(".repeat(100), ")".repeat(100));
    Client::new().expect(DOUBT, &[&deep]);
}

const PIECES: &str = "select from ( ) [ ] , . ; ' \" $$ /* */ -- \n \\ U& uescape u t é 1 ### begin \
    read only set local transaction explain copy to stdout declare for as with set_config \
    current_setting stillwell: primary commit and chain show prepare";

fn texts() -> impl Strategy<Value = Vec<u8>> {
    let piece = (prop::sample::select(Vec::from_iter(PIECES.split(' '))), " ?");
    let words = prop::collection::vec(piece, 0..24).prop_map(|pieces| {
        pieces.iter().flat_map(|(piece, gap)| piece.bytes().chain(gap.bytes())).collect()
    });
    prop_oneof![4 => words, 1 => any::<Vec<u8>>()]
}

proptest! {
    #[test]
    fn no_input_panics(text in texts(), is_read_only: bool) {
        let client = Client { is_read_only, ..Client::under(overrides::routing()) };
        let mut judge = client.judge();
        for text in [text.clone(), [b"select ", &text[..]].concat()] {
            judge.prepare(&text);
            judge.run(&text);
            fingerprint(&text, Dialect::default());
        }
        let verdict = judge.verdict();
        prop_assert!(verdict.primary.is_some() || verdict.touch < Touch::Writes);
    }
}
