//! What the metrics say of a backend's servers.

use std::sync::Arc;

use stillwell_runtime::{Labels, Metric, Metrics, Snapshot};
use strum::VariantArray;

use super::machine::{Contact, Member, State};
use super::{Books, Cluster};
use crate::lock;

const STATE: Metric =
    Metric::new("stillwell_postgres_server_state", "1 for the state that a server is in");
const MONITORED: Metric =
    Metric::new("stillwell_postgres_server_monitored", "1 while a server answers the monitor");
const TIMELINE: Metric =
    Metric::new("stillwell_postgres_server_timeline", "A server's timeline, or 0 if unknown");
const LAG_TIME: Metric = Metric::new(
    "stillwell_postgres_server_lag_seconds",
    "The age of the oldest flushed WAL that a standby has not replayed",
);
const LAG_BYTES: Metric = Metric::new(
    "stillwell_postgres_server_lag_bytes",
    "Flushed WAL that a standby has not replayed",
);
const CHANGES: Metric = Metric::new(
    "stillwell_postgres_primary_changes_total",
    "Times that another server has become the primary",
);
const HELD: Metric =
    Metric::new("stillwell_postgres_writes_held", "1 while writes wait for a primary");
const ROUNDS: Metric = Metric::new(
    "stillwell_postgres_monitor_rounds_total",
    "Looks that the monitor has taken at servers that may be the primary",
);

pub(super) fn observe(metrics: &Metrics, cluster: &Arc<Cluster>) {
    metrics.observe(cluster, |cluster, snapshot| {
        let labels = vec![("backend", cluster.name.clone())];
        let Some(Books { machine, .. }) = &*lock(&cluster.books) else { return };
        snapshot.counter(CHANGES, labels.clone(), machine.primary_changes);
        snapshot.counter(ROUNDS, labels.clone(), cluster.rounds.begun());
        snapshot.gauge(HELD, labels.clone(), machine.holds_writes().into());
        for member in &machine.members {
            of_server(snapshot, &with(&labels, "server", &member.label), member);
        }
    });
}

fn of_server(snapshot: &mut Snapshot, labels: &Labels, member: &Member) {
    for &state in State::VARIANTS {
        snapshot.gauge(STATE, with(labels, "state", state.into()), (state == member.state).into());
    }
    snapshot.gauge(MONITORED, labels.clone(), (member.contact == Contact::Answering).into());
    snapshot.gauge(TIMELINE, labels.clone(), member.timeline().unwrap_or(0).into());
    let lag = member.lag.unwrap_or_default();
    snapshot.seconds(LAG_TIME, labels.clone(), lag.time);
    snapshot.gauge(LAG_BYTES, labels.clone(), lag.bytes);
}

fn with(labels: &Labels, name: &'static str, value: &str) -> Labels {
    [&labels[..], &[(name, value.to_owned())]].concat()
}
