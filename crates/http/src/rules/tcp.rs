//! The rules for whole connections: a TCP listener's, and the connection rules of any listener.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use stillwell_config::policy::TcpRule;
use stillwell_runtime::{Card, Client, Counters, Metric, Origin, Runtime};
use strum::{IntoStaticStr, VariantArray};

use super::Venue;
use super::condition::Condition;
use super::facts::{Facts, Visitor};
use super::rate::{Legacy, Limiter};
use super::render::Scope;
use super::tally::Tracks;

const OUTCOMES: Metric =
    Metric::new("stillwell_tcp_rule_outcomes_total", "Connections, by what the rules made of them");

pub(crate) struct TcpRules {
    venue: Venue,
    rules: Vec<Rule>,
    outcomes: Counters<Outcome>,
}

struct Rule {
    config: TcpRule,
    when: Condition,
    limiter: Option<Arc<Limiter>>,
}

pub(crate) enum Verdict<'r> {
    /// With the server that a rule prefers.
    Backend(&'r str, Option<&'r str>),
    /// The listener's own backend, if it has one.
    Default,
    Refuse,
}

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Passed,
    Denied,
    RateLimited,
}

impl TcpRules {
    /// `None` if there are none.
    pub(crate) fn new(
        runtime: &Runtime,
        venue: &Venue,
        configs: &[TcpRule],
        before: Option<&Self>,
    ) -> Option<Self> {
        let before = before.into_iter().flat_map(|it| &it.rules);
        let mut legacy = Legacy::of(before.map(|rule| (&rule.config.when, &rule.limiter)));
        let rules = configs.iter().map(|config| Rule {
            config: config.clone(),
            when: Condition::of_tcp(&config.when),
            limiter: config.rate_limit.map(|limit| legacy.limiter(&config.when, limit.0)),
        });
        let labels = vec![("listener", venue.listener.clone())];
        (!configs.is_empty()).then(|| Self {
            venue: venue.clone(),
            rules: rules.collect(),
            outcomes: runtime.metrics().counters(OUTCOMES, &labels, "outcome"),
        })
    }

    /// For connection rules: whether `client` may go on. If not, it has been reset.
    #[inline(never)]
    pub(crate) fn admit(&self, client: &mut Client) -> bool {
        let (outcome, _) = self.walk(&client.origin(), b"", &client.card, Instant::now());
        if outcome != Outcome::Passed {
            self.outcomes.count(outcome);
            client.stream.reset();
        }
        outcome == Outcome::Passed
    }

    pub(crate) fn judge(
        &self,
        origin: &Origin,
        payload: &[u8],
        card: &Card,
        now: Instant,
    ) -> Verdict<'_> {
        let (outcome, verdict) = self.walk(origin, payload, card, now);
        self.outcomes.count(outcome);
        verdict
    }

    /// The client stays tracked for as long as it has its `card`.
    fn walk(
        &self,
        origin: &Origin,
        payload: &[u8],
        card: &Card,
        now: Instant,
    ) -> (Outcome, Verdict<'_>) {
        let mut visitor = Visitor::new(origin, &self.venue);
        visitor.payload = payload;
        let (facts, mut landing) = (Facts::of(&visitor, None, None), None);
        for Rule { config, when, limiter } in &self.rules {
            landing.take_if(|label| config.label.as_ref() == Some(*label));
            if landing.is_some() || !when.holds(&facts) {
                continue;
            }
            let scope = Scope::new(&facts, when);
            if !config.tallying.is_empty()
                && let Some(tracks) = card.keep(RefCell::<Tracks>::default)
            {
                tracks.borrow_mut().follow(&config.tallying, &scope);
            }
            if limiter.as_ref().is_some_and(|it| it.take(visitor.source(), now).is_err()) {
                return (Outcome::RateLimited, Verdict::Refuse);
            } else if config.deny {
                return (Outcome::Denied, Verdict::Refuse);
            } else if let Some(backend) = &config.backend {
                return (Outcome::Passed, Verdict::Backend(backend, config.server.as_deref()));
            } else if let Some(choice) = &config.choose_backend {
                let wanted = scope.text(&choice.name);
                let found = choice.among.iter().find(|name| name.as_bytes() == wanted);
                return (
                    Outcome::Passed,
                    found.map_or(Verdict::Default, |it| Verdict::Backend(it, None)),
                );
            } else if config.allow {
                break;
            }
            landing = config.skip_to.as_ref();
        }
        (Outcome::Passed, Verdict::Default)
    }
}
