//! The metrics of a backend that has checks or ejection.

use strum::{IntoStaticStr, VariantArray};

use super::machine::State;
use super::ward::Ward;
use crate::{Counters, Labels, Metric, Metrics, Snapshot};

const CHECKS: Metric = Metric::new("stillwell_health_checks_total", "Checks of servers");
const TRANSITIONS: Metric = Metric::new(
    "stillwell_health_transitions_total",
    "Changes of a server's health, to each state",
);
const EJECTIONS: Metric =
    Metric::new("stillwell_health_ejections_total", "Times that a server's traffic kept failing");
const SERVERS: Metric = Metric::new("stillwell_health_servers", "Servers in each state of health");

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum CheckResult {
    Passed,
    Drain,
    Failed,
    TimedOut,
    Inconclusive,
}

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Ejection {
    Ejected,
    /// Too few others were left.
    Spared,
}

pub(super) struct Stats {
    pub(super) checks: Counters<CheckResult>,
    pub(super) transitions: Counters<State>,
    pub(super) ejections: Counters<Ejection>,
}

impl Stats {
    pub(super) fn new(metrics: &Metrics, labels: &Labels) -> Self {
        Self {
            checks: metrics.counters(CHECKS, labels, "result"),
            transitions: metrics.counters(TRANSITIONS, labels, "state"),
            ejections: metrics.counters(EJECTIONS, labels, "outcome"),
        }
    }
}

pub(super) fn measure(ward: &Ward, snapshot: &mut Snapshot) {
    let Some(roster) = ward.roster.upgrade().filter(|_| ward.stats.load().is_some()) else {
        return;
    };
    let states = ward.states();
    for &state in State::VARIANTS {
        let labels = [roster.labels(), vec![("state", <&str>::from(state).to_owned())]].concat();
        let count = states.iter().filter(|&&other| other == state).count();
        snapshot.gauge(SERVERS, labels, count as u64);
    }
}
