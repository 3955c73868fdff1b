//! Values in the syntax of `log-format`, as texts with placeholders.

use super::expression::Expression;
use super::logic::When;
use super::sample::{Sample, Type, literal};
use super::scope::Scope;
use crate::import::report::Fault;

/// Each with the expression that it stands for.
const VARIABLES: [(&str, &str); 19] = [
    ("ci", "src"),
    ("cp", "src_port"),
    ("fi", "dst"),
    ("fp", "dst_port"),
    ("f", "fe_name"),
    ("b", "be_name"),
    ("s", "srv_name"),
    ("Ts", "date"),
    ("pid", "pid"),
    ("H", "hostname"),
    ("sslv", "ssl_fc_protocol"),
    ("sslc", "ssl_fc_cipher"),
    ("ID", "unique-id"),
    ("ST", "status"),
    ("HM", "capture.req.method"),
    ("HV", "capture.req.ver"),
    ("HU", "capture.req.uri"),
    ("HP", "capture.req.uri,field(1,?)"),
    ("HPO", "capture.req.uri,field(1,?)"),
];

#[derive(Clone, Copy, Default)]
struct Flags {
    is_hexadecimal: bool,
    is_quoted: bool,
}

pub(super) fn template(text: &str, scope: &mut Scope<'_>) -> Result<String, Fault> {
    translate(text, literal, scope)
}

/// In which `\1` is a group of a regular expression.
pub(super) fn replacement(text: &str, scope: &mut Scope<'_>) -> Result<String, Fault> {
    translate(text, with_groups, scope)
}

pub(super) fn with_groups(text: &str) -> String {
    let (mut template, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        template += &literal(before);
        let mut characters = after.chars();
        match characters.next() {
            Some(digit @ '0'..='9') => template += &format!("{{{digit}}}"),
            other => template += &literal(&other.unwrap_or('\\').to_string()),
        }
        rest = characters.as_str();
    }
    template + &literal(rest)
}

fn translate(
    text: &str,
    plain: fn(&str) -> String,
    scope: &mut Scope<'_>,
) -> Result<String, Fault> {
    let (mut template, mut rest, mut usual) = (String::new(), text, Flags::default());
    while let Some((before, after)) = rest.split_once('%') {
        template += &plain(before);
        rest = after;
        if !rest.starts_with(|it: char| it.is_ascii_alphabetic() || "{[".contains(it)) {
            template.push('%');
            rest = rest.strip_prefix('%').unwrap_or(rest);
            continue;
        }
        let mut flags = take_flags(&mut rest, usual)?;
        let sample = if let Some(after) = rest.strip_prefix('[') {
            // HAProxy puts no quotes round an expression here.
            (rest, flags.is_quoted) = (after, false);
            let expression = Expression::take(&mut rest)?;
            rest = rest.strip_prefix(']').ok_or(Fault::new("a `%[` is not closed"))?;
            Sample::one_of(&expression, scope)?
        } else {
            let name = take_name(&mut rest);
            if name == "o" {
                usual = flags;
                rest = rest.trim_start_matches(' ');
                continue;
            }
            variable(name, flags, scope)?
        };
        let quote = if flags.is_quoted { "\"" } else { "" };
        template +=
            &format!("{quote}{}{quote}", sample.map(shown).transpose()?.unwrap_or_default());
    }
    // One look at the clock, so that the two parts agree.
    Ok((template + &plain(rest)).replace("{time}{time_ms|modulo(1000)|pad(3)}", "{time_ms}"))
}

fn shown(sample: Sample) -> Result<String, Fault> {
    if sample.is_constant
        && sample.only_if.leaves().iter().any(|it| matches!(it, When::Login { .. }))
    {
        return Err(Fault::unsupported("`http_auth` in a value", "use it in the rule's condition"));
    }
    Ok(sample.template())
}

fn take_flags(rest: &mut &str, mut flags: Flags) -> Result<Flags, Fault> {
    let Some(after) = rest.strip_prefix('{') else { return Ok(flags) };
    let list;
    (list, *rest) = after.split_once('}').ok_or(Fault::new("a `%{` is not closed"))?;
    for flag in list.split(',').map(str::trim) {
        match flag {
            "+X" | "-X" => flags.is_hexadecimal = flag == "+X",
            "+Q" | "-Q" => flags.is_quoted = flag == "+Q",
            "-E" | "" => {}
            _ => {
                return Err(Fault::unsupported(
                    "this flag of a format",
                    "only `Q` and `X` apply to a value",
                ));
            }
        }
    }
    Ok(flags)
}

fn take_name<'t>(rest: &mut &'t str) -> &'t str {
    let name;
    (name, *rest) =
        rest.split_at(rest.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(rest.len()));
    name
}

fn variable(name: &str, flags: Flags, scope: &mut Scope<'_>) -> Result<Option<Sample>, Fault> {
    let sample = match (name, VARIABLES.iter().find(|(known, _)| *known == name)) {
        (_, Some((_, expression))) => Sample::one_of(&Expression::parse(expression)?, scope)?,
        ("rt", _) => Some(Sample::new("serial", Type::Number)),
        ("ms", _) => {
            return Ok(Some(
                Sample::new("time_ms", Type::Text).with("modulo(1000)|pad(3)", Type::Text),
            ));
        }
        ("HQ", _) => Some(Sample::new("query", Type::Text).with("replace('^', '?')", Type::Text)),
        _ => {
            let instead = "a value can have addresses, names, the request's line, `%Ts`, `%ms`, `%rt`, `%pid`, `%ID` and `%ST`";
            return Err(Fault::unsupported(format!("`%{name}` in a value"), instead));
        }
    };
    Ok(sample.map(|sample| match sample.kind {
        Type::Address if flags.is_hexadecimal => sample.with("hex", Type::Text),
        Type::Number if flags.is_hexadecimal && name != "ST" => {
            sample.with("hex|pad(4)", Type::Text)
        }
        _ => sample,
    }))
}
