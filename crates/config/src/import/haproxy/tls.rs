//! The `tls` tables of listeners, backends and checks.

use super::Context;
use super::settings::{self, LITERAL, Parse, Settings, recast, text_of};
use crate::import::ciphers;
use crate::import::directive::{Directive, honoured, not_needed, unsupported};
use crate::import::draft::{self, Item, Place, Table, Value};
use crate::import::report::{Fault, Report};

const VERSIONS: [&str; 5] = ["SSLv3", "TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
const TOO_OLD: &str = "have the other end speak TLS 1.2 or 1.3";

pub(super) const FLAGS: &[Directive<()>] = &[
    honoured(
        &["ssl", "no-ssl"],
        "the `tls` table, whose options are the same for all servers of a backend",
        (),
    ),
    honoured(
        &[
            "no-sslv3",
            "no-tlsv10",
            "no-tlsv11",
            "no-tlsv12",
            "no-tlsv13",
            "force-tlsv12",
            "force-tlsv13",
        ],
        "`min_version` and `max_version`",
        (),
    ),
    honoured(&["tls-tickets", "no-tls-tickets"], "`tickets`, or towards servers `resumption`", ()),
    honoured(&["no-alpn"], "no ALPN", ()),
    not_needed(
        &["allow-0rtt"],
        "early data is declined, and the client sends it again after the handshake",
    ),
    unsupported(&["force-sslv3", "force-tlsv10", "force-tlsv11"], TOO_OLD),
];

pub(super) const VALUED: &[Directive<Parse>] = &[
    honoured(&["alpn"], "`http2` or `protocol`, and in TCP mode `alpn`", LITERAL),
    honoured(
        &["ssl-min-ver", "ssl-max-ver"],
        "`min_version` and `max_version`; nothing before 1.2 is spoken",
        |word| settings::one_of(word, &VERSIONS),
    ),
    honoured(
        &["ciphers", "ciphersuites"],
        "`ciphers`: those of the list that have ECDHE and AEAD",
        LITERAL,
    ),
    honoured(&["curves"], "`curves`", LITERAL),
    not_needed(&["npn"], "ALPN has replaced it"),
    unsupported(&["sigalgs", "client-sigalgs"], "remove it: only modern signatures are accepted"),
];

/// `None` for a `bind` line without `ssl`.
pub(super) fn of_bind(
    options: &Settings,
    place: &Place,
    context: &mut Context<'_, '_>,
) -> Option<Table> {
    let mut tls = options.is_on("ssl").then(Table::new)?;
    let (global, report) = (&context.global.settings, &mut context.job.report);
    let base = global.text("crt-base");
    for item in options.each("crt") {
        if text_of(item).is_some_and(|path| path.starts_with('@')) {
            report.error(
                place,
                Fault::unsupported("a certificate of a `crt-store`", "name its file"),
            );
        }
        tls.push("certificates", under(base, item).value, place);
    }
    for item in options.each("crt-list") {
        let list = match base {
            Some(base) => {
                Table::new().with("file", item.value.clone()).with("directory", base).into()
            }
            None => item.value.clone(),
        };
        tls.push("certificate_lists", list, place);
    }
    if tls.entries.is_empty() {
        report.error(place, Fault::new("`ssl` needs a `crt` or a `crt-list`"));
    }
    if let Some(demand @ ("optional" | "required")) = options.text("verify") {
        let file = |name| options.get(name).map(|it| under(global.text("ca-base"), it));
        let authorities = file("ca-file").or_else(|| file("ca-verify-file"));
        if authorities.is_none() {
            report.error(place, Fault::new(format!("`verify {demand}` needs a `ca-file`")));
        }
        settings::put(&mut tls, "ca_file", authorities.as_ref());
        settings::put(&mut tls, "crl_file", file("crl-file").as_ref());
        tls.set("client_certificate", demand, place);
    }
    options.copy("strict-sni", &mut tls, "strict_sni");
    options.copy("tls-tickets", &mut tls, "tickets");
    add_algorithms(options, place, &mut tls, report);
    Some(tls)
}

/// Without the name to expect, which each server may have for itself.
pub(super) fn of_server(options: &Settings, place: &Place, context: &mut Context<'_, '_>) -> Table {
    let (global, report, mut tls) =
        (&context.global.settings, &mut context.job.report, Table::new());
    match (options.text("verify"), options.get("ca-file")) {
        (Some("none"), _) => _ = tls.imply("mode", "require"),
        (_, Some(file)) if text_of(file) == Some("@system-ca") => {}
        (_, Some(file)) => {
            tls.put("ca_file", under(global.text("ca-base"), file));
            tls.imply(
                "mode",
                if server_name(options).is_some() { "verify-full" } else { "verify-ca" },
            );
        }
        (_, None) => {
            let fault = Fault::new("TLS to a server needs a `ca-file`, or `verify none`");
            report.error(place, fault);
        }
    }
    let certificate = options.each("crt").last().map(|it| under(global.text("crt-base"), it));
    settings::put(&mut tls, "certificate_file", certificate.as_ref());
    if ["ssl-reuse", "tls-tickets"].iter().any(|name| options.flag(name) == Some(false)) {
        tls.imply("resumption", false);
    }
    add_algorithms(options, place, &mut tls, report);
    tls
}

/// HAProxy checks the name that it has sent, and `verifyhost` only if it has sent none.
pub(super) fn server_name(options: &Settings) -> Option<&Item> {
    ["sni", "verifyhost"]
        .into_iter()
        .filter_map(|name| options.get(name))
        .find(|it| text_of(it).is_some())
}

pub(super) fn protocols<'s>(options: &'s Settings, name: &str) -> Vec<&'s str> {
    options.text(name).unwrap_or_default().split(',').filter(|it| !it.is_empty()).collect()
}

