//! Logs and statistics.

mod page;
mod rings;
mod sockets;
mod targets;
mod traffic;

use std::collections::HashMap;
use std::ptr;
use std::time::Duration;

use self::page::Page;
use self::targets::{Sinks, Target};
use self::traffic::Traffic;
use super::assembly::Parts;
use super::dispatch::{Keyword, Setting, Statement, back, either, front};
use super::proxy::{Kind, Mode, Proxy};
use super::{Context, SectionReader, global, rules, timeouts};
use crate::import::directive::{self, Directive, Row, honoured, not_needed, unsupported};
use crate::import::draft::Table;
use crate::import::report::Fault;

const TO_SYSLOG: &str = "send lines to a syslog daemon, which can buffer, change and forward them";

#[rustfmt::skip]
pub(super) const GLOBAL: &[Directive<global::Handler>] = &[
    honoured(&["log"], "a `[log.sink.NAME]`", targets::in_global),
    honoured(&["log-tag"], "a sink's `tag`", |it, context| keep(&mut context.global.observing.tag, it)),
    honoured(&["log-send-hostname"], "a sink's `hostname`, or `header = \"rfc3164\"`", targets::send_hostname),
    honoured(&["stats socket"], "a `[[stats.socket]]`", sockets::read),
    honoured(&["stats timeout"], "a stats socket's `timeout`", sockets::timeout),
    honoured(&["node"], "`node` in `[stats]`", |it, context| keep(&mut context.global.observing.node, it)),
    honoured(&["description"], "`description` in `[stats]`", description),
    not_needed(&["stats maxconn"], "each stats socket takes 64 connections"),
    not_needed(&["stats bind-process", "stats calculate-max-counters"], "one process counts everything"),
];

#[rustfmt::skip]
pub(super) const PROXY: &[Directive<Keyword>] = &[
    honoured(&["log"], "the `sinks` of `traffic_log` and `state_log`", either(targets::in_proxy)),
    honoured(&["log-tag"], "a sink's `tag`", either(|proxy, it, _| keep(&mut proxy.observing.tag, it))),
    honoured(&["option httplog", "option httpslog", "option tcplog"], "`format` in `traffic_log`", front(traffic::usual_format)),
    honoured(&["log-format"], "`format` in `traffic_log`, which takes [the common fetches](traffic-logs.md#formats)", front(traffic::own_format)),
    honoured(&["log-format-sd"], "`structured_data`", front(traffic::own_format)),
    honoured(&["option dontlognull", "option http-ignore-probes"], "`skip_silent`", front(|proxy, it, _| traffic::switch(proxy, it, "skip_silent"))),
    honoured(&["option dontlog-normal"], "`skip_normal`", front(|proxy, it, _| traffic::switch(proxy, it, "skip_normal"))),
    honoured(&["option log-separate-errors"], "`raise_errors`", front(|proxy, it, _| traffic::switch(proxy, it, "raise_errors"))),
    honoured(&["option logasap"], "`early`", front(|proxy, it, _| traffic::switch(proxy, it, "early"))),
    honoured(&["option log-health-checks"], "`checks` in `state_log`", back(|proxy, it, _| it.switch().map(|is_on| proxy.observing.logs_checks = is_on))),
    honoured(&["capture request header", "capture response header", "capture cookie"], "`request_headers`, `response_headers` and `cookie` in `traffic_log`", front(traffic::capture)),
    honoured(&["declare capture request", "http-request capture"], "a variable that is one of `request_headers` in `traffic_log`", front(traffic::capture_value)),
    honoured(&["tcp-request content capture"], "the same; in `mode tcp` only a TLS server name, for `%[capture.req.hdr(N)]`", front(traffic::capture_content)),
    honoured(&["stats enable", "stats uri"], "a rule with `stats`, which serves the dashboard and `;csv`", either(page::read)),
    honoured(&["stats auth", "stats realm"], "that rule's `basic_auth`", either(page::read)),
    honoured(&["stats refresh", "stats scope", "stats hide-version", "stats show-version"], "`refresh`, `scope` and `hide_version`", either(page::read)),
    honoured(&["stats show-legends", "stats show-node", "stats show-desc"], "`show_addresses` and `title`", either(page::read)),
    honoured(&["stats admin"], "`admin`, in a rule with that condition", either(page::read)),
    honoured(&["stats http-request"], "rules before that one", either(page::read)),
    honoured(&["http-request use-service"], "`metrics`, for `prometheus-exporter`; any other is an error", either(rules::use_service)),
    not_needed(&["stats show-modules"], "modules have no counters here"),
    not_needed(&["option contstats", "option socket-stats"], "traffic is counted by frontend, when a request or a connection ends"),
    not_needed(&["error-log-format"], "a failed handshake is told in the main log"),
    unsupported(&["log-steps"], "put the values in `log-format`"),
    unsupported(&["declare capture response", "http-response capture", "http-after-response capture"], "use `capture response header`"),
];

pub(super) const SECTIONS: &[Directive<SectionReader>] = &[
    honoured(&["ring"], "a sink for each of its servers", rings::read),
    unsupported(&["log-forward", "log-profile"], TO_SYSLOG),
];

/// What sections other than proxies say.
#[derive(Default)]
pub(super) struct Shared {
    targets: Vec<Target>,
    tag: Option<Setting<String>>,
    /// Without a name, it is the machine's.
    hostname: Option<Setting<Option<String>>>,
    node: Option<Setting<String>>,
    description: Option<Setting<String>>,
    rings: Vec<rings::Ring>,
    sockets: Vec<Setting<Table>>,
    /// The keys that every socket has.
    of_sockets: Table,
}

