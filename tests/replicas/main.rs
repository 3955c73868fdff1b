//! The built binary in front of a real primary and its streaming standbys.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod changes;
mod classes;
mod commands;
mod freshness;
mod losses;
mod reads;
mod rig;
mod roles;
mod switchover;

use support::postgres_wire as wire;
