//! Settings of checks and ejection that can't work together, or that would do nothing.

use super::{Check, Eject, Health, Kind, Step};
use crate::http::Protocol;
use crate::transport::Approach;
use crate::{KeyPath, Server, Violation, http, tcp};

pub(crate) fn of_http(table: &KeyPath, backend: &http::Backend) -> Vec<Violation> {
    violations(table, &backend.health, &backend.pooling.servers, &backend.approach, Kind::Http)
}

pub(crate) fn of_tcp(table: &KeyPath, backend: &tcp::Backend) -> Vec<Violation> {
    violations(table, &backend.health, &backend.pooling.servers, &backend.approach, Kind::Tcp)
}

fn violations(
    backend: &KeyPath,
    health: &Health,
    servers: &[Server],
    approach: &Approach,
    usual: Kind,
) -> Vec<Violation> {
    let table = backend.join("check");
    let mut broken = Vec::new();
    for (index, server) in servers.iter().enumerate() {
        let violation = of_server(&backend.join("servers").element(index), server, health);
        broken.extend(violation.map(|violation| violation.related(table.clone())));
    }
    if let Some(check) = &health.check {
        broken.extend(misplaced_keys(&table, check, check.kind(usual)));
        broken.extend(of_check(&table, check, approach));
        broken.extend(check.tls.iter().flat_map(|tls| tls.violations(&table.join("tls"))));
        broken.extend(of_step(&table, &check.step));
        for (index, step) in check.steps.iter().enumerate() {
            let place = table.join("steps").element(index);
            broken.extend(of_step(&place, step));
            if *step == Step::default() {
                broken.push(Violation::new(place, "this step neither sends nor expects anything"));
            }
        }
    }
    broken.extend(health.eject.iter().flat_map(|eject| of_eject(&backend.join("eject"), eject)));
    broken
}

fn of_server(table: &KeyPath, server: &Server, health: &Health) -> Option<Violation> {
    let own = &server.check;
    let keys = [
        ("check_port", own.port.is_some()),
        ("check_ip", own.ip.is_some()),
        ("check_interval", own.interval.is_some()),
        ("check_changing_interval", own.changing_interval.is_some()),
        ("check_down_interval", own.down_interval.is_some()),
        ("check_rise", own.rise.is_some()),
        ("check_fall", own.fall.is_some()),
    ];
    let first_set = keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key));
    let (key, message) = match (&health.check, first_set) {
        (None, Some(key)) => (key, format!("`{key}` needs a `check` table")),
        (None, None) if !own.is_enabled => {
            ("check", "the backend has no `check` table to leave this out of".to_owned())
        }
        (Some(_), Some(key)) if !own.is_enabled => {
            (key, format!("a server with `check = false` has no use for `{key}`"))
        }
        (Some(check), _) if own.is_enabled && server.address.port().is_none() => {
            match (check.other_port(server), own.ip) {
                (Some(_), None) => {
                    ("address", "a Unix socket cannot be checked on another port".to_owned())
                }
                (None, Some(_)) => ("check_ip", "`check_ip` needs a port here".to_owned()),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Violation::new(table.join(key), message))
}

fn misplaced_keys(table: &KeyPath, check: &Check, kind: Kind) -> Vec<Violation> {
    let Check { request, step, .. } = check;
    let is_http = matches!(kind, Kind::Http | Kind::Https);
    let (is_raw, is_grpc) = (matches!(kind, Kind::Tcp | Kind::Tls), kind == Kind::Grpc);
    let keys = [
        ("method", request.method.is_some(), is_http),
        ("path", request.path.is_some(), is_http),
        ("body", request.body.is_some(), is_http),
        ("http_1_0", request.is_http_1_0, is_http),
        ("expect_status", !check.expect_status.is_empty(), is_http),
        ("drain_status", !check.drain_status.is_empty(), is_http),
        ("protocol", check.protocol.is_some(), is_http),
        ("host", request.host.is_some(), !is_raw),
        ("headers", !request.headers.is_empty(), !is_raw),
        ("send", step.send.is_some(), is_raw),
        ("send_hex", step.send_hex.is_some(), is_raw),
        ("steps", !check.steps.is_empty(), is_raw),
        ("expect", step.expect.is_some(), !is_grpc),
        ("expect_hex", step.expect_hex.is_some(), !is_grpc),
        ("expect_regex", step.expect_regex.is_some(), !is_grpc),
        ("reject_regex", step.reject_regex.is_some(), !is_grpc),
        ("service", check.service.is_some(), is_grpc),
    ];
    let misplaced = keys.into_iter().filter(|&(_, is_set, applies)| is_set && !applies);
    let violation = |(key, ..): (&str, bool, bool)| {
        let message = format!("`{key}` does nothing in a check of kind `{kind}`");
        let violation = Violation::new(table.join(key), message).related(table.join("kind"));
        violation.help("remove it, or set another `kind`")
    };
    misplaced.map(violation).collect()
}

fn of_check(table: &KeyPath, check: &Check, approach: &Approach) -> Vec<Violation> {
    let is_own_header = |(name, _): &(String, _)| {
        ["host", "connection", "content-length", "transfer-encoding", "upgrade"]
            .iter()
            .any(|own| name.eq_ignore_ascii_case(own))
    };
    let rules = [
        (
            !check.steps.is_empty() && check.step != Step::default(),
            "steps",
            "with `steps`, everything to send or expect goes into them",
        ),
        (
            check.request.method.as_deref() == Some("HEAD") && check.step != Step::default(),
            "method",
            "a response to `HEAD` has no body in which to expect anything",
        ),
        (
            check.request.method.as_deref() == Some("CONNECT"),
            "method",
            "a check cannot open a tunnel",
        ),
        (
            check.request.headers.iter().any(is_own_header),
            "headers",
            "a check writes `Connection`, `Host` and the framing of its body itself; \
             use `host` and `body`",
        ),
        (
            check.request.is_http_1_0 && check.protocol.is_some_and(|it| it != Protocol::Http1),
            "http_1_0",
            "`http_1_0` rules out any other `protocol`",
        ),
        (
            check.send_proxy == Some(true) && approach.send_proxy.is_none(),
            "send_proxy",
            "the backend has no `send_proxy` for its checks to follow",
        ),
    ];
    let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken);
    broken.map(|(_, key, message)| Violation::new(table.join(key), message)).collect()
}

fn of_step(table: &KeyPath, step: &Step) -> Vec<Violation> {
    let sends = [("send", step.send.is_some()), ("send_hex", step.send_hex.is_some())];
    let expects = [
        ("expect", step.expect.is_some()),
        ("expect_hex", step.expect_hex.is_some()),
        ("expect_regex", step.expect_regex.is_some()),
    ];
    let clash = |keys: &[(&str, bool)]| {
        let mut set = keys.iter().filter(|(_, is_set)| *is_set).map(|(key, _)| *key);
        let (first, second) = (set.next()?, set.next()?);
        let message = format!("`{second}` and `{first}` cannot both be set");
        Some(Violation::new(table.join(second), message))
    };
    [clash(&sends), clash(&expects)].into_iter().flatten().collect()
}

fn of_eject(table: &KeyPath, eject: &Eject) -> Option<Violation> {
    (eject.longest() < eject.duration).then(|| {
        Violation::new(table.join("max_duration"), "`max_duration` is shorter than `duration`")
            .related(table.join("duration"))
    })
}
