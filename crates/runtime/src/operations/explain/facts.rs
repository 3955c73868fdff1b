//! All that diagnoses are made from.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use crate::operations::{
    ClientRow, ConnectionRow, ListenerRow, OverrideRow, PoolRow, ServerRow, Target,
};
use crate::succession::Holding;
use crate::{Labels, Snapshot};

pub(super) const ACCEPT_PAUSES: &str = "stillwell_listener_accept_pauses_total";
pub(super) const ADMISSIONS: &str = "stillwell_listener_admissions_total";
pub(super) const CLOSES: &str = "stillwell_pool_closes_total";
pub(super) const DIAL_FAILURES: &str = "stillwell_pool_dial_failures_total";
pub(super) const DROPPED_LINES: &str = "stillwell_log_dropped_lines_total";
pub(super) const LISTENER_OVERLOAD: &str = "stillwell_listener_overload_total";
pub(super) const POOL_OVERLOAD: &str = "stillwell_pool_overload_total";
pub(super) const POSTGRES_ERRORS: &str = "stillwell_postgres_errors_total";
pub(super) const OVERFLOWS: &str = "stillwell_listener_backlog_overflows_total";
/// A histogram, whose total is its count.
pub(super) const SERVICES: &str = "stillwell_pool_service_seconds";
pub(super) const WAIT_ENDS: &str = "stillwell_pool_wait_ends_total";

#[derive(Default)]
pub(super) struct Facts {
    pub(super) now: Timestamp,
    pub(super) listeners: Vec<ListenerRow>,
    pub(super) pools: Vec<PoolRow>,
    pub(super) servers: Vec<ServerRow>,
    pub(super) overrides: Vec<OverrideRow>,
    /// A client for each pool in which it holds a connection, the longest first. They are gathered
    /// only while somebody waits at a limit.
    pub(super) holders: Vec<(Target, ClientRow)>,
    /// What earlier processes have, gathered with `holders`.
    pub(super) holdings: Vec<Holding>,
    pub(super) snapshot: Snapshot,
    /// What has been counted in the last few looks.
    pub(super) recent: Totals,
    /// What has been counted since the last look.
    pub(super) latest: Totals,
    /// Read only after an overflow.
    pub(super) somaxconn: Option<u32>,
}

/// The samples of the counters that diagnoses ask about, but for those at zero.
#[derive(Default)]
pub(super) struct Totals(BTreeMap<(&'static str, Labels), u64>);

impl Facts {
    pub(super) fn has_overflow(&self) -> bool {
        let mut sockets = self.listeners.iter().flat_map(|listener| &listener.sockets);
        sockets.any(|it| it.backlog_depth > it.backlog_limit) || self.recent.sum(OVERFLOWS, &[]) > 0
    }

    pub(super) fn set_holders(&mut self, clients: Vec<ClientRow>, connections: Vec<ConnectionRow>) {
        let connections: HashMap<_, _> = connections.iter().map(|row| (row.id, row)).collect();
        for client in clients {
            let held = client.connections().filter_map(|id| connections.get(&id));
            self.holders.extend(held.map(|row| (Target::from(row.place()), client.clone())));
        }
    }
}

impl Totals {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let samples = |name| {
            let counted = snapshot.samples(name).filter(|(_, count)| *count > 0);
            counted.map(move |(labels, count)| ((name, labels.clone()), *count))
        };
        let names = [
            ACCEPT_PAUSES,
            ADMISSIONS,
            CLOSES,
            DIAL_FAILURES,
            DROPPED_LINES,
            LISTENER_OVERLOAD,
            OVERFLOWS,
            POOL_OVERLOAD,
            POSTGRES_ERRORS,
            WAIT_ENDS,
        ];
        let services = snapshot.histograms().filter(|it| it.metric.name == SERVICES);
        let services = (services.flat_map(|it| &it.samples))
            .map(|(labels, it)| ((SERVICES, labels.clone()), it.counts.iter().sum()))
            .filter(|(_, count)| *count > 0);
        Self(names.into_iter().flat_map(samples).chain(services).collect())
    }

    /// Those that the kernel keeps for a socket, which may be older than this process.
    pub(super) fn inherited(&self) -> Self {
        let overflows = self.0.iter().filter(|((name, _), _)| *name == OVERFLOWS);
        Self(overflows.map(|(series, &count)| (series.clone(), count)).collect())
    }

    /// A count that has fallen belongs to a part that a reload has made anew.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        let growth = self.0.iter().filter_map(|(series, &count)| {
            let growth = count.checked_sub(*earlier.0.get(series).unwrap_or(&0)).unwrap_or(count);
            (growth > 0).then(|| (series.clone(), growth))
        });
        Self(growth.collect())
    }

    /// The sum of the samples of `name` that have all of the `wanted` labels.
    pub(super) fn sum(&self, name: &str, wanted: &[(&str, &str)]) -> u64 {
        let has_all = |labels| wanted.iter().all(|&(name, value)| label(labels, name) == value);
        self.samples(name).filter(|(labels, _)| has_all(labels)).map(|(_, count)| count).sum()
    }

    pub(super) fn samples<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a Labels, u64)> {
        let own = self.0.iter().filter(move |((own, _), _)| *own == name);
        own.map(|((_, labels), &count)| (labels, count))
    }
}

/// Empty if there is none of that name.
pub(super) fn label<'a>(labels: &'a Labels, name: &str) -> &'a str {
    labels.iter().find(|label| label.0 == name).map_or("", |label| &label.1)
}
