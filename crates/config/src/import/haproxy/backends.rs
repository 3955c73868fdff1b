//! From a proxy's servers to a backend.

use std::time::Duration;

use super::proxy::{Mode, Proxy};
use super::proxy_directives::CLOSING;
use super::servers::{SLOTS, Server};
use super::settings::{self, Settings, common};
use super::{Context, balancing, checks, timeouts, tls};
use crate::import::draft::{Item, Table, Value};
use crate::import::report::{Fault, Report};

pub(super) const ALIKE: &str =
    "give all servers of a backend the same, or move this one to another";
const PURGE_DELAY: Duration = Duration::from_secs(5);
/// HAProxy closes half of its surplus at each purge, so it takes this many to close most of it. A
/// timeout of a single delay would close connections that the next burst needs.
pub(super) const PURGES: u32 = 3;

/// The backend's keys, and those of each server, whose address may still lack its port.
/// `fronts` lead to it.
pub(super) fn tables(
    proxy: &Proxy,
    fronts: &[&Proxy],
    proxies: &[Proxy],
    context: &mut Context<'_, '_>,
) -> (Table, Vec<Table>) {
    let mut backend = Table::new();
    let mut servers: Vec<_> = proxy.servers.iter().map(|it| own_keys(it, proxy)).collect();
    if servers.is_empty() {
        return (backend, servers);
    }
    let limit = if proxy.mode == Mode::Http { "max_requests" } else { "max_connections" };
    for (server, table) in proxy.servers.iter().zip(&mut servers) {
        let key = if server.options.is_on("strict-maxconn") { "max_connections" } else { limit };
        settings::put(table, key, limit_of(server, context));
    }
    for key in ["max_requests", "max_connections"] {
        hoist(&mut servers, key, &mut backend, &format!("{key}_per_server"));
    }
    timeouts::add_to_backend(proxy, &mut backend);
    balancing::add_keys(proxy, &mut backend);
    add_source(proxy, &mut backend, context);
    add_approach(proxy, &mut backend, &mut servers, context);
    if proxy.mode == Mode::Http {
        backend.imply("unreachable_status", 503);
        add_reuse(proxy, fronts, &mut backend);
    }
    checks::add_keys(proxy, proxies, &mut backend, &mut servers, context);
    (backend, servers)
}

fn own_keys(server: &Server, proxy: &Proxy) -> Table {
    let options = &server.options;
    let mut table = Table::new().with("address", &server.address).with("name", &server.name);
    options.copy("weight", &mut table, "weight");
    options.copy(SLOTS, &mut table, "max_addresses");
    if options.is_on("backup") {
        table.imply("backup", true);
    }
    if options.is_on("disabled") || proxy.is_disabled {
        table.imply("state", "maintenance");
    }
    table
}

/// HAProxy raises `maxconn` to `minconn`.
fn limit_of<'s>(server: &'s Server, context: &mut Context<'_, '_>) -> Option<&'s Item> {
    let [least, most] = ["minconn", "maxconn"].map(|name| server.options.limit(name));
    match [least, most].map(|it| it.map(|it| &it.value)) {
        [Some(Value::Integer(low)), Some(Value::Integer(high))] if low >= high => least,
        [Some(_), Some(_)] => {
            let message = "the limit is always `maxconn`, and does not sink to `minconn`";
            context.job.report.notice(server.options.place("minconn", &server.place), message);
            most
        }
        _ => most.or(least),
    }
}

/// `maxqueue` counts only the clients that wait for one server, since they belong to it.
pub(super) fn review_queues(proxy: &Proxy, backend: &Table, report: &mut Report) {
    let binds = ["sticky", "sticky_source"].iter().any(|key| backend.get(key).is_some())
        || backend.get("balance").and_then(settings::text_of) == Some("hash");
    for Server { options, place, .. } in proxy.servers.iter().filter(|_| binds) {
        if options.limit("maxqueue").and(options.limit("maxconn")).is_some() {
            let what = "`maxqueue` where clients belong to a server";
            let instead = "remove it, and they wait for their server for up to `timeout queue`";
            report.error(options.place("maxqueue", place), Fault::unsupported(what, instead));
        }
    }
}

fn add_source(proxy: &Proxy, backend: &mut Table, context: &mut Context<'_, '_>) {
    let each = proxy.servers.iter().map(|server| {
        let source = server.options.get("source").or(proxy.settings.get("source"));
        (server, source.filter(|it| it.value != Value::Flag(false)))
    });
    let first = each.clone().next().and_then(|(_, source)| source);
    if let Some((server, _)) = each.clone().find(|(_, source)| *source != first) {
        let what = "a server whose `source` differs from the first one's";
        context.job.report.error(&server.place, Fault::unsupported(what, ALIKE));
    }
    settings::put(backend, "source_ip", first);
}

