//! The `[http]` section.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::balance::Balancing;
use crate::health::{Health, Statuses};
use crate::policy::{BackendPolicy, ListenerPolicy};
use crate::stats::Reporting;
use crate::transport::{Approach, Entrance};
use crate::{Address, Listening, Pooling, Server, TcpOptions};

#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub listening: Listening,
    /// How long a client may take over the head of one request.
    pub head_timeout: Duration,
    /// How long a client may stay connected between requests.
    pub idle_timeout: Duration,
    /// How long a body may make no progress.
    pub body_timeout: Duration,
    /// How long an upgraded connection may carry nothing.
    pub tunnel_timeout: Duration,
    /// Stands in for `body_timeout` while an event stream or a gRPC call has nothing to say.
    pub stream_timeout: Duration,
    /// In bytes.
    pub max_head_size: usize,
    /// Whether clients may speak HTTP/2, by ALPN or with prior knowledge.
    pub http2: bool,
    /// Whether an HTTP/1 client may send more than one request on a connection.
    pub keep_alive: bool,
    /// Requests in flight on one HTTP/2 connection.
    pub max_streams: u32,
    /// Whether the access log shows what follows the `?` of a target, which may be a credential.
    pub log_query_strings: bool,
    pub reporting: Reporting,
    pub entrance: Entrance,
    pub policy: ListenerPolicy,
}

impl Listener {
    pub fn new(addresses: Vec<Address>, backend: impl Into<String>) -> Self {
        Self {
            listening: Listening::new(addresses, backend),
            head_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(75),
            body_timeout: Duration::from_secs(60),
            tunnel_timeout: Duration::from_hours(1),
            stream_timeout: Duration::from_hours(1),
            max_head_size: 64 * 1024,
            http2: true,
            keep_alive: true,
            max_streams: 100,
            log_query_strings: false,
            reporting: Reporting::default(),
            entrance: Entrance::default(),
            policy: ListenerPolicy::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub pooling: Pooling,
    pub reuse: Reuse,
    /// Whether the fixed modes of `reuse` replay a request as [`Reuse::Auto`] does.
    pub replay_stale: bool,
    /// This and the next are for HTTP/1.
    pub max_requests_per_connection: Option<u32>,
    pub max_idle_per_server: Option<u32>,
    /// Responses after which a replayable request is tried again.
    pub retry_statuses: Vec<Statuses>,
    /// Of the answer when no server can be dialled: 502 or 503.
    pub unreachable_status: u32,
    /// How long a server may take to begin its response.
    pub response_timeout: Duration,
    /// Connections that are kept open although nobody needs them.
    pub min_connections_per_server: u32,
    /// Requests in flight, over all of the backend's servers.
    pub max_requests: Option<u32>,
    pub max_requests_per_server: Option<u32>,
    pub protocol: Protocol,
    /// Requests in flight on one HTTP/2 connection, unless the server allows fewer.
    pub max_streams: u32,
    pub balancing: Balancing,
    pub health: Health,
    pub approach: Approach,
    pub policy: BackendPolicy,
}

impl Backend {
    /// Takes [`Server`]s, or just their [`Address`]es.
    pub fn new(servers: impl IntoIterator<Item: Into<Server>>) -> Self {
        Self {
            pooling: Pooling {
                servers: servers.into_iter().map(Into::into).collect(),
                queue_timeout: Duration::from_secs(30),
                connect_timeout: Duration::from_secs(5),
                max_dials: 128,
                idle_timeout: Some(Duration::from_secs(60)),
                max_lifetime: Some(Duration::from_hours(1)),
                max_connections: None,
                max_connections_per_server: None,
                tcp: TcpOptions::default(),
            },
            reuse: Reuse::default(),
            replay_stale: false,
            max_requests_per_connection: None,
            max_idle_per_server: None,
            retry_statuses: Vec::new(),
            unreachable_status: 502,
            response_timeout: Duration::from_secs(60),
            min_connections_per_server: 0,
            max_requests: None,
            max_requests_per_server: None,
            protocol: Protocol::default(),
            max_streams: 100,
            balancing: Balancing::default(),
            health: Health::default(),
            approach: Approach::default(),
            policy: BackendPolicy::default(),
        }
    }
}

/// What is spoken to servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
pub enum Protocol {
    /// What the server picks by ALPN, and HTTP/1.1 without TLS.
    #[default]
    #[strum(serialize = "auto")]
    Auto,
    #[strum(serialize = "http1")]
    Http1,
    /// With prior knowledge if there is no TLS.
    #[strum(serialize = "http2")]
    Http2,
}

/// Which idle server connections a request may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Reuse {
    /// Only those that the same client opened.
    Never,
    /// Any, but not for a client's first request.
    Safe,
    /// As `Safe`, but a first request may take one that has already been reused.
    Aggressive,
    /// Any.
    Always,
    /// Any for a request that can be sent again; otherwise one that was used a moment ago.
    #[default]
    Auto,
}
