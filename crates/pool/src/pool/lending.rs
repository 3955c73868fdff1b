//! The calls that workers make for their clients, and which of them need the ledger.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::Pool;
use crate::multiplexed::Multiplexed;
use crate::sync::Summons;
use crate::{
    Call, Cargo, CloseReason, Closed, Dial, Fault, Key, Lease, Miss, Source, Turn, Wait, Want,
};

pub enum Checkout<T: Cargo> {
    Ready(Lease<T::Connection>),
    /// The waker is woken when [`Pool::poll`] has an answer. At the deadline, the caller polls anyway.
    Queued(Ticket, Miss, Wait),
}

pub enum Polled<T: Cargo> {
    Ready(Lease<T::Connection>),
    Waiting(Ticket),
    DialFailed(T::Error),
    /// With what stood in the way, and the error of the last dial if that failed.
    TimedOut(Wait, Option<T::Error>),
}

/// A place in the queue, to be given back to [`Pool::poll`] or [`Pool::leave`].
#[must_use]
#[derive(Debug)]
pub struct Ticket(pub(crate) usize);

impl<T: Cargo> Pool<T> {
    /// Takes an idle connection from any worker, or joins the queue, which dials if it may.
    #[inline]
    pub fn checkout(
        &self,
        call: &mut Call<T>,
        key: &Key<T>,
        want: Want,
        waker: &Waker,
    ) -> Checkout<T> {
        if let Some(lease) = key.take_private(&want, call.worker) {
            return Checkout::Ready(lease);
        }
        if !key.summons.is_raised()
            && let Some(lease) = key.take(&want, call.worker, call.now)
        {
            return Checkout::Ready(lease);
        }
        self.ledger().enqueue(call, key.id, want, waker)
    }

    pub fn poll(&self, call: &mut Call<T>, ticket: Ticket, waker: &Waker) -> Polled<T> {
        self.ledger().poll(call, ticket, waker)
    }

    /// Leaves the queue. A lease that was granted meanwhile is the caller's to put back.
    pub fn leave(&self, call: &mut Call<T>, ticket: Ticket) -> Option<Lease<T::Connection>> {
        self.ledger().leave(call, ticket)
    }

    /// The client of a lease's [`Lease::turn`] did not give up, or not because of its wait.
    pub fn note_unwasted(&self, key: &Key<T>, turn: Turn) {
        self.ledger().note_unwasted(key.id, turn);
    }

    /// It did, after being served for that long. See [`Turn::is_wasted_after`].
    pub fn note_wasted(&self, now: Instant, key: &Key<T>, turn: Turn, served_for: Duration) {
        self.ledger().note_wasted(now, key.id, turn, served_for);
    }

    /// Whether any key has left the order of arrival because its clients give up.
    pub fn is_overloaded(&self, now: Instant) -> bool {
        self.ledger().is_overloaded(now)
    }

    /// Ends a lease whose exchange is complete.
    #[inline]
    pub fn release(&self, call: &mut Call<T>, key: &Key<T>, mut lease: Lease<T::Connection>) {
        lease.entry.served += 1;
        lease.entry.idle_since = call.now;
        self.put_back(call, key, lease);
    }

    /// Whether the ledger wants to hear of the releases of `key`, as it does while somebody waits.
    #[inline]
    pub fn is_summoned(&self, key: &Key<T>) -> bool {
        key.summons.is_raised() || self.signals.starved.is_raised()
    }

    /// Ends a lease that sent nothing, so the connection is no safer and no less idle than it was.
    #[inline]
    pub fn put_back(&self, call: &mut Call<T>, key: &Key<T>, lease: Lease<T::Connection>) {
        if lease.entry.has_expired(call.now, &self.signals.lifetime) {
            return self.close(call, key, lease, CloseReason::MaxLifetime);
        }
        let is_summoned = || self.is_summoned(key);
        if is_summoned() || lease.source == Source::Multiplexed {
            return self.ledger().end_lease(call, key.id, lease, None);
        }
        let unwanted = key.shards[lease.entry.home].park(lease.entry);
        Summons::after_parking();
        if let Some((entry, reason)) = unwanted {
            self.ledger().close_idle(call, key.id, entry, reason);
        } else if is_summoned() {
            self.ledger().revisit(call, key);
        }
    }

