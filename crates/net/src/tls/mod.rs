//! TLS for either end of a [`Stream`](crate::Stream), on rustls.
//!
//! An [`Acceptor`] or a [`Connector`] is made once from the configuration. Its handshake turns a
//! plain stream into one that encrypts, which is then used like any other.

mod acceptor;
mod algorithms;
mod certificate;
mod choice;
mod connector;
mod der;
mod expiry;
mod fault;
mod files;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod handshake;
mod hello;
mod name;
mod revocation;
mod session;
mod terms;
mod trust;

use std::sync::{Arc, LazyLock};

pub use acceptor::Acceptor;
pub use connector::Connector;
pub use expiry::{Expiry, expiries};
pub use fault::Fault;
pub use files::SetupError;
pub use hello::{Hello, HelloScan};
pub use name::Subject;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
pub(crate) use session::Session;
pub use session::Witness;
pub use terms::Terms;

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));
