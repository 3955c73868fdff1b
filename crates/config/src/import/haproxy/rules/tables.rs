//! Stick tables: what they count becomes tallies, and `stick on src` a `sticky_source`.

use std::time::Duration;

use super::Stage;
use super::actions::{Outcome, Rule};
use super::expression::{Call, Expression};
use super::fetches::{Fetched, truth};
use super::logic::When;
use super::sample::{Sample, Type};
use super::scope::Scope;
use crate::Config;
use crate::import::draft::{Place, Table};
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::proxy::{Mode, Proxy};
use crate::import::haproxy::{Context, values};
use crate::import::report::Fault;
use crate::policy::quoted;

/// What a table can store, without its `_cnt` or `_rate`, and what a tally calls that.
const MEASURES: [(&str, &str); 8] = [
    ("conn_cur", "open"),
    ("conn", "arrivals"),
    ("sess", "arrivals"),
    ("http_req", "requests"),
    ("http_err", "client_errors"),
    ("http_fail", "server_errors"),
    ("gpc0", "marks"),
    ("gpc1", "marks"),
];
/// What it may store too, as long as no rule asks for it.
const OTHERS: [&str; 6] = ["bytes_", "server_", "gpt", "gpc", "glitch_", "kbytes_"];

#[derive(Clone)]
pub(super) struct StickTable {
    pub(super) size: u32,
    pub(super) expire: Option<Duration>,
    /// Of a text as a key.
    length: Option<u32>,
    /// Each with its period, and what a tally calls it.
    stores: Vec<(String, Option<Duration>, &'static str)>,
    place: Place,
}

/// What a `track-sc` rule has tied to its counter.
#[derive(Clone, PartialEq)]
pub(super) struct Track {
    counter: i32,
    table: String,
    key: Sample,
    pub(super) when: When,
}

pub(super) fn declare(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (stores, place) = (Vec::new(), it.place.clone());
    let table =
        proxy.rules.table.insert(StickTable { size: 0, expire: None, length: None, stores, place });
    let mut words = it.arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value =
            || words.next().ok_or_else(|| it.expects(&format!("a value after `{word}`")));
        match word {
            "type" => match value()? {
                "string" | "binary" => table.length = table.length.or(Some(32)),
                "ip" | "ipv4" | "ipv6" | "integer" => {}
                _ => {
                    return Err(
                        it.expects("the `type` `ip`, `ipv6`, `integer`, `string` or `binary`")
                    );
                }
            },
            "len" => table.length = Some(values::count(value()?)?),
            "size" => table.size = values::size(value()?)?.min(Config::MAX_COUNT as usize) as u32,
            "expire" => table.expire = Some(values::time(value()?)?).filter(|it| !it.is_zero()),
            "store" => table.store(value()?)?,
            "peers" | "srvkey" | "brates-factor" => drop(value()?),
            "nopurge" | "recv-only" => {}
            _ => return Err(Fault::new(format!("`stick-table` has no `{word}`"))),
        }
    }
    if table.size == 0 { Err(it.expects("a `size`")) } else { Ok(()) }
}

impl StickTable {
    fn store(&mut self, mut list: &str) -> Result<(), Fault> {
        while !list.is_empty() {
            let call = Call::take(&mut list)?;
            list = list.strip_prefix(',').unwrap_or(list);
            let Some(counted) = measure(&call.name) else {
                if OTHERS.iter().any(|start| call.name.starts_with(start)) {
                    continue;
                }
                return Err(Fault::new(format!("a stick table cannot store `{}`", call.name)));
            };
            let period =
                call.name.ends_with("_rate").then(|| values::time(call.required(0, "a period")?));
            self.stores.push((call.name.clone(), period.transpose()?, counted));
        }
        Ok(())
    }

    pub(super) fn add_to(&self, name: &str, draft: &mut Table) {
        for (measure, period, counted) in &self.stores {
            let tally = draft.table(&["tally", &tally_name(name, measure)], Some(&self.place));
            tally
                .set("of", *counted, &self.place)
                .imply("expire", self.expire)
                .imply("max_keys", self.size.max(1));
            period.inspect(|&period| _ = tally.imply("per", period));
        }
    }

