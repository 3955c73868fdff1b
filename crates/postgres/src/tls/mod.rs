//! How PostgreSQL's protocol starts TLS, towards clients and towards servers.
//!
//! In both directions, a byte that arrives in clear beyond the negotiation ends the connection.
//! Anybody on the path could have sent it.

mod clients;
mod servers;

pub(crate) use clients::{Entrance, starts_handshake};
pub(crate) use servers::{Encryption, Transport, connector};
use stillwell_config::postgres::Section;
use stillwell_runtime::StartError;
use stillwell_runtime::net::tls::SetupError;

/// The protocol's name in ALPN.
pub(crate) const PROTOCOL: &[u8] = b"postgresql";

/// The two answers to a request for encryption.
pub(crate) const AGREED: u8 = b'S';
pub(crate) const DECLINED: u8 = b'N';

/// Finds the first certificate or key that would keep `section` from starting.
pub fn check_certificates(section: &Section) -> Result<(), StartError> {
    for (name, config) in &section.backend {
        connector(name, config)?;
    }
    for (name, config) in &section.listener {
        Entrance::new(config).map_err(setup_error("listener", name))?;
    }
    Ok(())
}

pub(crate) fn setup_error(part: &'static str, name: &str) -> impl FnOnce(SetupError) -> StartError {
    move |error| StartError::Tls { protocol: crate::PROTOCOL, part, name: name.to_owned(), error }
}
