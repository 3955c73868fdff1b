//! HAProxy's timeouts are per side, and Stillwell's per phase. `None` is one that never ends.

use std::time::Duration;

use super::proxy::{Mode, Proxy};
use super::settings::{self, Settings, recast};
use crate::import::draft::{Item, Table, Value};

/// About when the kernel gives up connecting.
const LONGEST_DIAL: Duration = Duration::from_secs(120);
const LONGEST_KEEPALIVE: Duration = Duration::from_hours(9);

pub(super) type Limit<'p> = Option<&'p Item>;

/// Where the `backends` that `front` leads to differ, the longest holds for all.
pub(super) fn add_to_listener(
    front: &Proxy,
    backends: &[&Proxy],
    protocol: Mode,
    listener: &mut Table,
) {
    let client = of(front, "client");
    let over_backends = |limit: &dyn for<'p> Fn(&'p Proxy) -> Option<Item>| -> Option<Item> {
        let each: Vec<_> = backends.iter().map(|backend| limit(backend)).collect();
        if each.is_empty() {
            client.cloned()
        } else {
            longest(each.iter().map(Option::as_ref)).cloned()
        }
    };
    let tunnel =
        over_backends(&|it| of(it, "tunnel").or(shortest([client, of(it, "server")])).cloned());
    if protocol == Mode::Tcp {
        set(listener, "idle_timeout", tunnel.as_ref());
        let ends = backends.iter().map(|it| of(it, "server-fin")).chain([of(front, "client-fin")]);
        if let Some(end) = longest(ends.flatten().map(Some)) {
            set(listener, "half_closed_timeout", shortest([Some(end), tunnel.as_ref()]));
        }
    } else {
        let server = over_backends(&|it| of(it, "server").cloned());
        // A frontend in TCP mode leaves these to its backends.
        let own = |name| match front.mode {
            Mode::Http => of(front, name),
            Mode::Tcp => longest(backends.iter().map(|it| of(it, name))),
        };
        let head = own("http-request").or(client);
        set(listener, "head_timeout", head);
        set(listener, "idle_timeout", own("http-keep-alive").or(head));
        set(listener, "body_timeout", longest([client, server.as_ref()]));
        set(listener, "stream_timeout", server.as_ref());
        set(listener, "tunnel_timeout", tunnel.as_ref());
    }
    add_socket_keys(&front.settings, "clitcpka", listener);
}

pub(super) fn add_to_backend(proxy: &Proxy, backend: &mut Table) {
    let (connect, server) = (of(proxy, "connect"), of(proxy, "server"));
    settings::put(backend, "connect_timeout", connect);
    settings::put(backend, "queue_timeout", of(proxy, "queue").or(connect));
    backend.imply("connect_timeout", LONGEST_DIAL).imply("queue_timeout", "off");
    if proxy.mode == Mode::Http {
        set(backend, "response_timeout", server);
    }
    let limits = proxy.servers.iter().filter_map(|it| it.options.limit("tcp-ut")).map(Some);
    settings::put(backend, "tcp_user_timeout", longest(limits).map(in_seconds).as_ref());
    add_socket_keys(&proxy.settings, "srvtcpka", backend);
}

/// The file's timeouts say how long a peer may leave data unread, which the kernel must not cut short.
fn add_socket_keys(settings: &Settings, prefix: &str, table: &mut Table) {
    for (suffix, key) in [("idle", "tcp_keepalive"), ("intvl", "tcp_keepalive_interval")] {
        let item = settings.limit(&format!("{prefix}-{suffix}")).map(in_seconds);
        settings::put(table, key, item.as_ref());
    }
    settings::put(table, "tcp_keepalive_probes", settings.limit(&format!("{prefix}-cnt")));
    table.imply("tcp_user_timeout", "off");
}

/// Within what the kernel takes for its timers.
pub(super) fn in_seconds(item: &Item) -> Item {
    match item.value {
        Value::Duration(time) => {
            recast(item, time.clamp(Duration::from_secs(1), LONGEST_KEEPALIVE))
        }
        _ => item.clone(),
    }
}

pub(super) fn of<'p>(proxy: &'p Proxy, name: &str) -> Limit<'p> {
    proxy.settings.limit(&format!("timeout {name}"))
}

fn set(table: &mut Table, key: &str, limit: Limit<'_>) {
    settings::put(table, key, limit);
    table.imply(key, "off");
}

/// `None` also if there are no `limits`. A variable counts as longer than any time.
pub(super) fn longest<'p>(limits: impl IntoIterator<Item = Limit<'p>>) -> Limit<'p> {
    let all: Option<Vec<_>> = limits.into_iter().collect();
    all?.into_iter().max_by_key(|item| length(item).unwrap_or(Duration::MAX))
}

/// A variable counts as shorter than any time.
pub(super) fn shortest<'p>(limits: impl IntoIterator<Item = Limit<'p>>) -> Limit<'p> {
    limits.into_iter().flatten().min_by_key(|item| length(item))
}

pub(super) fn length(item: &Item) -> Option<Duration> {
    match item.value {
        Value::Duration(time) => Some(time),
        _ => None,
    }
}
