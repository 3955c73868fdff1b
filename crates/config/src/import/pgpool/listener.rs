//! Where clients connect, how many are served, and how they log in.

use super::FOREVER;
use super::nodes::{address, default_socket_directory};
use super::settings::{Given, Settings};
use crate::import::Job;
use crate::import::ciphers;
use crate::import::draft::{Item, Table, Value};
use crate::import::report::{Fault, Report};
use crate::{Config, Flags};

/// pgpool-II's own limit.
const LONGEST_BACKLOG: u32 = 10_000;

pub(super) fn table(settings: &Settings, job: &mut Job<'_>) -> Table {
    let mut table = Table::new();
    addresses(settings, job.flags, &mut table);
    admission(settings, &mut job.report, &mut table);
    logins(settings, job.flags, &mut table);
    let idle_limit = settings.time("client_idle_limit");
    idle_limit.clone().put(&mut table, "idle_client_timeout");
    idle_limit.put(&mut table, "idle_transaction_timeout");
    tls(settings, &mut job.report, &mut table);
    table
}

/// The keys that name `pool_passwd`, for any table that has them.
pub(super) fn users_file(path: Given<String>, flags: &Flags, table: &mut Table) {
    path.put(table.imply("users_format", "pool_passwd"), "users_file");
    key_file(flags, table);
}

pub(super) fn key_file(flags: &Flags, table: &mut Table) {
    if let Some(path) = &flags.key_file {
        table.imply("users_key_file", path.display().to_string());
    }
}

fn addresses(settings: &Settings, flags: &Flags, table: &mut Table) {
    let (port, named) = (settings.count("port"), settings.text("listen_addresses"));
    let item = |host: &str, given: &Given<String>| Item {
        value: address(host, port.value).into(),
        place: given.place.clone().or(port.place.clone()),
    };
    let mut items: Vec<_> =
        hosts(&named.value).into_iter().map(|host| item(host, &named)).collect();
    let mut directories = settings.text("unix_socket_directories");
    if settings.place("unix_socket_directories").is_none() {
        directories.value = default_socket_directory(flags);
    }
    let over_tcp = items.len();
    for directory in directories.value.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let prefix = if directory.starts_with('/') { "" } else { "unix:" };
        let socket = item(&format!("{prefix}{directory}"), &directories);
        if !items.contains(&socket) {
            items.push(socket);
        }
    }
    if items.len() > over_tcp {
        let mode = settings.count("unix_socket_permissions");
        mode.map(|mode| format!("{mode:04o}")).put(table, "socket_mode");
        let group = settings.text("unix_socket_group");
        if !group.value.is_empty() {
            group.put(table, "socket_group");
        }
    }
    let place = settings.place("port").or(settings.place("listen_addresses")).cloned();
    table.put("address", Item { value: Value::List(items), place });
}

/// Without those that another of them covers.
fn hosts(list: &str) -> Vec<&str> {
    let all: Vec<_> = list.split([',', ' ', '\t']).filter(|it| !it.is_empty()).collect();
    if all.contains(&"*") {
        return vec!["*", "::"];
    }
    let covers = |wide: &str, host: &str| match wide {
        "0.0.0.0" => !host.contains(':'),
        "::" => host.contains(':'),
        "localhost" => matches!(host, "127.0.0.1" | "::1"),
        _ => false,
    };
    let is_needed = |&(index, host): &(usize, &str)| {
        !all[..index].contains(&host) && !all.iter().any(|&it| it != host && covers(it, host))
    };
    all.iter().copied().enumerate().filter(is_needed).map(|(_, host)| host).collect()
}

fn admission(settings: &Settings, report: &mut Report, table: &mut Table) {
    let (children, reserved) =
        (settings.count("num_init_children"), settings.count("reserved_connections"));
    let backlog = |times: u32| times.saturating_mul(children.value).min(LONGEST_BACKLOG);
    settings.count("listen_backlog_multiplier").map(backlog).put(table, "backlog");
    if reserved.value >= children.value {
        let fault = Fault::new("`reserved_connections` leaves no room for any client");
        reserved.error(report, fault.help("keep it below `num_init_children`"));
    }
    let seats = |children: u32| children.saturating_sub(reserved.value).clamp(1, Config::MAX_COUNT);
    children.map(seats).put(table, "max_clients");
    match reserved.value {
        0 => table.imply("admission_timeout", "off"),
        _ => table.imply("when_full", "refuse"),
    };
}

fn logins(settings: &Settings, flags: &Flags, table: &mut Table) {
    let (has_rules, mut passwords) =
        (settings.flag("enable_pool_hba"), settings.text("pool_passwd"));
    if has_rules.value {
        let path = flags.hba_file.as_ref().map(|path| path.display().to_string());
        has_rules.clone().map(|_| "hba").put(table, "auth");
        table.imply("hba_host_names", true);
        has_rules.clone().map(|_| path.unwrap_or("pool_hba.conf".into())).put(table, "hba_file");
        // On a `password` or `trust` line, it is for the server to check those whom pool_passwd lacks.
        table.imply("unlisted_users", "passthrough").imply("unencrypted_logins", "cleartext");
        // A line that needs a password then refuses everybody, which is no fault of the file.
        if passwords.value.is_empty() {
            passwords.value = "/dev/null".to_owned();
        }
    } else {
        table.imply("auth", "passthrough").imply("mirror_challenges", true);
        let choice = |is_allowed| if is_allowed { "cleartext" } else { "refuse" };
        let allowed = settings.flag("allow_clear_text_frontend_auth");
        allowed.map(choice).put(table, "unencrypted_logins");
    }
    if !passwords.value.is_empty() {
        users_file(passwords, flags, table);
    }
    let timeout = settings.time("authentication_timeout");
    timeout.map(|timeout| timeout.unwrap_or(FOREVER)).put(table, "login_timeout");
}

/// Without both files, pgpool-II uses TLS only towards servers.
fn tls(settings: &Settings, report: &mut Report, table: &mut Table) {
    let [certificate, key, authority] =
        ["ssl_cert", "ssl_key", "ssl_ca_cert"].map(|name| settings.text(name));
    if settings.flag("ssl").value && !certificate.value.is_empty() && !key.value.is_empty() {
        let tls = table.table(&["tls"], settings.place("ssl"));
        certificate.put(tls, "certificate_file");
        key.put(tls, "key_file");
        if !authority.value.is_empty() {
            authority.put(tls, "ca_file");
            let revoked = settings.text("ssl_crl_file");
            if !revoked.value.is_empty() {
                revoked.put(tls, "crl_file");
            }
        }
        let (list, curve) = (settings.text("ssl_ciphers"), settings.text("ssl_ecdh_curve"));
        for (key, chosen, given) in [
            ("ciphers", ciphers::choose([None, Some(&list.value)]), list),
            ("curves", ciphers::curves(&curve.value), curve),
        ] {
            if let Some(place) = given.place.filter(|_| !given.value.is_empty())
                && let Some(chosen) = report.check(&place, chosen)
            {
                tls.set(key, chosen, &place);
            }
        }
    }
}
