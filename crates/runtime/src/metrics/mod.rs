//! Counters that are written per worker and summed when read.

mod counters;
mod figures;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub use counters::{BOUNDS, Counter, Counters, Distribution, Histogram, Label};
pub use figures::{Figure, Figures, Totals};
pub use snapshot::{Family, Histograms, Kind, Snapshot};

use self::counters::{Cells, WeakCells};
use crate::runtime::lock;

/// Label names with their values. Values come from the configuration, never from a client.
pub type Labels = Vec<(&'static str, String)>;

/// A metric's full name, which for a counter ends in `_total`, and what it measures.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
}

impl Metric {
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help }
    }
}

/// Tells whether there is still anything to observe.
type Observer = Box<dyn Fn(&mut Snapshot) -> bool + Send>;
type Report = Box<dyn Fn(Cells, &mut Snapshot) + Send>;

/// Everything that is measured in one process.
///
/// What is counted under one name and set of labels exists once, for as long as anyone holds it. So
/// whatever replaces its holder in a reload goes on with the same count, and a removed part's go.
#[derive(Clone)]
pub struct Metrics {
    workers: usize,
    counted: Arc<Mutex<BTreeMap<Series, (WeakCells, Report)>>>,
    observers: Arc<Mutex<Vec<Observer>>>,
}

type Series = (&'static str, Labels);

impl Metrics {
    pub fn new(workers: usize) -> Self {
        Self { workers, counted: Arc::default(), observers: Arc::default() }
    }

    pub fn counter(&self, metric: Metric, labels: &Labels) -> Counter {
        Counter(self.cells(metric, labels, 1, move |cells, labels, snapshot| {
            snapshot.counter(metric, labels.clone(), Counter(cells).get());
        }))
    }

    /// One counter for each variant of `L`, told apart by the label named `label`.
    pub fn counters<L: Label>(
        &self,
        metric: Metric,
        labels: &Labels,
        label: &'static str,
    ) -> Counters<L> {
        Counters::new(self.cells(
            metric,
            labels,
            L::VARIANTS.len(),
            move |cells, labels, snapshot| {
                let counters = Counters::<L>::new(cells);
                for &variant in L::VARIANTS {
                    let labels = labels.iter().cloned().chain([(label, variant.into().to_owned())]);
                    snapshot.counter(metric, labels.collect(), counters.get(variant));
                }
            },
        ))
    }

    /// Like [`Self::counters`], for counts that are no metric.
    pub fn unlisted<L: Label>(&self) -> Counters<L> {
        Counters::new(Cells::new(self.workers, L::VARIANTS.len()))
    }

    pub fn histogram(&self, metric: Metric, labels: &Labels) -> Histogram {
        Histogram(self.cells(metric, labels, Histogram::CELLS, move |cells, labels, snapshot| {
            snapshot.histogram(metric, labels.clone(), Histogram(cells).get());
        }))
    }

    fn cells(
        &self,
        metric: Metric,
        labels: &Labels,
        count: usize,
        report: impl Fn(Cells, &Labels, &mut Snapshot) + Send + 'static,
    ) -> Cells {
        let (series, mut counted) = ((metric.name, labels.clone()), lock(&self.counted));
        counted.get(&series).and_then(|(cells, _)| cells.upgrade()).unwrap_or_else(|| {
            let (cells, labels) = (Cells::new(self.workers, count), labels.clone());
            let report = move |cells, snapshot: &mut Snapshot| report(cells, &labels, snapshot);
            counted.insert(series, (cells.downgrade(), Box::new(report)));
            cells
        })
    }

    /// Runs `observer` for every snapshot while `subject` lasts: the way to report what is read
    /// rather than counted. Of two that give a sample the same labels, the younger is believed.
    pub fn observe<T: Send + Sync + ?Sized + 'static>(
        &self,
        subject: &Arc<T>,
        observer: impl Fn(&T, &mut Snapshot) + Send + 'static,
    ) {
        let subject = Arc::downgrade(subject);
        lock(&self.observers).push(Box::new(move |snapshot| {
            subject.upgrade().inspect(|subject| observer(subject, snapshot)).is_some()
        }));
    }

    /// It also forgets what is no longer held.
    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        lock(&self.counted).retain(|_, (cells, report)| {
            cells.upgrade().map(|cells| report(cells, &mut snapshot)).is_some()
        });
        lock(&self.observers).retain(|observer| observer(&mut snapshot));
        snapshot.drop_repeats();
        snapshot
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const THINGS: Metric = Metric::new("things_total", "Things");

    #[test]
    fn a_count_passes_to_whoever_asks_for_it_and_ends_with_its_last_holder() {
        let (metrics, labels) = (Metrics::new(1), vec![("name", "a".to_owned())]);
        let old = metrics.counter(THINGS, &labels);
        old.count();
        let new = metrics.counter(THINGS, &labels);
        drop(old);
        new.count();
        assert_eq!(metrics.snapshot().sum(THINGS.name, &[]), 2);
        drop(new);
        assert_eq!(metrics.snapshot().families().count(), 0);
    }

    #[test]
    fn the_younger_of_two_observers_is_believed() {
        let (metrics, values) = (Metrics::new(1), [Arc::new(3), Arc::new(4)]);
        for value in &values {
            metrics.observe(value, |&value, snapshot| snapshot.gauge(THINGS, Vec::new(), value));
        }
        assert_eq!(metrics.snapshot().sum(THINGS.name, &[]), 4);
    }

    #[test]
    fn a_bucket_includes_its_bound() {
        let histogram = Metrics::new(1).histogram(THINGS, &Vec::new());
        [500, 501, 61_000_000]
            .map(Duration::from_micros)
            .into_iter()
            .for_each(|it| histogram.record(it));
        let Distribution { sum, counts } = histogram.get();
        assert_eq!((sum.as_micros(), counts[0], counts[1], counts[16]), (61_001_001, 1, 1, 1));
    }
}
