//! The keys of `[stats]`, of a rule's `stats`, and of the logs that have HAProxy's forms.

use super::admin_keys::Mode;
use super::catalogue::schema::{self, Schema};
use super::forms::{self, Choice, Form, Name, OneOrMore, OrUnset, Words, quote};
use super::keys::{Table, Visitor, placeholder};
use super::log_keys::WordOrPath;
use super::node::{Context, Failure, Node};
use super::units::{Count, Flag, Time};
use crate::log::{Capture, Layout, Sample, Sink, StateLog, TrafficLog};
use crate::stats::{Page, Reporting, Socket, Stats};

const WORD: Words = Words(|text| {
    let is_valid = !text.is_empty() && !text.contains(|it: char| it.is_control() || it == ' ');
    (!is_valid).then_some("must be one word")
});
const URI: Words = Words(|text| {
    let is_valid = text.starts_with('/') && text.bytes().all(|byte| byte.is_ascii_graphic());
    (!is_valid).then_some("must begin with `/`, and have spaces and the like percent-encoded")
});

pub(super) fn http_reporting(reporting: &mut Reporting, keys: &mut impl Visitor) {
    keys.key("stats_name", &mut reporting.name, OrUnset(Name));
    keys.optional_table("traffic_log", &mut reporting.traffic_log);
}

pub(super) fn tcp_reporting(reporting: &mut Reporting, keys: &mut impl Visitor) {
    keys.key("stats_name", &mut reporting.name, OrUnset(Name));
    let mut log = reporting.traffic_log.take().map(TcpTrafficLog);
    keys.optional_table("traffic_log", &mut log);
    reporting.traffic_log = log.map(|it| it.0);
}

impl Table for Stats {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("order", &mut self.order, OneOrMore(Name));
        keys.key("node", &mut self.node, OrUnset(WORD));
        keys.key("description", &mut self.description, OrUnset(Words::LINE));
        keys.list("socket", &mut self.sockets);
    }
}

impl Table for Socket {
    fn blank() -> Self {
        Self::new(placeholder())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("address", &mut self.address, forms::Socket);
        keys.key("level", &mut self.level, Choice::new());
        keys.key("socket_mode", &mut self.file.mode, Mode);
        keys.key("socket_user", &mut self.file.user, OrUnset(Name));
        keys.key("socket_group", &mut self.file.group, OrUnset(Name));
        keys.key("timeout", &mut self.timeout, Time::POSITIVE);
    }
}

impl Table for Page {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("uri", &mut self.uri, URI);
        keys.key("admin", &mut self.admin, Flag);
        keys.key("refresh", &mut self.refresh, OrUnset(Time::POSITIVE));
        keys.key("scope", &mut self.scope, OneOrMore(Name));
        keys.key("hide_version", &mut self.hide_version, Flag);
        keys.key("show_addresses", &mut self.show_addresses, Flag);
        keys.key("title", &mut self.title, OrUnset(Words::LINE));
    }
}

impl Table for Sink {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("destination", &mut self.destination, WordOrPath);
        keys.key("syslog_address", &mut self.syslog_address, forms::Socket);
        keys.key("syslog_stream", &mut self.syslog_stream, Flag);
        keys.key("facility", &mut self.facility, Choice::new());
        keys.key("header", &mut self.header, Choice::new());
        keys.key("level", &mut self.level, Choice::new());
        keys.key("ceiling", &mut self.ceiling, Choice::new());
        keys.key("max_length", &mut self.max_length, Count(80..=65_535));
        keys.key("tag", &mut self.tag, Words::LINE);
        keys.key("hostname", &mut self.hostname, OrUnset(WORD));
        keys.key("sample", &mut self.sample, OrUnset(LineSample));
    }
}

/// It has no keys about headers.
struct TcpTrafficLog(TrafficLog);

impl Table for TcpTrafficLog {
    fn blank() -> Self {
        Self(TrafficLog::default())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        any_traffic_log(&mut self.0, keys);
    }
}

impl Table for TrafficLog {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        any_traffic_log(self, keys);
        keys.list("request_headers", &mut self.request_headers);
        keys.list("response_headers", &mut self.response_headers);
        keys.optional_table("cookie", &mut self.cookie);
    }
}

fn any_traffic_log(log: &mut TrafficLog, keys: &mut impl Visitor) {
    keys.required("sinks", &mut log.sinks, OneOrMore(Name));
    keys.key("format", &mut log.format, OrUnset(LineLayout));
    keys.key("structured_data", &mut log.structured_data, OrUnset(LineLayout));
    keys.key("blame_server", &mut log.blame_server, Flag);
    keys.key("skip_silent", &mut log.skip_silent, Flag);
    keys.key("skip_normal", &mut log.skip_normal, Flag);
    keys.key("raise_errors", &mut log.raise_errors, Flag);
    keys.key("early", &mut log.early, Flag);
}

impl Table for Capture {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self { name: String::new(), length: 128, is_variable: false }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("name", &mut self.name, WORD);
        keys.key("length", &mut self.length, Count::FROM_ZERO);
        keys.key("is_variable", &mut self.is_variable, Flag);
    }
}

impl Table for StateLog {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("sinks", &mut self.sinks, OneOrMore(Name));
        keys.key("checks", &mut self.checks, Flag);
    }
}

struct LineLayout;

impl Form for LineLayout {
    type Value = Layout;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Layout, Failure> {
        let layout = Words::ANY.read(node, context)?.parse::<Layout>();
        Ok(layout.map_err(|help| node.problem("is not the form of a line").help(help))?)
    }

    fn write(&self, value: &Layout) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}

struct LineSample;

impl Form for LineSample {
    type Value = Sample;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Sample, Failure> {
        let sample = Words::ANY.read(node, context)?.parse::<Sample>();
        Ok(sample.map_err(|help| node.problem("is not a sample of lines").help(help))?)
    }

    fn write(&self, value: &Sample) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}
