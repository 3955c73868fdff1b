//! Health checks, ejection and servers' names, through the built binary. In message texts, `|`
//! stands for CR LF.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod checks;
mod dialogues;
mod ejection;
mod mistakes;
mod name_server;
mod names;
mod postgres;
mod rig;
mod transports;
