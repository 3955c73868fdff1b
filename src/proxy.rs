//! A configuration, running: the one place where the crates meet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::thread;

use anyhow::Result;
use stillwell_config::{Address, Config};
use stillwell_runtime::log::{self, Logs};
use stillwell_runtime::operations::ProcessCommand;
use stillwell_runtime::{Expiries, Phase, Runtime, Wanted};
use tracing::{info, warn};

use crate::signals::{Received, Signals};

/// Stops when it is dropped.
pub(crate) struct Proxy {
    admin: stillwell_admin::Deployment,
    postgres: stillwell_postgres::Deployment,
    http: stillwell_http::Deployment,
    expiries: Expiries,
    pub(crate) runtime: Runtime,
}

/// Runs `config` until a signal stops it. `announce` is called once clients can connect.
pub(crate) fn serve(
    config: &Config,
    file: Option<&std::path::Path>,
    announce: impl FnOnce(&Proxy),
) -> Result<()> {
    Logs::open(config)?.install();
    for caution in config.cautions() {
        warn!("{caution}");
    }
    let (executor, mut signals) = Signals::install()?;
    let mut proxy = Proxy::start(config)?;
    announce(&proxy);
    let operations = proxy.runtime.operations().clone();
    executor.block_on(async {
        loop {
            let (command, reply) = tokio::select! {
                signal = signals.next() => match signal {
                    Received::Hangup => (ProcessCommand::Reload, None),
                    signal => {
                        info!(%signal, "stopping");
                        if signal == Received::Terminate {
                            proxy.runtime.close_doors(false).await;
                            for _ in 0..300 {
                                if proxy.runtime.clients() == 0 { break }
                                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                            }
                        }
                        break;
                    }
                },
                (command, reply) = operations.next_request() => (command, Some(reply)),
            };
            if command != ProcessCommand::Reload {
                break;
            }
            let reload = async {
                let config = file.map_or_else(|| Ok(config.clone()), Config::load)?;
                let logs = Logs::open(&config)?;
                proxy.apply(&config)?.await;
                logs.install();
                anyhow::Ok("reloaded".to_owned())
            };
            let outcome = reload.await.map_err(|error| format!("{error:#}"));
            match &outcome {
                Ok(_) => info!("reloaded"),
                Err(error) => warn!(?error, "cannot reload"),
            }
            log::reopen();
            reply.map(|reply| reply.send(outcome));
        }
        proxy.admin.finished().await;
    });
    log::flush();
    Ok(())
}

impl Proxy {
    /// Returns once every listener is bound.
    pub(crate) fn start(config: &Config) -> Result<Self> {
        let cpus = || thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let workers = config.workers.unwrap_or_else(cpus);
        let runtime = Runtime::start(workers)?;
        let (admin, postgres, http, expiries) = Default::default();
        let mut proxy = Self { admin, postgres, http, expiries, runtime };
        drop(proxy.apply(config)?);
        proxy.runtime.lifecycle().enter(Phase::Serving);
        info!(version = %env!("CARGO_PKG_VERSION"), workers, "ready");
        Ok(proxy)
    }

    fn apply(&mut self, config: &Config) -> Result<impl Future<Output = ()> + use<>> {
        stillwell_postgres::check_certificates(&config.postgres)?;
        stillwell_http::check_certificates(config)?;
        let mut wanted = Wanted::by(config);
        wanted.extend(config.admin.iter().flat_map(stillwell_admin::Deployment::wanted));
        let mut rollout = self.runtime.roll_out(&wanted)?;
        self.runtime.names().configure(&config.dns);
        self.postgres.apply(&mut rollout, &config.postgres)?;
        self.http.apply(&mut rollout, config)?;
        self.admin.apply(&mut rollout, config.admin.as_ref());
        self.expiries = Expiries::report(rollout.runtime().metrics(), config);
        Ok(rollout.finish())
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
