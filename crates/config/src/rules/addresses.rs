//! Which addresses the listeners take, and where traffic goes from each.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::{Address, Config, KeyPath, Listening, Pooling};

/// Where traffic can go next, by table.
#[derive(Default)]
pub(super) struct Paths<'a> {
    /// Of each listener.
    pub(super) backends: HashMap<KeyPath, Vec<KeyPath>>,
    /// Of each backend.
    pub(super) servers: HashMap<KeyPath, &'a Pooling>,
}

impl<'a> Paths<'a> {
    pub(super) fn of(config: &'a Config) -> Self {
        let (mut paths, Config { postgres, http, tcp, .. }) = (Self::default(), config);
        let mut listener = |protocol, name: &str, listening: &Listening, others: Vec<&str>| {
            let names = listening.backend.as_deref().into_iter().chain(others);
            let tables = names.map(|name| KeyPath::of(&[protocol, "backend", name])).collect();
            paths.backends.insert(KeyPath::of(&[protocol, "listener", name]), tables);
        };
        for (name, it) in &postgres.listener {
            let others = postgres.tables_of_listener(it).backends();
            listener("postgres", name, &it.listening, others.collect());
        }
        for (name, it) in &http.listener {
            listener("http", name, &it.listening, it.policy.backends().collect());
        }
        for (name, it) in &tcp.listener {
            listener("tcp", name, &it.listening, it.policy.backends().collect());
        }
        let backends = (postgres.backend.iter().map(|(name, it)| ("postgres", name, &it.pooling)))
            .chain(http.backend.iter().map(|(name, it)| ("http", name, &it.pooling)))
            .chain(tcp.backend.iter().map(|(name, it)| ("tcp", name, &it.pooling)));
        for (protocol, name, pooling) in backends {
            paths.servers.insert(KeyPath::of(&[protocol, "backend", name]), pooling);
        }
        paths
    }
}

/// An address that is listened on.
pub(super) struct Claim<'a> {
    pub(super) address: &'a Address,
    /// The IPv4 wildcard that `[::]` takes as well.
    implied: Option<Address>,
    /// It may overlap another such, and the kernel gives each client to the narrower.
    is_shared: bool,
    pub(super) table: KeyPath,
}

impl<'a> Claim<'a> {
    /// `[::]` leaves IPv4 alone if one of `siblings`, its listener's addresses, has that port there.
    pub(super) fn new(address: &'a Address, siblings: &[Address], table: &KeyPath) -> Self {
        let has_twin = siblings.iter().any(|sibling| {
            matches!(sibling, Address::Ip(SocketAddr::V4(_))) && sibling.port() == address.port()
        });
        let implied = match address {
            Address::Ip(SocketAddr::V6(own)) if own.ip().is_unspecified() && !has_twin => {
                Some(Address::Ip((Ipv4Addr::UNSPECIFIED, own.port()).into()))
            }
            _ => None,
        };
        Self { address, implied, is_shared: false, table: table.clone() }
    }

    pub(super) fn of_listener(
        address: &'a Address,
        listening: &Listening,
        table: &KeyPath,
    ) -> Self {
        let claim = Self::new(address, &listening.addresses, table);
        let implied = claim.implied.filter(|_| !listening.v6_only);
        Self { implied, is_shared: listening.reuse_port, ..claim }
    }

    pub(super) fn collides_with(&self, other: &Self) -> bool {
        let are_apart = self.is_shared && other.is_shared && ip(self.address) != ip(other.address);
        !are_apart && (self.covers(other.address) || other.covers(self.address))
    }

    pub(super) fn covers(&self, address: &Address) -> bool {
        self.implied.iter().chain([self.address]).any(|own| overlap(own, address))
    }
}

/// Whether two addresses are sure to collide. Names other than `localhost` are not looked up.
pub(super) fn overlap(one: &Address, other: &Address) -> bool {
    if one.port() != other.port() || one.port() == Some(0) {
        return false;
    }
    match (ip(one), ip(other)) {
        (Some(one), Some(other)) if one.is_ipv4() == other.is_ipv4() => {
            one == other || one.is_unspecified() || other.is_unspecified()
        }
        _ => one == other,
    }
}

pub(super) fn ip(address: &Address) -> Option<IpAddr> {
    match address {
        Address::Ip(address) => Some(address.ip()),
        Address::Host { name, .. } if name == "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        Address::Host { .. } | Address::Unix(_) => None,
    }
}

/// What two addresses must have in common to overlap.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Berth {
    Port(u16),
    Whole(Address),
}

impl Berth {
    pub(super) fn of(address: &Address) -> Self {
        address.port().map_or_else(|| Self::Whole(address.clone()), Self::Port)
    }
}
