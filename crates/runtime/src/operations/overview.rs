//! The whole process in an answer of bounded size, for whatever polls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    ClientRow, Diagnosis, ListenerRow, Operations, OverrideRow, PoolRow, Seconds, ServerRow, Status,
};
use crate::Snapshot;
use crate::listener::tally;

const HOLDERS: usize = 10;
const POOLS: usize = 200;
const SERVERS: usize = 500;

#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    pub status: Status,
    pub explain: Vec<Diagnosis>,
    pub listeners: Vec<ListenerRow>,
    pub backends: Vec<BackendRow>,
    /// Those with the most waiters, and then the busiest.
    pub pools: Vec<PoolRow>,
    pub pools_omitted: usize,
    pub servers: Vec<ServerRow>,
    pub servers_omitted: usize,
    /// The clients that have held a server connection longest.
    pub holders: Vec<ClientRow>,
    pub clients: Vec<ClientCount>,
    pub overrides: Vec<OverrideRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClientCount {
    pub protocol: &'static str,
    pub listener: String,
    pub state: &'static str,
    pub count: usize,
}

/// A backend's pools together. From `leases` on, these are totals since it was started.
#[derive(Clone, Debug, Default, Serialize)]
pub struct BackendRow {
    pub protocol: &'static str,
    pub backend: String,
    pub opening: usize,
    pub busy: usize,
    pub idle: usize,
    pub waiting: usize,
    pub leases: u64,
    pub reused: u64,
    pub waits: u64,
    pub wait_seconds: Seconds,
    pub service_seconds: Seconds,
}

impl Operations {
    pub async fn overview(&self) -> Overview {
        let (mut holders, mut counts) = (Vec::new(), BTreeMap::<_, usize>::new());
        for tally in self.0.shared.workers.on_each(|| tally::take(HOLDERS)).await {
            holders.extend(tally.holders);
            tally
                .counts
                .into_iter()
                .for_each(|(kind, count)| *counts.entry(kind).or_default() += count);
        }
        holders.sort_by_key(|row| Reverse(row.held_for));
        holders.truncate(HOLDERS);
        let count =
            |((protocol, listener, state), count)| ClientCount { protocol, listener, state, count };

        let (mut pools, mut servers) = (self.pools(), self.servers());
        let backends = self.backend_rows(&pools);
        pools.sort_by_key(|row| Reverse((row.waiting, row.busy)));
        if servers.len() > SERVERS {
            servers.sort_by_key(|row| row.state == "ready");
        }
        Overview {
            status: self.status(),
            explain: self.explain(),
            listeners: self.listeners(),
            backends,
            pools_omitted: pools.drain(POOLS.min(pools.len())..).count(),
            pools,
            servers_omitted: servers.drain(SERVERS.min(servers.len())..).count(),
            servers,
            holders,
            clients: counts.into_iter().map(count).collect(),
            overrides: self.overrides(),
        }
    }

    fn backend_rows(&self, pools: &[PoolRow]) -> Vec<BackendRow> {
        let (snapshot, backends) = (self.metrics().snapshot(), self.configured_backends());
        let names = backends.iter().map(|backend| (backend.protocol(), backend.name()));
        let mut rows: BTreeMap<_, _> =
            names.map(|name| (name, totals(&snapshot, name.0, name.1))).collect();
        for pool in pools {
            let Some(row) = rows.get_mut(&(pool.protocol, &*pool.backend)) else { continue };
            row.opening += pool.opening;
            row.busy += pool.busy;
            row.idle += pool.idle;
            row.waiting += pool.waiting;
        }
        rows.into_values().collect()
    }
}

fn totals(snapshot: &Snapshot, protocol: &'static str, backend: &str) -> BackendRow {
    let own = [("protocol", protocol), ("backend", backend)];
    let times = |name| snapshot.distribution(name, &own).cloned().unwrap_or_default();
    let waits = times("stillwell_pool_wait_seconds");
    let leases = snapshot.sum("stillwell_pool_leases_total", &own);
    let new = snapshot.sum("stillwell_pool_leases_total", &[own[0], own[1], ("source", "new")]);
    BackendRow {
        protocol,
        backend: backend.to_owned(),
        leases,
        reused: leases - new,
        waits: waits.counts.iter().sum(),
        wait_seconds: Seconds(waits.sum),
        service_seconds: Seconds(times("stillwell_pool_service_seconds").sum),
        ..BackendRow::default()
    }
}
