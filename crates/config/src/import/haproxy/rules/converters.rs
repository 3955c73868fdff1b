//! Converters, as the filters of a placeholder.

use super::expression::Call;
use super::sample::{Sample, Type, literal};
use super::scope::Scope;
use super::{format, patterns, tracking};
use crate::import::directive::{Directive, honoured, unsupported};
use crate::import::report::Fault;
use crate::policy::{self, quoted};

type Convert = fn(&mut Sample, &Call, &mut Scope<'_>) -> Result<(), Fault>;

#[rustfmt::skip]
pub(super) const CONVERTERS: &[Directive<Convert>] = &[
    honoured(&["lower", "upper", "length", "base64", "b64dec", "url_dec", "url_enc", "bool", "not", "host_only", "port_only", "debug"], "a filter", plain),
    honoured(&["field", "word", "bytes", "add", "sub", "mod", "ipmask", "iif", "http_date", "concat", "ltrim", "rtrim"], "a filter", with_arguments),
    honoured(&["regsub"], "the filter `replace` or `replace_all`", regsub),
    honoured(&["map", "map_*"], "the filter `map`, but not for `map_regm`", map),
    honoured(&["table_*"], "the filter `tally`, for what `src_*` can count", tracking::convert),
    unsupported(&["mul", "div", "and", "or", "xor", "cpl", "neg", "even", "odd", "htonl", "hex", "hex2i", "be2dec", "be2hex",
        "crc32", "crc32c", "djb2", "sdbm", "wt6", "xxh3", "xxh32", "xxh64", "sha1", "sha2", "digest", "hmac", "aes_gcm_*", "ub64dec", "ub64enc", "jwt_*", "json", "json_query",
        "ltime", "utime", "ms_*", "us_*", "language", "strcmp", "secure_memcmp", "add_item", "cut_crlf", "param", "rfc7239_*", "in_table", "nbsrv", "srv_queue",
        "set-var", "unset-var", "capture-req", "capture-res", "protobuf", "ungrpc", "fix_*", "mqtt_*", "51d.*", "da-csv-conv", "lua.*"],
        "work this out in the server"),
];

fn plain(sample: &mut Sample, call: &Call, _: &mut Scope<'_>) -> Result<(), Fault> {
    match &*call.name {
        "debug" => {}
        "length" => sample.add("length", Type::Number),
        "b64dec" => sample.add("from_base64", Type::Text),
        "url_enc" => sample.add("url_encode", Type::Text),
        "url_dec" => {
            let is_form = call.argument(0).is_some_and(|it| it != "0");
            sample.filters.extend(is_form.then(|| r"replace_all('\+', ' ')".to_owned()));
            sample.add("url_decode", Type::Text);
        }
        "bool" => sample.add("choose('1', '0')", Type::Boolean),
        "not" => sample.add("choose('0', '1')", Type::Boolean),
        "host_only" => sample.add(r"replace(':\d*$', '')|lower", Type::Text),
        "port_only" => sample.add(r"replace('^(?:.*:(\d+)|.*)$', '{1}')|pad(1)", Type::Number),
        name => sample.add(name, Type::Text),
    }
    Ok(())
}

fn with_arguments(sample: &mut Sample, call: &Call, scope: &mut Scope<'_>) -> Result<(), Fault> {
    let text = |index| call.argument(index).unwrap_or_default();
    let first = || call.number(0)?.ok_or_else(|| call.expects("a number"));
    let (filter, kind) = match &*call.name {
        "bytes" => {
            (format!("slice({}, {})", first()?, call.number(1)?.unwrap_or(i32::MAX)), Type::Text)
        }
        "add" => (format!("add({})", first()?), Type::Number),
        "sub" if text(0).contains('.') => {
            (format!("subtract('{{variable:{}}}')", scope.variable(text(0))?), Type::Number)
        }
        "sub" => (format!("add({})", -i64::from(first()?)), Type::Number),
        "mod" => (format!("modulo({})", first()?), Type::Number),
        "http_date" if !matches!(text(1), "" | "s") => {
            return Err(Fault::unsupported(
                "`http_date` with another unit than `s`",
                "use seconds",
            ));
        }
        "http_date" => (format!("add({})|http_date", call.number(0)?.unwrap_or(0)), Type::Text),
        "iif" => (format!("choose({}, {})", quoted(text(0)), quoted(text(1))), Type::Text),
        "ipmask" => {
            let length = |zero: &str, mask: &str| {
                let network = policy::network(&format!("{zero}/{mask}"));
                network.map(|it| it.prefix_len()).ok_or_else(|| call.expects("a mask"))
            };
            let six = length("::", call.argument(1).unwrap_or("128"))?;
            (format!("mask({}, {six})", length("0.0.0.0", text(0))?), Type::Address)
        }
        "concat" => {
            let variable = call.argument(1).map(|name| scope.variable(name)).transpose()?;
            let variable = variable.map_or(String::new(), |name| format!("{{variable:{name}}}"));
            (
                format!("append({})", quoted(literal(text(0)) + &variable + &literal(text(2)))),
                Type::Text,
            )
        }
        "ltrim" | "rtrim" => {
            let class = format!("[{}]+", regex::escape(call.required(0, "characters")?));
            let regex =
                if call.name == "ltrim" { format!("^{class}") } else { format!("{class}$") };
            (format!("replace({}, '')", quoted(regex)), Type::Text)
        }
        name => {
            let delimiters = quoted(call.required(1, "delimiters")?);
            let count = call.number(2)?.map_or(String::new(), |count| format!(", {count}"));
            (format!("{name}({}, {delimiters}{count})", first()?), Type::Text)
        }
    };
    sample.add(filter, kind);
    Ok(())
}

fn regsub(sample: &mut Sample, call: &Call, _: &mut Scope<'_>) -> Result<(), Fault> {
    let (regex, flags) =
        (call.required(0, "a regular expression")?, call.argument(2).unwrap_or_default());
    let regex =
        format!("{}{}", if flags.contains('i') { "(?i)" } else { "" }, patterns::regex(regex)?);
    let with = format::with_groups(call.argument(1).unwrap_or_default());
    let name = if flags.contains('g') { "replace_all" } else { "replace" };
    sample.add(format!("{name}({}, {})", quoted(regex), quoted(with)), Type::Text);
    Ok(())
}

fn map(sample: &mut Sample, call: &Call, _: &mut Scope<'_>) -> Result<(), Fault> {
    let mut parts = call.name.split('_').skip(1);
    let method = patterns::native_method(parts.next().unwrap_or("str"));
    let method = method.ok_or_else(|| {
        Fault::unsupported(format!("`{}`", call.name), "use `map_reg` or `regsub`")
    })?;
    let kind = match parts.next() {
        Some("int") => Type::Number,
        Some("ip") => Type::Address,
        _ => Type::Text,
    };
    let method = if method == "exact" { String::new() } else { format!(", '{method}'") };
    sample.add(format!("map({}{method})", quoted(call.required(0, "a file")?)), kind);
    sample.filters.extend(call.argument(1).map(|text| format!("default({})", quoted(text))));
    Ok(())
}
