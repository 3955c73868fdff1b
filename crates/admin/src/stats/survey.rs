//! Listeners and backends at one moment, grouped by name as HAProxy's proxies are.

use std::collections::{BTreeMap, HashMap};

use stillwell_config::balance::Balancing;
use stillwell_config::health::{Health, Schedule};
use stillwell_config::{Config, Pooling};
use stillwell_runtime::Totals;
use stillwell_runtime::balanced::Downtime;
use stillwell_runtime::operations::{BackendReport, Operations, PoolRow, ServerReport, Target};

use super::trends::Trend;

pub(super) struct Proxy<'c> {
    pub(super) name: &'c str,
    pub(super) id: u64,
    pub(super) front: Option<Front>,
    pub(super) back: Option<Back<'c>>,
}

#[derive(Default)]
pub(super) struct Front {
    pub(super) protocol: &'static str,
    pub(super) clients: u64,
    pub(super) limit: u64,
    pub(super) accepted: u64,
    pub(super) totals: Totals,
    pub(super) trend: Trend,
}

pub(super) struct Back<'c> {
    pub(super) protocol: &'static str,
    pub(super) balancing: &'c Balancing,
    pub(super) waiting: u64,
    pub(super) downtime: Downtime,
    pub(super) totals: Totals,
    pub(super) servers: Vec<Server<'c>>,
    pub(super) trend: Trend,
}

pub(super) struct Server<'c> {
    pub(super) id: u64,
    pub(super) config: &'c stillwell_config::Server,
    pub(super) limit: Option<u32>,
    /// `None` if it is not checked.
    pub(super) schedule: Option<Schedule>,
    pub(super) check_port: Option<u16>,
    pub(super) is_encrypted: bool,
    pub(super) report: ServerReport,
    pub(super) idle: u64,
    pub(super) trend: Trend,
}

/// In the order in which they are shown.
pub(super) fn take<'c>(config: &'c Config, operations: &Operations) -> Vec<Proxy<'c>> {
    let mut by_name = BTreeMap::<&str, (Option<Front>, Option<Back<'_>>)>::new();
    let listeners = operations.listener_reports();
    for (protocol, name, reporting) in config.reportings() {
        let found =
            listeners.iter().find(|it| it.row.protocol == protocol && it.row.listener == name);
        let Some(report) = found else { continue };
        let front = &mut by_name.entry(reporting.name.as_deref().unwrap_or(name)).or_default().0;
        let front = front.get_or_insert_with(|| Front { protocol, ..Front::default() });
        front.clients += report.row.admitted;
        front.limit = front.limit.max(report.row.max_clients.into());
        front.accepted += report.accepted;
        front.totals += report.totals;
    }
    let (pools, mut idle) = (operations.pools(), HashMap::new());
    for PoolRow { protocol, backend, server, idle: count, .. } in &pools {
        *idle.entry((*protocol, &**backend, server.as_deref())).or_default() += *count as u64;
    }
    for report in operations.backend_reports() {
        let Some((name, mut back)) = Back::of(config, report) else { continue };
        for server in &mut back.servers {
            let key = (back.protocol, name, Some(&*server.report.row.server));
            server.idle = idle.get(&key).copied().unwrap_or(0);
        }
        match &mut by_name.entry(name).or_default().1 {
            Some(twin) => twin.absorb(back),
            vacant => *vacant = Some(back),
        }
    }
    // HAProxy gives the first number to its stats sockets.
    let first_id = 1 + u64::from(!config.stats.sockets.is_empty());
    let first = config.stats.order.iter().filter_map(|name| by_name.remove_entry(&**name));
    let all = first.collect::<Vec<_>>().into_iter().chain(by_name).zip(first_id..);
    all.map(|((name, (front, back)), id)| Proxy { name, id, front, back }).collect()
}

impl<'c> Back<'c> {
    /// `None` if a reload is under way, and `config` does not have it.
    fn of(config: &'c Config, report: BackendReport) -> Option<(&'c str, Self)> {
        let BackendReport { protocol, name, totals, waiting, downtime, servers } = report;
        let (name, pooling, balancing, health, approach, requests) = if protocol == "http" {
            let (name, it) = config.http.backend.get_key_value(&name)?;
            (name, &it.pooling, &it.balancing, &it.health, &it.approach, it.max_requests_per_server)
        } else {
            let (name, it) = config.tcp.backend.get_key_value(&name)?;
            (name, &it.pooling, &it.balancing, &it.health, &it.approach, None)
        };
        let all = pooling.servers.iter().zip(servers).zip(1..);
        let servers = all.map(|((config, report), id)| Server {
            id,
            config,
            limit: config.max_requests.or(requests).or(connection_limit(config, pooling)),
            schedule: schedule(config, health),
            check_port: health.check.as_ref().and_then(|check| check.other_port(config)),
            is_encrypted: approach.tls.is_some() && config.takes_tls,
            report,
            idle: 0,
            trend: Trend::default(),
        });
        let (servers, trend) = (servers.collect(), Trend::default());
        Some((name, Self { protocol, balancing, waiting, downtime, totals, servers, trend }))
    }

    /// `twin` has the same name under the other protocol.
    fn absorb(&mut self, twin: Self) {
        self.totals += twin.totals;
        self.waiting += twin.waiting;
        for mut other in twin.servers {
            match self.servers.iter_mut().find(|it| it.name() == other.name()) {
                Some(own) => {
                    own.report.totals += other.report.totals;
                    own.report.row.in_flight += other.report.row.in_flight;
                }
                None => {
                    other.id = self.servers.len() as u64 + 1;
                    self.servers.push(other);
                }
            }
        }
    }

    /// `key` is a name, or `#` and a number.
    pub(super) fn server(&self, key: &str) -> Option<&Server<'c>> {
        self.servers.iter().find(|it| is_meant(key, it.name(), it.id))
    }
}

impl Server<'_> {
    pub(super) fn name(&self) -> &str {
        &self.report.row.server
    }

    /// Whether it takes new clients.
    pub(super) fn is_usable(&self) -> bool {
        matches!(self.report.row.state, "ready" | "unchecked") && self.report.row.weight > 0
    }

    /// One for each protocol that has it under these names.
    pub(super) fn targets(&self, config: &Config) -> Vec<Target> {
        let (backend, server) = (&self.report.row.backend, self.name());
        let poolings = [
            ("http", config.http.backend.get(backend).map(|it| &it.pooling)),
            ("tcp", config.tcp.backend.get(backend).map(|it| &it.pooling)),
        ];
        let has = |pooling: &Pooling| pooling.servers.iter().any(|it| it.label() == server);
        let protocols = poolings.into_iter().filter(|(_, pooling)| pooling.is_some_and(has));
        protocols
            .map(|(it, _)| [Some(it), Some(backend), Some(server), None, None].into())
            .collect()
    }
}

/// `key` is a name, or `#` and a number.
pub(super) fn is_meant(key: &str, name: &str, id: u64) -> bool {
    key.strip_prefix('#').map_or(key == name, |number| number.parse() == Ok(id))
}

fn connection_limit(server: &stillwell_config::Server, pooling: &Pooling) -> Option<u32> {
    server.max_connections.or(pooling.max_connections_per_server)
}

fn schedule(server: &stillwell_config::Server, health: &Health) -> Option<Schedule> {
    health.check.as_ref().filter(|_| health.checks(server)).map(|check| check.schedule)
}
