//! From the servers' options to a backend's one `check` table, and what each has for itself.

use std::time::Duration;

use super::{Checks, Method};
use crate::import::draft::{Item, Table, Value};
use crate::import::haproxy::proxy::{Mode, Proxy};
use crate::import::haproxy::servers::Server;
use crate::import::haproxy::settings::{self, Settings};
use crate::import::haproxy::{Context, backends, timeouts, tls};
use crate::import::report::Fault;

const INTERVAL: Duration = Duration::from_secs(2);
const ERROR_LIMIT: u32 = 10;
/// How long a chain of `track` may be.
const MOST_TRACKED: usize = 8;
const SCHEDULE: [(&str, &str); 5] = [
    ("inter", "interval"),
    ("fastinter", "changing_interval"),
    ("downinter", "down_interval"),
    ("rise", "rise"),
    ("fall", "fall"),
];

/// The server whose check decides about one: itself, or the one that it tracks.
#[derive(Clone, Copy)]
struct Subject<'p> {
    proxy: &'p Proxy,
    server: &'p Server,
}

pub(in crate::import::haproxy) fn add_keys(
    proxy: &Proxy,
    proxies: &[Proxy],
    backend: &mut Table,
    servers: &mut [Table],
    context: &mut Context<'_, '_>,
) {
    let mut checked = Vec::new();
    for (server, table) in proxy.servers.iter().zip(&mut *servers) {
        let subject = context.job.report.check(&server.place, Subject::of(proxy, server, proxies));
        checked.push((server, subject.flatten(), table));
    }
    if checked.iter().all(|(_, subject, _)| subject.is_none()) {
        return;
    }
    let (mut first, mut intervals, mut tables) = (None, Vec::new(), Vec::new());
    let mut announces = None;
    let is_plain = |it: &Server| !it.options.is_on("ssl") && !it.options.is_on("check-ssl");
    let is_mixed = backend.get("tls").is_some() && proxy.servers.iter().any(is_plain);
    let usual = Item { value: INTERVAL.into(), place: None };
    for (server, subject, table) in checked {
        let Some(subject) = subject else {
            table.imply("check", false);
            continue;
        };
        let manner = subject.manner(server, backend, is_mixed, context);
        let has_header = backends::proxy_version(&server.options).is_some();
        match subject.connection().is_on("send-proxy") {
            is_sent if has_header && *announces.get_or_insert(is_sent) == is_sent => {}
            false if !has_header => {}
            _ => {
                let what =
                    "a check whose PROXY header is not that of the traffic or of the other checks";
                let instead = "give `send-proxy` and `check-send-proxy` to the same servers";
                context.job.report.error(&server.place, Fault::unsupported(what, instead));
            }
        }
        if first.get_or_insert_with(|| (subject, manner.clone())).1 != manner {
            let what = "a server that is checked in another way than the first";
            context.job.report.error(&server.place, Fault::unsupported(what, backends::ALIKE));
        }
        subject.add_own_keys(server, table);
        intervals.push(subject.server.options.get("inter").or(Some(&usual)));
        tables.push(table);
    }
    let Some((subject, mut check)) = first else { return };
    announces.inspect(|&is_sent| _ = check.imply("send_proxy", is_sent));
    for key in SCHEDULE.map(|(_, key)| key).into_iter().chain(["port"]) {
        backends::hoist(
            tables.iter_mut().map(|it| &mut **it),
            &format!("check_{key}"),
            &mut check,
            key,
        );
    }
    settings::put(&mut check, "timeout", subject.timeout(timeouts::longest(intervals)));
    let has = |name| proxy.servers.iter().find_map(|server| server.options.get(name));
    for (name, key, value) in
        [("on-marked-down", "on_down", "close"), ("on-marked-up", "on_up", "close_backups")]
    {
        settings::put(&mut check, key, has(name).map(|it| settings::recast(it, value)).as_ref());
    }
    backend.set("check", check, &subject.server.place);
    add_ejection(proxy, backend);
}

fn add_ejection(proxy: &Proxy, backend: &mut Table) {
    let is_observed = |it: &&Server| it.options.text("observe").is_some_and(|it| it != "none");
    let Some(Server { options, place, .. }) = proxy.servers.iter().find(is_observed) else {
        return;
    };
    let eject = backend.table(&["eject"], Some(place));
    options.copy("error-limit", eject, "failures");
    eject.imply("failures", ERROR_LIMIT);
    if options.text("observe") == Some("layer7") && proxy.mode == Mode::Http {
        eject.imply("statuses", vec![Value::Integer(500), "502-504".into(), "506-599".into()]);
    }
}

impl<'p> Subject<'p> {
    /// `None` for a server that is not checked.
    fn of(
        mut proxy: &'p Proxy,
        mut server: &'p Server,
        proxies: &'p [Proxy],
    ) -> Result<Option<Self>, Fault> {
        for _ in 0..MOST_TRACKED {
            let Some(tracked) = server.options.text("track") else {
                return Ok(server.options.is_on("check").then_some(Self { proxy, server }));
            };
            let (backend, name) = tracked.split_once('/').unwrap_or((&proxy.name, tracked));
            let backend = proxies.iter().find(|it| it.kind.has_back() && it.name == backend);
            let found =
                backend.and_then(|it| Some((it, it.servers.iter().find(|it| it.name == name)?)));
            (proxy, server) = found
                .ok_or_else(|| Fault::new(format!("there is no server `{tracked}` to track")))?;
        }
        Err(Fault::new(format!(
            "`track` leads in a circle, or through over {MOST_TRACKED} servers"
        )))
    }

