//! Once the clients have gone and the pools' idle time is over, nothing is left.

use std::collections::BTreeMap;
use std::{fs, thread};

use super::{DEADLINE, Invariant};
use crate::run::{Run, TICK};
use crate::stage::Stage;
use crate::support::Proxy;

const GAUGES: [&str; 7] = [
    "stillwell_listener_clients",
    "stillwell_worker_clients",
    "stillwell_pool_connections",
    "stillwell_pool_waiters",
    "stillwell_server_in_flight",
    "stillwell_postgres_prepared_bytes",
    "stillwell_postgres_writes_held",
];

/// How many there are of each kind, such as `socket`.
pub(crate) type Descriptors = BTreeMap<String, usize>;

pub(crate) fn all_is_back_at_rest(run: &Run, stage: &Stage, before: &Descriptors) {
    let began = run.clock();
    loop {
        let unrest = unrest(stage, before);
        if unrest.is_empty() {
            return;
        }
        if run.clock() - began > DEADLINE {
            return run.breach(Invariant::Rest, unrest.join("; "));
        }
        thread::sleep(TICK * 4);
    }
}

fn unrest(stage: &Stage, before: &Descriptors) -> Vec<String> {
    let now = descriptors(&stage.proxy);
    let has_grown = now.iter().any(|(kind, count)| count > before.get(kind).unwrap_or(&0));
    let mut unrest = Vec::from_iter(has_grown.then(|| format!("{now:?} after {before:?}")));
    let metrics = stage.proxy.metrics();
    let sum = |name| metrics.sum(name, &[]);
    let raised = GAUGES.into_iter().filter(|gauge| sum(gauge) != 0);
    unrest.extend(raised.map(|gauge| format!("{gauge} is {}", sum(gauge))));
    let dials = sum("stillwell_pool_dials_total");
    let ends = sum("stillwell_pool_dial_failures_total") + sum("stillwell_pool_closes_total");
    unrest.extend((dials != ends).then(|| format!("{dials} dials, but {ends} failed or closed")));
    let (waits, ends) = (sum("stillwell_pool_waits_total"), sum("stillwell_pool_wait_ends_total"));
    unrest.extend((waits != ends).then(|| format!("{waits} waits, but {ends} ended")));
    if unrest.is_empty() {
        let sessions = stage.cluster.sessions();
        unrest.extend((sessions > 0).then(|| format!("PostgreSQL has {sessions} sessions")));
    }
    unrest
}

pub(crate) fn descriptors(proxy: &Proxy) -> Descriptors {
    let mut kinds = Descriptors::new();
    for entry in fs::read_dir(format!("/proc/{}/fd", proxy.id())).unwrap().flatten() {
        if let Ok(target) = fs::read_link(entry.path()) {
            let target = target.display().to_string();
            *kinds.entry(target.split(':').next().unwrap().to_owned()).or_default() += 1;
        }
    }
    kinds
}
