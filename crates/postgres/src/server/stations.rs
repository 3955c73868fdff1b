//! The addresses that a backend has had, and the keys of the connections to each.
//!
//! An address keeps its slot for good, so its budget is exact even if a reload removes it and the
//! next brings it back. The keys of a slot that is closed are suspended, which sends their waiters
//! to look again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use stillwell_config::{Address, Server};
use stillwell_runtime::names::Name;
use stillwell_runtime::net::Stream;
use stillwell_runtime::pool::{Budget, Group, GroupKind, KeyLimits};
use stillwell_runtime::{Backend, Key, Runtime};

use super::changes::Task;
use super::identity::Identity;
use super::{Driver, Edition, Servers};
use crate::lock;

/// Keys are made and changed only under its lock, so none misses a change.
#[derive(Default)]
pub(super) struct Stations {
    addresses: BTreeMap<usize, Address>,
    /// For the listed servers that need resolving, each with the task that follows it.
    names: BTreeMap<usize, (Name, Task)>,
    closed: BTreeSet<usize>,
    /// How much of its reserve each pool has been given, by [`Self::pool_name`].
    pub(super) reserves: BTreeMap<Vec<u8>, u32>,
    /// How much of each user's `max_total_connections` this backend has been given.
    pub(super) portions: BTreeMap<Vec<u8>, u32>,
}

impl Stations {
    /// For a backend that has just been started with these servers.
    pub(super) fn new(servers: &[Server]) -> Self {
        let addresses = servers.iter().map(|server| server.address.clone()).enumerate().collect();
        Self { addresses, ..Self::default() }
    }

    /// Gives the slot of each of `servers`.
    pub(super) fn place(&mut self, backend: &Backend<Driver>, servers: &[Server]) -> Vec<usize> {
        let mut slots = Vec::new();
        for server in servers {
            let mut known = self.addresses.iter();
            let known = known.find(|&(slot, it)| *it == server.address && !slots.contains(slot));
            let slot =
                known.map_or_else(|| backend.add_server(Some(server.clone())), |(&it, _)| it);
            backend.set_server(slot, server.clone());
            self.addresses.insert(slot, server.address.clone());
            slots.push(slot);
        }
        slots
    }

    /// The same for all keys that share one `pool_size`. `None` for the lobby.
    pub(super) fn pool_name(&self, server: usize, identity: &Identity) -> Option<Vec<u8>> {
        let (names, asked) = (&identity.account.names, &identity.terms.database);
        let address = self.addresses.get(&server)?.to_string();
        let address = if identity.terms.is_round_robin { "" } else { &address };
        Some([&names.database[..], &names.user, asked, address.as_bytes()].join(&0))
    }

    /// Its `pool_size`, and what it has been given of its reserve.
    fn size(&self, edition: &Edition, server: usize, identity: &Identity) -> u32 {
        let name = self.pool_name(server, identity);
        let given = name.and_then(|name| self.reserves.get(&name).copied()).unwrap_or(0);
        edition.size(identity) + given.min(edition.reserve(identity))
    }

    /// The least of its `max_connections` and its portion.
    pub(super) fn limit_of_user(&self, edition: &Edition, user: &[u8]) -> u32 {
        let portion = edition.has_total(user).then(|| self.portions.get(user).map_or(0, |it| *it));
        edition.limit_of_user(user).into_iter().chain(portion).min().unwrap_or(u32::MAX)
    }

    pub(super) fn addresses(&self) -> &BTreeMap<usize, Address> {
        &self.addresses
    }
}

impl Servers {
    #[cold]
    pub(super) fn make_key(&self, server: usize, identity: &Arc<Identity>) -> Arc<Key<Driver>> {
        let (stations, edition) = (lock(&self.stations), self.edition());
        let groups = self.groups(&stations, &edition, server, identity);
        let limits = self.limits(&stations, &edition, server, identity);
        let key = self.backend.key_in(server, Arc::clone(identity), limits, &groups);
        key.set_queue_timeout(edition.queue_timeout(identity));
        if stations.closed.contains(&server) {
            self.backend.suspend(&key);
        }
        key
    }

    /// Gives every key the limits of the latest edition.
    pub(super) fn apply_limits(&self) {
        let (stations, edition) = (lock(&self.stations), self.edition());
        self.backend.reports().iter().for_each(|it| self.limit(&stations, &edition, &it.key));
    }

    pub(super) fn limit(&self, stations: &Stations, edition: &Edition, key: &Key<Driver>) {
        let (server, identity) = (key.server(), key.identity());
        self.groups(stations, edition, server, identity);
        self.backend.set_key_limits(key, self.limits(stations, edition, server, identity));
        key.set_queue_timeout(edition.queue_timeout(identity));
    }

