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
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod http2;
mod idle_limit;
mod keyed;
mod listener;
mod metrics;
mod register;
mod report;
mod reuse;
mod rules;
mod session;
mod source_memory;
mod tcp;
mod transaction;
mod transport;
mod tunnel;
mod waiting;
mod wire;

use std::sync::Arc;

use stillwell_config::Config;
use stillwell_runtime::operations::Pages;
use stillwell_runtime::{Rollout, StartError};

use crate::backend::Backends;
use crate::listener::Listeners;
use crate::rules::Commons;
pub use crate::transport::check_certificates;

const PROTOCOL: &str = "http";

/// The `[http]` and `[tcp]` sections, running.
#[derive(Default)]
pub struct Deployment {
    backends: Backends,
    listeners: Listeners,
    tcp: tcp::Deployment,
    commons: Arc<Commons>,
    pages: Option<Arc<dyn Pages>>,
}

impl Deployment {
    /// From the next [`Self::apply`], `pages` answer for the rules that have `stats` or `metrics`.
    pub fn show(&mut self, pages: Arc<dyn Pages>) {
        self.pages = Some(pages);
    }

    /// Makes the backends and listeners those of `config`, whose certificates have been checked.
    pub fn apply(&mut self, rollout: &mut Rollout<'_>, config: &Config) -> Result<(), StartError> {
        let watched = config.watched_backends();
        self.commons.keep_tallies(&config.tally);
        let used = (config.http.listener.values())
            .flat_map(|it| it.policy.backends().chain(it.listening.backend.as_deref()));
        let statistics = self.pages.as_ref().filter(|_| config.keeps_stats());
        let shown = config.http.backend.keys().map(String::as_str).filter(|_| statistics.is_some());
        self.backends.apply(
            rollout.runtime(),
            &config.http.backend,
            used.chain(watched.clone()).chain(shown),
        )?;
        rollout.runtime().operations().apply_overrides();
        self.listeners.apply(rollout, &config.http, &self.backends, &self.commons, statistics)?;
        self.tcp.apply(rollout, &config.tcp, &watched, &self.commons, statistics)?;
        self.commons.watch(watched.iter().filter_map(|name| {
            self.backends.get(name).map(|it| it.members.roster()).or(self.tcp.roster(name))
        }));
        Ok(())
    }
}
