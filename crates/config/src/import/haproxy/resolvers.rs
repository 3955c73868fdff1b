//! `resolvers` sections, and the one `[dns]` table that they become.

use std::collections::BTreeSet;

use super::dispatch::{self, Statement};
use super::proxy::Proxy;
use super::settings::{self, Settings};
use super::syntax::Section;
use super::values::{self, Endpoint};
use super::{Context, timeouts};
use crate::dns::Dns;
use crate::import::directive::{Directive, honoured, not_needed};
use crate::import::draft::{self, Table, Value};
use crate::import::report::Fault;

type Handler = fn(&mut Table, &Statement<'_>, &Context<'_, '_>) -> Result<(), Fault>;

pub(super) struct Resolvers {
    name: String,
    dns: Settings,
}

pub(super) const DIRECTIVES: &[Directive<Handler>] = &[
    honoured(&["nameserver"], "`nameservers`", nameserver),
    honoured(&["parse-resolv-conf"], "the default of `nameservers`", |dns, it, _| {
        keep(dns, it, "system", true.into())
    }),
    honoured(&["timeout resolve"], "`max_ttl`", |dns, it, _| {
        keep(dns, it, "max_ttl", settings::TIME(it.one("a time")?)?)
    }),
    honoured(&["timeout retry"], "`timeout`", |dns, it, _| {
        keep(dns, it, "timeout", settings::TIME(it.one("a time")?)?)
    }),
    not_needed(
        &["hold", "resolve_retries"],
        "a lookup is repeated until it succeeds, and the last good answer is kept meanwhile",
    ),
    not_needed(
        &["accepted_payload_size", "resolution_pool_size"],
        "a large answer is fetched over TCP",
    ),
];

pub(super) fn read(section: &Section, context: &mut Context<'_, '_>) {
    let mut dns = Table::new();
    for line in &section.lines {
        let found =
            dispatch::find(&[DIRECTIVES], "`resolvers` keyword", line, &mut context.job.report);
        if let Some((apply, it)) = found {
            let outcome = apply(&mut dns, &it, context);
            context.job.report.check(it.place, outcome);
        }
    }
    let name = section.header.words.get(1).cloned().unwrap_or_default();
    context.global.resolvers.push(Resolvers { name, dns: Settings(dns) });
}

fn keep(dns: &mut Table, it: &Statement<'_>, key: &str, value: Value) -> Result<(), Fault> {
    dns.set(key, value, it.place);
    Ok(())
}

fn nameserver(dns: &mut Table, it: &Statement<'_>, context: &Context<'_, '_>) -> Result<(), Fault> {
    let [_, address, ..] = it.arguments else { return Err(it.expects("a name and an address")) };
    let Endpoint::Network { host, port } = values::endpoint(&context.variables.expand(address)?)?
    else {
        return Err(it.expects("a name and `host:port`"));
    };
    let host = if host == "localhost" { "127.0.0.1" } else { &host };
    let address = match port {
        Some(port) => format!("{host}:{port}"),
        None if draft::has_variable(host) => host.to_owned(),
        None => format!("{host}:{}", Dns::PORT),
    };
    dns.push("nameservers", address, it.place);
    Ok(())
}

/// A section that no server uses has no effect.
pub(super) fn finish(proxies: &[Proxy], draft: &mut Table, context: &mut Context<'_, '_>) {
    let (report, mut dns) = (&mut context.job.report, None::<&Settings>);
    let servers = || proxies.iter().flat_map(|proxy| &proxy.servers);
    let is_named = |host: &str| {
        host.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_' || it == '\0')
    };
    let named = || servers().filter(|it| is_named(&it.address) && !it.address.starts_with("unix:"));
    for server in named() {
        let Some(name) = server.options.text("resolvers") else { continue };
        let place = server.options.place("resolvers", &server.place);
        let Some(section) = context.global.resolvers.iter().find(|it| it.name == name) else {
            if name != "default" {
                report
                    .error(place, Fault::new(format!("no `resolvers` section is named `{name}`")));
            }
            continue;
        };
        if dns.get_or_insert(&section.dns).get("nameservers") != section.dns.get("nameservers") {
            let instead = "have one name server forward the other's zones";
            report.error(place, Fault::unsupported("a second set of name servers", instead));
        }
    }
    let Some(dns) = dns else { return };
    let table = draft.table(&["dns"], None);
    if !dns.is_on("system") {
        dns.copy("nameservers", table, "nameservers");
        let others = named().filter(|it| {
            it.options.get("resolvers").is_none() && it.host_and_port().0 != "localhost"
        });
        let followed = named().filter(|it| it.options.get("resolvers").is_some());
        let mut seen: BTreeSet<_> = followed.map(|it| it.host_and_port().0).collect();
        let names: Vec<_> =
            others.map(|it| it.host_and_port().0).filter(|name| seen.insert(name)).collect();
        if dns.get("nameservers").is_some() && !names.is_empty() {
            table.imply("system_names", names);
        }
    }
    settings::put(table, "timeout", dns.limit("timeout"));
    let usual = Dns::default().min_ttl;
    settings::put(table, "max_ttl", dns.limit("max_ttl"));
    table.imply("max_ttl", usual);
    let shorter = |it: &&_| matches!(timeouts::length(it), Some(time) if time < usual);
    settings::put(table, "min_ttl", dns.limit("max_ttl").filter(shorter));
    let preferences = named().map(|it| it.options.get("resolve-prefer")).filter(Option::is_some);
    settings::put(table, "prefer", settings::common(preferences));
}
