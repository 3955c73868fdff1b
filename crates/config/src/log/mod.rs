//! The `[log]` table, a listener's `access_log`, and the logs that have HAProxy's forms.

mod layout;
mod sample;
mod sink;
mod variable;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use strum::{Display, EnumString, VariantNames};

pub use self::layout::{Converter, Field, Layout, Manner, Part, Side};
pub use self::sample::Sample;
pub use self::sink::{Capture, Header, LineLevel, Severity, Sink, StateLog, TrafficLog};
pub use self::variable::Variable;
use crate::{Address, Config, KeyPath, Listening, Violation};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    pub level: LogLevel,
    pub output: Output,
    pub sinks: BTreeMap<String, Sink>,
}

/// The least severe kind of message that is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

/// Where the lines of one log go, and how they look.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub destination: Destination,
    /// The directory of a file is made if it is missing.
    pub create_directory: bool,
    /// A file's lines go to standard error as well.
    pub copy_to_stderr: bool,
    pub format: Format,
    /// A Unix datagram socket, or one for UDP.
    pub syslog_address: Address,
    pub syslog_facility: Facility,
    pub syslog_tag: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Stderr,
    Stdout,
    Syslog,
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Text,
    Json,
}

/// With the numbers of RFC 5424, section 6.2.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Facility {
    Kern,
    User,
    Mail,
    Daemon,
    Auth,
    Syslog,
    Lpr,
    News,
    Uucp,
    Cron,
    Auth2,
    Ftp,
    Ntp,
    Audit,
    Alert,
    Cron2,
    Local0,
    Local1,
    Local2,
    Local3,
    Local4,
    Local5,
    Local6,
    Local7,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            destination: Destination::Stderr,
            create_directory: false,
            copy_to_stderr: false,
            format: Format::Text,
            syslog_address: Address::Unix("/dev/log".into()),
            syslog_facility: Facility::Daemon,
            syslog_tag: "stillwell".to_owned(),
        }
    }
}

impl Output {
    fn violation(&self, table: &KeyPath) -> Option<Violation> {
        let of_files =
            [("create_directory", self.create_directory), ("copy_to_stderr", self.copy_to_stderr)];
        if let Some((key, _)) = of_files.into_iter().find(|&(_, is_set)| is_set)
            && !matches!(self.destination, Destination::File(_))
        {
            let message = format!("`{key}` needs a file as the `destination`");
            let violation = Violation::new(table.join(key), message);
            return Some(violation.related(table.join("destination")));
        }
        let usual = Self::default();
        let key = match self {
            Self { destination: Destination::Syslog, .. } => return None,
            _ if self.syslog_address != usual.syslog_address => "syslog_address",
            _ if self.syslog_facility != usual.syslog_facility => "syslog_facility",
            _ if self.syslog_tag != usual.syslog_tag => "syslog_tag",
            _ => return None,
        };
        let message = format!("`{key}` needs `destination = \"syslog\"`");
        Some(Violation::new(table.join(key), message).related(table.join("destination")))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stderr => formatter.write_str("stderr"),
            Self::Stdout => formatter.write_str("stdout"),
            Self::Syslog => formatter.write_str("syslog"),
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

impl Config {
    /// The main log's and each access log's, with the table that describes it.
    pub fn log_outputs(&self) -> impl Iterator<Item = (KeyPath, &Output)> {
        fn of<'a>(protocol: &str, name: &str, it: &'a Listening) -> Option<(KeyPath, &'a Output)> {
            let output = it.access_log.as_ref()?;
            Some((KeyPath::of(&[protocol, "listener", name, "access_log"]), output))
        }
        let postgres =
            self.postgres.listener.iter().map(|(name, it)| of("postgres", name, &it.listening));
        let http = self.http.listener.iter().map(|(name, it)| of("http", name, &it.listening));
        let tcp = self.tcp.listener.iter().map(|(name, it)| of("tcp", name, &it.listening));
        let main = (KeyPath::of(&["log"]), &self.log.output);
        [main].into_iter().chain(postgres.chain(http).chain(tcp).flatten())
    }
}

pub(crate) fn violations(config: &Config) -> impl Iterator<Item = Violation> {
    let unlogged = (config.http.listener.iter())
        .filter(|(_, it)| it.log_query_strings && it.listening.access_log.is_none())
        .map(|(name, _)| {
            let key = KeyPath::of(&["http", "listener", name, "log_query_strings"]);
            Violation::new(key, "`log_query_strings` needs an `access_log`")
        });
    let outputs = config.log_outputs().filter_map(|(table, output)| output.violation(&table));
    outputs.chain(unlogged).chain(sink::violations(config))
}
