//! The files of PgBouncer, pgpool-II and HAProxy, run by the built binary and by the originals.

#![allow(clippy::unwrap_used)]

mod haproxy;
#[path = "../support/mod.rs"]
mod support;

mod haproxy_rules;
mod observing;
mod personalities;
mod pgbouncer;
mod pgpool;
mod together;
