//! Stick tables: what they count becomes tallies, and `stick on src` a `sticky_source`.

use std::time::Duration;

use super::expression::Call;
use super::sample::{Sample, Type};
use crate::Config;
use crate::import::draft::{Place, Table};
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::proxy::Proxy;
use crate::import::haproxy::{Context, values};
use crate::import::report::Fault;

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
    is_of_addresses: bool,
    /// Of a text as a key.
    length: Option<u32>,
    /// Each with its period, and what a tally calls it.
    stores: Vec<(String, Option<Duration>, &'static str)>,
    place: Place,
}

pub(super) fn declare(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (stores, place) = (Vec::new(), it.place.clone());
    let table = proxy.rules.table.insert(StickTable {
        size: 0,
        expire: None,
        is_of_addresses: false,
        length: None,
        stores,
        place,
    });
    let mut words = it.arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value =
            || words.next().ok_or_else(|| it.expects(&format!("a value after `{word}`")));
        match word {
            "type" => match value()? {
                "string" | "binary" => table.length = table.length.or(Some(32)),
                "ip" | "ipv4" | "ipv6" => table.is_of_addresses = true,
                "integer" => {}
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
    pub(super) fn tallies(&self, name: &str, measures: &[&str]) -> Vec<String> {
        let stored = measures.iter().filter(|wanted| self.stores.iter().any(|it| it.0 == **wanted));
        stored.map(|measure| tally_name(name, measure)).collect()
    }

    pub(super) fn all_tallies(&self, name: &str) -> Vec<String> {
        self.stores.iter().map(|(measure, ..)| tally_name(name, measure)).collect()
    }

    /// As the table keeps it.
    pub(super) fn cut(&self, key: Sample) -> Sample {
        if self.is_of_addresses && (key.is_as_sent() || key.kind == Type::Text && !key.is_constant)
        {
            return key.with("address", Type::Address);
        }
        match self.length.filter(|_| key.kind == Type::Text && !key.is_constant) {
            Some(length) => key.with(format!("slice(0, {length})"), Type::Text),
            None => key,
        }
    }
}

pub(super) fn measure(name: &str) -> Option<&'static str> {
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
