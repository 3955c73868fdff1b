//! `server`, `server-template` and `default-server` lines.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::Context;
use super::dispatch::{Setting, Statement};
use super::proxy::{Kind, Proxy};
use super::server_options::{NO_SPOOFING, OPTIONS, SOURCE};
use super::settings::Settings;
use super::values::{self, Endpoint};
use crate::import::draft::{self, Place, Value};
use crate::import::report::Fault;

const LONGEST_TEMPLATE: usize = 10_000;
/// The option under which the size of a `server-template` is kept.
pub(super) const SLOTS: &str = "slots";

#[derive(Clone)]
pub(super) struct Server {
    /// No other of its backend has it.
    pub(super) name: String,
    pub(super) place: Place,
    /// As the draft has it, but without the port if it has an `offset`.
    pub(super) address: String,
    /// Its port is this much above the one that the client connected to.
    pub(super) offset: Option<i32>,
    /// Its own, or that of `default-server`.
    pub(super) cookie: Option<Setting<String>>,
    pub(super) options: Settings,
}

impl Server {
    /// `port` is the one that its clients connect to.
    pub(super) fn address_for(&self, port: Option<&str>) -> Result<String, Fault> {
        let port = match (self.offset, port) {
            (None, _) => return Ok(self.address.clone()),
            (Some(0), Some(port)) => port.to_owned(),
            (Some(offset), Some(port)) => {
                let sum = i64::from(values::port(port)?) + i64::from(offset);
                values::port(&sum.to_string())?.to_string()
            }
            (Some(_), None) => {
                return Err(Fault::new("this server needs a port, since a client of it has none"));
            }
        };
        Ok(format!("{}:{port}", self.address))
    }

    /// Its host, and its port if that is known.
    pub(super) fn host_and_port(&self) -> (&str, Option<&str>) {
        let pair = self.address.rsplit_once(':').filter(|_| self.offset.is_none());
        pair.map_or((&self.address, None), |(host, port)| (host, Some(port)))
    }
}

pub(super) fn read(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let [name, address, words @ ..] = it.arguments else {
        return Err(it.expects("a name and an address"));
    };
    add(proxy, [name, address], words, it, context)
}

pub(super) fn read_template(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let [prefix, range, address, words @ ..] = it.arguments else {
        return Err(it.expects("a prefix, a number or a range, and an address"));
    };
    let (first, last) = range.split_once('-').unwrap_or(("1", range));
    let numbers = match draft::has_variable(range) {
        true => None,
        false => Some(values::count(first)?..=values::count(last)?),
    };
    if numbers.clone().is_some_and(|it| !(1..=LONGEST_TEMPLATE).contains(&it.count())) {
        return Err(it.expects(&format!("a range of 1 to {LONGEST_TEMPLATE} servers")));
    }
    // What follows DNS is one server, with up to that many of its name's addresses.
    let is_resolved =
        words.iter().any(|it| it == "resolvers") || proxy.default_server.get("resolvers").is_some();
    let follows_name =
        address.starts_with('_') || is_resolved && address.parse::<SocketAddr>().is_err();
    let Some(mut numbers) = numbers.clone().filter(|_| !follows_name) else {
        let count = numbers.map_or_else(
            || range.strip_prefix("1-").unwrap_or(range).into(),
            |it| Value::Integer(it.count() as i64),
        );
        add(proxy, [prefix, address], words, it, context)?;
        if let Some(server) = proxy.servers.last_mut() {
            server.options.0.set(SLOTS, count, it.place);
        }
        return Ok(());
    };
    context.ranges.count(numbers.clone().count())?;
    let name = |number| format!("{prefix}{number}");
    add(proxy, [&numbers.next().map(name).unwrap_or_default(), address], words, it, context)?;
    let Some(model) = proxy.servers.last().cloned() else { return Ok(()) };
    for number in numbers {
        let name = proxy.server_names.take(&name(number));
        proxy.servers.push(Server { name, ..model.clone() });
    }
    Ok(())
}

pub(super) fn read_default(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    proxy.default_server.read(&OPTIONS, it.arguments, it.place, &mut context.job.report);
    Ok(())
}

pub(super) fn read_source(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    if let [_, option, ..] = it.arguments {
        return Err(Fault::unsupported(format!("`source` with `{option}`"), NO_SPOOFING));
    }
    let address = context.variables.expand(it.one("an address")?)?;
    proxy.settings.0.set("source", SOURCE(&address)?, it.place);
    Ok(())
}

fn add(
    proxy: &mut Proxy,
    [name, address]: [&str; 2],
    words: &[String],
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    if proxy.kind == Kind::Defaults {
        return Err(Fault::new(format!("`{}` cannot stand in `defaults`", it.name)));
    }
    let mut options = proxy.default_server.clone();
    options.read(&OPTIONS, words, it.place, &mut context.job.report);
    let (address, offset) = destination(address, it.place, context)?;
    if !draft::has_variable(name) {
        values::name(name)?;
    }
    let own = proxy.server_names.take(name);
    if own != name {
        let message = format!("an earlier server is named `{name}` too, so this one is `{own}`");
        context.job.report.notice(it.place, message);
    }
    let cookie = options.text("cookie").map(|value| Setting {
        value: value.to_owned(),
        place: options.place("cookie", it.place).clone(),
    });
    proxy.servers.push(Server {
        name: own,
        place: it.place.clone(),
        address,
        offset,
        cookie,
        options,
    });
    Ok(())
}

fn destination(
    word: &str,
    place: &Place,
    context: &mut Context<'_, '_>,
) -> Result<(String, Option<i32>), Fault> {
    let (mut host, port) = match values::endpoint(&context.variables.expand(word)?)? {
        // HAProxy connects from inside its `chroot`.
        Endpoint::Unix(path) => {
            let root = context.global.settings.text("chroot");
            let path = match root.filter(|_| !path.starts_with('@')) {
                Some(root) => {
                    format!("{}/{}", root.trim_end_matches('/'), path.trim_start_matches('/'))
                }
                None => path,
            };
            return Ok((values::unix_address(&path), None));
        }
        Endpoint::Network { host, port } => (host, port),
    };
    if matches!(&*host, "*" | "0.0.0.0" | "[::]") {
        host = if host == "[::]" { "[::1]" } else { "127.0.0.1" }.to_owned();
        let message = format!(
            "this server has no host, so it is reached at {host}, not at the address that its client came to"
        );
        context.job.report.notice(place, message);
    }
    Ok(match port.as_deref() {
        None if host.starts_with('_') || draft::has_variable(&host) => (host, None),
        Some(_) if host.starts_with('_') => (host, None),
        None | Some("0") => (host, Some(0)),
        Some(port) if draft::has_variable(port) => (format!("{host}:{port}"), None),
        Some(offset) if offset.starts_with(['+', '-']) => {
            let offset =
                offset.parse().map_err(|_| Fault::new(format!("`{offset}` is no offset")))?;
            (host, Some(offset))
        }
        Some(port) => (format!("{host}:{}", values::port(port)?), None),
    })
}

/// Those that a proxy's servers have, each with the last number that was added to it for a namesake.
#[derive(Clone, Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    /// `wanted`, with a number added if it is taken.
    fn take(&mut self, wanted: &str) -> String {
        let (mut name, mut number) = (wanted.to_owned(), self.0.get(wanted).map_or(1, |&it| it));
        while self.0.contains_key(&name) {
            number += 1;
            name = format!("{wanted}-{number}");
        }
        self.0.extend([(name.clone(), 1), (wanted.to_owned(), number)]);
        name
    }
}
