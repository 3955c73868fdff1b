//! A backend that spreads its work over *members*, which come and go.
//!
//! A member is one address of a configured server. The [`Roster`] knows the members and their
//! states, whatever the protocol. [`Balanced`] chooses one for a request, leases a connection to
//! it, and moves on if it can't be dialled.

mod book;
mod checkout;
mod keyring;
mod member;
mod pickers;
mod retries;
mod roster;
mod seating;
mod slots;
#[cfg(test)]
mod tests;
mod upkeep;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

pub use checkout::{Journey, Unserved};
pub use keyring::Lane;
pub use member::{Condition, Member, Observer, Outcome};
pub use retries::Retry;
pub use roster::Roster;
pub(super) use seating::Seat;
use stillwell_config::Pooling;
use stillwell_config::balance::{Balancing, Method};
use stillwell_config::health::Health;
pub use stillwell_pool::balance::{Home, stable_hash};

use self::keyring::{Keyring, Keys};
use self::retries::Retries;
use self::slots::Slots;
use super::{Backend, Driver, Key};
use crate::{Metric, Runtime, StartError};

/// What a balanced backend is made from.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub protocol: &'static str,
    pub name: &'a str,
    pub pooling: &'a Pooling,
    pub balancing: &'a Balancing,
    pub health: &'a Health,
    pub usage: Usage,
    /// Counts each [`Retry`].
    pub retries: Metric,
}

/// What a lease is to the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// One request, under these limits on requests in flight.
    Request { limit: Option<u32>, limit_per_server: Option<u32> },
    /// The whole life of a connection.
    Connection,
}

pub struct Balanced<D: Driver> {
    backend: Arc<Backend<D>>,
    keys: Slots<Keys<D>>,
    roster: Arc<Roster>,
    retries: Arc<Retries>,
}

impl<D: Driver> Balanced<D> {
    /// `lanes` describes the keys of a new member, given the index of its configured server. There
    /// must be at least one.
    ///
    /// A server that has a host name has no member until [`Roster::set_addresses`].
    pub fn start(
        runtime: &Runtime,
        terms: Terms<'_>,
        driver: D,
        lanes: impl Fn(usize) -> Vec<Lane<D>> + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let Terms { protocol, name, pooling, .. } = terms;
        if pooling.servers.is_empty() {
            return Err(StartError::NoServers { protocol, backend: name.to_owned() });
        }
        let backend = Backend::without_servers(runtime, protocol, name, pooling, driver);
        let keys = Slots::new(pooling.servers.len());
        let keyring =
            Keyring { backend: Arc::clone(&backend), keys: keys.clone(), lanes: Box::new(lanes) };
        let roster = Roster::new(runtime.workers(), terms, Box::new(keyring));
        backend.roster.get_or_init(|| Arc::downgrade(&roster));
        roster.enrol_fixed_addresses();
        let retries =
            Arc::new(Retries::new(runtime.metrics(), terms, backend.stats.leases.clone()));
        upkeep::start(runtime, &roster, &retries);
        Ok(Self { backend, keys, roster, retries })
    }

    #[inline]
    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    pub fn driver(&self) -> &D {
        self.backend.driver()
    }

    /// `None` unless the backend hashes, and the client has an address.
    pub fn hash_of_source(&self, source: Option<SocketAddr>) -> Option<u64> {
        let source = source.filter(|_| self.roster.balancing.method == Method::Hash)?;
        let address = match source.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        Some(stable_hash([&address.octets()[..]]))
    }

    /// Closes the private connections to the member in `slot` that `owner`, a client of this
    /// worker, has left idle.
    pub fn forget_owner(&self, slot: usize, owner: u64) {
        self.keys.get(slot).iter().for_each(|key| self.backend.forget_owner(key, owner));
    }

    /// A member that has fewer lanes has only its first.
    #[inline]
    fn key(&self, slot: usize, lane: usize) -> &Key<D> {
        let keys = self.keys.get(slot);
        keys.get(lane).unwrap_or(&keys[0])
    }
}
