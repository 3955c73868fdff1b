//! How clients log in, and the file of their users.

use std::collections::BTreeMap;
use std::path::PathBuf;

use strum::{Display, EnumString, VariantNames};

use crate::Secret;
use crate::hba::Method;

/// How a client proves who it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Auth {
    /// It gives its password, and a login to the server decides.
    #[default]
    Server,
    /// The same, but it gives none if the server asks for none.
    Passthrough,
    /// It doesn't.
    Trust,
    #[strum(serialize = "scram-sha-256")]
    ScramSha256,
    Md5,
    Password,
    /// Its TLS certificate names the user.
    Cert,
    /// It runs as the system user of the same name.
    Peer,
    /// As the first matching rule of the listener's `hba` says.
    Hba,
    /// It doesn't, and may use only a database that forces a user.
    Any,
}

impl Auth {
    /// `None` if it depends on the client.
    pub fn method(self) -> Option<Method> {
        Some(match self {
            Self::Server => Method::Server,
            Self::Passthrough => Method::Passthrough,
            Self::Trust | Self::Any => Method::Trust,
            Self::ScramSha256 => Method::ScramSha256,
            Self::Md5 => Method::Md5,
            Self::Password => Method::Password,
            Self::Cert => Method::Cert,
            Self::Peer => Method::Peer,
            Self::Hba => return None,
        })
    }

    /// Whether every password is checked against a users file or a lookup.
    pub fn needs_users(self) -> bool {
        self.method().is_some_and(Method::needs_secret)
    }
}

/// What becomes of a client whose password a server is to check, if others could read it on its way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum UnencryptedLogins {
    #[default]
    Refuse,
    Cleartext,
}

/// What the methods `password` and `trust` do with a user whom the users file lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum UnlistedUsers {
    #[default]
    Refuse,
    Passthrough,
}

/// How a users file is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsersFormat {
    pub syntax: UsersSyntax,
    /// The key to encrypted passwords. `None` is where pgpool-II looks for it.
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum UsersSyntax {
    /// PgBouncer's.
    #[default]
    Userlist,
    /// pgpool-II's.
    PoolPasswd,
}

/// A file of users and their secrets, as it was when the configuration was loaded.
#[derive(Clone, Debug, PartialEq)]
pub struct UsersFile {
    pub path: PathBuf,
    /// By user name: a password (perhaps empty), an md5 hash or a SCRAM secret, as written.
    pub entries: BTreeMap<String, Secret>,
}
