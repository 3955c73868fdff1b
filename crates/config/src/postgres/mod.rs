//! The `[postgres]` section.

mod logins;
mod tables;
pub(crate) mod violations;

use std::collections::BTreeMap;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

pub use self::logins::{
    Auth, UnencryptedLogins, UnlistedUsers, UsersFile, UsersFormat, UsersSyntax,
};
pub use self::tables::{Database, OTHERS, Scope, Tables, Timeouts, User};
use crate::cluster::Cluster;
use crate::failover::Commands;
use crate::hba::{HbaFile, IdentFile};
use crate::routing::Routing;
use crate::tls::{BackendTls, ListenerTls, TlsMode};
use crate::{Address, Listening, Pooling, Secret, Server, TcpOptions};

const REPEATED_LIFETIME: Duration = Duration::from_secs(1);

/// In a loaded configuration, every backend that is named is there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    pub listener: BTreeMap<String, Listener>,
    pub backend: BTreeMap<String, Backend>,
    /// By the name that clients ask for.
    pub database: BTreeMap<String, Database>,
    pub user: BTreeMap<String, User>,
    /// For the listeners that name one, it stands in for `database` and `user`.
    pub scope: BTreeMap<String, Scope>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub listening: Listening,
    pub tls: Option<ListenerTls>,
    pub scope: Option<String>,
    pub other_databases: OtherDatabases,
    pub auth: Auth,
    pub unencrypted_logins: UnencryptedLogins,
    /// Under `passthrough`, a client gets the server's kind of challenge where that can be checked.
    pub mirror_challenges: bool,
    pub unlisted_users: UnlistedUsers,
    pub users_format: UsersFormat,
    /// A client that shows no password must be in `users`, have a table, or be found by a lookup.
    pub known_users_only: bool,
    pub users: Option<UsersFile>,
    /// In a loaded configuration, present exactly when `auth` is [`Auth::Hba`].
    pub hba: Option<HbaFile>,
    /// Whether `hba` may have host names, which cost a login two lookups.
    pub hba_host_names: bool,
    pub ident: Option<IdentFile>,
    /// What SCRAM salts are made up from, for users who have none.
    pub salt_key: Option<Secret>,
    /// How long a server's verdict on a password is remembered. Zero remembers nothing.
    pub auth_cache_ttl: Duration,
    pub login_timeout: Duration,
    pub query_timeout: Option<Duration>,
    pub idle_transaction_timeout: Option<Duration>,
    pub idle_client_timeout: Option<Duration>,
    pub transaction_timeout: Option<Duration>,
    pub max_prepared_bytes_per_client: usize,
    /// Of a client's, with its header.
    pub max_message_size: Option<usize>,
    pub simple_queries: bool,
    pub address_in_application_name: bool,
    /// Startup parameters that are dropped, in any case.
    pub ignored_parameters: Vec<String>,
    pub login_notice: Option<String>,
    /// Who may do anything in the console.
    pub admin_users: Vec<String>,
    /// Who may only look.
    pub stats_users: Vec<String>,
    /// An admin whom the process's own system user may be, over a Unix socket and with no proof.
    pub socket_admin: Option<String>,
    /// Whether an admin who has proved nothing may give commands from another host.
    pub trust_remote_admins: bool,
    /// The instances that a cancel request may be meant for. A name stands for all its addresses.
    pub peers: Vec<Address>,
}

impl Listener {
    pub fn new(addresses: Vec<Address>, backend: impl Into<String>) -> Self {
        Self {
            listening: Listening::new(addresses, backend),
            tls: None,
            scope: None,
            other_databases: OtherDatabases::default(),
            auth: Auth::default(),
            unencrypted_logins: UnencryptedLogins::default(),
            mirror_challenges: false,
            unlisted_users: UnlistedUsers::default(),
            users_format: UsersFormat::default(),
            known_users_only: false,
            users: None,
            hba: None,
            hba_host_names: false,
            ident: None,
            salt_key: None,
            auth_cache_ttl: Duration::from_secs(60),
            login_timeout: Duration::from_secs(60),
            query_timeout: None,
            idle_transaction_timeout: None,
            idle_client_timeout: None,
            transaction_timeout: None,
            max_prepared_bytes_per_client: 128 << 20,
            max_message_size: None,
            simple_queries: true,
            address_in_application_name: false,
            ignored_parameters: Vec::new(),
            login_notice: None,
            admin_users: Vec::new(),
            stats_users: Vec::new(),
            socket_admin: None,
            trust_remote_admins: false,
            peers: Vec::new(),
        }
    }

    pub fn timeouts(&self) -> Timeouts {
        Timeouts {
            query: self.query_timeout,
            transaction: self.transaction_timeout,
            idle_transaction: self.idle_transaction_timeout,
            idle_client: self.idle_client_timeout,
        }
    }

    pub fn has_console(&self) -> bool {
        !(self.admin_users.is_empty() && self.stats_users.is_empty()) || self.socket_admin.is_some()
    }

    pub fn offers_tls(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.mode != TlsMode::Disable)
    }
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
    /// Beyond `pool_size`, for a pool in which a client has waited for `reserve_pool_timeout`.
    pub reserve_pool_size: u32,
    pub reserve_pool_timeout: Duration,
    /// New connections go to each server in turn, rather than to one for as long as it works.
    pub round_robin: bool,
    /// Idle connections are taken from each server in turn too.
    pub rotate_idle: bool,
    /// Run when a client in session mode has left, before the connection is cleaned.
    pub reset_query: Option<String>,
    /// A client in session mode is sent away when its connection is to be replaced.
    pub end_stale_sessions: bool,
    /// Given to servers when neither the client nor the users file provides one.
    pub password: Option<Secret>,
    /// Who looks up the users that a listener's users file lacks. Without one, nobody does.
    pub auth_user: Option<String>,
    pub auth_password: Option<Secret>,
    /// `None` for the database that the client asks for.
    pub auth_database: Option<String>,
    /// `None` for the built-in query.
    pub auth_query: Option<String>,
    /// `None` for the one that the server gives `auth_user`.
    pub auth_search_path: Option<String>,
    /// Logins a second that verify a client's password, and also lookups a second.
    pub auth_rate: u32,
    /// The prepared statements of all clients together.
    pub max_prepared_bytes: usize,
    pub max_prepared_per_connection: u32,
    /// Serve an unnamed statement that comes again from a prepared one.
    pub prepare_repeated: bool,
    /// How long such a prepared one serves.
    pub repeated_lifetime: Duration,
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
            reserve_pool_size: 0,
            reserve_pool_timeout: Duration::from_secs(5),
            round_robin: false,
            rotate_idle: false,
            reset_query: None,
            end_stale_sessions: false,
            password: None,
            auth_user: None,
            auth_password: None,
            auth_database: None,
            auth_query: None,
            auth_search_path: Some("pg_catalog, pg_temp".to_owned()),
            auth_rate: 100,
            max_prepared_bytes: 512 << 20,
            max_prepared_per_connection: 256,
            prepare_repeated: false,
            repeated_lifetime: REPEATED_LIFETIME,
            probe_every_transaction: false,
            catalog_interval: Duration::from_secs(10),
            max_notification_backlog: 8 << 20,
        }
    }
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
