//! What is the whole process's: its user, its logs and its resolver.

use std::time::Duration;

use super::definition::{Values, put};
use super::values::{Given, TEXT};
use crate::import::draft::Table;
use crate::import::report::Report;

pub(super) fn draft(
    settings: &Values,
    has_names: bool,
    top: &mut Table,
    listener: &mut Table,
    report: &mut Report,
) {
    put(top, "user", settings.get("user"), TEXT);
    put(top, "pid_file", settings.get("pidfile"), TEXT);
    let mut log = output(settings, report);
    if settings.on("log_connections").or(settings.on("log_disconnections")).is_some() {
        listener.imply("access_log", log.clone());
    }
    let level = |it: &Given| Some(if it.number() > 1 { "trace" } else { "debug" }.into());
    put(&mut log, "level", settings.on("verbose"), level);
    top.imply("log", log);

    let dns = top.table(&["dns"], None);
    put(dns, "resolv_conf", settings.get("resolv_conf"), TEXT);
    if let Some(given) = settings.get("dns_max_ttl").filter(|it| has_names || it.place.is_some()) {
        let ttl = given.duration().unwrap_or_default().max(Duration::from_secs(1));
        dns.put("max_ttl", given.item(ttl));
    }
}

fn output(settings: &Values, report: &mut Report) -> Table {
    let (mut table, syslog) = (Table::new(), settings.on("syslog"));
    // PgBouncer writes to standard error as well, so these leave it only that.
    let file =
        settings.get("logfile").filter(|it| !matches!(&*it.text, "/dev/null" | "/dev/stderr"));
    if let Some(file) = file {
        let destination = match &*file.text {
            "/dev/stdout" => "stdout".to_owned(),
            path if path.contains(['/', '.']) => path.to_owned(),
            name => format!("./{name}"),
        };
        table
            .imply("copy_to_stderr", !destination.starts_with("/proc/") && destination != "stdout");
        table.put("destination", file.item(destination));
        if let Some(place) = syslog.and_then(|it| it.place.as_ref()) {
            report.notice(place, "`syslog` is not used where there is a `logfile`");
        }
    } else if let Some(syslog) = syslog {
        table.put("destination", syslog.item("syslog"));
        let facility = |it: &Given| Some(it.text.replace("authpriv", "auth2").into());
        put(&mut table, "syslog_facility", settings.get("syslog_facility"), facility);
        put(&mut table, "syslog_tag", settings.get("syslog_ident"), TEXT);
    }
    table
}
