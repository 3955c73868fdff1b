//! How a backend tells which of its servers work.

mod rules;

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

pub(crate) use self::rules::{of_http, of_tcp};
use crate::http::Protocol;
use crate::log::StateLog;
use crate::policy::Pattern;
use crate::tls::ServerTls;
use crate::{Secret, Server};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub check: Option<Check>,
    pub eject: Option<Eject>,
    pub state_log: Option<StateLog>,
}

impl Health {
    /// Whether `server` must pass a check before it gets traffic.
    pub fn checks(&self, server: &Server) -> bool {
        self.check.is_some() && server.check.is_enabled
    }
}

/// How one server's check differs from its backend's.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerCheck {
    pub is_enabled: bool,
    pub port: Option<u16>,
    /// Where its checks go, if not to the server itself.
    pub ip: Option<IpAddr>,
    pub interval: Option<Duration>,
    pub changing_interval: Option<Duration>,
    pub down_interval: Option<Duration>,
    pub rise: Option<u32>,
    pub fall: Option<u32>,
}

impl ServerCheck {
    /// `usual` is the backend's.
    pub fn schedule(&self, usual: Schedule) -> Schedule {
        Schedule {
            interval: self.interval.unwrap_or(usual.interval),
            changing_interval: self.changing_interval.or(usual.changing_interval),
            down_interval: self.down_interval.or(usual.down_interval),
            timeout: usual.timeout,
            rise: self.rise.unwrap_or(usual.rise),
            fall: self.fall.unwrap_or(usual.fall),
        }
    }
}

impl Default for ServerCheck {
    fn default() -> Self {
        let (interval, changing_interval, down_interval) = (None, None, None);
        let (port, ip, rise, fall) = (None, None, None, None);
        Self { is_enabled: true, port, ip, interval, changing_interval, down_interval, rise, fall }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Check {
    /// `None` leaves it to [`Self::kind`].
    pub kind: Option<Kind>,
    pub port: Option<u16>,
    pub schedule: Schedule,
    pub on_down: OnDown,
    pub on_up: OnUp,
    /// Stands in for the backend's.
    pub tls: Option<ServerTls>,
    /// Whether the backend's PROXY header is sent. `None` means only to the traffic port.
    pub send_proxy: Option<bool>,
    /// `None` means the backend's on the traffic port, and HTTP/1.1 on another.
    pub protocol: Option<Protocol>,
    pub request: Request,
    /// Empty means [`Self::USUAL_STATUSES`].
    pub expect_status: Vec<Statuses>,
    pub drain_status: Vec<Statuses>,
    /// The only step, or what an HTTP response's body must hold.
    pub step: Step,
    pub steps: Vec<Step>,
    /// For gRPC. `None` asks about the whole server.
    pub service: Option<String>,
}

pub type Statuses = RangeInclusive<u16>;

impl Check {
    pub const USUAL_STATUSES: Statuses = 200..=399;

    /// The kind that is named, or else the one that its keys suggest, or else `usual`.
    pub fn kind(&self, usual: Kind) -> Kind {
        let is_http = self.request != Request::default()
            || !(self.expect_status.is_empty() && self.drain_status.is_empty());
        match self.kind {
            Some(kind) => kind,
            None if self.service.is_some() => Kind::Grpc,
            None if is_http => Kind::Http,
            None if !self.steps.is_empty() || self.step.bytes_to_send().is_some() => Kind::Tcp,
            None => usual,
        }
    }

    /// The port of `server`'s checks, unless that is where its traffic goes.
    pub fn other_port(&self, server: &Server) -> Option<u16> {
        server.check.port.or(self.port).filter(|&port| Some(port) != server.address.port())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Tcp,
    Tls,
    Http,
    Https,
    /// The gRPC health checking protocol.
    Grpc,
}

/// When checks run, and how many make a difference. It does not depend on the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub interval: Duration,
    /// While the last result contradicts the server's state.
    pub changing_interval: Option<Duration>,
    pub down_interval: Option<Duration>,
    pub timeout: Duration,
    pub rise: u32,
    pub fall: u32,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(2),
            changing_interval: None,
            down_interval: None,
            timeout: Duration::from_secs(2),
            rise: 2,
            fall: 3,
        }
    }
}

/// What becomes of the connections in use when checks take a server down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OnDown {
    #[default]
    Keep,
    Close,
}

/// What becomes of the backups' connections when checks bring another server back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OnUp {
    #[default]
    Keep,
    CloseBackups,
}

/// What is not set makes `GET /`, with the server's own address as its host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub method: Option<String>,
    pub path: Option<String>,
    pub host: Option<String>,
    pub headers: Vec<(String, Payload)>,
    pub body: Option<Payload>,
    /// It then has no header that is not given.
    pub is_http_1_0: bool,
}

/// Text that a check sends. It may have a password in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Payload {
    pub text: Secret,
    /// With `${NAME}` in place of each variable's value. This is what is printed.
    pub written: String,
}

/// Something to send, and then something to wait for. A loaded configuration has at most one form
/// of each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub send: Option<Payload>,
    pub send_hex: Option<Vec<u8>>,
    pub expect: Option<String>,
    pub expect_hex: Option<Vec<u8>>,
    pub expect_regex: Option<Pattern>,
    /// The answer must not match it.
    pub reject_regex: Option<Pattern>,
}

impl Step {
    pub fn bytes_to_send(&self) -> Option<&[u8]> {
        self.send.as_ref().map(|send| send.text.expose().as_bytes()).or(self.send_hex.as_deref())
    }

    pub fn expected_bytes(&self) -> Option<&[u8]> {
        self.expect.as_deref().map(str::as_bytes).or(self.expect_hex.as_deref())
    }
}

/// Taking a server out for what its traffic shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Eject {
    /// In a row.
    pub failures: u32,
    /// Responses that count as failures.
    pub statuses: Vec<Statuses>,
    pub duration: Duration,
    /// Ejections in close succession double in length up to this. `None` means ten times `duration`.
    pub max_duration: Option<Duration>,
    /// How many servers stay in service whatever they do.
    pub min_servers: u32,
}

impl Eject {
    pub fn longest(&self) -> Duration {
        self.max_duration.unwrap_or(self.duration.saturating_mul(10))
    }
}

impl Default for Eject {
    fn default() -> Self {
        Self {
            failures: 5,
            statuses: Vec::new(),
            duration: Duration::from_secs(10),
            max_duration: None,
            min_servers: 1,
        }
    }
}
