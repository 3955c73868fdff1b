//! The rules that choose a backend or a server.

use super::actions::{Outcome, Rule};
use super::logic::When;
use super::scope::Scope;
use super::{Stage, format};
use crate::import::draft::Table;
use crate::import::haproxy::proxy::{Kind, Mode, Proxy};
use crate::import::haproxy::values;
use crate::import::report::Fault;

pub(super) fn use_backend(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [name] = rule.exactly("a backend's name")?;
    if !name.contains('%') {
        return Ok(Some(Table::new().with("backend", name)));
    }
    let template = format::template(name, scope)?;
    let among = candidates(name, scope.proxy, scope.proxies);
    if scope.protocol == Mode::Tcp
        && scope.proxies.iter().any(|it| among.contains(&it.name) && has_tcp_rules(it))
    {
        let what = "a format that can name a TCP backend with rules of its own";
        return Err(Fault::unsupported(what, "write a `use_backend` for each backend"));
    }
    Ok(Some(match among.is_empty() {
        true => Table::new().with("allow", true),
        false => Table::new()
            .with("choose_backend", Table::new().with("name", template).with("among", among)),
    }))
}

/// HAProxy goes on to the next rule if the server is down.
pub(super) fn use_server(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [name] = rule.exactly("a server's name")?;
    if values::literal(name)?.contains('%') {
        return Err(Fault::unsupported("a format in `use-server`", "write a rule for each server"));
    } else if !scope.proxy.servers.iter().any(|server| server.name == name) {
        return Err(Fault::new(format!("this backend has no server `{name}`")));
    }
    let backend = &scope.proxy.name;
    let is_up =
        Table::new().with("value", format!("{{servers:{backend}/{name}}}")).with("by", "number");
    scope.when = When::all([scope.when.clone(), When::key("compare", is_up.with("with", ">0"))]);
    let rule = Table::new().with("server", name);
    Ok(Some(if scope.protocol == Mode::Tcp { rule.with("backend", backend) } else { rule }))
}

/// The backends whose names the `format` of a rule of `front` may give.
pub(super) fn candidates(format: &str, front: &Proxy, proxies: &[&Proxy]) -> Vec<String> {
    let start = format.split('%').next().unwrap_or_default();
    let could_serve = |it: &&&Proxy| {
        (!it.servers.is_empty() || it.kind == Kind::Backend && it.mode == Mode::Http)
            && it.name.starts_with(start)
    };
    let of = |mode| {
        let found = proxies.iter().filter(could_serve).filter(|it| it.mode == mode);
        found.map(|it| it.name.clone()).collect::<Vec<_>>()
    };
    Some(of(front.mode)).filter(|names| !names.is_empty()).unwrap_or_else(|| of(Mode::Http))
}

fn has_tcp_rules(proxy: &Proxy) -> bool {
    let is_of_backend =
        |stage| stage == Stage::Server || stage == Stage::Content && proxy.kind == Kind::Backend;
    proxy.rules.rules.iter().any(|rule| is_of_backend(rule.stage))
}
