//! A backend that spreads its work over *members*, which come and go.
//!
//! A member is one address of a configured server. The [`Roster`] knows the members and their
//! states, whatever the protocol. [`Balanced`] chooses one for a request, leases a connection to
//! it, and moves on if it can't be dialled.

mod book;
mod changes;
mod checkout;
mod crowding;
mod history;
mod keyring;
mod limits;
mod local;
mod member;
mod meter;
mod overseer;
mod pickers;
mod recourse;
mod retries;
mod roster;
mod seating;
mod slots;
#[cfg(test)]
mod tests;
mod upkeep;

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use checkout::{Journey, Unserved};
pub use history::{Checkup, Downtime};
pub use keyring::{Lane, Lanes, Refit};
pub(crate) use local::release_local;
pub use local::{LocalMember, LocalRoster};
pub(crate) use member::Judge;
pub use member::{Condition, Member, Outcome};
pub(super) use meter::Seat;
pub use retries::Retry;
pub use roster::Roster;
use stillwell_config::Pooling;
use stillwell_config::balance::{Balancing, Method};
use stillwell_config::health::Health;
pub use stillwell_pool::balance::{Home, stable_hash};
pub(crate) use upkeep::Chore;

use self::keyring::{Keyring, Keys};
use self::retries::Retries;
use self::slots::Slots;
use super::{Backend, Driver, Key, Overseer};
use crate::runtime::lock;
use crate::{Metric, Runtime};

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
    is_hashing: AtomicBool,
    /// Shared with the roster's keyring, and replaced only while its book is locked.
    lanes: Arc<Mutex<Lanes<D>>>,
    slow_start: Mutex<Option<Chore>>,
}

impl<D: Driver<Identity: Refit>> Balanced<D> {
    /// It has no servers until [`Self::reconfigure`].
    pub fn new(runtime: &Runtime, terms: Terms<'_>, driver: D) -> Self {
        let Terms { protocol, name, pooling, .. } = terms;
        let backend = Backend::without_servers(runtime, protocol, name, pooling, driver);
        let (keys, lanes): (_, Lanes<D>) =
            (Slots::new(pooling.servers.len()), Box::new(|_| Vec::new()));
        let lanes = Arc::new(Mutex::new(lanes));
        let keyring = Keyring {
            backend: Arc::clone(&backend),
            keys: keys.clone(),
            lanes: Arc::clone(&lanes),
        };
        let roster = Roster::new(runtime.workers(), terms, Box::new(keyring));
        lock(&roster.book).limits.is_shared = runtime.succession().is_sharing();
        backend.roster.get_or_init(|| Arc::downgrade(&roster));
        backend.set_overseer(Arc::downgrade(&(Arc::clone(&roster) as Arc<dyn Overseer>)));
        let retries =
            Arc::new(Retries::new(runtime.metrics(), terms, backend.stats.leases.clone()));
        upkeep::start(runtime, &roster, &retries);
        let (is_hashing, slow_start) = Default::default();
        Self { backend, keys, roster, retries, is_hashing, lanes, slow_start }
    }

    /// Makes the backend what `terms` say, and keeps all that they leave as it was. A server that has
    /// a host name has no member until [`Roster::set_addresses`].
    ///
    /// It may wait for each worker to turn once, so no worker may call it.
    pub(crate) fn reconfigure(&self, runtime: &Runtime, terms: Terms<'_>, lanes: Lanes<D>) {
        let (roster, is_metered) = (&self.roster, limits::needs_metering(terms));
        // The desk has limits only while it knows of every request.
        if is_metered {
            roster.set_metered(&runtime.shared.workers, true);
        }
        self.retries.reconfigure(terms.balancing);
        self.is_hashing.store(terms.balancing.method == Method::Hash, Ordering::Relaxed);
        {
            let book = &mut *lock(&roster.book);
            *lock(&self.lanes) = lanes;
            roster.rearrange(book, terms);
        }
        if !is_metered {
            roster.set_metered(&runtime.shared.workers, false);
        }
        *lock(&self.slow_start) =
            terms.balancing.slow_start.map(|span| upkeep::ramp_up(runtime, roster, span));
    }
}

impl<D: Driver> Balanced<D> {
    /// See [`Backend::withdraw`]. [`Self::reconfigure`] brings it back.
    pub(crate) fn withdraw(&self) {
        self.roster.withdraw();
        self.backend.withdraw();
    }

    #[inline]
    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    pub fn connect_timeout(&self) -> Duration {
        self.backend.config().connect_timeout
    }

    #[inline]
    pub fn is_hashing(&self) -> bool {
        self.is_hashing.load(Ordering::Relaxed)
    }

    /// `None` unless the backend hashes, and the client has an address.
    pub fn hash_of_source(&self, source: Option<SocketAddr>) -> Option<u64> {
        let source = source.filter(|_| self.is_hashing())?;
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

    #[inline]
    fn key(&self, slot: usize, lane: usize) -> &Key<D> {
        &self.keys.get(slot)[lane]
    }
}
