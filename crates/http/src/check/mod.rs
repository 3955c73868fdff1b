//! The active checks of HTTP and TCP backends. Each makes a connection of its own.

mod dialogue;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod http;
mod response;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use stillwell_config::health::{Check, Kind, Step};
use stillwell_config::http::{Backend as HttpBackend, Protocol};
use stillwell_config::tcp::Backend as TcpBackend;
use stillwell_config::tls::ServerTls;
use stillwell_config::transport::{Approach, ProxyVersion};
use stillwell_config::{Address, Pooling, Server, TcpOptions};
use stillwell_runtime::StartError;
use stillwell_runtime::health::{Finding, Layer, Probe, Progress};
use stillwell_runtime::names::Names;
use stillwell_runtime::net::tls::SetupError;
use stillwell_runtime::net::{self, Buffer, Deadline, Stream};

use crate::transport::{Securer, announce_self, setup_error};

/// What an error at the start names.
const PART: &str = "check of backend";
/// How much of an answer a check looks at.
const READ_LIMIT: usize = 64 << 10;
/// How long a server gets to finish its answer once the result is known.
const PARTING: Duration = Duration::from_millis(250);

/// The check of one server.
#[derive(PartialEq)]
pub(crate) struct Checker {
    config: Arc<Check>,
    kind: Kind,
    /// As it was configured.
    server: Address,
    /// `None` if it is the traffic's.
    port: Option<u16>,
    /// Likewise.
    ip: Option<IpAddr>,
    route: Route,
    /// There is one exactly if the route is encrypted.
    securer: Option<Securer>,
    tcp: TcpOptions,
}

/// What is spoken on a port.
#[derive(Clone, Copy, PartialEq)]
struct Route {
    proxy: Option<ProxyVersion>,
    is_encrypted: bool,
    protocol: Protocol,
}

impl Route {
    /// On the `traffic`'s port a check goes the way that that does, and on another it starts plain.
    fn of_check(config: &Check, kind: Kind, traffic: Self, server: &Server) -> Self {
        let is_on_traffic_port = config.other_port(server).is_none() && server.check.ip.is_none();
        let only_connects = kind == Kind::Tcp && steps(config).is_empty();
        Self {
            proxy: traffic.proxy.filter(|_| {
                server.takes_proxy_header && config.send_proxy.unwrap_or(is_on_traffic_port)
            }),
            is_encrypted: matches!(kind, Kind::Tls | Kind::Https)
                || config.tls.is_some()
                || is_on_traffic_port && traffic.is_encrypted && server.takes_tls && !only_connects,
            protocol: match config.protocol {
                _ if kind == Kind::Grpc => Protocol::Http2,
                _ if config.request.is_http_1_0 => Protocol::Http1,
                Some(protocol) => protocol,
                None if is_on_traffic_port => traffic.protocol,
                None => Protocol::Http1,
            },
        }
    }
}

impl Checker {
    /// One for each server, if the backend has a check.
    pub(crate) fn for_http(name: &str, config: &HttpBackend) -> Result<Vec<Self>, StartError> {
        let HttpBackend { pooling, approach, protocol, health, .. } = config;
        let Some(check) = &health.check else { return Ok(Vec::new()) };
        let each = Self::each(check, pooling, approach, Some(*protocol));
        each.map_err(setup_error(crate::PROTOCOL, PART, name))
    }

    pub(crate) fn for_tcp(name: &str, config: &TcpBackend) -> Result<Vec<Self>, StartError> {
        let Some(check) = &config.health.check else { return Ok(Vec::new()) };
        let each = Self::each(check, &config.pooling, &config.approach, None);
        each.map_err(setup_error(crate::tcp::PROTOCOL, PART, name))
    }

    /// `protocol` is what the backend speaks to its servers, or `None` in TCP mode.
    fn each(
        config: &Check,
        pooling: &Pooling,
        approach: &Approach,
        protocol: Option<Protocol>,
    ) -> Result<Vec<Self>, SetupError> {
        let kind = config.kind(if protocol.is_some() { Kind::Http } else { Kind::Tcp });
        let traffic = Route {
            proxy: approach.send_proxy,
            is_encrypted: approach.tls.is_some(),
            protocol: protocol.unwrap_or(Protocol::Http1),
        };
        let shared = Arc::new(config.clone());
        let checker = |server: &Server| Self {
            config: Arc::clone(&shared),
            kind,
            server: server.address.clone(),
            port: config.other_port(server),
            ip: server.check.ip,
            route: Route::of_check(config, kind, traffic, server),
            securer: None,
            tcp: pooling.tcp,
        };
        let mut each: Vec<_> = pooling.servers.iter().map(checker).collect();
        if each.iter().any(|checker| checker.route.is_encrypted) {
            // A resumed session would not show that the certificate has expired.
            let tls = config.tls.clone().unwrap_or_else(|| ServerTls {
                resumption: false,
                ..approach.tls.clone().unwrap_or_default()
            });
            for (checker, securer) in each.iter_mut().zip(Securer::each(&tls, &pooling.servers)?) {
                checker.securer = checker.route.is_encrypted.then_some(securer);
            }
        }
        Ok(each)
    }

