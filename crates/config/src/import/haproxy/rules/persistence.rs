//! Keeping a client with its server, by a cookie or by its address.

use super::actions::{Outcome, Rule};
use super::scope::Scope;
use super::tables;
use crate::import::draft::Table;
use crate::import::haproxy::assembly::Parts;
use crate::import::haproxy::dispatch::{Setting, Statement};
use crate::import::haproxy::proxy::{Mode, Proxy};
use crate::import::haproxy::{Context, values};
use crate::import::report::{Fault, Report};

#[derive(Clone, Default)]
pub(super) struct Persistence {
    /// The table `sticky`, and whether servers without a value are given one.
    cookie: Option<Setting<(Table, bool)>>,
    secret: Option<Setting<String>>,
    /// The stick tables that `stick` rules look in and write to.
    matches: Option<Setting<String>>,
    stores: Option<String>,
    by_destination: bool,
}

pub(super) fn cookie(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (name, options) = it.arguments.split_first().ok_or_else(|| it.expects("a name"))?;
    let has = |option: &str| options.iter().any(|word| word == option);
    let modes: Vec<_> =
        ["insert", "prefix", "rewrite"].into_iter().filter(|mode| has(mode)).collect();
    let (mut inserted, mut attributes) = (Table::new(), Vec::new());
    let mut words = options.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value =
            || words.next().ok_or_else(|| it.expects(&format!("a value after `{word}`")));
        match word {
            "insert" | "prefix" | "rewrite" | "indirect" | "nocache" | "httponly" | "dynamic" => {}
            "postonly" => _ = inserted.imply("post_only", true),
            "preserve" | "secure" => _ = inserted.imply(word, true),
            "domain" => attributes.push(format!("Domain={}", value()?)),
            "attr" => attributes.push(value()?.to_owned()),
            "maxidle" | "maxlife" => {
                let time = values::time_in(value()?, std::time::Duration::from_secs(1))?;
                inserted
                    .imply(&format!("max_{}", &word[3..]), Some(time).filter(|it| !it.is_zero()));
            }
            _ => return Err(Fault::new(format!("`cookie` has no `{word}`"))),
        }
    }
    let mut sticky = match modes[..] {
        ["insert"] => {
            inserted.imply("http_only", has("httponly")).imply("private", has("nocache"));
            inserted.imply("forward", !has("indirect"));
            if attributes.is_empty() { inserted } else { inserted.with("attributes", attributes) }
        }
        [] => Table::new().with("mode", "passive"),
        [mode] => Table::new().with("mode", mode),
        _ => return Err(it.expects("one of `insert`, `prefix` and `rewrite`")),
    };
    sticky.set("cookie", name, it.place);
    proxy.rules.persistence.cookie = Some(it.setting((sticky, has("dynamic"))));
    Ok(())
}

pub(super) fn secret(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    proxy.rules.persistence.secret = Some(it.setting(it.one("a secret")?.to_owned()));
    Ok(())
}

/// `stick on`, `stick match` and `stick store-request`.
pub(super) fn stick(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let is_address = |key| key == "src" || key == "dst";
    let table = match it.arguments {
        [key] if is_address(key) => proxy.name.clone(),
        [key, word, table] if is_address(key) && word == "table" => table.clone(),
        _ => {
            let what =
                format!("`{}` with a condition, or another key than `src` or `dst`,", it.name);
            return Err(Fault::unsupported(
                what,
                "use `cookie`, or a `balance` that hashes that key",
            ));
        }
    };
    let persistence = &mut proxy.rules.persistence;
    persistence.by_destination = it.arguments[0] == "dst";
    if it.name != "stick match" {
        persistence.stores = Some(table.clone());
    }
    if it.name != "stick store-request" {
        persistence.matches = Some(it.setting(table));
    }
    Ok(())
}

/// `ignore-persist`.
pub(super) fn ignore(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [] = rule.exactly("only a condition")?;
    if scope.protocol == Mode::Tcp {
        return Err(Fault::unsupported("`ignore-persist` in `mode tcp`", "use another backend"));
    }
    Ok(Some(Table::new().with("ignore_sticky", true)))
}

pub(super) fn finish(parts: &mut Parts<'_>, proxies: &[&Proxy], report: &mut Report) {
    let persistence = &parts.proxy.rules.persistence;
    if let Some(Setting { value: name, place }) = &persistence.matches
        && let Some(sticky) = report.check(place, by_source(name, parts.proxy, proxies))
    {
        parts.backend.set(
            "sticky_source",
            sticky.with("by_destination", persistence.by_destination),
            place,
        );
    }
    let Some(Setting { value: (sticky, is_dynamic), place }) = &persistence.cookie else { return };
    if parts.proxy.mode != Mode::Http {
        return;
    }
    for (server, table) in parts.proxy.servers.iter().zip(&mut parts.servers) {
        server
            .cookie
            .iter()
            .for_each(|cookie| _ = table.set("cookie", &cookie.value, &cookie.place));
    }
    let has_unnamed = parts.proxy.servers.iter().any(|server| server.cookie.is_none());
    let mut sticky = sticky.clone();
    match persistence.secret.as_ref().filter(|_| *is_dynamic) {
        Some(secret) => _ = sticky.set("secret", &secret.value, &secret.place),
        None => _ = sticky.imply("named_only", has_unnamed),
    }
    parts.backend.set("sticky", sticky, place);
}

fn by_source(name: &str, proxy: &Proxy, proxies: &[&Proxy]) -> Result<Table, Fault> {
    let mut writers =
        proxies.iter().filter(|it| it.rules.persistence.stores.as_deref() == Some(name));
    if writers.next().is_none_or(|it| it.name != proxy.name) || writers.next().is_some() {
        let what = "sticking by a table that this backend doesn't fill alone";
        return Err(Fault::unsupported(what, "use `balance source` in each backend"));
    }
    let table = tables::find(name, proxies)?;
    Ok(Table::new().with("expire", table.expire).with("max_sources", table.size.max(1)))
}
