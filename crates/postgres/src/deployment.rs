//! The `[postgres]` section, running.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use stillwell_config::postgres::{OTHERS, OtherDatabases, Section};
use stillwell_runtime::{Rollout, Runtime, StartError};

use crate::PROTOCOL;
use crate::console::Console;
use crate::listener::Listener;
use crate::server::{Divider, Rules, Servers, Setting, Sites, Tables};

type ByScope<T> = BTreeMap<Option<String>, Arc<T>>;

#[derive(Default)]
pub struct Deployment {
    console: Option<Arc<Console>>,
    backends: BTreeMap<String, Arc<Servers>>,
    /// Backends that a reload has removed, and whose clients may hold connections yet. One that
    /// comes back is the same, or its budgets would be there twice.
    removed: BTreeMap<String, Weak<Servers>>,
    rules: ByScope<Rules>,
    dividers: BTreeMap<Option<String>, Divider>,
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
        let tables = self.tables(section);
        let changed = self.apply_backends(runtime, section, &tables)?;
        runtime.operations().declare_databases(PROTOCOL, databases(section));
        runtime.operations().apply_overrides();
        self.divide_totals(runtime, section, &tables);
        self.apply_rules(tables)?;
        let (mut listeners, mut credentials) = (BTreeMap::new(), BTreeMap::new());
        for (name, config) in &section.listener {
            let (tables, backend) = (section.tables_of_listener(config), &config.listening.backend);
            let rules = &self.rules[&tables.scope.map(str::to_owned)];
            let servers = backend.as_ref().map(|backend| {
                self.backends.get(backend).cloned().ok_or_else(|| StartError::UnknownBackend {
                    protocol: PROTOCOL,
                    part: "listener",
                    name: name.clone(),
                    backend: backend.clone(),
                })
            });
            let servers = servers.transpose()?;
            let old = self.listeners.get(name);
            let is_changed =
                tables.backends().chain(backend.as_deref()).any(|it| changed.contains(&it));
            let is_same =
                |old: &&Arc<Listener>| old.config == *config && Arc::ptr_eq(&old.rules, rules);
            let listener = match old.filter(|_| !is_changed).filter(is_same) {
                Some(same) => Arc::clone(same),
                None => {
                    let (rules, console) = (Arc::clone(rules), Arc::clone(&console));
                    let new = Listener::new(
                        runtime,
                        name,
                        config,
                        servers,
                        rules,
                        console,
                        old.map(|it| &**it),
                    )?;
                    let changes =
                        old.into_iter().flat_map(|old| new.users.changes(&old.config, config));
                    credentials.entry(tables.scope).or_insert_with(BTreeMap::new).extend(changes);
                    Arc::new(new)
                }
            };
            rollout.listen(PROTOCOL, name, &config.listening, Arc::clone(&listener));
            listeners.insert(name.clone(), listener);
        }
        self.listeners = listeners;
        for (name, servers) in &self.backends {
            let changes = credentials.get(&section.tables_of_backend(name).scope);
            changes.filter(|it| !it.is_empty()).inspect(|it| servers.replace_credentials(it));
        }
        Ok(())
    }

    /// Those that have not changed are the ones in use.
    fn tables(&self, section: &Section) -> ByScope<Tables> {
        let each = section.all_tables().map(|config| {
            let (scope, new) = (config.scope.map(str::to_owned), Arc::new(Tables::new(config)));
            let kept = self.rules.get(&scope).map(|rules| &rules.tables).filter(|&it| *it == new);
            (scope, kept.cloned().unwrap_or(new))
        });
        each.collect()
    }

    /// A backend that has been removed counts for as long as it has clients.
    fn divide_totals(&mut self, runtime: &Runtime, section: &Section, tables: &ByScope<Tables>) {
        let before = std::mem::take(&mut self.dividers);
        for (scope, tables) in tables {
            let own = (self.backends.iter())
                .filter(|(name, _)| section.tables_of_backend(name).scope == scope.as_deref());
            let removed = (before.get(scope).into_iter().flat_map(Divider::members))
                .filter(|servers| !self.backends.contains_key(servers.backend.name()));
            let members = own.map(|(_, it)| Arc::clone(it)).chain(removed);
            let members = members.map(|servers| Arc::downgrade(&servers)).collect();
            self.dividers
                .extend(Divider::start(runtime, tables, members).map(|it| (scope.clone(), it)));
        }
    }

    fn apply_rules(&mut self, tables: ByScope<Tables>) -> Result<(), StartError> {
        let mut all = ByScope::new();
        for (scope, tables) in tables {
            let rules = match self.rules.get(&scope) {
                Some(same) if Arc::ptr_eq(&same.tables, &tables) => Arc::clone(same),
                old => {
                    let find = |name: &str| self.backends.get(name).cloned();
                    Arc::new(Rules::new(tables, old.map(|it| &**it), find)?)
                }
            };
            all.insert(scope, rules);
        }
        self.rules = all;
        Ok(())
    }

    /// Gives the names of those that are new or have changed.
    fn apply_backends<'s>(
        &mut self,
        runtime: &Runtime,
        section: &'s Section,
        tables: &ByScope<Tables>,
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
            let tables = &tables[&section.tables_of_backend(name).scope.map(str::to_owned)];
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
    let mut reached = BTreeSet::new();
    for listener in section.listener.values() {
        let (tables, default) = (section.tables_of_listener(listener), &listener.listening.backend);
        let backend =
            |name| tables.database(name).and_then(|it| it.backend.clone()).or(default.clone());
        let named = tables.databases.keys().filter(|name| *name != OTHERS);
        reached.extend(named.filter_map(|name| Some((backend(name)?, Some(name.clone())))));
        if listener.other_databases == OtherDatabases::Allow {
            reached.extend(backend(OTHERS).map(|backend| (backend, None)));
        }
    }
    reached.into_iter().collect()
}
