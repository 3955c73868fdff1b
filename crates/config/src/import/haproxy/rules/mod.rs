//! ACLs and what they steer, and all else that changes a request or a response.
//!
//! Lines are kept as [`actions::Rule`]s until all proxies are known. Then [`sides`] takes each proxy's
//! [`Stage`]s in HAProxy's order, a [`scope`] makes native rules of them, and [`steps`] links those.

mod acl;
mod actions;
mod answers;
mod converters;
mod edits;
mod expression;
mod fetches;
mod format;
mod logic;
mod matching;
mod merging;
mod message_fetches;
mod options;
mod pages;
mod patterns;
mod pcre;
mod persistence;
mod routes;
mod sample;
mod scope;
mod services;
mod sides;
mod steps;
mod tables;
mod tracking;
mod users;

use strum::IntoStaticStr;

pub(super) use self::services::{guard_stats, set_variable, use_service};
pub(super) use self::sides::finish;
use super::dispatch::{Keyword, Setting, Statement, back, either, front};
use super::proxy::{Kind, Proxy};
use super::settings::TIME;
use super::syntax::Section;
use super::{Context, SectionReader, values};
use crate::import::directive::{self, Directive, Row, honoured, not_needed, unsupported};
use crate::import::report::Fault;

#[rustfmt::skip]
pub(super) const PROXY: &[Directive<Keyword>] = &[
    honoured(&["acl"], "the `when` of each rule that uses it", either(acl)),
    honoured(&["use_backend"], "a rule with `backend`, or `choose_backend` for a format", front(actions::alone)),
    honoured(&["use-server"], "a rule with `server`", back(actions::alone)),
    honoured(&["http-request", "http-response", "http-after-response"], "rules: see their actions", either(actions::with_action)),
    honoured(&["tcp-request connection", "tcp-request session"], "`connection_rule`s: see their actions", front(actions::with_action)),
    honoured(&["tcp-request content"], "rules: see their actions", either(actions::with_action)),
    honoured(&["tcp-request inspect-delay"], "`hello_timeout`; it delays nothing else", either(time)),
    honoured(&["timeout tarpit"], "the `delay` of `tarpit` rules", either(time)),
    honoured(&["redirect", "block"], "a rule with `redirect` or `deny`", either(actions::alone)),
    honoured(&["reqadd", "rspadd"], "`add_request_headers` and `add_response_headers`", either(actions::alone)),
    honoured(&["reqdel", "reqidel", "rspdel", "rspidel"], "`delete_request_headers` and `delete_response_headers`, for a pattern `^Name:`", either(actions::alone)),
    honoured(&["monitor-uri"], "a rule with `respond`", front(text)),
    honoured(&["monitor fail"], "a rule with `deny = 503`", front(actions::alone)),
    honoured(&["unique-id-format", "unique-id-header"], "`set_request_id`, and a rule that adds the header", front(text)),
    honoured(&["option forwardfor", "option originalto"], "the backend's last rules, which add the header", either(options::announce)),
    honoured(
        &["compression algo", "compression algo-res", "compression type", "compression type-res", "compression offload", "compression direction", "compression minsize-res"],
        "a backend's rule with `compress`, for responses",
        either(options::compression),
    ),
    honoured(&["filter compression"], "nothing: it comes after all rules", either(|_, _, _| Ok(()))),
    honoured(&["errorfile", "errorloc", "errorloc302", "errorloc303"], "an `error_page` with a whole response", either(pages::page)),
    honoured(&["errorfiles"], "an `error_page` for each", either(pages::import)),
    honoured(&["http-error"], "an `error_page`, if it has no format", either(pages::http_error)),
    honoured(&["cookie"], "`sticky`; `dynamic` gives other values than HAProxy's", back(persistence::cookie)),
    honoured(&["dynamic-cookie-key"], "its `secret`", back(persistence::secret)),
    honoured(&["stick-table"], "a `[tally.…]` for each count that it stores; a full one always purges", either(tables::declare)),
    honoured(&["stick on", "stick match", "stick store-request"], "`sticky_source`, for `src` or `dst` in one backend", back(persistence::stick)),
    unsupported(&["stick store-response"], "use `cookie NAME prefix`"),
    honoured(&["ignore-persist"], "a rule with `ignore_sticky`", either(actions::alone)),
    unsupported(&["force-persist"], "a server that is down gets no request; send those to a backend that has it without `check`"),
    unsupported(&["reqrep", "reqirep"], "use `http-request replace-path`, `replace-uri` or `replace-header`"),
    unsupported(&["rsprep", "rspirep"], "use `http-response replace-header`"),
    unsupported(
        &["reqallow", "reqiallow", "reqdeny", "reqideny", "reqpass", "reqipass", "reqtarpit", "reqitarpit"],
        "use `http-request allow`, `deny` or `tarpit` with an ACL",
    ),
    unsupported(&["reqsetbe", "reqisetbe"], "use `use_backend` with an ACL"),
    unsupported(&["rspdeny", "rspideny"], "do this in the server"),
    unsupported(&["http-send-name-header"], "give each server a backend that sets the header"),
    not_needed(&["compression algo-req", "compression type-req", "compression minsize-req"], "it has no effect unless `compression direction` names requests, which is an error"),
    unsupported(&["filter"], "remove it: compression is the only filter"),
];

