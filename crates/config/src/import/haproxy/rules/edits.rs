//! The actions that change a message, or what is known of it.

use super::actions::{Outcome, Rule};
use super::expression::Expression;
use super::logic::When;
use super::sample::{Sample, literal};
use super::scope::Scope;
use super::{format, patterns};
use crate::import::draft::{Table, Value, has_variable};
use crate::import::haproxy::values;
use crate::import::report::Fault;
use crate::policy::{RESERVED, is_token, quoted};

/// `set-header` and `add-header`.
pub(super) fn put_header(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [name, value] = rule.exactly("a name and a value")?;
    let value = format::template(value, scope)?;
    if let Some(name) = name.strip_suffix(':') {
        scope.notice(format!("as in HAProxy, this adds `{name}:: …`: remove the `:`"));
        return header("add", name, format!(": {value}").into(), scope);
    }
    header(&rule.action.name[..3], name, value.into(), scope)
}

pub(super) fn delete_header(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    match &rule.arguments[..] {
        [name] => header("delete", name, name.into(), scope),
        [name, flag, method] if flag == "-m" && method == "str" => {
            header("delete", name, name.into(), scope)
        }
        [_, flag, _] if flag == "-m" => {
            Err(Fault::unsupported("`del-header -m`", "delete each header by its name"))
        }
        _ => Err(rule.expects("a name")),
    }
}

/// `replace-header` and `replace-value`.
pub(super) fn replace_header(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [name, regex, with] = rule.exactly("a name, a regular expression and a value")?;
    let mut replacement = replacement(regex, with, scope)?;
    if rule.action.name == "replace-value" {
        replacement.imply("each_item", true);
    }
    header("replace", name, replacement.into(), scope)
}

/// `reqadd` and `rspadd`.
pub(super) fn add_line(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [line] = rule.exactly("one header, with a `\\` before each blank")?;
    let (name, value) =
        line.split_once(':').ok_or_else(|| rule.expects("a header such as `Name:\\ value`"))?;
    header("add", name, literal(value.trim()).into(), scope)
}

/// `reqidel` and its kin, if they name one header.
pub(super) fn delete_line(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [regex] = rule.exactly("a regular expression")?;
    let is_anything = |rest: &str| matches!(rest.trim_start_matches([' ', '*']), "" | ".*" | ".*$");
    match regex.strip_prefix('^').and_then(|rest| rest.split_once(':')) {
        Some((name, rest))
            if is_token(name) && !name.contains(['*', '+', '.', '|']) && is_anything(rest) =>
        {
            header("delete", name, name.into(), scope)
        }
        _ => Err(Fault::unsupported(
            format!("`{}` with another pattern than `^Name:`", rule.action.name),
            "use `http-request del-header` or `http-response del-header`",
        )),
    }
}

fn header(verb: &str, name: &str, value: Value, scope: &mut Scope<'_>) -> Outcome {
    let is = |known: &str| name.eq_ignore_ascii_case(known);
    if matches!(verb, "delete" | "replace") && !is_token(name) && !has_variable(name) {
        scope.notice("this rule has no effect, as in HAProxy: no header can have such a name");
        return Ok(None);
    } else if is("content-length") || is("expect") || is("transfer-encoding") && verb != "delete" {
        let what = format!("changing `{name}`");
        return Err(Fault::unsupported(what, "remove the rule: the proxy frames each message"));
    } else if RESERVED.into_iter().any(is) {
        scope.notice(format!("a rule for `{name}` is not needed: each connection gets its own"));
        return Ok(None);
    }
    let verb = if verb == "add" && is("host") { "set" } else { verb };
    let side = if scope.stage.is_of_response() { "response" } else { "request" };
    let value = if verb == "delete" { value } else { Table::new().with(name, value).into() };
    Ok(Some(Table::new().with(&format!("{verb}_{side}_headers"), value)))
}

pub(super) fn set_status(rule: &Rule, _: &mut Scope<'_>) -> Outcome {
    let status = match &rule.arguments[..] {
        [status] => values::count(status)?,
        [status, word, _] if word == "reason" => values::count(status)?,
        _ => return Err(rule.expects("a status, and perhaps `reason` and a text")),
    };
    if matches!(status, ..200 | 204 | 205 | 304 | 600..) {
        let instead = "answer with `http-request return`";
        return Err(Fault::unsupported(format!("`set-status {status}`"), instead));
    }
    Ok(Some(Table::new().with("set_status", status)))
}

