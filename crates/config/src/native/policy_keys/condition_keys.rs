//! The keys of a rule's `when`.

use super::file_forms::List;
use super::rule_forms::{Placeholders, Statuses};
use crate::native::forms::{
    Choice, Expression, HeaderName, Headers, Network, OneOrMore, OrUnset, Words,
};
use crate::native::keys::{Table, Visitor};
use crate::native::units::{Count, Flag};
use crate::policy::{Comparison, Condition, Fields, Message, Texts, is_token};

/// The keys that compare `subject` as a whole, at its start, at its end, anywhere, and with a regex.
macro_rules! comparisons {
    ($subject:literal) => {
        [
            $subject,
            concat!($subject, "_prefix"),
            concat!($subject, "_suffix"),
            concat!($subject, "_contains"),
            concat!($subject, "_regex"),
        ]
    };
}

type Comparisons = [&'static str; 5];

const METHOD: Words = Words(|method| {
    let is_valid = is_token(method) && !method.contains(char::is_lowercase);
    (!is_valid).then_some("must be a method in capitals, such as \"GET\"")
});
const HOST: Words = Words(|host| host_fault(host.strip_prefix("*.").unwrap_or(host)));
const PART_OF_HOST: Words = Words(host_fault);
pub(super) const PATH: Words = Words(|path| match path {
    "*" => None,
    _ if !path.starts_with('/') => Some("must begin with `/`"),
    _ => path_fault(path),
});
const PART_OF_PATH: Words = Words(path_fault);

fn host_fault(host: &str) -> Option<&'static str> {
    let is_ipv6 = host.starts_with('[') && !host.contains("]:");
    if host.is_empty() {
        Some("is empty")
    } else if host.contains('*') {
        Some("cannot hold this `*`: only a whole name can begin with `*.`")
    } else if !host.is_ascii() {
        Some("must be in ASCII, as clients send it: write the `xn--` form")
    } else if host.contains(['/', ' ', ',']) || host.contains(':') && !is_ipv6 {
        Some("must be one host's name, without a scheme, a port or a path")
    } else {
        None
    }
}

fn path_fault(path: &str) -> Option<&'static str> {
    if path.contains(['?', '#']) {
        Some("cannot hold `?` or `#`: the query is no part of the path")
    } else if ["//", "/./", "/../"].iter().any(|odd| path.contains(odd)) {
        Some("cannot match: paths are compared without `//`, `/./` and `/../`")
    } else {
        None
    }
}

/// The keys that one protocol adds to those about the connection.
trait MessageKeys: Default {
    fn visit(&mut self, keys: &mut impl Visitor);
}

impl MessageKeys for () {
    fn visit(&mut self, _: &mut impl Visitor) {}
}

impl MessageKeys for Message {
    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("method", &mut self.method, OneOrMore(METHOD));
        texts(&mut self.host, keys, comparisons!("host"), [HOST, PART_OF_HOST, PART_OF_HOST]);
        texts(&mut self.path, keys, comparisons!("path"), [PATH, PATH, PART_OF_PATH]);
        texts(&mut self.query, keys, comparisons!("query"), [Words::LINE; 3]);
        fields(&mut self.header, keys, comparisons!("header"), "header_present");
        keys.key("status", &mut self.status, OneOrMore(Statuses));
        let names = comparisons!("response_header");
        fields(&mut self.response_header, keys, names, "response_header_present");
        keys.key("ignore_case", &mut self.ignore_case, Flag);
    }
}

impl<M: MessageKeys> Table for Condition<M> {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        self.message.visit(keys);
        keys.key("source", &mut self.source, OneOrMore(Network));
        keys.key("destination_port", &mut self.destination_port, OneOrMore(Count(1..=65_535)));
        keys.key("tls", &mut self.tls, OrUnset(Flag));
        texts(&mut self.sni, keys, comparisons!("sni"), [HOST, PART_OF_HOST, PART_OF_HOST]);
        keys.key("client_certificate", &mut self.client_certificate, OrUnset(Flag));
        keys.key("client_name", &mut self.client_name, OneOrMore(Words::LINE));
        keys.optional_table("compare", &mut self.compare);
        keys.list("all", &mut self.all);
        keys.list("any", &mut self.any);
        let mut not = self.not.take().map(|not| *not);
        keys.optional_table("not", &mut not);
        self.not = not.map(Box::new);
    }
}

impl Table for Comparison {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("value", &mut self.value, Placeholders::LINE);
        keys.key("by", &mut self.by, Choice::new());
        keys.key("with", &mut self.with, OneOrMore(Words::ANY));
        keys.key("with_file", &mut self.with_file, OrUnset(List));
        keys.key("ignore_case", &mut self.ignore_case, Flag);
    }
}

fn texts(texts: &mut Texts, keys: &mut impl Visitor, names: Comparisons, forms: [Words; 3]) {
    let ([exact, prefix, suffix, contains, regex], [whole, start, part]) = (names, forms);
    keys.key(exact, &mut texts.exact, OneOrMore(whole));
    keys.key(prefix, &mut texts.prefix, OneOrMore(start));
    keys.key(suffix, &mut texts.suffix, OneOrMore(part));
    keys.key(contains, &mut texts.contains, OneOrMore(part));
    keys.key(regex, &mut texts.regex, OneOrMore(Expression));
}

fn fields(fields: &mut Fields, keys: &mut impl Visitor, names: Comparisons, present: &'static str) {
    let [exact, prefix, suffix, contains, regex] = names;
    keys.key(exact, &mut fields.exact, Headers(OneOrMore(Words::LINE)));
    keys.key(prefix, &mut fields.prefix, Headers(OneOrMore(Words::LINE)));
    keys.key(suffix, &mut fields.suffix, Headers(OneOrMore(Words::LINE)));
    keys.key(contains, &mut fields.contains, Headers(OneOrMore(Words::LINE)));
    keys.key(regex, &mut fields.regex, Headers(OneOrMore(Expression)));
    keys.key(present, &mut fields.present, OneOrMore(HeaderName));
}
