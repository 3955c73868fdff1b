//! A server connection in a client's hands.

use std::ops::{Deref, DerefMut};
use std::time::Instant;

use stillwell_pool::{self as pool, CloseReason, Source, Turn};

use super::balanced::Seat;
use super::{Backend, Connection, Driver, Key, Waited};

/// Dropping a lease closes its connection as [`CloseReason::Abandoned`]: only a protocol that has
/// seen an exchange end may let another client have it. A multiplexed connection stays open, since
/// its leases leave nothing behind for each other.
pub struct Lease<'a, D: Driver> {
    backend: &'a Backend<D>,
    key: &'a Key<D>,
    /// Empty only while the lease is ending.
    held: Option<pool::Lease<Connection<D>>>,
    since: Instant,
    /// Its client has waited at a limit, as the next probably does.
    pub(super) is_scarce: bool,
    /// Given up after the connection, so that its next holder finds that free.
    pub(super) seat: Option<Seat<'a>>,
}

impl<'a, D: Driver> Lease<'a, D> {
    pub(super) fn new(
        backend: &'a Backend<D>,
        key: &'a Key<D>,
        held: pool::Lease<Connection<D>>,
        since: Instant,
    ) -> Self {
        Self { backend, key, held: Some(held), since, is_scarce: false, seat: None }
    }

    pub fn key(&self) -> &'a Key<D> {
        self.key
    }

    /// Unique in this process.
    #[inline]
    pub fn connection_id(&self) -> u64 {
        self.id
    }

    /// When it was granted.
    #[inline]
    pub fn since(&self) -> Instant {
        self.since
    }

    /// Whether the connection has served an exchange before this one.
    pub fn is_reused(&self) -> bool {
        self.held().is_reused()
    }

    /// Whether somebody waits who may be served if it is released, or its pool is paused.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.backend.pool.is_summoned(self.key)
    }

    /// When its last exchange ended, or else when it was opened.
    pub fn idle_since(&self) -> Instant {
        self.held().idle_since()
    }

    /// Whether its client has waited so long that its queue wants to hear if it gives up, or is
    /// likely to wait at the server.
    #[inline]
    pub fn has_waited(&self) -> bool {
        self.held().turn.is_some()
    }

    /// Its client has given up without its answer.
    pub fn note_given_up(&mut self) {
        self.take_wait().into_iter().for_each(Waited::note_given_up);
    }

    /// For a protocol that learns only after the lease whether its client had given up.
    #[inline]
    pub fn take_wait(&mut self) -> Option<Waited<'a, D>> {
        let turn = Some(self.held.as_mut()?.turn.take()?);
        Some(Waited { backend: self.backend, key: self.key, turn, served_since: self.since })
    }

    /// The wait at the desk counts in place of any for the connection.
    #[cold]
    pub(super) fn set_turn(&mut self, turn: Turn) {
        drop(self.take_wait());
        self.held.iter_mut().for_each(|held| held.turn = Some(turn.marked()));
    }

    /// Has its protocol tell if the client gives up, even if that has not waited.
    #[cold]
    pub(super) fn watch_client(&mut self) {
        self.held.iter_mut().for_each(|held| _ = held.turn.get_or_insert(Turn::UNQUEUED));
    }

    /// From here on, its client's giving up counts only if that has waited in a queue.
    #[cold]
    pub fn unwatch_client(&mut self) {
        self.held.iter_mut().for_each(|held| _ = held.turn.take_if(|turn| turn.is_unqueued()));
    }

    /// The exchange is complete, and nothing more is owed in either direction. Gives the time, which
    /// it has had to read.
    #[inline]
    pub fn release(mut self) -> Instant {
        let now = self.note_end();
        if let Some(held) = self.watched() {
            self.backend.visit_at(now, |pool, call| pool.release(call, self.key, held));
        }
        now
    }

    /// Like [`Self::release`], but from now on only a checkout that names `owner` gets this
    /// connection. It is still closed when idle for too long, or when its room is needed.
    pub fn release_private(mut self, owner: u64) -> Instant {
        self.held.iter_mut().for_each(|held| held.make_private(owner));
        self.release()
    }

    /// Nothing was sent on the connection.
    pub fn put_back(mut self) {
        drop(self.take_wait());
        if let Some(held) = self.watched() {
            self.backend.visit(|pool, call| pool.put_back(call, self.key, held));
        }
    }

    pub fn close(mut self, reason: CloseReason) {
        self.note_end();
        self.end(reason);
    }

    #[inline]
    fn note_end(&mut self) -> Instant {
        drop(self.take_wait());
        let now = stillwell_net::now();
        let held_for = now.saturating_duration_since(self.since);
        self.backend.stats.service_time.record(held_for);
        stillwell_net::note_lease(held_for, self.is_scarce);
        now
    }

    /// The connection with its watch set, unless the server has ended it already.
    #[inline]
    fn watched(&mut self) -> Option<pool::Lease<Connection<D>>> {
        if let Some(reason) = self.backend.watch(self.held.as_mut()?) {
            self.end(reason);
        }
        self.held.take()
    }

    #[inline]
    pub(super) fn end(&mut self, reason: CloseReason) {
        if let Some(held) = self.held.take() {
            self.backend.visit(|pool, call| pool.close(call, self.key, held, reason));
        }
    }

    #[inline]
    fn held(&self) -> &pool::Lease<Connection<D>> {
        self.held.as_ref().expect("a lease holds its connection until it ends")
    }
}

impl<D: Driver> Deref for Lease<'_, D> {
    type Target = Connection<D>;

    #[inline]
    fn deref(&self) -> &Connection<D> {
        self.held()
    }
}

impl<D: Driver> DerefMut for Lease<'_, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Connection<D> {
        self.held.as_mut().expect("a lease holds its connection until it ends")
    }
}

impl<D: Driver> Drop for Lease<'_, D> {
    #[inline]
    fn drop(&mut self) {
        if self.held.is_none() {
            return;
        }
        self.note_end();
        match self.held.take_if(|held| held.source() == Source::Multiplexed) {
            Some(held) => self.backend.visit(|pool, call| pool.release(call, self.key, held)),
            None => self.end(CloseReason::Abandoned),
        }
    }
}
