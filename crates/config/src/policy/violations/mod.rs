//! Routes and rules that can't work, or that would do nothing.

mod actions;
mod references;

use std::collections::BTreeMap;

pub(crate) use self::actions::RESERVED;
use super::{BackendChoice, Condition, ErrorPage, Message, Rule, TcpRule, Unfit};
use crate::rules::missing_backend;
use crate::{Config, KeyPath, Listening, Violation, http};

pub(crate) fn violations(config: &Config) -> Vec<Violation> {
    let mut findings = Findings::default();
    for (name, listener) in &config.http.listener {
        let (table, policy) = (KeyPath::of(&["http", "listener", name]), &listener.policy);
        findings.http_listener(&table, listener);
        findings.connection_rules(&table, &policy.connection_rules, config);
        findings.http_rules(&table, &policy.rules, policy.verbatim, config);
        findings.error_pages(&table, &policy.error_pages);
        let routes = policy.rules.iter().map(|rule| (&rule.backend, &rule.choose_backend));
        findings.routes("http", &table, routes, &config.http.backend);
        for (rule, _) in in_list(&table, "rule", &policy.rules).filter(|it| it.1.server.is_some()) {
            findings.add(rule.join("server"), "only a backend's rules can choose a server");
        }
    }
    for (name, backend) in &config.http.backend {
        let (table, policy) = (KeyPath::of(&["http", "backend", name]), &backend.policy);
        findings.http_rules(&table, &policy.rules, policy.verbatim, config);
        findings.error_pages(&table, &policy.error_pages);
        for (key, rule) in in_list(&table, "rule", &policy.rules) {
            if rule.backend.is_some() || rule.choose_backend.is_some() {
                findings.add(key.join("backend"), "only a listener's rules can choose a backend");
            }
            findings.server(key.join("server"), rule.server.as_deref(), &backend.pooling);
        }
    }
    for (name, listener) in &config.tcp.listener {
        let (table, policy) = (KeyPath::of(&["tcp", "listener", name]), &listener.policy);
        let denies_all = policy.rules.iter().any(|it| it.deny && it.when == Condition::default());
        let can_do_without = denies_all || policy.backends().count() > 0;
        findings.default_backend(&table, &listener.listening, can_do_without);
        findings.connection_rules(&table, &policy.connection_rules, config);
        findings.tcp_rules(&table, "rule", &policy.rules, listener.entrance.tls.is_some(), config);
        let routes = policy.rules.iter().map(|rule| (&rule.backend, &rule.choose_backend));
        findings.routes("tcp", &table, routes, &config.tcp.backend);
    }
    findings.tallies(config);
    findings.0
}

