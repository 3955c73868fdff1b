//! The formats of PostgreSQL's `pg_hba.conf` and `pg_ident.conf`, and what their lines match.
//!
//! Whatever cannot be honoured is an error: a line that was skipped might have been a `reject`.

mod ident;
mod lines;
mod parse;
mod pattern;

use std::net::IpAddr;
use std::path::PathBuf;

pub use ident::IdentFile;
pub use pattern::Pattern;
use strum::{Display, EnumString, VariantNames};

/// As it was when the configuration was loaded, with the files that it names.
#[derive(Clone, Debug, PartialEq)]
pub struct HbaFile {
    pub path: PathBuf,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// The file that has the line, which may be an included one.
    pub path: PathBuf,
    pub line: usize,
    pub source: Source,
    pub databases: Vec<Database>,
    pub users: Vec<Pattern>,
    pub check: Check,
}

/// What a client must show.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub method: Method,
    pub certificate: Option<ClientCert>,
    /// The map in the ident file that says which certificates or system users may be which users.
    pub map: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Method {
    Trust,
    Reject,
    #[strum(serialize = "scram-sha-256")]
    ScramSha256,
    Md5,
    Password,
    Cert,
    Peer,
    /// Stillwell's own: a login to the server decides.
    Server,
    /// The same, but with no password if the server asks for none.
    Passthrough,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum ClientCert {
    /// Any certificate from a trusted authority.
    VerifyCa,
    /// One that also names the user.
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Local,
    /// `tls` is `None` where either will do.
    Host {
        tls: Option<bool>,
        addresses: Addresses,
    },
    /// Matches nothing, since GSS encryption is always declined.
    GssEncrypted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Addresses {
    All,
    SameHost,
    SameNet,
    Within(Network),
    /// A host's name in lower case, or after a dot the end of one.
    Named(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    pub address: IpAddr,
    pub mask: IpAddr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Database {
    SameUser,
    Replication,
    Named(Pattern),
}

/// A client, as far as the rules can tell one from another.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    /// `None` on a Unix socket.
    pub address: Option<IpAddr>,
    /// The name of `address`, if it has one and [`HbaFile::needs_host_name`].
    pub host_name: Option<&'a str>,
    pub is_tls: bool,
    /// `None` for physical replication.
    pub database: Option<&'a [u8]>,
    pub user: &'a [u8],
    /// This machine's interfaces. Asked for only by a rule that needs them.
    pub interfaces: &'a dyn Fn() -> Option<Vec<Network>>,
}

impl HbaFile {
    /// The first rule that matches. There is none if an earlier one can't be judged.
    pub fn rule_for(&self, attempt: Attempt<'_>) -> Option<&Rule> {
        for rule in self.rules.iter().filter(|rule| rule.is_about(attempt)) {
            if rule.source.matches(attempt)? {
                return Some(rule);
            }
        }
        None
    }

    /// Whether a rule with a host name comes before any that matches without one.
    pub fn needs_host_name(&self, attempt: Attempt<'_>) -> bool {
        let is_named = |rule: &Rule| {
            matches!(rule.source, Source::Host { addresses: Addresses::Named(_), .. })
        };
        self.rules.iter().any(is_named)
            && (self.rules.iter().filter(|rule| rule.is_about(attempt)))
                .take_while(|rule| rule.source.matches(attempt) == Some(false))
                .any(is_named)
    }
}

impl Rule {
    fn is_about(&self, attempt: Attempt<'_>) -> bool {
        self.users.iter().any(|user| user.matches(attempt.user))
            && self.databases.iter().any(|database| database.matches(attempt))
    }
}

impl Check {
    pub fn of(method: Method) -> Self {
        let certificate = (method == Method::Cert).then_some(ClientCert::VerifyFull);
        Self { method, certificate, map: None }
    }
}

impl Method {
    /// Whether Stillwell must know the user's password or a hash of it.
    pub fn needs_secret(self) -> bool {
        matches!(self, Self::ScramSha256 | Self::Md5 | Self::Password)
    }
}

impl Source {
    fn matches(&self, attempt: Attempt<'_>) -> Option<bool> {
        let (Self::Host { tls, addresses }, Some(address)) = (self, attempt.address) else {
            return Some(*self == Self::Local && attempt.address.is_none());
        };
        Some(match addresses {
            _ if tls.is_some_and(|tls| tls != attempt.is_tls) => false,
            Addresses::All => true,
            Addresses::Within(network) => network.contains(address),
            Addresses::Named(own) => attempt.host_name.is_some_and(|name| {
                let name = name.to_ascii_lowercase();
                name == *own || own.starts_with('.') && name.ends_with(own)
            }),
            Addresses::SameHost => (attempt.interfaces)()?.iter().any(|own| own.address == address),
            Addresses::SameNet => (attempt.interfaces)()?.iter().any(|own| own.contains(address)),
        })
    }
}

impl Network {
    fn contains(&self, other: IpAddr) -> bool {
        match (self.address, self.mask, other) {
            (IpAddr::V4(own), IpAddr::V4(mask), IpAddr::V4(other)) => own & mask == other & mask,
            (IpAddr::V6(own), IpAddr::V6(mask), IpAddr::V6(other)) => own & mask == other & mask,
            _ => false,
        }
    }
}

impl Database {
    fn matches(&self, attempt: Attempt<'_>) -> bool {
        match (self, attempt.database) {
            (Self::Replication, database) => database.is_none(),
            (_, None) => false,
            (Self::SameUser, Some(database)) => database == attempt.user,
            (Self::Named(pattern), Some(database)) => pattern.matches(database),
        }
    }
}

#[cfg(test)]
mod tests;
