//! `option httpchk` and the `http-check` rules.

use super::{Expectation, Method, Rules, choose, second};
use crate::import::draft::{Place, Table, Value};
use crate::import::haproxy::dispatch::{Setting, Statement};
use crate::import::haproxy::proxy::Proxy;
use crate::import::haproxy::settings::Settings;
use crate::import::haproxy::{Context, values};
use crate::import::report::Fault;
use crate::policy::Pattern;

const FINAL_STATUSES: std::ops::RangeInclusive<u32> = 200..=599;

#[derive(Clone, Default)]
pub(super) struct Question {
    /// The check's keys, but `version`.
    request: Settings,
    is_request_inherited: bool,
    has_send: bool,
    /// Those that every rule lets pass. `None` without an `expect` rule.
    statuses: Option<Setting<Vec<u32>>>,
    body: Table,
}

impl Rules<Question> {
    /// HAProxy would forget the request too, and then send none at all.
    pub(super) fn own_but_request(&mut self) -> &mut Self {
        if self.is_inherited {
            let request = std::mem::take(&mut self.content.request);
            self.own().content =
                Question { request, is_request_inherited: true, ..Question::default() };
        }
        self
    }

    fn own_request(&mut self) -> &mut Question {
        let question = &mut self.own().content;
        if std::mem::take(&mut question.is_request_inherited) {
            question.request = Settings::default();
        }
        question
    }
}

pub(super) fn read_option(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    choose(proxy, it, Method::Http)?;
    let question = proxy.checks.http.own_request();
    let (method, path, version) = match it.arguments {
        [] => (None, None, None),
        [path] => (None, Some(path), None),
        [method, path] => (Some(method), Some(path), None),
        [method, path, version] => (Some(method), Some(path), Some(version)),
        _ => {
            return Err(it
                .expects("a method, a path and a version")
                .help("put a `\\` before each space in a header"));
        }
    };
    if let Some(method) = method {
        question.set("meth", method, it.place)?;
    }
    if let Some(path) = path {
        question.set("uri", path, it.place)?;
    }
    let Some(version) = version else { return Ok(()) };
    let (head, body) = version.split_once("\r\n\r\n").unwrap_or((version, ""));
    let mut lines = head.lines().filter(|line| !line.is_empty());
    question.set("ver", lines.next().unwrap_or_default(), it.place)?;
    for line in lines {
        let (name, value) =
            line.split_once(':').ok_or_else(|| Fault::new("a header has no `:`"))?;
        question.add_header(name, value.trim(), it.place);
    }
    if body.is_empty() { Ok(()) } else { question.set("body", body, it.place) }
}

pub(super) fn read_send(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (question, mut words) = (proxy.checks.http.own_request(), it.arguments);
    if std::mem::replace(&mut question.has_send, true) {
        return Err(second("request"));
    }
    loop {
        words = match words {
            [] => return Ok(()),
            [word, name, value, rest @ ..] if word == "hdr" => {
                question.add_header(name, &plain(value)?, it.place);
                rest
            }
            [name, value, rest @ ..] => {
                match name.strip_suffix("-lf") {
                    Some(name) => question.set(name, &plain(value)?, it.place),
                    None => question.set(name, value, it.place),
                }?;
                rest
            }
            [_] => {
                return Err(
                    it.expects("a value after each of `meth`, `uri`, `ver`, `hdr NAME` and `body`")
                );
            }
        };
    }
}

/// The text of a log format that has no placeholder.
fn plain(format: &str) -> Result<String, Fault> {
    if format.replace("%%", "").contains('%') {
        return Err(Fault::unsupported("a placeholder in a check", super::ONE_EXCHANGE));
    }
    Ok(format.replace("%%", "%"))
}

pub(super) fn read_expect(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (expectation, question) =
        (Expectation::of(it)?, &mut proxy.checks.http.own_but_request().content);
    let statuses = question.statuses.get_or_insert_with(|| it.setting(FINAL_STATUSES.collect()));
    let Expectation { is_negated, kind, pattern } = expectation;
    match kind {
        "status" => {
            let range = |text: &str| {
                let (first, last) = text.split_once('-').unwrap_or((text, text));
                Ok(values::count(first)?..=values::count(last)?)
            };
            let ranges = values::literal(pattern)?
                .split(',')
                .map(range)
                .collect::<Result<Vec<_>, Fault>>()?;
            statuses
                .value
                .retain(|status| ranges.iter().any(|it| it.contains(status)) != is_negated);
        }
        "rstatus" => {
            let pattern = Pattern::new(values::literal(pattern)?)
                .map_err(|error| Fault::new(format!("this is no regular expression: {error}")))?;
            statuses
                .value
                .retain(|status| pattern.is_match(status.to_string().as_bytes()) != is_negated);
        }
        _ => {
            let (key, value) = expectation.as_key(it)?;
            if question.body.entries.iter().any(|(known, _)| known[..6] == key[..6]) {
                return Err(second("pattern for the body"));
            }
            question.body.set(key, value, it.place);
        }
    }
    if statuses.value.is_empty() {
        Err(Fault::new("no status from 200 to 599 passes this check"))
    } else {
        Ok(())
    }
}

impl Question {
    fn set(&mut self, name: &str, value: &str, place: &Place) -> Result<(), Fault> {
        let request = &mut self.request.0;
        match name {
            "meth" => request.set("method", value, place),
            "uri" => match value.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))
            {
                Some((_, rest)) => {
                    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
                    request.set("host", host, place).set("path", format!("/{path}"), place)
                }
                // Servers that take a target without its slash read it so.
                None if !value.starts_with(['/', '*', '\0']) => {
                    request.set("path", format!("/{value}"), place)
                }
                None => request.set("path", value, place),
            },
            "ver" => request.set("version", value, place),
            "body" => request.set("body", value, place),
            "comment" => request,
            _ => return Err(Fault::new(format!("`{name}` is no part of a check's request"))),
        };
        Ok(())
    }

    fn add_header(&mut self, name: &str, value: &str, place: &Place) {
        match name.to_ascii_lowercase().as_str() {
            "host" => _ = self.request.0.set("host", value, place),
            "connection" | "content-length" | "transfer-encoding" => {}
            _ => _ = self.request.0.table(&["headers"], Some(place)).set(name, value, place),
        }
    }

    /// `check` has its `protocol` by now.
    pub(super) fn add_keys(&self, check: &mut Table) {
        let is_old =
            self.request.text("version").is_none_or(|it| it.eq_ignore_ascii_case("HTTP/1.0"));
        let is_http1 = check.get("protocol").is_none_or(|it| it.value == "http1".into());
        let given = self.request.0.entries.iter().filter(|(key, _)| key != "version");
        check.entries.extend(given.chain(&self.body.entries).cloned());
        check.imply("method", "OPTIONS").imply("http_1_0", is_old && is_http1);
        if let Some(Setting { value, place }) = &self.statuses {
            let mut runs: Vec<Value> =
                value.chunk_by(|one, next| one + 1 == *next).map(run).collect();
            let value = if runs.len() == 1 { runs.remove(0) } else { runs.into() };
            check.set("expect_status", value, place);
        }
    }
}

fn run(statuses: &[u32]) -> Value {
    match statuses {
        [first, .., last] => format!("{first}-{last}").into(),
        _ => statuses[0].into(),
    }
}
