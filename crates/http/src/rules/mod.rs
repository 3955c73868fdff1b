//! Routes and rules.
//!
//! A request's [`passage`] walks the [`rulebook`] of its listener, and then that of its backend. Each
//! rule's [`condition`] asks for [`facts`], and its [`edits`] [`render`] them into the head. What all
//! listeners share, such as each [`tally`], is in the [`commons`]. Only [`auth`] ever waits.

mod auth;
mod commons;
mod condition;
mod edits;
mod facts;
mod forwarded;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod passage;
mod path;
mod placeholders;
mod rate;
mod render;
mod rulebook;
mod tally;
mod tcp;
mod value;
mod values;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use stillwell_config::transport::Peers;
use stillwell_config::{Section, http};
use stillwell_runtime::{Counters, Metric, Metrics};
use strum::{IntoStaticStr, VariantArray};

pub(crate) use self::commons::{Commons, Venue};
pub(crate) use self::passage::{Decision, Passage};
use self::rulebook::Rulebook;
pub(crate) use self::tcp::{TcpRules, Verdict};
use crate::Backends;
use crate::backend::Backend;

const OUTCOMES: Metric =
    Metric::new("stillwell_http_rule_outcomes_total", "Requests, by what the rules made of them");

/// One for each backend, so that its rules exist once however many listeners lead to it.
#[derive(Default)]
pub(crate) struct Routes(BTreeMap<String, Route>);

impl Routes {
    /// Those of the next configuration.
    pub(crate) fn next(
        &self,
        section: &Section<http::Listener, http::Backend>,
        backends: &Backends,
    ) -> Self {
        let routes = section.backend.iter().filter_map(|(name, http::Backend { policy, .. })| {
            let (rules, pages) = (&policy.rules, &policy.error_pages);
            let book = match self.get(name).map(|route| &route.book) {
                Some(same) if same.is_made_of(policy) => Arc::clone(same),
                before => {
                    Arc::new(Rulebook::new(rules, pages, policy.verbatim, before.map(Arc::as_ref)))
                }
            };
            Some((name.clone(), Route { backend: Arc::clone(backends.get(name)?), book }))
        });
        Self(routes.collect())
    }

    pub(crate) fn get(&self, backend: &str) -> Option<&Route> {
        self.0.get(backend)
    }
}

/// All that one listener does to requests.
pub(crate) struct Rules {
    venue: Venue,
    trusted: Peers,
    forwarded_headers: bool,
    request_id: Option<String>,
    normalize_path: bool,
    book: Rulebook,
    /// For each rule of `book`, those that it can choose, by name.
    routes: Vec<Vec<(String, Route)>>,
    default_route: Option<Route>,
    outcomes: Counters<Outcome>,
}

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) backend: Arc<Backend>,
    book: Arc<Rulebook>,
}

impl Route {
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.backend, &other.backend) && Arc::ptr_eq(&self.book, &other.book)
    }
}

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Outcome {
    Passed,
    Denied,
    Redirected,
    Responded,
    Unauthorized,
    RateLimited,
}

impl Rules {
    /// `None` if the listener and its backend have none.
    pub(crate) fn new(
        metrics: &Metrics,
        venue: &Venue,
        config: &http::Listener,
        routes: &BTreeMap<String, Route>,
        before: Option<&Self>,
    ) -> Option<Self> {
        let route = |wanted: &Option<String>| routes.get(wanted.as_ref()?).cloned();
        let (policy, default_route) = (&config.policy, route(&config.listening.backend));
        let (rules, before) = (&policy.rules, before.map(|it| &it.book));
        let book = Rulebook::new(rules, &policy.error_pages, policy.verbatim, before);
        let named = |name: &str| Some((name.to_owned(), routes.get(name)?.clone()));
        if book.is_empty()
            && policy.connection_rules.iter().all(|rule| rule.tallying.track.is_empty())
            && !policy.forwarded_headers
            && policy.request_id.is_none()
            && default_route.as_ref().is_none_or(|route| route.book.is_empty())
        {
            return None;
        }
        let labels = vec![("listener", venue.listener.clone())];
        Some(Self {
            venue: venue.clone(),
            trusted: config.listening.proxies.trusted.clone(),
            forwarded_headers: policy.forwarded_headers,
            request_id: policy.request_id.clone(),
            normalize_path: policy.normalize_path,
            book,
            routes: rules.iter().map(|it| it.backends().filter_map(named).collect()).collect(),
            default_route,
            outcomes: metrics.counters(OUTCOMES, &labels, "outcome"),
        })
    }
}
