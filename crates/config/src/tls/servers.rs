//! The `tls` table of an HTTP or TCP backend.

use std::net::IpAddr;

use strum::{Display, EnumString, VariantNames};

use super::{Algorithms, PemFile, Version};
use crate::{Address, KeyPath, Server, Violation};

#[derive(Clone, Debug, PartialEq)]
pub struct ServerTls {
    pub mode: Verification,
    /// Without it, the system's roots are used.
    pub ca: Option<PemFile>,
    pub certificate: Option<PemFile>,
    /// Without it, the key is in the certificate's file.
    pub key: Option<PemFile>,
    /// Stands in for the host of each server that has no `server_name` of its own.
    pub server_name: Option<String>,
    pub min_version: Version,
    pub algorithms: Algorithms,
    pub resumption: bool,
    /// Only for TCP: HTTP knows its own protocols.
    pub alpn: Vec<String>,
}

/// What is checked of a server's certificate, under the names that libpq has for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Verification {
    /// Nothing.
    Require,
    /// Its dates and its authority.
    VerifyCa,
    /// Its name too.
    #[default]
    VerifyFull,
}

impl Default for ServerTls {
    fn default() -> Self {
        Self {
            mode: Verification::default(),
            ca: None,
            certificate: None,
            key: None,
            server_name: None,
            min_version: Version::default(),
            algorithms: Algorithms::default(),
            resumption: true,
            alpn: Vec::new(),
        }
    }
}

impl ServerTls {
    /// What `server` is asked for by SNI, unless it is an IP address, and what its certificate must name.
    pub fn name_of(&self, server: &Server) -> String {
        match (server.server_name.as_ref().or(self.server_name.as_ref()), &server.address) {
            (Some(name), _) | (None, Address::Host { name, .. }) => name.clone(),
            (None, Address::Ip(address)) => address.ip().to_string(),
            (None, Address::Unix(_)) => "localhost".to_owned(),
        }
    }

    pub(crate) fn violations(&self, table: &KeyPath) -> impl Iterator<Item = Violation> + use<> {
        let rules = [
            (
                self.mode == Verification::VerifyCa && self.ca.is_none(),
                ["mode", "ca_file"],
                "`verify-ca` needs the authority's certificate: anybody can get one signed by \
                 the system's roots, so those are only for `verify-full`",
            ),
            (
                self.mode == Verification::Require && self.ca.is_some(),
                ["ca_file", "mode"],
                "`require` verifies nothing, so it has no use for a `ca_file`; `verify-ca` has",
            ),
            (
                self.key.is_some() && self.certificate.is_none(),
                ["key_file", "certificate_file"],
                "a client key needs its certificate",
            ),
        ];
        let (lacks_version, table) =
            (self.algorithms.violation(self.min_version, table), table.clone());
        let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken);
        lacks_version.into_iter().chain(broken.map(move |(_, [key, other], text)| {
            Violation::new(table.join(key), text).related(table.join(other))
        }))
    }
}

/// Why `name` can't be a `server_name`, if it can't.
pub(crate) fn name_fault(name: &str) -> Option<&'static str> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let is_host = name.strip_suffix('.').unwrap_or(name).split('.').all(is_label);
    (!is_host && name.parse::<IpAddr>().is_err())
        .then_some("must be a host's name or an IP address, without a port")
}
