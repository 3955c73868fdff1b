//! Logs whose lines have HAProxy's forms, and the sinks that they go to.

use strum::{Display, EnumString, VariantNames};

use super::{Destination, Facility, Layout, Output, Sample};
use crate::{Address, Config, KeyPath, Violation, suggest};

/// Where such lines go, and what comes before each.
#[derive(Clone, Debug, PartialEq)]
pub struct Sink {
    pub destination: Destination,
    pub syslog_address: Address,
    /// Over TCP or a stream socket, rather than in datagrams.
    pub syslog_stream: bool,
    pub facility: Facility,
    pub header: Header,
    /// Less severe lines are left out.
    pub level: Severity,
    /// More severe lines are sent as this.
    pub ceiling: Severity,
    /// In bytes, with the header and the line feed.
    pub max_length: u32,
    pub tag: String,
    /// `None` is the machine's.
    pub hostname: Option<String>,
    /// `None` takes every line.
    pub sample: Option<Sample>,
}

impl Default for Sink {
    fn default() -> Self {
        let Output { destination, syslog_address, syslog_facility, .. } = Output::default();
        Self {
            destination,
            syslog_address,
            syslog_stream: false,
            facility: syslog_facility,
            header: Header::Local,
            level: Severity::Debug,
            ceiling: Severity::Emerg,
            max_length: 1024,
            tag: "stillwell".to_owned(),
            hostname: None,
            sample: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Header {
    /// As the C library writes it, which is RFC 3164 without the host.
    Local,
    Rfc3164,
    Rfc5424,
    Priority,
    Short,
    Timed,
    Iso,
    Raw,
}

/// With the numbers of RFC 5424, section 6.2.1, so the least is the most severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Emerg,
    Alert,
    Crit,
    Err,
    Warning,
    Notice,
    Info,
    Debug,
}

/// What a rule makes of a request's line: a [`Severity`], or that there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum LineLevel {
    Emerg,
    Alert,
    Crit,
    Err,
    Warning,
    Notice,
    Info,
    Debug,
    Silent,
}

impl LineLevel {
    pub fn severity(self) -> Option<Severity> {
        Severity::VARIANTS.get(self as usize)?.parse().ok()
    }
}

/// A listener's line for each request or connection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrafficLog {
    pub sinks: Vec<String>,
    /// `None` is that of the listener's protocol.
    pub format: Option<Layout>,
    /// For the headers of RFC 5424.
    pub structured_data: Option<Layout>,
    /// A relay that has been idle for too long is laid to its server, and not to its client.
    pub blame_server: bool,
    /// Connections on which the client sent nothing get no line.
    pub skip_silent: bool,
    /// Nor does what went well.
    pub skip_normal: bool,
    /// What did not go well has the severity `err`.
    pub raise_errors: bool,
    /// The line is written as soon as the server has answered.
    pub early: bool,
    pub request_headers: Vec<Capture>,
    pub response_headers: Vec<Capture>,
    /// The first whose name begins so.
    pub cookie: Option<Capture>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Capture {
    pub name: String,
    /// In bytes.
    pub length: u32,
    /// Whether `name` is that of a variable that a rule sets.
    pub is_variable: bool,
}

/// A backend's line for each change of a server's state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateLog {
    pub sinks: Vec<String>,
    /// Also for each check that contradicts the state, or differs from the last.
    pub checks: bool,
}

pub(super) fn violations(config: &Config) -> Vec<Violation> {
    let (Config { http, tcp, log, .. }, mut broken) = (config, Vec::new());
    let known: Vec<_> = log.sinks.keys().map(String::as_str).collect();
    let mut check = |table: [&str; 4], sinks: &[String]| {
        for sink in sinks.iter().filter(|sink| !log.sinks.contains_key(*sink)) {
            let help = match known[..] {
                [] => format!("add a `[log.sink.{sink}]` table"),
                _ => suggest::choose_from(sink, &known),
            };
            let (key, message) =
                (KeyPath::of(&table).join("sinks"), format!("there is no sink named {sink:?}"));
            broken.push(Violation::new(key, message).help(help));
        }
    };
    for (protocol, name, reporting) in config.reportings() {
        if let Some(log) = &reporting.traffic_log {
            check([protocol, "listener", name, "traffic_log"], &log.sinks);
        }
    }
    let healths = (http.backend.iter().map(|(name, it)| ("http", name, &it.health)))
        .chain(tcp.backend.iter().map(|(name, it)| ("tcp", name, &it.health)));
    for (protocol, name, health) in healths {
        if let Some(log) = &health.state_log {
            check([protocol, "backend", name, "state_log"], &log.sinks);
        }
    }
    for (name, sink) in &log.sinks {
        let has_address = sink.syslog_address != Sink::default().syslog_address;
        for (key, is_set) in
            [("syslog_address", has_address), ("syslog_stream", sink.syslog_stream)]
        {
            if is_set && sink.destination != Destination::Syslog {
                let message = format!("`{key}` needs `destination = \"syslog\"`");
                broken.push(Violation::new(KeyPath::of(&["log", "sink", name, key]), message));
            }
        }
    }
    broken
}
