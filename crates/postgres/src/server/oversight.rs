//! A backend's servers, as operators see and steer them.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use stillwell_config::Server;
use stillwell_config::balance::ServerState;
use stillwell_runtime::Overseer;
use stillwell_runtime::operations::{ServerOverride, ServerRow};

use super::Servers;
use super::changes::Upkeep;
use crate::{PROTOCOL, lock};

impl Servers {
    /// The listed servers by their slots, with the operator's overrides in place.
    pub(super) fn wanted(&self, upkeep: &Upkeep) -> Vec<(usize, Server)> {
        let overridden = |server: &Server| {
            let ServerOverride { state, weight } =
                upkeep.overrides.get(&server.label()).copied().unwrap_or_default();
            let (state, weight) = (state.unwrap_or(server.state), weight.unwrap_or(server.weight));
            Server { state, weight, ..server.clone() }
        };
        let edition = self.edition();
        edition
            .slots
            .iter()
            .copied()
            .zip(edition.config.pooling.servers.iter().map(overridden))
            .collect()
    }

    /// Sends clients to the servers that are wanted. Those are opened before anybody is sent there,
    /// and the others closed afterwards, so that a waiter who is turned away has somewhere to go.
    pub(super) fn arrange(&self, upkeep: &mut Upkeep) {
        let wanted = self.wanted(upkeep);
        let since = |(slot, server): &(usize, Server)| {
            let kept = upkeep.states.get(slot).filter(|(state, _)| *state == server.state);
            (*slot, kept.copied().unwrap_or((server.state, SystemTime::now())))
        };
        upkeep.states = wanted.iter().map(since).collect();
        let ready = wanted.iter().filter(|(_, server)| server.state == ServerState::Ready);
        let open: Vec<_> = ready.map(|(slot, _)| *slot).collect();
        let has_lobby = self.course.is_monitored() || open.is_empty();
        let slots: Vec<_> = open.iter().copied().chain(has_lobby.then_some(self.lobby)).collect();
        self.open_slots(&slots);
        self.course.is_lone.store(open.len() == 1, Ordering::Relaxed);
        self.open.store(Arc::new(open));
        if self.course.is_monitored() {
            self.cluster.steer(&wanted);
        } else if let Some(server) = self.in_use() {
            self.settle_on(server);
            self.keep_warm(&[server]);
        }
        self.close_other_slots(&slots);
        self.rearranged.notify_waiters();
    }

    /// Without a monitor: ready once some server may be given work, or there is a monitor.
    pub(crate) async fn until_open(&self) {
        loop {
            let rearranged = pin!(self.rearranged.notified());
            if !self.open.load().is_empty() || self.course.is_monitored() {
                return;
            }
            rearranged.await;
        }
    }

    /// Only the servers `in_use` have their warm minimum from now on.
    pub(super) fn keep_warm(&self, in_use: &[usize]) {
        self.backend.keep_warm_only(in_use);
        self.pools.stocks(None).iter().for_each(|stock| stock.warm_up(self, in_use));
    }
}

impl Overseer for Servers {
    fn servers(&self) -> Vec<ServerRow> {
        let (upkeep, reports) = (lock(&self.upkeep), self.backend.reports());
        let row = |(slot, server): (usize, Server)| {
            let own = reports.iter().filter(|report| report.key.server() == slot);
            let mut row = ServerRow {
                protocol: PROTOCOL,
                backend: self.name.clone(),
                server: server.label(),
                address: server.address.to_string(),
                state: "ready",
                changed: upkeep.states.get(&slot).map(|&(_, since)| since),
                weight: server.weight,
                in_flight: own.map(|report| report.census.busy as u64).sum(),
                uses: self.pools.uses(slot),
                ..ServerRow::default()
            };
            if let Some(cluster) = self.cluster() {
                cluster.describe(slot, &mut row);
            } else if let Some(error) = self.backend.outage(slot) {
                (row.state, row.reason) = ("down", Some(error));
            }
            match server.state {
                ServerState::Ready => {}
                ServerState::Drain => row.state = "drain",
                ServerState::Maintenance => row.state = "maintenance",
            }
            row
        };
        self.wanted(&upkeep).into_iter().map(row).collect()
    }

    fn steer(&self, overrides: &BTreeMap<String, ServerOverride>) {
        let mut upkeep = lock(&self.upkeep);
        if upkeep.overrides != *overrides {
            upkeep.overrides.clone_from(overrides);
            self.arrange(&mut upkeep);
        }
    }

    fn attach(&self, label: &str) {
        let wanted = self.wanted(&lock(&self.upkeep));
        self.cluster.attach(|slot| wanted.iter().any(|it| it.0 == slot && it.1.label() == label));
    }
}
