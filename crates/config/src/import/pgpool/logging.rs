//! The log.

use super::settings::{Given, Settings};
use crate::import::draft::Table;
use crate::import::report::{Fault, Report};

/// `[log]`, and the listener's `access_log` if it has one.
pub(super) fn tables(settings: &Settings, report: &mut Report) -> (Table, Option<Table>) {
    let mut log = output(settings, report);
    let logs_sessions =
        settings.flag("log_connections").value || settings.flag("log_disconnections").value;
    let access_log = logs_sessions.then(|| log.clone());
    // What pgpool-II says at its level `log` is `info` here, and that outranks its `error`.
    let level = match &*settings.text("log_min_messages").value {
        "fatal" | "panic" => "error",
        level if level.starts_with("debug") => "debug",
        _ => "info",
    };
    log.imply("level", level);
    (log, access_log)
}

fn output(settings: &Settings, report: &mut Report) -> Table {
    let (mut table, given) = (Table::new(), settings.text("log_destination"));
    let list = given.value.to_ascii_lowercase();
    let named: Vec<_> = list.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    if named.iter().any(|it| !matches!(*it, "stderr" | "syslog")) {
        given.error(report, Fault::new("`log_destination` must be `stderr`, `syslog` or both"));
    } else if named.contains(&"syslog") && named.contains(&"stderr") {
        given.notice(report, "a log has one destination, so nothing goes to syslog");
    } else if named.contains(&"syslog") {
        given.map(|_| "syslog").put(&mut table, "destination");
        settings.text("syslog_facility").put(&mut table, "syslog_facility");
        return table;
    }
    let collector = settings.flag("logging_collector");
    if collector.value {
        let path = file(settings, &collector, report);
        collector.map(|_| path).put(table.imply("create_directory", true), "destination");
    }
    table
}

fn file(settings: &Settings, collector: &Given<bool>, report: &mut Report) -> String {
    let (directory, pattern) = (settings.text("log_directory"), settings.text("log_filename"));
    let directory = if directory.value.is_empty() { "." } else { &directory.value };
    let (mut name, mut rest) = (String::new(), pattern.value.chars());
    while let Some(next) = rest.next() {
        if next == '%' {
            name.truncate(name.trim_end_matches(['-', '_', '.', ':']).len());
            rest.next();
        } else {
            name.push(next);
        }
    }
    let stem = if name.is_empty() || name.starts_with('.') { "pgpool" } else { "" };
    let path = format!("{}/{stem}{name}", directory.trim_end_matches('/'));
    if pattern.value.contains('%') {
        collector.notice(report, &format!("the log is one file, {path}, for logrotate to rotate"));
    }
    path
}