/// Moves a `key` that all `servers` have alike to `table`.
pub(super) fn hoist<'t>(
    servers: impl IntoIterator<Item = &'t mut Table>,
    key: &str,
    table: &mut Table,
    new_key: &str,
) {
    let servers: Vec<_> = servers.into_iter().collect();
    if let Some(item) = common(servers.iter().map(|it| it.get(key))).cloned() {
        table.put(new_key, item);
        servers.into_iter().for_each(|server| _ = server.remove(key));
    }
}

fn add_approach(
    proxy: &Proxy,
    backend: &mut Table,
    servers: &mut [Table],
    context: &mut Context<'_, '_>,
) {
    let each: Vec<_> = proxy.servers.iter().map(|it| approach(it, proxy.mode, context)).collect();
    for key in ["send_proxy", "tls", "protocol"] {
        let Some(first) = each.iter().find_map(|it| it.get(key)) else { continue };
        backend.put(key, first.clone());
        for ((server, table), own) in proxy.servers.iter().zip(&mut *servers).zip(&each) {
            match own.get(key) {
                Some(item) if item == first => {}
                None if key != "protocol" => _ = table.imply(key, false),
                // Without TLS, all but this come to HTTP/1.1.
                None if first.value != "http2".into() => {}
                _ => {
                    let what = "a server whose TLS options, protocol or PROXY version differs from an earlier one's";
                    context.job.report.error(&server.place, Fault::unsupported(what, ALIKE));
                }
            }
        }
    }
    if backend.get("tls").is_some() {
        let secure = proxy.servers.iter().zip(servers).filter(|(it, _)| it.options.is_on("ssl"));
        let named = secure.map(|(server, table)| {
            settings::put(table, "server_name", tls::server_name(&server.options));
            table
        });
        hoist(named, "server_name", backend.table(&["tls"], None), "server_name");
    }
}

fn approach(
    Server { options, place, .. }: &Server,
    mode: Mode,
    context: &mut Context<'_, '_>,
) -> Table {
    let (mut keys, offered) = (Table::new(), tls::protocols(options, "alpn"));
    if let Some(version) = proxy_version(options) {
        keys.set("send_proxy", version, place);
    }
    if options.is_on("ssl") {
        let mut tls = tls::of_server(options, place, context);
        if mode == Mode::Tcp && !offered.is_empty() {
            tls.set("alpn", offered.clone(), place);
        }
        keys.set("tls", tls, place);
    }
    let protocol = match (options.text("proto"), &offered[..]) {
        _ if mode == Mode::Tcp => return keys,
        (Some("h2"), _) => "http2",
        _ if !options.is_on("ssl") => return keys,
        (None, ["h2"]) => "http2",
        (None, _) if offered.contains(&"h2") => "auto",
        _ => "http1",
    };
    keys.with("protocol", protocol)
}

pub(super) fn proxy_version(options: &Settings) -> Option<&'static str> {
    let versions = [("send-proxy-v2", "v2"), ("send-proxy", "v1")];
    versions.into_iter().find(|(name, _)| options.is_on(name)).map(|(_, version)| version)
}

fn add_reuse(proxy: &Proxy, fronts: &[&Proxy], backend: &mut Table) {
    let options = || proxy.servers.iter().map(|server| &server.options);
    let least = |name: &str| -> Option<&Item> {
        let limits =
            options().filter_map(|it| it.limit(name)).filter(|it| it.value != Value::Flag(false));
        limits.min_by_key(|it| if let Value::Integer(count) = it.value { count } else { 0 })
    };
    let closes = |it: &Proxy| it.settings.text(CLOSING).is_some_and(|it| it != "http-keep-alive");
    let may_multiplex = match backend.get("protocol").and_then(settings::text_of) {
        None | Some("auto") => backend.get("tls").is_some(),
        protocol => protocol == Some("http2"),
    };
    if closes(proxy) || fronts.iter().any(|it| closes(it)) {
        backend.imply("max_requests_per_connection", 1);
        if !may_multiplex {
            return;
        }
    } else {
        settings::put(backend, "max_requests_per_connection", least("max-reuse"));
    }
    let delays = options().filter_map(|it| it.limit("pool-purge-delay")).map(Some);
    settings::put(backend, "idle_timeout", timeouts::shortest(delays));
    if backend.get("send_proxy").is_some() {
        return;
    }
    let has_no_pool =
        options().any(|it| it.is_zero("pool-max-conn") || it.is_zero("pool-purge-delay"));
    if has_no_pool || proxy.settings.text("http-reuse") == Some("never") {
        backend.imply("reuse", "never");
    } else {
        if balancing::retries_all(proxy) {
            backend.imply("reuse", "always");
        } else {
            proxy.settings.copy("http-reuse", backend, "reuse");
        }
        settings::put(backend, "max_idle_per_server", least("pool-max-conn"));
        backend.imply("reuse", "safe").imply("idle_timeout", PURGE_DELAY * PURGES);
    }
    backend.imply("replay_stale", true);
}
