//! What a rule asks of a connection, a request or a response.

use std::ops::RangeInclusive;

use ipnet::IpNet;

use super::{Comparison, Pattern, Piece, Placeholder, Template};

/// Holds if every field that is set holds. A list of values holds if one of them does.
///
/// `M` is what the protocol lets us ask about the messages on the connection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition<M> {
    pub message: M,
    pub source: Vec<IpNet>,
    pub destination_port: Vec<u32>,
    pub tls: Option<bool>,
    pub sni: Texts,
    /// Whether the client has shown a certificate, which was then verified.
    pub client_certificate: Option<bool>,
    /// The common name in that certificate.
    pub client_name: Vec<String>,
    pub compare: Option<Comparison>,
    pub all: Vec<Self>,
    pub any: Vec<Self>,
    pub not: Option<Box<Self>>,
}

impl<M> Condition<M> {
    pub const MAX_DEPTH: usize = 16;

    /// Itself, and every condition that is nested in it.
    pub fn parts(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children().flat_map(Self::parts)).collect()
    }

    /// The values that it and its parts `compare`.
    pub fn compared(&self) -> impl Iterator<Item = &Template> {
        self.parts().into_iter().filter_map(|part| Some(&part.compare.as_ref()?.value))
    }

    pub(super) fn depth(&self) -> usize {
        1 + self.children().map(Self::depth).max().unwrap_or(0)
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        self.all.iter().chain(&self.any).chain(self.not.as_deref())
    }
}

impl Condition<Message> {
    pub fn looks_at_response(&self) -> bool {
        let is_about_it = |it: &Message| !it.status.is_empty() || !it.response_header.is_empty();
        self.parts().iter().any(|part| is_about_it(&part.message))
            || self.compared().flat_map(Template::pieces).any(Piece::is_of_response)
    }

    pub fn looks_at_path(&self) -> bool {
        let is_path =
            |it: &Piece| matches!(it.bare(), Piece::Value(Placeholder::Path | Placeholder::Target));
        self.parts().iter().any(|part| !part.message.path.is_empty())
            || self.compared().flat_map(Template::pieces).any(is_path)
    }

    /// The regular expressions that could fill `{1}` and its kin, by key: those at the top level,
    /// one of which is sure to have matched if the condition holds.
    pub(super) fn capturing(&self) -> Vec<(&'static str, &[Pattern])> {
        let Message { host, path, query, header, response_header, .. } = &self.message;
        let mut keys = vec![
            ("host_regex", &host.regex[..]),
            ("path_regex", &path.regex),
            ("query_regex", &query.regex),
            ("sni_regex", &self.sni.regex),
        ];
        for (key, fields) in [("header_regex", header), ("response_header_regex", response_header)]
        {
            keys.extend(fields.regex.iter().map(|(_, patterns)| (key, &patterns[..])));
        }
        keys.retain(|(_, patterns)| patterns.iter().any(|pattern| pattern.groups() > 0));
        keys
    }
}

/// The part of a condition that is about an HTTP request and its response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub method: Vec<String>,
    pub host: Texts,
    pub path: Texts,
    pub query: Texts,
    pub header: Fields,
    pub status: Vec<RangeInclusive<u16>>,
    pub response_header: Fields,
    /// For the path, the query and the values of headers here, but not in nested conditions.
    pub ignore_case: bool,
}

/// The ways to compare one text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Texts {
    pub exact: Vec<String>,
    pub prefix: Vec<String>,
    pub suffix: Vec<String>,
    pub contains: Vec<String>,
    pub regex: Vec<Pattern>,
}

impl Texts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The ways to compare headers, each by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    pub present: Vec<String>,
    pub exact: Vec<(String, Vec<String>)>,
    pub prefix: Vec<(String, Vec<String>)>,
    pub suffix: Vec<(String, Vec<String>)>,
    pub contains: Vec<(String, Vec<String>)>,
    pub regex: Vec<(String, Vec<Pattern>)>,
}

impl Fields {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
