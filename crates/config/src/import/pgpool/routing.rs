//! Load balancing.

use super::nodes::Node;
use super::settings::{Given, Settings};
use super::values::fraction;
use crate::import::draft::{Table, Value};
use crate::import::report::{Fault, Report};
use crate::routing::Whole;

/// Each with the key of a rule that it sets. An earlier one outranks a later.
const REDIRECTS: [(&str, &str); 3] = [
    ("app_name_redirect_preference_list", "application_name"),
    ("database_redirect_preference_list", "database"),
    ("user_redirect_preference_list", "user"),
];

/// Tells whether any read can go to a standby. Nodes that a rule names are given a name.
pub(super) fn add(
    settings: &Settings,
    nodes: &mut [Node],
    report: &mut Report,
    table: &mut Table,
) -> bool {
    let redirects = redirects(settings, nodes, report);
    if redirects.is_empty() && nodes.iter().all(|node| node.weight == 0.) {
        return false;
    }
    table.imply("route_reads", true).imply("read_from_primary", true);
    match settings.flag("statement_level_load_balance").value {
        true => table.imply("read_your_writes", "writes_only"),
        false => table.imply("spread_reads", "session"),
    };
    table.imply(
        "stay_after_write",
        settings.text("disable_load_balance_on_write").value == "always",
    );
    let what = "`ignore_leading_white_space = off`";
    let instead = "remove it, and begin a query with a comment to keep it on the primary";
    settings.flag("ignore_leading_white_space").error(report, Fault::unsupported(what, instead));
    max_lag(settings, table);
    functions(settings, report, table);
    let mut rules = queries(settings, report);
    rules.extend(redirects);
    if !rules.is_empty() {
        table.imply("read_rule", rules);
    }
    true
}

fn max_lag(settings: &Settings, table: &mut Table) {
    let bytes = settings.general().number("delay_threshold").value as usize;
    let size = (bytes > 0).then_some(Value::Size(bytes.min(usize::MAX / 4)));
    let lag = settings.time("delay_threshold_by_time").value.map(Value::from).or(size);
    table.imply("max_lag", lag.filter(|_| settings.time("sr_check_period").value.is_some()));
}

fn functions(settings: &Settings, report: &mut Report, table: &mut Table) {
    for (name, key) in
        [("write_function_list", "write_functions"), ("read_only_function_list", "read_functions")]
    {
        let list = settings.text(name);
        let patterns = patterns(list.value.split(','), &list, report);
        if !patterns.is_empty() {
            list.map(|_| patterns).put(table, key);
        }
    }
    if table.get("read_functions").is_some() {
        table.imply("other_functions", "primary");
    } else if table.get("write_functions").is_some() {
        table.imply("other_functions", "standby");
    }
}

/// The rules that keep texts on the primary.
fn queries(settings: &Settings, report: &mut Report) -> Vec<Table> {
    let mut rules = Vec::new();
    if !settings.flag("allow_sql_comments").value {
        let rule = Table::new().with("query", r"(/\*|--).*").with("to", "primary");
        let comment = Some("A text that begins with a comment is not balanced.".to_owned());
        rules.push(Table { comment, ..rule });
    }
    let list = settings.text("primary_routing_query_pattern_list");
    let (text, mut is_escaped) = (list.value.replace(r"\'", "'"), false);
    let pieces = text.split(|next| {
        let ends = next == ';' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        ends
    });
    let patterns = patterns(pieces, &list, report);
    if !patterns.is_empty() {
        let mut rule = Table::new().with("to", "primary");
        list.map(|_| patterns).put(&mut rule, "query");
        rules.push(rule);
    }
    rules
}

fn redirects(settings: &Settings, nodes: &mut [Node], report: &mut Report) -> Vec<Table> {
    let mut rules = Vec::new();
    for (name, key) in REDIRECTS {
        let list = settings.text(name);
        for entry in list.value.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            match redirect(entry, key, nodes) {
                Ok((rule, None)) => rules.push(rule),
                Ok((rule, Some(id))) => {
                    list.notice(
                        report,
                        &format!("there is no node {id}, so the primary stands in"),
                    );
                    rules.push(rule);
                }
                Err(fault) => list.error(report, fault),
            }
        }
    }
    rules
}

