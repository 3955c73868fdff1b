//! All metrics at one moment.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::{Distribution, Labels, Metric};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    families: BTreeMap<&'static str, Family>,
    histograms: BTreeMap<&'static str, Histograms>,
}

/// The histograms that share a name.
#[derive(Clone, Debug)]
pub struct Histograms {
    pub metric: Metric,
    pub samples: Vec<(Labels, Distribution)>,
}

/// The samples that share a name.
#[derive(Clone, Debug)]
pub struct Family {
    pub metric: Metric,
    pub kind: Kind,
    pub samples: Vec<(Labels, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    /// A gauge of time, whose samples are microseconds and are shown as seconds.
    Seconds,
}

impl Snapshot {
    pub fn counter(&mut self, metric: Metric, labels: Labels, value: u64) {
        self.add(metric, Kind::Counter, labels, value);
    }

    pub fn gauge(&mut self, metric: Metric, labels: Labels, value: u64) {
        self.add(metric, Kind::Gauge, labels, value);
    }

    pub fn seconds(&mut self, metric: Metric, labels: Labels, value: Duration) {
        self.add(metric, Kind::Seconds, labels, value.as_micros().try_into().unwrap_or(u64::MAX));
    }

    pub(crate) fn histogram(&mut self, metric: Metric, labels: Labels, value: Distribution) {
        let empty = Histograms { metric, samples: Vec::new() };
        self.histograms.entry(metric.name).or_insert(empty).samples.push((labels, value));
    }

    /// Keeps the last of the samples that have the same name and labels.
    pub(super) fn drop_repeats(&mut self) {
        for Family { samples, .. } in self.families.values_mut() {
            let mut seen = HashSet::new();
            samples.reverse();
            samples.retain(|(labels, _)| seen.insert(labels.clone()));
            samples.reverse();
        }
    }

    fn add(&mut self, metric: Metric, kind: Kind, labels: Labels, value: u64) {
        let family = self.families.entry(metric.name).or_insert_with(|| Family {
            metric,
            kind,
            samples: Vec::new(),
        });
        family.samples.push((labels, value));
    }

    /// In the order of their names.
    pub fn families(&self) -> impl Iterator<Item = &Family> {
        self.families.values()
    }

    pub fn histograms(&self) -> impl Iterator<Item = &Histograms> {
        self.histograms.values()
    }

    /// None if there is no such metric.
    pub fn samples(&self, name: &str) -> impl Iterator<Item = &(Labels, u64)> + use<'_> {
        self.families.get(name).into_iter().flat_map(|family| &family.samples)
    }

    /// The sum of the samples of `name` that have all of the `wanted` labels.
    pub fn sum(&self, name: &str, wanted: &[(&str, &str)]) -> u64 {
        self.samples(name).filter(|(labels, _)| has(labels, wanted)).map(|(_, value)| value).sum()
    }

    /// The first histogram of `name` that has all of the `wanted` labels.
    pub fn distribution(&self, name: &str, wanted: &[(&str, &str)]) -> Option<&Distribution> {
        let mut samples = self.histograms.get(name)?.samples.iter();
        samples.find(|(labels, _)| has(labels, wanted)).map(|(_, distribution)| distribution)
    }
}

fn has(labels: &Labels, wanted: &[(&str, &str)]) -> bool {
    wanted.iter().all(|&(name, value)| labels.iter().any(|it| it.0 == name && it.1 == value))
}
