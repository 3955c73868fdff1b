//! The keys of routes and rules.

mod condition_keys;
mod file_forms;
mod rule_forms;

use std::time::Duration;

use self::file_forms::{BodyFile, Passwords, ResponseFile, ResponseText};
use self::rule_forms::{Denial, Inline, Placeholders, RequestId, Status};
use super::forms::{
    Choice, Expression, HeaderName, Headers, Name, OneOrMore, OrOff, OrUnset, Words,
};
use super::keys::{Table, Visitor};
use super::units::{Count, Flag, Size, Time};
use crate::policy::{
    BackendChoice, BackendPolicy, BasicAuth, Compression, ConnectionLimit, Content, Encoding,
    ErrorPage, HeaderEdits, ListenerPolicy, RateLimit, Redirect, Replacement, Respond, Rule, Tally,
    Tallying, TcpPolicy, TcpRule, Template, User, is_token,
};

pub(super) fn listener_policy(policy: &mut ListenerPolicy, keys: &mut impl Visitor) {
    keys.key("forwarded_headers", &mut policy.forwarded_headers, Flag);
    keys.key("request_id", &mut policy.request_id, RequestId);
    keys.key("normalize_path", &mut policy.normalize_path, Flag);
    keys.key("verbatim", &mut policy.verbatim, Flag);
    keys.list("connection_rule", &mut policy.connection_rules);
    keys.list("rule", &mut policy.rules);
    keys.list("error_page", &mut policy.error_pages);
}

pub(super) fn backend_policy(policy: &mut BackendPolicy, keys: &mut impl Visitor) {
    keys.key("verbatim", &mut policy.verbatim, Flag);
    keys.list("rule", &mut policy.rules);
    keys.list("error_page", &mut policy.error_pages);
}

pub(super) fn tcp_policy(policy: &mut TcpPolicy, keys: &mut impl Visitor) {
    keys.list("connection_rule", &mut policy.connection_rules);
    keys.list("rule", &mut policy.rules);
}

impl Table for Rule {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("label", &mut self.label, OrUnset(Name));
        keys.table("when", &mut self.when);
        tallying(&mut self.tallying, keys);
        keys.optional_table("rate_limit", &mut self.rate_limit);
        keys.optional_table("basic_auth", &mut self.basic_auth);
        keys.key("set_variables", &mut self.set_variables, Headers(Placeholders::LINE));
        keys.key("set_source", &mut self.set_source, OrUnset(Placeholders::LINE));
        keys.key("set_request_id", &mut self.set_request_id, OrUnset(Placeholders::LINE));
        keys.key("log_level", &mut self.log_level, OrUnset(super::forms::Choice::new()));
        keys.optional_table("compress", &mut self.compress);
        keys.key("ignore_sticky", &mut self.ignore_sticky, Flag);
        header_edits(&mut self.request_headers, keys, REQUEST_HEADERS);
        let target = &mut self.target;
        keys.key("strip_path_prefix", &mut target.strip_path_prefix, OrUnset(condition_keys::PATH));
        keys.optional_table("replace_path", &mut target.replace_path);
        keys.key("set_path", &mut target.set_path, OrUnset(Placeholders::LINE));
        keys.key("set_target", &mut target.set_target, OrUnset(Placeholders::LINE));
        keys.key("set_query", &mut target.set_query, OrUnset(Placeholders::LINE));
        keys.key("deny", &mut self.deny, Denial);
        keys.key("close", &mut self.close, Flag);
        keys.optional_table("redirect", &mut self.redirect);
        keys.optional_table("respond", &mut self.respond);
        keys.optional_table("stats", &mut self.stats);
        keys.key("metrics", &mut self.metrics, Flag);
        keys.key("backend", &mut self.backend, OrUnset(Name));
        keys.optional_table("choose_backend", &mut self.choose_backend);
        keys.key("server", &mut self.server, OrUnset(Words::LINE));
        keys.key("allow", &mut self.allow, Flag);
        keys.key("skip_to", &mut self.skip_to, OrUnset(Name));
        keys.key("delay", &mut self.delay, OrUnset(Time::POSITIVE));
        header_edits(&mut self.response_headers, keys, RESPONSE_HEADERS);
        keys.key("set_status", &mut self.set_status, OrUnset(Status::WITH_BODY));
        keys.key("only_from_servers", &mut self.only_from_servers, Flag);
    }
}

fn tallying(tallying: &mut Tallying, keys: &mut impl Visitor) {
    keys.key("track", &mut tallying.track, Headers(Placeholders::LINE));
    keys.key("mark", &mut tallying.mark, Headers(Placeholders::LINE));
}

const REQUEST_HEADERS: [&str; 4] = [
    "delete_request_headers",
    "replace_request_headers",
    "set_request_headers",
    "add_request_headers",
];
const RESPONSE_HEADERS: [&str; 4] = [
    "delete_response_headers",
    "replace_response_headers",
    "set_response_headers",
    "add_response_headers",
];