    fn limits(
        &self,
        stations: &Stations,
        edition: &Edition,
        server: usize,
        identity: &Identity,
    ) -> KeyLimits {
        let budget = Budget { connections: Some(stations.size(edition, server, identity)) };
        KeyLimits { budget, warm: edition.warm(&self.name, identity) }
    }

    /// Those of a key, with the limits of `edition`. It is in them even where there is no limit, since
    /// it could not join later. Pools that differ only in fixed settings share their `pool_size`, or
    /// clients could multiply their connections.
    fn groups(
        &self,
        stations: &Stations,
        edition: &Edition,
        server: usize,
        identity: &Identity,
    ) -> Vec<Group> {
        let Some(pool) = stations.pool_name(server, identity) else { return Vec::new() };
        let (names, asked) = (&identity.account.names, &identity.terms.database);
        let limits = [
            (GroupKind::Pool, &pool, stations.size(edition, server, identity)),
            (GroupKind::Database, asked, edition.limit_of_database(identity).unwrap_or(u32::MAX)),
            (GroupKind::User, &names.user, stations.limit_of_user(edition, &names.user)),
        ];
        let group = |(kind, name, limit): (_, &Vec<u8>, u32)| {
            let group = self.backend.group(kind, name, limit);
            self.backend.set_group_limit(&group, limit);
            group
        };
        limits.map(group).into()
    }

    pub(super) fn open_slots(&self, slots: &[usize]) {
        let mut stations = lock(&self.stations);
        let opened: Vec<_> = stations.closed.extract_if(.., |slot| slots.contains(slot)).collect();
        self.keys_at(&opened).iter().for_each(|key| self.backend.resume(key));
    }

    /// Closes all others than `open`, the lobby among them.
    pub(super) fn close_other_slots(&self, open: &[usize]) {
        let Stations { addresses, closed, .. } = &mut *lock(&self.stations);
        let all = addresses.keys().copied().chain([self.lobby]);
        let closing: Vec<_> =
            all.filter(|slot| !open.contains(slot) && closed.insert(*slot)).collect();
        self.keys_at(&closing).iter().for_each(|key| self.backend.suspend(key));
    }

    /// Closes the connections of the keys that `is_chosen` picks, given how many each has, and sends
    /// their waiters to look again.
    pub(super) fn turn_away(&self, is_chosen: impl Fn(usize) -> bool) {
        let stations = lock(&self.stations);
        for report in self.backend.reports() {
            let (key, census) = (report.key, report.census);
            if !stations.closed.contains(&key.server()) && is_chosen(census.idle + census.busy) {
                self.backend.suspend(&key);
                self.backend.resume(&key);
            }
        }
    }

    fn keys_at(&self, slots: &[usize]) -> Vec<Arc<Key<Driver>>> {
        let reports = if slots.is_empty() { Vec::new() } else { self.backend.reports() };
        reports.into_iter().map(|it| it.key).filter(|key| slots.contains(&key.server())).collect()
    }

    /// Keeps the names of the listed servers resolved, and no others.
    pub(super) fn follow_names(self: &Arc<Self>, runtime: &Runtime, listed: &[usize]) {
        let Stations { addresses, names, .. } = &mut *lock(&self.stations);
        names.retain(|slot, _| listed.contains(slot));
        for (&slot, address) in addresses.iter().filter(|(slot, _)| listed.contains(slot)) {
            let Some(name) = name_of(address) else { continue };
            names.entry(slot).or_insert_with(|| {
                let name = runtime.names().follow(name);
                let (this, followed) = (Arc::downgrade(self), name.clone());
                let task = move || retire_withdrawn(this.clone(), slot, followed.clone());
                (name, Task::spawn(runtime, task))
            });
        }
    }

    pub(super) fn has_name(&self, server: usize) -> bool {
        lock(&self.stations).addresses.get(&server).and_then(name_of).is_some()
    }

    /// Whether a connection outside the pools is at an address that its server's name has lost.
    pub(crate) fn is_withdrawn(&self, server: usize, stream: &Stream) -> bool {
        let has_withdrawn = |(name, _): &(Name, _)| {
            stream.peer_address().is_some_and(|peer| name.has_withdrawn(peer))
        };
        lock(&self.stations).names.get(&server).is_some_and(has_withdrawn)
    }
}

/// `None` unless it needs resolving.
fn name_of(address: &Address) -> Option<&str> {
    let Address::Host { name, .. } = address else { return None };
    (!address.is_local()).then_some(name)
}

async fn retire_withdrawn(servers: Weak<Servers>, server: usize, mut name: Name) {
    // Dials may be waiting for the first answer, which takes nothing from them.
    while name.next().await.is_empty() {}
    loop {
        name.next().await;
        let Some(servers) = servers.upgrade() else { return };
        for stock in servers.pools.stocks(None) {
            stock.retire_withdrawn(&servers.backend, server, |peer| name.has_withdrawn(peer));
        }
    }
}
