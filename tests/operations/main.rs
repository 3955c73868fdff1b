//! Reloads, upgrades, draining, and all that operators see and do.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code, reason = "it is shared with the tests of names")]
#[path = "../health/name_server.rs"]
mod name_server;
#[allow(dead_code, reason = "it is shared with the tests of PostgreSQL")]
#[path = "../postgres/transport/peers.rs"]
mod peers;
#[allow(dead_code, reason = "it is shared with the tests of PostgreSQL")]
#[path = "../postgres/rig.rs"]
mod rig;

mod admin;
mod console;
mod edge;
mod process;
mod reload_http;
mod reload_postgres;
mod shipping;

use support::postgres_wire as wire;
