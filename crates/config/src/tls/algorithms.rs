//! Which ciphers, curves and versions a handshake may agree on.

use strum::{Display, EnumString, VariantArray, VariantNames};

use super::Version;
use crate::{KeyPath, Violation};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Algorithms {
    /// `None` is the newest.
    pub max_version: Option<Version>,
    /// The preferred first. Empty means all.
    pub ciphers: Vec<Cipher>,
    /// Likewise.
    pub curves: Vec<Curve>,
}

/// Under OpenSSL's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray, VariantNames)]
pub enum Cipher {
    #[strum(serialize = "TLS_AES_256_GCM_SHA384")]
    Aes256,
    #[strum(serialize = "TLS_CHACHA20_POLY1305_SHA256")]
    ChaCha20,
    #[strum(serialize = "TLS_AES_128_GCM_SHA256")]
    Aes128,
    #[strum(serialize = "ECDHE-ECDSA-AES256-GCM-SHA384")]
    EcdsaAes256,
    #[strum(serialize = "ECDHE-RSA-AES256-GCM-SHA384")]
    RsaAes256,
    #[strum(serialize = "ECDHE-ECDSA-CHACHA20-POLY1305")]
    EcdsaChaCha20,
    #[strum(serialize = "ECDHE-RSA-CHACHA20-POLY1305")]
    RsaChaCha20,
    #[strum(serialize = "ECDHE-ECDSA-AES128-GCM-SHA256")]
    EcdsaAes128,
    #[strum(serialize = "ECDHE-RSA-AES128-GCM-SHA256")]
    RsaAes128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
pub enum Curve {
    #[strum(serialize = "X25519MLKEM768")]
    X25519MlKem768,
    X25519,
    #[strum(serialize = "P-256")]
    P256,
    #[strum(serialize = "P-384")]
    P384,
}

impl Cipher {
    pub fn version(self) -> Version {
        match self {
            Self::Aes256 | Self::ChaCha20 | Self::Aes128 => Version::Tls13,
            _ => Version::Tls12,
        }
    }
}

impl Algorithms {
    /// Whether `version` can be agreed on, if `least` is the table's `min_version`.
    pub fn allow(&self, least: Version, version: Version) -> bool {
        let is_listed = self.ciphers.iter().any(|cipher| cipher.version() == version);
        (least..=self.max_version.unwrap_or(Version::Tls13)).contains(&version)
            && (is_listed || self.ciphers.is_empty())
    }

    pub(super) fn violation(&self, least: Version, table: &KeyPath) -> Option<Violation> {
        let key = if self.max_version.is_some() { "max_version" } else { "ciphers" };
        let message = "`min_version`, `max_version` and `ciphers` leave no version of TLS";
        (!self.allow(least, Version::Tls12) && !self.allow(least, Version::Tls13))
            .then(|| Violation::new(table.join(key), message))
    }
}