fn add_algorithms(options: &Settings, place: &Place, tls: &mut Table, report: &mut Report) {
    let (least, most) = (options.text("ssl-min-ver"), options.text("ssl-max-ver"));
    if let Some(old @ ("SSLv3" | "TLSv1.0" | "TLSv1.1")) = least {
        let message = format!("`ssl-min-ver {old}` acts as `TLSv1.2`, the oldest that is spoken");
        report.notice(options.place("ssl-min-ver", place), message);
    }
    if let Some(old @ ("SSLv3" | "TLSv1.0" | "TLSv1.1")) = most {
        let fault = Fault::unsupported(format!("`ssl-max-ver {old}`"), TOO_OLD);
        report.error(options.place("ssl-max-ver", place), fault);
    }
    // HAProxy heeds the older options only where neither bound is given.
    let excludes = |version: &str, other: &str| {
        options.is_on(&format!("force-{other}"))
            || least.or(most).is_none() && options.flag(version) == Some(false)
    };
    let lacks_old = least == Some("TLSv1.3") || excludes("tlsv12", "tlsv13");
    if lacks_old {
        tls.imply("min_version", "1.3");
    }
    if most == Some("TLSv1.2") || excludes("tlsv13", "tlsv12") {
        tls.imply("max_version", "1.2");
    }
    let lists = [options.text("ciphersuites"), options.text("ciphers").filter(|_| !lacks_old)];
    if lists != [None, None]
        && let Some(all) = report.check(options.place("ciphers", place), ciphers::choose(lists))
    {
        tls.imply("ciphers", all);
    }
    if let Some(list) = options.text("curves").or(options.text("ecdhe"))
        && let Some(curves) = report.check(options.place("curves", place), ciphers::curves(list))
    {
        tls.imply("curves", curves);
    }
}

fn under(base: Option<&str>, item: &Item) -> Item {
    match (base, &item.value) {
        (Some(base), Value::Text(path))
            if !path.starts_with('/')
                && !draft::has_variable(path.get(..1).unwrap_or_default()) =>
        {
            recast(item, format!("{}/{path}", base.trim_end_matches('/')))
        }
        _ => item.clone(),
    }
}
