//! What lies under a protocol on a connection: TLS and the PROXY protocol.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use strum::{Display, EnumString, VariantNames};

use crate::health::Kind;
use crate::http::{self, Protocol, Reuse};
use crate::tls::{ServerTls, Termination};
use crate::{Config, KeyPath, Server, Violation, balance};

/// Which of a listener's peers speak for other clients.
#[derive(Clone, Debug, PartialEq)]
pub struct Proxies {
    pub trusted: Peers,
    pub accept: AcceptProxy,
    /// How long a peer may take over its PROXY header.
    pub header_timeout: Duration,
}

impl Default for Proxies {
    fn default() -> Self {
        let header_timeout = Duration::from_secs(5);
        Self { trusted: Peers::default(), accept: AcceptProxy::No, header_timeout }
    }
}

impl Proxies {
    /// Who may connect, if every connection must begin with a PROXY header.
    pub fn header_senders(&self) -> Option<&Peers> {
        match &self.accept {
            AcceptProxy::No => None,
            AcceptProxy::FromTrusted => Some(&self.trusted),
            AcceptProxy::From(peers) => Some(peers),
        }
    }

    fn violations(&self, table: &KeyPath, has_other_uses: bool) -> Option<Violation> {
        let (accept, trusted) = (table.join("accept_proxy"), table.join("trusted_proxies"));
        if self.header_senders().is_some_and(Peers::is_empty) {
            let message = "`accept_proxy` needs to know who may send the header";
            let help = "whoever sends one can claim any address, so list the proxies: \
                        `trusted_proxies = [\"10.0.0.0/8\"]`";
            return Some(Violation::new(accept, message).related(trusted).help(help));
        }
        let is_used = has_other_uses || self.accept == AcceptProxy::FromTrusted;
        (!is_used && !self.trusted.is_empty()).then(|| {
            let message = "on this listener, `trusted_proxies` is only for `accept_proxy = true`";
            Violation::new(trusted, message).related(accept)
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AcceptProxy {
    No,
    FromTrusted,
    /// For senders whose word counts in the PROXY header, but not in HTTP's headers.
    From(Peers),
}

/// A set of peers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peers {
    pub networks: Vec<IpNet>,
    /// Whoever connects by a Unix socket.
    pub unix: bool,
}

impl Peers {
    /// `None` is a peer on a Unix socket.
    pub fn contains(&self, peer: Option<IpAddr>) -> bool {
        peer.map_or(self.unix, |address| {
            self.networks.iter().any(|network| network.contains(&address.to_canonical()))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.networks.is_empty() && !self.unix
    }
}

/// What comes before a client's first bytes on an HTTP or TCP listener.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entrance {
    pub tls: Option<Termination>,
}

/// What comes before the first bytes to a server of an HTTP or TCP backend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approach {
    pub send_proxy: Option<ProxyVersion>,
    pub tls: Option<ServerTls>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ProxyVersion {
    V1,
    V2,
}

pub(crate) fn violations(config: &Config) -> Vec<Violation> {
    let mut broken = Vec::new();
    for (name, listener) in &config.postgres.listener {
        let table = KeyPath::of(&["postgres", "listener", name]);
        broken.extend(listener.listening.proxies.violations(&table, false));
    }
    let http = config.http.listener.iter().map(|(name, it)| (name, &it.listening, &it.entrance));
    let tcp = config.tcp.listener.iter().map(|(name, it)| (name, &it.listening, &it.entrance));
    for (protocol, (name, listening, entrance)) in labelled(http, tcp) {
        let table = KeyPath::of(&[protocol, "listener", name]);
        broken.extend(listening.proxies.violations(&table, protocol == "http"));
        if let Some(tls) = &entrance.tls {
            broken.extend(tls.violations(&table.join("tls")));
            let is_bound =
                |port: &u16| listening.addresses.iter().any(|it| it.port() == Some(*port));
            broken.extend(tls.ports.iter().find(|port| !is_bound(port)).map(|port| {
                let message = format!("the listener has no address with the port {port}");
                Violation::new(table.join("tls").join("ports"), message)
                    .related(table.join("address"))
            }));
        }
    }
    let http =
        config.http.backend.iter().map(|(name, it)| (name, &it.pooling, &it.approach, &it.health));
    let tcp =
        config.tcp.backend.iter().map(|(name, it)| (name, &it.pooling, &it.approach, &it.health));
    for (protocol, (name, pooling, approach, health)) in labelled(http, tcp) {
        let table = KeyPath::of(&[protocol, "backend", name]);
        let is_checked_over_tls = health.check.as_ref().is_some_and(|check| {
            check.tls.is_some() || matches!(check.kind(Kind::Tcp), Kind::Tls | Kind::Https)
        });
        let fault = "does nothing, since the backend has none to leave out";
        broken.extend(balance::of_servers(&table, pooling, "tls", fault, |server| {
            !server.takes_tls && approach.tls.is_none()
        }));
        broken.extend(balance::of_servers(&table, pooling, "send_proxy", fault, |server| {
            !server.takes_proxy_header && approach.send_proxy.is_none()
        }));
        match &approach.tls {
            Some(tls) => broken.extend(tls.violations(&table.join("tls"))),
            None if is_checked_over_tls => {}
            None => broken.extend(of_names_without_tls(&table, &pooling.servers)),
        }
    }
    for (name, listener) in &config.tcp.listener {
        broken.extend(listener.violations(&KeyPath::of(&["tcp", "listener", name])));
    }
    for (name, backend) in &config.http.backend {
        broken.extend(of_private_connections(&KeyPath::of(&["http", "backend", name]), backend));
    }
    broken
}

fn labelled<T>(
    http: impl Iterator<Item = T>,
    tcp: impl Iterator<Item = T>,
) -> impl Iterator<Item = (&'static str, T)> {
    http.map(|item| ("http", item)).chain(tcp.map(|item| ("tcp", item)))
}

fn of_names_without_tls(table: &KeyPath, servers: &[Server]) -> Option<Violation> {
    let index = servers.iter().position(|server| server.server_name.is_some())?;
    let key = table.join("servers").element(index).join("server_name");
    let violation =
        Violation::new(key, "`server_name` is for TLS, which this backend does not use");
    Some(violation.related(table.join("tls")).help(format!("add `[{table}.tls]`")))
}

/// A PROXY header names one client, so nobody else can use its connection.
fn of_private_connections(table: &KeyPath, backend: &http::Backend) -> Vec<Violation> {
    let sharing = [
        ("protocol", backend.protocol == Protocol::Http2),
        ("reuse", !matches!(backend.reuse, Reuse::Auto | Reuse::Never)),
        ("min_connections_per_server", backend.min_connections_per_server > 0),
    ];
    let conflicts =
        sharing.into_iter().filter(|(_, shares)| *shares && backend.approach.send_proxy.is_some());
    conflicts
        .map(|(key, _)| {
            let message = format!(
                "with `send_proxy` each connection is opened for one client and speaks HTTP/1.1, \
                 so `{key}` cannot have this value"
            );
            Violation::new(table.join(key), message)
                .related(table.join("send_proxy"))
                .help("remove one of the two keys")
        })
        .collect()
}
