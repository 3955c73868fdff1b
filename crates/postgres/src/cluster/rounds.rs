//! The counters through which workers ask the monitor for readings, without a lock.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::Context;

use atomic_waker::AtomicWaker;

use super::Round;
use super::machine::Demand;
use crate::server::BySlot;

/// Aligned, so that these lines change only about once a round.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Rounds {
    begun: AtomicU64,
    marked: AtomicU64,
    hasteners: AtomicUsize,
    /// For each server's watch.
    watches: BySlot<AtomicWaker>,
}

/// Rounds are hastened while there is one.
pub(super) struct Haste<'a>(&'a Rounds);

impl Rounds {
    /// Must come before the round's query is sent.
    pub(super) fn begin(&self) -> Round {
        self.begun.fetch_add(1, SeqCst) + 1
    }

    pub(super) fn begun(&self) -> Round {
        self.begun.load(SeqCst)
    }

    #[inline]
    pub(super) fn mark(&self) -> Round {
        let next = self.begun() + 1;
        if self.marked.load(SeqCst) < next && self.marked.fetch_max(next, SeqCst) < next {
            self.wake_watches();
        }
        next
    }

    pub(super) fn hasten(&self) -> Haste<'_> {
        if self.hasteners.fetch_add(1, SeqCst) == 0 {
            self.wake_watches();
        }
        Haste(self)
    }

    /// The watch of `server` is woken when this may have grown.
    pub(super) fn demand(&self, server: usize, context: &mut Context<'_>) -> Demand {
        self.watches.get(server).register(context.waker());
        Demand { round: self.marked.load(SeqCst), is_hastened: self.hasteners.load(SeqCst) > 0 }
    }

    #[cold]
    pub(super) fn wake_watches(&self) {
        self.watches.iter().for_each(AtomicWaker::wake);
    }
}

impl Drop for Haste<'_> {
    fn drop(&mut self) {
        self.0.hasteners.fetch_sub(1, SeqCst);
    }
}
