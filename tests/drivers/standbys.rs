//! Drivers' reads reach a standby, and their connections outlive a server's.
//!
//! The programs are told the standby's port in `STANDBY`. They lose a server by ending their own
//! process on it, which looks like a shutdown.

use std::process::Command;

use tokio_postgres::error::SqlState;

use crate::libraries::{java, node, python};
use crate::rig::{self, PAIR, Rig};
use crate::support::{Process, finish, installed, own_program, wait_until};
use crate::tokio_client::connect;
use crate::tools::{SCHEMA, dumped};

#[track_caller]
fn passes(database: &'static str, command: Command) {
    let rig = Rig::routed(&PAIR, database, "off");
    let mut command = rig.aim(command);
    assert_eq!(finish(command.env("STANDBY", PAIR[1].port().to_string())).success(), "done");
}

#[test]
fn psycopg_and_asyncpg() {
    passes("python_reads", python("standbys.py"));
}

#[test]
fn node_postgres() {
    passes("node_reads", node("standbys.js"));
}

#[test]
fn jdbc() {
    passes("jdbc_reads", java("Standbys.java"));
}

#[test]
fn sqlx() {
    let rig = Rig::routed(&PAIR, "sqlx_reads", "client");
    rig.passes(own_program(installed("sqlx/debug/examples/sqlx-client")));
    assert!(rig.standby_requests() > 0);
}

#[tokio::test]
async fn tokio_postgres() {
    const WHICH: &str = "select current_setting('port') where $1";
    const LOSE: &str = "select pg_terminate_backend(pg_backend_pid())";
    let (rig, standby) = (Rig::routed(&PAIR, "tokio_reads", "off"), PAIR[1].port().to_string());
    let mut client = connect(&rig).await;
    for is_read_only in [true, false] {
        let transaction = client.build_transaction().read_only(is_read_only).start().await.unwrap();
        let port: String = transaction.query_one(WHICH, &[&true]).await.unwrap().get(0);
        assert_eq!(port == standby, is_read_only);
        let error = transaction.execute(LOSE, &[]).await.unwrap_err();
        assert_eq!(error.code(), Some(&SqlState::T_R_SERIALIZATION_FAILURE));
        drop(transaction);
        assert_eq!(client.query_one(WHICH, &[&true]).await.unwrap().get::<_, &str>(0), standby);
    }
}

#[test]
fn pgbench_reads_on_in_each_protocol_when_its_standby_is_killed() {
    let mut servers = rig::pair();
    let rig = Rig::routed(&servers, "pgbench_reads", "client");
    finish(rig.tool("pgbench").arg("-iq")).success();
    servers[1].catch_up_with(&servers[0]);
    let runs = ["-Msimple", "-Mextended", "-Mprepared"]
        .map(|mode| Process::spawn(rig.tool("pgbench").args(["-nS", "-c2", "-T3", mode])));
    wait_until("reads on the standby", || rig.standby_requests() > 300);
    let _proxy = rig.proxy;
    servers[1].kill();
    for mut run in runs {
        assert!(run.wait().success());
        assert!(run.stdout().contains("failed transactions: 0 "), "{}", run.stdout());
    }
}

#[test]
fn a_dump_equals_a_direct_one() {
    let rig = Rig::routed(&PAIR, "dump_reads", "client");
    rig.sql(SCHEMA);
    let direct = dumped(rig.tool("pg_dump").env("PGPORT", PAIR[0].port().to_string()));
    assert!(dumped(&mut rig.tool("pg_dump")) == direct);
    rig.gave_no_error();
}
