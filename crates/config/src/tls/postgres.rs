//! The `tls` tables of PostgreSQL, which follow libpq.

use strum::{Display, EnumString, VariantNames};

use super::{Algorithms, PemFile, Version};
use crate::{KeyPath, Violation};

/// libpq's `sslmode`, from the weakest to the strongest.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum TlsMode {
    Disable,
    Allow,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// libpq's `sslnegotiation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Negotiation {
    /// The server is asked first whether it speaks TLS.
    #[default]
    Postgres,
    Direct,
}

/// libpq's `channel_binding`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ChannelBinding {
    Disable,
    #[default]
    Prefer,
    Require,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListenerTls {
    pub mode: TlsMode,
    pub certificate: PemFile,
    pub key: PemFile,
    /// Signs clients' certificates. Without it, none is asked for.
    pub ca: Option<PemFile>,
    pub crl: Option<PemFile>,
    pub min_version: Version,
    pub algorithms: Algorithms,
}

impl ListenerTls {
    pub(crate) fn violations(&self, table: &KeyPath) -> Option<Violation> {
        let lacks_authority = (self.mode >= TlsMode::VerifyCa && self.ca.is_none()).then(|| {
            let message = format!("`mode = \"{}\"` needs a `ca_file`", self.mode);
            let help = "name the authority that signs clients' certificates";
            Violation::new(table.join("mode"), message).related(table.join("ca_file")).help(help)
        });
        let is_stray = self.crl.is_some() && self.ca.is_none();
        let stray = is_stray.then(|| {
            Violation::new(table.join("crl_file"), "`crl_file` needs a `ca_file`")
                .related(table.join("ca_file"))
        });
        lacks_authority.or(stray).or_else(|| self.algorithms.violation(self.min_version, table))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackendTls {
    pub mode: TlsMode,
    /// Without it, `VerifyFull` uses the system's roots.
    pub ca: Option<PemFile>,
    /// In a loaded configuration, present exactly when `key` is.
    pub certificate: Option<PemFile>,
    pub key: Option<PemFile>,
    /// Stands in for each server's host, in SNI and when its certificate is checked.
    pub server_name: Option<String>,
    pub negotiation: Negotiation,
    pub channel_binding: ChannelBinding,
    pub min_version: Version,
    pub algorithms: Algorithms,
}

impl BackendTls {
    pub(crate) fn violations(&self, table: &KeyPath) -> impl Iterator<Item = Violation> {
        let (has_certificate, has_key) = (self.certificate.is_some(), self.key.is_some());
        let rules = [
            (
                self.mode == TlsMode::VerifyCa && self.ca.is_none(),
                ["mode", "ca_file"],
                "`verify-ca` needs the authority's certificate: anybody can get one signed by \
                 the system's roots, so those are only for `verify-full`",
            ),
            (
                has_certificate && !has_key,
                ["certificate_file", "key_file"],
                "a client certificate needs its key",
            ),
            (
                has_key && !has_certificate,
                ["key_file", "certificate_file"],
                "a client key needs its certificate",
            ),
            (
                self.negotiation == Negotiation::Direct && self.mode < TlsMode::Require,
                ["negotiation", "mode"],
                "direct TLS needs a mode of `require` or above",
            ),
            (
                self.channel_binding == ChannelBinding::Require && self.mode == TlsMode::Disable,
                ["channel_binding", "mode"],
                "channel binding needs TLS, and the mode is `disable`",
            ),
        ];
        let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken).map(
            |(_, [key, other], message)| {
                Violation::new(table.join(key), message).related(table.join(other))
            },
        );
        broken.chain(self.algorithms.violation(self.min_version, table))
    }
}
