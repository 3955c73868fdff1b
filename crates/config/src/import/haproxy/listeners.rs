//! From a frontend's `bind` lines to listeners.

use super::binds::Bind;
use super::proxy::{Mode, Proxy};
use super::proxy_directives::CLOSING;
use super::settings::{self, recast};
use super::{Context, timeouts, tls};
use crate::http;
use crate::import::draft::{Item, Table, Value};

const ANY_PEER: [&str; 3] = ["0.0.0.0/0", "::/0", "unix"];

/// Addresses that one listener can serve.
pub(super) struct Group<'p> {
    pub(super) binds: Vec<&'p Bind>,
    /// The port of all of them, if a server's port follows from it.
    pub(super) port: Option<&'p str>,
    /// What their options come to, apart from TLS.
    keys: Table,
    tls: Option<Table>,
    /// `None` leaves it open.
    http2: Option<bool>,
}

/// What all the listeners of `front` have, apart from its rules and its logs.
pub(super) fn common_keys(
    front: &Proxy,
    backends: &[&Proxy],
    protocol: Mode,
    context: &Context<'_, '_>,
) -> Table {
    let (mut listener, global) = (Table::new(), &context.global.settings);
    let by_flag = context.job.flags.max_connections_per_proxy.filter(|it| *it > 0);
    settings::put(&mut listener, "max_clients", front.settings.limit("maxconn"));
    if let Some(limit) = by_flag.map(Value::from).or(process_limit(context).map(|it| it.value)) {
        listener.imply("max_clients", limit);
    }
    settings::put(&mut listener, "backlog", front.settings.limit("backlog"));
    timeouts::add_to_listener(front, backends, protocol, &mut listener);
    if protocol == Mode::Http {
        let closes = |proxy: &Proxy| proxy.settings.text(CLOSING) == Some("httpclose");
        if closes(front) || !backends.is_empty() && backends.iter().all(|it| closes(it)) {
            listener.imply("keep_alive", false);
        }
        let usual = http::Listener::new(Vec::new(), "").max_head_size;
        if let Some(item @ Item { value: Value::Size(size), .. }) = global.get("tune.bufsize")
            && *size > usual
        {
            listener.put("max_head_size", recast(item, Value::Size((*size).min(16 << 20))));
        }
        let streams = global.limit("tune.h2.fe.max-concurrent-streams");
        settings::put(
            &mut listener,
            "max_streams",
            streams.or(global.limit("tune.h2.max-concurrent-streams")),
        );
    }
    listener
}

/// On all of the file's clients together.
pub(super) fn process_limit(context: &Context<'_, '_>) -> Option<Item> {
    let by_flag = context.job.flags.max_connections.filter(|it| *it > 0);
    let by_flag = by_flag.map(|limit| Item { value: limit.into(), place: None });
    by_flag.or_else(|| context.global.settings.limit("maxconn").cloned())
}

/// With `is_by_port`, no group has two ports.
pub(super) fn groups<'p>(
    front: &'p Proxy,
    protocol: Mode,
    is_by_port: bool,
    context: &mut Context<'_, '_>,
) -> Vec<Group<'p>> {
    let mut groups: Vec<Group<'_>> = Vec::new();
    for bind in front.binds.iter().filter(|bind| !is_covered(bind, front)) {
        let new = Group::of(bind, front, protocol, is_by_port, context);
        match groups
            .iter_mut()
            .find(|it| it.is_like(&new) && it.tls == new.tls && it.http2 == new.http2)
        {
            Some(group) if group.binds.iter().any(|it| it.address == bind.address) => {}
            Some(group) => group.binds.push(bind),
            None => groups.push(new),
        }
    }
    if protocol == Mode::Http {
        join_plain_to_secure(&mut groups);
    }
    groups
}

/// HAProxy can listen on one address twice. Here the wildcard serves both.
fn is_covered(bind: &Bind, front: &Proxy) -> bool {
    let is_wide = |it: &Bind| it.address.starts_with("*:") || it.address.starts_with("0.0.0.0:");
    let is_narrow = !is_wide(bind) && bind.address.starts_with(|it: char| it.is_ascii_digit());
    is_narrow
        && front
            .binds
            .iter()
            .any(|it| is_wide(it) && it.port == bind.port && it.options == bind.options)
}

/// Beside its twin in one listener, `[::]` leaves IPv4 alone anyway.
fn is_v6_only(bind: &Bind, front: &Proxy) -> bool {
    let mut others = bind.options.clone();
    others.0.remove("v6only");
    let is_twin = |it: &Bind| {
        it.port == bind.port
            && it.address.starts_with(|first: char| first == '*' || first.is_ascii_digit())
            && (it.options == others || it.options == bind.options)
    };
    bind.options.is_on("v6only")
        && bind.address.starts_with("[::]")
        && !front.binds.iter().any(is_twin)
}

