//! What a server hears before a client's first bytes: a PROXY header, and then TLS.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use stillwell_config::http::{self, Protocol};
use stillwell_config::tls::ServerTls;
use stillwell_config::transport::{self, ProxyVersion};
use stillwell_config::{Pooling, Server, TcpOptions, tcp};
use stillwell_runtime::StartError;
use stillwell_runtime::net::proxy::{self, Ends};
use stillwell_runtime::net::tls::{Connector, SetupError, Witness};
use stillwell_runtime::net::{Buffer, Deadline, Stream};

use super::{HTTP, HTTP1, HTTP2, TCP, setup_error};

const WARN_EVERY: Duration = Duration::from_secs(10);

/// The way to one of a backend's servers. Two are equal if they make the same connections.
pub(crate) struct Approach {
    send_proxy: Option<ProxyVersion>,
    securer: Option<Securer>,
    protocols: Vec<Vec<u8>>,
    needs_http2: bool,
    /// The runtime sets these before the socket comes here.
    tcp: TcpOptions,
    protocol: &'static str,
    backend: String,
    /// Whether the last introduction failed. Only the first of a run is logged.
    is_failing: AtomicBool,
    witness: Witness,
}

impl PartialEq for Approach {
    fn eq(&self, other: &Self) -> bool {
        (self.send_proxy, self.needs_http2, self.tcp)
            == (other.send_proxy, other.needs_http2, other.tcp)
            && self.securer == other.securer
            && (self.securer.is_none() || self.protocols == other.protocols)
    }
}

impl Approach {
    /// One for each server, to speak `protocol` to it.
    pub(crate) fn for_http(
        name: &str,
        config: &http::Backend,
        protocol: Protocol,
    ) -> Result<Vec<Self>, StartError> {
        let protocols: &[_] = match protocol {
            Protocol::Auto => &[HTTP2, HTTP1],
            Protocol::Http1 => &[HTTP1],
            Protocol::Http2 => &[HTTP2],
        };
        let mut each = Self::each(HTTP, name, &config.approach, &config.pooling, protocols)?;
        each.iter_mut().for_each(|it| it.needs_http2 = protocol == Protocol::Http2);
        Ok(each)
    }

    /// One for each server.
    pub(crate) fn for_tcp(name: &str, config: &tcp::Backend) -> Result<Vec<Self>, StartError> {
        let names = config.approach.tls.iter().flat_map(|tls| &tls.alpn);
        let protocols: Vec<_> = names.map(String::as_bytes).collect();
        Self::each(TCP, name, &config.approach, &config.pooling, &protocols)
    }

    fn each(
        protocol: &'static str,
        name: &str,
        config: &transport::Approach,
        pooling: &Pooling,
        protocols: &[&[u8]],
    ) -> Result<Vec<Self>, StartError> {
        let securers = config.tls.as_ref().map(|tls| Securer::each(tls, &pooling.servers));
        let securers = securers.transpose().map_err(setup_error(protocol, "backend", name))?;
        let mut securers = securers.into_iter().flatten();
        let approach = |server: &Server| Self {
            send_proxy: config.send_proxy.filter(|_| server.takes_proxy_header),
            securer: securers.next().filter(|_| server.takes_tls),
            protocols: protocols.iter().map(|name| name.to_vec()).collect(),
            needs_http2: false,
            tcp: pooling.tcp,
            protocol,
            backend: name.to_owned(),
            is_failing: AtomicBool::new(false),
            witness: witness(protocol, name, server),
        };
        Ok(pooling.servers.iter().map(approach).collect())
    }

    /// A dial's part. It belongs to no client, so it can do nothing that must follow a header. If
    /// there is to be one, it gives what the connection's first client has to finish.
    pub(crate) async fn greet(
        self: &Arc<Self>,
        stream: &mut Stream,
    ) -> io::Result<Option<Introduction>> {
        if self.send_proxy.is_some() {
            return Ok(Some(Introduction(Arc::clone(self))));
        }
        self.secure(stream).await.map(|()| None)
    }

    async fn secure(&self, stream: &mut Stream) -> io::Result<()> {
        let Some(securer) = &self.securer else { return Ok(()) };
        Box::pin(securer.secure(stream, &self.protocols)).await?;
        stream.report_tls_failure_to(Arc::clone(&self.witness));
        if self.needs_http2 && stream.application_protocol() != Some(HTTP2) {
            let cause = "protocol is \"http2\", but the server did not agree to h2 by ALPN";
            return Err(io::Error::other(cause));
        }
        Ok(())
    }
}

