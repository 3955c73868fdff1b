//! What a protocol that chooses among its own servers does to a backend's slots and keys.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use stillwell_config::Server;
use stillwell_pool::KeyReport;

use super::driver::Carried;
use super::{Backend, DialError, Driver, Key, PoolName};
use crate::runtime::lock;

impl<D: Driver> Backend<D> {
    /// `server` has the address of the one that is in `slot`, and may have another name.
    pub fn set_server(&self, slot: usize, server: Server) {
        lock(&self.servers)[slot] = Some(server);
    }

    /// Undoes [`Self::withdraw`], but for the warm minimum. Tells whether there was anything to undo.
    pub fn reinstate(&self) -> bool {
        self.is_withdrawn.swap(false, Ordering::Relaxed)
    }

    /// One for each key.
    pub fn reports(&self) -> Vec<KeyReport<Carried<D>>> {
        self.pool.reports(Instant::now())
    }

    /// Why `server` could not be reached, unless it has been since.
    pub fn outage(&self, server: usize) -> Option<String> {
        self.pool.outage(server).map(|error| error.to_string())
    }

    /// Retires `key`'s connections and dials no more, until [`Self::resume`]. Its waiters fail with
    /// [`DialError::OutOfService`], and so do all that come.
    pub fn suspend(&self, key: &Key<D>) {
        self.visit(|pool, call| pool.suspend(call, key, Arc::new(DialError::OutOfService)));
    }

    pub fn resume(&self, key: &Key<D>) {
        self.visit(|pool, call| pool.resume(call, key));
    }

    /// If not, no pool [is paused](Self::is_paused).
    pub fn has_pauses(&self) -> bool {
        self.pauses.borrow().is_some()
    }

    /// Whether an operator has paused the pools of that name. The default name is paused only if
    /// the whole backend is.
    pub fn is_paused(&self, name: &PoolName) -> bool {
        self.pauses.borrow().as_ref().is_some_and(|is_paused| is_paused(name))
    }

    pub async fn until_resumed(&self, name: &PoolName) {
        let mut pauses = self.pauses.subscribe();
        let _ = pauses.wait_for(|it| !it.as_ref().is_some_and(|is_paused| is_paused(name))).await;
    }
}
