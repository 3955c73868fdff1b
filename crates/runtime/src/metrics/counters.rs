//! Counters that no two workers write to the same cache line of.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use strum::VariantArray;

use crate::worker;

/// An enum of reasons. Derive `Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantArray`.
pub trait Label: Copy + PartialEq + Into<&'static str> + VariantArray + 'static {}

impl<L: Copy + PartialEq + Into<&'static str> + VariantArray + 'static> Label for L {}

#[derive(Clone)]
pub struct Counter(pub(super) Cells);

impl Counter {
    #[inline]
    pub fn count(&self) {
        self.0.add(0, 1);
    }

    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.add(0, amount);
    }

    pub fn get(&self) -> u64 {
        self.0.sum(0)
    }
}

/// A counter for each variant of `L`.
#[derive(Clone)]
pub struct Counters<L>(Cells, PhantomData<fn(L)>);

impl<L: Label> Counters<L> {
    pub(super) fn new(cells: Cells) -> Self {
        Self(cells, PhantomData)
    }

    #[inline]
    pub fn count(&self, label: L) {
        self.add(label, 1);
    }

    #[inline]
    pub fn add(&self, label: L, amount: u64) {
        self.0.add(Self::index(label), amount);
    }

    /// The sum over all variants.
    pub fn total(&self) -> u64 {
        (0..L::VARIANTS.len()).map(|index| self.0.sum(index)).sum()
    }

    pub fn get(&self, label: L) -> u64 {
        self.0.sum(Self::index(label))
    }

    #[inline]
    fn index(label: L) -> usize {
        L::VARIANTS.iter().take_while(|&&variant| variant != label).count()
    }
}

/// The upper bounds of a histogram's buckets, in microseconds.
pub const BOUNDS: [u64; 16] = [
    500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 30_000_000, 60_000_000,
];

/// Counts durations by their length.
#[derive(Clone)]
pub struct Histogram(pub(super) Cells);

/// A [`Histogram`] at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution {
    pub sum: Duration,
    /// For each of [`BOUNDS`] the durations between the one before and it, and then those beyond.
    pub counts: [u64; BOUNDS.len() + 1],
}

impl Histogram {
    /// The sum comes first, in one cache line with the buckets that a busy proxy uses.
    pub(super) const CELLS: usize = BOUNDS.len() + 2;

    #[inline]
    pub fn record(&self, duration: Duration) {
        let micros = duration.as_micros() as u64;
        self.0.add(0, micros);
        self.0.add(1 + BOUNDS.iter().take_while(|&&bound| bound < micros).count(), 1);
    }

    pub fn get(&self) -> Distribution {
        let counts = std::array::from_fn(|bucket| self.0.sum(1 + bucket));
        Distribution { sum: Duration::from_micros(self.0.sum(0)), counts }
    }
}

const PER_LINE: usize = 16;

type Lines = [CachePadded<[AtomicU64; PER_LINE]>];

/// A row for each worker, and before them one that all other threads share.
#[derive(Clone)]
pub(super) struct Cells {
    lines: Arc<Lines>,
    lines_per_row: usize,
}

/// Doesn't keep [`Cells`] alive.
pub(super) struct WeakCells(Weak<Lines>, usize);

impl Cells {
    pub(super) fn new(workers: usize, counters: usize) -> Self {
        let lines_per_row = counters.div_ceil(PER_LINE);
        let lines = (0..(1 + workers) * lines_per_row).map(|_| CachePadded::default());
        Self { lines: lines.collect(), lines_per_row }
    }

    pub(super) fn downgrade(&self) -> WeakCells {
        WeakCells(Arc::downgrade(&self.lines), self.lines_per_row)
    }

    /// A worker alone writes its row, so it needs no locked instruction, which would wait for the line.
    #[inline]
    pub(super) fn add(&self, index: usize, amount: u64) {
        let row = worker::row();
        let cell = &self.lines[row * self.lines_per_row + index / PER_LINE][index % PER_LINE];
        if row == 0 {
            cell.fetch_add(amount, Ordering::Relaxed);
        } else {
            cell.store(cell.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Relaxed);
        }
    }

    /// Only for a worker.
    pub(super) fn raise(&self, index: usize, value: u64) {
        let line = &self.lines[worker::row() * self.lines_per_row + index / PER_LINE];
        if line[index % PER_LINE].load(Ordering::Relaxed) < value {
            line[index % PER_LINE].store(value, Ordering::Relaxed);
        }
    }

    fn sum(&self, index: usize) -> u64 {
        self.each(index).sum()
    }

    pub(super) fn each(&self, index: usize) -> impl Iterator<Item = u64> {
        let lines = self.lines.iter().skip(index / PER_LINE).step_by(self.lines_per_row);
        lines.map(move |line| line[index % PER_LINE].load(Ordering::Relaxed))
    }
}

impl WeakCells {
    pub(super) fn upgrade(&self) -> Option<Cells> {
        Some(Cells { lines: self.0.upgrade()?, lines_per_row: self.1 })
    }
}
