//! A listener's end of a handshake.

use std::io;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::server::{
    NoServerSessionStorage, ResolvesServerCert, ServerSessionMemoryCache, WebPkiClientVerifier,
};
use rustls::sign::SingleCertAndKey;
use rustls::{ServerConfig, ServerConnection};
use stillwell_config::tls::{Algorithms, ClientCertificate, ListenerTls, Termination, Version};

use super::algorithms::{provider, versions};
use super::choice::Certificates;
use super::handshake::{self, Place};
use super::trust::ClientCheck;
use super::{Session, SetupError, certificate, files};
use crate::{Buffer, Stream};

/// For TLS 1.2 clients that take no tickets. All others keep their sessions themselves.
const SESSIONS_KEPT: usize = 4096;

pub struct Acceptor {
    config: Arc<ServerConfig>,
    end_point: Option<Box<[u8]>>,
    place: Place,
}

impl Acceptor {
    /// For PostgreSQL, whose clients resume no sessions. A client that names application protocols
    /// must name `protocol`.
    pub fn new(tls: &ListenerTls, protocol: &[u8]) -> Result<Self, SetupError> {
        let identity = files::identity(&tls.certificate, &tls.key)?;
        let end_point = certificate::end_point(identity.end_entity_cert()?);
        let check = tls.ca.as_ref().map(|ca| ClientCheck::new(ca, tls.crl.as_ref(), false));
        let check = check.transpose()?;
        let mut config =
            config(SingleCertAndKey::from(identity), check, tls.min_version, &tls.algorithms)?;
        config.alpn_protocols = vec![protocol.to_vec()];
        Ok(Self { config: Arc::new(config), end_point, place: Place::Aside })
    }

    /// For HTTP and TCP. The first of `protocols` that a client names is chosen; unless they are
    /// empty, a client that names only others is refused.
    ///
    /// Each acceptor has its own ticket keys, so no session crosses to a listener with other rules.
    pub fn terminating(tls: &Termination, protocols: &[&[u8]]) -> Result<Self, SetupError> {
        let is_required = tls.client_certificate != Some(ClientCertificate::Optional);
        let check = tls.ca.as_ref().map(|ca| ClientCheck::new(ca, tls.crl.as_ref(), is_required));
        let mut config =
            config(Certificates::new(tls)?, check.transpose()?, tls.min_version, &tls.algorithms)?;
        config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
        if tls.resumption {
            if tls.tickets {
                config.ticketer = Ticketer::new()?;
            }
            config.session_storage = ServerSessionMemoryCache::new(SESSIONS_KEPT);
            config.send_tls13_tickets = 2;
        }
        Ok(Self { config: Arc::new(config), end_point: None, place: Place::Here })
    }

    /// `heard` is what has been read of the handshake already. The caller bounds the time, and
    /// gives up the stream unless this succeeds. TLS's own errors are [`io::ErrorKind::InvalidData`].
    pub async fn accept(&self, stream: &mut Stream, heard: Buffer) -> io::Result<()> {
        let connection = ServerConnection::new(Arc::clone(&self.config));
        let session = Session::new(connection.map_err(io::Error::other)?.into());
        let mut session = handshake::run(stream, session, heard, self.place).await?;
        session.check_resumed_client()?;
        session.end_point.clone_from(&self.end_point);
        stream.encrypt(session);
        Ok(())
    }
}

/// It resumes nothing.
fn config(
    certificates: impl ResolvesServerCert + 'static,
    check: Option<ClientCheck>,
    least: Version,
    algorithms: &Algorithms,
) -> Result<ServerConfig, SetupError> {
    let check = check.map_or_else(WebPkiClientVerifier::no_client_auth, |check| Arc::new(check));
    let mut config = ServerConfig::builder_with_provider(provider(algorithms))
        .with_protocol_versions(&versions(least, algorithms))?
        .with_client_cert_verifier(check)
        .with_cert_resolver(Arc::new(certificates));
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config.ignore_client_order = !algorithms.ciphers.is_empty();
    Ok(config)
}
