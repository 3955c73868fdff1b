//! Rules that span several keys. They are checked on the model, so they know nothing of lines.

mod addresses;
mod violation;

use std::collections::{BTreeMap, HashMap, HashSet};

use self::addresses::{Berth, Claim, Paths, ip, overlap};
pub use self::violation::{KeyPath, Violation};
use crate::{
    Address, Config, Listening, Pooling, balance, cluster, failover, health, login_rules, policy,
    postgres, routing, suggest, transport,
};

impl Config {
    /// A configuration may be run only if this is empty. Loading one checks it.
    pub fn violations(&self) -> Vec<Violation> {
        let mut broken = self.violations_of_part();
        let listeners =
            self.postgres.listener.len() + self.http.listener.len() + self.tcp.listener.len();
        if listeners + self.stats.sockets.len() == 0 {
            broken.insert(0, Violation::new(KeyPath::default(), "there is no listener").help(
                "add a `[postgres.listener.NAME]`, `[http.listener.NAME]` or `[tcp.listener.NAME]` \
                 table with an `address` and a `backend`",
            ));
        }
        broken
    }

    /// Those that no further file could put right.
    pub(crate) fn violations_of_part(&self) -> Vec<Violation> {
        let mut rules = Rules { paths: Paths::of(self), ..Rules::default() };
        for (name, listener) in &self.postgres.listener {
            let backends = &self.postgres.backend;
            let table = rules.listener("postgres", name, &listener.listening, backends);
            rules.broken.extend(login_rules::of_listener(&table, listener, &self.postgres));
            rules
                .broken
                .extend(listener.tls.iter().flat_map(|tls| tls.violations(&table.join("tls"))));
        }
        for (name, listener) in &self.http.listener {
            rules.listener("http", name, &listener.listening, &self.http.backend);
        }
        for (name, listener) in &self.tcp.listener {
            rules.listener("tcp", name, &listener.listening, &self.tcp.backend);
        }
        if let Some(admin) = &self.admin {
            rules.admin(admin);
        }
        rules.stats_sockets(&self.stats.sockets);
        for (name, backend) in &self.postgres.backend {
            let table = KeyPath::of(&["postgres", "backend", name]);
            rules.broken.extend(login_rules::of_backend(&table, backend));
            rules.broken.extend(balance::of_postgres(&table, &backend.pooling));
            rules.broken.extend(backend.tls.violations(&table.join("tls")));
            rules.broken.extend(cluster::violations(&table, backend));
            rules.broken.extend(routing::violations(&table, backend));
            rules.broken.extend(failover::violations(&table, backend));
            rules.broken.extend(failover::shared_server(&self.postgres, name, backend));
            let minimum = ("min_pool_size", backend.min_pool_size);
            rules.backend(&table, &backend.pooling, minimum);
            rules.at_most(&table, minimum, ("pool_size", Some(backend.pool_size)));
        }
        rules.broken.extend(postgres::violations::of_pool_modes(&self.postgres));
        rules.broken.extend(postgres::violations::of_section(&self.postgres));
        for tables in self.postgres.all_tables() {
            let kind = postgres::violations::path(tables).join("database");
            tables.databases.iter().for_each(|(name, it)| rules.database(kind.join(name), it));
        }
        for (name, backend) in &self.http.backend {
            let minimum = ("min_connections_per_server", backend.min_connections_per_server);
            let table = KeyPath::of(&["http", "backend", name]);
            if !backend.pooling.servers.is_empty() || backend.policy.rules.is_empty() {
                rules.backend(&table, &backend.pooling, minimum);
            }
            rules.broken.extend(balance::of_http(&table, backend));
            rules.broken.extend(health::of_http(&table, backend));
        }
        for (name, backend) in &self.tcp.backend {
            let table = KeyPath::of(&["tcp", "backend", name]);
            rules.servers(&table, &backend.pooling);
            rules.broken.extend(balance::of_tcp(&table, backend));
            rules.broken.extend(health::of_tcp(&table, backend));
        }
        rules.broken.extend(self.process.violation());
        rules.broken.extend(self.dns.violations(&KeyPath::of(&["dns"])));
        rules.broken.extend(crate::log::violations(self));
        rules.broken.extend(policy::violations(self));
        rules.broken.extend(transport::violations(self));
        rules.broken
    }
}

#[derive(Default)]
struct Rules<'a> {
    /// Backends are checked after these are all known.
    claimed: HashMap<Berth, Vec<Claim<'a>>>,
    paths: Paths<'a>,
    broken: Vec<Violation>,
}

impl<'a> Rules<'a> {
    /// Returns the path of the listener's table.
    fn listener<B>(
        &mut self,
        protocol: &str,
        name: &str,
        listening: &'a Listening,
        backends: &BTreeMap<String, B>,
    ) -> KeyPath {
        let table = KeyPath::of(&[protocol, "listener", name]);
        if listening.addresses.is_empty() {
            self.broken.push(Violation::new(table.join("address"), "a listener needs an address"));
        }
        for address in &listening.addresses {
            self.claim(Claim::of_listener(address, listening, &table));
        }
        if let Some(backend) = &listening.backend {
            self.broken.extend(missing_backend(protocol, &table, backend, backends));
        }
        table
    }

    fn database(&mut self, table: KeyPath, database: &postgres::Database) {
        let minimum = ("min_pool_size", database.min_pool_size.unwrap_or(0));
        self.at_most(&table, minimum, ("pool_size", database.pool_size));
        self.at_most(&table, minimum, ("max_connections", database.max_connections));
    }

