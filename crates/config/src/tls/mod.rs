//! The `tls` tables of listeners and backends.

mod algorithms;
mod postgres;
mod servers;
mod termination;

use std::path::{Path, PathBuf};

pub use algorithms::{Algorithms, Cipher, Curve};
pub use postgres::{BackendTls, ChannelBinding, ListenerTls, Negotiation, TlsMode};
pub(crate) use servers::name_fault;
pub use servers::{ServerTls, Verification};
use strum::{Display, EnumString, VariantNames};
pub use termination::{CertificateList, ClientCertificate, Identity, Termination};

use crate::text::Text;
use crate::{Diagnostic, Diagnostics, Secret};

/// Certificates or a key, as they were when the configuration was loaded.
#[derive(Clone, Debug, PartialEq)]
pub struct PemFile {
    pub path: PathBuf,
    pub text: Secret,
}

impl PemFile {
    pub fn load(path: &Path) -> Result<Self, Diagnostics> {
        let text = Text::read(path)
            .map_err(|error| Diagnostic::new(path, None, format!("cannot read it: {error}")))?;
        Ok(Self { path: path.to_owned(), text: Secret::new(text.content) })
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames,
)]
pub enum Version {
    #[default]
    #[strum(serialize = "1.2")]
    Tls12,
    #[strum(serialize = "1.3")]
    Tls13,
}
