//! A backend's servers: choosing one, and borrowing a connection to it.

mod affinity;
mod declining;
mod driver;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod loss;
mod overrun;
mod settings;
mod sticky;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use affinity::Affinity;
pub(crate) use declining::is_junk;
pub(crate) use driver::Link;
use driver::{ANY_VERSION, Destination, HTTP1_ONLY, Servers};
pub(crate) use loss::Loss;
use stillwell_config::balance::HashBy;
use stillwell_config::http::{self, Reuse};
use stillwell_runtime::balanced::{
    Balanced, Home, Journey, Member, Terms, Unserved, Usage, stable_hash,
};
use stillwell_runtime::health::Supervisor;
use stillwell_runtime::net::Deadline;
use stillwell_runtime::pool::{Accept, CloseReason, Want};
use stillwell_runtime::{Metric, Origin, Runtime, StartError};

use self::settings::Settings;
use self::sticky::Ticket;
use crate::check::Checker;
use crate::failure::Failure;
use crate::register::{Lasting, Register};
use crate::reuse::{self, Demand};
use crate::wire::Text;

const RETRIES: Metric =
    Metric::new("stillwell_http_retries_total", "Further attempts to get a request to a server");

pub(crate) type Lease<'a> = stillwell_runtime::Lease<'a, Servers>;

pub(crate) type Backends = Register<Backend>;

pub(crate) struct Backend {
    pub(crate) members: Balanced<Servers>,
    settings: Settings,
    supervisor: Supervisor<Checker>,
}

/// What a request has to say about its server.
#[derive(Default)]
pub(crate) struct Leaning {
    pub(crate) journey: Journey,
    pub(crate) ticket: Ticket,
    /// The address that its server is to be remembered for.
    source: Option<IpAddr>,
    needs_http1: bool,
}

impl Leaning {
    /// A sticky cookie counts for more.
    pub(crate) fn prefer(&mut self, slot: usize) {
        if self.ticket.token.is_none() {
            self.journey.prefer(slot);
        }
    }

    pub(crate) fn require_http1(&mut self) {
        self.needs_http1 = true;
    }
}

impl Lasting for Backend {
    type Config = http::Backend;

    fn new(runtime: &Runtime, name: &str, config: &http::Backend) -> Self {
        let members = Balanced::new(runtime, terms(name, config), Servers);
        let supervisor = Supervisor::new(runtime, members.roster());
        Self { members, settings: Settings::default(), supervisor }
    }

    fn apply(
        &self,
        runtime: &Runtime,
        name: &str,
        config: &http::Backend,
    ) -> Result<(), StartError> {
        let (lanes, probes) = (driver::lanes(name, config)?, Checker::for_http(name, config)?);
        self.settings.follow(config);
        self.supervisor.apply(runtime, &self.members, terms(name, config), lanes, probes)
    }

    fn withdraw(&self) {
        self.supervisor.withdraw(&self.members);
    }
}

fn terms<'a>(name: &'a str, config: &'a http::Backend) -> Terms<'a> {
    let http::Backend { pooling, balancing, health, .. } = config;
    let (limit, limit_per_server) = (config.max_requests, config.max_requests_per_server);
    let (protocol, usage) = (crate::PROTOCOL, Usage::Request { limit, limit_per_server });
    Terms { protocol, name, pooling, balancing, health, usage, retries: RETRIES }
}

impl Backend {
    /// Whether it looks at where a request's client comes from.
    #[inline]
    pub(crate) fn needs_origin(&self) -> bool {
        self.settings.needs_origin.is_on()
    }

    /// Whether a request that has been sent may ever go out again.
    #[inline]
    pub(crate) fn may_replay(&self) -> bool {
        self.settings.may_replay.is_on()
    }

    /// Whether that is free when a reused connection is lost.
    #[inline]
    pub(crate) fn replays_stale(&self) -> bool {
        self.settings.replays_stale.is_on()
    }

    #[inline]
    pub(crate) fn response_timeout(&self) -> Duration {
        self.settings.response_timeout()
    }

    #[inline]
    pub(crate) fn is_sticky(&self) -> bool {
        self.settings.is_sticky.is_on()
    }

    /// Whether a request for which no server can be dialled gets the answer of one that has none.
    pub(crate) fn says_unavailable(&self) -> bool {
        self.settings.says_unavailable.is_on()
    }

    /// Tells the server if its connection will serve no other request, so that it closes first.
    #[inline]
    pub(crate) fn announce_close(&self, head: &mut Text, leaning: &Leaning) {
        if self.settings.max_requests_per_connection.load(Relaxed) == 1
            && !leaning.needs_http1
            && !self.settings.may_multiplex.is_on()
        {
            head.add("Connection", b"close");
        }
    }

    /// Has a response from the member in `slot` bring the client back to it.
    pub(crate) fn stick(&self, head: &mut Text, slot: usize, ticket: Ticket) {
        if let Some(sticky) = &*self.settings.sticky.load() {
            sticky.mark(head, &self.members.roster().member(slot), ticket);
        }
    }

    /// What came of a sticky cookie with the hash `token`, in HAProxy's two letters.
    pub(crate) fn stickiness(
        &self,
        token: Option<u64>,
        member: Option<&Member>,
    ) -> Option<[u8; 2]> {
        let sticky = self.is_sticky().then(|| self.settings.sticky.load_full()).flatten()?;
        let is_known =
            |token| self.members.roster().members().iter().any(|it| it.1.is_named_by(token));
        let found = match token {
            None => b'N',
            Some(token) if member.is_some_and(|it| it.is_named_by(token)) => b'V',
            Some(token) if is_known(token) => b'D',
            Some(_) => b'I',
        };
        let is_inserted = sticky.inserts() && member.is_some() && found != b'V';
        Some([found, if is_inserted { b'I' } else { b'N' }])
    }

