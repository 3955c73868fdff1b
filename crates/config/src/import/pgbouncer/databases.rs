//! The tables of databases and users, and where each database leads.

use super::backends::{self, Backends};
use super::definition::{Home, Values, put};
use super::entries::Entry;
use super::values::{Given, LIMIT, TEXT};
use crate::Address;
use crate::import::draft::Table;
use crate::import::report::{Fault, Report};
use crate::postgres::OTHERS;

const CONSOLE: &str = "pgbouncer";
const SETTINGS: [&str; 4] = ["client_encoding", "datestyle", "timezone", "application_name"];

pub(super) struct Routes<'a> {
    pub(super) settings: &'a Values,
    pub(super) entries: &'a [Entry],
    pub(super) job: &'a str,
}

/// How the users of a database are looked up.
struct Lookup<'a> {
    /// A backend's.
    keys: Table,
    /// The entry that `auth_dbname` leads to, with its servers.
    place: Option<(&'a Entry, Vec<Address>)>,
}

impl<'a> Routes<'a> {
    /// Tells whether any server is known by a name that has to be resolved.
    pub(super) fn draft(
        &self,
        postgres: &mut Table,
        listener: &mut Table,
        report: &mut Report,
    ) -> bool {
        let mut backends = Backends::new(self.settings, self.job, report);
        let mut tables: Vec<_> = self
            .entries
            .iter()
            .filter_map(|entry| Some((entry, self.database(entry, &mut backends, report)?)))
            .collect();
        // The console's users are looked up in the listener's backend, if that has an `auth_user`.
        let of_console = self.settings.get("auth_dbname").and_then(|_| {
            let Lookup { keys, place } = self.lookup(None, &backends, report)?;
            place.map(|(entry, servers)| backends.find(entry, &servers, &keys))
        });
        let others = tables.iter_mut().find(|(entry, _)| entry.name == OTHERS);
        match (of_console, others) {
            (Some(backend), _) => _ = listener.imply("backend", backend),
            (None, Some((entry, table)))
                if self.own_or_usual(Some(entry), "auth_user").is_none() =>
            {
                table.remove("backend").map(|backend| listener.put("backend", backend));
            }
            _ => {}
        }
        if tables.iter().all(|(entry, _)| entry.name != OTHERS) {
            listener.imply("other_databases", "refuse");
        }
        for (entry, table) in tables.into_iter().filter(|(_, table)| !table.entries.is_empty()) {
            postgres.table(&["database"], None).add(&entry.name, table, Some(&entry.place));
        }
        for (name, table) in backends.named {
            postgres.table(&["backend"], None).add(&name, table, None);
        }
        backends.has_names
    }

    fn database(
        &self,
        entry: &'a Entry,
        backends: &mut Backends<'_>,
        report: &mut Report,
    ) -> Option<Table> {
        let Entry { name, values, place, .. } = entry;
        if name == CONSOLE {
            report.error(place, Fault::new("the name `pgbouncer` is that of the console"));
            return None;
        }
        let (servers, mut table) = (backends.servers(entry, report)?, Table::new());
        let backend = match self.lookup(Some(entry), backends, report) {
            Some(Lookup { keys, place: Some((there, others)) }) if others != servers => {
                table.set("auth_backend", backends.find(there, &others, &keys), place);
                backends.find(entry, &servers, &Table::new())
            }
            lookup => backends.find(entry, &servers, &lookup.map(|it| it.keys).unwrap_or_default()),
        };
        table.set("backend", backend, place);
        put(&mut table, "max_connections", self.settings.get("max_db_connections"), LIMIT);
        put(&mut table, "max_clients", self.settings.get("max_db_client_connections"), LIMIT);
        values.fill(&mut table, &[Home::Entry]);
        if values.text("dbname") == name && name != OTHERS {
            table.remove("dbname");
        }
        let most = values.get("max_db_connections").filter(|it| it.number() > 0);
        let bounds = [values.get("pool_size"), most.or(self.settings.get("max_db_connections"))];
        backends::minimum(&mut table, values.get("min_pool_size"), &bounds);
        backends::reserve(&mut table, values, self.settings);
        for (name, given) in SETTINGS.into_iter().filter_map(|name| Some((name, values.get(name)?)))
        {
            table.table(&["settings"], Some(place)).set(name, &given.text, place);
        }
        if values.get("user").is_some() {
            put(&mut table, "password", values.get("password"), TEXT);
        } else if self.settings.text("auth_type") == "any" {
            report.notice(
                place,
                "with `auth_type = any`, a database without a `user` refuses every client",
            );
        } else if values.get("password").is_some() {
            report.notice(place, "as in PgBouncer, `password` has no effect without `user`");
        }
        Some(table)
    }

