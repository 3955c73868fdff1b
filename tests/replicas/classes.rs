//! Which statements go to a standby.

use crate::rig::{Cluster, Front, WHICH};
use crate::support::wait_until;
use crate::wire::{SYNC, Wire, run};

const PRIMARY: usize = 0;
const STANDBY: usize = 1;

const SCHEMA: &str = "create role billing login superuser;
    create sequence s; create unlogged table u as select 1 as x; create table one as select 1 as x;
    create function add() returns int language sql as 'insert into t values (1) returning x';
    create function lookup() returns int language sql as 'select 1';
    create function audited() returns int stable language sql as 'select 1';
    create view counter as select nextval('s')";

/// Stands for `@` in the statements below.
const PORT: &str = "current_setting('port')";

fn start(backend: &str) -> (Cluster, Front) {
    let cluster = Cluster::builder().standbys(1).sql(SCHEMA).start();
    let front = cluster.proxy(&format!("route_reads = true\n{backend}"));
    front.wait_for_standby();
    (cluster, front)
}

/// The server whose port is the first value in `replies`, none of which may be an error.
#[track_caller]
fn server_in(front: &Front, replies: &str) -> usize {
    assert!(!replies.contains("ERROR"), "{replies}");
    front.server(replies.split(['[', '|', ']']).nth(1).unwrap_or(replies))
}

#[track_caller]
fn ask(front: &Front, client: &mut Wire, sql: &str) -> usize {
    server_in(front, &client.sql(&sql.replace('@', PORT)))
}

/// Each statement comes from a new client, which has no write of its own to wait for. None may get
/// to its server only by being refused at another.
#[track_caller]
fn expect(front: &Front, server: usize, statements: &[&str]) {
    for sql in statements {
        assert_eq!(ask(front, &mut front.connect(), sql), server, "{sql}");
    }
    assert_eq!(front.metric("stillwell_postgres_reruns_total", &[]), 0);
}

#[test]
fn reads_go_to_the_standby_and_writes_in_disguise_to_the_primary() {
    let (_cluster, front) = start("");
    expect(
        &front,
        STANDBY,
        &[
            "values (@)",
            "with w as (table one) select @, u.x as add from w u; show work_mem",
            "select @, set_config('app.tenant', '7', true) /*controller='accounts'*/",
            "begin; set transaction read only; select @, random(), lookup(); commit",
        ],
    );
    expect(
        &front,
        PRIMARY,
        &[
            "with w as (insert into t values (1) returning x) select @ from w",
            "select @ from one for no key update skip locked",
            "select @, add()",
            "select @, random()",
            "select @ from one, u",
            "select @ from counter",
            "select @ from pg_stat_activity",
            "select @, txid_current()",
            "select @, pg_advisory_xact_lock(1)",
            "begin; select @; commit",
            "begin read only; select @ from u; commit",
            "begin isolation level serializable, read only; select @; commit",
        ],
    );
}

#[test]
fn lists_rules_and_hints_override_the_catalog() {
    let (_cluster, front) = start(
        r#"read_functions = ['public\.lookup']
        write_functions = ['audit.*']
        read_rule = [
            { application_name = 'report.*', to = 'standby' },
            { user = 'billing', database = 'postgres', to = 'primary' },
            { query = '.* from one', to = 'primary' },
        ]"#,
    );
    let lifted = ["select @, lookup()", "select @, random() /* stillwell: standby */"];
    expect(&front, STANDBY, &lifted);
    expect(
        &front,
        PRIMARY,
        &[
            "select @, audited()",
            "SELECT @ FROM one; -- a comment",
            "/* stillwell: primary */ select @",
            "/*NO LOAD BALANCE*/ select @",
            "/* stillwell: standby */ insert into t values (1) returning @",
        ],
    );
    let mut billing = front.connect_with(&[("user", "billing")]);
    assert_eq!(front.reader(&mut billing), PRIMARY);
    let mut reports = front.connect_with(&[("user", "billing"), ("application_name", "reports")]);
    assert_eq!(front.reader(&mut reports), STANDBY);
}

#[test]
fn a_migration_changes_where_reads_go() {
    let (cluster, front) = start("catalog_interval = '200ms'");
    expect(&front, STANDBY, &["select @ from one", "select @, audited()"]);
    assert_eq!(front.connect().sql("alter table one set unlogged"), "C ZI");
    expect(&front, PRIMARY, &["select @ from one"]);

    cluster[0].sql("alter function audited() volatile");
    let mut client = front.connect();
    wait_until("the catalog is read again", || {
        ask(&front, &mut client, "select @, audited()") == PRIMARY
    });
}

#[test]
fn a_serializable_default_keeps_a_client_on_the_primary() {
    let (_cluster, front) = start("");
    let mut client = front.connect();
    client.sql("set session characteristics as transaction isolation level serializable");
    assert_eq!(front.reader(&mut client), PRIMARY);
    expect(&front, STANDBY, &[WHICH]);
}

#[test]
fn what_drivers_send_first_leaves_them_free_to_read_from_a_standby_that_lags() {
    let (cluster, front) = start("");
    cluster[1].pause_replay();
    front.write(&mut front.connect(), 1);
    let jdbc = ["SET extra_float_digits = 3", "SET application_name = 'PostgreSQL JDBC Driver'"];
    let rails = [
        "SET client_min_messages TO 'warning'",
        "SET standard_conforming_strings = on",
        "SET intervalstyle = iso_8601",
        "SET SESSION timezone TO 'UTC'",
        "SHOW search_path",
        ";",
    ];
    let django = ["SELECT set_config('TimeZone', 'UTC', false)", "SELECT 1"];
    let sqlalchemy = [
        "select pg_catalog.version()",
        "select current_schema()",
        "show transaction isolation level",
        "show standard_conforming_strings",
        "DISCARD ALL",
    ];
    for greeting in [&jdbc[..], &rails, &django, &sqlalchemy] {
        let mut client = front.connect();
        for sql in greeting {
            assert!(!client.sql(sql).contains("ERROR"), "{sql}");
        }
        assert_eq!(front.reader(&mut client), STANDBY, "{greeting:?}");
    }
}

#[test]
fn drivers_read_only_transactions_go_to_the_standby() {
    let (_cluster, front) = start("");
    let batch = |client: &mut Wire, begin: &str| {
        let replies = client.send(&[&run(begin), &run(WHICH), SYNC]).ready();
        assert_eq!(client.send(&[&run("COMMIT"), SYNC]).ready(), "1 2 C ZI");
        server_in(&front, &replies)
    };
    // JDBC, with `readOnlyMode` at `transaction` and at `always`.
    let mut client = front.connect();
    assert_eq!(batch(&mut client, "BEGIN READ ONLY"), STANDBY);
    client.sql("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY");
    assert_eq!(batch(&mut client, "BEGIN"), STANDBY);
    assert_eq!(batch(&mut front.connect(), "BEGIN"), PRIMARY);

    // psycopg and asyncpg wait for the answer to their BEGIN.
    for begin in ["BEGIN READ ONLY", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"] {
        let mut client = front.connect();
        assert_eq!(client.sql(begin), "C ZT");
        assert_eq!(ask(&front, &mut client, "select @, lookup()"), STANDBY);
    }
}