    /// How it connects, under the names of the options of a `connect` rule.
    fn connection(self) -> Settings {
        let (options, rule) = (&self.server.options, self.proxy.checks.connect());
        let mut keys = Table::new();
        for name in ["port", "addr"] {
            options.copy(name, &mut keys, name);
        }
        if rule.is_none_or(|it| it.is_on("default")) {
            let follows_traffic = keys.entries.is_empty();
            let has_header = follows_traffic && backends::proxy_version(options).is_some();
            keys.imply(
                "ssl",
                options.flag("check-ssl").unwrap_or(follows_traffic && options.is_on("ssl")),
            );
            keys.imply("send-proxy", has_header || options.is_on("check-send-proxy"));
            if follows_traffic {
                options.copy("proto", &mut keys, "proto");
            }
            for name in ["sni", "alpn", "proto"] {
                options.copy(&format!("check-{name}"), &mut keys, name);
            }
        }
        for (name, item) in rule.iter().flat_map(|it| &it.0.entries) {
            keys.put(name, item.clone());
        }
        Settings(keys)
    }

    /// The keys of the check that no server can have for itself. Where only some servers have TLS,
    /// it `is_mixed`, and a check that names none follows each one's traffic.
    fn manner(
        self,
        own: &Server,
        backend: &Table,
        is_mixed: bool,
        context: &mut Context<'_, '_>,
    ) -> Table {
        let (mut connection, Server { options, place, .. }) = (self.connection(), self.server);
        let is_apart = ["port", "addr", "sni"].iter().any(|name| connection.get(name).is_some());
        if is_mixed && !is_apart && own.options.is_on("ssl") {
            connection.0.remove("ssl");
        }
        let Checks { method, http, tcp, drains_on_404 } = &self.proxy.checks;
        let is_http = matches!(method.as_ref().map(|it| &it.value), Some(Method::Http));
        let kind = [["tcp", "tls"], ["http", "https"]][usize::from(is_http)]
            [usize::from(connection.is_on("ssl"))];
        let mut check = Table::new().with("kind", kind);
        let is_tracked = !std::ptr::eq(own, self.server);
        if connection.is_on("ssl")
            && (backend.get("tls").is_none() || connection.get("sni").is_some() || is_tracked)
        {
            let mut tls = tls::of_server(options, place, context);
            settings::put(
                &mut tls,
                "server_name",
                connection
                    .get("sni")
                    .or(options.get("verifyhost"))
                    .filter(|it| settings::text_of(it).is_some()),
            );
            check.set("tls", tls, place);
        }
        let Some(method) = method else { return check };
        match &method.value {
            Method::Http => {
                let offered = tls::protocols(&connection, "alpn");
                if connection.text("proto") == Some("h2") || offered == ["h2"] {
                    check.imply("protocol", "http2");
                } else if offered.contains(&"h2") {
                    check.imply("protocol", "auto");
                } else if backend.get("tls").is_some() || options.text("proto") == Some("h2") {
                    check.imply("protocol", "http1");
                }
                http.content.add_keys(&mut check);
                drains_on_404.iter().for_each(|place| _ = check.set("drain_status", 404, place));
            }
            Method::Tcp => tcp
                .content
                .iter()
                .for_each(|it| _ = check.push("steps", it.value.clone(), &it.place)),
            Method::Fixed(purpose, steps) => {
                check.set("steps", steps.clone(), &method.place).comment =
                    Some((*purpose).to_owned());
            }
        }
        check
    }

    fn add_own_keys(self, own: &Server, table: &mut Table) {
        let connection = self.connection();
        connection.copy("port", table, "check_port");
        connection.copy("addr", table, "check_ip");
        let ((host, port), (own_host, own_port)) =
            (self.server.host_and_port(), own.host_and_port());
        if host != own_host {
            table.imply("check_ip", host.trim_matches(['[', ']']));
        }
        if let Some(port) = port.filter(|_| port != own_port) {
            table.imply("check_port", port.parse().map_or(port.into(), Value::Integer));
        }
        for (name, key) in SCHEDULE {
            self.server.options.copy(name, table, &format!("check_{key}"));
        }
    }

    /// Without `timeout check`, a check may take its whole `interval`. With it, connecting may take
    /// `timeout connect`, and that bounds only the wait for an answer.
    fn timeout(self, interval: Option<&'p Item>) -> Option<&'p Item> {
        match (timeouts::of(self.proxy, "check"), &self.proxy.checks.method) {
            (None, _) => interval,
            (Some(_), None) => timeouts::shortest([interval, timeouts::of(self.proxy, "connect")]),
            (answer, Some(_)) => answer,
        }
    }
}
