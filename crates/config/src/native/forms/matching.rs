//! The kinds of value that describe requests, responses and where they come from.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use toml::de::DeValue;
use toml_writer::ToTomlKey;

use super::{Form, one_or_list, quote};
use crate::native::catalogue::schema::{self, Schema, json};
use crate::native::node::{Context, Failure, Node, Problem};
use crate::native::writer::braces;
use crate::policy::{Pattern, is_token};

/// A value or a list of them, which can't be empty. No values are given by leaving the key out.
pub(in crate::native) struct OneOrMore<F>(pub(in crate::native) F);

impl<F: Form> Form for OneOrMore<F> {
    type Value = Vec<F::Value>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        let values = one_or_list(node, context, |node, context| self.0.read(node, context))?;
        if values.is_empty() { Err(node.problem("is an empty list").into()) } else { Ok(values) }
    }

    fn write(&self, values: &Self::Value) -> Option<String> {
        let mut texts: Vec<_> = values.iter().filter_map(|value| self.0.write(value)).collect();
        if texts.len() > 1 { Some(format!("[{}]", texts.join(", "))) } else { texts.pop() }
    }

    fn schema(&self) -> Schema {
        schema::one_or_list(self.0.schema(), 1)
    }
}

/// A string, and a check that gives its fault, if any, to follow the key's name.
#[derive(Clone, Copy)]
pub(in crate::native) struct Words(pub(in crate::native) fn(&str) -> Option<&'static str>);

impl Words {
    pub(in crate::native) const ANY: Self = Self(|_| None);
    /// What a header can hold.
    pub(in crate::native) const LINE: Self = Self(|text| {
        let is_forbidden = |byte: u8| byte.is_ascii_control() && byte != b'\t';
        text.bytes().any(is_forbidden).then_some("cannot hold a line break or a control character")
    });
}

impl Form for Words {
    type Value = String;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<String, Failure> {
        let text = node.string("a string in quotes", context)?;
        self.0(&text).map_or(Ok(text), |fault| Err(node.problem(fault).into()))
    }

    fn write(&self, value: &String) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}

/// `10.0.0.0/8`, or one address. An IPv4-mapped network becomes the IPv4 one, so an address must be
/// made canonical before it is looked for.
pub(in crate::native) struct Network;

impl Form for Network {
    type Value = IpNet;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<IpNet, Failure> {
        let text = node.string("an address or a network in quotes", context)?;
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let network = network.map_err(|_| {
            let help = "write one such as \"192.0.2.7\", \"10.0.0.0/8\" or \"2001:db8::/32\"";
            node.problem("is not an IP address or a network").help(help)
        })?;
        let unmapped = match (network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
            (IpAddr::V4(address), Some(length)) => Ipv4Net::new(address, length).ok(),
            _ => None,
        };
        Ok(unmapped.map_or(network, IpNet::V4).trunc())
    }

    fn write(&self, value: &IpNet) -> Option<String> {
        let is_one = value.prefix_len() == value.max_prefix_len();
        Some(if is_one { quote(value.addr()) } else { quote(value) })
    }

    fn schema(&self) -> Schema {
        schema::matching("[0-9A-Fa-f:.]+(/[0-9]+)?")
    }
}

/// A regular expression.
pub(in crate::native) struct Expression;

impl Form for Expression {
    type Value = Pattern;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Pattern, Failure> {
        let text = node.string("a regular expression in quotes", context)?;
        Pattern::new(&text).map_err(|fault| {
            node.problem(format!("is not a valid regular expression: {fault}")).into()
        })
    }

    fn write(&self, value: &Pattern) -> Option<String> {
        Some(quote(value.as_str()))
    }

    fn schema(&self) -> Schema {
        schema::text()
    }
}

pub(in crate::native) struct HeaderName;

impl HeaderName {
    const RULE: &str = "a header's name is made of letters, digits and signs such as `-`, \
                        with no space or `:`";
}

impl Form for HeaderName {
    type Value = String;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<String, Failure> {
        match node.string("a header's name in quotes", context)? {
            name if is_token(&name) => Ok(name),
            _ => Err(node.problem("is not the name of a header").help(Self::RULE).into()),
        }
    }

    fn write(&self, value: &String) -> Option<String> {
        Some(quote(value))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}

/// A table from the names of headers to values, in the order in which they were written.
pub(in crate::native) struct Headers<F>(pub(in crate::native) F);

impl<F: Form> Form for Headers<F> {
    type Value = Vec<(String, F::Value)>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        let DeValue::Table(entries) = node.value else {
            let help = "write `{ Header-Name = \"value\" }`";
            return Err(node.wrong_type("a table of headers").help(help).into());
        };
        let mut entries: Vec<_> = entries.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut headers = Self::Value::new();
        for (key, value) in &entries {
            let name = key.get_ref();
            let entry = Node::new(node.path.join(name), value);
            context.places.insert(entry.path.clone(), key.span());
            let problem = |message| Problem::new(key.span(), message);
            let value = if !is_token(name) {
                Err(problem("invalid name for a header").help(HeaderName::RULE).into())
            } else if headers.iter().any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                Err(problem("this header is named twice").help("case does not count").into())
            } else {
                self.0.read(&entry, context)
            };
            match value {
                Ok(value) => headers.push((name.to_string(), value)),
                Err(failure) => context.fail(entry.path, failure),
            }
        }
        if headers.len() == entries.len() { Ok(headers) } else { Err(Failure::Reported) }
    }

    fn write(&self, headers: &Self::Value) -> Option<String> {
        let pair = |(name, value): &(String, _)| {
            Some(format!("{} = {}", name.to_toml_key(), self.0.write(value)?))
        };
        (!headers.is_empty()).then(|| braces(headers.iter().filter_map(pair)))
    }

    fn schema(&self) -> Schema {
        json!({ "type": "object", "additionalProperties": self.0.schema() })
    }
}
