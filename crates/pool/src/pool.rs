//! One backend's pool: the calls that workers make, and which of them need the ledger.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use crate::ledger::{Ledger, Signals};
use crate::lifetime::Lifetime;
use crate::multiplexed::Multiplexed;
use crate::sync::{Mutex, MutexGuard, Summons, lock};
use crate::{
    Budget, BudgetName, Call, Cargo, Census, CloseReason, Closed, Dial, Fault, Group, GroupKind,
    Key, KeyLimits, KeyReport, Lease, Miss, Settings, Source, Standing, Terms, Turn, Wait, Want,
};

pub struct Pool<T: Cargo> {
    signals: Arc<Signals>,
    ledger: CachePadded<Mutex<Ledger<T>>>,
}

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
    pub fn new(settings: Settings) -> Self {
        let lifetime = Lifetime::new(settings.terms.max_lifetime);
        let signals = Arc::new(Signals { starved: Summons::new(), lifetime });
        Self {
            ledger: CachePadded::new(Mutex::new(Ledger::new(settings, Arc::clone(&signals)))),
            signals,
        }
    }

    /// Makes a new key, whatever keys exist: the caller keeps one per identity.
    pub fn add_key(&self, server: usize, identity: T::Identity, limits: KeyLimits) -> Arc<Key<T>> {
        self.add_key_in(server, identity, limits, [])
    }

    /// Like [`Self::add_key`], for a key whose connections count in `groups` too, which are this pool's.
    pub fn add_key_in<'g>(
        &self,
        server: usize,
        identity: T::Identity,
        limits: KeyLimits,
        groups: impl IntoIterator<Item = &'g Group>,
    ) -> Arc<Key<T>> {
        self.ledger().add_key(server, identity, limits, groups)
    }

    /// The group of that kind and name, which is made with a limit of `connections` if there is none.
    pub fn group(&self, kind: GroupKind, name: &[u8], connections: u32) -> Group {
        self.ledger().group(kind, name, connections)
    }

    /// The connections that count against its limit, with those that are opening or closing.
    pub fn used_in(&self, group: &Group) -> u32 {
        self.ledger().used_in(group)
    }

    /// Under a limit that is raised, waiters are served at once. Over one that is lowered, idle
    /// connections are closed at once, and others as they come back.
    pub fn set_terms(&self, call: &mut Call<T>, terms: Terms) {
        self.ledger().set_terms(call, terms);
    }

    /// No dial begins while they are held. Hold them to change several limits, so that none passes
    /// between the lifting of one and the lowering of another.
    pub fn hold_dials(&self, call: &mut Call<T>, are_held: bool) {
        self.ledger().hold_dials(call, are_held);
    }

    /// See [`Self::set_terms`].
    pub fn set_server_budget(&self, call: &mut Call<T>, server: usize, budget: Budget) {
        self.ledger().set_server_budget(call, server, budget);
    }

    /// See [`Self::set_terms`].
    pub fn set_group_limit(&self, call: &mut Call<T>, group: &Group, connections: u32) {
        self.ledger().set_group_limit(call, group, connections);
    }

    /// See [`Self::set_terms`].
    pub fn set_key_limits(&self, call: &mut Call<T>, key: &Key<T>, limits: KeyLimits) {
        self.ledger().set_key_limits(call, key.id, limits);
    }

    /// Retires the connections of the keys that `paused` picks, now or when they are made, and has
    /// their waiters wait until a call that leaves them out. `paused` must not call the pool.
    pub fn set_paused(
        &self,
        call: &mut Call<T>,
        paused: impl Fn(&Key<T>) -> bool + Send + 'static,
    ) {
        self.ledger().set_paused(call, Box::new(paused));
    }

    /// Has `allot` say how much of each budget this process may use, which acts like a change of the
    /// limit. A budget that is made before the next call has no room until then. `allot` runs under
    /// the ledger's lock, so what it is told still holds when its answer takes effect.
    pub fn share(&self, call: &mut Call<T>, allot: impl FnMut(BudgetName<'_>, Standing) -> u32) {
        self.ledger().share(call, true, allot);
    }

    /// Every budget is this process's alone again.
    pub fn stop_sharing(&self, call: &mut Call<T>) {
        self.ledger().share(call, false, |_, _| u32::MAX);
    }

    /// Closes every idle connection, and keeps no warm minimum from now on.
    pub fn wind_down(&self, call: &mut Call<T>) {
        self.ledger().wind_down(call);
    }

    /// Returns its number, which follows those of [`Settings::servers`].
    pub fn add_server(&self, budget: Budget) -> usize {
        self.ledger().add_server(budget)
    }

    /// How many there are, lobbies included.
    pub fn servers(&self) -> usize {
        self.ledger().servers()
    }

    /// Adds a server that is never dialled, at whose keys waiters stand while no real one will do.
    pub fn add_lobby(&self) -> usize {
        self.ledger().add_lobby()
    }

    /// Like [`Self::add_key`] and [`Self::suspend`] in one step. Until a connection shows otherwise,
    /// one dial is taken to serve `capacity` waiters.
    pub fn add_suspended_key(
        &self,
        server: usize,
        identity: T::Identity,
        limits: KeyLimits,
        capacity: u32,
        error: T::Error,
    ) -> Arc<Key<T>> {
        let mut ledger = self.ledger();
        let key = ledger.add_key(server, identity, limits, []);
        ledger.begin_suspended(key.id, capacity, error);
        key
    }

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

    /// Closes what is too old or idle for too long, dials the warm minimum, and forgets unused keys.
    pub fn sweep(&self, call: &mut Call<T>) {
        self.ledger().sweep(call);
    }

    /// Closes every connection that `key` has now: the idle at once, and those that are lent or
    /// opening when they come back. Its warm minimum is not dialled again for `rest`.
    pub fn retire(&self, call: &mut Call<T>, key: &Key<T>, rest: Duration) {
        self.ledger().retire(call, key.id, rest);
    }

    /// Retires `key`'s connections and dials no more, until [`Self::resume`]. Its waiters fail with
    /// `error`, and so do all that come.
    pub fn suspend(&self, call: &mut Call<T>, key: &Key<T>, error: T::Error) {
        self.ledger().suspend(call, key.id, error);
    }

    /// Dials that failed before are forgotten.
    pub fn resume(&self, call: &mut Call<T>, key: &Key<T>) {
        self.ledger().resume(call, key.id);
    }

    /// From now on, the keys of all other servers have no warm minimum.
    pub fn keep_warm_only(&self, servers: &[usize]) {
        self.ledger().keep_warm_only(servers);
    }

    /// [`Self::retire`] for every key of `server`.
    pub fn retire_server(&self, call: &mut Call<T>, server: usize) {
        self.ledger().retire_server(call, server);
    }

    /// Forgets the dials to `server` that have failed, so that the next is made at once.
    pub fn forgive(&self, call: &mut Call<T>, server: usize) {
        self.ledger().forgive(call, server);
    }

    /// Closes up to `count` idle connections, and tells how many.
    pub fn shed(&self, call: &mut Call<T>, count: usize) -> usize {
        self.ledger().shed(call, count)
    }

    /// The sum over all keys.
    pub fn census(&self) -> Census {
        self.ledger().census()
    }

    pub fn reports(&self, now: Instant) -> Vec<KeyReport<T>> {
        self.ledger().reports(now)
    }

    /// Why `server` could not be reached, unless it has been since. It outlasts the server's keys.
    pub fn outage(&self, server: usize) -> Option<T::Error> {
        self.ledger().outage(server).cloned()
    }

    pub fn census_of(&self, key: &Key<T>) -> Census {
        self.ledger().census_of(key.id)
    }

    /// The leases of `key` that are out.
    pub fn lent(&self, key: &Key<T>) -> usize {
        self.ledger().lent(key.id)
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger<T>> {
        lock(&self.ledger)
    }
}
