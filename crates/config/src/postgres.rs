//! The `[postgres]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use crate::cluster::Cluster;
use crate::failover::Commands;
use crate::hba::{HbaFile, IdentFile, Method};
use crate::routing::Routing;
use crate::tls::{BackendTls, ListenerTls, TlsMode};
use crate::{Address, Listening, Pooling, Secret, Server, TcpOptions};

/// In a loaded configuration, every backend that is named is there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    pub listener: BTreeMap<String, Listener>,
    pub backend: BTreeMap<String, Backend>,
    /// By the name that clients ask for.
    pub database: BTreeMap<String, Database>,
    pub user: BTreeMap<String, User>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub listening: Listening,
    pub tls: Option<ListenerTls>,
    pub other_databases: OtherDatabases,
    pub auth: Auth,
    pub unencrypted_logins: UnencryptedLogins,
    pub unlisted_users: UnlistedUsers,
    pub users_format: UsersFormat,
    pub users: Option<UsersFile>,
    /// In a loaded configuration, present exactly when `auth` is [`Auth::Hba`].
    pub hba: Option<HbaFile>,
    pub ident: Option<IdentFile>,
    /// What SCRAM salts are made up from, for users who have none.
    pub salt_key: Option<Secret>,
    /// How long a server's verdict on a password is remembered. Zero remembers nothing.
    pub auth_cache_ttl: Duration,
    pub login_timeout: Duration,
    pub query_timeout: Option<Duration>,
    pub idle_transaction_timeout: Option<Duration>,
    pub idle_client_timeout: Option<Duration>,
    pub max_prepared_bytes_per_client: usize,
    /// Who may do anything in the console. If both lists are empty there is none.
    pub admin_users: Vec<String>,
    /// Who may only look.
    pub stats_users: Vec<String>,
    /// The instances that a cancel request may be meant for. A name stands for all its addresses.
    pub peers: Vec<Address>,
}

impl Listener {
    pub fn new(addresses: Vec<Address>, backend: impl Into<String>) -> Self {
        Self {
            listening: Listening::new(addresses, backend),
            tls: None,
            other_databases: OtherDatabases::default(),
            auth: Auth::default(),
            unencrypted_logins: UnencryptedLogins::default(),
            unlisted_users: UnlistedUsers::default(),
            users_format: UsersFormat::default(),
            users: None,
            hba: None,
            ident: None,
            salt_key: None,
            auth_cache_ttl: Duration::from_secs(60),
            login_timeout: Duration::from_secs(60),
            query_timeout: None,
            idle_transaction_timeout: None,
            idle_client_timeout: None,
            max_prepared_bytes_per_client: 128 << 20,
            admin_users: Vec::new(),
            stats_users: Vec::new(),
            peers: Vec::new(),
        }
    }

    pub fn offers_tls(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.mode != TlsMode::Disable)
    }
}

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
}

impl Auth {
    /// `None` if it depends on the client.
    pub fn method(self) -> Option<Method> {
        Some(match self {
            Self::Server => Method::Server,
            Self::Passthrough => Method::Passthrough,
            Self::Trust => Method::Trust,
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
    /// It proves its entry in the users file instead, and is refused if it has none.
    Challenge,
    /// The same, but one that has none sends its password in clear.
    Cleartext,
}

/// What the method `password` does with a user whom the users file lacks.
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

#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub pooling: Pooling,
    pub tls: BackendTls,
    pub cluster: Cluster,
    pub routing: Routing,
    pub commands: Commands,
    pub pool_mode: PoolMode,
    /// For each database, user and server.
    pub pool_size: u32,
    pub min_pool_size: u32,
    /// Given to servers when neither the client nor the users file provides one.
    pub password: Option<Secret>,
    /// Who looks up the users that a listener's users file lacks. Without one, nobody does.
    pub auth_user: Option<String>,
    pub auth_password: Option<Secret>,
    /// `None` for the database that the client asks for.
    pub auth_database: Option<String>,
    /// `None` for the built-in query.
    pub auth_query: Option<String>,
    /// Logins a second that verify a client's password, and also lookups a second.
    pub auth_rate: u32,
    /// The prepared statements of all clients together.
    pub max_prepared_bytes: usize,
    pub max_prepared_per_connection: u32,
    /// Look for session state after every transaction, whatever its SQL seemed to do.
    pub probe_every_transaction: bool,
    /// How often a database's functions and defaults are read again.
    pub catalog_interval: Duration,
    /// Bytes of notifications that may wait for one client.
    pub max_notification_backlog: usize,
}

impl Backend {
    /// Takes [`Server`]s, or just their [`Address`]es.
    pub fn new(servers: impl IntoIterator<Item: Into<Server>>) -> Self {
        Self {
            pooling: Pooling {
                servers: servers.into_iter().map(Into::into).collect(),
                queue_timeout: Duration::from_mins(2),
                connect_timeout: Duration::from_secs(15),
                max_dials: 8,
                idle_timeout: Some(Duration::from_mins(10)),
                max_lifetime: Some(Duration::from_hours(1)),
                max_connections: None,
                max_connections_per_server: None,
                tcp: TcpOptions::default(),
            },
            tls: BackendTls::default(),
            cluster: Cluster::default(),
            routing: Routing::default(),
            commands: Commands::default(),
            pool_mode: PoolMode::default(),
            pool_size: 20,
            min_pool_size: 0,
            password: None,
            auth_user: None,
            auth_password: None,
            auth_database: None,
            auth_query: None,
            auth_rate: 100,
            max_prepared_bytes: 512 << 20,
            max_prepared_per_connection: 256,
            probe_every_transaction: false,
            catalog_interval: Duration::from_secs(10),
            max_notification_backlog: 8 << 20,
        }
    }
}

/// What is particular to one database. What is `None` is left to its backend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Database {
    /// `None` is the backend of the listener that the client came through.
    pub backend: Option<String>,
    /// Its name on the servers, if clients know it by another.
    pub dbname: Option<String>,
    /// The user that servers see, whoever the client is.
    pub user: Option<String>,
    /// That user's.
    pub password: Option<Secret>,
    pub pool_mode: Option<PoolMode>,
    pub pool_size: Option<u32>,
    pub min_pool_size: Option<u32>,
    /// Server connections of all its users, in each backend.
    pub max_connections: Option<u32>,
    pub max_clients: Option<u32>,
}

/// What is particular to one user. It outranks what a [`Database`] says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub pool_mode: Option<PoolMode>,
    pub pool_size: Option<u32>,
    /// Server connections to all databases, in each backend.
    pub max_connections: Option<u32>,
    pub max_clients: Option<u32>,
}

/// What becomes of a client that asks for a database that has no [`Database`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OtherDatabases {
    #[default]
    Allow,
    Refuse,
}

/// For how long a client keeps a server connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum PoolMode {
    Session,
    #[default]
    Transaction,
    Statement,
}
