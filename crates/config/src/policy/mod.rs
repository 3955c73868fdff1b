//! Routes and rules.

mod action;
mod condition;
mod filter;
mod matcher;
mod passwords;
mod pattern;
mod tally;
mod template;
mod violations;
mod whole_response;

use std::time::Duration;

pub use self::action::{
    BackendChoice, Compression, ConnectionLimit, Content, ContentFile, Encoding, ErrorPage,
    HeaderEdits, RateLimit, Redirect, Replacement, Respond, Scheme, TargetEdits,
};
pub use self::condition::{Condition, Fields, Message, Texts};
pub(crate) use self::filter::quoted;
pub use self::filter::{Filter, Map};
pub use self::matcher::{Comparison, ListFile, Matcher, Method, Unfit, address_in, number_in};
pub(crate) use self::matcher::{network, range};
pub use self::passwords::{BasicAuth, PasswordFile, User};
pub(crate) use self::passwords::{HASH_HELP, hash_fault};
pub use self::pattern::Pattern;
pub use self::tally::{Counted, Tally, Tallying};
pub(crate) use self::template::is_name;
pub use self::template::{Family, Piece, Place, Placeholder, Template};
pub(crate) use self::violations::{RESERVED, violations};
pub use self::whole_response::WholeResponse;
use crate::Config;

/// What an HTTP listener does with a request besides passing it to its `backend`.
#[derive(Clone, Debug, PartialEq)]
pub struct ListenerPolicy {
    /// Whether X-Forwarded-For and X-Forwarded-Proto are written, and read from trusted proxies.
    pub forwarded_headers: bool,
    /// The header that carries each request's id.
    pub request_id: Option<String>,
    /// Whether servers get a path in the normal form in which rules have judged it.
    pub normalize_path: bool,
    /// Whether its rules take paths and placeholders as the client has spelt them.
    pub verbatim: bool,
    /// They run before TLS, and choose no backend.
    pub connection_rules: Vec<TcpRule>,
    pub rules: Vec<Rule>,
    pub error_pages: Vec<ErrorPage>,
}

impl Default for ListenerPolicy {
    fn default() -> Self {
        Self {
            forwarded_headers: false,
            request_id: None,
            normalize_path: true,
            verbatim: false,
            connection_rules: Vec::new(),
            rules: Vec::new(),
            error_pages: Vec::new(),
        }
    }
}

impl ListenerPolicy {
    /// The names that its rules route to, with repeats.
    pub fn backends(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(Rule::backends)
    }
}

/// What an HTTP backend does with the requests that it is given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackendPolicy {
    pub verbatim: bool,
    pub rules: Vec<Rule>,
    pub error_pages: Vec<ErrorPage>,
}

/// The actions are in the order in which they apply. At most one of those from `deny` to `skip_to`
/// is set, and all but that last end the walk through the rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// What `skip_to` knows it by.
    pub label: Option<String>,
    pub when: Condition<Message>,
    pub tallying: Tallying,
    pub rate_limit: Option<RateLimit>,
    pub basic_auth: Option<BasicAuth>,
    pub set_variables: Vec<(String, Template)>,
    pub set_source: Option<Template>,
    pub set_request_id: Option<Template>,
    /// Of its line in the traffic log.
    pub log_level: Option<crate::log::LineLevel>,
    pub compress: Option<Compression>,
    pub ignore_sticky: bool,
    pub request_headers: HeaderEdits,
    pub target: TargetEdits,
    /// With the status of the answer.
    pub deny: Option<u16>,
    pub close: bool,
    pub redirect: Option<Redirect>,
    pub respond: Option<Respond>,
    /// A rule that has it applies only to the page's targets.
    pub stats: Option<crate::stats::Page>,
    /// Whether it answers with the metrics.
    pub metrics: bool,
    pub backend: Option<String>,
    pub choose_backend: Option<BackendChoice>,
    pub server: Option<String>,
    pub allow: bool,
    pub skip_to: Option<String>,
    /// How long the rule's own answer is held back.
    pub delay: Option<Duration>,
    pub response_headers: HeaderEdits,
    pub set_status: Option<u16>,
    /// Whether the proxy's own answers are left alone.
    pub only_from_servers: bool,
}

impl Rule {
    /// A rule that doesn't can only change the response, and applies even after the walk has ended.
    pub fn acts_on_request(&self) -> bool {
        self.rate_limit.is_some()
            || self.basic_auth.is_some()
            || !self.tallying.is_empty() && !self.counts_responses()
            || self.takes_notes()
            || self.edits_request()
            || !self.endings().is_empty()
    }

    pub fn acts_on_response(&self) -> bool {
        !self.response_headers.is_empty() || self.set_status.is_some() || self.counts_responses()
    }

    /// Whether its `tallying` waits for the response.
    pub fn counts_responses(&self) -> bool {
        !self.tallying.is_empty() && (self.only_from_servers || self.when.looks_at_response())
    }

    /// Whether it changes what is known of a request, rather than the request.
    pub fn takes_notes(&self) -> bool {
        !self.set_variables.is_empty()
            || self.set_source.is_some()
            || self.set_request_id.is_some()
            || self.log_level.is_some()
            || self.compress.is_some()
            || self.ignore_sticky
    }

    pub fn backends(&self) -> impl Iterator<Item = &str> {
        let among = self.choose_backend.iter().flat_map(|choice| &choice.among);
        self.backend.iter().chain(among).map(String::as_str)
    }

