//! A table that grows while others hold references into it.

use std::sync::{Arc, OnceLock};

/// Copies share their contents. Reading takes no lock and writes nothing.
pub(super) struct Slots<T> {
    here: Arc<[OnceLock<T>]>,
    /// Twice as many, for the slots beyond.
    further: Arc<OnceLock<Self>>,
}

impl<T> Slots<T> {
    pub(super) fn new(room: usize) -> Self {
        Self { here: (0..room.max(1)).map(|_| OnceLock::new()).collect(), further: Arc::default() }
    }

    /// Does nothing to a slot that is filled.
    pub(super) fn fill(&self, slot: usize, value: impl FnOnce() -> T) -> &T {
        self.cell(slot).get_or_init(value)
    }

    #[inline]
    pub(super) fn get(&self, slot: usize) -> &T {
        let cell = self.here.get(slot).unwrap_or_else(|| self.cell(slot));
        cell.get().expect("a slot is filled before anyone learns its number")
    }

    pub(super) fn find(&self, slot: usize) -> Option<&T> {
        self.cell(slot).get()
    }

    pub(super) fn filled(&self) -> impl Iterator<Item = &T> {
        let parts = std::iter::successors(Some(self), |part| part.further.get());
        parts.flat_map(|part| part.here.iter().filter_map(OnceLock::get))
    }

    #[inline(never)]
    fn cell(&self, slot: usize) -> &OnceLock<T> {
        let room = self.here.len();
        let further = || self.further.get_or_init(|| Self::new(2 * room)).cell(slot - room);
        self.here.get(slot).unwrap_or_else(further)
    }
}

impl<T> Clone for Slots<T> {
    fn clone(&self) -> Self {
        Self { here: Arc::clone(&self.here), further: Arc::clone(&self.further) }
    }
}
