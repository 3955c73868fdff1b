//! From the proxies to the draft.

use std::collections::{BTreeMap, BTreeSet};

use super::listeners::{self, Group};
use super::proxy::{Kind, Mode, Proxy};
use super::settings::{self, text_of};
use super::{Context, backends, global, observing, resolvers, rules, values};
use crate::import::directive;
use crate::import::draft::{Item, Table, Value};
use crate::import::report::{Fault, Report};

/// Each proxy that can be a backend, by its name, with the frontends that lead to it.
type Routes<'p> = BTreeMap<&'p str, (&'p Proxy, Vec<&'p Proxy>)>;

/// One proxy's share of the draft.
pub(super) struct Parts<'p> {
    pub(super) proxy: &'p Proxy,
    /// Its `mode`, but HTTP for a TCP frontend that leads only to HTTP backends.
    pub(super) protocol: Mode,
    /// What all of its listeners have. Nothing comes of it in a `backend`.
    pub(super) listener: Table,
    /// A frontend has a listener for each set of `bind` lines that one can serve.
    pub(super) listener_names: Vec<String>,
    /// Nothing comes of it in a `frontend`, nor in a `listen` that has no server and that no other
    /// proxy leads to. It has the proxy's name.
    pub(super) backend: Table,
    /// One for each of the proxy's servers.
    pub(super) servers: Vec<Table>,
    /// A `listen` then has its backend even without servers, for the row that shows it.
    pub(super) is_in_stats: bool,
    /// One for each of `listener_names`.
    groups: Vec<Group<'p>>,
    /// The frontends that lead to it.
    pub(super) fronts: Vec<&'p Proxy>,
}

pub(super) fn draft(proxies: &[Proxy], context: &mut Context<'_, '_>) -> Table {
    let mut draft = std::mem::take(&mut context.global.draft);
    global::finish(&context.global.settings, &mut draft);
    resolvers::finish(proxies, &mut draft, context);
    let backs = proxies.iter().filter(|it| it.kind.has_back());
    let mut routes: Routes<'_> = backs.map(|it| (&*it.name, (it, Vec::new()))).collect();
    let backends = |front| backends_of(front, proxies, &mut routes, &mut context.job.report);
    let backends: Vec<_> = proxies.iter().map(backends).collect();
    let mut all: Vec<Parts<'_>> = Vec::new();
    for (proxy, backends) in proxies.iter().zip(&backends) {
        let fronts = fronts_of(proxy, &routes).to_vec();
        if !proxy.is_disabled || !fronts.is_empty() {
            all.push(Parts::of(proxy, backends, fronts, proxies, context));
        }
    }
    name_listeners(&mut all);
    listeners::share_ports(all.iter_mut().flat_map(|it| &mut it.groups).collect());
    let has_several = all.iter().flat_map(|it| &it.groups).nth(1).is_some();
    let limit = listeners::process_limit(context);
    let is_own =
        |it: &Parts<'_>| it.groups.is_empty() || it.listener.get("max_clients") == limit.as_ref();
    if has_several || !all.iter().all(is_own) {
        settings::put(&mut draft, "max_http_tcp_clients", limit.as_ref());
    }
    rules::finish(&mut all, &mut draft, context);
    observing::finish(&mut all, &mut draft, context);
    for parts in all {
        parts.add_to(&mut draft, &routes, &mut context.job.report);
    }
    draft
}

