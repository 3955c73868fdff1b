//! The PostgreSQL proxy.
//!
//! A client is accepted by a `listener`, passes through `login`, and is then in a `session`, which
//! borrows connections from a backend's `server` side for as long as the pooling mode says. `wire`
//! knows the bytes, and nothing of what they mean. Among several servers, `cluster` knows the roles,
//! `routing` picks one for a read, and `failover` runs the operator's commands.

mod cancel;
mod catalog;
mod cluster;
mod failover;
mod failure;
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
mod wire;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use stillwell_config::postgres::Section;
use stillwell_runtime::{Runtime, StartError};

use crate::listener::Listener;
use crate::server::{Rules, Servers, Sites};
pub use crate::tls::check_certificates;

const PROTOCOL: &str = "postgres";

/// Starts every backend and listener of the `[postgres]` section.
pub fn start(runtime: &Runtime, section: &Section) -> Result<(), StartError> {
    let (mut backends, mut sites) = (BTreeMap::new(), Sites::default());
    for (name, config) in &section.backend {
        backends.insert(name.as_str(), Servers::start(runtime, name, config, &mut sites)?);
    }
    let rules = Arc::new(Rules::new(section, |name| backends.get(name).cloned())?);
    for (name, config) in &section.listener {
        let backend = config.listening.backend.as_deref().unwrap_or_default();
        let servers = backends.get(backend).ok_or_else(|| StartError::UnknownBackend {
            protocol: PROTOCOL,
            part: "listener",
            name: name.clone(),
            backend: backend.to_owned(),
        })?;
        let listener = Listener::new(
            runtime.metrics(),
            name,
            config,
            Arc::clone(servers),
            Arc::clone(&rules),
        )?;
        runtime.listen(PROTOCOL, name, &config.listening, Arc::new(listener))?;
    }
    Ok(())
}

/// Locks even after a holder has panicked: one client's fault must not stop all the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
