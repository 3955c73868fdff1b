//! What a frontend and a backend decide together, after all of their rules.

use super::logic::{When, one_or_list};
use super::patterns;
use crate::import::draft::{Place, Table, Value};
use crate::import::haproxy::dispatch::{Setting, Statement};
use crate::import::haproxy::proxy::Proxy;
use crate::import::haproxy::{Context, values};
use crate::import::report::Fault;

#[derive(Clone, Default)]
pub(super) struct Options {
    forwarded_for: Option<Setting<Announcement>>,
    original_to: Option<Setting<Announcement>>,
    encodings: Option<Setting<Vec<&'static str>>>,
    types: Vec<String>,
    offloads: bool,
    min_size: Option<usize>,
}

/// A header that tells servers an address.
#[derive(Clone)]
struct Announcement {
    header: Option<String>,
    except: Option<String>,
    if_none: bool,
}

/// A rule's condition and actions.
pub(super) type Addition = Option<Setting<(When, Table)>>;

/// `option forwardfor` and `option originalto`.
pub(super) fn announce(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let mut announcement = Announcement { header: None, except: None, if_none: false };
    let mut words = it.arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value =
            || words.next().ok_or_else(|| it.expects(&format!("a value after `{word}`")));
        match word {
            "header" => announcement.header = Some(value()?.to_owned()),
            "except" => announcement.except = Some(patterns::network(value()?)?),
            "if-none" => announcement.if_none = true,
            _ => return Err(it.expects("`except`, `header` or `if-none`")),
        }
    }
    let options = &mut proxy.rules.options;
    let known = if it.name.ends_with("for") {
        &mut options.forwarded_for
    } else {
        &mut options.original_to
    };
    // The network of `defaults` stays unless another is given.
    announcement.except = announcement.except.or_else(|| known.take()?.value.except);
    *known = (!it.is_negated).then(|| it.setting(announcement));
    Ok(())
}

pub(super) fn compression(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let options = &mut proxy.rules.options;
    match it.name.trim_end_matches("-res") {
        "compression offload" => options.offloads = it.switch()?,
        "compression minsize" => options.min_size = Some(values::size(it.one("a size")?)?),
        "compression direction" if it.arguments == ["response"] => {}
        "compression direction" => {
            return Err(Fault::unsupported("compressing requests", "write `response`"));
        }
        _ if it.arguments.is_empty() => return Err(it.expects("a list")),
        "compression type" => options.types.extend_from_slice(it.arguments),
        _ => {
            let encodings =
                &mut options.encodings.get_or_insert_with(|| it.setting(Vec::new())).value;
            for word in it.arguments {
                encodings.extend(match word.as_str() {
                    "gzip" => Some("gzip"),
                    "deflate" => Some("deflate"),
                    "raw-deflate" => Some("raw_deflate"),
                    "identity" => None,
                    _ => return Err(it.expects("`gzip`, `deflate`, `raw-deflate` or `identity`")),
                });
            }
        }
    }
    Ok(())
}

/// Each gives a rule for the requests that come by a frontend to a backend.
pub(super) const ADDITIONS: [fn(&Options, &Options) -> Addition; 3] = [
    |front, back| {
        announcement([&front.forwarded_for, &back.forwarded_for], "X-Forwarded-For", "source")
    },
    |front, back| {
        announcement([&front.original_to, &back.original_to], "X-Original-To", "destination")
    },
    compressing,
];

fn announcement(
    sides: [&Option<Setting<Announcement>>; 2],
    usual: &str,
    address: &str,
) -> Addition {
    let place: &Place = &sides.into_iter().flatten().next_back()?.place;
    let sides = || sides.into_iter().flatten().map(|side| &side.value);
    let name = sides().next_back().and_then(|side| side.header.as_deref()).unwrap_or(usual);
    let mut networks: Vec<_> = sides().filter_map(|side| side.except.clone()).collect();
    networks.dedup();
    let is_excepted = match address {
        _ if networks.is_empty() => When::Never,
        "source" => When::key("source", one_or_list(networks)),
        _ => {
            let comparison = Table::new().with("value", "{destination}").with("by", "network");
            When::key("compare", comparison.with("with", one_or_list(networks)))
        }
    };
    let is_told = if sides().all(|side| side.if_none) {
        When::key("header_present", name)
    } else {
        When::Never
    };
    let rule =
        Table::new().with("add_request_headers", Table::new().with(name, format!("{{{address}}}")));
    Some(Setting { value: (!When::any([is_excepted, is_told]), rule), place: place.clone() })
}

fn compressing(front: &Options, back: &Options) -> Addition {
    let encodings =
        back.encodings.as_ref().or(front.encodings.as_ref()).filter(|it| !it.value.is_empty())?;
    let mut compress = Table::new().with("encodings", one_or_list(encodings.value.clone()));
    if let Some(types) = [&back.types, &front.types].into_iter().find(|types| !types.is_empty()) {
        compress.imply("types", types.clone());
    }
    back.min_size
        .or(front.min_size)
        .inspect(|&size| _ = compress.imply("min_size", Value::Size(size)));
    let mut rule = Table::new().with("compress", compress);
    if front.offloads || back.offloads {
        rule.imply("delete_request_headers", "Accept-Encoding");
    }
    Some(Setting { value: (When::Always, rule), place: encodings.place.clone() })
}

impl Options {
    /// HAProxy ignores `compression offload` in `defaults`.
    pub(super) fn inherited(self) -> Self {
        Self { offloads: false, ..self }
    }
}
