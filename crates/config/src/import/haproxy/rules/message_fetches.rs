//! The fetches that look at an HTTP request or response.

use super::expression::Call;
use super::fetches::{Fetched, only, truth};
use super::logic::When;
use super::sample::{Sample, Type};
use super::scope::{FIRST_TARGET, Scope};
use super::users;
use crate::import::draft::{self, Table};
use crate::import::report::Fault;
use crate::policy::is_name;

/// HAProxy remembers these until the response.
pub(super) fn start_line(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if call.name.ends_with("proto_http") && scope.sees_payload() {
        let start = Table::new().with("value", "{payload}").with("by", "regex");
        return truth(When::key("compare", start.with("with", "^[A-Z]{3,} [!-~]+( HTTP/|$)")));
    } else if !scope.sees_http(call)? {
        return scope.never(call);
    }
    let version = Sample::new("version", Type::Text);
    match &*call.name {
        "method" | "capture.req.method" => only("method", Type::Text),
        "req.proto_http" | "req_proto_http" => truth(When::Always),
        "capture.req.ver" => Ok(vec![version.with("replace('^', 'HTTP/')", Type::Text)]),
        "fc_http_major" => Ok(vec![version.with("slice(0, 1)", Type::Number)]),
        _ => Ok(vec![version]),
    }
}

pub(super) fn target(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if !scope.sees_http(call)? || scope.stage.is_of_response() && call.name != "capture.req.uri" {
        return scope.never(call);
    }
    scope.is_verbatim = true;
    let (rest, kind) = match &*call.name {
        "path" | "query" => return only(&call.name, Type::Text),
        "capture.req.uri" if scope.keeps_first_target => {
            return only(&format!("variable:{FIRST_TARGET}"), Type::Text);
        }
        "base" => ("{path}", Type::Text),
        "baseq" => ("{target}", Type::Text),
        "base32" => ("{path}", Type::Number),
        "base32+src" => ("{path} {source}", Type::Number),
        "url32" => ("{target}", Type::Number),
        "url32+src" => ("{target} {source}", Type::Number),
        _ => return only("target", Type::Text),
    };
    if kind == Type::Number && !scope.is_making_key {
        return Err(Fault::unsupported(
            format!("`{}` as anything but a table's key", call.name),
            "use `base`",
        ));
    }
    Ok(vec![Sample::new("authority", Type::Text).with(format!("append('{rest}')"), kind)])
}

pub(super) fn header(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    let is_late = scope.stage.is_of_response();
    let is_of_response = call.name.starts_with("res.")
        || call.name.starts_with("shdr")
        || is_late && call.name == "hdr";
    if !scope.sees_http(call)? || is_of_response != is_late {
        return scope.never(call);
    }
    let name = name(call)?;
    let family = if call.name.contains("fhdr") { "header_line" } else { "header_item" };
    let side = if is_of_response { "response_" } else { "" };
    let mut sample = Sample::new(format!("{side}{family}:{name}"), kind(call));
    match call.number(1)? {
        _ if call.name.ends_with("_cnt") => sample.add("count", Type::Number),
        // A request has one, without a comma.
        _ if name.eq_ignore_ascii_case("host") && !is_of_response => {
            sample.source = "authority".into()
        }
        None | Some(0) => sample.position = Some(-1),
        Some(position) => sample.add(format!("nth({position})"), sample.kind),
    }
    Ok(vec![sample])
}

pub(super) fn pair(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if call.name == "cookie" && scope.stage.is_of_response() || call.argument(1).is_some() {
        return Err(Fault::unsupported(
            format!("this use of `{}`", call.name),
            "match the header or the query",
        ));
    } else if !scope.sees_http(call)? || scope.stage.is_of_response() {
        return scope.never(call);
    }
    let (family, position) =
        if call.name.starts_with("url") { ("parameter", 1) } else { ("cookie", -1) };
    let sample = Sample::new(format!("{family}:{}", name(call)?), kind(call));
    Ok(vec![match call.name.ends_with("_cnt") {
        true => sample.with("count", Type::Number),
        false => Sample { position: Some(position), ..sample },
    }])
}

pub(super) fn status(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if scope.stage.is_of_response() { only("status", Type::Number) } else { scope.never(call) }
}

pub(super) fn credentials(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if !scope.sees_http(call)? {
        return scope.never(call);
    }
    let header = call.argument(0).filter(|_| call.name == "http_auth_bearer");
    let token =
        Sample::new(format!("header_line:{}", header.unwrap_or("Authorization")), Type::Text);
    let after = |scheme: &str| {
        let regex = format!("(?i)^(?:{scheme} +(.*)|.*)");
        token
            .with(format!("replace('{regex}', '{{1}}')"), Type::Text)
            .with("word(1, ' ')", Type::Text)
    };
    let part = match &*call.name {
        "http_auth" => return truth(users::login(call, None, scope)?),
        "http_auth_group" => {
            return Err(Fault::unsupported(
                "this use of `http_auth_group`",
                "match it with the names of groups",
            ));
        }
        "http_auth_bearer" => return Ok(vec![after("bearer")]),
        "http_auth_user" => "field(1, ':')",
        _ => "field(2, ':', 0)",
    };
    Ok(vec![after("basic").with("from_base64", Type::Text).with(part, Type::Text)])
}

fn name(call: &Call) -> Result<&str, Fault> {
    match call.argument(0) {
        Some(name) if is_name(name) || draft::has_variable(name) => Ok(name),
        Some(_) => Err(call.expects("a name without blanks, braces, quotes or `|`")),
        None => Err(Fault::unsupported(format!("`{}` without a name", call.name), "give it one")),
    }
}

fn kind(call: &Call) -> Type {
    match call.name.rsplit('_').next() {
        Some("ip") => Type::Address,
        Some("val") => Type::Number,
        _ => Type::Text,
    }
}
