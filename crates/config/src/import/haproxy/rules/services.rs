//! The rules that serve the statistics and the metrics, and that keep values for the log.

use super::actions::{self, Action, Outcome, Rule};
use super::expression::Call;
use super::logic::When;
use super::scope::Scope;
use super::steps::Steps;
use super::{Stage, answers, edits, format, users};
use crate::import::draft::Table;
use crate::import::haproxy::Context;
use crate::import::haproxy::dispatch::{Setting, Statement};
use crate::import::haproxy::proxy::{Mode, Proxy};
use crate::import::report::Fault;

pub(in crate::import::haproxy) fn use_service(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (name, words) = it.arguments.split_first().ok_or_else(|| it.expects("a service's name"))?;
    if name != "prometheus-exporter" {
        return Err(Fault::unsupported(format!("the service `{name}`"), "run it in a server"));
    }
    let serve: Action = |rule, _| {
        rule.exactly("only a condition").map(|[]| Some(Table::new().with("metrics", true)))
    };
    proxy.observing.serves_metrics = true;
    actions::add(proxy, (Stage::Request, serve), bare(&it.name), words, it, context)
}

pub(super) fn set_log_level(rule: &Rule, _: &mut Scope<'_>) -> Outcome {
    let [level] = rule.exactly("a level, or `silent`")?;
    Ok(Some(Table::new().with("log_level", level)))
}

/// `words` are an expression and a condition.
pub(in crate::import::haproxy) fn set_variable(
    proxy: &mut Proxy,
    name: &str,
    words: &[String],
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let call = Call { name: "set-var".to_owned(), arguments: vec![name.to_owned()] };
    actions::add(proxy, (Stage::Request, edits::set_variable), call, words, it, context)
}

/// Rules work out what a log cannot by itself.
pub(super) fn add_values_for_log(scope: &mut Scope<'_>, steps: &mut Steps) {
    for Setting { value: [variable, expression], place } in scope.proxy.observing.computed() {
        (scope.stage, scope.place) = (Stage::Request, place.clone());
        let template = format::template(&format!("%[{expression}]"), scope);
        if let Some(template) = scope.report.check(place, template) {
            let variables = Table::new().with(variable, template);
            steps.add(When::Always, Table::new().with("set_variables", variables), place);
        }
    }
}

/// `stats admin` and `stats http-request`.
pub(in crate::import::haproxy) fn guard_stats(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    match (&*it.name, it.arguments) {
        ("stats admin", [first, ..]) if first == "if" || first == "unless" => {
            actions::add(proxy, (Stage::Stats, admin), bare(&it.name), it.arguments, it, context)
        }
        ("stats admin", _) => Err(it.expects("`if` or `unless`, and a condition")),
        (_, [action, words @ ..]) if matches!(&**action, "allow" | "deny" | "auth") => {
            actions::add(proxy, (Stage::StatsAccess, access), bare(action), words, it, context)
        }
        _ => Err(it.expects("`allow`, `deny` or `auth`")),
    }
}

fn bare(name: &str) -> Call {
    Call { name: name.to_owned(), arguments: Vec::new() }
}

fn admin(_: &Rule, scope: &mut Scope<'_>) -> Outcome {
    Ok(scope.proxy.observing.page.as_ref().map(|page| page.actions(&scope.proxy.name, true)))
}

fn access(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let Some(page) = &scope.proxy.observing.page else { return Ok(None) };
    let actions = match &*rule.action.name {
        "allow" => actions::accept(rule, scope),
        "deny" => answers::reply(rule, scope),
        _ => users::challenge(rule, scope),
    };
    let at_page =
        Table::new().with("value", "{target}").with("by", "prefix").with("with", page.uri());
    scope.when = When::all([When::key("compare", at_page), scope.when.clone()]);
    actions
}

/// Those that guard the proxy's page, and those that serve it.
pub(super) fn steps(scope: &mut Scope<'_>) -> Steps {
    let proxy = scope.proxy;
    let Some(page) = proxy.observing.page.as_ref().filter(|_| proxy.mode == Mode::Http) else {
        return Steps::default();
    };
    if !page.uri().starts_with(['/', '\0']) {
        let message =
            "no request reaches a `stats uri` that does not begin with `/`, as in HAProxy";
        scope.report.notice(&page.place, message);
        return Steps::default();
    }
    let mut steps = scope.steps(&[Stage::StatsAccess, Stage::Stats]);
    if !steps.always_has("stats") {
        steps.add(When::Always, page.actions(&proxy.name, false), &page.place);
    }
    steps
}
