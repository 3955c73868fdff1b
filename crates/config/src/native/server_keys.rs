//! The keys that name a backend's servers, limit them and choose among them.

use toml::de::DeValue;

use super::catalogue::manual;
use super::catalogue::schema::{self, Schema, json};
use super::forms::{
    Choice, Form, Name, OneOrMore, OrOff, OrUnset, Socket, Words, list, one_or_list, quote,
};
use super::keys::{LIMIT, Table, Visitor, placeholder, tcp};
use super::node::{Context, Failure, Node};
use super::units::{Count, Flag, Patience, Percent, Time};
use super::{health_keys, reader, tls_keys, writer};
use crate::balance::{Balancing, HashBy, RetryOn, Sticky, StickySource};
use crate::policy::is_token;
use crate::{Pooling, Server};

pub(super) fn pooling(pooling: &mut Pooling, keys: &mut impl Visitor) {
    tcp_pooling(pooling, keys);
    keys.key("idle_timeout", &mut pooling.idle_timeout, OrOff(Time::POSITIVE));
    keys.key("max_lifetime", &mut pooling.max_lifetime, OrOff(Time::POSITIVE));
}

/// Of an HTTP or a TCP backend.
pub(super) fn source(pooling: &mut Pooling, keys: &mut impl Visitor) {
    keys.key("source_ip", &mut pooling.tcp.source, OrUnset(health_keys::Ip));
}

/// Without the keys that are about reuse.
pub(super) fn tcp_pooling(pooling: &mut Pooling, keys: &mut impl Visitor) {
    keys.required("servers", &mut pooling.servers, Servers);
    keys.key("queue_timeout", &mut pooling.queue_timeout, Patience);
    keys.key("connect_timeout", &mut pooling.connect_timeout, Time::POSITIVE);
    keys.key("max_dials", &mut pooling.max_dials, Count::POSITIVE);
    keys.key("max_connections", &mut pooling.max_connections, LIMIT);
    keys.key("max_connections_per_server", &mut pooling.max_connections_per_server, LIMIT);
    tcp(&mut pooling.tcp, keys);
}

pub(super) fn http_balancing(balancing: &mut Balancing, keys: &mut impl Visitor) {
    tcp_balancing(balancing, keys);
    keys.key("retry_on", &mut balancing.retry_on, Occasions);
    keys.optional_table("sticky", &mut balancing.sticky);
}

pub(super) fn tcp_balancing(balancing: &mut Balancing, keys: &mut impl Visitor) {
    keys.key("balance", &mut balancing.method, Choice::new());
    keys.key("hash_by", &mut balancing.hash_by, OrUnset(Hashed));
    keys.key("use_backups", &mut balancing.use_backups, Choice::new());
    keys.key("slow_start", &mut balancing.slow_start, OrOff(Time::POSITIVE));
    keys.key("retries", &mut balancing.retries, Count(0..=100));
    keys.key("retry_pause", &mut balancing.retry_pause, OrOff(Time::POSITIVE));
    keys.key("retry_budget", &mut balancing.retry_budget, OrOff(Percent(0..=100)));
    keys.key("min_retry_budget", &mut balancing.min_retry_budget, Count::FROM_ZERO);
    keys.optional_table("sticky_source", &mut balancing.sticky_source);
}

impl Table for StickySource {
    fn blank() -> Self {
        Self { expire: None, max_sources: 100_000, by_destination: false }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("expire", &mut self.expire, OrOff(Time::POSITIVE));
        keys.key("max_sources", &mut self.max_sources, Count::POSITIVE);
        keys.key("by_destination", &mut self.by_destination, Flag);
    }
}

impl Table for Sticky {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("cookie", &mut self.cookie, COOKIE_NAME);
        keys.key("mode", &mut self.mode, Choice::new());
        keys.key("path", &mut self.path, COOKIE_PATH);
        keys.key("domain", &mut self.domain, OrUnset(COOKIE_DOMAIN));
        keys.key("max_age", &mut self.max_age, OrUnset(Time::seconds(1, 400 * 86_400)));
        keys.key("secure", &mut self.secure, Flag);
        keys.key("http_only", &mut self.http_only, Flag);
        keys.key("same_site", &mut self.same_site, OrUnset(Choice::new()));
        keys.key("private", &mut self.private, Flag);
        keys.key("attributes", &mut self.attributes, OneOrMore(COOKIE_ATTRIBUTE));
        keys.key("forward", &mut self.forward, Flag);
        keys.key("preserve", &mut self.preserve, Flag);
        keys.key("post_only", &mut self.post_only, Flag);
        keys.key("named_only", &mut self.named_only, Flag);
        keys.key("max_idle", &mut self.max_idle, OrOff(Time::POSITIVE));
        keys.key("max_life", &mut self.max_life, OrOff(Time::POSITIVE));
        keys.secret("secret", "secret_file", &mut self.secret);
    }
}

