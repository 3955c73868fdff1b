//! A backend's servers: choosing one, and borrowing a connection to it.

mod affinity;
mod driver;
mod loss;
mod sticky;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use affinity::Affinity;
pub(crate) use driver::Link;
use driver::{ANY_VERSION, Destination, HTTP1_ONLY, Servers};
pub(crate) use loss::Loss;
use stillwell_config::balance::{HashBy, Method, RetryOn};
use stillwell_config::http::{self, Reuse};
use stillwell_runtime::balanced::{Balanced, Home, Journey, Terms, Unserved, Usage, stable_hash};
use stillwell_runtime::health::supervise;
use stillwell_runtime::net::Deadline;
use stillwell_runtime::pool::Want;
use stillwell_runtime::{Metric, Origin, Runtime, StartError};

use self::sticky::Sticky;
use crate::check::Checker;
use crate::failure::Failure;
use crate::reuse::{self, Demand};
use crate::wire::Text;

const RETRIES: Metric =
    Metric::new("stillwell_http_retries_total", "Further attempts to get a request to a server");

pub(crate) type Lease<'a> = stillwell_runtime::Lease<'a, Servers>;

/// By name. One that a reload has not changed stays the same `Arc`.
#[derive(Default)]
pub(crate) struct Backends(BTreeMap<String, Arc<Backend>>);

impl Backends {
    pub(crate) fn apply(
        &mut self,
        runtime: &Runtime,
        configs: &BTreeMap<String, http::Backend>,
    ) -> Result<(), StartError> {
        for (name, config) in configs {
            self.0.insert(name.clone(), Arc::new(Backend::start(runtime, name, config)?));
        }
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Backend>> {
        self.0.get(name)
    }
}

pub(crate) struct Backend {
    pub(crate) members: Balanced<Servers>,
    reuse: Reuse,
    /// Whether a replayable request goes out again when a pooled connection proves stale.
    replays_stale: bool,
    /// Whether one ever does.
    pub(crate) may_replay: bool,
    /// A new connection is told who its client is.
    pub(crate) introduces: bool,
    pub(crate) response_timeout: Duration,
    hash_by: Option<Box<HashBy>>,
    pub(crate) sticky: Option<Box<Sticky>>,
}

/// What a request has to say about its server.
#[derive(Default)]
pub(crate) struct Leaning {
    pub(crate) journey: Journey,
    /// The hash of its sticky cookie's value.
    pub(crate) token: Option<u64>,
    lane: usize,
}

impl Backend {
    pub(crate) fn start(
        runtime: &Runtime,
        name: &str,
        config: &http::Backend,
    ) -> Result<Self, StartError> {
        let http::Backend { pooling, balancing, health, .. } = config;
        let usage = Usage::Request {
            limit: config.max_requests,
            limit_per_server: config.max_requests_per_server,
        };
        let protocol = crate::PROTOCOL;
        let terms = Terms { protocol, name, pooling, balancing, health, usage, retries: RETRIES };
        let members =
            Balanced::start(runtime, terms, Servers::new(name, config)?, driver::lanes(config))?;
        supervise(runtime, members.roster(), terms, Checker::for_http(name, config)?)?;
        let introduces = members.driver().approach().is_per_client();
        let replays_stale = config.reuse == Reuse::Auto;
        let hash_by = || Box::new(balancing.hash_by.clone().unwrap_or(HashBy::Source));
        Ok(Self {
            members,
            reuse: if introduces { Reuse::Never } else { config.reuse },
            replays_stale,
            may_replay: replays_stale
                || balancing.retry_on.iter().any(|&it| it != RetryOn::Unreachable),
            introduces,
            response_timeout: config.response_timeout,
            hash_by: (balancing.method == Method::Hash).then(hash_by),
            sticky: balancing.sticky.as_ref().map(|config| Box::new(Sticky::new(config))),
        })
    }

    /// Whether it looks at where a request's client comes from.
    pub(crate) fn needs_origin(&self) -> bool {
        self.introduces || self.hash_by.as_deref() == Some(&HashBy::Source)
    }

    /// Takes out of `head` what only the proxy is to see of a sticky cookie.
    #[inline]
    pub(crate) fn leaning(
        &self,
        head: &mut Text,
        needs_http1: bool,
        origin: &Origin,
        affinity: &Affinity,
    ) -> Leaning {
        if self.hash_by.is_none() && self.sticky.is_none() && affinity.is_empty() && !needs_http1 {
            return Leaning::default();
        }
        self.particular_leaning(head, needs_http1, origin, affinity)
    }

    #[inline(never)]
    fn particular_leaning(
        &self,
        head: &mut Text,
        needs_http1: bool,
        origin: &Origin,
        affinity: &Affinity,
    ) -> Leaning {
        let token = self.sticky.as_ref().and_then(|sticky| sticky.take(head));
        let hash = self.hash_by.as_deref().and_then(|part| match part {
            HashBy::Source => self.members.hash_of_source(origin.source),
            HashBy::Uri => Some(stable_hash([head.target()])),
            HashBy::Path => Some(stable_hash([head.path()])),
            HashBy::Header(name) => {
                head.value(name).filter(|value| !value.is_empty()).map(|value| stable_hash([value]))
            }
        });
        let login = affinity.login(self);
        let journey = Journey::new(login.map(Home::Slot).or(token.map(Home::Token)), hash);
        let lane = if needs_http1 || login.is_some() { HTTP1_ONLY } else { ANY_VERSION };
        Leaning { journey, token, lane }
    }

    /// `owner` is the client, if it may have private connections.
    #[inline]
    pub(crate) async fn checkout(
        &self,
        leaning: &mut Leaning,
        demand: Demand,
        owner: Option<u64>,
        deadline: &mut Deadline,
    ) -> Result<Lease<'_>, Failure> {
        let want = move |destination: &Destination| {
            let window = || destination.idle_limit.window(Instant::now());
            let (accept, prefer) = reuse::choose(self.reuse, demand, window);
            Want { accept, prefer, owner, ..Want::ANY }
        };
        let leased = self.members.checkout(&mut leaning.journey, leaning.lane, want, deadline);
        leased.await.map_err(|unserved| match unserved {
            Unserved::NoServer => Failure::NoServer,
            Unserved::Unreachable => Failure::Unreachable,
            Unserved::QueueTimeout => Failure::QueueTimeout,
        })
    }

    /// Gives back a connection whose exchange has ended well, for everyone or for `client` alone.
    #[inline]
    pub(crate) fn release(
        self: &Arc<Self>,
        mut lease: Lease<'_>,
        client: u64,
        affinity: &mut Affinity,
        is_logged_in: bool,
    ) -> Instant {
        lease.state.has_served = true;
        let is_login = is_logged_in || affinity.login(self).is_some();
        if !is_login && self.reuse != Reuse::Never {
            return lease.release();
        }
        affinity.note(self, lease.key().server() as u32, is_login);
        lease.release_private(client)
    }
}