    /// All that it has, those of its condition included.
    fn templates(&self) -> impl Iterator<Item = &Template> {
        let redirect = self.redirect.iter().flat_map(|it| it.location.iter().chain(&it.prefix));
        (self.when.compared())
            .chain(self.tallying.entries().chain(&self.set_variables).map(|(_, value)| value))
            .chain(self.set_source.iter().chain(&self.set_request_id).chain(redirect))
            .chain(self.request_headers.templates().chain(self.target.templates()))
            .chain(self.respond.iter().flat_map(|it| &it.content.template))
            .chain(self.choose_backend.iter().map(|it| &it.name))
            .chain(self.response_headers.templates())
    }

    pub fn edits_request(&self) -> bool {
        !self.request_headers.is_empty() || !self.target.is_empty()
    }

    /// The keys that are set, of those that end the walk.
    fn endings(&self) -> Vec<&'static str> {
        those_set([
            ("deny", self.deny.is_some()),
            ("close", self.close),
            ("redirect", self.redirect.is_some()),
            ("respond", self.respond.is_some()),
            ("stats", self.stats.is_some()),
            ("metrics", self.metrics),
            ("backend", self.backend.is_some()),
            ("choose_backend", self.choose_backend.is_some()),
            ("server", self.server.is_some()),
            ("allow", self.allow),
            ("skip_to", self.skip_to.is_some()),
        ])
    }
}

/// What a TCP listener does with a connection besides passing it to its `backend`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TcpPolicy {
    /// They run before TLS and before any byte is waited for, and choose no backend.
    pub connection_rules: Vec<TcpRule>,
    pub rules: Vec<TcpRule>,
}

impl TcpPolicy {
    /// Whether a client's first bytes must be known before the rules can judge it.
    pub fn looks_at_tls(&self) -> bool {
        self.rules.iter().any(TcpRule::looks_at_tls)
    }

    /// How many of a client's first bytes the rules want to see, if any.
    pub fn payload_size(&self) -> Option<usize> {
        self.rules.iter().filter_map(TcpRule::payload_size).max()
    }

    /// The names that its rules route to, with repeats.
    pub fn backends(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(TcpRule::backends)
    }
}

/// As a [`Rule`], for a connection whose bytes mean nothing to us.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TcpRule {
    pub label: Option<String>,
    pub when: Condition<()>,
    pub tallying: Tallying,
    pub rate_limit: Option<ConnectionLimit>,
    pub deny: bool,
    pub backend: Option<String>,
    /// One of `backend`'s.
    pub server: Option<String>,
    pub choose_backend: Option<BackendChoice>,
    pub allow: bool,
    pub skip_to: Option<String>,
}

impl TcpRule {
    fn payload_size(&self) -> Option<usize> {
        const MOST: usize = 16 * 1024;
        let pieces = self.templates().flat_map(Template::pieces);
        let payloads = pieces.filter(|it| *it.bare() == Piece::Value(Placeholder::Payload));
        let sizes = payloads.map(|piece| match piece.filters() {
            [Filter::Slice(start, length), ..] => start.saturating_add(*length) as usize,
            _ => 1,
        });
        sizes.max().map(|size| size.clamp(1, MOST))
    }

    fn looks_at_tls(&self) -> bool {
        let mut pieces = self.templates().flat_map(Template::pieces).map(Piece::bare);
        self.when.parts().iter().any(|part| part.tls.is_some() || !part.sni.is_empty())
            || pieces.any(|it| matches!(it, Piece::Value(Placeholder::Sni | Placeholder::Tls)))
    }

    fn endings(&self) -> Vec<&'static str> {
        those_set([
            ("deny", self.deny),
            ("backend", self.backend.is_some()),
            ("choose_backend", self.choose_backend.is_some()),
            ("allow", self.allow),
            ("skip_to", self.skip_to.is_some()),
        ])
    }

    fn backends(&self) -> impl Iterator<Item = &str> {
        let among = self.choose_backend.iter().flat_map(|choice| &choice.among);
        self.backend.iter().chain(among).map(String::as_str)
    }

    fn templates(&self) -> impl Iterator<Item = &Template> {
        (self.when.compared())
            .chain(self.tallying.entries().map(|(_, key)| key))
            .chain(self.choose_backend.iter().map(|it| &it.name))
    }
}

impl Config {
    /// The backends whose servers some rule counts. They are checked even if nothing leads to them.
    pub fn watched_backends(&self) -> Vec<&str> {
        let (http, tcp) = (self.http.listener.values(), self.tcp.listener.values());
        let of_backends = self.http.backend.values().flat_map(|it| &it.policy.rules);
        let rules = http.clone().flat_map(|it| &it.policy.rules).chain(of_backends);
        let tcp_rules = (http.flat_map(|it| &it.policy.connection_rules))
            .chain(tcp.flat_map(|it| it.policy.connection_rules.iter().chain(&it.policy.rules)));
        let templates =
            rules.flat_map(Rule::templates).chain(tcp_rules.flat_map(TcpRule::templates));
        let watched = templates.flat_map(Template::pieces).filter_map(|piece| match piece.bare() {
            Piece::Named(Family::Servers, name) => name.split('/').next(),
            _ => None,
        });
        watched.collect()
    }
}

fn those_set<const N: usize>(keys: [(&'static str, bool); N]) -> Vec<&'static str> {
    keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key)).collect()
}

/// Whether `text` can be the name of a header, a method or a cookie (RFC 9110, section 5.6.2).
pub(crate) fn is_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(is_allowed)
}
