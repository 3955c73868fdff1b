//! A backend's end.

use std::collections::BTreeMap;
use std::fmt;

use stillwell_config::postgres as config;
use stillwell_config::tls::{BackendTls, ChannelBinding, Negotiation, TlsMode};
use stillwell_config::{Address, TcpOptions};
use stillwell_runtime::StartError;
use stillwell_runtime::names::Names;
use stillwell_runtime::net::tls::Connector;
use stillwell_runtime::net::{Buffer, Stream};

use super::{AGREED, DECLINED, PROTOCOL, setup_error};
use crate::failure::{Failure, Symptom};
use crate::wire::tag::server;
use crate::wire::to_server;

/// What one attempt to connect asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encryption {
    Off,
    IfOffered,
    Required,
}

/// The way to each server that a backend has had, by their slots.
pub(crate) struct Transport {
    connector: Connector,
    config: BackendTls,
    addresses: BTreeMap<usize, Address>,
    tcp: TcpOptions,
    names: Names,
}

pub(crate) fn connector(backend: &str, config: &config::Backend) -> Result<Connector, StartError> {
    Connector::new(&config.tls, PROTOCOL).map_err(setup_error("backend", backend))
}

impl Transport {
    pub(crate) fn new(
        connector: Connector,
        config: &config::Backend,
        addresses: &BTreeMap<usize, Address>,
        names: &Names,
    ) -> Self {
        let (addresses, tcp, names) = (addresses.clone(), config.pooling.tcp, names.clone());
        Self { connector, config: config.tls.clone(), addresses, tcp, names }
    }

    pub(crate) fn channel_binding(&self) -> ChannelBinding {
        self.config.channel_binding
    }

    /// What to try first, and what to try if the server won't have that. As in libpq, a Unix socket
    /// is never encrypted.
    pub(crate) fn choices(&self, server: usize) -> (Encryption, Option<Encryption>) {
        match self.config.mode {
            _ if self.addresses[&server].port().is_none() => (Encryption::Off, None),
            _ if self.channel_binding() == ChannelBinding::Require => (Encryption::Required, None),
            TlsMode::Disable => (Encryption::Off, None),
            TlsMode::Allow => (Encryption::Off, Some(Encryption::Required)),
            TlsMode::Prefer => (Encryption::IfOffered, Some(Encryption::Off)),
            _ => (Encryption::Required, None),
        }
    }

    /// Replaces a connection that has failed. The new one takes its place in the budgets.
    pub(crate) async fn reconnect(
        &self,
        server: usize,
        stream: &mut Stream,
    ) -> Result<(), Failure> {
        stream.shutdown();
        let connected = self.names.connect(&self.addresses[&server], &self.tcp).await;
        *stream = connected.map_err(Failure::unavailable)?;
        Ok(())
    }

    /// Makes a new connection ready for its first packet.
    pub(crate) async fn secure(
        &self,
        server: usize,
        stream: &mut Stream,
        encryption: Encryption,
    ) -> Result<(), Failure> {
        let is_direct = self.config.negotiation == Negotiation::Direct;
        if encryption == Encryption::Off {
            return Ok(());
        } else if !is_direct && !ask(stream).await? {
            let is_required = encryption == Encryption::Required;
            return if is_required { Err(failure("the server does not offer it")) } else { Ok(()) };
        }
        Box::pin(self.connector.connect(stream, &self.host(server))).await.map_err(failure)?;
        if is_direct && stream.application_protocol() != Some(PROTOCOL) {
            return Err(failure("the server did not agree to the ALPN protocol \"postgresql\""));
        }
        Ok(())
    }

    fn host(&self, server: usize) -> String {
        match (&self.config.server_name, &self.addresses[&server]) {
            (Some(name), _) | (None, Address::Host { name, .. }) => name.clone(),
            (None, Address::Ip(address)) => address.ip().to_string(),
            (None, Address::Unix(_)) => "localhost".to_owned(),
        }
    }
}

/// Whether the server agrees to TLS.
async fn ask(stream: &mut Stream) -> Result<bool, Failure> {
    let mut bytes = Buffer::new();
    to_server::ssl_request(&mut bytes);
    stream.write_all(&bytes).await.map_err(Failure::unavailable)?;
    bytes.clear();
    stream.read(&mut bytes).await.map_err(Failure::unavailable)?;
    match *bytes {
        [AGREED] => Ok(true),
        [DECLINED] => Ok(false),
        [] => Err(Failure::unavailable("the login was cut short: the connection was closed")),
        // Nothing has shown yet that these are the server's words, so they are not repeated.
        [server::ERROR, ..] => Err(failure("the server answered the request with an error")),
        [AGREED, ..] => {
            Err(Failure::server_protocol("it sent unencrypted data after agreeing to TLS"))
        }
        _ => Err(Failure::server_protocol("its answer to the request for TLS is invalid")),
    }
}

/// Another of the backend's servers may do better, so this one counts as unreachable.
fn failure(cause: impl fmt::Display) -> Failure {
    Failure::unavailable(format_args!("cannot start TLS: {cause}"))
        .with_symptom(Symptom::UnusableTls)
        .with_hint("Check the backend's tls table, and the server's certificate and log.")
}
