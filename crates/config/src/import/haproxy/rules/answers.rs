//! The actions with which the proxy answers by itself.

use super::actions::{Outcome, Rule};
use super::logic::{When, one_or_list};
use super::sample::literal;
use super::scope::Scope;
use super::{Stage, format, pages};
use crate::import::draft::{Table, Value};
use crate::import::haproxy::{settings, values};
use crate::import::report::Fault;

/// What may follow `return`, `deny`, `tarpit` and `http-error`.
#[derive(Default)]
pub(super) struct Reply<'w> {
    pub(super) status: Option<u32>,
    pub(super) content_type: Option<&'w str>,
    /// The keyword that gives the body or the whole response, and its argument.
    pub(super) source: Option<(&'w str, &'w str)>,
    pub(super) headers: Vec<(&'w str, &'w str)>,
}

impl<'w> Reply<'w> {
    pub(super) fn parse(words: &'w [String]) -> Result<Self, Fault> {
        let (mut reply, mut words) = (Self::default(), words.iter().map(String::as_str));
        while let Some(word) = words.next() {
            let mut value =
                || words.next().ok_or_else(|| Fault::new(format!("`{word}` needs a value")));
            match word {
                "status" | "deny_status" => reply.status = Some(values::count(value()?)?),
                "content-type" => reply.content_type = Some(value()?),
                "hdr" => reply.headers.push((value()?, value()?)),
                "default-errorfiles" => reply.source = Some((word, "")),
                "errorfile" | "errorfiles" | "file" | "string" | "lf-string" => {
                    reply.source = Some((word, value()?))
                }
                "lf-file" => {
                    return Err(Fault::unsupported("`lf-file`", "use `lf-string` or `file`"));
                }
                _ => return Err(Fault::new(format!("a response has no `{word}`"))),
            }
        }
        Ok(reply)
    }
}

/// `return`, `deny`, `block` and `tarpit`.
pub(super) fn reply(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let (reply, name) = (Reply::parse(&rule.arguments)?, &*rule.action.name);
    let usual = match name {
        "return" => 200,
        "tarpit" => 500,
        _ => 403,
    };
    let status = reply.status.unwrap_or(usual);
    let is_bare =
        reply.source.is_none() && reply.headers.is_empty() && reply.content_type.is_none();
    let mut table = match reply.source.filter(|_| !is_bare) {
        Some(("default-errorfiles", _)) => with_own_page(status, scope),
        None if is_bare && name != "return" => with_own_page(status, scope),
        Some(("errorfile", path)) => Table::new().with("respond", pages::of_file(path)),
        Some(("errorfiles", section)) => match pages::of_section(section, status, scope.shared)? {
            Some(page) => Table::new().with("respond", page),
            None => with_own_page(status, scope),
        },
        _ => composed(&reply, status, scope)?,
    };
    if name == "tarpit" {
        let of = |name| scope.proxy.settings.limit(name);
        settings::put(&mut table, "delay", of("timeout tarpit").or(of("timeout connect")));
    }
    Ok(Some(table))
}

pub(super) fn with_own_page(status: u32, scope: &Scope<'_>) -> Table {
    match pages::of_proxy(scope.proxy, status) {
        _ if status == 403 => Table::new().with("deny", true),
        _ if status >= 400 => Table::new().with("deny", status),
        Some(page) => Table::new().with("respond", page),
        None => {
            let body = "<html><body><h1>200 OK</h1>\nService ready.\n</body></html>\n";
            let page = Table::new().with("status", status).with("body", body);
            Table::new().with("respond", page.with("content_type", "text/html"))
        }
    }
}

