//! psql, pgbench, pg_dump and pg_restore.

use std::fs;
use std::process::Command;

use crate::rig::{Rig, SERVER};
use crate::support::{Directory, Process, finish};

/// pg_dump prepares a statement for most of these kinds of object.
pub(crate) const SCHEMA: &str = r"
set role app;
create schema shop;
create type shop.mood as enum ('calm', 'rough');
create type shop.pair as (a int, b text);
create domain shop.price as numeric check (value >= 0);
create table shop.orders (
    id int generated always as identity primary key, mood shop.mood, price shop.price,
    note text, placed timestamptz, ratio float8, picture bytea);
create table shop.lines (id serial, parent int references shop.orders) partition by range (id);
create table shop.all_lines partition of shop.lines default;
insert into shop.orders (mood, price, note, placed, ratio, picture)
    select 'calm', n, E'größe\t\\' || n, to_timestamp(n), 1.0 / n, int4send(n)
    from generate_series(1, 5000) n;
insert into shop.lines (parent) select id from shop.orders;
create function shop.become(tenant text) returns text return set_config('app.tenant', tenant, false);
create function shop.touch() returns trigger language plpgsql as 'begin return new; end';
create trigger touch before update on shop.orders for each row execute function shop.touch();
create aggregate shop.total(int) (sfunc = int4pl, stype = int);
create view shop.calm as select id from shop.orders where mood = 'calm';
create materialized view shop.sums as select sum(price) from shop.orders;
alter table shop.orders enable row level security;
create policy own on shop.orders using (note = current_setting('app.tenant'));
comment on table shop.orders is 'it''s; set a = b';
select lo_from_bytea(4242, 'large');
";

#[test]
fn psql_keeps_its_session_among_other_clients() {
    let (rig, directory) = (Rig::new("psql"), Directory::new().unwrap());
    let script = directory.path().join("script.sql");
    let lines = [
        "set app.client = :number;",
        "prepare add(int) as insert into items values (current_setting('app.client')::int, $1);",
        "execute add(1); execute add(2);",
        "create temp table mine as select * from items where client = :number;",
        r"\copy (select sum(value) from mine) to stdout",
        "drop table mine;",
        r"\set FETCH_COUNT 1",
        "select value from items where client = :number order by 1;",
        r"select current_setting('app.client') as client \gset",
        r"\echo :client",
        r"\dt",
        "show application_name;",
    ];
    fs::write(&script, lines.join("\n")).unwrap();
    let start = |number| {
        let mut psql = rig.tool("psql");
        psql.args(["-XAtq", "-vON_ERROR_STOP=1", &format!("-vnumber={number}"), "-f"]);
        Process::spawn(psql.arg(&script))
    };
    for (number, mut psql) in (0..8).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert!(psql.wait().success());
        assert_eq!(psql.stdout(), format!("3\n1\n2\n{number}\npublic|items|table|app\npsql\n"));
    }
    rig.gave_no_error();
}

#[test]
fn pgbench_keeps_its_books_in_each_protocol() {
    let rig = Rig::new("pgbench");
    let run = |arguments: &str| finish(rig.tool("pgbench").args(arguments.split(' '))).success();
    run("-iq");
    for variant in ["-Msimple", "-Mextended", "-Mprepared"] {
        assert!(run(&format!("-c10 -t20 {variant}")).contains("processed: 200/200"));
    }
    let books =
        "select sum(abalance) = (select sum(bbalance) from pgbench_branches) from pgbench_accounts";
    assert_eq!(rig.sql(books), "t");
    rig.gave_no_error();
}

/// Without the lines that hold a random key.
pub(crate) fn dumped(pg_dump: &mut Command) -> String {
    let dump = finish(pg_dump).success();
    let is_random =
        |line: &&str| line.starts_with(r"\restrict") || line.starts_with(r"\unrestrict");
    dump.lines().filter(|line| !is_random(line)).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_dump_through_the_pool_equals_a_direct_one_and_restores_to_the_same() {
    let (rig, directory) = (Rig::new("dump"), Directory::new().unwrap());
    rig.sql(SCHEMA);
    let directly = || dumped(rig.tool("pg_dump").env("PGPORT", SERVER.port().to_string()));
    let original = directly();
    assert!(original.contains("größe") && original.contains("CREATE POLICY"));
    assert!(dumped(&mut rig.tool("pg_dump")) == original);

    let archive = directory.path().join("archive");
    finish(rig.tool("pg_dump").args(["--format=directory", "--jobs=2", "--file"]).arg(&archive))
        .success();
    rig.sql("drop schema shop cascade");
    // This drops the database, to which the pool has idle connections.
    let options = ["--clean", "--create", "--exit-on-error", "--jobs=6", "--dbname=postgres"];
    finish(rig.tool("pg_restore").args(options).arg(&archive)).success();
    assert!(directly() == original);
    rig.gave_no_error();
}
