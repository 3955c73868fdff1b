//! `log` lines, and the sinks that they become.

use strum::VariantNames;

use super::{Shared, State, TO_SYSLOG};
use crate::import::draft::{self, Item, Place, Table, Value};
use crate::import::haproxy::Context;
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::proxy::Proxy;
use crate::import::haproxy::values::{self, Endpoint};
use crate::import::report::Fault;
use crate::log::{Facility, Header, Severity};
use crate::suggest;

const USAGE: &str = "`global`, or an address, a facility and at most two levels";

#[derive(Clone)]
pub(super) struct Target {
    /// The keys of its sink that the line gives.
    keys: Table,
    place: Place,
    is_global: bool,
}

pub(super) fn in_global(it: &Statement<'_>, context: &mut Context<'_, '_>) -> Result<(), Fault> {
    if it.is_negated {
        context.global.observing.targets.clear();
    } else {
        let targets =
            Target::of(it, context)?.into_iter().map(|it| Target { is_global: true, ..it });
        context.global.observing.targets.extend(targets);
    }
    Ok(())
}

pub(super) fn in_proxy(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let targets = &mut proxy.observing.targets;
    if it.is_negated {
        targets.clear();
    } else if it.arguments.first().is_some_and(|word| word == "global") {
        it.one("nothing after `global`")?;
        targets.retain(|target| !target.is_global);
        targets.extend(context.global.observing.targets.iter().cloned());
    } else {
        targets.extend(Target::of(it, context)?);
    }
    Ok(())
}

pub(super) fn send_hostname(
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let name = it.arguments.first().filter(|name| !name.is_empty());
    context.global.observing.hostname = Some(it.setting(name.cloned()));
    Ok(())
}

impl Target {
    /// A ring gives one for each of its servers.
    fn of(it: &Statement<'_>, context: &Context<'_, '_>) -> Result<Vec<Self>, Fault> {
        let (address, mut rest) = it.arguments.split_first().ok_or_else(|| it.expects(USAGE))?;
        let (mut keys, place) = (Table::new(), it.place);
        let address = context.variables.expand(address)?;
        let ring = address.strip_prefix("ring@").map(|name| {
            let found = context.global.observing.rings.iter().find(|it| it.name == name);
            found.ok_or_else(|| Fault::new(format!("no `ring` section is named `{name}`")))
        });
        let ring = ring.transpose()?;
        if ring.is_none() {
            set_destination(&address, &mut keys, place)?;
        }
        while let [option, value, after @ ..] = rest {
            match &**option {
                "len" => keys.set("max_length", values::or_variable(value, values::count)?, place),
                "format" => keys.set("header", one_of("format", value, Header::VARIANTS)?, place),
                "sample" => keys.set("sample", value, place),
                "profile" => {
                    return Err(Fault::unsupported(format!("`{option}` in `log`"), TO_SYSLOG));
                }
                _ => break,
            };
            rest = after;
        }
        let rest: Vec<_> = rest.iter().filter(|word| !word.is_empty()).collect();
        let [facility, levels @ ..] = &rest[..] else { return Err(it.expects(USAGE)) };
        keys.set("facility", one_of("facility", facility, Facility::VARIANTS)?, place);
        if levels.len() > 2 {
            return Err(it.expects(USAGE));
        }
        for (key, level) in ["level", "ceiling"].into_iter().zip(levels) {
            keys.set(key, one_of("level", level, Severity::VARIANTS)?, place);
        }
        let all = ring.map_or_else(|| vec![keys.clone()], |ring| ring.sinks(&keys)).into_iter();
        Ok(all.map(|keys| Self { keys, place: place.clone(), is_global: false }).collect())
    }
}

fn set_destination(word: &str, keys: &mut Table, place: &Place) -> Result<(), Fault> {
    let family = word.split_once('@').map_or("", |(family, _)| family);
    let destination = match word {
        "stdout" | "fd@1" => "stdout".to_owned(),
        "stderr" | "fd@2" => "stderr".to_owned(),
        _ if family == "fd" => format!("/dev/fd/{}", values::count(&word[3..])?),
        _ if family == "backend" => {
            return Err(Fault::unsupported("a log at `backend@`", TO_SYSLOG));
        }
        _ => {
            keys.set("syslog_address", address_of(word)?, place);
            if ["tcp", "stream+", "uxst"].iter().any(|it| family.starts_with(it)) {
                keys.set("syslog_stream", true, place);
            }
            "syslog".to_owned()
        }
    };
    keys.set("destination", destination, place);
    Ok(())
}

pub(super) fn address_of(word: &str) -> Result<String, Fault> {
    Ok(match values::endpoint(word)? {
        Endpoint::Unix(path) => values::unix_address(&path),
        // One variable may be all of the address.
        Endpoint::Network { host, port: None } if draft::has_variable(&host) => host,
        Endpoint::Network { host, port } => {
            let host = if host == "*" { "127.0.0.1" } else { &host };
            format!("{host}:{}", port.as_deref().unwrap_or("514"))
        }
    })
}

pub(super) fn one_of(noun: &str, word: &str, choices: &[&str]) -> Result<Value, Fault> {
    values::or_variable(word, |word| match choices.contains(&word) {
        true => Ok(word.to_owned()),
        false => Err(Fault::new(format!("unknown log {noun} `{word}`"))
            .help(suggest::choose_from(word, choices))),
    })
}

/// Those that some log uses, by name.
#[derive(Default)]
pub(super) struct Sinks(Table);

impl Sinks {
    /// The `sinks` of a proxy's logs, or `None` if it has none.
    pub(super) fn of(&mut self, proxy: &State, shared: &Shared) -> Option<Value> {
        let names = proxy.targets.iter().map(|target| {
            let mut sink = target.keys.clone();
            match proxy.tag.as_ref().or(shared.tag.as_ref()) {
                Some(tag) => sink.set("tag", &tag.value, &tag.place),
                None => sink.imply("tag", "haproxy"),
            };
            match shared.hostname.as_ref().map(|it| (&it.value, &it.place)) {
                Some((Some(name), place)) => _ = sink.set("hostname", name, place),
                Some((None, place))
                    if sink.get("header").is_none_or(|it| it.value == "local".into()) =>
                {
                    sink.set("header", "rfc3164", place);
                }
                None if sink.get("header").is_some_and(|it| it.value == "rfc5424".into()) => {
                    sink.imply("hostname", "-");
                }
                _ => {}
            }
            self.name(sink, &target.place)
        });
        match names.collect::<Vec<_>>() {
            names if names.len() > 1 => Some(names.into()),
            mut names => names.pop().map(Value::from),
        }
    }

    fn name(&mut self, sink: Table, place: &Place) -> String {
        let is_at =
            |stream: &&str| sink.get("destination").is_some_and(|it| it.value == (*stream).into());
        let wanted = ["stdout", "stderr"].into_iter().find(is_at).unwrap_or("syslog");
        let sink = Item { value: sink.into(), place: Some(place.clone()) };
        let known = self.0.entries.iter().find(|(_, known)| *known == sink).map(|it| it.0.clone());
        known.unwrap_or_else(|| {
            let name = values::unused_name(wanted, |name| self.0.get(name).is_some());
            self.0.put(&name, sink);
            name
        })
    }

    pub(super) fn add_to(self, draft: &mut Table) {
        for (name, sink) in self.0.entries {
            draft.table(&["log", "sink"], None).put(&name, sink);
        }
    }
}
