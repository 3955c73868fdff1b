//! From one line of an ACL to the plainest condition that means the same.

use super::acl::Test;
use super::logic::{When, one_or_list};
use super::patterns::{native_method, network, numbers, regex, version};
use super::sample::{Sample, Type};
use super::scope::Scope;
use super::{patterns, pcre, users};
use crate::import::draft::{Table, Value};
use crate::import::report::Fault;
use crate::policy::{self, is_token};

pub(super) fn when(test: &Test, scope: &mut Scope<'_>) -> Result<When, Fault> {
    let fetch = &test.expression.fetch;
    if fetch.name == "http_auth_group" && test.files.is_empty() && scope.sees_http(fetch)? {
        return users::login(fetch, Some(&test.patterns), scope);
    }
    let samples = Sample::all_of(&test.expression, scope)?.into_iter();
    let each = samples
        .map(|sample| Ok(When::all([sample.only_if.clone(), of_any_pattern(sample, test)?])));
    Ok(When::any(each.collect::<Result<Vec<_>, Fault>>()?))
}

/// A pattern with a look-ahead becomes two tests, which is sound only if there is one value.
fn of_any_pattern(sample: Sample, test: &Test) -> Result<When, Fault> {
    let is_split = test.method.as_deref() == Some("reg") && sample.position.is_none();
    let (mut others, mut parts) = (Test { patterns: Vec::new(), ..test.clone() }, Vec::new());
    for pattern in &test.patterns {
        let Some([wanted, unwanted]) = pcre::without_look_ahead(pattern).filter(|_| is_split)
        else {
            others.patterns.push(pattern.clone());
            continue;
        };
        let of = |it| Test { patterns: vec![it], files: Vec::new(), ..test.clone() };
        let wanted = of_sample(sample.clone(), &of(wanted))?;
        parts.push(When::all([wanted, !of_sample(sample.clone(), &of(unwanted))?]));
    }
    parts.push(of_sample(sample, &others)?);
    Ok(When::any(parts))
}

fn of_sample(mut sample: Sample, test: &Test) -> Result<When, Fault> {
    let method = test.method.as_deref().unwrap_or(match sample.kind {
        Type::Text => "str",
        Type::Bytes => "bin",
        Type::Number => "int",
        Type::Address => "ip",
        Type::Boolean => "bool",
    });
    let by = match method {
        "found" => return Ok(found(&sample)),
        "bool" => return Ok(is_true(&sample)),
        "len" if !sample.is_constant => {
            sample.add("length", Type::Number);
            "number"
        }
        "bin" if test.files.is_empty() && !sample.is_constant => {
            let (method, patterns) = patterns::binary(&test.patterns)?;
            return of_sample(
                sample,
                &Test { method: Some(method.into()), patterns, ..test.clone() },
            );
        }
        "bin" | "len" => {
            return Err(Fault::unsupported(format!("`-m {method}` here"), "match a text"));
        }
        _ => native_method(method)
            .ok_or_else(|| Fault::new(format!("unknown match method `{method}`")))?,
    };
    // The name is kept in lower case.
    let ignores_case = test.ignores_case || sample.source == "sni";
    let patterns = match by {
        "number" if test.expression.fetch.name.ends_with("ssl_ver") => {
            numbers(&test.patterns.iter().map(|it| version(it)).collect::<Vec<_>>())?
        }
        "number" => numbers(&test.patterns)?,
        "network" => test.patterns.iter().map(|it| network(it)).collect::<Result<_, _>>()?,
        "regex" => test.patterns.iter().map(|it| regex(it)).collect::<Result<_, _>>()?,
        _ => test.patterns.clone(),
    };
    let compare = |key, list: Value, ignores_case| {
        let mut comparison =
            Table::new().with("value", sample.template()).with("by", by).with(key, list);
        if ignores_case && !matches!(by, "number" | "network") {
            comparison.imply("ignore_case", true);
        }
        leaf(&sample, comparison)
    };
    let listed = match plain(&sample, by, &patterns, ignores_case) {
        // It changes its count all the same.
        _ if patterns.is_empty() && is_deed(&sample) => compare("with", "<0".into(), false),
        _ if patterns.is_empty() || by == "number" && is_impossible(&sample, &patterns) => {
            When::Never
        }
        Some(when) => when,
        None => compare("with", one_or_list(patterns), ignores_case),
    };
    let of_files = test.files.iter().map(|(file, is_after_flag)| {
        compare("with_file", file.into(), *is_after_flag || sample.source == "sni")
    });
    Ok(When::any([listed].into_iter().chain(of_files)))
}

