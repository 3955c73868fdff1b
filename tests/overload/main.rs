//! More clients than a backend can serve, most of whom give up. `cargo xtask overload` measures.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod clients;
mod giving_up;
mod measurement;
mod server;
