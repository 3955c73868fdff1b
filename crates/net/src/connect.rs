//! Connecting to a server.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily};
use stillwell_config::{Address, TcpOptions};

use crate::{Stream, options};

/// Connects to `address`. The caller bounds the time, and resolves every name but `localhost`.
///
/// A Unix socket whose backlog is full gives [`io::ErrorKind::WouldBlock`].
pub async fn connect(address: &Address, tcp: &TcpOptions) -> io::Result<Stream> {
    match address {
        Address::Ip(address) => connect_tcp(*address, tcp).await,
        Address::Host { port, .. } if address.is_local() => connect_loopback(*port, tcp).await,
        Address::Host { .. } => Err(io::Error::other("the name has not been resolved")),
        Address::Unix(path) => {
            let socket = options::socket(AddressFamily::UNIX)?;
            net::connect(&socket, &options::unix_name(path)?)?;
            Stream::register(socket)
        }
    }
}

/// A server on `localhost` may listen on either family. Where there is no IPv6, the first error is
/// the one that says something.
async fn connect_loopback(port: u16, tcp: &TcpOptions) -> io::Result<Stream> {
    match connect_tcp((Ipv4Addr::LOCALHOST, port).into(), tcp).await {
        Err(first) => connect_tcp((Ipv6Addr::LOCALHOST, port).into(), tcp).await.or(Err(first)),
        connected => connected,
    }
}

async fn connect_tcp(address: SocketAddr, tcp: &TcpOptions) -> io::Result<Stream> {
    let socket = options::tcp_socket(address, tcp)?;
    if let Some(source) = tcp.source {
        net::bind(&socket, &SocketAddr::new(source, 0))?;
    }
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    let stream = Stream::register(socket)?;
    stream.connected().await?;
    Ok(stream)
}
