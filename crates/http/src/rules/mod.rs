//! Routes and rules.
//!
//! A request's [`passage`] walks the [`rulebook`] of its listener, and then that of its backend. Each
//! rule's [`condition`] asks for [`facts`], and its [`edits`] [`render`] them into the head. Nothing
//! here touches a socket, and only [`auth`] ever waits.

mod auth;
mod condition;
mod edits;
mod facts;
mod forwarded;
mod passage;
mod path;
mod rate;
mod render;
mod rulebook;
mod tcp;

use std::collections::BTreeMap;
use std::sync::Arc;

use stillwell_config::transport::Peers;
use stillwell_config::{Section, http};
use stillwell_runtime::{Counters, Metric, Runtime, StartError};
use strum::{IntoStaticStr, VariantArray};

pub(crate) use self::passage::{Decision, Passage};
use self::rulebook::Rulebook;
pub(crate) use self::tcp::{TcpRules, Verdict};
use crate::Backends;
use crate::backend::Backend;

const OUTCOMES: Metric =
    Metric::new("stillwell_http_rule_outcomes_total", "Requests, by what the rules made of them");

/// Each backend's rules, which exist once however many listeners lead to it.
pub(crate) struct Rulebooks<'a>(BTreeMap<&'a str, Arc<Rulebook>>);

impl<'a> Rulebooks<'a> {
    pub(crate) fn new(section: &'a Section<http::Listener, http::Backend>) -> Self {
        let books = section.backend.iter().map(|(name, http::Backend { policy, .. })| {
            (&**name, Arc::new(Rulebook::new(&policy.rules, &policy.error_pages)))
        });
        Self(books.collect())
    }
}

/// All that one listener does to requests.
pub(crate) struct Rules {
    trusted: Peers,
    forwarded_headers: bool,
    request_id: Option<String>,
    normalize_path: bool,
    book: Rulebook,
    /// One for each rule of `book`.
    routes: Vec<Option<Route>>,
    default_route: Option<Route>,
    outcomes: Counters<Outcome>,
}

struct Route {
    backend: Arc<Backend>,
    book: Arc<Rulebook>,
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
    /// `None` if the listener `name` and its backend have none.
    pub(crate) fn new(
        runtime: &Runtime,
        name: &str,
        config: &http::Listener,
        backends: &Backends,
        books: &Rulebooks<'_>,
    ) -> Result<Option<Self>, StartError> {
        let route = |wanted: &Option<String>| {
            let Some(wanted) = wanted.as_deref() else { return Ok(None) };
            let found = backends.get(wanted).cloned().zip(books.0.get(wanted).cloned());
            let (backend, book) = found.ok_or_else(|| StartError::UnknownBackend {
                protocol: crate::PROTOCOL,
                part: "listener",
                name: name.to_owned(),
                backend: wanted.to_owned(),
            })?;
            Ok::<_, StartError>(Some(Route { backend, book }))
        };
        let (policy, default_route) = (&config.policy, route(&config.listening.backend)?);
        let book = Rulebook::new(&policy.rules, &policy.error_pages);
        if book.is_empty()
            && !policy.forwarded_headers
            && policy.request_id.is_none()
            && default_route.as_ref().is_none_or(|route| route.book.is_empty())
        {
            return Ok(None);
        }
        let labels = vec![("listener", name.to_owned())];
        Ok(Some(Self {
            trusted: config.listening.proxies.trusted.clone(),
            forwarded_headers: policy.forwarded_headers,
            request_id: policy.request_id.clone(),
            normalize_path: policy.normalize_path,
            book,
            routes: policy.rules.iter().map(|it| route(&it.backend)).collect::<Result<_, _>>()?,
            default_route,
            outcomes: runtime.metrics().counters(OUTCOMES, &labels, "outcome"),
        }))
    }
}