/// Also gives the number of the node that it names, if there is no such node.
fn redirect(entry: &str, key: &str, nodes: &mut [Node]) -> Result<(Table, Option<usize>), Fault> {
    let invalid = || {
        Fault::new(format!("`{entry}` is no redirect")).help(
            "write a pattern, a colon, `primary`, `standby` or a node's number, \
             and perhaps a ratio from 0 to 1, as in `shop:1(0.3)`",
        )
    };
    let (names, target) =
        entry.rsplit_once(':').filter(|it| !it.0.is_empty()).ok_or_else(invalid)?;
    // A client that gives no application's name matches nothing, and every other name has a letter.
    let names = pattern(if names == ".*" { ".+" } else { names.trim() })?;
    let (mut rule, mut missing) = (Table::new().with(key, names), None);
    let (target, ratio) = target.split_once('(').unwrap_or((target, "1)"));
    let ratio = ratio.strip_suffix(')').and_then(|it| fraction(it.trim())).filter(|it| *it <= 1.);
    let share = (ratio.ok_or_else(invalid)? * 100.).round();
    if share < 100. {
        rule.imply("share", format!("{share}%"));
    }
    match target.trim() {
        role @ ("primary" | "standby") => drop(rule.imply("to", role)),
        number => {
            let id = number.parse().map_err(|_| invalid())?;
            let taken: Vec<_> = nodes.iter().filter_map(|node| node.name.clone()).collect();
            let names =
                std::iter::successors(Some(format!("node{id}")), |it| Some(format!("{it}_")));
            let free = names.into_iter().find(|it| !taken.contains(it)).unwrap_or_default();
            match nodes.iter_mut().find(|node| node.ids.contains(&id)) {
                Some(node) => {
                    rule.imply("to", "server").imply("server", &*node.name.get_or_insert(free))
                }
                None => {
                    missing = Some(id);
                    rule.imply("to", "primary")
                }
            };
        }
    }
    Ok((rule, missing))
}

fn patterns<'a>(
    pieces: impl Iterator<Item = &'a str>,
    list: &Given<String>,
    report: &mut Report,
) -> Vec<String> {
    let pieces = pieces.map(str::trim).filter(|piece| !piece.is_empty());
    pieces.filter_map(|it| pattern(it).map_err(|fault| list.error(report, fault)).ok()).collect()
}

/// From POSIX's extended syntax, in which a bracket holds neither escapes nor other brackets.
fn pattern(posix: &str) -> Result<String, Fault> {
    let (mut text, mut rest) = (String::new(), posix.chars().peekable());
    let (mut depth, mut has_branches) = (0, false);
    while let Some(next) = rest.next() {
        text.push(next);
        match next {
            '\\' => text.extend(rest.next()),
            '[' => {
                text.extend(rest.next_if_eq(&'^'));
                text.extend(rest.next_if_eq(&']'));
                while let Some(inner) = rest.next_if(|&it| it != ']') {
                    let is_class = inner == '[' && rest.peek() == Some(&':');
                    text.extend((!is_class && r"\[&~".contains(inner)).then_some('\\'));
                    text.push(inner);
                    if is_class {
                        text.extend(rest.by_ref().take_while(|&it| it != ']').chain([']']));
                    }
                }
            }
            '(' => depth += 1,
            ')' => depth -= 1,
            '|' => has_branches |= depth == 0,
            _ => {}
        }
    }
    let invalid = |why| Fault::new(format!("`{posix}` is not a valid regular expression: {why}"));
    Whole::new(&text).map_err(invalid)?;
    // pgpool-II adds its anchors without parentheses, so they bind only the outer branches.
    Ok(if has_branches { format!(".*(^{text}$).*") } else { text })
}