/// `set-path`, `set-query`, `set-pathq` and `set-uri`.
pub(super) fn set_target(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [value] = rule.exactly("a value")?;
    let value = format::template(relative(rule, value)?, scope)?;
    scope.is_verbatim = true;
    Ok(Some(match &*rule.action.name {
        "set-query" => Table::new().with("set_query", value),
        "set-path" if !has_query(&value) => Table::new().with("set_path", value),
        "set-path" => Table::new().with("set_target", value + "{query|replace('^', '?')}"),
        _ => Table::new().with("set_target", value),
    }))
}

/// `replace-path`, `replace-pathq` and `replace-uri`.
pub(super) fn replace_target(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [regex, with] = rule.exactly("a regular expression and a value")?;
    scope.is_verbatim = true;
    let template = format::replacement(relative(rule, with)?, scope)?;
    let is_of_path = rule.action.name == "replace-path";
    if is_of_path && !has_query(&template) {
        return Ok(Some(Table::new().with("replace_path", replacement(regex, with, scope)?)));
    } else if template.contains('|') {
        let what = format!("a converter in this value of `{}`", rule.action.name);
        return Err(Fault::unsupported(what, "keep its result with `set-var` first"));
    }
    let (subject, query) =
        if is_of_path { ("path", "{query|replace('^', '?')}") } else { ("target", "") };
    let target = format!(
        "{{{subject}|replace({}, {})}}{query}",
        quoted(whole(regex, with)?),
        quoted(template)
    );
    Ok(Some(Table::new().with("set_target", target)))
}

fn has_query(template: &str) -> bool {
    let is_in_text =
        |part: &str| part.rsplit('}').next().is_some_and(|text| text.contains(['?', '#']));
    template.contains("{target}") || template.split('{').any(is_in_text)
}

fn relative<'v>(rule: &Rule, value: &'v str) -> Result<&'v str, Fault> {
    if rule.action.name.ends_with("uri")
        && (value.starts_with("http://") || value.starts_with("https://"))
    {
        let what = format!("`{}` to a whole URL", rule.action.name);
        return Err(Fault::unsupported(what, "use `set-pathq`, and `set-header Host`"));
    }
    Ok(value)
}

fn replacement(regex: &str, with: &str, scope: &mut Scope<'_>) -> Result<Table, Fault> {
    Ok(Table::new()
        .with("regex", whole(regex, with)?)
        .with("with", format::replacement(with, scope)?))
}

/// HAProxy replaces all of a value of which any part matches.
fn whole(regex: &str, with: &str) -> Result<String, Fault> {
    let mut whole = patterns::regex(regex)?;
    let length = whole.len();
    if regex.contains('|') {
        whole = format!("^.*?(?:{whole}).*");
    } else {
        if !["^", ".*", "(.*)"].iter().any(|start| regex.starts_with(start)) {
            whole.insert_str(0, "^.*?");
        }
        if !["$", ".*", "(.*)"]
            .iter()
            .any(|end| regex.strip_suffix(end).is_some_and(|it| !it.ends_with('\\')))
        {
            whole += ".*";
        }
    }
    if whole.len() > length && with.contains("\\0") {
        return Err(Fault::unsupported(
            "`\\0` here",
            "put the pattern in parentheses, and use `\\1`",
        ));
    }
    Ok(whole)
}

/// `set-var` and `set-var-fmt`.
pub(super) fn set_variable(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let ([value], name) = (rule.exactly("a value")?, rule.action.required(0, "a variable's name")?);
    scope.variable(name)?;
    match rule.action.arguments.get(1..).unwrap_or_default() {
        [] => {}
        [only] if only == "ifnotset" || only == "ifnotexists" => {
            scope.when = When::all([
                scope.when.clone(),
                !When::is(&format!("{{variable:{name}}}"), Vec::new()),
            ]);
        }
        _ => return Err(Fault::unsupported("this condition of `set-var`", "say it with `if`")),
    }
    let value = if rule.action.name == "set-var" {
        let Some(sample) = Sample::one_of(&Expression::parse(value)?, scope)? else {
            return Ok(None);
        };
        scope.when = When::all([scope.when.clone(), sample.only_if.clone()]);
        sample.template()
    } else {
        format::template(value, scope)?
    };
    Ok(Some(Table::new().with("set_variables", Table::new().with(name, value))))
}

pub(super) fn set_source(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let [value] = rule.exactly("an expression")?;
    let sample = Sample::one_of(&Expression::parse(value)?, scope)?;
    Ok(sample.map(|sample| Table::new().with("set_source", sample.template())))
}
