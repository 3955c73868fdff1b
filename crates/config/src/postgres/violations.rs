//! Rules on where listeners, databases and scopes lead.

use std::collections::BTreeMap;

use super::{
    Backend, Database, Listener, OTHERS, OtherDatabases, PoolMode, REPEATED_LIFETIME, Section,
    Tables,
};
use crate::rules::missing_backend;
use crate::{KeyPath, Violation, suggest};

pub(crate) fn of_section(section: &Section) -> Vec<Violation> {
    let mut broken = Vec::new();
    for (name, listener) in &section.listener {
        let table = KeyPath::of(&["postgres", "listener", name]);
        broken.extend(of_listener(&table, listener, section));
    }
    for (name, backend) in &section.backend {
        let table = KeyPath::of(&["postgres", "backend", name]);
        broken.extend(of_backend(&table, backend));
        if !backend.prepare_repeated && backend.repeated_lifetime != REPEATED_LIFETIME {
            let message = "`repeated_lifetime` has no effect without `prepare_repeated = true`";
            broken.push(Violation::new(table.join("repeated_lifetime"), message));
        }
    }
    let mut scopes = BTreeMap::new();
    for tables in section.all_tables() {
        for (name, database) in tables.databases {
            let table = path(tables).join("database").join(name);
            broken.extend(of_database(&table, database, section));
        }
        let mut backends = section.backends(tables);
        if let Some(shared) =
            backends.find(|it| *scopes.entry(*it).or_insert(tables.scope) != tables.scope)
        {
            let table = path(tables);
            let message = format!("`[{table}]` shares the backend {shared:?} with another scope");
            broken.push(Violation::new(table, message).help("give each a backend of its own"));
        }
    }
    broken
}

/// Keys that would do nothing, because all the pools of their backend are in session mode.
pub(crate) fn of_pool_modes(section: &Section) -> impl Iterator<Item = Violation> {
    let is_shared = |mode: Option<PoolMode>| mode.is_some_and(|mode| mode != PoolMode::Session);
    let has_only_sessions = move |name: &String, backend: &Backend| {
        let tables = section.tables_of_backend(name);
        let mut databases = (tables.databases.values())
            .filter(|database| database.backend.as_ref().is_none_or(|own| own == name));
        backend.pool_mode == PoolMode::Session
            && !databases.any(|database| is_shared(database.pool_mode))
            && !tables.users.values().any(|user| is_shared(user.pool_mode))
    };
    section.backend.iter().flat_map(move |(name, backend)| {
        let keys = [
            (backend.routing.route_reads, "route_reads", "clients use the primary"),
            (backend.prepare_repeated, "prepare_repeated", "requests are passed on as they are"),
        ];
        let idle = keys.into_iter().filter(move |key| key.0 && has_only_sessions(name, backend));
        idle.map(|(_, key, reason)| {
            let table = KeyPath::of(&["postgres", "backend", name]);
            let message = format!("`{key}` has no effect in session mode, where {reason}");
            Violation::new(table.join(key), message)
                .related(table.join("pool_mode"))
                .help("set `pool_mode = \"transaction\"` here, or for some database or user")
        })
    })
}

/// Of the table that holds them.
pub(crate) fn path(tables: Tables<'_>) -> KeyPath {
    match tables.scope {
        Some(scope) => KeyPath::of(&["postgres", "scope", scope]),
        None => KeyPath::of(&["postgres"]),
    }
}

fn of_listener(table: &KeyPath, listener: &Listener, section: &Section) -> Option<Violation> {
    if let Some(scope) = listener.scope.as_ref().filter(|it| !section.scope.contains_key(*it)) {
        let known: Vec<_> = section.scope.keys().map(String::as_str).collect();
        let message = format!("there is no scope named {scope:?}");
        return Some(Violation::new(table.join("scope"), message).help(match known[..] {
            [] => format!("add a `[{}]` table", KeyPath::of(&["postgres", "scope", scope])),
            _ => suggest::choose_from(scope, &known),
        }));
    }
    let databases = section.tables_of_listener(listener).databases;
    let takes_others = listener.other_databases == OtherDatabases::Allow;
    let is_needed = takes_others && !databases.contains_key(OTHERS)
        || databases
            .iter()
            .any(|(name, it)| it.backend.is_none() && (takes_others || name != OTHERS));
    (is_needed && listener.listening.backend.is_none()).then(|| {
        Violation::new(table.clone(), format!("`[{table}]` has no `backend`, which it needs"))
            .related(table.join("backend"))
            .help("only a listener whose databases all name their own can do without")
    })
}

fn of_backend(table: &KeyPath, backend: &Backend) -> Option<Violation> {
    if backend.rotate_idle && !backend.round_robin {
        let message = "`rotate_idle` has no effect without `round_robin`";
        let violation = Violation::new(table.join("rotate_idle"), message);
        return Some(violation.related(table.join("round_robin")));
    }
    (backend.round_robin && backend.cluster.monitor.is_some()).then(|| {
        let message = "`round_robin` is for like servers, and a `monitor` chooses by their roles";
        Violation::new(table.join("round_robin"), message)
            .help("use `route_reads` or `target = \"standby\"`")
    })
}

fn of_database(table: &KeyPath, database: &Database, section: &Section) -> Vec<Violation> {
    let missing = |name| missing_backend("postgres", table, name, &section.backend);
    let mut broken = Vec::from_iter(database.backend.as_deref().and_then(missing));
    if let Some(name) = &database.auth_backend {
        let key = table.join("auth_backend");
        if let Some(violation) = missing(name) {
            broken.push(Violation { key, ..violation });
        } else if section.backend.get(name).is_some_and(|it| it.auth_user.is_none()) {
            let violation = Violation::new(key, format!("the backend {name:?} has no `auth_user`"));
            broken.push(violation.related(KeyPath::of(&[
                "postgres",
                "backend",
                name,
                "auth_user",
            ])));
        }
    }
    if database.password.is_some() && database.user.is_none() {
        let violation =
            Violation::new(table.clone(), format!("`[{table}]` has a password, but no `user`"));
        broken.push(
            violation.help("name the user that servers are to see").related(table.join("user")),
        );
    }
    broken
}
