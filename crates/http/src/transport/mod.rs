//! What lies under HTTP and TCP on a connection: TLS and the PROXY protocol.

mod approach;
mod entrance;

pub(crate) use approach::{Approach, Introduction, Securer, announce_self};
pub(crate) use entrance::Entrance;
use stillwell_config::Config;
use stillwell_runtime::StartError;
use stillwell_runtime::net::tls::{Acceptor, SetupError};

use crate::check::Checker;
use crate::{PROTOCOL as HTTP, tcp::PROTOCOL as TCP};

/// The names of HTTP's versions in ALPN.
const HTTP2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";

/// Finds the first certificate or key that would keep HTTP or TCP from starting.
pub fn check_certificates(config: &Config) -> Result<(), StartError> {
    for (name, backend) in &config.http.backend {
        Approach::for_http(name, backend, backend.protocol)?;
        Checker::for_http(name, backend)?;
    }
    for (name, backend) in &config.tcp.backend {
        Approach::for_tcp(name, backend)?;
        Checker::for_tcp(name, backend)?;
    }
    let http = config.http.listener.iter().map(|(name, it)| (HTTP, name, &it.entrance));
    let tcp = config.tcp.listener.iter().map(|(name, it)| (TCP, name, &it.entrance));
    for (protocol, name, entrance) in http.chain(tcp) {
        if let Some(tls) = &entrance.tls {
            Acceptor::terminating(tls, &[]).map_err(setup_error(protocol, "listener", name))?;
        }
    }
    Ok(())
}

pub(crate) fn setup_error(
    protocol: &'static str,
    part: &'static str,
    name: &str,
) -> impl FnOnce(SetupError) -> StartError {
    move |error| StartError::Tls { protocol, part, name: name.to_owned(), error }
}
