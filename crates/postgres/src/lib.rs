//! The PostgreSQL proxy.
//!
//! A client is accepted by a `listener`, passes through `login`, and is then in a `session`, which
//! borrows connections from a backend's `server` side for as long as the pooling mode says. `wire`
//! knows the bytes, and nothing of what they mean. Among several servers, `cluster` knows the roles,
//! `routing` picks one for a read, and `failover` runs the operator's commands.

mod cancel;
mod catalog;
mod cluster;
mod console;
mod deployment;
mod failover;
mod failure;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod listen;
mod listener;
mod login;
mod replication;
mod routing;
mod server;
mod session;
mod settings;
mod sql;
mod tls;
mod visit;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::deployment::Deployment;
pub use crate::tls::check_certificates;

const PROTOCOL: &str = "postgres";

/// Locks even after a holder has panicked: one client's fault must not stop all the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
