//! What the listeners of one backend have in common: their metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use stillwell_runtime::{Counter, Counters, Labels, Metric, Metrics};

use super::loss::{Cause, Loss};
use crate::failure::Failure;

const CLIENTS: Metric =
    Metric::new("stillwell_postgres_listen_clients", "Clients that listen for notifications");
const CONNECTIONS: Metric =
    Metric::new("stillwell_postgres_listen_connections", "Server connections that listeners share");
const RECEIVED: Metric = Metric::new(
    "stillwell_postgres_notifications_received_total",
    "Notifications that came on a shared connection",
);
const DELIVERED: Metric = Metric::new(
    "stillwell_postgres_notifications_delivered_total",
    "Notifications from a shared connection that were passed to a client",
);
const DISCONNECTS: Metric = Metric::new(
    "stillwell_postgres_listen_disconnects_total",
    "Listening clients that were disconnected, by reason",
);

pub(crate) struct Shared {
    pub(super) clients: Gauge,
    pub(super) connections: Gauge,
    pub(super) received: Counter,
    pub(super) delivered: Counter,
    disconnects: Counters<Cause>,
}

impl Shared {
    pub(crate) fn new(metrics: &Metrics, labels: &Labels) -> Self {
        Self {
            clients: Gauge::new(metrics, CLIENTS, labels),
            connections: Gauge::new(metrics, CONNECTIONS, labels),
            received: metrics.counter(RECEIVED, labels),
            delivered: metrics.counter(DELIVERED, labels),
            disconnects: metrics.counters(DISCONNECTS, labels, "reason"),
        }
    }

    /// Counts a disconnect, and gives the client's error.
    pub(super) fn report(&self, loss: &Loss) -> Failure {
        self.disconnects.count(loss.cause);
        loss.failure.clone()
    }
}

/// Tells how many of its [`Presence`]s there are.
pub(super) struct Gauge(Arc<AtomicU64>);

pub(super) struct Presence(Arc<AtomicU64>);

impl Gauge {
    fn new(metrics: &Metrics, metric: Metric, labels: &Labels) -> Self {
        let count = Arc::new(AtomicU64::new(0));
        let labels = labels.clone();
        metrics.observe(&count, move |observed, snapshot| {
            snapshot.gauge(metric, labels.clone(), observed.load(Ordering::Relaxed));
        });
        Self(count)
    }

    pub(super) fn enter(&self) -> Presence {
        self.0.fetch_add(1, Ordering::Relaxed);
        Presence(Arc::clone(&self.0))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
