//! What every black-box test needs: the built binary, real servers, and ways to wait.
//!
//! A test binary takes it in with `#[path = "../support/mod.rs"] mod support;`. Everything here
//! blocks, and panics with what it knows when something goes wrong.

// Each test binary uses a different part.
#![allow(dead_code, unused_imports, unreachable_pub, clippy::unwrap_used)]

pub mod certificates;
mod ctl;
pub mod farm;
pub mod frames;
mod metrics;
pub mod origin;
mod peers;
mod postgres;
pub mod postgres_wire;
mod process;
mod programs;
mod proxy;
mod wait;
pub mod wire;

pub use metrics::Metrics;
pub use peers::Peer;
pub use postgres::Postgres;
pub use process::Process;
pub use programs::{
    Finished, curl, finish, installed, own_program, pgbench, program, psql, python, stillwell,
    stillwell_with_descriptors, with_memory_limit,
};
pub use proxy::Proxy;
pub use rustix::process::Signal;
pub use stillwell_scratch::Directory;
pub use wait::{PATIENCE, wait_for, wait_until};

/// A loopback port on which nothing listens, and which the kernel will not hand out.
pub fn free_port() -> u16 {
    stillwell_scratch::free_port().unwrap()
}

/// The seeds that `STILLWELL_SEEDS=first..end` asks for, or else the `usual`.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("STILLWELL_SEEDS") else { return usual };
    let (first, end) = text.split_once("..").expect("STILLWELL_SEEDS is first..end");
    first.parse().unwrap()..end.parse().unwrap()
}