    /// Those of `measures` that it stores, as tallies of the table `name`.
    fn tallies(&self, name: &str, measures: &[&str]) -> Vec<String> {
        let stored = measures.iter().filter(|wanted| self.stores.iter().any(|it| it.0 == **wanted));
        stored.map(|measure| tally_name(name, measure)).collect()
    }

    fn cut(&self, key: Sample) -> Sample {
        match self.length.filter(|_| key.kind == Type::Text && !key.is_constant) {
            Some(length) => key.with(format!("slice(0, {length})"), Type::Text),
            None => key,
        }
    }
}

fn measure(name: &str) -> Option<&'static str> {
    let stem = name.strip_suffix("_cnt").or(name.strip_suffix("_rate")).unwrap_or(name);
    MEASURES.iter().find(|(known, _)| *known == stem).map(|(_, counted)| *counted)
}

fn tally_name(table: &str, measure: &str) -> String {
    format!("{}-{measure}", table.replace(':', "."))
}

pub(super) fn find<'p>(name: &str, proxies: &[&'p Proxy]) -> Result<&'p StickTable, Fault> {
    let found = proxies.iter().filter(|it| it.name == name).find_map(|it| it.rules.table.as_ref());
    found.ok_or_else(|| Fault::new(format!("there is no proxy `{name}` with a `stick-table`")))
}

/// `track-sc0` and its kin. Of the rules for one counter, the first that applies counts.
pub(super) fn track(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let (key, name) = match &rule.arguments[..] {
        [key] => (key, &scope.proxy.name),
        [key, word, name] if word == "table" => (key, name),
        _ => return Err(rule.expects("a key, and perhaps `table` and a name")),
    };
    let (table, counter) =
        (find(name, scope.proxies)?, rule.action.name["track-sc".len()..].parse());
    let counter = counter.map_err(|_| rule.expects("a counter's number in its name"))?;
    scope.is_making_key = true;
    let key = Expression::parse(key).and_then(|key| Sample::one_of(&key, scope));
    scope.is_making_key = false;
    let Some(mut key) = key? else { return Ok(None) };
    if key.is_constant {
        // A filter needs a placeholder before it.
        key = Sample::new("process_id", Type::Number)
            .with(format!("replace('.+', {})", quoted(key.template())), Type::Number);
    } else if let Some(position) =
        key.source.contains(':').then_some("nth(-1)").filter(|_| key.filters.is_empty())
    {
        key.add(position, key.kind);
    }
    let earlier = scope.tracks.iter().filter(|it| it.counter == counter).map(|it| {
        let is_sure = it.key.source == "source";
        !When::all([
            it.when.clone(),
            if is_sure { When::Always } else { When::is(&it.key.template(), Vec::new()) },
        ])
    });
    scope.when = When::all([scope.when.clone()].into_iter().chain(earlier));
    let mut tallies = Table::new();
    for (measure, ..) in &table.stores {
        tallies.imply(&tally_name(name, measure), table.cut(key.clone()).template());
    }
    scope.tracks.push(Track { counter, table: name.clone(), key, when: scope.when.clone() });
    Ok((!table.stores.is_empty()).then(|| Table::new().with("track", tallies)))
}

/// `sc-inc-gpc0(N)` and `sc-inc-gpc1(N)`.
pub(super) fn increment(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let (counter, name) =
        (rule.action.number(0)?.unwrap_or(0), &rule.action.name["sc-inc-".len()..]);
    let mut tracks =
        scope.tracks.iter().filter(|it| it.counter == counter && it.when != When::Never);
    let Some(track) = tracks.next() else { return Ok(None) };
    if tracks.next().is_some() {
        return Err(Fault::unsupported(
            "this action on a counter that several rules track",
            "give each its own",
        ));
    }
    let (table, mut marks) = (find(&track.table, scope.proxies)?, Table::new());
    for tally in table.tallies(&track.table, &[name, &format!("{name}_rate")]) {
        marks.imply(&tally, table.cut(track.key.clone()).template());
    }
    scope.when = When::all([track.when.clone(), scope.when.clone()]);
    Ok((!marks.entries.is_empty()).then(|| Table::new().with("mark", marks)))
}

