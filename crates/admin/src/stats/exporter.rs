//! The statistics under the names of HAProxy's exporter for Prometheus.

use std::fmt::Write;

use super::info::Fact;
use super::table::{Cell, Kind, Row};

/// Each column with the end of its metric's name.
const OF_PROXIES: &[(&str, &str)] = &[
    ("qcur", "current_queue"),
    ("qmax", "max_queue"),
    ("scur", "current_sessions"),
    ("smax", "max_sessions"),
    ("slim", "limit_sessions"),
    ("stot", "sessions_total"),
    ("bin", "bytes_in_total"),
    ("bout", "bytes_out_total"),
    ("dreq", "requests_denied_total"),
    ("dresp", "responses_denied_total"),
    ("ereq", "request_errors_total"),
    ("econ", "connection_errors_total"),
    ("eresp", "response_errors_total"),
    ("wretr", "retry_warnings_total"),
    ("wredis", "redispatch_warnings_total"),
    ("weight", "weight"),
    ("uweight", "uweight"),
    ("act", "active_servers"),
    ("bck", "backup_servers"),
    ("chkfail", "check_failures_total"),
    ("chkdown", "check_up_down_total"),
    ("lastchg", "check_last_change_seconds"),
    ("downtime", "downtime_seconds_total"),
    ("lbtot", "loadbalanced_total"),
    ("rate_max", "max_session_rate"),
    ("check_code", "check_code"),
    ("check_duration", "check_duration_seconds"),
    ("req_rate_max", "http_requests_rate_max"),
    ("req_tot", "http_requests_total"),
    ("cli_abrt", "client_aborts_total"),
    ("srv_abrt", "server_aborts_total"),
    ("lastsess", "last_session_seconds"),
    ("qtime", "queue_time_average_seconds"),
    ("ctime", "connect_time_average_seconds"),
    ("rtime", "response_time_average_seconds"),
    ("ttime", "total_time_average_seconds"),
    ("qtime_max", "max_queue_time_seconds"),
    ("ctime_max", "max_connect_time_seconds"),
    ("rtime_max", "max_response_time_seconds"),
    ("ttime_max", "max_total_time_seconds"),
    ("conn_rate_max", "connections_rate_max"),
    ("conn_tot", "connections_total"),
    ("intercepted", "intercepted_requests_total"),
    ("connect", "connection_attempts_total"),
    ("reuse", "connection_reuses_total"),
    ("srv_icur", "idle_connections_current"),
    ("used_conn_cur", "used_connections_current"),
    ("eint", "internal_errors_total"),
];
const OF_PROCESS: &[(&str, &str)] = &[
    ("Nbthread", "nbthread"),
    ("Nbproc", "nbproc"),
    ("Uptime_sec", "uptime_seconds"),
    ("Start_time_sec", "start_time_seconds"),
    ("Ulimit-n", "max_fds"),
    ("Maxsock", "max_sockets"),
    ("Maxconn", "max_connections"),
    ("CurrConns", "current_connections"),
    ("CumConns", "connections_total"),
    ("CumReq", "requests_total"),
    ("ConnRate", "current_connection_rate"),
    ("SessRate", "current_session_rate"),
    ("Idle_pct", "idle_time_percent"),
    ("Stopping", "stopping"),
    ("Listeners", "listeners"),
    ("DroppedLogs", "dropped_logs_total"),
    ("TotalBytesOut", "bytes_out_total"),
];
const CHECK_STATES: &str = "INI L4OK L4TOUT L4CON L6OK L6TOUT L6RSP L7TOUT L7RSP L7OK L7OKC L7STS";

/// `is_wanted` is asked of `global`, `frontend`, `backend` and `server`.
pub(super) fn print(facts: &[Fact], rows: &[Row], is_wanted: impl Fn(&str) -> bool) -> String {
    let mut text = String::new();
    for (key, name) in OF_PROCESS.iter().filter(|_| is_wanted("global")) {
        let found = facts.iter().filter(|fact| fact.1 == *key);
        family(
            &mut text,
            ("process", name, key),
            found.map(|it| (String::new(), it.2.to_string())),
        );
    }
    for (kind, scope) in
        [(Kind::Frontend, "frontend"), (Kind::Backend, "backend"), (Kind::Server, "server")]
    {
        if is_wanted(scope) {
            let own = rows.iter().filter(|row| row.kind == kind).map(|row| (labels(row), row));
            of_rows(&mut text, scope, &own.collect::<Vec<_>>());
        }
    }
    text
}

fn of_rows(text: &mut String, scope: &str, rows: &[(String, &Row)]) {
    for &(column, name) in OF_PROXIES {
        let is_in_milliseconds = name.contains("_time_") || column == "check_duration";
        let samples = rows.iter().filter_map(|(labels, row)| {
            let &Cell::Number(number) = row.cells.get(column)? else { return None };
            let value = number as f64 / if is_in_milliseconds { 1000.0 } else { 1.0 };
            Some((format!("{{{labels}}}"), value.to_string()))
        });
        if scope != "server" || !matches!(column, "act" | "bck") {
            family(text, (scope, name, column), samples);
        }
    }
    let responses = rows.iter().flat_map(|(labels, row)| {
        ["1xx", "2xx", "3xx", "4xx", "5xx", "other"].into_iter().filter_map(move |code| {
            let count = row.cells.get(&*format!("hrsp_{code}"))?;
            Some((format!("{{{labels},code=\"{code}\"}}"), count.to_string()))
        })
    });
    family(text, (scope, "http_responses_total", "hrsp"), responses);
    let states = if scope == "server" { "DOWN UP MAINT DRAIN NOLB" } else { "DOWN UP" };
    for (column, states) in [("status", states), ("check_status", CHECK_STATES)] {
        let rows = rows.iter().filter(|(_, row)| row.cells.contains_key(column));
        let samples = rows.flat_map(|(labels, row)| {
            let shown = row.shown(column).replace("OPEN", "UP").replace("no check", "UP");
            states.split(' ').map(move |state| {
                let holds = u8::from(shown.split(' ').next() == Some(state));
                (format!("{{{labels},state=\"{state}\"}}"), holds.to_string())
            })
        });
        family(text, (scope, column, column), samples);
    }
}

fn labels(row: &Row) -> String {
    let value = |column| row.shown(column).replace('\\', "\\\\").replace('"', "\\\"");
    match row.kind {
        Kind::Server => format!("proxy=\"{}\",server=\"{}\"", value("pxname"), value("svname")),
        _ => format!("proxy=\"{}\"", value("pxname")),
    }
}

fn family(
    text: &mut String,
    (scope, name, source): (&str, &str, &str),
    samples: impl Iterator<Item = (String, String)>,
) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let name = format!("haproxy_{scope}_{name}");
    for (index, (labels, value)) in samples.enumerate() {
        if index == 0 {
            let _ = writeln!(text, "# HELP {name} The statistics' {source}\n# TYPE {name} {kind}");
        }
        let _ = writeln!(text, "{name}{labels} {value}");
    }
}
