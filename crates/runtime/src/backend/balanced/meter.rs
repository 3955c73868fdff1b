//! The requests in flight, as each worker counts its own.
//!
//! A worker that is *metered* has its requests counted at the desk too. Only the worker itself starts
//! or stops that, taking along what it has in flight, so a limit that a reload introduces is exact
//! from its first moment, and a backend without limits pays no fence for it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock, mpsc};

use crossbeam_utils::CachePadded;

use super::Roster;
use super::slots::Slots;
use crate::runtime::lock;
use crate::worker::{self, Workers};

/// As many slots as fit beside the rest of a padded [`Tally`].
const NEAR: usize = 24;

pub(super) struct Meter(Box<[CachePadded<Tally>]>);

/// Only its worker writes it.
#[derive(Default)]
#[repr(C)]
struct Tally {
    is_metered: AtomicBool,
    near: [AtomicU32; NEAR],
    far: OnceLock<Box<Slots<AtomicU32>>>,
}

impl Tally {
    #[inline]
    fn of(&self, slot: usize) -> &AtomicU32 {
        self.near.get(slot).unwrap_or_else(|| self.of_far(slot))
    }

    #[inline(never)]
    fn of_far(&self, slot: usize) -> &AtomicU32 {
        self.far.get_or_init(|| Box::new(Slots::new(NEAR))).fill(slot - NEAR, AtomicU32::default)
    }

    #[inline]
    fn add(&self, slot: usize, change: i32) {
        let count = self.of(slot);
        count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }
}

impl Meter {
    pub(super) fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| CachePadded::default()).collect())
    }

    pub(super) fn workers(&self) -> usize {
        self.0.len()
    }

    pub(super) fn sum(&self, slot: usize) -> u32 {
        self.0.iter().map(|tally| tally.of(slot).load(Relaxed)).sum()
    }

    pub(super) fn total(&self) -> u32 {
        let of_worker = |tally: &CachePadded<Tally>| {
            let far = tally.far.get().into_iter().flat_map(|far| far.filled());
            tally.near.iter().chain(far).map(|count| count.load(Relaxed)).sum::<u32>()
        };
        self.0.iter().map(of_worker).sum()
    }

    /// Whether every request of the calling worker has to come to the desk.
    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.0[worker::current()].is_metered.load(Relaxed)
    }
}

/// A request's hold on its member, from the choice to the end of its lease.
pub(in crate::backend) struct Seat<'a> {
    roster: &'a Roster,
    slot: u32,
    worker: u32,
}

impl Seat<'_> {
    #[inline]
    pub(super) fn slot(&self) -> usize {
        self.slot as usize
    }
}

impl Drop for Seat<'_> {
    #[inline]
    fn drop(&mut self) {
        let tally = &self.roster.meter.0[self.worker as usize];
        tally.add(self.slot(), -1);
        if tally.is_metered.load(Relaxed) {
            self.roster.vacate(self.slot());
        }
    }
}

impl Roster {
    /// For a member that a worker which is not metered has chosen by itself.
    #[inline]
    pub(super) fn sit(&self, slot: usize) -> Seat<'_> {
        let worker = worker::current();
        self.meter.0[worker].add(slot, 1);
        Seat { roster: self, slot: slot as u32, worker: worker as u32 }
    }

    /// For a member that the desk has chosen, and so has counted.
    pub(super) fn sit_as_told(&self, slot: usize) -> Seat<'_> {
        if !self.meter.is_on() {
            self.vacate(slot);
        }
        self.sit(slot)
    }

    #[inline(never)]
    fn vacate(&self, slot: usize) {
        self.at_desk(|desk, visit| desk.vacate(visit, slot));
    }

    /// With those that have been given the member and wait for a connection, or have yet to wake.
    pub(super) fn in_flight(&self, slot: usize) -> u32 {
        self.meter.sum(slot).max(self.load(slot))
    }

    /// Returns once every worker has followed. The desk must have no limits meanwhile.
    pub(super) fn set_metered(self: &Arc<Self>, workers: &Workers, is_metered: bool) {
        let (busy, done) = mpsc::channel::<()>();
        for (worker, tally) in self.meter.0.iter().enumerate() {
            if tally.is_metered.load(Relaxed) != is_metered {
                let (roster, busy) = (Arc::clone(self), busy.clone());
                workers.run(worker, move || {
                    roster.switch(worker, is_metered);
                    drop(busy);
                });
            }
        }
        drop(busy);
        let _ = done.recv();
    }

    fn switch(&self, worker: usize, is_metered: bool) {
        let (tally, slots) = (&self.meter.0[worker], lock(&self.book).members.len());
        let sign = if is_metered { 1 } else { -1 };
        self.at_desk(|desk, _| {
            for slot in 0..slots {
                desk.adjust_load(slot, sign * tally.of(slot).load(Relaxed).cast_signed());
            }
        });
        tally.is_metered.store(is_metered, Relaxed);
    }
}
