//! A configuration, running: the one place where the crates meet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::thread;

use anyhow::Result;
use stillwell_config::{Address, Config};
use stillwell_runtime::{Expiries, Phase, Rollout, Runtime, Wanted};

/// Stops when it is dropped.
pub(crate) struct Proxy {
    pub(crate) parts: Parts,
    pub(crate) runtime: Runtime,
}

/// What each crate has running.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) admin: stillwell_admin::Deployment,
    postgres: stillwell_postgres::Deployment,
    http: stillwell_http::Deployment,
    expiries: Expiries,
}

/// Finds the faults of a configuration that loading it does not.
pub(crate) fn check(config: &Config) -> Result<()> {
    stillwell_postgres::check_certificates(&config.postgres)?;
    Ok(stillwell_http::check_certificates(config)?)
}

/// Does all that can fail on the way to running `config`, and changes nothing.
/// With `shares_addresses`, it listens even where another process does.
pub(crate) fn prepare<'r>(
    runtime: &'r Runtime,
    config: &Config,
    shares_addresses: bool,
) -> Result<Rollout<'r>> {
    check(config)?;
    let stats_sockets = stillwell_admin::Deployment::stats_socket_names(config);
    let mut wanted = Wanted::by(config);
    wanted.extend(stillwell_admin::Deployment::wanted_for_stats(config, &stats_sockets));
    wanted.extend(config.admin.iter().flat_map(stillwell_admin::Deployment::wanted));
    for Wanted { binding, .. } in wanted.iter_mut().filter(|_| shares_addresses) {
        (binding.reuse_port, binding.takes_path) = (true, true);
    }
    Ok(runtime.roll_out(&wanted)?)
}

impl Parts {
    /// Changes what differs from `config`. New listeners accept once `rollout` is finished.
    pub(crate) fn apply(&mut self, rollout: &mut Rollout<'_>, config: &Config) -> Result<()> {
        rollout.runtime().names().configure(&config.dns);
        rollout.runtime().limit_gather_delay(config.gathering.max_delay);
        self.postgres.apply(rollout, &config.postgres)?;
        rollout.limit_clients(config.max_http_tcp_clients);
        self.http.show(self.admin.pages(rollout));
        self.http.apply(rollout, config)?;
        self.admin.apply_stats(rollout, config);
        self.admin.apply(rollout, config.admin.as_ref());
        self.expiries = Expiries::report(rollout.runtime().metrics(), config);
        Ok(())
    }
}

impl Proxy {
    /// Has the threads for `config`, and nothing for them to do yet.
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let cpus = || thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let runtime = Runtime::start(config.workers.unwrap_or_else(cpus))?;
        Ok(Self { parts: Parts::default(), runtime })
    }

    /// Runs `config` with no supervisor, and so for good.
    pub(crate) fn start(config: &Config) -> Result<Self> {
        let mut proxy = Self::new(config)?;
        let mut rollout = prepare(&proxy.runtime, config, false)?;
        proxy.parts.apply(&mut rollout, config)?;
        drop(rollout.finish());
        proxy.runtime.lifecycle().enter(Phase::Serving);
        Ok(proxy)
    }

    /// Where a client on this machine reaches the first listener of `protocol`.
    pub(crate) fn address(&self, protocol: &str) -> Option<Address> {
        let listeners = self.runtime.listeners();
        listeners
            .iter()
            .find(|bound| bound.protocol == protocol)
            .map(|bound| reachable(&bound.address))
    }

    pub(crate) fn admin_address(&self) -> Option<Address> {
        self.address(stillwell_admin::NAME)
    }
}

/// A client can't connect to "every interface", but loopback is one of them.
fn reachable(address: &Address) -> Address {
    match address {
        Address::Ip(ip) if ip.ip().is_unspecified() => {
            let loopback: IpAddr =
                if ip.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
            Address::Ip((loopback, ip.port()).into())
        }
        other => other.clone(),
    }
}
