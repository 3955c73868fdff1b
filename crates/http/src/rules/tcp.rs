//! The rules of a TCP listener.

use std::sync::Arc;
use std::time::Instant;

use stillwell_config::policy::{TcpPolicy, TcpRule};
use stillwell_runtime::{Counters, Metric, Origin, Runtime};
use strum::{IntoStaticStr, VariantArray};

use super::condition::Condition;
use super::facts::{Facts, Visitor};
use super::rate::{Legacy, Limiter};

const OUTCOMES: Metric =
    Metric::new("stillwell_tcp_rule_outcomes_total", "Connections, by what the rules made of them");

pub(crate) struct TcpRules {
    rules: Vec<Rule>,
    outcomes: Counters<Outcome>,
}

struct Rule {
    config: TcpRule,
    when: Condition,
    limiter: Option<Arc<Limiter>>,
}

pub(crate) enum Verdict<'r> {
    Backend(&'r str),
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
        listener: &str,
        policy: &TcpPolicy,
        before: Option<&Self>,
    ) -> Option<Self> {
        let before = before.into_iter().flat_map(|it| &it.rules);
        let mut legacy = Legacy::of(before.map(|rule| (&rule.config.when, &rule.limiter)));
        let rules = policy.rules.iter().map(|config| Rule {
            config: config.clone(),
            when: Condition::of_tcp(&config.when),
            limiter: config.rate_limit.map(|limit| legacy.limiter(&config.when, limit.0)),
        });
        let labels = vec![("listener", listener.to_owned())];
        (!policy.rules.is_empty()).then(|| Self {
            rules: rules.collect(),
            outcomes: runtime.metrics().counters(OUTCOMES, &labels, "outcome"),
        })
    }

    pub(crate) fn judge(&self, origin: &Origin, now: Instant) -> Verdict<'_> {
        let (outcome, verdict) = self.walk(&Visitor::new(origin), now);
        self.outcomes.count(outcome);
        verdict
    }

    fn walk(&self, visitor: &Visitor<'_>, now: Instant) -> (Outcome, Verdict<'_>) {
        let facts = Facts::of(visitor, None, None);
        for rule in self.rules.iter().filter(|rule| rule.when.holds(&facts)) {
            if rule.limiter.as_ref().is_some_and(|it| it.take(visitor.source(), now).is_err()) {
                return (Outcome::RateLimited, Verdict::Refuse);
            } else if rule.config.deny {
                return (Outcome::Denied, Verdict::Refuse);
            } else if let Some(backend) = &rule.config.backend {
                return (Outcome::Passed, Verdict::Backend(backend));
            } else if rule.config.allow {
                break;
            }
        }
        (Outcome::Passed, Verdict::Default)
    }
}
