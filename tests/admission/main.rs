//! From the kernel's queue to a seat, and from the pool to a socket: what both protocols share.
#![cfg(test)]

#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod backlog;
mod descriptors;
mod gathering;
mod max_clients;
mod memory;
mod pool;
