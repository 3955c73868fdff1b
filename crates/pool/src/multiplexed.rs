//! Connections that serve several leases at once.

use crate::lease::Entry;
use crate::{CloseReason, Lease, Source};

/// Such a connection never leaves the ledger or its worker: a lease holds a copy of its handle.
pub(crate) struct Multiplexed<C> {
    pub(crate) entry: Box<Entry<C>>,
    copy_handle: Box<dyn Fn(&C) -> C + Send>,
    capacity: u32,
    lent: u32,
    /// Once set, nothing more is lent, and the connection closes when the last lease ends.
    pub(crate) condemned: Option<CloseReason>,
}

impl<C> Multiplexed<C> {
    pub(crate) fn new(
        entry: Box<Entry<C>>,
        capacity: u32,
        copy_handle: Box<dyn Fn(&C) -> C + Send>,
    ) -> Self {
        Self { entry, copy_handle, capacity, lent: 0, condemned: None }
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.capacity
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.lent == 0
    }

    pub(crate) fn lent(&self) -> u32 {
        self.lent
    }

    /// It suits every request: a protocol that multiplexes is made for reuse, and says which
    /// requests a close has kept from running.
    pub(crate) fn lend(&mut self) -> Option<Lease<C>> {
        if self.lent == self.capacity || self.condemned.is_some() {
            return None;
        }
        self.lent += 1;
        let entry = Entry { connection: (self.copy_handle)(&self.entry.connection), ..*self.entry };
        Some(Lease::new(Box::new(entry), Source::Multiplexed))
    }

    /// Ends the lease that held `copy`.
    pub(crate) fn take_back(&mut self, copy: &Entry<C>) {
        self.lent -= 1;
        self.entry.served = self.entry.served.max(copy.served);
        self.entry.idle_since = self.entry.idle_since.max(copy.idle_since);
    }
}