    fn admin(&mut self, admin: &'a crate::Admin) {
        let (table, addresses) = (KeyPath::of(&["admin"]), &admin.addresses);
        addresses.iter().for_each(|address| self.claim(Claim::new(address, addresses, &table)));
        self.broken.extend(admin.violations(&table));
    }

    fn stats_sockets(&mut self, sockets: &'a [crate::stats::Socket]) {
        for (index, socket) in sockets.iter().enumerate() {
            let table = KeyPath::of(&["stats", "socket"]).element(index);
            self.claim(Claim::new(&socket.address, &[], &table));
        }
    }

    fn claim(&mut self, claim: Claim<'a>) {
        let rivals = self.claimed.entry(Berth::of(claim.address)).or_default();
        if let Some(taken) = rivals.iter().find(|taken| taken.collides_with(&claim)) {
            let (address, owner) = (claim.address, &taken.table);
            let message =
                format!("cannot listen on {address}: `[{owner}]` listens on {}", taken.address);
            let mut violation = Violation::new(claim.table.join("address"), message);
            if !overlap(taken.address, address) {
                violation = violation.help("`[::]` takes its port on every IPv4 interface too");
            }
            self.broken.push(violation.related(owner.join("address")));
        }
        rivals.push(claim);
    }

    fn servers(&mut self, table: &KeyPath, pooling: &Pooling) {
        let key = table.join("servers");
        if pooling.servers.is_empty() {
            self.broken.push(Violation::new(key.clone(), "a backend needs at least one server"));
        }
        let (mut seen, mut nameless) = (HashSet::new(), HashSet::new());
        for server in &pooling.servers {
            let address = &server.address;
            // A PostgreSQL server is known by its address, and any other by its name if it has one.
            let is_named = server.name.is_some() && table.0[0] != "postgres";
            let is_repeated = !seen.insert(address) && (!is_named || nameless.contains(address));
            nameless.extend(server.name.is_none().then_some(address));
            if let Some(fault) = self.server_fault(table, address, is_repeated) {
                self.broken
                    .push(Violation::new(key.clone(), format!("the server {address} {fault}")));
            }
        }
    }

    fn backend(&mut self, table: &KeyPath, pooling: &Pooling, minimum: (&str, u32)) {
        self.servers(table, pooling);
        self.at_most(
            table,
            minimum,
            ("max_connections_per_server", pooling.max_connections_per_server),
        );
        let (name, each) = minimum;
        let total = u64::from(each) * pooling.servers.len() as u64;
        if let Some(limit) = pooling.max_connections.filter(|&limit| total > limit.into()) {
            let message = format!(
                "`{name}` keeps {total} connections open, but `max_connections` is {limit}"
            );
            let violation = Violation::new(table.join(name), message);
            self.broken.push(violation.related(table.join("max_connections")));
        }
    }

    fn server_fault(
        &self,
        table: &KeyPath,
        address: &Address,
        is_repeated: bool,
    ) -> Option<String> {
        if address.is_service() {
            (table.0[0] == "postgres").then(|| "needs a port".into())
        } else if address.port() == Some(0) {
            Some("has port 0, which only a listener may use".into())
        } else if ip(address).is_some_and(|ip| ip.is_unspecified()) {
            Some("names no host".into())
        } else if is_repeated {
            Some("is listed twice".into())
        } else {
            let owner = self.listener_at(address).filter(|it| self.is_barred(it, table))?;
            Some(format!("is this proxy itself: `[{owner}]` listens there"))
        }
    }

    fn listener_at(&self, address: &Address) -> Option<&KeyPath> {
        let claimed = self.claimed.get(&Berth::of(address))?;
        let exact = claimed.iter().find(|own| own.address == address);
        let wider = || claimed.iter().find(|own| address.is_local() && own.covers(address));
        exact.or_else(wider).map(|claim| &claim.table)
    }

    /// A backend may lead to a listener of our own, but not to the admin's, nor back to itself.
    fn is_barred(&self, listener: &KeyPath, backend: &KeyPath) -> bool {
        let (mut ahead, mut seen) = (vec![listener], HashSet::new());
        while let Some(listener) = ahead.pop() {
            let Some(backends) = self.paths.backends.get(listener) else { return true };
            for next in backends.iter().filter(|next| seen.insert(*next)) {
                let servers = self.paths.servers.get(next).into_iter().flat_map(|it| &it.servers);
                ahead.extend(servers.filter_map(|server| self.listener_at(&server.address)));
            }
        }
        seen.contains(backend)
    }

    fn at_most(&mut self, table: &KeyPath, minimum: (&str, u32), maximum: (&str, Option<u32>)) {
        if let ((low_key, low), (high_key, Some(high))) = (minimum, maximum)
            && low > high
        {
            let message = format!("`{low_key}` is {low}, which is above `{high_key}` ({high})");
            self.broken
                .push(Violation::new(table.join(low_key), message).related(table.join(high_key)));
        }
    }
}

/// The violation of a `table` whose `backend` key names none of `backends`.
pub(crate) fn missing_backend<B>(
    protocol: &str,
    table: &KeyPath,
    wanted: &str,
    backends: &BTreeMap<String, B>,
) -> Option<Violation> {
    if backends.contains_key(wanted) {
        return None;
    }
    let known: Vec<_> = backends.keys().map(String::as_str).collect();
    let backend = KeyPath::of(&[protocol, "backend", wanted]);
    let help = match known[..] {
        [] => format!("add a `[{backend}]` table with its `servers`"),
        _ => suggest::choose_from(wanted, &known),
    };
    let message = format!("there is no {protocol} backend named {wanted:?}");
    Some(Violation::new(table.join("backend"), message).related(backend).help(help))
}
