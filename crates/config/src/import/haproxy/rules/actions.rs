//! The lines that are rules, and the actions that they can have.

use super::acl::Guard;
use super::expression::Call;
use super::logic::When;
use super::sample;
use super::scope::Scope;
use super::{Stage, answers, edits, persistence, routes, tracking, users};
use crate::import::directive::{Directive, honoured, not_needed, unsupported};
use crate::import::draft::{Place, Table};
use crate::import::haproxy::Context;
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::proxy::{Mode, Proxy};
use crate::import::report::Fault;

/// The keys of a native rule but for `when`, or `None` if it would do nothing.
pub(super) type Outcome = Result<Option<Table>, Fault>;
pub(super) type Action = fn(&Rule, &mut Scope<'_>) -> Outcome;

#[derive(Clone)]
pub(super) struct Rule {
    pub(super) stage: Stage,
    pub(super) action: Call,
    pub(super) arguments: Vec<String>,
    pub(super) guard: Option<Guard>,
    pub(super) place: Place,
    pub(super) apply: Action,
}

const ONLY_REQUESTS: &str = "only `http-request` changes the level of a line";
const IN_MAPS: &str = "change the file, and reload";
const IN_THE_SERVER: &str = "do this in the server";
const NO_TAGS: &str = "count with `sc-inc-gpc0` or `sc-inc-gpc1`";
const ONE_QUEUE: &str =
    "waiting requests are served in their order; give urgent ones a backend of their own";

#[rustfmt::skip]
pub(super) const OF_REQUESTS: &[Directive<Action>] = &[
    honoured(&["allow"], "`skip_to` or `allow`", accept),
    honoured(&["deny", "block", "return", "tarpit"], "`deny` or `respond`, with `delay` for `tarpit`", answers::reply),
    honoured(&["reject", "silent-drop"], "`close`, which resets the connection", reject),
    honoured(&["redirect"], "`redirect`", answers::redirect),
    honoured(&["auth"], "`basic_auth`", users::challenge),
    honoured(&["set-header", "add-header"], "`set_request_headers` and `add_request_headers`", edits::put_header),
    honoured(&["del-header"], "`delete_request_headers`", edits::delete_header),
    honoured(&["replace-header", "replace-value"], "`replace_request_headers`", edits::replace_header),
    honoured(&["set-path", "set-query", "set-pathq", "set-uri"], "`set_path`, `set_query` or `set_target`", edits::set_target),
    honoured(&["replace-path", "replace-pathq", "replace-uri"], "`replace_path` or `set_target`", edits::replace_target),
    honoured(&["set-var", "set-var-fmt"], "`set_variables`, for `txn.` and `req.`", edits::set_variable),
    honoured(&["set-src"], "`set_source`", edits::set_source),
    honoured(&["track-sc*"], "`track`", tracking::track),
    honoured(&["sc-inc-gpc0", "sc-inc-gpc1"], "`mark`", tracking::increment),
    not_needed(&["disable-l7-retry"], "only requests that are safe to repeat are ever sent again"),
    not_needed(&["wait-for-handshake"], "there is no early data"),
    not_needed(&["wait-for-body"], "no rule looks at a body"),
    not_needed(&["strict-mode"], "a head has room for 64 KiB more"),
    not_needed(&["set-nice"], "all requests get equal turns"),
    honoured(&["set-log-level"], "`log_level`", super::services::set_log_level),
    not_needed(&["set-priority-class", "set-priority-offset"], ONE_QUEUE),
    unsupported(&["set-timeout"], "send such requests to a backend that has that timeout"),
    unsupported(&["normalize-uri"], "convert the file and remove `verbatim`, so that paths get a normal form"),
    unsupported(&["add-acl", "del-acl", "set-map", "del-map"], IN_MAPS),
    unsupported(&["sc-*"], NO_TAGS),
    unsupported(&["unset-var"], "set it to another value"),
    unsupported(&["cache-use"], "put a cache before the servers"),
    unsupported(&["do-resolve", "set-dst", "set-dst-port", "set-src-port"], "list the servers in a backend"),
    unsupported(&["set-mark", "set-tos", "set-fc-*", "set-bc-*", "set-bandwidth-limit"], "shape traffic in the kernel"),
    unsupported(&["set-method", "early-hint", "send-spoe-group", "set-retries", "pause", "do-log", "lua.*"], IN_THE_SERVER),
];

#[rustfmt::skip]
pub(super) const OF_RESPONSES: &[Directive<Action>] = &[
    honoured(&["allow"], "a condition on the rules below", accept),
    honoured(&["set-header", "add-header"], "`set_response_headers` and `add_response_headers`", edits::put_header),
    honoured(&["del-header"], "`delete_response_headers`", edits::delete_header),
    honoured(&["replace-header", "replace-value"], "`replace_response_headers`", edits::replace_header),
    honoured(&["deny"], "nothing, if it only guards against several `Content-Length` headers; any other is an error", deny_response),
    not_needed(&["strict-mode", "wait-for-body", "set-nice"], "as for requests"),
    not_needed(&["set-log-level"], ONLY_REQUESTS),
    honoured(&["set-status"], "`set_status`, with the usual reason; not from or to 204 or 304", edits::set_status),
    honoured(&["track-sc*"], "`track`", tracking::track),
    honoured(&["sc-inc-gpc0", "sc-inc-gpc1"], "`mark`", tracking::increment),
    unsupported(&["set-var", "set-var-fmt", "unset-var"], "do it in `http-request`"),
    unsupported(&["sc-*"], NO_TAGS),
    unsupported(&["add-acl", "del-acl", "set-map", "del-map"], IN_MAPS),
    unsupported(&["cache-store"], "put a cache before the servers"),
    unsupported(&["return", "redirect", "silent-drop", "set-mark", "set-tos", "set-fc-*", "set-timeout",
        "set-bandwidth-limit", "send-spoe-group", "pause", "do-log", "lua.*"], IN_THE_SERVER),
];

#[rustfmt::skip]
pub(super) const OF_CONNECTIONS: &[Directive<Action>] = &[
    honoured(&["accept"], "`skip_to` or `allow`", accept),
    honoured(&["reject", "silent-drop"], "`deny` or `close`, which reset the connection", reject),
    honoured(&["track-sc*"], "`track`", tracking::track),
    honoured(&["sc-inc-gpc0", "sc-inc-gpc1"], "`mark`", tracking::increment),
    honoured(&["set-var", "set-var-fmt"], "`set_variables`, in `content` rules for HTTP", edits::set_variable),
    not_needed(&["set-nice"], "as for requests"),
    not_needed(&["set-log-level"], ONLY_REQUESTS),
    unsupported(&["expect-proxy", "expect-netscaler-cip"], "give those clients a `bind` with `accept-proxy`"),
    unsupported(&["capture"], "use `tcp-request content capture`, or name the fetch in `log-format`"),
    unsupported(&["switch-mode"], "use `mode http`"),
    not_needed(&["set-priority-class", "set-priority-offset"], ONE_QUEUE),
    unsupported(&["sc-*"], NO_TAGS),
    unsupported(&["set-src", "set-src-port", "set-dst", "set-dst-port", "do-resolve", "unset-var", "set-mark", "set-tos", "set-fc-*", "set-bc-*",
        "set-bandwidth-limit", "set-retries", "send-spoe-group", "use-service", "attach-srv", "do-log", "lua.*"], IN_THE_SERVER),
];

/// `http-request`, `tcp-request content` and the other lines that name an action.
pub(super) fn with_action(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (stage, table) = match &*it.name {
        "tcp-request connection" => (Stage::Connection, OF_CONNECTIONS),
        "tcp-request session" => (Stage::Session, OF_CONNECTIONS),
        "tcp-request content" => (Stage::Content, OF_CONNECTIONS),
        "http-request" => (Stage::Request, OF_REQUESTS),
        "http-response" => (Stage::Response, OF_RESPONSES),
        _ => (Stage::AfterResponse, OF_RESPONSES),
    };
    let (first, words) = it.arguments.split_first().ok_or_else(|| it.expects("an action"))?;
    let mut rest = first.as_str();
    let action = Call::take(&mut rest)
        .ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(|| it.expects("an action"))?;
    let (name, report) = (format!("{} {}", it.name, action.name), &mut context.job.report);
    match sample::find(table, "action", &action)?.handler(&name, it.place, report) {
        Some(apply) => add(proxy, (stage, *apply), action, words, it, context),
        None => Ok(()),
    }
}

/// The lines that are an action themselves.
pub(super) fn alone(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let meaning: (Stage, Action) = match &*it.name {
        "use_backend" => (Stage::Route, routes::use_backend),
        "use-server" => (Stage::Server, routes::use_server),
        "ignore-persist" => (Stage::Persistence, persistence::ignore),
        "redirect" => (Stage::Redirect, answers::redirect),
        "block" => (Stage::Block, answers::reply),
        "monitor fail" => (Stage::Monitor, answers::fail_monitor),
        "reqadd" => (Stage::AddLine, edits::add_line),
        "rspadd" => (Stage::AddResponseLine, edits::add_line),
        "reqdel" | "reqidel" => (Stage::DeleteLine, edits::delete_line),
        _ => (Stage::DeleteResponseLine, edits::delete_line),
    };
    add(
        proxy,
        meaning,
        Call { name: it.name.clone(), arguments: Vec::new() },
        it.arguments,
        it,
        context,
    )
}

pub(super) fn add(
    proxy: &mut Proxy,
    (stage, apply): (Stage, Action),
    action: Call,
    words: &[String],
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    proxy.rules.note_captures(words);
    let (arguments, guard) = Guard::split(words, &proxy.rules.acls, it.place)?;
    if guard.as_ref().is_some_and(Guard::is_empty) {
        context.job.report.notice(it.place, "an empty condition is false, as in HAProxy");
    }
    let (arguments, place) = (arguments.to_vec(), it.place.clone());
    proxy.rules.rules.push(Rule { stage, action, arguments, guard, place, apply });
    Ok(())
}

impl Rule {
    pub(super) fn exactly<const N: usize>(&self, usage: &str) -> Result<[&str; N], Fault> {
        if self.arguments.len() != N {
            return Err(self.expects(usage));
        }
        Ok(std::array::from_fn(|index| self.arguments[index].as_str()))
    }

    pub(super) fn expects(&self, usage: &str) -> Fault {
        Fault::new(format!("`{}` takes {usage}", self.action.name))
    }
}

pub(super) fn accept(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [] = rule.exactly("only a condition")?;
    Ok(Some(Table::new().with("skip_to", scope.end_of_stage())))
}

fn deny_response(_: &Rule, scope: &mut Scope<'_>) -> Outcome {
    match scope.when {
        When::Never => Ok(None),
        _ => Err(Fault::unsupported("refusing a server's response", IN_THE_SERVER)),
    }
}

fn reject(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    if !rule.arguments.is_empty() && rule.arguments[0] != "rst-ttl" {
        return Err(rule.expects("only a condition"));
    }
    let is_request =
        scope.protocol == Mode::Http && (!scope.stage.is_before_content() || scope.is_session_late);
    Ok(Some(Table::new().with(if is_request { "close" } else { "deny" }, true)))
}
