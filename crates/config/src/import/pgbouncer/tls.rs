//! The `client_tls_` and `server_tls_` settings.

use super::definition::{Values, put, refuse};
use super::values::{Given, TEXT, with_likely_cause};
use crate::import::ciphers;
use crate::import::draft::{Item, Table};
use crate::import::report::{Fault, Report};

/// Where Debian's PgBouncer looks for authorities.
const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Each allows every cipher that there is here.
const SHORTCUTS: [&str; 8] =
    ["default", "secure", "compat", "legacy", "insecure", "all", "normal", "fast"];

pub(super) fn of_listener(settings: &Values, report: &mut Report) -> Option<Item> {
    let mode = settings.get("client_tls_sslmode").filter(|it| it.text != "disable")?;
    let (mut table, is_verified) = (Table::new(), mode.text.starts_with("verify-"));
    // Only `auth_type = cert` has PgBouncer compare the certificate's name with the user's.
    table.put("mode", mode.item(if is_verified { "verify-ca" } else { &mode.text }));
    if !identity(settings, "client", &mut table) {
        let needs = "needs `client_tls_cert_file` and `client_tls_key_file`";
        report.error(mode.place.as_ref()?, Fault::new(format!("`client_tls_sslmode` {needs}")));
        return None;
    }
    if is_verified || matches!(settings.text("auth_type"), "cert" | "hba") {
        put(&mut table, "ca_file", settings.get("client_tls_ca_file"), TEXT);
    }
    if is_verified {
        table.imply("ca_file", SYSTEM_ROOTS);
    }
    algorithms(settings, "client", &mut table, report);
    curve(settings, &mut table, report);
    Some(mode.item(table))
}

pub(super) fn of_backend(settings: &Values, report: &mut Report) -> Table {
    let mut table = Table::new();
    put(&mut table, "mode", settings.get("server_tls_sslmode"), TEXT);
    let mode = settings.text("server_tls_sslmode");
    if mode == "disable" {
        return table;
    }
    // Natively, an authority is used in every mode that it is given in.
    if mode.starts_with("verify-") {
        put(&mut table, "ca_file", settings.get("server_tls_ca_file"), TEXT);
    }
    if mode == "verify-ca" {
        table.imply("ca_file", SYSTEM_ROOTS);
    }
    identity(settings, "server", &mut table);
    algorithms(settings, "server", &mut table, report);
    table
}

/// Tells whether it has both a certificate and a key.
fn identity(settings: &Values, side: &str, table: &mut Table) -> bool {
    let [certificate, key] =
        ["cert", "key"].map(|it| settings.get(&format!("{side}_tls_{it}_file")));
    put(table, "certificate_file", certificate, TEXT);
    put(table, "key_file", key, TEXT);
    certificate.and(key).is_some()
}

fn algorithms(settings: &Values, side: &str, table: &mut Table, report: &mut Report) {
    let name = format!("{side}_tls_protocols");
    if let Some(given) = settings.get(&name)
        && let Some(place) = &given.place
    {
        match report.check(place, versions(&name, given)) {
            Some([false, false]) => refuse("tlsv1.1", given, report),
            Some([false, true]) => _ = table.put("min_version", given.item("1.3")),
            Some([true, false]) => _ = table.put("max_version", given.item("1.2")),
            Some([true, true]) | None => {}
        }
    }
    let is_list = |given: &&Given| !SHORTCUTS.iter().any(|it| it.eq_ignore_ascii_case(&given.text));
    let [new, old] =
        ["tls13", "tls"].map(|it| settings.get(&format!("{side}_{it}_ciphers")).filter(is_list));
    let old = old.filter(|_| table.get("min_version").is_none());
    if let Some(given @ Given { place: Some(place), .. }) = old.or(new) {
        let lists = [new, old].map(|it| it.map(|it| &*it.text));
        if let Some(all) = report.check(place, ciphers::choose(lists)) {
            table.put("ciphers", given.item(all));
        }
    }
}

/// Whether the list allows TLS 1.2, and 1.3. A `!` takes versions away, from all if it comes first.
fn versions(name: &str, given: &Given) -> Result<[bool; 2], Fault> {
    let list = given.text.to_ascii_lowercase();
    let words = list.split([',', ':']).map(str::trim).filter(|word| !word.is_empty());
    let mut allowed = [list.starts_with('!'); 2];
    for word in words {
        let named = match word.trim_start_matches('!') {
            "all" | "legacy" | "default" | "secure" | "tlsv1" => [true, true],
            "tlsv1.0" | "tlsv1.1" => [false, false],
            "tlsv1.2" => [true, false],
            "tlsv1.3" => [false, true],
            _ => {
                let fault = Fault::new(format!(
                    "`{name}` must list versions such as `tlsv1.2`, or be `secure`"
                ));
                return Err(with_likely_cause(fault, &given.text));
            }
        };
        for (is_allowed, _) in allowed.iter_mut().zip(named).filter(|(_, is_named)| *is_named) {
            *is_allowed = !word.starts_with('!');
        }
    }
    Ok(allowed)
}

fn curve(settings: &Values, table: &mut Table, report: &mut Report) {
    let given = settings.get("client_tls_ecdhcurve");
    if let Some(given @ Given { text, place: Some(place) }) = given
        && !["auto", "none"].iter().any(|it| it.eq_ignore_ascii_case(text))
        && let Some(curves) = report.check(place, ciphers::curves(text))
    {
        table.put("curves", given.item(curves));
    }
}