/// Those that the clients of `front` may be given, each once. `routes` is told of them.
fn backends_of<'p>(
    front: &'p Proxy,
    proxies: &'p [Proxy],
    routes: &mut Routes<'p>,
    report: &mut Report,
) -> Vec<&'p Proxy> {
    if !front.kind.has_front() || front.is_disabled {
        return Vec::new();
    }
    let (mut found, mut seen) = (Vec::<&Proxy>::new(), BTreeSet::new());
    if front.kind == Kind::Listen && front.default_backend.is_none() && !front.servers.is_empty() {
        found.push(front);
        seen.insert(&front.name);
    }
    for name in rules::backends(front, proxies).iter().chain(&front.default_backend) {
        match routes.get(&*name.value).map(|&(backend, _)| backend) {
            Some(backend) if front.mode == Mode::Http && backend.mode == Mode::Tcp => {
                let fault = Fault::new(format!(
                    "an HTTP frontend cannot use `{}`, which is in TCP mode",
                    name.value
                ));
                report.error(&name.place, fault.help("give that backend `mode http`"));
            }
            Some(backend) if seen.contains(&backend.name) => {}
            Some(backend) if found.first().is_some_and(|it| it.mode != backend.mode) => {
                let what = "a frontend with backends in both modes";
                let instead =
                    "pass these clients to a frontend in HTTP mode, as the server of a TCP backend";
                report.error(&name.place, Fault::unsupported(what, instead));
            }
            Some(backend) => {
                seen.insert(&backend.name);
                found.push(backend);
            }
            None => {
                let known = routes.keys().copied();
                report.error(&name.place, directive::unknown("backend", &name.value, known));
            }
        }
    }
    for backend in &found {
        routes.entry(&backend.name).and_modify(|(_, fronts)| fronts.push(front));
    }
    found
}

fn fronts_of<'r, 'p>(proxy: &Proxy, routes: &'r Routes<'p>) -> &'r [&'p Proxy] {
    routes.get(&*proxy.name).filter(|_| proxy.kind.has_back()).map_or(&[], |(_, fronts)| fronts)
}

