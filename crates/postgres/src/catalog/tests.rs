//! The watch set of a real database, as a role with no privileges reads it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;

use stillwell_runtime::net::Buffer;
use stillwell_scratch::{Cluster, Options, Server};

use super::queries::{Contents, Summary};
use super::*;
use crate::settings::Reports;
use crate::sql::{Dialect, Effects, classify};
use crate::wire::tag::server;
use crate::wire::{Header, to_server};

const SCHEMA: &str = r#"
create role nobody login;
create extension pg_trgm; create extension "uuid-ossp"; create extension tablefunc;
create sequence numbers cache 5;
create table t (x int);
create function pure(x int) returns int language plpgsql as $$
  declare reset int; load int; comment text;
  begin reset := 1; select case when x > 0 then load else reset end into x; return x; end $$;
create function passing() returns void language plpgsql as $$
  begin set local role nobody; perform set_config('a.local', '', true), pg_advisory_xact_lock(1); end $$;
create function writer() returns void language sql as 'update t set x = 1';
create function liar() returns text immutable language sql as $$ select set_config('a.liar', '', false) $$;
create function branch() returns void language plpgsql as $$
  begin if true then set a.branch = 1; else reset work_mem; end if; end $$;
create function ping() returns void language plpgsql as 'begin perform pong(); end';
create function pong() returns void language plpgsql as 'begin perform ping(), "Locker"(); end';
create function "Locker"() returns void language sql as 'select pg_advisory_lock(1)';
create function dynamic(x text) returns void language plpgsql as $$
  begin execute 'set a.dynamic = ' || x; end $$;
create function setter(name text) returns text language sql as $$ select set_config(name, '', false) $$;
create function atomic_set() returns text begin atomic select set_config('a.atomic', '}', false); end;
create function atomic_local() returns text return set_config('a.b', (select 'x' as "{"), true);
create function atomic_write() returns void begin atomic insert into t values (1); end;
create function atomic_call() returns text return liar();
create function defaulted(x bigint default nextval('numbers')) returns int return 1;
create function step(text, text) returns text return liar();
create aggregate gathered(text) (sfunc = step, stype = text);
create operator ### (function = step, leftarg = text, rightarg = text);
create function "größe"() returns text return liar();
create view plain_view as select x, pure(x), 'a.unused' from t;
create view lock_view as select pg_try_advisory_lock(1);
create view outer_view as select * from lock_view;
create view setter_view as select setter('a.view');
create view operator_view as select 'a' ### 'b';
create view settings_view as select * from pg_settings;
create materialized view stored as select liar();
"#;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| read(&server_with(SCHEMA), false));

/// `schema` must make the role `nobody`.
pub(crate) fn server_with(schema: &str) -> Server {
    let hba = "host all,replication all 127.0.0.1/32 trust".to_owned();
    let options = Options { hba, settings: Vec::new() };
    let server = Server::start(Cluster::init().unwrap(), options).unwrap();
    server.sql("postgres", schema).unwrap();
    server
}

pub(crate) fn read(server: &Server, wants_facts: bool) -> Catalog {
    let summary = summarize(server, wants_facts);
    let mut contents = Contents::new(&summary);
    for row in rows(server, &summary.content_queries().join(";")) {
        contents.hear(&row).unwrap();
    }
    contents.finish(summary.sequences)
}

fn summarize(server: &Server, wants_facts: bool) -> Summary {
    Summary::parse(&rows(server, &Summary::query(wants_facts))[0]).unwrap()
}

fn rows(server: &Server, sql: &str) -> Vec<Vec<u8>> {
    let (mut requests, mut replies, mut rows) = (Buffer::new(), Vec::new(), Vec::new());
    requests.extend_from_slice(b"\0\0\0\x27\0\x03\0\0user\0nobody\0database\0postgres\0\0");
    to_server::query(&mut requests, sql);
    requests.extend_from_slice(to_server::TERMINATE);
    let mut stream = TcpStream::connect(server.address()).unwrap();
    stream.write_all(&requests).unwrap();
    stream.read_to_end(&mut replies).unwrap();
    let mut rest = &*replies;
    while let Some(Header { tag, length }) = Header::parse(rest).unwrap() {
        let body;
        (body, rest) = rest[Header::SIZE..].split_at(length);
        assert_ne!(tag, server::ERROR, "{}", String::from_utf8_lossy(body));
        rows.extend((tag == server::DATA_ROW).then(|| body.to_vec()));
    }
    rows
}