    /// For `entry`, or else for the console. `None` if nobody looks its users up.
    fn lookup(
        &self,
        entry: Option<&'a Entry>,
        backends: &Backends<'_>,
        report: &mut Report,
    ) -> Option<Lookup<'a>> {
        let (user, mut keys) = (self.own_or_usual(entry, "auth_user")?, Table::new());
        put(&mut keys, "auth_user", Some(user), TEXT);
        // The built-in query does what PgBouncer's own does.
        if let Some(query) = self.own_or_usual(entry, "auth_query").filter(|it| it.place.is_some())
        {
            keys.put("auth_query", query.item(&query.text)).imply("auth_search_path", "off");
        }
        let mut place = None;
        if let Some(Given { text: name, place: Some(line) }) =
            self.own_or_usual(entry, "auth_dbname")
        {
            let find = |name: &str| self.entries.iter().find(|it| it.name == name);
            let Some(there) = find(name).or_else(|| find(OTHERS)).filter(|_| name != CONSOLE)
            else {
                report.error(line, Fault::new("`auth_dbname` must name a line of `[databases]`"));
                return None;
            };
            keys.set("auth_database", there.values.get("dbname").map_or(name, |it| &it.text), line);
            place = Some((there, backends.servers(there, report)?));
        }
        let there = place.as_ref().map(|&(there, _)| there).or(entry)?;
        if there.values.text("user") == user.text {
            put(&mut keys, "auth_password", there.values.get("password"), TEXT);
        }
        Some(Lookup { keys, place })
    }

    fn own_or_usual(&self, entry: Option<&'a Entry>, name: &str) -> Option<&'a Given> {
        entry.and_then(|entry| entry.values.get(name)).or_else(|| self.settings.get(name))
    }

    pub(super) fn note_lack_of_users(&self, users: &[Entry], report: &mut Report) {
        let has_users = self.settings.get("auth_file").is_some()
            || matches!(self.settings.text("auth_type"), "trust" | "cert") && !users.is_empty()
            || matches!(self.settings.text("auth_type"), "any" | "hba")
            || self.entries.iter().any(|it| self.own_or_usual(Some(it), "auth_user").is_some());
        let place = self.settings.place("auth_type").or(self.entries.first().map(|it| &it.place));
        if let Some(place) = place.filter(|_| !has_users) {
            report.notice(
                place,
                "without `auth_file` or `auth_user`, no user can log in to a database",
            );
        }
    }
}

pub(super) fn draft_users(settings: &Values, users: &[Entry], postgres: &mut Table) {
    let mut usual = Table::new();
    put(&mut usual, "max_connections", settings.get("max_user_connections"), LIMIT);
    put(&mut usual, "max_clients", settings.get("max_user_client_connections"), LIMIT);
    let has_several = postgres.table(&["backend"], None).entries.len() > 1;
    let mut add = |name: &str, mut table: Table, place| {
        if has_several && let Some(limit) = table.remove("max_connections") {
            table.put("max_total_connections", limit);
        }
        postgres.table(&["user"], None).add(name, table, place);
    };
    // To PgBouncer, `*` is a user's name like any other.
    for Entry { name, values, place, .. } in users.iter().filter(|it| it.name != OTHERS) {
        let mut table = usual.clone();
        values.fill(&mut table, &[Home::Entry]);
        backends::reserve(&mut table, values, settings);
        add(name, table, Some(place));
    }
    if !usual.entries.is_empty() {
        add(OTHERS, usual, None);
    }
}
