//! TCP mode: each client gets a connection of its own to a server, and bytes pass unread.
//!
//! A [`listener`] chooses the backend, the [`backend`] a server, and a [`session`] joins the two
//! ends in a [tunnel](crate::tunnel).

mod backend;
mod ending;
mod listener;
mod patience;
mod record;
mod session;

use std::sync::Arc;

use stillwell_config::{Section, tcp};
use stillwell_runtime::balanced::Roster;
use stillwell_runtime::{Rollout, StartError};

use self::backend::Backends;
pub(crate) use self::ending::Ending;
use self::listener::Listeners;
use crate::report::Statistics;
use crate::rules::Commons;

pub(crate) const PROTOCOL: &str = "tcp";

#[derive(Default)]
pub(crate) struct Deployment {
    backends: Backends,
    listeners: Listeners,
}

impl Deployment {
    pub(crate) fn apply(
        &mut self,
        rollout: &mut Rollout<'_>,
        section: &Section<tcp::Listener, tcp::Backend>,
        watched: &[&str],
        commons: &Arc<Commons>,
        statistics: Statistics<'_>,
    ) -> Result<(), StartError> {
        let used = (section.listener.values())
            .flat_map(|it| it.policy.backends().chain(it.listening.backend.as_deref()));
        let shown = section.backend.keys().map(String::as_str).filter(|_| statistics.is_some());
        self.backends.apply(
            rollout.runtime(),
            &section.backend,
            used.chain(watched.iter().copied()).chain(shown),
        )?;
        rollout.runtime().operations().apply_overrides();
        self.listeners.apply(rollout, section, &self.backends, commons, statistics)
    }

    pub(crate) fn roster(&self, backend: &str) -> Option<&Arc<Roster>> {
        Some(self.backends.get(backend)?.members.roster())
    }
}
