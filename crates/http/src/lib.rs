//! The HTTP proxy and the [`tcp`] relay.
//!
//! A [`session`] waits for a client's requests, or hands its connection to [`http2`], and each request
//! is a [`transaction`]. That applies the [`rules`], gets a connection from a [`backend`] and runs an
//! [`exchange`] on it. What the bytes mean is decided in [`wire`], and who may take which connection in
//! [`reuse`] and [`idle_limit`], all without I/O.

mod access;
mod backend;
mod badge;
mod channel;
mod check;
mod exchange;
mod failure;
mod http2;
mod idle_limit;
mod listener;
mod metrics;
mod register;
mod reuse;
mod rules;
mod session;
mod tcp;
mod transaction;
mod transport;
mod tunnel;
mod waiting;
mod wire;

use stillwell_config::Config;
use stillwell_runtime::{Rollout, StartError};

use crate::backend::Backends;
use crate::listener::Listeners;
pub use crate::transport::check_certificates;

const PROTOCOL: &str = "http";

/// The `[http]` and `[tcp]` sections, running.
#[derive(Default)]
pub struct Deployment {
    backends: Backends,
    listeners: Listeners,
    tcp: tcp::Deployment,
}

impl Deployment {
    /// Makes the backends and listeners those of `config`, whose certificates have been checked.
    pub fn apply(&mut self, rollout: &mut Rollout<'_>, config: &Config) -> Result<(), StartError> {
        let used = (config.http.listener.values())
            .flat_map(|it| it.policy.backends().chain(it.listening.backend.as_deref()));
        self.backends.apply(rollout.runtime(), &config.http.backend, used)?;
        rollout.runtime().operations().apply_overrides();
        self.listeners.apply(rollout, &config.http, &self.backends)?;
        self.tcp.apply(rollout, &config.tcp)
    }
}
