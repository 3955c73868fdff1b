//! The rows of HAProxy's table, for a frontend, a backend and a server.

use std::collections::HashMap;

use stillwell_config::balance::{Balancing, HashBy, Method, ServerState, UseBackups};
use stillwell_runtime::balanced::Downtime;
use stillwell_runtime::{Figure, Totals};

use super::survey::{Back, Front, Proxy, Server};
use super::table::{Cell, Kind, Row};
use super::trends::Trend;

pub(super) fn of(proxies: &[Proxy<'_>], shows_addresses: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for proxy in proxies {
        rows.extend(proxy.front.iter().map(|front| frontend(proxy, front)));
        let Some(back) = &proxy.back else { continue };
        rows.extend(back.servers.iter().map(|it| server(proxy, back, it)));
        rows.push(backend(proxy, back));
    }
    for row in rows.iter_mut().filter(|_| !shows_addresses) {
        row.cells.retain(|&column, _| !matches!(column, "addr" | "cookie" | "algo"));
    }
    rows
}

fn begin(
    proxy: &Proxy<'_>,
    kind: Kind,
    (server, name): (u64, &str),
    protocol: &str,
    totals: &Totals,
    trend: &Trend,
) -> Row {
    let mut row = Row { kind, proxy: proxy.id, server, cells: HashMap::new() };
    row.text("pxname", proxy.name);
    row.text("svname", name);
    row.text("mode", protocol);
    row.numbers([("pid", 1), ("iid", proxy.id), ("sid", server), ("type", kind as u64)]);
    row.numbers([("bin", totals[Figure::BytesIn]), ("bout", totals[Figure::BytesOut])]);
    row.numbers([("rate", trend.sessions.now()), ("rate_max", trend.sessions.peak)]);
    row.numbers([("smax", trend.most_sessions), ("dresp", 0), ("wrew", 0), ("eint", 0)]);
    if protocol == "http" {
        row.numbers([
            ("hrsp_1xx", totals[Figure::Informational]),
            ("hrsp_2xx", totals[Figure::Successful]),
            ("hrsp_3xx", totals[Figure::Redirection]),
            ("hrsp_4xx", totals[Figure::ClientError]),
            ("hrsp_5xx", totals[Figure::ServerError]),
            ("hrsp_other", 0),
            ("req_tot", totals[Figure::Begun]),
        ]);
    }
    row
}

fn frontend(proxy: &Proxy<'_>, front: &Front) -> Row {
    let Front { protocol, clients, limit, accepted, totals, trend } = front;
    let mut row = begin(proxy, Kind::Frontend, (0, "FRONTEND"), protocol, totals, trend);
    row.text("status", "OPEN");
    row.numbers([
        ("scur", *clients),
        ("slim", *limit),
        ("stot", *accepted),
        ("conn_tot", *accepted),
    ]);
    row.numbers([("dreq", totals[Figure::Denied]), ("ereq", totals[Figure::RequestErrors])]);
    row.numbers([("conn_rate", trend.sessions.now()), ("conn_rate_max", trend.sessions.peak)]);
    row.numbers([("rate_lim", 0), ("dcon", 0), ("dses", 0)]);
    if *protocol == "http" {
        row.numbers([("req_rate", trend.requests.now()), ("req_rate_max", trend.requests.peak)]);
        row.numbers([("intercepted", totals[Figure::Intercepted])]);
    } else {
        row.numbers([("req_rate", 0), ("req_rate_max", 0), ("req_tot", 0)]);
    }
    row
}

fn backend(proxy: &Proxy<'_>, back: &Back<'_>) -> Row {
    let Back { protocol, balancing, waiting, downtime, totals, servers, trend } = back;
    let mut row = begin(proxy, Kind::Backend, (0, "BACKEND"), protocol, totals, trend);
    add_service(&mut row, totals, trend, downtime);
    let weights = |backup| {
        let usable = servers.iter().filter(|it| it.is_usable() && it.config.backup == backup);
        usable.map(|it| u64::from(it.report.row.weight)).collect::<Vec<_>>()
    };
    let (active, backup) = (weights(false), weights(true));
    let weight = match (&active[..], balancing.use_backups) {
        ([], UseBackups::First) => backup.first().copied().unwrap_or(0),
        ([], UseBackups::All) => backup.iter().sum(),
        _ => active.iter().sum(),
    };
    row.text("status", if weight > 0 || servers.is_empty() { "UP" } else { "DOWN" });
    row.text("algo", algorithm(balancing));
    balancing.sticky.iter().for_each(|sticky| row.text("cookie", &sticky.cookie));
    row.numbers([("weight", weight), ("uweight", weight), ("chkdown", downtime.spells)]);
    row.numbers([("act", active.len() as u64), ("bck", backup.len() as u64)]);
    row.numbers([
        ("qcur", *waiting),
        ("qmax", trend.longest_queue),
        ("dreq", totals[Figure::Denied]),
    ]);
    row.numbers([("scur", totals[Figure::Begun].saturating_sub(totals[Figure::Ended]))]);
    row.numbers([("lbtot", servers.iter().map(|it| it.report.totals[Figure::Begun]).sum())]);
    if !servers.is_empty() {
        row.numbers([("downtime", downtime.total().as_secs())]);
    }
    row
}

