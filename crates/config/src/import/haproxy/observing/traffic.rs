//! What a frontend's lines say, and which of them are written.

use crate::import::draft::{self, Table, Value};
use crate::import::haproxy::dispatch::{Setting, Statement};
use crate::import::haproxy::proxy::{Mode, Proxy};
use crate::import::haproxy::{Context, rules, values};
use crate::import::report::Fault;
use crate::log::Layout;

const TCP_AS_CLF: &str = "%{+Q}o %{-Q}ci - - [%T] \"TCP \" 000 %B \"\" \"\" %cp %ms %ft %b %s %Th %Tw %Tc \
    %Tt %U %ts-- %ac %fc %bc %sc %rc %sq %bq \"\" \"\"";

/// The beginnings of the fetches that give the same before the first rule as after the last.
const SETTLED: [&str; 8] = ["src", "dst", "ssl_", "env(", "date", "req.", "hdr", "base"];

#[derive(Clone, Default)]
pub(super) struct Traffic {
    format: Option<Setting<String>>,
    /// Keys of `traffic_log` in either mode.
    switches: Table,
    /// Those that only HTTP has.
    captures: Table,
    request_captures: u32,
    /// The slot of the capture that is a ClientHello's name.
    server_name_slot: Option<u32>,
    /// The parts of `format` that rules work out: each a variable's name, and its expression.
    pub(super) computed: Vec<Setting<[String; 2]>>,
    /// Those of them that are headers: each with its slot, and its name and length.
    pub(super) captured_headers: Vec<Setting<(u32, [String; 2])>>,
}

impl Traffic {
    /// The frontend is in `mode`, and its listeners speak `protocol`.
    pub(super) fn table(&self, mode: Mode, protocol: Mode) -> Table {
        let mut log = self.switches.clone();
        match &self.format {
            None => _ = log.imply("format", "connect"),
            Some(Setting { value, place }) => {
                let is_of_http = matches!(&**value, "http" | "https" | "clf");
                let format = if is_of_http && mode == Mode::Tcp { "tcp" } else { value };
                let slot = self.server_name_slot.map(|slot| format!("%[capture.req.hdr({slot})"));
                let format =
                    slot.map_or(format.to_owned(), |it| format.replace(&it, "%[req.ssl_sni"));
                log.set("format", format, place);
            }
        }
        if protocol == Mode::Http {
            log.entries.extend(self.captures.entries.iter().cloned());
        }
        log
    }
}

pub(super) fn usual_format(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let format = match (&*it.name, it.exactly::<0>("").is_ok(), it.arguments == ["clf"]) {
        ("option httplog", true, _) => "http",
        ("option httpslog", true, _) => "https",
        ("option tcplog", true, _) => "tcp",
        ("option httplog", _, true) => "clf",
        ("option tcplog", _, true) => TCP_AS_CLF,
        _ => return Err(it.expects("nothing but `clf`")),
    };
    proxy.observing.traffic.computed.clear();
    proxy.observing.traffic.format = (!it.is_negated).then(|| it.setting(format.to_owned()));
    Ok(())
}

pub(super) fn own_format(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let mut format = it.one("one format, so put it in quotes")?.to_owned();
    let (traffic, is_message) = (&mut proxy.observing.traffic, it.name == "log-format");
    if is_message {
        traffic.computed.clear();
    }
    if !draft::has_variable(&format) {
        while is_message && let Some(expression) = first_for_rules(&format) {
            let variable = format!("txn.log{}", traffic.computed.len());
            format = format.replace(&format!("[{expression}]"), &format!("[var({variable})]"));
            traffic.computed.push(it.setting([variable, expression]));
        }
        let what = format!("this `{}`", it.name);
        format.parse::<Layout>().map_err(|why| Fault::unsupported(what, why))?;
    }
    match is_message {
        true => traffic.format = Some(it.setting(format)),
        false => _ = traffic.switches.set("structured_data", format, it.place),
    }
    Ok(())
}

/// An expression that a log cannot show, and a rule may be able to work out.
fn first_for_rules(format: &str) -> Option<String> {
    let fields = format.split('%').skip(1).filter_map(|field| {
        let field =
            field.strip_prefix('{').map_or(Some(field), |it| Some(it.split_once('}')?.1))?;
        Some(field.strip_prefix('[')?.split_once(']')?.0)
    });
    let mut settled = fields.filter(|it| SETTLED.iter().any(|start| it.starts_with(start)));
    settled.find(|it| format!("%[{it}]").parse::<Layout>().is_err()).map(str::to_owned)
}

pub(super) fn switch(proxy: &mut Proxy, it: &Statement<'_>, key: &str) -> Result<(), Fault> {
    let switches = &mut proxy.observing.traffic.switches;
    match it.switch()? {
        true => _ = switches.set(key, true, it.place),
        false => _ = switches.remove(key),
    }
    Ok(())
}

pub(super) fn capture(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let usage = "a name, `len` and a length";
    let [name, "len", length] = it.exactly(usage)? else { return Err(it.expects(usage)) };
    let (capture, traffic) = (named(name, length)?, &mut proxy.observing.traffic);
    match &*it.name {
        "capture cookie" => traffic.captures.set("cookie", capture, it.place),
        "capture response header" => traffic.captures.push("response_headers", capture, it.place),
        _ => {
            let header = (traffic.request_captures, [name, length].map(str::to_owned));
            traffic.captured_headers.push(it.setting(header));
            traffic.request_captures += 1;
            traffic.captures.push("request_headers", capture, it.place)
        }
    };
    Ok(())
}

/// `tcp-request content capture`.
pub(super) fn capture_content(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    match it.arguments.first().map(String::as_str) {
        _ if proxy.mode == Mode::Http => return capture_value(proxy, it, context),
        Some("req.ssl_sni" | "req_ssl_sni" | "ssl_fc_sni") => {}
        _ => return Err(Fault::unsupported("this capture", "name the fetch in `log-format`")),
    }
    let traffic = &mut proxy.observing.traffic;
    traffic.server_name_slot = Some(traffic.request_captures);
    traffic.request_captures += 1;
    Ok(())
}

/// A slot of its own is declared by `len`, and `id` names one that has been.
pub(super) fn capture_value(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let is_declaration = it.name.starts_with("declare");
    let usage = if is_declaration {
        "`len` and a length"
    } else {
        "a fetch, and `len` or `id` with a number"
    };
    let (value, rest) =
        it.arguments.split_at_checked(usize::from(!is_declaration)).unwrap_or_default();
    let traffic = &mut proxy.observing.traffic;
    let (variable, condition) = match rest {
        [len, length, condition @ ..] if len == "len" => {
            let variable = format!("txn.capture{}", traffic.request_captures);
            traffic.request_captures += 1;
            let capture = named(&variable, length)?.with("is_variable", true);
            traffic.captures.push("request_headers", capture, it.place);
            (variable, condition)
        }
        [id, number, condition @ ..] if id == "id" => {
            (format!("txn.capture{}", values::count(number)?), condition)
        }
        _ => return Err(it.expects(usage)),
    };
    if is_declaration {
        return condition.is_empty().then_some(()).ok_or_else(|| it.expects(usage));
    }
    rules::set_variable(proxy, &variable, &[value, condition].concat(), it, context)
}

fn named(name: &str, length: &str) -> Result<Table, Fault> {
    let length: Value = values::or_variable(length, values::count)?;
    Ok(Table::new().with("name", name).with("length", length))
}
