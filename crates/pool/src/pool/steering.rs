//! The calls that change a pool in use, for reloads, operators, health and the passing of time.

use std::time::Duration;

use super::Pool;
use crate::{Budget, BudgetName, Call, Cargo, Group, Key, KeyLimits, Standing, Terms};

impl<T: Cargo> Pool<T> {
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
}
