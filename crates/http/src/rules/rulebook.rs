//! The rules of one listener or backend, made ready to run.

use std::sync::Arc;

use stillwell_config::policy::{
    self, Compression, Content, ErrorPage, Family, Piece, Placeholder, Template,
};

use super::auth::Gate;
use super::condition::Condition;
use super::facts::Facts;
use super::rate::{Legacy, Limiter};
use super::render::Scope;

pub(super) struct Rulebook {
    pub(super) rules: Vec<Rule>,
    /// Some rule judges the path or rewrites it, so it must be in its normal form first.
    pub(super) needs_normal_path: bool,
    error_pages: Vec<ErrorPage>,
    is_verbatim: bool,
}

pub(super) struct Rule {
    pub(super) config: policy::Rule,
    pub(super) when: Condition,
    pub(super) limiter: Option<Arc<Limiter>>,
    pub(super) gate: Option<Gate>,
    pub(super) location: Option<Template>,
    pub(super) compression: Option<Arc<Compression>>,
    /// The index of the rule that it skips to.
    pub(super) landing: Option<usize>,
    is_verbatim: bool,
    pub(super) acts_on_request: bool,
    pub(super) acts_on_response: bool,
    pub(super) counts_responses: bool,
    /// Its condition can't be judged before then.
    pub(super) awaits_response: bool,
    /// What it does to the response depends on the request.
    pub(super) recalls_request: bool,
}

impl Rulebook {
    /// It keeps what the one `before` knows of sources and of passwords, as far as that still holds.
    pub(super) fn new(
        rules: &[policy::Rule],
        error_pages: &[ErrorPage],
        is_verbatim: bool,
        before: Option<&Self>,
    ) -> Self {
        let before = before.map_or(&[][..], |book| &book.rules);
        let mut legacy = Legacy::of(before.iter().map(|rule| (&rule.config.when, &rule.limiter)));
        let gates: Vec<_> = before.iter().filter_map(|rule| rule.gate.as_ref()).collect();
        let rules_now = rules.iter().map(|rule| {
            let limiter = rule.rate_limit.map(|limit| legacy.limiter(&rule.when, limit));
            let gate = rule.basic_auth.as_ref().map(|it| Gate::new(it, &gates));
            let is_landing = |it: &policy::Rule| it.label.is_some() && it.label == rule.skip_to;
            let landing = rules.iter().position(is_landing);
            Rule { landing, ..Rule::new(rule, limiter, gate, is_verbatim) }
        });
        Self {
            rules: rules_now.collect(),
            needs_normal_path: !is_verbatim
                && (rules.iter())
                    .any(|rule| rule.when.looks_at_path() || rule.target.changes_path()),
            error_pages: error_pages.to_vec(),
            is_verbatim,
        }
    }

    pub(super) fn is_made_of(&self, policy: &policy::BackendPolicy) -> bool {
        self.rules.iter().map(|rule| &rule.config).eq(&policy.rules)
            && (&self.error_pages, self.is_verbatim) == (&policy.error_pages, policy.verbatim)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.error_pages.is_empty()
    }

    pub(super) fn error_page(&self, status: u16) -> Option<&Content> {
        let page = self.error_pages.iter().find(|page| page.statuses.contains(&status));
        page.map(|page| &page.content)
    }

    /// The headers of a request that some rule has a say in.
    pub(super) fn edited_headers(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(|rule| rule.config.request_headers.names()).map(|(_, name)| name)
    }
}

impl Rule {
    fn new(
        config: &policy::Rule,
        limiter: Option<Arc<Limiter>>,
        gate: Option<Gate>,
        is_verbatim: bool,
    ) -> Self {
        // A later rule may yet decide these.
        let is_open = |it: &Piece| {
            matches!(
                it.bare(),
                Piece::Named(Family::Variable, _) | Piece::Value(Placeholder::Backend)
            )
        };
        let awaits_response = config.when.looks_at_response()
            || !config.acts_on_request()
                && config.when.compared().flat_map(Template::pieces).any(is_open);
        Self {
            config: config.clone(),
            when: Condition::of_http(&config.when, is_verbatim),
            limiter,
            gate,
            location: config.redirect.as_ref().map(policy::Redirect::template),
            compression: config.compress.clone().map(Arc::new),
            landing: None,
            is_verbatim,
            acts_on_request: config.acts_on_request(),
            acts_on_response: config.acts_on_response(),
            counts_responses: config.counts_responses(),
            awaits_response,
            recalls_request: awaits_response
                || config.counts_responses()
                || config.response_headers.has_placeholders(),
        }
    }

    pub(super) fn scope<'s>(&'s self, facts: &'s Facts<'s>) -> Scope<'s> {
        Scope::new(facts, &self.when).verbatim(self.is_verbatim)
    }
}
