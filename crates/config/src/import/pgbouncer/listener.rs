//! The one listener of a file: where it listens, and who may log in.

use std::time::Duration;

use super::definition::{Home, Values, put, refuse};
use super::entries::Entry;
use super::values::{Given, TEXT};
use super::{addresses, startup, tls};
use crate::Address;
use crate::import::draft::{Table, Value};
use crate::import::report::{Fault, Report};

/// It lacks what depends on the databases, and its access log.
pub(super) fn table(settings: &Values, peers: &[Entry], report: &mut Report) -> Table {
    let mut table = Table::new().with("when_full", "refuse");
    settings.fill(&mut table, &[Home::Listener, Home::Sockets]);
    keepalive(settings, &mut table);
    sockets(settings, &mut table, report);
    logins(settings, &mut table, report);
    startup::ignore(settings, &mut table, report);
    // It also gives the listener its console, and somebody who may log in.
    let has_operators = table.get("admin_users").or(table.get("stats_users")).is_some();
    if settings.get("unix_socket_dir").is_some()
        || !(has_operators && table.get("users_file").is_some())
    {
        table.imply("socket_admin", "pgbouncer");
    }
    if let Some(tls) = tls::of_listener(settings, report) {
        table.put("tls", tls);
    }
    for peer in peers {
        if !peer.name.parse().is_ok_and(|id: u16| id > 0) {
            report.error(
                &peer.place,
                Fault::new("a peer's name must be its `peer_id`, from 1 to 65535"),
            );
        }
        for address in addresses::of_entry(peer, 6432, None, report).iter().flatten() {
            table.push("peers", address.to_string(), &peer.place);
        }
    }
    table
}

/// A file that leaves the times to the system gets Stillwell's. One that gives any has Linux's for
/// the others.
pub(super) fn keepalive(settings: &Values, table: &mut Table) {
    let Some(switch) = settings.get("tcp_keepalive") else { return };
    let [idle, interval, count] =
        ["tcp_keepidle", "tcp_keepintvl", "tcp_keepcnt"].map(|name| settings.on(name));
    // These are the kernel's bounds.
    let time = |it: &Given| Some(Duration::from_secs(it.count().clamp(1, 9 * 3600).into()).into());
    let probes = |it: &Given| Some(it.count().clamp(1, 127).into());
    if !switch.is_on() {
        table.put("tcp_keepalive", switch.item(None::<Duration>));
    } else if idle.or(interval).or(count).is_some() {
        put(table, "tcp_keepalive", idle, time);
        put(table, "tcp_keepalive_interval", interval, time);
        put(table, "tcp_keepalive_probes", count, probes);
        table.imply("tcp_keepalive", Duration::from_hours(2));
        table.imply("tcp_keepalive_interval", Duration::from_secs(75));
        table.imply("tcp_keepalive_probes", 9);
    }
}

/// Under `any`, it can only give a forced user its password. Files name one that is not there.
pub(super) fn spare_users_file(
    settings: &Values,
    databases: &[Entry],
    table: &mut Table,
    report: &mut Report,
) {
    let borrows =
        |it: &Entry| it.values.get("user").is_some() && it.values.get("password").is_none();
    if settings.text("auth_type") == "any"
        && !databases.iter().any(borrows)
        && let Some(place) = table.remove("users_file").and_then(|it| it.place)
    {
        let why = "under `auth_type = any`, these databases have all the passwords that are used";
        report.notice(&place, format!("`auth_file` is not needed: {why}"));
    }
}

fn sockets(settings: &Values, table: &mut Table, report: &mut Report) {
    let Some(addresses) = addresses::of_listener(settings, report) else { return };
    let givens = ["listen_addr", "listen_port", "unix_socket_dir"].map(|name| settings.place(name));
    let given = Given { text: String::new(), place: givens.into_iter().flatten().next().cloned() };
    match (&addresses[..], settings.place("unix_socket_dir")) {
        ([], Some(place)) => {
            let fault = Fault::new("there is nowhere to listen");
            return report.error(place, fault.help("set `listen_addr` or `unix_socket_dir`"));
        }
        ([one], _) => table.put("address", given.item(one.to_string())),
        (all, _) => {
            table.put("address", given.item(all.iter().map(Address::to_string).collect::<Vec<_>>()))
        }
    };
    if settings.get("unix_socket_dir").is_some() {
        let octal = |it: &Given| Some(Value::from(format!("{:04o}", it.number() & 0o777)));
        put(table, "socket_mode", settings.get("unix_socket_mode"), octal);
        put(table, "socket_group", settings.get("unix_socket_group"), TEXT);
    }
}

fn logins(settings: &Values, table: &mut Table, report: &mut Report) {
    let Some(given) = settings.get("auth_type") else { return };
    let auth = match &*given.text {
        "pam" | "ldap" => return refuse(&format!("auth_type = {}", given.text), given, report),
        "plain" => "password",
        same => same,
    };
    table.put("auth", given.item(auth));
    if matches!(auth, "trust" | "cert" | "hba") {
        table.imply("known_users_only", true);
    }
    if matches!(auth, "trust" | "any") && table.get("admin_users").is_some() {
        table.imply("trust_remote_admins", true);
    }
    let mut need = |names: &str, is_met: bool| {
        if let (Some(place), false) = (&given.place, is_met) {
            report.error(place, Fault::new(format!("`auth_type = {auth}` needs {names}")));
        }
    };
    if auth == "hba" {
        need("an `auth_hba_file`", settings.get("auth_hba_file").is_some());
        put(table, "hba_file", settings.get("auth_hba_file"), TEXT);
        put(table, "ident_file", settings.get("auth_ident_file"), TEXT);
    } else if auth == "cert" {
        let has_tls = settings.text("client_tls_sslmode") != "disable";
        need(
            "`client_tls_sslmode` and `client_tls_ca_file`",
            has_tls && settings.get("client_tls_ca_file").is_some(),
        );
    }
}
