//! The proxy's file. Its limits are low, so that they bind, and its timeouts short.

use std::sync::Arc;
use std::time::Duration;

use crate::site::Site;
use crate::support::certificates::{AUTHORITY, LOCALHOST};

pub(crate) const POOL_SIZE: usize = 3;
/// The users of each PostgreSQL backend, and its limit on their connections to one server.
pub(crate) const USERS: [([&str; 2], usize); 2] = [(["ann", "ben"], 5), (["cat", "dan"], 5)];
pub(crate) const ORIGIN_CONNECTIONS: usize = 3;
pub(crate) const ORIGIN_REQUESTS: usize = 4;
/// Each has two origins, a listener of its own name, and one with TLS.
pub(crate) const WEB_BACKENDS: [&str; 4] = ["http1", "http2", "secure", "tcp"];
pub(crate) const TIMEOUT: Duration = Duration::from_millis(1500);

/// The `lean` form has lower limits, one server less, other transports, and `prepare_repeated`.
pub(crate) fn config(origins: &[Arc<Site>], relays: &[Arc<Site>], is_lean: bool) -> String {
    let web = WEB_BACKENDS.iter().zip(origins.chunks(2)).map(|(&name, origins)| {
        web(name, if is_lean && name == "http1" { &origins[..1] } else { origins }, is_lean)
    });
    format!("workers = 3\n{}{}", postgres(relays, is_lean), web.collect::<String>())
}

fn postgres(relays: &[Arc<Site>], is_lean: bool) -> String {
    let (less, identity) = (usize::from(is_lean), LOCALHOST.keys());
    let mode = if is_lean { "prefer" } else { "disable" };
    let backend = |name: &str, limit: usize, more: &str| {
        format!(
            "[postgres.listener.{name}]
            address = '127.0.0.1:0'
            backend = '{name}'
            auth = 'trust'
            auth_cache_ttl = '1d'
            login_timeout = '3s'
            query_timeout = '{TIMEOUT:?}'
            idle_transaction_timeout = '{TIMEOUT:?}'
            [postgres.listener.{name}.tls]
            {identity}
            [postgres.backend.{name}]
            {}
            pool_size = {}
            max_connections_per_server = {}
            queue_timeout = '2s'
            connect_timeout = '2s'
            idle_timeout = '1s'
            prepare_repeated = {is_lean}
            {more}\n",
            servers(relays),
            POOL_SIZE - less,
            limit - less,
        )
    };
    let monitored = "route_reads = true\nmonitor = { user = 'monitor', interval = '100ms', \
        timeout = '1s', retries = 2, retry_delay = '100ms' }\ntls = { mode = 'disable' }";
    backend("routed", USERS[0].1, monitored)
        + &backend("bare", USERS[1].1, &format!("tls = {{ mode = '{mode}' }}"))
        + "[postgres.user.dan]\npool_mode = 'session'\n"
}

fn web(name: &str, origins: &[Arc<Site>], is_lean: bool) -> String {
    let (kind, timeout) =
        if name == "tcp" { ("tcp", "idle_timeout") } else { ("http", "body_timeout") };
    let listener = |suffix| {
        format!(
            "[{kind}.listener.{name}{suffix}]
            address = '127.0.0.1:0'
            backend = '{name}'
            {timeout} = '{TIMEOUT:?}'\n"
        )
    };
    let check = "check = { kind = 'tcp', interval = '200ms', fall = 2, on_down = 'close' }";
    let own = match name {
        "http2" => format!("protocol = 'http2'\nmax_streams = 3\n{check}"),
        "secure" => format!("tls = {{ {} }}", AUTHORITY.as_ca().trim()),
        "tcp" => check.to_owned(),
        _ => String::new(),
    };
    let less = usize::from(is_lean);
    let pooling = format!(
        "response_timeout = '{TIMEOUT:?}'\nidle_timeout = '1s'\nmax_requests_per_server = {}",
        ORIGIN_REQUESTS - less
    );
    format!(
        "{}{}[{kind}.listener.{name}_tls.tls]
        {}
        [{kind}.backend.{name}]
        {}
        max_connections_per_server = {}
        queue_timeout = '2s'
        connect_timeout = '1s'
        {own}
        {}\n",
        listener(""),
        listener("_tls"),
        LOCALHOST.keys(),
        servers(origins),
        ORIGIN_CONNECTIONS - less,
        if kind == "http" { &pooling } else { "" },
    )
}

fn servers(sites: &[Arc<Site>]) -> String {
    format!("servers = {:?}", Vec::from_iter(sites.iter().map(|site| site.address.to_string())))
}
