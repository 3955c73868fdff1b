//! The built binary as an HTTP proxy. In message texts, `|` stands for CR LF.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod blame;
mod conformance;
mod events;
mod limits;
mod misbehaving;
mod node;
mod peers;
mod replay;
mod requests;
mod responses;
mod reuse;
mod scene;
mod servers;
mod sockets;
mod streaming;
mod timeouts;
mod upgrades;
