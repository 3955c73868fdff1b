//! What operators are shown. Names of fields are those of the JSON.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::succession::PredecessorRow;
use crate::{Activity, Phase};

/// A number of seconds in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seconds(pub Duration);

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0.as_micros() as f64 / 1e6)
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub version: &'static str,
    pub pid: u32,
    pub phase: Phase,
    pub uptime: Seconds,
    pub workers: usize,
    pub clients: usize,
    /// The earlier processes that still drain.
    pub predecessors: Vec<PredecessorRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ListenerRow {
    pub protocol: &'static str,
    pub listener: String,
    pub sockets: Vec<SocketRow>,
    pub max_clients: u32,
    pub admitted: u64,
    /// For a seat.
    pub waiting: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct SocketRow {
    pub address: String,
    pub backlog_depth: Option<u32>,
    pub backlog_limit: Option<u32>,
    pub overflows: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClientRow {
    pub id: u64,
    pub protocol: &'static str,
    pub listener: String,
    pub peer: String,
    pub state: Activity,
    pub state_for: Seconds,
    pub connected_for: Seconds,
    /// The id of the server connection that it holds.
    pub connection: Option<u64>,
    /// A [`Note`](crate::Note) gives it if the client has held that for longer than `state_for`.
    pub held_for: Option<Seconds>,
    /// An HTTP/2 client may hold many, of which `connection` is the one held longest.
    pub other_connections: Vec<u64>,
    /// The requests that an HTTP/2 client has in flight.
    pub streams: Option<u32>,
    pub backend: Option<String>,
    /// By the name that the client asked for.
    pub database: Option<String>,
    pub user: Option<String>,
    pub application: Option<String>,
    /// The process id that it was given for cancelling.
    pub process: Option<u32>,
}

/// The connections to one server for one database and user, and the queue for them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PoolRow {
    pub protocol: &'static str,
    pub backend: String,
    /// `None` for those who wait for any server.
    pub server: Option<String>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub size: Option<u32>,
    pub opening: usize,
    pub busy: usize,
    pub idle: usize,
    pub closing: usize,
    pub waiting: usize,
    pub longest_wait: Option<Seconds>,
    #[serde(serialize_with = "wait_by_name")]
    pub waiting_for: Option<stillwell_pool::Wait>,
    /// The size of the limit that `waiting_for` names.
    pub limit: Option<u32>,
    pub last_error: Option<String>,
    /// Whether `last_error` is the server's own answer.
    #[serde(skip)]
    pub is_refused: bool,
    pub paused: bool,
}

fn wait_by_name<S: Serializer>(
    wait: &Option<stillwell_pool::Wait>,
    to: S,
) -> Result<S::Ok, S::Error> {
    wait.map(<&str>::from).serialize(to)
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ConnectionRow {
    pub id: u64,
    pub protocol: &'static str,
    pub backend: String,
    pub server: String,
    pub address: String,
    pub database: Option<String>,
    pub user: Option<String>,
    /// The server's own process id.
    pub process: Option<u32>,
    pub age: Seconds,
    pub tls: bool,
    /// The id of the client that holds it, whose `peer` and `state` follow.
    pub client: Option<u64>,
    pub peer: Option<String>,
    pub state: Option<Activity>,
}

/// One address of a configured server.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ServerRow {
    pub protocol: &'static str,
    pub backend: String,
    /// Its name, or else its configured address.
    pub server: String,
    pub address: String,
    /// `ready`, `drain`, `maintenance`, `unchecked` or `down`.
    pub state: &'static str,
    /// Why it is down, or otherwise not in use.
    pub reason: Option<String>,
    #[serde(skip)]
    pub changed: Option<SystemTime>,
    pub weight: u32,
    /// `primary` or `standby`, where a monitor knows.
    pub role: Option<&'static str>,
    pub lag: Option<Seconds>,
    pub lag_bytes: Option<u64>,
    pub in_flight: u64,
    /// The leases that it has had.
    pub uses: u64,
}

impl ServerRow {
    /// Whether it is drained or disabled, whatever its health.
    pub(super) fn is_held_out(&self) -> bool {
        matches!(self.state, "drain" | "maintenance")
    }

    /// Why it gets no new clients, if so. A PostgreSQL server's weight is only for reads.
    pub(super) fn hindrance(&self) -> Option<&'static str> {
        match self.state {
            "drain" => Some("is drained"),
            "maintenance" => Some("is disabled"),
            "down" => Some("is down"),
            _ => (self.weight == 0 && self.protocol != "postgres").then_some("has weight 0"),
        }
    }
}

impl ClientRow {
    /// The ids of all server connections that it holds.
    pub(super) fn connections(&self) -> impl Iterator<Item = u64> {
        self.connection.iter().chain(&self.other_connections).copied()
    }
}