fn header_edits(edits: &mut HeaderEdits, keys: &mut impl Visitor, names: [&'static str; 4]) {
    let [delete, replace, set, add] = names;
    keys.key(delete, &mut edits.delete, OneOrMore(HeaderName));
    keys.key(replace, &mut edits.replace, Headers(Inline::new()));
    keys.key(set, &mut edits.set, Headers(Placeholders::LINE));
    keys.key(add, &mut edits.add, Headers(OneOrMore(Placeholders::LINE)));
}

impl Table for TcpRule {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("label", &mut self.label, OrUnset(Name));
        keys.table("when", &mut self.when);
        tallying(&mut self.tallying, keys);
        keys.optional_table("rate_limit", &mut self.rate_limit);
        keys.key("deny", &mut self.deny, Flag);
        keys.key("backend", &mut self.backend, OrUnset(Name));
        keys.key("server", &mut self.server, OrUnset(Words::LINE));
        keys.optional_table("choose_backend", &mut self.choose_backend);
        keys.key("allow", &mut self.allow, Flag);
        keys.key("skip_to", &mut self.skip_to, OrUnset(Name));
    }
}

impl Table for Tally {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("of", &mut self.of, Choice::new());
        keys.key("per", &mut self.per, OrUnset(Time::POSITIVE));
        keys.key("expire", &mut self.expire, OrOff(Time::POSITIVE));
        keys.key("max_keys", &mut self.max_keys, Count::POSITIVE);
    }
}

impl Table for BackendChoice {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("name", &mut self.name, Placeholders::LINE);
        keys.required("among", &mut self.among, OneOrMore(Name));
    }
}

impl Table for Compression {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self { encodings: vec![Encoding::Gzip], types: Vec::new(), min_size: 0 }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("encodings", &mut self.encodings, OneOrMore(Choice::new()));
        keys.key("types", &mut self.types, OneOrMore(Words::LINE));
        keys.key("min_size", &mut self.min_size, Size(0..=1 << 30));
    }
}

impl Table for RateLimit {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self { count: 1, per: Duration::from_secs(1), burst: None }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        rate_limit(self, keys, "requests");
    }
}

impl Table for ConnectionLimit {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self(RateLimit::blank())
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        rate_limit(&mut self.0, keys, "connections");
    }
}

fn rate_limit(limit: &mut RateLimit, keys: &mut impl Visitor, unit: &'static str) {
    keys.required(unit, &mut limit.count, Count::POSITIVE);
    keys.key("per", &mut limit.per, Time::POSITIVE);
    keys.key("burst", &mut limit.burst, OrUnset(Count::POSITIVE));
}

impl Table for BasicAuth {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self { realm: "Restricted".into(), file: None, users: Vec::new(), variable: None }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("realm", &mut self.realm, Words::LINE);
        keys.key("users_file", &mut self.file, OrUnset(Passwords));
        keys.list("users", &mut self.users);
        let variable = Words(|name| (!is_token(name)).then_some("is not the name of a variable"));
        keys.key("variable", &mut self.variable, OrUnset(variable));
    }
}

impl Table for User {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        let name = Words(|name| {
            (name.is_empty() || name.contains(':')).then_some("cannot be empty or hold a `:`")
        });
        keys.required("name", &mut self.name, name);
        keys.secret("password", "password_file", &mut self.password);
        keys.secret("password_hash", "password_hash_file", &mut self.password_hash);
    }
}

impl Table for Replacement {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self { regex: None, with: Template::default(), each_item: false }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("regex", &mut self.regex, OrUnset(Expression));
        keys.required("with", &mut self.with, Placeholders::LINE);
        keys.key("each_item", &mut self.each_item, Flag);
    }
}

impl Table for Redirect {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self { location: None, scheme: None, prefix: None, drop_query: false, status: 302 }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("location", &mut self.location, OrUnset(Placeholders::LINE));
        keys.key("scheme", &mut self.scheme, OrUnset(Choice::new()));
        keys.key("prefix", &mut self.prefix, OrUnset(Placeholders::LINE));
        keys.key("drop_query", &mut self.drop_query, Flag);
        keys.key("status", &mut self.status, Status::REDIRECT);
    }
}

impl Table for Respond {
    const IS_INLINE: bool = true;

    fn blank() -> Self {
        Self { status: 200, content: Content::default() }
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("status", &mut self.status, Status::FINAL);
        keys.key("body_template", &mut self.content.template, OrUnset(Placeholders::ANY));
        content(&mut self.content, keys);
    }
}

impl Table for ErrorPage {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.required("status", &mut self.statuses, OneOrMore(Status::ERROR));
        content(&mut self.content, keys);
    }
}

fn content(content: &mut Content, keys: &mut impl Visitor) {
    keys.key("body", &mut content.body, OrUnset(Words::ANY));
    keys.key("body_file", &mut content.file, OrUnset(BodyFile));
    keys.key("response", &mut content.response, OrUnset(ResponseText));
    keys.key("response_file", &mut content.response_file, OrUnset(ResponseFile));
    keys.key("content_type", &mut content.content_type, OrUnset(Words::LINE));
}