    /// Ends a lease whose connection must not be used again.
    pub fn close(
        &self,
        call: &mut Call<T>,
        key: &Key<T>,
        lease: Lease<T::Connection>,
        reason: CloseReason,
    ) {
        self.ledger().end_lease(call, key.id, lease, Some(reason));
    }

    /// Shows the idle connection `id`, and how long it has been idle, to `verdict`, and closes it
    /// if that gives a reason. Does nothing if it is no longer idle on the calling worker.
    ///
    /// `verdict` runs under the shard's lock, and must not call the pool.
    pub fn inspect(
        &self,
        call: &mut Call<T>,
        key: &Key<T>,
        id: u64,
        verdict: impl FnOnce(&mut T::Connection, Duration) -> Option<CloseReason>,
    ) {
        let condemned = key.shards[call.worker].take_if(id, |entry| {
            let idle_for = entry.idle_for(call.now);
            verdict(&mut entry.connection, idle_for)
        });
        if let Some((entry, reason)) = condemned {
            self.ledger().close_idle(call, key.id, entry, reason);
        }
    }

    /// Closes the private connection that `owner`, a client of the calling worker, has left idle.
    pub fn forget_owner(&self, call: &mut Call<T>, key: &Key<T>, owner: u64) {
        if let Some(entry) = key.shards[call.worker].take_private(owner) {
            self.ledger().close_idle(call, key.id, entry, CloseReason::OwnerGone);
        }
    }

    /// Adds a connection of capacity one, opened on the calling worker. `connection` is given its id.
    pub fn opened(
        &self,
        call: &mut Call<T>,
        dial: Dial<T>,
        connection: impl FnOnce(u64) -> T::Connection,
    ) {
        let mut ledger = self.ledger();
        let entry = ledger.admit(call, &dial, connection);
        ledger.park(call, dial.key.id, entry);
        ledger.serve_first(call, dial.key.id);
    }

    /// Adds a connection that serves `capacity` leases at once, each through a copy of its handle.
    pub fn opened_multiplexed(
        &self,
        call: &mut Call<T>,
        dial: Dial<T>,
        capacity: u32,
        handle: impl FnOnce(u64) -> T::Connection,
        copy: impl Fn(&T::Connection) -> T::Connection + Send + 'static,
    ) {
        let mut ledger = self.ledger();
        let entry = ledger.admit(call, &dial, handle);
        ledger.add_multiplexed(
            call,
            dial.key.id,
            Multiplexed::new(entry, capacity, Box::new(copy)),
        );
        ledger.serve_first(call, dial.key.id);
    }

    /// Lends no more of the multiplexed connection `id`, and closes it once its leases have ended.
    pub fn condemn(&self, call: &mut Call<T>, key: &Key<T>, id: u64, reason: CloseReason) {
        self.ledger().condemn(call, key.id, id, reason);
    }

    /// Returns whether this is the first failure since its server or key last worked.
    pub fn dial_failed(
        &self,
        call: &mut Call<T>,
        dial: Dial<T>,
        fault: Fault,
        error: T::Error,
    ) -> bool {
        self.ledger().dial_failed(call, dial, fault, error)
    }

    pub fn closed(&self, call: &mut Call<T>, receipt: Closed) {
        self.ledger().closed(call, receipt);
    }

    /// See [`crate::Action::Remind`].
    pub fn remind(&self, call: &mut Call<T>, key: &Key<T>) {
        self.ledger().revisit(call, key);
    }
}
