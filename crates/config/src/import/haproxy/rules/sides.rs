//! The rules of each frontend's listeners and of each backend, in the order in which HAProxy runs them.

use std::collections::HashMap;
use std::ptr;

use super::logic::When;
use super::scope::{FIRST_TARGET, Scope, keeps_first_target};
use super::steps::Steps;
use super::tracking::Track;
use super::{Shared, Stage, answers, format, options, persistence, services};
use crate::import::draft::{Item, Table, Value};
use crate::import::haproxy::assembly::Parts;
use crate::import::haproxy::dispatch::Setting;
use crate::import::haproxy::proxy::{Kind, Mode, Proxy};
use crate::import::haproxy::syntax::Variables;
use crate::import::haproxy::{Context, settings};
use crate::import::report::Report;

const REQUEST: [Stage; 2] = [Stage::Block, Stage::Request];
const AFTER_STATISTICS: [Stage; 3] = [Stage::DeleteLine, Stage::AddLine, Stage::Redirect];
const RESPONSE: [Stage; 4] =
    [Stage::Response, Stage::DeleteResponseLine, Stage::AddResponseLine, Stage::AfterResponse];

struct World<'w> {
    proxies: &'w [&'w Proxy],
    keeps_first_target: bool,
    reads_captures: bool,
    shared: &'w Shared,
    variables: &'w Variables<'w>,
}

/// What a backend needs to know of a frontend.
struct Front<'p> {
    proxy: &'p Proxy,
    listeners: Vec<String>,
    tracks: Vec<Track>,
}

