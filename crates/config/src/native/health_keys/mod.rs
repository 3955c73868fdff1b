//! The keys of health checks, of ejection and of `[dns]`.

mod forms;

use self::forms::{AsWritten, DOMAINS, HOSTS, Hex, NAMESERVERS, SystemFile};
pub(super) use self::forms::{Ip, Port, Status};
use super::forms::{Choice, Expression, Headers, OneOrMore, OrOff, OrUnset, Words};
use super::keys::{Table, Visitor};
use super::units::{Count, Flag, Time};
use crate::dns::Dns;
use crate::health::{Check, Eject, Health, ServerCheck, Step};
use crate::policy::is_token;
use crate::tls::ServerTls;

const TEXT: Words = Words(|text| text.is_empty().then_some("is empty"));
const METHOD: Words = Words(|text| (!is_token(text)).then_some("is not the name of a method"));
const PATH: Words = Words(|text| {
    let is_valid =
        (text.starts_with('/') || text == "*") && is_graphic(text) && !text.contains('#');
    (!is_valid).then_some("must begin with `/`, and have spaces and the like percent-encoded")
});
const HOST: Words = Words(|text| {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
    (text.is_empty() || !text.bytes().all(is_allowed)).then_some("must be `host` or `host:port`")
});
/// Its length must fit in one byte of a protocol buffer.
const SERVICE: Words = Words(|text| {
    (!is_graphic(text) || text.len() > 127).then_some("is not the name of a gRPC service")
});

fn is_graphic(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(super) fn server_check(check: &mut ServerCheck, keys: &mut impl Visitor) {
    keys.key("check", &mut check.is_enabled, Flag);
    keys.key("check_port", &mut check.port, OrUnset(Port));
    keys.key("check_ip", &mut check.ip, OrUnset(Ip));
    keys.key("check_interval", &mut check.interval, OrUnset(Time::POSITIVE));
    keys.key("check_changing_interval", &mut check.changing_interval, OrUnset(Time::POSITIVE));
    keys.key("check_down_interval", &mut check.down_interval, OrUnset(Time::POSITIVE));
    keys.key("check_rise", &mut check.rise, OrUnset(Count::POSITIVE));
    keys.key("check_fall", &mut check.fall, OrUnset(Count::POSITIVE));
}

pub(super) fn http_health(health: &mut Health, keys: &mut impl Visitor) {
    keys.optional_table("check", &mut health.check);
    keys.optional_table("eject", &mut health.eject);
    keys.optional_table("state_log", &mut health.state_log);
}

pub(super) fn tcp_health(health: &mut Health, keys: &mut impl Visitor) {
    keys.optional_table("check", &mut health.check);
    keys.optional_table("state_log", &mut health.state_log);
    let mut eject = health.eject.take().map(TcpEject);
    keys.optional_table("eject", &mut eject);
    health.eject = eject.map(|eject| eject.0);
}

impl Table for Check {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        let Self { schedule, request, .. } = self;
        keys.key("kind", &mut self.kind, OrUnset(Choice::new()));
        keys.key("port", &mut self.port, OrUnset(Port));
        keys.key("interval", &mut schedule.interval, Time::POSITIVE);
        keys.key("changing_interval", &mut schedule.changing_interval, OrUnset(Time::POSITIVE));
        keys.key("down_interval", &mut schedule.down_interval, OrUnset(Time::POSITIVE));
        keys.key("timeout", &mut schedule.timeout, Time::POSITIVE);
        keys.key("rise", &mut schedule.rise, Count::POSITIVE);
        keys.key("fall", &mut schedule.fall, Count::POSITIVE);
        keys.key("on_down", &mut self.on_down, Choice::new());
        keys.key("on_up", &mut self.on_up, Choice::new());
        keys.key("send_proxy", &mut self.send_proxy, OrUnset(Flag));
        keys.key("protocol", &mut self.protocol, OrUnset(Choice::new()));
        keys.key("http_1_0", &mut request.is_http_1_0, Flag);
        keys.key("method", &mut request.method, OrUnset(METHOD));
        keys.key("path", &mut request.path, OrUnset(PATH));
        keys.key("host", &mut request.host, OrUnset(HOST));
        keys.key("headers", &mut request.headers, Headers(AsWritten(Words::LINE)));
        keys.key("body", &mut request.body, OrUnset(AsWritten(Words::ANY)));
        keys.key("expect_status", &mut self.expect_status, OneOrMore(Status));
        keys.key("drain_status", &mut self.drain_status, OneOrMore(Status));
        self.step.visit(keys);
        keys.list("steps", &mut self.steps);
        keys.key("service", &mut self.service, OrUnset(SERVICE));
        let mut tls = self.tls.take().map(CheckTls);
        keys.optional_table("tls", &mut tls);
        self.tls = tls.map(|tls| tls.0);
    }
}

/// It has a default of its own, since a resumed session does not show the certificate.
struct CheckTls(ServerTls);

impl Table for CheckTls {
    fn blank() -> Self {
        Self(ServerTls { resumption: false, ..ServerTls::default() })
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        self.0.visit(keys);
    }
}

impl Table for Step {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("send", &mut self.send, OrUnset(AsWritten(TEXT)));
        keys.key("send_hex", &mut self.send_hex, OrUnset(Hex));
        keys.key("expect", &mut self.expect, OrUnset(TEXT));
        keys.key("expect_hex", &mut self.expect_hex, OrUnset(Hex));
        keys.key("expect_regex", &mut self.expect_regex, OrUnset(Expression));
        keys.key("reject_regex", &mut self.reject_regex, OrUnset(Expression));
    }
}

impl Table for Eject {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        ejection(self, keys);
        keys.key("statuses", &mut self.statuses, OneOrMore(Status));
    }
}

/// A TCP server has no statuses.
struct TcpEject(Eject);

impl Table for TcpEject {
    fn blank() -> Self {
        Self(Eject::default())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        ejection(&mut self.0, keys);
    }
}

fn ejection(eject: &mut Eject, keys: &mut impl Visitor) {
    keys.key("failures", &mut eject.failures, Count::POSITIVE);
    keys.key("duration", &mut eject.duration, Time::POSITIVE);
    keys.key("max_duration", &mut eject.max_duration, OrUnset(Time::POSITIVE));
    keys.key("min_servers", &mut eject.min_servers, Count::POSITIVE);
}

impl Table for Dns {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("nameservers", &mut self.nameservers, OrUnset(NAMESERVERS));
        keys.key("system_names", &mut self.system_names, OrUnset(HOSTS));
        keys.key("search", &mut self.search, OrUnset(DOMAINS));
        keys.key("ndots", &mut self.ndots, OrUnset(Count(0..=15)));
        keys.key("resolv_conf", &mut self.resolv_conf, SystemFile(Self::RESOLV_CONF));
        keys.key("hosts_file", &mut self.hosts_file, OrOff(SystemFile(Self::HOSTS_FILE)));
        keys.key("timeout", &mut self.timeout, Time::POSITIVE);
        keys.key("min_ttl", &mut self.min_ttl, Time::POSITIVE);
        keys.key("max_ttl", &mut self.max_ttl, Time::POSITIVE);
        keys.key("prefer", &mut self.prefer, Choice::new());
    }
}
