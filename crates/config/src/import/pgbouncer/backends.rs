//! The backends that databases lead to. Those with the same servers and settings share one.
//!
//! A backend is named after its servers. So no reload gives a name other servers, to which the
//! clients of a database that has stayed where it was might be sent.

use std::collections::{HashMap, HashSet};

use super::definition::{Home, Values, put, refuse};
use super::entries::Entry;
use super::values::{COUNT, FLAG, Given, TEXT, TIME_IF_ANY};
use super::{addresses, listener, tls};
use crate::import::draft::Table;
use crate::import::report::Report;
use crate::{Address, Dialect};

/// What begins the statements that do no more than `DISCARD ALL`.
const RESETS: [&str; 9] = [
    "discard ",
    "reset ",
    "deallocate ",
    "unlisten ",
    "close ",
    "set session authorization default",
    "select pg_advisory_unlock_all()",
    "rollback",
    "abort",
];

pub(super) struct Backends<'a> {
    settings: &'a Values,
    /// What all have.
    common: Table,
    /// Sets their names apart from those of the process's other files.
    prefix: String,
    pub(super) named: Vec<(String, Table)>,
    /// Their places there, by the stem of their names, which tells of their servers.
    by_stem: HashMap<String, Vec<usize>>,
    taken: HashSet<String>,
    /// Some server is known by a name that has to be resolved.
    pub(super) has_names: bool,
}

impl<'a> Backends<'a> {
    pub(super) fn new(settings: &'a Values, job: &str, report: &mut Report) -> Self {
        let mut common = Table::new().with("tls", tls::of_backend(settings, report));
        settings.fill(&mut common, &[Home::Backend, Home::Sockets]);
        listener::keepalive(settings, &mut common);
        let size = settings.get("default_pool_size");
        minimum(&mut common, settings.get("min_pool_size"), &[size]);
        reserve(&mut common, settings, settings);
        put(&mut common, "reserve_pool_timeout", settings.get("reserve_pool_timeout"), TIME_IF_ANY);
        reset(settings, &mut common, report);
        let prefix =
            if job == Dialect::PgBouncer.program() { String::new() } else { format!("{job}.") };
        let (named, by_stem, taken) = Default::default();
        Self { settings, common, prefix, named, by_stem, taken, has_names: false }
    }

    /// `None` if a problem has been reported.
    pub(super) fn servers(&self, entry: &Entry, report: &mut Report) -> Option<Vec<Address>> {
        addresses::of_entry(entry, 5432, self.settings.get("unix_socket_dir"), report)
    }

    /// Gives the name of the one that has the `servers` of `entry`, and the keys of `lookup`.
    pub(super) fn find(&mut self, entry: &Entry, servers: &[Address], lookup: &Table) -> String {
        let mut table = self.common.clone();
        table.set(
            "servers",
            servers.iter().map(Address::to_string).collect::<Vec<_>>(),
            &entry.place,
        );
        if servers.len() > 1 {
            table.imply("target", "any");
            if entry.values.text("load_balance_hosts") != "disable" {
                table.imply("round_robin", true);
                put(&mut table, "rotate_idle", self.settings.on("server_round_robin"), FLAG);
            }
        }
        entry.values.fill(&mut table, &[Home::Backend]);
        table.entries.extend(lookup.entries.iter().cloned());
        let stem = self.prefix.clone() + &servers.iter().map(label).collect::<Vec<_>>().join("_");
        let alike = self.by_stem.entry(stem.clone()).or_default();
        if let Some(&place) = alike.iter().find(|&&place| self.named[place].1 == table) {
            return self.named[place].0.clone();
        }
        self.has_names |=
            servers.iter().any(|it| matches!(it, Address::Host { .. }) && !it.is_local());
        let names =
            (1..).map(|count| if count == 1 { stem.clone() } else { format!("{stem}-{count}") });
        let mut free = names.filter(|name| !self.taken.contains(name));
        let name = free.next().unwrap_or_default();
        alike.push(self.named.len());
        self.taken.insert(name.clone());
        self.named.push((name.clone(), table));
        name
    }
}

fn label(address: &Address) -> String {
    let text = address.to_string().replace("/.s.PGSQL.", ":");
    let words = text.split(|it: char| !(it.is_ascii_alphanumeric() || "-_.:".contains(it)));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").replace("-:", ":")
}

/// PgBouncer takes a minimum that is above one of its `bounds`, and keeps no more than they allow.
pub(super) fn minimum(table: &mut Table, given: Option<&Given>, bounds: &[Option<&Given>]) {
    if let Some(given) = given.filter(|it| it.number() >= 0) {
        let bounds = bounds.iter().flatten().filter(|it| it.number() > 0).map(|it| it.count());
        table.put("min_pool_size", given.item(bounds.fold(given.count(), u32::min)));
    }
}

/// A `reserve_pool_timeout` of 0 turns every reserve off.
pub(super) fn reserve(table: &mut Table, own: &Values, settings: &Values) {
    if settings.get("reserve_pool_timeout").and_then(Given::duration).is_some() {
        put(table, "reserve_pool_size", own.get("reserve_pool_size"), COUNT);
    }
}

fn reset(settings: &Values, table: &mut Table, report: &mut Report) {
    let query = settings.text("server_reset_query").to_ascii_lowercase();
    let is_covered = |statement: &str| {
        let statement = statement.split_whitespace().collect::<Vec<_>>().join(" ");
        matches!(&*statement, "" | "select 1") || RESETS.iter().any(|it| statement.starts_with(it))
    };
    let always = settings.on("server_reset_query_always");
    if !query.split(';').all(is_covered) {
        put(table, "reset_query", settings.get("server_reset_query"), TEXT);
        always.inspect(|it| refuse("server_reset_query_always = 1", it, report));
    } else if let Some(place) = always.and_then(|it| it.place.as_ref()) {
        let why = "a client keeps its state, and no other sees it";
        report.notice(place, format!("`server_reset_query_always` is not needed: {why}"));
    }
}