/// What one proxy says.
#[derive(Clone, Default)]
pub(super) struct State {
    targets: Vec<Target>,
    tag: Option<Setting<String>>,
    traffic: Traffic,
    logs_checks: bool,
    pub(super) page: Option<Page>,
    pub(super) serves_metrics: bool,
}

impl State {
    /// Of requests: each with its slot, and its name and length.
    pub(super) fn captured_headers(&self) -> &[Setting<(u32, [String; 2])>] {
        &self.traffic.captured_headers
    }

    /// The variables that its lines show, each with its expression.
    pub(super) fn computed(&self) -> &[Setting<[String; 2]>] {
        if self.has_log() { &self.traffic.computed } else { &[] }
    }

    pub(super) fn has_log(&self) -> bool {
        !self.targets.is_empty()
    }

    /// What a section of this kind starts with, if this is the state of its `defaults`.
    pub(super) fn inherited(mut self, _: Kind) -> Self {
        self.page.iter_mut().for_each(|page| page.is_inherited = true);
        self
    }
}

fn keep(slot: &mut Option<Setting<String>>, it: &Statement<'_>) -> Result<(), Fault> {
    *slot = Some(it.setting(it.one("one word")?.to_owned()));
    Ok(())
}

fn description(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    context.global.observing.description = Some(it.setting(it.arguments.join(" ")));
    Ok(())
}

/// Adds to the proxies' tables, which have their other keys by now, and to the top of the draft.
pub(super) fn finish(all: &mut [Parts<'_>], draft: &mut Table, context: &mut Context<'_, '_>) {
    let (shared, mut sinks) = (&context.global.observing, Sinks::default());
    let has_page = |it: &Parts<'_>| {
        let state = &it.proxy.observing;
        it.proxy.mode == Mode::Http && (state.page.is_some() || state.serves_metrics)
    };
    let keeps_stats = !shared.sockets.is_empty() || all.iter().any(has_page);
    let mut backs: HashMap<_, Vec<_>> = HashMap::new();
    for (front, back) in all.iter().flat_map(|it| it.fronts.iter().map(|&front| (front, it.proxy)))
    {
        backs.entry(ptr::from_ref(front)).or_default().push(back);
    }
    for parts in all.iter_mut() {
        let (proxy, state) = (parts.proxy, &parts.proxy.observing);
        let blames_server = (backs.get(&ptr::from_ref(proxy)))
            .is_some_and(|backs| backs.iter().all(|back| is_server_first_to_time_out(proxy, back)));
        if !parts.listener_names.is_empty()
            && let Some(names) = sinks.of(state, shared)
        {
            if let Some(it) = state.computed().first().filter(|_| parts.protocol == Mode::Tcp) {
                let what = format!("`%[{}]` in the log of `mode tcp`", it.value[1]);
                context.job.report.error(&it.place, Fault::unsupported(what, "leave it out"));
            }
            let log = state.traffic.table(proxy.mode, parts.protocol);
            parts
                .listener
                .imply("traffic_log", log.with("sinks", names).with("blame_server", blames_server));
        }
        if !proxy.servers.is_empty()
            && let Some(names) = sinks.of(state, shared)
        {
            let log = Table::new().with("sinks", names).with("checks", state.logs_checks);
            parts.backend.imply("state_log", log);
        }
        if parts.listener_names.len() > 1 && (keeps_stats || !state.targets.is_empty()) {
            parts.listener.imply("stats_name", &proxy.name);
        }
        if let Some(page) =
            state.page.as_ref().filter(|it| !it.is_inherited && proxy.mode == Mode::Tcp)
        {
            context
                .job
                .report
                .notice(&page.place, "`stats` has no effect in `mode tcp`, as in HAProxy");
        }
        parts.is_in_stats = keeps_stats;
    }
    sinks.add_to(draft);
    if keeps_stats {
        add_stats(all, shared, draft.table(&["stats"], None));
    }
}

/// In an idle relay. If both sides' times are equal, it is the client.
fn is_server_first_to_time_out(front: &Proxy, back: &Proxy) -> bool {
    let time =
        |proxy, name| timeouts::of(proxy, name).map_or(Some(Duration::MAX), timeouts::length);
    let times = time(back, "server").zip(time(front, "client"));
    timeouts::of(back, "tunnel").is_none() && times.is_some_and(|(server, client)| server < client)
}

fn add_stats(all: &[Parts<'_>], shared: &Shared, stats: &mut Table) {
    let mut order: Vec<&str> = Vec::new();
    for name in all.iter().map(|it| &*it.proxy.name) {
        order.extend((!order.contains(&name)).then_some(name));
    }
    if !order.is_sorted() {
        stats.imply("order", order);
    }
    for (key, setting) in [("node", &shared.node), ("description", &shared.description)] {
        setting.iter().for_each(|it| _ = stats.set(key, &it.value, &it.place));
    }
    for Setting { value, place } in &shared.sockets {
        let mut socket = value.clone();
        socket.entries.extend(shared.of_sockets.entries.iter().cloned());
        stats.push("socket", socket, place);
    }
}

/// The rows of the tables that are not named above.
pub(super) fn manual() -> Vec<Row> {
    let mut rows = directive::rows("`stats socket` line", sockets::OPTIONS);
    rows.extend(directive::rows("`ring`", rings::DIRECTIVES));
    rows
}
