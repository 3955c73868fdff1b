//! What the listeners and backends of every protocol have in common.

use std::net::IpAddr;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::Address;
use crate::health::ServerCheck;
use crate::log::Output;
use crate::transport::Proxies;

/// Where a listener accepts clients, and how many it serves at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Listening {
    pub addresses: Vec<Address>,
    /// The name of a backend in the same section. Only a listener with rules may have none.
    pub backend: Option<String>,
    /// `None` means the kernel's limit.
    pub backlog: Option<u32>,
    /// Other processes of the same user may listen on its TCP addresses too.
    pub reuse_port: bool,
    /// Its IP addresses need not be this host's yet.
    pub free_bind: bool,
    /// `[::]` leaves IPv4 alone, even where the listener has no IPv4 address with that port.
    pub v6_only: bool,
    pub socket_file: SocketFile,
    pub max_clients: u32,
    pub when_full: WhenFull,
    /// How long a client beyond `max_clients` may wait for a seat.
    pub admission_timeout: Duration,
    pub proxies: Proxies,
    pub tcp: TcpOptions,
    pub access_log: Option<Output>,
}

impl Listening {
    pub fn new(addresses: Vec<Address>, backend: impl Into<String>) -> Self {
        Self {
            addresses,
            backend: Some(backend.into()),
            backlog: None,
            reuse_port: false,
            free_bind: false,
            v6_only: false,
            socket_file: SocketFile::default(),
            max_clients: 50_000,
            when_full: WhenFull::default(),
            admission_timeout: Duration::from_secs(30),
            proxies: Proxies::default(),
            tcp: TcpOptions::default(),
            access_log: None,
        }
    }
}

/// Who may connect to a listener's Unix sockets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SocketFile {
    pub mode: u32,
    /// A name or a number. `None` is the process's.
    pub user: Option<String>,
    pub group: Option<String>,
}

impl Default for SocketFile {
    fn default() -> Self {
        Self { mode: 0o777, user: None, group: None }
    }
}

/// What becomes of a client beyond `max_clients`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum WhenFull {
    #[default]
    Wait,
    Refuse,
}

/// A backend's servers, and the limits on connections to them.
#[derive(Clone, Debug, PartialEq)]
pub struct Pooling {
    pub servers: Vec<Server>,
    /// How long a client may wait for a server connection.
    pub queue_timeout: Duration,
    /// Bounds the whole of opening a connection, the login included.
    pub connect_timeout: Duration,
    /// How many connections to one server may be opening at once.
    pub max_dials: u32,
    pub idle_timeout: Option<Duration>,
    pub max_lifetime: Option<Duration>,
    /// Over all of the backend's servers.
    pub max_connections: Option<u32>,
    pub max_connections_per_server: Option<u32>,
    pub tcp: TcpOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub address: Address,
    /// Stands for the address in metrics, hashing and cookies.
    pub name: Option<String>,
    pub weight: u32,
    pub backup: bool,
    pub state: ServerState,
    /// Stands in for the backend's `max_connections_per_server`.
    pub max_connections: Option<u32>,
    /// Stands in for the backend's `max_requests_per_server`.
    pub max_requests: Option<u32>,
    /// How many of its name's addresses are used.
    pub max_addresses: Option<u32>,
    /// Whether the backend's `tls` holds for it.
    pub takes_tls: bool,
    /// Whether the backend's `send_proxy` does.
    pub takes_proxy_header: bool,
    /// The value of the sticky cookie.
    pub cookie: Option<String>,
    pub check: ServerCheck,
    /// What its certificate must name, and what is sent by SNI.
    pub server_name: Option<String>,
    /// A PostgreSQL server's, on its own machine. It is only passed to the failover commands.
    pub data_directory: Option<String>,
    /// Whether the loss and the return of this PostgreSQL server run the failover commands.
    pub failover: bool,
    /// A PostgreSQL server's number in those commands and in pgpool-II's views. `None` is its place.
    pub id: Option<u32>,
    /// No other PostgreSQL server of its backend is ever taken for the primary.
    pub always_primary: bool,
}

impl Server {
    pub const MAX_WEIGHT: u32 = 256;

    /// Its `id`, or else its `place` in the list.
    pub fn number(&self, place: usize) -> usize {
        self.id.map_or(place, |id| id as usize)
    }

    pub fn new(address: Address) -> Self {
        Self {
            address,
            name: None,
            weight: 1,
            backup: false,
            state: ServerState::default(),
            max_connections: None,
            max_requests: None,
            max_addresses: None,
            takes_tls: true,
            takes_proxy_header: true,
            cookie: None,
            check: ServerCheck::default(),
            server_name: None,
            data_directory: None,
            id: None,
            always_primary: false,
            failover: true,
        }
    }

    /// Its name, or else its address.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.address.to_string())
    }
}

/// What the operator wants of a server, whatever its health.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ServerState {
    #[default]
    Ready,
    /// It takes only the clients that are already its own.
    Drain,
    Maintenance,
}

impl From<Address> for Server {
    fn from(address: Address) -> Self {
        Self::new(address)
    }
}

/// The options of a TCP socket, mostly on how a silent peer is noticed. `None` turns an option off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpOptions {
    /// How long a connection is quiet before the first probe.
    pub keepalive: Option<Duration>,
    /// `None` is a third of `keepalive`.
    pub keepalive_interval: Option<Duration>,
    /// How many may go unanswered, where there is no `user_timeout`.
    pub keepalive_probes: u32,
    /// How long sent data, or a probe, may go unacknowledged.
    pub user_timeout: Option<Duration>,
    /// Where connections to servers come from.
    pub source: Option<IpAddr>,
}

impl Default for TcpOptions {
    fn default() -> Self {
        Self {
            keepalive: Some(Duration::from_secs(30)),
            keepalive_interval: None,
            keepalive_probes: 3,
            user_timeout: Some(Duration::from_secs(120)),
            source: None,
        }
    }
}
