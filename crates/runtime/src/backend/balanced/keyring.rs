//! The members' keys in the pool, behind an interface that names no protocol.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use smallvec::SmallVec;
use stillwell_config::Pooling;
use stillwell_pool::{Budget, Census, KeyLimits, Reach};

use super::slots::Slots;
use crate::backend::{Backend, DialError, Driver, Key};
use crate::runtime::lock;

/// One kind of connection to a member.
pub struct Lane<D: Driver> {
    pub identity: D::Identity,
    /// Connections that are kept open without demand.
    pub warm: u32,
    /// How many leases a connection is expected to serve at once.
    pub capacity: u32,
}

/// Describes the keys of a member, given the index of its server in the configuration. A backend's
/// members all have the same number of them, for ever, and at least one.
pub type Lanes<D> = Box<dyn Fn(usize) -> Vec<Lane<D>> + Send>;

/// The identity of a lane, which outlasts the configuration that it was made from.
pub trait Refit {
    /// Takes over how `newer` dials. Tells whether that differs, so that connections must be replaced.
    fn refit(&self, newer: Self) -> bool;
}

/// One that is equal is kept, with whatever it has cached.
impl<T: PartialEq> Refit for ArcSwap<T> {
    fn refit(&self, newer: Self) -> bool {
        let newer = newer.into_inner();
        let is_news = **self.load() != *newer;
        if is_news {
            self.store(newer);
        }
        is_news
    }
}

pub(super) type Keys<D> = SmallVec<[Arc<Key<D>>; 2]>;

pub(super) trait Connections: Send + Sync {
    /// Makes a slot for members of the configured `server`. It begins out of service.
    fn add(&self, server: usize, max_connections: Option<u32>) -> usize;

    /// Has the slot dial as `server` is to be dialled now. If that is news, it retires its
    /// connections, and says so.
    fn refit(&self, slot: usize, server: usize) -> bool;

    fn set_budget(&self, slot: usize, max_connections: Option<u32>);

    /// Applies the limits and timeouts of the whole pool, and undoes a withdrawal.
    fn reconfigure(&self, pooling: &Pooling, slots: usize);

    /// The slot passes to another address.
    fn renew(&self, slot: usize);

    /// Out of service, a slot's connections are retired, and whoever waits for one moves on.
    fn set_in_service(&self, slot: usize, is_in_service: bool);

    fn retire(&self, slot: usize);

    fn reach(&self, slot: usize) -> Reach;

    /// Whether it has no connection, and nobody waits for one.
    fn is_quiet(&self, slot: usize) -> bool;

    /// The leases that there have ever been.
    fn uses(&self, slot: usize) -> u64;
}

pub(super) struct Keyring<D: Driver> {
    pub(super) backend: Arc<Backend<D>>,
    pub(super) keys: Slots<Keys<D>>,
    pub(super) lanes: Arc<Mutex<Lanes<D>>>,
}

impl<D: Driver<Identity: Refit>> Connections for Keyring<D> {
    fn add(&self, server: usize, max_connections: Option<u32>) -> usize {
        let pool = &self.backend.pool;
        let slot = pool.add_server(Budget { connections: max_connections });
        let lanes = lock(&self.lanes)(server);
        let keys = lanes.into_iter().map(|Lane { identity, warm, capacity }| {
            let limits = KeyLimits { warm, ..KeyLimits::default() };
            pool.add_suspended_key(
                slot,
                identity,
                limits,
                capacity,
                Arc::new(DialError::OutOfService),
            )
        });
        self.keys.fill(slot, || keys.collect());
        slot
    }

    fn refit(&self, slot: usize, server: usize) -> bool {
        let (lanes, mut is_news) = (lock(&self.lanes)(server), false);
        for (key, Lane { identity, warm, .. }) in self.keys.get(slot).iter().zip(lanes) {
            is_news |= key.identity().refit(identity);
            self.backend.set_key_limits(key, KeyLimits { warm, ..KeyLimits::default() });
        }
        if is_news {
            self.retire(slot);
            self.backend.forgive(slot);
        }
        is_news
    }

    fn set_budget(&self, slot: usize, connections: Option<u32>) {
        self.backend.set_server_budget(slot, Budget { connections });
    }

    fn reconfigure(&self, pooling: &Pooling, slots: usize) {
        self.backend.reconfigure(pooling);
        if self.backend.is_withdrawn.swap(false, Ordering::Relaxed) {
            self.backend.keep_warm_only(&Vec::from_iter(0..slots));
        }
    }

    fn renew(&self, slot: usize) {
        self.keys.get(slot).iter().for_each(|key| self.backend.driver.renew(key.identity()));
    }

    fn set_in_service(&self, slot: usize, is_in_service: bool) {
        for key in self.keys.get(slot) {
            self.backend.visit(|pool, call| match is_in_service {
                true => pool.resume(call, key),
                false => pool.suspend(call, key, Arc::new(DialError::OutOfService)),
            });
        }
    }

    fn retire(&self, slot: usize) {
        self.keys.get(slot).iter().for_each(|key| self.backend.retire(key, Duration::ZERO));
    }

    fn reach(&self, slot: usize) -> Reach {
        self.keys.get(slot)[0].reach()
    }

    fn is_quiet(&self, slot: usize) -> bool {
        self.keys.get(slot).iter().all(|key| self.backend.census_of(key) == Census::default())
    }

    fn uses(&self, slot: usize) -> u64 {
        self.keys.get(slot).iter().map(|key| key.uses()).sum()
    }
}