/// The first has its frontend's name.
fn name_listeners(all: &mut [Parts<'_>]) {
    let mut taken: BTreeSet<_> = all.iter().map(|it| it.proxy.name.clone()).collect();
    for parts in all {
        for index in 0..parts.groups.len() {
            let name =
                values::unused_name(&parts.proxy.name, |name| index > 0 && taken.contains(name));
            taken.insert(name.clone());
            parts.listener_names.push(name);
        }
    }
}

impl<'p> Parts<'p> {
    fn of(
        proxy: &'p Proxy,
        backends: &[&Proxy],
        fronts: Vec<&'p Proxy>,
        proxies: &[Proxy],
        context: &mut Context<'_, '_>,
    ) -> Self {
        let protocol = backends.first().map_or(proxy.mode, |backend| backend.mode);
        let (mut listener, mut groups) = (Table::new(), Vec::new());
        if proxy.kind.has_front() && !proxy.is_disabled {
            if !proxy.has_bind_line {
                context.job.report.notice(
                    &proxy.place,
                    format!("`{}` has no `bind` line, so it takes no client", proxy.name),
                );
            }
            listener = listeners::common_keys(proxy, backends, protocol, context);
            groups = listeners::groups(
                proxy,
                protocol,
                backends.iter().any(|it| it.follows_port()),
                context,
            );
        }
        if let Some(backend) = &proxy.default_backend {
            listener.set("backend", &backend.value, &backend.place);
        } else if !proxy.servers.is_empty() {
            listener.imply("backend", &proxy.name);
        }
        let (backend, servers) = backends::tables(proxy, &fronts, proxies, context);
        Self {
            proxy,
            protocol,
            listener,
            listener_names: Vec::new(),
            backend,
            servers,
            is_in_stats: false,
            groups,
            fronts,
        }
    }

    fn add_to(mut self, draft: &mut Table, routes: &Routes<'_>, report: &mut Report) {
        let (proxy, place) = (self.proxy, Some(&self.proxy.place));
        let described = |mut table: Table| {
            table.comment.clone_from(&proxy.description);
            table
        };
        for (group, name) in std::mem::take(&mut self.groups).into_iter().zip(&self.listener_names)
        {
            let mut listener = self.listener.clone();
            let reroute = |table: &mut Table| reroute(table, group.port, routes);
            reroute(&mut listener);
            for_each_rule(&mut listener, |rule| {
                if !reroute(rule) {
                    rule.imply("deny", true);
                }
            });
            refuse_the_rest(&mut listener, self.protocol, proxy);
            group.complete(&mut listener);
            draft.table(&[self.protocol.table(), "listener"], None).add(
                name,
                described(listener),
                place,
            );
        }
        if proxy.servers.is_empty() {
            let is_shown =
                proxy.kind == Kind::Backend || proxy.kind == Kind::Listen && self.is_in_stats;
            if proxy.mode == Mode::Http && (is_shown || !self.fronts.is_empty()) {
                self.backend.imply("servers", Vec::<Table>::new());
                refuse_the_rest(&mut self.backend, Mode::Http, proxy);
                draft.table(&["http", "backend"], None).add(
                    &proxy.name,
                    described(self.backend),
                    place,
                );
            }
            return;
        }
        backends::review_queues(proxy, &self.backend, report);
        let ports = if proxy.follows_port() { ports_before(proxy, routes) } else { [None].into() };
        for port in &ports {
            let mut backend = self.backend.clone();
            for (mut table, server) in self.servers.iter().cloned().zip(&proxy.servers) {
                if let Some(address) = report.check(&server.place, server.address_for(*port)) {
                    table.set("address", address, &server.place);
                    backend.push("servers", table, &server.place);
                }
            }
            let name = backend_name(proxy, port.filter(|_| ports.len() > 1));
            draft.table(&[proxy.mode.table(), "backend"], None).add(
                &name,
                described(backend),
                place,
            );
        }
    }
}

/// Makes the `backend` key of a listener or a rule name what the draft has for clients of `port`.
/// If that is nothing, as for a TCP backend without servers, it removes the key and gives `false`.
fn reroute(table: &mut Table, port: Option<&str>, routes: &Routes<'_>) -> bool {
    let Some(item) = table.get("backend").cloned() else { return true };
    let Some((backend, _)) = text_of(&item).and_then(|name| routes.get(name)) else { return true };
    if backend.servers.is_empty() && backend.mode == Mode::Tcp {
        table.remove("backend");
        return false;
    } else if backend.follows_port() && ports_before(backend, routes).len() > 1 {
        table.put("backend", settings::recast(&item, backend_name(backend, port)));
    }
    true
}

/// Those on which the frontends listen that lead to `backend`.
fn ports_before<'p>(backend: &Proxy, routes: &Routes<'p>) -> BTreeSet<Option<&'p str>> {
    fronts_of(backend, routes)
        .iter()
        .flat_map(|front| &front.binds)
        .map(|bind| bind.port.as_deref())
        .collect()
}

fn backend_name(backend: &Proxy, port: Option<&str>) -> String {
    port.map_or_else(|| backend.name.clone(), |port| format!("{}:{port}", backend.name))
}

fn for_each_rule(table: &mut Table, mut change: impl FnMut(&mut Table)) {
    let rules = table.entries.iter_mut().find(|(key, _)| key == "rule");
    if let Some((_, Item { value: Value::List(rules), .. })) = rules {
        for rule in rules {
            if let Value::Table(rule) = &mut rule.value {
                change(rule);
            }
        }
    }
}

/// A listener or a backend that can do nothing with its clients must say so by a rule.
fn refuse_the_rest(table: &mut Table, protocol: Mode, proxy: &Proxy) {
    let mut has_use = table.get("backend").is_some();
    for_each_rule(table, |rule| {
        let denies_all = rule.get("deny").is_some() && rule.get("when").is_none();
        let routes = rule.get("backend").or(rule.get("choose_backend")).is_some();
        has_use |= protocol == Mode::Http || routes || denies_all;
    });
    if !has_use {
        // An HTTP request then gets 503 for want of a server, and is logged so.
        let action = if protocol == Mode::Http { "allow" } else { "deny" };
        table.push("rule", Table::new().with(action, true), &proxy.place);
    }
}
