//! How a backend spreads its work over its servers.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

pub use crate::common::ServerState;
use crate::{KeyPath, Pooling, Secret, Server, Violation, http, tcp};

#[derive(Clone, Debug, PartialEq)]
pub struct Balancing {
    pub method: Method,
    /// `None` is the source, if the method hashes at all.
    pub hash_by: Option<HashBy>,
    pub use_backups: UseBackups,
    /// How long a server that comes into service takes to reach its full weight.
    pub slow_start: Option<Duration>,
    /// Further attempts for one request.
    pub retries: u32,
    /// With no other server left, the wait before one that has refused is dialled again.
    pub retry_pause: Option<Duration>,
    /// Retries, in percent of recent requests.
    pub retry_budget: Option<u32>,
    /// Retries that are allowed however few the recent requests.
    pub min_retry_budget: u32,
    pub retry_on: Vec<RetryOn>,
    pub sticky: Option<Sticky>,
    pub sticky_source: Option<StickySource>,
}

impl Default for Balancing {
    fn default() -> Self {
        Self {
            method: Method::default(),
            hash_by: None,
            use_backups: UseBackups::default(),
            slow_start: None,
            retries: 3,
            retry_pause: None,
            retry_budget: Some(20),
            min_retry_budget: 50,
            retry_on: vec![RetryOn::Unreachable, RetryOn::ConnectionLost],
            sticky: None,
            sticky_source: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Method {
    #[default]
    RoundRobin,
    LeastConnections,
    TwoRandom,
    First,
    Hash,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HashBy {
    /// The client's IP address.
    Source,
    /// The path and the query.
    Uri,
    Path,
    Header(String),
    /// So many segments from the start of the path.
    Segments(u8),
    /// Of the query.
    Parameter(String),
    Cookie(String),
}

impl fmt::Display for HashBy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source => formatter.write_str("source"),
            Self::Uri => formatter.write_str("uri"),
            Self::Path => formatter.write_str("path"),
            Self::Header(name) => write!(formatter, "header:{name}"),
            Self::Segments(count) => write!(formatter, "path:{count}"),
            Self::Parameter(name) => write!(formatter, "query:{name}"),
            Self::Cookie(name) => write!(formatter, "cookie:{name}"),
        }
    }
}

/// Which backups get work while no other server can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum UseBackups {
    #[default]
    All,
    First,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum RetryOn {
    Unreachable,
    ConnectionLost,
    ResponseTimeout,
    BadResponse,
}

/// Keeps each client's address with the server that it had last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StickySource {
    pub expire: Option<Duration>,
    pub max_sources: u32,
    /// It goes by the address that a client has connected to instead.
    pub by_destination: bool,
}

/// The cookie that keeps a client with its server.
#[derive(Clone, Debug, PartialEq)]
pub struct Sticky {
    pub cookie: String,
    pub mode: StickyMode,
    pub path: String,
    pub domain: Option<String>,
    /// `None` lasts as long as the browser's session.
    pub max_age: Option<Duration>,
    pub secure: bool,
    pub http_only: bool,
    pub same_site: Option<SameSite>,
    /// Whether a response that sets the cookie is kept out of shared caches.
    pub private: bool,
    /// Goes into the values that are not given, so that guessed addresses can't be tried against them.
    pub secret: Option<Secret>,
    /// Further ones for `Set-Cookie`.
    pub attributes: Vec<String>,
    /// Whether servers see an inserted cookie.
    pub forward: bool,
    /// Whether a server may set an inserted cookie itself.
    pub preserve: bool,
    /// Whether only the response to a POST sets it.
    pub post_only: bool,
    /// Whether a server without a `cookie` keeps no clients.
    pub named_only: bool,
    /// A cookie that has not been used for this long is ignored.
    pub max_idle: Option<Duration>,
    /// So is one that was first set this long ago.
    pub max_life: Option<Duration>,
}

