//! Whether a further attempt is allowed, and the count of those that were and were not.

use std::sync::Mutex;
use std::time::Duration;

use stillwell_config::balance::{Balancing, RetryOn};
use stillwell_pool::Source;
use stillwell_pool::balance::{Allowance, RetryBudget};
use strum::{IntoStaticStr, VariantArray};

use super::Terms;
use crate::runtime::lock;
use crate::{Counters, Metric, Metrics};

const DENIED: Metric =
    Metric::new("stillwell_retries_denied_total", "Retries on another server that a limit forbade");

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Retry {
    /// A connection died before the first byte of the response.
    ConnectionLost,
    /// A connection took not a byte of the request.
    Unsent,
    /// A server could not be dialled.
    Unreachable,
    /// An HTTP/2 server has said that it never ran the request.
    Refused,
    ResponseTimeout,
    /// A response had one of `retry_statuses`.
    Status,
    /// What a server sent was no response.
    BadResponse,
}

/// Named after the key that stood in the way.
#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Denial {
    Retries,
    RetryBudget,
}

pub(super) struct Retries {
    rules: Mutex<Rules>,
    /// Every attempt that reaches a server is one of these.
    leases: Counters<Source>,
    made: Counters<Retry>,
    denied: Counters<Denial>,
}

struct Rules {
    limit: u32,
    pause: Option<Duration>,
    occasions: Vec<RetryOn>,
    /// It keeps its books even while it is not in force.
    budget: RetryBudget,
    is_budgeted: bool,
}

impl Retries {
    /// It allows none until [`Self::reconfigure`].
    pub(super) fn new(metrics: &Metrics, terms: Terms<'_>, leases: Counters<Source>) -> Self {
        let backend = ("backend", terms.name.to_owned());
        let budget = RetryBudget::new(Allowance { percent: 0, minimum: 0 });
        Self {
            rules: Mutex::new(Rules {
                limit: 0,
                pause: None,
                occasions: Vec::new(),
                budget,
                is_budgeted: true,
            }),
            leases,
            made: metrics.counters(terms.retries, &vec![backend.clone()], "reason"),
            denied: metrics.counters(
                DENIED,
                &vec![("protocol", terms.protocol.to_owned()), backend],
                "reason",
            ),
        }
    }

    pub(super) fn reconfigure(&self, balancing: &Balancing) {
        let rules = &mut *lock(&self.rules);
        (rules.limit, rules.occasions) = (balancing.retries, balancing.retry_on.clone());
        rules.pause = balancing.retry_pause;
        rules.is_budgeted = balancing.retry_budget.is_some();
        let (percent, minimum) = (balancing.retry_budget.unwrap_or(0), balancing.min_retry_budget);
        rules.budget.set_allowance(Allowance { percent, minimum });
    }

    pub(super) fn pause(&self) -> Option<Duration> {
        lock(&self.rules).pause
    }

    pub(super) fn covers(&self, reason: Retry) -> bool {
        lock(&self.rules).occasions.contains(&match reason {
            Retry::Refused | Retry::Status => return true,
            Retry::BadResponse => RetryOn::BadResponse,
            Retry::Unreachable | Retry::Unsent => RetryOn::Unreachable,
            Retry::ConnectionLost => RetryOn::ConnectionLost,
            Retry::ResponseTimeout => RetryOn::ResponseTimeout,
        })
    }

    /// Adds one to the retries that a request has `made`, if it may make another and `pay` agrees.
    pub(super) fn grant(&self, made: &mut u32, pay: impl FnOnce() -> bool) -> bool {
        let limit = lock(&self.rules).limit;
        let denial = match *made < limit {
            true => (!pay()).then_some(Denial::RetryBudget),
            false => Some(Denial::Retries),
        };
        *made += u32::from(denial.is_none());
        denial.inspect(|&denial| self.denied.count(denial)).is_none()
    }

    pub(super) fn count(&self, reason: Retry) {
        self.made.count(reason);
    }

    pub(super) fn spend(&self) -> bool {
        let mut rules = lock(&self.rules);
        !rules.is_budgeted || rules.budget.spend(self.attempts())
    }

    pub(super) fn note_repeat(&self) {
        lock(&self.rules).budget.note_repeat();
    }

    pub(super) fn tick(&self) {
        lock(&self.rules).budget.tick(self.attempts());
    }

    pub(super) fn attempts(&self) -> u64 {
        Source::VARIANTS.iter().map(|&source| self.leases.get(source)).sum()
    }
}