fn in_list<T>(
    table: &KeyPath,
    name: &str,
    list: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = (KeyPath, T)> {
    let key = table.join(name);
    list.into_iter().enumerate().map(move |(index, element)| (key.element(index), element))
}

fn asks_for_certificate(rule: &TcpRule) -> bool {
    rule.when.parts().iter().any(|it| it.client_certificate.is_some() || !it.client_name.is_empty())
}

#[derive(Default)]
struct Findings(Vec<Violation>);

impl Findings {
    fn add(&mut self, key: KeyPath, message: impl Into<String>) {
        self.0.push(Violation::new(key, message));
    }

    fn advise(&mut self, key: KeyPath, message: impl Into<String>, help: &str) {
        self.0.push(Violation::new(key, message).help(help));
    }

    /// `set` are keys of `table` that exclude each other.
    fn at_most_one(&mut self, table: &KeyPath, set: &[&str]) {
        if let [first, second, ..] = set {
            self.add(table.join(second), format!("`{first}` and `{second}` cannot both be set"));
        }
    }

    fn http_listener(&mut self, table: &KeyPath, listener: &http::Listener) {
        let (policy, proxies) = (&listener.policy, &listener.listening.proxies);
        self.default_backend(table, &listener.listening, !policy.rules.is_empty());
        if let Some(name) = &policy.request_id {
            self.header_name(table.join("request_id"), "add", name);
        }
        let is_asked = policy.forwarded_headers
            || policy.request_id.is_some()
            || proxies.header_senders().is_some();
        if !proxies.trusted.is_empty() && !is_asked {
            let help = "set `forwarded_headers`, `request_id` or `accept_proxy`";
            let message = "`trusted_proxies` does nothing, since nothing is taken from a proxy";
            self.advise(table.join("trusted_proxies"), message, help);
        }
    }

    fn default_backend(&mut self, table: &KeyPath, listening: &Listening, can_do_without: bool) {
        if listening.backend.is_none() && !can_do_without {
            let message = format!("`[{table}]` has no `backend`, which it needs");
            self.0.push(Violation::new(table.clone(), message).related(table.join("backend")));
        }
    }

    fn routes<'a, B>(
        &mut self,
        protocol: &str,
        table: &KeyPath,
        routes: impl Iterator<Item = (&'a Option<String>, &'a Option<BackendChoice>)>,
        backends: &BTreeMap<String, B>,
    ) {
        for (rule, (wanted, choice)) in in_list(table, "rule", routes) {
            let wanted = wanted.as_deref();
            self.0.extend(wanted.and_then(|it| missing_backend(protocol, &rule, it, backends)));
            for name in
                choice.iter().flat_map(|it| &it.among).filter(|it| !backends.contains_key(*it))
            {
                self.add(
                    rule.join("choose_backend"),
                    format!("there is no `[{protocol}.backend.{name}]`"),
                );
            }
        }
    }

    fn http_rules(&mut self, table: &KeyPath, rules: &[Rule], is_verbatim: bool, config: &Config) {
        let mut last = None;
        for (key, rule) in in_list(table, "rule", rules) {
            self.condition(&key, &rule.when);
            self.message(&key, &rule.when);
            self.actions(&key, rule, is_verbatim);
            self.tallying(&key, &rule.tallying, config);
            self.placeholders(&key, rule.templates(), config);
            last = last.filter(|_| rule.label.is_none());
            if rule.acts_on_request() {
                self.ending(&key, &rule.when, &rule.endings(), &mut last);
            } else if !rule.acts_on_response() {
                self.no_action(key);
            }
        }
        let jumps: Vec<_> = rules.iter().map(|rule| [&rule.label, &rule.skip_to]).collect();
        self.labels(table, "rule", &jumps);
    }

    fn error_pages(&mut self, table: &KeyPath, pages: &[ErrorPage]) {
        let mut taken = Vec::new();
        for (key, page) in in_list(table, "error_page", pages) {
            self.content(&key, &page.content);
            if page.content.sources().is_empty() {
                self.add(key.clone(), "an error page needs a `body` or a `body_file`");
            }
            if let Some(status) = page.statuses.iter().find(|status| taken.contains(*status)) {
                self.add(key.join("status"), format!("there is already a page for {status}"));
            }
            taken.extend_from_slice(&page.statuses);
        }
    }

    fn connection_rules(&mut self, table: &KeyPath, rules: &[TcpRule], config: &Config) {
        self.tcp_rules(table, "connection_rule", rules, true, config);
        for (key, rule) in in_list(table, "connection_rule", rules) {
            if rule.backends().next().is_some() {
                self.advise(key, "a connection rule cannot choose a backend", "make it a `rule`");
            } else if rule.payload_size().is_some() {
                self.advise(
                    key,
                    "connection rules run before any byte is read",
                    "make it a `rule`",
                );
            } else if rule.looks_at_tls() || asks_for_certificate(rule) {
                self.advise(
                    key.join("when"),
                    "connection rules run before TLS",
                    "make it a `rule`",
                );
            }
        }
    }

    fn tcp_rules(
        &mut self,
        table: &KeyPath,
        list: &str,
        rules: &[TcpRule],
        ends_tls: bool,
        config: &Config,
    ) {
        let mut last = None;
        for (key, rule) in in_list(table, list, rules) {
            self.condition(&key, &rule.when);
            self.tallying(&key, &rule.tallying, config);
            self.placeholders(&key, rule.templates(), config);
            last = last.filter(|_| rule.label.is_none());
            self.ending(&key, &rule.when, &rule.endings(), &mut last);
            if !ends_tls && asks_for_certificate(rule) {
                let message = "only a listener that ends TLS itself sees a client's certificate";
                self.0.push(Violation::new(key.join("when"), message).related(table.join("tls")));
            }
            if let Some(backend) = rule.backend.as_ref().and_then(|it| config.tcp.backend.get(it)) {
                self.server(key.join("server"), rule.server.as_deref(), &backend.pooling);
            } else if rule.server.is_some() && rule.backend.is_none() {
                self.add(key.join("server"), "`server` needs a `backend` beside it");
            }
            if rule.endings().is_empty() && rule.rate_limit.is_none() && rule.tallying.is_empty() {
                self.no_action(key);
            }
        }
        let jumps: Vec<_> = rules.iter().map(|rule| [&rule.label, &rule.skip_to]).collect();
        self.labels(table, list, &jumps);
    }

    fn no_action(&mut self, rule: KeyPath) {
        self.advise(rule, "this rule has no action", "add one, such as `backend` or `deny`");
    }

    /// `last` is an earlier rule that nothing gets past.
    fn ending<M: Default + PartialEq>(
        &mut self,
        rule: &KeyPath,
        when: &Condition<M>,
        endings: &[&str],
        last: &mut Option<KeyPath>,
    ) {
        self.at_most_one(rule, endings);
        if let Some(last) = last {
            let violation = Violation::new(rule.clone(), "this rule is never reached");
            let help = "a rule above has no `when` and ends the walk; put this one before it";
            self.0.push(violation.help(help).related(last.clone()));
        } else if *when == Condition::default() && endings.iter().any(|it| *it != "stats") {
            *last = Some(rule.clone());
        }
    }

    fn condition<M: Default + PartialEq>(&mut self, rule: &KeyPath, when: &Condition<M>) {
        let most = Condition::<M>::MAX_DEPTH;
        if when.depth() > most {
            self.add(rule.join("when"), format!("conditions nest at most {most} deep"));
        }
        if when.parts()[1..].contains(&&Condition::default()) {
            self.add(rule.join("when"), "a condition in `all`, `any` or `not` is empty");
        }
        for comparison in when.parts().into_iter().filter_map(|part| part.compare.as_ref()) {
            let Some(Err(Unfit { index, fault })) = comparison.matcher() else { continue };
            let entry = match (index.checked_sub(comparison.with.len()), &comparison.with_file) {
                (Some(index), Some(file)) => format!("entry {} of {:?}", index + 1, file.path),
                _ => format!("value {} of `with`", index + 1),
            };
            self.add(rule.join("when"), format!("{entry} {fault}"));
        }
    }

    fn message(&mut self, rule: &KeyPath, when: &Condition<Message>) {
        let is_idle = |Message { path, query, header, response_header, ignore_case, .. }: &_| {
            *ignore_case
                && (path.is_empty() && query.is_empty())
                && (header.is_empty() && response_header.is_empty())
        };
        if when.parts().iter().any(|part| is_idle(&part.message)) {
            let help = "put it beside a test of the path, the query or a header; a host's case \
                        never counts";
            self.advise(rule.join("when"), "`ignore_case` has nothing to apply to", help);
        }
    }
}
