//! The built binary in front of a real primary and its streaming standbys.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;
#[path = "../postgres/wire.rs"]
#[allow(dead_code)]
mod wire;

mod classes;
mod commands;
mod losses;
mod reads;
mod rig;
mod roles;
mod switchover;
