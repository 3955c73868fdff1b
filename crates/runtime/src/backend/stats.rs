//! What is counted for every backend.

use std::sync::Arc;
use std::time::Duration;

use stillwell_pool::{CloseReason, DialReason, Fault, Miss, Overload, Source, Turn, Wait};
use strum::{IntoStaticStr, VariantArray};

use super::{Backend, Driver};
use crate::metrics::{Counter, Counters, Histogram, Labels, Metric, Metrics};

const LEASES: Metric =
    Metric::new("stillwell_pool_leases_total", "Server connections lent, by where they were found");
const TAKEOVERS: Metric =
    Metric::new("stillwell_pool_takeovers_total", "Server sockets moved between workers");
const MISSES: Metric =
    Metric::new("stillwell_pool_misses_total", "Checkouts that found no connection at once");
const WAITS: Metric =
    Metric::new("stillwell_pool_waits_total", "Waits begun, by what stood in the way");
const WAIT_ENDS: Metric = Metric::new("stillwell_pool_wait_ends_total", "Waits ended, by how");
const OVERLOAD: Metric = Metric::new(
    "stillwell_pool_overload_total",
    "Work wasted on clients that gave up, and what the queue did about it",
);
const DIALS: Metric = Metric::new("stillwell_pool_dials_total", "Server connections attempted");
const DIAL_FAILURES: Metric =
    Metric::new("stillwell_pool_dial_failures_total", "Attempts to connect that failed");
const CLOSES: Metric = Metric::new("stillwell_pool_closes_total", "Server connections closed");
const CONNECTIONS: Metric =
    Metric::new("stillwell_pool_connections", "Server connections, by state");
const WAITERS: Metric =
    Metric::new("stillwell_pool_waiters", "Clients in the queue for a server connection");
const WAIT_TIME: Metric = Metric::new(
    "stillwell_pool_wait_seconds",
    "How long those who had to wait for a server connection did",
);
const SERVICE_TIME: Metric =
    Metric::new("stillwell_pool_service_seconds", "How long server connections were lent for");

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum WaitEnd {
    Served,
    TimedOut,
    DialFailed,
    NoServer,
    Left,
}

pub(super) struct Stats {
    pub(super) leases: Counters<Source>,
    pub(super) takeovers: Counter,
    pub(super) misses: Counters<Miss>,
    pub(super) waits: Counters<Wait>,
    wait_ends: Counters<WaitEnd>,
    wait_time: Histogram,
    pub(super) overload: Counters<Overload>,
    pub(super) service_time: Histogram,
    pub(super) dials: Counters<DialReason>,
    pub(super) dial_failures: Counters<Fault>,
    pub(super) closes: Counters<CloseReason>,
}

impl Stats {
    pub(super) fn new(metrics: &Metrics, labels: &Labels) -> Self {
        Self {
            leases: metrics.counters(LEASES, labels, "source"),
            takeovers: metrics.counter(TAKEOVERS, labels),
            misses: metrics.counters(MISSES, labels, "reason"),
            waits: metrics.counters(WAITS, labels, "reason"),
            wait_ends: metrics.counters(WAIT_ENDS, labels, "outcome"),
            wait_time: metrics.histogram(WAIT_TIME, labels),
            overload: metrics.counters(OVERLOAD, labels, "reason"),
            service_time: metrics.histogram(SERVICE_TIME, labels),
            dials: metrics.counters(DIALS, labels, "reason"),
            dial_failures: metrics.counters(DIAL_FAILURES, labels, "reason"),
            closes: metrics.counters(CLOSES, labels, "reason"),
        }
    }

    pub(super) fn note_turn(&self, turn: Option<Turn>) {
        turn.and_then(Turn::reason).inspect(|&reason| self.overload.count(reason));
    }

    pub(super) fn note_wait(&self, end: WaitEnd, time: Duration) {
        self.wait_ends.count(end);
        self.wait_time.record(time);
    }
}

pub(super) fn observe<D: Driver>(metrics: &Metrics, labels: Labels, backend: &Arc<Backend<D>>) {
    metrics.observe(backend, move |backend, snapshot| {
        let census = backend.pool.census();
        let unseated = backend.roster().map_or(0, |roster| roster.waiting());
        for (state, count) in
            [("opening", census.opening), ("busy", census.busy), ("idle", census.idle)]
        {
            snapshot.gauge(
                CONNECTIONS,
                [&labels[..], &[("state", state.to_owned())]].concat(),
                count as u64,
            );
        }
        snapshot.gauge(WAITERS, labels.clone(), (census.waiting + unseated) as u64);
    });
}
