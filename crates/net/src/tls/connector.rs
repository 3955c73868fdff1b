//! A backend's end of a handshake.

use std::io;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection};
use stillwell_config::tls::{
    Algorithms, BackendTls, PemFile, ServerTls, TlsMode, Verification, Version,
};

use super::algorithms::{provider, versions};
use super::handshake::{self, Place};
use super::trust::{Roots, ServerCheck};
use super::{Session, SetupError, certificate, files};
use crate::{Buffer, Stream};

/// rustls keeps eight tickets for a name, and is given room to spare.
const SESSIONS_KEPT: usize = 16;

pub struct Connector {
    config: Arc<ClientConfig>,
    place: Place,
}

impl Connector {
    /// For PostgreSQL, whose servers resume no sessions. As in libpq, roots that are given are used
    /// in every mode.
    pub fn new(tls: &BackendTls, protocol: &[u8]) -> Result<Self, SetupError> {
        let verification = match tls.mode {
            TlsMode::VerifyFull => Verification::VerifyFull,
            mode if mode == TlsMode::VerifyCa || tls.ca.is_some() => Verification::VerifyCa,
            _ => Verification::Require,
        };
        let identity = tls.certificate.as_ref().zip(tls.key.as_ref());
        let mut config =
            config(verification, tls.ca.as_ref(), identity, tls.min_version, &tls.algorithms)?;
        config.alpn_protocols = vec![protocol.to_vec()];
        Ok(Self { config: Arc::new(config), place: Place::Aside })
    }

    /// For HTTP and TCP: one connector for each of `hosts`, since servers that share a name need
    /// not know each other's sessions.
    pub fn for_each(tls: &ServerTls, hosts: &[String]) -> Result<Vec<Self>, SetupError> {
        let identity = tls.certificate.as_ref().map(|it| (it, tls.key.as_ref().unwrap_or(it)));
        let common = config(tls.mode, tls.ca.as_ref(), identity, tls.min_version, &tls.algorithms)?;
        let connector = |host: &String| {
            ServerName::try_from(host.as_str()).map_err(|_| SetupError::Name(host.clone()))?;
            let mut config = common.clone();
            if tls.resumption {
                config.resumption = Resumption::in_memory_sessions(SESSIONS_KEPT);
            }
            Ok(Self { config: Arc::new(config), place: Place::Here })
        };
        hosts.iter().map(connector).collect()
    }

    /// Like [`Acceptor::accept`](super::Acceptor::accept). `host` is a name, which is sent as SNI,
    /// or an IP address.
    pub async fn connect(&self, stream: &mut Stream, host: &str) -> io::Result<()> {
        self.connect_offering(stream, host, self.config.alpn_protocols.clone()).await
    }

    /// The same, with the caller's choice of application protocols.
    pub async fn connect_offering(
        &self,
        stream: &mut Stream,
        host: &str,
        protocols: Vec<Vec<u8>>,
    ) -> io::Result<()> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connection = ClientConnection::new_with_alpn(Arc::clone(&self.config), name, protocols);
        let session = Session::new(connection.map_err(io::Error::other)?.into());
        let mut session = handshake::run(stream, session, Buffer::new(), self.place).await?;
        session.end_point = session.peer_certificate().and_then(certificate::end_point);
        stream.encrypt(session);
        Ok(())
    }
}

/// It resumes nothing. `identity` is a certificate's file and its key's.
fn config(
    verification: Verification,
    ca: Option<&PemFile>,
    identity: Option<(&PemFile, &PemFile)>,
    least: Version,
    algorithms: &Algorithms,
) -> Result<ClientConfig, SetupError> {
    let roots = || ca.map_or_else(files::system_roots, files::certificates).map(Roots::new);
    let check = match verification {
        Verification::Require => ServerCheck::Nothing,
        Verification::VerifyCa => ServerCheck::Chain(roots()?),
        Verification::VerifyFull => ServerCheck::ChainAndName(roots()?),
    };
    let builder = ClientConfig::builder_with_provider(provider(algorithms))
        .with_protocol_versions(&versions(least, algorithms))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(check));
    let mut config = match identity {
        Some((certificate, key)) => {
            let identity = SingleCertAndKey::from(files::identity(certificate, key)?);
            builder.with_client_cert_resolver(Arc::new(identity))
        }
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    Ok(config)
}