/// What a connection still needs, after which it is one client's alone. It goes with the connection,
/// since a reload may come between the dial and the lease.
pub(crate) struct Introduction(Arc<Approach>);

impl Introduction {
    /// The caller has set `deadline`.
    pub(crate) async fn make(
        self,
        stream: &mut Stream,
        source: Option<SocketAddr>,
        destination: Option<SocketAddr>,
        deadline: &mut Deadline,
    ) -> io::Result<()> {
        let Approach { send_proxy, protocol, backend, is_failing, .. } = &*self.0;
        let Some(version) = *send_proxy else { return Ok(()) };
        let introduction = Box::pin(deadline.bound(async {
            announce(version, ends(source, destination), stream).await?;
            self.0.secure(stream).await
        }));
        let result = introduction.await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        if is_failing.load(Ordering::Relaxed) != result.is_err() {
            is_failing.store(result.is_err(), Ordering::Relaxed);
            if let Err(error) = &result {
                let error = error.to_string();
                tracing::warn!(%protocol, %backend, ?error, "cannot connect after the PROXY header");
            }
        }
        result
    }
}

/// In TLS 1.3 a server judges our certificate after our handshake has ended, so its refusal comes
/// with a later read, and would pass for any lost connection.
fn witness(protocol: &'static str, backend: &str, server: &Server) -> Witness {
    let (backend, server) = (backend.to_owned(), server.address.clone());
    let quiet_until = Mutex::new(Instant::now());
    Arc::new(move |error| {
        let mut quiet_until = quiet_until.lock().unwrap_or_else(PoisonError::into_inner);
        let (now, error) = (Instant::now(), error.to_string());
        if now >= *quiet_until {
            *quiet_until = now + WARN_EVERY;
            tracing::warn!(%protocol, %backend, %server, ?error, "TLS failed after its handshake");
        }
    })
}

/// Starts TLS with one server, under the name that the configuration has for it.
pub(crate) struct Securer {
    connector: Connector,
    host: String,
    /// Without its `server_name`, which counts only through `host`.
    config: Arc<ServerTls>,
}

impl PartialEq for Securer {
    fn eq(&self, other: &Self) -> bool {
        self.host == other.host && self.config == other.config
    }
}

impl Securer {
    /// One for each of `servers`.
    pub(crate) fn each(tls: &ServerTls, servers: &[Server]) -> Result<Vec<Self>, SetupError> {
        let hosts: Vec<_> = servers.iter().map(|server| tls.name_of(server)).collect();
        let config = Arc::new(ServerTls { server_name: None, ..tls.clone() });
        let securer = |(connector, host)| Self { connector, host, config: Arc::clone(&config) };
        Ok(Connector::for_each(tls, &hosts)?.into_iter().zip(hosts).map(securer).collect())
    }

    /// The caller bounds the time.
    pub(crate) async fn secure(
        &self,
        stream: &mut Stream,
        protocols: &[impl AsRef<[u8]>],
    ) -> io::Result<()> {
        let Self { connector, host, .. } = self;
        let protocols = protocols.iter().map(|name| name.as_ref().to_vec()).collect();
        connector.connect_offering(stream, host, protocols).await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start TLS with {host}: {error}"))
        })
    }
}

/// The header for a connection of our own, such as a check's. Version 1 has no word for that, and
/// some servers refuse `UNKNOWN`, so it gives the connection's own addresses.
pub(crate) async fn announce_self(version: ProxyVersion, stream: &mut Stream) -> io::Result<()> {
    let ends = match version {
        ProxyVersion::V1 => ends(stream.local_address(), stream.peer_address()),
        ProxyVersion::V2 => None,
    };
    announce(version, ends, stream).await
}

async fn announce(
    version: ProxyVersion,
    ends: Option<Ends>,
    stream: &mut Stream,
) -> io::Result<()> {
    let mut header = Buffer::new();
    proxy::write(version, ends, &mut header);
    stream.write_all(&header).await
}

fn ends(source: Option<SocketAddr>, destination: Option<SocketAddr>) -> Option<Ends> {
    Some(Ends { source: source?, destination: destination? })
}