impl Table for Server {
    fn blank() -> Self {
        Self::new(placeholder())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("address", &mut self.address, Socket);
        keys.key("name", &mut self.name, OrUnset(Name));
        keys.key("weight", &mut self.weight, Count(0..=Self::MAX_WEIGHT));
        keys.key("backup", &mut self.backup, Flag);
        keys.key("state", &mut self.state, Choice::new());
        keys.key("max_connections", &mut self.max_connections, OrUnset(Count::POSITIVE));
        keys.key("max_requests", &mut self.max_requests, OrUnset(Count::POSITIVE));
        keys.key("max_addresses", &mut self.max_addresses, OrUnset(Count::POSITIVE));
        keys.key("tls", &mut self.takes_tls, Flag);
        keys.key("send_proxy", &mut self.takes_proxy_header, Flag);
        keys.key("cookie", &mut self.cookie, OrUnset(COOKIE_VALUE));
        keys.key("server_name", &mut self.server_name, tls_keys::SERVER_NAME);
        keys.key("data_directory", &mut self.data_directory, OrUnset(Words::LINE));
        keys.key("failover", &mut self.failover, Flag);
        keys.key("id", &mut self.id, OrUnset(Count::FROM_ZERO));
        keys.key("always_primary", &mut self.always_primary, Flag);
        health_keys::server_check(&mut self.check, keys);
    }
}

/// A server or a list of them, each an address or a table.
struct Servers;

impl Form for Servers {
    type Value = Vec<Server>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        one_or_list(node, context, |node, context| match node.value {
            DeValue::Table(_) => reader::read_whole(node, context),
            _ => Socket.read(node, context).map(Server::new),
        })
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        let written = value.iter().map(|server| {
            if *server == Server::new(server.address.clone()) {
                quote(&server.address)
            } else {
                writer::inline(&mut server.clone())
            }
        });
        Some(format!("[{}]", written.collect::<Vec<_>>().join(", ")))
    }

    fn schema(&self) -> Schema {
        let server = schema::either([Socket.schema(), schema::table::<Server>(manual::SERVER)]);
        schema::one_or_list(server, 1)
    }
}

struct Hashed;

impl Form for Hashed {
    type Value = HashBy;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<HashBy, Failure> {
        const CHOICES: &str =
            "`source`, `uri`, `path`, `path:COUNT`, `header:NAME`, `query:NAME` or `cookie:NAME`";
        let text = node.string(&format!("{CHOICES} in quotes"), context)?;
        Ok(match (text.as_str(), text.split_once(':')) {
            ("source", _) => HashBy::Source,
            ("uri", _) => HashBy::Uri,
            ("path", _) => HashBy::Path,
            (_, Some(("path", count))) if let Ok(count @ 1..) = count.parse() => {
                HashBy::Segments(count)
            }
            (_, Some(("header", name))) if is_token(name) => HashBy::Header(name.to_owned()),
            (_, Some(("query", name))) if is_token(name) => HashBy::Parameter(name.to_owned()),
            (_, Some(("cookie", name))) if is_token(name) => HashBy::Cookie(name.to_owned()),
            _ => return Err(node.problem(format!("must be {CHOICES}")).into()),
        })
    }

    fn write(&self, value: &HashBy) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::either([
            json!({ "enum": ["source", "uri", "path"] }),
            schema::matching("(header|query|cookie):.+|path:[0-9]+"),
        ])
    }
}

/// One occasion for a retry or a list of them, which may be empty.
struct Occasions;

impl Form for Occasions {
    type Value = Vec<RetryOn>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        one_or_list(node, context, |node, context| Choice::new().read(node, context))
    }

    fn write(&self, value: &Self::Value) -> Option<String> {
        Some(list(value))
    }

    fn schema(&self) -> Schema {
        schema::one_or_list(Choice::<RetryOn>::new().schema(), 0)
    }
}

/// Text that goes into a `Set-Cookie` header as it is.
struct CookiePart {
    is_valid: fn(&str) -> bool,
    rule: &'static str,
}

const COOKIE_NAME: CookiePart =
    CookiePart { is_valid: is_token, rule: "a name such as `SERVERID`" };
const COOKIE_VALUE: CookiePart = CookiePart {
    is_valid: |text| is_plain(&text.replace([':', '/', '+', '=', '@'], "-")),
    rule: "made of letters, digits, `-`, `_` and `.`, or `:/+=@`",
};
const COOKIE_ATTRIBUTE: CookiePart = CookiePart {
    is_valid: |text| !text.is_empty() && !text.contains(|it: char| it.is_control() || it == ';'),
    rule: "one attribute, without `;`",
};
const COOKIE_DOMAIN: CookiePart = CookiePart { is_valid: is_plain, rule: "a host name" };
const COOKIE_PATH: CookiePart = CookiePart {
    is_valid: |text| {
        text.starts_with('/') && text.bytes().all(|it| it.is_ascii_graphic() && it != b';')
    },
    rule: "a path that begins with `/`, without spaces or `;`",
};

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
}

impl Form for CookiePart {
    type Value = String;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<String, Failure> {
        let text = node.string("a string in quotes", context)?;
        if !(self.is_valid)(&text) {
            return Err(node.problem(format!("must be {}", self.rule)).into());
        }
        Ok(text)
    }

    fn write(&self, value: &String) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}