impl Default for Sticky {
    fn default() -> Self {
        Self {
            cookie: String::new(),
            mode: StickyMode::default(),
            path: "/".to_owned(),
            domain: None,
            max_age: None,
            secure: false,
            http_only: true,
            same_site: None,
            private: true,
            secret: None,
            attributes: Vec::new(),
            forward: false,
            preserve: false,
            post_only: false,
            named_only: false,
            max_idle: None,
            max_life: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum StickyMode {
    /// The cookie is the proxy's own, and servers never see it.
    #[default]
    Insert,
    /// The cookie is the application's, and the client gets it with a prefix.
    Prefix,
    /// The application sets the cookie, and its value is replaced.
    Rewrite,
    /// The application sets the cookie to a server's value.
    Passive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum SameSite {
    Strict,
    Lax,
    None,
}

pub(crate) fn of_http(table: &KeyPath, backend: &http::Backend) -> Vec<Violation> {
    let (balancing, pooling) = (&backend.balancing, &backend.pooling);
    let mut broken = of_any(table, balancing, pooling);
    let minimum = backend.min_connections_per_server;
    if backend.max_idle_per_server.is_some_and(|most| most < minimum) {
        let message = "`max_idle_per_server` is below `min_connections_per_server`";
        broken.push(Violation::new(table.join("max_idle_per_server"), message));
    }
    let message = "is below `min_connections_per_server`";
    broken.extend(of_servers(table, pooling, "max_connections", message, |server| {
        server.max_connections.is_some_and(|limit| limit < minimum)
    }));
    match &balancing.sticky {
        Some(sticky) => broken.extend(sticky.violations(&table.join("sticky"))),
        None => {
            let message = "does nothing without the backend's `sticky` table";
            broken.extend(of_servers(table, pooling, "cookie", message, |it| it.cookie.is_some()));
        }
    }
    broken
}

pub(crate) fn of_tcp(table: &KeyPath, backend: &tcp::Backend) -> Vec<Violation> {
    let (balancing, pooling) = (&backend.balancing, &backend.pooling);
    let mut broken = of_any(table, balancing, pooling);
    if balancing.hash_by.as_ref().is_some_and(|part| *part != HashBy::Source) {
        let message = "a TCP connection can be hashed only by its `source`";
        broken.push(Violation::new(table.join("hash_by"), message));
    }
    let message = "is only for HTTP servers";
    broken.extend(of_servers(table, pooling, "cookie", message, |it| it.cookie.is_some()));
    broken.extend(of_servers(table, pooling, "max_requests", message, |server| {
        server.max_requests.is_some()
    }));
    broken
}

pub(crate) fn of_postgres(table: &KeyPath, pooling: &Pooling) -> Vec<Violation> {
    let is_plain = |server: &Server| {
        let Server { address, name, weight, data_directory, failover, id, always_primary, .. } =
            server.clone();
        let plain = Server::new(address);
        *server == Server { name, weight, data_directory, failover, id, always_primary, ..plain }
    };
    let others = pooling.servers.iter().enumerate().filter(|(_, server)| !is_plain(server));
    let violation = |(index, _)| {
        let message = "a PostgreSQL server takes no key but `address`, `name`, `weight`, \
                       `data_directory`, `failover`, `id` and `always_primary`";
        Violation::new(table.join("servers").element(index), message)
    };
    let mut broken = repeated(table, pooling, "name", |server| server.name.as_ref());
    broken.extend(others.map(violation));
    broken
}

fn of_any(table: &KeyPath, balancing: &Balancing, pooling: &Pooling) -> Vec<Violation> {
    let mut broken = repeated(table, pooling, "name", |server| server.name.as_ref());
    let fault = "is only for PostgreSQL servers";
    broken.extend(of_servers(table, pooling, "data_directory", fault, |server| {
        server.data_directory.is_some()
    }));
    broken.extend(of_servers(table, pooling, "failover", fault, |server| !server.failover));
    broken.extend(of_servers(table, pooling, "id", fault, |server| server.id.is_some()));
    broken.extend(of_servers(table, pooling, "always_primary", fault, |it| it.always_primary));
    let mut idle = |key, is_idle: bool, unless| {
        let message = format!("`{key}` does nothing {unless}");
        let violation = Violation::new(table.join(key), message).related(table.join("servers"));
        broken.extend(is_idle.then_some(violation));
    };
    let (method, is_first) = (balancing.method, balancing.method == Method::First);
    idle(
        "hash_by",
        balancing.hash_by.is_some() && method != Method::Hash,
        "without `balance = \"hash\"`",
    );
    idle("slow_start", balancing.slow_start.is_some() && is_first, "with `balance = \"first\"`");
    let has_backup = pooling.servers.iter().any(|server| server.backup);
    let is_limited = balancing.use_backups == UseBackups::First;
    idle("use_backups", is_limited && !has_backup, "without a server that has `backup = true`");
    let has_minimum = balancing.min_retry_budget != Balancing::default().min_retry_budget;
    let is_unbounded = balancing.retry_budget.is_none();
    idle("min_retry_budget", has_minimum && is_unbounded, "with `retry_budget = \"off\"`");
    broken
}

fn repeated(
    table: &KeyPath,
    pooling: &Pooling,
    key: &str,
    value: impl Fn(&Server) -> Option<&String>,
) -> Vec<Violation> {
    let mut seen = HashSet::new();
    of_servers(table, pooling, key, "is the same as an earlier server's", |server| {
        value(server).is_some_and(|value| !seen.insert(value.clone()))
    })
}

pub(crate) fn of_servers(
    table: &KeyPath,
    pooling: &Pooling,
    key: &str,
    fault: &str,
    mut is_at_fault: impl FnMut(&Server) -> bool,
) -> Vec<Violation> {
    let at_fault = pooling.servers.iter().enumerate().filter(|(_, server)| is_at_fault(server));
    let path = |index| table.join("servers").element(index).join(key);
    at_fault.map(|(index, _)| Violation::new(path(index), format!("`{key}` {fault}"))).collect()
}

impl Sticky {
    fn violations(&self, table: &KeyPath) -> Option<Violation> {
        let Self { cookie, mode, secret, named_only, .. } = self.clone();
        let without_attributes = Self { cookie, mode, secret, named_only, ..Self::default() };
        if mode != StickyMode::Insert {
            let message =
                format!("with `mode = \"{mode}\"` the application sets the cookie's attributes");
            return (*self != without_attributes)
                .then(|| Violation::new(table.join("mode"), message));
        }
        let is_secure_by_name =
            ["__Secure-", "__Host-"].iter().any(|it| self.cookie.starts_with(it));
        let (key, message) = if !self.secure && self.same_site == Some(SameSite::None) {
            (
                "same_site",
                "browsers drop a cookie with `same_site = \"none\"` unless it is `secure`",
            )
        } else if !self.secure && is_secure_by_name {
            ("cookie", "browsers drop a cookie of this name unless it is `secure`")
        } else if self.cookie.starts_with("__Host-") && (self.domain.is_some() || self.path != "/")
        {
            ("cookie", "browsers drop a cookie of this name if it has a `domain` or a `path`")
        } else {
            return None;
        };
        Some(Violation::new(table.join(key), message))
    }
}
