//! What a URL says about TLS to the servers, in libpq's words.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use stillwell_config::tls::{BackendTls, ChannelBinding, Negotiation, PemFile, TlsMode};
use strum::VariantNames;

use super::target::agree;

/// The `sslrootcert` that stands for the system's roots.
const SYSTEM: &str = "system";

#[derive(Debug, Default)]
pub(super) struct Encryption {
    mode: Option<TlsMode>,
    negotiation: Option<Negotiation>,
    channel_binding: Option<ChannelBinding>,
    roots: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Encryption {
    /// Tells whether the parameter is one of these.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match (name, value) {
            ("sslmode", _) => agree(name, &mut self.mode, choice(name, value)?),
            ("ssl", "true") => agree("sslmode", &mut self.mode, TlsMode::Require),
            ("ssl", "false") => Ok(()),
            ("sslnegotiation", _) => agree(name, &mut self.negotiation, choice(name, value)?),
            ("channel_binding", _) => agree(name, &mut self.channel_binding, choice(name, value)?),
            ("sslrootcert", _) => agree(name, &mut self.roots, value.to_owned()),
            ("sslcert", _) => agree(name, &mut self.certificate, value.to_owned()),
            ("sslkey", _) => agree(name, &mut self.key, value.to_owned()),
            _ => return Ok(false),
        }
        .map(|()| true)
    }

    pub(super) fn load(&self) -> Result<BackendTls> {
        let load = |path: Option<&str>| path.map(Path::new).map(PemFile::load).transpose();
        let uses_system = self.roots.as_deref() == Some(SYSTEM);
        let mode = self.mode.or(uses_system.then_some(TlsMode::VerifyFull)).unwrap_or_default();
        ensure!(
            !uses_system || mode == TlsMode::VerifyFull,
            "`sslrootcert=system` needs `sslmode=verify-full`"
        );
        Ok(BackendTls {
            mode,
            ca: load(self.roots.as_deref().filter(|_| !uses_system))?,
            certificate: load(self.certificate.as_deref())?,
            key: load(self.key.as_deref())?,
            negotiation: self.negotiation.unwrap_or_default(),
            channel_binding: self.channel_binding.unwrap_or_default(),
            ..BackendTls::default()
        })
    }
}

fn choice<T: FromStr + VariantNames>(name: &str, value: &str) -> Result<T> {
    value
        .parse()
        .map_err(|_| anyhow!("the URL's `{name}` must be one of {}", T::VARIANTS.join(", ")))
}
