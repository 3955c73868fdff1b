//! What is known of a client from its connection.

use std::net::SocketAddr;

use stillwell_net::tls::{Subject, Terms};

#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// `None` on a Unix socket.
    pub source: Option<SocketAddr>,
    /// The address that the client connected to.
    pub destination: Option<SocketAddr>,
    pub is_tls: bool,
    /// `None` unless TLS ends here.
    pub tls: Option<Terms>,
    /// What the client asked for by SNI, in lower case.
    pub server_name: Option<String>,
    /// Whom the client's certificate names, if it has shown one. That has been verified.
    pub subject: Option<Subject>,
}

impl Origin {
    pub const UNKNOWN: &Self = &Self {
        source: None,
        destination: None,
        is_tls: false,
        tls: None,
        server_name: None,
        subject: None,
    };
}
