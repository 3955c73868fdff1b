//! The `[postgres]` section, running.

use std::collections::BTreeMap;
use std::sync::Arc;

use stillwell_config::postgres::Section;
use stillwell_runtime::{Rollout, StartError};

use crate::PROTOCOL;
use crate::console::Console;
use crate::listener::Listener;
use crate::server::{Rules, Servers, Sites};

#[derive(Default)]
pub struct Deployment {
    console: Option<Arc<Console>>,
}

impl Deployment {
    /// Makes the backends and listeners those of `section`, whose certificates have been checked.
    pub fn apply(
        &mut self,
        rollout: &mut Rollout<'_>,
        section: &Section,
    ) -> Result<(), StartError> {
        let runtime = rollout.runtime();
        let console = self.console.get_or_insert_with(|| Console::start(runtime));
        console.configure(section);
        let (mut backends, mut sites) = (BTreeMap::new(), Sites::default());
        for (name, config) in &section.backend {
            backends.insert(name.as_str(), Servers::start(runtime, name, config, &mut sites)?);
        }
        runtime.operations().apply_overrides();
        let rules = Arc::new(Rules::new(section, |name| backends.get(name).cloned())?);
        for (name, config) in &section.listener {
            let backend = config.listening.backend.as_deref().unwrap_or_default();
            let servers = backends.get(backend).ok_or_else(|| StartError::UnknownBackend {
                protocol: PROTOCOL,
                part: "listener",
                name: name.clone(),
                backend: backend.to_owned(),
            })?;
            let (servers, rules) = (Arc::clone(servers), Arc::clone(&rules));
            let listener =
                Listener::new(runtime, name, config, servers, rules, Arc::clone(console))?;
            rollout.listen(PROTOCOL, name, &config.listening, Arc::new(listener));
        }
        Ok(())
    }
}
