//! The pages of the proxy's own errors.

use super::Shared;
use super::answers::Reply;
use super::logic::one_or_list;
use crate::import::draft::{Place, Table};
use crate::import::haproxy::dispatch::{Setting, Statement};
use crate::import::haproxy::proxy::Proxy;
use crate::import::haproxy::syntax::Section;
use crate::import::haproxy::{Context, values};
use crate::import::report::Fault;

const STATUSES: [u32; 21] = [
    200, 400, 401, 403, 404, 405, 407, 408, 410, 413, 414, 421, 422, 425, 429, 431, 500, 501, 502,
    503, 504,
];

/// By status, each with the keys that give its content.
#[derive(Clone, Default)]
pub(super) struct Pages(Vec<(u32, Setting<Table>)>);

impl Pages {
    fn set(&mut self, status: u32, value: Table, place: &Place) {
        self.0.retain(|(known, _)| *known != status);
        self.0.push((status, Setting { value, place: place.clone() }));
    }

    fn get(&self, status: u32) -> Option<&Setting<Table>> {
        self.0.iter().find(|(known, _)| *known == status).map(|(_, page)| page)
    }

    /// Leaves out those that all of `fronts` have, if there are any.
    pub(super) fn add_to(&self, table: &mut Table, fronts: &[&Proxy]) {
        let mut pages = Vec::<(Vec<u32>, &Setting<Table>)>::new();
        for (status, page) in self.0.iter().filter(|(status, _)| *status >= 400) {
            let has_it =
                |it: &&Proxy| it.rules.pages.get(*status).is_some_and(|it| it.value == page.value);
            match pages.iter_mut().find(|(_, known)| known.value == page.value) {
                _ if !fronts.is_empty() && fronts.iter().all(has_it) => {}
                Some((statuses, _)) => statuses.push(*status),
                None => pages.push((vec![*status], page)),
            }
        }
        for (statuses, page) in pages {
            table.push(
                "error_page",
                page.value.clone().with("status", one_or_list(statuses)),
                &page.place,
            );
        }
    }
}

/// An empty file closes the connection.
pub(super) fn of_file(path: &str) -> Table {
    if path == "/dev/null" {
        Table::new().with("response", "")
    } else {
        Table::new().with("response_file", path)
    }
}

pub(super) fn of_proxy(proxy: &Proxy, status: u32) -> Option<Table> {
    proxy.rules.pages.get(status).map(|page| page.value.clone())
}

pub(super) fn of_section(name: &str, status: u32, shared: &Shared) -> Result<Option<Table>, Fault> {
    Ok(section(name, shared)?.get(status).map(|page| page.value.clone()))
}

fn section<'s>(name: &str, shared: &'s Shared) -> Result<&'s Pages, Fault> {
    let found = shared.pages.iter().find(|(known, _)| known == name).map(|(_, pages)| pages);
    found.ok_or_else(|| Fault::new(format!("there is no `http-errors {name}`")))
}

fn status(word: &str) -> Result<u32, Fault> {
    let status = values::count(word).ok().filter(|it| STATUSES.contains(it));
    status.ok_or_else(|| Fault::new(format!("`{word}` is no status that the proxy answers with")))
}

/// `http-errors`.
pub(super) fn read(section: &Section, context: &mut Context<'_, '_>) {
    let (header, report, mut pages) = (&section.header, &mut context.job.report, Pages::default());
    let [_, name] = &header.words[..] else {
        return report.error(&header.place, Fault::new("`http-errors` takes one name"));
    };
    for line in &section.lines {
        let outcome = match &line.words[..] {
            [word, code, path] if word == "errorfile" => {
                status(code).map(|status| pages.set(status, of_file(path), &line.place))
            }
            _ => Err(Fault::new("a line of `http-errors` is `errorfile STATUS FILE`")),
        };
        report.check(&line.place, outcome);
    }
    context.global.rules.pages.push((name.clone(), pages));
}

/// `errorfile`, and `errorloc` with its kin.
pub(super) fn page(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let [code, place] = it.exactly("a status, and a file or a URL")?;
    let redirect = |status: &str| {
        let text = format!("HTTP/1.1 {status}\nCache-Control: no-cache\nLocation: {place}\n");
        Table::new().with("response", text)
    };
    let page = match &*it.name {
        "errorfile" => of_file(place),
        "errorloc303" => redirect("303 See Other"),
        _ => redirect("302 Found"),
    };
    proxy.rules.pages.set(status(code)?, page, it.place);
    Ok(())
}

pub(super) fn import(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (name, codes) = it.arguments.split_first().ok_or_else(|| it.expects("a section's name"))?;
    let wanted = codes.iter().map(|code| status(code)).collect::<Result<Vec<_>, _>>()?;
    for (status, page) in &section(name, &context.global.rules)?.0 {
        if wanted.is_empty() || wanted.contains(status) {
            proxy.rules.pages.set(*status, page.value.clone(), &page.place);
        }
    }
    Ok(())
}

pub(super) fn http_error(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let reply = Reply::parse(it.arguments)?;
    let status = status(&reply.status.ok_or_else(|| it.expects("a `status`"))?.to_string())?;
    let values = reply
        .headers
        .iter()
        .map(|it| it.1)
        .chain(reply.source.filter(|it| it.0 == "lf-string").map(|it| it.1));
    let page = match reply.source {
        Some(("default-errorfiles", _)) => return Ok(()),
        Some(("errorfile", path)) => Some(of_file(path)),
        Some(("errorfiles", name)) => of_section(name, status, &context.global.rules)?,
        Some(("file", path)) if reply.headers.is_empty() => Some(
            Table::new()
                .with("body_file", path)
                .with("content_type", reply.content_type.unwrap_or("text/html")),
        ),
        source
            if source.is_some_and(|it| it.0 == "file")
                || values.clone().any(|it| it.contains('%')) =>
        {
            let what = "`http-error` with a format, or with `file` and `hdr`,";
            return Err(Fault::unsupported(what, "put the whole response in an `errorfile`"));
        }
        source => {
            let lines = reply
                .content_type
                .map(|kind| ("Content-Type", kind))
                .into_iter()
                .chain(reply.headers.clone());
            let lines: String = lines.map(|(name, value)| format!("{name}: {value}\n")).collect();
            Some(Table::new().with(
                "response",
                format!("HTTP/1.1 {status}\n{lines}\n{}", source.unwrap_or_default().1),
            ))
        }
    };
    page.into_iter().for_each(|page| proxy.rules.pages.set(status, page, it.place));
    Ok(())
}
