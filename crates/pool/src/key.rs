//! A set of interchangeable connections, as the workers see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use crate::lease::Entry;
use crate::reach::SharedReach;
use crate::shard::{List, Shard};
use crate::sync::Summons;
use crate::{Accept, Cargo, Lease, Miss, Reach, Source, Want};

/// The connections to one server under one identity.
///
/// Once every handle to a key is dropped, the pool closes its connections and forgets it.
pub struct Key<T: Cargo> {
    pub(crate) id: usize,
    server: usize,
    reach: Arc<SharedReach>,
    identity: T::Identity,
    /// In milliseconds, and 0 for the pool's.
    queue_timeout: AtomicU64,
    /// Raised while checkouts and releases must go through the ledger. Padded away from the
    /// reference count, which every new client changes.
    pub(crate) summons: CachePadded<Summons>,
    pub(crate) shards: Box<[CachePadded<Shard<T::Connection>>]>,
}

impl<T: Cargo> Key<T> {
    pub(crate) fn new(
        id: usize,
        server: usize,
        reach: Arc<SharedReach>,
        identity: T::Identity,
        workers: usize,
    ) -> Self {
        let shards = (0..workers).map(|_| CachePadded::new(Shard::new())).collect();
        let (queue_timeout, summons) = (AtomicU64::new(0), CachePadded::new(Summons::new()));
        Self { id, server, reach, identity, queue_timeout, summons, shards }
    }

    /// For its waiters, in place of the pool's.
    pub fn queue_timeout(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.queue_timeout.load(Relaxed))).filter(|it| !it.is_zero())
    }

    pub fn set_queue_timeout(&self, timeout: Option<Duration>) {
        self.queue_timeout.store(timeout.map_or(0, |it| it.as_millis() as u64), Relaxed);
    }

    pub fn server(&self) -> usize {
        self.server
    }

    /// That of its server.
    #[inline]
    pub fn reach(&self) -> Reach {
        self.reach.get()
    }

    /// Counts a lease that the calling worker has put to use.
    #[inline]
    pub fn count_use(&self, worker: usize) {
        self.shards[worker].count_use();
    }

    pub fn uses(&self) -> u64 {
        self.shards.iter().map(|shard| shard.uses()).sum()
    }

    pub fn identity(&self) -> &T::Identity {
        &self.identity
    }

    pub(crate) fn take_private(&self, want: &Want, worker: usize) -> Option<Lease<T::Connection>> {
        let entry = self.shards[worker].take_private(want.owner?)?;
        Some(Lease::new(entry, Source::Private))
    }

    /// Searches `worker`'s shard, then each sibling's. Every worker starts at its own neighbour,
    /// which spreads the thieves out.
    #[inline]
    pub(crate) fn take(
        &self,
        want: &Want,
        worker: usize,
        now: Instant,
    ) -> Option<Lease<T::Connection>> {
        (worker..self.shards.len()).chain(0..worker).find_map(|holder| {
            let (entry, list) = self.shards[holder].take(want, now)?;
            let source = match list {
                List::Unused => Source::New,
                _ if holder != worker => Source::Sibling,
                List::Idle => Source::OwnIdle,
                List::Safe => Source::OwnSafe,
            };
            Some(Lease::new(entry, source))
        })
    }

    /// An idle connection to close: none that suits `wanted`, and private only if no other is idle.
    pub(crate) fn take_spare(
        &self,
        wanted: Option<&Want>,
        now: Instant,
    ) -> Option<Box<Entry<T::Connection>>> {
        let with_shared = self.shards.iter().filter(|shard| shard.shared_len() > 0);
        with_shared.chain(&self.shards).find_map(|shard| shard.take_spare(wanted, now))
    }

    pub(crate) fn idle(&self) -> usize {
        self.shards.iter().map(|shard| shard.len()).sum()
    }

    /// Its idle connections that are not private.
    pub fn shared_idle(&self) -> usize {
        self.shards.iter().map(|shard| shard.shared_len()).sum()
    }

    /// Why a search on behalf of `accept` has just found nothing.
    pub(crate) fn miss(&self, accept: Accept) -> Miss {
        match accept {
            Accept::Any => Miss::NoneIdle,
            _ if self.shared_idle() == 0 => Miss::NoneIdle,
            Accept::Fresh => Miss::NoneNew,
            Accept::Safe => Miss::NoneSafe,
            Accept::Recent(_) => Miss::NoneRecent,
        }
    }
}
