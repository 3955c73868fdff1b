//! The built binary between real PostgreSQL servers and their clients.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod auth_by_server;
mod auth_by_users_file;
mod cancel;
mod catalog;
mod clients;
mod copy;
mod databases;
mod departures;
mod limits;
mod listen;
mod login;
mod misbehaving;
mod modes;
mod protocol;
mod releases;
mod rig;
mod servers;
mod startup;
mod state;
mod timeouts;
mod transport;

use support::postgres_wire as wire;