fn leaf(sample: &Sample, comparison: Table) -> When {
    let table = Table::new().with("compare", comparison);
    if is_deed(sample) { When::Deed(table) } else { When::Test(table) }
}

fn is_deed(sample: &Sample) -> bool {
    sample.filters.iter().any(|filter| filter.starts_with("mark(") || filter.starts_with("unmark("))
}

/// A message with several lengths is refused before any rule sees it.
fn is_impossible(sample: &Sample, ranges: &[String]) -> bool {
    sample.source.to_ascii_lowercase().ends_with(":content-length")
        && sample.filters == ["count"]
        && ranges.iter().all(|it| policy::range(it).is_some_and(|range| *range.start() > 1))
}

fn found(sample: &Sample) -> When {
    match sample.bare().and_then(header) {
        _ if sample.is_constant => When::Always,
        Some((key, name)) => When::key(&format!("{key}_present"), name),
        None => leaf(sample, Table::new().with("value", sample.template())),
    }
}

fn is_true(sample: &Sample) -> When {
    match (&*sample.source, &sample.filters[..]) {
        ("0" | "", _) if sample.is_constant => When::Never,
        _ if sample.is_constant => When::Always,
        ("tls", []) => When::key("tls", true),
        ("client_subject", [count]) if count == "count" => When::key("client_certificate", true),
        _ => {
            let comparison = Table::new().with("value", sample.template()).with("by", "number");
            leaf(sample, comparison.with("with", vec![">0", "<0"]))
        }
    }
}

/// With a key of its own, if there is one that takes these patterns.
fn plain(sample: &Sample, by: &str, patterns: &[String], ignores_case: bool) -> Option<When> {
    let all = |test: &dyn Fn(&str) -> bool| patterns.iter().all(|it| test(it));
    let numbers = |range: std::ops::Range<u32>| {
        let numbers = patterns.iter().map(|it| it.parse().ok().filter(|it| range.contains(it)));
        numbers.collect::<Option<Vec<u32>>>().map(one_or_list)
    };
    if sample.is_constant && by == "number" {
        let ranges = patterns.iter().map(|it| policy::range(it)).collect::<Option<Vec<_>>>()?;
        let number = sample.source.parse().ok()?;
        return Some(if ranges.iter().any(|it| it.contains(&number)) {
            When::Always
        } else {
            When::Never
        });
    }
    let (source, list) = (sample.bare()?, one_or_list(patterns.to_vec()));
    let ending = match by {
        "network" if source == "source" => return Some(When::key("source", list)),
        "number" if source == "destination_port" => {
            return Some(When::key(source, numbers(1..65_536)?));
        }
        "number" if source == "status" => return Some(When::key(source, numbers(100..600)?)),
        "exact" => String::new(),
        "prefix" | "suffix" | "contains" | "regex" => format!("_{by}"),
        _ => return None,
    };
    let is_path = |it: &str| {
        (it.starts_with('/') || !matches!(by, "exact" | "prefix"))
            && !["?", "#", "//", "/./", "/../"].iter().any(|odd| it.contains(odd))
    };
    let is_host = |it: &str| it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it));
    let (key, value) = match source {
        "method"
            if by == "exact"
                && !ignores_case
                && all(&|it| is_token(it) && !it.contains(char::is_lowercase)) =>
        {
            return Some(When::key(source, list));
        }
        "sni" if by != "regex" && all(&is_host) => {
            return Some(When::key(&format!("sni{ending}"), list));
        }
        "path" if by == "regex" || all(&is_path) => (source, list),
        // These keys also try a whole line, which makes no difference without a comma.
        _ if source == "authority" || by != "regex" && all(&|it| !it.contains(',')) => {
            let (key, name) = header(source)?;
            (key, Table::new().with(name, list).into())
        }
        _ => return None,
    };
    let table = Table::new().with(&format!("{key}{ending}"), value);
    Some(When::Test(if ignores_case { table.with("ignore_case", true) } else { table }))
}

/// The key for the header that a placeholder has, and that header's name.
fn header(placeholder: &str) -> Option<(&'static str, &str)> {
    match placeholder.split_once(':') {
        None if placeholder == "authority" => Some(("header", "Host")),
        Some(("header_item", name)) if is_token(name) => Some(("header", name)),
        Some(("response_header_item", name)) if is_token(name) => Some(("response_header", name)),
        _ => None,
    }
}
