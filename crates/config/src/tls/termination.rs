//! The `tls` table of an HTTP or TCP listener.

use std::path::PathBuf;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use super::{Algorithms, PemFile, Version};
use crate::{KeyPath, Violation};

#[derive(Clone, Debug, PartialEq)]
pub struct Termination {
    /// Comes before `certificates`.
    pub certificate: Option<PemFile>,
    /// Without it, the key is in the certificate's file.
    pub key: Option<PemFile>,
    pub certificates: Vec<Identity>,
    /// Comes after `certificates`.
    pub certificate_lists: Vec<CertificateList>,
    /// Those of the listener's ports that have TLS. Empty means all of its addresses.
    pub ports: Vec<u16>,
    /// Refuses a client unless it asks for a name that a certificate has.
    pub strict_sni: bool,
    /// Signs clients' certificates. Without it, none is asked for.
    pub ca: Option<PemFile>,
    /// With a `ca`, `None` means [`ClientCertificate::Required`].
    pub client_certificate: Option<ClientCertificate>,
    pub crl: Option<PemFile>,
    pub min_version: Version,
    pub algorithms: Algorithms,
    pub resumption: bool,
    /// Without them, sessions are kept in memory.
    pub tickets: bool,
    /// Only for TCP: HTTP knows its own protocols.
    pub alpn: Vec<String>,
    pub handshake_timeout: Duration,
}

/// A certificate, followed by the authorities above it, and its key.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub certificate: PemFile,
    /// Without it, the key is in the certificate's file.
    pub key: Option<PemFile>,
}

/// A file that names certificates, as HAProxy's `crt-list` does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CertificateList {
    pub file: PathBuf,
    /// Where the relative paths in it start. `None` is where those of the configuration do.
    pub directory: Option<PathBuf>,
    /// Each with the names to show it for. Without any, those are its own.
    pub entries: Vec<(Identity, Vec<String>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ClientCertificate {
    Required,
    /// A client may have none, but not a bad one.
    Optional,
}

impl Default for Termination {
    fn default() -> Self {
        Self {
            certificate: None,
            key: None,
            certificates: Vec::new(),
            certificate_lists: Vec::new(),
            ports: Vec::new(),
            strict_sni: false,
            ca: None,
            client_certificate: None,
            crl: None,
            min_version: Version::default(),
            algorithms: Algorithms::default(),
            resumption: true,
            tickets: true,
            alpn: Vec::new(),
            handshake_timeout: Duration::from_secs(10),
        }
    }
}

impl Termination {
    /// The file of each certificate and that of its key. The first is the default.
    pub fn identities(&self) -> impl Iterator<Item = (&PemFile, &PemFile)> {
        self.named_identities().map(|(certificate, key, _)| (certificate, key))
    }

    /// The same, each with the names that stand in for its own, if there are any.
    pub fn named_identities(&self) -> impl Iterator<Item = (&PemFile, &PemFile, &[String])> {
        let first = self.certificate.iter().map(|certificate| (certificate, &self.key, &[][..]));
        let others = self.certificates.iter().map(|it| (&it.certificate, &it.key, &[][..]));
        let listed = (self.certificate_lists.iter().flat_map(|list| &list.entries))
            .map(|(it, names)| (&it.certificate, &it.key, &names[..]));
        let all = first.chain(others).chain(listed);
        all.map(|(file, key, names)| (file, key.as_ref().unwrap_or(file), names))
    }

    pub(crate) fn violations(&self, table: &KeyPath) -> impl Iterator<Item = Violation> {
        let lacks_certificate = self.identities().next().is_none().then(|| {
            let message = format!("`[{table}]` has no `certificate_file`, which it needs");
            Violation::new(table.clone(), message)
                .related(table.join("certificate_file"))
                .help("or list several in `certificates`")
        });
        let is_stray_key = self.key.is_some() && !self.certificates.is_empty();
        let needs = [
            ("key_file", is_stray_key, "certificate_file", self.certificate.is_some()),
            ("client_certificate", self.client_certificate.is_some(), "ca_file", self.ca.is_some()),
            ("crl_file", self.crl.is_some(), "ca_file", self.ca.is_some()),
        ];
        let unmet = needs.into_iter().filter(|(_, is_set, _, is_met)| *is_set && !is_met);
        let lacks_version = self.algorithms.violation(self.min_version, table);
        lacks_certificate.into_iter().chain(lacks_version).chain(unmet.map(|(key, _, other, _)| {
            Violation::new(table.join(key), format!("`{key}` needs a `{other}`"))
                .related(table.join(other))
        }))
    }
}