fn using(name: &str) -> Effects {
    classify(format!("select {name}").as_bytes(), Dialect::default(), &CATALOG)
}

#[test]
fn code_that_leaves_nothing_is_not_watched() {
    for name in ["pure", "atomic_local", "plain_view", "stored", "uuid_generate_v4", "similarity"] {
        assert_eq!(using(name), Effects::default(), "{name}");
    }
}

#[test]
fn a_name_has_the_effects_of_all_that_it_reaches() {
    let opaque = Flags::OPAQUE | Flags::WRITES;
    for (name, flags, settings) in [
        ("writer", Flags::WRITES, ""),
        ("atomic_write", Flags::WRITES, ""),
        ("LIAR", Flags::SETS, "a.liar"),
        ("branch", Flags::SETS | Flags::RESETS, "a.branch work_mem"),
        ("ping", Flags::HOLDS | Flags::LOCKS, ""),
        ("passing", Flags::LOCKS | Flags::SETS_LOCALLY, ""),
        ("dynamic", opaque, ""),
        ("atomic_set", Flags::SETS, "a.atomic"),
        ("atomic_call", Flags::SETS, "a.liar"),
        ("defaulted", Flags::MOVES_SEQUENCE, ""),
        ("gathered", Flags::SETS, "a.liar"),
        ("größe", Flags::SETS | Flags::HAS_LITERAL, "a.liar"),
        ("outer_view", Flags::HOLDS | Flags::LOCKS, ""),
        ("setter_view", Flags::SETS | Flags::COMPUTES_NAME, ""),
        ("operator_view", Flags::SETS, "a.liar"),
        ("settings_view", opaque, ""),
        ("crosstab", opaque, ""),
        ("set_limit", Flags::SETS, "pg_trgm.similarity_threshold"),
    ] {
        let effects = using(name);
        let found = String::from_utf8(effects.details().settings.join(&b' ')).unwrap();
        assert_eq!((effects.flags, &*found), (flags, settings), "{name}");
    }
}

#[test]
fn custom_settings_and_cached_sequences_are_collected() {
    let names = String::from_utf8(CATALOG.setting_names().join(&b' ')).unwrap();
    assert_eq!(names, "a.atomic a.branch a.dynamic a.liar a.view pg_trgm.similarity_threshold");
    assert_eq!(CATALOG.sequences, Sequences::Cached);
}

#[test]
fn a_name_is_found_in_another_encoding() {
    let mut reports = Reports::default();
    reports.hear(b"client_encoding\0LATIN1\0").unwrap();
    let effects = classify(b"select gr\xf6\xdfe()", Dialect::of(&reports), &CATALOG);
    assert!(effects.flags.contains(Flags::SETS));
}

#[test]
fn a_function_in_another_language_is_opaque() {
    let mut graph = graph::Graph::new();
    graph.add_foreign_source(b"f", br#"plpy.execute("SET a.python = 1")"#);
    let catalog = graph.finish(Sequences::None);
    assert!(catalog.reach(b"f").unwrap().flags.contains(Flags::OPAQUE));
    assert!(catalog.setting_names().contains(&b"a.python".to_vec()));
}

#[test]
fn a_change_that_bears_on_standbys_calls_for_a_reading_only_if_they_are_used() {
    let server = server_with("create role nobody login; create table t (x int)");
    for change in [
        "create unlogged table u (x int)",
        "alter table u rename to v",
        "alter table v inherit t",
        "alter table v set logged",
        "create policy p on t using (random() > 0)",
        "alter policy p on t using (true)",
    ] {
        let (plain, full) = (summarize(&server, false), summarize(&server, true));
        let catalog = read(&server, true);
        server.sql("postgres", change).unwrap();
        assert!(plain.has_contents_of(&summarize(&server, false)), "{change}");
        assert!(!full.has_contents_of(&summarize(&server, true)), "{change}");
        assert!(!catalog.has_contents_of(&read(&server, true)), "{change}");
    }
}

#[test]
fn temporary_tables_call_for_no_reading() {
    let server = server_with("create role nobody login; create table t (x int)");
    let query = Summary::query(true);
    let temporary = "create temp table child (y serial) inherits (t); \
                     create policy p on child using (random() > 0)";
    server.sql("postgres", "alter table t owner to nobody").unwrap();
    let rows = rows(&server, &format!("{query}; {temporary}; {query}"));
    let [before, after] = [0, 1].map(|at| Summary::parse(&rows[at]).unwrap());
    assert_eq!(before.facts, after.facts);
}