#[rustfmt::skip]
pub(super) const SECTIONS: &[Directive<SectionReader>] = &[
    honoured(&["userlist"], "the `users` of each `basic_auth`; a hash is bcrypt or SHA-crypt", users::read),
    honoured(&["http-errors"], "the pages of the proxies that name it", pages::read),
    honoured(&["peers"], "nothing, if it has one peer: counts survive a reload; more are an error", peers),
    unsupported(&["cache"], "put a cache before the servers"),
];

/// When a rule runs, in HAProxy's order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Stage {
    Connection,
    Session,
    Content,
    Monitor,
    Block,
    #[strum(serialize = "http-request")]
    Request,
    StatsAccess,
    Stats,
    DeleteLine,
    AddLine,
    Redirect,
    Persistence,
    Route,
    Server,
    Response,
    DeleteResponseLine,
    AddResponseLine,
    AfterResponse,
}

impl Stage {
    fn is_before_content(self) -> bool {
        self < Self::Content
    }

    fn is_of_response(self) -> bool {
        self >= Self::Response
    }

    fn needs_http(self) -> bool {
        self > Self::Content && !matches!(self, Self::Persistence | Self::Route | Self::Server)
    }
}

/// What sections other than proxies say.
#[derive(Default)]
pub(super) struct Shared {
    userlists: Vec<users::Userlist>,
    pages: Vec<(String, pages::Pages)>,
}

/// What one proxy says.
#[derive(Clone, Default)]
pub(super) struct State {
    acls: acl::Acls,
    /// Some line asks for a captured header.
    reads_captures: bool,
    /// Some line asks for the target as the client sent it.
    reads_first_target: bool,
    rules: Vec<actions::Rule>,
    table: Option<tables::StickTable>,
    pages: pages::Pages,
    options: options::Options,
    persistence: persistence::Persistence,
}

impl State {
    fn note_captures(&mut self, words: &[String]) {
        self.reads_captures |= words.iter().any(|word| word.contains("capture.req.hdr"));
        self.reads_first_target |= words
            .iter()
            .any(|word| ["capture.req.uri", "%HU", "%HP"].iter().any(|it| word.contains(it)));
    }

    /// What a section starts with, if this is the state of its `defaults`.
    pub(super) fn inherited(mut self, _: Kind) -> Self {
        let acls = std::mem::take(&mut self.acls);
        self.rules.iter_mut().flat_map(|rule| &mut rule.guard).for_each(|it| it.settle(&acls));
        Self { options: self.options.inherited(), table: None, ..self }
    }
}

/// The backends that a `use_backend` of `front` names, or may name by a format.
pub(super) fn backends(front: &Proxy, proxies: &[Proxy]) -> Vec<Setting<String>> {
    let rules = front.rules.rules.iter().filter(|rule| rule.stage == Stage::Route);
    let each = rules.flat_map(|rule| {
        let names = match &rule.arguments[..] {
            [name] if name.contains('%') => {
                routes::candidates(name, front, &Vec::from_iter(proxies))
            }
            [name] => vec![name.clone()],
            _ => Vec::new(),
        };
        names.into_iter().map(|value| Setting { value, place: rule.place.clone() })
    });
    each.collect()
}

fn acl(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    let (name, words) =
        it.arguments.split_first().ok_or_else(|| it.expects("a name and a test"))?;
    if values::name(name)?.eq_ignore_ascii_case("or") {
        return Err(it.expects("another name than `or`"));
    }
    proxy.rules.note_captures(words);
    proxy.rules.acls.declare(name, words, it.place)
}

fn time(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    proxy.settings.0.set(&it.name, TIME(it.one("a time")?)?, it.place);
    Ok(())
}

fn text(proxy: &mut Proxy, it: &Statement<'_>, _: &mut Context<'_, '_>) -> Result<(), Fault> {
    proxy.settings.0.set(&it.name, it.one("one value")?, it.place);
    Ok(())
}

fn peers(section: &Section, context: &mut Context<'_, '_>) {
    let (place, report) = (&section.header.place, &mut context.job.report);
    let count = |keyword: &str| section.lines.iter().filter(|it| it.words[0] == keyword).count();
    if count("table") > 0 {
        report.error(place, Fault::unsupported("a `table` in `peers`", "declare it in a backend"));
    } else if count("peer") + count("server") > 1 && count("disabled") == 0 {
        let instead = "remove the other peers: each instance then counts its own clients";
        report.error(place, Fault::unsupported("sharing tables with peers", instead));
    } else {
        report.notice(place, "`peers` is not needed: counts survive a reload");
    }
}

/// The rows of the tables that are not named above.
pub(super) fn manual() -> Vec<Row> {
    let mut rows = directive::rows("`http-request`", actions::OF_REQUESTS);
    rows.extend(directive::rows("`http-response`, `http-after-response`", actions::OF_RESPONSES));
    rows.extend(directive::rows("`tcp-request`", actions::OF_CONNECTIONS));
    rows.extend(directive::rows("Fetch", fetches::FETCHES));
    rows.extend(directive::rows("Converter", converters::CONVERTERS));
    rows
}