/// Adds to the proxies' tables, which have their other keys by now, and to the top of the draft.
pub(in crate::import::haproxy) fn finish(
    all: &mut [Parts<'_>],
    draft: &mut Table,
    context: &mut Context<'_, '_>,
) {
    let proxies: Vec<_> = all.iter().map(|parts| parts.proxy).collect();
    let world = World {
        proxies: &proxies,
        keeps_first_target: keeps_first_target(&proxies),
        reads_captures: proxies.iter().any(|it| it.rules.reads_captures),
        shared: &context.global.rules,
        variables: &context.variables,
    };
    let (mut fronts, report) = (HashMap::new(), &mut context.job.report);
    for parts in all.iter_mut().filter(|parts| parts.proxy.kind.has_front()) {
        let tracks = world.listener(parts, report);
        let front = Front { proxy: parts.proxy, listeners: parts.listener_names.clone(), tracks };
        fronts.insert(ptr::from_ref(parts.proxy), front);
    }
    for parts in all {
        let proxy = parts.proxy;
        proxy.rules.table.iter().for_each(|table| table.add_to(&proxy.name, draft));
        if proxy.kind.has_back() {
            persistence::finish(parts, &proxies, report);
        }
        if proxy.kind.has_back() && proxy.mode == Mode::Http {
            let own = parts.fronts.iter().filter_map(|&front| fronts.get(&ptr::from_ref(front)));
            let fronts: Vec<_> = own.filter(|it| !it.listeners.is_empty()).collect();
            world.backend(parts, &fronts, report);
        }
    }
}

impl Proxy {
    fn waits_for_content(&self) -> bool {
        self.settings.limit("tcp-request inspect-delay").is_some()
            && self.rules.rules.iter().any(|rule| rule.stage == Stage::Content)
    }
}

impl<'w> World<'w> {
    fn scope<'s>(&'s self, proxy: &'s Proxy, protocol: Mode, report: &'s mut Report) -> Scope<'s> {
        let has = |option| proxy.binds.iter().any(|bind| bind.options.is_on(option));
        Scope {
            proxies: self.proxies,
            keeps_first_target: self.keeps_first_target,
            reads_captures: self.reads_captures,
            shared: self.shared,
            variables: self.variables,
            report,
            proxy,
            is_front: true,
            protocol,
            ends_tls: has("ssl"),
            accepts_proxy: has("accept-proxy"),
            stage: Stage::Request,
            place: proxy.place.clone(),
            when: When::Always,
            tracks: Vec::new(),
            is_verbatim: false,
            has_seen_tls: false,
            is_session_late: false,
            is_making_key: false,
            has_waited: proxy.waits_for_content(),
        }
    }

    fn listener(&self, parts: &mut Parts<'_>, report: &mut Report) -> Vec<Track> {
        let mut scope = self.scope(parts.proxy, parts.protocol, report);
        let mut early = scope.steps(&[Stage::Connection]);
        let (tracks, session) = (scope.tracks.clone(), scope.steps(&[Stage::Session]));
        let mut steps = Steps::default();
        if scope.has_seen_tls {
            // They must wait for the handshake, and so become the first of the later rules.
            (scope.tracks, scope.is_session_late) = (tracks, true);
            steps = scope.steps(&[Stage::Session]);
        } else {
            early.append(session);
        }
        early.add_to(&mut parts.listener, "connection_rule");
        steps.append(scope.steps(&[Stage::Content]));
        if parts.protocol == Mode::Http {
            steps.append(http_frontend(&mut scope));
            steps.add_to(&mut parts.listener, "rule");
            responses(&When::Always, &mut scope).add_to(&mut parts.listener, "rule");
            parts.listener.imply("verbatim", scope.is_verbatim);
            if parts.proxy.mode == Mode::Http {
                parts.proxy.rules.pages.add_to(&mut parts.listener, &[]);
            }
        } else {
            // Only to say that these have no effect.
            scope.steps(&[&[Stage::Monitor][..], &REQUEST, &AFTER_STATISTICS, &RESPONSE].concat());
            steps.append(tcp_routes(&mut parts.listener, &mut scope));
            steps.add_to(&mut parts.listener, "rule");
        }
        scope.tracks.into_iter().filter(|it| !it.is_of_response).collect()
    }

    fn backend(&self, parts: &mut Parts<'_>, fronts: &[&Front<'_>], report: &mut Report) {
        let (proxy, mut steps) = (parts.proxy, Steps::default());
        let mut scope = Scope { is_front: false, ..self.scope(proxy, Mode::Http, report) };
        for track in fronts.iter().flat_map(|front| &front.tracks) {
            let mut track = track.clone();
            track.when = When::all([came_by(fronts, |it| it.tracks.contains(&track)), track.when]);
            if !scope.tracks.contains(&track) {
                scope.tracks.push(track);
            }
        }
        // For its own clients, the rules of a `listen` have run in its listener.
        let is_new = match proxy.kind {
            Kind::Listen if fronts.is_empty() => When::Never,
            _ => came_by(fronts, |it| !ptr::eq(it.proxy, proxy)),
        };
        if is_new != When::Never {
            steps.add(
                !is_new.clone(),
                Table::new().with("skip_to", "after-redirect"),
                &proxy.place,
            );
            steps.append(scope.steps(&[Stage::Content]));
            steps.append(requests(&mut scope));
        }
        steps.append(scope.steps(&[Stage::Persistence]));
        add_options(proxy, fronts, &mut steps);
        steps.append(scope.steps(&[Stage::Server]));
        steps.add_to(&mut parts.backend, "rule");
        if is_new != When::Never {
            responses(&is_new, &mut scope).add_to(&mut parts.backend, "rule");
        }
        parts.backend.imply("verbatim", scope.is_verbatim);
        let fronts: Vec<_> = fronts.iter().map(|front| front.proxy).collect();
        let are_all_http = fronts.iter().all(|front| front.mode == Mode::Http);
        proxy.rules.pages.add_to(&mut parts.backend, if are_all_http { &fronts } else { &[] });
    }
}

/// Holds for the requests of those of `fronts` that pass `test`.
fn came_by(fronts: &[&Front<'_>], test: impl Fn(&Front<'_>) -> bool) -> When {
    let chosen: Vec<_> = fronts.iter().filter(|front| test(front)).collect();
    match chosen.len() {
        count if count == fronts.len() => When::Always,
        0 => When::Never,
        _ => When::is("{listener}", chosen.iter().flat_map(|it| it.listeners.clone()).collect()),
    }
}