    /// Takes out of `head` what only the proxy is to see of a sticky cookie.
    #[inline]
    pub(crate) fn leaning(
        &self,
        head: &mut Text,
        needs_http1: bool,
        origin: &Origin,
        affinity: &Affinity,
        ignores_sticky: bool,
    ) -> Leaning {
        if !self.members.is_hashing()
            && !self.is_sticky()
            && !self.settings.sources.is_on()
            && affinity.is_empty()
            && !needs_http1
        {
            return Leaning::default();
        }
        self.particular_leaning(head, needs_http1, origin, affinity, ignores_sticky)
    }

    #[inline(never)]
    fn particular_leaning(
        &self,
        head: &mut Text,
        needs_http1: bool,
        origin: &Origin,
        affinity: &Affinity,
        ignores_sticky: bool,
    ) -> Leaning {
        let ticket = self.settings.sticky.load().as_ref().map(|sticky| sticky.take(head));
        let sources = &self.settings.sources;
        let (ticket, source) = match ignores_sticky {
            true => (Ticket::ignored(), None),
            false => (ticket.unwrap_or_default(), sources.source_of(origin)),
        };
        let hash = self.settings.hash_by.load().as_deref().and_then(|part| match part {
            HashBy::Source => self.members.hash_of_source(origin.source),
            HashBy::Uri => Some(stable_hash([head.target()])),
            HashBy::Path => Some(stable_hash([head.path()])),
            HashBy::Header(name) => {
                head.value(name).filter(|value| !value.is_empty()).map(|value| stable_hash([value]))
            }
            HashBy::Segments(count) => {
                let segments = head.path().split(|&byte| byte == b'/');
                Some(stable_hash(segments.take(usize::from(*count) + 1)))
            }
            HashBy::Parameter(name) => hash_of_pair(head.query()?.split(|&it| it == b'&'), name),
            HashBy::Cookie(name) => {
                let lines = head.values("cookie");
                hash_of_pair(lines.flat_map(|line| line.split(|&it| it == b';')), name)
            }
        });
        let login = affinity.login(self);
        let home = login.map(Home::Slot).or(ticket.token.map(Home::Token));
        let journey = Journey::new(home.or_else(|| sources.recall(source?)), hash);
        Leaning { journey, ticket, source, needs_http1: needs_http1 || login.is_some() }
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
            let (accept, prefer) = reuse::choose(self.settings.reuse(), demand, window);
            Want { accept, prefer, owner, ..Want::ANY }
        };
        loop {
            let is_apart = leaning.needs_http1 && self.settings.may_multiplex.is_on();
            let lane = if is_apart { HTTP1_ONLY } else { ANY_VERSION };
            match self.members.checkout(&mut leaning.journey, lane, want, deadline).await {
                // A reload has changed the protocol during its wait.
                Ok(lease) if leaning.needs_http1 && matches!(lease.stream, Link::Http2(_)) => {
                    lease.put_back();
                }
                // The pool lends a private connection however long it has been idle.
                Ok(lease)
                    if lease.state.is_personal
                        && !leaning.needs_http1
                        && is_too_old(&lease, want(lease.key().identity()).accept) =>
                {
                    lease.close(CloseReason::IdleTimeout);
                }
                Ok(lease) => {
                    if let Some(source) = leaning.source {
                        self.settings.sources.note(source, lease.key().server());
                    }
                    return Ok(lease);
                }
                Err(Unserved::NoServer) => return Err(Failure::NoServer),
                Err(Unserved::Unreachable) => return Err(Failure::Unreachable),
                Err(Unserved::QueueTimeout) => return Err(Failure::QueueTimeout),
            }
        }
    }

    /// Gives back a connection whose exchange has ended well, for everyone or for `client` alone.
    #[inline]
    pub(crate) fn release(
        self: &Arc<Self>,
        mut lease: Lease<'_>,
        client: u64,
        affinity: &mut Affinity,
        is_logged_in: bool,
    ) {
        lease.state.served = lease.state.served.saturating_add(1);
        let is_login = is_logged_in || affinity.login(self).is_some();
        let is_shared =
            !is_login && !lease.state.is_personal && self.settings.reuse() != Reuse::Never;
        let Settings { max_requests_per_connection, max_idle, .. } = &self.settings;
        let (most_requests, most_idle) =
            (max_requests_per_connection.load(Relaxed), max_idle.load(Relaxed));
        if most_requests > 0 && lease.state.served >= most_requests && !is_login {
            lease.close(CloseReason::NotReusable);
        } else if most_idle > 0 && is_shared && lease.key().shared_idle() >= most_idle as usize {
            lease.close(CloseReason::Surplus);
        } else if is_shared {
            lease.release();
        } else {
            affinity.note(self, lease.key().server() as u32, is_login);
            lease.release_private(client);
        }
    }
}

#[cold]
fn is_too_old(lease: &Lease<'_>, accept: Accept) -> bool {
    let idle = lease.since().saturating_duration_since(lease.idle_since());
    lease.is_reused() && matches!(accept, Accept::Recent(window) if idle > window)
}

/// Of the value of the first of `pairs` that is `name=value`.
fn hash_of_pair<'a>(mut pairs: impl Iterator<Item = &'a [u8]>, name: &str) -> Option<u64> {
    let value =
        |pair: &'a [u8]| pair.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"=");
    pairs.find_map(value).map(|value| stable_hash([value]))
}
