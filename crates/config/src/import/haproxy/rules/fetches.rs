//! Sample fetches.

use super::expression::{Call, Expression};
use super::logic::When;
use super::sample::{self, Sample, Type};
use super::scope::Scope;
use super::{converters, message_fetches as message, patterns, tracking};
use crate::import::directive::{self, Directive, honoured, unsupported};
use crate::import::haproxy::proxy::Mode;
use crate::import::report::Fault;

pub(super) type Fetched = Result<Vec<Sample>, Fault>;
type Fetch = fn(&Call, &mut Scope<'_>) -> Fetched;

const ELSEWHERE: &str = "decide this in the server, or in another way";

#[rustfmt::skip]
pub(super) const FETCHES: &[Directive<Fetch>] = &[
    honoured(&["src", "src_port", "dst", "dst_port"], "`{source}`, `{destination}` and their ports", address),
    honoured(&["ssl_fc", "ssl_fc_sni", "ssl_fc_has_sni", "ssl_fc_protocol", "ssl_fc_cipher"], "`tls`, `sni`, `{tls_version}` and `{tls_cipher}`", tls),
    honoured(&["ssl_c_used", "ssl_fc_has_crt", "ssl_c_verify", "ssl_c_s_dn"],
        "`client_certificate` and `{client_name}`; of the subject, only `(cn)` and `(,0,rfc2253)`", certificate),
    honoured(&["req.ssl_sni", "req_ssl_sni", "req.ssl_hello_type", "req_ssl_hello_type", "req.ssl_ver", "req_ssl_ver"],
        "`sni` and `tls` of a TCP rule; the name's case never counts, and the version is always 3.3", hello),
    honoured(&["req.payload", "payload", "req.len", "req_len"], "`{payload}`, in `mode tcp` after an `inspect-delay`", payload),
    honoured(&["method", "req.ver", "req_ver", "capture.req.method", "capture.req.ver", "req.proto_http", "req_proto_http", "fc_http_major"],
        "`method` and `{version}`", message::start_line),
    honoured(&["path", "pathq", "query", "url", "capture.req.uri", "base", "baseq", "base32", "base32+src", "url32", "url32+src"],
        "`path`, `{target}` and their kin, with `verbatim`; `url` never has a scheme or a host, and \
         the hashes serve only as keys", message::target),
    honoured(&["hdr", "req.hdr", "req.fhdr", "res.hdr", "res.fhdr", "shdr", "hdr_ip", "req.hdr_ip", "res.hdr_ip", "shdr_ip",
        "hdr_val", "req.hdr_val", "res.hdr_val", "shdr_val", "hdr_cnt", "req.hdr_cnt", "req.fhdr_cnt", "res.hdr_cnt", "res.fhdr_cnt", "shdr_cnt"],
        "`header`, `{header_item:NAME}` and their kin; a name is needed", message::header),
    honoured(&["cook", "cookie", "req.cook", "cook_val", "req.cook_val", "cook_cnt", "req.cook_cnt", "urlp", "url_param", "urlp_val"],
        "`{cookie:NAME}` and `{parameter:NAME}`", message::pair),
    honoured(&["status"], "`status`", message::status),
    honoured(&["http_auth", "http_auth_group", "http_auth_user", "http_auth_pass", "http_auth_bearer"],
        "`basic_auth`, or parts of the header", message::credentials),
    honoured(&["var", "capture.req.hdr", "unique-id"], "`{variable:NAME}` and `{request_id}`", variable),
    honoured(&["always_true", "always_false", "wait_end", "str", "int", "bool", "ipv4", "ipv6", "meth"],
        "a constant; `wait_end` is true at once", constant),
    honoured(&["env"], "`${NAME}`, which is read with the configuration", environment),
    honoured(&["nbsrv", "srv_is_up"], "`{servers:NAME}`, which counts backups too", servers),
    honoured(&["fe_name", "be_name", "srv_name", "date", "date_us", "rand", "uuid", "pid", "hostname"],
        "`{listener}`, `{backend}`, `{server}`, `{time}`, `{random}`, `{uuid}`, `{process_id}` and `{host_name}`; `date_us` has whole milliseconds", own),
    honoured(&["sc_*", "sc0_*", "sc1_*", "sc2_*", "src_*"],
        "a tally, for `conn_cur`, the `_cnt` and `_rate` of `conn`, `sess`, `http_req`, `http_err` and \
         `http_fail`, `get_gpc0`, `inc_gpc0`, `clr_gpc0`, `gpc0_rate`, the same of `gpc1`, and `tracked`", tracking::fetch),
    unsupported(&["req.body*", "res.body*"], "bodies are streamed; limit a size with `req.hdr_val(content-length)`, or decide this in the server"),
    unsupported(&["payload*", "req.payload*", "res.payload*", "res.len", "req.rdp_cookie*", "rdp_cookie*", "distcc_*", "rep_ssl_hello_type", "res.ssl_hello_type", "req.ssl_*"],
        "of a TCP client's bytes, `req.payload`, `req.len`, `HTTP`, `req.ssl_hello_type` and `req.ssl_sni` are read; give another protocol a port of its own"),
    unsupported(&["ssl_*"], "of TLS, rules know `ssl_fc`, `ssl_fc_sni`, `ssl_fc_protocol`, `ssl_fc_cipher`, `ssl_c_used` and `ssl_c_s_dn(cn)`"),
    unsupported(&["avg_queue", "queue", "connslots", "be_conn*", "be_sess_rate", "fe_conn", "fe_req_rate", "fe_sess_rate", "dst_conn", "srv_*", "table_avl", "table_cnt"],
        "limit load with `maxconn` and `timeout queue`, or count it in a stick table"),
    unsupported(&["stopping"], "use `[drain]` and the admin listener's readiness"),
    unsupported(&["capture.*"], "keep the value with `set-var(txn.NAME)`"),
    unsupported(&["src_is_local", "dst_is_local", "url_ip", "url_port"], "list the addresses, with `src`, `dst` or `hdr(host)`"),
    unsupported(&["bc_*", "be_*", "fc_*", "fe_*", "so_*", "cur_*", "cpu_*", "lat_*", "last_*", "prio_*", "internal.*", "txn.*", "res.*", "req.hdrs*", "req.hdr_names",
        "scook*", "resp_ver", "http_first_req", "http_auth_type", "bin", "proc", "thread", "51d.*", "wurfl-*", "da-csv-fetch", "lua.*"], ELSEWHERE),
];

pub(super) fn is_known(name: &str) -> bool {
    directive::find(FETCHES, name).is_some()
}

/// Finds names that HAProxy doesn't have. One that is unsupported is a fault only if a rule uses it.
pub(super) fn check(expression: &Expression) -> Result<(), Fault> {
    sample::find(FETCHES, "fetch", &expression.fetch)?;
    let mut calls = expression.converters.iter();
    calls.try_for_each(|call| sample::find(converters::CONVERTERS, "converter", call).map(drop))
}

pub(super) fn fetch(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    sample::handler(FETCHES, "fetch", call)?(call, scope)
}

pub(super) fn only(placeholder: &str, kind: Type) -> Fetched {
    Ok(vec![Sample::new(placeholder, kind)])
}

/// It is true if `when` holds, and otherwise has no value.
pub(super) fn truth(when: When) -> Fetched {
    Ok(vec![Sample { only_if: when, ..Sample::constant("1", Type::Boolean) }])
}

fn address(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    scope.check_source()?;
    match &*call.name {
        "src" => only("source", Type::Address),
        "src_port" => only("source_port", Type::Number),
        "dst" => only("destination", Type::Address),
        _ => only("destination_port", Type::Number),
    }
}

fn tls(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    match &*call.name {
        "ssl_fc" if !scope.sees_tls() => Ok(vec![Sample::constant("0", Type::Boolean)]),
        _ if !scope.sees_tls() => Ok(Vec::new()),
        "ssl_fc" => only("tls", Type::Boolean),
        "ssl_fc_protocol" => only("tls_version", Type::Text),
        "ssl_fc_cipher" => only("tls_cipher", Type::Text),
        "ssl_fc_sni" => only("sni", Type::Text),
        _ => Ok(vec![Sample::new("sni", Type::Text).with("count", Type::Boolean)]),
    }
}

fn certificate(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    let is_name = matches!(&call.arguments[..], [part] if part.eq_ignore_ascii_case("cn"));
    let is_whole = call.argument(0).is_none() && call.argument(2) == Some("rfc2253");
    match &*call.name {
        "ssl_c_s_dn" if !is_name && !is_whole => Err(Fault::unsupported(
            "this part of a subject",
            "use `ssl_c_s_dn(cn)` or `ssl_c_s_dn(,0,rfc2253)`",
        )),
        _ if !scope.sees_tls() => Ok(Vec::new()),
        "ssl_c_s_dn" if is_whole => only("client_subject", Type::Text),
        "ssl_c_s_dn" => only("client_name", Type::Text),
        // A client whose certificate fails has no handshake.
        "ssl_c_verify" => Ok(vec![Sample {
            only_if: When::key("tls", true),
            ..Sample::constant("0", Type::Number)
        }]),
        _ => Ok(vec![Sample::new("client_subject", Type::Text).with("count", Type::Boolean)]),
    }
}

fn hello(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if scope.protocol == Mode::Http || scope.stage.is_before_content() || scope.ends_tls {
        return scope.never(call);
    } else if call.name.ends_with("sni") {
        return only("sni", Type::Text);
    }
    let value = if call.name.ends_with("ver") { patterns::version("3.3") } else { "1".to_owned() };
    Ok(vec![Sample { only_if: When::key("tls", true), ..Sample::constant(&value, Type::Number) }])
}

fn payload(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if scope.protocol == Mode::Http && !scope.stage.is_before_content() {
        let what = format!("`{}` before an HTTP backend", call.name);
        return Err(Fault::unsupported(what, "match the request's parts, or use `HTTP`"));
    } else if !scope.sees_payload() {
        return scope.never(call);
    }
    let payload = Sample::new("payload", Type::Bytes);
    Ok(vec![match (call.number(0)?, call.number(1)?) {
        _ if call.name.ends_with("len") => payload.with("length|default('0')", Type::Number),
        (Some(0), Some(0)) => payload,
        (Some(start @ 0..), Some(length @ 1..)) => {
            payload.with(format!("slice({start}, {length})"), Type::Bytes)
        }
        _ => return Err(call.expects("an offset and a length, which is 0 only if both are")),
    }])
}

fn variable(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    if call.name == "unique-id" {
        return only("request_id", Type::Text);
    } else if call.name == "capture.req.hdr" {
        let slot = call.number(0)?.ok_or_else(|| call.expects("a slot's number"))?;
        return only(
            &format!("variable:{}", scope.variable(&format!("txn.capture{slot}"))?),
            Type::Text,
        );
    }
    let name = scope.variable(call.required(0, "a variable's name")?)?;
    let sample = Sample::new(format!("variable:{name}"), Type::Text);
    Ok(vec![match call.argument(1) {
        Some(text) => sample.with(format!("default({})", crate::policy::quoted(text)), Type::Text),
        None => sample,
    }])
}

fn constant(call: &Call, _: &mut Scope<'_>) -> Fetched {
    let text = call.argument(0).unwrap_or_default();
    Ok(vec![match &*call.name {
        "always_true" | "wait_end" => Sample::constant("1", Type::Boolean),
        "bool" if matches!(text, "true" | "1") => Sample::constant("1", Type::Boolean),
        "always_false" | "bool" => Sample::constant("0", Type::Boolean),
        "int" => Sample::constant(text, Type::Number),
        "ipv4" | "ipv6" => Sample::constant(text, Type::Address),
        _ => Sample::constant(text, Type::Text),
    }])
}

fn environment(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    let value = scope.variables.get(call.required(0, "a variable's name")?, None);
    Ok(value.iter().map(|value| Sample::constant(value, Type::Text)).collect())
}

fn servers(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    let own = &scope.proxy.name;
    if call.name == "nbsrv" {
        return only(&format!("servers:{}", call.argument(0).unwrap_or(own)), Type::Number);
    }
    match call.required(0, "a server's name")? {
        name if name.contains('/') => only(&format!("servers:{name}"), Type::Boolean),
        name => only(&format!("servers:{own}/{name}"), Type::Boolean),
    }
}

fn own(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    match &*call.name {
        "fe_name" if scope.is_front => Ok(vec![Sample::constant(&scope.proxy.name, Type::Text)]),
        "fe_name" => only("listener", Type::Text),
        "be_name" => only("backend", Type::Text),
        "srv_name" => only("server", Type::Text),
        "pid" => only("process_id", Type::Number),
        "hostname" => only("host_name", Type::Text),
        "uuid" => only("uuid", Type::Text),
        "date_us" => Ok(vec![
            Sample::new("time_ms", Type::Number).with("modulo(1000)|append('000')", Type::Number),
        ]),
        "date" => match (call.argument(0), call.argument(1)) {
            (None | Some("0"), None | Some("s")) => only("time", Type::Number),
            (None | Some("0"), Some("ms")) => only("time_ms", Type::Number),
            (Some(offset), None | Some("s")) if call.number(0).is_ok() => Ok(vec![
                Sample::new("time", Type::Number).with(format!("add({offset})"), Type::Number),
            ]),
            _ => Err(Fault::unsupported("`date` with these arguments", ELSEWHERE)),
        },
        _ => {
            let random = Sample::new("random", Type::Number);
            Ok(vec![match call.number(0)? {
                Some(range) => random.with(format!("modulo({range})"), Type::Number),
                None => random,
            }])
        }
    }
}
