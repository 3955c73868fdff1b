//! What the clients of one listener share.

use std::sync::Arc;

use stillwell_config::{Section, http};
use stillwell_runtime::{Rollout, Runtime, StartError};

use crate::Backends;
use crate::backend::Backend;
use crate::metrics::ListenerCounters;
use crate::rules::{Rulebooks, Rules};
use crate::transport::Entrance;

#[derive(Default)]
pub(crate) struct Listeners {}

impl Listeners {
    pub(crate) fn apply(
        &mut self,
        rollout: &mut Rollout<'_>,
        section: &Section<http::Listener, http::Backend>,
        backends: &Backends,
    ) -> Result<(), StartError> {
        let rulebooks = Rulebooks::new(section);
        for (name, config) in &section.listener {
            let listener = Listener::new(rollout.runtime(), name, config, backends, &rulebooks)?;
            rollout.listen(crate::PROTOCOL, name, &config.listening, Arc::new(listener));
        }
        Ok(())
    }
}

pub(crate) struct Listener {
    pub(crate) config: http::Listener,
    /// `None` if clients begin with HTTP itself.
    pub(crate) entrance: Option<Entrance>,
    /// `None` if every request goes to `backend` as it is.
    pub(crate) rules: Option<Rules>,
    pub(crate) backend: Option<Arc<Backend>>,
    pub(crate) counters: ListenerCounters,
}

impl Listener {
    pub(crate) fn new(
        runtime: &Runtime,
        name: &str,
        config: &http::Listener,
        backends: &Backends,
        rulebooks: &Rulebooks<'_>,
    ) -> Result<Self, StartError> {
        let backend = config.listening.backend.as_deref().map(|backend| {
            backends.get(backend).cloned().ok_or_else(|| StartError::UnknownBackend {
                protocol: crate::PROTOCOL,
                part: "listener",
                name: name.to_owned(),
                backend: backend.to_owned(),
            })
        });
        Ok(Self {
            config: config.clone(),
            entrance: Entrance::for_http(runtime, name, config)?,
            rules: Rules::new(runtime, name, config, backends, rulebooks)?,
            backend: backend.transpose()?,
            counters: ListenerCounters::new(runtime.metrics(), name),
        })
    }

    /// Whether anything will ask where a client comes from.
    pub(crate) fn needs_origin(&self) -> bool {
        self.rules.is_some() || self.backend.as_ref().is_some_and(|backend| backend.needs_origin())
    }
}