fn http_frontend(scope: &mut Scope<'_>) -> Steps {
    let (proxy, mut steps) = (scope.proxy, Steps::default());
    let setting = |name| {
        let item = proxy.settings.get(name).filter(|_| proxy.mode == Mode::Http)?;
        Some((settings::text_of(item)?, item.place.as_ref()?))
    };
    let id = setting("unique-id-format").and_then(|(text, place)| {
        (scope.stage, scope.place) = (Stage::Request, place.clone());
        let template = format::template(text, scope);
        Some((scope.report.check(place, template)?, place))
    });
    if scope.keeps_first_target {
        let variables = Table::new().with(FIRST_TARGET, "{target}");
        steps.add(When::Always, Table::new().with("set_variables", variables), &proxy.place);
        scope.is_verbatim = true;
    }
    if scope.reads_captures {
        for Setting { value: (slot, [name, length]), place } in proxy.observing.captured_headers() {
            let value = format!("{{header_line:{name}|slice(0, {length})}}");
            let variables = Table::new().with(&format!("txn.capture{slot}"), value);
            steps.add(When::Always, Table::new().with("set_variables", variables), place);
        }
    }
    services::add_values_for_log(scope, &mut steps);
    if let Some((_, place)) = setting("monitor-uri").filter(|_| proxy.observing.has_log()) {
        steps.add(answers::is_monitor(scope), Table::new().with("log_level", "silent"), place);
    }
    steps.append(scope.steps(&[Stage::Monitor]));
    if let Some((_, place)) = setting("monitor-uri") {
        steps.add(answers::is_monitor(scope), answers::with_own_page(200, scope), place);
    }
    if let Some((template, place)) = &id {
        steps.add(When::Always, Table::new().with("set_request_id", template), place);
    }
    steps.append(requests(scope));
    if let Some((name, place)) = setting("unique-id-header").filter(|_| id.is_some()) {
        let header = Table::new().with(name, "{request_id}");
        steps.add(When::Always, Table::new().with("add_request_headers", header), place);
    }
    if proxy.kind == Kind::Frontend {
        steps.append(scope.steps(&[Stage::Persistence]));
    }
    steps.append(scope.steps(&[Stage::Route]));
    steps
}

fn requests(scope: &mut Scope<'_>) -> Steps {
    let mut steps = scope.steps(&REQUEST);
    steps.append(services::steps(scope));
    steps.append(scope.steps(&AFTER_STATISTICS));
    steps
}

/// They apply however the walk through the others has ended.
fn responses(when: &When, scope: &mut Scope<'_>) -> Steps {
    scope.steps(&RESPONSE).only(when)
}

fn add_options(back: &Proxy, fronts: &[&Front<'_>], steps: &mut Steps) {
    let none = options::Options::default();
    for addition in options::ADDITIONS {
        let of = |front: &Front<'_>| {
            let is_http = front.proxy.mode == Mode::Http;
            addition(if is_http { &front.proxy.rules.options } else { &none }, &back.rules.options)
        };
        let mut known = Vec::new();
        for rule in fronts.iter().filter_map(|front| of(front)) {
            if !known.contains(&rule.value) {
                let is_alike = |it: &Front<'_>| of(it).is_some_and(|it| it.value == rule.value);
                let (when, actions) = rule.value.clone();
                steps.add(When::all([came_by(fronts, is_alike), when]), actions, &rule.place);
                known.push(rule.value);
            }
        }
    }
}

/// A TCP backend has no rules, so the listener skips to a copy of them.
fn tcp_routes(listener: &mut Table, scope: &mut Scope<'_>) -> Steps {
    let (front, mut routes) = (scope.proxy, scope.steps(&[Stage::Route]));
    let default = listener.get("backend").and_then(settings::text_of).map(str::to_owned);
    let mut delays = vec![front.settings.limit("tcp-request inspect-delay")];
    let (tracks, mut copies) = (scope.tracks.clone(), Steps::default());
    routes.add(
        When::Always,
        default
            .as_ref()
            .map_or(Table::new().with("deny", true), |name| Table::new().with("backend", name)),
        &front.place,
    );
    for &back in scope.proxies.iter().filter(|it| it.kind.has_back() && it.mode == Mode::Tcp) {
        if !routes.leads_to(&back.name) {
            continue;
        }
        delays.push(back.settings.limit("tcp-request inspect-delay"));
        (scope.proxy, scope.is_front, scope.tracks) = (back, false, tracks.clone());
        scope.has_waited = front.waits_for_content() || back.waits_for_content();
        let stages = [Stage::Content, Stage::Persistence, Stage::Server];
        let copy = scope.steps(&stages[usize::from(ptr::eq(back, front))..]);
        scope.steps(&[&REQUEST[..], &AFTER_STATISTICS, &RESPONSE].concat());
        if !copy.is_empty() {
            let label = format!("backend-{}", back.name);
            routes.divert(&back.name, &label);
            copies.label(label);
            copies.append(copy);
            copies.add(When::Always, Table::new().with("backend", &back.name), &back.place);
        }
    }
    let length =
        |it: &&Item| if let Value::Duration(delay) = it.value { Some(delay) } else { None };
    settings::put(listener, "hello_timeout", delays.into_iter().flatten().max_by_key(length));
    if copies.is_empty() {
        routes.take_back_last();
    }
    routes.append(copies);
    routes
}