/// `src_conn_rate`, `sc0_conn_rate`, `sc_conn_rate(0)` and their kin.
pub(super) fn fetch(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    let (family, measure) = call.name.split_once('_').unwrap_or_default();
    let (counter, table) = match family {
        "src" => {
            scope.check_source()?;
            let (key, table) = (
                Sample::new("source", Type::Address),
                call.argument(0).unwrap_or(&scope.proxy.name),
            );
            return Ok(read(key, table, measure, call, scope)?.into_iter().collect());
        }
        "sc" => {
            (call.number(0)?.ok_or_else(|| call.expects("a counter's number"))?, call.argument(1))
        }
        _ => (family[2..].parse().unwrap_or_default(), call.argument(0)),
    };
    let tracks: Vec<_> = scope.tracks.iter().filter(|it| it.counter == counter).cloned().collect();
    if measure == "tracked" {
        let is_tracked = |it: Track| When::all([it.when, When::is(&it.key.template(), Vec::new())]);
        return truth(When::any(tracks.into_iter().map(is_tracked)));
    }
    stored_as(measure, call)?;
    let mut samples = Vec::new();
    for track in tracks {
        let key = Sample { only_if: track.when, ..track.key };
        samples.extend(read(key, table.unwrap_or(&track.table), measure, call, scope)?);
    }
    Ok(samples)
}

/// `table_conn_rate` and its kin.
pub(super) fn convert(
    sample: &mut Sample,
    call: &Call,
    scope: &mut Scope<'_>,
) -> Result<(), Fault> {
    let (table, measure) =
        (call.argument(0).unwrap_or(&scope.proxy.name), &call.name["table_".len()..]);
    match read(sample.clone(), table, measure, call, scope)? {
        Some(count) => *sample = count,
        None => (sample.only_if, sample.kind) = (When::Never, Type::Number),
    }
    Ok(())
}

fn read(
    key: Sample,
    name: &str,
    asked: &str,
    call: &Call,
    scope: &mut Scope<'_>,
) -> Result<Option<Sample>, Fault> {
    let (stored, table) = (stored_as(asked, call)?, find(name, scope.proxies)?);
    let (filter, tallies) = match asked.get(..4) {
        Some("inc_") => ("mark", table.tallies(name, &[stored, &format!("{stored}_rate")])),
        Some("clr_") => ("unmark", table.tallies(name, &[stored])),
        _ => ("tally", table.tallies(name, &[stored])),
    };
    if tallies.is_empty() {
        scope.notice(format!(
            "`{}` has no value, since the table `{name}` doesn't store it",
            call.name
        ));
        return Ok(None);
    }
    let tallies: Vec<_> = tallies.iter().map(quoted).collect();
    let count = table.cut(key).with(format!("{filter}({})", tallies.join(", ")), Type::Number);
    // HAProxy counts a request only after its frontend's `tcp-request` rules.
    let is_early = scope.stage == Stage::Content && scope.is_front && scope.protocol == Mode::Http;
    let is_ahead = is_early
        && stored.starts_with("http_req")
        && scope.tracks.iter().any(|it| it.table == name);
    Ok(Some(if is_ahead { count.with("add(-1)", Type::Number) } else { count }))
}

fn stored_as<'m>(asked: &'m str, call: &Call) -> Result<&'m str, Fault> {
    let stored =
        ["get_", "inc_", "clr_"].iter().find_map(|it| asked.strip_prefix(it)).unwrap_or(asked);
    let instead = "limit connections, requests or errors, or count with `gpc0`";
    measure(stored)
        .map(|_| stored)
        .ok_or_else(|| Fault::unsupported(format!("`{}`", call.name), instead))
}