    /// Where to check `address`, which is one of the server's.
    fn aim(&self, address: &Address) -> Address {
        match (self.ip, self.port.or(address.port())) {
            (Some(ip), Some(port)) => SocketAddr::new(ip, port).into(),
            (_, port) => port.map_or_else(|| address.clone(), |port| address.with_port(port)),
        }
    }

    async fn run(
        &self,
        names: &Names,
        address: &Address,
        awaited: &mut String,
        progress: &Progress,
    ) -> io::Result<Finding> {
        let (route, is_raw) = (self.route, matches!(self.kind, Kind::Tcp | Kind::Tls));
        "the connection".clone_into(awaited);
        let mut stream = names.connect_member(&self.server, &self.aim(address), &self.tcp).await?;
        if let Some(version) = route.proxy {
            announce_self(version, &mut stream).await?;
        }
        if let Some(securer) = &self.securer {
            "the TLS handshake".clone_into(awaited);
            progress.layer.set(Layer::Tls);
            let offer: &[&[u8]] = match route.protocol {
                _ if is_raw => &[],
                Protocol::Auto => &[b"h2", b"http/1.1"],
                Protocol::Http1 => &[b"http/1.1"],
                Protocol::Http2 => &[b"h2"],
            };
            securer.secure(&mut stream, offer).await?;
        }
        if !is_raw || !steps(&self.config).is_empty() {
            progress.layer.set(Layer::Application);
        }
        if is_raw {
            let finding = dialogue::hold(&mut stream, steps(&self.config), awaited).await;
            part(stream);
            return finding;
        }
        "the response".clone_into(awaited);
        let question = http::Question {
            config: &self.config,
            is_grpc: self.kind == Kind::Grpc,
            server: self.aim(if self.server.is_service() { address } else { &self.server }),
            progress,
        };
        if route.protocol == Protocol::Http2 || stream.application_protocol() == Some(b"h2") {
            return question.ask_in_http2(stream).await;
        }
        let finding = question.ask_in_http1(&mut stream).await;
        part(stream);
        finding
    }
}

impl Probe for Checker {
    async fn check(
        &self,
        names: &Names,
        address: &Address,
        deadline: &mut Deadline,
        progress: &Progress,
    ) -> Finding {
        let mut awaited = String::new();
        match deadline.bound(self.run(names, address, &mut awaited, progress)).await {
            Ok(Ok(finding)) => finding,
            Ok(Err(error)) if net::is_exhaustion(&error) => Finding::Inconclusive,
            Ok(Err(error)) => Finding::Fail(format!("waiting for {awaited}: {error}")),
            Err(_) => Finding::TimedOut(format!("timed out waiting for {awaited}")),
        }
    }
}

fn steps(config: &Check) -> &[Step] {
    match config {
        Check { step, steps, .. } if *step == Step::default() => steps,
        Check { step, .. } => std::slice::from_ref(step),
    }
}

/// Closing with input unread would reset the connection, which many servers log as an error.
fn part(mut stream: Stream) {
    net::spawn(async move {
        stream.shutdown();
        let mut rest = Buffer::new();
        let read = async {
            while rest.len() < READ_LIMIT && matches!(stream.read(&mut rest).await, Ok(1..)) {}
        };
        let _ = Deadline::after(PARTING).bound(read).await;
    });
}

fn is_rejected(step: &Step, bytes: &[u8]) -> bool {
    step.reject_regex.as_ref().is_some_and(|pattern| pattern.is_match(bytes))
}

/// Where what `step` expects first ends in `bytes`.
fn find_expected(step: &Step, bytes: &[u8]) -> Option<usize> {
    match (step.expected_bytes(), &step.expect_regex) {
        (Some(expected @ [_, ..]), _) => {
            let start = bytes.windows(expected.len()).position(|window| window == expected)?;
            Some(start + expected.len())
        }
        (_, Some(pattern)) => Some(pattern.find(bytes)?.end()),
        _ => Some(0),
    }
}
