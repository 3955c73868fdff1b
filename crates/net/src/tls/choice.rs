//! Which of a listener's certificates a client is shown.

use std::collections::HashMap;
use std::sync::Arc;

use rustls::SignatureAlgorithm;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use stillwell_config::tls::Termination;

use super::certificate::Certificate;
use super::{SetupError, files};

/// Certificates that would all do, with those that are cheaper to sign with first.
type Candidates = Vec<Arc<CertifiedKey>>;

#[derive(Debug, Default)]
pub(super) struct Certificates {
    exact: HashMap<String, Candidates>,
    /// By what follows the `*.`.
    wildcard: HashMap<String, Candidates>,
    /// The first certificate, and others for just the same names. Empty under strict SNI.
    default: Candidates,
}

impl Certificates {
    pub(super) fn new(tls: &Termination) -> Result<Self, SetupError> {
        let (mut all, mut default_names) = (Self::default(), None);
        for (certificate, key, listed) in tls.named_identities() {
            let identity = Arc::new(files::identity(certificate, key)?);
            let own = Certificate::parse(identity.end_entity_cert()?);
            let own = own.map_err(rustls::Error::from)?.host_names();
            let mut names = if listed.is_empty() { own } else { listed.to_vec() };
            names.sort_unstable();
            for name in &names {
                let candidates = match name.strip_prefix("*.") {
                    Some(domain) => all.wildcard.entry(domain.to_owned()),
                    None => all.exact.entry(name.clone()),
                };
                add(candidates.or_default(), &identity);
            }
            if !tls.strict_sni && *default_names.get_or_insert_with(|| names.clone()) == names {
                add(&mut all.default, &identity);
            }
        }
        Ok(all)
    }
}

fn add(candidates: &mut Candidates, identity: &Arc<CertifiedKey>) {
    candidates.push(Arc::clone(identity));
    candidates.sort_by_key(|identity| identity.key.algorithm() == SignatureAlgorithm::RSA);
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        // rustls has put it in lower case.
        let name = hello.server_name().map(|name| name.trim_end_matches('.'));
        let exact = name.and_then(|name| self.exact.get(name));
        let wildcard = name.and_then(|name| self.wildcard.get(name.split_once('.')?.1));
        let mut candidates = exact.into_iter().chain(wildcard).flatten().chain(&self.default);
        // If the client can use none, rustls tells it so.
        let first = candidates.clone().next();
        let is_usable =
            |it: &&Arc<CertifiedKey>| it.key.choose_scheme(hello.signature_schemes()).is_some();
        candidates.find(is_usable).or(first).cloned()
    }
}
