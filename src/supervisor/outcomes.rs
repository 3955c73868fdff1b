//! The metrics of reloads and upgrades.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use stillwell_runtime::{Counters, Metric, Metrics};
use strum::{IntoStaticStr, VariantArray};

const RELOADS: Metric =
    Metric::new("stillwell_reloads_total", "Reloads, asked for or caused by a changed file");
const UPGRADES: Metric = Metric::new(
    "stillwell_upgrades_total",
    "Upgrades that this process has tried, and the one that started it",
);
const IS_CURRENT: Metric = Metric::new(
    "stillwell_config_last_reload_successful",
    "0 while the configuration, or a file that it names, has failed to load",
);

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Applied,
    Failed,
}

impl Outcome {
    fn of(has_worked: bool) -> Self {
        if has_worked { Self::Applied } else { Self::Failed }
    }
}

pub(super) struct Outcomes {
    reloads: Counters<Outcome>,
    upgrades: Counters<Outcome>,
    failures: Arc<Failures>,
}

/// A certificate that loads does not make up for a configuration that does not.
#[derive(Default)]
struct Failures {
    of_reload: AtomicBool,
    of_files: AtomicBool,
}

impl Outcomes {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let failures = Arc::<Failures>::default();
        metrics.observe(&failures, |Failures { of_reload, of_files }, snapshot| {
            let has_failed = of_reload.load(Relaxed) || of_files.load(Relaxed);
            snapshot.gauge(IS_CURRENT, Vec::new(), (!has_failed).into());
        });
        let counters = |metric| metrics.counters(metric, &Vec::new(), "outcome");
        Self { reloads: counters(RELOADS), upgrades: counters(UPGRADES), failures }
    }

    pub(super) fn note_reload(&self, has_worked: bool) {
        self.reloads.count(Outcome::of(has_worked));
        self.failures.of_reload.store(!has_worked, Relaxed);
        self.failures.of_files.fetch_and(!has_worked, Relaxed);
    }

    pub(super) fn note_files(&self, has_worked: bool) {
        self.reloads.count(Outcome::of(has_worked));
        self.failures.of_files.store(!has_worked, Relaxed);
    }

    /// They hold what is in use.
    pub(super) fn note_files_restored(&self) {
        self.failures.of_files.store(false, Relaxed);
    }

    pub(super) fn note_upgrade(&self, has_worked: bool) {
        self.upgrades.count(Outcome::of(has_worked));
    }
}