fn composed(reply: &Reply<'_>, status: u32, scope: &mut Scope<'_>) -> Result<Table, Fault> {
    let mut respond = Table::new();
    respond.set("status", status, &scope.place);
    if let Some((keyword, value)) = reply.source.filter(|(_, value)| !value.is_empty()) {
        match keyword {
            "file" => respond.imply("body_file", value),
            "string" => respond.imply("body", value),
            _ => respond.imply("body_template", format::template(value, scope)?),
        };
        reply.content_type.inspect(|&kind| _ = respond.imply("content_type", kind));
    }
    let mut lines = Vec::<(&str, Vec<String>)>::new();
    for &(name, value) in &reply.headers {
        let value = format::template(value, scope)?;
        match lines.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, values)) => values.push(value),
            None => lines.push((name, vec![value])),
        }
    }
    let is_framing = |name: &str| {
        ["connection", "content-length", "transfer-encoding"].contains(&&*name.to_lowercase())
    };
    let lines = lines.into_iter().filter(|(name, _)| !is_framing(name));
    Ok(with_headers(
        Table::new().with("respond", respond),
        lines.map(|(name, values)| (name, one_or_list(values))),
    ))
}

fn with_headers<'n>(rule: Table, lines: impl Iterator<Item = (&'n str, Value)>) -> Table {
    let headers = lines.fold(Table::new(), |headers, (name, value)| headers.with(name, value));
    if headers.entries.is_empty() { rule } else { rule.with("add_response_headers", headers) }
}

/// `redirect`, whose value is a format only after `http-request`.
pub(super) fn redirect(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let (mut way, mut status, mut cookie) = (None, 302, None);
    let (mut rest, mut slash, mut ignores_empty) = ("target", "", false);
    let mut words = rule.arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value =
            || words.next().ok_or_else(|| rule.expects(&format!("a value after `{word}`")));
        match word {
            "location" | "prefix" | "scheme" => way = Some((word, value()?)),
            "code" => status = values::count(value()?)?,
            "set-cookie" => cookie = Some(literal(value()?) + "; path=/;"),
            "set-cookie-fmt" => cookie = Some(format::template(value()?, scope)?),
            "clear-cookie" => cookie = Some(literal(value()?) + "; path=/; Max-Age=0;"),
            "drop-query" => rest = "path",
            "append-slash" => slash = "|replace('/?$', '/')",
            "ignore-empty" => ignores_empty = true,
            "keep-query" => {
                return Err(Fault::unsupported("`keep-query`", "add `?%[query]` to the location"));
            }
            _ => return Err(Fault::new(format!("a redirect has no `{word}`"))),
        }
    }
    let (way, value) = way.ok_or_else(|| rule.expects("`location`, `prefix` or `scheme`"))?;
    let value =
        if rule.stage == Stage::Request { format::template(value, scope)? } else { literal(value) };
    if ignores_empty {
        let is_filled = Table::new().with("value", &value).with("by", "regex").with("with", ".");
        scope.when = When::all([scope.when.clone(), When::key("compare", is_filled)]);
    }
    let location = match way {
        "location" => value,
        "prefix" if value == "/" => format!("{{{rest}{slash}}}"),
        "prefix" => format!("{value}{{{rest}{slash}}}"),
        _ => format!("{value}://{{authority}}{{{rest}{slash}}}"),
    };
    scope.is_verbatim = true;
    let redirect = Table::new().with("location", location).with("status", status);
    let caching = (!matches!(status, 301 | 308)).then(|| ("Cache-Control", "no-cache".into()));
    let lines = caching.into_iter().chain(cookie.map(|cookie| ("Set-Cookie", cookie.into())));
    Ok(Some(with_headers(Table::new().with("redirect", redirect), lines)))
}

/// `monitor fail`.
pub(super) fn fail_monitor(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [] = rule.exactly("only a condition")?;
    scope.when = When::all([is_monitor(scope), scope.when.clone()]);
    Ok(Some(with_own_page(503, scope)))
}

pub(super) fn is_monitor(scope: &mut Scope<'_>) -> When {
    let Some(uri) = scope.proxy.settings.text("monitor-uri") else { return When::Never };
    scope.is_verbatim = true;
    When::is("{target}", vec![uri.to_owned()])
}
