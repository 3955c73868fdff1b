//! Where a socket listens or connects.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

/// The room in `sockaddr_un`, less the final zero.
const MAX_UNIX_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Ip(SocketAddr),
    /// Resolved while the proxy runs. It may be [a service's](Self::is_service).
    Host {
        name: String,
        port: u16,
    },
    /// The socket's own path, not its directory. See also [`Self::abstract_name`].
    Unix(PathBuf),
}

/// Why text is not an address. No variant repeats the text, which may be a URL with a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("the address is empty")]
    Empty,
    #[error("expected `host:port`, not a URL or a login")]
    Url,
    #[error("the port is missing: write `host:port`")]
    NoPort,
    #[error("the port must be a number from 0 to 65535")]
    Port,
    #[error("an IPv6 address goes in brackets, followed by the port: `[::1]:5432`")]
    Ipv6,
    #[error("the host is not a valid IPv4 address")]
    Ipv4,
    #[error("a host name is made of letters, digits, `-` and `_`, with single dots between parts")]
    HostName,
    #[error("a Unix socket's path has at most {MAX_UNIX_PATH} bytes, and this one has {0}")]
    PathTooLong(usize),
    #[error("a Unix socket's path cannot hold a zero byte")]
    PathHasZero,
}

impl Address {
    pub fn unix(path: impl Into<PathBuf>) -> Result<Self, AddressError> {
        let path = path.into();
        match path.as_os_str().as_encoded_bytes() {
            [] => Err(AddressError::Empty),
            bytes if bytes.len() > MAX_UNIX_PATH => Err(AddressError::PathTooLong(bytes.len())),
            bytes if bytes.contains(&0) => Err(AddressError::PathHasZero),
            _ => Ok(Self::Unix(path)),
        }
    }

    /// Of a Unix socket that has no file. Its path is this after a zero byte, as the kernel has it.
    pub fn abstract_name(&self) -> Option<&str> {
        let Self::Unix(path) = self else { return None };
        path.to_str()?.strip_prefix('\0')
    }

    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Ip(address) => Some(address.port()),
            Self::Host { port, .. } => Some(*port),
            Self::Unix(_) => None,
        }
    }

    /// The same host. A Unix socket has no port, and stays as it is.
    pub fn with_port(&self, port: u16) -> Self {
        let mut address = self.clone();
        match &mut address {
            Self::Ip(address) => address.set_port(port),
            Self::Host { port: own, .. } => *own = port,
            Self::Unix(_) => {}
        }
        address
    }

    /// Whether it is a name such as `_http._tcp.app`, whose SRV records give hosts and ports.
    pub fn is_service(&self) -> bool {
        matches!(self, Self::Host { name, port: 0 } if name.starts_with('_'))
    }

    /// Whether it is known, without a look-up, that only this machine can reach the address.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Ip(address) => address.ip().to_canonical().is_loopback(),
            Self::Host { name, .. } => name == "localhost",
            Self::Unix(_) => true,
        }
    }
}

/// Takes `1.2.3.4:port`, `[v6]:port`, `name:port`, `/path`, `unix:path` and `@name`. As in HAProxy, `*:port`
/// and `:port` stand for `0.0.0.0:port`.
impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        if let Some(path) = text.strip_prefix("unix:") {
            return Self::unix(path);
        }
        if let Some(name) = text.strip_prefix('@') {
            return Self::unix(name).map(|_| Self::Unix(format!("\0{name}").into()));
        }
        if text.is_empty() || text.starts_with('/') {
            return Self::unix(text);
        }
        if text.contains("://") || text.contains('@') {
            return Err(AddressError::Url);
        }
        if let Ok(address) = text.parse() {
            return Ok(Self::Ip(address));
        }
        if text.ends_with(']') || text.parse::<Ipv6Addr>().is_ok() {
            return Err(AddressError::Ipv6);
        }
        let service = text.starts_with('_').then_some((text, "0"));
        let (host, port) = text.rsplit_once(':').or(service).ok_or(AddressError::NoPort)?;
        if !port.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(AddressError::Port);
        }
        let port = port.parse().map_err(|_| AddressError::Port)?;
        if matches!(host, "" | "*") {
            return Ok(Self::Ip((Ipv4Addr::UNSPECIFIED, port).into()));
        }
        check_host_name(host)?;
        Ok(Self::Host { name: host.to_ascii_lowercase(), port })
    }
}

pub(crate) fn check_host_name(host: &str) -> Result<(), AddressError> {
    if host.contains([':', '[']) {
        return Err(AddressError::Ipv6);
    }
    if host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return Err(AddressError::Ipv4);
    }
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let name = host.strip_suffix('.').unwrap_or(host);
    if name.len() > 253 || !name.split('.').all(is_label) {
        return Err(AddressError::HostName);
    }
    Ok(())
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Ip(address)
    }
}

/// Writes the form that [`FromStr`] reads.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => write!(formatter, "{address}"),
            Self::Host { name, .. } if self.is_service() => formatter.write_str(name),
            Self::Host { name, port } => write!(formatter, "{name}:{port}"),
            Self::Unix(_) if let Some(name) = self.abstract_name() => write!(formatter, "@{name}"),
            Self::Unix(path) if path.is_absolute() => write!(formatter, "{}", path.display()),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_prints_as_it_was_written() {
        for text in [
            "127.0.0.1:0",
            "[::1]:5432",
            "[fe80::1%2]:80",
            "db_1.example.:65535",
            "/run/a b.sock",
            "unix:web.sock",
            "@web",
            "_http._tcp.app",
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_star_or_no_host_is_every_ipv4_interface() {
        assert_eq!("*:80".parse::<Address>(), "0.0.0.0:80".parse());
        assert_eq!(":80".parse::<Address>(), "0.0.0.0:80".parse());
    }

    #[test]
    fn each_mistake_is_named() {
        let long = format!("/{}", "a".repeat(200));
        for (text, error) in [
            ("", AddressError::Empty),
            ("unix:", AddressError::Empty),
            ("db", AddressError::NoPort),
            ("db:", AddressError::Port),
            ("db:+1", AddressError::Port),
            ("127.0.0.1:65536", AddressError::Port),
            ("[::1]:http", AddressError::Port),
            ("::1", AddressError::Ipv6),
            ("[::1]", AddressError::Ipv6),
            ("::1:65000", AddressError::Ipv6),
            ("10.0.0.256:80", AddressError::Ipv4),
            ("a..b:80", AddressError::HostName),
            ("a b:80", AddressError::HostName),
            ("http://a:80", AddressError::Url),
            ("/a\0b", AddressError::PathHasZero),
            (&long, AddressError::PathTooLong(201)),
        ] {
            assert_eq!(text.parse::<Address>(), Err(error), "{text:?}");
        }
    }
}