fn server(proxy: &Proxy<'_>, back: &Back<'_>, server: &Server<'_>) -> Row {
    let Server { id, config, report, trend, idle, .. } = server;
    let (totals, weight, load) = (&report.totals, report.row.weight.into(), report.row.in_flight);
    let mut row = begin(proxy, Kind::Server, (*id, server.name()), back.protocol, totals, trend);
    add_service(&mut row, totals, trend, &report.downtime);
    row.text("status", status(server));
    row.text("addr", &report.row.address);
    config.cookie.iter().for_each(|cookie| row.text("cookie", cookie));
    server.limit.iter().for_each(|&limit| row.numbers([("slim", limit.into())]));
    row.numbers([("qcur", 0), ("qmax", 0), ("scur", load), ("lbtot", totals[Figure::Begun])]);
    row.numbers([("weight", weight), ("uweight", weight)]);
    row.numbers([("act", (!config.backup).into()), ("bck", config.backup.into())]);
    row.numbers([("srv_icur", *idle), ("idle_conn_cur", *idle), ("used_conn_cur", load)]);
    let Some(schedule) = server.schedule else { return row };
    row.numbers([("chkfail", report.failed_checks), ("chkdown", report.downtime.spells)]);
    row.numbers([("downtime", report.downtime.total().as_secs())]);
    if report.order == ServerState::Maintenance {
        return row;
    }
    row.numbers([("check_rise", schedule.rise.into()), ("check_fall", schedule.fall.into())]);
    row.numbers([("check_health", health(server).into())]);
    let (name, _, words) =
        report.checkup.as_ref().map_or(("INI", 1, "Initializing"), |it| it.result);
    row.text("check_status", name);
    row.text("check_desc", words);
    if let Some(checkup) = &report.checkup {
        row.text("last_chk", &checkup.cause);
        row.numbers([("check_duration", checkup.took.as_millis() as u64)]);
        checkup.status.iter().for_each(|&status| row.numbers([("check_code", status.into())]));
    }
    row
}

/// What backends and servers have in common.
fn add_service(row: &mut Row, totals: &Totals, trend: &Trend, downtime: &Downtime) {
    let figures = [
        ("stot", Figure::Begun),
        ("econ", Figure::ConnectErrors),
        ("eresp", Figure::ResponseErrors),
        ("wretr", Figure::Retries),
        ("wredis", Figure::Redispatches),
        ("cli_abrt", Figure::ClientAborts),
        ("srv_abrt", Figure::ServerAborts),
        ("connect", Figure::Connects),
        ("reuse", Figure::Reuses),
        ("qtime_max", Figure::LongestQueue),
        ("ctime_max", Figure::LongestConnect),
        ("rtime_max", Figure::LongestResponse),
        ("ttime_max", Figure::LongestTotal),
    ];
    row.numbers(figures.map(|(column, figure)| (column, totals[figure])));
    let [queue, connect, response, total] = trend.averages.map(|time| time.round() as u64);
    row.numbers([("qtime", queue), ("ctime", connect), ("rtime", response), ("ttime", total)]);
    row.numbers([("lastchg", downtime.changed.elapsed().as_secs())]);
    let quiet = trend.last_session.map_or(-1, |since| since.elapsed().as_secs().cast_signed());
    row.cells.insert("lastsess", Cell::Number(quiet));
}

fn status(server: &Server<'_>) -> String {
    let word = match (server.report.row.state, server.report.order) {
        ("maintenance", _) => return "MAINT".into(),
        ("down", _) => "DOWN",
        (_, ServerState::Drain) => "DRAIN",
        ("drain", _) => "NOLB",
        _ if server.schedule.is_none() => "no check",
        _ => "UP",
    };
    let Some(schedule) = server.schedule else { return word.into() };
    match health(server) {
        health @ 1.. if word == "DOWN" => format!("DOWN {health}/{}", schedule.rise),
        health if word != "DOWN" && health + 1 < schedule.rise + schedule.fall => {
            format!("{word} {}/{}", (health + 1).saturating_sub(schedule.rise), schedule.fall)
        }
        _ => word.into(),
    }
}

/// HAProxy's count, which is below `rise` while it is down, and at most `rise + fall - 1`.
pub(super) fn health(Server { schedule, report, .. }: &Server<'_>) -> u32 {
    let Some(schedule) = schedule else { return 0 };
    let (rise, full) = (schedule.rise, (schedule.rise + schedule.fall).saturating_sub(1));
    match (report.row.state, report.checkup.as_ref().map(|it| (it.has_passed, it.streak))) {
        ("down", Some((true, streak))) => streak.min(rise.saturating_sub(1)),
        ("down" | "maintenance", _) => 0,
        ("unchecked", _) => rise,
        (_, Some((false, streak))) => full.saturating_sub(streak).max(rise),
        _ => full,
    }
}

fn algorithm(balancing: &Balancing) -> &'static str {
    match (balancing.method, &balancing.hash_by) {
        (Method::LeastConnections, _) => "leastconn",
        (Method::TwoRandom, _) => "random",
        (Method::First, _) => "first",
        (Method::Hash, Some(HashBy::Uri | HashBy::Path)) => "uri",
        (Method::Hash, Some(HashBy::Header(_))) => "hdr",
        (Method::Hash, _) => "source",
        _ => "roundrobin",
    }
}
