//! The kinds of value that only checks and `[dns]` take.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use toml::de::DeValue;
use toml_writer::ToTomlValue;

use crate::address::check_host_name;
use crate::dns::Dns;
use crate::health::{Payload, Statuses};
use crate::native::catalogue::schema::{self, Schema};
use crate::native::forms::{Form, Words, list, one_or_list, quote};
use crate::native::node::{Context, Failure, Node};
use crate::native::units::Count;
use crate::{Address, Secret};

pub(in crate::native) struct Port;

impl Form for Port {
    type Value = u16;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<u16, Failure> {
        Count(1..=u16::MAX.into()).read(node, context).map(|port| port as u16)
    }

    fn write(&self, value: &u16) -> Option<String> {
        Some(value.to_string())
    }

    fn schema(&self) -> Schema {
        schema::count(1, u16::MAX.into())
    }
}

pub(in crate::native) struct Ip;

impl Form for Ip {
    type Value = IpAddr;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<IpAddr, Failure> {
        let text = node.string("an IP address in quotes", context)?;
        Ok(text.parse().map_err(|_| node.problem("must be an IP address, without a port"))?)
    }

    fn write(&self, value: &IpAddr) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// `404`, `"200-299"` or `"5xx"`. Interim statuses are never an answer.
pub(in crate::native) struct Status;

impl Status {
    const FINAL: Statuses = 200..=599;

    fn parse(text: &str) -> Option<Statuses> {
        let (first, last) = match (text.strip_suffix("xx"), text.split_once('-')) {
            (Some(class), _) => (format!("{class}00"), format!("{class}99")),
            (None, Some((first, last))) => (first.to_owned(), last.to_owned()),
            (None, None) => (text.to_owned(), text.to_owned()),
        };
        let status = |text: String| text.trim().parse().ok().filter(|it| Self::FINAL.contains(it));
        Some(status(first)?..=status(last)?).filter(|statuses| !statuses.is_empty())
    }
}

impl Form for Status {
    type Value = Statuses;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Statuses, Failure> {
        let text = match node.value {
            DeValue::Integer(_) => Count::FROM_ZERO.read(node, context)?.to_string(),
            _ => node.string("a status or a range of them", context)?,
        };
        Self::parse(&text).ok_or_else(|| {
            let help = "write 200, \"200-299\" or \"2xx\", or a list of such";
            node.problem("takes statuses from 200 to 599").help(help).into()
        })
    }

    fn write(&self, value: &Statuses) -> Option<String> {
        let (first, last) = (value.start(), value.end());
        Some(if first == last { first.to_string() } else { quote(format!("{first}-{last}")) })
    }

    fn schema(&self) -> Schema {
        schema::either([schema::count(200, 599), schema::matching("[2-5]xx|[0-9]{3} *- *[0-9]{3}")])
    }
}

/// Words that are printed with their variables unexpanded.
pub(super) struct AsWritten(pub(super) Words);

impl Form for AsWritten {
    type Value = Payload;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Payload, Failure> {
        let text = Secret::new(self.0.read(node, context)?);
        Ok(Payload { text, written: node.value.as_str().unwrap_or_default().to_owned() })
    }

    fn write(&self, value: &Payload) -> Option<String> {
        Some(value.written.to_toml_value())
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}

/// Bytes as pairs of hexadecimal digits, which spaces may part.
pub(super) struct Hex;

impl Form for Hex {
    type Value = Vec<u8>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Vec<u8>, Failure> {
        let text = node.string("hexadecimal digits in quotes", context)?;
        let digits: Option<Vec<_>> =
            text.split_whitespace().flat_map(str::chars).map(|digit| digit.to_digit(16)).collect();
        match digits.as_deref().map(<[_]>::as_chunks) {
            Some((pairs @ [_, ..], [])) => {
                Ok(pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect())
            }
            _ => Err(node.problem("must be pairs of hexadecimal digits").into()),
        }
    }

    fn write(&self, value: &Vec<u8>) -> Option<String> {
        Some(quote(value.iter().map(|byte| format!("{byte:02x}")).collect::<String>()))
    }

    fn schema(&self) -> Schema {
        schema::matching(r"[0-9A-Fa-f][0-9A-Fa-f\s]*")
    }
}

/// A string or a list of them, which may be empty.
pub(super) struct Each<T> {
    parse: fn(&str) -> Option<T>,
    expected: &'static str,
}

pub(super) const NAMESERVERS: Each<Address> = Each {
    parse: |text| {
        let bare = || text.parse().ok().map(|ip: IpAddr| SocketAddr::new(ip, Dns::PORT).into());
        let has_port = |address: &Address| address.port().is_some_and(|port| port != 0);
        text.parse().ok().or_else(bare).filter(has_port)
    },
    expected: "IP addresses, with or without a port, or names with one",
};

/// A variable that holds a server's whole address can stand here too.
pub(super) const HOSTS: Each<String> = Each {
    parse: |text| match text.parse().or_else(|_| format!("{text}:1").parse()).ok()? {
        Address::Host { name, .. } => Some(name),
        _ => Some(text.to_owned()),
    },
    expected: "host names",
};

pub(super) const DOMAINS: Each<String> = Each {
    parse: |text| check_host_name(text).ok().map(|()| text.to_ascii_lowercase()),
    expected: "domain names",
};

impl<T: Display> Form for Each<T> {
    type Value = Vec<T>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Vec<T>, Failure> {
        one_or_list(node, context, |node, context| {
            let value = (self.parse)(&node.string(self.expected, context)?);
            Ok(value.ok_or_else(|| node.problem(format!("takes {}", self.expected)))?)
        })
    }

    fn write(&self, values: &Vec<T>) -> Option<String> {
        Some(list(values))
    }

    fn schema(&self) -> Schema {
        schema::one_or_list(schema::filled_text(), 0)
    }
}

/// It is read at every lookup. Only the system's own may be missing.
pub(super) struct SystemFile(pub(super) &'static str);

impl Form for SystemFile {
    type Value = PathBuf;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<PathBuf, Failure> {
        match node.string("a path in quotes", context)?.as_str() {
            usual if usual == self.0 => Ok(Path::new(usual).to_owned()),
            _ => Ok(node.file(context)?.0),
        }
    }

    fn write(&self, value: &PathBuf) -> Option<String> {
        Some(quote(value.display()))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}
