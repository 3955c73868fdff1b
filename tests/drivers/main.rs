//! Real clients at their defaults, more of them than there are connections.
//!
//! The programs in the directories beside this file take their address from the `PG*` variables,
//! check what they see, and print `done`. `cargo xtask setup` installs what they need.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod libraries;
mod rig;
mod standbys;
mod tokio_client;
mod tools;
