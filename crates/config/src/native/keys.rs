//! How keys of the TOML form are named, each with its field and the values that it takes.
//!
//! A key's default is whatever the model's constructor puts in its field.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use super::admin_keys::Mode;
use super::forms::{Addresses, Choice, Form, Name, OneOrMore, OrOff, OrUnset};
use super::server_keys::{self, pooling};
use super::units::{Count, Flag, Patience, Size, Time};
use super::{health_keys, policy_keys, transport_keys};
use crate::{Address, Listening, Secret, Section, Server, TcpOptions, http};

/// A part of the model that is one TOML table.
pub(super) trait Table {
    /// Printed in braces as the value of its key, without the keys that have their defaults.
    const IS_INLINE: bool = false;

    /// Has the defaults, and a placeholder for each required key.
    fn blank() -> Self;

    /// Shows `keys` every key.
    fn visit(&mut self, keys: &mut impl Visitor);

    /// Why such a table can't have `name`, if it can't.
    fn broken_rule(name: &str) -> Option<&'static str> {
        (!Name::is_valid(name)).then_some(Name::RULE)
    }
}

pub(super) trait Visitor {
    fn key<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F);

    fn required<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F);

    /// Two keys, of which one may be set: the secret itself, or a file that holds it.
    fn secret(&mut self, name: &'static str, file_name: &'static str, value: &mut Option<Secret>);

    /// A secret that is not written as it is.
    fn hidden<F: Form>(&mut self, name: &'static str, value: &mut Option<F::Value>, form: F) {
        self.key(name, value, OrUnset(form));
    }

    fn table<T: Table>(&mut self, name: &'static str, table: &mut T);

    fn optional_table<T: Table>(&mut self, name: &'static str, table: &mut Option<T>);

    /// Tables under names of the user's choice.
    fn named_tables<T: Table>(&mut self, name: &'static str, tables: &mut BTreeMap<String, T>);

    /// Tables whose order matters: `[[name]]`, or a list of inline tables.
    fn list<T: Table>(&mut self, name: &'static str, tables: &mut Vec<T>);
}

pub(super) const NO_SERVERS: [Server; 0] = [];

pub(super) fn placeholder() -> Address {
    Address::Ip((Ipv4Addr::LOCALHOST, 0).into())
}

impl<L: Table, B: Table> Table for Section<L, B> {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.named_tables("listener", &mut self.listener);
        keys.named_tables("backend", &mut self.backend);
    }
}

impl Table for http::Listener {
    fn blank() -> Self {
        let mut listener = Self::new(Vec::new(), "");
        listener.listening.backend = None;
        listener
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        listening(&mut self.listening, keys, |backend, keys| {
            keys.key("backend", backend, OrUnset(Name));
        });
        keys.key("head_timeout", &mut self.head_timeout, Patience);
        keys.key("idle_timeout", &mut self.idle_timeout, Patience);
        keys.key("body_timeout", &mut self.body_timeout, Patience);
        keys.key("tunnel_timeout", &mut self.tunnel_timeout, Patience);
        keys.key("stream_timeout", &mut self.stream_timeout, Patience);
        keys.key("max_head_size", &mut self.max_head_size, Size(256..=16 << 20));
        keys.key("keep_alive", &mut self.keep_alive, Flag);
        keys.key("http2", &mut self.http2, Flag);
        keys.key("max_streams", &mut self.max_streams, Count::POSITIVE);
        keys.key("log_query_strings", &mut self.log_query_strings, Flag);
        super::stats_keys::http_reporting(&mut self.reporting, keys);
        transport_keys::http_entrance(&mut self.entrance, keys);
        policy_keys::listener_policy(&mut self.policy, keys);
    }
}

impl Table for http::Backend {
    fn blank() -> Self {
        Self::new(NO_SERVERS)
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        pooling(&mut self.pooling, keys);
        keys.key("reuse", &mut self.reuse, Choice::new());
        keys.key("replay_stale", &mut self.replay_stale, Flag);
        keys.key("max_requests_per_connection", &mut self.max_requests_per_connection, LIMIT);
        keys.key("max_idle_per_server", &mut self.max_idle_per_server, LIMIT);
        keys.key("retry_statuses", &mut self.retry_statuses, OneOrMore(health_keys::Status));
        keys.key("unreachable_status", &mut self.unreachable_status, Count(502..=503));
        keys.key("response_timeout", &mut self.response_timeout, Patience);
        keys.key(
            "min_connections_per_server",
            &mut self.min_connections_per_server,
            Count::FROM_ZERO,
        );
        keys.key("max_requests", &mut self.max_requests, LIMIT);
        keys.key("max_requests_per_server", &mut self.max_requests_per_server, LIMIT);
        keys.key("protocol", &mut self.protocol, Choice::new());
        keys.key("max_streams", &mut self.max_streams, Count::POSITIVE);
        server_keys::source(&mut self.pooling, keys);
        server_keys::http_balancing(&mut self.balancing, keys);
        health_keys::http_health(&mut self.health, keys);
        transport_keys::http_approach(&mut self.approach, keys);
        policy_keys::backend_policy(&mut self.policy, keys);
    }
}

pub(super) const LIMIT: OrOff<Count> = OrOff(Count::POSITIVE);

pub(super) fn listening<V: Visitor>(
    listening: &mut Listening,
    keys: &mut V,
    backend: impl FnOnce(&mut Option<String>, &mut V),
) {
    keys.required("address", &mut listening.addresses, Addresses);
    backend(&mut listening.backend, keys);
    keys.key("backlog", &mut listening.backlog, OrUnset(Count::POSITIVE));
    keys.key("reuse_port", &mut listening.reuse_port, Flag);
    keys.key("free_bind", &mut listening.free_bind, Flag);
    keys.key("v6_only", &mut listening.v6_only, Flag);
    keys.key("socket_mode", &mut listening.socket_file.mode, Mode);
    keys.key("socket_user", &mut listening.socket_file.user, OrUnset(Name));
    keys.key("socket_group", &mut listening.socket_file.group, OrUnset(Name));
    keys.key("max_clients", &mut listening.max_clients, Count::POSITIVE);
    keys.key("when_full", &mut listening.when_full, Choice::new());
    keys.key("admission_timeout", &mut listening.admission_timeout, Patience);
    transport_keys::proxies(&mut listening.proxies, keys);
    tcp(&mut listening.tcp, keys);
    keys.optional_table("access_log", &mut listening.access_log);
}

/// The bounds are the kernel's: 1 to 32,767 seconds, and 2³¹ milliseconds.
pub(super) fn tcp(tcp: &mut TcpOptions, keys: &mut impl Visitor) {
    keys.key("tcp_keepalive", &mut tcp.keepalive, OrOff(Time::seconds(1, 9 * 3600)));
    let interval = OrUnset(Time::seconds(1, 9 * 3600));
    keys.key("tcp_keepalive_interval", &mut tcp.keepalive_interval, interval);
    keys.key("tcp_keepalive_probes", &mut tcp.keepalive_probes, Count(1..=127));
    keys.key("tcp_user_timeout", &mut tcp.user_timeout, OrOff(Time::seconds(1, 24 * 86_400)));
}