/// Those of `groups` that have a port in common with another, where one takes every address, can
/// both listen only with `reuse_port`.
pub(super) fn share_ports(mut groups: Vec<&mut Group<'_>>) {
    let is_wide =
        |it: &Bind| ["*:", "0.0.0.0:", "[::]:"].iter().any(|at| it.address.starts_with(at));
    let meet = |one: &Bind, other: &Bind| {
        one.port.is_some() && one.port == other.port && (is_wide(one) || is_wide(other))
    };
    let all: Vec<Vec<_>> = groups.iter().map(|group| group.binds.clone()).collect();
    for (index, group) in groups.iter_mut().enumerate() {
        let mut others = all[..index].iter().chain(&all[index + 1..]).flatten();
        if others.any(|other| group.binds.iter().any(|own| meet(own, other))) {
            group.keys.imply("reuse_port", true);
        }
    }
}

/// One listener has one count of clients and one set of statistics, as a frontend has.
fn join_plain_to_secure(groups: &mut Vec<Group<'_>>) {
    let fits = |plain: &Group<'_>, secure: &Group<'_>| {
        let is_apart = |bind: &&Bind| {
            (bind.port.is_some() || bind.is_unix)
                && secure.binds.iter().all(|it| it.port.is_some() && it.port != bind.port)
        };
        plain.tls.is_none()
            && secure.tls.is_some()
            && plain.is_like(secure)
            && plain.http2.is_none_or(|it| Some(it) == secure.http2)
            && plain.binds.iter().all(is_apart)
    };
    let pairs =
        (0..groups.len()).flat_map(|plain| (0..groups.len()).map(move |secure| (plain, secure)));
    let Some((plain, secure)) =
        pairs.into_iter().find(|&(one, other)| fits(&groups[one], &groups[other]))
    else {
        return;
    };
    let mut ports: Vec<_> =
        groups[secure].binds.iter().filter_map(|it| it.port.as_deref()).collect();
    ports.sort_unstable();
    ports.dedup();
    let ports: Vec<_> =
        ports.iter().map(|it| it.parse().map_or((*it).into(), Value::Integer)).collect();
    groups[secure].tls.get_or_insert_default().imply("ports", ports);
    let binds = std::mem::take(&mut groups[plain].binds);
    groups[secure].binds.extend(binds);
    groups[secure].binds.sort_by_key(|bind| bind.place.line);
    groups.remove(plain);
}

impl<'p> Group<'p> {
    fn of(
        bind: &'p Bind,
        front: &Proxy,
        protocol: Mode,
        is_by_port: bool,
        context: &mut Context<'_, '_>,
    ) -> Self {
        let (options, mut keys) = (&bind.options, Table::new());
        settings::put(&mut keys, "backlog", options.limit("backlog"));
        settings::put(&mut keys, "max_clients", options.limit("maxconn"));
        settings::put(
            &mut keys,
            "tcp_user_timeout",
            options.limit("tcp-ut").map(timeouts::in_seconds).as_ref(),
        );
        if options.is_on("transparent") {
            keys.set("free_bind", true, &bind.place);
        }
        if is_v6_only(bind, front) {
            keys.set("v6_only", true, &bind.place);
        }
        if options.is_on("accept-proxy") {
            keys.set("accept_proxy", ANY_PEER.to_vec(), &bind.place);
        }
        let mut tls = tls::of_bind(options, &bind.place, context);
        let offered = tls::protocols(options, "alpn");
        if let Some(tls) = &mut tls {
            let patience = timeouts::of(front, "client-hs").or(timeouts::of(front, "client"));
            settings::put(tls, "handshake_timeout", patience);
            if protocol == Mode::Tcp && !offered.is_empty() {
                tls.set("alpn", offered.clone(), &bind.place);
            }
        }
        let http2 = match options.text("proto") {
            _ if protocol == Mode::Tcp => None,
            Some(spoken) => Some(spoken == "h2"),
            None if tls.is_some() => Some(offered.contains(&"h2")),
            None => front.settings.is_on("option disable-h2-upgrade").then_some(false),
        };
        if bind.is_unix && !bind.address.starts_with('@') {
            for (name, key) in [
                ("mode", "socket_mode"),
                ("uid", "socket_user"),
                ("user", "socket_user"),
                ("gid", "socket_group"),
                ("group", "socket_group"),
            ] {
                options.copy(name, &mut keys, key);
            }
            // What the usual umask leaves.
            keys.imply("socket_mode", "0755");
        }
        Self {
            binds: vec![bind],
            port: bind.port.as_deref().filter(|_| is_by_port),
            keys,
            tls,
            http2,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.keys == other.keys && self.port == other.port
    }

    /// `listener` has what all of its frontend's have.
    pub(super) fn complete(self, listener: &mut Table) {
        match self.binds[..] {
            [bind] => _ = listener.set("address", &bind.address, &bind.place),
            _ => self
                .binds
                .iter()
                .for_each(|it| _ = listener.push("address", &it.address, &it.place)),
        }
        self.keys.entries.into_iter().for_each(|(key, item)| _ = listener.put(&key, item));
        if listener.get("max_clients").is_some() {
            listener.imply("admission_timeout", "off");
        }
        if let Some((tls, bind)) = self.tls.zip(self.binds.last()) {
            listener.set("tls", tls, &bind.place);
        }
        if let Some(is_spoken) = self.http2 {
            listener.imply("http2", is_spoken);
        }
    }
}
