//! The `[postgres]` section, running.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use stillwell_config::postgres::{OtherDatabases, Section};
use stillwell_runtime::{Rollout, Runtime, StartError};

use crate::PROTOCOL;
use crate::console::Console;
use crate::listener::Listener;
use crate::server::{Register, Rules, Servers, Setting, Sites, Tables};

#[derive(Default)]
pub struct Deployment {
    console: Option<Arc<Console>>,
    backends: BTreeMap<String, Arc<Servers>>,
    /// Backends that a reload has removed, and whose clients may hold connections yet. One that
    /// comes back is the same, or its budgets would be there twice.
    removed: BTreeMap<String, Weak<Servers>>,
    rules: Option<Arc<Rules>>,
    register: Arc<Register>,
    listeners: BTreeMap<String, Arc<Listener>>,
}

impl Deployment {
    /// Makes the backends and listeners those of `section`, whose certificates have been checked.
    pub fn apply(
        &mut self,
        rollout: &mut Rollout<'_>,
        section: &Section,
    ) -> Result<(), StartError> {
        let runtime = rollout.runtime();
        if section.backend.values().any(|backend| backend.cluster.monitor.is_some()) {
            // The thread may fail to start, and nothing must have been changed by then.
            runtime.checks()?;
        }
        let console = Arc::clone(self.console.get_or_insert_with(|| Console::start(runtime)));
        console.configure(section);
        let tables = Arc::new(Tables::new(section));
        let kept = self.rules.clone().filter(|rules| rules.tables == tables);
        let tables = kept.as_ref().map_or(tables, |rules| Arc::clone(&rules.tables));
        let changed = self.apply_backends(runtime, section, &tables)?;
        runtime.operations().declare_databases(PROTOCOL, databases(section));
        runtime.operations().apply_overrides();
        let rules = match kept {
            Some(rules) => rules,
            None => Arc::new(Rules::new(tables, &self.register, |name| {
                self.backends.get(name).cloned()
            })?),
        };
        self.rules = Some(Arc::clone(&rules));
        let mut by_database = section.database.values().filter_map(|it| it.backend.as_deref());
        let is_any_changed = by_database.any(|backend| changed.contains(&backend));
        let (mut listeners, mut credentials) = (BTreeMap::new(), BTreeMap::new());
        for (name, config) in &section.listener {
            let backend = config.listening.backend.as_deref().unwrap_or_default();
            let servers = self.backends.get(backend).ok_or_else(|| StartError::UnknownBackend {
                protocol: PROTOCOL,
                part: "listener",
                name: name.clone(),
                backend: backend.to_owned(),
            })?;
            let old = self.listeners.get(name);
            let is_changed = is_any_changed || changed.contains(&backend);
            let is_same =
                |old: &&Arc<Listener>| old.config == *config && Arc::ptr_eq(&old.rules, &rules);
            let listener = match old.filter(|_| !is_changed).filter(is_same) {
                Some(same) => Arc::clone(same),
                None => {
                    let (servers, rules, console) =
                        (Arc::clone(servers), Arc::clone(&rules), Arc::clone(&console));
                    let new = Listener::new(
                        runtime,
                        name,
                        config,
                        servers,
                        rules,
                        console,
                        old.map(|it| &**it),
                    )?;
                    credentials.extend(
                        old.into_iter().flat_map(|old| new.users.changes(&old.config, config)),
                    );
                    Arc::new(new)
                }
            };
            rollout.listen(PROTOCOL, name, &config.listening, Arc::clone(&listener));
            listeners.insert(name.clone(), listener);
        }
        self.listeners = listeners;
        if !credentials.is_empty() {
            self.backends.values().for_each(|servers| servers.replace_credentials(&credentials));
        }
        Ok(())
    }

    /// Gives the names of those that are new or have changed.
    fn apply_backends<'s>(
        &mut self,
        runtime: &Runtime,
        section: &'s Section,
        tables: &Arc<Tables>,
    ) -> Result<Vec<&'s str>, StartError> {
        // First, so that no server has the failover commands of two backends at any time.
        for (name, servers) in
            self.backends.extract_if(.., |name, _| !section.backend.contains_key(name))
        {
            servers.withdraw();
            self.removed.insert(name, Arc::downgrade(&servers));
        }
        self.removed.retain(|_, servers| servers.strong_count() > 0);
        let (mut sites, mut changed) = (Sites::kept(&self.backends, section), Vec::new());
        for (name, config) in &section.backend {
            let known =
                self.backends.get(name).cloned().or_else(|| self.removed.remove(name)?.upgrade());
            let mut listeners = section.listener.values();
            let is_default = listeners.any(|it| it.listening.backend.as_ref() == Some(name));
            let setting =
                Setting { config, tables, is_default, site: sites.of(config, known.as_deref()) };
            let (is_changed, servers) = match known {
                Some(servers) => (servers.reconfigure(runtime, setting)?, servers),
                None => (true, Servers::start(runtime, name, setting)?),
            };
            changed.extend(is_changed.then_some(name.as_str()));
            self.backends.insert(name.clone(), servers);
        }
        Ok(changed)
    }
}

/// Each backend with each database that can reach it, or with `None` if any can.
fn databases(section: &Section) -> Vec<(String, Option<String>)> {
    let defaults = section.listener.values().filter_map(|it| it.listening.backend.as_ref());
    let defaults: BTreeSet<_> = defaults.collect();
    let reached = section.database.iter().flat_map(|(name, database)| {
        let backends =
            database.backend.as_ref().map_or_else(|| defaults.clone(), |own| [own].into());
        backends.into_iter().map(|backend| (backend.clone(), Some(name.clone())))
    });
    let open = section.listener.values().filter(|it| it.other_databases == OtherDatabases::Allow);
    reached.chain(open.filter_map(|it| Some((it.listening.backend.clone()?, None)))).collect()
}
