//! Drivers that run in a program of their own.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::{PAIR, Rig};
use crate::support::{self, installed, own_program, program};

const JDBC: &str = "/usr/share/java/postgresql.jar";

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/drivers").join(name)
}

pub(crate) fn python(script: &str) -> Command {
    let mut command = support::python();
    command.arg(source("python").join(script));
    command
}

pub(crate) fn node(script: &str) -> Command {
    let mut command = program("node", "nodejs");
    command.env("NODE_PATH", installed("node/node_modules")).arg(source("node").join(script));
    command
}

pub(crate) fn java(class: &str) -> Command {
    assert!(Path::new(JDBC).exists(), "{JDBC} is missing: install libpostgresql-jdbc-java");
    let mut command = program("java", "default-jdk-headless");
    command.args(["--class-path", JDBC]).arg(source("jdbc").join(class));
    command
}

/// With one server, and then with a standby that takes its reads.
#[track_caller]
fn passes(database: &'static str, command: impl Fn() -> Command) {
    Rig::new(database).passes(command());
    Rig::routed(&PAIR, database, "pool").passes(command());
}

#[test]
fn sqlx() {
    passes("sqlx", || own_program(installed("sqlx/debug/examples/sqlx-client")));
}

#[test]
fn psycopg() {
    passes("psycopg", || python("with_psycopg.py"));
}

#[test]
fn asyncpg() {
    passes("asyncpg", || python("with_asyncpg.py"));
}

#[test]
fn django_migrates_under_traffic_and_copies_its_test_database() {
    Rig::new("django").passes(python("with_django.py"));
}

#[test]
fn node_postgres() {
    passes("node", || node("client.js"));
}

#[test]
fn jdbc() {
    passes("jdbc", || java("Client.java"));
}
