//! TLS over a line, at either end.

use std::sync::{Arc, LazyLock};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::line::Line;
use crate::support::certificates::{AUTHORITY, LOCALHOST};

pub(crate) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub(crate) type Stream = Box<dyn Transport>;

static CLIENT: LazyLock<ClientConfig> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&AUTHORITY.certificate).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(default_provider().into());
    builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
});

pub(crate) async fn connect(line: Line, protocol: Option<&str>) -> Option<Stream> {
    let mut config = CLIENT.clone();
    config.alpn_protocols.extend(protocol.map(Vec::from));
    let connector = TlsConnector::from(Arc::new(config));
    Some(Box::new(connector.connect("localhost".try_into().unwrap(), line).await.ok()?))
}

pub(crate) fn acceptor(protocol: &str) -> TlsAcceptor {
    let certificate = CertificateDer::from_pem_file(&LOCALHOST.certificate).unwrap();
    let key = PrivateKeyDer::from_pem_file(&LOCALHOST.key).unwrap();
    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = builder.with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols.push(protocol.into());
    Arc::new(config).into()
}
